//! The x87. Its registers are named from the top of its stack, and a push or a pop moves all of them along.
//!
//! Arithmetic is at full precision and rounds to nearest, as the control word has it at entry. Of the status word only
//! the condition bits are kept, and only by the instructions that are there to set them.

use iced_x86::{MemorySize, Mnemonic, OpKind};

use super::builder::Builder;
use super::packed::by_mode;
use super::term::Term;
use crate::ir::OperationKind as K;
use crate::ir::UnaryOp::{
    Bitcast, Cond, FloatAbs, FloatNeg, FloatResize, FloatSqrt, FloatToInt, FloatWiden, IntToFloat,
};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Class, Condition, Flag, FloatOp};
use crate::x86::registers::{Reg, X87_CONDITION};

const ONE: u128 = 0x3fff_8000_0000_0000_0000;
/// The condition bits C0, C1, C2 and C3.
const C: [u128; 4] = [0x100, 0x200, 0x400, 0x4000];

pub(super) fn describe(x: &Builder) -> Option<()> {
    transfers(x).or_else(|| arithmetic(x)).or_else(|| tests(x)).or_else(|| named(x)).or_else(|| environment(x))?;
    x.shift_stack();
    Some(())
}

fn st<'a>(x: &Builder<'a>, number: u8) -> Term<'a> {
    x.get(Reg::st(number), W80)
}

/// Writes the register that the instruction's push makes the top.
fn push<'a>(x: &Builder<'a>, value: Term<'a>) {
    x.set(Reg::st(7), value);
}

fn register(x: &Builder, operand: u32) -> Option<Reg> {
    (x.raw.op_kind(operand) == OpKind::Register).then(|| Reg::st(x.raw.op_register(operand).number() as u8))
}

fn memory_width(x: &Builder) -> Width {
    if x.raw.memory_size() == MemorySize::Float80 { W80 } else { x.width(0) }
}

/// The last operand, as an 80-bit float.
fn source<'a>(x: &Builder<'a>) -> Term<'a> {
    if let Some(reg) = register(x, x.raw.op_count() - 1) {
        return x.get(reg, W80);
    }
    let loaded = x.load(x.address(), memory_width(x));
    match x.raw.memory_size() {
        MemorySize::Float80 => loaded,
        // Only a load quiets a NaN before the larger of two is chosen.
        MemorySize::Float32 | MemorySize::Float64 if x.raw.mnemonic() == Mnemonic::Fld => {
            loaded.convert(FloatResize, W80)
        }
        MemorySize::Float32 | MemorySize::Float64 => loaded.convert(FloatWiden, W80),
        _ => loaded.extend(true, loaded.width().max(W32)).convert(IntToFloat, W80),
    }
}

/// Stores a whole number. One that does not fit becomes the most negative.
fn store_integer<'a>(x: &Builder<'a>, value: Term<'a>) {
    let whole = value.convert(FloatToInt, x.width(0).max(W32));
    let narrow = whole.resize(x.width(0));
    x.write(0, if x.width(0) == W16 { narrow.extend(true, W32).equals(whole).select(narrow, 0x8000) } else { whole });
}

fn transfers(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let constant = |pattern| push(x, x.constant(pattern, W80));
    let move_if = |condition, holds: bool| {
        let (test, moved, kept) = (x.flags().unary(Cond(condition)), source(x), st(x, 0));
        x.set(Reg::st(0), if holds { test.select(moved, kept) } else { test.select(kept, moved) })
    };
    match x.raw.mnemonic() {
        Fld | Fild => push(x, source(x)),
        Fldz => constant(0),
        Fld1 => constant(ONE),
        Fldpi => constant(0x4000_c90f_daa2_2168_c235),
        Fldl2t => constant(0x4000_d49a_784b_cd1b_8afe),
        Fldl2e => constant(0x3fff_b8aa_3b29_5c17_f0bc),
        Fldlg2 => constant(0x3ffd_9a20_9a84_fbcf_f799),
        Fldln2 => constant(0x3ffe_b172_17f7_d1cf_79ac),
        Fst | Fstp => match (register(x, 0), memory_width(x)) {
            (Some(reg), _) if reg == Reg::st(0) => {}
            (Some(reg), _) => x.set(reg, st(x, 0)),
            (None, W80) => x.write(0, st(x, 0)),
            (None, width) => x.write(0, st(x, 0).convert(FloatResize, width)),
        },
        Fist | Fistp => store_integer(x, by_mode(x, st(x, 0))),
        Fisttp => store_integer(x, st(x, 0)),
        Fxch => {
            x.set(Reg::st(0), source(x));
            x.set(register(x, 1)?, st(x, 0));
        }
        Ffreep if register(x, 0) == Some(Reg::st(0)) => {}
        Fnop => {}
        mnemonic @ (Fcmovb | Fcmovnb) => move_if(Condition::Is(Flag::Carry), mnemonic == Fcmovb),
        mnemonic @ (Fcmove | Fcmovne) => move_if(Condition::Is(Flag::Zero), mnemonic == Fcmove),
        mnemonic @ (Fcmovbe | Fcmovnbe) => move_if(Condition::BelowOrEqual, mnemonic == Fcmovbe),
        mnemonic @ (Fcmovu | Fcmovnu) => move_if(Condition::Is(Flag::Parity), mnemonic == Fcmovu),
        _ => return None,
    }
    Some(())
}

fn arithmetic(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let binary = |op, is_reversed: bool| {
        let dst = register(x, 0).unwrap_or(Reg::st(0));
        let (own, other) = (x.get(dst, W80), source(x));
        let (a, b) = if is_reversed { (other, own) } else { (own, other) };
        x.set(dst, a.binary(BinaryOp::Float(op), b))
    };
    let unary = |op| x.set(Reg::st(0), st(x, 0).unary(op));
    match x.raw.mnemonic() {
        Fadd | Faddp | Fiadd => binary(FloatOp::Add, false),
        Fmul | Fmulp | Fimul => binary(FloatOp::Mul, false),
        Fsub | Fsubp | Fisub => binary(FloatOp::Sub, false),
        Fsubr | Fsubrp | Fisubr => binary(FloatOp::Sub, true),
        Fdiv | Fdivp | Fidiv => binary(FloatOp::Div, false),
        Fdivr | Fdivrp | Fidivr => binary(FloatOp::Div, true),
        Fchs => unary(FloatNeg),
        Fabs => unary(FloatAbs),
        Fsqrt => unary(FloatSqrt),
        Frndint => x.set(Reg::st(0), by_mode(x, st(x, 0))),
        _ => return None,
    }
    Some(())
}

fn tests<'a>(x: &Builder<'a>) -> Option<()> {
    use Mnemonic::*;
    let compare = |other: Term<'a>| {
        let flags = x.compare_floats(st(x, 0), other);
        let bit = |flag, bit: u128| flags.flag(flag).placed(bit.ilog2(), W16);
        x.set(X87_CONDITION, bit(Flag::Carry, C[0]) | bit(Flag::Parity, C[2]) | bit(Flag::Zero, C[3]))
    };
    match x.raw.mnemonic() {
        Fcomi | Fcomip | Fucomi | Fucomip => x.set_flags(x.compare_floats(st(x, 0), source(x))),
        Fcom | Fcomp | Fucom | Fucomp | Ficom | Ficomp => compare(source(x)),
        Fcompp | Fucompp => compare(st(x, 1)),
        Ftst => compare(x.constant(0, W80)),
        Fxam => x.set(X87_CONDITION, classify(x, st(x, 0))),
        _ => return None,
    }
    Some(())
}

/// The condition bits that tell zero, a denormal, an unsupported encoding, a normal number, infinity and NaN apart.
fn classify<'a>(x: &Builder<'a>, value: Term<'a>) -> Term<'a> {
    let (bits, code) = (value.convert(Bitcast, W128), |code| x.constant(code, W16));
    let (significand, top) = (bits.resize(W64), bits.field(64, W16));
    let small = significand.equals(0).select(code(C[3]), C[3] | C[2]);
    let large = (significand << 1).equals(0).select(code(C[2] | C[0]), C[0]);
    let other = significand.is_negative().select((top & 0x7fff).equals(0x7fff).select(large, C[2]), 0);
    (top & 0x7fff).equals(0).select(small, other) & (C[0] | C[2] | C[3]) | top.is_negative().placed(C[1].ilog2(), W16)
}

fn named(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let (one, two) = (|kind| x.apply(kind, &[st(x, 0)]), |kind| x.apply(kind, &[st(x, 0), st(x, 1)]));
    let set = |number, value| x.set(Reg::st(number), value);
    let remainder = |value, status| {
        set(0, two(value));
        x.set(X87_CONDITION, two(status));
    };
    match x.raw.mnemonic() {
        Fprem => remainder(K::Fprem, K::FpremStatus),
        Fprem1 => remainder(K::Fprem1, K::Fprem1Status),
        Fscale => set(0, two(K::Fscale)),
        Fpatan => set(1, two(K::Fpatan)),
        Fyl2x => set(1, two(K::Fyl2x)),
        Fyl2xp1 => set(1, two(K::Fyl2xp1)),
        F2xm1 => set(0, one(K::F2xm1)),
        Fxtract => {
            set(0, one(K::FxtractExponent));
            push(x, one(K::FxtractSignificand));
        }
        Fsin => trigonometric(x, one(K::Fsin), None),
        Fcos => trigonometric(x, one(K::Fcos), None),
        Fsincos => trigonometric(x, one(K::FsincosSin), Some(one(K::FsincosCos))),
        Fptan => {
            let tangent = one(K::Fptan);
            trigonometric(x, tangent, Some(tangent.binary(BinaryOp::FloatUnordered, tangent).select(tangent, ONE)))
        }
        _ => return None,
    }
    Some(())
}

/// C2 tells of an operand out of range. Nothing is pushed then, which no meaning can say.
fn trigonometric<'a>(x: &Builder<'a>, result: Term<'a>, pushed: Option<Term<'a>>) {
    let size = st(x, 0).unary(FloatAbs);
    let (limit, infinity) = (size.like(0x403e_8000_0000_0000_0000), size.like(0x7fff_8000_0000_0000_0000));
    let is_too_large = limit.binary(BinaryOp::FloatLe, size) & size.binary(BinaryOp::FloatLt, infinity);
    x.set(Reg::st(0), result);
    x.set(X87_CONDITION, is_too_large.placed(C[2].ilog2(), W16));
    if let Some(pushed) = pushed {
        push(x, pushed);
        x.leave_result_undefined();
    }
}

fn environment(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let read = |kind| {
        x.run(kind, &[]);
        x.result(Class::Int, W16)
    };
    match x.raw.mnemonic() {
        Fnstcw => x.write(0, read(K::Fnstcw)),
        Fldcw => x.run(K::Fldcw, &[x.read(0)]),
        Fnstsw => x.write(0, read(K::Fnstsw) & !C.iter().sum::<u128>() | x.get(X87_CONDITION, W16)),
        Fnstenv if x.raw.memory_size() == MemorySize::FpuEnv28 => x.run(K::Fnstenv, &[x.address()]),
        Fldenv if x.raw.memory_size() == MemorySize::FpuEnv28 => x.run(K::Fldenv, &[x.address()]),
        Fnclex => x.run(K::Fnclex, &[]),
        Fninit => x.run(K::Fninit, &[]),
        Wait => x.run(K::Fwait, &[]),
        _ => return None,
    }
    Some(())
}
