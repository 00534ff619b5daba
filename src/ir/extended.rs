//! The x87's 80-bit floats, bit for bit, at full precision and rounding to nearest.
//!
//! `rustc_apfloat` does the arithmetic on numbers. NaNs and the odd encodings follow the x87's own rules, here. A pattern
//! is a sign, 15 bits of exponent, and a significand of 64 bits whose integer bit is explicit.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use super::Width::{self, W32, W80};
use super::{FloatOp, Rounding};

const SIGN: u128 = W80.sign_bit();
const EXPONENT: u128 = 0x7fff << 64;
const INTEGER_BIT: u128 = 1 << 63;
pub(super) const QUIET_BIT: u128 = 1 << 62;
/// The "real indefinite", which an invalid operation gives.
const DEFAULT_NAN: u128 = SIGN | EXPONENT | INTEGER_BIT | QUIET_BIT;

/// An unnormal, a pseudo-NaN or a pseudo-infinity.
fn is_unsupported(pattern: u128) -> bool {
    pattern & EXPONENT != 0 && pattern & INTEGER_BIT == 0
}

fn is_nan(pattern: u128) -> bool {
    pattern & !SIGN > EXPONENT | INTEGER_BIT
}

/// The number that a pattern stands for, if it is one. A pseudo-denormal has the least exponent.
fn decode(pattern: u128) -> Option<X87DoubleExtended> {
    let is_pseudo_denormal = pattern & (EXPONENT | INTEGER_BIT) == INTEGER_BIT;
    let canonical = pattern | u128::from(is_pseudo_denormal) << 64;
    (!is_unsupported(pattern) && !is_nan(pattern)).then(|| X87DoubleExtended::from_bits(canonical))
}

fn encode(number: X87DoubleExtended) -> u128 {
    if number.is_nan() { DEFAULT_NAN } else { number.to_bits() }
}

/// The result when an operand is no number: the NaN with the larger significand, and of two such the positive one.
fn propagate(operands: &[u128]) -> u128 {
    let nan = operands.iter().copied().filter(|&operand| is_nan(operand)).max_by_key(|&nan| (nan as u64, !nan & SIGN));
    nan.filter(|_| !operands.iter().copied().any(is_unsupported)).map_or(DEFAULT_NAN, |nan| nan | QUIET_BIT)
}

pub(super) fn compare(a: u128, b: u128) -> Option<Ordering> {
    decode(a)?.partial_cmp(&decode(b)?)
}

pub(super) fn arithmetic(op: FloatOp, a: u128, b: u128) -> u128 {
    let result = match (op, decode(a).zip(decode(b))) {
        (FloatOp::Min, _) => return if compare(a, b) == Some(Ordering::Less) { a } else { b },
        (FloatOp::Max, _) => return if compare(a, b) == Some(Ordering::Greater) { a } else { b },
        (_, None) => return propagate(&[a, b]),
        (FloatOp::Add, Some((x, y))) => x + y,
        (FloatOp::Sub, Some((x, y))) => x - y,
        (FloatOp::Mul, Some((x, y))) => x * y,
        (FloatOp::Div, Some((x, y))) => x / y,
    };
    encode(result.value)
}

pub(super) fn sqrt(a: u128) -> u128 {
    match decode(a) {
        None => propagate(&[a]),
        Some(x) if x.is_negative() && !x.is_zero() => DEFAULT_NAN,
        Some(x) if x.is_zero() || x.is_infinite() => a,
        Some(_) => {
            // With 127 or 128 bits and an even exponent, the integer root has just the 64 bits of a significand.
            let exponent = ((a >> 64) as i32).max(1) - 0x3fff - 63;
            let most = u128::from(a as u64).leading_zeros() as i32;
            let shift = most - ((exponent - most) & 1);
            let square = u128::from(a as u64) << shift;
            let root = square.isqrt();
            let rounded = root + u128::from(square - root * root > root);
            X87DoubleExtended::from_u128(rounded).value.scalbn((exponent - shift) / 2).to_bits()
        }
    }
}

pub(super) fn round(a: u128, rounding: Rounding) -> u128 {
    let direction = match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
        Rounding::TowardZero => Round::TowardZero,
    };
    decode(a).map_or_else(|| propagate(&[a]), |x| x.round_to_integral(direction).value.to_bits())
}

/// Widens a double, which is exact. A NaN is quieted.
pub(super) fn from_double(a: u128) -> u128 {
    if f64::from_bits(a as u64).is_nan() {
        return a >> 63 << 79 | DEFAULT_NAN & !SIGN | u128::from((a as u64) << 11);
    }
    encode(Double::from_bits(a).convert(&mut false).value)
}

/// Rounds once, to 32 or 64 bits.
pub(super) fn narrow(a: u128, to: Width) -> u128 {
    let Some(x) = decode(a) else {
        let (nan, fraction_bits) = (propagate(&[a]), if to == W32 { 23 } else { 52 });
        let sign = if nan & SIGN == 0 { 0 } else { to.sign_bit() };
        return sign | (to.sign_bit() - (1 << fraction_bits)) | (nan & (INTEGER_BIT - 1)) >> (63 - fraction_bits);
    };
    match to {
        W32 => FloatConvert::<rustc_apfloat::ieee::Single>::convert(x, &mut false).value.to_bits(),
        _ => FloatConvert::<Double>::convert(x, &mut false).value.to_bits(),
    }
}

pub(super) fn from_int(number: i64) -> u128 {
    X87DoubleExtended::from_i128(number.into()).value.to_bits()
}

pub(super) fn to_int(a: u128, to: Width) -> u128 {
    let whole = decode(a).map(|x| x.to_i128(to.bits() as usize));
    whole.filter(|whole| !whole.status.contains(Status::INVALID_OP)).map_or(to.sign_bit(), |whole| to.wrap(whole.value))
}

/// The 80-bit float nearest to the shortest decimal that stands for a double: 0.1 for 0.1.
pub fn extended_from_decimal(number: f64) -> u128 {
    format!("{number:e}").parse().map_or_else(|_| from_double(number.to_bits().into()), encode)
}

/// An 80-bit float in decimal, with enough digits to tell it from any other. They are a double's, if those will do.
pub fn extended_to_decimal(pattern: u128) -> String {
    let short = f64::from_bits(narrow(pattern, Width::W64) as u64);
    match decode(pattern) {
        Some(number) if extended_from_decimal(short) != pattern => number.to_string(),
        _ => format!("{short:?}"),
    }
}
