//! Addresses, and the memory that both sides share.
//!
//! The file lies as its [`Binary`](minidec::binary::Binary) has it, at any base. So a symbol is no number, unless the
//! file's addresses are fixed.

use std::ops::Range;

use minidec::binary::{Relocation, RelocationKind};
use minidec::ir::{Symbol, SymbolKind, Width};

use super::checker::{Assumption, Checker};
use super::gap::Outcome;
use super::state::{WORD, bytes_at};
use super::terms::{Leaf, Operator, Term};

/// No frame is larger, so an offset beyond this is no slot's, and sums of offsets do not overflow.
pub(super) const MAX_OFFSET: i64 = 1 << 40;

/// Whether a relocated field moves with the file.
pub(super) fn holds_address(field: &Relocation) -> bool {
    matches!(field.kind, RelocationKind::Absolute | RelocationKind::RelativeTo(0))
        && field.anchor != Relocation::NO_ANCHOR
}

impl Checker<'_> {
    pub fn address_term(&mut self, address: u64) -> Term {
        match self.binary.has_fixed_addresses() {
            true => self.terms.constant(address.into(), Width::W64),
            false => self.terms.offset_from(Leaf::Base, address as i64),
        }
    }

    /// The address in the file that a term is, if it is one.
    pub fn as_address(&self, term: Term) -> Option<u64> {
        match self.binary.has_fixed_addresses() {
            true => self.terms.as_const(term).map(|address| address as u64),
            false => self.terms.offset_of(term, Leaf::Base).map(|address| address as u64),
        }
    }

    /// A symbol's address. Its name or its text is what the C will have, so those have to be right too.
    pub fn symbol(&mut self, symbol: &Symbol) -> Term {
        let (binary, address) = (self.binary, symbol.address);
        let is_right = match &symbol.kind {
            SymbolKind::String(text) => {
                self.assume(Assumption::ReadOnly);
                binary.settled_section_at(address).is_some()
                    && binary.bytes_at(address).strip_prefix(&**text).is_some_and(|rest| rest.starts_with(&[0]))
            }
            SymbolKind::ThreadLocal if [binary.thread_pointer(), binary.segment_base()].contains(&address) => true,
            _ => {
                binary.symbols_at(address).iter().any(|known| *known.name == *symbol.name)
                    || *self.unit.name_at(self.past_stub(address)) == *symbol.name
                    || binary.variable_containing(address) == Some((address, symbol.name.clone()))
                    || *symbol.name == format!("data_{address:x}")
            }
        };
        self.require(is_right, || format!("`{}` is not what lies at {address:#x}", symbol.name.escape_debug()));
        self.address_term(address)
    }

    /// What the file has at an address, unless that depends on its base in a way that no term says.
    pub fn contents(&mut self, address: u64, width: Width) -> Option<Term> {
        let end = address.checked_add(width.bytes().into())?;
        let fields = self.binary.relocations_in(address.saturating_sub(WORD as u64 - 1)..end).iter();
        let mut moving = fields.filter(|field| field.address + u64::from(field.size) > address && holds_address(field));
        match moving.next() {
            Some(field) => {
                let is_whole = (field.address, field.size, width) == (address, WORD as u8, Width::W64);
                is_whole.then(|| self.address_term(field.target))
            }
            None => Some(self.terms.constant(self.binary.constant_at(address, width.bytes() as usize)?, width)),
        }
    }

    /// Reads shared memory. Gives the load itself as well, unless it folds.
    pub fn load(&mut self, address: Term, width: Width) -> (Term, Option<Term>) {
        let fixed = self.as_address(address);
        if let Some(value) = fixed.filter(|_| width == Width::W64).and_then(|fixed| self.run_time_word(fixed)) {
            return (value, None);
        }
        let settled = fixed.filter(|&fixed| self.binary.settled_section_at(fixed).is_some());
        if let Some(value) = settled.and_then(|settled| self.contents(settled, width)) {
            self.assume(Assumption::ReadOnly);
            return (value, None);
        }
        self.round.uses_shared_memory = true;
        let load = self.terms.apply(Operator::Load(self.epoch), &[address], width);
        (load, Some(load))
    }

    /// The parts of the frame that the function keeps in memory.
    pub fn shared_frame(&self) -> impl Iterator<Item = Range<i64>> {
        self.hints.exposed.iter().cloned().chain(self.function.variadic.then_some(WORD..MAX_OFFSET))
    }

    /// The offset of an access to the private part of the frame, if it is one.
    pub fn private_offset(&self, address: Term, width: Width) -> Outcome<Option<i64>> {
        let Some(offset) = self.terms.offset_of(address, Leaf::Frame) else { return Ok(None) };
        let bytes = bytes_at(offset, width);
        match self.shared_frame().find(|shared| shared.start < bytes.end && bytes.start < shared.end) {
            None if (-MAX_OFFSET..MAX_OFFSET).contains(&offset) => Ok(Some(offset)),
            Some(shared) if shared.start <= bytes.start && bytes.end <= shared.end => Ok(None),
            _ => Err(self.gap("an access lies only partly in the frame's memory")),
        }
    }
}
