//! Comparisons of integers and of pointers, whose operands C has to convert as the machine reads them.

use super::builder::Builder;
use super::value::Value;
use crate::c::ast::{Entity, Expr, ExprId, Infix, Integer, Prefix, Radix, VariableId};
use crate::c::types::{Base, Type};
use crate::ir::Width::{self, W64};

pub fn equality(is_equal: bool) -> Infix {
    if is_equal { Infix::Equal } else { Infix::NotEqual }
}

impl<'a> Builder<'a> {
    /// `a < b` or `a <= b`, or the same with `b` on the left if it `is_swapped`.
    pub fn less(&mut self, a: ExprId, b: ExprId, is_strict: bool, is_swapped: bool) -> ExprId {
        match (is_swapped, is_strict) {
            (false, false) => self.exprs.infix(Infix::LessOrEqual, a, b),
            (false, true) => self.exprs.infix(Infix::Less, a, b),
            (true, false) => self.exprs.infix(Infix::GreaterOrEqual, b, a),
            (true, true) => self.exprs.infix(Infix::Greater, b, a),
        }
    }

    /// `i < n` for `n > i`, where `i` is a loop's counter.
    pub fn with_left(&mut self, condition: ExprId, counter: VariableId) -> ExprId {
        match self.exprs[condition] {
            Expr::Infix(order @ (Infix::Greater | Infix::GreaterOrEqual), bound, right) if matches!(self.exprs[right], Expr::Name(Entity::Variable(it)) if it == counter) => {
                self.less(right, bound, order == Infix::Greater, false)
            }
            _ => condition,
        }
    }

    /// `i < 8` for `i <= 7`, which gcc makes of it.
    pub fn with_exclusive_bound(&mut self, condition: ExprId) -> ExprId {
        let Expr::Infix(Infix::LessOrEqual, counter, last) = self.exprs[condition] else { return condition };
        match self.exprs[last] {
            Expr::Integer(it) if it.value < i32::MAX as u64 && it.radix != Radix::Character => {
                let count = self.exprs.integer(Integer { value: it.value + 1, ..it }, self.exprs.ty(last));
                self.exprs.infix(Infix::Less, counter, count)
            }
            _ => condition,
        }
    }

    /// Compares the numbers that the operands are in a type. A constant goes on the right.
    pub fn order(&mut self, a: Value<'a>, b: Value<'a>, ty: Type, is_strict: bool, prefers_swapped: bool) -> ExprId {
        let (a, b) = if ty == Type::WORD && a.ty.is_pointer() && b.ty.is_pointer() {
            self.pointer_pair(a, b, false)
        } else {
            self.exact_pair(a, b, ty)
        };
        self.less(a.expr, b.expr, is_strict, a.literal.is_some() || prefers_swapped && b.literal.is_none())
    }

    /// Tests the low bits of two values for equality. If it `may_be_bare`, a test against zero is `!a` or `a`.
    pub fn equal(&mut self, a: Value<'a>, b: Value<'a>, width: Width, is_equal: bool, may_be_bare: bool) -> ExprId {
        let is_address = a.ty.is_pointer() && width == W64;
        let (a, b) = match b {
            _ if is_address && b.is_null() => (a, b),
            _ if is_address && b.ty.is_pointer() => self.pointer_pair(a, b, true),
            _ => self.congruent_pair(a, b, width),
        };
        if b.is_null() && may_be_bare && (a.ty.width() <= width || a.fits(Type::int(width, false))) {
            return if is_equal { self.exprs.prefix(Prefix::Not, a.expr) } else { a.expr };
        }
        self.exprs.infix(equality(is_equal), a.expr, b.expr)
    }

    /// Two integers that are equal in C just if they are congruent.
    fn congruent_pair(&mut self, a: Value<'a>, b: Value<'a>, width: Width) -> (Value<'a>, Value<'a>) {
        let (a, b) = (self.integer(a), self.integer(b));
        if a.ty.common(b.ty).width() == width {
            return (a, b);
        }
        let casts = |signed| {
            [&a, &b].iter().filter(|value| value.literal.is_none() && !value.fits(Type::int(width, signed))).count()
        };
        let signed = (casts(true), !b.may_be_negative()) < (casts(false), true);
        self.exact_pair(a, b, Type::int(width, signed))
    }

    fn pointer_pair(&mut self, a: Value<'a>, b: Value<'a>, is_equality: bool) -> (Value<'a>, Value<'a>) {
        let is_data = |ty: Type| !matches!(ty.base, Base::Code(_) | Base::Foreign);
        if is_data(a.ty) && is_data(b.ty) && (a.ty == b.ty || is_equality && [a.ty, b.ty].contains(&Type::OPAQUE)) {
            return (a, b);
        }
        let ty = if is_data(a.ty) { a.ty } else { Type::OPAQUE };
        (self.cast(a, ty), self.cast(b, ty))
    }
}
