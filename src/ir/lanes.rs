//! Vector operators on 128-bit patterns.

use super::{BinaryOp, LaneOp, Width};

fn count(lane: Width) -> u32 {
    128 / lane.bits()
}

fn get(vector: u128, lane: Width, index: u32) -> u128 {
    vector >> (index * lane.bits()) & lane.mask()
}

fn saturate_signed(number: i128, width: Width) -> u128 {
    let limit = width.sign_bit() as i128;
    number.clamp(-limit, limit - 1) as u128
}

fn saturate_unsigned(number: i128, width: Width) -> u128 {
    number.clamp(0, width.mask() as i128) as u128
}

pub(super) fn signs(vector: u128, lane: Width) -> u128 {
    (0..count(lane)).fold(0, |signs, index| signs | get(vector, lane, index) >> (lane.bits() - 1) << index)
}

pub(super) fn eval(op: LaneOp, lane: Width, a: u128, b: u128) -> Option<u128> {
    let output = if matches!(op, LaneOp::PackS | LaneOp::PackU) { half(lane)? } else { lane };
    (0..count(output)).try_fold(0, |vector, index| {
        Some(vector | (one_lane(op, lane, a, b, index)? & output.mask()) << (index * output.bits()))
    })
}

/// Applies a function to the same lane of several vectors.
pub(super) fn map<const N: usize>(lane: Width, vectors: [u128; N], each: impl Fn([u128; N]) -> u128) -> u128 {
    let one = |index: u32| each(vectors.map(|vector| get(vector, lane, index))) << (index * lane.bits());
    (0..count(lane)).map(one).sum()
}

fn half(lane: Width) -> Option<Width> {
    Width::from_bits(lane.bits() / 2)
}

fn one_lane(op: LaneOp, lane: Width, a: u128, b: u128, index: u32) -> Option<u128> {
    use LaneOp::*;
    let lanes = count(lane);
    let (x, y) = (get(a, lane, index % lanes), get(b, lane, index % lanes));
    let (signed_x, signed_y) = (lane.signed(x), lane.signed(y));
    let scalar = |op: BinaryOp| op.eval(x, y, lane);
    let mask = |op: BinaryOp| scalar(op).map(u128::wrapping_neg);
    let shift = |op: BinaryOp| op.eval(x, get(b, Width::W64, 0).min(lane.bits().into()), lane);
    let interleave = |first: u32| get(if index.is_multiple_of(2) { a } else { b }, lane, first + index / 2);
    let packed = if index < lanes { signed_x } else { signed_y };
    let half_product =
        |part: u32| half(lane).map(|half| half.signed(get(x, half, part)) * half.signed(get(y, half, part)));
    Some(match op {
        Add => scalar(BinaryOp::Add)?,
        Sub => scalar(BinaryOp::Sub)?,
        Mul => scalar(BinaryOp::Mul)?,
        DivS => signed_x.checked_div(signed_y).unwrap_or(0) as u128,
        DivU => x.checked_div(y).unwrap_or(0),
        MulHighS => ((signed_x * signed_y) >> lane.bits()) as u128,
        MulHighU => (x * y) >> lane.bits(),
        MulHighRoundS => ((((signed_x * signed_y) >> (lane.bits() - 2)) + 1) >> 1) as u128,
        AddSatS => saturate_signed(signed_x + signed_y, lane),
        AddSatU => (x + y).min(lane.mask()),
        SubSatS => saturate_signed(signed_x - signed_y, lane),
        SubSatU => x.saturating_sub(y),
        MinS => scalar(BinaryOp::MinS)?,
        MinU => x.min(y),
        MaxS => scalar(BinaryOp::MaxS)?,
        MaxU => x.max(y),
        AverageU => (x + y).div_ceil(2),
        Eq => mask(BinaryOp::Eq)?,
        GtS => u128::from(signed_x > signed_y).wrapping_neg(),
        Shl => shift(BinaryOp::Shl)?,
        ShrU => shift(BinaryOp::ShrU)?,
        ShrS => shift(BinaryOp::ShrS)?,
        ShlEach => scalar(BinaryOp::Shl)?,
        ShrUEach => scalar(BinaryOp::ShrU)?,
        ShrSEach => scalar(BinaryOp::ShrS)?,
        Float(op) => scalar(BinaryOp::Float(op))?,
        FloatEq => mask(BinaryOp::FloatEq)?,
        FloatLt => mask(BinaryOp::FloatLt)?,
        FloatLe => mask(BinaryOp::FloatLe)?,
        FloatUnordered => mask(BinaryOp::FloatUnordered)?,
        InterleaveLow => interleave(0),
        InterleaveHigh => interleave(lanes / 2),
        PackS => saturate_signed(packed, half(lane)?),
        PackU => saturate_unsigned(packed, half(lane)?),
        MulLowHalvesS => half_product(0)? as u128,
        MulLowHalvesU => get(x, half(lane)?, 0) * get(y, half(lane)?, 0),
        MulAddHalves => (half_product(0)? + half_product(1)?) as u128,
        SumAbsDiff => (0..lane.bytes()).map(|at| get(x, Width::W8, at).abs_diff(get(y, Width::W8, at))).sum(),
        Shuffle if signed_y < 0 => 0,
        Shuffle => get(a, lane, y as u32 % lanes),
    })
}
