//! Decides whether the facts of a path imply a truth value: by their spelling, by intervals, and last by z3.
//!
//! z3 gets only the top of the goal, and the facts that share a term with it. Whatever lies deeper becomes an unknown
//! within its interval. That can lose a proof, and cannot give one.

use std::collections::VecDeque;

use minidec::analysis::Facts as Range;
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};
use rustc_hash::{FxHashMap, FxHashSet};

use super::bounds::Bounds;
use super::facts::Facts;
use super::terms::{Terms, is_float_sum_or_product};
use crate::prover::{Claim, Verdict, prove_briefly};

/// How many operators of the goal z3 sees, in one try after another.
const OPERATORS: [usize; 3] = [12, 60, 600];
/// How many of each fact.
const FACT_OPERATORS: usize = 12;
/// Only the latest facts that bear on the goal are used.
const MAX_FACTS: usize = 24;
/// How many pairs of operands one goal on floats is taken apart into.
const MAX_CONGRUENCES: u32 = 64;

/// The terms nearest to a root, breadth first, and how many of them are to be spelled out.
fn top(exprs: &Arena, root: ExprId, operators: usize) -> (Vec<ExprId>, usize) {
    let (mut seen, mut pending, mut order) = (FxHashSet::from_iter([root]), VecDeque::from([root]), Vec::new());
    let mut left = operators;
    while left > 0
        && let Some(term) = pending.pop_front()
    {
        left -= usize::from(exprs[term].operands().len() > 0);
        pending.extend(exprs[term].operands().filter(|&operand| seen.insert(operand)));
        order.push(term);
    }
    let spelled = order.len();
    order.extend(pending);
    (order, spelled)
}

/// `Err` holds values on which the goal may fail.
pub fn implies(terms: &mut Terms, facts: &Facts, goal: ExprId) -> Result<(), Vec<u128>> {
    let Expr::Binary(BinaryOp::Eq, mut a, mut b) = terms.exprs[goal] else { return query(terms, facts, goal) };
    // By congruence, it is enough that the one place where they differ is equal.
    let (exprs, whole) = (&terms.exprs, a);
    while exprs[a].map(|_| goal) == exprs[b].map(|_| goal)
        && let [(x, y)] = exprs[a].operands().zip(exprs[b].operands()).filter(|(x, y)| x != y).collect::<Vec<_>>()[..]
        && exprs.width(x) == exprs.width(y)
        && exprs.width(x) != Width::W80
    {
        (a, b) = (x, y);
    }
    let inner = (a != whole && terms.resemble(a, b)).then(|| terms.binary(BinaryOp::Eq, a, b));
    let mut fuel = MAX_CONGRUENCES;
    let is_shown = inner.is_some_and(|inner| query(terms, facts, inner).is_ok())
        || by_operands(terms, facts, (a, b), &mut fuel) == Some(true);
    if is_shown { Ok(()) } else { query(terms, facts, goal) }
}

/// Whether two results of one operator on floats are shown to be equal by their operands, which spares the solver the
/// operator. `None` if they are no such results.
fn by_operands(terms: &mut Terms, facts: &Facts, (a, b): (ExprId, ExprId), fuel: &mut u32) -> Option<bool> {
    let mut are_equal = |terms: &mut Terms, x, y| {
        if x == y || *fuel == 0 || terms.width(x) != terms.width(y) {
            return x == y;
        }
        *fuel -= 1;
        by_operands(terms, facts, (x, y), fuel).unwrap_or_else(|| {
            let goal = (terms.width(x) != Width::W80 && terms.resemble(x, y)).then(|| terms.binary(BinaryOp::Eq, x, y));
            goal.is_some_and(|goal| query(terms, facts, goal).is_ok())
        })
    };
    match (terms.exprs[a], terms.exprs[b]) {
        (Expr::Unary(op @ (UnaryOp::IntToFloat | UnaryOp::FloatResize), x), Expr::Unary(other, y)) if op == other => {
            Some(are_equal(terms, x, y))
        }
        (Expr::Binary(op @ BinaryOp::Float(_), w, x), Expr::Binary(other, y, z)) if op == other => Some(
            are_equal(terms, w, y) && are_equal(terms, x, z)
                || is_float_sum_or_product(op) && are_equal(terms, w, z) && are_equal(terms, x, y),
        ),
        _ => None,
    }
}

fn query(terms: &Terms, facts: &Facts, goal: ExprId) -> Result<(), Vec<u128>> {
    let exprs = &terms.exprs;
    if exprs.as_const(goal) == Some(1) || facts.contains(goal) {
        return Ok(());
    }
    let mut bounds = Bounds::new(exprs, facts.iter());
    if bounds.decide(goal) == Some(true) {
        return Ok(());
    }
    let mut suspects = Vec::new();
    for operators in OPERATORS {
        let (order, count) = top(exprs, goal, operators);
        let is_whole = order[count..].iter().all(|&term| exprs[term].operands().len() == 0);
        let mut spelled: FxHashSet<_> = order[..count].iter().copied().collect();
        let mut seen: FxHashSet<_> = order.into_iter().filter(|&term| exprs.as_const(term).is_none()).collect();
        let mut relevant = Vec::new();
        for fact in facts.iter().rev() {
            let (order, count) = top(exprs, fact, FACT_OPERATORS);
            if relevant.len() < MAX_FACTS
                && (order.iter().any(|term| seen.contains(term)) || exprs.as_const(goal).is_some())
            {
                spelled.extend(&order[..count]);
                seen.extend(
                    order.into_iter().filter(|&term| exprs.as_const(term).is_none() && operators > OPERATORS[0]),
                );
                relevant.push(fact);
            }
        }
        let mut query =
            Query { exprs, spelled, bounds: &mut bounds, claim: Claim::default(), copies: FxHashMap::default() };
        let (goal, truth) = (query.copy(goal), query.claim.exprs.constant(1, Width::W1));
        query.claim.assumptions = relevant.into_iter().map(|fact| query.copy(fact)).collect();
        query.claim.equations.push((goal, truth));
        match prove_briefly(&query.claim) {
            Verdict::Proved => return Ok(()),
            Verdict::Refuted(counterexample) => suspects = counterexample.inputs.iter().map(|input| input.2).collect(),
            // A model of uninterpreted operators is no counterexample either.
            Verdict::Undecided(_) => {}
        }
        if is_whole && operators > OPERATORS[0] {
            break;
        }
    }
    Err(suspects)
}

struct Query<'a, 'b> {
    exprs: &'a Arena,
    spelled: FxHashSet<ExprId>,
    bounds: &'b mut Bounds<'a>,
    claim: Claim,
    copies: FxHashMap<ExprId, ExprId>,
}

impl Query<'_, '_> {
    fn copy(&mut self, term: ExprId) -> ExprId {
        if let Some(&copy) = self.copies.get(&term) {
            return copy;
        }
        let (expr, width) = (self.exprs[term], self.exprs.width(term));
        let copy = match expr {
            Expr::Const(pattern) => self.claim.exprs.constant(pattern, width),
            _ if expr.operands().len() == 0 || !self.spelled.contains(&term) => {
                let (least, most) = self.bounds.of(term);
                let is_number = !matches!(width, Width::W1 | Width::W80);
                self.claim.unknown(width, is_number.then(|| Range::between(least..=most, width)))
            }
            // The prover keeps its slow encodings for products.
            Expr::Binary(BinaryOp::Mul, a, b)
                if let Some(factor) = self.exprs.as_const(b)
                    && let Some(size) =
                        [factor, factor.wrapping_neg() & width.mask()].into_iter().find(|it| it.is_power_of_two()) =>
            {
                let a = self.copy(a);
                let shifted = self.claim.exprs.binary_const(BinaryOp::Shl, a, size.ilog2().into());
                if size == factor { shifted } else { self.claim.exprs.unary(UnaryOp::Neg, shifted) }
            }
            // Its operands are ordered by their values, since that of their terms means nothing to z3.
            Expr::Binary(op, a, b) if is_float_sum_or_product(op) => {
                let (a, b) = (self.copy(a), self.copy(b));
                let exprs = &mut self.claim.exprs;
                let [x, y] = [a, b]
                    .map(|it| if width == Width::W80 { exprs.convert(UnaryOp::Bitcast, it, Width::W128) } else { it });
                let is_ordered = exprs.binary(BinaryOp::LtU, x, y);
                let (first, second) = (exprs.select(is_ordered, a, b), exprs.select(is_ordered, b, a));
                exprs.binary(op, first, second)
            }
            _ => {
                let expr = expr.map(|operand| self.copy(operand));
                self.claim.exprs.intern(expr, width)
            }
        };
        *self.copies.entry(term).insert_entry(copy).get()
    }
}
