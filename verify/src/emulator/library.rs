//! The functions of a program, each lifted and optimized once, when a run first needs it.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use minidec::ir::Function;
use minidec::passes::{self, Options};
use minidec::recover::{CallSite, Findings, LiftError, Lifted};
use minidec::{Routine, Unit};
use rustc_hash::FxHashMap;

pub(super) struct Compiled {
    pub lifted: Function,
    /// Its statements, counted once for all runs.
    pub size: usize,
    pub findings: Findings,
    optimized: OnceLock<Function>,
}

impl Compiled {
    /// The IR that the C is printed from.
    pub fn optimized(&self, options: &Options) -> &Function {
        self.optimized.get_or_init(|| {
            let mut function = self.lifted.clone();
            passes::optimize(&mut function, options);
            passes::prepare_for_c(&mut function);
            function
        })
    }

    /// The addresses of the function's local area, when it is entered with this stack pointer.
    pub fn area(&self, frame: u64) -> Range<u64> {
        let slots = self.lifted.stack_slots.iter().map(|slot| slot.offsets());
        in_frame(&slots.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0), frame)
    }

    /// The addresses in that area that a pointer may reach.
    pub fn exposed(&self, frame: u64) -> impl Iterator<Item = Range<u64>> {
        self.findings.exposed.iter().map(move |part| in_frame(part, frame))
    }

    /// The call whose instruction starts at an address.
    pub fn call_at(&self, start: u64) -> Option<&CallSite> {
        let calls = &self.findings.calls;
        calls.binary_search_by_key(&start, |call| call.instruction.start).ok().map(|at| &calls[at])
    }
}

fn in_frame(offsets: &Range<i64>, frame: u64) -> Range<u64> {
    frame.wrapping_add_signed(offsets.start)..frame.wrapping_add_signed(offsets.end)
}

type Entry = Arc<OnceLock<Result<Arc<Compiled>, LiftError>>>;

#[derive(Default)]
pub(super) struct Library {
    /// By the identity of the unit, and by address.
    entries: Mutex<FxHashMap<(usize, u64), Entry>>,
}

impl Library {
    pub fn get(&self, routine: Routine) -> Result<Arc<Compiled>, LiftError> {
        let key = (std::ptr::from_ref::<Unit>(routine.unit()).addr(), routine.address());
        let entry = self.entries.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        let compile = |Lifted { function, findings }| {
            Arc::new(Compiled {
                size: function.statement_count(),
                lifted: function,
                findings,
                optimized: OnceLock::new(),
            })
        };
        entry.get_or_init(|| routine.lift().map(compile)).clone()
    }
}
