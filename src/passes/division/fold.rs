//! What a division idiom computes, and the record of folding one.

use std::fmt;

use crate::analysis::Facts;
use crate::ir::{Arena, BinaryOp, ExprId, LaneOp, Width};

/// What a folded idiom computes from its dividend x and its divisor d.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DivisionKind {
    /// `x / d`.
    Quotient,
    /// `x % d`.
    Remainder,
    /// `x / d % base`.
    Digit {
        /// The second divisor.
        base: i128,
    },
    /// `x / d * factor`.
    Multiple {
        /// What the quotient is multiplied by.
        factor: i128,
    },
    /// `x % d == 0`.
    Divisible,
    /// `x % d != 0`.
    NotDivisible,
    /// `x / d` for the multiples of d, and no quotient for any other x.
    Exact,
}

/// A division by a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Division {
    /// What it computes.
    pub kind: DivisionKind,
    /// Whether the dividend is read as signed.
    pub signed: bool,
    /// The dividend's width, or that of its lanes.
    pub width: Width,
    /// The divisor.
    pub divisor: i128,
    /// The facts about the dividend on which the fold rests, if any.
    pub known: Option<Facts>,
}

impl Division {
    /// The expression for this division of `dividend`, extended or truncated to `width`.
    pub fn build(&self, exprs: &mut Arena, dividend: ExprId, width: Width) -> ExprId {
        if exprs.width(dividend) > self.width {
            return self.build_lanes(exprs, dividend);
        }
        let (divide, remainder) =
            if self.signed { (BinaryOp::DivS, BinaryOp::RemS) } else { (BinaryOp::DivU, BinaryOp::RemU) };
        let divides_first =
            matches!(self.kind, DivisionKind::Quotient | DivisionKind::Digit { .. } | DivisionKind::Multiple { .. });
        let first = exprs.binary_const(if divides_first { divide } else { remainder }, dividend, self.divisor as u128);
        let value = match self.kind {
            DivisionKind::Quotient | DivisionKind::Remainder | DivisionKind::Multiple { .. } => first,
            DivisionKind::Digit { base } => exprs.binary_const(remainder, first, base as u128),
            DivisionKind::Exact => {
                let op = if self.signed { BinaryOp::ExactDivS } else { BinaryOp::ExactDivU };
                exprs.binary_const(op, dividend, self.divisor as u128)
            }
            DivisionKind::Divisible => exprs.binary_const(BinaryOp::Eq, first, 0),
            DivisionKind::NotDivisible => exprs.binary_const(BinaryOp::Ne, first, 0),
        };
        let value = if self.signed { exprs.resize_signed(value, width) } else { exprs.resize(value, width) };
        if let DivisionKind::Multiple { factor } = self.kind {
            exprs.binary_const(BinaryOp::Mul, value, factor as u128)
        } else {
            value
        }
    }

    /// A quotient or a remainder in each lane.
    fn build_lanes(&self, exprs: &mut Arena, vector: ExprId) -> ExprId {
        let lanes = |op| BinaryOp::Lanes(op, self.width);
        let divisors = self.width.wrap(self.divisor) * (u128::MAX / self.width.mask());
        let quotients =
            exprs.binary_const(lanes(if self.signed { LaneOp::DivS } else { LaneOp::DivU }), vector, divisors);
        if self.kind == DivisionKind::Quotient {
            return quotients;
        }
        let multiples = exprs.binary_const(lanes(LaneOp::Mul), quotients, divisors);
        exprs.binary(lanes(LaneOp::Sub), vector, multiples)
    }
}

/// Reads like `s32 x / 10`.
impl fmt::Display for Division {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Division { width, divisor, .. } = self;
        write!(out, "{}{width} x ", if self.signed { 's' } else { 'u' })?;
        match self.kind {
            DivisionKind::Quotient => write!(out, "/ {divisor}"),
            DivisionKind::Remainder => write!(out, "% {divisor}"),
            DivisionKind::Digit { base } => write!(out, "/ {divisor} % {base}"),
            DivisionKind::Multiple { factor } => write!(out, "/ {divisor} * {factor}"),
            DivisionKind::Divisible => write!(out, "% {divisor} == 0"),
            DivisionKind::NotDivisible => write!(out, "% {divisor} != 0"),
            DivisionKind::Exact => write!(out, "/ {divisor}, exactly"),
        }
    }
}

/// The record of one fold, from which a prover can check it. Its expressions are in the function's arena.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fold {
    /// What the idiom computes.
    pub division: Division,
    /// The dividend.
    pub dividend: ExprId,
    /// The idiom, with definitions written out down to the dividend.
    pub matched: ExprId,
    /// What replaced it.
    pub result: ExprId,
    /// The address of its last instruction.
    pub origin: u64,
}
