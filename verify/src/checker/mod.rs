//! A checker for each pass: it takes the function before and after, and decides for all inputs whether they behave the
//! same.
//!
//! A checker shares no code with its pass. It reads the pass's [`Trace`] as hints and verifies
//! each one, so a wrong hint can cost a proof but cannot give one. What it cannot prove is refuted only if the
//! interpreter finds an input that shows it, and is undecided otherwise.

mod available;
mod congruence;
mod control_flow;
mod dead_stores;
mod facts;
mod faults;
mod renaming;
mod values;

use std::fmt;

use minidec::ir::{BlockId, Function, Terminator};
use minidec::passes::{self, Fold, OptimizeReport, Options, Stage, Trace};

use crate::oracle::{self, Difference};
use crate::prover::Verdict;

/// Where a proof stopped, and why.
#[derive(Debug)]
struct Gap {
    /// The block of the function after the pass, and the address of the statement.
    place: Option<(BlockId, u64)>,
    reason: String,
    /// Values on which some part of the proof fails, to be tried as arguments.
    suspects: Vec<u128>,
}

impl Gap {
    fn new(reason: impl fmt::Display) -> Gap {
        Gap { place: None, reason: reason.to_string(), suspects: Vec::new() }
    }

    fn at(self, block: BlockId, origin: u64) -> Gap {
        Gap { place: self.place.or(Some((block, origin))), ..self }
    }
}

type Proof = Result<(), Gap>;

fn require(holds: bool, reason: &str) -> Proof {
    if holds { Ok(()) } else { Err(Gap::new(reason)) }
}

/// The terminator without its operands, and with its targets mapped.
fn skeleton(terminator: &Terminator, target: impl FnMut(BlockId) -> BlockId) -> Terminator {
    let mut skeleton = terminator.clone();
    skeleton.map_exprs(|_| minidec::ir::ExprId::new(0));
    skeleton.map_successors(target);
    skeleton
}

/// The ways of proving a pass right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checker {
    /// For SSA with the same graph and the same effects: their operands have equal values. It needs no hints for
    /// local rewrites, so it suits most new passes.
    Values,
    /// For a new graph over the same statements: each new block and edge retraces the old ones.
    ControlFlow,
    /// For deleted stores: no path reads their bytes.
    DeadStores,
    /// For new names outside SSA: each holds its expression on every path to its readers.
    Available,
    /// For SSA construction: each variable holds what the old name held.
    Renaming,
}

impl Checker {
    /// The checker of the pass with this name.
    pub fn of(pass: &str) -> Option<Checker> {
        Some(match pass {
            "ssa" => Checker::Renaming,
            "simplify_cfg" => Checker::ControlFlow,
            "remove_dead_stores" => Checker::DeadStores,
            "gcse" => Checker::Available,
            "simplify" | "remove_dead_code" | "propagate_copies" | "merge_congruent_phis" | "substitute_once" => {
                Checker::Values
            }
            "narrow" | "unextend" | "split_flag_phis" | "propagate_constants" => Checker::Values,
            "share_values" | "lvn" | "svn" | "dvn" | "gvn" => Checker::Values,
            _ => return None,
        })
    }

    /// Decides whether `after` behaves as the valid function `before` does. It must have been made from a copy of
    /// `before`, so that its arena extends that one.
    pub fn check(self, before: &Function, after: &Function, trace: &Trace) -> Verdict<Difference> {
        if let Err(invalid) = after.validate() {
            return Verdict::Undecided(format!("the result is invalid: {invalid}"));
        }
        let proof = shares_outline(before, after).and_then(|()| match self {
            Checker::Values => values::check(before, after, trace),
            Checker::ControlFlow => control_flow::check(before, after, &trace.block_starts),
            Checker::DeadStores => dead_stores::check(before, after),
            Checker::Available => available::check(before, after),
            Checker::Renaming => renaming::check(before, after),
        });
        let Err(gap) = proof else { return Verdict::Proved };
        match (oracle::compare(before, after, &gap.suspects), gap.place) {
            (Err(difference), _) => Verdict::Refuted(difference),
            (Ok(_), None) => Verdict::Undecided(gap.reason),
            (Ok(_), Some((block, origin))) => {
                Verdict::Undecided(format!("in {} at {origin:#x}, {}", after.block_labels()[block.index()], gap.reason))
            }
        }
    }
}

/// The signature and the frame are the same, and every id of the old arena means the same in the new one.
fn shares_outline(before: &Function, after: &Function) -> Proof {
    let outline = |f: &Function| (f.params.clone(), f.results.clone(), f.variadic, f.frame.clone());
    require(outline(before) == outline(after), "the signature or the frame changed")?;
    let (old, new) = (&before.exprs, &after.exprs);
    let is_kept = |id| {
        (old[id], old.width(id)) == (new[id], new.width(id))
            && !matches!(old[id], minidec::ir::Expr::Symbol(symbol) if old[symbol] != new[symbol])
    };
    let extends =
        old.expr_count() <= new.expr_count() && (0..old.expr_count()).map(minidec::ir::ExprId::new).all(is_kept);
    require(extends, "the new arena does not extend the old one")
}

/// Runs the checker of a stage's pass.
pub fn check_stage(stage: &Stage<'_>) -> Verdict<Difference> {
    match Checker::of(stage.pass.name) {
        Some(checker) => checker.check(stage.before, stage.after, stage.trace),
        None => Verdict::Undecided("the pass has no checker".to_owned()),
    }
}

/// The outcome of checking every stage of a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chain {
    /// The number of stages.
    pub stages: usize,
    /// The first pass that was refuted, or else the first that was left undecided.
    pub gap: Option<(&'static str, Verdict<Difference>)>,
}

impl Chain {
    /// Checks one more stage.
    pub fn extend(&mut self, stage: &Stage<'_>) {
        self.stages += 1;
        if !matches!(self.gap, Some((_, Verdict::Refuted(_)))) {
            match check_stage(stage) {
                Verdict::Proved => {}
                Verdict::Undecided(_) if self.gap.is_some() => {}
                verdict => self.gap = Some((stage.pass.name, verdict)),
            }
        }
    }
}

/// Optimizes a function, and checks every stage. Without a gap, the result is proved to behave as the original does.
pub fn prove_optimize(function: &mut Function, options: &Options) -> (OptimizeReport, Chain) {
    let mut chain = Chain::default();
    (passes::optimize_observed(function, options, |stage| chain.extend(stage)), chain)
}

/// Proves each division that a stage folded, from the expression that it matched. A fact about the dividend is used
/// only if it is proved too.
pub fn prove_folds<'a>(stage: &Stage<'a>) -> Vec<(&'a Fold, Verdict)> {
    let mut facts = facts::FactChecker::new(stage.after);
    let prove = |fold: &'a Fold| {
        let known = fold.division.known.map(|_| facts.verified(fold.dividend, &mut |_, _| true)).transpose();
        let claim = known.map(|known| {
            crate::prover::Claim::equation(&stage.after.exprs, fold.matched, fold.result, &[(fold.dividend, known)])
        });
        (fold, claim.map_or_else(|gap| Verdict::Undecided(gap.reason), |claim| crate::prover::prove(&claim)))
    };
    stage.trace.folds.iter().map(prove).collect()
}
