//! Chooses the shortest spelling of a region of algebraic operators: from its normal form, or from those of its parts.

use rustc_hash::FxHashMap;

use super::cone::{Cone, View, is_cast};
use super::limits::Limits;
use super::normalize::{Normalizer, is_algebraic};
use super::polynomial::Polynomial;
use super::synthesize::Synthesizer;
use super::terms::{OPERATOR, TermId, Terms};
use crate::ir::{Arena, Expr, ExprId};

/// How many parts of one region get a search of their own.
const MAX_SEARCHES: usize = 64;
/// How many contractions and divisions a search tries, for each operator that it could save, and at most.
const TRIALS_PER_OPERATOR: usize = 4;
const MAX_TRIALS: usize = 96;

/// Shorter terms for some nodes of a region, none of them inside another.
pub(super) struct Plan {
    terms: Terms,
    replacements: Vec<(ExprId, TermId)>,
    /// Whether the whole has about as few operators as its atoms allow.
    pub is_minimal: bool,
    /// Whether its normal form is too involved to build on.
    pub is_tangled: bool,
    pub saw_shifted_mask: bool,
}

/// The area flow of logic synthesis: a tree's operators, and its share of the definitions that it reads.
pub(super) struct Costs(FxHashMap<ExprId, usize>);

impl Costs {
    pub fn new(exprs: &Arena, cone: &Cone, uses: &[u32]) -> Costs {
        let mut costs = Costs(FxHashMap::default());
        for (var, value) in cone.definitions() {
            costs.0.insert(exprs.var(var), costs.of(exprs, value) / uses[var.index()].max(1) as usize);
        }
        costs
    }

    fn of(&self, exprs: &Arena, id: ExprId) -> usize {
        let mut cost = 0;
        exprs.walk(id, &mut |node| {
            cost += match exprs[node] {
                Expr::Const(_) => 1,
                Expr::Var(_) => self.0.get(&node).copied().unwrap_or(0),
                expr => OPERATOR * usize::from(exprs.size(node) > 1 && !is_cast(expr)),
            }
        });
        cost
    }
}

struct Search<'a> {
    exprs: &'a Arena,
    normalizer: Normalizer<'a>,
    limits: Limits,
    costs: &'a Costs,
    plan: Plan,
    searches: usize,
    /// The cost of each node that has been visited, once its replacements are made.
    visited: FxHashMap<ExprId, usize>,
}

impl Plan {
    /// `operators` is how many the function would lose with the root.
    pub fn new(
        view: View<'_>,
        costs: &Costs,
        (root, operators): (ExprId, usize),
        limits: Limits,
        unshifts: bool,
    ) -> Plan {
        let (exprs, width) = (view.exprs, view.exprs.width(root));
        let (terms, replacements) = (Terms::new(width), Vec::new());
        let mut normalizer = Normalizer::new(view, width, limits, unshifts);
        let is_tangled = normalizer.polynomial(root).is_none_or(|form| {
            normalizer.extent(&form).1 > Limits::TANGLED.defined || form.degree() > Limits::TANGLED.degree
        });
        let plan = Plan { terms, replacements, is_minimal: false, is_tangled, saw_shifted_mask: false };
        let mut search = Search { exprs, normalizer, limits, costs, plan, searches: 0, visited: FxHashMap::default() };
        let (_, is_minimal) = search.visit(root, operators);
        Plan { is_minimal, saw_shifted_mask: search.normalizer.saw_shifted_mask, ..search.plan }
    }

    /// The root with the replacements made, and each of them that it has.
    pub fn apply(&self, exprs: &mut Arena, id: ExprId, made: &mut Vec<[ExprId; 2]>) -> ExprId {
        match self.replacements.iter().find(|(old, _)| *old == id) {
            Some(&(_, term)) => {
                let new = self.terms.emit(exprs, term);
                made.extend((!made.contains(&[id, new])).then_some([id, new]));
                new
            }
            None if self.replacements.is_empty() || !is_algebraic(exprs, id) => id,
            None => exprs.map_operands(id, |exprs, operand| self.apply(exprs, operand, made)),
        }
    }
}

impl Search<'_> {
    /// Whether a normal form may have a spelling with fewer operators. A small bitwise term is cheap to look up.
    fn could_shorten(&self, form: &Polynomial, operators: usize) -> bool {
        let is_small = operators <= 3 && self.normalizer.extent(form).1 == 0 && form.factors().any(|it| !it.is_atom());
        // Code that packs bits has many masks and shifted operands, and an index has casts. Their normal forms are long,
        // since nothing in them has cancelled.
        let is_ordinary = self.normalizer.extent(form).1 > 0
            && (form.factors().any(|it| it.is_masked()) || form.factors().all(|it| it.is_atom()));
        (self.limits.searches_packed || !is_ordinary || 2 * form.terms.len() <= operators)
            && self.normalizer.least_operators(form) + if is_small { 1 } else { self.limits.margin } <= operators
            && form.terms.len() <= self.limits.terms_per_operator * operators
    }

    /// The cost of the best spelling, and whether that is minimal.
    fn visit(&mut self, id: ExprId, operators: usize) -> (usize, bool) {
        let (exprs, costs) = (self.exprs, self.costs);
        let own = costs.of(exprs, id);
        if let Some(&cost) = self.visited.get(&id) {
            return (cost, false);
        }
        if !is_algebraic(exprs, id) || exprs.width(id) != self.normalizer.width || self.searches == MAX_SEARCHES {
            return (own, false);
        }
        let mut whole = None;
        let operators = operators.min((own + OPERATOR / 2) / OPERATOR);
        if let Some(form) = self.normalizer.polynomial(id).filter(|form| self.could_shorten(form, operators)) {
            let (cost_of, trials) = (|id: ExprId| costs.of(exprs, id), MAX_TRIALS.min(TRIALS_PER_OPERATOR * operators));
            self.searches += 1;
            let term = Synthesizer::new(&self.normalizer, &cost_of, &mut self.plan.terms, trials).polynomial(&form);
            let cost = self.plan.terms.cost(term);
            whole = Some((term, cost, cost / OPERATOR <= self.normalizer.extent(&form).0));
        }
        let (earlier, is_minimal) = (self.plan.replacements.len(), whole.is_some_and(|whole| whole.2));
        let mut cost = own;
        for operand in exprs[id].operands().filter(|&operand| !is_minimal && exprs.size(operand) > 2) {
            cost = cost + self.visit(operand, operators).0 - costs.of(exprs, operand);
        }
        if let Some((term, shorter, _)) = whole.filter(|whole| whole.1 < cost) {
            for (inner, _) in self.plan.replacements.drain(earlier..) {
                self.visited.remove(&inner);
            }
            self.plan.replacements.push((id, term));
            cost = shorter;
        }
        self.visited.insert(id, cost);
        (cost, is_minimal)
    }
}
