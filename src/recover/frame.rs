//! The layout of a function's frame: which bytes become values, and which stay in memory.
//!
//! Offsets are in bytes from the stack pointer at entry, where the return address lies.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::areas::Areas;
use super::code::{Code, Flow, Inst};
use super::image::Image;
use super::preserved::preserved;
use super::stack::{Access, DYNAMIC, Escape, FrameUses, Stack, is_dynamic, is_realigned};
use super::variables;
use crate::ir::{BinaryOp, Class, StackSlot, Width};
use crate::x86::meaning::Op;
use crate::x86::{Convention, Idiom, RETURN_ADDRESS_SIZE, Reg, RegSet, StackStep};

/// A function that uses its stack arguments past so many bytes reaches them in memory, and has no parameter for each.
const MAX_NAMED_ARGUMENTS: i32 = 4096;
/// So many instructions before the store of an argument are searched for the pushes that make room for it.
const MAX_ROOM_DISTANCE: usize = 16;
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
        let FrameUses { mut accesses, mut escapes, mut bounds, outgoing, returns_twice, realigned_ceiling, .. } = uses;
        accesses.sort_unstable_by_key(|access| (access.offset, access.at));
        let slot = |offset: i32| {
            let first = accesses.partition_point(|access| access.offset < offset);
            &accesses[first..accesses.partition_point(|access| access.offset < offset + 8)]
        };
        let first_argument = RETURN_ADDRESS_SIZE + convention.home_space as i32;
        // A parameter that is changed in the caller's frame keeps that value for a second return too.
        let changed = accesses.iter().filter(|access| returns_twice && access.is_store && access.offset > 0);
        escapes.extend(changed.map(|store| Escape::direct(store.offset.min(first_argument))));
        let saves = variadic_saves(convention, &accesses);
        let is_save = |access: &Access| {
            access.entry_value.is_some_and(|reg| !convention.caller_saved.has(reg))
                && slot(access.offset).iter().all(|other| !other.is_store || other.entry_value == access.entry_value)
        };
        let mut ceiling = realigned_ceiling.unwrap_or(0);
        while slot(ceiling - 8).iter().any(|access| access.is_push && is_save(access)) {
            ceiling -= 8;
        }
        let local_stores = || {
            let stores = accesses.iter().filter(|access| access.is_store && access.offset < ceiling);
            stores
                .filter(|store| !is_save(store))
                .map(|store| slot(store.offset & -8).iter().any(|other| !other.is_store))
        };
        let reads_arguments = accesses.last().is_some_and(|access| access.offset >= first_argument);
        // Windows saves the registers just below the stack arguments, and walks through both as one.
        let walks_home_space = |offset: i32| {
            offset > RETURN_ADDRESS_SIZE && !saves.is_empty() && slot(offset).iter().all(|access| access.is_store)
        };
        let points_at_arguments = escapes.iter().any(|escape| match escape.offset {
            offset if offset >= first_argument => escape.is_direct || offset == first_argument || reads_arguments,
            offset => walks_home_space(offset),
        });
        // The home space may hold locals, so only an index past it is in doubt.
        let is_in_doubt =
            !convention.positional || escapes.iter().any(|it| it.is_indexed && it.offset >= first_argument);
        let Areas { argument_floor, has_both, is_guessed } = match saves.is_empty() && is_in_doubt {
            true => Areas::of(&escapes, ceiling, points_at_arguments, local_stores()),
            false => Areas::plain(points_at_arguments),
        };
        let reaches_far = accesses.last().is_some_and(|access| access.offset >= first_argument + MAX_NAMED_ARGUMENTS);
        let argument_floor = argument_floor.or(reaches_far.then_some(RETURN_ADDRESS_SIZE));
        let is_variadic = argument_floor.is_some();
        let mut blind_stores = if is_variadic { saves } else { Vec::new() };
        let padding = padding_pushes(convention, code, ceiling - 8, slot(ceiling - 8));
        let has_padding = !padding.is_empty();
        blind_stores.extend(padding);
        blind_stores.extend(room_pushes(code, &accesses));
        let is_unused = slot(ceiling - 8).iter().all(|access| access.is_push || !access.is_store);
        let padding = (has_padding && is_unused).then_some(ceiling - 8);
        let canary = accesses.iter().find(|access| code.insts[access.at].idiom == Idiom::CanaryStore);
        let canary = canary.map(|access| access.offset);
        let locals = || {
            escapes.iter().filter(|escape| {
                argument_floor.is_none_or(|floor| escape.offset < floor || (has_both && escape.is_indexed))
            })
        };
        let (mut memory, mut holes) = (0..0, Vec::new());
        if let Some(highest) = locals().map(|escape| escape.offset).max() {
            let moved_saves =
                accesses.iter().filter(|access| (highest + 1..ceiling).contains(&access.offset) && is_save(access));
            memory.end = moved_saves
                .map(|access| access.offset)
                .chain(canary.filter(|&at| at > highest))
                .fold(ceiling, i32::min);
            if (RETURN_ADDRESS_SIZE..first_argument).contains(&highest) {
                memory.end = first_argument;
            }
            // A push may make room for locals too, of which only the end may be named.
            let room = if has_padding { ceiling - 8 } else { memory.end };
            memory.start = lowest_local(convention, code, stack, &accesses, locals()).min(memory.end).min(room);
            // A variadic function saves its arguments above the canary.
            holes.extend(
                [canary.map(|at| at..at + 8), Some(ceiling..RETURN_ADDRESS_SIZE)]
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
        let offsets = locals().map(|escape| escape.offset).filter(|&offset| offset < 0);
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
        // The stack pointer that is kept to free an array is not the address of a local.
        let may_be_mark = !outgoing.is_empty() && !escapes.is_empty() && code.insts.iter().any(restores_mark);
        bounds.sort_unstable();
        // The base of an index and the end of a loop may lie outside their array, among the outgoing arguments.
        let may_be_biased =
            |escape: &Escape| !escape.is_direct || escape.is_indexed || bounds.binary_search(&escape.offset).is_ok();
        let is_local = |escape: &&Escape| !(escape.is_copy || may_be_mark || may_be_biased(escape));
        let mut escaping: Vec<_> = escapes.iter().filter(is_local).map(|escape| escape.offset.div_euclid(8)).collect();
        escaping.sort_unstable();
        let mut passed = FxHashMap::default();
        for (call, written) in outgoing {
            let first = convention.home_space / 8;
            let block_start = code.range_of(code.insts[call].block).start;
            let starts_with_argument =
                written.has(first) && slot(stack.sp(call) + 8 * first as i32).iter().all(|access| access.is_store);
            // gcc loads a value back from the argument that it has just stored it in.
            let is_reload = |load: &Access| {
                starts_with_argument
                    && (block_start..call).contains(&load.at)
                    && !code.insts[load.at..call].iter().rev().any(|inst| inst.flow.is_call())
            };
            let may_be_argument = |&index: &u32| {
                let offset = stack.sp(call) + 8 * index as i32;
                // A pop is the shortest way to free an argument.
                let pops_free = has_padding || written.has(index);
                let is_read = |access: &Access| {
                    !(access.is_store
                        || pops_free && is_pop(&code.insts[access.at])
                        || written.has(index) && is_reload(access))
                };
                let is_local =
                    slot(offset).iter().any(|access| is_read(access) || (is_save(access) && !access.is_push))
                        || escaping.binary_search(&offset.div_euclid(8)).is_ok();
                // Popping an argument reads it too, but then no push of the prologue put it there.
                let is_padding = has_padding && offset == ceiling - 8;
                let is_pushed = written.has(index) && !is_padding && slot(offset).iter().any(|access| access.is_push);
                offset < ceiling && Some(offset) != padding && (!is_local || is_pushed)
            };
            // An argument may leave a gap before it, to be aligned.
            let last = (first..written.end()).take_while(may_be_argument).filter(|&index| written.has(index)).last();
            passed.extend(last.map(|last| (call, last + 1 - first)));
        }
        let mut argument_sizes = Vec::new();
        for access in accesses.iter().filter(|access| access.offset >= first_argument && !is_variadic) {
            for byte in (access.offset..access.offset + access.size).map(|offset| (offset - first_argument) as usize) {
                argument_sizes.resize(argument_sizes.len().max(byte / 8 + 1), 0);
                argument_sizes[byte / 8] = argument_sizes[byte / 8].max((byte as u8 % 8 + 1).next_power_of_two());
            }
        }
        // What is read back from where a register was saved is the caller's, and of no use here.
        let mut loads: Vec<&Access> = Vec::new();
        for same in accesses.chunk_by(|a, b| a.offset == b.offset) {
            if !(same[0].offset >= ceiling && same.iter().any(|access| access.is_push && is_save(access))) {
                loads.extend(same.iter().filter(|access| !access.is_store));
            }
        }
        let has_call = code.calls().any(|(_, call)| matches!(call.flow, Flow::Call { tail: false, .. }));
        let is_stale = |load: &&&Access| {
            has_call && load.offset < stack.sp(load.at) && slot(load.offset & -8).iter().all(|access| !access.is_store)
        };
        let stale = loads.iter().filter(is_stale).map(|load| load.offset).collect();
        let loads = loads
            .into_iter()
            .filter_map(|access| {
                Some((
                    access.offset,
                    Width::WITH_EXTENDED.into_iter().find(|width| width.bytes() as i32 == access.size)?,
                ))
            })
            .collect();
        blind_stores.sort_unstable();
        let lowest = escapes.iter().map(|escape| escape.offset).min().unwrap_or(memory.start);
        let is_dead = |store: &&Access| {
            let near = || (store.offset - 32..store.offset + store.size).step_by(8).flat_map(slot);
            let reads_it = |other: &Access| !other.is_store && other.offset + other.size > store.offset;
            (memory.start..=lowest - store.size).contains(&store.offset) && !store.is_push && !near().any(reads_it)
        };
        let spills = accesses.iter().filter(|access| access.entry_value.is_some());
        let dead_spills = spills.filter(is_dead).map(|store| store.at).collect();
        let preserved = preserved(convention, code, &accesses, &escapes, |offset| !memory.contains(&offset));
        let mut frame = Frame {
            memory,
            holes,
            out_of_reach: Vec::new(),
            locals,
            is_unoptimized,
            looks_unoptimized,
            align,
            ceiling,
            floor: accesses.iter().map(|access| access.offset).fold(lowest.min(0), i32::min),
            loads,
            stale,
            is_variadic,
            argument_floor,
            has_both_areas: has_both,
            is_area_guessed: is_guessed,
            is_volatile: returns_twice,
            argument_sizes,
            blind_stores,
            dead_spills,
            padding,
            passed,
            preserved,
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

fn is_pop(inst: &Inst) -> bool {
    inst.effects().stack_step == Some(StackStep::Pop)
}

/// Whether the stack pointer is given a value that was kept elsewhere than in the frame pointer.
fn restores_mark(inst: &Inst) -> bool {
    let meaning = inst.meaning();
    meaning.write_to(Reg::STACK_POINTER).is_some_and(|write| match meaning[write.value] {
        Op::Register(reg, _) => reg != Reg::FRAME_POINTER,
        // Tuned for Atom, gcc moves with `lea`.
        Op::Binary(BinaryOp::Add, base, _) => {
            meaning.register(base).is_some_and(|reg| reg != Reg::FRAME_POINTER && reg != Reg::STACK_POINTER)
        }
        op => matches!(op, Op::Load(_)),
    })
}

/// The lowest offset that an escaped address may reach.
fn lowest_local<'a>(
    convention: &Convention,
    code: &Code,
    stack: &Stack,
    accesses: &[Access],
    escapes: impl Iterator<Item = &'a Escape>,
) -> i32 {
    let offsets = (0..code.insts.len()).map(|at| stack.sp(at)).chain(stack.exits.iter().copied());
    let deepest = offsets.clone().filter(|&sp| !is_dynamic(sp)).min().unwrap_or(0);
    let is_leaf = !code.insts.iter().any(|inst| matches!(inst.flow, Flow::Call { tail: false, .. }));
    let home_space = if is_leaf { 0 } else { convention.home_space as i32 };
    // A pointer may be biased to lie outside its object, so the stack pointer is the better guide.
    let (mut lowest, mut lowest_pointer) = (0, 0);
    for escape in escapes {
        lowest = lowest.min(escape.floor.unwrap_or(deepest) + home_space);
        lowest_pointer = escape.offset.min(lowest_pointer);
    }
    let lowest_used = accesses.iter().map(|access| access.offset).find(|&offset| !is_dynamic(offset)).unwrap_or(0);
    // An array in the red zone may be reached only from its end, which lies above that.
    let may_use_red_zone = convention.red_zone > 0 && !offsets.clone().any(is_dynamic);
    if is_leaf && (may_use_red_zone || lowest_used.min(lowest_pointer) < deepest) {
        deepest - convention.red_zone
    } else {
        lowest.min(lowest_pointer.max(deepest))
    }
}

/// The positions of the stores with which a variadic function saves its argument registers in a row.
fn variadic_saves(convention: &Convention, accesses: &[Access]) -> Vec<usize> {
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
fn room_pushes(code: &Code, accesses: &[Access]) -> Vec<usize> {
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
