//! The transfer function of the stack analysis: an abstract interpretation of each instruction's meaning.

use rustc_hash::FxHashMap;

use super::allocation::{Commit, commits};
use super::offsets::{DYNAMIC, REALIGNED, displaced, is_dynamic, is_realigned};
use super::outgoing::{MAX_STACK_ARGUMENTS, Outgoing};
use super::results::{Access, Allocation, Escape, FrameAddress, FrameUses, Role, Spills, Stack};
use super::state::{SP, State};
use crate::ir::{BinaryOp, BlockId, Callee, Class, Intrinsic, Width};
use crate::recover::code::{Code, Flow, Inst};
use crate::recover::image::Image;
use crate::recover::liveness::OwnReads;
use crate::recover::slice::{Operand, Slicer};
use crate::x86::meaning::{Control, Field, Op, Value};
use crate::x86::{Idiom, RETURN_ADDRESS_SIZE, Reg, RegSet, RegUnits, StackStep};

/// The alignment of the stack pointer at a call.
const STACK_ALIGNMENT: i32 = 16;
const PAGE: i32 = 0x1000;

/// What stays the same while a function is analysed.
pub(super) struct Context<'a> {
    image: &'a Image<'a>,
    pub code: &'a Code,
    slicer: Slicer<'a>,
    reads: OwnReads<'a>,
    commits: FxHashMap<usize, Commit>,
    /// Whether to lower the stack pointer by a constant, once the frame is built, is an allocation.
    pub has_fixed_allocations: bool,
    has_page_steps: bool,
}

impl<'a> Context<'a> {
    pub fn new(image: &'a Image, code: &'a Code) -> Context<'a> {
        let (slicer, reads) = (Slicer::new(image, code), OwnReads::new(code, image.convention));
        let commits = commits(code, &slicer);
        Context { image, code, slicer, reads, commits, has_fixed_allocations: false, has_page_steps: false }
    }

    pub fn with_fixed_allocations(&mut self) -> &Self {
        self.has_fixed_allocations = true;
        self.has_page_steps = self.code.insts.iter().any(|inst| inst.idiom == Idiom::PageStep);
        self
    }
}

/// What is known of a value.
#[derive(Clone, Copy, PartialEq)]
enum Abstract {
    Unknown,
    /// The address at an offset, worked out from this register.
    Frame(i32, Reg),
    /// The same plus an index, before the displacement is added.
    Indexed(i32, Value),
}

pub(super) struct Tracker<'a> {
    context: &'a Context<'a>,
    pub state: State,
    pub stack: Stack,
    pub uses: FrameUses,
    /// Whether the stack pointer takes a value that is not fixed.
    pub allocates: bool,
    /// The instruction at hand, and what is known of its values.
    at: usize,
    inst: &'a Inst,
    values: Vec<Abstract>,
}

impl<'a> Tracker<'a> {
    pub fn new(context: &'a Context) -> Tracker<'a> {
        let (stack, uses, inst) = (Stack::default(), FrameUses::default(), &context.code.insts[0]);
        Tracker { context, state: State::at_entry(), stack, uses, allocates: false, at: 0, inst, values: Vec::new() }
    }

    /// Drops what has been recorded.
    pub fn clear(&mut self) {
        self.stack.points.clear();
        self.stack.addresses.clear();
        self.stack.roles.clear();
        self.stack.exits.clear();
        self.stack.entry_reads.clear();
        self.stack.untouched_at_calls.clear();
        self.uses.accesses.clear();
        self.uses.escapes.clear();
        self.uses.outgoing.clear();
    }

    /// Runs a block. An error is the address at which the stack pointer is lost.
    pub fn block(&mut self, block: BlockId, entry: &State) -> Result<(), u64> {
        self.state = *entry;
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
                self.stack.addresses.push(FrameAddress { value, offset, index: None });
            }
        }
        meaning.control.operands().for_each(|operand| self.escape_value(operand, false));
        let mut copies = self.state.copies - inst.effects().written;
        self.state.forget(inst.effects().written);
        for write in meaning.writes.iter().filter(|write| write.reg != SP) {
            match self.values[write.value.index()] {
                Abstract::Frame(offset, _) if is_dynamic(offset) => {}
                Abstract::Frame(offset, _) if !write.reg.is_vector() => self.state.point(write.reg, offset),
                _ => self.escape_value(write.value, false),
            }
            let source = meaning.register(write.value).filter(|_| meaning.width(write.value) == Width::W64);
            if source.is_some_and(|source| self.state.holds_sp(source)) {
                let base = RegSet::of(if self.state.is_aligned { Reg::BASE_POINTER } else { Reg::FRAME_POINTER });
                copies |= (RegSet::of(write.reg) & RegSet::GENERAL) - RegSet::of(Reg::FRAME_POINTER) - base;
            }
        }
        self.state.copies = copies;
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
            Op::Binary(BinaryOp::Add, a, b)
                if let (Abstract::Indexed(base, index), Op::Field(Field::Displacement)) = (known(a), meaning[b])
                    && let Some(offset) = displaced(base, inst.field(Field::Displacement) as i64) =>
            {
                let first = self.uses.escapes.len();
                self.escape(offset, true);
                let is_loaded = !meaning.has_effect() && meaning.ops().any(|(_, op)| op == Op::Load(value));
                if let Some(escape) = self.uses.escapes.get_mut(first) {
                    (escape.is_indexed, escape.is_loaded) = (true, is_loaded);
                }
                self.stack.addresses.push(FrameAddress { value, offset, index: Some(index) });
            }
            Op::Binary(BinaryOp::SubFlags | BinaryOp::AddFlags, a, b) => self.compare([a, b])?,
            Op::Load(address) if let Abstract::Frame(offset, base) = known(address) => {
                if self.state.argument_pointer == Some(offset) && meaning.width(value) == Width::W64 {
                    return Some(Abstract::Frame(RETURN_ADDRESS_SIZE, base));
                }
                self.access(offset, meaning.width(value), None);
            }
            Op::Store(address, stored) => self.store(address, stored),
            Op::Call(call) => {
                let call = &meaning.calls[usize::from(call)];
                let is_copy = matches!(call.callee, Callee::Intrinsic(Intrinsic::CopyForward(_)));
                call.args.iter().skip(is_copy.into()).for_each(|&(arg, _)| self.escape_value(arg, true));
                if let Callee::Intrinsic(Intrinsic::CopyForward(width)) = call.callee {
                    self.copy(call.args[0].0, call.args[2].0, width);
                }
            }
            _ => op.operands().for_each(|operand| self.escape_value(operand, false)),
        }
        Some(Abstract::Unknown)
    }

    /// The offset that an operator makes of another, with an operand that is constant.
    fn moved(&self, op: BinaryOp, offset: i32, operand: Value) -> Option<i32> {
        let (inst, is_stack_pointer) = (self.inst, self.inst.effects().written.has(SP));
        let number = inst.constant(operand).map(|number| number as i64);
        match op {
            BinaryOp::Add => displaced(offset, number?),
            BinaryOp::Sub if is_stack_pointer => displaced(offset, self.size(operand)?.checked_neg()?),
            BinaryOp::Sub => displaced(offset, number?.checked_neg()?),
            _ => (is_stack_pointer && number? == (-STACK_ALIGNMENT).into() && !is_dynamic(offset))
                .then_some(((offset + RETURN_ADDRESS_SIZE) & -STACK_ALIGNMENT) - RETURN_ADDRESS_SIZE),
        }
    }

    /// The constant that is taken off the stack pointer. After a call to a stack probe, it is in a register.
    fn size(&self, value: Value) -> Option<i64> {
        let in_register =
            || self.context.slicer.constant(Operand { at: self.at, value }).filter(|&size| size as i64 > 0);
        self.inst.constant(value).or_else(in_register).map(|size| size as i64)
    }

    /// To compare an address does not let it escape.
    fn compare(&mut self, operands: [Value; 2]) -> Option<()> {
        for operand in operands {
            let Abstract::Frame(offset, _) = self.values[operand.index()] else { continue };
            // Separate allocations need not be adjacent in C, so a loop of them cannot stand for one.
            if is_dynamic(offset) && self.inst.effects().written.is_empty() && !self.context.has_page_steps {
                return None;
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
        self.uses.accesses.push(Access { offset, size, is_store: stored.is_some(), is_push, entry_value, at });
    }

    fn store(&mut self, address: Value, stored: Value) {
        let (meaning, width) = (self.inst.meaning(), self.inst.meaning().width(stored));
        self.escape_value(stored, true);
        let Abstract::Frame(offset, base) = self.values[address.index()] else {
            return self.escape_value(address, true);
        };
        if meaning.ops().any(|(_, op)| op == Op::Load(address)) {
            return;
        }
        self.access(offset, width, Some(stored));
        self.state.note_spill(
            offset,
            width == Width::W64 && meaning.register(stored).is_some_and(|reg| self.state.holds_sp(reg)),
        );
        let above = offset.saturating_sub(self.state.sp());
        if base != Reg::FRAME_POINTER && (0..8 * MAX_STACK_ARGUMENTS as i32).contains(&above) {
            self.state.note_outgoing(offset, offset + width.bytes() as i32);
            self.state.bases |= RegSet::of(base) & self.state.copies;
        }
    }

    fn move_stack_pointer(&mut self, to: Value) -> Option<()> {
        let (state, effects) = (&mut self.state, self.inst.effects());
        let (sp, pushed) = (state.sp(), state.pushed);
        let Abstract::Frame(offset, _) = self.values[to.index()] else {
            let is_plain =
                self.inst.meaning().width(to) == Width::W64 && !effects.has_by_products && !effects.has_effect;
            self.escape_value(to, false);
            self.state.move_sp(DYNAMIC);
            self.allocates = true;
            self.stack.roles.push((self.at, Role::MovesStack));
            return (is_plain && self.inst.idiom != Idiom::ProbeLoop && !self.commits_unseen_allocation(to))
                .then_some(());
        };
        state.move_sp(offset);
        state.is_aligned |= matches!(self.inst.meaning()[to], Op::Binary(BinaryOp::And, ..));
        match effects.stack_step {
            Some(StackStep::Push(_)) => {
                state.note_outgoing(offset, sp);
                state.pushed = pushed + sp - offset;
            }
            Some(StackStep::Pop) => {}
            None => {
                // One slot after the frame is built is padding for pushed arguments.
                state.pushed = if offset == sp - 8 && state.has_frame { pushed + 8 } else { 0 };
                state.lowered = if state.has_frame { state.lowered.saturating_add(sp - offset).max(0) } else { 0 };
                state.has_frame |= offset < sp;
                state.is_probing = offset < sp && (sp - offset) % PAGE == 0;
            }
        }
        Some(())
    }

    fn escape(&mut self, offset: i32, is_direct: bool) {
        let is_leftover = offset == RETURN_ADDRESS_SIZE && !is_direct && self.state.argument_pointer.is_some();
        if !is_dynamic(offset) && !is_leftover {
            let floor = Some(self.state.sp()).filter(|&sp| !is_dynamic(sp)).map(|sp| sp + self.state.pushed);
            self.uses.escapes.push(Escape {
                offset,
                floor,
                is_direct,
                is_indexed: false,
                is_loaded: false,
                is_copy: false,
            });
        }
    }

    #[inline]
    fn escape_value(&mut self, value: Value, is_direct: bool) {
        match self.values[value.index()] {
            Abstract::Frame(offset, _) => self.escape(offset, is_direct),
            Abstract::Indexed(offset, _) => self.escape(offset, false),
            Abstract::Unknown => {}
        }
    }

    pub fn escape_registers(&mut self, registers: RegSet, is_direct: bool) {
        for offset in registers.iter().filter_map(|reg| self.state.offset(reg)).collect::<smallvec::SmallVec<[_; 8]>>()
        {
            self.escape(offset, is_direct);
        }
    }

    /// Lets addresses escape that may only have served to write stack arguments.
    fn escape_as_copies(&mut self, escape: impl FnOnce(&mut Self)) {
        let first = self.uses.escapes.len();
        escape(self);
        self.uses.escapes[first..].iter_mut().for_each(|escape| escape.is_copy = true);
    }
}

/// Allocation and realignment.
impl Tracker<'_> {
    /// Recognises a subtraction from the stack pointer, or from a register that is then moved to it.
    fn allocation(&mut self) -> Option<Role> {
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
    fn commits_unseen_allocation(&self, to: Value) -> bool {
        let (slicer, operand) = (&self.context.slicer, Operand { at: self.at, value: to });
        let definitions = || slicer.definitions(operand, slicer.private_location(operand)?);
        let is_difference =
            |&source: &Operand| matches!(slicer.op(source), Op::Binary(BinaryOp::Sub | BinaryOp::And, ..));
        self.context.commits.values().all(|commit| commit.at != self.at)
            && self.inst.meaning().register(to).is_some_and(|reg| reg != SP)
            && definitions().is_some_and(|sources| sources.iter().any(is_difference))
    }

    /// The alignment of the stack pointer, and the pushes with which gcc then keeps its way back to the arguments.
    fn realignment(&mut self) -> Option<Role> {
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

/// Calls, and the copies that write their stack arguments.
impl Tracker<'_> {
    fn call(&mut self) {
        let (image, convention) = (self.context.image, self.context.image.convention);
        let copy = self.library_copy();
        self.stack.untouched_at_calls.push((self.at, self.state.untouched));
        let bases = std::mem::take(&mut self.state.bases)
            | RegSet::of(convention.first_result(Class::Int))
            | copy.map_or(RegSet::NONE, |(start, _)| self.state.pointing_at(start));
        self.escape_as_copies(|this| {
            if this.inst.flow.callee().is_some_and(|callee| image.returns_twice(callee)) {
                this.uses.returns_twice = true;
                let top = this.uses.realigned_ceiling.map_or(-8, |ceiling| ceiling - 8);
                this.escape(Some(this.state.sp()).filter(|&sp| !is_dynamic(sp)).unwrap_or(top), false);
            }
            this.escape_registers(bases & convention.caller_saved, false);
        });
        self.state.forget(bases & convention.caller_saved);
        self.escape_registers(convention.argument_set, true);
        // An address left in a register that the callee happens to spare could be used afterwards, unseen.
        self.escape_registers(convention.result_set - convention.argument_set, false);
        // A nested function is given the address of its parent's locals outside the convention.
        let others = convention.caller_saved & self.state.known;
        self.escape_registers(
            others.iter().filter(|&reg| self.state.offset(reg) < Some(0) && !convention.passes_in(reg)).collect(),
            true,
        );
        self.uses.outgoing.extend((self.state.outgoing.end() > 0).then_some((self.at, self.state.outgoing)));
        self.state.forget(convention.argument_set | convention.result_set);
        self.state.copies -= convention.caller_saved;
        self.state.untouched -= convention.caller_saved;
        (self.state.pushed, self.state.lowered, self.state.is_probing) = (0, 0, false);
        match copy {
            Some((start, end)) => self.state.note_outgoing(start, end),
            None => self.state.outgoing = Outgoing::default(),
        }
    }

    /// The part of the frame that a call to `memcpy` fills, if that may be an argument of the next call.
    fn library_copy(&self) -> Option<(i32, i32)> {
        let Context { image, slicer, reads, .. } = self.context;
        let (convention, arguments) = (image.convention, image.convention.int_arguments);
        let start = self.state.offset(arguments[0]).filter(|_| !convention.positional)?;
        self.inst.flow.callee().filter(|&callee| image.given_name(callee) == Some("memcpy"))?;
        let size = slicer.constant_in(arguments[2], Width::W64, self.at)? as i64;
        // The result points at the copy, and nothing points at an argument.
        let is_likely = size > i64::from(8 * MAX_STACK_ARGUMENTS) || (size > 16 && start == self.state.sp());
        let is_argument = is_likely && !reads.is_read_after(self.at, convention.first_result(Class::Int).whole());
        is_argument.then_some((start, displaced(start, size)?))
    }

    /// Notes a copy of so many elements, which may be of a large argument into the frame.
    fn copy(&mut self, to: Value, count: Value, width: Width) {
        self.escape_value(count, false);
        let Abstract::Frame(start, base) = self.values[to.index()] else { return };
        let count = self.context.slicer.constant(Operand { at: self.at, value: count });
        let size = count.and_then(|count| (count as i64).checked_mul(width.bytes().into()));
        let end = size.and_then(|size| displaced(start, size)).unwrap_or(self.state.sp() + self.state.lowered);
        self.escape_as_copies(|this| this.escape_value(to, false));
        self.values[to.index()] = Abstract::Unknown;
        self.state.bases |= self.state.pointing_at(start) - RegSet::of(base);
        // What is left over is copied through the same register, and so out of sight.
        let has_rest = self.context.reads.is_read_after(self.at, base.whole());
        self.state.note_outgoing(start, end + if has_rest { 7 } else { 0 });
    }
}
