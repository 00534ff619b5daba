//! Simplifies an expression with a proof, and decides whether two are equal.
//!
//! The expressions hold variables, constants and operators, as those of [`minidec::ir::Formulas`] do.

use minidec::ir::{Arena, BinaryOp, Block, Class, ExprId, Form, Function, Param, Slot, Terminator, VarId};
use minidec::passes::{OptimizeReport, Options, Stage, simplify_expressions};

use crate::checker::Chain;
use crate::prover::{Claim, Verdict, holds_by_algebra, prove};

/// How many inputs are tried before z3 is asked for one.
const SAMPLES: usize = 200;

/// What became of an expression.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simplified {
    /// The shortest form that was found.
    pub result: ExprId,
    /// Whether that has the original's value wherever the original does not divide by zero or overflow a division.
    pub verdict: Verdict<String>,
    /// What the passes did.
    pub report: OptimizeReport,
}

/// A function of all the arena's variables that returns the value.
pub(crate) fn returning(exprs: &Arena, value: ExprId) -> Function {
    let param = |var: VarId| Param::new(var, Class::default_for(exprs.var_width(var)));
    let width = exprs.width(value);
    Function {
        name: "expression".into(),
        form: Form::Ssa,
        params: (0..exprs.var_count()).map(VarId::new).map(param).collect(),
        results: vec![Slot { width, class: Class::default_for(width) }],
        blocks: vec![Block { terminator: Terminator::Return([value][..].into()), ..Block::default() }],
        exprs: exprs.clone(),
        ..Function::default()
    }
}

/// Runs the passes, and gives the function with what it returns, if it is still only that.
fn run(
    exprs: &Arena,
    id: ExprId,
    options: &Options,
    observe: Option<&mut dyn FnMut(&Stage<'_>)>,
) -> (Option<(Arena, ExprId)>, OptimizeReport) {
    let mut function = returning(exprs, id);
    let report = simplify_expressions(&mut function, options, observe);
    let result = match &function.blocks[..] {
        [Block { stmts, terminator: Terminator::Return(values), .. }] if stmts.is_empty() => values.first().copied(),
        _ => None,
    };
    (result.map(|result| (function.exprs, result)), report)
}

fn equations(exprs: &Arena, equations: &[(ExprId, ExprId)]) -> Claim {
    Claim { exprs: exprs.clone(), equations: equations.to_vec(), ..Claim::default() }
}

/// Simplifies an expression, and adds the result to its arena. Algebra proves most results at once. For the others, each
/// stage goes to its checker.
///
/// ```
/// let mut formulas = minidec::ir::Formulas::new(minidec::ir::Width::W64);
/// let id = formulas.parse("(x & y) * (x | y) + (x & ~y) * (~x & y)")?;
/// let simplified = minidec_verify::expressions::simplify(&mut formulas.exprs, id, &Default::default());
/// assert!(simplified.verdict.is_proved() && formulas.display(simplified.result) == "x * y");
/// # Ok::<(), minidec::ir::ParseError>(())
/// ```
pub fn simplify(exprs: &mut Arena, id: ExprId, options: &Options) -> Simplified {
    let (mut outcome, mut report) = run(exprs, id, options, None);
    let mut chain = Chain::default();
    let is_proved = |(exprs, result): &(Arena, ExprId)| holds_by_algebra(&equations(exprs, &[(id, *result)]));
    // A user's pass has to be shown to keep the arena too.
    if !options.passes.is_empty() || !outcome.as_ref().is_some_and(is_proved) {
        (outcome, report) = run(exprs, id, options, Some(&mut |stage| chain.extend(stage)));
    }
    let verdict = match chain.gap {
        Some((pass, Verdict::Refuted(difference))) => Verdict::Refuted(format!("{pass}: {difference}")),
        Some((pass, Verdict::Undecided(reason))) => Verdict::Undecided(format!("{pass}: {reason}")),
        Some((_, Verdict::Proved)) | None => Verdict::Proved,
    };
    let Some((grown, result)) = outcome else { return Simplified { result: id, verdict, report } };
    *exprs = grown;
    Simplified { result, verdict, report }
}

/// Decides whether two expressions of one width have the same value for all inputs, and fault on the same ones.
pub fn prove_equal(exprs: &Arena, a: ExprId, b: ExprId, options: &Options) -> Verdict {
    assert_eq!(exprs.width(a), exprs.width(b), "both sides have one width");
    let may_fault = exprs.may_fault(a) || exprs.may_fault(b);
    let claim = equations(exprs, &[(a, b), (b, a)][..1 + usize::from(may_fault)]);
    if holds_by_algebra(&claim) {
        return Verdict::Proved;
    }
    let refuted_by = |inputs: &[u128]| {
        let mut counterexample = claim.refuted_by(inputs)?;
        // Only the second equation can fail where the left side faults.
        if equations(exprs, &[(a, b)]).refuted_by(inputs).is_none() {
            counterexample.sides.iter_mut().for_each(|(_, sides)| sides.reverse());
        }
        Some(Verdict::Refuted(counterexample))
    };
    if let Some(verdict) = samples(exprs).find_map(|inputs| refuted_by(&inputs)) {
        return verdict;
    }
    // z3 does better without what cancels. A simplified expression may have lost a fault, though.
    let residue = (!may_fault).then(|| simplified_difference(exprs, a, b, options)).flatten();
    let mut verdicts = residue.iter().chain([&claim]).map(prove).filter_map(|verdict| match verdict {
        Verdict::Proved => Some(Verdict::Proved),
        Verdict::Refuted(found) => refuted_by(&found.inputs.iter().map(|&(.., pattern)| pattern).collect::<Vec<_>>()),
        Verdict::Undecided(_) => None,
    });
    verdicts.next().unwrap_or_else(|| Verdict::Undecided("neither algebra nor z3, within its limit, decides it".into()))
}

/// The claim that the difference of two expressions is zero, after a proved simplification that shortens it.
fn simplified_difference(exprs: &Arena, a: ExprId, b: ExprId, options: &Options) -> Option<Claim> {
    let mut exprs = exprs.clone();
    let difference = exprs.binary(BinaryOp::Sub, a, b);
    exprs.is_well_formed(difference).then_some(())?;
    let Simplified { result, verdict, .. } = simplify(&mut exprs, difference, options);
    (verdict.is_proved() && exprs.size(result) < exprs.size(difference)).then_some(())?;
    // The claim has the same variables in the same order, and none of the nodes that were left behind.
    let (mut claim, mut copies) = (Claim::default(), Default::default());
    (0..exprs.var_count()).for_each(|var| _ = claim.copy(&exprs, exprs.var(VarId::new(var)), &mut copies));
    let sides = (claim.copy(&exprs, result, &mut copies), claim.exprs.constant(0, exprs.width(result)));
    claim.equations.push(sides);
    Some(claim)
}

/// Inputs for the variables: small ones first, which read best, then the ends of the ranges and random ones.
fn samples(exprs: &Arena) -> impl Iterator<Item = Vec<u128>> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..SAMPLES).map(move |round| {
        let value = |var: usize| {
            let width = exprs.var_width(VarId::new(var));
            let pattern = match (round, random.u8(..4)) {
                (..16, _) => round as u128 >> (var % 4) & 1,
                (..48, _) | (_, 0) => random.u128(..16),
                (_, 1) => [0, width.sign_bit()][random.usize(..2)].wrapping_sub(random.u128(..2)),
                _ => random.u128(..),
            };
            pattern & width.mask()
        };
        (0..exprs.var_count()).map(value).collect()
    })
}
