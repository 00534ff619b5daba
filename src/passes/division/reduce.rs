//! Reduces an expression of one unknown to a [`Sum`] that equals it modulo 2^width, on one side of zero.
//!
//! On one side of zero a sign bit is a constant, so sign corrections, biases and cmovs need no cases of their own.

use ethnum::I256 as Int;

use super::linear::{Piece, Sum};
use crate::analysis::Ranges;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};

/// The most distinct nodes in one idiom.
pub(super) const MAX_NODES: usize = 48;

pub(super) struct Reducer<'a> {
    exprs: &'a Arena,
    ranges: &'a Ranges,
    pub piece: Piece,
    /// The nodes reduced so far, the unknown first.
    pub reduced: Vec<(ExprId, Sum)>,
    started: usize,
}

fn power(bits: u32) -> Int {
    Int::ONE << bits
}

impl<'a> Reducer<'a> {
    pub fn new(exprs: &'a Arena, ranges: &'a Ranges, unknown: ExprId, piece: Piece) -> Reducer<'a> {
        Reducer { exprs, ranges, piece, reduced: vec![(unknown, Sum::linear(Int::ONE, Int::ZERO))], started: 0 }
    }

    /// A sum congruent to the expression.
    pub fn sum(&mut self, id: ExprId) -> Option<Sum> {
        if let Some(pattern) = self.exprs.as_const(id) {
            return Some(Sum::linear(Int::ZERO, self.exprs.width(id).signed(pattern).into()));
        }
        if let Some((_, sum)) = self.reduced.iter().find(|(known, _)| *known == id) {
            return Some(sum.clone());
        }
        self.started += 1;
        if self.started > MAX_NODES {
            return None;
        }
        let sum = match self.exprs[id] {
            Expr::Var(var) => self.sum(self.ranges.definition(var)?)?,
            Expr::Unary(op, a) => self.unary(op, a)?,
            Expr::Binary(op, a, b) => self.binary(op, a, b)?,
            Expr::Select(condition, a, b) => {
                let holds = self.sum(condition)?.reduced(1).as_constant()? != 0;
                self.sum(if holds { a } else { b })?
            }
            _ => return None,
        };
        self.reduced.push((id, sum.clone()));
        Some(sum)
    }

    /// A sum equal to the expression, read as signed or unsigned.
    fn exact(&mut self, id: ExprId, signed: bool) -> Option<Sum> {
        let bits = self.exprs.width(id).bits();
        let sum = self.sum(id)?.reduced(bits);
        let biased = if signed { sum.clone().offset(power(bits - 1))? } else { sum.clone() };
        let wraps = self.piece.floor(&biased, power(bits))?;
        sum.plus(-power(bits), &wraps)
    }

    fn unary(&mut self, op: UnaryOp, a: ExprId) -> Option<Sum> {
        match op {
            UnaryOp::Neg => self.sum(a)?.times(Int::MINUS_ONE),
            UnaryOp::Not => self.sum(a)?.times(Int::MINUS_ONE)?.offset(Int::MINUS_ONE),
            UnaryOp::Trunc => self.sum(a),
            UnaryOp::Zext | UnaryOp::Sext => self.exact(a, op == UnaryOp::Sext),
            UnaryOp::Abs => {
                let value = self.exact(a, true)?;
                let sign = self.sign(&value, self.exprs.width(a))?;
                value.times(sign)
            }
            _ => None,
        }
    }

    /// 1 or −1, if the value is on one side of zero all through the piece.
    fn sign(&mut self, value: &Sum, width: Width) -> Option<Int> {
        Some(self.piece.floor(value, power(width.bits() + 1))?.as_constant()? * 2 + 1)
    }

    fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> Option<Sum> {
        use BinaryOp::*;
        let width = self.exprs.width(a);
        let constant = self.exprs.as_const(b);
        let shift = || constant.filter(|&count| count < u128::from(width.bits())).map(|count| power(count as u32));
        match op {
            Add => self.sum(a)?.plus(Int::ONE, &self.sum(b)?),
            Sub => self.sum(a)?.plus(Int::MINUS_ONE, &self.sum(b)?),
            Mul => self.sum(a)?.times(width.signed(constant?).into()),
            Shl => self.sum(a)?.times(shift()?),
            ShrU | ShrS => {
                let value = self.exact(a, op == ShrS)?;
                self.piece.floor(&value, shift()?)
            }
            And => self.with_mask(op, a, b),
            Or | Xor => self.disjoint(a, b).or_else(|| self.with_mask(op, a, b)),
            DivU | DivS | RemU | RemS => {
                let signed = matches!(op, DivS | RemS);
                let divisor = if signed { Int::from(width.signed(constant?)) } else { Int::from(constant?) };
                let value = self.exact(a, signed).filter(|_| divisor.abs() > 1)?;
                // Zero may count as negative, and the quotient of a negative number reaches it.
                let never_positive =
                    signed && self.sign(&value.clone().offset(Int::MINUS_ONE)?, width) == Some(Int::MINUS_ONE);
                let negative = never_positive || signed && self.sign(&value, width)? < 0;
                let biased = value.clone().offset(if negative { divisor.abs() - 1 } else { Int::ZERO })?;
                let quotient = self.piece.floor(&biased, divisor.abs())?.times(divisor.signum())?;
                if matches!(op, DivU | DivS) { Some(quotient) } else { value.plus(-divisor, &quotient) }
            }
            LtS | LtU | LeS | LeU => {
                let signed = matches!(op, LtS | LeS);
                let difference = self.exact(a, signed)?.plus(Int::MINUS_ONE, &self.exact(b, signed)?)?;
                let difference = difference.offset(if matches!(op, LeS | LeU) { Int::MINUS_ONE } else { Int::ZERO })?;
                Some(Sum::linear(Int::ZERO, (self.sign(&difference, width)? < 0).into()))
            }
            _ => None,
        }
    }

    /// A bitwise operator with one side c that is constant on this piece. `v | c` is v + c − (v & c), and `v ^ c` takes
    /// that off twice.
    fn with_mask(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> Option<Sum> {
        let width = self.exprs.width(a);
        let (value, mask) = [(a, b), (b, a)]
            .into_iter()
            .find_map(|(value, mask)| Some((value, self.sum(mask)?.reduced(width.bits()).as_constant()?)))?;
        let (mut rest, mut common) = (width.wrap(mask.as_i128()), Sum::default());
        while rest != 0 {
            let low = rest.trailing_zeros();
            let high = low + (rest >> low).trailing_ones();
            common = common.plus(Int::ONE, &self.field(value, low, high)?)?;
            rest &= u128::MAX.unbounded_shl(high);
        }
        match op {
            BinaryOp::And => Some(common),
            _ => self.sum(value)?.offset(mask)?.plus(Int::from(if op == BinaryOp::Or { -1 } else { -2 }), &common),
        }
    }

    /// The bits of v from i up to j, where they stand, are 2^i·⌊v / 2^i⌋ − 2^j·⌊v / 2^j⌋.
    fn field(&mut self, a: ExprId, low: u32, high: u32) -> Option<Sum> {
        let bits = self.exprs.width(a).bits();
        // Modulo 2, a coefficient of 1 would become -1.
        let value = self.sum(a)?.reduced(high.max(2));
        let kept = if low == 0 { value.clone() } else { self.piece.floor(&value, power(low))?.times(power(low))? };
        if high == bits { Some(kept) } else { kept.plus(-power(high), &self.piece.floor(&value, power(high))?) }
    }

    /// `a | b` is `a + b` when one side is a multiple of a power of two that the other stays below.
    fn disjoint(&mut self, a: ExprId, b: ExprId) -> Option<Sum> {
        let bits = self.exprs.width(a).bits();
        [(a, b), (b, a)].into_iter().find_map(|(high, low)| {
            let (high, low) = (self.sum(high)?, self.exact(low, false)?);
            let even_bits = (1..=bits).take_while(|&count| high.clone().reduced(count) == Sum::default()).count();
            let above = self.piece.floor(&low, power(even_bits as u32))?;
            if above == Sum::default() { high.plus(Int::ONE, &low) } else { None }
        })
    }
}
