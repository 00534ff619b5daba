//! Atomic operations and string instructions.

use iced_x86::{Mnemonic, OpKind, Register};

use super::bits::bit_position;
use super::builder::Builder;
use super::integer::sum_with_carry;
use super::opaque;
use super::term::Term;
use crate::ir::BinaryOp::{AddFlags, SubFlags};
use crate::ir::Width::*;
use crate::ir::{Class, Flag, Intrinsic};
use crate::x86::meaning::Control;
use crate::x86::registers::{RAX, RBX, RCX, RDI, RDX, RSI};

pub(super) fn describe(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    match x.raw.mnemonic() {
        Mfence | Lfence | Sfence => x.intrinsic(Intrinsic::Fence, &[]),
        Cmpxchg => compare_exchange(x),
        Cmpxchg8b | Cmpxchg16b => compare_exchange_pair(x),
        Adc | Sbb if x.raw.has_lock_prefix() => atomic_with_carry(x),
        Xchg if x.is_memory(0) => atomic(x),
        Bts | Btr | Btc if x.raw.has_lock_prefix() => atomic_bit(x),
        Add | Sub | And | Or | Xor | Xadd | Inc | Dec | Not | Neg if x.raw.has_lock_prefix() => atomic(x),
        _ if x.raw.has_lock_prefix() => opaque::describe(x),
        _ if x.raw.is_string_instruction() => string(x)?,
        _ => return None,
    }
    Some(())
}

/// Runs an atomic read-modify-write, and gives the old value.
fn update<'a>(x: &Builder<'a>, intrinsic: Intrinsic, args: &[Term<'a>]) -> Term<'a> {
    x.intrinsic(intrinsic, args);
    x.result(Class::Int, args[1].width())
}

fn atomic_bit(x: &Builder) {
    let (index, address) = bit_position(x);
    let bit = index.like(1) << index;
    let (intrinsic, operand) = match x.raw.mnemonic() {
        Mnemonic::Bts => (Intrinsic::AtomicOr, bit),
        Mnemonic::Btr => (Intrinsic::AtomicAnd, !bit),
        _ => (Intrinsic::AtomicXor, bit),
    };
    let old = update(x, intrinsic, &[address.expect("a locked operand is in memory"), operand]);
    x.set_flag(Flag::Carry, old.bit(index));
}

fn atomic(x: &Builder) {
    use Intrinsic::*;
    use Mnemonic::*;
    let mnemonic = x.raw.mnemonic();
    let value = match mnemonic {
        Inc | Dec => x.constant(1, x.width(0)),
        Not => x.constant(u128::MAX, x.width(0)),
        Neg => x.constant(0, x.width(0)),
        _ => x.read(1),
    };
    let (intrinsic, operand) = match mnemonic {
        Xchg => (AtomicExchange, value),
        And => (AtomicAnd, value),
        Or => (AtomicOr, value),
        Xor | Not => (AtomicXor, value),
        Sub | Dec => (AtomicAdd, -value),
        Neg => (AtomicSubtractFrom, value),
        _ => (AtomicAdd, value),
    };
    let old = update(x, intrinsic, &[x.address(), operand]);
    match mnemonic {
        Add | Xadd => x.set_flags(old.binary(AddFlags, value)),
        Sub => x.set_flags(old.binary(SubFlags, value)),
        Neg => x.set_flags(value.binary(SubFlags, old)),
        Inc => x.set_flags(old.binary(AddFlags, value).with(Flag::Carry, x.carry())),
        Dec => x.set_flags(old.binary(SubFlags, value).with(Flag::Carry, x.carry())),
        And => x.set_flags((old & value).flags()),
        Or => x.set_flags((old | value).flags()),
        Xor => x.set_flags((old ^ value).flags()),
        _ => {}
    }
    if matches!(mnemonic, Xadd | Xchg) {
        x.write(1, old);
    }
}

fn atomic_with_carry(x: &Builder) {
    let (value, subtracts) = (x.read(1), x.raw.mnemonic() == Mnemonic::Sbb);
    let amount = value + x.carry().resize(value.width());
    let old = update(x, Intrinsic::AtomicAdd, &[x.address(), if subtracts { -amount } else { amount }]);
    x.set_flags(sum_with_carry(x, old, value, subtracts).1);
}

/// `cmpxchg8b` and `cmpxchg16b`, whose operands are pairs of registers. Where they succeed no register is written.
fn compare_exchange_pair(x: &Builder) {
    let (width, half) = (x.width(0), if x.width(0) == W64 { W32 } else { W64 });
    let pair = |high, low| x.get(high, half).placed(half.bits(), width) | x.get(low, half).resize(width);
    let (expected, new, is_locked) = (pair(RDX, RAX), pair(RCX, RBX), x.raw.has_lock_prefix());
    let old =
        if is_locked { update(x, Intrinsic::AtomicCompareExchange, &[x.address(), expected, new]) } else { x.read(0) };
    let is_equal = expected.equals(old);
    if !is_locked {
        x.write(0, is_equal.select(new, old));
    }
    for (reg, part) in [(RAX, old.resize(half)), (RDX, old.field(half.bits(), half))] {
        x.set(reg, if half == W32 { is_equal.select(x.get(reg, W64), part.resize(W64)) } else { part });
    }
    x.set_flag(Flag::Zero, is_equal);
}

/// Only one side is written, so at 32 bits the other keeps its upper half.
fn compare_exchange(x: &Builder) {
    let (new, expected) = (x.read(1), x.get(RAX, x.width(0)));
    let is_locked = x.raw.has_lock_prefix();
    let old =
        if is_locked { update(x, Intrinsic::AtomicCompareExchange, &[x.address(), expected, new]) } else { x.read(0) };
    let (is_equal, has_upper_half) = (expected.equals(old), x.width(0) == W32);
    x.set_flags(expected.binary(SubFlags, old));
    x.put(RAX, if has_upper_half { is_equal.select(x.get(RAX, W64), old.resize(W64)) } else { old });
    if has_upper_half && !x.is_memory(0) {
        x.write(0, is_equal.select(new.resize(W64), x.read_low(0, W64)));
    } else if !is_locked {
        x.write(0, is_equal.select(new, old));
    }
}

fn string(x: &Builder) -> Option<()> {
    use OpKind::{MemoryESRDI, MemorySegRSI};
    let (raw, width) = (x.raw, x.width(0));
    let is_port = [raw.op0_register(), raw.op1_register()].contains(&Register::DX);
    if is_port || matches!(raw.segment_prefix(), Register::FS | Register::GS) {
        return None;
    }
    let repeats = raw.has_rep_prefix() || raw.has_repne_prefix();
    let (count, kinds) = (x.get(RCX, W64), [raw.op0_kind(), raw.op1_kind()]);
    let (to, from, step) = (x.get(RDI, W64), x.get(RSI, W64), u128::from(width.bytes()));
    let mut bytes = x.constant(step, W64);
    match kinds {
        [MemoryESRDI, MemorySegRSI | OpKind::Register] if repeats => {
            match kinds[1] {
                MemorySegRSI => x.intrinsic(Intrinsic::CopyForward(width), &[to, from, count]),
                _ => x.intrinsic(Intrinsic::Fill, &[to, x.get(RAX, width), count]),
            }
            x.set(RCX, count.like(0));
            bytes = count * step;
        }
        [MemoryESRDI, MemorySegRSI] => x.store(to, x.load(from, width)),
        [MemoryESRDI, OpKind::Register] => x.store(to, x.get(RAX, width)),
        [OpKind::Register, MemorySegRSI] if !repeats => x.put(RAX, x.load(from, width)),
        [OpKind::Register | MemorySegRSI, MemoryESRDI] => {
            let enters = count.is_nonzero().id;
            let a = if kinds[0] == MemorySegRSI { x.load(from, width) } else { x.get(RAX, width) };
            let b = x.load(to, width);
            x.set_flags(a.binary(SubFlags, b));
            if repeats {
                let goes_on = if raw.has_repe_prefix() { a.equals(b) } else { !a.equals(b) };
                x.set(RCX, count - 1);
                x.control(Control::Repeat { enters, again: ((count - 1).is_nonzero() & goes_on).id });
            }
        }
        _ => return None,
    }
    for (kind, reg, start) in [(MemoryESRDI, RDI, to), (MemorySegRSI, RSI, from)] {
        if kinds.contains(&kind) {
            x.set(reg, start + bytes);
        }
    }
    Some(())
}
