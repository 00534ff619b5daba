//! What the last instructions to write the result registers show of a function's result.

use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::ir::{Class, Width};
use crate::recover::body::Body;
use crate::recover::code::{Code, Inst};
use crate::x86::meaning::{Op, Write};
use crate::x86::{Convention, Reg, RegSet, RegUnits};

#[derive(Clone, Copy, Default)]
pub(super) struct ReturnSigns {
    /// Whether it is unoptimized and has a `nop` before its epilogue, as gcc has where it returns nothing.
    pub ends_idle: bool,
    /// Whether it clears the upper half of an integer result on purpose, so that the result has 64 bits.
    pub is_extended: bool,
    /// The registers of second results that some path writes for nothing but a return.
    pub written_halves: RegSet,
    /// That of the second integer, if the argument register before it may be returned as the first, as it is or
    /// with a constant. A pair that comes in those two has its second half in place.
    pub passed_half: RegSet,
    /// The float parameters in result registers that a bitwise operation takes. They are not live until its result is.
    pub masked: RegSet,
}

impl ReturnSigns {
    /// `written` holds the registers that the function writes.
    pub fn of(convention: &Convention, Body { code, frame, .. }: &Body, written: RegSet) -> ReturnSigns {
        let (first, second) = (convention.first_result(Class::Int), convention.second_result(Class::Int));
        let last_writes = if written.has(first) { code.last_writes(first) } else { Vec::new() };
        let is_extended = |&at: &usize| is_zero_extension(code, at, first);
        let mut signs = ReturnSigns { is_extended: last_writes.iter().any(is_extended), ..ReturnSigns::default() };
        // Unoptimized code reads every parameter, and may write a register for nothing.
        if frame.is_unoptimized {
            signs.ends_idle = code.before_epilogue(convention).is_some_and(|(inst, _)| inst.is_padding());
            return signs;
        }
        if written.has(convention.first_result(Class::Float)) {
            let is_masked = |&reg: &Reg| {
                let masks = |inst: &Inst| inst.effects().bitwise.is_some_and(|it| it.sources().has(reg));
                reaches(code, 0..code.range_of(code.insts[0].block).end, reg, masks)
            };
            signs.masked = (convention.result_set & RegSet::VECTOR).iter().filter(is_masked).collect();
        }
        let halves = (second | convention.second_result(Class::Float)) & written;
        let is_left = |&reg: &Reg| code.last_writes(reg).into_iter().any(|at| is_only_returned(code, at, reg));
        signs.written_halves = halves.iter().filter(is_left).collect();
        if let Some(&[neighbour, _]) = convention.int_arguments.windows(2).find(|pair| second.has(pair[1])) {
            let copies = |inst: &Inst, to| moved(inst, to) == Some((neighbour, Width::W64));
            let holds_copy =
                |reg| reg == neighbour || code.insts_of(code.insts[0].block).iter().any(|it| copies(it, reg));
            let is_offset = |inst: &Inst| {
                let (meaning, read) = (inst.meaning(), inst.effects().read);
                let is_word = meaning.write_to(first).is_some_and(|write| meaning.width(write.value) == Width::W64);
                let loads = meaning.ops().any(|(_, op)| matches!(op, Op::Load(_)));
                is_word && !loads && read.iter().count() == 1 && read.iter().all(holds_copy)
            };
            signs.passed_half =
                if last_writes.iter().any(|&at| is_offset(&code.insts[at])) { second } else { RegSet::NONE };
        }
        signs
    }
}

/// The register that an instruction copies into another, and how much of it.
fn moved(inst: &Inst, to: Reg) -> Option<(Reg, Width)> {
    let meaning = inst.meaning();
    let write = meaning.write_to(to).filter(|write| write.clears)?;
    Some((meaning.register(write.value).filter(|from| !from.is_vector())?, meaning.width(write.value)))
}

/// Whether the instruction in a position is a 32-bit move to a register that does nothing but clear its upper half: the
/// value is there already, or has just been computed in 64 bits, which could as well have been done there.
fn is_zero_extension(code: &Code, at: usize, reg: Reg) -> bool {
    let Some((source, Width::W32)) = moved(&code.insts[at], reg) else { return false };
    let touches = |inst: &&Inst| {
        inst.flow.is_call() || (inst.effects().read | inst.effects().written).meets(RegSet::of(reg).with(&[source]))
    };
    let is_origin = |inst: &Inst| {
        let is_wide = |write: Write| inst.meaning().width(write.value) == Width::W64;
        let is_computed = !inst.effects().has_by_products && inst.meaning().write_to(source).is_some_and(is_wide);
        is_computed || moved(inst, source).is_some_and(|(from, _)| from == reg)
    };
    let before = &code.insts[code.range_of(code.insts[at].block).start..at];
    let has_no_other_use = || [source, reg].into_iter().all(|it| code.next_use(at, it).is_none());
    source == reg || has_no_other_use() && before.iter().rfind(touches).is_some_and(is_origin)
}

/// Whether no instruction and no call can read what the instruction in a position writes to a register, or its flags.
fn is_only_returned(code: &Code, at: usize, reg: Reg) -> bool {
    let (writer, end) = (&code.insts[at], code.range_of(code.insts[at].block).end);
    let rest = &code.insts[at + 1..end];
    let flags = writer.effects().changed_flags();
    let live = rest.iter().rev().fold(RegUnits::NONE, |live, inst| inst.effects().live_before(live));
    // gcc wipes the register through which it has copied the stack protector's canary.
    let is_wipe = at.checked_sub(1).is_some_and(|before| code.insts[before].idiom_clobbers().has(reg));
    let reads = |inst: &Inst| inst.flow.is_call() || inst.effects().read.has(reg);
    let has_other_use = writer.flow.is_call() || writer.effects().has_by_products || live.meets(flags);
    !(is_wipe || has_other_use || reaches(code, at + 1..end, reg, reads))
}

/// Whether the value that a register has before the `rest` of a block gets to an instruction that passes a test.
fn reaches(code: &Code, rest: Range<usize>, reg: Reg, is_wanted: impl Fn(&Inst) -> bool) -> bool {
    let (mut pending, mut seen) = (vec![(code.insts[rest.end - 1].block, &code.insts[rest])], FxHashSet::default());
    while let Some((block, insts)) = pending.pop() {
        match insts.iter().find(|inst| is_wanted(inst) || inst.flow.is_call() || inst.effects().written.has(reg)) {
            Some(inst) if is_wanted(inst) => return true,
            Some(_) => {}
            None => {
                let next = code.cfg.successors(block).iter().filter(|&&next| seen.insert(next));
                pending.extend(next.map(|&next| (next, code.insts_of(next))));
            }
        }
    }
    false
}
