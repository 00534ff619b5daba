//! The checker for passes that keep the graph and the order of stores and calls.
//!
//! Think of the two functions running side by side. In SSA a variable equals its definition wherever it can be read,
//! so the old function's assignments are equations that hold throughout, over its parameters, phis, loads and call
//! results. So are the assignments to new variables, and each rewrite that z3 proves. If under those equations
//!
//! - each variable that both define is given the same value,
//! - each load reads the same address between the same two effects,
//! - each store, call and terminator has the same operands, and
//! - each phi that both have is given the same value on every edge,
//!
//! then by induction over the run the two never part. A hint that a phi equals some value is assumed as one more
//! equation, and is discharged by the same induction: it must hold on every edge into the phi's block.
//!
//! Every check uses all the equations, even those of blocks that have not run and never will. That is sound only if
//! they are definitions, which constrain nothing but their own variable. So a variable that both functions define keeps
//! its block and does not become a phi, and a phi has at most one hint, over what is defined before it. Then every
//! equation reads only variables that come earlier in one order, and any state of a run extends to a solution.
//!
//! Each `undefined` of the old function is one more variable, whose definition is left open. The first equality that
//! needs it defines it by unification, again only in terms of what comes before it, or else as zero.

use minidec::analysis::{Cfg, Dominators, Facts};
use minidec::ir::{Arena, Block, BlockId, Expr, ExprId, Form, Function, Phi, Stmt, UnaryOp, VarId};
use minidec::passes::{Step, Trace};
use rustc_hash::{FxHashMap, FxHashSet};

use super::choices::{self, Choice};
use super::congruence::Classes;
use super::facts::FactChecker;
use super::faults;
use super::gap::{Gap, Proof, require, skeleton};
use crate::prover::{Claim, Verdict, prove};

/// How many levels of operators and definitions each try at an unexplained equality writes out.
const UNFOLDINGS: [usize; 5] = [2, 3, 5, 9, 24];
/// The most nodes in such a try.
const MAX_UNFOLDED: usize = 400;
/// How many definitions of new variables are followed to see that a value is there in time for an `undefined`.
const MAX_FOLLOWED: usize = 3;

#[derive(Clone, Copy)]
enum Definition<'a> {
    Assigned(ExprId),
    Phi(&'a Phi),
    /// A parameter or a call's result.
    Given,
    /// An `undefined` of the new function, which may be anything.
    Arbitrary,
    /// An `undefined` of the old function that has no value yet.
    Open(Choice),
}

/// Each variable's block, unless it is a parameter, and its definition.
type Definitions<'a> = FxHashMap<VarId, (Option<BlockId>, Definition<'a>)>;

fn definitions(function: &Function) -> Definitions<'_> {
    let mut table: FxHashMap<_, _> =
        function.params.iter().map(|param| (param.var, (None, Definition::Given))).collect();
    for id in function.block_ids() {
        table.extend(function[id].phis.iter().map(|phi| (phi.dst, (Some(id), Definition::Phi(phi)))));
        for stmt in &function[id].stmts {
            let definition = stmt.as_assign().map_or(Definition::Given, |(_, value)| Definition::Assigned(value));
            stmt.for_each_def(|var| _ = table.insert(var, (Some(id), definition)));
        }
    }
    table
}

/// The old function's definitions, and the new one's of new variables.
fn joint_definitions<'a>(before: &'a Function, after: &'a Function) -> Result<Definitions<'a>, Gap> {
    use Definition::*;
    let mut table = definitions(after);
    for (var, (home, old)) in definitions(before) {
        let Some((new_home, new)) = table.insert(var, (home, old)) else { continue };
        let is_alike = matches!((old, new), (Given, Given) | (Phi(_), Phi(_)) | (Phi(_) | Assigned(_), Assigned(_)));
        require(home == new_home && is_alike, "a variable moved to another block, or has another kind of definition")?;
    }
    Ok(table)
}

/// A line, whether the variable is written after that line's operands are evaluated, and the variable.
type Rank = (usize, bool, VarId);

struct Prover<'a> {
    before: &'a Function,
    after: &'a Function,
    defined: Definitions<'a>,
    dominators: &'a Dominators,
    hinted: FxHashMap<VarId, ExprId>,
    /// The order of the old function's assigned variables, results and choices within their block, if it has a choice.
    ranks: FxHashMap<VarId, Rank>,
    classes: Classes,
    implied_faults: Vec<(ExprId, ExprId)>,
    suspects: Vec<u128>,
}

pub(super) fn check(before: &Function, after: &Function, trace: &Trace) -> Proof {
    require(before.form == Form::Ssa && after.form == Form::Ssa, "this checker needs SSA")?;
    let graph = |block: &Block| skeleton(&block.terminator, |target| target);
    require(before.blocks.iter().map(graph).eq(after.blocks.iter().map(graph)), "the graph changed")?;
    let steps = trace
        .steps
        .iter()
        .flat_map(|step| step.operands.iter().map(|operand| operand.0).chain([step.before, step.after]));
    let mut hinted = steps.chain(trace.phi_values.iter().map(|&(_, value)| value));
    require(hinted.all(|id| after.exprs.is_well_formed(id)), "a hint is malformed")?;
    if !choices::has_any(before) && !choices::has_any(after) {
        return check_labelled((before, &[]), (after, &[]), trace);
    }
    let (before, open) = choices::label(before, &after.exprs);
    let (after, arbitrary) = choices::label(after, &before.exprs);
    check_labelled((&before, &open), (&after, &arbitrary), trace)
}

fn check_labelled(
    (before, open): (&Function, &[Choice]),
    (after, arbitrary): (&Function, &[Choice]),
    trace: &Trace,
) -> Proof {
    let cfg = Cfg::new(before);
    require(cfg.reverse_postorder().len() == before.blocks.len(), "a block is unreachable")?;
    let dominators = &Dominators::new(&cfg);
    let mut defined = joint_definitions(before, after)?;
    defined.extend(open.iter().map(|&choice| (choice.var, (Some(choice.block), Definition::Open(choice)))));
    defined.extend(arbitrary.iter().map(|choice| (choice.var, (Some(choice.block), Definition::Arbitrary))));
    let mut ranks: FxHashMap<_, _> = open.iter().map(|choice| (choice.var, (choice.line, false, choice.var))).collect();
    for (line, stmt) in
        before.blocks.iter().filter(|_| !open.is_empty()).flat_map(|block| block.stmts.iter().enumerate())
    {
        stmt.for_each_def(|var| _ = ranks.insert(var, (line, true, var)));
    }
    let (classes, (hinted, implied_faults, suspects)) = (Classes::new(after.exprs.clone()), Default::default());
    let mut prover = Prover { before, after, defined, dominators, hinted, ranks, classes, implied_faults, suspects };
    let proof = prover.run(trace, &cfg);
    proof.map_err(|gap| Gap { suspects: prover.suspects, ..gap })
}

/// Drops the operands that hold another, and tells whether there were any. A rewrite can build such an operand anew, and
/// then its unknown stands where the rule meant no operand.
fn drop_dependent(exprs: &Arena, operands: &mut Vec<(ExprId, Option<Facts>)>) -> bool {
    let all: Vec<_> = operands.iter().map(|&(operand, _)| operand).collect();
    operands.retain(|&(operand, _)| {
        let mut is_independent = true;
        exprs.walk(operand, &mut |part| is_independent &= part == operand || !all.contains(&part));
        is_independent
    });
    operands.len() < all.len()
}

/// Whether a test of the flags of a comparison with a constant is rewritten soundly whatever that constant is. The prover
/// remembers this more general claim, so one query serves all such branches.
fn holds_for_any_bound(exprs: &Arena, step: &Step, operands: &[(ExprId, Option<Facts>)]) -> bool {
    let (Expr::Unary(UnaryOp::Cond(_), flags), result) = (exprs[step.before], exprs[step.after]) else { return false };
    let is_kept = |&bound: &ExprId| exprs.as_const(bound).is_some() && result.operands().any(|own| own == bound);
    exprs[flags].operands().find(is_kept).is_some_and(|bound| {
        prove(&Claim::equation(exprs, step.before, step.after, &[operands, &[(bound, None)]].concat())).is_proved()
    })
}

impl Prover<'_> {
    fn run(&mut self, trace: &Trace, cfg: &Cfg) -> Proof {
        let (before, after) = (self.before, self.after);
        let mut hints_by_block = vec![Vec::new(); before.blocks.len()];
        // In a fixed order, since the order of merges decides how z3's queries are spelled.
        for var in (0..after.exprs.var_count()).map(VarId::new) {
            if let Some(&(_, Definition::Assigned(value))) = self.defined.get(&var) {
                self.classes.merge(after.exprs.var(var), value);
            }
        }
        for &(var, value) in trace.phi_values.iter().rev() {
            hints_by_block[self.assume_phi(var, value)?.index()].push((var, value));
        }
        let mut facts = FactChecker::new(after);
        // A step that fails leaves an equality unexplained, which is then reported where it matters.
        let failed = trace.steps.iter().filter_map(|step| self.admit(step, &mut facts).err()).reduce(|first, _| first);
        let mut loads = FxHashMap::default();
        faults::for_each_faulting_op(before, |id, point, _| {
            if let Expr::Load(address, load) = before.exprs[id] {
                loads.insert(load, (point, address, before.exprs.width(id)));
            }
        });
        let edges = self.live_edges(cfg);
        let mut outcome = edges.iter().try_for_each(|(block, targets)| {
            self.check_block(*block)?;
            let origin = after[*block].terminator_origin;
            targets.iter().try_for_each(|&to| {
                self.check_edge(*block, to, &hints_by_block[to.index()]).map_err(|gap| gap.at(*block, origin))
            })
        });
        faults::for_each_faulting_op(after, |id, point, origin| {
            if let (Ok(()), Expr::Load(address, load)) = (&outcome, after.exprs[id]) {
                let old = loads.get(&load).filter(|&&(then, _, width)| (then, width) == (point, after.exprs.width(id)));
                let old = old.ok_or_else(|| {
                    Gap::new(format!("{} is new, or crossed a store or a call", after.exprs.display(id)))
                });
                outcome = old.and_then(|&(_, old, _)| self.equate(old, address)).map_err(|gap| gap.at(point.0, origin));
            }
        });
        outcome.map_err(|gap| Gap { reason: failed.map_or(gap.reason, |step| step.reason), ..gap })?;
        let live = edges.iter().map(|&(block, _)| block).collect();
        faults::check_divisions([before, after], &live, &mut self.classes, self.dominators, &self.implied_faults)?;
        require(!self.classes.contradictory, "the hints contradict each other")
    }

    /// Assumes a hint about a phi, the last one first, and gives the phi's block.
    fn assume_phi(&mut self, var: VarId, value: ExprId) -> Result<BlockId, Gap> {
        let (exprs, dominators) = (&self.after.exprs, self.dominators);
        let Some(&(Some(block), Definition::Phi(_))) = self.defined.get(&var) else {
            return Err(Gap::new("a hint names no phi"));
        };
        let mut is_sound = self.hinted.insert(var, value).is_none()
            && !exprs.has_load(value)
            && !exprs.has_undefined(value)
            && exprs.width(value) == exprs.var_width(var);
        exprs.for_each_var(value, &mut |read| {
            is_sound &= match self.defined.get(&read) {
                Some(&(Some(home), Definition::Phi(_))) if home == block => !self.hinted.contains_key(&read),
                Some(&(home, _)) => home.is_none_or(|home| home != block && dominators.dominates(home, block)),
                None => false,
            }
        });
        require(is_sound, "a hint about a phi is circular, repeated or out of scope")?;
        self.classes.merge(exprs.var(var), value);
        Ok(block)
    }

    fn decide(&mut self, claim: &Claim) -> bool {
        let verdict = prove(claim);
        if let Verdict::Refuted(counterexample) = &verdict {
            self.suspects.extend(counterexample.inputs.iter().map(|&(.., pattern)| pattern));
        }
        verdict.is_proved()
    }

    /// Proves a rewrite, and adds it to the equations.
    fn admit(&mut self, step: &Step, facts: &mut FactChecker<'_>) -> Proof {
        let exprs = &self.after.exprs;
        let mut operands = Vec::new();
        for &(operand, relies_on_range) in &step.operands {
            // A new definition may speak for its variable only once the two are known to be equal.
            let mut may_use = |var: VarId, value: Option<ExprId>| match value {
                Some(value) => self.classes.are_equal(exprs.var(var), value),
                None => self.hinted.is_empty(),
            };
            operands.push((operand, relies_on_range.then(|| facts.verified(operand, &mut may_use)).transpose()?));
        }
        let is_typed = exprs.width(step.before) == exprs.width(step.after);
        let mut holds = |operands: &[_]| self.decide(&Claim::equation(exprs, step.before, step.after, operands));
        let is_proved = is_typed
            && (holds_for_any_bound(exprs, step, &operands)
                || holds(&operands)
                || drop_dependent(exprs, &mut operands) && holds(&operands));
        if !is_proved {
            let (old, new) = (exprs.display(step.before), exprs.display(step.after));
            return Err(Gap::new(format!("`{}` is not proved to take {old} to {new}", step.rule)));
        }
        self.classes.merge(step.before, step.after);
        let operands: Vec<_> = step.operands.iter().map(|&(operand, _)| operand).collect();
        let [mut old, mut new] = [Vec::new(), Vec::new()];
        faults::divisions_in(exprs, step.before, &operands, &mut old);
        faults::divisions_in(exprs, step.after, &operands, &mut new);
        if let [cause] = old[..] {
            self.implied_faults.extend(new.into_iter().map(|division| (division, cause)));
        }
        Ok(())
    }

    /// The blocks that can run, in reverse postorder, each with the targets that it can go to.
    fn live_edges(&mut self, cfg: &Cfg) -> Vec<(BlockId, Vec<BlockId>)> {
        let (mut edges, mut seen, mut pending) =
            (Vec::new(), FxHashSet::from_iter([BlockId::ENTRY]), vec![BlockId::ENTRY]);
        while let Some(block) = pending.pop() {
            let terminator = &self.before[block].terminator;
            let only =
                terminator.exprs().first().and_then(|&operand| terminator.target_for(self.classes.constant(operand)?));
            let targets = only.map_or_else(|| cfg.successors(block).to_vec(), |only| vec![only]);
            pending.extend(targets.iter().filter(|&&target| seen.insert(target)));
            edges.push((block, targets));
        }
        edges.sort_by_key(|&(block, _)| cfg.rank(block));
        edges
    }

    fn check_block(&mut self, id: BlockId) -> Proof {
        let (old, new) = (&self.before[id], &self.after[id]);
        let mut old_effects = old.stmts.iter().filter(|stmt| stmt.has_effect());
        for stmt in &new.stmts {
            match stmt.as_assign() {
                Some((dst, value)) => self.equate(self.after.exprs.var(dst), value),
                None => self.check_effect(old_effects.next(), stmt),
            }
            .map_err(|gap| gap.at(id, stmt.origin))?;
        }
        if let Some(lost) = old_effects.next() {
            return Err(Gap::new("a store or a call is gone").at(id, lost.origin));
        }
        let mut operands = old.terminator.exprs().iter().zip(new.terminator.exprs());
        operands.try_for_each(|(&old, &new)| self.equate(old, new)).map_err(|gap| gap.at(id, new.terminator_origin))
    }

    fn check_effect(&mut self, old: Option<&Stmt>, new: &Stmt) -> Proof {
        let take_apart = |stmt: &Stmt| {
            let (mut stmt, mut operands) = (stmt.clone(), Vec::new());
            stmt.map_exprs(|operand| {
                operands.push(operand);
                ExprId::new(0)
            });
            (stmt.kind, operands)
        };
        let (kind, operands) = take_apart(new);
        let old = old
            .map(take_apart)
            .filter(|(old, _)| *old == kind)
            .ok_or_else(|| Gap::new("the stores and calls differ"))?;
        old.1.into_iter().zip(operands).try_for_each(|(old, new)| self.equate(old, new))
    }

    fn check_edge(&mut self, from: BlockId, to: BlockId, hints: &[(VarId, ExprId)]) -> Proof {
        let defined = &self.defined;
        let incoming = |var: VarId| match defined.get(&var) {
            Some(&(Some(home), Definition::Phi(phi))) if home == to => phi.source(from),
            _ => None,
        };
        let mut pairs = Vec::new();
        for phi in &self.after[to].phis {
            pairs.push(incoming(phi.dst).zip(phi.source(from)).ok_or_else(|| Gap::new("a phi lacks a source"))?);
        }
        for &(var, value) in hints {
            pairs.extend(
                incoming(var)
                    .map(|source| (source, self.classes.exprs.replace_vars(value, &mut |read| incoming(read)))),
            );
        }
        pairs.into_iter().try_for_each(|(old, new)| self.equate(old, new))
    }

    fn equate(&mut self, old: ExprId, new: ExprId) -> Proof {
        if self.are_provably_equal(old, new) {
            return Ok(());
        }
        let exprs = &self.classes.exprs;
        Err(Gap::new(format!("{} is not proved to equal {}", exprs.display(new), exprs.display(old))))
    }

    /// The definition of a variable, or else the expression itself.
    fn look_through(&self, id: ExprId) -> ExprId {
        let definition = |var: VarId| match self.defined.get(&var)?.1 {
            Definition::Assigned(value) => Some(value),
            _ => self.hinted.get(&var).copied(),
        };
        self.classes.exprs.as_var(id).and_then(definition).unwrap_or(id)
    }

    /// Whether a value is settled before a choice is made, and so cannot depend on it.
    fn precedes(&self, value: ExprId, choice: Choice, depth: usize) -> bool {
        let mut holds = !self.classes.exprs.has_load(value);
        self.classes.exprs.for_each_var(value, &mut |var| {
            holds &= match self.defined.get(&var) {
                Some((None, _)) => true,
                Some(&(Some(home), _)) if home != choice.block => self.dominators.dominates(home, choice.block),
                Some(_) if let Some(rank) = self.ranks.get(&var) => *rank < self.ranks[&choice.var],
                Some((_, Definition::Phi(_) | Definition::Arbitrary)) => true,
                Some(&(_, Definition::Assigned(value))) => depth > 0 && self.precedes(value, choice, depth - 1),
                _ => false,
            };
        });
        holds
    }

    /// If `id` is an open choice, or a copy or a truncation of one, defines that choice so that `id` is `wanted`.
    fn choose(&mut self, mut id: ExprId, wanted: ExprId) -> bool {
        while !self.ranks.is_empty() {
            id = match self.classes.exprs[id] {
                Expr::Unary(UnaryOp::Trunc, whole) => whole,
                Expr::Var(var) => match self.defined.get(&var) {
                    Some(&(_, Definition::Assigned(value))) => value,
                    Some(&(home, Definition::Open(choice))) if self.precedes(wanted, choice, MAX_FOLLOWED) => {
                        let value = self.classes.exprs.resize(wanted, self.classes.exprs.width(id));
                        self.defined.insert(var, (home, Definition::Assigned(value)));
                        self.classes.merge(id, value);
                        return true;
                    }
                    _ => break,
                },
                _ => break,
            };
        }
        false
    }

    /// Tries congruence, then the operands pairwise, then an open choice, then z3 on ever more of the two definitions.
    fn are_provably_equal(&mut self, old: ExprId, new: ExprId) -> bool {
        if self.classes.exprs.width(old) != self.classes.exprs.width(new) {
            return false;
        }
        if self.classes.are_equal(old, new) {
            return true;
        }
        let (a, b) = (self.classes.exprs[self.look_through(old)], self.classes.exprs[new]);
        let same_operator = b.operands().len() > 0 && a.map(|_| ExprId::new(0)) == b.map(|_| ExprId::new(0));
        if same_operator
            && a.operands().zip(b.operands()).all(|(a, b)| self.are_provably_equal(a, b))
            && self.classes.are_equal(old, new)
        {
            return true;
        }
        let equal = self.choose(old, new)
            || self.choose(new, old)
            || UNFOLDINGS.into_iter().any(|depth| {
                let (mut claim, mut copies) = (Claim::default(), FxHashMap::default());
                let sides = [old, new].map(|side| self.unfold(&mut claim, side, depth, &mut copies));
                claim.equations.push(sides.into());
                self.decide(&claim)
            });
        if equal {
            self.classes.merge(old, new);
        }
        equal
    }

    /// Copies an expression into a claim through its definitions, with one copy for each class.
    fn unfold(
        &mut self,
        claim: &mut Claim,
        id: ExprId,
        depth: usize,
        copies: &mut FxHashMap<ExprId, ExprId>,
    ) -> ExprId {
        let width = self.classes.exprs.width(id);
        if let Some((_, Definition::Open(_))) = self.classes.exprs.as_var(id).and_then(|var| self.defined.get(&var)) {
            let zero = self.classes.exprs.constant(0, width);
            self.choose(id, zero);
        }
        let class = self.classes.class(id);
        if let Some(&copy) = copies.get(&class) {
            return copy;
        }
        let constant = self.classes.constant(id);
        let copy = match self.classes.exprs[id] {
            _ if let Some(pattern) = constant => claim.exprs.constant(pattern, width),
            _ if depth == 0 || claim.exprs.expr_count() > MAX_UNFOLDED => claim.unknown(width, None),
            Expr::Var(_) if self.look_through(id) != id => self.unfold(claim, self.look_through(id), depth - 1, copies),
            expr @ (Expr::Unary(..) | Expr::Binary(..) | Expr::Ternary(..) | Expr::Select(..)) => {
                let expr = expr.map(|operand| self.unfold(claim, operand, depth - 1, copies));
                claim.exprs.intern(expr, width)
            }
            _ => claim.unknown(width, None),
        };
        *copies.entry(class).or_insert(copy)
    }
}
