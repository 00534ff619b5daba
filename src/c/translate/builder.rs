//! Literals, and the conversions between integers, pointers and floats.

use bumpalo::Bump;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::value::{Value, ZERO, any_of, converted};
use crate::analysis::Facts;
use crate::c::ast::{Builtin, Entity, Expr, ExprId, Exprs, Integer, Member, Prefix, Radix, VariableId};
use crate::c::helpers::{self, Helper};
use crate::c::types::{Base, Type, Types};
use crate::ir::Width::{self, *};
use crate::ir::{Numeral, Reading};

/// Builds the expressions of a function from [`Value`]s.
pub struct Builder<'a> {
    pub exprs: Exprs,
    pub types: &'a Types,
    /// Holds the facts of values, which are too large to copy with them.
    pub arena: &'a Bump,
    /// For each array in a frame.
    pub aliases: FxHashMap<Member, Alias>,
}

/// A pointer to an array in a frame, through which any subscript is safe.
pub struct Alias {
    pub variable: VariableId,
    /// The array, once the pointer is used.
    pub value: Option<ExprId>,
}

fn is_nan(pattern: u128, width: Width) -> bool {
    if width == W32 { f32::from_bits(pattern as u32).is_nan() } else { f64::from_bits(pattern as u64).is_nan() }
}

/// The numeral for the number that a literal becomes in a type.
fn rewrapped(literal: &Value, ty: Type) -> Numeral {
    let reading = if ty.is_signed() { Reading::Signed } else { Reading::Unsigned };
    let numeral = Numeral::new(ty.width().wrap(literal.facts.smin), ty.width(), reading);
    Numeral { hex: if literal.fits(ty) { literal.literal == Some(Radix::Hex) } else { numeral.hex }, ..numeral }
}

impl<'a> Builder<'a> {
    /// An expression that may have any value of its type.
    pub fn value(&self, expr: ExprId) -> Value<'a> {
        let ty = self.exprs.ty(expr);
        Value { expr, ty, facts: any_of(ty), literal: None }
    }

    /// An expression whose value is a number with these facts, converted to its type.
    pub fn within(&self, expr: ExprId, facts: &'a Facts) -> Value<'a> {
        let ty = self.exprs.ty(expr);
        Value { expr, ty, facts: converted(facts, ty), literal: None }
    }

    pub fn name(&mut self, entity: Entity, ty: Type) -> Value<'a> {
        let name = self.exprs.name(entity, ty);
        self.value(name)
    }

    pub fn prefix(&mut self, operator: Prefix, operand: ExprId) -> Value<'a> {
        let expr = self.exprs.prefix(operator, operand);
        self.value(expr)
    }

    pub fn call_builtin(&mut self, builtin: Builtin, args: &[ExprId]) -> Value<'a> {
        let call = self.exprs.call_builtin(builtin, args);
        self.value(call)
    }

    pub fn call_helper(&mut self, helper: Helper, args: &[Value<'a>]) -> Value<'a> {
        let pairs = args.iter().zip(&helper.signature.params);
        let args: SmallVec<[ExprId; 3]> = pairs.map(|(&arg, &param)| self.assignable(arg, param).expr).collect();
        let call = self.exprs.call_helper(helper, &args);
        self.value(call)
    }

    /// A constant that is congruent to a bit pattern.
    pub fn constant(&mut self, pattern: u128, width: Width, reading: Reading) -> Value<'a> {
        self.numeral(Numeral::new(pattern, width, if width == W1 { Reading::Unsigned } else { reading }), None)
    }

    /// A literal, of the `wanted` type or else of the narrowest that holds it.
    pub fn numeral(&mut self, Numeral { negative, magnitude, hex }: Numeral, wanted: Option<Type>) -> Value<'a> {
        let pattern = if negative { magnitude.wrapping_neg() } else { magnitude };
        if magnitude > if negative { i64::MAX as u128 } else { u64::MAX.into() } {
            let halves = [pattern >> 64, pattern & W64.mask()].map(|half| self.constant(half, W64, Reading::Mask));
            let joined = self.call_helper(helpers::join_halves(), &halves);
            return if negative { self.cast(joined, Type::int(W128, true)) } else { joined };
        }
        let integer = Integer { value: magnitude as u64, radix: if hex { Radix::Hex } else { Radix::Decimal } };
        let natural = integer.natural_type();
        let ty = wanted.unwrap_or(if negative && !natural.is_signed() { Type::SIGNED_WORD } else { natural });
        let digits = self.exprs.integer(integer, ty);
        let expr = if negative { self.exprs.prefix(Prefix::Negate, digits) } else { digits };
        Value { expr, ty, facts: self.arena.alloc(Facts::exactly(pattern, W128)), literal: Some(integer.radix) }
    }

    /// A `long double` constant.
    pub fn extended(&mut self, pattern: u128) -> Value<'a> {
        self.exprs.long_double(pattern).map(|literal| self.value(literal)).unwrap_or_else(|| {
            let bits = self.constant(pattern, W128, Reading::Mask);
            self.call_helper(helpers::bitcast(W128), &[bits])
        })
    }

    /// `UNDEFINED`, which is a zero to the compiler.
    pub fn undefined(&mut self) -> Value<'a> {
        let name = self.name(Entity::Builtin(Builtin::Undefined), Type::INT);
        Value { facts: &ZERO, literal: Some(Radix::Decimal), ..name }
    }

    /// Whether a value is a literal that may be spelled another way.
    fn is_numeral(&self, value: &Value) -> bool {
        value.literal.is_some() && !matches!(self.exprs[value.expr], Expr::Name(_))
    }

    /// An explicit conversion: a cast, or for a literal a suffix.
    pub fn cast(&mut self, value: Value<'a>, ty: Type) -> Value<'a> {
        if value.ty == ty {
            return value;
        }
        if self.is_numeral(&value) && ty.is_int() && matches!(ty.width(), W32 | W64) {
            let numeral = rewrapped(&value, ty);
            if !numeral.negative || numeral.magnitude < ty.width().sign_bit() {
                return self.numeral(numeral, Some(ty));
            }
        }
        let expr = self.exprs.cast(value.expr, ty);
        if value.ty.is_int() && ty.is_int() { self.within(expr, value.facts) } else { self.value(expr) }
    }

    /// The bits as some integer.
    pub fn integer(&mut self, value: Value<'a>) -> Value<'a> {
        match value.ty {
            ty if ty.is_pointer() => self.cast(value, Type::WORD),
            ty if ty.lanes().is_some() => self.cast(value, Type::int(W128, false)),
            ty if ty.is_float() => self.call_helper(helpers::reinterpret(ty, Type::int(ty.width(), false)), &[value]),
            _ => value,
        }
    }

    /// The very number that the bits are in an integer type, though perhaps in another type that holds it.
    pub fn exact(&mut self, value: Value<'a>, ty: Type) -> Value<'a> {
        if value.ty.is_pointer() && ty.width() == W64 {
            return self.cast(value, ty);
        }
        let value = self.integer(value);
        match value.literal {
            _ if value.fits(ty) => value,
            Some(_) => self.numeral(rewrapped(&value, ty), None),
            None => self.cast(value, ty),
        }
    }

    /// An expression that assignment to a type turns into the same bits.
    pub fn assignable(&mut self, value: Value<'a>, ty: Type) -> Value<'a> {
        match ty {
            _ if value.ty == ty => value,
            _ if value.ty.small_record().is_some() => {
                let bits = self.unpacked(value, Some(ty));
                self.assignable(bits, ty)
            }
            _ if ty.small_record().is_some() => {
                let is_whole = value.ty.width() == ty.width() && !value.ty.is_pointer();
                let bits = if is_whole { value } else { self.typed(value, Type::int(ty.width(), false)) };
                let record = self.exprs.reinterpret(bits.expr, ty);
                self.value(record)
            }
            _ if ty.is_pointer() => self.pointer(value, ty),
            _ if ty.lanes().is_some() => self.vector(value, ty),
            _ if ty.is_float() => self.float(value, ty),
            _ => self.integer(value),
        }
    }

    /// A record in a register as a number, in the type of `hint` if that fills it. Any other value stays as it is.
    pub fn unpacked(&mut self, value: Value<'a>, hint: Option<Type>) -> Value<'a> {
        let (Some(_), width) = (value.ty.small_record(), value.ty.width()) else { return value };
        let ty = hint.filter(|&ty| ty == Type::float(width)).unwrap_or(Type::int(width, false));
        let bits = self.exprs.reinterpret(value.expr, ty);
        self.value(bits)
    }

    /// An expression of exactly this type, with the same bits.
    pub fn typed(&mut self, value: Value<'a>, ty: Type) -> Value<'a> {
        let value = self.assignable(value, ty);
        self.cast(value, ty)
    }

    fn pointer(&mut self, value: Value<'a>, ty: Type) -> Value<'a> {
        let is_data = ty.stars > 1 || !matches!(ty.base, Base::Code(_) | Base::Foreign);
        match value.ty {
            from if from.is_pointer() && (ty == Type::OPAQUE || from == Type::OPAQUE && is_data) => value,
            _ if value.is_null() => value,
            _ if let Some(member) = self.first_member(value, ty) => member,
            from if from.is_pointer() || value.literal.is_some() => self.cast(value, ty),
            _ => {
                let number = self.integer(value);
                let word = if number.ty.width() == W64 { number } else { self.cast(number, Type::WORD) };
                self.cast(word, ty)
            }
        }
    }

    /// A cast between vectors, or from an integer of their size, keeps the bits.
    fn vector(&mut self, value: Value<'a>, ty: Type) -> Value<'a> {
        if value.is_null() {
            let zeros = self.exprs.compound_literal(&[value.expr], ty);
            return self.value(zeros);
        }
        let whole = if value.ty.width() == W128 { value } else { self.typed(value, Type::int(W128, false)) };
        self.cast(whole, ty)
    }

    fn float(&mut self, value: Value<'a>, ty: Type) -> Value<'a> {
        let (bits, width) = (self.integer(value), ty.width());
        match bits.as_literal().map(|number| width.wrap(number)) {
            Some(_) if !self.is_numeral(&bits) => self.cast(bits, ty),
            Some(pattern) if !is_nan(pattern, width) => {
                let literal = self.exprs.float(pattern, width);
                self.value(literal)
            }
            _ => self.call_helper(helpers::reinterpret(Type::int(width, false), ty), &[bits]),
        }
    }
}
