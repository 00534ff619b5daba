//! The checker for a new graph over the same statements.
//!
//! The hint says at which old block each new block starts. From there the old function is run symbolically, down
//! every edge that it could take. It must execute the new block's statements, and then reach the start of the new
//! block's target, through empty blocks only, with the same values for that target's phis. A phi passed on the way is
//! either assigned by the new block or read nowhere else. A cycle on the way would be a lost loop, and is refused.
//!
//! An `undefined` that a phi takes is one value however often the phi is read, so it can match only one of the new function.

use minidec::ir::{Arena, BlockId, Expr, ExprId, Form, Function, Terminator, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::choices;
use super::gap::{Gap, Proof, require};
use crate::prover::constant_value;

/// How far the new function has got.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Progress {
    /// It has run this many statements of the block.
    Inside(usize),
    /// It has chosen a target. After a branch, that tells the value of the condition.
    Leaving(BlockId, Option<(ExprId, bool)>),
}

/// The old function, on entering a block.
#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    block: BlockId,
    progress: Progress,
    /// The phis that the old function has passed and the new one has not assigned, with their values.
    passed: Vec<(VarId, ExprId)>,
    /// The old choices that have been matched with an `undefined`.
    matched: Vec<VarId>,
}

struct Walker<'a> {
    before: &'a Function,
    after: &'a Function,
    starts: &'a [BlockId],
    exprs: Arena,
    /// The variables that the new function reads outside the block that defines them.
    read_elsewhere: FxHashSet<VarId>,
    /// The new block that is being retraced.
    current: BlockId,
}

pub(super) fn check(before: &Function, after: &Function, starts: &[BlockId]) -> Proof {
    require(before.form == Form::Ssa && after.form == Form::Ssa, "this checker needs SSA")?;
    let is_map = starts.len() == after.blocks.len() && starts.iter().all(|start| start.index() < before.blocks.len());
    require(is_map && starts[0] == BlockId::ENTRY, "the block map is malformed")?;
    let mut read_elsewhere = FxHashSet::default();
    let mut homes = FxHashMap::default();
    for id in after.block_ids() {
        let assigned = after[id].stmts.iter().filter_map(|stmt| Some(stmt.as_assign()?.0));
        homes.extend(after[id].phis.iter().map(|phi| phi.dst).chain(assigned).map(|var| (var, id)));
    }
    let mut read = |expr: ExprId, reader: BlockId| {
        after
            .exprs
            .for_each_var(expr, &mut |var| read_elsewhere.extend((homes.get(&var) != Some(&reader)).then_some(var)));
    };
    for id in after.block_ids() {
        after[id].phis.iter().flat_map(|phi| &phi.sources).for_each(|&(from, source)| read(source, from));
        after[id].for_each_expr(|expr| read(expr, id));
    }
    let before = &choices::label(before, &after.exprs).0;
    let mut walker =
        Walker { before, after, starts, exprs: before.exprs.clone(), read_elsewhere, current: BlockId::ENTRY };
    after.block_ids().try_for_each(|id| walker.retrace(id).map_err(|gap| gap.at(id, after[id].terminator_origin)))
}

impl Walker<'_> {
    fn retrace(&mut self, block: BlockId) -> Proof {
        self.current = block;
        let start = State {
            block: self.starts[block.index()],
            progress: Progress::Inside(0),
            passed: Vec::new(),
            matched: Vec::new(),
        };
        let (mut stack, mut done, mut path) = (vec![(start, false)], FxHashSet::default(), FxHashSet::default());
        while let Some((state, finished)) = stack.pop() {
            if finished {
                path.remove(&state.block);
                done.insert(state);
            } else if !done.contains(&state) {
                require(path.insert(state.block), "a loop is gone")?;
                require(done.len() <= 4 * self.before.blocks.len(), "there are too many paths to retrace")?;
                let next = self.step(&state)?;
                stack.push((state, true));
                stack.extend(next.into_iter().map(|state| (state, false)));
            }
        }
        Ok(())
    }

    fn value(&mut self, id: ExprId, passed: &[(VarId, ExprId)]) -> ExprId {
        self.exprs.replace_vars(id, &mut |var| passed.iter().find(|(known, _)| *known == var).map(|&(_, value)| value))
    }

    /// The expression as the new function would have it: with `undefined` for each choice that is not yet `matched`.
    fn unlabel(&mut self, id: ExprId, matched: &mut Vec<VarId>) -> ExprId {
        let first_choice = self.after.exprs.var_count();
        self.exprs.rewrite(id, &mut |exprs, id| match exprs[id] {
            Expr::Var(var) if var.index() >= first_choice && !matched.contains(&var) => {
                matched.push(var);
                exprs.undefined(exprs.width(id))
            }
            _ => id,
        })
    }

    /// Whether the old expressions are the new ones. If so, their choices are `matched`.
    fn matches(&mut self, old: &[ExprId], new: &[ExprId], matched: &mut Vec<VarId>) -> bool {
        let earlier = matched.len();
        let are_equal = old.iter().map(|&id| self.unlabel(id, matched)).eq(new.iter().copied());
        if !are_equal {
            matched.truncate(earlier);
        }
        are_equal
    }

    /// Runs one old block, and gives the states that follow it.
    fn step(&mut self, state: &State) -> Result<Vec<State>, Gap> {
        let (old, new) = (&self.before[state.block], &self.after[self.current]);
        let State { mut progress, mut passed, mut matched, .. } = state.clone();
        if let Progress::Inside(line) = &mut progress {
            while let Some((dst, value)) = new.stmts.get(*line).and_then(|stmt| stmt.as_assign())
                && let Some(at) = passed.iter().position(|&(var, _)| var == dst)
                && self.matches(&[passed[at].1], &[value], &mut matched)
            {
                passed.remove(at);
                self.require_unmentioned(dst, &passed)?;
                *line += 1;
            }
            for stmt in &old.stmts {
                let mut stmt = stmt.clone();
                stmt.map_exprs(|expr| {
                    let value = self.value(expr, &passed);
                    self.unlabel(value, &mut matched)
                });
                require(new.stmts.get(*line).is_some_and(|new| new.kind == stmt.kind), "the statements differ")?;
                let mut defined = Vec::new();
                stmt.for_each_def(|var| defined.push(var));
                defined.into_iter().try_for_each(|var| self.require_unmentioned(var, &passed))?;
                *line += 1;
            }
        } else {
            require(old.stmts.is_empty(), "an edge skips statements")?;
        }
        let operands: Vec<_> = old.terminator.exprs().iter().map(|&operand| self.value(operand, &passed)).collect();
        let at_end = progress == Progress::Inside(new.stmts.len());
        let mut edges = Vec::new();
        if at_end
            && choose_alike(&old.terminator, &new.terminator)
            && self.matches(&operands, new.terminator.exprs(), &mut matched)
        {
            for outcome in outcomes(&old.terminator, &new.terminator) {
                let known = matches!(old.terminator, Terminator::Branch { .. }).then(|| (operands[0], outcome != 0));
                let targets = old.terminator.target_for(outcome).zip(new.terminator.target_for(outcome));
                edges.extend(targets.map(|(old, new)| (old, Progress::Leaving(new, known))));
            }
        } else {
            if let (true, &Terminator::Jump(target)) = (at_end, &new.terminator) {
                progress = Progress::Leaving(target, None);
            }
            let decided = match (operands.first(), progress) {
                (Some(&asked), Progress::Leaving(_, Some((condition, holds)))) if asked == condition => {
                    Some(holds.into())
                }
                (asked, _) => asked.and_then(|&asked| constant_value(&self.exprs, asked)),
            };
            match decided.and_then(|operand| old.terminator.target_for(operand)) {
                Some(target) => edges.push((target, progress)),
                None => edges.extend(old.terminator.successors().map(|target| (target, progress))),
            }
            require(!edges.is_empty(), "the old function ends where the new one does not")?;
        }
        edges
            .into_iter()
            .filter_map(|(to, progress)| self.enter(state.block, to, progress, &passed, matched.clone()).transpose())
            .collect()
    }

    /// A value in `passed` is in terms of the new function's variables, so none of those may change under it.
    fn require_unmentioned(&self, var: VarId, passed: &[(VarId, ExprId)]) -> Proof {
        let mut mentioned = false;
        passed.iter().for_each(|&(_, value)| self.exprs.for_each_var(value, &mut |read| mentioned |= read == var));
        require(!mentioned, "a variable changes while a phi still needs it")
    }

    /// Takes an old edge. Gives the next state, or `None` if both functions have arrived.
    fn enter(
        &mut self,
        from: BlockId,
        to: BlockId,
        progress: Progress,
        passed: &[(VarId, ExprId)],
        mut matched: Vec<VarId>,
    ) -> Result<Option<State>, Gap> {
        let (before, after) = (self.before, self.after);
        let sources = before[to].phis.iter().filter_map(|phi| Some((phi.dst, phi.source(from)?)));
        let values: Vec<_> = sources.map(|(dst, source)| (dst, self.value(source, passed))).collect();
        match progress {
            Progress::Leaving(target, _) if self.starts[target.index()] == to => {
                let current = self.current;
                let new = after[target].phis.iter().filter_map(|phi| Some((phi.dst, phi.source(current)?)));
                let old = values.into_iter().map(|(dst, value)| (dst, self.unlabel(value, &mut matched)));
                require(new.eq(old), "a phi is given another value")?;
                require(
                    !passed.iter().any(|(var, _)| self.read_elsewhere.contains(var)),
                    "an edge skips a phi that is read",
                )?;
                Ok(None)
            }
            _ => {
                require(
                    values.iter().all(|&(_, value)| self.exprs.size(value) < 1000),
                    "a phi's value is too large to follow",
                )?;
                Ok(Some(State { block: to, progress, passed: [passed, &values].concat(), matched }))
            }
        }
    }
}

/// Whether both terminators are of one kind, and it is not a jump.
fn choose_alike(old: &Terminator, new: &Terminator) -> bool {
    std::mem::discriminant(old) == std::mem::discriminant(new) && !matches!(old, Terminator::Jump(_))
}

/// One value of the operand for each way in which the two terminators can choose.
fn outcomes(old: &Terminator, new: &Terminator) -> Vec<u128> {
    match (old, new) {
        (Terminator::Switch { cases: old, .. }, Terminator::Switch { cases: new, .. }) => {
            old.iter().chain(new).map(|&(case, _)| case.into()).chain([u128::MAX]).collect()
        }
        _ => vec![0, 1],
    }
}
