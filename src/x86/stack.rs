//! Follows the stack pointer, and every register that holds a known address in the frame.
//!
//! An access through such a register is to a known slot. Any other use of one lets the address escape.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::allocation::{self, Allocation, subtrahend};
use super::code::{Chore, Code, Flow, Inst};
use super::effects::{address_parts, has_memory_operand, immediate, register_operand};
use super::frame::{Access, Escape, Frame, MAX_STACK_ARGUMENTS, Survey};
use super::outgoing::Outgoing;
use super::registers::{Parts, RAX, RBP, RCX, RDI, RDX, RSP, Reg};
use super::{Image, lift};
use crate::ir::BlockId;

/// Once a function moves its stack pointer by an amount that is not fixed, offsets count from here. Those below are
/// pushed arguments, and those above lie in what was allocated.
pub(super) const DYNAMIC: i32 = -(1 << 30);
/// Once a function aligns its stack pointer to more than the convention does, offsets count from here.
pub(super) const REALIGNED: i32 = -(1 << 27);
/// No frame is this large.
const OFFSET_LIMIT: i64 = 1 << 25;

pub(super) fn is_dynamic(offset: i32) -> bool {
    offset < DYNAMIC / 2
}

pub(super) fn is_realigned(offset: i32) -> bool {
    offset < REALIGNED / 2 && !is_dynamic(offset)
}

/// What an instruction does with the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    None,
    /// Its memory operand is at this offset, plus its index if it has one.
    Accesses(i32),
    /// It puts the address at this offset in its destination register.
    Points(i32),
    Allocates(Allocation),
    /// It lowers the stack pointer by a page, which belongs to the next allocation.
    StepsDown,
    /// It aligns the stack pointer to `1 << n`.
    Realigns(u8),
    /// It gives the stack pointer a value that is not fixed.
    MovesStack,
    /// It does nothing that the program can tell: it makes the system map a page, or copies the return address.
    Probes,
}

/// Why the analysis stopped, at the address of an instruction.
pub(super) enum Obstacle {
    /// A call was taken to return and cannot, or a jump was taken for a tail call and is not one.
    Misread(u64),
    Lost(u64),
}

#[derive(Clone, Copy, PartialEq)]
struct State {
    /// The general registers that have an offset. The stack pointer always has one.
    known: u32,
    offsets: [i32; 16],
    /// The registers that still hold their value from entry.
    untouched: u32,
    /// The slots from the stack pointer up that were written since the last call.
    outgoing: Outgoing,
    /// The bytes pushed since the stack pointer last moved in another way.
    pushed: i32,
    /// Whether the stack pointer has been lowered other than by a push.
    has_frame: bool,
    /// The registers that were copied from the stack pointer since it last moved.
    copies: u32,
    /// The registers through which slots were written since the last call.
    bases: u32,
    /// The bytes by which the stack pointer was lowered since the last call, after the frame was built.
    lowered: i32,
}

impl State {
    fn sp(&self) -> i32 {
        self.offsets[RSP.index()]
    }

    fn offset(&self, reg: Reg) -> Option<i32> {
        (self.known & reg.bit() != 0).then(|| self.offsets[reg.index()])
    }

    fn offset_of(&self, register: Register) -> Option<i32> {
        Reg::of(register).filter(|_| register.is_gpr64()).and_then(|reg| self.offset(reg))
    }

    fn move_sp(&mut self, to: i32) {
        let slots = (i64::from(self.sp()) - i64::from(to)) / 8;
        (self.outgoing, self.pushed, self.offsets[RSP.index()]) = (self.outgoing.lowered(slots as i32), 0, to);
        self.copies = 0;
    }

    fn note_outgoing(&mut self, start: i32, end: i32) {
        self.outgoing.write(start.saturating_sub(self.sp())..end.saturating_sub(self.sp()));
    }

    /// The registers that hold this address. Unoptimized code hands a copy's destination through several.
    fn pointing_at(&self, offset: i32) -> u32 {
        Reg::all().filter(|&reg| reg != RSP && self.offset(reg) == Some(offset)).map(Reg::bit).sum()
    }
}

fn displaced(offset: i32, by: i64) -> Option<i32> {
    let origin = i64::from(if is_dynamic(offset) {
        DYNAMIC
    } else if is_realigned(offset) {
        REALIGNED
    } else {
        0
    });
    let moved = i64::from(offset).checked_add(by)?;
    (origin - OFFSET_LIMIT..origin + OFFSET_LIMIT).contains(&moved).then_some(moved as i32)
}

/// Gives each instruction its `sp` and `role`, settles which computed jumps are tail calls, and lays out the frame.
pub(super) fn analyze(image: &Image, code: &mut Code, corrections: &[u64]) -> Result<Frame, Obstacle> {
    let survey = match follow(image, code, false) {
        // An `alloca` of a fixed size shows only in that paths meet with different stack pointers.
        Err(Obstacle::Lost(_)) => follow(image, code, true),
        outcome => outcome,
    }?;
    for &block in code.cfg.reverse_postorder() {
        let insts = &mut code.insts[code.blocks[block.index()].insts.clone()];
        if let [before @ .., jump] = insts
            && jump.flow == Flow::Computed
            && jump.sp == 0
            && !is_computed_label(before, &jump.raw)
            && !corrections.contains(&jump.raw.ip())
        {
            jump.flow = Flow::Call { target: None, tail: true, returns: true };
        }
    }
    Ok(Frame::new(image.convention, code, survey))
}

fn follow(image: &Image, code: &mut Code, has_fixed_allocations: bool) -> Result<Survey, Obstacle> {
    let entry = State {
        known: RSP.bit(),
        offsets: [0; 16],
        untouched: !RSP.bit(),
        outgoing: Outgoing::default(),
        pushed: 0,
        has_frame: false,
        copies: 0,
        bases: 0,
        lowered: 0,
    };
    let has_page_steps = has_fixed_allocations && code.insts.windows(2).any(allocation::is_page_step);
    let mut tracker = Tracker {
        image,
        state: entry,
        survey: Survey::default(),
        allocates: false,
        has_fixed_allocations,
        has_page_steps,
        argument_pointer: None,
    };
    // Each block's state at entry, and the block that first gave it one.
    let mut states: Vec<Option<(State, BlockId)>> = vec![None; code.blocks.len()];
    states[0] = Some((entry, BlockId::ENTRY));
    let mut queue: std::collections::VecDeque<_> = code.cfg.reverse_postorder().iter().copied().collect();
    let mut is_queued = vec![true; code.blocks.len()];
    // What each block's latest visit added to the survey. An earlier visit may have known too much.
    let mut findings = vec![0..0; code.blocks.len()];
    let (mut clash, mut lost) = (None, Vec::new());
    while let Some(block) = queue.pop_front() {
        is_queued[block.index()] = false;
        let Some((state, _)) = states[block.index()] else { continue };
        tracker.state = state;
        let first_finding = tracker.survey.accesses.len();
        let loops = code.cfg.successors(block).contains(&block);
        let insts = &mut code.insts[code.blocks[block.index()].insts.clone()];
        let is_probe_loop = loops && tracker.skip_probe_loop(insts);
        if !is_probe_loop {
            (0..insts.len()).try_for_each(|index| tracker.step(insts, index))?;
        }
        code.blocks[block.index()].last_sp = tracker.state.sp();
        findings[block.index()] = first_finding..tracker.survey.accesses.len();
        for &next in code.cfg.successors(block).iter().filter(|&&next| !(is_probe_loop && next == block)) {
            let out = tracker.state;
            let (merged, first) = states[next.index()].get_or_insert((out, block));
            let before = *merged;
            if merged.sp() != out.sp() {
                clash.get_or_insert([*first, block]);
                merged.offsets[RSP.index()] = DYNAMIC;
            }
            for reg in registers_in((merged.known | out.known) & !RSP.bit()) {
                if merged.offset(reg) != out.offset(reg) {
                    lost.extend(
                        [merged.offset(reg), out.offset(reg)].into_iter().flatten().map(|offset| (offset, out)),
                    );
                    merged.known &= !reg.bit();
                }
            }
            merged.untouched &= out.untouched;
            merged.outgoing &= out.outgoing;
            merged.has_frame &= out.has_frame;
            merged.copies &= out.copies;
            merged.bases &= out.bases;
            merged.lowered = merged.lowered.min(out.lowered);
            merged.pushed = merged.pushed.min(out.pushed);
            if *merged != before && !std::mem::replace(&mut is_queued[next.index()], true) {
                queue.push_back(next);
            }
        }
    }
    if let Some(ways) = clash.filter(|_| tracker.allocates && !has_fixed_allocations) {
        return Err(Obstacle::Lost(code.last_of(ways[1]).raw.ip()));
    } else if let Some(ways) = clash.filter(|_| !tracker.allocates) {
        let last_of = |block| code.insts_of(block).iter().rev().find(|inst| inst.raw.mnemonic() != Mnemonic::Nop);
        // The call that does not return is the one whose arguments were left on the stack.
        let calls = ways.into_iter().filter_map(last_of).filter(|inst| matches!(inst.flow, Flow::Call { .. }));
        let lost = Obstacle::Lost(code.last_of(ways[1]).raw.ip());
        return Err(calls.min_by_key(|call| call.sp).map_or(lost, |call| Obstacle::Misread(call.raw.ip())));
    }
    for inst in &mut code.insts {
        let is_unwound = inst.sp == 0 || is_dynamic(inst.sp);
        match inst.flow {
            Flow::Return if !is_unwound => return Err(Obstacle::Lost(inst.raw.ip())),
            Flow::Call { tail: true, returns: true, .. } if !is_unwound => {
                return Err(Obstacle::Misread(inst.raw.ip()));
            }
            _ => {}
        }
    }
    for (offset, state) in lost {
        tracker.state = state;
        tracker.escape(offset, false);
    }
    let mut survey = tracker.survey;
    survey.accesses = findings.into_iter().flat_map(|range| &survey.accesses[range]).copied().collect();
    let is_local = |escape: &&Escape| escape.offset < 8;
    if survey.realigned_ceiling.is_some()
        && !survey.escapes.iter().filter(is_local).all(|escape| is_realigned(escape.offset))
    {
        return Err(Obstacle::Lost(code.insts[0].raw.ip()));
    }
    Ok(survey)
}

/// Whether a jump's target is a sum, as that of a switch is. A function's address is loaded or passed whole.
fn is_computed_label(before: &[Inst], jump: &Instruction) -> bool {
    let writer =
        register_operand(jump, 0).and_then(|reg| before.iter().rev().find(|inst| inst.effects.writes.has(reg)));
    writer.is_some_and(|inst| match inst.raw.mnemonic() {
        Mnemonic::Add => inst.raw.op1_kind() != OpKind::Memory,
        mnemonic => mnemonic == Mnemonic::Lea && inst.raw.memory_index() != Register::None,
    })
}

fn registers_in(mut bits: u32) -> impl Iterator<Item = Reg> {
    std::iter::from_fn(move || {
        let reg = (bits != 0).then(|| Reg(bits.trailing_zeros() as u8))?;
        bits &= bits - 1;
        Some(reg)
    })
}

struct Tracker<'a> {
    image: &'a Image<'a>,
    state: State,
    survey: Survey,
    allocates: bool,
    has_fixed_allocations: bool,
    has_page_steps: bool,
    /// The slot in which a function that realigns its stack keeps the address of its stack arguments.
    argument_pointer: Option<i32>,
}

impl Tracker<'_> {
    /// `is_direct` says that the address is used as it is, and so is not just the far end of a loop.
    fn escape(&mut self, offset: i32, is_direct: bool) {
        let is_leftover = offset == 8 && !is_direct && self.argument_pointer.is_some();
        if !is_dynamic(offset) && !is_leftover {
            let floor = Some(self.state.sp()).filter(|&sp| !is_dynamic(sp)).map(|sp| sp + self.state.pushed);
            self.survey.escapes.push(Escape { offset, floor, is_direct, is_copy: false });
        }
    }

    fn access(&mut self, inst: &Inst, offset: i32, size: usize, is_store: bool) {
        let source = register_operand(&inst.raw, if inst.raw.mnemonic() == Mnemonic::Push { 0 } else { 1 });
        let entry_value = source.filter(|reg| is_store && self.state.untouched & reg.bit() != 0);
        let is_push = inst.raw.mnemonic() == Mnemonic::Push;
        self.survey.accesses.push(Access {
            offset,
            size: size as i32,
            is_store,
            is_push,
            entry_value,
            at: inst.raw.ip(),
        });
    }

    /// A large frame is built by a loop that moves the stack pointer a page at a time down to a known address.
    fn skip_probe_loop(&mut self, insts: &mut [Inst]) -> bool {
        let [step, _, compare, branch] = insts else { return false };
        let is_loop = step.raw.mnemonic() == Mnemonic::Sub
            && register_operand(&step.raw, 0) == Some(RSP)
            && compare.raw.mnemonic() == Mnemonic::Cmp
            && register_operand(&compare.raw, 0) == Some(RSP)
            && branch.raw.mnemonic() == Mnemonic::Jne;
        let Some(end) = register_operand(&compare.raw, 1).and_then(|reg| self.state.offset(reg)).filter(|_| is_loop)
        else {
            return false;
        };
        insts.iter_mut().for_each(|inst| (inst.sp, inst.role) = (self.state.sp(), Role::Probes));
        self.state.move_sp(end);
        true
    }

    fn step(&mut self, insts: &mut [Inst], index: usize) -> Result<(), Obstacle> {
        let inst = insts[index];
        let (reads, writes) = ((inst.effects.reads & Parts::GENERAL).bits(), inst.effects.writes.bits());
        insts[index].sp = self.state.sp();
        let is_involved = (reads | writes) & (self.state.known | self.state.copies) != 0
            || !matches!(inst.flow, Flow::Next | Flow::Branch(_))
            || (self.allocates && matches!(inst.raw.mnemonic(), Mnemonic::Sub | Mnemonic::Add));
        insts[index].role = if is_involved { self.involved(insts, index, writes)? } else { Role::None };
        self.state.untouched &= !writes;
        if is_involved {
            let is_copy = inst.raw.mnemonic() == Mnemonic::Mov
                && inst.raw.op1_register().is_gpr64()
                && reads & (self.state.copies | RSP.bit()) != 0;
            self.state.copies = self.state.copies & !writes
                | if is_copy && inst.raw.op0_register().is_gpr64() { writes & !(RSP.bit() | RBP.bit()) } else { 0 };
        }
        Ok(())
    }

    fn involved(&mut self, insts: &[Inst], index: usize, writes: u32) -> Result<Role, Obstacle> {
        let (inst, sp) = (&insts[index], self.state.sp());
        let raw = &inst.raw;
        let lost = || Obstacle::Lost(raw.ip());
        if inst.chore == Chore::MasksCanary {
            self.state.known &= !writes | RSP.bit();
            return Ok(Role::None);
        }
        if let Some(role) = self.allocation(insts, index, writes).or_else(|| self.realignment(inst)) {
            return Ok(role);
        }
        if let Some((dst, offset)) = self.pointer(insts, index) {
            if dst == RSP {
                // Eight bytes after the frame is built are padding for pushed arguments.
                let pushed = if offset == sp - 8 && self.state.has_frame { self.state.pushed + 8 } else { 0 };
                self.state.move_sp(offset);
                self.state.pushed = pushed;
                self.state.lowered =
                    if self.state.has_frame { self.state.lowered.saturating_add(sp - offset).max(0) } else { 0 };
                self.state.has_frame |= offset < sp;
            } else if is_dynamic(offset) {
                self.state.known &= !dst.bit();
            } else {
                self.state.known |= dst.bit();
                self.state.offsets[dst.index()] = offset;
            }
            return Ok(Role::Points(offset));
        }
        let mut role = self.memory_operand(inst);
        let operands = (0..raw.op_count()).filter_map(|operand| register_operand(raw, operand)).map(Reg::whole);
        let mut values = inst.effects.reads - (address_parts(raw) - operands.collect());
        match raw.mnemonic() {
            Mnemonic::Push if raw.stack_pointer_increment() == -8 => {
                let pushed = self.state.pushed;
                self.escape_values(std::mem::take(&mut values), true);
                self.state.move_sp(displaced(sp, -8).ok_or_else(lost)?);
                self.access(inst, sp - 8, 8, true);
                self.state.note_outgoing(sp - 8, sp);
                self.state.pushed = pushed + 8;
            }
            Mnemonic::Pop if raw.stack_pointer_increment() == 8 && register_operand(raw, 0) != Some(RSP) => {
                self.access(inst, sp, 8, false);
                self.state.move_sp(displaced(sp, 8).ok_or_else(lost)?);
            }
            Mnemonic::Leave => {
                let base = self.state.offset(RBP).ok_or_else(lost)?;
                self.access(inst, base, 8, false);
                self.state.move_sp(base + 8);
                (role, values) = (Role::Accesses(base), Parts::NONE);
            }
            Mnemonic::Pushfq | Mnemonic::Popfq => {
                self.access(inst, sp.min(sp + raw.stack_pointer_increment()), 8, raw.mnemonic() == Mnemonic::Pushfq);
                self.state.move_sp(displaced(sp, raw.stack_pointer_increment().into()).ok_or_else(lost)?);
            }
            // Separate allocations need not be adjacent in C, so a loop of them cannot stand for one.
            Mnemonic::Cmp if values.has(RSP) && is_dynamic(sp) && !self.has_page_steps => return Err(lost()),
            Mnemonic::Cmp => values = Parts::NONE,
            Mnemonic::Mov | Mnemonic::Lea | Mnemonic::And | Mnemonic::Add if raw.op0_register() == Register::RSP => {
                self.allocates = true;
                self.state.move_sp(DYNAMIC);
                return Ok(Role::MovesStack);
            }
            _ if writes & RSP.bit() != 0 => return Err(lost()),
            _ => {}
        }
        if raw.is_string_instruction() {
            values = values - self.string_copy(insts, index);
        }
        self.escape_values(values, raw.mnemonic() == Mnemonic::Mov);
        self.state.known &= !writes | RSP.bit();
        if matches!(inst.flow, Flow::Call { .. } | Flow::Computed) {
            let convention = self.image.convention;
            let copy = self.library_copy(insts, index);
            let (first, bases) = (self.survey.escapes.len(), std::mem::take(&mut self.state.bases) | RAX.bit());
            let bases = bases | copy.map_or(0, |(start, _)| self.state.pointing_at(start));
            if self.image.returns_twice(inst.flow) {
                self.escape(sp, false);
            }
            self.escape_values(Parts::from_bits(bases & convention.volatile), false);
            self.survey.escapes[first..].iter_mut().for_each(|escape| escape.is_copy = true);
            self.state.known &= !(bases & convention.volatile);
            self.escape_values(convention.argument_parts(), true);
            // An address left in a register that the callee happens to spare could be used afterwards, unseen.
            let changed = (convention.argument_parts() | convention.result_parts()).bits();
            self.escape_values(Parts::from_bits(self.state.known & changed), false);
            self.survey.passed.insert(raw.ip(), self.state.outgoing.count_from(convention.home_space / 8));
            self.state.known &= !changed;
            self.state.copies &= !convention.volatile;
            self.state.untouched &= !convention.volatile;
            (self.state.pushed, self.state.lowered) = (0, 0);
            match copy {
                Some((start, end)) => self.state.note_outgoing(start, end),
                None => self.state.outgoing = Outgoing::default(),
            }
        }
        Ok(role)
    }

    fn escape_values(&mut self, values: Parts, is_direct: bool) {
        for reg in registers_in((values & Parts::GENERAL).bits() & self.state.known) {
            self.escape(self.state.offsets[reg.index()], is_direct);
        }
    }

    fn allocation(&mut self, insts: &[Inst], index: usize, writes: u32) -> Option<Role> {
        let (raw, state) = (&insts[index].raw, &self.state);
        let is_late =
            is_dynamic(state.sp()) || (self.has_fixed_allocations && state.has_frame && state.offset(RBP).is_some());
        let role = match self.has_page_steps && allocation::is_page_step(&insts[index..]) {
            true => Role::StepsDown,
            false => Role::Allocates(allocation::recognize(insts, index, state.copies, is_late)?),
        };
        self.allocates = true;
        if raw.mnemonic() != Mnemonic::Lea {
            self.escape_values(address_parts(raw), true);
        }
        let copies = if let Role::Allocates(allocation) = role { allocation.copies.into() } else { 0 };
        self.state.known &= !(writes | copies) | RSP.bit();
        if writes & RSP.bit() != 0 {
            self.state.move_sp(DYNAMIC);
        }
        Some(role)
    }

    /// `and rsp, -32`, and what gcc does after it to keep its way back to the arguments.
    fn realignment(&mut self, inst: &Inst) -> Option<Role> {
        let (raw, sp) = (&inst.raw, self.state.sp());
        if raw.mnemonic() == Mnemonic::And && raw.op0_register() == Register::RSP && sp > REALIGNED / 2 {
            let mask = immediate(raw, 1).filter(|&mask| mask < -16 && mask.wrapping_neg().count_ones() == 1)?;
            self.state.move_sp(REALIGNED);
            (self.state.has_frame, self.survey.realigned_ceiling) = (false, Some(REALIGNED));
            return Some(Role::Realigns(mask.trailing_zeros().min(30) as u8));
        }
        self.survey.realigned_ceiling?;
        let base = self
            .state
            .offset_of(raw.memory_base())
            .and_then(|base| displaced(base, raw.memory_displacement64() as i64));
        let (role, new_sp) = match raw.mnemonic() {
            Mnemonic::Push if is_realigned(sp) && !self.state.has_frame => {
                self.survey.realigned_ceiling = Some(sp - 8);
                if self.state.offset_of(raw.op0_register()) == Some(8) {
                    self.argument_pointer = Some(sp - 8);
                } else if base != Some(0) {
                    return None;
                }
                (Role::Probes, sp - 8)
            }
            Mnemonic::Pop if Some(sp) == self.argument_pointer => (Role::Points(8), sp + 8),
            Mnemonic::Mov if base.is_some() && base == self.argument_pointer => (Role::Points(8), sp),
            _ => return None,
        };
        if role == Role::Points(8) {
            let dst = register_operand(raw, 0)?;
            self.state.known |= dst.bit();
            self.state.offsets[dst.index()] = 8;
        }
        self.state.offsets[RSP.index()] = new_sp;
        Some(role)
    }

    /// The part of the frame that a call to `memcpy` fills, if it is as large as the arguments that gcc copies that way.
    fn library_copy(&self, insts: &[Inst], index: usize) -> Option<(i32, i32)> {
        let Flow::Call { target: Some(target), .. } = insts[index].flow else { return None };
        let start = self.state.offset(RDI).filter(|_| self.image.given_name(target) == Some("memcpy"))?;
        let size = allocation::constant_in(&insts[..index], RDX)?;
        // The result points at the copy, and nothing points at an argument.
        let is_argument = size > i64::from(8 * MAX_STACK_ARGUMENTS) && !is_read_next(&insts[index + 1..], RAX);
        is_argument.then_some((start, displaced(start, size)?))
    }

    /// Notes a copy into the frame, as of a large argument. Gives the register that says where to.
    fn string_copy(&mut self, insts: &[Inst], index: usize) -> Parts {
        let raw = &insts[index].raw;
        let is_copy = raw.has_rep_prefix() && raw.op1_kind() == OpKind::MemorySegRSI;
        let Some(start) = self.state.offset(RDI).filter(|_| is_copy) else { return Parts::NONE };
        let size = allocation::constant_in(&insts[..index], RCX)
            .map(|count| count.saturating_mul(raw.memory_size().size() as i64));
        let end = size.and_then(|size| displaced(start, size)).unwrap_or(self.state.sp() + self.state.lowered);
        self.escape(start, false);
        if let Some(escape) = self.survey.escapes.last_mut().filter(|escape| escape.offset == start) {
            escape.is_copy = true;
        }
        self.state.bases |= self.state.pointing_at(start) & !RDI.bit();
        // What is left over is copied through the same registers, and so out of sight.
        self.state.note_outgoing(start, end + if is_read_next(&insts[index + 1..], RDI) { 7 } else { 0 });
        RDI.whole()
    }

    fn memory_operand(&mut self, inst: &Inst) -> Role {
        let raw = &inst.raw;
        if !has_memory_operand(raw) || raw.mnemonic() == Mnemonic::Nop {
            return Role::None;
        }
        self.escape_values(Parts::of(raw.memory_index()), false);
        let is_plain = !matches!(raw.segment_prefix(), Register::FS | Register::GS);
        let base = self.state.offset_of(raw.memory_base()).filter(|_| is_plain);
        let Some(offset) = base.and_then(|base| displaced(base, raw.memory_displacement64() as i64)) else {
            self.escape_values(Parts::of(raw.memory_base()), false);
            return Role::None;
        };
        let size = raw.memory_size().size();
        if allocation::is_probe(raw) {
            return if raw.has_lock_prefix() { Role::None } else { Role::Probes };
        } else if raw.memory_index() != Register::None
            || raw.mnemonic() == Mnemonic::Lea
            || !lift::accesses_plainly(raw)
        {
            self.escape(offset, true);
        } else {
            let is_store = raw.op0_kind() == OpKind::Memory && lift::only_stores(raw);
            self.access(inst, offset, size, is_store);
            let above = offset.saturating_sub(self.state.sp());
            if is_store && raw.memory_base() != Register::RBP && (0..8 * MAX_STACK_ARGUMENTS as i32).contains(&above) {
                self.state.note_outgoing(offset, offset + size as i32);
                self.state.bases |= Reg::of(raw.memory_base()).map_or(0, Reg::bit) & self.state.copies;
            }
        }
        Role::Accesses(offset)
    }

    /// The register and the offset, if the instruction computes a known address.
    fn pointer(&self, insts: &[Inst], index: usize) -> Option<(Reg, i32)> {
        let (raw, state) = (&insts[index].raw, &self.state);
        let dst = register_operand(raw, 0).filter(|_| raw.op0_register().is_gpr64())?;
        let offset = match raw.mnemonic() {
            Mnemonic::Mov if raw.op1_kind() == OpKind::Register => state.offset_of(raw.op1_register())?,
            Mnemonic::Lea if raw.memory_index() == Register::None => {
                displaced(state.offset_of(raw.memory_base())?, raw.memory_displacement64() as i64)?
            }
            // The flags of these are not computed.
            _ if dst != RSP && flags_are_read(&insts[index + 1..]) => return None,
            Mnemonic::Add => displaced(state.offset(dst)?, immediate(raw, 1)?)?,
            Mnemonic::Sub => displaced(state.offset(dst)?, -subtrahend(insts, index)?)?,
            // At entry the stack pointer is 8 past a multiple of 16.
            Mnemonic::And if dst == RSP && immediate(raw, 1) == Some(-16) && !is_dynamic(state.sp()) => {
                ((state.sp() + 8) & -16) - 8
            }
            _ => return None,
        };
        Some((dst, offset))
    }
}

/// Whether these instructions soon read a register, before they write it or branch.
fn is_read_next(insts: &[Inst], reg: Reg) -> bool {
    let mut soon = insts.iter().take(16).take_while(|inst| inst.flow == Flow::Next).map(|inst| inst.effects);
    soon.find(|effects| (effects.reads | effects.writes).has(reg)).is_some_and(|effects| effects.reads.has(reg))
}

/// Whether these instructions may read the flags before they set them.
fn flags_are_read(insts: &[Inst]) -> bool {
    let settles = |inst: &&Inst| {
        inst.effects.reads.meets(Parts::FLAGS)
            || (Parts::FLAGS - inst.effects.writes).is_empty()
            || matches!(inst.flow, Flow::Call { .. } | Flow::Return)
    };
    insts.iter().take(32).find(settles).is_none_or(|inst| inst.effects.reads.meets(Parts::FLAGS))
}
