//! The bits above a callee's result.
//!
//! A result is as wide as the bits that can be set, and a caller may read the zeros above it. No signature promises those.
//! So where a proof fails without them, the callees are proved too, and it is tried again with what that shows.

use minidec::ir::Class;

use super::checker::{Checker, Trust};
use super::gap::Outcome;

/// How many calls deep that goes.
const MAX_DEPTH: usize = 2;

impl Checker<'_> {
    pub fn prove_with_callees(&mut self) -> Outcome {
        self.prove().or_else(|gap| if gap.needs_junk && self.ask_callees(MAX_DEPTH) { self.prove() } else { Err(gap) })
    }

    /// Finds the callees of the last round that zero-extend their results. Says whether there are any.
    fn ask_callees(&mut self, depth: usize) -> bool {
        let defined = self.round.callees.iter().filter(|(_, trust)| depth > 0 && **trust == Trust::OwnProof);
        let extending =
            defined.map(|(&callee, _)| callee).filter(|&callee| self.zero_extends(callee, depth) == Some(true));
        self.zero_extending = extending.collect();
        !self.zero_extending.is_empty()
    }

    fn zero_extends(&self, callee: u64, depth: usize) -> Option<bool> {
        let results = &self.unit.contract(callee).signature?.results;
        results.iter().find(|(reg, width)| reg.class() == Class::Int && *width < reg.width())?;
        let routine = self.unit.function_at(callee)?;
        let lifted = routine.lift().ok()?;
        let mut checker = Checker::new(routine, &lifted).ok()?;
        let extends = |checker: &mut Checker| checker.prove().is_ok() && !checker.round.leaves_upper_bits;
        Some(extends(&mut checker) || checker.ask_callees(depth - 1) && extends(&mut checker))
    }
}
