//! Stack arguments: those that a function takes, and those that it seems to pass.

use rustc_hash::FxHashMap;

use super::areas::Areas;
use super::slots::{Slots, is_pop};
use crate::ir::BinaryOp;
use crate::recover::code::Inst;
use crate::recover::stack::{Access, Escape, Outgoing};
use crate::x86::meaning::Op;
use crate::x86::{RETURN_ADDRESS_SIZE, Reg};

/// A function that uses its stack arguments past so many bytes reaches them in memory, and has no parameter for each.
const MAX_NAMED_ARGUMENTS: i32 = 4096;

impl Slots<'_> {
    /// Which addresses are among the stack arguments. `has_saves` says that registers are saved as for `va_start`.
    pub fn areas(&self, escapes: &[Escape], has_saves: bool) -> Areas {
        let (&Slots { convention, accesses, ceiling, .. }, first_argument) = (self, self.first_argument());
        let local_stores = || {
            let stores = accesses.iter().filter(|access| access.is_store && access.offset < ceiling);
            stores
                .filter(|store| !self.is_save(store))
                .map(|store| self.at(store.offset & -8).iter().any(|other| !other.is_store))
        };
        let reads_arguments = accesses.last().is_some_and(|access| access.offset >= first_argument);
        // Windows saves the registers just below the stack arguments, and walks through both as one.
        let walks_home_space = |offset: i32| {
            offset > RETURN_ADDRESS_SIZE && has_saves && self.at(offset).iter().all(|access| access.is_store)
        };
        let points_at_arguments = escapes.iter().any(|escape| match escape.offset {
            offset if offset >= first_argument => escape.is_direct || offset == first_argument || reads_arguments,
            offset => walks_home_space(offset),
        });
        // The home space may hold locals, so only an index past it is in doubt.
        let is_in_doubt =
            !convention.positional || escapes.iter().any(|it| it.is_indexed && it.offset >= first_argument);
        let areas = match !has_saves && is_in_doubt {
            true => Areas::of(escapes, ceiling, points_at_arguments, local_stores()),
            false => Areas::plain(points_at_arguments),
        };
        let reaches_far = accesses.last().is_some_and(|access| access.offset >= first_argument + MAX_NAMED_ARGUMENTS);
        Areas { argument_floor: areas.argument_floor.or(reaches_far.then_some(RETURN_ADDRESS_SIZE)), ..areas }
    }

    /// How many bytes are used of each stack argument.
    pub fn argument_sizes(&self) -> Vec<u8> {
        let (mut sizes, first) = (Vec::new(), self.first_argument());
        for access in self.accesses.iter().filter(|access| access.offset >= first) {
            for byte in (access.offset..access.offset + access.size).map(|offset| (offset - first) as usize) {
                sizes.resize(sizes.len().max(byte / 8 + 1), 0);
                sizes[byte / 8] = sizes[byte / 8].max((byte as u8 % 8 + 1).next_power_of_two());
            }
        }
        sizes
    }

    /// A bit for each of the first 64 stack arguments that is stored to.
    pub fn changed_arguments(&self) -> u64 {
        let stores = self.accesses.iter().filter(|access| access.changes && access.offset >= self.first_argument());
        let bytes = stores.flat_map(|store| store.offset..store.offset + store.size);
        bytes.fold(0, |slots, at| slots | 1u64.unbounded_shl((at - self.first_argument()) as u32 / 8))
    }

    /// For each call, by position, how many of the slots that were written for it seem to be arguments.
    pub fn passed(
        &self,
        outgoing: Vec<(usize, Outgoing)>,
        escapes: &[Escape],
        mut bounds: Vec<i32>,
    ) -> FxHashMap<usize, u32> {
        let &Slots { convention, code, stack, ceiling, .. } = self;
        let (has_padding, padding) = (self.has_padding(), self.padding());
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
                written.has(first) && self.at(stack.sp(call) + 8 * first as i32).iter().all(|access| access.is_store);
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
                    self.at(offset).iter().any(|access| is_read(access) || (self.is_save(access) && !access.is_push))
                        || escaping.binary_search(&offset.div_euclid(8)).is_ok();
                // Popping an argument reads it too, but then no push of the prologue put it there.
                let is_padding = has_padding && offset == ceiling - 8;
                let is_pushed =
                    written.has(index) && !is_padding && self.at(offset).iter().any(|access| access.is_push);
                offset < ceiling && Some(offset) != padding && (!is_local || is_pushed)
            };
            // An argument may leave a gap before it, to be aligned.
            let last = (first..written.end()).take_while(may_be_argument).filter(|&index| written.has(index)).last();
            passed.extend(last.map(|last| (call, last + 1 - first)));
        }
        passed
    }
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
