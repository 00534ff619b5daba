//! Interprets a function by itself, with no machine code beside it and nothing made up.

use minidec::binary::SectionKind;
use minidec::ir::{
    CallEvent, CallTarget, Class, Environment, Function, Intrinsic, OperationKind, Slot, Stop, Width, interpret,
};
use minidec::passes::Options;
use minidec::recover::LiftError;
use minidec::x86::Place;
use minidec::{Routine, Unit};
use rustc_hash::FxHashMap;

use super::library::Library;
use super::memory::{ENTRY_SP, STACK};
use super::random::HEAP;
use super::x86::Operations;

/// The most statements that a run takes, and its deepest nest of calls.
const MAX_STEPS: usize = 500_000_000;
const MAX_DEPTH: usize = 200;
/// The most bytes that it may write.
const MAX_WRITTEN: usize = 1 << 24;
/// The room that each text argument has, with zeros after it.
const BUFFER_BYTES: u64 = 1 << 20;
const PAGE: u64 = 0x1000;

/// An argument for [`run`].
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// A whole number that fits the parameter's width, signed or unsigned, or one for a floating-point parameter.
    Integer(i128),
    /// A number for a floating-point parameter.
    Float(f64),
    /// Bytes, whose address is passed. Zeros follow them.
    Text(Vec<u8>),
}

/// Why [`run`] has no results to give.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RunError {
    /// The arguments do not fit the parameters.
    #[error("{0}")]
    Arguments(String),
    /// The function, or one that it calls, cannot be lifted.
    #[error(transparent)]
    Lift(#[from] LiftError),
    /// It calls the named function, which is not in the file, or reaches the named operation.
    #[error("the run reaches `{0}`, which is outside the file or not modelled")]
    Outside(String),
    /// It does not return.
    #[error(transparent)]
    Stopped(#[from] Stop),
}

struct Sandbox<'a> {
    unit: &'a Unit<'a>,
    library: Library,
    options: &'a Options,
    written: FxHashMap<u64, u8>,
    buffers_end: u64,
    stack_pointer: u64,
    variadic_area: u64,
    operations: Operations,
    steps: usize,
    depth: usize,
    error: Option<RunError>,
}

/// Optimizes a function and interprets it. Its memory is the file's, the stack and the text arguments.
pub fn run(routine: Routine, args: &[Argument], options: &Options) -> Result<Vec<(Slot, u128)>, RunError> {
    let library = Library::default();
    let compiled = library.get(routine)?;
    let (function, written) = (compiled.optimized(options), FxHashMap::default());
    let unit = routine.unit();
    let mut sandbox = Sandbox {
        unit,
        library,
        options,
        written,
        buffers_end: HEAP.start,
        stack_pointer: ENTRY_SP,
        variadic_area: ENTRY_SP + 8,
        operations: Operations::new(0),
        steps: 0,
        depth: 0,
        error: None,
    };
    let values = sandbox.bind(function, compiled.findings.signature.is_in_source_order(unit.convention()), args)?;
    match sandbox.enter(function, &values) {
        Ok(results) => Ok(function.results.iter().copied().zip(results).collect()),
        Err(stop) => Err(sandbox.error.unwrap_or(stop.into())),
    }
}

impl Sandbox<'_> {
    /// Unless the parameters are in the source's order, a fraction takes the next floating-point one, and anything else
    /// the next of the others.
    fn bind(&mut self, function: &Function, is_in_order: bool, args: &[Argument]) -> Result<Vec<u128>, RunError> {
        let params = &function.params;
        let names = || params.iter().map(|param| function.exprs.var_name(param.var)).collect::<Vec<_>>().join(", ");
        if args.len() > params.len() || (args.len() < params.len() && !function.variadic) {
            return Err(RunError::Arguments(format!(
                "the function takes {} arguments ({}), not {}",
                params.len(),
                names(),
                args.len()
            )));
        }
        let mut values = vec![None; params.len()];
        for (position, arg) in args.iter().enumerate() {
            let fits = |&at: &usize| match (arg, params[at].class, function.exprs.var_width(params[at].var)) {
                (Argument::Integer(_), Class::Float | Class::Extended, _) => is_in_order,
                (&Argument::Integer(number), Class::Int, width) => {
                    width.signed(width.wrap(number)) == number
                        || width.wrap(number) == number as u128
                        || width < Width::W32 && i32::try_from(number).is_ok()
                }
                (Argument::Float(_), class, _) => class != Class::Int,
                (Argument::Text(_), class, width) => class == Class::Int && width == Width::W64,
            };
            let class = if matches!(arg, Argument::Float(_)) { Class::Float } else { Class::Int };
            let next = (0..params.len()).find(|&at| {
                values[at].is_none() && (is_in_order || (params[at].class == Class::Int) == (class == Class::Int))
            });
            let at = next.filter(fits).ok_or_else(|| {
                let wanted = match next.map(|at| (params[at].class, function.exprs.var_width(params[at].var))) {
                    Some((Class::Int, width)) => format!("a whole number of {width} bits"),
                    None if class == Class::Float => "a whole number".into(),
                    _ => "a number with a point, such as 1.0".into(),
                };
                RunError::Arguments(format!(
                    "argument {} has to be {wanted}; the parameters are {}",
                    position + 1,
                    names()
                ))
            })?;
            let float = |number: f64| match function.exprs.var_width(params[at].var) {
                Width::W32 => (number as f32).to_bits().into(),
                Width::W80 => minidec::ir::extended_from_decimal(number),
                _ => number.to_bits().into(),
            };
            values[at] = Some(match arg {
                Argument::Integer(number) if params[at].class == Class::Int => *number as u128,
                Argument::Integer(number) => float(*number as f64),
                Argument::Float(number) => float(*number),
                Argument::Text(text) => {
                    let start = self.buffers_end;
                    self.written.extend((start..).zip(text.iter().copied()));
                    self.buffers_end += (text.len() as u64 + 1).next_multiple_of(BUFFER_BYTES);
                    start.into()
                }
            });
        }
        Ok(values.into_iter().map(|value| value.unwrap_or(0)).collect())
    }

    fn enter(&mut self, function: &Function, args: &[u128]) -> Result<Vec<u128>, Stop> {
        let frame = self.stack_pointer;
        self.stack_pointer =
            (frame.wrapping_add_signed(function.stack_slots.iter().map(|slot| slot.offset).fold(0, i64::min)) & !15)
                - 8;
        self.depth += 1;
        let results =
            if self.depth > MAX_DEPTH { Err(Stop::OutOfFuel) } else { interpret(function, args, frame, self) };
        (self.stack_pointer, self.depth) = (frame, self.depth - 1);
        results
    }

    /// The interpreter follows neither the rounding mode nor the flags, and what `cpuid` and its kind give is made up.
    fn can_run(&self, kind: OperationKind, caller: &Function) -> bool {
        use OperationKind::{Cpuid, Rdrand, Rdseed, Rdtsc, Rdtscp, Xgetbv};
        let caller = || self.library.get(self.unit.function_at(caller.address)?).ok();
        match kind.uses_environment() {
            true => caller().is_some_and(|caller| !caller.findings.depends_on_environment),
            false => !matches!(kind, Cpuid | Rdrand | Rdseed | Rdtsc | Rdtscp | Xgetbv),
        }
    }

    fn fail(&mut self, error: RunError) -> Stop {
        self.error = Some(error);
        Stop::Unsupported
    }

    /// The byte that an address starts with, if it can be accessed in this way.
    fn initial(&self, address: u64, writes: bool) -> Option<u8> {
        let binary = self.unit.binary();
        match (binary.section_at(address), address.wrapping_sub(binary.thread_pointer())) {
            // An object's code is laid out from zero, where only a null pointer leads.
            (Some(section), _) if binary.is_object() && section.kind == SectionKind::Code && address < PAGE => None,
            (Some(section), _) => {
                (!writes || section.is_writable()).then(|| binary.bytes_at(address).first().copied().unwrap_or(0))
            }
            (_, offset @ ..0x100) => Some(binary.thread_pointer().unbounded_shr(8 * offset as u32) as u8),
            _ => (STACK.contains(&address) || (HEAP.start..self.buffers_end).contains(&address)).then_some(0),
        }
    }
}

impl Environment for Sandbox<'_> {
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop> {
        let byte = |at: u64| self.written.get(&at).copied().or_else(|| self.initial(at, false));
        let bytes = (0..width.bytes().into()).rev().map(|offset| byte(address.wrapping_add(offset)));
        bytes
            .into_iter()
            .try_fold(0, |value, byte| Some(value << 8 | u128::from(byte?)))
            .ok_or(Stop::MemoryFault(address))
    }

    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop> {
        for (at, byte) in (0..width.bytes().into()).map(|offset| address.wrapping_add(offset)).zip(value.to_le_bytes())
        {
            self.initial(at, true).ok_or(Stop::MemoryFault(address))?;
            self.written.insert(at, byte);
        }
        if self.written.len() > MAX_WRITTEN { Err(Stop::OutOfFuel) } else { Ok(()) }
    }

    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        let routine = match event.target {
            CallTarget::Intrinsic(Intrinsic::Allocate) => {
                let lowered =
                    self.stack_pointer.checked_sub(event.args[0] as u64).filter(|lowered| STACK.contains(lowered));
                self.stack_pointer = (lowered.ok_or(Stop::MemoryFault(STACK.start))? & !15) - 24;
                results[0] = (self.stack_pointer + 8).into();
                return Ok(());
            }
            CallTarget::Intrinsic(Intrinsic::StackSave) => {
                results[0] = self.stack_pointer.into();
                return Ok(());
            }
            CallTarget::Intrinsic(Intrinsic::StackRestore) => {
                self.stack_pointer = event.args[0] as u64;
                return Ok(());
            }
            CallTarget::Intrinsic(Intrinsic::VariadicArea) => {
                results[0] = self.variadic_area.into();
                return Ok(());
            }
            CallTarget::Intrinsic(Intrinsic::Operation(operation)) if self.can_run(operation.kind, event.caller) => {
                let mut operations = self.operations.clone();
                results.fill(operations.run(operation, event.args, self)?);
                self.operations = operations;
                return Ok(());
            }
            CallTarget::Intrinsic(intrinsic) => Err(intrinsic.to_string()),
            CallTarget::Address(address) => self
                .unit
                .function_at(self.unit.past_stub(address))
                .ok_or_else(|| self.unit.name_at(address).into_owned()),
            CallTarget::Opaque(name) => Err(name.to_owned()),
        };
        let callee = routine
            .map_err(RunError::Outside)
            .and_then(|routine| Ok(self.library.get(routine)?))
            .map_err(|error| self.fail(error))?;
        let (convention, signature) = (self.unit.convention(), &callee.findings.signature);
        let passed: Vec<_> = convention
            .argument_places(event.call.args.iter().map(|arg| arg.1))
            .zip(event.args.iter().copied())
            .collect();
        let (caller_stack, caller_area) = (self.stack_pointer, self.variadic_area);
        self.stack_pointer -= 16 * (passed.len() as u64 + 4);
        self.variadic_area = self.stack_pointer + 8 + u64::from(convention.home_space());
        for (&(place, value), arg) in passed.iter().zip(&event.call.args) {
            if let Place::Stack(above) = place {
                let width = if arg.1 == Class::Extended { Width::W80 } else { Width::W64 };
                self.store(self.stack_pointer + 8 + u64::from(above), width, value)?;
            }
        }
        let value_at = |place: Place| passed.iter().find(|arg| arg.0 == place).map_or(0, |arg| arg.1);
        let args: Vec<_> = signature.params.iter().map(|&(place, _)| value_at(place)).collect();
        let values = self.enter(callee.optimized(self.options), &args)?;
        (self.stack_pointer, self.variadic_area) = (caller_stack, caller_area);
        for (result, reg) in
            results.iter_mut().zip(convention.result_registers(event.call.results.iter().map(|result| result.1)))
        {
            *result = signature.results.iter().position(|own| own.0 == reg).map_or(0, |at| values[at]);
        }
        Ok(())
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps += steps;
        if self.steps > MAX_STEPS { Err(Stop::OutOfFuel) } else { Ok(()) }
    }
}
