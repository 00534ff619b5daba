//! Floating-point operators on bit patterns. NaNs are built by hand, because Rust leaves their bits unspecified.

use std::cmp::Ordering;

use super::{FloatOp, Fused, Rounding, Width};

/// The number of fraction bits by which the two formats differ.
const EXTRA_FRACTION_BITS: u32 = 29;

fn quiet_bit(width: Width) -> u128 {
    if width == Width::W32 { 1 << 22 } else { 1 << 51 }
}

/// The positive quiet NaN with no payload.
fn quiet_nan(width: Width) -> u128 {
    width.sign_bit() - quiet_bit(width)
}

fn decode(pattern: u128, width: Width) -> f64 {
    if width == Width::W32 { f32::from_bits(pattern as u32).into() } else { f64::from_bits(pattern as u64) }
}

/// Rounding twice is harmless for the basic operations: 53 bits are more than twice 24, plus two.
fn encode(number: f64, width: Width) -> u128 {
    match width {
        _ if number.is_nan() => width.sign_bit() | quiet_nan(width),
        Width::W32 => (number as f32).to_bits().into(),
        _ => number.to_bits().into(),
    }
}

/// Gives the first NaN among the operands, quieted, and else the encoded result.
fn propagate(operands: &[u128], width: Width, result: f64) -> u128 {
    let nan = operands.iter().find(|&&operand| decode(operand, width).is_nan());
    nan.map_or_else(|| encode(result, width), |nan| nan | quiet_bit(width))
}

pub(super) fn is_signalling(a: u128, width: Width) -> bool {
    decode(a, width).is_nan() && a & quiet_bit(width) == 0
}

pub(super) fn compare(a: u128, b: u128, width: Width) -> Option<Ordering> {
    decode(a, width).partial_cmp(&decode(b, width))
}

pub(super) fn arithmetic(op: FloatOp, a: u128, b: u128, width: Width) -> u128 {
    let (x, y) = (decode(a, width), decode(b, width));
    let result = match op {
        FloatOp::Add => x + y,
        FloatOp::Sub => x - y,
        FloatOp::Mul => x * y,
        FloatOp::Div => x / y,
        FloatOp::Min => return if x < y { a } else { b },
        FloatOp::Max => return if x > y { a } else { b },
    };
    propagate(&[a, b], width, result)
}

/// This one rounds at the width itself, since rounding twice would not be harmless.
pub(super) fn mul_add(fused: Fused, operands: [u128; 3], width: Width) -> u128 {
    let signed = |number: f64, negates: bool| if negates { -number } else { number };
    let [x, y, z] = operands.map(|operand| decode(operand, width));
    let (x, z) = (signed(x, fused.negates_product), signed(z, fused.negates_addend));
    let result = if width == Width::W32 { (x as f32).mul_add(y as f32, z as f32).into() } else { x.mul_add(y, z) };
    propagate(&operands, width, result)
}

pub(super) fn sqrt(a: u128, width: Width) -> u128 {
    propagate(&[a], width, decode(a, width).sqrt())
}

pub(super) fn round(a: u128, width: Width, rounding: Rounding) -> u128 {
    let x = decode(a, width);
    let rounded = match rounding {
        Rounding::Nearest => x.round_ties_even(),
        Rounding::Down => x.floor(),
        Rounding::Up => x.ceil(),
        Rounding::TowardZero => x.trunc(),
    };
    propagate(&[a], width, rounded)
}

pub(super) fn resize(a: u128, from: Width, to: Width) -> u128 {
    let x = decode(a, from);
    if !x.is_nan() {
        return encode(x, to);
    }
    let payload = a & (quiet_bit(from) - 1);
    let payload = if from < to { payload << EXTRA_FRACTION_BITS } else { payload >> EXTRA_FRACTION_BITS };
    let sign = if a & from.sign_bit() == 0 { 0 } else { to.sign_bit() };
    sign | quiet_nan(to) | payload
}

pub(super) fn from_int(number: i64, to: Width) -> u128 {
    if to == Width::W32 { (number as f32).to_bits().into() } else { (number as f64).to_bits().into() }
}

pub(super) fn to_int(a: u128, from: Width, to: Width) -> u128 {
    let whole = decode(a, from).trunc();
    if whole.abs() < to.sign_bit() as f64 { to.wrap(whole as i128) } else { to.sign_bit() }
}
