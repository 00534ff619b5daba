//! Which parts of registers an instruction reads and writes.
//!
//! The decoder knows this for whole registers. It is refined here where an instruction touches less.

use iced_x86::{Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess, OpKind, RflagsBits};

use super::registers::{Parts, RAX, RCX, RDI, RDX, RSI, RSP, Reg};
use crate::ir::Flag;
use crate::ir::Width::{self, *};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effects {
    pub reads: Parts,
    /// The parts whose old value is lost. One that is written only sometimes is also among the reads.
    pub writes: Parts,
}

impl Effects {
    /// What is live before the instruction, given what is live after it.
    #[inline]
    pub fn live_before(&self, after: Parts) -> Parts {
        (after - self.writes) | self.reads
    }
}

/// An operation on `xmm` registers in which each bit of the result depends only on the same bit of the operands, so
/// that it needs no more of them than is wanted of its result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bitwise {
    pub dst: Reg,
    pub src: Option<Reg>,
    pub reads_dst: bool,
}

impl Bitwise {
    #[inline]
    pub fn of(raw: &Instruction) -> Option<Bitwise> {
        use Mnemonic::*;
        let reads_dst = match raw.mnemonic() {
            Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu if raw.op1_kind() == OpKind::Register => false,
            Xorps | Xorpd | Pxor if repeats_register(raw) => return None,
            Andps | Andpd | Pand | Andnps | Andnpd | Pandn | Orps | Orpd | Por | Xorps | Xorpd | Pxor => true,
            _ => return None,
        };
        Some(Bitwise { dst: register_operand(raw, 0)?, src: register_operand(raw, 1), reads_dst })
    }

    #[inline]
    pub fn live_before(self, after: Parts) -> Parts {
        let kept = if self.reads_dst { after } else { after - self.dst.whole() };
        self.src.map_or(kept, |src| kept | after.moved(self.dst, src))
    }
}

/// The register that an operand names, if it is a general or an `xmm` one.
#[inline]
pub(super) fn register_operand(raw: &Instruction, operand: u32) -> Option<Reg> {
    if raw.op_kind(operand) == OpKind::Register { Reg::of(raw.op_register(operand)) } else { None }
}

/// Whether the first two operands are one register.
#[inline]
pub(super) fn repeats_register(raw: &Instruction) -> bool {
    raw.op0_kind() == OpKind::Register && raw.op1_kind() == OpKind::Register && raw.op0_register() == raw.op1_register()
}

/// The value of an operand that is an immediate, sign-extended as the instruction extends it.
#[inline]
pub(super) fn immediate(raw: &Instruction, operand: u32) -> Option<i64> {
    use OpKind::*;
    let kind = raw.op_kind(operand);
    let is_immediate = matches!(kind, Immediate8 | Immediate16 | Immediate32 | Immediate64)
        || matches!(kind, Immediate8to16 | Immediate8to32 | Immediate8to64 | Immediate32to64);
    is_immediate.then(|| raw.immediate(operand) as i64)
}

/// Whether an operand is a memory reference of the ordinary kind.
#[inline]
pub(super) fn has_memory_operand(raw: &Instruction) -> bool {
    [raw.op0_kind(), raw.op1_kind(), raw.op2_kind(), raw.op3_kind()].contains(&OpKind::Memory)
}

/// The registers that make up the address of the memory operand.
#[inline]
pub(super) fn address_parts(raw: &Instruction) -> Parts {
    Parts::of(raw.memory_base()) | Parts::of(raw.memory_index())
}

/// For a scalar SSE instruction: the widths that it reads of its first and second operands, and writes of its first.
pub(super) fn scalar_widths(raw: &Instruction) -> Option<(Option<Width>, Width, Width)> {
    use Mnemonic::*;
    Some(match raw.mnemonic() {
        Addss | Subss | Mulss | Divss | Minss | Maxss | Cmpss | Ucomiss | Comiss => (Some(W32), W32, W32),
        Addsd | Subsd | Mulsd | Divsd | Minsd | Maxsd | Cmpsd | Ucomisd | Comisd => (Some(W64), W64, W64),
        Movss | Movd | Sqrtss | Roundss | Cvtsi2ss | Cvtss2si | Cvttss2si => (None, W32, W32),
        Movsd | Movq | Sqrtsd | Roundsd | Cvtsi2sd | Cvtsd2si | Cvttsd2si | Movlps | Movlpd => (None, W64, W64),
        Cvtss2sd => (None, W32, W64),
        Cvtsd2ss => (None, W64, W32),
        Cvtps2pd | Cvtdq2pd | Movddup => (None, W64, W128),
        Unpcklps | Unpcklpd | Movlhps | Punpcklbw | Punpcklwd | Punpckldq | Punpcklqdq => (Some(W64), W64, W128),
        Movhps | Movhpd if raw.op1_kind() == OpKind::Memory => (Some(W64), W64, W128),
        _ => return None,
    })
}

/// Whether a scalar move clears the rest of its destination register.
pub(super) fn clears_upper_lanes(raw: &Instruction) -> bool {
    match raw.mnemonic() {
        Mnemonic::Movss | Mnemonic::Movsd => raw.op1_kind() == OpKind::Memory,
        mnemonic => matches!(mnemonic, Mnemonic::Movd | Mnemonic::Movq),
    }
}

#[inline]
pub(super) fn flag_parts(bits: u32) -> Parts {
    const FLAGS: [(u32, Flag); 6] = [
        (RflagsBits::CF, Flag::Carry),
        (RflagsBits::PF, Flag::Parity),
        (RflagsBits::AF, Flag::Aux),
        (RflagsBits::ZF, Flag::Zero),
        (RflagsBits::SF, Flag::Sign),
        (RflagsBits::OF, Flag::Overflow),
    ];
    Parts::flags(FLAGS.iter().fold(0, |mask, &(bit, flag)| mask | if bits & bit != 0 { flag.mask() } else { 0 }))
}

/// The parts that a write to a decoded register replaces.
#[inline]
fn written(register: iced_x86::Register) -> Parts {
    match Reg::of(register) {
        Some(reg) if register.is_gpr32() => reg.whole(),
        _ => Parts::of(register),
    }
}

pub(super) fn of(raw: &Instruction, factory: &mut InstructionInfoFactory) -> Effects {
    use Mnemonic::*;
    let operand = |index| match raw.op_kind(index) {
        OpKind::Register => Parts::of(raw.op_register(index)),
        OpKind::Memory => address_parts(raw),
        _ => Parts::NONE,
    };
    let is_register = raw.op0_kind() == OpKind::Register;
    let destination = || if is_register { written(raw.op0_register()) } else { Parts::NONE };
    // Nine instructions in ten are of these few kinds, which are quicker to do here than to ask about.
    let (reads, writes) = match raw.mnemonic() {
        Mov | Movzx | Movsx | Movsxd => {
            (operand(1) | if is_register { Parts::NONE } else { operand(0) }, destination())
        }
        Lea => {
            let width = Width::from_bits(8 * raw.op0_register().size() as u32).unwrap_or(W64);
            (address_parts(raw).registers().map(|reg| reg.low(width)).collect(), destination())
        }
        Cmp | Test => (operand(0) | operand(1), Parts::FLAGS),
        Xor | Sub if repeats_register(raw) => (Parts::NONE, destination() | Parts::FLAGS),
        Sbb if repeats_register(raw) => (Parts::flag(Flag::Carry), destination() | Parts::FLAGS),
        Or | And if is_register && overwrites(raw) => (Parts::NONE, destination() | Parts::FLAGS),
        Add | Sub | And | Or | Xor => (operand(0) | operand(1), destination() | Parts::FLAGS),
        Call | Jmp => (operand(0), Parts::NONE),
        Ret | Nop | Endbr64 | Vzeroupper => (Parts::NONE, Parts::NONE),
        Pcmpeqb | Pcmpeqw | Pcmpeqd | Pcmpeqq if repeats_register(raw) => (Parts::NONE, destination()),
        Syscall => {
            let arguments = [RAX, RDI, RSI, RDX, Reg(10), Reg(8), Reg(9)];
            (arguments.into_iter().map(Reg::whole).collect(), RAX.whole() | RCX.whole() | Reg(11).whole())
        }
        _ if raw.is_jcc_short_or_near() => (flag_parts(raw.rflags_read()), Parts::NONE),
        _ => return asked(raw, factory),
    };
    Effects { reads, writes }
}

/// Whether this is `or x, -1` or `and x, 0`, which are short ways to load a constant.
pub(super) fn overwrites(raw: &Instruction) -> bool {
    immediate(raw, 1) == Some(if raw.mnemonic() == Mnemonic::Or { -1 } else { 0 })
}

fn asked(raw: &Instruction, factory: &mut InstructionInfoFactory) -> Effects {
    use Mnemonic::*;
    let (mut reads, mut writes) = (flag_parts(raw.rflags_read()), flag_parts(raw.rflags_modified()));
    for used in factory.info_options(raw, InstructionInfoOptions::NO_MEMORY_USAGE).used_registers() {
        let parts = Parts::of(used.register());
        match used.access() {
            OpAccess::Read | OpAccess::CondRead => reads |= parts,
            OpAccess::Write => writes |= written(used.register()),
            OpAccess::ReadWrite | OpAccess::CondWrite | OpAccess::ReadCondWrite => {
                reads |= parts;
                writes |= written(used.register());
            }
            OpAccess::None | OpAccess::NoMemAccess => {}
        }
    }
    let vector = |index| register_operand(raw, index).filter(|reg| reg.is_vector());
    if Bitwise::of(raw).is_some() {
        reads &= Parts::GENERAL;
    } else if let Some((first, second, result)) = scalar_widths(raw) {
        reads &= Parts::GENERAL | Parts::FLAGS;
        reads |= vector(0).zip(first).map_or(Parts::NONE, |(reg, width)| reg.low(width));
        reads |= vector(1).map_or(Parts::NONE, |reg| reg.low(second));
        if let Some(dst) = vector(0).filter(|_| !clears_upper_lanes(raw)) {
            writes = writes - (dst.whole() - dst.low(result));
        }
    }
    match raw.mnemonic() {
        // A count of zero leaves the flags as they were.
        Shl | Sal | Shr | Sar | Rol | Ror | Rcl | Rcr | Shld | Shrd if immediate(raw, raw.op_count() - 1).is_none() => {
            writes = writes - Parts::FLAGS;
        }
        // A zero source leaves the whole destination as it was, and so does a failed comparison.
        Bsf | Bsr | Cmpxchg => reads |= writes - Parts::FLAGS,
        Movhlps => {
            reads = vector(1).map_or(Parts::NONE, Reg::whole);
            writes = vector(0).map_or(Parts::NONE, |dst| dst.low(W64));
        }
        _ if raw.is_string_instruction() && (raw.has_rep_prefix() || raw.has_repne_prefix()) => {
            writes = writes - Parts::FLAGS
        }
        _ => {}
    }
    Effects { reads: (reads - RSP.whole()) | reads_stack_pointer(raw), writes }
}

/// The stack pointer, if the instruction names it. Its use by a push or a pop does not count.
fn reads_stack_pointer(raw: &Instruction) -> Parts {
    let named = (0..raw.op_count()).filter_map(|index| register_operand(raw, index)).map(Reg::whole).collect::<Parts>();
    (named | address_parts(raw)) & RSP.whole()
}
