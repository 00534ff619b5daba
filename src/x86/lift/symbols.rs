//! Tells the addresses in an instruction from its numbers, and names them.

use std::sync::Arc;

use iced_x86::{Mnemonic, OpKind, Register};

use super::{Lifter, Term};
use crate::binary::{self, Format, Relocation, RelocationKind, SectionKind};
use crate::ir::{Symbol, SymbolKind, Width};

impl<'a> Lifter<'a> {
    fn symbol(&self, name: Arc<str>, address: u64, kind: SymbolKind) -> Term<'a> {
        Term::build(self.exprs, |exprs| exprs.symbol(Symbol { name, address, kind }))
    }

    pub(super) fn function_symbol(&self, address: u64) -> Term<'a> {
        self.symbol(self.image.shared_name(self.image.past_stub(address)), address, SymbolKind::Function)
    }

    /// The base of the segment that holds each thread's own data.
    pub(super) fn thread_pointer(&self) -> Term<'a> {
        self.symbol("thread_pointer".into(), self.image.binary.thread_pointer(), SymbolKind::ThreadLocal)
    }

    /// An address as a symbol and an offset. `anchor` is where a relocation counts it from.
    pub(super) fn named(&self, address: u64, anchor: u64) -> Term<'a> {
        let (image, binary) = (self.image, &self.image.binary);
        let section = binary.section_at(anchor);
        // An address outside its anchor's section says nothing about what it happens to fall on.
        let is_relative =
            section.is_none_or(|section| !section.range().contains(&address) || anchor != section.address);
        let start = if is_relative { anchor } else { address };
        let offset = if is_relative { address.wrapping_sub(anchor) as i64 } else { 0 };
        let own_kind = match section.map(|section| section.kind) {
            Some(SectionKind::ThreadLocal) => SymbolKind::ThreadLocal,
            _ => SymbolKind::Data,
        };
        if image.extent_index(start).is_some() || image.past_stub(start) != start {
            return self.function_symbol(start).offset(offset);
        }
        if start == binary.thread_pointer() {
            return self.thread_pointer().offset(offset);
        }
        if let Some(text) = image.literal_at(start).filter(|_| offset == 0) {
            return self.symbol(format!("string_{start:x}").into(), start, SymbolKind::String(text.as_bytes().into()));
        }
        let Some(symbol) = binary.symbol_containing(start) else {
            return self.symbol(format!("data_{start:x}").into(), start, own_kind).offset(offset);
        };
        let kind = match symbol.kind {
            binary::SymbolKind::Function => SymbolKind::Function,
            binary::SymbolKind::ThreadLocal => SymbolKind::ThreadLocal,
            binary::SymbolKind::Data if image.declaration(symbol.address).is_some() => SymbolKind::Function,
            binary::SymbolKind::Data => own_kind,
        };
        self.symbol((*symbol.name).into(), symbol.address, kind)
            .offset(offset.wrapping_add((start - symbol.address) as i64))
    }

    /// What a relocated field holds.
    fn relocated(&mut self, field: &Relocation) -> Term<'a> {
        let target = self.named(field.target, field.anchor);
        match field.kind {
            RelocationKind::Absolute | RelocationKind::RelativeTo(0) => target,
            RelocationKind::RelativeTo(base) => target - self.named(base, base),
            RelocationKind::ThreadOffset if self.image.binary.format() == Format::Windows => {
                self.unmodelled_function("thread offset", &[target], Width::W64)
            }
            RelocationKind::ThreadOffset => target - self.thread_pointer(),
        }
    }

    /// The relocation of the instruction's immediate, or else of its displacement.
    fn relocation(&self, of_immediate: bool) -> Option<&'a Relocation> {
        let (raw, binary) = (self.raw, &self.image.binary);
        if raw.len() < 5 || !(binary.is_object() || binary.format() == Format::Windows) {
            return None;
        }
        let has_long_immediate = (0..raw.op_count()).any(|operand| {
            matches!(raw.op_kind(operand), OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64)
        });
        let is_immediate =
            |field: &Relocation| has_long_immediate && field.address + u64::from(field.size) == raw.next_ip();
        binary.relocations_in(raw.ip()..raw.next_ip()).iter().find(|field| is_immediate(field) == of_immediate)
    }

    /// A number in the code of an executable that is not PIE, if it falls in the program's own memory.
    fn fixed_address(&self, number: u64) -> Option<Term<'a>> {
        let binary = &self.image.binary;
        let section = binary.has_fixed_addresses().then(|| binary.section_at(number))??;
        let is_meant = section.kind != SectionKind::Code || self.image.is_entry(self.image.past_stub(number));
        is_meant.then(|| self.named(number, number))
    }

    pub(super) fn immediate_address(&mut self, operand: u32) -> Option<Term<'a>> {
        let may_point = matches!(self.raw.mnemonic(), Mnemonic::Mov | Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Add);
        match self.relocation(true) {
            Some(field) => Some(self.relocated(field)),
            None => may_point.then(|| self.fixed_address(self.raw.immediate(operand)))?,
        }
    }

    pub(super) fn displacement_address(&mut self) -> Option<Term<'a>> {
        let (address, field) = (self.raw.memory_displacement64(), self.relocation(false));
        match field {
            _ if self.raw.is_ip_rel_memory_operand() => {
                Some(self.named(address, field.map_or(address, |field| field.anchor)))
            }
            Some(field) => Some(self.relocated(field)),
            None => self.fixed_address(address),
        }
    }

    fn is_absolute(&self) -> bool {
        self.raw.memory_base() == Register::None && self.raw.memory_index() == Register::None
    }

    /// The address of an operand that has an `fs` prefix.
    pub(super) fn thread_address(&mut self) -> Term<'a> {
        let binary = &self.image.binary;
        let address = binary.thread_pointer().wrapping_add(self.raw.memory_displacement64());
        let is_variable = binary.section_at(address).is_some_and(|section| section.kind == SectionKind::ThreadLocal);
        match self.relocation(false) {
            Some(field) if self.is_absolute() => self.named(field.target, field.anchor),
            None if self.is_absolute() && is_variable => self.named(address, address),
            _ => self.thread_pointer() + self.effective_address(Width::W64),
        }
    }

    /// What the memory operand holds, if the linker has settled that: a slot of the GOT, or a constant without a name.
    pub(super) fn fixed_contents(&mut self, width: Width) -> Option<Term<'a>> {
        let (raw, binary) = (self.raw, &self.image.binary);
        let address = raw.memory_displacement64();
        match raw.segment_prefix() {
            Register::FS => {
                return (self.is_absolute() && address == 0 && width == Width::W64 && self.relocation(false).is_none())
                    .then(|| self.thread_pointer());
            }
            Register::GS => return None,
            _ if raw.memory_base() != Register::RIP && !(self.is_absolute() && binary.has_fixed_addresses()) => {
                return None;
            }
            _ => {}
        }
        let kind = binary.section_at(address)?.kind;
        if let Some(slot) = binary.fixed_pointer_at(address) {
            let is_slot = kind == SectionKind::Linkage
                || binary.symbol_at(address).is_none_or(|symbol| symbol.name.starts_with(".refptr"));
            return (is_slot && width == Width::W64).then(|| self.relocated(slot));
        }
        let is_literal = binary.symbol_containing(address).is_none() || raw.op0_register().is_xmm();
        let fields = binary.relocations_in(address.saturating_sub(7)..address + u64::from(width.bytes()));
        let is_relocated = fields.iter().any(|field| field.address + u64::from(field.size) > address);
        let pattern = binary.constant_at(address, width.bytes() as usize)?;
        (kind == SectionKind::Constant && is_literal && !is_relocated).then(|| self.constant(pattern, width))
    }
}
