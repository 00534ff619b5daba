//! The cheap test that spares most expressions the search for a division.

use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp};

/// How far below an idiom's last operation its evidence may lie.
const REACH: u8 = 14;
/// The same for the two parts of a correction.
const NEAR: u8 = 6;

/// A cheap prefilter for whether an expression could end an idiom. Each field counts down from [`REACH`] with the
/// distance from its evidence.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::passes) struct Prefilter {
    /// A multiplication, however it is spelled, or a sign that could bias a shift.
    scaling: u8,
    /// A right shift or a mask after that, or a division.
    rounding: u8,
    /// A test of a sign, and any right shift or mask. A correction after the rounding brings the two together.
    sign: u8,
    cut: u8,
}

impl Prefilter {
    /// The prefilter of a node, from those of its operands.
    pub(in crate::passes) fn of(exprs: &Arena, id: ExprId, operand: impl Fn(ExprId) -> Prefilter) -> Prefilter {
        use BinaryOp::*;
        let expr = exprs[id];
        let mut prefilter = expr.operands().map(operand).fold(Prefilter::default(), |most, next| Prefilter {
            scaling: most.scaling.max(next.scaling.saturating_sub(1)),
            rounding: most.rounding.max(next.rounding.saturating_sub(1)),
            sign: most.sign.max(next.sign.saturating_sub(1)),
            cut: most.cut.max(next.cut.saturating_sub(1)),
        });
        let is_constant = |id: ExprId| exprs.as_const(id).is_some();
        match expr {
            Expr::Unary(
                UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc | UnaryOp::Neg | UnaryOp::Not | UnaryOp::Abs,
                _,
            ) => {}
            Expr::Binary(Xor, ..) | Expr::Select(..) if prefilter.sign > 0 && prefilter.cut > 0 => {
                prefilter.rounding = REACH
            }
            Expr::Binary(Add | Sub | Or | Xor | Eq | Ne, ..) | Expr::Select(..) => {}
            Expr::Binary(Mul | Shl, a, b) if is_constant(b) => {
                // A power of two only moves bits, unless it is the low part of a multiplier that is one bit too wide,
                // in a widened product. The rules make a product of any sum of shifts.
                let is_widened = matches!(exprs[a], Expr::Unary(UnaryOp::Zext | UnaryOp::Sext, _));
                let only_moves =
                    matches!(expr, Expr::Binary(Shl, ..)) || exprs.as_const(b).is_some_and(u128::is_power_of_two);
                prefilter.scaling = if only_moves && !is_widened { prefilter.scaling } else { REACH };
            }
            Expr::Binary(LtS | LeS, a, b) if is_constant(a) || is_constant(b) => {
                prefilter.scaling = REACH;
                prefilter.sign = if [a, b].iter().any(|&it| exprs.as_const(it) == Some(0)) { NEAR } else { 0 };
            }
            Expr::Binary(DivS | DivU | RemS | RemU, _, b) if is_constant(b) => prefilter.rounding = REACH,
            Expr::Binary(op @ (ShrS | ShrU | And), a, b) if is_constant(b) => {
                prefilter.rounding = if prefilter.scaling > 0 { REACH } else { prefilter.rounding };
                let width = exprs.width(a);
                let takes_sign =
                    op != And && (exprs.as_const(b) == Some(u128::from(width.bits() - 1)) || is_sext(exprs, a));
                prefilter.scaling = if takes_sign { REACH } else { prefilter.scaling };
                *(if takes_sign { &mut prefilter.sign } else { &mut prefilter.cut }) = NEAR;
            }
            _ => return Prefilter::default(),
        }
        prefilter
    }

    pub(in crate::passes) fn may_match(self) -> bool {
        self.rounding > 0
    }
}

fn is_sext(exprs: &Arena, id: ExprId) -> bool {
    matches!(exprs[id], Expr::Unary(UnaryOp::Sext, _))
}
