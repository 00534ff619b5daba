//! Proves claims about expressions, by algebra or with z3.
//!
//! No one encoding suits every claim, so they are tried in turn. Each is sound on its own, and each run is bounded by
//! z3's resource limit, so that verdicts repeat. A refutation is always confirmed by evaluation.

mod algebra;
mod bit_vectors;
mod claim;
mod constants;
mod division;
mod integers;
mod lanes;
mod rewrites;
mod sampling;

use std::sync::{LazyLock, Mutex, PoisonError};

use minidec::ir::{BinaryOp, Expr, VarId, Width};
use minidec::passes::Rule;
use rustc_hash::FxHashMap;
use z3::ast::{Ast, Bool, Dynamic};
use z3::{Params, SatResult, Solver, Tactic};

pub use self::algebra::holds_by_algebra;
use self::bit_vectors::Style;
pub use self::bit_vectors::{interprets_binary, interprets_unary};
use self::claim::Key;
pub use self::claim::{Claim, Counterexample};
pub use self::constants::meanings_agree;
pub(crate) use self::constants::{constant_value, fold};
pub use self::division::MagicDivision;
pub use self::rewrites::{OTHER_REWRITES, Rewrite, decision_is_exact};

/// The most verdicts that are remembered.
const MAX_REMEMBERED: usize = 200_000;

/// The largest resource limit of [`prove_briefly`].
const BRIEF_LIMIT: u32 = 3_000_000;

/// Far fewer than z3 makes, so that the clock ends only a run whose numbers explode.
const STEPS_PER_MILLISECOND: u32 = 100;

/// A claim with more nodes is large. Long runs in integer arithmetic would last until the clock ends them, and if it also
/// multiplies variables, only the encodings that abstract from products have a chance.
const LARGE_NODES: usize = 100;

/// Starting a solver costs more than most cases do.
const CASES_AT_ONCE: usize = 32;

/// The answer to a question about all inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict<Witness = Counterexample> {
    /// It holds for all inputs.
    Proved,
    /// It fails on this input.
    Refuted(Witness),
    /// Neither could be shown, for this reason.
    Undecided(String),
}

impl<Witness> Verdict<Witness> {
    /// `proved`, `refuted` or `undecided`.
    pub fn word(&self) -> &'static str {
        match self {
            Verdict::Proved => "proved",
            Verdict::Refuted(_) => "refuted",
            Verdict::Undecided(_) => "undecided",
        }
    }

    /// Whether it is [`Verdict::Proved`].
    pub fn is_proved(&self) -> bool {
        matches!(self, Verdict::Proved)
    }
}

/// Assertions that no values satisfy if the claim holds, and the term of each of its variables.
struct Query {
    assertions: Vec<Bool>,
    unknowns: Vec<Dynamic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encoding {
    Bits(Style),
    /// Exact bit-vectors, with a query for each value of a shift count.
    Cases,
    /// With one of z3's two arithmetic solvers.
    Integers(u32),
}

/// The encodings to try, each with its resource limit.
fn ladder(claim: &Claim) -> Vec<(Encoding, u32)> {
    let exprs = &claim.exprs;
    let has = |test: &dyn Fn(BinaryOp, bool) -> bool| {
        claim.nodes().any(|id| matches!(exprs[id], Expr::Binary(op, _, b) if test(op, exprs.as_const(b).is_some())))
    };
    let integers = [(Encoding::Integers(6), 300_000), (Encoding::Integers(2), 300_000)];
    let abstractions = [(Encoding::Bits(Style::Polynomial), 200_000), (Encoding::Bits(Style::Opaque), 2_000_000)];
    let is_large = exprs.expr_count() > LARGE_NODES;
    if is_large && has(&|op, by_constant| op == BinaryOp::Mul && !by_constant) {
        return [&abstractions[..], &[(Encoding::Bits(Style::Exact), 300_000)]].concat();
    }
    let mut ladder = Vec::new();
    if has(&|op, by_constant| by_constant && (op.divides() || op == BinaryOp::Mul && !claim.bounds.is_empty())) {
        ladder.extend(integers);
    }
    if has(&|op, _| op == BinaryOp::Mul || op.divides()) {
        ladder.extend(abstractions);
    }
    ladder.extend([(Encoding::Bits(Style::Exact), 300_000), (Encoding::Cases, 3_000_000)]);
    if !ladder.contains(&integers[0]) {
        ladder.push(integers[0]);
    }
    ladder.push((Encoding::Bits(Style::Exact), 30_000_000));
    if !is_large {
        ladder.extend(integers.map(|(encoding, limit)| (encoding, 10 * limit)));
    }
    ladder
}

fn query(claim: &Claim, encoding: Encoding) -> Option<Query> {
    match encoding {
        Encoding::Cases => Some(bit_vectors::query(claim, Style::Exact)),
        Encoding::Bits(style) => Some(bit_vectors::query(claim, style)),
        Encoding::Integers(_) => integers::query(claim),
    }
}

fn attempt(claim: &Claim, encoding: Encoding, limit: u32) -> Option<Verdict> {
    let Query { assertions, unknowns } = query(claim, encoding)?;
    let negation = Bool::and(&assertions);
    let solve = |negation: Bool| solve(claim, &negation, &unknowns, encoding, limit);
    if encoding != Encoding::Cases {
        return solve(negation);
    }
    let exprs = &claim.exprs;
    let is_count = |var: VarId| {
        let is_shift = |op: BinaryOp| matches!(op, BinaryOp::Shl | BinaryOp::ShrU | BinaryOp::ShrS);
        claim
            .nodes()
            .any(|id| matches!(exprs[id], Expr::Binary(op, _, count) if is_shift(op) && count == exprs.var(var)))
    };
    let counts: Vec<_> =
        claim.vars().filter(|&var| is_count(var)).take(2).filter_map(|var| unknowns[var.index()].as_bv()).collect();
    let mut cases = vec![Some(negation).filter(|_| !counts.is_empty())?];
    for count in counts {
        let number = |value: u32| bit_vectors::constant(value.into(), count.get_size());
        let split = |case: Bool| {
            let small = (0..count.get_size()).map(|value| case.substitute(&[(&count, &number(value))]).simplify());
            small.chain([&case & count.bvuge(number(count.get_size()))]).collect::<Vec<_>>()
        };
        cases = cases.into_iter().flat_map(split).collect();
    }
    cases.chunks(CASES_AT_ONCE).all(|cases| solve(Bool::or(cases)) == Some(Verdict::Proved)).then_some(Verdict::Proved)
}

fn solve(claim: &Claim, negation: &Bool, unknowns: &[Dynamic], encoding: Encoding, limit: u32) -> Option<Verdict> {
    if negation.simplify().as_bool() == Some(false) {
        return Some(Verdict::Proved);
    }
    let mut params = Params::new();
    params.set_u32("rlimit", limit);
    let tactics: &[&str] = match encoding {
        Encoding::Bits(Style::Polynomial) => &["smt"],
        Encoding::Bits(_) | Encoding::Cases => &["solve-eqs", "ackermannize_bv", "simplify", "bit-blast", "sat"],
        Encoding::Integers(solver) => {
            params.set_u32("arith.solver", solver);
            // z3 counts an operation on numbers as one step, however large they grow.
            params.set_u32("timeout", limit / STEPS_PER_MILLISECOND);
            &["smt"]
        }
    };
    let mut expand = Params::new();
    expand.set_bool("som", encoding == Encoding::Bits(Style::Polynomial));
    let first = Tactic::new("simplify").with(&expand);
    let solver = tactics.iter().fold(first, |so_far, next| so_far.and_then(&Tactic::new(next))).solver();
    solver.set_params(&params);
    solver.assert(negation);
    match solver.check() {
        SatResult::Unsat => Some(Verdict::Proved),
        SatResult::Unknown => None,
        SatResult::Sat => {
            let model = solver.get_model()?;
            let widths = claim.vars().map(|var| claim.exprs.var_width(var));
            let patterns =
                unknowns.iter().zip(widths).map(|(unknown, width)| pattern(&model.eval(unknown, true)?, width));
            claim.refuted_by(&patterns.collect::<Option<Vec<_>>>()?).map(Verdict::Refuted)
        }
    }
}

/// The bit pattern of a numeral of either sort.
fn pattern(numeral: &Dynamic, width: Width) -> Option<u128> {
    let number = numeral.as_int().or_else(|| Some(numeral.as_bv()?.to_int(false).simplify()))?;
    Some(number.as_u128().or_else(|| Some(number.as_i128()? as u128))? & width.mask())
}

static REMEMBERED: LazyLock<Mutex<FxHashMap<(Key, u32), Verdict>>> = LazyLock::new(Mutex::default);

/// Decides a claim for all values of its variables.
pub fn prove(claim: &Claim) -> Verdict {
    prove_within(claim, u32::MAX)
}

/// The same with lower resource limits, for a caller that has many claims, false ones too, and can do without some.
pub(crate) fn prove_briefly(claim: &Claim) -> Verdict {
    sampling::counterexample(claim).map_or_else(|| prove_within(claim, BRIEF_LIMIT), Verdict::Refuted)
}

fn prove_within(claim: &Claim, most: u32) -> Verdict {
    let are_proved = |parts: Vec<Claim>| parts.iter().all(|part| prove_within(part, most).is_proved());
    if holds_by_algebra(claim) || lanes::by_lanes(claim).is_some_and(are_proved) {
        return Verdict::Proved;
    }
    let (key, remembered) = ((claim.key(), most), || REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(verdict) = remembered().get(&key) {
        return verdict.clone();
    }
    let mut attempts = ladder(claim).into_iter().map(|(encoding, limit)| (encoding, limit.min(most)));
    let verdict = division::prove_divisibility(claim)
        .or_else(|| attempts.find_map(|(encoding, limit)| attempt(claim, encoding, limit)))
        .unwrap_or_else(|| Verdict::Undecided("z3 reached its resource limit".to_owned()));
    let mut remembered = remembered();
    if remembered.len() == MAX_REMEMBERED {
        remembered.clear();
    }
    remembered.insert(key, verdict.clone());
    verdict
}

/// The first query that [`prove`] tries, in SMT-LIB. It is unsatisfiable only if the claim holds.
pub fn smt_lib(claim: &Claim) -> String {
    let solver = Solver::new();
    let query = ladder(claim).into_iter().find_map(|(encoding, _)| query(claim, encoding));
    query.iter().flat_map(|query| &query.assertions).for_each(|assertion| solver.assert(assertion));
    solver.to_smt2()
}

/// Proves a rule at every width at which it can fire. Gives the number of those instances, and the first verdict
/// that is not a proof, if there is one.
pub fn prove_rule(rule: &Rule) -> (usize, Verdict) {
    let instances = rule.instances();
    if instances.is_empty() {
        return (0, Verdict::Undecided("the rule is well typed at no width".to_owned()));
    }
    let count = instances.len();
    let mut verdicts = instances.into_iter().map(|instance| prove(&instance.into()));
    (count, verdicts.find(|verdict| !verdict.is_proved()).unwrap_or(Verdict::Proved))
}
