//! The types of the vector operators, and the helpers for those that C lacks. Each is a loop over the lanes.

use super::helpers::{Helper, helper};
use super::primitive::Primitive;
use super::types::{Lane, Type};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, FloatOp, LaneOp, UnaryOp};

/// The lanes of an operator's operands, and those of its result.
pub fn lanes_of(op: LaneOp, width: Width) -> (Lane, Lane) {
    use LaneOp::*;
    let (unsigned, signed, half) = (Lane::Unsigned(width), Lane::Signed(width), Width::from_bits(width.bits() / 2));
    let half = half.unwrap_or(width);
    match op {
        Add | Sub | Mul | DivU | MulHighU | AddSatU | SubSatU | MinU | MaxU | AverageU => (unsigned, unsigned),
        Shl | ShrU | ShlEach | ShrUEach | InterleaveLow | InterleaveHigh | Shuffle | MulLowHalvesU => {
            (unsigned, unsigned)
        }
        DivS | MulHighS | MulHighRoundS | AddSatS | SubSatS | MinS | MaxS | GtS | ShrS | ShrSEach => (signed, signed),
        Eq => (unsigned, signed),
        Float(_) => (Lane::Float(width), Lane::Float(width)),
        FloatEq | FloatLt | FloatLe | FloatUnordered => (Lane::Float(width), signed),
        PackS => (signed, Lane::Signed(half)),
        PackU => (signed, Lane::Unsigned(half)),
        MulLowHalvesS => (Lane::Signed(half), signed),
        MulAddHalves => (Lane::Signed(half), unsigned),
        SumAbsDiff => (Lane::Unsigned(W8), unsigned),
    }
}

/// The helper for an operator, unless C has it for all operands.
pub fn operator(op: LaneOp, width: Width) -> Option<Helper> {
    use LaneOp::*;
    const MAX: &str = "(i64)(($U)-1 >> 1)";
    let clamped = |value: &str, least: &str, most: &str| {
        format!("{value} < {least} ? {least} : {value} > {most} ? {most} : {value}")
    };
    let saturated = |value| clamped(value, &format!("~{MAX}"), MAX);
    let packed = |least, most| clamped("(i < $L ? a : b)[i % $L]", least, most);
    let (name, value): (_, String) = match op {
        Add | Sub | Mul | Eq | GtS | FloatEq | FloatLt | FloatLe => return None,
        Float(FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div) => return None,
        DivS => ("div", "b[i] == -1 ? -($W)a[i] : b[i] ? a[i] / b[i] : 0".into()),
        DivU => ("div", "b[i] ? a[i] / b[i] : 0".into()),
        MulHighS => ("mul_high", "(i128)a[i] * b[i] >> $N".into()),
        MulHighU => ("mul_high", "(u128)a[i] * b[i] >> $N".into()),
        MulHighRoundS => ("mul_high_rounded", "(((i128)a[i] * b[i] >> ($N - 2)) + 1) >> 1".into()),
        AddSatS => ("add_saturated", saturated("(i128)a[i] + b[i]")),
        SubSatS => ("sub_saturated", saturated("(i128)a[i] - b[i]")),
        AddSatU => ("add_saturated", "a[i] > ($U)~b[i] ? ($U)-1 : a[i] + b[i]".into()),
        SubSatU => ("sub_saturated", "a[i] > b[i] ? a[i] - b[i] : 0".into()),
        MinS | MinU | Float(FloatOp::Min) => ("min", "a[i] < b[i] ? a[i] : b[i]".into()),
        MaxS | MaxU | Float(FloatOp::Max) => ("max", "a[i] > b[i] ? a[i] : b[i]".into()),
        AverageU => ("average", "(a[i] | b[i]) - ((a[i] ^ b[i]) >> 1)".into()),
        Shl => ("shl", "b < $N ? ($W)a[i] << b : 0".into()),
        ShrU => ("shr", "b < $N ? a[i] >> b : 0".into()),
        ShrS => ("shr", "a[i] >> (b < $N ? b : $N - 1)".into()),
        ShlEach => ("shl_each", "b[i] < $N ? ($W)a[i] << b[i] : 0".into()),
        ShrUEach => ("shr_each", "b[i] < $N ? a[i] >> b[i] : 0".into()),
        ShrSEach => ("shr_each", "a[i] >> (($U)b[i] < $N ? b[i] : $N - 1)".into()),
        FloatUnordered => ("unordered", "-__builtin_isunordered(a[i], b[i])".into()),
        InterleaveLow => ("interleave_low", "(i % 2 ? b : a)[i / 2]".into()),
        InterleaveHigh => ("interleave_high", "(i % 2 ? b : a)[($L + i) / 2]".into()),
        PackS => ("pack", packed("~(i64)(($H)-1 >> 1)", "(i64)(($H)-1 >> 1)")),
        PackU => ("pack_unsigned", packed("0", "(i64)($H)-1")),
        MulLowHalvesS => ("mul_even", "(i64)a[2 * i] * b[2 * i]".into()),
        MulLowHalvesU => ("mul_low_halves", "(u64)($H)a[i] * ($H)b[i]".into()),
        MulAddHalves => ("mul_add_pairs", "(u64)a[2 * i] * b[2 * i] + (u64)a[2 * i + 1] * b[2 * i + 1]".into()),
        SumAbsDiff => (
            "sum_differences_$N",
            "0;\nfor (int i = 0; i < 16; i++)\n    r[i / ($N / 8)] += __builtin_abs(a[i] - b[i])".into(),
        ),
        Shuffle => ("shuffle", "b[i] >> ($N - 1) ? 0 : a[b[i] % $L]".into()),
    };
    let (input, output) = lanes_of(op, width);
    let body = format!("{output} r;\nfor (int i = 0; i < {}; i++)\n    r[i] = {value};\nreturn r;", output.count());
    let right = if matches!(op, Shl | ShrU | ShrS) { Type::WORD } else { Type::vector(input) };
    let helper = helper(&format!("{name}_{input}"), width, Type::vector(output), &[Type::vector(input), right], &body);
    Some(helper.standing_for(Primitive::Binary(BinaryOp::Lanes(op, width))))
}

/// The top bit of each lane.
pub fn signs(width: Width) -> Helper {
    let body = "u32 signs = 0;\nfor (int i = 0; i < $L; i++) signs |= (u32)(a[i] >> ($N - 1)) << i;\nreturn signs;";
    helper("signs_$Ux$L", width, Type::int(W32, false), &[Type::vector(Lane::Unsigned(width))], body)
        .standing_for(Primitive::Unary(UnaryOp::LaneSigns(width), W32))
}
