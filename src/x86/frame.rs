//! The layout of a function's frame: which bytes become values, and which stay in memory.
//!
//! Offsets are in bytes from the stack pointer at entry, where the return address lies.

use std::ops::Range;

use iced_x86::Mnemonic;
use rustc_hash::FxHashMap;

use super::Convention;
use super::code::{Chore, Code, Flow, Inst};
use super::effects::register_operand;
use super::registers::{RAX, Reg};
use super::stack::{DYNAMIC, Role, is_dynamic, is_realigned};
use crate::ir::Width;

/// The most slots of stack arguments that are modelled.
pub(super) const MAX_STACK_ARGUMENTS: u32 = 512;

/// A read or a write of a known slot.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub offset: i32,
    pub size: i32,
    /// Whether it writes without reading.
    pub is_store: bool,
    pub is_push: bool,
    /// The register stored, if it still held its value from entry.
    pub entry_value: Option<Reg>,
    /// The address of the instruction.
    pub at: u64,
}

/// An address that is used in a way that cannot be followed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Escape {
    pub offset: i32,
    /// The stack pointer at the time, less any arguments being pushed.
    pub floor: Option<i32>,
    pub is_direct: bool,
    /// Whether it may only have served to write stack arguments.
    pub is_copy: bool,
}

/// What following the stack pointer has found.
#[derive(Default)]
pub(super) struct Survey {
    pub accesses: Vec<Access>,
    pub escapes: Vec<Escape>,
    /// For each call, by address, how many slots were written just before it where its stack arguments would be.
    pub passed: FxHashMap<u64, u32>,
    /// If the stack is realigned, the offset below which the locals lie.
    pub realigned_ceiling: Option<i32>,
}

pub(super) struct Frame {
    /// The local area, if an address in it escapes.
    pub memory: Range<i32>,
    /// What lies inside that area and is no part of it: the canary, saved registers and the return address. In order.
    holes: Vec<Range<i32>>,
    /// Where the locals end and the saved registers start.
    ceiling: i32,
    /// The offsets and widths at which known slots are read.
    pub loads: Vec<(i32, Width)>,
    /// Whether the stack arguments are reached through a pointer, so that their number is not known.
    pub is_variadic: bool,
    /// How many bytes are used of each stack argument.
    pub argument_sizes: Vec<u8>,
    /// The addresses of stores that do not show their register to be a parameter: a push that only aligns the stack,
    /// and a variadic function's saving of every register that might hold an argument.
    pub blind_stores: Vec<u64>,
    /// The slot that only aligns the stack, if nothing else is kept in it.
    pub padding: Option<i32>,
    /// For each call, by address, how many stack arguments it seems to be given.
    pub passed: FxHashMap<u64, u32>,
}

impl Frame {
    pub fn new(convention: &Convention, code: &Code, survey: Survey) -> Frame {
        let Survey { mut accesses, escapes, mut passed, realigned_ceiling } = survey;
        accesses.sort_unstable_by_key(|access| (access.offset, access.at));
        let slot = |offset: i32| {
            let first = accesses.partition_point(|access| access.offset < offset);
            &accesses[first..accesses.partition_point(|access| access.offset < offset + 8)]
        };
        let first_argument = 8 + convention.home_space as i32;
        let saves = variadic_saves(convention, &accesses);
        let reads_arguments = accesses.last().is_some_and(|access| access.offset >= first_argument);
        let is_variadic = escapes.iter().any(|escape| match escape.offset {
            offset if offset >= first_argument => escape.is_direct || offset == first_argument || reads_arguments,
            // Windows saves the registers just below the stack arguments, and walks through both as one.
            offset => offset > 8 && !saves.is_empty() && slot(offset).iter().all(|access| access.is_store),
        });
        let mut blind_stores = if is_variadic { saves } else { Vec::new() };
        let is_save = |access: &Access| {
            access.entry_value.is_some_and(|reg| !convention.is_volatile(reg))
                && slot(access.offset).iter().all(|other| !other.is_store || other.entry_value == access.entry_value)
        };
        let mut ceiling = realigned_ceiling.unwrap_or(0);
        while slot(ceiling - 8).iter().any(|access| access.is_push && is_save(access)) {
            ceiling -= 8;
        }
        let padding = padding_pushes(code, ceiling - 8, slot(ceiling - 8));
        let has_padding = !padding.is_empty();
        blind_stores.extend(padding);
        let is_unused = slot(ceiling - 8).iter().all(|access| access.is_push || !access.is_store);
        let padding = (has_padding && is_unused).then_some(ceiling - 8);
        let canary = canary_slot(code);
        let locals = || escapes.iter().filter(|escape| !is_variadic || escape.offset < 8);
        let (mut memory, mut holes) = (0..0, Vec::new());
        if let Some(highest) = locals().map(|escape| escape.offset).max() {
            let moved_saves =
                accesses.iter().filter(|access| (highest + 1..ceiling).contains(&access.offset) && is_save(access));
            memory.end = moved_saves
                .map(|access| access.offset)
                .chain(canary.filter(|&at| at > highest))
                .fold(ceiling, i32::min);
            if (8..first_argument).contains(&highest) {
                memory.end = first_argument;
            }
            memory.start = lowest_local(convention, code, &accesses, locals()).min(memory.end);
            // A variadic function saves its arguments above the canary.
            holes.extend(
                [canary.map(|at| at..at + 8), Some(ceiling..8)]
                    .into_iter()
                    .flatten()
                    .filter(|hole| memory.contains(&hole.start)),
            );
            for access in accesses.iter().rev().filter(|access| !is_dynamic(access.offset)) {
                if access.offset < memory.end && access.offset + access.size > memory.start {
                    memory = memory.start.min(access.offset)..memory.end.max(access.offset + access.size);
                }
            }
        }
        for call in code.insts.iter().filter(|inst| matches!(inst.flow, Flow::Call { .. })) {
            let Some(count) = passed.get_mut(&call.raw.ip()).filter(|count| **count > 0) else { continue };
            let is_argument = |&index: &u32| {
                let offset = call.sp + convention.home_space as i32 + 8 * index as i32;
                let is_local = slot(offset).iter().any(|access| !access.is_store)
                    || escapes.iter().any(|escape| escape.offset == offset && !escape.is_copy);
                let is_pushed = slot(offset).iter().any(|access| access.is_push);
                // Popping an argument reads it too, but then no push of the prologue put it there.
                offset < ceiling - if has_padding { 8 } else { 0 } && (!is_local || is_pushed)
            };
            *count = (0..*count).take_while(is_argument).count() as u32;
        }
        let mut argument_sizes = Vec::new();
        for access in accesses.iter().filter(|access| access.offset >= first_argument && !is_variadic) {
            for byte in (access.offset..access.offset + access.size).map(|offset| (offset - first_argument) as usize) {
                if byte / 8 < MAX_STACK_ARGUMENTS as usize {
                    argument_sizes.resize(argument_sizes.len().max(byte / 8 + 1), 0);
                    argument_sizes[byte / 8] = argument_sizes[byte / 8].max((byte as u8 % 8 + 1).next_power_of_two());
                }
            }
        }
        // What is read back from where a register was saved is the caller's, and of no use here.
        let mut loads: Vec<&Access> = Vec::new();
        for same in accesses.chunk_by(|a, b| a.offset == b.offset) {
            if !(same[0].offset >= ceiling && same.iter().any(|access| access.is_push && is_save(access))) {
                loads.extend(same.iter().filter(|access| !access.is_store));
            }
        }
        let loads = loads
            .into_iter()
            .filter_map(|access| Some((access.offset, Width::from_bits(8 * access.size as u32)?)))
            .collect();
        blind_stores.sort_unstable();
        Frame { memory, holes, ceiling, loads, is_variadic, argument_sizes, blind_stores, padding, passed }
    }

    /// Whether the bytes at an offset become a value.
    pub fn is_promoted(&self, offset: i32) -> bool {
        match offset {
            ..DYNAMIC => true,
            _ if self.holes.iter().any(|hole| hole.contains(&offset)) => true,
            _ => !(is_dynamic(offset) || self.memory.contains(&offset) || (self.is_variadic && offset >= 8)),
        }
    }

    /// Whether a slot is among those in which the prologue saves registers.
    pub fn is_saved(&self, offset: i32) -> bool {
        (self.ceiling..0).contains(&offset)
    }

    /// The local area without its holes.
    pub fn exposed(&self) -> Vec<Range<i64>> {
        let starts = [self.memory.start].into_iter().chain(self.holes.iter().map(|hole| hole.end));
        let ends = self.holes.iter().map(|hole| hole.start).chain([self.memory.end]);
        starts
            .zip(ends)
            .filter(|&(start, end)| start < end && !is_realigned(start))
            .map(|(start, end)| start.into()..end.into())
            .collect()
    }
}

/// The lowest offset that an escaped address may reach.
fn lowest_local<'a>(
    convention: &Convention,
    code: &Code,
    accesses: &[Access],
    escapes: impl Iterator<Item = &'a Escape>,
) -> i32 {
    let fixed = || code.insts.iter().filter(|inst| !is_dynamic(inst.sp));
    let deepest = fixed().map(|inst| inst.sp).min().unwrap_or(0);
    let is_leaf = !code.insts.iter().any(|inst| matches!(inst.flow, Flow::Call { tail: false, .. }));
    let home_space = if is_leaf { 0 } else { convention.home_space as i32 };
    // A pointer may be biased to lie outside its object, so the stack pointer is the better guide.
    let (mut lowest, mut lowest_pointer) = (0, 0);
    for escape in escapes {
        lowest = lowest.min(escape.floor.unwrap_or(deepest) + home_space);
        lowest_pointer = escape.offset.min(lowest_pointer);
    }
    let lowest_used = accesses.iter().map(|access| access.offset).find(|&offset| !is_dynamic(offset)).unwrap_or(0);
    if is_leaf && lowest_used.min(lowest_pointer) < deepest {
        deepest - convention.red_zone
    } else {
        lowest.min(lowest_pointer.max(deepest))
    }
}

/// The addresses of the stores with which a variadic function saves its argument registers in a row.
fn variadic_saves(convention: &Convention, accesses: &[Access]) -> Vec<u64> {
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

/// The pushes of a scratch register that only align the stack after the saved registers, given the accesses to that slot.
fn padding_pushes(code: &Code, offset: i32, accesses: &[Access]) -> Vec<u64> {
    let is_popped_for_use = |window: &[Inst]| {
        let pop = &window[0];
        let mut after = window[1..].iter().skip_while(|inst| inst.raw.mnemonic() == Mnemonic::Pop);
        let is_read = |inst: &Inst| match inst.flow {
            Flow::Return => register_operand(&pop.raw, 0) == Some(RAX),
            _ => true,
        };
        after.next().is_none_or(is_read)
    };
    let inst_at = |address: u64| code.insts.iter().position(|inst| inst.raw.ip() == address);
    let pushes: Vec<_> = accesses.iter().filter(|access| access.is_push).collect();
    if offset % 16 == 0 || pushes.len() > 8 || accesses.len() > 64 {
        return Vec::new();
    }
    // `rax` holds no argument, so whatever becomes of the slot, its first value was not wanted.
    let is_rax = |push: &&Access| {
        inst_at(push.at).is_some_and(|at| code.insts[at].effects.reads.has(RAX)) && push.entry_value.is_some()
    };
    let is_overwritten = accesses.iter().any(|access| access.is_store && !access.is_push);
    let is_unread = || {
        let mut loads = accesses.iter().filter(|access| !access.is_store).filter_map(|access| inst_at(access.at));
        loads.all(|at| {
            if code.insts[at].raw.mnemonic() == Mnemonic::Pop {
                !is_popped_for_use(&code.insts[at..])
            } else {
                is_overwritten
            }
        })
    };
    let is_padding = !pushes.is_empty()
        && pushes.iter().all(|push| push.entry_value.is_some())
        && (pushes.iter().all(is_rax) || is_unread());
    if is_padding { pushes.iter().map(|push| push.at).collect() } else { Vec::new() }
}

/// Where the stack protector's value is kept.
fn canary_slot(code: &Code) -> Option<i32> {
    match code.insts.iter().find(|inst| inst.chore == Chore::KeepsCanary)?.role {
        Role::Accesses(offset) => Some(offset),
        _ => None,
    }
}
