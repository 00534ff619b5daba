//! Admits a user's rules to the simplifier: each must be proved, and must not undo another.

use std::collections::BTreeSet;

use minidec::ir::{ExprId, VarId, Width, evaluate};
use minidec::passes::{self, Options, Rule, RuleInstance, RuleSet};

use crate::expressions::returning;
use crate::prover::{Counterexample, Verdict, prove_rule};

/// A pattern that has not settled after this many rounds never will.
const MAX_ROUNDS: usize = 24;
/// How many widths a pattern is run at, and how many choices of its constants at each.
const MAX_INSTANCES: usize = 8;
const MAX_PROBES: usize = 4;
/// How many choices of constants are tried against a guard.
const MAX_GUESSES: usize = 2000;

/// Why a rule is not used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is wrong on this input.
    Refuted(Counterexample),
    /// It could not be proved, for this reason.
    Undecided(String),
    /// The simplifier does not settle with it. These are the other rules that keep firing; `mba` is the algebra.
    Loops(Vec<&'static str>),
}

/// The set with one more rule, if that is proved at every width and its own pattern settles.
///
/// ```
/// use minidec::passes::RuleSet;
/// use minidec_verify::rules::{Refusal, admit};
///
/// let rules = admit(&RuleSet::default(), "min_self: min_u(x, x) => x".parse()?).unwrap();
/// assert!(matches!(admit(&rules, "halve: x / 2 => x >>s 1".parse()?), Err(Refusal::Refuted(_))));
/// assert_eq!(admit(&rules, "double: x * 2 => x + x".parse()?).unwrap_err(), Refusal::Loops(vec!["add_self"]));
/// # Ok::<(), minidec::ir::ParseError>(())
/// ```
pub fn admit(rules: &RuleSet, rule: Rule) -> Result<RuleSet, Refusal> {
    match prove_rule(&rule).1 {
        Verdict::Proved => {}
        Verdict::Refuted(counterexample) => return Err(Refusal::Refuted(counterexample)),
        Verdict::Undecided(reason) => return Err(Refusal::Undecided(reason)),
    }
    let (mut instances, name) = (rule.instances(), rule.name().to_owned());
    // Most rules behave alike at every width, and most code has 32 bits.
    instances.sort_by_key(|instance| instance.exprs.width(instance.pattern) != Width::W32);
    let options = Options { rules: rules.with(rule), max_rounds: MAX_ROUNDS, ..Options::default() };
    for mut instance in instances.into_iter().take(MAX_INSTANCES) {
        for pattern in probes(&mut instance) {
            let (mut function, mut stages) = (returning(&instance.exprs, pattern), Vec::new());
            let report = passes::optimize_observed(&mut function, &options, |stage| {
                stages.push(stage.trace.steps.iter().map(|step| step.rule).collect::<Vec<_>>());
            });
            if !report.converged || !report.looping_rules.is_empty() {
                let lately = stages[stages.len() / 2..].concat();
                let names =
                    BTreeSet::from_iter(if report.looping_rules.is_empty() { lately } else { report.looping_rules });
                return Err(Refusal::Loops(names.into_iter().filter(|other| **other != name).collect()));
            }
        }
    }
    Ok(options.rules)
}

/// The pattern with some choices of its constants that the guard does not rule out. A loop that a new rule makes goes
/// through its pattern.
fn probes(RuleInstance { exprs, pattern, assumptions, .. }: &mut RuleInstance) -> Vec<ExprId> {
    let is_constant = |&var: &VarId| matches!(&exprs.var_name(var)[..], "a" | "b" | "c" | "d");
    let constants: Vec<_> = (0..exprs.var_count()).map(VarId::new).filter(is_constant).collect();
    let (mut random, mut found) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..if constants.is_empty() { 1 } else { MAX_GUESSES } {
        let mut guess = |width: Width| {
            let (small, power) = (random.u128(1..=width.bits().into()), 1u128 << random.u32(..width.bits()));
            [small, small, power, power - 1, small.wrapping_neg(), random.u128(..)][random.usize(..6)] & width.mask()
        };
        let values: Vec<_> = constants.iter().map(|&var| (var, guess(exprs.var_width(var)))).collect();
        let value = |var: VarId| values.iter().find(|(own, _)| *own == var).map(|&(_, value)| value);
        if assumptions.iter().all(|&guard| evaluate(exprs, guard, &mut |leaf| value(exprs.as_var(leaf)?)) != Some(0)) {
            let probe = exprs.rewrite(*pattern, &mut |exprs, id| match exprs.as_var(id).and_then(value) {
                Some(value) => exprs.constant(value, exprs.width(id)),
                None => id,
            });
            found.extend((!found.contains(&probe)).then_some(probe));
        }
        if found.len() == MAX_PROBES {
            break;
        }
    }
    found
}
