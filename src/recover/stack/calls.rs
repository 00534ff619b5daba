//! The part of the transfer function for calls, and for the copies that write their stack arguments.

use super::transfer::{Abstract, Context, Tracker};

use super::offsets::{DYNAMIC, displaced, is_above, is_dynamic};
use super::outgoing::Outgoing;
use super::results::Role;
use super::state::SP;
use crate::ir::{Class, UnaryOp, Width};
use crate::recover::slice::Operand;
use crate::x86::meaning::{Op, Value};
use crate::x86::{RETURN_ADDRESS_SIZE, Reg, RegSet};

/// A copy of more bytes may be of an argument wherever it goes in the frame.
const LARGE_COPY: i64 = 4096;

impl Tracker<'_> {
    pub(super) fn call(&mut self) {
        let (image, convention) = (self.context.image, self.context.image.convention);
        let copy = self.library_copy();
        self.stack.untouched_at_calls.push((self.at, self.state.untouched));
        // Only a function of this file may take something in a register that the convention does not pass.
        let is_own = self.inst.flow.callee().is_some_and(|callee| image.extent_index(callee).is_some());
        if !is_own || self.state.link.is_some_and(|link| link.offset == RETURN_ADDRESS_SIZE) {
            self.state.forget(self.leftovers(convention.caller_saved - convention.argument_set, self.at));
        }
        let bases = std::mem::take(&mut self.state.bases)
            | RegSet::of(convention.first_result(Class::Int))
            | copy.map_or(RegSet::NONE, |(start, _)| self.state.pointing_at(start));
        self.escape_as_copies(|this| {
            if this.context.may_return_twice(this.inst) {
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
        self.uses.outgoing.extend((self.state.outgoing.end() > 0).then(|| (self.at, self.state.outgoing.clone())));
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
        let Context { image, slicer, .. } = self.context;
        let (convention, arguments) = (image.convention, image.convention.int_arguments);
        let start = self.state.offset(arguments[0]).filter(|&start| !convention.positional && !is_dynamic(start))?;
        self.context.is_blind_copy(self.at).then_some(())?;
        let size = slicer.constant_in(arguments[2], Width::W64, self.at)? as i64;
        let is_likely = size > LARGE_COPY || (size > 16 && start == self.state.sp());
        is_likely.then_some((start, displaced(start, size)?))
    }

    /// Notes an address that escapes, if it lies in what was taken of the stack for the next call. However that is then
    /// filled, all of it may be arguments. Says whether it does.
    pub(super) fn takes_argument_address(&mut self, offset: i32) -> bool {
        let room = self.state.sp()..self.state.sp() + self.state.lowered;
        let is_argument = room.contains(&offset) && !is_dynamic(offset) && !self.context.image.convention.positional;
        if is_argument {
            self.state.note_outgoing(room.start, room.end);
        }
        is_argument
    }

    /// Notes a load from a slot. Unoptimized code spills the stack pointer between the copies of two arguments, and what it
    /// writes after the reload is out of sight. So all below the slot may be arguments.
    pub(super) fn reloads_stack_pointer(&mut self, slot: i32, base: Reg) {
        let sp = self.state.sp();
        if base == Reg::FRAME_POINTER
            && self.state.spills.contains(&Some(slot))
            && is_above(slot, sp)
            && !self.context.image.convention.positional
        {
            self.state.note_outgoing(sp, slot);
        }
    }

    /// Notes a store to an address that is indexed from `base`, if it belongs to a loop that copies to the top of the stack.
    /// Compilers copy a large argument so, through a copy of the stack pointer, also when its room is part of the frame. Says whether it does.
    pub(super) fn copies_in_loop(&mut self, base: i32, address: Value) -> bool {
        let (Context { code, .. }, sp, block) = (self.context, self.state.sp(), self.inst.block);
        let holders = (self.state.copies & self.inst.effects().read) - RegSet::of(SP);
        // What is left over is copied after the loop.
        let goes_on = || holders.meets(self.state.bases) || code.cfg.successors(block).contains(&block);
        if base != sp || holders.is_empty() || !goes_on() {
            return false;
        }
        let is_copy = self.context.copied_to(self.at) == Some(address);
        if is_copy {
            let end = if self.state.lowered > 0 { sp + self.state.lowered } else { self.state.saves_end };
            self.state.note_outgoing(sp, if is_above(end, sp) { end } else { sp });
            self.state.bases |= holders;
        }
        is_copy
    }

    /// Notes a copy of so many elements, which may be of a large argument into the frame.
    pub(super) fn copy(&mut self, [to, from, count]: [Value; 3], width: Width) {
        self.escape_value(count, false);
        let Abstract::Frame(start, base) = self.values[to.index()] else { return };
        let count = self.context.slicer.constant(Operand { at: self.at, value: count });
        let size = count.and_then(|count| (count as i64).checked_mul(width.bytes().into()));
        let end = size.and_then(|size| displaced(start, size));
        if self.state.is_pushed(start) {
            let Some(end) = end.filter(|end| (start..=DYNAMIC).contains(end)) else {
                return self.escape_value(to, true);
            };
            self.stack.roles.push((self.at, Role::CopiesArguments { to: start, from, size: end - start }));
            (self.values[to.index()], self.advanced) = (Abstract::Unknown, Some((base, end)));
            self.state.bases |= self.state.pointing_at(start);
            return self.state.note_outgoing(start, end);
        }
        let end = end.unwrap_or(self.state.sp() + self.state.lowered);
        self.escape_as_copies(|this| this.escape_value(to, false));
        self.values[to.index()] = Abstract::Unknown;
        self.state.bases |= self.state.pointing_at(start) - RegSet::of(base);
        // What is left over is copied through the same register, and so out of sight.
        let has_rest = self.context.reads.is_read_after(self.at, base.whole());
        self.state.note_outgoing(start, end + if has_rest { 7 } else { 0 });
    }
}

impl Context<'_> {
    /// Whether the call in a position is to `memcpy`, and its result is not used. That would point at the copy, and nothing
    /// points at an argument.
    pub(super) fn is_blind_copy(&self, at: usize) -> bool {
        self.code.insts[at].flow.callee().is_some_and(|callee| self.image.given_name(callee) == Some("memcpy"))
            && !self.reads.is_read_after(at, self.image.convention.first_result(Class::Int).whole())
    }

    /// The address at which the instruction in a position stores something that has only been loaded.
    pub(super) fn copied_to(&self, at: usize) -> Option<Value> {
        let slicer = &self.slicer;
        let is_load = |&source: &Operand| match slicer.op(source) {
            Op::Unary(UnaryOp::Zext, inner) => matches!(slicer.op(source.beside(inner)), Op::Load(_)),
            op => matches!(op, Op::Load(_)),
        };
        self.code.insts[at].meaning().ops().find_map(|(_, op)| {
            let Op::Store(to, value) = op else { return None };
            let sources = slicer.definitions(Operand { at, value }, slicer.private_location(Operand { at, value })?)?;
            sources.iter().all(is_load).then_some(to)
        })
    }
}
