//! The instructions with which compilers take a variable amount of stack, or touch a large one page by page.

use iced_x86::{Instruction, Mnemonic, Register};

use super::code::{Flow, Inst};
use super::effects::{immediate, register_operand};
use super::registers::{RSP, Reg};

/// How far apart the instructions of one sequence may have been scheduled.
const WINDOW: usize = 12;

/// An instruction that takes more of the stack, and leaves the address in its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Allocation {
    /// The address is aligned to `1 << align`.
    pub align: u8,
    /// How many instructions later the stack pointer takes that address.
    pub commit: u8,
    /// The [`Reg::bit`]s of the registers that hold the old stack pointer, and so the end of the new block.
    pub copies: u16,
}

/// Recognises `sub rsp, size`, and the same done in another register that is then moved to the stack pointer.
///
/// `copies` are the registers that equal the stack pointer. `is_late` says that the frame proper has been built.
pub(super) fn recognize(insts: &[Inst], index: usize, copies: u32, is_late: bool) -> Option<Allocation> {
    let raw = &insts[index].raw;
    let dst = register_operand(raw, 0).filter(|_| raw.op0_register().is_gpr64())?;
    let is_stack_pointer = |reg: Reg| (copies | RSP.bit()) & reg.bit() != 0;
    let size = match raw.mnemonic() {
        Mnemonic::Sub => subtrahend(insts, index),
        Mnemonic::Add => Some(immediate(raw, 1)?.wrapping_neg()),
        Mnemonic::Lea if is_stack_pointer(Reg::of(raw.memory_base())?) && raw.memory_index() == Register::None => {
            Some((raw.memory_displacement64() as i64).wrapping_neg())
        }
        _ => return None,
    };
    let alignment = |raw: &Instruction| {
        let mask =
            immediate(raw, 1).filter(|_| raw.mnemonic() == Mnemonic::And && register_operand(raw, 0) == Some(dst));
        mask.filter(|&mask| mask < 0).map(|mask| mask.trailing_zeros() as u8)
    };
    let copies = (copies & !dst.bit()) as u16;
    if dst == RSP {
        // Eight bytes are padding for pushed arguments.
        return size.is_none_or(|size| size > 8 && is_late).then_some(Allocation { align: 0, commit: 0, copies: 0 });
    }
    if size.is_some_and(|size| size <= 0) {
        return None;
    }
    let mut align = 0;
    for (distance, later) in insts[index + 1..].iter().take(WINDOW).enumerate() {
        if later.raw.mnemonic() == Mnemonic::Mov
            && [0, 1].map(|at| register_operand(&later.raw, at)) == [Some(RSP), Some(dst)]
        {
            return Some(Allocation { align, commit: distance as u8 + 1, copies });
        }
        if later.effects.writes.has(dst) {
            align = alignment(&later.raw)?;
        }
    }
    None
}

/// The constant that a `sub` takes off. After a call to a stack probe, it is in the register that the probe was given.
pub(super) fn subtrahend(insts: &[Inst], index: usize) -> Option<i64> {
    let raw = &insts[index].raw;
    immediate(raw, 1).or_else(|| {
        let reg = register_operand(raw, 1).filter(|_| register_operand(raw, 0) == Some(RSP))?;
        constant_in(&insts[..index], reg).filter(|&size| size > 0)
    })
}

/// The number that the last of these instructions leave in a register.
pub(super) fn constant_in(insts: &[Inst], mut reg: Reg) -> Option<i64> {
    for inst in insts.iter().rev().take(WINDOW).take_while(|inst| inst.flow == Flow::Next) {
        match (inst.raw.mnemonic(), register_operand(&inst.raw, 1)) {
            _ if !inst.effects.writes.has(reg) => {}
            (Mnemonic::Mov, Some(source)) => reg = source,
            (Mnemonic::Mov, None) => return immediate(&inst.raw, 1),
            _ => return None,
        }
    }
    None
}

/// Whether this is `or [rsp + n], 0`, which only makes the system map a page.
pub(super) fn is_probe(raw: &Instruction) -> bool {
    raw.mnemonic() == Mnemonic::Or && raw.memory_base() == Register::RSP && immediate(raw, 1) == Some(0)
}

/// Whether these start with a step of the loop that leads an `alloca` down through whole pages.
pub(super) fn is_page_step(insts: &[Inst]) -> bool {
    matches!(insts, [step, probe, ..] if step.raw.mnemonic() == Mnemonic::Sub
        && register_operand(&step.raw, 0) == Some(RSP)
        && is_probe(&probe.raw)
        && (immediate(&step.raw, 1), probe.raw.memory_displacement64()) == (Some(0x1000), 0xff8))
}
