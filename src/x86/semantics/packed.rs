//! SSE and its VEX forms: operations on all the lanes of a vector.

use iced_x86::Mnemonic;

use super::builder::Builder;
use super::lanes::{constant_lanes, from_lanes, lane_count, lane_mask, negatives, pick};
use super::term::Term;
use crate::ir::LaneOp::{self, *};
use crate::ir::Width::{self, *};
use crate::ir::{Flag, FloatOp, Rounding, UnaryOp};
use crate::x86::float_control::ROUNDINGS;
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
        MulHighRoundS => Pmulhrsw W16;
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
    let control = x.steering();
    match x.sse_mnemonic() {
        mnemonic if let Some((op, lane)) = lane_op(mnemonic) => x.combine(|a, b| a.lanes(op, lane, b)),
        Pslldq => x.combine(|a, bytes| a << (bytes * 8)),
        Psrldq => x.combine(|a, bytes| a >> (bytes * 8)),
        Palignr => match 8 * u128::from(control) {
            bits @ ..128 => x.combine(|high, low| low >> bits | high << (128 - bits)),
            bits => x.combine(|high, _| high >> (bits - 128)),
        },
        Pshufd => permute(x, W32, |at| control >> (2 * at) & 3),
        Pshuflw => permute(x, W16, |at| if at < 4 { control >> (2 * at) & 3 } else { at }),
        Pshufhw => permute(x, W16, |at| if at < 4 { at } else { 4 + (control >> (2 * (at - 4)) & 3) }),
        Movsldup => permute(x, W32, |at| at & !1),
        Movshdup => permute(x, W32, |at| at | 1),
        Shufps if x.repeats_source() => permute(x, W32, |at| control >> (2 * at) & 3),
        Shufps => x.combine(|a, b| pick(a, b, W32, |at| (control >> (2 * at) & 3) + (at & 2) * 2)),
        Shufpd => x.combine_steered(2, |a, b, control| {
            from_lanes([a.field(64 * (control & 1), W64), b.field(32 * (control & 2), W64)])
        }),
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
        Pmaddubsw => x.combine(|a, b| {
            let low_a = a.lanes(LaneOp::Shl, W16, 8).lanes(ShrU, W16, 8);
            let low = low_a.lanes(LaneOp::Mul, W16, b.lanes(LaneOp::Shl, W16, 8).lanes(ShrS, W16, 8));
            low.lanes(AddSatS, W16, a.lanes(ShrU, W16, 8).lanes(LaneOp::Mul, W16, b.lanes(ShrS, W16, 8)))
        }),
        Cmpps => compare(x, W32),
        Cmppd => compare(x, W64),
        Ptest => test(x, u128::MAX),
        Sqrtps => each_lane(x, [W32; 2], |lane| lane.unary(UnaryOp::FloatSqrt)),
        Sqrtpd => each_lane(x, [W64; 2], |lane| lane.unary(UnaryOp::FloatSqrt)),
        Roundps => each_lane(x, [W32; 2], |lane| rounded(x, lane)),
        Roundpd => each_lane(x, [W64; 2], |lane| rounded(x, lane)),
        Cvtdq2ps => each_lane(x, [W32; 2], |lane| lane.convert(UnaryOp::IntToFloat, W32)),
        Cvtdq2pd => each_lane(x, [W32, W64], |lane| lane.convert(UnaryOp::IntToFloat, W64)),
        Cvtps2pd => each_lane(x, [W32, W64], |lane| lane.convert(UnaryOp::FloatResize, W64)),
        Cvtpd2ps => each_lane(x, [W64, W32], |lane| lane.convert(UnaryOp::FloatResize, W32)),
        Cvttps2dq => each_lane(x, [W32; 2], |lane| lane.convert(UnaryOp::FloatToInt, W32)),
        Cvttpd2dq => each_lane(x, [W64, W32], |lane| lane.convert(UnaryOp::FloatToInt, W32)),
        Cvtps2dq => each_lane(x, [W32; 2], |lane| by_mode(x, lane).convert(UnaryOp::FloatToInt, W32)),
        Cvtpd2dq => each_lane(x, [W64, W32], |lane| by_mode(x, lane).convert(UnaryOp::FloatToInt, W32)),
        _ => return None,
    }
    Some(())
}

/// Rounds to a whole number as the immediate says.
pub(super) fn rounded<'a>(x: &Builder<'a>, value: Term<'a>) -> Term<'a> {
    match x.steering() {
        control if control & 4 == 0 => value.unary(UnaryOp::FloatRound(ROUNDINGS[control as usize & 3])),
        _ => by_mode(x, value),
    }
}

/// Rounds to a whole number in the current mode.
pub(super) fn by_mode<'a>(x: &Builder<'a>, value: Term<'a>) -> Term<'a> {
    x.round_by_mode();
    value.unary(UnaryOp::FloatRound(Rounding::Nearest))
}

/// The comparison that the immediate names. `test` gives equal, less, less or equal, and unordered, by their numbers.
pub(super) fn predicate<'a>(
    x: &Builder<'a>,
    a: Term<'a>,
    b: Term<'a>,
    test: impl Fn(usize, Term<'a>, Term<'a>) -> Term<'a>,
) -> Term<'a> {
    let control = x.steering() as usize & if x.is_vex() { 15 } else { 7 };
    let (holds, is_negated) = match control & !4 {
        8 => (test(0, a, b) | test(3, a, b), false),
        9 => (test(2, b, a), true),
        10 => (test(1, b, a), true),
        11 => (x.constant(0, if a.width() == W128 { W128 } else { W1 }), false),
        basic => (test(basic, a, b), false),
    };
    if is_negated == (control & 4 == 0) { !holds } else { holds }
}

/// It reads no more lanes than it uses, so that a scalar which it spreads stays a scalar.
pub(super) fn permute(x: &Builder, lane: Width, position: impl Fn(u32) -> u32) {
    let read =
        Width::holding((0..lane_count(lane)).fold(0, |mask, at| mask | lane.mask() << (position(at) * lane.bits())));
    let indices = constant_lanes(lane, |at| position(at).into());
    x.write_halves(|half| x.half_low(1, half, read).resize(W128).lanes(Shuffle, lane, indices));
}

/// clang moves a scalar with a blend of the lowest lane.
pub(super) fn blend(x: &Builder, lane: Width) {
    let lowest = [W32, W64].into_iter().find(|width| width.mask() == lane_mask(lane, x.steering()));
    match lowest.filter(|_| x.halves(0) == 1) {
        Some(width) => x.write_scalar(x.read_low(x.sources()[1], width)),
        None => x.combine_steered(lane_count(lane) % 8, |a, b, control| {
            a & !lane_mask(lane, control) | b & lane_mask(lane, control)
        }),
    }
}

fn blend_by_signs(x: &Builder, lane: Width) {
    let [a, b] = x.sources();
    x.write_halves(|half| {
        let mask = negatives(if x.is_vex() { x.half(3, half) } else { x.get(XMM0, W128) }, lane);
        x.half(b, half) & mask | !mask & x.half(a, half)
    });
}

/// Sets the zero flag if the sources share none of these bits, and the carry if the second has none that the first lacks.
pub(super) fn test<'a>(x: &Builder<'a>, bits: u128) {
    let is_clear = |of: fn(Term<'a>, Term<'a>) -> Term<'a>| {
        let of_half = |half| of(x.half(0, half), x.half(1, half));
        ((1..x.halves(0)).map(of_half).fold(of_half(0), |low, high| low | high) & bits).equals(0)
    };
    x.set_flags(x.no_flags().with(Flag::Zero, is_clear(|a, b| a & b)).with(Flag::Carry, is_clear(|a, b| !a & b)));
}

/// The bits of the source that one half of the result is made from, if each takes so many.
fn portion<'a>(x: &Builder<'a>, half: u32, bits: u32) -> Term<'a> {
    let width = if bits * x.halves(0) > 64 { W128 } else { W64 };
    if bits == 128 { x.half(1, half) } else { x.half_low(1, 0, width).field(half * bits, W64) }
}

/// Doubles the width of the low lanes until they are as wide as wanted.
fn widen(x: &Builder, from: Width, wanted: Width, signed: bool) {
    x.write_halves(|half| {
        let lanes = Width::ALL.into_iter().filter(|lane| (from..wanted).contains(lane));
        lanes.fold(portion(x, half, lane_count(wanted) * from.bits()).resize(W128), |vector, lane| {
            vector.lanes(InterleaveLow, lane, if signed { negatives(vector, lane) } else { vector.like(0) })
        })
    });
}

fn absolute(x: &Builder, lane: Width) {
    x.map(|a| a.lanes(MaxS, lane, a.like(0).lanes(LaneOp::Sub, lane, a)));
}

fn apply_signs(x: &Builder, lane: Width) {
    x.combine(|a, b| (a & b.lanes(GtS, lane, 0)).lanes(LaneOp::Sub, lane, a & negatives(b, lane)));
}

fn horizontal(x: &Builder, op: LaneOp, lane: Width) {
    x.combine(|a, b| pick(a, b, lane, |at| 2 * at).lanes(op, lane, pick(a, b, lane, |at| 2 * at + 1)));
}

/// The even lanes of one vector, and the odd ones of another.
pub(super) fn alternating<'a>(lane: Width, even: Term<'a>, odd: Term<'a>) -> Term<'a> {
    odd & lane_mask(lane, 0b1010) | even & lane_mask(lane, 0b0101)
}

fn add_and_subtract(x: &Builder, lane: Width) {
    x.combine(|a, b| alternating(lane, a.lanes(Float(FloatOp::Sub), lane, b), a.lanes(Float(FloatOp::Add), lane, b)));
}

fn compare(x: &Builder, lane: Width) {
    let tests = [FloatEq, FloatLt, FloatLe, FloatUnordered];
    x.combine(|a, b| predicate(x, a, b, |test, a, b| a.lanes(tests[test], lane, b)));
}

/// Converts lanes of one width to lanes of another. Narrower ones from both halves go into one.
fn each_lane<'a>(x: &Builder<'a>, [from, to]: [Width; 2], convert: impl Fn(Term<'a>) -> Term<'a>) {
    let count = lane_count(from.max(to));
    let lanes = |half| {
        let (source, convert) = (portion(x, half, count * from.bits()), &convert);
        (0..count).map(move |at| convert(source.field(at * from.bits(), from)))
    };
    match to < from {
        true => x.write(0, from_lanes((0..x.halves(1)).flat_map(lanes))),
        false => x.write_halves(|half| from_lanes(lanes(half))),
    }
}
