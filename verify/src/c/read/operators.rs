//! The operators of arithmetic, on numbers, pointers and vectors, each with what C leaves undefined.

use lang_c::ast::BinaryOperator as Infix;
use minidec::ir::Width::*;
use minidec::ir::{BinaryOp, ExprId, FloatOp, LaneOp, UnaryOp};

use super::lowering::{Lowering, Value};
use super::types::{Kind, Type};
use super::{Assumption, Guard, Result, unread};

/// No object is larger, so no two addresses in one are further apart.
const MAX_DISTANCE: u128 = 1 << 56;

/// A comparison as `==`, `<` or `<=`.
#[derive(Clone, Copy)]
struct Comparison {
    /// 0, 1 or 2, in that order.
    test: usize,
    is_swapped: bool,
    is_negated: bool,
}

fn comparison(operator: &Infix) -> Option<Comparison> {
    let (test, is_swapped, is_negated) = match operator {
        Infix::Equals => (0, false, false),
        Infix::NotEquals => (0, false, true),
        Infix::Less => (1, false, false),
        Infix::Greater => (1, true, false),
        Infix::LessOrEqual => (2, false, false),
        Infix::GreaterOrEqual => (2, true, false),
        _ => return None,
    };
    Some(Comparison { test, is_swapped, is_negated })
}

fn float_op(operator: &Infix) -> Result<FloatOp> {
    Ok(match operator {
        Infix::Plus => FloatOp::Add,
        Infix::Minus => FloatOp::Sub,
        Infix::Multiply => FloatOp::Mul,
        Infix::Divide => FloatOp::Div,
        _ => return unread("this operator on floats"),
    })
}

fn bitwise(operator: &Infix) -> Option<BinaryOp> {
    match operator {
        Infix::BitwiseAnd => Some(BinaryOp::And),
        Infix::BitwiseOr => Some(BinaryOp::Or),
        Infix::BitwiseXor => Some(BinaryOp::Xor),
        _ => None,
    }
}

impl Lowering<'_> {
    /// Applies a binary operator. In an `is_offset` from a pointer, a word is assumed not to overflow.
    pub fn operate(&mut self, operator: &Infix, a: &Value, b: &Value, is_offset: bool) -> Result<Value> {
        match (&a.ty.kind, &b.ty.kind, operator) {
            (Kind::Vector(_), ..) | (_, Kind::Vector(_), _) => self.on_vectors(operator, a, b),
            _ if let Some(comparison) = comparison(operator) => self.compare(comparison, a, b),
            (Kind::Pointer(target), Kind::Pointer(_), Infix::Minus) => self.distance(a.bits()?, b.bits()?, target),
            (Kind::Int(..), Kind::Pointer(_), Infix::Plus) => self.operate(operator, b, a, is_offset),
            (Kind::Pointer(target), Kind::Int(..), Infix::Plus | Infix::Minus) => {
                let count = self.convert(b, &Type::int(W64, true))?.bits()?;
                let bytes = self.with_constant(BinaryOp::Mul, count, self.file.records.size(target)?.into());
                let op = if *operator == Infix::Plus { BinaryOp::Add } else { BinaryOp::Sub };
                Ok(Value::scalar(a.ty.clone(), self.binary(op, a.bits()?, bytes)))
            }
            (Kind::Int(..), Kind::Int(..), Infix::ShiftLeft | Infix::ShiftRight) => self.shift(operator, a, b),
            _ => {
                let ty = a.ty.common(&b.ty)?;
                let (x, y) = (self.convert(a, &ty)?.bits()?, self.convert(b, &ty)?.bits()?);
                let bits = match ty.kind {
                    Kind::Float(width) => {
                        self.note_product(operator, width != W80);
                        self.binary(BinaryOp::Float(float_op(operator)?), x, y)
                    }
                    _ => self.on_integers(operator, x, y, ty.is_signed(), is_offset)?,
                };
                Ok(Value::scalar(ty, bits))
            }
        }
    }

    fn note_product(&mut self, operator: &Infix, can_be_fused: bool) {
        if *operator == Infix::Multiply && can_be_fused && !self.body.forbids_contraction {
            self.doubt("a product may be fused with a sum");
        }
    }

    fn on_integers(&mut self, operator: &Infix, x: ExprId, y: ExprId, signed: bool, is_offset: bool) -> Result<ExprId> {
        use BinaryOp::*;
        let (op, overflows) = match operator {
            _ if let Some(op) = bitwise(operator) => return Ok(self.binary(op, x, y)),
            Infix::Plus => (Add, AddOverflows),
            Infix::Minus => (Sub, SubOverflows),
            Infix::Multiply if signed && self.width(x) == W128 => return self.wide_product(x, y),
            Infix::Multiply => (Mul, MulOverflowsS),
            Infix::Divide | Infix::Modulo => {
                let is_divisor = self.with_constant(Ne, y, 0);
                self.guard(is_divisor, self.undefined("a division by zero"));
                if signed {
                    let (is_other, is_small) =
                        (self.with_constant(Ne, y, u128::MAX), self.with_constant(Ne, x, self.width(x).sign_bit()));
                    let fits = self.binary(Or, is_other, is_small);
                    self.guard(fits, self.undefined("a signed overflow"));
                }
                return Ok(self.binary(
                    [[DivU, DivS], [RemU, RemS]][usize::from(*operator == Infix::Modulo)][usize::from(signed)],
                    x,
                    y,
                ));
            }
            _ => return unread("this operator on integers"),
        };
        if signed {
            let wraps = self.binary(overflows, x, y);
            let fits = self.unary(UnaryOp::Not, wraps);
            let is_assumed = is_offset && self.width(x) == W64;
            self.guard(
                fits,
                if is_assumed { Guard::Assumed(Assumption::Addresses) } else { self.undefined("a signed overflow") },
            );
        }
        Ok(self.binary(op, x, y))
    }

    /// The IR has no test for overflow at 128 bits. A product is exact if its factors are words, or if dividing undoes it.
    fn wide_product(&mut self, x: ExprId, y: ExprId) -> Result<ExprId> {
        use BinaryOp::*;
        let [first, second] = [x, y].map(|factor| {
            let word = self.resize(factor, W64, false);
            let back = self.resize(word, W128, true);
            self.binary(Eq, back, factor)
        });
        let (are_words, [a, b]) =
            (self.binary(And, first, second), [x, y].map(|factor| self.unary(UnaryOp::Abs, factor)));
        let (is_negative, most) = (self.binary(Xor, x, y), self.constant(W128.mask() >> 1, W128));
        let (slack, divisor) = (self.with_constant(ShrU, is_negative, 127), self.with_constant(MaxU, a, 1));
        let most = self.binary(Add, most, slack);
        let most = self.binary(DivU, most, divisor);
        let is_small = self.binary(LeU, b, most);
        let fits = self.binary(Or, are_words, is_small);
        self.guard(fits, self.undefined("a signed overflow"));
        Ok(self.binary(Mul, x, y))
    }

    /// The count of a shift at the width of its operand. It has to be less than `bits`.
    fn count(&mut self, count: &Value, bits: u32) -> Result<ExprId> {
        let count = self.convert(count, &count.ty.promoted())?.bits()?;
        let is_small = self.with_constant(BinaryOp::LtU, count, bits.into());
        self.guard(is_small, self.undefined("a shift by the width or more"));
        Ok(count)
    }

    fn shift(&mut self, operator: &Infix, a: &Value, b: &Value) -> Result<Value> {
        let ty = a.ty.promoted();
        let (x, width) = (self.convert(a, &ty)?.bits()?, ty.width()?);
        let count = self.count(b, width.bits())?;
        let count = self.resize(count, width, false);
        let op = match (operator, ty.is_signed()) {
            (Infix::ShiftRight, signed) => [BinaryOp::ShrU, BinaryOp::ShrS][usize::from(signed)],
            (_, false) => BinaryOp::Shl,
            (_, true) => {
                let most = self.constant(width.mask() >> 1, width);
                let most = self.binary(BinaryOp::ShrU, most, count);
                let fits = self.binary(BinaryOp::LeU, x, most);
                self.guard(fits, self.undefined("a signed overflow"));
                BinaryOp::Shl
            }
        };
        Ok(Value::scalar(ty, self.binary(op, x, count)))
    }

    fn compare(
        &mut self,
        Comparison { test, is_swapped, is_negated }: Comparison,
        a: &Value,
        b: &Value,
    ) -> Result<Value> {
        use BinaryOp::*;
        let has_pointer = [a, b].iter().any(|value| matches!(value.ty.kind, Kind::Pointer(_)));
        let ty = if has_pointer { Type::int(W64, false) } else { a.ty.common(&b.ty)? };
        let (x, y) = (self.convert(a, &ty)?.bits()?, self.convert(b, &ty)?.bits()?);
        let op = match ty.kind {
            Kind::Float(_) => [FloatEq, FloatLt, FloatLe],
            Kind::Int(_, true) => [Eq, LtS, LeS],
            _ => [Eq, LtU, LeU],
        }[test];
        let holds = if is_swapped { self.binary(op, y, x) } else { self.binary(op, x, y) };
        let holds = if is_negated { self.unary(UnaryOp::Not, holds) } else { holds };
        Ok(self.flag(holds))
    }

    fn distance(&mut self, end: ExprId, start: ExprId, target: &Type) -> Result<Value> {
        if self.file.records.size(target)? != 1 {
            return unread("the distance between pointers to more than a byte");
        }
        let bytes = self.binary(BinaryOp::Sub, end, start);
        let (least, most) = (self.constant(MAX_DISTANCE.wrapping_neg(), W64), self.constant(MAX_DISTANCE, W64));
        let (above, below) = (self.binary(BinaryOp::LeS, least, bytes), self.binary(BinaryOp::LeS, bytes, most));
        let is_near = self.binary(BinaryOp::And, above, below);
        self.guard(is_near, Guard::Assumed(Assumption::Addresses));
        Ok(Value::scalar(Type::int(W64, true), bytes))
    }

    /// A scalar operand is converted to the type of a lane, and spread over all of them.
    fn on_vectors(&mut self, operator: &Infix, a: &Value, b: &Value) -> Result<Value> {
        let ((Kind::Vector(lane), _) | (_, Kind::Vector(lane))) = (&a.ty.kind, &b.ty.kind) else {
            unreachable!("one is a vector")
        };
        let (ty, width, is_float) =
            (Type::from(Kind::Vector(lane.clone())), lane.width()?, matches!(lane.kind, Kind::Float(_)));
        if let (Infix::ShiftLeft | Infix::ShiftRight, Kind::Int(..), false) = (operator, &b.ty.kind, is_float) {
            let op = match (operator, lane.is_signed()) {
                (Infix::ShiftLeft, true) => return unread("a left shift of signed lanes"),
                (Infix::ShiftLeft, false) => LaneOp::Shl,
                (_, signed) => [LaneOp::ShrU, LaneOp::ShrS][usize::from(signed)],
            };
            let count = self.count(b, width.bits())?;
            let count = self.resize(count, W128, false);
            return Ok(Value::scalar(ty, self.binary(BinaryOp::Lanes(op, width), a.bits()?, count)));
        }
        let mut spread = |value: &Value| match &value.ty.kind {
            Kind::Vector(own) if (own.slot()?, own.is_signed()) == (lane.slot()?, lane.is_signed()) => value.bits(),
            Kind::Vector(_) => unread("an operator on vectors of different types"),
            _ => {
                let bits = self.convert(value, lane)?.bits()?;
                Ok(self.vector(&vec![bits; (128 / width.bits()) as usize]))
            }
        };
        let (x, y) = (spread(a)?, spread(b)?);
        if let Some(Comparison { test, is_swapped, is_negated }) = comparison(operator) {
            let (x, y) = if is_swapped { (y, x) } else { (x, y) };
            let (op, x, y, is_negated) = match (test, is_float, lane.is_signed()) {
                (_, true, _) => ([LaneOp::FloatEq, LaneOp::FloatLt, LaneOp::FloatLe][test], x, y, is_negated),
                (0, ..) => (LaneOp::Eq, x, y, is_negated),
                (1, _, true) => (LaneOp::GtS, y, x, false),
                (_, _, true) => (LaneOp::GtS, x, y, true),
                _ => return unread("an order of unsigned lanes"),
            };
            let mask = self.binary(BinaryOp::Lanes(op, width), x, y);
            let mask = if is_negated { self.unary(UnaryOp::Not, mask) } else { mask };
            return Ok(Value::scalar(Kind::Vector(Type::int(width, true).into()).into(), mask));
        }
        self.note_product(operator, is_float);
        let op = match operator {
            _ if is_float => BinaryOp::Lanes(LaneOp::Float(float_op(operator)?), width),
            _ if let Some(op) = bitwise(operator) => op,
            Infix::Divide if matches!(b.ty.kind, Kind::Int(..)) => {
                let divisor = self.convert(b, lane)?.bits()?;
                for pattern in [0].into_iter().chain(lane.is_signed().then_some(width.mask())) {
                    let is_safe = self.with_constant(BinaryOp::Ne, divisor, pattern);
                    self.guard(is_safe, self.undefined("a division of lanes that may fault"));
                }
                BinaryOp::Lanes(if lane.is_signed() { LaneOp::DivS } else { LaneOp::DivU }, width)
            }
            _ if lane.is_signed() => return unread("arithmetic on signed lanes"),
            Infix::Plus => BinaryOp::Lanes(LaneOp::Add, width),
            Infix::Minus => BinaryOp::Lanes(LaneOp::Sub, width),
            Infix::Multiply => BinaryOp::Lanes(LaneOp::Mul, width),
            _ => return unread("this operator on vectors"),
        };
        Ok(Value::scalar(ty, self.binary(op, x, y)))
    }

    pub fn negate(&mut self, value: &Value, is_offset: bool) -> Result<Value> {
        let bits = match value.ty.kind {
            Kind::Float(W80) => self.unary(UnaryOp::FloatNeg, value.bits()?),
            Kind::Float(width) => self.with_constant(BinaryOp::Xor, value.bits()?, width.sign_bit()),
            Kind::Vector(ref lane) if matches!(lane.kind, Kind::Float(_)) => {
                return unread("the negation of float lanes");
            }
            _ => {
                let zero = Value::scalar(Type::int(W32, true), self.constant(0, W32));
                return self.operate(&Infix::Minus, &zero, value, is_offset);
            }
        };
        Ok(Value::scalar(value.ty.clone(), bits))
    }

    pub fn complement(&mut self, value: &Value) -> Result<Value> {
        let value = self.convert(value, &value.ty.promoted())?;
        match &value.ty.kind {
            Kind::Int(..) | Kind::Vector(_) => {
                Ok(Value::scalar(value.ty.clone(), self.unary(UnaryOp::Not, value.bits()?)))
            }
            _ => unread("the complement of what is no integer"),
        }
    }
}
