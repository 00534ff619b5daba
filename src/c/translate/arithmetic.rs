//! Applies each operator so that C defines it for every operand on which the machine does.

use super::builder::Builder;
use super::value::{Value, ZERO, any_of, converted, extended, holds};
use crate::analysis::Facts;
use crate::c::ast::{Expr, ExprId, Infix, Prefix, Radix};
use crate::c::helpers::Helper;
use crate::c::types::Type;
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, FloatOp, Numeral, UnaryOp};

/// C's operator for one of arithmetic, if it has one.
pub fn infix_of(op: BinaryOp) -> Option<Infix> {
    use BinaryOp::*;
    Some(match op {
        Add | Float(FloatOp::Add) => Infix::Add,
        Sub | Float(FloatOp::Sub) => Infix::Sub,
        Mul | Float(FloatOp::Mul) => Infix::Mul,
        DivS | DivU | Float(FloatOp::Div) => Infix::Div,
        RemS | RemU => Infix::Rem,
        And => Infix::BitAnd,
        Or => Infix::BitOr,
        Xor => Infix::BitXor,
        Shl => Infix::Shl,
        ShrU | ShrS => Infix::Shr,
        _ => return None,
    })
}

fn is_bitwise(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
}

/// Whether a type holds every result of an operator on unbounded integers.
fn cannot_overflow(op: BinaryOp, a: &Facts, b: &Facts, ty: Type) -> bool {
    if is_bitwise(op) {
        let result = Facts::binary(op, a, b);
        return holds(ty, result.smin..=result.smax);
    }
    Facts::unwrapped(op, a, b).is_some_and(|range| holds(ty, range))
}

/// Whether C's result for operands of these types is defined, and congruent at this width.
fn is_sound(op: BinaryOp, a: (Type, &Facts), b: (Type, &Facts), width: Width) -> bool {
    let ty = a.0.common(b.0);
    let wraps = !ty.is_signed() || is_bitwise(op);
    wraps && ty.width() >= width || cannot_overflow(op, a.1, b.1, ty)
}

/// The type and the facts that a value would have after a cast.
fn after<'a>(value: &Value<'a>, cast: Option<Type>) -> (Type, &'a Facts) {
    cast.map_or((value.ty, value.facts), |ty| (ty, converted(value.facts, ty)))
}

impl<'a> Builder<'a> {
    pub fn complement(&mut self, value: Value<'a>, width: Width) -> Value<'a> {
        // The complement of a narrower unsigned type would lack its upper bits.
        let is_short = !value.ty.promoted().is_signed() && value.ty.width() < width;
        let value = if is_short { self.cast(value, Type::int(width, false)) } else { value };
        let expr = self.exprs.prefix(Prefix::Complement, value.expr);
        self.within(expr, self.arena.alloc(Facts::unary(UnaryOp::Not, value.facts, W128)))
    }

    pub fn negated(&mut self, value: Value<'a>, width: Width) -> Value<'a> {
        let is_sound = is_sound(BinaryOp::Sub, (Type::INT, &ZERO), after(&value, None), width);
        let value = if is_sound { value } else { self.cast(value, Type::int(width.max(W32), false)) };
        let expr = self.exprs.prefix(Prefix::Negate, value.expr);
        self.within(expr, self.arena.alloc(Facts::unary(UnaryOp::Neg, value.facts, W128)))
    }

    /// Applies an operator that only needs congruent operands, with the fewest casts that keep it from overflowing.
    pub fn arithmetic(&mut self, mut op: BinaryOp, a: Value<'a>, mut b: Value<'a>, width: Width) -> Value<'a> {
        if let (BinaryOp::Add, Some(number @ ..0)) = (op, b.as_literal()) {
            op = BinaryOp::Sub;
            let hex = b.literal == Some(Radix::Hex);
            b = self.numeral(Numeral { negative: false, magnitude: number.unsigned_abs(), hex }, None);
        }
        if is_sound(op, after(&a, None), after(&b, None), width) {
            return self.infix(op, &a, &b);
        }
        let (signed, unsigned) = (Type::int(width.max(W32), true), Type::int(width.max(W32), false));
        let is_negative = a.may_be_negative() || b.may_be_negative();
        let wide = if is_negative && cannot_overflow(op, a.facts, b.facts, signed) { signed } else { unsigned };
        let suffixed = Some(wide).filter(|_| b.literal.is_some() && b.fits(wide));
        // With the left operand as it is, an assignment may become a compound one.
        let spared = Some(wide).filter(|_| a.ty.width() == wide.width() && b.literal.is_none());
        let (left, right) = [(None, suffixed.or(spared)), (Some(wide), None), (None, Some(wide))]
            .into_iter()
            .find(|&(left, right)| is_sound(op, after(&a, left), after(&b, right), width))
            .unwrap_or((Some(unsigned), Some(unsigned)));
        let [a, b] = [(a, left), (b, right)].map(|(value, cast)| cast.map_or(value, |ty| self.cast(value, ty)));
        self.infix(op, &a, &b)
    }

    /// C's operator on operands whose numbers the transfer function of `op` reads right.
    fn infix(&mut self, op: BinaryOp, a: &Value, b: &Value) -> Value<'a> {
        let expr = self.exprs.infix(infix_of(op).expect("C has the operator"), a.expr, b.expr);
        self.within(expr, self.arena.alloc(Facts::binary(op, a.facts, b.facts)))
    }

    /// Whether C defines a shift at this width for every value of an exact count.
    pub fn is_shift_count(count: &Value, width: Width) -> bool {
        count.facts.umax < u128::from(width.max(W32).bits())
    }

    /// Shifts by a count that [`Self::is_shift_count`]. The value is exact, unless the shift is to the left.
    pub fn shift(&mut self, op: BinaryOp, value: Value<'a>, count: Value<'a>, width: Width) -> Value<'a> {
        let ty = value.ty.promoted();
        let is_sound = Self::is_shift_count(&count, ty.width())
            && (op != BinaryOp::Shl
                || !ty.is_signed() && ty.width() >= width
                || !value.may_be_negative() && cannot_overflow(op, value.facts, count.facts, ty));
        let value = if is_sound { value } else { self.cast(value, Type::int(width.max(W32), op == BinaryOp::ShrS)) };
        let right = if value.may_be_negative() { BinaryOp::ShrS } else { BinaryOp::ShrU };
        self.infix(if op == BinaryOp::Shl { op } else { right }, &value, &count)
    }

    /// The quotient or the remainder of the numbers that the operands are in a type.
    pub fn divide(&mut self, is_remainder: bool, dividend: Value<'a>, divisor: Value<'a>, ty: Type) -> Value<'a> {
        let (mut dividend, mut divisor) = self.exact_pair(dividend, divisor, ty);
        let narrow = dividend.ty.common(divisor.ty);
        if narrow.width() < ty.width()
            && divisor.facts.allows(W128.wrap(-1))
            && dividend.facts.allows(W128.wrap(any_of(narrow).smin))
        {
            dividend = self.cast(dividend, ty);
        }
        // A division by zero has no result.
        let nonzero = Facts::assuming(BinaryOp::Ne, true, divisor.facts, &ZERO);
        divisor.facts = nonzero.map_or(divisor.facts, |(facts, _)| self.arena.alloc(facts));
        let is_signed =
            dividend.ty.common(divisor.ty).is_signed() && (dividend.facts.smin < 0 || divisor.facts.smin < 0);
        let op = match (is_remainder, is_signed) {
            (false, false) => BinaryOp::DivU,
            (false, true) => BinaryOp::DivS,
            (true, false) => BinaryOp::RemU,
            (true, true) => BinaryOp::RemS,
        };
        self.infix(op, &dividend, &divisor)
    }

    /// Two operands that C converts to the numbers that they are in a type.
    pub fn exact_pair(&mut self, a: Value<'a>, b: Value<'a>, ty: Type) -> (Value<'a>, Value<'a>) {
        let mut pair = [a, b]
            .map(|value| if value.ty.is_int() && value.literal.is_none() { value } else { self.exact(value, ty) });
        for index in 0..2 {
            if pair[0].ty.common(pair[1].ty) == ty {
                let [a, b] = pair.map(|value| Value { facts: converted(value.facts, ty), ..value });
                return (a, b);
            }
            pair[index] = self.exact(pair[index], ty);
        }
        for index in 0..2 {
            if !pair[1 - index].fits(pair[0].ty.common(pair[1].ty)) {
                pair[index] = self.cast(pair[index], Type::int(ty.width().max(W32), ty.is_signed()));
            }
        }
        (pair[0], pair[1])
    }

    pub fn unary_helper(&mut self, op: UnaryOp, helper: Helper, operand: Value<'a>) -> Value<'a> {
        let value = self.call_helper(helper, &[operand]);
        let width = value.ty.width();
        match op {
            UnaryOp::Popcount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros => {
                let facts = extended(&Facts::unary(op, &Facts::any(width), width), false);
                Value { facts: self.arena.alloc(facts), ..value }
            }
            _ => value,
        }
    }

    pub fn binary_helper(&mut self, op: BinaryOp, helper: Helper, a: Value<'a>, b: Value<'a>) -> Value<'a> {
        let value = self.call_helper(helper, &[a, b]);
        match op {
            BinaryOp::MinS | BinaryOp::MinU | BinaryOp::MaxS | BinaryOp::MaxU => {
                let facts = Facts::binary(op, converted(a.facts, value.ty), converted(b.facts, value.ty));
                Value { facts: self.arena.alloc(facts), ..value }
            }
            _ => value,
        }
    }

    /// `condition ? a : b`, in the type of `hint` if the arms are pointers or floats of different types.
    pub fn select(
        &mut self,
        condition: ExprId,
        a: Value<'a>,
        b: Value<'a>,
        width: Width,
        hint: Option<Type>,
    ) -> Value<'a> {
        let suits = |ty: Type, other: &Value| {
            ty.width() == width
                && !ty.is_int()
                && (other.literal.is_some() || other.ty.is_float() == ty.is_float() && !other.ty.is_int())
        };
        let wanted = hint.filter(|&ty| suits(ty, &a) && suits(ty, &b) && (a.ty != b.ty || a.ty.is_int()));
        if let Some(ty) = wanted.or(suits(a.ty, &b).then_some(a.ty)).or(suits(b.ty, &a).then_some(b.ty)) {
            let ty = if ty == Type::FOREIGN { Type::OPAQUE } else { ty };
            // Arms of one type keep the attributes of that type.
            let first = if a.is_null() && ty.is_pointer() && !b.is_null() { a } else { self.typed(a, ty) };
            let second = if b.is_null() && ty.is_pointer() { b } else { self.typed(b, ty) };
            // An operator drops them from a vector, and to gcc that is another type.
            let [first, second] = [first.expr, second.expr].map(|arm| match self.exprs[arm] {
                Expr::Infix(..) | Expr::Prefix(Prefix::Negate | Prefix::Complement, _) if ty.lanes().is_some() => {
                    self.exprs.cast(arm, ty)
                }
                _ => arm,
            });
            let expr = self.exprs.conditional(condition, first, second);
            return self.value(expr);
        }
        let (mut a, b) = (self.integer(a), self.integer(b));
        let shared = a.ty.common(b.ty);
        if shared.width() < width && !(a.fits(shared) && b.fits(shared)) {
            a = self.cast(a, Type::int(width, true));
        }
        let expr = self.exprs.conditional(condition, a.expr, b.expr);
        self.within(expr, self.arena.alloc(a.facts.join(b.facts)))
    }
}
