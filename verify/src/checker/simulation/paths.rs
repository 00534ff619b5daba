//! Symbolic execution of the paths from one cut point to the next.

use minidec::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, MAX_EXPR_SIZE, Stmt, StmtKind, Terminator, VarId, Width};
use rustc_hash::FxHashMap;

use super::sides::Side;
use crate::checker::faults::can_fault;
use crate::checker::gap::{Gap, require};
use crate::checker::premises::{Copies, edges, join};
use crate::prover::Claim;

/// How many edges the paths from one cut point may take, for each block of the function.
const EDGES_PER_BLOCK: usize = 16;
/// How many definitions that only one side has may lie between an expression and the common variables.
const MAX_UNFOLDED: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum End {
    CutPoint(BlockId),
    Return,
    Trap,
    Unreachable,
}

/// What a path has evaluated, as terms of a claim.
#[derive(Clone)]
pub(super) struct Path {
    pub condition: ExprId,
    /// The blocks that it has passed through, and the values of their variables.
    passed: Vec<BlockId>,
    bound: FxHashMap<VarId, ExprId>,
    /// The phis of a cut point that it has passed through, each with its block.
    reassigned: Vec<(VarId, BlockId)>,
    /// Its stores and calls without their operands and results, each with the widths of those.
    pub effects: Vec<(StmtKind, Vec<Width>)>,
    pub loads: Vec<ExprId>,
    /// Each with the number of effects before it.
    pub divisions: Vec<(usize, ExprId)>,
    /// The unknowns that stand for an `undefined` which no branch has read.
    choices: Vec<ExprId>,
    /// The operands of its effects, and then the values of the phis or the results at its end.
    pub values: Vec<ExprId>,
}

impl Path {
    /// Its values, with each choice made as the other path's values have it.
    pub fn values_like(&self, other: &Path, exprs: &mut Arena) -> Vec<ExprId> {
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

    /// Gives up the choices that a branch's operand or an address may read.
    fn decide_by(&mut self, operand: ExprId, exprs: &Arena) {
        if exprs.size(operand) > MAX_EXPR_SIZE {
            self.choices.clear();
        } else if !self.choices.is_empty() {
            exprs.walk(operand, &mut |read| self.choices.retain(|&choice| choice != read));
        }
    }

    fn ending(&self, values: &[ExprId]) -> Path {
        let mut path = self.clone();
        path.values.extend(values);
        path.loads.sort_unstable();
        path
    }
}

/// A claim under construction, whose unknowns are the values at one cut point and what the effects after it give.
#[derive(Default)]
pub(super) struct Terms {
    pub claim: Claim,
    pub leaves: Copies,
    /// Paths are compared only if their effects agree, so the number of those, an address and a width decide what is loaded.
    memory: FxHashMap<(usize, ExprId, Width), ExprId>,
    /// Likewise for a call's results, by their positions.
    results: FxHashMap<(usize, usize, Width), ExprId>,
}

impl Terms {
    /// Every path from a cut point. If it `passes_cuts`, also those that go on through one that only tests.
    pub fn paths(&mut self, side: &Side, start: BlockId, passes_cuts: bool) -> Result<Vec<(End, Path)>, Gap> {
        let (function, mut ended) = (side.function, Vec::new());
        let mut fuel = EDGES_PER_BLOCK * function.blocks.len();
        let (passed, bound, reassigned, effects, loads, divisions, choices, values) = Default::default();
        let condition = self.claim.exprs.constant(1, Width::W1);
        let mut pending =
            vec![(start, Path { condition, passed, bound, reassigned, effects, loads, divisions, choices, values })];
        while let Some((id, mut path)) = pending.pop() {
            side.rest_of(id).iter().try_for_each(|stmt| self.execute(side, stmt, &mut path))?;
            let terminator = &function[id].terminator;
            let operands = terminator.exprs().iter().map(|&operand| self.evaluate(side, operand, &mut path, 0));
            let operands: Vec<_> = operands.collect::<Result<_, _>>()?;
            match terminator {
                Terminator::Return(_) => ended.push((End::Return, path.ending(&operands))),
                Terminator::Trap => ended.push((End::Trap, path.ending(&[]))),
                Terminator::Unreachable => ended.push((End::Unreachable, path.ending(&[]))),
                Terminator::Branch { .. } | Terminator::Switch { .. } => path.decide_by(operands[0], &self.claim.exprs),
                Terminator::Jump(_) => {}
            }
            let only = operands.first().and_then(|&operand| terminator.target_for(self.claim.exprs.as_const(operand)?));
            let ways = only.map_or_else(|| edges(&mut self.claim, terminator, &operands), |only| vec![(only, None)]);
            for (target, taken) in ways {
                fuel = fuel.checked_sub(1).ok_or_else(|| Gap::new("there are too many paths to follow"))?;
                let (block, mut next) = (&function[target], path.clone());
                next.condition = taken
                    .map_or(path.condition, |taken| join(&mut self.claim, BinaryOp::And, &[path.condition, taken]));
                let sources = block.phis.iter().filter_map(|phi| phi.source(id));
                let values: Vec<_> =
                    sources.map(|source| self.evaluate(side, source, &mut next, 0)).collect::<Result<_, _>>()?;
                match side.cut_points[target.index()] {
                    _ if block.stmts.is_empty() && block.terminator == Terminator::Unreachable => {
                        ended.push((End::Unreachable, next.ending(&[])));
                        continue;
                    }
                    Some(cut_point) => {
                        ended.push((End::CutPoint(cut_point), self.arrival(side, next.ending(&values), target)));
                        let is_first = !next.passed.iter().any(|block| side.cut_points[block.index()].is_some());
                        if !(passes_cuts && is_first && block.stmts.is_empty()) {
                            continue;
                        }
                        next.reassigned.extend(block.phis.iter().map(|phi| (phi.dst, target)));
                    }
                    None => require(!next.passed.contains(&target), "a loop is new or gone")?,
                }
                next.passed.push(target);
                next.bound.extend(block.phis.iter().map(|phi| phi.dst).zip(values));
                pending.push((target, next));
            }
        }
        Ok(ended)
    }

    /// A path that has assigned common variables counts only where those that are still read have kept their values.
    fn arrival(&mut self, side: &Side, mut path: Path, cut_point: BlockId) -> Path {
        for &(phi, home) in &path.reassigned {
            let exprs = &side.function.exprs;
            let (old, new) = (self.claim.copy(exprs, exprs.var(phi), &mut self.leaves), path.bound[&phi]);
            if old != new && side.is_live((phi, home), cut_point) {
                path.condition = self.claim.exprs.constant(0, Width::W1);
            }
        }
        path
    }

    fn execute(&mut self, side: &Side, stmt: &Stmt, path: &mut Path) -> Result<(), Gap> {
        let exprs = &side.function.exprs;
        match stmt.as_assign() {
            Some(_) if side.is_pure(stmt) => {}
            Some((dst, value)) => _ = self.evaluate(side, value, path, 0).map(|term| path.bound.insert(dst, term))?,
            None => {
                let (mut shape, mut operands, mut results) = (stmt.clone(), Vec::new(), Vec::new());
                shape.map_exprs(|operand| (operands.push(operand), ExprId::new(0)).1);
                shape.map_defs(|result| (results.push(result), VarId::new(0)).1);
                for &operand in &operands {
                    self.evaluate(side, operand, path, 0).map(|term| path.values.push(term))?;
                }
                for (at, &result) in results.iter().enumerate() {
                    let key = (path.effects.len(), at, exprs.var_width(result));
                    path.bound
                        .insert(result, *self.results.entry(key).or_insert_with(|| self.claim.unknown(key.2, None)));
                }
                let all = operands.into_iter().chain(results.into_iter().map(|result| exprs.var(result)));
                path.effects.push((shape.kind, all.map(|value| exprs.width(value)).collect()));
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, side: &Side, id: ExprId, path: &mut Path, unfolded: u32) -> Result<ExprId, Gap> {
        let exprs = &side.function.exprs;
        let width = exprs.width(id);
        Ok(match exprs[id] {
            Expr::Var(var) if let Some(&term) = path.bound.get(&var) => term,
            Expr::Var(var)
                if !side.is_common(id)
                    || !path.reassigned.is_empty() && side.pure.contains_key(&var) && self.is_stale(side, id, path) =>
            {
                let value = side.pure.get(&var).filter(|_| unfolded < MAX_UNFOLDED);
                let value = value.ok_or_else(|| Gap::new("a variable that is not defined as it was is read later"))?;
                self.evaluate(side, *value, path, unfolded + 1)?
            }
            Expr::Load(address, _) => {
                let address = self.evaluate(side, address, path, unfolded)?;
                path.decide_by(address, &self.claim.exprs);
                let key = (path.effects.len(), address, width);
                let value = *self.memory.entry(key).or_insert_with(|| self.claim.unknown(width, None));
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
                let operands = expr.operands().map(|operand| self.evaluate(side, operand, path, unfolded));
                let mut operands = operands.collect::<Result<Vec<_>, _>>()?.into_iter();
                let term = self.claim.exprs.intern(expr.map(|old| operands.next().unwrap_or(old)), width);
                if can_fault(&self.claim.exprs, term) {
                    path.decide_by(term, &self.claim.exprs);
                    path.divisions.push((path.effects.len(), term));
                }
                term
            }
        })
    }

    /// Whether a value is computed from a phi that the path has assigned again.
    fn is_stale(&self, side: &Side, root: ExprId, path: &Path) -> bool {
        let (mut pending, mut seen) = (vec![root], rustc_hash::FxHashSet::default());
        while let Some(value) = pending.pop() {
            side.function.exprs.for_each_var(value, &mut |var| {
                pending.extend(side.pure.get(&var).filter(|_| !seen.contains(&var)));
                seen.insert(var);
            });
        }
        path.reassigned.iter().any(|(phi, _)| seen.contains(phi))
    }
}
