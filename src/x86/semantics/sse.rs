//! SSE and its VEX forms: moves and scalar floating point.

use iced_x86::Mnemonic;

use super::builder::Builder;
use super::lanes::{from_lanes, lane_count, lane_mask};
use super::packed::{by_mode, predicate, rounded};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, FloatOp, UnaryOp};

pub(super) fn describe(x: &Builder) -> Option<()> {
    moves(x).or_else(|| scalar(x))
}

fn moves(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let [first, second] = x.sources();
    match x.sse_mnemonic() {
        Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Lddqu | Movntps | Movntpd | Movntdq | Movntdqa => {
            x.map(|a| a)
        }
        Movd => x.write(0, x.read_low(1, W32)),
        Movq => x.write(0, x.read_low(1, W64)),
        // A load clears the rest of the register.
        Movss | Movsd if x.is_memory(1) => x.write(0, x.read(1)),
        Movss | Movsd | Movlps | Movlpd if x.is_memory(0) => x.write(0, x.read_low(1, x.width(0))),
        Movss | Movsd if x.is_vex() && x.repeats_source() => x.map(|a| a),
        Movss => x.write_scalar(x.read_low(second, W32)),
        Movsd if x.register(1).is_none() => return None,
        Movsd | Movlps | Movlpd => x.write_scalar(x.read_low(second, W64)),
        Movhlps => x.write_scalar(x.read(second).field(64, W64)),
        Movhps | Movhpd if x.is_memory(0) => x.write(0, x.read(1).field(64, W64)),
        Movhps | Movhpd | Movlhps | Punpcklqdq | Unpcklpd => {
            x.write_halves(|half| from_lanes([first, second].map(|source| x.half_low(source, half, W64))))
        }
        Movddup => x.write_halves(|half| from_lanes([x.half_low(1, half, W64); 2])),
        // The result of these does not depend on the register, which may hold nothing.
        Xorps | Xorpd | Pxor | Psubb | Psubw | Psubd | Psubq if x.repeats_source() => {
            x.write_halves(|_| x.constant(0, W128))
        }
        Pcmpeqb | Pcmpeqw | Pcmpeqd | Pcmpeqq if x.repeats_source() => x.write_halves(|_| x.constant(u128::MAX, W128)),
        Andps | Andpd | Pand => x.combine(|a, b| a & b),
        Andnps | Andnpd | Pandn => x.combine(|a, b| !a & b),
        Orps | Orpd | Por => x.combine(|a, b| a | b),
        Xorps | Xorpd | Pxor => x.combine(|a, b| a ^ b),
        Pextrb => extract(x, W8),
        Pextrw => extract(x, W16),
        Pextrd | Extractps => extract(x, W32),
        Pextrq => extract(x, W64),
        Pinsrb => insert(x, W8),
        Pinsrw => insert(x, W16),
        Pinsrd => insert(x, W32),
        Pinsrq => insert(x, W64),
        Insertps => insert_single(x),
        Pmovmskb => signs(x, W8),
        Movmskps => signs(x, W32),
        Movmskpd => signs(x, W64),
        _ => return None,
    }
    Some(())
}

fn scalar(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let (mnemonic, [first, second]) = (x.sse_mnemonic(), x.sources());
    let width = match mnemonic {
        Addss | Subss | Mulss | Divss | Minss | Maxss | Cmpss | Ucomiss | Comiss | Sqrtss | Roundss => W32,
        Cvtsi2ss | Cvtss2si | Cvttss2si | Cvtss2sd => W32,
        _ => W64,
    };
    let operand = |index| x.read_low(index, width);
    let arithmetic = |op| x.write_scalar(operand(first).binary(BinaryOp::Float(op), operand(second)));
    match mnemonic {
        Addss | Addsd => arithmetic(FloatOp::Add),
        Subss | Subsd => arithmetic(FloatOp::Sub),
        Mulss | Mulsd => arithmetic(FloatOp::Mul),
        Divss | Divsd => arithmetic(FloatOp::Div),
        Minss | Minsd => arithmetic(FloatOp::Min),
        Maxss | Maxsd => arithmetic(FloatOp::Max),
        Sqrtss | Sqrtsd => x.write_scalar(operand(second).unary(UnaryOp::FloatSqrt)),
        Roundss | Roundsd => x.write_scalar(rounded(x, operand(second))),
        Cvtss2sd => x.write_scalar(operand(second).convert(UnaryOp::FloatResize, W64)),
        Cvtsd2ss => x.write_scalar(operand(second).convert(UnaryOp::FloatResize, W32)),
        Cvtsi2ss | Cvtsi2sd => x.write_scalar(x.read(second).convert(UnaryOp::IntToFloat, width)),
        Cvttss2si | Cvttsd2si => x.write(0, operand(1).convert(UnaryOp::FloatToInt, x.width(0))),
        Cvtss2si | Cvtsd2si => x.write(0, by_mode(x, operand(1)).convert(UnaryOp::FloatToInt, x.width(0))),
        Ucomiss | Ucomisd | Comiss | Comisd => x.set_flags(x.compare_floats(operand(0), operand(1))),
        Cmpss | Cmpsd if x.register(0).is_some() => {
            let tests = [BinaryOp::FloatEq, BinaryOp::FloatLt, BinaryOp::FloatLe, BinaryOp::FloatUnordered];
            let holds = predicate(x, operand(first), operand(second), |test, a, b| a.binary(tests[test], b));
            x.write_scalar(holds.extend(true, width));
        }
        _ => return None,
    }
    Some(())
}

fn extract(x: &Builder, lane: Width) {
    x.write(0, x.read(1).field(x.steering() % lane_count(lane) * lane.bits(), lane).resize(x.width(0)));
}

fn insert(x: &Builder, lane: Width) {
    let [first, second] = x.sources();
    x.write(0, x.read(first).with_field(x.steering() % lane_count(lane) * lane.bits(), x.read_low(second, lane)));
}

/// It reads no more of its sources than it keeps, since compilers use it to clear the lanes above a scalar.
fn insert_single(x: &Builder) {
    let (control, [first, second]) = (x.steering(), x.sources());
    let (from, to) = (if x.is_memory(second) { 0 } else { control >> 6 }, control >> 4 & 3);
    let value = x.read_low(second, if from == 0 { W32 } else { W128 }).field(32 * from, W32);
    let placed = if control >> to & 1 == 0 { value.placed(32 * to, W128) } else { x.constant(0, W128) };
    match lane_mask(W32, !(control | 1 << to)) {
        0 => x.write(0, placed),
        kept => x.write(0, x.read_low(first, Width::holding(kept)).resize(W128) & kept | placed),
    }
}

fn signs(x: &Builder, lane: Width) {
    let of_half = |half| x.half(1, half).unary(UnaryOp::LaneSigns(lane)).placed(half * lane_count(lane), W32);
    x.write(0, (1..x.halves(1)).map(of_half).fold(of_half(0), |low, high| low | high));
}
