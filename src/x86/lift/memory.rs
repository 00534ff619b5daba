//! Atomic operations and string instructions.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::flags::of_result;
use super::{Lifter, Semantics, Term};
use crate::ir::BinaryOp::{AddFlags, SubFlags};
use crate::ir::Width::{self, *};
use crate::ir::{Flag, Intrinsic, StmtKind, Terminator};
use crate::x86::effects::{immediate, register_operand};
use crate::x86::registers::{RAX, RCX, RDI, RSI, Reg};

pub(super) fn is_atomic(raw: &Instruction) -> bool {
    raw.has_lock_prefix() || (raw.mnemonic() == Mnemonic::Xchg && raw.op0_kind() == OpKind::Memory)
}

/// Whether this is `lock or [rsp], 0` or the like, which compilers use for its ordering alone.
fn is_fence(raw: &Instruction) -> bool {
    raw.has_lock_prefix()
        && raw.mnemonic() == Mnemonic::Or
        && raw.memory_base() == Register::RSP
        && immediate(raw, 1) == Some(0)
}

#[inline]
pub(super) fn semantics(raw: &Instruction) -> Option<Semantics> {
    use Mnemonic::*;
    let fence: Semantics = |x| _ = x.intrinsic(Intrinsic::Fence, &[], None);
    Some(match raw.mnemonic() {
        Mfence | Lfence | Sfence => fence,
        Cmpxchg => |x| x.compare_exchange(),
        _ if is_fence(raw) => fence,
        _ if is_atomic(raw) => |x| x.atomic(),
        _ if raw.is_string_instruction() => |x| x.string(),
        _ => return None,
    })
}

impl<'a> Lifter<'a> {
    fn update(&mut self, intrinsic: Intrinsic, args: &[Term<'a>]) -> Term<'a> {
        self.intrinsic(intrinsic, args, Some(args[1].width())).expect("a result was asked for")
    }

    fn atomic(&mut self) {
        use Intrinsic::*;
        use Mnemonic::*;
        let mnemonic = self.raw.mnemonic();
        if matches!(mnemonic, Bts | Btr | Btc) {
            let (index, word) = self.bit_position();
            let (address, bit) = (word.unwrap_or_else(|| self.address()), index.like(1) << index);
            let (intrinsic, operand) = match mnemonic {
                Bts => (AtomicOr, bit),
                Btr => (AtomicAnd, !bit),
                _ => (AtomicXor, bit),
            };
            let old = self.update(intrinsic, &[address, operand]);
            return self.set_carry(|| old.bit(index));
        }
        let value = match mnemonic {
            Inc | Dec => self.constant(1, self.operand_width(0)),
            Not => self.constant(u128::MAX, self.operand_width(0)),
            Add | Sub | And | Or | Xor | Xadd | Xchg => self.read(1),
            _ => return self.opaque(),
        };
        let (intrinsic, operand) = match mnemonic {
            Xchg => (AtomicExchange, value),
            And => (AtomicAnd, value),
            Or => (AtomicOr, value),
            Xor | Not => (AtomicXor, value),
            Sub | Dec => (AtomicAdd, -value),
            _ => (AtomicAdd, value),
        };
        let address = self.address();
        let old = self.update(intrinsic, &[address, operand]);
        let keeping_carry = |x: &Self, flags| x.with_flag(flags, Flag::Carry, || x.flag(Flag::Carry));
        match mnemonic {
            Add | Xadd => self.set_flags(|_| old.binary(AddFlags, value)),
            Sub => self.set_flags(|_| old.binary(SubFlags, value)),
            Inc => self.set_flags(|x| keeping_carry(x, old.binary(AddFlags, value))),
            Dec => self.set_flags(|x| keeping_carry(x, old.binary(SubFlags, value))),
            And => self.set_flags(|_| of_result(old & value)),
            Or => self.set_flags(|_| of_result(old | value)),
            Xor => self.set_flags(|_| of_result(old ^ value)),
            _ => {}
        }
        if matches!(mnemonic, Xadd | Xchg) {
            self.write(1, old);
        }
    }

    /// Only one side is written, so the other keeps its upper half.
    fn compare_exchange(&mut self) {
        let (new, width) = (self.read(1), self.operand_width(0));
        let expected = self.get(RAX, width);
        let old = if self.raw.has_lock_prefix() {
            let address = self.address();
            self.update(Intrinsic::AtomicCompareExchange, &[address, expected, new])
        } else {
            self.read(0)
        };
        let is_equal = expected.equals(old);
        self.set_flags(|_| expected.binary(SubFlags, old));
        let is_upper_half_read = |x: &Self, reg: Reg| width == W32 && x.is_live(reg.whole() - reg.low(W32));
        match register_operand(self.raw, 0) {
            _ if self.raw.has_lock_prefix() => {}
            Some(dst) if is_upper_half_read(self, dst) => {
                let whole = self.get(dst, W64);
                self.set(dst, is_equal.select(new.resize(W64), whole));
            }
            _ => self.write(0, is_equal.select(new, old)),
        }
        if is_upper_half_read(self, RAX) {
            let whole = self.get(RAX, W64);
            self.set(RAX, is_equal.select(whole, old.resize(W64)));
        } else if register_operand(self.raw, 0) != Some(RAX) || self.raw.op0_register() == iced_x86::Register::AH {
            self.put(RAX, old);
        }
    }

    fn string(&mut self) {
        use OpKind::{MemoryESRDI, MemorySegRSI, Register};
        let (raw, width) = (self.raw, self.operand_width(0));
        let repeats = raw.has_rep_prefix() || raw.has_repne_prefix();
        let is_port = matches!(raw.op0_register(), iced_x86::Register::DX)
            || matches!(raw.op1_register(), iced_x86::Register::DX);
        let count = if repeats { self.get(RCX, W64) } else { self.constant(1, W64) };
        let (to, from) = (self.get(RDI, W64), self.get(RSI, W64));
        match (raw.op0_kind(), raw.op1_kind()) {
            _ if is_port || matches!(raw.segment_prefix(), iced_x86::Register::FS | iced_x86::Register::GS) => {
                return self.opaque();
            }
            (MemoryESRDI, MemorySegRSI) if repeats => {
                _ = self.intrinsic(Intrinsic::CopyForward(width), &[to, from, count], None)
            }
            (MemoryESRDI, MemorySegRSI) => {
                let value = self.fetch(from, width);
                self.push(StmtKind::Store { address: to.id, value: value.id });
            }
            (MemoryESRDI, Register) => match self.get(RAX, width) {
                value if repeats => _ = self.intrinsic(Intrinsic::Fill, &[to, value, count], None),
                value => self.push(StmtKind::Store { address: to.id, value: value.id }),
            },
            (Register, MemorySegRSI) if !repeats => {
                let value = self.fetch(from, width);
                self.put(RAX, value);
            }
            (Register | MemorySegRSI, MemoryESRDI) => return self.compare_strings(width, repeats),
            _ => return self.opaque(),
        }
        let bytes = count * u128::from(width.bytes());
        for (reg, start) in [(RDI, to), (RSI, from)] {
            if self.inst.effects.writes.has(reg) {
                self.set(reg, start + bytes);
            }
        }
        if repeats {
            self.set(RCX, count.like(0));
        }
    }

    fn fetch(&mut self, address: Term<'a>, width: Width) -> Term<'a> {
        self.keep(Term::build(self.exprs, |exprs| exprs.load(address.id, width)))
    }

    /// `cmps` and `scas`, which with a prefix become a loop of their own.
    fn compare_strings(&mut self, width: Width, repeats: bool) {
        let is_scan = self.raw.op0_kind() == OpKind::Register;
        let moving = [(RDI, true), (RSI, !is_scan), (RCX, repeats)].into_iter().filter(|&(_, moves)| moves);
        let moving: Vec<_> = moving.map(|(reg, _)| (reg, self.reassignable(self.temporaries, W64))).collect();
        for &(reg, var) in &moving {
            let start = self.get(reg, W64);
            self.assign(var, start);
        }
        let flags = self.reassignable(self.temporaries, W8);
        self.assign(flags, self.flags());
        let (right, count) = (self.var(moving[0].1), self.var(moving[moving.len() - 1].1));
        let body_and_exit = repeats.then(|| (self.add_block(), self.add_block()));
        if let Some((body, exit)) = body_and_exit {
            self.terminate(Terminator::Branch { condition: count.is_nonzero().id, then: body, otherwise: exit });
            self.current = body;
        }
        let a = if is_scan { self.get(RAX, width) } else { self.fetch(self.var(moving[1].1), width) };
        let b = self.fetch(right, width);
        self.assign(flags, a.binary(SubFlags, b));
        for &(reg, var) in &moving {
            self.assign(var, self.var(var).offset(if reg == RCX { -1 } else { width.bytes().into() }));
        }
        if let Some((body, exit)) = body_and_exit {
            let goes_on = count.is_nonzero() & if self.raw.has_repe_prefix() { a.equals(b) } else { !a.equals(b) };
            self.terminate(Terminator::Branch { condition: goes_on.id, then: body, otherwise: exit });
            self.current = exit;
        }
        let flags = self.keep(self.var(flags));
        self.set_flags(|_| flags);
        moving.into_iter().for_each(|(reg, var)| self.set(reg, self.var(var)));
    }
}
