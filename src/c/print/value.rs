//! Typed C expressions, and the conversions between them.
//!
//! A [`Value`] stands for a node of some width. Its low bits are the node's, but its type may be wider or narrower: as
//! a number it is only *congruent* to the node. Most operators need no more. The others ask for [`Printer::exact`],
//! which casts unless the bounds show that the number is right as it is.

use std::fmt::Write;

use smallvec::SmallVec;

use super::Printer;
use super::bounds::Bounds;
use super::syntax::Code;
use crate::c::helpers::{self, Helper};
use crate::c::types::{Base, Type};
use crate::ir::Width::{self, *};
use crate::ir::{Numeral, Reading};

#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub code: Code,
    pub ty: Type,
    pub bounds: Bounds,
    /// For an integer literal, whether it is in hexadecimal.
    pub literal: Option<bool>,
}

impl Value {
    pub fn new(code: Code, ty: Type) -> Value {
        Value { code, ty, bounds: Bounds::of(ty), literal: None }
    }

    pub fn within(code: Code, ty: Type, bounds: Bounds) -> Value {
        Value { code, ty, bounds: bounds.converted(ty), literal: None }
    }

    /// Whether conversion to a type keeps the number.
    pub fn fits(&self, ty: Type) -> bool {
        self.ty == ty || self.bounds.fit(ty)
    }

    pub fn is_null(&self) -> bool {
        self.literal.is_some() && self.bounds == Bounds::exactly(0)
    }
}

/// The type that C computes in, for one operand.
pub fn promoted(ty: Type) -> Type {
    if ty.width() < W32 { Type::INT } else { ty }
}

/// The type that C computes in, for two integer operands.
pub fn common(a: Type, b: Type) -> Type {
    let (a, b) = (promoted(a), promoted(b));
    if (a.width(), !a.is_signed()) >= (b.width(), !b.is_signed()) { a } else { b }
}

/// The spelling of a finite number, without its sign, or of an infinity.
pub fn float_literal(pattern: u128, width: Width) -> Option<String> {
    let magnitude = pattern & !width.sign_bit();
    let (single, double) = (f32::from_bits(magnitude as u32), f64::from_bits(magnitude as u64));
    match width {
        W32 if single.is_finite() => Some(format!("{single:?}f")),
        W64 if double.is_finite() => Some(format!("{double:?}")),
        W32 if single.is_infinite() => Some("__builtin_inff()".into()),
        W64 if double.is_infinite() => Some("__builtin_inf()".into()),
        _ => None,
    }
}

impl Printer<'_> {
    /// A constant that is congruent to a bit pattern.
    pub fn constant(&mut self, pattern: u128, width: Width, reading: Reading) -> Value {
        self.numeral(Numeral::new(pattern, width, if width == W1 { Reading::Unsigned } else { reading }), None)
    }

    /// A literal, with the suffix that gives it a type if one is asked for.
    pub fn numeral(&mut self, numeral: Numeral, wanted: Option<Type>) -> Value {
        let Numeral { negative, magnitude, hex } = numeral;
        if magnitude > if negative { i64::MAX as u128 } else { u64::MAX.into() } {
            let pattern = if negative { magnitude.wrapping_neg() } else { magnitude };
            let halves = [pattern >> 64, pattern & W64.mask()].map(|half| self.constant(half, W64, Reading::Mask));
            let joined = self.call_helper(helpers::join_halves(), &halves);
            return if negative { self.cast(joined, Type::int(W128, true)) } else { joined };
        }
        let natural = match magnitude {
            0..0x8000_0000 => Type::INT,
            0x8000_0000..0x1_0000_0000 if hex => Type::int(W32, false),
            _ if magnitude <= i64::MAX as u128 => Type::int(W64, true),
            _ => Type::WORD,
        };
        let ty = wanted.unwrap_or(if negative && !natural.is_signed() { Type::int(W64, true) } else { natural });
        let suffix = match (ty.width(), ty.is_signed()) {
            _ if ty == natural && (hex || ty.is_signed()) => "",
            (W64, true) => "ll",
            (W64, false) => "ull",
            _ => "u",
        };
        let digits = self.syntax.atom_with(|out| {
            let _ = if hex { write!(out, "{magnitude:#x}") } else { write!(out, "{}", magnitude as u64) };
            out.push_str(suffix);
        });
        let code = if negative { self.syntax.prefix("-", digits) } else { digits };
        let number = if negative { -(magnitude as i128) } else { magnitude as i128 };
        Value { code, ty, bounds: Bounds::exactly(number), literal: Some(hex) }
    }

    /// `UNDEFINED`, which is a zero to the compiler.
    pub fn undefined(&mut self) -> Value {
        Value { code: self.syntax.atom("UNDEFINED"), ty: Type::INT, bounds: Bounds::exactly(0), literal: Some(false) }
    }

    /// Whether a value is a literal that may be spelled another way.
    fn is_numeral(&self, value: Value) -> bool {
        value.literal.is_some() && !self.syntax.is_atom(value.code, "UNDEFINED")
    }

    /// The literal for the number that a literal becomes in a type.
    fn rewrapped(literal: Value, ty: Type) -> Numeral {
        let reading = if ty.is_signed() { Reading::Signed } else { Reading::Unsigned };
        let numeral = Numeral::new(ty.width().wrap(literal.bounds.min), ty.width(), reading);
        Numeral { hex: if literal.fits(ty) { literal.literal == Some(true) } else { numeral.hex }, ..numeral }
    }

    /// Converts in so many words, with a cast or a suffix.
    pub fn cast(&mut self, value: Value, ty: Type) -> Value {
        if value.ty == ty {
            return value;
        }
        if self.is_numeral(value) && ty.is_int() && matches!(ty.width(), W32 | W64) {
            let numeral = Self::rewrapped(value, ty);
            if !numeral.negative || numeral.magnitude < ty.width().sign_bit() {
                return self.numeral(numeral, Some(ty));
            }
        }
        let types = self.types;
        let write = |out: &mut String| {
            out.push('(');
            types.write_prefix(ty, out);
            out.truncate(out.trim_end().len());
            out.push(')');
        };
        let code = self.syntax.prefix_with(write, value.code);
        if value.ty.is_int() { Value::within(code, ty, value.bounds) } else { Value::new(code, ty) }
    }

    /// The bits as some integer.
    pub fn integer(&mut self, value: Value) -> Value {
        match value.ty {
            ty if ty.is_pointer() => self.cast(value, Type::WORD),
            ty if ty.is_float() => self.call_helper(helpers::reinterpret(ty, Type::int(ty.width(), false)), &[value]),
            _ => value,
        }
    }

    /// The very number that the bits are in an integer type, though perhaps in another type that holds it.
    pub fn exact(&mut self, value: Value, ty: Type) -> Value {
        if value.ty.is_pointer() && ty.width() == W64 {
            return self.cast(value, ty);
        }
        let value = self.integer(value);
        match value.literal {
            _ if value.fits(ty) => value,
            Some(_) => self.numeral(Self::rewrapped(value, ty), None),
            None => self.cast(value, ty),
        }
    }

    /// An expression that assignment to a type turns into the same bits.
    pub fn assignable(&mut self, value: Value, ty: Type) -> Value {
        if value.ty == ty {
            return value;
        }
        if ty.is_pointer() {
            let is_data = |ty: Type| ty.stars > 1 || !matches!(ty.base, Base::Code(_) | Base::Foreign);
            return match value.ty {
                from if from.is_pointer() && (ty == Type::OPAQUE || from == Type::OPAQUE && is_data(ty)) => value,
                _ if value.is_null() => value,
                _ if let Some(first) = self.first_field(value).filter(|first| first.ty == ty) => first,
                from if from.is_pointer() || value.literal.is_some() => self.cast(value, ty),
                _ => {
                    let number = self.integer(value);
                    let word = if number.ty.width() == W64 { number } else { self.cast(number, Type::WORD) };
                    self.cast(word, ty)
                }
            };
        }
        let number = self.integer(value);
        if !ty.is_float() {
            return number;
        }
        let (width, pattern) = (ty.width(), ty.width().wrap(number.bounds.min));
        if number.literal.is_some() && !self.is_numeral(number) && width < W128 {
            return self.cast(number, ty);
        }
        match number.literal.and_then(|_| float_literal(pattern, width)) {
            Some(text) => {
                let digits = self.syntax.atom(&text);
                Value::new(if pattern & width.sign_bit() == 0 { digits } else { self.syntax.prefix("-", digits) }, ty)
            }
            None => self.call_helper(helpers::reinterpret(Type::int(width, false), ty), &[number]),
        }
    }

    /// An expression of exactly this type, with the same bits.
    pub fn typed(&mut self, value: Value, ty: Type) -> Value {
        let value = self.assignable(value, ty);
        self.cast(value, ty)
    }

    pub fn call_helper(&mut self, helper: Helper, args: &[Value]) -> Value {
        let pairs = args.iter().zip(&helper.params);
        let args: SmallVec<[Code; 3]> = pairs.map(|(&arg, &param)| self.assignable(arg, param).code).collect();
        let name = self.syntax.atom(&helper.name);
        let value = Value::new(self.syntax.call(name, &args), helper.result);
        if self.helpers.iter().all(|known| known.name != helper.name) {
            self.helpers.push(helper);
        }
        value
    }
}
