//! Record and replay: runs the IR in the interpreter, holding each call and the ending against the machine
//! code's record.
//!
//! The record also supplies what is not the IR's to choose: the stand-in's answers, and where the stack lies.

use std::ops::Range;
use std::sync::Arc;

use minidec::ir::{CallEvent, CallTarget, Environment, Function, Intrinsic, Stop, Width, interpret};
use minidec::passes::Options;
use minidec::recover::Signature;
use minidec::x86::{Place, Reg};
use minidec::{Program, Unit};

use super::conform::Conforming;
use super::input::Input;
use super::library::Compiled;
use super::memory::{ENTRY_SP, Memory, STACK, VARIADIC_BYTES};
use super::record::{Discard, Ending, Event, OutsideCall, Record};
use super::x86::Operations;
use crate::c::Linkage;

/// The IR may take so many steps for each block that the machine code took, on top of its own length.
const STEPS_PER_BLOCK: usize = 2000;
/// The C may take so many for each of those.
const STEPS_OF_C: usize = 8;

/// What is compared with the machine code of a function.
#[derive(Clone, Copy)]
pub(super) struct Subject<'s> {
    pub compiled: &'s Arc<Compiled>,
    /// The IR, which also guides the search for inputs.
    pub function: &'s Function,
    /// The C, if that is run in its place.
    pub c: Option<Printed<'s>>,
    /// How its callees are optimized, unless they are run as lifted.
    pub callees: Option<&'s Options>,
}

/// What the reader has made of C.
#[derive(Clone, Copy)]
pub(super) struct Printed<'s> {
    pub function: &'s Function,
    pub linkage: &'s Linkage<'s>,
    /// Its statements, counted once for all runs.
    pub size: usize,
}

/// The first way in which the IR departs from the record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Mismatch {
    /// It does this in place of the event with this index, or of the ending.
    Step {
        event: usize,
        instead: String,
    },
    Argument {
        event: usize,
        position: usize,
        value: u128,
    },
    /// Memory differs at the call with this index, or at the end: in this part of the frame, or else outside the stack.
    Memory {
        event: usize,
        frame: Option<Vec<Range<u64>>>,
    },
    Results(Vec<u128>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    Mismatch(Mismatch),
    Discarded(Discard),
}

/// A call that the interpreter has to run.
pub(super) struct CallFrame<'r> {
    pub callee: &'r Function,
    /// For each parameter, the position of the argument that it takes.
    pub sources: Vec<Option<usize>>,
    /// For each result of the call, the position of the callee's result that it takes.
    pub results: Vec<Option<usize>>,
    pub frame: u64,
    /// How many areas were live before it.
    areas: usize,
    variadic_area: u64,
}

pub(super) enum Called<'r> {
    Inside(CallFrame<'r>),
    Outside(&'r OutsideCall),
    Intrinsic,
}

pub(super) struct Replay<'r, 'a> {
    pub unit: &'a Unit<'a>,
    program: &'a Program<'a>,
    pub memory: &'r mut Memory<'a>,
    /// Whether to go on past what junk can explain: a guessed argument, or bytes of the frame.
    pub is_lenient: bool,
    /// Whether it has gone on past any.
    pub has_tolerated: bool,
    /// Whether nothing is compared.
    pub is_unchecked: bool,
    record: &'r Record,
    /// How callees are optimized, unless they are run as lifted.
    options: Option<&'r Options>,
    next_event: usize,
    fuel: usize,
    /// The parts of the stack that the IR may touch.
    areas: Vec<Range<u64>>,
    /// The local area of the function under test.
    own_area: Range<u64>,
    variadic_area: u64,
    has_escaped: bool,
    meets_impossible_jump: bool,
    operations: Operations,
    /// Whether a function that has run depends on the floating-point environment.
    meets_environment: bool,
    fault: Option<Failure>,
}

impl<'r, 'a> Replay<'r, 'a> {
    pub fn new(
        program: &'a Program<'a>,
        unit: &'a Unit<'a>,
        memory: &'r mut Memory<'a>,
        function: &Compiled,
        input: &Input,
        record: &'r Record,
        options: Option<&'r Options>,
    ) -> Self {
        memory.reset(input, function.area(ENTRY_SP));
        let mut areas: Vec<_> = function.exposed(ENTRY_SP).collect();
        areas.extend(function.lifted.variadic.then_some(ENTRY_SP + 8..ENTRY_SP + VARIADIC_BYTES));
        Replay {
            unit,
            program,
            memory,
            is_lenient: false,
            has_tolerated: false,
            is_unchecked: false,
            record,
            options,
            next_event: 0,
            fuel: record.steps * STEPS_PER_BLOCK + function.size,
            areas,
            own_area: function.area(ENTRY_SP),
            variadic_area: ENTRY_SP + 8 + u64::from(unit.convention().home_space()),
            has_escaped: false,
            meets_impossible_jump: function.findings.has_impossible_jump,
            operations: Operations::new(input.seed),
            meets_environment: function.findings.depends_on_environment,
            fault: None,
        }
    }

    /// Runs the C, or else the IR, and compares all that it does.
    pub fn compare(&mut self, subject: Subject) -> Result<(), Failure> {
        match self.compare_all(subject) {
            Err(Failure::Mismatch(_)) if self.meets_environment && self.operations.has_left_default() => {
                Err(Failure::Discarded(Discard::Environment))
            }
            outcome => outcome,
        }
    }

    fn compare_all(&mut self, subject: Subject) -> Result<(), Failure> {
        let args = self.memory.input.args.clone();
        let outcome = match subject.c {
            Some(Printed { function, linkage, size }) => {
                self.fuel = self.fuel.saturating_mul(STEPS_OF_C) + size;
                interpret(function, &args, ENTRY_SP, &mut Conforming { replay: self, linkage })
            }
            None => interpret(subject.function, &args, ENTRY_SP, self),
        };
        if let Some(fault) = self.fault.take() {
            return Err(fault);
        }
        let instead = |what: String| Err(Failure::Mismatch(Mismatch::Step { event: self.next_event, instead: what }));
        let ending = match outcome {
            Ok(results) => Ending::Returns(results),
            Err(Stop::Exit) => return Ok(()),
            Err(Stop::Trap) => Ending::Traps,
            Err(Stop::Unreachable) if self.meets_impossible_jump => return Err(Failure::Discarded(Discard::WildJump)),
            Err(stop) => return instead(format!("stops, as {stop}")),
        };
        match (&self.record.ending, ending) {
            (Ok(Ending::Returns(wanted)), Ending::Returns(got)) if *wanted != got && self.is_at_end() => {
                Err(Failure::Mismatch(Mismatch::Results(got)))
            }
            (Ok(wanted), got) if *wanted != got || !self.is_at_end() => {
                instead(if got == Ending::Traps { "traps" } else { "returns" }.into())
            }
            _ if self.memory.digest(None) != self.record.memory => {
                Err(Failure::Mismatch(Mismatch::Memory { event: self.next_event, frame: None }))
            }
            _ => Ok(()),
        }
    }

    fn is_at_end(&self) -> bool {
        self.next_event == self.record.events.len()
    }

    /// The next event of the record.
    pub fn coming(&self) -> Option<&'r Event> {
        self.record.events.get(self.next_event)
    }

    /// Whether the last call went to the stand-in in place of a function of the file, which might not have returned.
    pub fn has_stood_in_for_own(&self) -> bool {
        let last = self.record.events[..self.next_event].last();
        let is_own = |address| self.unit.function_at(address).is_some() || self.ends_in_other_member(address);
        matches!(last, Some(Event::Leaves(call)) if call.target.is_some_and(is_own))
    }

    /// Whether another member of the archive defines an import, as a function that never returns.
    fn ends_in_other_member(&self, address: u64) -> bool {
        let name = self.unit.name_at(address);
        self.program.units().iter().filter(|unit| !std::ptr::eq(*unit, self.unit)).any(|unit| {
            let mut defined = unit.binary().symbols().iter().filter(|symbol| !symbol.imported && *symbol.name == *name);
            defined.any(|symbol| !unit.contract(symbol.address).returns)
        })
    }

    pub fn fail(&mut self, fault: Failure) -> Stop {
        self.fault.get_or_insert(fault);
        Stop::Exit
    }

    /// Stops the run, unless junk could explain the mismatch and that is allowed for.
    fn differ(&mut self, mismatch: Mismatch, could_be_junk: bool) -> Result<(), Stop> {
        self.has_tolerated = true;
        if self.is_unchecked || (could_be_junk && self.is_lenient) {
            Ok(())
        } else {
            Err(self.fail(Failure::Mismatch(mismatch)))
        }
    }

    fn check_reach(&mut self, address: u64, width: Width) -> Result<(), Stop> {
        let holds = |area: &Range<u64>| area.start <= address && address + u64::from(width.bytes()) <= area.end;
        if STACK.contains(&address) && !self.areas.iter().any(holds) {
            Err(self.fail(Failure::Discarded(Discard::OutsideFrame)))
        } else {
            Ok(())
        }
    }

    /// Unless the function has let its frame escape, a callee can only have the address of its own stack arguments there.
    fn note_escape(&mut self, value: u128) {
        self.has_escaped |=
            self.variadic_area > ENTRY_SP && u64::try_from(value).is_ok_and(|address| self.own_area.contains(&address));
    }

    /// Does all of a call but run the code of a callee.
    pub fn begin_call(&mut self, call: &CallEvent<'_>, results: &mut [u128]) -> Result<Called<'r>, Stop> {
        let (record, index) = (self.record, self.next_event);
        call.args.iter().for_each(|&arg| self.note_escape(arg));
        let called = match (call.target, record.events.get(index)) {
            (CallTarget::Intrinsic(Intrinsic::VariadicArea), _) => {
                results[0] = self.variadic_area.into();
                return Ok(Called::Intrinsic);
            }
            (CallTarget::Intrinsic(Intrinsic::Operation(operation)), _) => {
                let mut operations = self.operations.clone();
                let result = operations.run(operation, call.args, self);
                self.operations = operations;
                results.fill(result?);
                return Ok(Called::Intrinsic);
            }
            // Each block lies where the machine code put it, so nothing depends on a mark.
            (CallTarget::Intrinsic(Intrinsic::StackSave | Intrinsic::StackRestore), _) => {
                results.fill(0);
                return Ok(Called::Intrinsic);
            }
            (CallTarget::Intrinsic(Intrinsic::Allocate), Some(&Event::Allocates { address, wiped })) => {
                self.memory.clear_stack_below(wiped);
                self.areas.push(address..address.saturating_add(call.args[0] as u64));
                results[0] = address.into();
                if !(STACK.contains(&address)
                    && address.saturating_add(call.args[0] as u64) <= ENTRY_SP + VARIADIC_BYTES)
                {
                    return Err(self.fail(Failure::Discarded(Discard::OutsideFrame)));
                }
                Called::Intrinsic
            }
            (CallTarget::Address(target), Some(Event::Enters { callee, signature, frame }))
                if self.is_call_of(call, target, callee.lifted.address, signature) =>
            {
                Called::Inside(self.push_frame(call, callee, signature, *frame)?)
            }
            (CallTarget::Address(target), Some(Event::Leaves(outside)))
                if outside.target.is_some_and(|wanted| self.is_call_of(call, target, wanted, &outside.signature)) =>
            {
                self.stand_in(call, outside, results)?;
                Called::Outside(outside)
            }
            (CallTarget::Intrinsic(Intrinsic::SystemCall), Some(Event::Leaves(outside)))
                if outside.target.is_none() && call.args.len() == outside.args.len() =>
            {
                self.stand_in(call, outside, results)?;
                Called::Outside(outside)
            }
            (target, _) => {
                let instead = match target {
                    CallTarget::Address(address) => {
                        format!("calls {} with {} arguments", self.unit.name_at(address), call.args.len())
                    }
                    CallTarget::Intrinsic(Intrinsic::SystemCall) => {
                        format!("calls the kernel with {} arguments", call.args.len())
                    }
                    CallTarget::Intrinsic(_) => "allocates stack".into(),
                    CallTarget::Opaque(name) => format!("reaches `{name}`"),
                };
                return Err(self.fail(Failure::Mismatch(Mismatch::Step { event: index, instead })));
            }
        };
        self.next_event += 1;
        Ok(called)
    }

    fn is_call_of(&self, call: &CallEvent<'_>, target: u64, wanted: u64, signature: &Signature) -> bool {
        (target == wanted || self.unit.past_stub(target) == wanted)
            && call.args.len() == signature.params.len()
            && call.call.results.len() == signature.results.len()
    }

    fn stand_in(&mut self, call: &CallEvent<'_>, outside: &OutsideCall, results: &mut [u128]) -> Result<(), Stop> {
        let event = self.next_event;
        for (position, (&value, wanted)) in call.args.iter().zip(&outside.args).enumerate() {
            if wanted.is_some_and(|wanted| wanted != value) {
                let is_spare =
                    outside.signature.is_guess || outside.target.is_some_and(|at| self.unit.function_at(at).is_some());
                self.differ(Mismatch::Argument { event, position, value }, is_spare)?;
            }
        }
        if !self.is_unchecked && self.memory.digest(None) != outside.memory {
            self.differ(Mismatch::Memory { event, frame: None }, false)?;
        }
        let (range, digest) = &outside.frame;
        if !self.is_unchecked && self.has_escaped && self.memory.digest(Some(range)) != *digest {
            self.differ(Mismatch::Memory { event, frame: Some(range.clone()) }, true)?;
        }
        for &(_, address, value) in &outside.stores {
            self.memory.store(address, Width::W64, value.into()).map_err(|_| Stop::MemoryFault(address))?;
        }
        self.memory.clear_stack_below(outside.sp);
        results.copy_from_slice(&outside.results);
        if outside.returns { Ok(()) } else { Err(Stop::Exit) }
    }

    fn push_frame(
        &mut self,
        call: &CallEvent<'_>,
        callee: &'r Compiled,
        site: &Signature,
        frame: u64,
    ) -> Result<CallFrame<'r>, Stop> {
        let own = &callee.findings.signature;
        let source = |&(place, _): &(Place, Width)| site.params.iter().position(|param| param.0 == place);
        let result = |&(reg, _): &(Reg, Width)| own.results.iter().position(|result| result.0 == reg);
        if own.params.iter().any(|param| matches!(param.0, Place::Stack(_)) && source(param).is_none()) {
            return Err(self.fail(Failure::Discarded(Discard::OutsideFrame)));
        }
        let call_frame = CallFrame {
            callee: self.options.map_or(&callee.lifted, |options| callee.optimized(options)),
            sources: own.params.iter().map(source).collect(),
            results: site.results.iter().map(result).collect(),
            frame,
            areas: self.areas.len(),
            variadic_area: self.variadic_area,
        };
        self.memory.clear_stack_below(frame);
        self.areas.extend(callee.exposed(frame));
        self.meets_impossible_jump |= callee.findings.has_impossible_jump;
        self.meets_environment |= callee.findings.depends_on_environment;
        self.variadic_area = frame + 8 + u64::from(self.unit.convention().home_space());
        if callee.lifted.variadic {
            let mut end = self.variadic_area;
            for (&(place, width), &arg) in site.params.iter().zip(call.args) {
                if let Place::Stack(above) = place {
                    let slot = frame + 8 + u64::from(above);
                    end = slot + u64::from(width.bytes().next_multiple_of(8));
                    self.memory.store(slot, width, arg).map_err(|_| Stop::MemoryFault(slot))?;
                }
            }
            self.areas.push(frame + 8..end);
        }
        Ok(call_frame)
    }

    pub fn end_call(&mut self, call_frame: &CallFrame) {
        self.memory.clear_stack_below(call_frame.frame + 8);
        self.areas.truncate(call_frame.areas);
        self.variadic_area = call_frame.variadic_area;
    }
}

impl Environment for Replay<'_, '_> {
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop> {
        self.check_reach(address, width)?;
        self.memory.load(address, width).map_err(|_| Stop::MemoryFault(address))
    }

    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop> {
        self.check_reach(address, width)?;
        if !STACK.contains(&address) {
            self.note_escape(value);
        }
        self.memory.store(address, width, value).map_err(|_| Stop::MemoryFault(address))
    }

    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        if let Called::Inside(call_frame) = self.begin_call(event, results)? {
            let args: Vec<_> = call_frame.sources.iter().map(|source| source.map_or(0, |at| event.args[at])).collect();
            let values = interpret(call_frame.callee, &args, call_frame.frame, self)?;
            results
                .iter_mut()
                .zip(&call_frame.results)
                .for_each(|(result, source)| *result = source.map_or(0, |at| values[at]));
            self.end_call(&call_frame);
        }
        Ok(())
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.fuel = self.fuel.checked_sub(steps).ok_or(Stop::OutOfFuel)?;
        Ok(())
    }
}
