//! The part of the transfer function that recognises allocations and the realignment of a frame.

use super::transfer::{STACK_ALIGNMENT, Tracker};

use super::allocation::Commit;
use super::offsets::{DYNAMIC, REALIGNED, displaced, is_dynamic, is_realigned};
use super::results::{Allocation, Role, Spills};
use super::state::SP;
use crate::ir::{BinaryOp, Callee, Intrinsic, Width};
use crate::recover::code::Inst;
use crate::recover::slice::Operand;
use crate::x86::meaning::{Op, Value};
use crate::x86::{Idiom, RETURN_ADDRESS_SIZE, Reg, RegSet, StackStep};

impl Tracker<'_> {
    /// Recognises a subtraction from the stack pointer, or from a register that is then moved to it.
    pub(super) fn allocation(&mut self) -> Option<Role> {
        let (inst, meaning, state) = (self.inst, self.inst.meaning(), &self.state);
        let &[write] = &meaning.writes[..] else { return None };
        let commit = self.context.commits.get(&self.at).copied();
        let Commit { at: commit, align, extra } =
            if write.reg == SP { Commit { at: self.at, align: 0, extra: 0 } } else { commit? };
        let Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), base, size) = meaning[write.value] else { return None };
        let base = meaning.register(base).filter(|_| meaning.width(base) == Width::W64 && !meaning.has_effect())?;
        let is_negated = op == BinaryOp::Add;
        let bytes = if is_negated { Some((inst.constant(size)? as i64).wrapping_neg()) } else { self.size(size) };
        let is_late = is_dynamic(state.sp())
            || (self.context.has_fixed_allocations
                && state.has_frame
                && !state.is_probing
                && state.known.has(Reg::FRAME_POINTER));
        // One slot is padding for pushed arguments.
        let is_allocation = bytes.is_none_or(|bytes| {
            if write.reg == SP { bytes > 8 && is_late && !self.makes_room_for_arguments() } else { bytes > 0 }
        });
        let is_step = inst.idiom == Idiom::PageStep && self.context.has_page_steps;
        let is_from_stack = state.holds_sp(base) || (base == write.reg && meaning.flags.is_some());
        if !(is_step || (is_allocation && is_from_stack)) {
            return None;
        }
        let copies = if write.reg == SP { RegSet::NONE } else { state.copies - RegSet::of(write.reg) };
        let spills = if write.reg == SP { Spills::default() } else { state.spills };
        // A size that is loaded from the frame is read from memory.
        let loads = matches!(meaning[size], Op::Load(_));
        self.escape_registers(inst.effects().read - if loads { RegSet::NONE } else { RegSet::of(base) }, true);
        self.allocates = true;
        self.state.forget(copies | RegSet::of(write.reg));
        self.state.copies -= RegSet::of(write.reg);
        if write.reg == SP {
            self.state.move_sp(DYNAMIC);
        }
        let allocation = Allocation { dst: write.reg, size, is_negated, align, extra, commit, copies, spills };
        Some(if is_step { Role::StepsDown(size) } else { Role::Allocates(allocation) })
    }

    /// Whether what the current instruction takes off the stack pointer is filled for a call, or given back, in its block.
    fn makes_room_for_arguments(&self) -> bool {
        let (code, mut is_before_call) = (self.context.code, true);
        let rest = &code.insts[self.at + 1..code.range_of(self.inst.block).end];
        let shows_arguments = |inst: &Inst| {
            let (meaning, effects) = (inst.meaning(), inst.effects());
            is_before_call &= !inst.flow.is_call();
            let is_copy =
                || meaning.calls.iter().any(|call| matches!(call.callee, Callee::Intrinsic(Intrinsic::CopyForward(_))));
            match meaning.write_to(SP).map(|write| meaning[write.value]) {
                Some(Op::Binary(BinaryOp::Add, _, by)) => {
                    effects.stack_step.is_none()
                        && meaning.flags.is_some()
                        && inst.constant(by).is_some_and(|by| by as i64 > 16)
                }
                Some(_) => false,
                None => is_before_call && effects.has_effect && (is_copy() || effects.read.has(SP)),
            }
        };
        !self.context.image.convention.positional
            && rest.iter().filter(|inst| !inst.only_touches_stack()).any(shows_arguments)
    }

    /// Whether the stack pointer takes a difference that was worked out too far away to be seen as an allocation.
    pub(super) fn commits_unseen_allocation(&self, to: Value) -> bool {
        let (slicer, operand) = (&self.context.slicer, Operand { at: self.at, value: to });
        let definitions = || slicer.definitions(operand, slicer.private_location(operand)?);
        let is_difference =
            |&source: &Operand| matches!(slicer.op(source), Op::Binary(BinaryOp::Sub | BinaryOp::And, ..));
        self.context.commits.values().all(|commit| commit.at != self.at)
            && self.inst.meaning().register(to).is_some_and(|reg| reg != SP)
            && definitions().is_some_and(|sources| sources.iter().any(is_difference))
    }

    /// The alignment of the stack pointer, and the pushes with which gcc then keeps its way back to the arguments.
    pub(super) fn realignment(&mut self) -> Option<Role> {
        let (inst, meaning, sp) = (self.inst, self.inst.meaning(), self.state.sp());
        if let Op::Binary(BinaryOp::And, _, mask) = meaning[meaning.write_to(SP)?.value] {
            let mask = inst.constant(mask).map(|mask| mask as i64).filter(|_| sp > REALIGNED / 2)?;
            if mask >= (-STACK_ALIGNMENT).into() || mask.wrapping_neg().count_ones() != 1 {
                return None;
            }
            // What was taken before the alignment is reached from the new stack pointer too.
            let taken = if self.state.has_frame { -(i64::from(sp) & mask) } else { 0 };
            self.state.move_sp(displaced(REALIGNED, -taken)?);
            self.state.is_aligned = true;
            (self.state.has_frame, self.uses.realigned_ceiling) = (false, Some(REALIGNED));
            return Some(Role::Realigns(mask.trailing_zeros().min(30) as u8));
        }
        let Some(StackStep::Push(pushed)) =
            inst.effects().stack_step.filter(|_| is_realigned(sp) && !self.state.has_frame)
        else {
            return None;
        };
        self.uses.realigned_ceiling = Some(sp - 8);
        let offset = |value| meaning.register(value).and_then(|reg| self.state.offset(reg));
        let is_return_address = |address| match meaning[address] {
            Op::Binary(BinaryOp::Add, base, by) => {
                offset(base).zip(inst.constant(by)).is_some_and(|(base, by)| displaced(base, by as i64) == Some(0))
            }
            _ => false,
        };
        match meaning[pushed] {
            _ if offset(pushed) == Some(RETURN_ADDRESS_SIZE) => self.state.argument_pointer = Some(sp - 8),
            Op::Load(address) if is_return_address(address) => {}
            _ => return None,
        }
        self.state.point(SP, sp - 8);
        Some(Role::KeepsLink)
    }
}
