//! Tells code from the data that lies among it, by speculative disassembly: a recursive descent that needs no more than
//! the file, and follows only direct jumps.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::binary::{Binary, SectionKind};
use crate::x86::meaning::Control;
use crate::x86::{Decoder, Instruction, Reg, RegUnits, StackStep};

/// Random bytes show what they are long before so many instructions.
const SAMPLE: usize = 256;
/// How far into a function a jump's target is held against its instructions.
const MAX_SWEPT: u64 = 16 << 10;
/// Fewer instructions than this may make sense by chance.
const MIN_CONVINCING: usize = 4;

/// What bytes look like when they are read as the start of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reading {
    /// They lead to something that cannot run.
    Data,
    /// They could run, but not as a function.
    Odd,
    /// They are a function of a few instructions.
    Short,
    Function,
}

/// Visits the instructions inside `bounds` that can be reached from `starts`. `visit` says whether to go on after one.
fn descend(binary: &Binary, mut starts: Vec<u64>, bounds: &Range<u64>, mut visit: impl FnMut(&Instruction) -> bool) {
    let mut seen = FxHashSet::default();
    while let Some(start) = starts.pop() {
        for inst in Decoder::at(binary, start) {
            if !(bounds.contains(&inst.address()) && seen.insert(inst.address()) && visit(&inst)) {
                break;
            }
            starts.extend(inst.target());
            if matches!(inst.meaning().control, Control::Jump(_) | Control::Return | Control::Trap | Control::Unknown) {
                break;
            }
        }
    }
}

/// Whether an address is an import's, or lies in code and not inside an instruction of a function that the file lists.
fn may_be_instruction(binary: &Binary, address: u64) -> bool {
    let before = &binary.extents()[..binary.extents().partition_point(|extent| extent.start <= address)];
    match before.last().filter(|extent| address - extent.start < extent.size.min(MAX_SWEPT)) {
        Some(extent) => {
            Decoder::at(binary, extent.start).map(|inst| inst.address()).find(|&start| start >= address)
                == Some(address)
        }
        None => {
            binary.section_at(address).map_or(binary.symbol_at(address).is_some(), |it| it.kind == SectionKind::Code)
        }
    }
}

/// Judges the bytes at `start`, which lie in a stretch that ends at `end`.
pub(super) fn reading(binary: &Binary, start: u64, end: u64) -> Reading {
    let (mut worst, mut count, mut calls) = (Reading::Function, 0, false);
    // Along the first path: whether the flags have been set, and the slots pushed while nothing else has moved the stack.
    let (mut next, mut has_flags, mut pushed) = (start, false, Some(0));
    descend(binary, vec![start], &(start..end), |inst| {
        let (control, effects) = (inst.meaning().control, inst.effects());
        let is_call = matches!(control, Control::Call(_));
        let falls_through = matches!(control, Control::Next | Control::Repeat { .. } | Control::Branch(_));
        if inst.is_invalid()
            || binary.bytes_at(inst.address()).starts_with(&[0, 0])
            || inst.target().is_some_and(|target| !may_be_instruction(binary, target))
            || (falls_through && inst.end() >= end)
        {
            worst = Reading::Data;
        }
        let mut is_odd = control == Control::Unknown;
        if inst.address() == next {
            pushed = match effects.stack_step {
                Some(StackStep::Push(_)) => pushed.map(|slots| slots + 1),
                Some(StackStep::Pop) => pushed.map(|slots| slots - 1),
                None => pushed.filter(|_| !effects.written.has(Reg::STACK_POINTER)),
            };
            is_odd |= (!has_flags && effects.needs.meets(RegUnits::FLAGS))
                || pushed.is_some_and(|slots| slots < 0 || (slots > 0 && control == Control::Return));
            has_flags |= !effects.changed_flags().is_empty();
            next = if falls_through { inst.end() } else { u64::MAX };
        }
        worst = if is_odd { worst.min(Reading::Odd) } else { worst };
        (count, calls) = (count + 1, calls || (is_call && inst.target().is_some()));
        // Anything may follow a call, which need not return.
        worst > Reading::Data && count < SAMPLE && !is_call
    });
    if count < MIN_CONVINCING && !calls { worst.min(Reading::Short) } else { worst }
}

/// Whether the bytes at an address read as a function, however short.
pub(crate) fn may_be_function(binary: &Binary, address: u64) -> bool {
    reading(binary, address, address + binary.bytes_at(address).len() as u64) >= Reading::Short
}

/// The runs of instructions in a stretch of code that its functions plainly reach, in order. None goes on into an address
/// that `is_data`.
pub(crate) fn instruction_runs(binary: &Binary, bounds: Range<u64>, is_data: impl Fn(u64) -> bool) -> Vec<Range<u64>> {
    let extents = &binary.extents()[binary.extents().partition_point(|extent| extent.start < bounds.start)..];
    let starts = extents.iter().map(|extent| extent.start).take_while(|&start| start < bounds.end);
    let mut runs = Vec::new();
    descend(binary, starts.collect(), &bounds, |inst| {
        let is_instruction = !inst.is_invalid() && !inst.range().any(&is_data);
        runs.extend(is_instruction.then(|| inst.range()));
        is_instruction
    });
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|next, run| (next.start <= run.end).then(|| run.end = run.end.max(next.end)).is_some());
    runs
}
