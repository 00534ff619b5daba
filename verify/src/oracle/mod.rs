//! Differential testing: runs two functions in the interpreter on the same inputs, and compares what they do.
//!
//! Unwritten memory is a function of the seed and the address, and the byte at zero faults. A call is logged with its
//! arguments and the memory that it can see. It then rewrites all memory outside the frame, and writes through its
//! first argument. It sees a stack slot only once an address in that slot, alone or as half of a vector, has been passed
//! to a call or stored outside the frame. Some calls throw. A volatile access is logged with its place among the calls, and
//! with the memory before it.
//!
//! [`compare`] tests refinement, in which `undefined` is any value. [`compare_exactly`] also takes it as zero, as the
//! C does.

mod reading;
mod undefined;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use fastrand::Rng;
use minidec::ir::{CallEvent, CallTarget, Environment, Function, Intrinsic, Stop, Width, interpret};
use rustc_hash::{FxBuildHasher, FxHasher};
use smallvec::SmallVec;

pub use self::reading::compare_reading;
use self::undefined::Port;

const FRAME: u64 = 0x7f5a_3c11_9e40_0008;
const FUEL: usize = 2_000;
const RUNS: u64 = 24;

/// An address, a width, the number of calls so far, and a digest of the memory outside the frame.
type VolatileAccess = (u64, Width, usize, u64);

type Operands = SmallVec<[u128; 3]>;

/// What is called.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    Address(u64),
    Intrinsic(Intrinsic),
    Opaque(String),
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::Address(address) => write!(out, "{address:#x}"),
            Target::Intrinsic(intrinsic) => intrinsic.fmt(out),
            Target::Opaque(name) => name.fmt(out),
        }
    }
}

/// A call's target, its arguments, and a digest of the memory that it saw.
type LoggedCall = (Target, Operands, u64);

/// Which operands the original leaves open, if any: the arguments of a call by its number, and the results by `None`.
type OpenOperands = BTreeMap<Option<usize>, Vec<bool>>;

/// What one run did.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Behaviour {
    calls: Vec<LoggedCall>,
    volatile: Vec<VolatileAccess>,
    end: Result<Vec<u128>, Stop>,
    /// A digest of the memory outside the frame.
    memory: u64,
    open: OpenOperands,
}

/// An input on which two functions behave differently.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The arguments.
    pub args: Vec<u128>,
    /// The seed of the memory and the calls.
    pub seed: u64,
    /// What differs.
    pub what: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args: Vec<_> = self.args.iter().map(|arg| format!("{arg:#x}")).collect();
        write!(out, "on ({}) with memory seed {}, {}", args.join(", "), self.seed, self.what)
    }
}

impl std::error::Error for Difference {}

struct World {
    seed: u64,
    /// The addresses of each stack slot, and whether it has escaped.
    slots: SmallVec<[(std::ops::Range<u64>, bool); 2]>,
    memory: BTreeMap<u64, u8>,
    calls: Vec<LoggedCall>,
    volatile: Vec<VolatileAccess>,
    fuel: usize,
    junk: Rng,
    open: OpenOperands,
    /// Whether each operand of the coming call or return is open.
    reported: Vec<bool>,
}

/// A value for `undefined`. A wrong branch on one often needs an extreme to show.
fn junk(random: &mut Rng) -> u128 {
    [0, 1, u128::MAX].get(random.usize(..6)).copied().unwrap_or_else(|| random.u128(..))
}

impl Behaviour {
    fn has_ended(&self) -> bool {
        matches!(self.end, Ok(_) | Err(Stop::Trap | Stop::Exit | Stop::Unwind))
    }
}

impl World {
    fn new(function: &Function, seed: u64, fuel: usize, open: OpenOperands) -> World {
        let addresses = |offsets: std::ops::Range<i64>| {
            FRAME.wrapping_add_signed(offsets.start)..FRAME.wrapping_add_signed(offsets.end)
        };
        let slots = function.stack_slots.iter().map(|slot| (addresses(slot.offsets()), false)).collect();
        let (memory, calls, volatile, reported) = Default::default();
        World { seed, slots, memory, calls, volatile, fuel, junk: Rng::with_seed(!seed), open, reported }
    }

    fn finish(mut self, end: Result<Vec<u128>, Stop>) -> Behaviour {
        let end = end.map(|mut results| {
            self.close(None, &mut results);
            results
        });
        Behaviour { memory: self.digest(false), calls: self.calls, volatile: self.volatile, end, open: self.open }
    }

    /// Zeroes the operands that are open, so that they neither differ nor have any effect.
    fn close(&mut self, event: Option<usize>, operands: &mut [u128]) {
        if self.reported.contains(&true) {
            self.open.entry(event).or_insert_with(|| self.reported.clone());
        }
        self.reported.clear();
        let open = operands.iter_mut().zip(self.open.get(&event).into_iter().flatten());
        open.filter(|(_, is_open)| **is_open).for_each(|(value, _)| *value = 0);
    }

    fn answer(&mut self, port: Port) -> Result<u128, Stop> {
        match port {
            Port::Junk => return Ok(junk(&mut self.junk)),
            Port::DefinedOperand | Port::UndefinedOperand => self.reported.push(port == Port::UndefinedOperand),
            Port::DefinedStep => {}
            // As when the fuel ends, what has happened so far can still be compared.
            Port::UndefinedStep => return Err(Stop::OutOfFuel),
        }
        Ok(0)
    }

    fn is_in_frame(&self, address: u64) -> bool {
        self.slots.iter().any(|(slot, _)| slot.contains(&address))
    }

    fn initial(&self, address: u64) -> u8 {
        let epoch = if self.is_in_frame(address) { 0 } else { self.calls.len() };
        Rng::with_seed(FxBuildHasher.hash_one((self.seed, epoch, address))).u8(..)
    }

    fn digest(&self, with_escaped: bool) -> u64 {
        let is_hidden =
            |address| self.slots.iter().any(|(slot, escaped)| slot.contains(address) && !(with_escaped && *escaped));
        let changed =
            self.memory.iter().filter(|&(address, &byte)| !is_hidden(address) && byte != self.initial(*address));
        let mut hasher = FxHasher::default();
        changed.for_each(|byte| (true, byte).hash(&mut hasher));
        hasher.finish()
    }

    fn expose(&mut self, value: u128) {
        for (slot, escaped) in &mut self.slots {
            *escaped |= [value as u64, (value >> 64) as u64].iter().any(|address| slot.contains(address));
        }
    }
}

fn covers_null(address: u64, width: Width) -> bool {
    address.wrapping_neg() < width.bytes().into()
}

impl Environment for World {
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop> {
        if let Some(port) = Port::at(address) {
            return self.answer(port).map(|value| value & width.mask());
        }
        let byte = |at: u64| self.memory.get(&at).copied().unwrap_or_else(|| self.initial(at));
        let bytes = (0..width.bytes().into()).rev().map(|offset| byte(address.wrapping_add(offset)));
        if covers_null(address, width) {
            Err(Stop::MemoryFault(0))
        } else {
            Ok(bytes.fold(0, |value, byte| value << 8 | u128::from(byte)))
        }
    }

    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop> {
        if !self.is_in_frame(address) {
            self.expose(value);
        }
        let addresses = (0..width.bytes().into()).map(|offset| address.wrapping_add(offset));
        self.memory.extend(addresses.zip(value.to_le_bytes()));
        if covers_null(address, width) { Err(Stop::MemoryFault(0)) } else { Ok(()) }
    }

    fn volatile(&mut self, address: u64, width: Width) {
        self.volatile.push((address, width, self.calls.len(), self.digest(false)));
    }

    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        let mut args = Operands::from_slice(event.args);
        self.close(Some(self.calls.len()), &mut args);
        args.iter().for_each(|&arg| self.expose(arg));
        let target = match event.target {
            CallTarget::Address(address) => Target::Address(address),
            CallTarget::Intrinsic(intrinsic) => Target::Intrinsic(intrinsic),
            CallTarget::Opaque(name) => Target::Opaque(name.to_owned()),
        };
        let written = args.first().map(|&arg| arg as u64).filter(|&address| address != 0);
        self.calls.push((target, args, self.digest(true)));
        self.memory.retain(|address, _| self.slots.iter().any(|(slot, _)| slot.contains(address)));
        let mut random = Rng::with_seed(FxBuildHasher.hash_one((self.seed, self.calls.len())));
        results.iter_mut().for_each(|result| *result = random.u128(..) >> random.u32(..128));
        if random.u8(..) < 4 {
            return Err(Stop::Exit);
        }
        written.map_or(Ok(()), |address| self.store(address, Width::W32, random.u32(..).into()))?;
        if matches!(event.target, CallTarget::Address(_)) && random.u8(..) < 16 { Err(Stop::Unwind) } else { Ok(()) }
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.fuel = self.fuel.checked_sub(steps).ok_or(Stop::OutOfFuel)?;
        Ok(())
    }
}

fn run(function: &Function, args: &[u128], seed: u64, fuel: usize, open: OpenOperands) -> Behaviour {
    let mut world = World::new(function, seed, fuel, open);
    let end = interpret(function, args, FRAME, &mut world);
    world.finish(end)
}

/// A function as it is run.
struct Subject<'a> {
    function: Cow<'a, Function>,
    /// The number of parameters that it had before it was instrumented.
    params: usize,
    /// How long it may run as the original.
    fuel: usize,
}

impl<'a> Subject<'a> {
    fn new(function: Cow<'a, Function>, params: usize) -> Subject<'a> {
        Subject { fuel: FUEL + 2 * function.statement_count(), function, params }
    }

    fn plain(function: &'a Function) -> Subject<'a> {
        Subject::new(Cow::Borrowed(function), function.params.len())
    }

    /// The original with shadow bits and the result with junk, each only if it may meet `undefined`.
    fn for_refinement(before: &'a Function, after: &'a Function) -> (Subject<'a>, Subject<'a>) {
        let subject = |function, instrument: fn(&Function) -> Function| match undefined::may_occur(function) {
            true => Subject::new(Cow::Owned(instrument(function)), function.params.len()),
            false => Subject::plain(function),
        };
        (subject(before, undefined::with_shadows), subject(after, undefined::with_junk))
    }

    fn is_plain(&self) -> bool {
        matches!(self.function, Cow::Borrowed(_))
    }

    fn arguments<'v>(&self, own: &'v [u128], extra: impl FnMut() -> u128) -> Cow<'v, [u128]> {
        if self.function.params.len() == self.params {
            return own.into();
        }
        let own = own.iter().copied().chain(std::iter::repeat(0)).take(self.params);
        own.chain(std::iter::repeat_with(extra)).take(self.function.params.len()).collect()
    }
}

/// Compares the functions on one input with zero for `undefined`, and tells whether it counted: it does not if `before`
/// faults or runs too long.
pub fn compare_on(before: &Function, after: &Function, args: &[u128], seed: u64) -> Result<bool, Difference> {
    compare_once(&Subject::plain(before), &Subject::plain(after), args, seed).map(|outcome| outcome.counts)
}

/// A comparison that found no difference.
struct Outcome {
    counts: bool,
    /// Neither run depended on `undefined`, so with zero for it they would be the same runs.
    is_definite: bool,
}

fn compare_once(before: &Subject<'_>, after: &Subject<'_>, args: &[u128], seed: u64) -> Result<Outcome, Difference> {
    let mut random = Rng::with_seed(seed);
    let expected = run(&before.function, &before.arguments(args, || 1), seed, before.fuel, OpenOperands::new());
    let (ended, is_cut_short) = (expected.has_ended(), expected.end == Err(Stop::OutOfFuel));
    let is_definite = match is_cut_short {
        true => before.is_plain(),
        false => expected.open.is_empty(),
    };
    // Of a run that is cut short, only the calls are compared.
    if !ended && (!is_cut_short || expected.calls.is_empty()) {
        return Ok(Outcome { counts: false, is_definite });
    }
    // A pass may give each operator a statement of its own, which costs more fuel.
    let fuel = if ended { 100 * before.fuel } else { before.fuel };
    let actual = run(&after.function, &after.arguments(args, || junk(&mut random)), seed, fuel, expected.open.clone());
    Ok(Outcome { counts: judge(&expected, &actual, args, seed)?, is_definite: is_definite && after.is_plain() })
}

/// Tells whether a run counted.
fn judge(expected: &Behaviour, actual: &Behaviour, args: &[u128], seed: u64) -> Result<bool, Difference> {
    let what = if let Some((a, b)) = expected.calls.iter().zip(&actual.calls).find(|(a, b)| a != b) {
        match (&a.0, &a.1) == (&b.0, &b.1) {
            true => format!("the call of {} sees other memory", a.0),
            false => format!("the call {}{:x?} became {}{:x?}", a.0, a.1, b.0, b.1),
        }
    } else if !expected.has_ended() {
        return Ok(false);
    } else if expected.end != actual.end {
        let show = |end: &Result<Vec<u128>, Stop>| {
            end.as_ref().map_or_else(Stop::to_string, |values| format!("it returns {values:x?}"))
        };
        format!("before, {}; after, {}", show(&expected.end), show(&actual.end))
    } else if expected.calls.len() != actual.calls.len() {
        format!("{} calls became {}", expected.calls.len(), actual.calls.len())
    } else if expected.volatile != actual.volatile {
        "the volatile accesses differ".to_owned()
    } else if expected.memory != actual.memory {
        "the memory at the end differs".to_owned()
    } else {
        return Ok(true);
    };
    Err(Difference { args: args.to_vec(), seed, what })
}

/// Tests that `after` refines `before`, on edge values, the first one's constants, `suspects`, and random values. Gives
/// the number of runs that counted.
pub fn compare(before: &Function, after: &Function, suspects: &[u128]) -> Result<usize, Difference> {
    let (old, new) = Subject::for_refinement(before, after);
    sample(before, suspects, |args, seed| compare_once(&old, &new, args, seed).map(|outcome| outcome.counts))
}

/// [`compare`], and then the same with zero for `undefined` in both, so that the runs which depend on it count too.
pub fn compare_exactly(before: &Function, after: &Function) -> Result<usize, Difference> {
    let (old, new) = Subject::for_refinement(before, after);
    let (plain_old, plain_new) = (Subject::plain(before), Subject::plain(after));
    sample(before, &[], |args, seed| match compare_once(&old, &new, args, seed)? {
        Outcome { counts, is_definite: true } => Ok(counts),
        _ => compare_once(&plain_old, &plain_new, args, seed).map(|outcome| outcome.counts),
    })
}

/// Whether the function runs out of fuel on one of a few inputs. Such a run costs the most and shows the least.
pub fn may_run_long(function: &Function) -> bool {
    let fuel = Subject::plain(function).fuel;
    let is_long =
        |(args, seed): (Vec<_>, _)| run(function, &args, seed, fuel, OpenOperands::new()).end == Err(Stop::OutOfFuel);
    inputs(function, &[]).take(4).any(is_long)
}

/// Compares on each of the [`inputs`], and gives the number of runs that counted.
fn sample(
    before: &Function,
    suspects: &[u128],
    compare: impl Fn(&[u128], u64) -> Result<bool, Difference>,
) -> Result<usize, Difference> {
    inputs(before, suspects).map(|(args, seed)| compare(&args, seed).map(usize::from)).sum()
}

/// The arguments and the seed of each run.
fn inputs(function: &Function, suspects: &[u128]) -> impl Iterator<Item = (Vec<u128>, u64)> {
    let mut constants = vec![0];
    function.for_each_expr(|root| function.exprs.walk(root, &mut |id| constants.extend(function.exprs.as_const(id))));
    (0..RUNS * (1 + suspects.len().min(8) as u64)).map(move |seed| {
        let (mut random, mut args) = (Rng::with_seed(seed), Vec::with_capacity(function.params.len()));
        for param in &function.params {
            let width = function.exprs.var_width(param.var);
            let value = match random.u8(..8) {
                _ if seed >= RUNS && random.bool() => suspects[random.usize(..suspects.len())],
                0 => random.i8(-40..=40) as u128,
                1 => random.u128(..3),
                2 => width.sign_bit().wrapping_add(random.i8(-9..=2) as u128),
                3 => constants[random.usize(..constants.len())].wrapping_add(random.i8(-1..=1) as u128),
                4 => args.last().copied().unwrap_or(u128::MAX),
                _ => random.u128(..),
            };
            args.push(value & width.mask());
        }
        (args, seed)
    })
}
