//! Merges the tails of some blocks by anti-unification, one statement at a time from the end, as LLVM sinks common code.
//!
//! Whatever differs between the blocks becomes a phi of the merged block. A statement that is sunk takes the place of the
//! phi of its results. The merge stops where it saves the most.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::analysis::{Cfg, Uses};
use crate::ir::{
    Arena, BinaryOp, Block, BlockId, Callee, Expr, ExprId, Function, Phi, Stmt, StmtKind, Terminator, UnaryOp, VarId,
    Width,
};
use crate::passes::edges::{self, Sources};
use crate::passes::unreachable::remove_unreachable_blocks;
use crate::passes::{READABLE_SIZE, Trace};

/// The most blocks, phis and statements of one merge, which bound its cost.
const MAX_BLOCKS: usize = 128;
const MAX_PHIS: usize = 48;
const MAX_STEPS: usize = 32;
/// What a merge saves is counted in nodes. A store, a call or a branch counts for this many more.
const WORTH_OF_EFFECT: isize = 3;
/// The cost of a phi that the compiler did not have: one of variables, and one that needs a statement in some block.
const COST_OF_JOIN: isize = 2;
const COST_OF_COPY: isize = 5;

/// What more may be spent on a merge that undoes a loop's rotation.
const WORTH_OF_LOOP: isize = 8;

/// How much of the blocks is to be merged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::passes) enum Extent {
    /// As much as pays.
    Best,
    /// The same, and the terminators even at some cost.
    Test,
    /// All their effects and loads, even at some cost.
    Whole,
}

/// One expression from each block.
type Tuple = SmallVec<[ExprId; 2]>;

/// A phi of the merged block.
#[derive(Clone)]
struct Join {
    sources: Tuple,
    var: VarId,
    cost: isize,
}

/// Merges tails in one sweep over a function, each block at most once.
pub(in crate::passes) struct Merger<'a> {
    cfg: &'a Cfg,
    uses: Uses,
    /// The values of the variables whose assignments can move freely.
    pure: FxHashMap<VarId, ExprId>,
    is_touched: Vec<bool>,
    /// The variables of `pure` that merged blocks now compute.
    replaced: FxHashSet<VarId>,
    merges: usize,
}

/// A merged block that is not yet part of the function.
#[derive(Clone, Default)]
struct Tail {
    joins: Vec<Join>,
    /// Its statements, the last first.
    stmts: Vec<Stmt>,
    terminator: Terminator,
    outgoing: SmallVec<[(BlockId, Sources); 2]>,
    /// For each block, the number of its statements that stay, those that move freely aside.
    kept: SmallVec<[usize; 2]>,
    replaced: Vec<VarId>,
    /// How many uses of each variable have moved here.
    consumed: FxHashMap<VarId, u32>,
    /// The variables that it reads as they are, or inside the source of a phi.
    pinned: FxHashSet<VarId>,
    saving: isize,
}

fn is_pure(exprs: &Arena, stmt: &Stmt) -> bool {
    stmt.as_assign().is_some_and(|(_, value)| !exprs.may_fault(value) && !exprs.has_undefined(value))
}

/// Whether two statements differ only in their operands and in the names of their results.
fn are_alike(exprs: &Arena, a: &Stmt, b: &Stmt) -> bool {
    match (&a.kind, &b.kind) {
        (StmtKind::Call(a), StmtKind::Call(b)) => {
            let result = |&(var, class): &(VarId, _)| (exprs.var_width(var), class);
            matches!(a.callee, Callee::Address(_))
                && (&a.callee, a.named_args) == (&b.callee, b.named_args)
                && a.args.iter().map(|arg| arg.1).eq(b.args.iter().map(|arg| arg.1))
                && a.results.iter().map(result).eq(b.results.iter().map(result))
        }
        (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

impl<'a> Merger<'a> {
    pub fn new(function: &Function, cfg: &'a Cfg, uses: &OnceCell<Uses>) -> Merger<'a> {
        let stmts = function.blocks.iter().flat_map(|block| &block.stmts);
        Merger {
            cfg,
            uses: uses.get_or_init(|| Uses::new(function)).clone(),
            pure: stmts.filter(|stmt| is_pure(&function.exprs, stmt)).filter_map(Stmt::as_assign).collect(),
            is_touched: vec![false; function.blocks.len()],
            replaced: FxHashSet::default(),
            merges: 0,
        }
    }

    /// Whether a block's edges are still those of the graph.
    pub fn is_intact(&self, block: BlockId) -> bool {
        self.is_touched.get(block.index()) == Some(&false)
    }

    /// Keeps later merges of this sweep from some blocks, which the caller has changed.
    pub fn touch(&mut self, blocks: &[BlockId]) {
        blocks.iter().for_each(|block| self.is_touched[block.index()] = true);
        self.merges += 1;
    }

    /// Lets a new block take part.
    pub fn admit(&mut self, block: BlockId) {
        self.is_touched.resize(block.index() + 1, true);
        self.is_touched[block.index()] = false;
    }

    /// Takes note of an expression that the caller has added to the function.
    pub fn add_uses(&mut self, exprs: &Arena, expr: ExprId) {
        self.uses.add(exprs, expr, 1);
        self.merges += 1;
    }

    /// Gives the number of merges.
    pub fn finish(self, function: &mut Function, trace: &mut Trace) -> usize {
        if self.merges > 0 {
            let is_kept = |stmt: &Stmt| stmt.as_assign().is_none_or(|(dst, _)| !self.replaced.contains(&dst));
            function.blocks.iter_mut().for_each(|block| block.stmts.retain(is_kept));
            trace.block_starts = remove_unreachable_blocks(function);
        }
        self.merges
    }

    /// Merges the ways from some blocks to a `join`, or else their terminators, if that pays.
    pub fn merge(
        &mut self,
        function: &mut Function,
        blocks: &[BlockId],
        join: Option<BlockId>,
        extent: Extent,
    ) -> bool {
        if blocks.len() > MAX_BLOCKS || !blocks.iter().chain(&join).all(|&block| self.is_intact(block)) {
            return false;
        }
        if join.is_some_and(|join| extent == Extent::Best && !self.may_pay(function, blocks, join)) {
            return false;
        }
        let Some(mut tail) = self.start(function, blocks, join) else { return false };
        let (mut best, bonus) = (tail.clone(), if extent == Extent::Best { 0 } else { WORTH_OF_LOOP });
        for _ in 0..MAX_STEPS {
            if !self.sink_value(&mut function.exprs, &mut tail) && self.sink_stmt(function, blocks, &mut tail).is_none()
            {
                break;
            }
            if tail.score() > best.score() || extent == Extent::Whole {
                best.clone_from(&tail);
            }
        }
        let is_emptied = |(&block, &kept): (&BlockId, &usize)| {
            function[block].stmts.get(..kept).is_some_and(|rest| rest.iter().all(|stmt| is_pure(&function.exprs, stmt)))
        };
        let is_worthwhile = best.score() + bonus > 0
            && best.joins.len() <= MAX_PHIS
            && (extent != Extent::Whole || blocks.iter().zip(&best.kept).all(is_emptied));
        if is_worthwhile {
            self.commit(function, blocks, join, best);
        }
        is_worthwhile
    }

    /// A quick test of whether the ways to a join end with like statements, or give a phi like computations.
    fn may_pay(&self, function: &Function, blocks: &[BlockId], join: BlockId) -> bool {
        let exprs = &function.exprs;
        let last = |&block: &BlockId| {
            let stmts = &function[block].stmts;
            stmts
                .iter()
                .rfind(|stmt| !is_pure(exprs, stmt))
                .filter(|_| function[block].terminator == Terminator::Jump(join))
        };
        let is_computed_alike = |phi: &Phi| {
            let value =
                |source: ExprId| exprs.as_var(source).and_then(|var| self.pure.get(&var)).map_or(source, |&it| it);
            let values = || blocks.iter().filter_map(|&block| phi.source(block)).map(value);
            values().next().is_some_and(|it| exprs.size(it) > 1)
                && have_one_operator(exprs, &values().collect::<Tuple>())
        };
        last(&blocks[0])
            .is_some_and(|first| blocks.iter().all(|it| last(it).is_some_and(|it| are_alike(exprs, it, first))))
            || function[join].phis.iter().any(is_computed_alike)
    }

    /// The tail that is only the terminator and the edges out.
    fn start(&self, function: &mut Function, blocks: &[BlockId], join: Option<BlockId>) -> Option<Tail> {
        let last = *blocks.last()?;
        let terminator = join.map_or_else(|| function[last].terminator.clone(), Terminator::Jump);
        if join.is_none() && !matches!(terminator, Terminator::Branch { .. } | Terminator::Return(_)) {
            return None;
        }
        let is_alike = |&block: &BlockId| {
            std::mem::discriminant(&function[block].terminator) == std::mem::discriminant(&terminator)
        };
        if join.is_none() && !blocks.iter().all(is_alike) {
            return None;
        }
        let mut tail = Tail { terminator: terminator.clone(), ..Tail::default() };
        for &block in blocks {
            // A branch's statements are not its edge's to give away.
            let owns_stmts = join.is_none() || matches!(function[block].terminator, Terminator::Jump(_));
            tail.kept.push(if owns_stmts { function[block].stmts.len() } else { usize::MAX });
        }
        for target in terminator.successors() {
            let is_edge = |&block: &BlockId| function[block].terminator.successors().any(|next| next == target);
            if !self.is_intact(target) || function[target].phis.len() > MAX_PHIS || !blocks.iter().all(is_edge) {
                return None;
            }
            let Function { blocks: all, exprs, .. } = &mut *function;
            let mut sources = Sources::new();
            for phi in &all[target.index()].phis {
                let tuple: Tuple = blocks.iter().map(|&block| phi.source(block)).collect::<Option<_>>()?;
                tail.consume(exprs, &tuple);
                sources.push(match tuple.iter().all(|&source| source == tuple[0]) {
                    true => tail.keep(exprs, &tuple, 1),
                    false => tail.join(exprs, &tuple, Some(phi.dst))?,
                });
            }
            tail.outgoing.push((target, sources));
        }
        if join.is_some() {
            return Some(tail);
        }
        let mut operands = Vec::new();
        for at in 0..terminator.exprs().len() {
            let operand = |&block: &BlockId| match (&function.blocks[block.index()].terminator, &terminator) {
                (&Terminator::Branch { condition, then, otherwise }, &Terminator::Branch { then: wanted, .. })
                    if then != otherwise =>
                {
                    Some(if then == wanted { condition } else { negation(&mut function.exprs, condition) })
                }
                (Terminator::Return(values), Terminator::Return(_)) => Some(values[at]),
                _ => None,
            };
            let tuple: Tuple = blocks.iter().map(operand).collect::<Option<_>>()?;
            tail.consume(&function.exprs, &tuple);
            let is_test = matches!(terminator, Terminator::Branch { .. });
            let known = tail.joins.len();
            operands.push(tail.generalize(&mut function.exprs, &tuple, 1)?);
            // To join two tests that only look alike would hide what each one means.
            let is_whole = |join: &Join| function.exprs.var_width(join.var) == Width::W1 || join.cost > COST_OF_JOIN;
            if is_test && tail.joins[known..].iter().any(is_whole) {
                return None;
            }
        }
        let mut operands = operands.into_iter();
        tail.terminator.map_exprs(|old| operands.next().unwrap_or(old));
        tail.saving += if matches!(terminator, Terminator::Branch { .. }) { WORTH_OF_EFFECT } else { 1 };
        Some(tail)
    }

    /// Whether a variable is read only as one source of one phi of the tail.
    fn is_private(&self, exprs: &Arena, tail: &Tail, var: VarId) -> bool {
        self.uses[var] == tail.consumed.get(&var).copied().unwrap_or(0)
            && !tail.pinned.contains(&var)
            && tail.joins.iter().filter(|join| join.sources.contains(&exprs.var(var))).count() <= 1
    }

    /// Replaces a phi whose sources are computed alike by that computation, if one does not make the tail worse.
    fn sink_value(&self, exprs: &mut Arena, tail: &mut Tail) -> bool {
        for at in 0..tail.joins.len() {
            let Join { sources, var, .. } = &tail.joins[at];
            let assigned = |source: ExprId| {
                let var = exprs.as_var(source)?;
                self.pure.get(&var).filter(|_| self.is_private(exprs, tail, var)).map(|&value| (var, value))
            };
            let values: Tuple = sources.iter().map(|&source| assigned(source).map_or(source, |it| it.1)).collect();
            if exprs.size(values[0]) == 1 || !have_one_operator(exprs, &values) || exprs.has_load(values[0]) {
                continue;
            }
            let mut assignments: SmallVec<[_; 2]> = sources.iter().filter_map(|&source| assigned(source)).collect();
            assignments.sort_unstable();
            assignments.dedup();
            let mut next = tail.clone();
            next.joins.remove(at);
            for (var, value) in assignments {
                next.replaced.push(var);
                next.consume(exprs, &[value]);
            }
            let Some(value) = next.generalize_operands(exprs, &values) else { continue };
            next.stmts.push(Stmt::assign(*var, value, 0));
            if next.score() > tail.score() {
                *tail = next;
                return true;
            }
        }
        false
    }

    /// Sinks the last store, call or load of each block. On `None` the tail is spoilt.
    fn sink_stmt(&self, function: &mut Function, blocks: &[BlockId], tail: &mut Tail) -> Option<()> {
        let Function { blocks: all, exprs, .. } = function;
        let mut stmts = SmallVec::<[&Stmt; 2]>::new();
        for (block, kept) in blocks.iter().zip(&mut tail.kept) {
            let own = all[block.index()].stmts.get(..*kept)?;
            *kept = own.iter().rposition(|stmt| !is_pure(exprs, stmt))?;
            stmts.push(&own[*kept]);
        }
        // A load that a block makes for a phi cannot cross an effect.
        let has_load = tail.joins.iter().flat_map(|join| &join.sources).any(|&source| exprs.may_fault(source));
        if has_load || !stmts.iter().all(|stmt| are_alike(exprs, stmt, stmts[0])) {
            return None;
        }
        let (mut results, mut operands) = (Vec::<Tuple>::new(), Vec::<Tuple>::new());
        for stmt in &stmts {
            let add = |tuples: &mut Vec<Tuple>, at: usize, expr| {
                tuples.resize(tuples.len().max(at + 1), Tuple::new());
                tuples[at].push(expr);
            };
            let (mut defs, mut reads) = (0.., 0..);
            stmt.for_each_def(|var| add(&mut results, defs.next().unwrap_or(0), exprs.var(var)));
            stmt.for_each_expr(|expr| add(&mut operands, reads.next().unwrap_or(0), expr));
        }
        let (mut vars, mut merged) = (Vec::new(), Vec::new());
        for tuple in &results {
            let own = || tuple.iter().filter_map(|&result| exprs.as_var(result));
            if !own().all(|var| self.is_private(exprs, tail, var)) {
                return None;
            }
            let first = own().next()?;
            vars.push(match tail.joins.iter().position(|join| join.sources == *tuple) {
                Some(at) => tail.joins.remove(at).var,
                None if own().all(|var| self.uses[var] == 0) => exprs.new_version(first, exprs.var_width(first)),
                None => return None,
            });
        }
        for tuple in &operands {
            tail.consume(exprs, tuple);
            merged.push(match stmts[0].has_effect() {
                true => tail.generalize(exprs, tuple, 0)?,
                false => tail.generalize_operands(exprs, tuple)?,
            });
        }
        let (mut stmt, mut vars, mut merged) = (stmts[0].clone(), vars.into_iter(), merged.into_iter());
        stmt.map_defs(|old| vars.next().unwrap_or(old));
        stmt.map_exprs(|old| merged.next().unwrap_or(old));
        tail.saving += if stmt.has_effect() { WORTH_OF_EFFECT } else { 0 };
        tail.stmts.push(stmt);
        Some(())
    }

    fn commit(&mut self, function: &mut Function, blocks: &[BlockId], join: Option<BlockId>, mut tail: Tail) {
        let (merged, origin) = (function.add_block(), function[blocks[blocks.len() - 1]].terminator_origin);
        let mut phis: Vec<_> = tail.joins.iter().map(|join| Phi { dst: join.var, sources: SmallVec::new() }).collect();
        self.replaced.extend(tail.replaced);
        for (at, &id) in blocks.iter().enumerate() {
            let Function { blocks: all, exprs, .. } = &mut *function;
            let (block, mut line) = (&mut all[id.index()], 0..);
            block.stmts.retain(|stmt| line.next() < Some(tail.kept[at]) || is_pure(exprs, stmt));
            for (phi, join) in phis.iter_mut().zip(&tail.joins) {
                let mut source = join.sources[at];
                if exprs.may_fault(source) {
                    let var = exprs.new_version(join.var, exprs.width(source));
                    block.stmts.push(Stmt::assign(var, std::mem::replace(&mut source, exprs.var(var)), origin));
                }
                phi.sources.push((id, source));
            }
            match join {
                Some(join) => block.terminator.map_successors(|next| if next == join { merged } else { next }),
                None => block.terminator = Terminator::Jump(merged),
            }
            tail.outgoing.iter().for_each(|&(target, _)| edges::drop_sources(function, id, target));
        }
        phis.iter_mut().for_each(|phi| phi.sources.sort_unstable());
        tail.stmts.reverse();
        tail.stmts.iter_mut().filter(|stmt| stmt.origin == 0).for_each(|stmt| stmt.origin = origin);
        let Tail { stmts, terminator, .. } = tail;
        function[merged] = Block { label: None, phis, stmts, terminator, terminator_origin: origin };
        tail.outgoing.iter().for_each(|(target, sources)| edges::set_sources(function, merged, *target, sources));
        let known = self.cfg.block_count();
        blocks.iter().filter(|block| block.index() < known).for_each(|&block| self.bypass(function, block));
        self.touch(blocks);
    }

    /// Sends the edges into a block past it, if all that is left of it are phis for its successor's.
    fn bypass(&mut self, function: &mut Function, id: BlockId) {
        let (block, entries) = (&function[id], self.cfg.predecessors(id));
        let Terminator::Jump(next) = block.terminator else { return };
        let outgoing = edges::sources(function, id, next);
        let is_replaced = |stmt: &Stmt| stmt.as_assign().is_some_and(|(dst, _)| self.replaced.contains(&dst));
        let is_handed_on = |phi: &Phi| self.uses[phi.dst] == 1 && outgoing.contains(&function.exprs.var(phi.dst));
        let is_edge = |&from: &BlockId| function[from].terminator.successors().any(|target| target == id);
        let is_entry = |&from: &BlockId| self.is_intact(from) && is_edge(&from) && from != id;
        if id == BlockId::ENTRY
            || !block.stmts.iter().all(is_replaced)
            || !block.phis.iter().all(is_handed_on)
            || !entries.iter().all(is_entry)
            || entries.len() > 1 && block.phis.len() < outgoing.len()
        {
            return;
        }
        for &from in entries {
            let own = |value: ExprId| function[id].phis.iter().find(|phi| function.exprs.var(phi.dst) == value);
            let values: Sources =
                outgoing.iter().map(|&it| own(it).and_then(|phi| phi.source(from)).unwrap_or(it)).collect();
            edges::redirect(function, (from, id), next, &values);
        }
    }
}

fn have_one_operator(exprs: &Arena, tuple: &[ExprId]) -> bool {
    let shape = |id: ExprId| {
        let operator = if let Expr::Load(..) = exprs[id] { None } else { Some(exprs[id].map(|_| ExprId::new(0))) };
        (operator, exprs.width(id), exprs[id].operands().next().map(|operand| exprs.width(operand)))
    };
    tuple.iter().all(|&id| shape(id) == shape(tuple[0]))
}

impl Tail {
    fn score(&self) -> isize {
        self.saving - self.joins.iter().map(|join| join.cost).sum::<isize>()
    }

    fn consume(&mut self, exprs: &Arena, roots: &[ExprId]) {
        roots.iter().for_each(|&root| exprs.for_each_var(root, &mut |var| *self.consumed.entry(var).or_default() += 1));
    }

    /// An expression that all the blocks share. Its first `free` nodes are no saving.
    fn keep(&mut self, exprs: &Arena, tuple: &[ExprId], free: usize) -> ExprId {
        exprs.for_each_var(tuple[0], &mut |var| _ = self.pinned.insert(var));
        self.saving += exprs.size(tuple[0]).saturating_sub(free) as isize;
        tuple[0]
    }

    /// The phi of some values, which a phi of a successor may have `had` already.
    fn join(&mut self, exprs: &mut Arena, tuple: &[ExprId], had: Option<VarId>) -> Option<ExprId> {
        if let Some(known) = self.joins.iter().find(|join| *join.sources == *tuple) {
            return Some(exprs.var(known.var));
        }
        let model = had.or_else(|| tuple.iter().find_map(|&source| exprs.as_var(source)));
        let is_plain = |&source: &ExprId| exprs.size(source) <= READABLE_SIZE / 8 && !exprs.has_undefined(source);
        let width = exprs.width(tuple[0]);
        if tuple.iter().any(|&source| exprs.width(source) != width) || had.is_none() && !tuple.iter().all(is_plain) {
            return None;
        }
        let cost = match tuple.iter().all(|&source| exprs.as_var(source).is_some()) {
            _ if had.is_some() => 0,
            true => COST_OF_JOIN,
            false => COST_OF_COPY,
        };
        for &source in tuple.iter().filter(|&&source| exprs.size(source) > 1) {
            exprs.for_each_var(source, &mut |var| _ = self.pinned.insert(var));
        }
        let var = exprs.new_version(model?, width);
        self.joins.push(Join { sources: tuple.into(), var, cost });
        Some(exprs.var(var))
    }

    /// Anti-unification: the expression that is each of these, once the phis take their values from that block.
    fn generalize(&mut self, exprs: &mut Arena, tuple: &[ExprId], free: usize) -> Option<ExprId> {
        if tuple.iter().all(|&id| id == tuple[0]) {
            return Some(self.keep(exprs, tuple, free));
        }
        let is_known = self.joins.iter().any(|join| *join.sources == *tuple);
        if !is_known && exprs.size(tuple[0]) > 1 && have_one_operator(exprs, tuple) {
            return self.generalize_operands(exprs, tuple);
        }
        self.saving += 1 - free as isize;
        self.join(exprs, tuple, None)
    }

    /// The same for nodes that have one operator.
    fn generalize_operands(&mut self, exprs: &mut Arena, tuple: &[ExprId]) -> Option<ExprId> {
        let model = tuple[0];
        if exprs.size(model) == 1 || !have_one_operator(exprs, tuple) {
            return None;
        }
        let mut columns: SmallVec<[Tuple; 3]> = SmallVec::from_elem(Tuple::new(), exprs[model].operands().len());
        for &id in tuple {
            columns.iter_mut().zip(exprs[id].operands()).for_each(|(column, operand)| column.push(operand));
        }
        if let (Expr::Binary(BinaryOp::Eq | BinaryOp::Ne, ..), [left, right]) = (exprs[model], &mut columns[..]) {
            for at in 1..tuple.len() {
                if left[at] == right[0] || right[at] == left[0] {
                    std::mem::swap(&mut left[at], &mut right[at]);
                }
            }
        }
        let operands: SmallVec<[_; 3]> =
            columns.iter().map(|it| self.generalize(exprs, it, 0)).collect::<Option<_>>()?;
        let mut operands = operands.into_iter();
        self.saving += 1;
        Some(exprs.intern(exprs[model].map(|old| operands.next().unwrap_or(old)), exprs.width(model)))
    }
}

pub(in crate::passes) fn negation(exprs: &mut Arena, condition: ExprId) -> ExprId {
    use BinaryOp::*;
    let (op, a, b) = match exprs[condition] {
        Expr::Unary(UnaryOp::Not, negation) => return negation,
        Expr::Binary(Eq, a, b) => (Ne, a, b),
        Expr::Binary(Ne, a, b) => (Eq, a, b),
        Expr::Binary(LtS, a, b) => (LeS, b, a),
        Expr::Binary(LeS, a, b) => (LtS, b, a),
        Expr::Binary(LtU, a, b) => (LeU, b, a),
        Expr::Binary(LeU, a, b) => (LtU, b, a),
        _ => return exprs.unary(UnaryOp::Not, condition),
    };
    exprs.binary(op, a, b)
}
