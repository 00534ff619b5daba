//! The function's own contract: what the machine holds at entry, and what it has to hold when it returns.

use minidec::ir::{Class, Slot, StackSlot, UnaryOp, Width};
use minidec::recover::Home;
use minidec::x86::{Place, Reg};

use super::checker::{Assumption, Checker};
use super::gap::Outcome;
use super::state::{State, WORD};
use super::terms::{Junk, Leaf, Term};

impl Checker<'_> {
    /// The function has to take and give what its callers are held to, where the convention puts that.
    pub fn check_header(&mut self) {
        let (function, signature, convention) = (self.function, self.signature.clone(), self.convention);
        let params = function.params.iter().map(|param| (param.class, function.exprs.var_width(param.var)));
        let has_params = params.eq(signature.params.iter().map(|&(place, width)| (place.class(width), width)));
        // Only calls in sight can pass a register that the convention does not.
        let usual = convention.argument_places(function.params.iter().map(|param| param.class));
        let are_usual = usual.zip(&signature.params).all(|(usual, &(place, _))| {
            place == usual || matches!(place, Place::Register(reg) if !convention.passes_in(reg))
        });
        let is_variadic = signature.named.is_some() && stack_end(&signature.params) == 0;
        self.require(has_params && are_usual && (is_variadic || !function.variadic), || {
            "the parameters are not those of the signature".into()
        });
        let results = signature.results.iter().map(|&(reg, width)| Slot { width, class: reg.class() });
        let usual = convention.result_registers(function.results.iter().map(|result| result.class));
        let has_results =
            results.eq(function.results.iter().copied()) && usual.eq(signature.results.iter().map(|it| it.0));
        self.require(has_results, || "the results are not those of the signature".into());
        let holds = |slot: &StackSlot, start, end| {
            let is_variable = || slot.size <= slot.align.into() && !self.routine.out_of_reach().is_empty();
            slot.offset <= start && end <= slot.offsets().end && (slot.align >= StackSlot::STACK_ALIGN || is_variable())
        };
        let is_held = self.hints.exposed.iter().all(|bytes| {
            function.stack_slots.first().is_some_and(|slot| holds(slot, bytes.start, bytes.end))
                && (bytes.end <= 0 || (WORD <= bytes.start && bytes.end <= self.first_argument()))
        });
        self.require(is_held, || "the stack slot does not hold the frame's memory".into());
        if !signature.is_declared {
            self.assume(Assumption::Signatures);
        }
    }

    pub fn entry_state(&mut self) -> State {
        let (signature, convention) = (self.signature.clone(), self.convention);
        let is_bound = |place| match place {
            Place::Register(reg) => !signature.ignores(reg) || !convention.passes_in(reg),
            Place::Stack(_) => true,
        };
        let mut registers = Reg::all().map(|reg| {
            let kind = match signature.params.iter().any(|&(place, _)| place == Place::Register(reg) && is_bound(place))
            {
                true => Junk::Scratch,
                false if convention.passes_in(reg) => Junk::Unknown,
                false => Junk::Unset,
            };
            self.terms.leaf(if reg == Reg::STACK_POINTER { Leaf::Frame } else { Leaf::Entry(reg, kind) }, reg.width())
        });
        let registers = std::array::from_fn(|_| registers.next().expect("there is one for each"));
        let mut state = State::new(registers, self.terms.junk(Junk::Unset, Width::W8));
        let (end, return_address) = (self.first_argument(), self.terms.leaf(Leaf::ReturnAddress, Width::W64));
        state.clear_below(&mut self.terms, end);
        state.write(&mut self.terms, Home::Slot(0), return_address);
        // The count is an upper bound, so a caller may always give the highest.
        if let Some(reg) = convention.vector_count().filter(|_| signature.takes_vector_count) {
            let all = Reg::all().filter(|&reg| reg.class() == Class::Float && convention.passes_in(reg)).count();
            let all = self.terms.constant(all as u128, Width::W8);
            state.write(&mut self.terms, Home::Register(reg), all);
            self.assume(Assumption::Convention);
        }
        for (param, &(place, _)) in self.function.params.iter().zip(&signature.params) {
            let (value, home) = (self.define(param.var), home_of(place, WORD));
            if let Home::Slot(_) = home {
                let rest = self.terms.junk(Junk::Scratch, self.terms.width(value).max(Width::W64));
                state.write(&mut self.terms, home, rest);
            }
            if is_bound(place) {
                // Each call is held to this extension.
                let value = match place {
                    Place::Register(reg) if let Some(signed) = signature.extension(reg) => {
                        self.terms.unary(if signed { UnaryOp::Sext } else { UnaryOp::Zext }, value, Width::W32)
                    }
                    _ => value,
                };
                state.write(&mut self.terms, home, value);
            }
        }
        state
    }

    pub fn check_return(&mut self, state: &State, results: &[Term]) -> Outcome {
        let (signature, entry) = (self.signature.clone(), self.entry_state());
        let return_address = state.read(&mut self.terms, Home::Slot(0), Width::W64);
        if self.stack_pointer(state)? != 0 || self.terms.as_leaf(return_address) != Some(Leaf::ReturnAddress) {
            return Err(self.gap("the machine does not return to its caller"));
        }
        let may_return = self.unit.contract(self.routine.address()).returns;
        self.require(may_return, || "the function returns, and its callers count on it not to".into());
        for (&(reg, width), &result) in signature.results.iter().zip(results) {
            let value = state.read(&mut self.terms, Home::Register(reg), width);
            self.require_observed(value, result, Junk::Scratch, "a result");
            let whole = self.terms.resize(value, reg.width());
            self.round.leaves_upper_bits |= whole != state.registers[reg.index()] && reg.class() == Class::Int;
            self.escape(state, value)?;
        }
        for reg in Reg::all().filter(|&reg| !(signature.changes(reg) && self.convention.clobbers(reg))) {
            let is_kept = state.registers[reg.index()] == entry.registers[reg.index()] || is_lost_in_calls(reg);
            self.require(is_kept, || format!("{} is not shown to be preserved", reg.name(reg.width())));
        }
        Ok(())
    }
}

/// Where a place is, given the offset at which stack arguments start.
pub(super) fn home_of(place: Place, arguments: i64) -> Home {
    match place {
        Place::Register(reg) => Home::Register(reg),
        Place::Stack(above) => Home::Slot(arguments + i64::from(above)),
    }
}

/// How many bytes above the stack pointer the slots of some arguments end.
pub(super) fn stack_end(arguments: &[(Place, Width)]) -> i64 {
    let end = |&(place, width): &(Place, Width)| match place {
        Place::Stack(above) => i64::from(above) + WORD.max(width.bytes().next_power_of_two().into()),
        Place::Register(_) => 0,
    };
    arguments.iter().map(end).max().unwrap_or(0)
}

/// Whether no call keeps a register, whatever its signature says. The x87's stack is empty at each.
pub(super) fn is_lost_in_calls(reg: Reg) -> bool {
    reg.index() >= Reg::X87_STACK.start
}
