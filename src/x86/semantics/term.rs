//! Values with Rust's operators, so that an instruction's meaning reads like its formula.

use std::cell::RefCell;
use std::ops;

use crate::ir::{BinaryOp, Condition, Flag, LaneOp, TernaryOp, UnaryOp, Width};
use crate::x86::meaning::{Meaning, Node, Op, Pattern, Value};

/// A value of the meaning that is being built.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    meaning: &'a RefCell<Meaning>,
    pub id: Value,
}

/// A right operand: a term, or a number that takes the width of the left one.
pub(crate) trait Operand<'a> {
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
    /// Adds a node. A pure one that is there already is shared.
    pub fn new(meaning: &'a RefCell<Meaning>, op: Op, width: Width) -> Term<'a> {
        let (node, nodes) = (Node { op, width }, &mut meaning.borrow_mut().nodes);
        let is_pure = !matches!(op, Op::Load(_) | Op::Store(..) | Op::Call(_) | Op::Result(_));
        let at = nodes.iter().position(|other| is_pure && *other == node).unwrap_or_else(|| {
            nodes.push(node);
            nodes.len() - 1
        });
        Term { meaning, id: Value(at as u16) }
    }

    /// A value that the meaning has already.
    pub fn known(meaning: &'a RefCell<Meaning>, id: Value) -> Term<'a> {
        Term { meaning, id }
    }

    pub fn width(self) -> Width {
        self.meaning.borrow().width(self.id)
    }

    pub fn bits(self) -> u128 {
        self.width().bits().into()
    }

    pub fn as_const(self) -> Option<u128> {
        if let Op::Const(Pattern(pattern)) = self.meaning.borrow()[self.id] { Some(pattern) } else { None }
    }

    /// A constant of the same width.
    pub fn like(self, pattern: u128) -> Term<'a> {
        Term::new(self.meaning, Op::Const(Pattern(pattern & self.width().mask())), self.width())
    }

    pub fn unary(self, op: UnaryOp) -> Term<'a> {
        self.convert(op, op.implied_width(self.width()).unwrap_or(self.width()))
    }

    pub fn convert(self, op: UnaryOp, width: Width) -> Term<'a> {
        Term::new(self.meaning, Op::Unary(op, self.id), width)
    }

    pub fn binary(self, op: BinaryOp, right: impl Operand<'a>) -> Term<'a> {
        let right = right.beside(self);
        Term::new(self.meaning, Op::Binary(op, self.id, right.id), op.result_width(right.width()))
    }

    pub fn ternary(op: TernaryOp, [a, b, c]: [Term<'a>; 3]) -> Term<'a> {
        Term::new(a.meaning, Op::Ternary(op, a.id, b.id, c.id), a.width())
    }

    pub fn lanes(self, op: LaneOp, lane: Width, right: impl Operand<'a>) -> Term<'a> {
        self.binary(BinaryOp::Lanes(op, lane), right)
    }

    /// Truncates or zero-extends.
    pub fn resize(self, width: Width) -> Term<'a> {
        match self.as_const() {
            Some(pattern) => Term::new(self.meaning, Op::Const(Pattern(pattern & width.mask())), width),
            None if width == self.width() => self,
            None => self.convert(if width < self.width() { UnaryOp::Trunc } else { UnaryOp::Zext }, width),
        }
    }

    /// Truncates or extends, with the sign if `signed`.
    pub fn extend(self, signed: bool, width: Width) -> Term<'a> {
        if signed && width > self.width() { self.convert(UnaryOp::Sext, width) } else { self.resize(width) }
    }

    /// The flags of a logical result, which leave carry and overflow clear.
    pub fn flags(self) -> Term<'a> {
        self.binary(BinaryOp::SubFlags, 0)
    }

    /// One flag of a flags value.
    pub fn flag(self, flag: Flag) -> Term<'a> {
        self.unary(UnaryOp::Cond(Condition::Is(flag)))
    }

    /// A flags value with one flag replaced.
    pub fn with(self, flag: Flag, value: Term<'a>) -> Term<'a> {
        self.binary(BinaryOp::SetFlag(flag), value)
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
        Term::new(self.meaning, Op::Select(self.id, then.id, otherwise), then.width())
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
