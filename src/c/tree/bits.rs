//! Bit-level dataflow: which bits of an expression are constant, and which are copies of the bits of another.

use super::nodes::{Kind, NodeId, Tree};
use crate::ir::{BinaryOp, UnaryOp, Width};

/// How far below a node the analysis looks.
const MAX_DEPTH: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bit {
    Zero,
    One,
    /// The bit of a node with this number, from the lowest.
    Of(NodeId, u32),
}

impl Tree {
    /// The bits of a node of at most 64, from the lowest. Where nothing more is known, one is a copy of itself.
    pub fn bits(&self, node: NodeId) -> Vec<Bit> {
        self.bits_within(node, MAX_DEPTH)
    }

    /// A shift to the left by a constant, or a product with a power of two, as its operand and its count.
    pub fn as_left_shift(&self, node: NodeId) -> Option<(NodeId, u32)> {
        let Kind::Binary(op, a, b) = self[node] else { return None };
        match (op, self.as_const(b)?) {
            (BinaryOp::Shl, count) if count < u128::from(self.width(node).bits()) => Some((a, count as u32)),
            (BinaryOp::Mul, factor) if factor.is_power_of_two() => Some((a, factor.trailing_zeros())),
            _ => None,
        }
    }

    /// The bits of a node, where `known` gives those that are more than copies of themselves.
    fn each_bit(&self, node: NodeId, known: impl Fn(u32) -> Option<Bit>) -> Vec<Bit> {
        (0..self.width(node).bits()).map(|at| known(at).unwrap_or(Bit::Of(node, at))).collect()
    }

    fn bits_within(&self, node: NodeId, depth: u32) -> Vec<Bit> {
        use BinaryOp::*;
        let (width, inner) = (self.width(node).bits(), |operand| self.bits_within(operand, depth - 1));
        let shifted = |operand, by: i64, is_signed: bool| {
            let bits = inner(operand);
            let fill = if is_signed { bits[bits.len() - 1] } else { Bit::Zero };
            let bit = |from: usize| bits.get(from).copied().unwrap_or(fill);
            self.each_bit(node, |at| Some(usize::try_from(i64::from(at) + by).map_or(Bit::Zero, bit)))
        };
        match self[node] {
            _ if let Some(pattern) = self.as_const(node) => {
                self.each_bit(node, |at| Some(if pattern >> at & 1 == 0 { Bit::Zero } else { Bit::One }))
            }
            _ if depth == 0 => self.each_bit(node, |_| None),
            _ if let Some((a, count)) = self.as_left_shift(node) => shifted(a, -i64::from(count), false),
            Kind::Unary(op @ (UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc), a) if self.width(a) <= Width::W64 => {
                shifted(a, 0, op == UnaryOp::Sext)
            }
            Kind::Binary(op @ (ShrU | ShrS), a, b)
                if let Some(count) = self.as_const(b).filter(|&it| it < u128::from(width)) =>
            {
                shifted(a, count as i64, op == ShrS)
            }
            Kind::Binary(op @ (And | Or | Xor | Add), a, b) if width > 1 => {
                let (a, b) = (inner(a), inner(b));
                // A sum has no carry up to the first place at which both may be set.
                let carries = a.iter().zip(&b).position(|(&a, &b)| op == Add && a != Bit::Zero && b != Bit::Zero);
                self.each_bit(node, |at| match (op, a[at as usize], b[at as usize]) {
                    _ if carries.is_some_and(|from| at as usize >= from) => None,
                    (And, Bit::Zero, _) | (And, _, Bit::Zero) => Some(Bit::Zero),
                    (And, Bit::One, other) | (And, other, Bit::One) => Some(other),
                    (Or, Bit::One, _) | (Or, _, Bit::One) => Some(Bit::One),
                    (_, Bit::Zero, other) | (_, other, Bit::Zero) => Some(other),
                    _ => None,
                })
            }
            _ => self.each_bit(node, |_| None),
        }
    }
}
