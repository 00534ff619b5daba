//! SSE to SSE4.2: operations on all the lanes of a vector.

use iced_x86::Mnemonic;

use super::builder::Builder;
use super::lanes::{constant_lanes, from_lanes, lane_count, lane_mask, negatives, pick};
use super::term::Term;
use crate::ir::LaneOp::{self, *};
use crate::ir::Width::{self, *};
use crate::ir::{Flag, FloatOp, Rounding, UnaryOp};
use crate::x86::registers::XMM0;

/// The instructions that are one [`LaneOp`].
fn lane_op(mnemonic: Mnemonic) -> Option<(LaneOp, Width)> {
    use Mnemonic::*;
    macro_rules! table {
        ($($op:expr => $($name:ident $lane:ident),+;)*) => {
            Some(match mnemonic { $($($name => ($op, $lane),)+)* _ => return None })
        };
    }
    table! {
        LaneOp::Add => Paddb W8, Paddw W16, Paddd W32, Paddq W64;
        LaneOp::Sub => Psubb W8, Psubw W16, Psubd W32, Psubq W64;
        LaneOp::Mul => Pmullw W16, Pmulld W32;
        MulHighS => Pmulhw W16;
        MulHighU => Pmulhuw W16;
        AddSatS => Paddsb W8, Paddsw W16;
        AddSatU => Paddusb W8, Paddusw W16;
        SubSatS => Psubsb W8, Psubsw W16;
        SubSatU => Psubusb W8, Psubusw W16;
        MinS => Pminsb W8, Pminsw W16, Pminsd W32;
        MinU => Pminub W8, Pminuw W16, Pminud W32;
        MaxS => Pmaxsb W8, Pmaxsw W16, Pmaxsd W32;
        MaxU => Pmaxub W8, Pmaxuw W16, Pmaxud W32;
        AverageU => Pavgb W8, Pavgw W16;
        Eq => Pcmpeqb W8, Pcmpeqw W16, Pcmpeqd W32, Pcmpeqq W64;
        GtS => Pcmpgtb W8, Pcmpgtw W16, Pcmpgtd W32, Pcmpgtq W64;
        LaneOp::Shl => Psllw W16, Pslld W32, Psllq W64;
        ShrU => Psrlw W16, Psrld W32, Psrlq W64;
        ShrS => Psraw W16, Psrad W32;
        Float(FloatOp::Add) => Addps W32, Addpd W64;
        Float(FloatOp::Sub) => Subps W32, Subpd W64;
        Float(FloatOp::Mul) => Mulps W32, Mulpd W64;
        Float(FloatOp::Div) => Divps W32, Divpd W64;
        Float(FloatOp::Min) => Minps W32, Minpd W64;
        Float(FloatOp::Max) => Maxps W32, Maxpd W64;
        InterleaveLow => Punpcklbw W8, Punpcklwd W16, Punpckldq W32, Unpcklps W32;
        InterleaveHigh => Punpckhbw W8, Punpckhwd W16, Punpckhdq W32, Punpckhqdq W64, Unpckhps W32, Unpckhpd W64;
        PackS => Packsswb W16, Packssdw W32;
        PackU => Packuswb W16, Packusdw W32;
        MulLowHalvesS => Pmuldq W64;
        MulLowHalvesU => Pmuludq W64;
        MulAddHalves => Pmaddwd W32;
        SumAbsDiff => Psadbw W64;
        Shuffle => Pshufb W8;
    }
}

pub(super) fn describe(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let control = control(x);
    match x.raw.mnemonic() {
        mnemonic if let Some((op, lane)) = lane_op(mnemonic) => combine(x, |a, b| a.lanes(op, lane, b)),
        Pslldq => combine(x, |a, bytes| a << (bytes * 8)),
        Psrldq => combine(x, |a, bytes| a >> (bytes * 8)),
        Palignr => match 8 * u128::from(control) {
            bits @ ..128 => combine(x, |high, low| low >> bits | high << (128 - bits)),
            bits => combine(x, |high, _| high >> (bits - 128)),
        },
        Pshufd => permute(x, W32, |at| control >> (2 * at) & 3),
        Pshuflw => permute(x, W16, |at| if at < 4 { control >> (2 * at) & 3 } else { at }),
        Pshufhw => permute(x, W16, |at| if at < 4 { at } else { 4 + (control >> (2 * (at - 4)) & 3) }),
        Movsldup => permute(x, W32, |at| at & !1),
        Movshdup => permute(x, W32, |at| at | 1),
        Shufps => combine(x, |a, b| pick(a, b, W32, |at| (control >> (2 * at) & 3) + (at & 2) * 2)),
        Shufpd => combine(x, |a, b| from_lanes([a.field(64 * (control & 1), W64), b.field(32 * (control & 2), W64)])),
        Pblendw => blend(x, W16),
        Blendps => blend(x, W32),
        Blendpd => blend(x, W64),
        Pblendvb => blend_by_signs(x, W8),
        Blendvps => blend_by_signs(x, W32),
        Blendvpd => blend_by_signs(x, W64),
        mnemonic @ (Pmovzxbw | Pmovsxbw) => widen(x, W8, W16, mnemonic == Pmovsxbw),
        mnemonic @ (Pmovzxbd | Pmovsxbd) => widen(x, W8, W32, mnemonic == Pmovsxbd),
        mnemonic @ (Pmovzxbq | Pmovsxbq) => widen(x, W8, W64, mnemonic == Pmovsxbq),
        mnemonic @ (Pmovzxwd | Pmovsxwd) => widen(x, W16, W32, mnemonic == Pmovsxwd),
        mnemonic @ (Pmovzxwq | Pmovsxwq) => widen(x, W16, W64, mnemonic == Pmovsxwq),
        mnemonic @ (Pmovzxdq | Pmovsxdq) => widen(x, W32, W64, mnemonic == Pmovsxdq),
        Pabsb => absolute(x, W8),
        Pabsw => absolute(x, W16),
        Pabsd => absolute(x, W32),
        Psignb => apply_signs(x, W8),
        Psignw => apply_signs(x, W16),
        Psignd => apply_signs(x, W32),
        Phaddw => horizontal(x, LaneOp::Add, W16),
        Phaddd => horizontal(x, LaneOp::Add, W32),
        Phaddsw => horizontal(x, AddSatS, W16),
        Phsubw => horizontal(x, LaneOp::Sub, W16),
        Phsubd => horizontal(x, LaneOp::Sub, W32),
        Phsubsw => horizontal(x, SubSatS, W16),
        Haddps => horizontal(x, Float(FloatOp::Add), W32),
        Haddpd => horizontal(x, Float(FloatOp::Add), W64),
        Hsubps => horizontal(x, Float(FloatOp::Sub), W32),
        Hsubpd => horizontal(x, Float(FloatOp::Sub), W64),
        Addsubps => add_and_subtract(x, W32),
        Addsubpd => add_and_subtract(x, W64),
        Pmaddubsw => combine(x, |a, b| {
            let low_a = a.lanes(LaneOp::Shl, W16, 8).lanes(ShrU, W16, 8);
            let low = low_a.lanes(LaneOp::Mul, W16, b.lanes(LaneOp::Shl, W16, 8).lanes(ShrS, W16, 8));
            low.lanes(AddSatS, W16, a.lanes(ShrU, W16, 8).lanes(LaneOp::Mul, W16, b.lanes(ShrS, W16, 8)))
        }),
        Cmpps => compare(x, W32),
        Cmppd => compare(x, W64),
        Ptest => {
            let (a, b) = (x.read(0), x.read(1));
            x.set_flags(x.no_flags().with(Flag::Zero, (a & b).equals(0)).with(Flag::Carry, (!a & b).equals(0)));
        }
        Sqrtps => each_lane(x, W32, 4, |lane| lane.unary(UnaryOp::FloatSqrt)),
        Sqrtpd => each_lane(x, W64, 2, |lane| lane.unary(UnaryOp::FloatSqrt)),
        Roundps => each_lane(x, W32, 4, |lane| lane.unary(rounding(x))),
        Roundpd => each_lane(x, W64, 2, |lane| lane.unary(rounding(x))),
        Cvtdq2ps => each_lane(x, W32, 4, |lane| lane.convert(UnaryOp::IntToFloat, W32)),
        Cvtdq2pd => each_lane(x, W32, 2, |lane| lane.convert(UnaryOp::IntToFloat, W64)),
        Cvtps2pd => each_lane(x, W32, 2, |lane| lane.convert(UnaryOp::FloatResize, W64)),
        Cvtpd2ps => each_lane(x, W64, 2, |lane| lane.convert(UnaryOp::FloatResize, W32)),
        Cvttps2dq => each_lane(x, W32, 4, |lane| lane.convert(UnaryOp::FloatToInt, W32)),
        Cvttpd2dq => each_lane(x, W64, 2, |lane| lane.convert(UnaryOp::FloatToInt, W32)),
        Cvtps2dq => each_lane(x, W32, 4, |lane| nearest(lane).convert(UnaryOp::FloatToInt, W32)),
        Cvtpd2dq => each_lane(x, W64, 2, |lane| nearest(lane).convert(UnaryOp::FloatToInt, W32)),
        _ => return None,
    }
    Some(())
}

/// The immediate that steers the instruction.
pub(super) fn control(x: &Builder) -> u32 {
    x.raw.immediate8().into()
}

/// The rounding mode in MXCSR is taken to be the default.
pub(super) fn rounding(x: &Builder) -> UnaryOp {
    let modes = [Rounding::Nearest, Rounding::Down, Rounding::Up, Rounding::TowardZero];
    UnaryOp::FloatRound(modes[if control(x) & 4 == 0 { control(x) as usize & 3 } else { 0 }])
}

pub(super) fn nearest(value: Term) -> Term {
    value.unary(UnaryOp::FloatRound(Rounding::Nearest))
}

/// Writes a function of both operands to the first.
pub(super) fn combine<'a>(x: &Builder<'a>, result: impl FnOnce(Term<'a>, Term<'a>) -> Term<'a>) {
    x.write(0, result(x.read(0), x.read_low(1, W128)));
}

fn permute(x: &Builder, lane: Width, position: impl Fn(u32) -> u32) {
    x.write(0, x.read(1).lanes(Shuffle, lane, constant_lanes(lane, |at| position(at).into())));
}

fn blend(x: &Builder, lane: Width) {
    let mask = lane_mask(lane, control(x));
    combine(x, |a, b| a & !mask | b & mask);
}

fn blend_by_signs(x: &Builder, lane: Width) {
    let mask = negatives(x.get(XMM0, W128), lane);
    combine(x, |a, b| a & !mask | b & mask);
}

/// Doubles the width of the low lanes until they are as wide as wanted.
fn widen(x: &Builder, mut lane: Width, wanted: Width, signed: bool) {
    let mut vector = x.read_low(1, W64).resize(W128);
    while lane < wanted {
        vector = vector.lanes(InterleaveLow, lane, if signed { negatives(vector, lane) } else { vector.like(0) });
        lane = lane.doubled().unwrap_or(wanted);
    }
    x.write(0, vector);
}

fn absolute(x: &Builder, lane: Width) {
    let a = x.read(1);
    x.write(0, a.lanes(MaxS, lane, a.like(0).lanes(LaneOp::Sub, lane, a)));
}

fn apply_signs(x: &Builder, lane: Width) {
    combine(x, |a, b| (a & b.lanes(GtS, lane, 0)).lanes(LaneOp::Sub, lane, a & negatives(b, lane)));
}

fn horizontal(x: &Builder, op: LaneOp, lane: Width) {
    combine(x, |a, b| pick(a, b, lane, |at| 2 * at).lanes(op, lane, pick(a, b, lane, |at| 2 * at + 1)));
}

fn add_and_subtract(x: &Builder, lane: Width) {
    let odd = lane_mask(lane, 0b1010);
    combine(x, |a, b| a.lanes(Float(FloatOp::Add), lane, b) & odd | a.lanes(Float(FloatOp::Sub), lane, b) & !odd);
}

fn compare(x: &Builder, lane: Width) {
    let op = [FloatEq, FloatLt, FloatLe, FloatUnordered][control(x) as usize & 3];
    combine(x, |a, b| if control(x) & 4 == 0 { a.lanes(op, lane, b) } else { !a.lanes(op, lane, b) });
}

fn each_lane<'a>(x: &Builder<'a>, lane: Width, count: u32, convert: impl Fn(Term<'a>) -> Term<'a>) {
    let source = x.read_low(1, if count < lane_count(lane) { W64 } else { W128 });
    x.write(0, from_lanes((0..count).map(|at| convert(source.field(at * lane.bits(), lane)))));
}
