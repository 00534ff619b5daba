//! What a signature leaves out: the registers and the slot that hold something at a call to unknown code or at a return.
//!
//! Both sides of a check follow the same signatures, so no difference shows a lost argument or result. This looks at
//! the machine alone. A register holds something if the function has written it, or if unknown code may have.

use minidec::ir::Class;
use minidec::recover::Signature;
use minidec::x86::{Convention, Place, Reg};

use super::registers::{Engine, Registers};

const CLASSES: [Class; 2] = [Class::Int, Class::Float];

/// For each register, the value that it has if it holds nothing, or `None` if it may hold something whatever its value.
#[derive(Default)]
pub(super) struct Leftovers {
    values: Vec<Option<u128>>,
    is_at_entry: bool,
    /// Whether a register that is no parameter may hold an argument all the same.
    is_open: bool,
    /// What the callee-saved registers held at entry.
    pub saved: Vec<u128>,
}

fn result_registers(convention: &Convention, class: Class) -> impl Iterator<Item = Reg> {
    convention.result_registers([class; 2])
}

impl Leftovers {
    pub fn at_entry(engine: &Engine, signature: &Signature) -> Leftovers {
        let values: Vec<_> = Reg::all().map(|reg| Some(engine.get(reg))).collect();
        let saved = values[..Reg::GENERAL_COUNT].iter().flatten().copied().collect();
        Leftovers { values, is_at_entry: true, is_open: !signature.is_declared, saved }
    }

    /// Notes the return of a call.
    pub fn after_call(&mut self, engine: &Engine, convention: &Convention, signature: &Signature) {
        let may_be_result = |reg: Reg| {
            signature.results.iter().any(|result| result.0 == reg)
                || (signature.is_guess
                    && !signature.is_declared
                    && result_registers(convention, reg.class()).any(|other| other == reg))
        };
        for reg in Reg::all().filter(|&reg| signature.changes(reg) && (convention.passes_in(reg) || reg.index() == 0)) {
            self.values[reg.index()] = (!may_be_result(reg)).then(|| engine.get(reg));
        }
        self.is_at_entry = false;
    }

    fn holds_something(&self, engine: &Engine, reg: Reg) -> bool {
        self.values[reg.index()] != Some(engine.get(reg))
    }

    /// The next argument register of each class, if it holds something.
    pub fn at_call(&self, engine: &Engine, convention: &Convention, signature: &Signature) -> Vec<Place> {
        let classes = || signature.params.iter().map(|&(place, width)| place.class(width));
        let next = |class| convention.argument_places(classes().chain([class])).last();
        let is_omitted = |place: &Place| matches!(*place, Place::Register(reg) if (self.is_at_entry && self.is_open) || self.holds_something(engine, reg));
        CLASSES.into_iter().filter_map(next).filter(is_omitted).collect()
    }

    /// The next result register of each class, if it holds something.
    pub fn at_return(&self, engine: &Engine, convention: &Convention, signature: &Signature) -> Vec<Place> {
        let is_returned = |reg: &Reg| signature.results.iter().any(|result| result.0 == *reg);
        let next = |class| result_registers(convention, class).find(|reg| !is_returned(reg));
        let omitted = CLASSES.into_iter().filter_map(next).filter(|&reg| self.holds_something(engine, reg));
        let is_on_x87 = signature.results.iter().any(|result| result.0.class() == Class::Extended);
        omitted.filter(|_| !signature.is_declared && !is_on_x87).map(Place::Register).collect()
    }
}
