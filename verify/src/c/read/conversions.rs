//! Conversions between types, implicit and by a cast.

use minidec::ir::Width::{self, *};
use minidec::ir::{BinaryOp, ExprId, FloatOp, UnaryOp};

use super::lowering::{Lowering, Value};
use super::types::{Kind, Type};
use super::{Assumption, Guard, Result, unread};

impl Lowering<'_> {
    /// Whether a scalar is not zero.
    pub fn truth(&mut self, value: &Value) -> Result<ExprId> {
        let bits = value.bits()?;
        let is_zero = match value.ty.kind {
            Kind::Vector(_) => return unread("the truth of a vector"),
            Kind::Float(_) => self.with_constant(BinaryOp::FloatEq, bits, 0),
            _ => self.with_constant(BinaryOp::Eq, bits, 0),
        };
        Ok(self.unary(UnaryOp::Not, is_zero))
    }

    /// The `int` that is 1 or 0.
    pub fn flag(&mut self, truth: ExprId) -> Value {
        Value::scalar(Type::int(W32, true), self.resize(truth, W32, false))
    }

    pub fn convert(&mut self, value: &Value, to: &Type) -> Result<Value> {
        use Kind::{Float, Int, Pointer, Vector, Void};
        let (ty, records) = (Type::from(to.kind.clone()), &self.file.records);
        match (&to.kind, records.of(&value.ty), records.of(to)) {
            (Void, ..) => return Ok(Value { ty, parts: Vec::new() }),
            (_, Some(a), Some(b)) if std::sync::Arc::ptr_eq(&a, &b) || a.is_complex && b.is_complex => {
                return Ok(value.clone());
            }
            _ => {}
        }
        let (bits, width) = (value.bits()?, to.width()?);
        let converted = match (&value.ty.kind, &to.kind) {
            (Vector(_), Vector(_) | Int(W128, _)) | (Int(W128, _), Vector(_)) => bits,
            (_, Int(W1, _)) => self.truth(value)?,
            (Pointer(_), Int(W128, _)) => {
                return unread("a pointer as 128 bits, which gcc and clang extend differently");
            }
            (Int(..) | Pointer(_), Int(..) | Pointer(_)) => self.resize(bits, width, value.ty.is_signed()),
            (Float(from), Float(_)) if *from == width => bits,
            (Float(_), Float(_)) => {
                if width == W80 {
                    // The x87 quiets a NaN that it loads, and not one that it computes with straight from memory.
                    self.assume_number(bits);
                }
                self.converted(UnaryOp::FloatResize, bits, width)
            }
            (Int(W64, false), Float(_)) => self.unsigned_to_float(bits, width),
            (&Int(from, signed), Float(_)) if from < W128 => {
                let word = self.resize(bits, W64, signed);
                self.converted(UnaryOp::IntToFloat, word, width)
            }
            (Float(_), &Int(_, signed)) if width < W64 || width == W64 && signed => {
                self.float_to_int(bits, width, signed)
            }
            _ => return unread("this conversion"),
        };
        Ok(Value::scalar(ty, converted))
    }

    fn converted(&mut self, op: UnaryOp, bits: ExprId, width: Width) -> ExprId {
        let result = self.exprs().convert(op, bits, width);
        self.resize(result, width, false)
    }

    /// A run in which this float is a NaN does not count, since the compiler may choose the NaN that comes of it.
    pub fn assume_number(&mut self, bits: ExprId) {
        let is_number = self.binary(BinaryOp::FloatEq, bits, bits);
        self.guard(is_number, Guard::Assumed(Assumption::Nans));
    }

    /// Of two NaNs, the compiler may give either. That shows where `a += b` stands for `b + a`.
    pub fn assume_one_number(&mut self, a: &Value, b: &Value) -> Result<()> {
        let test = |value: &Value| match &value.ty.kind {
            Kind::Float(_) => Some(BinaryOp::FloatUnordered),
            Kind::Vector(lane) if let Kind::Float(width) = lane.kind => {
                Some(BinaryOp::Lanes(minidec::ir::LaneOp::FloatUnordered, width))
            }
            _ => None,
        };
        if let (Some(first), Some(second)) = (test(a), test(b)) {
            let (x, y) = (self.binary(first, a.bits()?, a.bits()?), self.binary(second, b.bits()?, b.bits()?));
            let y = self.resize(y, self.width(x), true);
            let both = self.binary(BinaryOp::And, x, y);
            let has_number = self.with_constant(BinaryOp::Eq, both, 0);
            self.guard(has_number, Guard::Assumed(Assumption::Nans));
        }
        Ok(())
    }

    /// A number from 2^63 on is halved, with a sticky last bit so that it is rounded only once.
    fn unsigned_to_float(&mut self, bits: ExprId, width: Width) -> ExprId {
        let (half, odd) = (self.with_constant(BinaryOp::ShrU, bits, 1), self.with_constant(BinaryOp::And, bits, 1));
        // The x87 rounds nothing, so there the last bit is added afterwards.
        let (half, rest) = if width == W80 { (half, Some(odd)) } else { (self.binary(BinaryOp::Or, half, odd), None) };
        let [small, half] = [bits, half].map(|word| self.converted(UnaryOp::IntToFloat, word, width));
        let mut large = self.binary(BinaryOp::Float(FloatOp::Add), half, half);
        if let Some(rest) = rest {
            let rest = self.converted(UnaryOp::IntToFloat, rest, width);
            large = self.binary(BinaryOp::Float(FloatOp::Add), large, rest);
        }
        let is_large = self.with_constant(BinaryOp::LtS, bits, 0);
        self.exprs().select(is_large, large, small)
    }

    /// The whole part has to fit. The most negative word also stands for every number that no word holds.
    fn float_to_int(&mut self, bits: ExprId, width: Width, signed: bool) -> ExprId {
        let word = self.converted(UnaryOp::FloatToInt, bits, W64);
        let narrow = self.resize(word, width, false);
        let fits = if width == W64 {
            let least = self.constant(W64.sign_bit(), W64);
            let as_float = self.converted(UnaryOp::IntToFloat, least, self.width(bits));
            let (is_other, is_least) =
                (self.binary(BinaryOp::Ne, word, least), self.binary(BinaryOp::FloatEq, bits, as_float));
            self.binary(BinaryOp::Or, is_other, is_least)
        } else {
            let back = self.resize(narrow, W64, signed);
            self.binary(BinaryOp::Eq, back, word)
        };
        self.guard(fits, self.undefined("a float that its integer type cannot hold"));
        narrow
    }

    /// A vector of these lanes, the lowest first, and zeros after them.
    pub fn vector(&mut self, lanes: &[ExprId]) -> ExprId {
        lanes.iter().zip(0..).fold(self.constant(0, W128), |low, (&lane, index)| {
            let wide = self.resize(lane, W128, false);
            let placed = self.with_constant(BinaryOp::Shl, wide, index * u128::from(self.width(lane).bits()));
            self.binary(BinaryOp::Or, low, placed)
        })
    }
}
