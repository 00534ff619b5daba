//! The values and the types of constants and of string literals.

use lang_c::ast::{Float, FloatBase, FloatFormat, Integer, IntegerBase, IntegerSize};
use minidec::ir::Width::*;
use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended};

use super::types::Type;
use super::{Result, unread};

/// It has the first type that holds it. A decimal one is unsigned only by its suffix.
pub fn integer(literal: &Integer) -> Result<(u64, Type)> {
    let radix = match literal.base {
        IntegerBase::Binary => 2,
        IntegerBase::Octal => 8,
        IntegerBase::Decimal => 10,
        IntegerBase::Hexadecimal => 16,
    };
    let typed = |value: u64| {
        let allowed = [(W32, true), (W32, false), (W64, true), (W64, false)].into_iter().filter(|&(width, signed)| {
            (width == W64 || literal.suffix.size == IntegerSize::Int)
                && if literal.suffix.unsigned { !signed } else { signed || radix != 10 }
        });
        let mut holding = allowed.filter(|&(width, signed)| u128::from(value) <= width.mask() >> u32::from(signed));
        holding.next().map(|(width, signed)| (value, Type::int(width, signed)))
    };
    let value = u64::from_str_radix(&literal.number, radix).ok().filter(|_| !literal.suffix.imaginary);
    value.and_then(typed).map_or_else(|| unread(format_args!("the constant {}", literal.number)), Ok)
}

pub fn float(literal: &Float) -> Result<(u128, Type)> {
    fn bits<F: rustc_apfloat::Float>(text: &str) -> Option<u128> {
        text.parse::<F>().ok().map(F::to_bits)
    }
    let text = format!("{}{}", if literal.base == FloatBase::Hexadecimal { "0x" } else { "" }, literal.number);
    let typed = match literal.suffix.format {
        _ if literal.suffix.imaginary => None,
        FloatFormat::Float => bits::<Single>(&text).zip(Some(Type::float(W32))),
        FloatFormat::Double => bits::<Double>(&text).zip(Some(Type::float(W64))),
        FloatFormat::LongDouble => bits::<X87DoubleExtended>(&text).zip(Some(Type::float(W80))),
        FloatFormat::TS18661Format(_) => None,
    };
    typed.map_or_else(|| unread(format_args!("the constant {text}")), Ok)
}

/// The `int` that a character constant is. `char` is signed.
pub fn character(literal: &str) -> Result<i8> {
    match code_units(literal)?[..] {
        [code] if literal.starts_with('\'') && code < 256 => Ok(code as i8),
        _ => unread(format_args!("the constant {literal}")),
    }
}

/// The bytes of adjacent literals with their terminator, and the type of a character.
pub fn string(parts: &[String]) -> Result<(Vec<u8>, Type)> {
    let ty = match parts.iter().find_map(|part| part.bytes().next().filter(|&prefix| prefix != b'"')) {
        None => Type::int(W8, true),
        Some(b'u') => Type::int(W16, false),
        Some(prefix) => Type::int(W32, prefix == b'L'),
    };
    let (width, mut bytes) = (ty.width()?, Vec::new());
    for code in parts.iter().map(|part| code_units(part)).collect::<Result<Vec<_>>>()?.into_iter().flatten().chain([0])
    {
        if u128::from(code) > width.mask() {
            return unread("a character that takes several code units");
        }
        bytes.extend(&code.to_le_bytes()[..width.bytes() as usize]);
    }
    Ok((bytes, ty))
}

fn code_units(literal: &str) -> Result<Vec<u32>> {
    let is_wide = literal.starts_with(['L', 'u', 'U']);
    let (mut rest, mut codes) = (&literal.as_bytes()[1 + usize::from(is_wide)..literal.len() - 1], Vec::new());
    let digits = |rest: &mut &[u8], radix: u32, most: usize| {
        let values: Vec<_> = rest.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix)).collect();
        *rest = &rest[values.len()..];
        values.into_iter().fold(0u32, |code, digit| code.saturating_mul(radix).saturating_add(digit))
    };
    while let Some(&byte) = rest.split_off_first() {
        codes.push(match (byte, rest.first()) {
            (b'\\', Some(b'0'..=b'7')) => digits(&mut rest, 8, 3),
            (b'\\', Some(&letter)) => match (letter, rest = &rest[1..]).0 {
                b'x' => digits(&mut rest, 16, usize::MAX),
                b'U' if is_wide => digits(&mut rest, 16, 8),
                b'\\' | b'"' | b'\'' | b'?' => letter.into(),
                _ if let Some(at) = b"abtnvfr".iter().position(|&it| it == letter) => 7 + at as u32,
                _ => return unread("this escape"),
            },
            (0x80.., _) if is_wide => return unread("a wide string that is not ASCII"),
            _ => byte.into(),
        });
    }
    Ok(codes)
}
