//! SSE to SSE4.2: moves, scalar floating point, and packed operations.

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind};

use super::{Lifter, Semantics, Term};
use crate::ir::LaneOp::{self, *};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Flag, FloatOp, Rounding, UnaryOp};
use crate::x86::effects::{clears_upper_lanes, register_operand, repeats_register, scalar_widths};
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

pub(super) fn semantics(raw: &Instruction) -> Option<Semantics> {
    use Mnemonic::*;
    let uses_vector = raw.op0_register().is_xmm()
        || raw.op1_register().is_xmm()
        || matches!(raw.mnemonic(), Cvttss2si | Cvttsd2si | Cvtss2si | Cvtsd2si);
    (uses_vector && raw.encoding() == EncodingKind::Legacy)
        .then(|| moves(raw).or_else(|| scalar(raw)).or_else(|| packed(raw)))?
}

fn moves(raw: &Instruction) -> Option<Semantics> {
    use Mnemonic::*;
    Some(match raw.mnemonic() {
        Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Lddqu | Movntps | Movntpd | Movntdq | Movntdqa => |x| {
            let value =
                if x.raw.op1_kind() == OpKind::Memory { x.read_once(1, W128) } else { x.read_low(1, x.wanted_width()) };
            x.write(0, value);
        },
        Movss | Movsd | Movd | Movq | Movlps | Movlpd => |x| {
            let value = x.read_once(1, x.scalar_width());
            if clears_upper_lanes(x.raw) { x.write(0, value) } else { x.write_scalar(value) }
        },
        Movhps | Movhpd if raw.op0_kind() == OpKind::Memory => |x| {
            let value = x.read(1);
            x.write(0, value.field(64, W64));
        },
        Movhps | Movhpd | Movlhps | Punpcklqdq | Unpcklpd => |x| {
            let halves = [x.read_low(0, W64), x.read_low(1, W64)];
            x.write(0, from_lanes(halves));
        },
        Movhlps => |x| {
            let value = x.read(1);
            x.write_scalar(value.field(64, W64));
        },
        Movddup => |x| {
            let value = x.read_low(1, W64);
            x.write(0, from_lanes([value, value]));
        },
        Xorps | Xorpd | Pxor | Psubb | Psubw | Psubd | Psubq if repeats_register(raw) => {
            |x| x.write(0, x.constant(0, x.wanted_width()))
        }
        Pcmpeqb | Pcmpeqw | Pcmpeqd | Pcmpeqq if repeats_register(raw) => |x| x.write(0, x.constant(u128::MAX, W128)),
        Andps | Andpd | Pand => |x| x.combine(x.wanted_width(), |a, b| a & b),
        Andnps | Andnpd | Pandn => |x| x.combine(x.wanted_width(), |a, b| !a & b),
        Orps | Orpd | Por => |x| x.combine(x.wanted_width(), |a, b| a | b),
        Xorps | Xorpd | Pxor => |x| x.combine(x.wanted_width(), |a, b| a ^ b),
        Pextrb => |x| x.extract(W8),
        Pextrw => |x| x.extract(W16),
        Pextrd | Extractps => |x| x.extract(W32),
        Pextrq => |x| x.extract(W64),
        Pinsrb => |x| x.insert(W8),
        Pinsrw => |x| x.insert(W16),
        Pinsrd => |x| x.insert(W32),
        Pinsrq => |x| x.insert(W64),
        Insertps => |x| {
            let (control, old, source) = (x.control(), x.read(0), x.read(1));
            let value = if source.width() == W32 { source } else { source.field(32 * (control >> 6), W32) };
            x.write(0, old.with_field(32 * (control >> 4 & 3), value) & lane_mask(W32, !control));
        },
        Pmovmskb => |x| x.signs(W8),
        Movmskps => |x| x.signs(W32),
        Movmskpd => |x| x.signs(W64),
        _ => return None,
    })
}

fn scalar(raw: &Instruction) -> Option<Semantics> {
    use Mnemonic::*;
    Some(match raw.mnemonic() {
        Addss | Addsd => |x| x.scalar_arithmetic(FloatOp::Add),
        Subss | Subsd => |x| x.scalar_arithmetic(FloatOp::Sub),
        Mulss | Mulsd => |x| x.scalar_arithmetic(FloatOp::Mul),
        Divss | Divsd => |x| x.scalar_arithmetic(FloatOp::Div),
        Minss | Minsd => |x| x.scalar_arithmetic(FloatOp::Min),
        Maxss | Maxsd => |x| x.scalar_arithmetic(FloatOp::Max),
        Sqrtss | Sqrtsd => |x| x.scalar_unary(UnaryOp::FloatSqrt),
        Roundss | Roundsd => |x| x.scalar_unary(x.rounding()),
        Cvtss2sd | Cvtsd2ss => |x| x.scalar_unary(UnaryOp::FloatResize),
        Cvtsi2ss | Cvtsi2sd => |x| {
            let value = x.read(1).convert(UnaryOp::IntToFloat, x.scalar_width());
            x.write_scalar(value);
        },
        Cvttss2si | Cvttsd2si | Cvtss2si | Cvtsd2si => |x| {
            let value = x.read_low(1, x.scalar_width());
            let value = if matches!(x.raw.mnemonic(), Cvtss2si | Cvtsd2si) { nearest(value) } else { value };
            x.write(0, value.convert(UnaryOp::FloatToInt, x.operand_width(0)));
        },
        Ucomiss | Ucomisd | Comiss | Comisd => |x| {
            let (a, b) = (x.read_low(0, x.scalar_width()), x.read_low(1, x.scalar_width()));
            x.set_flags(|_| a.binary(BinaryOp::FloatFlags, b));
        },
        Cmpss | Cmpsd => |x| {
            let (a, b) = (x.read_low(0, x.scalar_width()), x.read_low(1, x.scalar_width()));
            let tests = [BinaryOp::FloatEq, BinaryOp::FloatLt, BinaryOp::FloatLe, BinaryOp::FloatUnordered];
            let holds = a.binary(tests[x.control() as usize & 3], b);
            x.write_scalar(if x.control() & 4 == 0 { holds } else { !holds }.extend(true, a.width()));
        },
        _ => return None,
    })
}

fn packed(raw: &Instruction) -> Option<Semantics> {
    use Mnemonic::*;
    Some(match raw.mnemonic() {
        mnemonic if lane_op(mnemonic).is_some() => |x| {
            let (a, b) = (x.read(0), x.read_low(1, W128));
            if let Some((op, lane)) = lane_op(x.raw.mnemonic()) {
                x.write(0, a.lanes(op, lane, b));
            }
        },
        Pslldq => |x| x.combine(W128, |a, bytes| a << (bytes * 8)),
        Psrldq => |x| x.combine(W128, |a, bytes| a >> (bytes * 8)),
        Palignr => |x| {
            let bits = 8 * u128::from(x.control());
            x.combine(
                W128,
                |high, low| if bits < 128 { low >> bits | high << (128 - bits) } else { high >> (bits - 128) },
            );
        },
        Pshufd => |x| x.permute(W32, |control, at| control >> (2 * at) & 3),
        Pshuflw => |x| x.permute(W16, |control, at| if at < 4 { control >> (2 * at) & 3 } else { at }),
        Pshufhw => |x| x.permute(W16, |control, at| if at < 4 { at } else { 4 + (control >> (2 * (at - 4)) & 3) }),
        Movsldup => |x| x.permute(W32, |_, at| at & !1),
        Movshdup => |x| x.permute(W32, |_, at| at | 1),
        Shufps => |x| {
            let control = x.control();
            x.combine(W128, |a, b| pick(a, b, W32, |at| (control >> (2 * at) & 3) + (at & 2) * 2));
        },
        Shufpd => |x| {
            let control = x.control();
            x.combine(W128, |a, b| from_lanes([a.field(64 * (control & 1), W64), b.field(32 * (control & 2), W64)]));
        },
        Pblendw => |x| x.blend(W16),
        Blendps => |x| x.blend(W32),
        Blendpd => |x| x.blend(W64),
        Pblendvb => |x| x.blend_by_signs(W8),
        Blendvps => |x| x.blend_by_signs(W32),
        Blendvpd => |x| x.blend_by_signs(W64),
        Pmovzxbw | Pmovzxbd | Pmovzxbq => |x| x.widen(W8, false),
        Pmovzxwd | Pmovzxwq => |x| x.widen(W16, false),
        Pmovzxdq => |x| x.widen(W32, false),
        Pmovsxbw | Pmovsxbd | Pmovsxbq => |x| x.widen(W8, true),
        Pmovsxwd | Pmovsxwq => |x| x.widen(W16, true),
        Pmovsxdq => |x| x.widen(W32, true),
        Pabsb => |x| x.absolute(W8),
        Pabsw => |x| x.absolute(W16),
        Pabsd => |x| x.absolute(W32),
        Psignb => |x| x.apply_signs(W8),
        Psignw => |x| x.apply_signs(W16),
        Psignd => |x| x.apply_signs(W32),
        Phaddw => |x| x.horizontal(LaneOp::Add, W16),
        Phaddd => |x| x.horizontal(LaneOp::Add, W32),
        Phaddsw => |x| x.horizontal(AddSatS, W16),
        Phsubw => |x| x.horizontal(LaneOp::Sub, W16),
        Phsubd => |x| x.horizontal(LaneOp::Sub, W32),
        Phsubsw => |x| x.horizontal(SubSatS, W16),
        Haddps => |x| x.horizontal(Float(FloatOp::Add), W32),
        Haddpd => |x| x.horizontal(Float(FloatOp::Add), W64),
        Hsubps => |x| x.horizontal(Float(FloatOp::Sub), W32),
        Hsubpd => |x| x.horizontal(Float(FloatOp::Sub), W64),
        Addsubps => |x| x.add_and_subtract(W32),
        Addsubpd => |x| x.add_and_subtract(W64),
        Pmaddubsw => |x| {
            x.combine(W128, |a, b| {
                let low = a.lanes(LaneOp::Shl, W16, 8).lanes(ShrU, W16, 8).lanes(
                    LaneOp::Mul,
                    W16,
                    b.lanes(LaneOp::Shl, W16, 8).lanes(ShrS, W16, 8),
                );
                low.lanes(AddSatS, W16, a.lanes(ShrU, W16, 8).lanes(LaneOp::Mul, W16, b.lanes(ShrS, W16, 8)))
            });
        },
        Cmpps => |x| x.compare_lanes(W32),
        Cmppd => |x| x.compare_lanes(W64),
        Ptest => |x| {
            let (a, b) = (x.read(0), x.read(1));
            x.set_flags(|x| {
                let flags = x.with_flag(x.constant(0, W8), Flag::Zero, || (a & b).equals(0));
                x.with_flag(flags, Flag::Carry, || (!a & b).equals(0))
            });
        },
        Sqrtps => |x| x.each_lane(W32, 4, |lane| lane.unary(UnaryOp::FloatSqrt)),
        Sqrtpd => |x| x.each_lane(W64, 2, |lane| lane.unary(UnaryOp::FloatSqrt)),
        Roundps => |x| x.round_lanes(W32),
        Roundpd => |x| x.round_lanes(W64),
        Cvtdq2ps => |x| x.each_lane(W32, 4, |lane| lane.convert(UnaryOp::IntToFloat, W32)),
        Cvtdq2pd => |x| x.each_lane(W32, 2, |lane| lane.convert(UnaryOp::IntToFloat, W64)),
        Cvtps2pd => |x| x.each_lane(W32, 2, |lane| lane.convert(UnaryOp::FloatResize, W64)),
        Cvtpd2ps => |x| x.each_lane(W64, 2, |lane| lane.convert(UnaryOp::FloatResize, W32)),
        Cvttps2dq => |x| x.each_lane(W32, 4, |lane| lane.convert(UnaryOp::FloatToInt, W32)),
        Cvttpd2dq => |x| x.each_lane(W64, 2, |lane| lane.convert(UnaryOp::FloatToInt, W32)),
        Cvtps2dq => |x| x.each_lane(W32, 4, |lane| nearest(lane).convert(UnaryOp::FloatToInt, W32)),
        Cvtpd2dq => |x| x.each_lane(W64, 2, |lane| nearest(lane).convert(UnaryOp::FloatToInt, W32)),
        _ => return None,
    })
}

fn lane_count(lane: Width) -> u32 {
    128 / lane.bits()
}

fn nearest(value: Term<'_>) -> Term<'_> {
    value.unary(UnaryOp::FloatRound(Rounding::Nearest))
}

/// A vector of these lanes, the lowest first, and then zeros.
fn from_lanes<'a>(lanes: impl IntoIterator<Item = Term<'a>>) -> Term<'a> {
    let placed = lanes.into_iter().zip(0..).map(|(lane, at)| lane.placed(at * lane.width().bits(), W128));
    placed.reduce(|low, high| low | high).expect("a vector has lanes")
}

/// The constant vector whose lanes have these values.
fn constant_lanes(lane: Width, value: impl Fn(u32) -> u128) -> u128 {
    (0..lane_count(lane)).fold(0, |vector, at| vector | (value(at) & lane.mask()) << (at * lane.bits()))
}

/// All ones in each lane whose bit is set.
fn lane_mask(lane: Width, bits: u32) -> u128 {
    constant_lanes(lane, |at| u128::from(bits >> at & 1).wrapping_neg())
}

/// The vector whose lanes come from these positions among the lanes of `a` and then of `b`.
fn pick<'a>(a: Term<'a>, b: Term<'a>, lane: Width, position: impl Fn(u32) -> u32) -> Term<'a> {
    let count = lane_count(lane);
    let from = |source: u32| {
        constant_lanes(
            lane,
            |at| if position(at) / count == source { (position(at) % count).into() } else { u128::MAX },
        )
    };
    a.lanes(Shuffle, lane, from(0)) | b.lanes(Shuffle, lane, from(1))
}

/// All ones in each negative lane.
fn negatives(vector: Term<'_>, lane: Width) -> Term<'_> {
    vector.like(0).lanes(GtS, lane, vector)
}

impl<'a> Lifter<'a> {
    /// The immediate that steers the instruction.
    fn control(&self) -> u32 {
        self.raw.immediate8().into()
    }

    /// The rounding mode in MXCSR is taken to be the default.
    fn rounding(&self) -> UnaryOp {
        let modes = [Rounding::Nearest, Rounding::Down, Rounding::Up, Rounding::TowardZero];
        UnaryOp::FloatRound(modes[if self.control() & 4 == 0 { self.control() as usize & 3 } else { 0 }])
    }

    /// How much of the destination anything reads.
    fn wanted_width(&self) -> Width {
        register_operand(self.raw, 0).map_or(W128, |dst| self.live.width(dst).unwrap_or(W32))
    }

    fn scalar_width(&self) -> Width {
        scalar_widths(self.raw).map_or(W64, |(_, source, _)| source)
    }

    fn write_scalar(&mut self, value: Term<'a>) {
        match register_operand(self.raw, 0) {
            Some(dst) => self.merge(dst, value),
            None => self.write(0, value),
        }
    }

    fn scalar_arithmetic(&mut self, op: FloatOp) {
        let (a, b) = (self.read_low(0, self.scalar_width()), self.read_low(1, self.scalar_width()));
        self.write_scalar(a.binary(BinaryOp::Float(op), b));
    }

    fn scalar_unary(&mut self, op: UnaryOp) {
        let Some((_, source, result)) = scalar_widths(self.raw) else { return self.opaque() };
        let value = self.read_low(1, source).convert(op, result);
        self.write_scalar(value);
    }

    fn combine(&mut self, width: Width, result: impl FnOnce(Term<'a>, Term<'a>) -> Term<'a>) {
        let (a, b) = (self.read_low(0, width), self.read_low(1, width));
        self.write(0, result(a, b));
    }

    fn extract(&mut self, lane: Width) {
        let value = self.read(1).field(self.control() % lane_count(lane) * lane.bits(), lane);
        self.write(0, value.resize(self.operand_width(0)));
    }

    fn insert(&mut self, lane: Width) {
        let (old, value) = (self.read(0), self.read_low(1, lane));
        self.write(0, old.with_field(self.control() % lane_count(lane) * lane.bits(), value));
    }

    fn signs(&mut self, lane: Width) {
        let signs = self.read(1).unary(UnaryOp::LaneSigns(lane));
        self.write(0, signs);
    }

    fn permute(&mut self, lane: Width, position: fn(u32, u32) -> u32) {
        let (source, control) = (self.read(1), self.control());
        self.write(0, source.lanes(Shuffle, lane, constant_lanes(lane, |at| position(control, at).into())));
    }

    fn blend(&mut self, lane: Width) {
        let mask = lane_mask(lane, self.control());
        self.combine(W128, |a, b| a & !mask | b & mask);
    }

    fn blend_by_signs(&mut self, lane: Width) {
        let mask = negatives(self.get(XMM0, W128), lane);
        self.combine(W128, |a, b| a & !mask | b & mask);
    }

    /// Doubles the width of the low lanes until they fill the register.
    fn widen(&mut self, mut lane: Width, signed: bool) {
        use Mnemonic::*;
        let doublings = match self.raw.mnemonic() {
            Pmovzxbq | Pmovsxbq => 3,
            Pmovzxbd | Pmovsxbd | Pmovzxwq | Pmovsxwq => 2,
            _ => 1,
        };
        let mut vector = self.read_low(1, W64).resize(W128);
        for _ in 0..doublings {
            vector = vector.lanes(InterleaveLow, lane, if signed { negatives(vector, lane) } else { vector.like(0) });
            lane = lane.doubled().unwrap_or(lane);
        }
        self.write(0, vector);
    }

    fn absolute(&mut self, lane: Width) {
        let a = self.read(1);
        self.write(0, a.lanes(MaxS, lane, a.like(0).lanes(LaneOp::Sub, lane, a)));
    }

    fn apply_signs(&mut self, lane: Width) {
        self.combine(W128, |a, b| (a & b.lanes(GtS, lane, 0)).lanes(LaneOp::Sub, lane, a & negatives(b, lane)));
    }

    fn horizontal(&mut self, op: LaneOp, lane: Width) {
        self.combine(W128, |a, b| pick(a, b, lane, |at| 2 * at).lanes(op, lane, pick(a, b, lane, |at| 2 * at + 1)));
    }

    fn add_and_subtract(&mut self, lane: Width) {
        let odd = lane_mask(lane, 0b1010);
        self.combine(W128, |a, b| {
            a.lanes(Float(FloatOp::Add), lane, b) & odd | a.lanes(Float(FloatOp::Sub), lane, b) & !odd
        });
    }

    fn compare_lanes(&mut self, lane: Width) {
        let (op, is_negated) =
            ([FloatEq, FloatLt, FloatLe, FloatUnordered][self.control() as usize & 3], self.control() & 4 != 0);
        self.combine(W128, |a, b| if is_negated { !a.lanes(op, lane, b) } else { a.lanes(op, lane, b) });
    }

    fn round_lanes(&mut self, lane: Width) {
        let op = self.rounding();
        self.each_lane(lane, lane_count(lane), |lane| lane.unary(op));
    }

    fn each_lane(&mut self, lane: Width, count: u32, convert: impl Fn(Term<'a>) -> Term<'a>) {
        let source = self.read_low(1, if count * lane.bits() == 64 { W64 } else { W128 });
        self.write(0, from_lanes((0..count).map(|at| convert(source.field(at * lane.bits(), lane)))));
    }
}
