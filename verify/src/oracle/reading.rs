//! The same comparison for what the reader has made of C, whose calls need not have the lists of the IR's.

use minidec::ir::{Call, CallEvent, CallTarget, Environment, Function, Stop, Width, interpret};

use super::{Behaviour, Difference, FRAME, FUEL, World, judge, sample};
use crate::c::abi::{self, Expected};
use crate::c::{Guard, Linkage, Reading};

/// The world of one run. That of the IR notes its calls, and that of the C makes its own in their shape.
struct Conforming<'a> {
    world: World,
    ir: &'a Function,
    linkage: &'a Linkage<'a>,
    calls: Vec<(Call, Vec<u128>)>,
    is_ir: bool,
    /// The dead end that the C has reached.
    guard: Option<String>,
}

impl Environment for Conforming<'_> {
    fn load(&mut self, address: u64, width: Width) -> Result<u128, Stop> {
        self.world.load(address, width)
    }

    fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), Stop> {
        self.world.store(address, width, value)
    }

    fn volatile(&mut self, address: u64, width: Width) {
        self.world.volatile(address, width);
    }

    fn call(&mut self, event: &CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        match (event.target, self.calls.get(self.world.calls.len())) {
            _ if self.is_ir => self.calls.push((event.call.clone(), event.args.to_vec())),
            (CallTarget::Opaque(guard), _) => return Err((Stop::Unreachable, self.guard = Some(guard.into())).0),
            (
                CallTarget::Address(_) | CallTarget::Intrinsic(minidec::ir::Intrinsic::SystemCall),
                Some((call, values)),
            ) => {
                let (args, wanted) = abi::call_slots(self.ir, call);
                let expected = Expected { args: &args, results: &wanted, values: &|at| values[at] };
                let is_open = |at: usize| self.ir.exprs[call.args[at].0] == minidec::ir::Expr::Undefined;
                return abi::reissue(self.linkage, event, expected, results, |args, results| {
                    let args: Vec<_> =
                        args.iter().enumerate().map(|(at, &arg)| if is_open(at) { 0 } else { arg }).collect();
                    self.world.call(&CallEvent { args: &args, call, caller: self.ir, ..*event }, results)
                });
            }
            _ => {}
        }
        self.world.call(event, results)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.world.spend(steps)
    }
}

/// Tests that a reading with the outline of `ir` does what that does with zero for `undefined`. Gives the number of runs that
/// counted.
pub fn compare_reading(
    ir: &Function,
    reading: &Reading,
    linkage: &Linkage,
    suspects: &[u128],
) -> Result<usize, Difference> {
    let fuel = FUEL + 2 * ir.statement_count();
    sample(ir, suspects, |args, seed| {
        let run = |function: &Function, calls, fuel| -> (Behaviour, _, _) {
            let world = World::new(ir, seed, fuel, Default::default());
            let mut env = Conforming { world, ir, linkage, calls, is_ir: std::ptr::eq(function, ir), guard: None };
            let end = interpret(function, args, FRAME, &mut env);
            (env.world.finish(end), env.calls, env.guard)
        };
        let (expected, calls, _) = run(ir, Vec::new(), fuel);
        if !expected.has_ended() {
            return Ok(false);
        }
        let (mut actual, _, guard) = run(&reading.function, calls, 1000 * fuel);
        // The C may make more accesses volatile.
        let mut own = actual.volatile.iter();
        // It stores the ten bytes of a `long double` in two parts.
        let has = |&(address, width, calls, memory): &_| {
            let first = if width == Width::W80 { Width::W64 } else { width };
            own.any(|it| [width, first].into_iter().any(|width| *it == (address, width, calls, memory)))
        };
        if expected.volatile.iter().all(has) {
            actual.volatile.clone_from(&expected.volatile);
        }
        match guard {
            // The world lets any call return.
            Some(guard) if guard == Guard::ASSUMED || guard == Guard::RETURNED => Ok(false),
            Some(guard) => Err(Difference { args: args.to_vec(), seed, what: format!("the C has {guard}") }),
            None => judge(&expected, &actual, args, seed),
        }
    })
}
