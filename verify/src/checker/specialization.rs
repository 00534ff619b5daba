//! The checker for a pass that specializes blocks for the constants that reach them: explicit-state model checking.
//!
//! The hint names the old block that each new one copies. A copy has the same phis and statements, and assigns the same
//! variables. So as long as both runs go to a block and its copy, and take the same sources there, they have the same
//! variables and memory, whether or not the new function is in SSA.
//!
//! A state is a new block and the values of some phis. From the entry, each state is followed to all that can come next.
//! Either both terminators are the same, or the state decides both. The old run may then pass blocks that hold nothing
//! but a terminator which the state decides, and must reach the block that the new target copies. Where a phi's source
//! depends on a condition or a single bit, each of its values gives a state, unless the old run would then go elsewhere.
//!
//! The old function is in SSA, so a variable that it reads still equals its definition. The other hint says which phis to
//! remember in each block. To forget is always sound.

use minidec::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Form, Function, Terminator, VarId, Width};
use minidec::passes::Trace;
use rustc_hash::{FxHashMap, FxHashSet};

use super::gap::{Gap, Proof, require, skeleton};
use crate::prover::fold;

/// How many definitions, one behind the other, an evaluation reads.
const MAX_DEFINITIONS: usize = 6;
/// The most two-valued parts whose cases are taken on one edge.
const MAX_ASSUMED: usize = 12;
/// The most states for each new block.
const STATES_PER_BLOCK: usize = 64;

type Known = Vec<(VarId, u128)>;

struct Explorer<'a> {
    before: &'a Function,
    after: &'a Function,
    trace: &'a Trace,
    assigned: FxHashMap<VarId, ExprId>,
}

pub(super) fn check(before: &Function, after: &Function, trace: &Trace) -> Proof {
    require(before.form == Form::Ssa, "this checker needs SSA")?;
    let origins = &trace.block_starts;
    let is_map = origins.len() == after.blocks.len() && origins.iter().all(|old| old.index() < before.blocks.len());
    require(is_map && origins[0] == BlockId::ENTRY, "the block map is malformed")?;
    for (new, &origin) in after.blocks.iter().zip(origins) {
        let old = &before[origin];
        require(old.phis.iter().map(|phi| phi.dst).eq(new.phis.iter().map(|phi| phi.dst)), "the phis differ")?;
        require(old.stmts.iter().map(|it| &it.kind).eq(new.stmts.iter().map(|it| &it.kind)), "the statements differ")?;
    }
    let assigned = before.blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| stmt.as_assign()).collect();
    let explorer = Explorer { before, after, trace, assigned };
    let (mut pending, mut seen) = (vec![(BlockId::ENTRY, Known::new())], FxHashSet::default());
    while let Some((block, known)) = pending.pop() {
        if seen.insert((block, known.clone())) {
            require(seen.len() <= STATES_PER_BLOCK * after.blocks.len(), "there are too many states to follow")?;
            let next = explorer.successors(block, &known);
            pending.extend(next.map_err(|gap| gap.at(block, after[block].terminator_origin))?);
        }
    }
    Ok(())
}

impl Explorer<'_> {
    fn successors(&self, block: BlockId, known: &Known) -> Result<Vec<(BlockId, Known)>, Gap> {
        let origin = self.trace.block_starts[block.index()];
        let (old, new) = (&self.before[origin].terminator, &self.after[block].terminator);
        // A new operand may read a variable that is out of date, so it gets no definitions.
        let edges = match self.target(new, known, 0) {
            Some(target) => vec![(self.old_target(origin, known)?, target)],
            None => {
                let shape = |terminator| skeleton(terminator, |_| BlockId::ENTRY);
                require(shape(old) == shape(new) && old.exprs() == new.exprs(), "the terminators differ")?;
                let mut edges: Vec<_> = old.successors().zip(new.successors()).collect();
                edges.sort_unstable();
                edges.dedup();
                edges
            }
        };
        let mut next = Vec::new();
        for (first, target) in edges {
            let (mut from, mut to, mut passed) = (origin, first, 0);
            while to != self.trace.block_starts[target.index()] {
                let skipped = &self.before[to];
                require(skipped.phis.is_empty() && skipped.stmts.is_empty(), "an edge skips statements or phis")?;
                require(passed < self.before.blocks.len(), "a loop is gone")?;
                (from, to, passed) = (to, self.old_target(to, known)?, passed + 1);
            }
            let sources = self.before[to].phis.iter().map(|phi| phi.source(from));
            require(
                sources.eq(self.after[target].phis.iter().map(|phi| phi.source(block))),
                "a phi has another source",
            )?;
            next.extend(self.enter((block, target), first, known)?.into_iter().map(|known| (target, known)));
        }
        Ok(next)
    }

    fn old_target(&self, block: BlockId, known: &Known) -> Result<BlockId, Gap> {
        let target = self.target(&self.before[block].terminator, known, MAX_DEFINITIONS);
        target.ok_or_else(|| Gap::new("the state does not decide a branch that is gone"))
    }

    /// Where a terminator goes, if it has only one way and does nothing else.
    fn target(&self, terminator: &Terminator, known: &Known, definitions: usize) -> Option<BlockId> {
        match *terminator.exprs() {
            [operand] if !self.after.exprs.may_fault(operand) => {
                terminator.target_for(self.case(known, &[]).value(operand, definitions).ok()?)
            }
            [] => terminator.target_for(0),
            _ => None,
        }
    }

    fn case<'a>(&'a self, known: &'a Known, assumed: &'a [(ExprId, u128)]) -> Case<'a> {
        Case { exprs: &self.after.exprs, assigned: &self.assigned, known, assumed, memo: FxHashMap::default() }
    }

    /// What may be known after the phis of a new block, when the old run has left for `first`.
    fn enter(&self, (from, to): (BlockId, BlockId), first: BlockId, known: &Known) -> Result<Vec<Known>, Gap> {
        let old = &self.before[self.trace.block_starts[from.index()]].terminator;
        let (mut cases, mut states) = (vec![Vec::new()], Vec::new());
        'cases: while let Some(assumed) = cases.pop() {
            let (mut case, mut state) = (self.case(known, &assumed), Known::new());
            let operand = old.exprs().first().and_then(|&operand| case.value(operand, MAX_DEFINITIONS).ok());
            if operand.is_some_and(|operand| old.target_for(operand) != Some(first)) {
                continue;
            }
            for &var in self.trace.state_variables.get(to.index()).into_iter().flatten() {
                let source = self.after[to].phis.iter().find(|phi| phi.dst == var).and_then(|phi| phi.source(from));
                match source.map(|source| case.value(source, MAX_DEFINITIONS)) {
                    None => state.extend(known.iter().find(|(own, _)| *own == var)),
                    Some(Ok(value)) => state.push((var, value)),
                    Some(Err(None)) => {}
                    Some(Err(Some((part, other)))) => {
                        require(assumed.len() < MAX_ASSUMED, "there are too many cases to follow")?;
                        cases.extend([0, other].map(|value| [&assumed[..], &[(part, value)]].concat()));
                        continue 'cases;
                    }
                }
            }
            states.push(state);
        }
        Ok(states)
    }
}

/// A value, or else perhaps a part on which it depends, and which is either zero or this.
type Evaluation = Result<u128, Option<(ExprId, u128)>>;

/// A state at the end of a block, and values that some expressions are assumed to have there.
struct Case<'a> {
    exprs: &'a Arena,
    assigned: &'a FxHashMap<VarId, ExprId>,
    known: &'a Known,
    assumed: &'a [(ExprId, u128)],
    memo: FxHashMap<(ExprId, usize), Evaluation>,
}

impl Case<'_> {
    fn value(&mut self, id: ExprId, definitions: usize) -> Evaluation {
        let (exprs, width) = (self.exprs, self.exprs.width(id));
        let assumed = self.assumed.iter().find(|(part, _)| *part == id).map(|&(_, value)| Ok(value));
        if let Some(value) = assumed.or(self.memo.get(&(id, definitions)).copied()) {
            return value;
        }
        let computed = match exprs[id] {
            // Two evaluations of it need not agree.
            _ if exprs.has_undefined(id) => return Err(None),
            Expr::Const(pattern) => Ok(pattern),
            Expr::Var(var) => match self.assigned.get(&var) {
                Some(&value) if definitions > 0 => self.value(value, definitions - 1),
                _ => self.known.iter().find(|(own, _)| *own == var).map(|&(_, value)| value).ok_or(None),
            },
            Expr::Select(condition, then, otherwise) => self
                .value(condition, definitions)
                .and_then(|holds| self.value(if holds == 0 { otherwise } else { then }, definitions)),
            operator @ (Expr::Unary(..) | Expr::Binary(..)) => {
                let operands: Vec<_> = operator.operands().map(|it| (it, self.value(it, definitions))).collect();
                let value = |id: ExprId| operands.iter().find(|(own, _)| *own == id)?.1.ok();
                match operands.iter().filter_map(|(_, value)| value.err()).min() {
                    Some(open) => Err(open),
                    None => fold(exprs, operator, width, value).ok_or(None),
                }
            }
            _ => Err(None),
        };
        let is_top_bit = |count: ExprId| exprs.as_const(count) == Some((width.bits() - 1).into());
        let other = match exprs[id] {
            _ if width == Width::W1 => Some(1),
            Expr::Binary(BinaryOp::And, _, mask) => exprs.as_const(mask).filter(|mask| mask.count_ones() == 1),
            Expr::Binary(BinaryOp::ShrU, _, count) if is_top_bit(count) => Some(1),
            Expr::Binary(BinaryOp::ShrS, _, count) if is_top_bit(count) => Some(width.mask()),
            _ => None,
        };
        *self.memo.entry((id, definitions)).or_insert(computed.map_err(|open| open.or(other.map(|other| (id, other)))))
    }
}
