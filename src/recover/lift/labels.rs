//! Addresses inside the function itself: those of its labels, and of the data among its code.

use super::Lifter;
use super::fields::Fields;
use crate::ir::{BinaryOp, ExprId, Width};
use crate::recover::code::{Flow, Inst};
use crate::recover::embedded::{Reading, reading};
use crate::recover::slice::{Operand, Slicer};
use crate::recover::tables::labels;
use crate::x86::Idiom;
use crate::x86::meaning::{Op, Value};

const LABEL: &str = "address of a label";

impl Lifter<'_> {
    /// Whether an address in a section of code is that of data.
    pub(super) fn is_data_in_code(&self, address: u64) -> bool {
        if self.home.contains(&address) {
            !self.code.covers(address)
        } else {
            self.image.is_data_in_code(address) && !self.code.covers(address)
        }
    }

    /// The address of a label of the function, if the current instruction takes one.
    pub(super) fn label(&mut self) -> Option<ExprId> {
        let (code, entry) = (self.code, self.code.insts[0].address());
        let label = labels::taken_by(self.image, &self.home, self.inst)?;
        if !code.covers(label) {
            let is_code =
                self.is_handed_out() || reading(&self.image.binary, label, self.home.end) == Reading::Function;
            return is_code.then(|| self.opaque_value(LABEL, &[], Width::W64));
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

    /// Whether the address that the current instruction takes is at once stored, so that a jump elsewhere may go there.
    fn is_handed_out(&self) -> bool {
        let (code, holder) = (self.code, self.inst.effects().written);
        let mut rest = code.insts[self.at + 1..code.range_of(self.inst.block).end].iter();
        let is_stored = |inst: &Inst| {
            let (meaning, is_held) = (inst.meaning(), |reg| holder.has(reg));
            meaning
                .ops()
                .any(|(_, op)| matches!(op, Op::Store(_, value) if meaning.register(value).is_some_and(is_held)))
        };
        holder.is_empty() || rest.find(|inst| inst.effects().read.meets(holder)).is_some_and(is_stored)
    }
}
