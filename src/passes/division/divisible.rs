//! `x % d == 0`, from a product with a modular inverse, a rotation and a comparison.
//!
//! Let d = o·2^k with o odd, and m·o ≡ 1 modulo 2^w. Then x ↦ rotr(x·m + a, k) is a bijection, and for a = J·2^k it
//! takes the multiple x = j·d to j + J. Unsigned multiples have 0 ≤ j ≤ (2^w − 1) / d, so with J = 0 they fill exactly
//! that range. Signed ones have |j| ≤ J = (2^(w−1) − 1) / d, as o > 1, and fill 0 to 2·J. Nothing else lands there.

use super::{Division, DivisionKind};
use crate::analysis::Ranges;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, Width, inverse};

/// The test that a comparison makes, and its dividend.
pub(super) fn recognize(exprs: &Arena, ranges: &Ranges, id: ExprId) -> Option<(Division, ExprId)> {
    let Expr::Binary(op @ (BinaryOp::LtU | BinaryOp::LeU), left, right) = exprs[id] else { return None };
    let strict = u128::from(op == BinaryOp::LtU);
    let (tested, bound, kind) = match (exprs.as_const(left), exprs.as_const(right)) {
        (None, Some(bound)) => (left, bound.checked_sub(strict)?, DivisionKind::Divisible),
        (Some(bound), None) => (right, bound.checked_sub(1 - strict)?, DivisionKind::NotDivisible),
        _ => return None,
    };
    let width = exprs.width(tested);
    let peel = |id: ExprId, wanted: BinaryOp| match exprs[ranges.look_through(exprs, id)] {
        Expr::Binary(op, inner, constant) if op == wanted => exprs.as_const(constant).map(|constant| (inner, constant)),
        _ => None,
    };
    let leftward = || peel(tested, BinaryOp::RotateLeft).map(|(inner, count)| (inner, count.wrapping_neg()));
    let (biased, rotation) = peel(tested, BinaryOp::RotateRight).or_else(leftward).unwrap_or((tested, 0));
    let (product, bias) = peel(biased, BinaryOp::Add).unwrap_or((biased, 0));
    let (dividend, multiplier) =
        peel(product, BinaryOp::Mul).filter(|(_, multiplier)| multiplier % 2 == 1 && width < Width::W128)?;

    let (odd, twos) = (inverse(multiplier) & width.mask(), rotation % u128::from(width.bits()));
    let divisor = odd << twos;
    let signed = bias != 0;
    let steps = if signed { (width.sign_bit() - 1) / divisor } else { width.mask() / divisor };
    let exact = if signed { bias == steps << twos && bound == 2 * steps } else { bound == steps };
    let division = Division { kind, signed, width, divisor: divisor as i128, known: None };
    (exact && odd > 1 && bound > 1).then_some((division, dividend))
}
