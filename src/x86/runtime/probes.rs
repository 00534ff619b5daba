//! Stack probes, with which a large frame touches each of its pages in turn.

use std::ops::DerefMut;

use iced_x86::{Mnemonic, OpKind, Register};

use crate::binary::Binary;
use crate::ir::{Intrinsic, Width};
use crate::x86::decode::{Decoder, Idiom, Instruction};
use crate::x86::effects::StackStep;
use crate::x86::meaning::{Control, Field, Meaning, Op};
use crate::x86::registers::{R10, R11, RAX, RSP, RegSet};
use crate::x86::semantics::build;

/// No stack probe has more instructions.
const MAX_PROBE_LENGTH: usize = 32;
const PAGE: u64 = 0x1000;

/// Whether the code at an address takes a size in `rax`, steps by pages, and changes no more than `r10` and `r11`.
pub(super) fn is_probe(binary: &Binary, entry: u64) -> bool {
    let mut free = RegSet::NONE.with(&[R10, R11, RSP]);
    let (mut takes_size, mut steps_by_page, mut reach) = (false, false, entry);
    for inst in Decoder::at(binary, entry).take(MAX_PROBE_LENGTH) {
        let effects = inst.effects();
        match (inst.meaning().control, inst.target()) {
            (Control::Return, _) => return takes_size && steps_by_page && reach <= inst.address(),
            (Control::Branch(_) | Control::Jump(_), Some(target)) if target >= entry => reach = reach.max(target),
            (Control::Next, _) if matches!(effects.stack_step, Some(StackStep::Push(_))) => free |= effects.read,
            (Control::Next, _) if (effects.written - free).is_empty() && !changes_memory(&inst) => {
                takes_size |= effects.use_def.uses.width(RAX) == Some(Width::W64);
                steps_by_page |= inst.immediate_operand(1).unwrap_or(inst.displacement as i64).unsigned_abs() == PAGE;
                if effects.written.has(RAX) && !takes_size {
                    return false;
                }
            }
            _ => return false,
        }
    }
    false
}

/// Whether an instruction does more to memory than to keep a register on the stack or to touch a page.
fn changes_memory(inst: &Instruction) -> bool {
    let is_harmless = matches!(inst.raw().mnemonic(), Mnemonic::Or | Mnemonic::Mov)
        && (inst.immediate_operand(1) == Some(0) || inst.raw().memory_base() == Register::RSP);
    inst.raw().op0_kind() == OpKind::Memory && inst.meaning().has_effect() && !is_harmless
}

fn lowers_by_page(inst: &Instruction) -> bool {
    inst.raw().mnemonic() == Mnemonic::Sub
        && inst.raw().op0_register() == Register::RSP
        && inst.immediate_operand(1) == Some(PAGE as i64)
}

/// Recognises `1: sub rsp, 0x1000; or [rsp], 0; cmp rsp, r11; jne 1b`, which is `mov rsp, r11`.
pub(super) fn recognize_loop(run: &mut [impl DerefMut<Target = Instruction>]) {
    let [before @ .., step, touch, compare, branch] = run else { return };
    let is_loop = branch.displacement == step.address()
        && lowers_by_page(step)
        && (touch.raw().memory_base(), touch.displacement, touch.immediate_operand(1)) == (Register::RSP, 0, Some(0))
        && (compare.raw().mnemonic(), compare.raw().op0_register()) == (Mnemonic::Cmp, Register::RSP)
        && branch.raw().mnemonic() == Mnemonic::Jne;
    let Some(end) = compare.register_operand(1).filter(|_| is_loop) else { return };
    // With a test before it, the loop leads to an allocation whose size is not fixed.
    if matches!(before, [.., test, skip] if compares_stack_pointer(test) && skip.raw().mnemonic() == Mnemonic::Je) {
        return step.idiom = Idiom::PageStep;
    }
    let moves = build(step.raw(), |x| x.set(RSP, x.get(end, Width::W64)));
    step.replace(moves, Idiom::ProbeLoop);
    touch.replace(Meaning::default(), Idiom::None);
    branch.replace(Meaning::default(), Idiom::None);
}

fn compares_stack_pointer(inst: &Instruction) -> bool {
    inst.raw().mnemonic() == Mnemonic::Cmp && (0..2).any(|operand| inst.register_operand(operand) == Some(RSP))
}

/// Recognises `cmp rbx, rsp; jge 2f; 1: xor [rsp], 0; sub rsp, 0x1000; ...; 2:`, with which clang touches the pages of an
/// allocation. The stack pointer is set after it, so it is a jump over the loop.
pub(super) fn recognize_skip(binary: &Binary, run: &mut [impl DerefMut<Target = Instruction>]) {
    let [.., compare, branch] = run else { return };
    if !compares_stack_pointer(compare) || !matches!(branch.raw().mnemonic(), Mnemonic::Jge | Mnemonic::Jae) {
        return;
    }
    let exit = branch.displacement;
    let body = Decoder::at(binary, branch.end()).take(MAX_PROBE_LENGTH).take_while(|inst| inst.address() < exit);
    let body: Vec<_> = body.filter(|inst| !inst.is_padding()).collect();
    let is_touch = |inst: &Instruction| {
        (inst.raw().mnemonic(), inst.raw().memory_base(), inst.immediate_operand(1))
            == (Mnemonic::Xor, Register::RSP, Some(0))
    };
    let [touch, step, tests @ .., back] = &body[..] else { return };
    let is_loop = is_touch(touch)
        && lowers_by_page(step)
        && tests.iter().all(compares_stack_pointer)
        && back.target().is_some_and(|target| target <= touch.address());
    if is_loop {
        compare.replace(Meaning::default(), Idiom::None);
        let jump = build(branch.raw(), |x| x.control(Control::Jump(x.node(Op::Field(Field::Relative), Width::W64).id)));
        branch.replace(jump, Idiom::None);
    }
}

/// Recognises a step of the loop with which gcc leads an `alloca` down through whole pages.
#[inline]
pub(super) fn recognize_page_step(run: &mut [impl DerefMut<Target = Instruction>]) {
    if let [.., step, touch] = run
        && touch.displacement == PAGE - 8
        && touch.only_touches_stack()
        && lowers_by_page(step)
    {
        step.idiom = Idiom::PageStep;
    }
}

impl Instruction {
    /// Whether it is `or [rsp + n], 0`, which makes the system map a page, and with `lock` is a fence.
    #[inline]
    pub(crate) fn only_touches_stack(&self) -> bool {
        let raw = self.raw();
        raw.mnemonic() == Mnemonic::Or && raw.memory_base() == Register::RSP && self.immediate_operand(1) == Some(0)
    }

    /// Takes the access out of an instruction that only touches the stack. Nothing may read its flags.
    pub(crate) fn drop_touch(&mut self) {
        let meaning = build(self.raw(), |x| {
            if x.raw.has_lock_prefix() {
                x.intrinsic(Intrinsic::Fence, &[]);
            }
        });
        self.replace(meaning, Idiom::None);
    }
}
