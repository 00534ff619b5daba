//! Expressions with Rust's operators, so that an instruction's meaning reads like its formula.

use std::cell::RefCell;
use std::ops;

use crate::ir::{Arena, BinaryOp, ExprId, LaneOp, UnaryOp, Width};

#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    exprs: &'a RefCell<Arena>,
    pub id: ExprId,
}

/// A right operand: a term, or a number that takes the width of the left one.
pub(super) trait Operand<'a> {
    fn beside(self, left: Term<'a>) -> Term<'a>;
}

impl<'a> Operand<'a> for Term<'a> {
    fn beside(self, _: Term<'a>) -> Term<'a> {
        self
    }
}

impl<'a> Operand<'a> for u128 {
    fn beside(self, left: Term<'a>) -> Term<'a> {
        left.like(self)
    }
}

impl<'a> Term<'a> {
    #[inline]
    pub fn build(exprs: &'a RefCell<Arena>, make: impl FnOnce(&mut Arena) -> ExprId) -> Term<'a> {
        Term { exprs, id: make(&mut exprs.borrow_mut()) }
    }

    pub fn width(self) -> Width {
        self.exprs.borrow().width(self.id)
    }

    pub fn bits(self) -> u128 {
        self.width().bits().into()
    }

    pub fn as_const(self) -> Option<u128> {
        self.exprs.borrow().as_const(self.id)
    }

    /// A constant of the same width.
    pub fn like(self, pattern: u128) -> Term<'a> {
        Term::build(self.exprs, |exprs| exprs.constant(pattern, exprs.width(self.id)))
    }

    pub fn unary(self, op: UnaryOp) -> Term<'a> {
        Term::build(self.exprs, |exprs| exprs.unary(op, self.id))
    }

    pub fn convert(self, op: UnaryOp, width: Width) -> Term<'a> {
        Term::build(self.exprs, |exprs| exprs.convert(op, self.id, width))
    }

    pub fn binary(self, op: BinaryOp, right: impl Operand<'a>) -> Term<'a> {
        let right = right.beside(self).id;
        Term::build(self.exprs, |exprs| exprs.binary(op, self.id, right))
    }

    pub fn lanes(self, op: LaneOp, lane: Width, right: impl Operand<'a>) -> Term<'a> {
        self.binary(BinaryOp::Lanes(op, lane), right)
    }

    /// Truncates or zero-extends.
    pub fn resize(self, width: Width) -> Term<'a> {
        Term::build(self.exprs, |exprs| match exprs.as_const(self.id) {
            Some(pattern) => exprs.constant(pattern, width),
            None => exprs.resize(self.id, width),
        })
    }

    /// Truncates or extends, with the sign if `signed`.
    pub fn extend(self, signed: bool, width: Width) -> Term<'a> {
        if signed { Term::build(self.exprs, |exprs| exprs.resize_signed(self.id, width)) } else { self.resize(width) }
    }

    /// Adds a number of bytes, if there are any.
    pub fn offset(self, bytes: i64) -> Term<'a> {
        if bytes == 0 { self } else { self + bytes as u128 }
    }

    /// The bits from `low` up.
    pub fn field(self, low: u32, width: Width) -> Term<'a> {
        (if low == 0 { self } else { self >> u128::from(low) }).resize(width)
    }

    /// The same, with the bits from `low` up replaced.
    pub fn with_field(self, low: u32, value: Term<'a>) -> Term<'a> {
        self & !(value.width().mask() << low) | value.placed(low, self.width())
    }

    /// The value moved up to bit `low` of a wider one.
    pub fn placed(self, low: u32, width: Width) -> Term<'a> {
        if low == 0 { self.resize(width) } else { self.resize(width) << u128::from(low) }
    }

    pub fn equals(self, right: impl Operand<'a>) -> Term<'a> {
        self.binary(BinaryOp::Eq, right)
    }

    pub fn is_nonzero(self) -> Term<'a> {
        self.binary(BinaryOp::Ne, 0)
    }

    pub fn is_negative(self) -> Term<'a> {
        self.binary(BinaryOp::LtS, 0)
    }

    pub fn is_below(self, right: impl Operand<'a>) -> Term<'a> {
        self.binary(BinaryOp::LtU, right)
    }

    /// Whether the bit with this index is set.
    pub fn bit(self, index: impl Operand<'a>) -> Term<'a> {
        let index = index.beside(self);
        match index.as_const() {
            Some(index) => self & 1u128.unbounded_shl(index as u32),
            None => self >> index & 1,
        }
        .is_nonzero()
    }

    /// `self ? then : otherwise`.
    pub fn select(self, then: Term<'a>, otherwise: impl Operand<'a>) -> Term<'a> {
        let otherwise = otherwise.beside(then).id;
        Term::build(self.exprs, |exprs| exprs.select(self.id, then.id, otherwise))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'a, Right: Operand<'a>> ops::$name<Right> for Term<'a> {
            type Output = Term<'a>;

            fn $method(self, right: Right) -> Term<'a> {
                self.binary(BinaryOp::$op, right)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr ShrU);

impl<'a> ops::Not for Term<'a> {
    type Output = Term<'a>;

    fn not(self) -> Term<'a> {
        self.unary(UnaryOp::Not)
    }
}

impl<'a> ops::Neg for Term<'a> {
    type Output = Term<'a>;

    fn neg(self) -> Term<'a> {
        self.unary(UnaryOp::Neg)
    }
}
