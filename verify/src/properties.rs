//! What must hold of every pass, on any valid function. The property tests and the fuzzers both call these.

use minidec::ir::Function;
use minidec::passes::{self, Options};

use crate::oracle;

/// A property that does not hold, with the functions that show it.
#[derive(thiserror::Error)]
#[error("{problem}\n\nbefore:\n{before}\nafter:\n{after}")]
pub struct Violation {
    /// What is wrong.
    pub problem: String,
    before: String,
    after: String,
}

impl std::fmt::Debug for Violation {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, out)
    }
}

fn violation(problem: impl ToString, before: &Function, after: &Function) -> Violation {
    Violation { problem: problem.to_string(), before: before.to_string(), after: after.to_string() }
}

/// The function's text parses, and prints as the same text.
pub fn round_trips(function: &Function) -> Result<(), Violation> {
    let text = format!("{function:#}");
    let parsed: Function = text.parse().map_err(|error| violation(error, function, function))?;
    if format!("{parsed:#}") != text {
        return Err(violation("the text parses to another function", function, &parsed));
    }
    // The text is the same, so a few runs are enough to show a width that the parser inferred wrongly.
    (0..3).try_for_each(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let args: Vec<_> = function.params.iter().map(|_| random.u128(..)).collect();
        oracle::compare_on(function, &parsed, &args, seed)
            .map(drop)
            .map_err(|difference| violation(difference, function, &parsed))
    })
}

/// Runs a pass on a copy of the function. The result is valid, refines the function and round-trips through text.
pub fn pass_is_sound(before: &Function, pass: impl FnOnce(&mut Function)) -> Result<Function, Violation> {
    check_pass(before, pass, |before, after| oracle::compare(before, after, &[]))
}

/// [`pass_is_sound`], and a pass that makes `undefined` definite makes it zero. All of minidec's passes do, so what the
/// interpreter and the C give does not depend on which have run.
pub fn pass_is_exact(before: &Function, pass: impl FnOnce(&mut Function)) -> Result<Function, Violation> {
    check_pass(before, pass, oracle::compare_exactly)
}

fn check_pass(
    before: &Function,
    pass: impl FnOnce(&mut Function),
    compare: fn(&Function, &Function) -> Result<usize, oracle::Difference>,
) -> Result<Function, Violation> {
    let mut after = before.clone();
    pass(&mut after);
    after.validate().map_err(|invalid| violation(format!("the result is invalid: {invalid}"), before, &after))?;
    compare(before, &after).map_err(|difference| violation(difference, before, &after))?;
    round_trips(&after).map(|()| after)
}

/// `optimize` is exact and converges, and running it again changes nothing. It gives the same result when it is
/// observed, so the run that the checkers prove is the run that is printed.
pub fn optimize_is_sound(function: &Function) -> Result<Function, Violation> {
    let mut converged = false;
    let once =
        pass_is_exact(function, |function| converged = passes::optimize(function, &Options::default()).converged)?;
    let mut twice = once.clone();
    let again = passes::optimize(&mut twice, &Options::default());
    let mut observed = function.clone();
    passes::optimize_observed(&mut observed, &Options::default(), |_| {});
    if observed.to_string() != once.to_string() {
        Err(violation("observing `optimize` changes its result", &once, &observed))
    } else if !converged {
        Err(violation(format!("optimize does not converge: {:?}", again.changes), function, &once))
    } else if twice.blocks != once.blocks {
        Err(violation("optimizing twice is not optimizing once", &once, &twice))
    } else {
        Ok(once)
    }
}

/// A checker proves no result that the interpreter shows to be wrong, whatever the hints. Tells whether this one is wrong.
#[cfg(feature = "prover")]
pub fn forgery_is_not_proved(forgery: &crate::generate::Forgery) -> Result<bool, Violation> {
    let crate::generate::Forgery { kind, before, after, trace } = forgery;
    let Err(difference) = oracle::compare(before, after, &[]) else { return Ok(false) };
    match crate::checker::Checker::of(*kind).check(before, after, trace).is_proved() {
        true => {
            Err(violation(format!("{kind:?} proves a result that differs {difference}\n\n{trace:?}"), before, after))
        }
        false => Ok(true),
    }
}
