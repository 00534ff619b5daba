//! The meaning of the arithmetic operators over the integers, where division by a constant is linear.
//!
//! Each node becomes an integer that equals it modulo 2^width, with bounds. It is wrapped into range only where an
//! operator needs its exact value, and the wrap is left out only where the bounds show that none occurs. Any other
//! operator is some unknown value, so a proof here is a proof, and a model is only a suggestion.

use ethnum::I256;
use minidec::analysis::Facts;
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};
use z3::ast::{Bool, Int};

use super::{Claim, Query};

#[derive(Clone)]
struct Term {
    value: Int,
    low: I256,
    high: I256,
}

fn number(value: I256) -> Int {
    let magnitude: Int = value.unsigned_abs().to_string().parse().expect("digits are a numeral");
    if value < 0 { magnitude.unary_minus() } else { magnitude }
}

fn power(bits: u32) -> I256 {
    I256::ONE << bits
}

/// The least value of a width, read as signed or unsigned.
fn least(width: Width, signed: bool) -> I256 {
    if signed { -power(width.bits() - 1) } else { I256::ZERO }
}

impl Term {
    fn exactly(value: I256) -> Term {
        Term { value: number(value), low: value, high: value }
    }

    fn truth(holds: Bool) -> Term {
        Term::choice(&holds, &Term::exactly(I256::ONE), &Term::exactly(I256::ZERO))
    }

    fn choice(holds: &Bool, a: &Term, b: &Term) -> Term {
        Term { value: holds.ite(&a.value, &b.value), low: a.low.min(b.low), high: a.high.max(b.high) }
    }

    fn plus(&self, other: &Term) -> Option<Term> {
        let (low, high) = (self.low.checked_add(other.low)?, self.high.checked_add(other.high)?);
        Some(Term { value: &self.value + &other.value, low, high })
    }

    fn times(&self, factor: I256) -> Option<Term> {
        let (a, b) = (self.low.checked_mul(factor)?, self.high.checked_mul(factor)?);
        Some(Term { value: &self.value * number(factor), low: a.min(b), high: a.max(b) })
    }

    fn negated(&self) -> Term {
        Term { value: self.value.unary_minus(), low: -self.high, high: -self.low }
    }

    /// Rounds down, for a positive divisor.
    fn over(&self, divisor: I256) -> Term {
        let (low, high) = (self.low.div_euclid(divisor), self.high.div_euclid(divisor));
        match (high - low).as_u128() {
            _ if divisor == 1 => self.clone(),
            _ if high - low > 1 => Term { value: self.value.div(number(divisor)), low, high },
            0 => Term::exactly(low),
            _ => Term::choice(&self.value.lt(number(high * divisor)), &Term::exactly(low), &Term::exactly(high)),
        }
    }

    /// The congruent integer from `start` to `start + modulus - 1`.
    fn wrapped(&self, start: I256, modulus: I256) -> Option<Term> {
        let turns = self.plus(&Term::exactly(-start))?.over(modulus);
        let wrapped = self.plus(&turns.times(-modulus)?)?;
        Some(Term { low: wrapped.low.max(start), high: wrapped.high.min(start + modulus - 1), value: wrapped.value })
    }
}

/// The claim's negation, unless its numbers grow too large or it holds a division by an unknown.
pub(super) fn query(claim: &Claim) -> Option<Query> {
    let exprs = &claim.exprs;
    let is_signed = |id: ExprId| {
        matches!(
            exprs[id],
            Expr::Unary(UnaryOp::Sext, _) | Expr::Binary(BinaryOp::DivS | BinaryOp::RemS | BinaryOp::ShrS, ..)
        )
    };
    let signed = claim.nodes().any(is_signed);
    let mut translator = Translator { exprs, signed, terms: Vec::new(), assertions: Vec::new() };
    for id in claim.nodes() {
        let facts = claim.known.iter().find(|(var, _)| exprs.var(*var) == id).map(|(_, facts)| *facts);
        let term = translator.node(id).unwrap_or_else(|| translator.unknown(id, facts));
        translator.terms.push(term);
    }
    let mut goals = Vec::new();
    for &(left, right) in &claim.equations {
        let is_safe = |(op, a, b): (BinaryOp, ExprId, ExprId)| {
            exprs.width(a) == exprs.width(b)
                && exprs.as_const(b).is_some_and(|b| op.eval(exprs.width(a).sign_bit(), b, exprs.width(a)).is_some())
        };
        claim.risky_divisions(right).into_iter().all(is_safe).then_some(())?;
        goals.push(translator.equal(left, right)?);
    }
    for (id, facts) in &claim.bounds {
        goals.push(within(&translator.terms[id.index()], facts, true)?);
    }
    let assumed = claim.assumptions.iter().map(|&id| translator.holds(id)).collect::<Option<Vec<_>>>()?;
    let unknowns = claim.vars().map(|var| (&translator.terms[exprs.var(var).index()].value).into()).collect();
    Some(Query { assertions: [translator.assertions, assumed, vec![Bool::and(&goals).not()]].concat(), unknowns })
}

/// The value lies within the facts. Known bits in the middle of a value are stated only if the `whole` is wanted.
fn within(term: &Term, facts: &Facts, whole: bool) -> Option<Bool> {
    let (width, mut parts) = (facts.width, vec![Bool::from_bool(facts.zeros & facts.ones == 0)]);
    let ranges = [(false, facts.umin.into(), facts.umax.into()), (true, facts.smin.into(), facts.smax.into())];
    for (signed, low, high) in ranges {
        let exact = term.wrapped(least(width, signed), power(width.bits()))?;
        parts.extend((exact.low < low).then(|| exact.value.ge(number(low))));
        parts.extend((exact.high > high).then(|| exact.value.le(number(high))));
    }
    // The unsigned range already fixes the bits that both of its ends share.
    let varying = u128::MAX.unbounded_shr((facts.umin ^ facts.umax).leading_zeros());
    let implied = !varying & !(facts.umin ^ facts.ones);
    for (start, end) in runs((facts.zeros | facts.ones) & !implied).filter(|&(start, _)| whole || start == 0) {
        let field = term.over(power(start)).wrapped(I256::ZERO, power(end - start))?;
        parts.push(field.value.eq(number(I256::from(facts.ones >> start) % power(end - start))));
    }
    Some(Bool::and(&parts))
}

/// The first bit of each run of ones, and the bit after its last.
fn runs(mut mask: u128) -> impl Iterator<Item = (u32, u32)> {
    std::iter::from_fn(move || {
        let start = Some(mask.trailing_zeros()).filter(|_| mask != 0)?;
        let end = start + (mask >> start).trailing_ones();
        mask &= u128::MAX.unbounded_shl(end);
        Some((start, end))
    })
}

struct Translator<'a> {
    exprs: &'a Arena,
    /// How to read unknowns. It changes only the speed.
    signed: bool,
    terms: Vec<Term>,
    assertions: Vec<Bool>,
}

impl Translator<'_> {
    fn unknown(&mut self, id: ExprId, facts: Option<Facts>) -> Term {
        let width = self.exprs.width(id);
        let facts = facts.unwrap_or(Facts::any(width));
        let signed = self.signed && width > Width::W1;
        let (low, high) =
            if signed { (facts.smin.into(), facts.smax.into()) } else { (facts.umin.into(), facts.umax.into()) };
        let name = self.exprs.as_var(id).map_or_else(|| format!("node{}", id.index()), |var| self.exprs.var_name(var));
        let term = Term { value: Int::new_const(name), low, high };
        self.assertions.extend([term.value.ge(number(low)), term.value.le(number(high))]);
        self.assertions.extend(within(&term, &facts, false).filter(|_| facts != Facts::any(width)));
        term
    }

    fn exact(&self, id: ExprId, signed: bool) -> Option<Term> {
        let width = self.exprs.width(id);
        self.terms[id.index()].wrapped(least(width, signed), power(width.bits()))
    }

    fn holds(&self, id: ExprId) -> Option<Bool> {
        Some(self.exact(id, false)?.value.eq(number(I256::ONE)))
    }

    fn equal(&self, a: ExprId, b: ExprId) -> Option<Bool> {
        let difference = self.terms[a.index()].plus(&self.terms[b.index()].negated())?;
        let width = self.exprs.width(a);
        Some(difference.wrapped(least(width, true), power(width.bits()))?.value.eq(number(I256::ZERO)))
    }

    /// `None` for a node that stays unknown.
    fn node(&mut self, id: ExprId) -> Option<Term> {
        let term = |operand: ExprId| &self.terms[operand.index()];
        match self.exprs[id] {
            Expr::Const(pattern) if self.exprs.width(id) == Width::W1 => Some(Term::exactly(pattern.into())),
            Expr::Const(pattern) => Some(Term::exactly(self.exprs.width(id).signed(pattern).into())),
            Expr::Unary(UnaryOp::Trunc, a) => Some(term(a).clone()),
            Expr::Unary(op @ (UnaryOp::Zext | UnaryOp::Sext), a) => self.exact(a, op == UnaryOp::Sext),
            Expr::Unary(UnaryOp::Neg, a) => Some(term(a).negated()),
            Expr::Unary(UnaryOp::Not, a) => term(a).negated().plus(&Term::exactly(I256::MINUS_ONE)),
            Expr::Unary(UnaryOp::Abs, a) => {
                let a = self.exact(a, true)?;
                Some(Term { low: I256::ZERO, ..Term::choice(&a.value.lt(number(I256::ZERO)), &a.negated(), &a) })
            }
            Expr::Select(condition, a, b) => Some(Term::choice(&self.holds(condition)?, term(a), term(b))),
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), a, b)
                if self.exprs.width(a) == Width::W1 =>
            {
                let (a, b) = (self.holds(a)?, self.holds(b)?);
                Some(Term::truth(if op == BinaryOp::And {
                    a & b
                } else if op == BinaryOp::Or {
                    a | b
                } else {
                    a ^ b
                }))
            }
            Expr::Binary(BinaryOp::Or | BinaryOp::Xor, a, b) => self.disjoint(id, a, b),
            Expr::Binary(op, a, b) => self.binary(op, a, b),
            _ => None,
        }
    }

    /// Some value, which is the sum wherever one side is a multiple of a power of two that the other stays below.
    fn disjoint(&mut self, id: ExprId, a: ExprId, b: ExprId) -> Option<Term> {
        let (width, result) = (self.exprs.width(id), self.unknown(id, None));
        let sum = self.terms[a.index()].plus(&self.terms[b.index()])?;
        let is_sum = result.value.eq(sum.wrapped(result.low, power(width.bits()))?.value);
        for (high, low) in [(a, b), (b, a)] {
            let bits = 256 - self.exact(low, false)?.high.leading_zeros();
            let below = self.terms[high.index()].wrapped(I256::ZERO, power(bits))?;
            self.assertions.push(below.value.eq(number(I256::ZERO)).implies(&is_sum));
        }
        Some(result)
    }

    fn binary(&self, op: BinaryOp, a: ExprId, b: ExprId) -> Option<Term> {
        use BinaryOp::*;
        let (exprs, term) = (self.exprs, |operand: ExprId| &self.terms[operand.index()]);
        let (width, constant) = (exprs.width(a), exprs.as_const(b));
        let shift = || constant.filter(|&count| count < u128::from(width.bits())).map(|count| count as u32);
        let signed = matches!(op, ShrS | DivS | RemS | LtS | LeS | MinS | MaxS);
        match op {
            Add => term(a).plus(term(b)),
            Sub => term(a).plus(&term(b).negated()),
            Mul => {
                let (a, factor) = match exprs[a] {
                    Expr::Binary(Mul, inner, first) if let Some(first) = exprs.as_const(first) => {
                        (inner, first.wrapping_mul(constant?))
                    }
                    _ => (a, constant?),
                };
                term(a).times(width.signed(factor).into())
            }
            Shl => term(a).times(power(shift()?)),
            ShrU | ShrS => Some(self.exact(a, signed)?.over(power(shift()?))),
            RotateLeft | RotateRight => {
                let count = (if op == RotateRight { constant? } else { constant?.wrapping_neg() }
                    % u128::from(width.bits())) as u32;
                let exact = self.exact(a, false)?;
                exact
                    .wrapped(I256::ZERO, power(count))?
                    .times(power(width.bits() - count))?
                    .plus(&exact.over(power(count)))
            }
            And => runs(constant?).try_fold(Term::exactly(I256::ZERO), |sum, (start, end)| {
                let high = term(a).over(power(start));
                let field = if end == width.bits() { high } else { high.wrapped(I256::ZERO, power(end - start))? };
                sum.plus(&field.times(power(start))?)
            }),
            DivS | DivU | RemS | RemU => {
                let divisor = if signed { width.signed(constant?).into() } else { I256::from(constant?) };
                let (x, size) = (self.exact(a, signed)?, Some(divisor.abs()).filter(|&size| size != 0)?);
                let mut quotient = x.over(size);
                if x.low < 0 {
                    let toward_zero =
                        Term::choice(&x.value.lt(number(I256::ZERO)), &x.negated().over(size).negated(), &quotient);
                    quotient = Term { low: x.low / size, high: x.high / size, ..toward_zero };
                }
                if matches!(op, DivS | DivU) {
                    return quotient.times(divisor.signum());
                }
                let (low, high) = (x.low.clamp(1 - size, I256::ZERO), x.high.clamp(I256::ZERO, size - 1));
                Some(Term { low, high, ..x.plus(&quotient.times(-size)?)? })
            }
            Eq => Some(Term::truth(self.equal(a, b)?)),
            Ne => Some(Term::truth(self.equal(a, b)?.not())),
            LtS | LtU => Some(Term::truth(self.exact(a, signed)?.value.lt(self.exact(b, signed)?.value))),
            LeS | LeU => Some(Term::truth(self.exact(a, signed)?.value.le(self.exact(b, signed)?.value))),
            _ => None,
        }
    }
}
