//! What a function takes of the stack beyond its frame, and gives back: variable-length arrays, `alloca`, and realignment.

use super::Lifter;
use super::fields::Fields;
use crate::ir::{BinaryOp, Callee, ExprId, Intrinsic, UnaryOp, VarId, Width};
use crate::recover::findings;
use crate::recover::stack::{Allocation, DYNAMIC, REALIGNED, Role, is_dynamic, is_realigned};
use crate::x86::Reg;
use crate::x86::meaning::Value;

#[derive(Default)]
pub(super) struct Allocations {
    /// The bytes that a loop has stepped down for the next allocation, if there is such a loop.
    stepped: Option<VarId>,
    /// The bytes that each allocation takes besides its own, once one has asked.
    argument_area: Option<i64>,
    /// The mark of each release, with the variable that holds it. In order.
    marks: Vec<(Option<usize>, VarId)>,
}

impl Lifter<'_> {
    pub(super) fn prepare_allocations(&mut self) {
        let steps_down = self.stack.is_frame_allocated
            || self.stack.roles.iter().any(|(_, role)| matches!(role, Role::StepsDown(_)));
        self.slots.realigned =
            is_realigned(self.frame.memory.start).then(|| self.reassignable(self.temporaries, Width::W64));
        self.allocations.stepped = steps_down.then(|| self.reassignable(self.temporaries, Width::W64));
        self.reset_steps();
        let mut marks: Vec<_> = self.stack.releases.iter().map(|release| release.mark).collect();
        marks.sort_unstable();
        marks.dedup();
        self.allocations.marks =
            marks.into_iter().map(|at| (at, self.reassignable(self.temporaries, Width::W64))).collect();
        self.mark_stack(None);
    }

    fn mark(&self, at: Option<usize>) -> Option<VarId> {
        let marks = &self.allocations.marks;
        marks.binary_search_by_key(&at, |&(at, _)| at).ok().map(|found| marks[found].1)
    }

    fn mark_stack(&mut self, at: Option<usize>) {
        if let Some(var) = self.mark(at) {
            let mark = self.intrinsic(Intrinsic::StackSave, &[]);
            self.assign(var, mark);
        }
    }

    /// Marks the stack or frees it, if the current instruction saves or restores its pointer.
    #[inline]
    pub(super) fn mark_or_release(&mut self) {
        let releases = &self.stack.releases;
        self.mark_stack(Some(self.at));
        let found = releases.binary_search_by_key(&self.at, |release| release.at).ok();
        if let Some(mark) = found.and_then(|found| self.mark(releases[found].mark)) {
            self.call_for_effect(Callee::Intrinsic(Intrinsic::StackRestore), &[self.exprs.var(mark)]);
        }
    }

    fn reset_steps(&mut self) {
        if let Some(stepped) = self.allocations.stepped {
            let none = self.exprs.constant(0, Width::W64);
            self.assign(stepped, none);
        }
    }

    /// The bytes stepped down so far, and so many more.
    fn with_steps(&mut self, bytes: ExprId) -> ExprId {
        self.allocations
            .stepped
            .map_or(bytes, |stepped| self.exprs.binary(BinaryOp::Add, bytes, self.exprs.var(stepped)))
    }

    /// `end` is where the stack pointer has its new value, and the block starts so far `below` that.
    fn take_stack(&mut self, size: ExprId, end: u64, below: u64) -> ExprId {
        self.findings.allocations.push(findings::Allocation { instructions: self.inst.address()..end, below });
        self.intrinsic(Intrinsic::Allocate, &[size])
    }

    /// The locals of a realigned frame are cut from a block that is large enough for any alignment.
    pub(super) fn realign(&mut self, align: u8) {
        let Some(var) = self.slots.realigned else { return };
        let (size, slack) = (i64::from(REALIGNED - self.frame.memory.start).max(0), (1i64 << align) - 1);
        let taken = i64::from(REALIGNED - self.stack.sp_after(self.code, self.at));
        let size = (size.max(taken) + 15) & -16;
        let bytes = self.exprs.constant((size + slack) as u128, Width::W64);
        let block = self.take_stack(bytes, self.inst.end(), (size - taken) as u64);
        let end = self.exprs.offset(block, size + slack);
        let aligned = self.exprs.binary_const(BinaryOp::And, end, !slack as u128);
        self.assign(var, aligned);
        self.mark_stack(None);
    }

    pub(super) fn step_down(&mut self, page: Value) {
        let (stack_pointer, page) = (self.get(Reg::STACK_POINTER, Width::W64), self.value(page));
        let (stepped, lowered) = (self.with_steps(page), self.exprs.binary(BinaryOp::Sub, stack_pointer, page));
        self.allocations.stepped.into_iter().for_each(|var| self.assign(var, stepped));
        self.set(Reg::STACK_POINTER, lowered);
    }

    /// An upper bound on the room for outgoing arguments that gcc keeps at the stack pointer, as it does for Windows.
    /// An allocation starts above that room, and so ends as far past the old stack pointer.
    fn find_argument_area(&self) -> i64 {
        // A frame that is allocated goes on into what was taken for it before.
        if self.stack.is_frame_allocated {
            let sp = self.stack.sp(self.at);
            return i64::from(if is_realigned(sp) { REALIGNED - sp } else { -sp }.max(0));
        }
        let has_home_space = self.image.convention.home_space > 0;
        let offsets = self.code.insts.iter().enumerate().flat_map(|(at, inst)| {
            let writes = inst.meaning().writes.iter().filter(|write| write.reg != Reg::STACK_POINTER);
            let is_kept = move |value| writes.clone().any(|write| write.value == value);
            let accesses = has_home_space && !inst.effects().written.has(Reg::STACK_POINTER);
            self.stack.addresses(at).iter().filter(move |address| accesses || is_kept(address.value))
        });
        let dynamic = offsets.map(|address| address.offset).filter(|&offset| is_dynamic(offset));
        // The address may also be worked out in two steps, from a copy of the stack pointer.
        let added = self.code.insts.iter().enumerate().filter_map(|(at, copy)| {
            let &[write] = &copy.meaning().writes[..] else { return None };
            copy.meaning()
                .register(write.value)
                .filter(|&source| source == Reg::STACK_POINTER && is_dynamic(self.stack.sp(at)))?;
            u16::try_from(self.code.added_next(at, write.reg)?).ok().map(i64::from)
        });
        // The 15 that is added to round an address up is already in the size.
        let distances = dynamic.map(|offset| i64::from(offset - DYNAMIC)).chain(added);
        distances
            .fold(0, |most, distance| most.max(if distance & 15 == 15 { distance - 15 } else { (distance + 15) & -16 }))
    }

    /// Lifts an instruction that takes more of the stack. An instruction that aligns the address is lifted as usual.
    pub(super) fn allocate(
        &mut self,
        Allocation { dst, size, is_negated, align, extra, commit, copies, spills }: Allocation,
    ) {
        let size = self.value(size);
        let size = if is_negated { self.exprs.unary(UnaryOp::Neg, size) } else { size };
        let size = self.with_steps(size);
        let size = self.materialize(size);
        let room = self.allocations.argument_area.unwrap_or_else(|| self.find_argument_area());
        self.allocations.argument_area = Some(room);
        self.reset_steps();
        if let Some(stepped) = self.allocations.stepped.filter(|_| self.stack.is_frame_allocated) {
            self.assign(stepped, size);
            if commit == self.at
                && matches!(self.stack.role(self.at + 1), Some(Role::Allocates(next)) if next.dst == dst)
            {
                return;
            }
        }
        let slack = i64::from(extra) + if align > 4 { (1i64 << align.min(30)) - 1 } else { 0 };
        let bytes = self.exprs.offset(size, slack + room);
        let block = self.take_stack(bytes, self.code.insts[commit].end(), 0);
        let block = self.exprs.offset(block, slack);
        self.set(dst, block);
        let end = self.exprs.binary(BinaryOp::Add, block, size);
        (copies & self.live.registers()).iter().for_each(|reg| self.set(reg, end));
        spills.into_iter().flatten().for_each(|slot| self.store_slot(slot, end));
    }
}
