//! Proves that the C of a function refines its IR, and has no undefined behaviour where the IR has none.
//!
//! Both are executed symbolically in lock step (`product`, `lockstep`), over shared `terms`. Where they meet again after
//! branches and loops, `invariants` finds which variables are equal. The `solver` settles what is left.

mod bounds;
mod cursor;
mod effects;
mod facts;
mod invariants;
mod lists;
mod lockstep;
mod parts;
mod product;
mod solver;
#[cfg(test)]
mod soundness;
mod terms;

use std::collections::BTreeSet;

use minidec::c::Hints;
use minidec::ir::{Callee, Function, Intrinsic, StmtKind};

pub(super) use self::product::simulate;
use super::{Assumption, File, Linkage};
use crate::oracle::{self, Difference};
use crate::prover::Verdict;

/// The stack that each statement may take, since terms are as deep as the function is long.
const STACK_BYTES_PER_STATEMENT: usize = 8 << 10;
/// The system may refuse to map more.
const MAX_STACK_BYTES: usize = 4 << 30;

/// The outcome for one function.
#[derive(Clone, Debug)]
pub struct Proof {
    /// Whether the C does what the IR does.
    pub verdict: Verdict<Difference>,
    /// The assumptions that a proof has used.
    pub assumptions: BTreeSet<Assumption>,
    /// The helpers that it takes to do what they stand for. Their bodies are not proved. They are tested, unless they
    /// hold inline assembly or the builtin of an instruction.
    pub helpers: Vec<String>,
}

/// Where a proof has stopped.
#[derive(Clone, Debug)]
pub(super) struct Gap {
    reason: String,
    /// Values on which some part of the proof fails, to be tried as arguments.
    pub suspects: Vec<u128>,
}

impl<T: Into<String>> From<T> for Gap {
    fn from(reason: T) -> Gap {
        Gap { reason: reason.into(), suspects: Vec::new() }
    }
}

/// Decides whether the function of a file that the hints name does what `ir` does.
pub fn prove(file: &File, hints: &Hints, ir: &Function, linkage: &Linkage) -> Proof {
    let undecided = |reason: String| Proof {
        verdict: Verdict::Undecided(reason),
        assumptions: BTreeSet::new(),
        helpers: Vec::new(),
    };
    let reading =
        match beyond_c(ir).map_or_else(|| file.read_verified(hints, ir, linkage).map_err(|it| it.to_string()), Err) {
            Ok(reading) => reading,
            Err(reason) => return undecided(reason),
        };
    let gathered = reading.save_area.as_ref().map(|area| lists::gather(ir, area));
    let ir = gathered.as_ref().unwrap_or(ir);
    let stack = STACK_BYTES_PER_STATEMENT * (128 + ir.statement_count() + reading.function.statement_count());
    let outcome = match reading.doubts.first() {
        Some(doubt) => Err(doubt.into()),
        None if stack > MAX_STACK_BYTES => Err("the function is too long".into()),
        None => stacker::maybe_grow(stack, stack, || simulate(ir, &reading, linkage)),
    };
    match outcome {
        Ok(assumptions) => {
            let mut helpers = Vec::new();
            for (name, &primitive) in &reading.helpers {
                match file.prove_helper(name, primitive) {
                    Ok(is_proved) => helpers.extend((!is_proved).then(|| name.clone())),
                    Err(difference) => {
                        let what = format!("`{name}` does not do what it stands for: {}", difference.what);
                        return Proof {
                            verdict: Verdict::Refuted(Difference { what, ..difference }),
                            ..undecided(String::new())
                        };
                    }
                }
            }
            Proof { verdict: Verdict::Proved, assumptions, helpers }
        }
        Err(Gap { reason, suspects }) => match oracle::compare_reading(ir, &reading, linkage, &suspects) {
            Err(difference) if !reading.has_twin_literals => {
                Proof { verdict: Verdict::Refuted(difference), ..undecided(reason) }
            }
            _ => undecided(reason),
        },
    }
}

/// What the IR holds that no C can do.
fn beyond_c(ir: &Function) -> Option<String> {
    ir.blocks.iter().flat_map(|block| &block.stmts).find_map(|stmt| match &stmt.kind {
        StmtKind::Call(call) if let Callee::Opaque(name) = &call.callee => Some(format!("`{name}` is not modelled")),
        _ => (stmt.as_intrinsic() == Some(Intrinsic::Threw)).then(|| "C cannot run exception handlers".into()),
    })
}
