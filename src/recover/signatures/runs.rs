//! The gen and kill sets of straight-line code between calls.

use super::floats::StackEffect;
use crate::ir::{UnaryOp, Width};
use crate::recover::code::Inst;
use crate::x86::meaning::Op;
use crate::x86::{GeneralSets, RegSet, RegUnits, UseDef, written_units};

/// A run of instructions without a call.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Run {
    pub use_def: UseDef,
    /// The kill and gen sets of the units that are filled: in a general register those whose bits may be set, and in a
    /// vector register those that hold a value.
    pub emptied: RegUnits,
    pub filled: RegUnits,
    /// The units that it writes with something other than zero.
    pub valued: RegUnits,
    /// The registers that it reads or writes.
    pub touched: RegSet,
    /// The registers that it writes and does not read afterwards.
    pub fresh: RegSet,
    /// Those of them whose writing has no other effect that is used.
    pub deliberate: RegSet,
    /// The registers that it leaves with a value that means nothing.
    pub clobbered: RegSet,
    pub x87: StackEffect,
}

impl Run {
    #[inline]
    pub fn read(&mut self, uses: RegUnits) {
        let read = uses.registers();
        self.use_def.uses |= uses - self.use_def.defs;
        self.touched |= read;
        self.fresh -= read;
        self.deliberate -= read;
    }

    /// Takes in all but a bitwise operation, which is a step of its own.
    #[inline]
    pub fn write(&mut self, inst: &Inst, is_unoptimized: bool) {
        let (meaning, effects) = (inst.meaning(), inst.effects());
        let written = effects.other_defs.registers();
        self.use_def.defs |= effects.other_defs;
        if effects.uses_x87_stack() {
            self.x87.then(effects);
            self.touched |= RegSet::X87_STACK;
        }
        self.touched |= written;
        self.valued -= (written & RegSet::UPPER).units();
        self.fresh |= written;
        self.clobbered -= written;
        self.deliberate = if effects.has_by_products { self.deliberate - written } else { self.deliberate | written };
        for &write in &meaning.writes[usize::from(effects.bitwise.is_some())..] {
            let (units, width) = (written_units(meaning, write), meaning.width(write.value));
            let (emptied, filled) = match meaning[write.value] {
                _ if !write.reg.is_vector() => (units, if write.clears { write.reg.low(width) } else { units }),
                Op::ZERO => (units, RegUnits::NONE),
                // A copy would take the whole register, so this is made for the lane that it keeps, even a zero.
                Op::Register(from, ..) if width == Width::W32 && from.is_vector() && units == write.reg.low(width) => {
                    (units, write.reg.low(Width::W64))
                }
                // This puts one `float` beside those that are there, as when a struct of two is built.
                Op::Register(..) | Op::Unary(UnaryOp::IntToFloat, _) if width == Width::W32 => {
                    (units, write.reg.low(width))
                }
                _ => (write.reg.whole(), write.reg.low(width)),
            };
            let is_zero = meaning[write.value] == Op::ZERO;
            // A move of a register to itself is made for the lanes that it clears.
            let is_cleared = write.clears && write.reg.is_vector() && meaning.register(write.value) == Some(write.reg);
            // An optimizer also takes a `float` through a general register to put a zero beside it.
            let is_moved_in =
                write.reg.is_vector() && meaning.register(write.value).is_some_and(|from| !from.is_vector());
            let kept = if is_moved_in && !is_unoptimized { width.max(Width::W64) } else { width };
            let valued = if is_cleared { units } else { units & write.reg.low(kept) };
            self.valued = (self.valued - units) | if is_zero { RegUnits::NONE } else { valued };
            self.emptied |= emptied;
            self.filled = (self.filled - emptied) | filled;
        }
    }
}

/// The place of a run among [`Runs`].
#[derive(Clone, Copy, Debug)]
pub(super) enum RunId {
    General(u32),
    Other(u32),
}

/// The runs of one function. Nearly all touch only general registers, and those are packed into a quarter of the room.
#[derive(Default)]
pub(super) struct Runs {
    general: Vec<[GeneralSets; 6]>,
    other: Vec<Run>,
}

impl Runs {
    pub fn push(&mut self, run: Run) -> RunId {
        let Run {
            use_def: UseDef { uses, defs }, emptied, filled, valued, touched, fresh, deliberate, clobbered, ..
        } = run;
        let [uses, defs, emptied, filled, valued] = [uses, defs, emptied, filled, valued].map(RegUnits::sets);
        let sets = [uses, defs, emptied, filled, valued, [touched, fresh, deliberate, clobbered]];
        // A run that moves the x87's stack has that among `touched`.
        if sets.iter().all(GeneralSets::can_hold) {
            self.general.push(sets.map(GeneralSets::pack));
            RunId::General(self.general.len() as u32 - 1)
        } else {
            self.other.push(run);
            RunId::Other(self.other.len() as u32 - 1)
        }
    }

    #[inline]
    pub fn get(&self, id: RunId) -> Run {
        match id {
            RunId::Other(at) => self.other[at as usize],
            RunId::General(at) => {
                let packed = &self.general[at as usize];
                let units = |at: usize| RegUnits::from_sets(packed[at].unpack());
                let [touched, fresh, deliberate, clobbered] = packed[5].unpack();
                let (use_def, x87) = (UseDef { uses: units(0), defs: units(1) }, StackEffect::default());
                let (emptied, filled, valued) = (units(2), units(3), units(4));
                Run { use_def, emptied, filled, valued, touched, fresh, deliberate, clobbered, x87 }
            }
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.general.shrink_to_fit();
        self.other.shrink_to_fit();
    }
}
