//! SSE to SSE4.2: moves and scalar floating point.

use iced_x86::{EncodingKind, Mnemonic};

use super::builder::Builder;
use super::lanes::{from_lanes, lane_count, lane_mask};
use super::packed::{self, combine, control, nearest, rounding};
use super::term::Term;
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, FloatOp, UnaryOp};

pub(super) fn describe(x: &Builder) -> Option<()> {
    (x.raw.encoding() == EncodingKind::Legacy)
        .then(|| moves(x).or_else(|| scalar(x)).or_else(|| packed::describe(x)))?
}

fn moves(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    match x.raw.mnemonic() {
        Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Lddqu | Movntps | Movntpd | Movntdq | Movntdqa => {
            x.write(0, x.read(1))
        }
        Movd => x.write(0, x.read_low(1, W32)),
        Movq => x.write(0, x.read_low(1, W64)),
        // A load clears the rest of the register.
        Movss | Movsd if x.is_memory(1) => x.write(0, x.read(1)),
        Movss => write_scalar(x, x.read_low(1, W32)),
        Movsd if x.register(1).is_some() => write_scalar(x, x.read_low(1, W64)),
        Movlps | Movlpd => write_scalar(x, x.read_low(1, W64)),
        Movhlps => write_scalar(x, x.read(1).field(64, W64)),
        Movhps | Movhpd if x.is_memory(0) => x.write(0, x.read(1).field(64, W64)),
        Movhps | Movhpd | Movlhps | Punpcklqdq | Unpcklpd => {
            x.write(0, from_lanes([x.read_low(0, W64), x.read_low(1, W64)]))
        }
        Movddup => x.write(0, from_lanes([x.read_low(1, W64); 2])),
        // The result of these does not depend on the register, which may hold nothing.
        Xorps | Xorpd | Pxor | Psubb | Psubw | Psubd | Psubq if x.repeats_register() => x.write(0, x.constant(0, W128)),
        Pcmpeqb | Pcmpeqw | Pcmpeqd | Pcmpeqq if x.repeats_register() => x.write(0, x.constant(u128::MAX, W128)),
        Andps | Andpd | Pand => combine(x, |a, b| a & b),
        Andnps | Andnpd | Pandn => combine(x, |a, b| !a & b),
        Orps | Orpd | Por => combine(x, |a, b| a | b),
        Xorps | Xorpd | Pxor => combine(x, |a, b| a ^ b),
        Pextrb => extract(x, W8),
        Pextrw => extract(x, W16),
        Pextrd | Extractps => extract(x, W32),
        Pextrq => extract(x, W64),
        Pinsrb => insert(x, W8),
        Pinsrw => insert(x, W16),
        Pinsrd => insert(x, W32),
        Pinsrq => insert(x, W64),
        Insertps => {
            let (control, old, source) = (control(x), x.read(0), x.read(1));
            let value = if source.width() == W32 { source } else { source.field(32 * (control >> 6), W32) };
            x.write(0, old.with_field(32 * (control >> 4 & 3), value) & lane_mask(W32, !control));
        }
        Pmovmskb => x.write(0, x.read(1).unary(UnaryOp::LaneSigns(W8))),
        Movmskps => x.write(0, x.read(1).unary(UnaryOp::LaneSigns(W32))),
        Movmskpd => x.write(0, x.read(1).unary(UnaryOp::LaneSigns(W64))),
        _ => return None,
    }
    Some(())
}

fn scalar(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let mnemonic = x.raw.mnemonic();
    let width = match mnemonic {
        Addss | Subss | Mulss | Divss | Minss | Maxss | Cmpss | Ucomiss | Comiss | Sqrtss | Roundss => W32,
        Cvtsi2ss | Cvtss2si | Cvttss2si | Cvtss2sd => W32,
        _ => W64,
    };
    let operand = |index| x.read_low(index, width);
    let arithmetic = |op| write_scalar(x, operand(0).binary(BinaryOp::Float(op), operand(1)));
    match mnemonic {
        Addss | Addsd => arithmetic(FloatOp::Add),
        Subss | Subsd => arithmetic(FloatOp::Sub),
        Mulss | Mulsd => arithmetic(FloatOp::Mul),
        Divss | Divsd => arithmetic(FloatOp::Div),
        Minss | Minsd => arithmetic(FloatOp::Min),
        Maxss | Maxsd => arithmetic(FloatOp::Max),
        Sqrtss | Sqrtsd => write_scalar(x, operand(1).unary(UnaryOp::FloatSqrt)),
        Roundss | Roundsd => write_scalar(x, operand(1).unary(rounding(x))),
        Cvtss2sd => write_scalar(x, operand(1).convert(UnaryOp::FloatResize, W64)),
        Cvtsd2ss => write_scalar(x, operand(1).convert(UnaryOp::FloatResize, W32)),
        Cvtsi2ss | Cvtsi2sd => write_scalar(x, x.read(1).convert(UnaryOp::IntToFloat, width)),
        Cvttss2si | Cvttsd2si => x.write(0, operand(1).convert(UnaryOp::FloatToInt, x.width(0))),
        Cvtss2si | Cvtsd2si => x.write(0, nearest(operand(1)).convert(UnaryOp::FloatToInt, x.width(0))),
        Ucomiss | Ucomisd | Comiss | Comisd => x.set_flags(operand(0).binary(BinaryOp::FloatFlags, operand(1))),
        Cmpss | Cmpsd if x.register(0).is_some() => {
            let tests = [BinaryOp::FloatEq, BinaryOp::FloatLt, BinaryOp::FloatLe, BinaryOp::FloatUnordered];
            let holds = operand(0).binary(tests[control(x) as usize & 3], operand(1));
            write_scalar(x, if control(x) & 4 == 0 { holds } else { !holds }.extend(true, width));
        }
        _ => return None,
    }
    Some(())
}

/// Writes the first operand, and keeps the rest of a register.
fn write_scalar<'a>(x: &Builder<'a>, value: Term<'a>) {
    x.register(0).map_or_else(|| x.write(0, value), |dst| x.merge(dst, 0, value));
}

fn extract(x: &Builder, lane: Width) {
    x.write(0, x.read(1).field(control(x) % lane_count(lane) * lane.bits(), lane).resize(x.width(0)));
}

fn insert(x: &Builder, lane: Width) {
    x.write(0, x.read(0).with_field(control(x) % lane_count(lane) * lane.bits(), x.read_low(1, lane)));
}
