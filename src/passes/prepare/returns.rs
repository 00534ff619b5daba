//! Tail duplication of returns: `result = phi(a, b); return result` becomes one return for each distinct value.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Arena, BlockId, Expr, ExprId, Function, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, Terminator, VarId, evaluate};
use crate::passes::context::Context;
use crate::passes::undefined::would_be_copied;
use crate::passes::unreachable::remove_unreachable_blocks;

/// The most nodes in the returned expressions that are repeated on each path.
const MAX_DUPLICATED: usize = 4;

type Results = SmallVec<[ExprId; 2]>;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let duplicated = function.block_ids().filter(|&id| duplicate(function, id)).count();
    if duplicated > 0 {
        context.trace.block_starts = remove_unreachable_blocks(function);
    }
    duplicated
}

/// Leaves the block unreachable, if it is a return that is worth repeating.
fn duplicate(function: &mut Function, id: BlockId) -> bool {
    let (block, exprs) = (&function.blocks[id.index()], &mut function.exprs);
    let Terminator::Return(values) = &block.terminator else { return false };
    let size: usize = values.iter().map(|&value| exprs.size(value)).sum();
    if block.phis.is_empty() || !block.stmts.is_empty() || size > MAX_DUPLICATED {
        return false;
    }
    let (mut groups, mut returns) = (FxHashMap::default(), Vec::<(Results, Vec<BlockId>)>::new());
    for (edge, &(from, _)) in block.phis[0].sources.iter().enumerate() {
        let mut source = |var| block.phis.iter().find(|phi| phi.dst == var).map(|phi| phi.sources[edge].1);
        let results: Results = values.iter().map(|&value| specialize(exprs, value, &mut source)).collect();
        let is_too_large = |value| exprs.size(value) > MAX_EXPR_SIZE || exprs.depth(value) > MAX_EXPR_DEPTH;
        let faults_by_chance = |value| exprs.has_undefined(value) && exprs.may_fault(value);
        if results.iter().any(|&value| is_too_large(value) || faults_by_chance(value))
            || would_be_copied(exprs, &block.phis, from, values)
        {
            return false;
        }
        let group = *groups.entry(results.clone()).or_insert(returns.len());
        returns.resize(returns.len().max(group + 1), (results, Vec::new()));
        returns[group].1.push(from);
    }
    for (results, predecessors) in returns {
        let home = match predecessors[..] {
            [only] if matches!(function[only].terminator, Terminator::Jump(_)) => only,
            _ => function.add_block(),
        };
        for from in predecessors {
            function[from].terminator.map_successors(|target| if target == id { home } else { target });
        }
        let results = results.into_iter().map(|value| with_new_loads(&mut function.exprs, value)).collect();
        function[home].terminator_origin = function[id].terminator_origin;
        function[home].terminator = Terminator::Return(results);
    }
    true
}

/// The value on one edge, folded if that makes it a constant.
fn specialize(exprs: &mut Arena, value: ExprId, source: &mut impl FnMut(VarId) -> Option<ExprId>) -> ExprId {
    let value = exprs.replace_vars(value, source);
    let pattern = evaluate(exprs, value, &mut |_| None).filter(|_| !exprs.has_undefined(value));
    pattern.map_or(value, |pattern| exprs.constant(pattern, exprs.width(value)))
}

/// A load occurs once in a function, so each copy gets its own. Every path still makes just one of them.
fn with_new_loads(exprs: &mut Arena, value: ExprId) -> ExprId {
    if !exprs.has_load(value) {
        return value;
    }
    exprs.rewrite(value, &mut |exprs, id| match exprs[id] {
        Expr::Load(address, _) => exprs.load(address, exprs.width(id)),
        _ => id,
    })
}
