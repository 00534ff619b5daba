//! Finds the instructions of the stack protector, so that it can leave the output.
//!
//! A prologue copies a guard into the frame: from `fs:[0x28]` on Linux, and from a variable elsewhere. Microsoft's
//! compilers first mask it with the stack pointer. An epilogue compares that canary, or hands it to a helper. The stack
//! is taken not to be smashed, so the canary is what it was.

use std::ops::{Deref, DerefMut};

use iced_x86::{Code, ConditionCode, Mnemonic, OpKind, Register};

use super::Runtime;
use crate::binary::Binary;
use crate::ir::Width::{W8, W64};
use crate::x86::decode::{Decoder, Idiom, Instruction};
use crate::x86::meaning::{Control, Meaning, Op};
use crate::x86::registers::{RCX, RegSet, RegUnits};
use crate::x86::semantics::build;

#[inline]
fn reads_thread_guard(inst: &Instruction) -> bool {
    let raw = inst.raw();
    inst.displacement == 0x28
        && (raw.segment_prefix(), raw.memory_base(), raw.memory_index())
            == (Register::FS, Register::None, Register::None)
}

/// Recognises the `sub` or `xor` that takes the thread's guard off the canary.
#[inline]
pub(super) fn recognize_comparison(inst: &mut Instruction) {
    if reads_thread_guard(inst) && matches!(inst.raw().code(), Code::Sub_r64_rm64 | Code::Xor_r64_rm64) {
        inst.replace(build(inst.raw(), |x| x.write_logical(x.constant(0, W64))), Idiom::None);
    }
}

/// Recognises a branch that has the report of a smashed stack on one side, and makes it go the other way.
pub(super) fn recognize_branch(runtime: &Runtime, binary: &Binary, branch: &mut Instruction) -> bool {
    let meaning = match branch.raw().condition_code() {
        _ if runtime.smash_handlers.is_empty() || !branch.raw().is_jcc_short_or_near() => return false,
        ConditionCode::ne if reports_smashed_stack(runtime, binary, branch.displacement) => Meaning::default(),
        ConditionCode::e if reports_smashed_stack(runtime, binary, branch.end()) => {
            build(branch.raw(), |x| x.control(Control::Jump(x.read(0).id)))
        }
        _ => return false,
    };
    branch.replace(meaning, Idiom::CanaryBranch);
    true
}

fn reports_smashed_stack(runtime: &Runtime, binary: &Binary, address: u64) -> bool {
    // The opcodes spare nearly every branch a second decoding. On Windows a `sub` may first make the home space.
    let call = match binary.bytes_at(address) {
        [0xe8, ..] | [0xff, 0x15, ..] | [0x67, 0xe8, ..] => address,
        [0x48, 0x83, 0xec, 0x20, 0xe8, ..] => address + 4,
        _ => return false,
    };
    let callee = runtime.stubs.destination(binary, &Decoder::at(binary, call).decode());
    callee.is_some_and(|callee| runtime.smash_handlers.contains(&callee))
}

/// Whether a nameless function starts as the check of a security cookie does.
pub(super) fn starts_cookie_check(runtime: &Runtime, binary: &Binary, first: &Instruction) -> bool {
    let raw = first.raw();
    (raw.mnemonic(), raw.op0_register(), raw.memory_base()) == (Mnemonic::Cmp, Register::RCX, Register::RIP)
        && runtime.guards.contains(&first.displacement)
        && binary.symbol_at(first.address()).is_none()
}

/// Gives each of the protector's instructions its [`Idiom`]. The tests have theirs already.
pub(super) fn mark(
    runtime: &Runtime,
    binary: &Binary,
    insts: &mut [impl DerefMut<Target = Instruction>],
    returns: bool,
) {
    let Some(load) = (0..insts.len()).find_map(|index| guard_load(runtime, binary, insts, index)) else { return };
    let Some(first_use) = next_use(insts, load) else { return };
    let mask = is_masking(&insts[first_use]).then_some(first_use);
    let Some(store) = mask.map_or(Some(first_use), |mask| next_use(insts, mask)) else { return };
    // A variable can be read for other reasons, but then nothing tests the copy.
    let is_test = |inst: &Instruction| matches!(inst.idiom, Idiom::CanaryBranch | Idiom::CookieCheck);
    let is_protector =
        reads_thread_guard(&insts[load]) || insts.iter().any(|inst| is_test(inst)) || (mask.is_some() && !returns);
    if !is_protector
        || insts[store].raw().code() != Code::Mov_rm64_r64
        || insts[store].raw().op0_kind() != OpKind::Memory
    {
        return;
    }
    let mut idioms = vec![(load, Idiom::CanaryLoad), (store, Idiom::CanaryStore)];
    idioms.extend(mask.map(|mask| (mask, Idiom::CanaryMask)));
    let last_writer = |index: usize, units: RegUnits| {
        let mut since_last_test = (0..index).rev().take_while(|&before| !is_test(&insts[before]));
        since_last_test.find(|&before| insts[before].effects().use_def.defs.meets(units))
    };
    for (index, inst) in insts.iter().enumerate() {
        let reader = match inst.idiom {
            Idiom::CanaryBranch => last_writer(index, RegUnits::FLAGS),
            Idiom::CookieCheck => Some(index),
            // In a stripped static program the test is not recognised.
            _ => (reads_thread_guard(inst) && inst.raw().mnemonic() != Mnemonic::Mov).then_some(index),
        };
        let Some(reader) = reader else { continue };
        let mut read = RegSet::of(RCX);
        if inst.idiom != Idiom::CookieCheck {
            read = insts[reader].effects().read;
            idioms.push((reader, Idiom::CanaryCompare));
        }
        let writers = read.iter().filter(|_| mask.is_some()).filter_map(|reg| last_writer(reader, reg.whole()));
        idioms.extend(writers.filter(|&at| is_masking(&insts[at])).map(|at| (at, Idiom::CanaryMask)));
    }
    // A masked canary has no value in the IR, so no test of it may be left.
    let masks = idioms.iter().filter(|(_, idiom)| *idiom == Idiom::CanaryMask).count();
    if mask.is_some() && masks != insts.iter().filter(|inst| is_masking(inst)).count() {
        return;
    }
    for (index, idiom) in idioms {
        let inst = &mut *insts[index];
        inst.idiom = idiom;
        if idiom == Idiom::CanaryMask {
            let undefined =
                build(inst.raw(), |x| x.write_with_flags(x.node(Op::Undefined, W64), x.node(Op::Undefined, W8)));
            inst.replace(undefined, idiom);
        }
    }
}

/// The load of the guard: this instruction, or the one that goes through the address that this one gets.
fn guard_load(
    runtime: &Runtime,
    binary: &Binary,
    insts: &[impl Deref<Target = Instruction>],
    index: usize,
) -> Option<usize> {
    let (inst, guards) = (&*insts[index], &runtime.guards);
    let is_load =
        |inst: &Instruction| inst.raw().code() == Code::Mov_r64_rm64 && inst.raw().op1_kind() == OpKind::Memory;
    if guards.is_empty() || inst.raw().memory_base() != Register::RIP {
        return (reads_thread_guard(inst) && is_load(inst)).then_some(index);
    }
    let address = match inst.raw().code() {
        Code::Mov_r64_rm64 if guards.contains(&inst.displacement) => return Some(index),
        Code::Mov_r64_rm64 => binary.fixed_pointer_at(inst.displacement)?.target,
        Code::Lea_r64_m => inst.displacement,
        _ => return None,
    };
    guards.contains(&address).then(|| next_use(insts, index).filter(|&next| is_load(&insts[next])))?
}

fn is_masking(inst: &Instruction) -> bool {
    let raw = inst.raw();
    raw.mnemonic() == Mnemonic::Xor
        && raw.op0_register().is_gpr64()
        && raw.op0_register() != raw.op1_register()
        && matches!(raw.op1_register(), Register::RSP | Register::RBP)
}

/// The next instruction that reads the register that this one writes.
fn next_use(insts: &[impl Deref<Target = Instruction>], index: usize) -> Option<usize> {
    let holder = insts[index].register_operand(0)?;
    let touches = |&next: &usize| (insts[next].effects().read | insts[next].effects().written).has(holder);
    (index + 1..insts.len()).find(touches).filter(|&next| insts[next].effects().read.has(holder))
}
