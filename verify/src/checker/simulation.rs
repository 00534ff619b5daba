//! The checker for passes that keep the statements and rewrite the control flow between them: a simulation relation,
//! as in translation validation.
//!
//! The hint pairs old blocks with new ones. A pair is a cut point: both have the same statements and phis of the same
//! variables. Every other block has no statements, and its phis are read only on the way to the next cut point. The
//! relation is that both runs are at the two blocks of a pair, with the same memory and the same values in the
//! parameters and in the variables that cut points define.
//!
//! From the end of each pair, both functions are executed symbolically along every path to the next cut point or out of
//! the function. For each old path, z3 shows that its condition implies that of a new path with the same end, the same
//! values for the phis or results there, the same loads, and no other division that can fault. The conditions of the
//! branches that dominate the old block may be assumed. An old path that ends in `unreachable` asks nothing. A cycle
//! without a cut point is refused, so the two runs also diverge together.
//!
//! Each `undefined` on a path is an unknown. An old one that decides no branch may take the value of what the new path has
//! in its place.

use minidec::analysis::{Cfg, Dominators};
use minidec::ir::{
    Arena, BinaryOp, BlockId, Expr, ExprId, Form, Function, MAX_EXPR_SIZE, Terminator, UnaryOp, VarId, Width,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::faults::can_fault;
use super::gap::{Gap, Proof, require, skeleton};
use crate::prover::Claim;

/// How many edges the paths from one cut point may take, for each block of the function.
const EDGES_PER_BLOCK: usize = 16;

/// One of the two functions.
struct Side<'a> {
    function: &'a Function,
    /// For each block that is a cut point, the old block of its pair.
    cut_points: Vec<Option<BlockId>>,
    /// The phis of the other blocks.
    private: FxHashSet<VarId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum End {
    CutPoint(BlockId),
    Return,
    Trap,
    Unreachable,
}

/// What a path has evaluated, as terms of a claim.
#[derive(Clone)]
struct Path {
    condition: ExprId,
    /// The blocks that it has passed through, and the values of their phis.
    passed: Vec<BlockId>,
    bound: FxHashMap<VarId, ExprId>,
    loads: Vec<ExprId>,
    divisions: Vec<ExprId>,
    /// The unknowns that stand for an `undefined` which no branch has read.
    choices: Vec<ExprId>,
    /// The values of the phis or the results at its end.
    values: Vec<ExprId>,
}

impl Path {
    /// Its values, with each choice made as the other path's values have it.
    fn values_like(&self, other: &Path, exprs: &mut Arena) -> Vec<ExprId> {
        if self.choices.is_empty() || self.values.iter().any(|&value| exprs.size(value) > MAX_EXPR_SIZE) {
            return self.values.clone();
        }
        let mut chosen = FxHashMap::default();
        let mut pending: Vec<_> = self.values.iter().copied().zip(other.values.iter().copied()).collect();
        while let Some((own, wanted)) = pending.pop() {
            let shape = |id: ExprId| (exprs[id].map(|_| ExprId::new(0)), exprs.width(id));
            if self.choices.contains(&own) && exprs.width(own) == exprs.width(wanted) {
                chosen.extend(exprs.as_var(own).map(|var| (var, wanted)));
            } else if shape(own) == shape(wanted) {
                pending.extend(exprs[own].operands().zip(exprs[wanted].operands()));
            }
        }
        self.values.iter().map(|&value| exprs.replace_vars(value, &mut |var| chosen.get(&var).copied())).collect()
    }

    /// Gives up the choices that a branch's operand may read.
    fn decide_by(&mut self, operand: ExprId, exprs: &Arena) {
        if exprs.size(operand) > MAX_EXPR_SIZE {
            self.choices.clear();
        } else if !self.choices.is_empty() {
            exprs.walk(operand, &mut |read| self.choices.retain(|&choice| choice != read));
        }
    }
}

pub(super) fn check(before: &Function, after: &Function, origins: &[BlockId]) -> Proof {
    require(before.form == Form::Ssa && after.form == Form::Ssa, "this checker needs SSA")?;
    let origins = if origins.is_empty() { after.block_ids().collect() } else { origins.to_vec() };
    require(origins.len() == after.blocks.len() && origins[0] == BlockId::ENTRY, "the block map is malformed")?;
    let new_cuts: Vec<_> = origins.iter().map(|&old| (old.index() < before.blocks.len()).then_some(old)).collect();
    let mut old_cuts = vec![None; before.blocks.len()];
    for &old in new_cuts.iter().flatten() {
        require(old_cuts[old.index()].replace(old).is_none(), "the block map names a block twice")?;
    }
    let (old, new) = (Side::new(before, old_cuts)?, Side::new(after, new_cuts)?);
    let cfg = Cfg::new(before);
    let dominators = Dominators::new(&cfg);
    for (id, origin) in after.block_ids().filter_map(|id| Some((id, new.cut_points[id.index()]?))) {
        let proof = same_statements(&old, origin, &new, id).and_then(|()| match same_edges(&old, origin, &new, id) {
            true => Ok(()),
            false => simulate((&old, origin), (&new, id), &cfg, &dominators),
        });
        proof.map_err(|gap| gap.at(id, after[id].terminator_origin))?;
    }
    Ok(())
}

impl<'a> Side<'a> {
    fn new(function: &'a Function, cut_points: Vec<Option<BlockId>>) -> Result<Side<'a>, Gap> {
        let mut private = FxHashSet::default();
        for (block, _) in function.blocks.iter().zip(&cut_points).filter(|(_, cut_point)| cut_point.is_none()) {
            require(block.stmts.is_empty(), "a block with statements is new or gone")?;
            private.extend(block.phis.iter().map(|phi| phi.dst));
        }
        Ok(Side { function, cut_points, private })
    }

    fn reads_private(&self, expr: ExprId) -> bool {
        let mut found = false;
        self.function.exprs.for_each_var(expr, &mut |var| found |= self.private.contains(&var));
        found
    }
}

fn same_statements(old: &Side, old_id: BlockId, new: &Side, new_id: BlockId) -> Proof {
    let (a, b) = (&old.function[old_id], &new.function[new_id]);
    require(a.phis.iter().map(|phi| phi.dst).eq(b.phis.iter().map(|phi| phi.dst)), "the phis differ")?;
    require(a.stmts.iter().map(|stmt| &stmt.kind).eq(b.stmts.iter().map(|stmt| &stmt.kind)), "the statements differ")?;
    // A variable that both read and that is private to neither is defined at a cut point, and so alike in both.
    let mut reads_private = false;
    a.stmts
        .iter()
        .for_each(|stmt| stmt.for_each_expr(|e| reads_private |= old.reads_private(e) || new.reads_private(e)));
    require(!reads_private, "a statement reads a phi of a block that is new or gone")
}

/// Whether both blocks go straight to the same cut points, with the same operands.
fn same_edges(old: &Side, old_id: BlockId, new: &Side, new_id: BlockId) -> bool {
    let outline = |side: &Side, id: BlockId| {
        let terminator = &side.function[id].terminator;
        let mut operands = terminator.exprs().to_vec();
        for target in terminator.successors() {
            side.cut_points[target.index()]?;
            operands.extend(side.function[target].phis.iter().filter_map(|phi| phi.source(id)));
        }
        let shape = skeleton(terminator, |target| side.cut_points[target.index()].unwrap_or(target));
        (!operands.iter().any(|&operand| side.reads_private(operand))).then_some((shape, operands))
    };
    outline(old, old_id).is_some_and(|old| Some(old) == outline(new, new_id))
}

/// Proves that the new paths from a cut point do what the old ones do.
fn simulate(old: (&Side, BlockId), new: (&Side, BlockId), cfg: &Cfg, dominators: &Dominators) -> Proof {
    let mut terms = Terms::default();
    let mut new_paths = FxHashMap::<End, Vec<Path>>::default();
    terms.paths(new.0, new.1)?.into_iter().for_each(|(end, path)| new_paths.entry(end).or_default().push(path));
    let mut goals = Vec::new();
    for (end, path) in terms.paths(old.0, old.1)?.into_iter().filter(|(end, _)| *end != End::Unreachable) {
        let is_safe = |other: &&Path| {
            other.loads == path.loads && other.divisions.iter().all(|division| path.divisions.contains(division))
        };
        let matches = || new_paths.get(&end).into_iter().flatten().filter(is_safe);
        if matches().any(|other| (other.condition, &other.values) == (path.condition, &path.values)) {
            continue;
        }
        let exprs = &mut terms.claim.exprs;
        let mut ways = vec![exprs.unary(UnaryOp::Not, path.condition)];
        for other in matches() {
            require(other.values.len() == path.values.len(), "the phis differ")?;
            let mut way = other.condition;
            for (&a, &b) in path.values_like(other, exprs).iter().zip(&other.values).filter(|(a, b)| a != b) {
                require(exprs.width(a) == exprs.width(b), "the phis differ")?;
                let equal = exprs.binary(BinaryOp::Eq, a, b);
                way = exprs.binary(BinaryOp::And, way, equal);
            }
            ways.push(way);
        }
        goals.push(terms.join(BinaryOp::Or, &ways));
    }
    if goals.is_empty() {
        return Ok(());
    }
    let (goal, truth) = (terms.join(BinaryOp::And, &goals), terms.claim.exprs.constant(1, Width::W1));
    terms.claim.equations.push((goal, truth));
    terms.assume_dominating_conditions(old.0, old.1, cfg, dominators);
    Gap::unless_proved(&terms.claim, "the new paths are not proved to end as the old ones do")
}

/// A claim under construction, whose unknowns are the values at the end of one cut point.
#[derive(Default)]
struct Terms {
    claim: Claim,
    leaves: FxHashMap<ExprId, ExprId>,
    /// No statement runs on a path, so an address and a width decide what is loaded.
    memory: FxHashMap<(ExprId, Width), ExprId>,
}

impl Terms {
    /// Every path from the end of a cut point.
    fn paths(&mut self, side: &Side, start: BlockId) -> Result<Vec<(End, Path)>, Gap> {
        let (function, mut ended) = (side.function, Vec::new());
        let mut fuel = EDGES_PER_BLOCK * function.blocks.len();
        let mut pending = vec![(start, self.empty_path())];
        while let Some((id, mut path)) = pending.pop() {
            let terminator = &function[id].terminator;
            let operands = terminator.exprs().iter().map(|&operand| self.evaluate(side, operand, &mut path));
            path.values = operands.collect::<Result<_, _>>()?;
            path.loads.sort_unstable();
            match terminator {
                Terminator::Return(_) => ended.push((End::Return, path.clone())),
                Terminator::Trap => ended.push((End::Trap, path.clone())),
                Terminator::Unreachable => ended.push((End::Unreachable, path.clone())),
                Terminator::Branch { .. } | Terminator::Switch { .. } => {
                    path.decide_by(path.values[0], &self.claim.exprs)
                }
                Terminator::Jump(_) => {}
            }
            for (target, taken) in self.edges(terminator, &path.values) {
                fuel = fuel.checked_sub(1).ok_or_else(|| Gap::new("there are too many paths to follow"))?;
                let (block, mut next) = (&function[target], path.clone());
                next.condition =
                    taken.map_or(path.condition, |taken| self.join(BinaryOp::And, &[path.condition, taken]));
                let sources = block.phis.iter().filter_map(|phi| phi.source(id));
                let values = sources.map(|source| self.evaluate(side, source, &mut next));
                next.values = values.collect::<Result<_, _>>()?;
                match side.cut_points[target.index()] {
                    _ if block.stmts.is_empty() && block.terminator == Terminator::Unreachable => {
                        ended.push((End::Unreachable, next));
                    }
                    Some(cut_point) => ended.push((End::CutPoint(cut_point), next)),
                    None => {
                        require(!next.passed.contains(&target), "a loop is new or gone")?;
                        next.passed.push(target);
                        next.bound.extend(block.phis.iter().map(|phi| phi.dst).zip(next.values.iter().copied()));
                        pending.push((target, next));
                    }
                }
            }
        }
        Ok(ended)
    }

    fn empty_path(&mut self) -> Path {
        let (passed, bound, loads, divisions, choices, values) = Default::default();
        Path { condition: self.claim.exprs.constant(1, Width::W1), passed, bound, loads, divisions, choices, values }
    }

    /// The targets of a terminator with these operands, each with the condition for going there unless it is a jump.
    fn edges(&mut self, terminator: &Terminator, operands: &[ExprId]) -> Vec<(BlockId, Option<ExprId>)> {
        match *terminator {
            Terminator::Jump(target) => vec![(target, None)],
            Terminator::Branch { then, otherwise, .. } => {
                vec![(then, Some(operands[0])), (otherwise, Some(self.claim.exprs.unary(UnaryOp::Not, operands[0])))]
            }
            Terminator::Switch { ref cases, default, .. } => {
                let test = |&(case, to): &(u64, _)| {
                    (to, self.claim.exprs.binary_const(BinaryOp::Eq, operands[0], case.into()))
                };
                let mut tests: Vec<_> = cases.iter().map(test).collect();
                let any_case = self.join(BinaryOp::Or, &tests.iter().map(|&(_, test)| test).collect::<Vec<_>>());
                tests.push((default, self.claim.exprs.unary(UnaryOp::Not, any_case)));
                tests.sort_by_key(|&(target, _)| target);
                let edge = |group: &[(BlockId, ExprId)]| {
                    (
                        group[0].0,
                        Some(self.join(BinaryOp::Or, &group.iter().map(|&(_, test)| test).collect::<Vec<_>>())),
                    )
                };
                tests.chunk_by(|a, b| a.0 == b.0).map(edge).collect()
            }
            Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => Vec::new(),
        }
    }

    /// The conjunction or the disjunction of truth values, as a balanced tree.
    fn join(&mut self, op: BinaryOp, terms: &[ExprId]) -> ExprId {
        match *terms {
            [] => self.claim.exprs.constant((op == BinaryOp::And).into(), Width::W1),
            [only] => only,
            _ => {
                let (left, right) = terms.split_at(terms.len() / 2);
                let (left, right) = (self.join(op, left), self.join(op, right));
                self.claim.exprs.binary(op, left, right)
            }
        }
    }

    fn evaluate(&mut self, side: &Side, id: ExprId, path: &mut Path) -> Result<ExprId, Gap> {
        let exprs = &side.function.exprs;
        let width = exprs.width(id);
        Ok(match exprs[id] {
            Expr::Var(var) if side.private.contains(&var) => {
                *path.bound.get(&var).ok_or_else(|| Gap::new("a phi of a block that is new or gone is read later"))?
            }
            Expr::Load(address, _) => {
                let address = self.evaluate(side, address, path)?;
                let value = *self.memory.entry((address, width)).or_insert_with(|| self.claim.unknown(width, None));
                path.loads.push(value);
                value
            }
            Expr::Undefined => {
                let choice = self.claim.unknown(width, None);
                path.choices.push(choice);
                choice
            }
            expr if expr.operands().len() == 0 => self.claim.copy(exprs, id, &mut self.leaves),
            expr => {
                let operands = expr.operands().map(|operand| self.evaluate(side, operand, path));
                let mut operands = operands.collect::<Result<Vec<_>, _>>()?.into_iter();
                let term = self.claim.exprs.intern(expr.map(|old| operands.next().unwrap_or(old)), width);
                path.divisions.extend(can_fault(&self.claim.exprs, term).then_some(term));
                term
            }
        })
    }

    /// Assumes what the branches above a block have found of the claim's variables. In SSA that still holds: a path
    /// that defined one of them again would have to take the same edge again to get here.
    fn assume_dominating_conditions(&mut self, side: &Side, block: BlockId, cfg: &Cfg, dominators: &Dominators) {
        let exprs = &side.function.exprs;
        for target in std::iter::successors(Some(block), |&block| dominators.parent(block)) {
            if let &[test] = cfg.predecessors(target)
                && let Terminator::Branch { condition, then, otherwise } = side.function[test].terminator
                && target != BlockId::ENTRY
                && then != otherwise
                && !exprs.may_fault(condition)
            {
                let mut is_relevant = true;
                exprs.for_each_var(condition, &mut |var| is_relevant &= self.leaves.contains_key(&exprs.var(var)));
                let mut path = self.empty_path();
                if is_relevant && let Ok(holds) = self.evaluate(side, condition, &mut path) {
                    let known = if target == then { holds } else { self.claim.exprs.unary(UnaryOp::Not, holds) };
                    self.claim.assumptions.push(known);
                }
            }
        }
    }
}
