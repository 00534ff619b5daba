//! The layout of a function's frame: which bytes become values, and which stay in memory.
//!
//! Offsets are in bytes from the stack pointer at entry, where the return address lies.

mod areas;
mod arguments;
mod local_area;
mod slots;

use std::ops::Range;

use rustc_hash::FxHashMap;

use self::areas::Areas;
use self::slots::{Slots, room_pushes, variadic_saves};
use super::code::Code;
use super::image::Image;
use super::preserved::preserved;
use super::stack::{Access, DYNAMIC, Escape, FrameUses, Stack, is_dynamic, is_realigned};
use super::variables;
use crate::ir::{StackSlot, Width};
use crate::x86::{RETURN_ADDRESS_SIZE, RegSet};

/// The most that gcc can be told that the stack is aligned to.
pub(super) const MAX_STACK_ALIGN: u16 = 4096;

#[derive(Clone)]
pub(super) struct Frame {
    /// The local area, if an address in it escapes.
    pub memory: Range<i32>,
    /// What lies inside that area and is no part of it: the canary, saved registers, the return address and
    /// variables that are out of reach. In order.
    holes: Vec<Range<i32>>,
    /// The parts of the local area that belong to no variable whose address is taken, where that is known.
    pub out_of_reach: Vec<Range<i32>>,
    /// What may show more of those parts, once the signatures are known.
    pub locals: Option<Box<variables::Locals>>,
    pub is_unoptimized: bool,
    /// The same on weaker evidence.
    pub looks_unoptimized: bool,
    /// The most alignment that the offset of an escaped local has.
    align: u16,
    /// Where the locals end and the saved registers start.
    ceiling: i32,
    /// The lowest offset that is accessed, or whose address escapes.
    pub floor: i32,
    /// The offsets and widths at which known slots are read.
    pub loads: Vec<(i32, Width)>,
    /// Those offsets that lie below the stack pointer, where only a callee has written.
    pub stale: Vec<i32>,
    /// Whether the stack arguments are reached through a pointer, so that their number is not known.
    pub is_variadic: bool,
    /// Then the offset from which an address is one among those arguments.
    pub argument_floor: Option<i32>,
    /// Whether an address with an index may be of a local as well as of a stack argument.
    pub has_both_areas: bool,
    /// Whether one of the two had to be chosen.
    pub is_area_guessed: bool,
    /// Whether what stays in memory has to be current at all times, for the second return of `setjmp` or its like.
    pub is_volatile: bool,
    /// How many bytes are used of each stack argument.
    pub argument_sizes: Vec<u8>,
    /// A bit for each stack argument that is stored to.
    pub changed_arguments: u64,
    /// The positions of stores that do not show their register to be a parameter: a push that only aligns the stack,
    /// and a variadic function's saving of every register that might hold an argument.
    pub blind_stores: Vec<usize>,
    /// The positions of the spills that nothing reads: no load, and no pointer, since they lie below all that escapes.
    pub dead_spills: Vec<usize>,
    /// The slot that only aligns the stack, if nothing else is kept in it.
    pub padding: Option<i32>,
    /// For each call, by position, how many stack arguments it seems to be given.
    pub passed: FxHashMap<usize, u32>,
    /// The caller-saved registers that are saved here, and restored before every return.
    pub preserved: RegSet,
}

impl Frame {
    pub fn new(image: &Image, code: &Code, stack: &Stack, uses: FrameUses) -> Frame {
        let convention = image.convention;
        let FrameUses { mut accesses, mut escapes, bounds, outgoing, returns_twice, realigned_ceiling, .. } = uses;
        accesses.sort_unstable_by_key(|access| (access.offset, access.at));
        let slots = Slots::new(convention, code, stack, &accesses, realigned_ceiling.unwrap_or(0));
        // A parameter that is changed in the caller's frame keeps that value for a second return too.
        let changed = accesses.iter().filter(|access| returns_twice && access.changes && access.offset > 0);
        escapes.extend(changed.map(|store| Escape::direct(store.offset.min(slots.first_argument()))));
        let saves = variadic_saves(convention, &accesses);
        let Areas { argument_floor, has_both, is_guessed } = slots.areas(&escapes, !saves.is_empty());
        let is_variadic = argument_floor.is_some();
        let mut blind_stores = if is_variadic { saves } else { Vec::new() };
        blind_stores.extend(slots.padding_pushes.iter().copied().chain(room_pushes(code, &accesses)));
        blind_stores.sort_unstable();
        let locals = escapes.iter().filter(|escape| {
            argument_floor.is_none_or(|floor| escape.offset < floor || (has_both && escape.is_indexed))
        });
        let (memory, holes) = slots.local_area(locals.clone());
        let offsets = locals.map(|escape| escape.offset).filter(|&offset| offset < 0);
        let align = offsets.filter_map(alignment_at).max().unwrap_or(1);
        let is_unoptimized = !convention.positional && variables::is_unoptimized(convention, code, &accesses);
        let looks_unoptimized = is_unoptimized || variables::homes_parameter(convention, code, &accesses);
        let is_fixed = || !is_realigned(memory.start) && (0..code.insts.len()).all(|at| !is_dynamic(stack.sp(at)));
        let (mut out_of_reach, mut locals) = (Vec::new(), None);
        if !convention.positional && !memory.is_empty() && !returns_twice && is_fixed() {
            let description = image.binary.description(code.insts[0].address()).filter(|it| !it.variables.is_empty());
            let area = variables::Area { code, stack, bytes: memory.clone(), accesses: &accesses, escapes: &escapes };
            out_of_reach.extend(is_unoptimized.then(|| area.out_of_reach(description)).into_iter().flatten());
            // Other code keeps few variables in its frame, so the search would not pay.
            locals = (description.is_none() && !is_variadic && variables::has_plain_frame(convention, code, &accesses))
                .then(|| Box::new(area.locals()));
        }
        let width_of = |load: &Access| Width::WITH_EXTENDED.into_iter().find(|it| it.bytes() as i32 == load.size);
        let lowest = escapes.iter().map(|escape| escape.offset).min().unwrap_or(memory.start);
        let mut frame = Frame {
            holes,
            out_of_reach: Vec::new(),
            locals,
            is_unoptimized,
            looks_unoptimized,
            align,
            ceiling: slots.ceiling,
            floor: accesses.iter().map(|access| access.offset).fold(lowest.min(0), i32::min),
            loads: slots.loads().filter_map(|load| Some((load.offset, width_of(load)?))).collect(),
            stale: slots.stale_loads(),
            is_variadic,
            argument_floor,
            has_both_areas: has_both,
            is_area_guessed: is_guessed,
            is_volatile: returns_twice,
            argument_sizes: if is_variadic { Vec::new() } else { slots.argument_sizes() },
            changed_arguments: slots.changed_arguments(),
            blind_stores,
            dead_spills: slots.dead_spills(memory.start, lowest),
            padding: slots.padding(),
            passed: slots.passed(outgoing, &escapes, bounds),
            preserved: preserved(convention, code, &accesses, &escapes, |offset| !memory.contains(&offset)),
            memory,
        };
        frame.exclude(out_of_reach);
        frame
    }

    /// Takes parts that no pointer reaches out of the local area.
    pub fn exclude(&mut self, parts: impl IntoIterator<Item = Range<i32>>) {
        let Frame { memory, holes, out_of_reach, .. } = self;
        out_of_reach.extend(parts);
        if out_of_reach.is_empty() {
            return;
        }
        variables::merge(out_of_reach);
        holes.extend(out_of_reach.iter().cloned());
        variables::merge(holes);
        holes.retain(|hole| hole.start < memory.end && memory.start < hole.end);
        memory.end =
            holes.pop_if(|last| last.end >= memory.end).map_or(memory.end, |last| last.start.max(memory.start));
        if holes.first().is_some_and(|first| first.start <= memory.start) {
            memory.start = holes.remove(0).end;
        }
    }

    /// Takes what lies below an offset out of the local area.
    pub fn leave_out(&mut self, below: Option<i32>) {
        let start = below
            .filter(|&below| self.memory.contains(&below) && is_realigned(below) == is_realigned(self.memory.start));
        self.memory.start = start.unwrap_or(self.memory.start);
    }

    /// Whether the bytes at an offset become a value.
    pub fn is_promoted(&self, offset: i32) -> bool {
        match offset {
            ..DYNAMIC => true,
            _ if self
                .holes
                .get(self.holes.partition_point(|hole| hole.end <= offset))
                .is_some_and(|it| it.start <= offset) =>
            {
                true
            }
            _ => {
                !(is_dynamic(offset)
                    || self.memory.contains(&offset)
                    || (self.is_variadic && offset >= RETURN_ADDRESS_SIZE))
            }
        }
    }

    /// Whether a slot is among those in which the prologue saves registers.
    pub fn is_saved(&self, offset: i32) -> bool {
        (self.ceiling..0).contains(&offset)
    }

    /// The stack slot for the local area, unless that is realigned. A lone scalar needs only its own alignment.
    ///
    /// A compiler that is told of a stack with more than the convention's alignment aligns a local by its offset alone.
    pub fn slot(&self, stack_align: u32) -> Option<StackSlot> {
        let Range { start, end } = self.memory;
        let slot = (!is_realigned(start) && start < end).then(|| StackSlot::covering(start.into()..end.into()))?;
        let slot = StackSlot { align: stack_align.min(self.align.into()).max(slot.align), ..slot };
        let own = 1 << (start - RETURN_ADDRESS_SIZE).trailing_zeros().min(slot.align.ilog2());
        Some(if self.out_of_reach.is_empty() || slot.size > own.into() {
            slot
        } else {
            StackSlot { align: own, ..slot }
        })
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

/// How much an offset in the fixed frame keeps of the alignment that the stack had before the call.
pub(super) fn alignment_at(offset: i32) -> Option<u16> {
    (!is_dynamic(offset) && !is_realigned(offset))
        .then(|| 1 << (offset - RETURN_ADDRESS_SIZE).trailing_zeros().min(MAX_STACK_ALIGN.ilog2()))
}
