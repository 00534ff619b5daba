//! The part of the transfer function that recognises allocations and the realignment of a frame.

use super::transfer::{STACK_ALIGNMENT, Tracker};

use super::allocation::Commit;
use super::offsets::{DYNAMIC, REALIGNED, displaced, is_dynamic};
use super::results::{Allocation, Role, Spills};
use super::state::{Link, SP};
use crate::ir::{BinaryOp, Width};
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
                && (state.has_frame || self.is_addressed_after_prologue())
                && !state.is_probing
                && state.known.has(Reg::FRAME_POINTER));
        // One slot is padding for pushed arguments.
        let is_allocation = bytes.is_none_or(|bytes| {
            if write.reg == SP { bytes > 8 && is_late && !self.makes_room_for_arguments(bytes) } else { bytes > 0 }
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
            self.rebase();
        }
        let allocation = Allocation { dst: write.reg, size, is_negated, align, extra, commit, copies, spills };
        Some(if is_step { Role::StepsDown(size) } else { Role::Allocates(allocation) })
    }

    /// Whether the block is past that of the prologue, and goes on to take an address from the new stack pointer.
    fn is_addressed_after_prologue(&self) -> bool {
        let (code, block) = (self.context.code, self.context.code.range_of(self.inst.block));
        let next = code.insts[self.at + 1..block.end].iter().map(|inst| inst.effects()).find(|it| it.read.has(SP));
        next.is_some_and(|next| !next.has_effect && !next.written.has(SP))
            && !code.insts[block.start..self.at].iter().any(|inst| inst.effects().written.has(Reg::FRAME_POINTER))
    }

    /// Counts from [`DYNAMIC`] anew, and gives up what was addressed from the old base.
    pub(super) fn rebase(&mut self) {
        self.state.link.take_if(|link| is_dynamic(link.slot)).inspect(|link| self.escape(link.offset, true));
        let (reads, at) = (&self.context.reads, self.at);
        self.escape_registers(
            self.state.dynamic().iter().filter(|reg| reads.is_read_after(at, reg.whole())).collect(),
            true,
        );
        self.state.forget(self.state.dynamic());
        self.state.move_sp(DYNAMIC);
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
        let write = meaning.write_to(SP)?;
        let mask = match meaning[write.value] {
            Op::Binary(BinaryOp::And, source, mask) if meaning.register(source) == Some(SP) => inst.constant(mask),
            // To clear the low part of the register aligns it too.
            Op::ZERO if !write.clears && write.low == 0 => Some(!(meaning.width(write.value).mask() as u64)),
            _ => None,
        };
        if let Some(mask) = mask {
            let mask = Some(mask as i64).filter(|_| sp > REALIGNED / 2)?;
            if mask >= (-STACK_ALIGNMENT).into() || mask.wrapping_neg().count_ones() != 1 {
                return None;
            }
            // What was taken before the alignment is reached from the new stack pointer too.
            let taken = if self.state.has_frame { -(i64::from(sp) & mask) } else { 0 };
            self.state.move_sp(displaced(REALIGNED, -taken)?);
            (self.state.is_aligned, self.state.was_aligned) = (true, true);
            (self.state.has_frame, self.uses.realigned_ceiling) = (false, Some(REALIGNED));
            return Some(Role::Realigns(mask.trailing_zeros().min(30) as u8));
        }
        let Some(StackStep::Push(pushed)) =
            inst.effects().stack_step.filter(|_| self.state.is_aligned && !self.state.has_frame)
        else {
            return None;
        };
        let offset = |value| meaning.register(value).and_then(|reg| self.state.offset(reg));
        let is_return_address = |address| match meaning[address] {
            Op::Binary(BinaryOp::Add, base, by) => {
                offset(base).zip(inst.constant(by)).is_some_and(|(base, by)| displaced(base, by as i64) == Some(0))
            }
            _ => false,
        };
        let copies_return_address = matches!(meaning[pushed], Op::Load(address) if is_return_address(address));
        // Only that copy shows that the saved registers are still to come.
        if !(copies_return_address || self.state.has_copied_return_address) {
            return None;
        }
        self.uses.realigned_ceiling = Some(sp - 8);
        match offset(pushed) {
            Some(offset @ RETURN_ADDRESS_SIZE) => self.state.link = Some(Link { slot: sp - 8, offset }),
            _ if copies_return_address => self.state.has_copied_return_address = true,
            _ => return None,
        }
        self.state.point(SP, sp - 8);
        Some(Role::KeepsLink)
    }
}
