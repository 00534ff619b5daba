//! Accesses of the C to a part of what the IR accesses. A bit field takes the fewest bytes that hold it, and the machine
//! code may take more.

use minidec::ir::{BinaryOp, ExprId, Width};

use super::cursor::Cursor;
use super::facts::Facts;
use super::product::Product;

/// An address, and the value there.
type Access = (ExprId, ExprId);

impl Product<'_> {
    /// How many bits into a wider access the bytes at an address are proved to lie.
    fn position_in(&mut self, facts: &Facts, (start, whole): Access, address: ExprId, width: Width) -> Option<u32> {
        let outer = Some(self.terms.width(whole)).filter(|&outer| width < outer && outer <= Width::W64)?;
        let is_at = |&bytes: &u32| {
            let moved = self.terms.with_constant(BinaryOp::Add, start, bytes.into());
            self.terms.resemble(moved, address) && self.are_equal(facts, moved, address)
        };
        (0..=outer.bytes() - width.bytes()).find(is_at).map(|bytes| 8 * bytes)
    }

    /// The value at an address, if it is a part of a wider load.
    pub fn part_of(&mut self, facts: &Facts, load: Access, address: ExprId, width: Width) -> Option<ExprId> {
        let position = self.position_in(facts, load, address, width)?;
        let shifted = self.terms.with_constant(BinaryOp::ShrU, load.1, position.into());
        Some(self.terms.resize(shifted, width, false))
    }

    /// Notes that a new load agrees with those that it holds or is a part of, since the C may read either.
    pub fn relate_load(&mut self, cursor: &mut Cursor, load: Access) {
        for &other in cursor.loads.iter().filter(|_| self.reading.has_bit_fields) {
            for (whole, (address, value)) in [(load, other), (other, load)] {
                if let Some(part) = self.part_of(&cursor.facts, whole, address, self.terms.width(value)) {
                    let agrees = self.terms.binary(BinaryOp::Eq, part, value);
                    cursor.facts.add(&self.terms, agrees);
                }
            }
        }
    }

    /// What the bytes of a wider store of the IR hold after a store of the C to a part of them.
    pub fn after_partial_store(&mut self, cursor: &Cursor, wide: Access, (address, value): Access) -> Option<ExprId> {
        let (outer, width) = (self.terms.width(wide.1), self.terms.width(value));
        let position = self.position_in(&cursor.facts, wide, address, width)?;
        let old = self.load(cursor, wide.0, outer).ok()?;
        let kept = self.terms.with_constant(BinaryOp::And, old, outer.mask() & !(width.mask() << position));
        let value = self.terms.resize(value, outer, false);
        let moved = self.terms.with_constant(BinaryOp::Shl, value, position.into());
        Some(self.terms.binary(BinaryOp::Or, kept, moved))
    }
}
