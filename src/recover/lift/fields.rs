//! Bit fields of expressions, for the parts of registers and of slots.

use crate::ir::{Arena, BinaryOp, ExprId, UnaryOp, Width};

pub(super) trait Fields {
    /// Truncates or zero-extends, and keeps a constant a constant.
    fn fit(&mut self, value: ExprId, width: Width) -> ExprId;

    /// The value as an integer, which an 80-bit float is not.
    fn bits(&mut self, value: ExprId) -> ExprId;

    /// Adds a number of bytes, if there are any.
    fn offset(&mut self, address: ExprId, bytes: i64) -> ExprId;

    /// The bits from `low` up.
    fn extract(&mut self, value: ExprId, low: u32, width: Width) -> ExprId;

    /// The value moved up to bit `low` of a wider one.
    fn place(&mut self, value: ExprId, low: u32, width: Width) -> ExprId;

    /// The bits of `old` that `kept` selects, beside those of `new`.
    fn overlay(&mut self, old: ExprId, kept: u128, new: ExprId) -> ExprId;
}

impl Fields for Arena {
    #[inline]
    fn fit(&mut self, value: ExprId, width: Width) -> ExprId {
        match self.as_const(value) {
            _ if self.width(value) == width => value,
            Some(pattern) => self.constant(pattern, width),
            None => self.resize(value, width),
        }
    }

    fn bits(&mut self, value: ExprId) -> ExprId {
        if self.width(value) == Width::W80 { self.convert(UnaryOp::Bitcast, value, Width::W128) } else { value }
    }

    fn offset(&mut self, address: ExprId, bytes: i64) -> ExprId {
        if bytes == 0 { address } else { self.binary_const(BinaryOp::Add, address, bytes as u128) }
    }

    fn extract(&mut self, value: ExprId, low: u32, width: Width) -> ExprId {
        let shifted = if low == 0 { value } else { self.binary_const(BinaryOp::ShrU, value, low.into()) };
        self.fit(shifted, width)
    }

    fn place(&mut self, value: ExprId, low: u32, width: Width) -> ExprId {
        let wide = self.fit(value, width);
        if low == 0 { wide } else { self.binary_const(BinaryOp::Shl, wide, low.into()) }
    }

    fn overlay(&mut self, old: ExprId, kept: u128, new: ExprId) -> ExprId {
        let rest = self.binary_const(BinaryOp::And, old, kept);
        self.binary(BinaryOp::Or, rest, new)
    }
}
