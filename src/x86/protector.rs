//! Finds the instructions of the stack protector, so that it can leave the output.
//!
//! A prologue copies a guard into the frame: from `fs:[0x28]` on Linux, and from a variable elsewhere. Microsoft's
//! compilers first mask it with the stack pointer. An epilogue compares that canary, or hands it to a helper.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::Image;
use super::code::{Chore, Code, Inst};
use super::effects::register_operand;
use super::helpers::address_loaded;
use super::registers::{Parts, RCX};

/// How far a comparison or a masking may have been scheduled ahead of the test that it serves.
const WINDOW: usize = 6;

/// Gives each of the protector's instructions its [`Chore`]. The decoder has marked the tests.
pub(super) fn mark(image: &Image, code: &mut Code) {
    let insts = &mut code.insts[..];
    let Some(load) = (0..insts.len()).find_map(|index| guard_load(image, insts, index)) else { return };
    let Some(first_use) = next_use(insts, load) else { return };
    let mask = is_masking(&insts[first_use].raw).then_some(first_use);
    let Some(store) = mask.map_or(Some(first_use), |mask| next_use(insts, mask)) else { return };
    // A variable can be read for other reasons, but then nothing tests the copy.
    let is_test = |inst: &Inst| matches!(inst.chore, Chore::TestsCanary | Chore::ChecksCookie);
    let is_protector = reads_thread_guard(&insts[load].raw)
        || insts.iter().any(is_test)
        || (mask.is_some() && !insts.iter().any(|inst| inst.flow.leaves()));
    if !is_protector || (insts[store].raw.mnemonic(), insts[store].raw.op0_kind()) != (Mnemonic::Mov, OpKind::Memory) {
        return;
    }
    let mut chores = vec![(store, Chore::KeepsCanary)];
    chores.extend(mask.map(|mask| (mask, Chore::MasksCanary)));
    let last_writer = |index: usize, parts: Parts| {
        (index.saturating_sub(WINDOW)..index).rev().find(|&before| insts[before].effects.writes.meets(parts))
    };
    for (index, inst) in insts.iter().enumerate() {
        let reader = match inst.chore {
            Chore::TestsCanary => last_writer(index, Parts::FLAGS),
            Chore::ChecksCookie => Some(index),
            // In a stripped static program the test is not recognised.
            _ => (reads_thread_guard(&inst.raw) && inst.raw.mnemonic() != Mnemonic::Mov).then_some(index),
        };
        let Some(reader) = reader else { continue };
        let mut read = RCX.whole();
        if inst.chore != Chore::ChecksCookie {
            read = insts[reader].effects.reads;
            chores.push((reader, Chore::ComparesCanary));
        }
        let writers = read.registers().filter(|_| mask.is_some()).filter_map(|reg| last_writer(reader, reg.whole()));
        chores.extend(writers.filter(|&at| is_masking(&insts[at].raw)).map(|at| (at, Chore::MasksCanary)));
    }
    // A masked canary has no value in the IR, so no test of it may be left.
    let masks = chores.iter().filter(|(_, chore)| *chore == Chore::MasksCanary).count();
    if mask.is_none() || masks == insts.iter().filter(|inst| is_masking(&inst.raw)).count() {
        chores.into_iter().for_each(|(index, chore)| insts[index].chore = chore);
    }
}

pub(super) fn reads_thread_guard(raw: &Instruction) -> bool {
    raw.segment_prefix() == Register::FS
        && (raw.memory_base(), raw.memory_index(), raw.memory_displacement64())
            == (Register::None, Register::None, 0x28)
}

/// The load of the guard: this instruction, or the one that goes through the address that this one gets.
fn guard_load(image: &Image, insts: &[Inst], index: usize) -> Option<usize> {
    let (raw, guards) = (&insts[index].raw, &image.runtime.guards);
    let is_load = |raw: &Instruction| raw.code() == iced_x86::Code::Mov_r64_rm64 && raw.op1_kind() == OpKind::Memory;
    if guards.is_empty() || raw.memory_base() != Register::RIP {
        return (reads_thread_guard(raw) && is_load(raw)).then_some(index);
    }
    if is_load(raw) && guards.contains(&raw.memory_displacement64()) {
        return Some(index);
    }
    address_loaded(&image.binary, raw).filter(|address| guards.contains(address))?;
    next_use(insts, index).filter(|&next| is_load(&insts[next].raw))
}

fn is_masking(raw: &Instruction) -> bool {
    raw.mnemonic() == Mnemonic::Xor
        && raw.op0_register().is_gpr64()
        && raw.op0_register() != raw.op1_register()
        && matches!(raw.op1_register(), Register::RSP | Register::RBP)
}

/// The next instruction that reads the register that this one writes.
fn next_use(insts: &[Inst], index: usize) -> Option<usize> {
    let holder = register_operand(&insts[index].raw, 0)?;
    let touches = |inst: &Inst| (inst.effects.reads | inst.effects.writes).has(holder);
    (index + 1..insts.len()).find(|&next| touches(&insts[next])).filter(|&next| insts[next].effects.reads.has(holder))
}
