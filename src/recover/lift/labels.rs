//! Addresses inside the function itself: those of its labels, and of the data among its code.

use super::Lifter;
use super::fields::Fields;
use crate::binary::SymbolKind;
use crate::ir::{BinaryOp, ExprId, Width};
use crate::recover::code::{Flow, has_term};
use crate::recover::embedded::may_be_function;
use crate::recover::slice::{Operand, Slicer};
use crate::recover::tables::labels;
use crate::x86::meaning::{Field, Op, Value};
use crate::x86::{Idiom, Reg, RegSet};

const LABEL: &str = "address of a label";
pub(super) const INSTRUCTION_BYTES: &str = "bytes of an instruction";

enum HandedOut {
    InMemory,
    /// To a callee, or to the caller.
    InRegister,
}

impl Lifter<'_> {
    /// Whether an address in a section of code is that of data.
    pub(super) fn is_data_in_code(&self, address: u64) -> bool {
        if self.home.contains(&address) {
            !self.code.covers(address)
        } else {
            self.image.is_data_in_code(address) && !self.code.covers(address)
        }
    }

    /// What stands for the address in a field that the current instruction takes, if it lies in code and is not simply
    /// that of a function or of data.
    pub(super) fn label(&mut self) -> Option<ExprId> {
        let (code, entry, binary) = (self.code, self.code.insts[0].address(), &self.image.binary);
        let own = labels::taken_by(self.image, &self.home, self.inst);
        // The C of an object replaces its code, so none of that can be read, or entered where no function starts.
        let field = self.inst.effects().moved_field?;
        let is_address = || {
            field == Field::Relative
                || binary.relocations_in(self.inst.range()).iter().any(|it| it.target == self.inst.field(field))
        };
        let label = own.or_else(|| (binary.is_object() && is_address()).then(|| self.inst.field(field)))?;
        binary.section_at(label).filter(|section| section.holds_functions())?;
        let is_loaded = code.is_loaded_through(self.at);
        if self.is_data_in_code(label) {
            let is_named = binary.symbol_containing(label).is_some_and(|symbol| symbol.kind != SymbolKind::Function);
            let may_be_entered = match self.handed_out() {
                Some(HandedOut::InMemory) if own.is_some() => true,
                way => way.is_some() && may_be_function(binary, label),
            };
            return (may_be_entered && !is_named && !is_loaded).then(|| self.opaque_value(LABEL, &[], Width::W64));
        } else if own.is_none() {
            return is_loaded.then(|| self.opaque_value(INSTRUCTION_BYTES, &[], Width::W64));
        }
        let is_jumped_to = code.block_ids().any(|block| matches!(code.last_of(block).flow, Flow::Goto(_)));
        let (reached, has_relocated) = if is_jumped_to { (Vec::new(), true) } else { self.reached_from(label) };
        // The code will not lie as it did, so the label counts from what is reached by adding to it.
        let is_one_object = |other: &u64| {
            let between = reached[0].min(*other)..=reached[0].max(*other);
            let section = |address| self.image.binary.section_at(address).map(|section| section.address);
            !self.image.binary.is_object()
                || *other == reached[0]
                || section(*other) == section(reached[0])
                    && [between.start(), between.end()].iter().all(|&&address| self.is_data_in_code(address))
                    && between
                        .clone()
                        .all(|address| !code.covers(address) && self.image.extent_index(address).is_none())
        };
        let (base, start) = match reached[..] {
            [] if !has_relocated && (is_loaded || self.is_base_of_load(label)) => {
                return Some(self.opaque_value(INSTRUCTION_BYTES, &[], Width::W64));
            }
            [] if has_relocated || self.inst.idiom != Idiom::PushedLabel => (self.function_symbol(entry), entry),
            [first, ..] if !has_relocated && reached.iter().all(is_one_object) => (self.named(first, first), first),
            _ => return Some(self.opaque_value(LABEL, &[], Width::W64)),
        };
        Some(self.exprs.offset(base, label.wrapping_sub(start) as i64))
    }

    /// The addresses that the function makes by adding a number to a label's, and whether it adds a relocated field.
    fn reached_from(&self, label: u64) -> (Vec<u64>, bool) {
        let (binary, slicer) = (&self.image.binary, Slicer::for_temporaries(self.image, self.code));
        let (mut reached, mut has_relocated) = (Vec::new(), false);
        for (at, inst) in self.code.insts.iter().enumerate() {
            let meaning = inst.meaning();
            let is_label = |value: Value| slicer.constant(Operand { at, value }) == Some(label);
            let has_label = |value| match meaning[value] {
                Op::Binary(BinaryOp::Add, base, _) => is_label(base),
                _ => is_label(value),
            };
            for (value, op) in meaning.ops() {
                let distance = match op {
                    Op::Binary(BinaryOp::Add, a, b) if has_label(a) => inst.constant(b),
                    Op::Binary(BinaryOp::Sub, a, b) if has_label(a) => inst.constant(b).map(u64::wrapping_neg),
                    _ => None,
                };
                match distance.filter(|_| meaning.width(value) == Width::W64) {
                    Some(_) if !binary.relocations_in(inst.range()).is_empty() => has_relocated = true,
                    Some(distance) => reached.extend((distance != 0).then_some(label.wrapping_add(distance))),
                    None => {}
                }
            }
        }
        (reached, has_relocated)
    }

    /// Whether a label's address is a term of any that is loaded from, as when a table after the code is indexed from 1.
    fn is_base_of_load(&self, label: u64) -> bool {
        let slicer = Slicer::for_temporaries(self.image, self.code);
        self.code.insts.iter().enumerate().any(|(at, inst)| {
            let (meaning, is_label) = (inst.meaning(), |value| slicer.constant(Operand { at, value }) == Some(label));
            meaning.ops().any(|(_, op)| matches!(op, Op::Load(address) if has_term(meaning, address, &is_label)))
        })
    }

    /// How the address that the current instruction takes leaves the function at once, if it does.
    fn handed_out(&self) -> Option<HandedOut> {
        let holder = (self.inst.effects().written - RegSet::of(Reg::STACK_POINTER)).iter().next();
        let Some(holder) = holder else {
            return (self.inst.idiom != Idiom::PushedLabel).then_some(HandedOut::InMemory);
        };
        let user = self.code.next_use(self.at, holder).unwrap_or(self.code.last_of(self.inst.block));
        let meaning = user.meaning();
        if meaning.ops().any(|(_, op)| matches!(op, Op::Store(_, value) if meaning.register(value) == Some(holder))) {
            return Some(HandedOut::InMemory);
        }
        (user.flow.is_call() || user.flow.leaves()).then_some(HandedOut::InRegister)
    }
}
