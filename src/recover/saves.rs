//! Whether a function keeps the calling convention: it reads only argument registers, and preserves the callee-saved ones.

use super::body::Body;
use super::code::{Code, Inst};
use super::liveness::liveness;
use crate::ir::Width;
use crate::x86::meaning::Op;
use crate::x86::{Convention, Reg, RegSet, RegUnits, StackStep};

/// How a function departs from the convention.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Departures {
    /// The registers that it uses as they were at entry, though they carry no arguments.
    pub inputs: RegSet,
    /// The callee-saved registers that it returns with changed.
    pub unsaved: RegSet,
    /// Whether it reads how many vector registers hold arguments, as a variadic function does.
    pub takes_vector_count: bool,
}

impl Departures {
    pub fn of(convention: &Convention, Body { code, stack, frame }: &Body) -> Departures {
        let callee_saved = RegSet::ALL - convention.caller_saved - RegSet::of(Reg::STACK_POINTER);
        let mut found = Departures::default();
        // The registers that are saved in the frame, and each that is copied to another with that other.
        let (mut stored, mut copied) = (RegSet::NONE, Vec::new());
        // Those of the first kind whose slots are read.
        let mut reloaded = RegSet::NONE;
        for &(at, untouched) in &stack.entry_reads {
            let (meaning, effects) = (code.insts[at].meaning(), code.insts[at].effects());
            let is_slot = |address| stack.addresses(at).iter().any(|slot| slot.value == address);
            for reg in (untouched - RegSet::X87).iter() {
                let is_it = |value| meaning.register(value) == Some(reg);
                let is_stored =
                    meaning.ops().any(|(_, op)| matches!(op, Op::Store(to, value) if is_it(value) && is_slot(to)));
                match meaning.writes.iter().find(|write| is_it(write.value)) {
                    _ if is_stored && callee_saved.has(reg) => {
                        let is_read = |offset| frame.loads.iter().any(|load| load.0 == offset);
                        stored |= RegSet::of(reg);
                        if stack.addresses(at).iter().any(|slot| is_read(slot.offset)) {
                            reloaded |= RegSet::of(reg);
                        }
                    }
                    // This spills a variable that is not initialized yet.
                    _ if is_stored && effects.use_def.uses.width(reg) < Some(Width::W64) => {}
                    _ if is_stored && frame.dead_spills.contains(&at) => {}
                    Some(copy) if callee_saved.has(reg) => copied.push((reg, copy.reg)),
                    _ if convention.vector_count == Some(reg) && reads_count(code, at, reg, frame.is_variadic) => {
                        found.takes_vector_count = true
                    }
                    Some(_) => found.inputs |= RegSet::of(reg),
                    None => found.inputs |= effects.needs.registers() & RegSet::of(reg),
                }
            }
        }
        let (mut written, mut restored) = (RegSet::NONE, RegSet::NONE);
        for inst in code.insts.iter().filter(|inst| inst.effects().written.meets(callee_saved)) {
            let meaning = inst.meaning();
            written |= inst.effects().written & callee_saved;
            for write in &meaning.writes {
                let is_restore = match meaning[write.value] {
                    Op::Load(_) => stored.has(write.reg) || inst.effects().stack_step == Some(StackStep::Pop),
                    _ => meaning.register(write.value).is_some_and(|holder| copied.contains(&(write.reg, holder))),
                };
                restored |= if is_restore { RegSet::of(write.reg) } else { RegSet::NONE };
            }
        }
        // A variable that is not initialized may be copied from any register that the function has for its own.
        found.inputs |= copied.iter().map(|&(reg, _)| reg).collect::<RegSet>() - written;
        // A function of another convention spills its arguments from registers that are callee-saved in this one.
        let may_restore = || convention.positional || code.insts.iter().any(|inst| inst.flow.leaves());
        found.inputs |= Some(reloaded - restored).filter(|it| !it.is_empty() && may_restore()).unwrap_or(RegSet::NONE);
        let mut unsaved = written - restored;
        if found.inputs.meets(callee_saved - restored) {
            unsaved = written;
        }
        found.unsaved = if unsaved.is_empty() { unsaved } else { written_before_return(code, unsaved) };
        if !found.unsaved.is_empty() {
            found.inputs |= copied.iter().map(|&(reg, _)| reg).collect::<RegSet>() - restored;
        }
        found
    }
}

/// Whether an instruction only tests the low byte of a register, or copies it for one that does. A function that is
/// known to be variadic may also compute with it where to jump.
fn reads_count(code: &Code, at: usize, reg: Reg, is_variadic: bool) -> bool {
    let is_test = |inst: &Inst| {
        inst.effects().written.is_empty() && !inst.meaning().ops().any(|(_, op)| matches!(op, Op::Store(..)))
    };
    let is_byte =
        |inst: &Inst, reg| inst.effects().needs.width(reg) == Some(Width::W8) && (is_variadic || is_test(inst));
    let inst = &code.insts[at];
    let copy = inst.meaning().writes.iter().find(|write| inst.meaning().register(write.value) == Some(reg));
    let reader = |holder: Reg| {
        code.insts[at + 1..code.range_of(inst.block).end].iter().find(|inst| inst.effects().read.has(holder))
    };
    is_byte(inst, reg) || copy.is_some_and(|copy| reader(copy.reg).is_some_and(|reader| is_byte(reader, copy.reg)))
}

/// Those of these registers that are written on some path to a return.
fn written_before_return(code: &Code, registers: RegSet) -> RegSet {
    let returning =
        liveness(&code.cfg, |block, out| if code.last_of(block).flow.leaves() { RegUnits::ALL } else { out });
    let insts = code.insts.iter().filter(|inst| !returning.on_entry[inst.block.index()].is_empty());
    insts.map(|inst| inst.effects().written).collect::<RegSet>() & registers
}
