//! Translation validation: a checker takes the function before and after a pass, and decides for all inputs whether
//! the result refines the original: it does nothing that the original could not do with some values for `undefined`.
//!
//! A checker shares no code with its pass. It reads the pass's [`Trace`] as hints and verifies
//! each one, so a wrong hint can cost a proof but cannot give one. What it cannot prove is refuted only if the
//! interpreter finds an input that shows it, and is undecided otherwise.

mod available;
mod choices;
mod congruence;
mod constant_stores;
mod control_flow;
mod dead_stores;
mod facts;
mod faults;
mod gap;
mod invariants;
mod premises;
mod renaming;
mod simulation;
mod specialization;
mod split_stores;
mod values;

use minidec::ir::Function;
use minidec::passes::{self, Fold, OptimizeReport, Options, ProofKind, Stage, Trace};

use self::gap::{Proof, require};
use crate::oracle::{self, Difference};
use crate::prover::Verdict;

/// The checker for one kind of proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checker(ProofKind);

impl Checker {
    /// The checker for [`ProofKind::Values`]. It needs no hints for local rewrites, so it suits most new passes.
    #[expect(non_upper_case_globals, reason = "it reads as the kind that it stands for")]
    pub const Values: Checker = Checker(ProofKind::Values);

    /// The checker for a kind of proof, as a pass names it in the table.
    pub fn of(proof: ProofKind) -> Checker {
        Checker(proof)
    }

    /// Decides whether `after` refines `before`. It must have been made from a copy of `before`, so that its
    /// arena extends that one.
    pub fn check(self, before: &Function, after: &Function, trace: &Trace) -> Verdict<Difference> {
        for (function, role) in [(before, "original"), (after, "result")] {
            if let Err(invalid) = function.validate() {
                return Verdict::Undecided(format!("the {role} is invalid: {invalid}"));
            }
        }
        let proof = shares_outline(before, after).and_then(|()| match self.0 {
            ProofKind::Values => values::check(before, after, trace),
            ProofKind::ControlFlow => control_flow::check(before, after, &trace.block_starts),
            ProofKind::DeadStores => dead_stores::check(before, after),
            ProofKind::Simulation => simulation::check(before, after, &trace.block_starts),
            ProofKind::Specialization => specialization::check(before, after, trace),
            ProofKind::Invariants => invariants::check(before, after, trace),
            ProofKind::SplitStores => split_stores::check(before, after),
            ProofKind::Available => available::check(before, after),
            ProofKind::Renaming => renaming::check(before, after),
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
    let outline =
        |f: &Function| (f.params.clone(), f.results.clone(), f.variadic, f.stack_slots.clone(), f.guesses.clone());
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
    Checker::of(stage.pass.proof).check(stage.before, stage.after, stage.trace)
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

/// [`prove_optimize`], and then the same for [`passes::prepare_for_c`]. The result is the IR that the C is printed from.
pub fn prove_all_passes(function: &mut Function, options: &Options) -> Chain {
    let (_, mut chain) = prove_optimize(function, options);
    passes::prepare_for_c_observed(function, |stage| chain.extend(stage));
    chain
}

/// Proves each division that a stage folded, from the expression that it matched. A fact about the dividend is used
/// only if it is proved too.
pub fn prove_folds<'a>(stage: &Stage<'a>) -> Vec<(&'a Fold, Verdict)> {
    if stage.pass.proof == ProofKind::Invariants {
        // The range holds only where the division stands, so the proof is that of the whole stage.
        let verdict = invariants::check(stage.before, stage.after, stage.trace);
        let verdict = verdict.map_or_else(|gap| Verdict::Undecided(gap.reason), |()| Verdict::Proved);
        return stage.trace.folds.iter().map(|fold| (fold, verdict.clone())).collect();
    }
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
