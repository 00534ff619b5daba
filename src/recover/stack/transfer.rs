//! The transfer function of the stack analysis: an abstract interpretation of each instruction's meaning.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::allocation::{Commit, commits};
use super::offsets::{displaced, is_above, is_dynamic, is_realigned};
use super::results::{Access, Escape, FrameAddress, FrameUses, Role, Stack};
use super::state::{SP, State};
use crate::ir::{BinaryOp, BlockId, Callee, Intrinsic, Width};
use crate::recover::code::{Code, Flow, Inst};
use crate::recover::image::Image;
use crate::recover::liveness::OwnReads;
use crate::recover::slice::{Operand, Origin, Slicer};
use crate::x86::meaning::{Control, Field, Op, Value};
use crate::x86::{Idiom, RETURN_ADDRESS_SIZE, Reg, RegSet, RegUnits, StackStep};

/// The alignment of the stack pointer at a call.
pub(super) const STACK_ALIGNMENT: i32 = 16;
const PAGE: i32 = 0x1000;

/// What stays the same while a function is analysed.
pub(super) struct Context<'a> {
    pub image: &'a Image<'a>,
    pub code: &'a Code,
    pub slicer: Slicer<'a>,
    pub reads: OwnReads<'a>,
    pub commits: FxHashMap<usize, Commit>,
    /// Whether to lower the stack pointer by a constant, once the frame is built, is an allocation.
    pub has_fixed_allocations: bool,
    pub has_page_steps: bool,
    computed_call_returns_twice: OnceCell<bool>,
}

impl<'a> Context<'a> {
    pub fn new(image: &'a Image, code: &'a Code) -> Context<'a> {
        let (slicer, reads) = (Slicer::new(image, code), OwnReads::new(code, image.convention));
        let commits = commits(code, &slicer);
        Context {
            image,
            code,
            slicer,
            reads,
            commits,
            has_fixed_allocations: false,
            has_page_steps: false,
            computed_call_returns_twice: OnceCell::new(),
        }
    }

    /// Whether a call may be to `setjmp` or its like. The large code model calls every function through a register.
    pub fn may_return_twice(&self, call: &Inst) -> bool {
        let others = || self.code.insts.iter().filter(|inst| !inst.flow.is_call()).map(|inst| &**inst);
        match call.flow {
            Flow::Call { target: Some(callee), .. } => self.image.returns_twice(callee),
            Flow::Call { tail: false, .. } => {
                *self.computed_call_returns_twice.get_or_init(|| self.image.mentions_returning_twice(others()))
            }
            _ => false,
        }
    }

    pub fn with_fixed_allocations(&mut self) -> &Self {
        self.has_fixed_allocations = true;
        self.has_page_steps = self.code.insts.iter().any(|inst| inst.idiom == Idiom::PageStep);
        self
    }
}

/// What is known of a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Abstract {
    Unknown,
    /// The address at an offset, worked out from this register.
    Frame(i32, Reg),
    /// The same plus an index, before the displacement is added.
    Indexed(i32, Value),
}

pub(super) struct Tracker<'a> {
    pub context: &'a Context<'a>,
    pub state: State,
    pub stack: Stack,
    pub uses: FrameUses,
    /// Whether the stack pointer takes a value that is not fixed.
    pub allocates: bool,
    /// The instruction at hand, and what is known of its values.
    pub at: usize,
    pub inst: &'a Inst,
    pub values: Vec<Abstract>,
    /// The register that its copy leaves at a known offset.
    pub advanced: Option<(Reg, i32)>,
}

impl<'a> Tracker<'a> {
    pub fn new(context: &'a Context) -> Tracker<'a> {
        let (stack, uses, inst) = (Stack::default(), FrameUses::default(), &context.code.insts[0]);
        Tracker {
            context,
            state: State::at_entry(),
            stack,
            uses,
            allocates: false,
            at: 0,
            inst,
            values: Vec::new(),
            advanced: None,
        }
    }

    /// Drops what has been recorded.
    pub fn clear(&mut self) {
        self.stack.points.clear();
        self.stack.addresses.clear();
        self.stack.roles.clear();
        self.stack.exits.clear();
        self.stack.handovers.clear();
        self.stack.entry_reads.clear();
        self.stack.untouched_at_calls.clear();
        self.uses.accesses.clear();
        self.uses.escapes.clear();
        self.uses.outgoing.clear();
        self.uses.bounds.clear();
        self.uses.dynamic_link = None;
    }

    /// Runs a block. An error is the address at which the stack pointer is lost.
    pub fn block(&mut self, block: BlockId, entry: &State) -> Result<(), u64> {
        self.state.clone_from(entry);
        self.state.from = block;
        for at in self.context.code.range_of(block) {
            let inst = &self.context.code.insts[at];
            let (read, written) = (inst.effects().read, inst.effects().written);
            self.stack.points.push((self.state.sp(), self.stack.addresses.len() as u32));
            let unusual = (read & self.state.untouched) - self.context.image.convention.argument_set;
            if !unusual.is_empty() {
                self.stack.entry_reads.push((at, unusual));
            }
            let is_involved = read.meets(self.state.known | self.state.copies)
                || written.has(SP)
                || matches!(inst.flow, Flow::Call { .. } | Flow::Computed)
                || self.context.commits.contains_key(&at);
            if is_involved {
                (self.at, self.inst) = (at, inst);
                self.instruction().ok_or(inst.address())?;
            } else {
                self.state.forget(written);
                self.state.copies -= written;
            }
            self.state.untouched -= written;
        }
        self.stack.exits.push(self.state.sp());
        Ok(())
    }

    fn instruction(&mut self) -> Option<()> {
        let (inst, meaning) = (self.inst, self.inst.meaning());
        if let Some(role) = self.allocation().or_else(|| self.realignment()) {
            self.stack.roles.push((self.at, role));
            return Some(());
        }
        self.values.clear();
        for (value, op) in meaning.ops() {
            let known = self.evaluate(value, op)?;
            self.values.push(known);
            if let Abstract::Frame(offset, _) = known {
                self.stack.addresses.push(FrameAddress { value, offset, index: None, bias: 0 });
            }
        }
        meaning.control.operands().for_each(|operand| self.escape_value(operand, false));
        let mut copies = self.state.copies - inst.effects().written;
        self.state.forget(inst.effects().written);
        for write in meaning.writes.iter().filter(|write| write.reg != SP) {
            match self.values[write.value.index()] {
                Abstract::Frame(offset, _) if is_dynamic(offset) && !self.state.is_pushed(offset) => {}
                Abstract::Frame(offset, _) if RegSet::GENERAL.has(write.reg) => self.state.point(write.reg, offset),
                // The rest of a copy that a loop began.
                Abstract::Indexed(..) if self.state.bases.has(write.reg) && !is_dynamic(self.state.sp()) => {
                    self.escape_as_copies(|this| this.escape_value(write.value, false))
                }
                _ => self.escape_value(write.value, false),
            }
            // Tuned for Atom, compilers move with `lea`.
            let moved = match meaning[write.value] {
                Op::Binary(BinaryOp::Add, base, by) if inst.constant(by) == Some(0) => base,
                _ => write.value,
            };
            let source = meaning.register(moved).filter(|_| meaning.width(write.value) == Width::W64);
            if source.is_some_and(|source| self.state.holds_sp(source)) {
                let base = RegSet::of(if self.state.is_aligned { Reg::BASE_POINTER } else { Reg::FRAME_POINTER });
                copies |= (RegSet::of(write.reg) & RegSet::GENERAL) - RegSet::of(Reg::FRAME_POINTER) - base;
            }
        }
        self.state.copies = copies;
        if let Some((reg, end)) = self.advanced.take() {
            self.state.point(reg, end);
            self.state.bases |= RegSet::of(reg);
        }
        if let Some(write) = meaning.write_to(SP) {
            self.move_stack_pointer(write.value)?;
        }
        if matches!(inst.flow, Flow::Call { .. } | Flow::Computed) {
            self.call();
        }
        Some(())
    }

    fn evaluate(&mut self, value: Value, op: Op) -> Option<Abstract> {
        let (inst, meaning) = (self.inst, self.inst.meaning());
        let known = |value: Value| self.values[value.index()];
        match op {
            Op::Register(reg, low) if let Some(offset) = self.state.offset(reg) => {
                let repeats = matches!(meaning.control, Control::Repeat { .. });
                if low == 0 && meaning.width(value) == Width::W64 && !repeats {
                    return Some(Abstract::Frame(offset, reg));
                }
                self.escape(offset, true);
            }
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::And), a, b)
                if let Abstract::Frame(offset, base) = known(a)
                    && let Some(moved) = self.moved(op, offset, b) =>
            {
                return Some(Abstract::Frame(moved, base));
            }
            Op::Binary(BinaryOp::Add, a, b) if let Abstract::Frame(offset, _) = known(a) => {
                self.escape_value(b, false);
                return Some(Abstract::Indexed(offset, b));
            }
            // Unoptimized code adds the frame pointer last, to an index that has the argument's offset in it.
            Op::Binary(BinaryOp::Add, a, b)
                if let (Abstract::Unknown, Abstract::Frame(offset, Reg::FRAME_POINTER)) = (known(a), known(b))
                    && offset + self.bias(value, offset, a) >= RETURN_ADDRESS_SIZE =>
            {
                self.index(value, offset, offset, a)
            }
            Op::Binary(BinaryOp::Add, a, b)
                if let (Abstract::Indexed(base, index), Op::Field(Field::Displacement)) = (known(a), meaning[b])
                    && let Some(offset) = displaced(base, inst.field(Field::Displacement) as i64) =>
            {
                self.index(value, base, offset, index)
            }
            Op::Binary(BinaryOp::SubFlags | BinaryOp::AddFlags, a, b) => self.compare([a, b])?,
            Op::Load(address) if let Abstract::Frame(offset, base) = known(address) => {
                if let Some(saved) = self.loaded_link(offset, meaning.width(value)) {
                    return Some(Abstract::Frame(saved, base));
                }
                self.reloads_stack_pointer(offset, base);
                self.access(offset, meaning.width(value), None);
            }
            Op::Store(address, stored) => self.store(address, stored),
            Op::Call(call) | Op::Apply(call) => {
                let call = &meaning.calls[usize::from(call)];
                let is_copy = matches!(call.callee, Callee::Intrinsic(Intrinsic::CopyForward(_)));
                call.args.iter().skip(is_copy.into()).for_each(|&(arg, _)| self.escape_value(arg, true));
                if let Callee::Intrinsic(Intrinsic::CopyForward(width)) = call.callee {
                    self.copy([0, 1, 2].map(|arg| call.args[arg].0), width);
                }
            }
            // What is rounded to an alignment is no end of a loop, and is about to be used.
            _ => op
                .operands()
                .for_each(|operand| self.escape_value(operand, matches!(op, Op::Binary(BinaryOp::And, ..)))),
        }
        Some(Abstract::Unknown)
    }

    /// Notes a value that is the address at `offset` plus an index. Without its displacement, that is at `base`.
    fn index(&mut self, value: Value, base: i32, offset: i32, index: Value) {
        let (meaning, first) = (self.inst.meaning(), self.uses.escapes.len());
        let is_loaded = !meaning.has_effect() && meaning.ops().any(|(_, op)| op == Op::Load(value));
        let holder = meaning.writes.iter().find(|write| write.value == value).map(|write| write.reg);
        let bias = self.bias(value, offset, index);
        let is_copy = self.copies_in_loop(base, value);
        self.escape(offset + bias, true);
        if let Some(escape) = self.uses.escapes.get_mut(first) {
            *escape = Escape { is_indexed: true, is_loaded, is_kept: holder.is_some(), ..*escape };
            escape.is_copy |= is_copy && !is_dynamic(offset);
        }
        self.stack.addresses.push(FrameAddress { value, offset, index: Some(index), bias });
    }

    /// The constant that other instructions add to an indexed address: the next, or else the one that made an index which
    /// this one turns into the address.
    fn bias(&self, address: Value, offset: i32, index: Value) -> i32 {
        let (Context { code, slicer, .. }, meaning) = (self.context, self.inst.meaning());
        let holder = meaning.writes.iter().find(|write| write.value == address).map(|write| write.reg);
        let Some(holder) = holder.filter(|_| !is_dynamic(offset)) else { return 0 };
        let added_before = || {
            matches!(meaning[address], Op::Binary(BinaryOp::Add, first, _) if first == index).then_some(())?;
            let index = Operand { at: self.at, value: index };
            let [sum] = slicer.definitions(index, slicer.private_location(index)?)?[..].try_into().ok()?;
            let Op::Binary(BinaryOp::Add, _, by) = slicer.op(sum) else { return None };
            code.insts[sum.at].constant(by).map(|by| by as i64)
        };
        let added = code.added_next(self.at, holder).or_else(added_before);
        added.and_then(|added| displaced(offset, added)).map_or(0, |moved| moved - offset)
    }

    /// The offset that an operator makes of another, with an operand that is constant.
    fn moved(&self, op: BinaryOp, offset: i32, operand: Value) -> Option<i32> {
        let (inst, is_stack_pointer) = (self.inst, self.inst.effects().written.has(SP));
        let number = inst.constant(operand).map(|number| number as i64);
        match op {
            BinaryOp::Add => displaced(offset, number?),
            BinaryOp::Sub if is_stack_pointer => displaced(offset, self.size(operand)?.checked_neg()?),
            BinaryOp::Sub => displaced(offset, number?.checked_neg()?),
            _ => {
                let skew = if is_realigned(offset) { 0 } else { RETURN_ADDRESS_SIZE };
                // Offsets are known modulo the convention's alignment, so rounding to that or less gives another.
                let mask =
                    (1..=STACK_ALIGNMENT.ilog2()).map(|bits| -1 << bits).find(|&it| number == Some(i64::from(it)))?;
                (is_stack_pointer && !is_dynamic(offset)).then_some(((offset + skew) & mask) - skew)
            }
        }
    }

    /// The constant that is taken off the stack pointer. After a call to a stack probe, it is in a register.
    pub fn size(&self, value: Value) -> Option<i64> {
        let in_register =
            || self.context.slicer.constant(Operand { at: self.at, value }).filter(|&size| size as i64 > 0);
        self.inst.constant(value).or_else(in_register).map(|size| size as i64)
    }

    /// To compare an address does not let it escape.
    fn compare(&mut self, operands: [Value; 2]) -> Option<()> {
        // A loop of allocations runs to an address that it has worked out, and not to what a callee gave back.
        let Context { slicer, code, .. } = self.context;
        let is_result = |value| matches!(slicer.origin(Operand { at: self.at, value }).0, Origin::After(at, _) if code.insts[at].flow.is_call());
        let is_dynamic_address =
            |value: Value| matches!(self.values[value.index()], Abstract::Frame(offset, _) if is_dynamic(offset));
        let may_be_loop = operands.into_iter().any(is_dynamic_address) && !operands.into_iter().any(is_result);
        for operand in operands {
            let Abstract::Frame(offset, _) = self.values[operand.index()] else { continue };
            // Separate allocations need not be adjacent in C, so a loop of them cannot stand for one.
            if may_be_loop && self.inst.effects().written.is_empty() && !self.context.has_page_steps {
                return None;
            }
            if self.inst.effects().written.is_empty() {
                self.uses.bounds.push(offset);
            }
            // A realigned frame has no address unless it stays in memory.
            if is_realigned(offset) && self.context.reads.is_read_after(self.at, RegUnits::FLAGS) {
                self.escape(offset, false);
            }
        }
        Some(())
    }

    fn access(&mut self, offset: i32, width: Width, stored: Option<Value>) {
        let (meaning, at) = (self.inst.meaning(), self.at);
        let entry_value = stored.and_then(|value| meaning.register(value)).filter(|&reg| self.state.untouched.has(reg));
        let is_push = stored.is_some() && matches!(self.inst.effects().stack_step, Some(StackStep::Push(_)));
        let size = width.bytes() as i32;
        let is_store = stored.is_some();
        self.uses.accesses.push(Access { offset, size, is_store, changes: is_store, is_push, entry_value, at });
    }

    fn store(&mut self, address: Value, stored: Value) {
        let (meaning, width) = (self.inst.meaning(), self.inst.meaning().width(stored));
        let Abstract::Frame(offset, base) = self.values[address.index()] else {
            self.escape_value(stored, true);
            return self.escape_value(address, true);
        };
        let is_sp = width == Width::W64 && meaning.register(stored).is_some_and(|reg| self.state.holds_sp(reg));
        match self.stores_link(offset, stored) {
            true => {}
            // Unoptimized code spills the register through which it writes stack arguments.
            false if is_sp => self.escape_as_copies(|this| this.escape_value(stored, true)),
            false => self.escape_value(stored, true),
        }
        if meaning.ops().any(|(_, op)| op == Op::Load(address)) {
            let own = self.uses.accesses.iter_mut().rev().take_while(|access| access.at == self.at);
            return own.filter(|load| load.offset == offset).for_each(|load| load.changes = true);
        }
        self.access(offset, width, Some(stored));
        self.state.note_spill(offset, is_sp);
        if base != Reg::FRAME_POINTER && is_above(offset, self.state.sp()) {
            self.state.note_outgoing(offset, offset + width.bytes() as i32);
            self.state.bases |= RegSet::of(base) & (self.state.copies | self.state.dynamic());
        }
    }

    fn move_stack_pointer(&mut self, to: Value) -> Option<()> {
        let (state, effects) = (&mut self.state, self.inst.effects());
        let (sp, pushed) = (state.sp(), state.pushed);
        let Abstract::Frame(offset, _) = self.values[to.index()] else {
            let is_plain =
                self.inst.meaning().width(to) == Width::W64 && !effects.has_by_products && !effects.has_effect;
            self.escape_value(to, false);
            self.rebase();
            self.allocates = true;
            self.stack.roles.push((self.at, Role::MovesStack));
            return (is_plain && self.inst.idiom != Idiom::ProbeLoop && !self.commits_unseen_allocation(to))
                .then_some(());
        };
        state.move_sp(offset);
        let aligns = matches!(self.inst.meaning()[to], Op::Binary(BinaryOp::And, ..));
        (state.is_aligned, state.was_aligned) = (state.is_aligned || aligns, state.was_aligned || aligns);
        // The frame that held the link has been left.
        state.link.take_if(|link| offset >= link.offset.min(0));
        match effects.stack_step {
            Some(StackStep::Push(_)) => {
                state.note_outgoing(offset, sp);
                state.pushed = pushed + sp - offset;
                state.saves_end = if sp == state.saves_end && !state.was_aligned { offset } else { state.saves_end };
            }
            Some(StackStep::Pop) => {}
            None => {
                // One slot after the frame is built is padding for pushed arguments.
                state.pushed = if offset == sp - 8 && state.has_frame { pushed + 8 } else { 0 };
                let is_built = state.has_frame && !state.is_probing;
                state.lowered = if is_built { state.lowered.saturating_add(sp - offset).max(0) } else { 0 };
                state.has_frame |= offset < sp && !aligns;
                state.is_probing = offset < sp && (sp - offset) % PAGE == 0;
            }
        }
        Some(())
    }

    pub fn escape(&mut self, offset: i32, is_direct: bool) {
        if !is_dynamic(offset) || self.state.is_pushed(offset) {
            let is_copy = self.takes_argument_address(offset);
            self.uses.bounds.extend(is_above(self.state.sp() - 1, offset).then_some(offset));
            let floor = Some(self.state.sp()).filter(|&sp| !is_dynamic(sp)).map(|sp| sp + self.state.pushed);
            self.uses.escapes.push(Escape { floor, is_direct, is_copy, ..Escape::direct(offset) });
        }
    }

    #[inline]
    pub fn escape_value(&mut self, value: Value, is_direct: bool) {
        match self.values[value.index()] {
            Abstract::Frame(offset, _) => self.escape(offset, is_direct),
            Abstract::Indexed(offset, _) => self.escape(offset, false),
            Abstract::Unknown => {}
        }
    }

    pub fn escape_registers(&mut self, registers: RegSet, is_direct: bool) {
        for reg in registers.iter() {
            self.state.offset(reg).inspect(|&offset| self.escape(offset, is_direct));
        }
    }

    /// Lets addresses escape that may only have served to write stack arguments.
    pub fn escape_as_copies(&mut self, escape: impl FnOnce(&mut Self)) {
        let first = self.uses.escapes.len();
        escape(self);
        self.uses.escapes[first..].iter_mut().for_each(|escape| escape.is_copy = true);
    }
}
