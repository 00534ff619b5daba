//! The accesses to a frame, by slot, and which of them only save registers or make room.

use crate::ir::{Class, Width};
use crate::recover::code::{Code, Flow, Inst};
use crate::recover::stack::{Access, Stack};
use crate::x86::meaning::Op;
use crate::x86::{Convention, RETURN_ADDRESS_SIZE, StackStep};

/// So many instructions before the store of an argument are searched for the pushes that make room for it.
const MAX_ROOM_DISTANCE: usize = 16;

pub(super) struct Slots<'a> {
    pub convention: &'a Convention,
    pub code: &'a Code,
    pub stack: &'a Stack,
    /// By offset, and then by position.
    pub accesses: &'a [Access],
    /// Where the locals end and the saved registers start.
    pub ceiling: i32,
    /// The positions of the pushes that only align the stack, just below that.
    pub padding_pushes: Vec<usize>,
}

impl<'a> Slots<'a> {
    /// The prologue's pushes start at `top`.
    pub fn new(convention: &'a Convention, code: &'a Code, stack: &'a Stack, accesses: &'a [Access], top: i32) -> Self {
        let mut slots = Slots { convention, code, stack, accesses, ceiling: top, padding_pushes: Vec::new() };
        while slots.at(slots.ceiling - 8).iter().any(|access| access.is_push && slots.is_save(access)) {
            slots.ceiling -= 8;
        }
        slots.padding_pushes = padding_pushes(convention, code, slots.ceiling - 8, slots.at(slots.ceiling - 8));
        slots
    }

    /// The accesses that start in the eight bytes from an offset.
    pub fn at(&self, offset: i32) -> &'a [Access] {
        let first = self.accesses.partition_point(|access| access.offset < offset);
        &self.accesses[first..self.accesses.partition_point(|access| access.offset < offset + 8)]
    }

    /// Whether a store saves a callee-saved register, in a slot that holds nothing else.
    pub fn is_save(&self, access: &Access) -> bool {
        access.entry_value.is_some_and(|reg| !self.convention.caller_saved.has(reg))
            && self.at(access.offset).iter().all(|other| !other.is_store || other.entry_value == access.entry_value)
    }

    /// The offset of the first stack argument.
    pub fn first_argument(&self) -> i32 {
        RETURN_ADDRESS_SIZE + self.convention.home_space as i32
    }

    pub fn has_padding(&self) -> bool {
        !self.padding_pushes.is_empty()
    }

    /// The slot that only aligns the stack, if nothing else is kept in it.
    pub fn padding(&self) -> Option<i32> {
        let is_unused = self.at(self.ceiling - 8).iter().all(|access| access.is_push || !access.is_store);
        (self.has_padding() && is_unused).then_some(self.ceiling - 8)
    }

    pub fn is_leaf(&self) -> bool {
        !self.code.calls().any(|(_, call)| matches!(call.flow, Flow::Call { tail: false, .. }))
    }

    /// The loads, less those that read back a saved register: that is the caller's, and of no use here.
    pub fn loads(&self) -> impl Iterator<Item = &'a Access> {
        let is_saved = |same: &[Access]| {
            same[0].offset >= self.ceiling && same.iter().any(|access| access.is_push && self.is_save(access))
        };
        let slots = self.accesses.chunk_by(|a, b| a.offset == b.offset).filter(move |same| !is_saved(same));
        slots.flatten().filter(|access| !access.is_store)
    }

    /// The offsets of the loads from below the stack pointer, where only a callee has written.
    pub fn stale_loads(&self) -> Vec<i32> {
        let is_stale = |load: &&Access| {
            load.offset < self.stack.sp(load.at) && self.at(load.offset & -8).iter().all(|access| !access.is_store)
        };
        if self.is_leaf() { Vec::new() } else { self.loads().filter(is_stale).map(|load| load.offset).collect() }
    }

    /// The positions of the stores of entry values, between two offsets, that no load reads.
    pub fn dead_spills(&self, start: i32, end: i32) -> Vec<usize> {
        let is_dead = |store: &&Access| {
            let near = || (store.offset - 32..store.offset + store.size).step_by(8).flat_map(|offset| self.at(offset));
            let reads_it = |other: &Access| !other.is_store && other.offset + other.size > store.offset;
            (start..=end - store.size).contains(&store.offset) && !store.is_push && !near().any(reads_it)
        };
        let spills = self.accesses.iter().filter(|access| access.entry_value.is_some());
        spills.filter(is_dead).map(|store| store.at).collect()
    }
}

pub(super) fn is_pop(inst: &Inst) -> bool {
    inst.effects().stack_step == Some(StackStep::Pop)
}

/// The positions of the stores with which a variadic function saves its argument registers in a row.
pub(super) fn variadic_saves(convention: &Convention, accesses: &[Access]) -> Vec<usize> {
    let registers = convention.int_arguments;
    // One whose named parameters fill the general registers saves only the others.
    let last = accesses.iter().find(|access| access.entry_value == registers.last().copied() && access.size == 8);
    let is_in_row = |access: &&Access| {
        access.entry_value.is_some_and(|reg| match registers.iter().rev().position(|&other| other == reg) {
            Some(from_end) => last.is_some_and(|last| access.offset == last.offset - 8 * from_end as i32),
            None => reg.is_vector() && access.size == 16 && convention.passes_in(reg) && !convention.positional,
        })
    };
    accesses.iter().filter(is_in_row).map(|access| access.at).collect()
}

/// The pushes that only make room for a `long double` argument, which is stored there just afterwards.
pub(super) fn room_pushes(code: &Code, accesses: &[Access]) -> Vec<usize> {
    let mut pushes = Vec::new();
    for store in accesses.iter().filter(|access| access.is_store && access.size == Width::W80.bytes() as i32) {
        let before = (code.range_of(code.insts[store.at].block).start..store.at).rev().take(MAX_ROOM_DISTANCE);
        let first = before.take_while(|&at| !code.insts[at].flow.is_call()).last().unwrap_or(store.at);
        for offset in [store.offset, store.offset + 8] {
            let from = |at| accesses.partition_point(|access| (access.offset, access.at) < (offset, at));
            let earlier = &accesses[from(first)..from(store.at)];
            pushes.extend(earlier.last().filter(|access| access.is_push).map(|push| push.at));
        }
    }
    pushes
}

/// The pushes of a scratch register that only align the stack after the saved registers, given the accesses to that slot.
fn padding_pushes(convention: &Convention, code: &Code, offset: i32, accesses: &[Access]) -> Vec<usize> {
    let (result, pushes) = (convention.first_result(Class::Int), accesses.iter().filter(|access| access.is_push));
    let makes_calls = || code.insts.iter().any(|inst| matches!(inst.flow, Flow::Call { .. }));
    let is_popped_for_use = |at: usize| {
        let (next, written) = (code.insts[at..].iter().find(|inst| !is_pop(inst)), code.insts[at].effects().written);
        let is_stored = code.insts[at].meaning().ops().any(|(_, op)| matches!(op, Op::Store(..)));
        next.is_none_or(|next| next.flow != Flow::Return) || written.has(result) || is_stored || !makes_calls()
    };
    let is_overwritten = accesses.iter().any(|access| access.is_store && !access.is_push);
    let is_unread = || {
        let mut loads = accesses.iter().filter(|access| !access.is_store);
        loads.all(|load| if is_pop(&code.insts[load.at]) { !is_popped_for_use(load.at) } else { is_overwritten })
    };
    // The result register holds no argument, so whatever becomes of the slot, its first value was not wanted.
    let is_padding = offset % 16 != 0
        && pushes.clone().all(|push| push.entry_value.is_some())
        && (pushes.clone().all(|push| push.entry_value == Some(result)) || is_unread());
    pushes.filter(|_| is_padding).map(|push| push.at).collect()
}
