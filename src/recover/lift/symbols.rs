//! Tells the addresses in an instruction from its numbers, and names them.

use std::sync::Arc;

use super::Lifter;
use super::fields::Fields;
use super::labels::INSTRUCTION_BYTES;
use crate::binary::{self, Format, Relocation, RelocationKind, SectionKind};
use crate::ir::{BinaryOp, ExprId, Symbol, SymbolKind, Width};
use crate::x86::meaning::{Field, Op, Pattern, Value};
use crate::x86::{Idiom, RegSet};

/// An index is taken to be biased by no more bytes than this.
pub const MAX_BIAS: u64 = 1 << 16;

impl<'a> Lifter<'a> {
    fn symbol(&mut self, name: Arc<str>, address: u64, kind: SymbolKind) -> ExprId {
        self.exprs.symbol(Symbol::new(name, address, kind))
    }

    pub(super) fn function_symbol(&mut self, address: u64) -> ExprId {
        self.symbol(self.image.shared_name(self.image.past_stub(address)), address, SymbolKind::Function)
    }

    /// The base of the segment that holds each thread's own data.
    pub(super) fn thread_pointer(&mut self) -> ExprId {
        self.symbol("thread_pointer".into(), self.image.binary.thread_pointer(), SymbolKind::ThreadLocal)
    }

    pub(super) fn segment_base(&mut self) -> ExprId {
        self.symbol("gs_base".into(), self.image.binary.segment_base(), SymbolKind::ThreadLocal)
    }

    /// The address at an offset in a Windows module's block of thread-local variables.
    pub(super) fn in_thread_block(&mut self, offset: u64) -> ExprId {
        let address = self.image.binary.thread_block().map_or(0, |block| block.start).wrapping_add(offset);
        self.named(address, address)
    }

    /// An address as a symbol and an offset. `anchor` is where a relocation counts it from.
    pub(super) fn named(&mut self, address: u64, anchor: u64) -> ExprId {
        if anchor == Relocation::NO_ANCHOR {
            return self.exprs.constant(address.into(), Width::W64);
        }
        let (image, binary) = (self.image, &self.image.binary);
        let section = binary.section_at(anchor);
        // An address outside its anchor's section says nothing about what it happens to fall on.
        let is_relative =
            anchor != address && binary.section_named_by(anchor).is_none_or(|it| !it.range().contains(&address));
        let mut start = if is_relative { anchor } else { address };
        let is_embedded = section
            .is_some_and(|section| section.kind == SectionKind::Code && section.range().contains(&address))
            && self.is_data_in_code(address);
        let owner = |start| {
            binary.symbol_containing(start).filter(|it| !is_embedded || it.kind != binary::SymbolKind::Function)
        };
        if is_embedded && owner(start).is_none() {
            start = address;
        }
        let own_kind = match section.map(|section| section.kind) {
            Some(SectionKind::ThreadLocal) => SymbolKind::ThreadLocal,
            _ => SymbolKind::Data,
        };
        let base = if image.extent_index(start).is_some() || image.past_stub(start) != start {
            self.function_symbol(start)
        } else if start == binary.thread_pointer() {
            self.thread_pointer()
        } else if let Some((address, name)) = binary.variable_containing(start) {
            start = address;
            let is_thread_local = binary.symbol_at(start).is_some_and(|it| it.kind == binary::SymbolKind::ThreadLocal);
            self.symbol(name, start, if is_thread_local { SymbolKind::ThreadLocal } else { own_kind })
        } else if let Some(text) = image.literal_at(start).filter(|_| start == address) {
            self.symbol(format!("string_{start:x}").into(), start, SymbolKind::String(text.into()))
        } else if let Some(symbol) = owner(start) {
            let kind = match symbol.kind {
                binary::SymbolKind::Function => SymbolKind::Function,
                binary::SymbolKind::ThreadLocal => SymbolKind::ThreadLocal,
                binary::SymbolKind::Data if image.declaration(symbol.address).is_some() => SymbolKind::Function,
                binary::SymbolKind::Data => own_kind,
            };
            start = symbol.address;
            self.symbol((*symbol.name).into(), start, kind)
        } else {
            self.symbol(format!("data_{start:x}").into(), start, own_kind)
        };
        self.exprs.offset(base, address.wrapping_sub(start) as i64)
    }

    /// An address with no anchor. One inside a function counts from its start, so that differences of them cancel.
    fn place(&mut self, address: u64) -> ExprId {
        let Some(start) = self.image.extent_around(address).map(|extent| extent.start) else {
            return self.named(address, address);
        };
        let function = self.named(start, start);
        self.exprs.offset(function, (address - start) as i64)
    }

    /// What a relocated field holds.
    fn relocated(&mut self, field: &Relocation) -> ExprId {
        let target = self.named(field.target, field.anchor);
        let base = match field.kind {
            RelocationKind::Absolute | RelocationKind::RelativeTo(0) => return target,
            RelocationKind::RelativeTo(base) => self.place(base),
            RelocationKind::ThreadOffset
                if self.image.binary.format() == Format::Windows
                    && !self.code.insts.iter().any(|inst| inst.idiom == Idiom::ThreadBlock) =>
            {
                return self.opaque_value("thread offset", &[target], Width::W64);
            }
            RelocationKind::ThreadOffset => self.thread_pointer(),
        };
        self.exprs.binary(BinaryOp::Sub, target, base)
    }

    /// The relocation of a field of the current instruction.
    #[inline]
    fn relocation(&self, field: Field) -> Option<&'a Relocation> {
        let (inst, binary) = (self.inst, &self.image.binary);
        if !(binary.is_object() || binary.format() == Format::Windows) || inst.calls_helper() {
            return None;
        }
        let is_immediate =
            |found: &Relocation| inst.is_immediate_at(found.address..found.address + u64::from(found.size));
        binary.relocations_in(inst.range()).iter().find(|found| is_immediate(found) == (field == Field::Immediate))
    }

    /// The address that a field of the current instruction is, if it is no plain number.
    #[inline]
    pub(super) fn field_address(&mut self, field: Field) -> Option<ExprId> {
        let (binary, number) = (&self.image.binary, self.inst.field(field));
        match (field, self.relocation(field)) {
            (Field::Relative, found) => Some(self.named(number, found.map_or(number, |found| found.anchor))),
            (_, Some(found)) => Some(self.relocated(found)),
            (Field::Immediate, None) if !self.inst.effects().immediate_may_point => None,
            // In an executable that is not PIE, a number that falls in the program's own memory is an address.
            (_, None) => {
                binary.has_fixed_addresses().then_some(())?;
                let Some(section) = binary.section_at(number) else {
                    // It may be the end of a section's last array.
                    let is_meant = self.is_in_data(number.wrapping_sub(1)) || self.biased_from(field).is_some();
                    return is_meant.then(|| self.named(number, number));
                };
                let is_meant = section.kind != SectionKind::Code
                    || self.image.is_entry(self.image.past_stub(number))
                    || (field == Field::Displacement && self.is_data_in_code(number));
                let anchor = if is_meant { number } else { self.biased_from(field)? };
                Some(self.named(number, anchor))
            }
        }
    }

    /// The start of the data shortly after a displacement that memory is reached by, as in `table[index - 'a']`.
    fn biased_from(&self, field: Field) -> Option<u64> {
        let (sections, number) = (self.image.binary.sections(), self.inst.field(field));
        let is_access = || self.inst.meaning().ops().any(|(_, op)| matches!(op, Op::Load(_) | Op::Store(..)));
        let later = sections[sections.partition_point(|section| section.address <= number)..].iter();
        let mut near = later.map(|section| section.address).take_while(|&start| start - number <= MAX_BIAS);
        near.find(|&start| self.is_in_data(start)).filter(|_| field == Field::Displacement && is_access())
    }

    fn is_in_data(&self, address: u64) -> bool {
        let section = self.image.binary.section_at(address);
        section.is_some_and(|it| matches!(it.kind, SectionKind::Constant | SectionKind::Data) && it.holds_variables())
    }

    /// The variable that lies as far from the thread pointer as the displacement says.
    pub(super) fn thread_variable(&mut self) -> Option<ExprId> {
        let binary = &self.image.binary;
        let address = binary.thread_pointer().wrapping_add(self.inst.field(Field::Displacement));
        let is_variable = binary.section_at(address).is_some_and(|section| section.kind == SectionKind::ThreadLocal);
        match self.relocation(Field::Displacement) {
            Some(found) => Some(self.named(found.target, found.anchor)),
            None => is_variable.then(|| self.named(address, address)),
        }
    }

    /// What memory holds at an address, if the linker has settled that: a slot of the GOT, or a constant without a name.
    #[inline]
    pub(super) fn fixed_contents(&mut self, address: Value, width: Width) -> Option<ExprId> {
        let (inst, meaning, binary) = (self.inst, self.inst.meaning(), &self.image.binary);
        let address = match meaning[address] {
            Op::Field(field) if field == Field::Relative || binary.has_fixed_addresses() => inst.field(field),
            Op::Binary(BinaryOp::Add, base, offset)
                if let (Op::Field(field), Op::Const(Pattern(offset))) = (meaning[base], meaning[offset])
                    && (field == Field::Relative || binary.has_fixed_addresses()) =>
            {
                inst.field(field).wrapping_add(offset as u64)
            }
            // A thread's data starts with a pointer to itself.
            Op::Binary(BinaryOp::Add, base, offset) if meaning[base] == Op::ThreadPointer => {
                let is_first = inst.constant(offset) == Some(0) && self.relocation(Field::Displacement).is_none();
                return (is_first && width == Width::W64).then(|| self.thread_pointer());
            }
            _ => return None,
        };
        let kind = binary.settled_section_at(address)?.kind;
        if kind == SectionKind::Code && !self.is_data_in_code(address) {
            return Some(self.opaque_value(INSTRUCTION_BYTES, &[], width));
        }
        if let Some(slot) = binary.fixed_pointer_at(address) {
            let is_slot = kind == SectionKind::Linkage
                || binary.symbol_at(address).is_none_or(|symbol| symbol.name.starts_with(".refptr"));
            return (is_slot && width == Width::W64).then(|| self.relocated(slot));
        }
        let is_literal =
            binary.symbol_containing(address).is_none_or(|symbol| symbol.kind == binary::SymbolKind::Function)
                && binary.variable_containing(address).is_none()
                || (inst.effects().read | inst.effects().written).meets(RegSet::VECTOR | RegSet::X87_STACK);
        let fields = binary.relocations_in(address.saturating_sub(7)..address + u64::from(width.bytes()));
        let is_relocated = fields.iter().any(|field| field.address + u64::from(field.size) > address);
        let pattern = binary.constant_at(address, width.bytes() as usize)?;
        // Without PIE, compilers load pairs of addresses as vectors, and no relocation shows it.
        let is_address = |word: u64| self.is_in_data(word) || self.image.is_entry(self.image.past_stub(word));
        let is_relocated = is_relocated
            || binary.has_fixed_addresses()
                && width.bytes() >= 8
                && [pattern as u64, (pattern >> 64) as u64].into_iter().any(is_address);
        (matches!(kind, SectionKind::Constant | SectionKind::Code) && is_literal && !is_relocated)
            .then(|| self.exprs.constant(pattern, width))
    }
}
