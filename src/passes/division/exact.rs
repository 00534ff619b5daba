//! Exact division, as of a difference of pointers: a shift, and a product with the modular inverse of an odd number.

use super::fold::{Division, DivisionKind};
use crate::analysis::Ranges;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, Width, inverse};

/// The odd divisor whose inverse a factor is. Few factors have one that is this small by chance.
pub(super) fn divisor_of(factor: u128, width: Width) -> Option<i128> {
    let is_small = |number: i128| number.unsigned_abs() >> (width.bits() * 3 / 8) == 0;
    let is_candidate = matches!(width, Width::W32 | Width::W64) && factor % 2 == 1 && !is_small(width.signed(factor));
    is_candidate.then(|| width.signed(inverse(factor) & width.mask())).filter(|&odd| is_small(odd))
}

pub(super) fn recognize(exprs: &Arena, ranges: &Ranges, id: ExprId) -> Option<(Division, ExprId)> {
    let Expr::Binary(BinaryOp::Mul, shifted, factor) = exprs[id] else { return None };
    let width = exprs.width(id);
    let odd = divisor_of(exprs.as_const(factor)?, width)?;
    let (dividend, twos, signed) = match exprs[ranges.look_through(exprs, shifted)] {
        Expr::Binary(op @ (BinaryOp::ShrS | BinaryOp::ShrU), dividend, count)
            if let Some(twos) = exprs.as_const(count).filter(|&it| it < u128::from(width.bits() / 2))
                && (op == BinaryOp::ShrS || odd > 0)
                && super::is_at_hand(exprs, id, dividend) =>
        {
            (dividend, twos, op == BinaryOp::ShrS)
        }
        _ => (shifted, 0, true),
    };
    Some((Division { kind: DivisionKind::Exact, signed, width, divisor: odd << twos, known: None }, dividend))
}
