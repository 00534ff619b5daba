//! Claims about division by a constant.

use ethnum::I256;
use minidec::ir::{BinaryOp, Expr, ExprId, UnaryOp, Width};

use super::{Claim, Verdict, prove};

/// A multiplication and a shift that may be a division.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MagicDivision {
    /// The multiplier. An unsigned one may be one bit wider than the dividend.
    pub multiplier: i128,
    /// The whole shift of the product.
    pub shift: u32,
    /// The dividend's width, from 8 to 64 bits.
    pub width: Width,
    /// Whether the dividend is signed.
    pub signed: bool,
}

impl MagicDivision {
    /// The integer nearest to `2^shift / multiplier`, the only divisor worth a try, if it is one that fits the width.
    pub fn nearest_divisor(&self) -> Option<i128> {
        let size = I256::from(self.multiplier).abs();
        let nearest = (I256::ONE.checked_shl(self.shift)? + size / 2).checked_div(size)?;
        Some(i128::try_from(nearest).ok()? * self.multiplier.signum()).filter(|&divisor| self.can_divide_by(divisor))
    }

    /// Whether this is a divisor of the dividend's type by which no division faults.
    pub fn can_divide_by(&self, divisor: i128) -> bool {
        let fits = if self.signed {
            self.width.signed(divisor as u128) == divisor
        } else {
            divisor as u128 <= self.width.mask()
        };
        fits && divisor != 0 && divisor != -1
    }

    /// That the idiom, with its product wrapped to twice the width, is C's `x / divisor`.
    ///
    /// A signed idiom adds the product's sign bit. An unsigned one with the extra bit is taken in the form that
    /// compilers give it, `(((x - t) >> 1) + t) >> s` with `t` the high half of the product with the other bits.
    pub fn claim(&self, divisor: i128) -> Claim {
        use BinaryOp::*;
        let (width, bits) = (self.width, self.width.bits());
        let wide = width.doubled().unwrap_or(width);
        let mut claim = Claim::default();
        let (x, exprs) = (claim.unknown(width, None), &mut claim.exprs);
        let extended = if self.signed { exprs.resize_signed(x, wide) } else { exprs.resize(x, wide) };
        let fixed_up = !self.signed && self.multiplier >> bits == 1 && self.shift > bits;
        let product = exprs.binary_const(Mul, extended, self.multiplier as u128 - (u128::from(fixed_up) << bits));
        let mut part = |op: BinaryOp, shift: u32| {
            let shifted = exprs.binary_const(op, product, shift.into());
            exprs.resize(shifted, width)
        };
        let idiom = if self.signed {
            let (floor, sign) = (part(ShrS, self.shift), part(ShrU, wide.bits() - 1));
            exprs.binary(Add, floor, sign)
        } else if fixed_up {
            let high = part(ShrU, bits);
            let difference = exprs.binary(Sub, x, high);
            let half = exprs.binary_const(ShrU, difference, 1);
            let sum = exprs.binary(Add, half, high);
            exprs.binary_const(ShrU, sum, (self.shift - bits - 1).into())
        } else {
            part(ShrU, self.shift)
        };
        let quotient = exprs.binary_const(if self.signed { DivS } else { DivU }, x, divisor as u128);
        claim.equations.push((idiom, quotient));
        claim
    }
}

type Equations = Vec<(ExprId, ExprId)>;

/// Proves `test(x * m) == (x % d == 0)`, or the same with `!=`, through three claims that name their witnesses. No
/// solver finds those in time at 64 bits. With `o` the odd part of `d`:
///
/// 1. `x * m * o == x`, so every x is `y * o` for some y.
/// 2. If `y * o` passes the test, it is a multiple.
/// 3. A multiple x is `x / d * d`, and that passes the test.
pub(super) fn prove_divisibility(claim: &Claim) -> Option<Verdict> {
    use BinaryOp::*;
    let (exprs, &[(test, verdict)]) = (&claim.exprs, &claim.equations[..]) else { return None };
    let Expr::Binary(comparison @ (Eq | Ne), remainder, zero) = exprs[verdict] else { return None };
    let Expr::Binary(op @ (RemS | RemU), x, divisor) = exprs[remainder] else { return None };
    let (var, divisor) = (exprs.as_var(x)?, exprs.as_const(divisor).filter(|&divisor| divisor > 1)?);
    let multiplier = claim.nodes().find_map(|id| match exprs[id] {
        Expr::Binary(Mul, a, b) if a == x => exprs.as_const(b),
        _ => None,
    })?;
    if exprs.as_const(zero) != Some(0) || !claim.bounds.is_empty() || exprs.may_fault(verdict) {
        return None;
    }
    let odd = divisor >> divisor.trailing_zeros();
    let lemma = |state: &dyn Fn(&mut Claim, [ExprId; 2]) -> Equations| {
        let mut lemma = Claim { exprs: exprs.clone(), ..Claim::default() };
        let sides =
            [test, verdict].map(|side| if comparison == Eq { side } else { lemma.exprs.unary(UnaryOp::Not, side) });
        lemma.equations = state(&mut lemma, sides);
        prove(&lemma.trimmed()).is_proved()
    };
    let at = |lemma: &mut Claim, side: ExprId, value: ExprId| {
        lemma.exprs.replace_vars(side, &mut |read| (read == var).then_some(value))
    };
    let proved = lemma(&|lemma, _| {
        let product = lemma.exprs.binary_const(Mul, x, multiplier);
        vec![(lemma.exprs.binary_const(Mul, product, odd), x)]
    }) && lemma(&|lemma, sides| {
        let multiple = lemma.exprs.binary_const(Mul, x, odd);
        let [passes, divides] = sides.map(|side| at(lemma, side, multiple));
        lemma.assumptions.push(passes);
        vec![(divides, lemma.exprs.constant(1, Width::W1))]
    }) && lemma(&|lemma, [passes, divides]| {
        let quotient = lemma.exprs.binary_const(if op == RemS { DivS } else { DivU }, x, divisor);
        let multiple = lemma.exprs.binary_const(Mul, quotient, divisor);
        lemma.assumptions.push(divides);
        vec![(multiple, x), (at(lemma, passes, multiple), lemma.exprs.constant(1, Width::W1))]
    });
    proved.then_some(Verdict::Proved)
}
