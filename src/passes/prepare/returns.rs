//! Tail duplication of returns: `result = phi(a, b); return result` becomes one return for each distinct value.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Cfg, Dominators, Ranges};
use crate::ir::{Arena, BlockId, Expr, ExprId, Function, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, Terminator, VarId, evaluate};
use crate::passes::context::Context;
use crate::passes::undefined::would_be_copied;
use crate::passes::unreachable::remove_unreachable_blocks;

/// The most nodes in the returned expressions that are repeated on each path.
const MAX_DUPLICATED: usize = 4;

/// The result on some edges, and for a block and itself the result of that block.
type Known = FxHashMap<(BlockId, BlockId), u128>;
type Results = SmallVec<[ExprId; 2]>;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let returns = function.block_ids().filter(|&id| matches!(function[id].terminator, Terminator::Return(_)));
    let (returns, mut split) = (Vec::from_iter(returns), Vec::new());
    let known = known_results(function, context, &returns);
    let mut changes = 0;
    for id in returns {
        if let (Some(&pattern), Terminator::Return(values)) =
            (known.get(&(id, id)), &mut function.blocks[id.index()].terminator)
        {
            values[0] = function.exprs.constant(pattern, function.exprs.width(values[0]));
            changes += 1;
        }
        let statements = bare_returns(function, &context.cfg, id);
        split.extend((!statements.is_empty()).then_some(id));
        changes += statements.len() + usize::from(duplicate(function, &context.cfg, id, &known));
        statements.into_iter().for_each(|from| function[from].terminator = Terminator::Return(SmallVec::new()));
    }
    if changes > 0 {
        let added = BlockId::new(function.blocks.len());
        let kept = remove_unreachable_blocks(function).into_iter();
        // Some ways to such a block now end without it, so it is no cut point.
        context.trace.block_starts = kept.map(|old| if split.contains(&old) { added } else { old }).collect();
    }
    changes
}

/// The constant that a returned variable is on an edge, where a branch has found that. A compiler reuses the register
/// that it has just tested.
fn known_results(function: &Function, context: &Context, returns: &[BlockId]) -> Known {
    let cfg = &context.cfg;
    let (exprs, mut known) = (&function.exprs, Known::default());
    let source = &exprs.source;
    if source.is_unoptimized || source.has_leftover_result || function.results.len() != 1 || function.blocks.len() == 1
    {
        return known;
    }
    let mut ranges = Ranges::without_definitions(exprs);
    for &id in returns {
        let result = function[id].terminator.exprs()[0];
        if !function[id].stmts.is_empty() || function[id].phis.is_empty() && cfg.predecessors(id).len() > 1 {
            if exprs.as_var(result).is_some() {
                ranges.assume_path(function, cfg, context.dominators.get_or_init(|| Dominators::new(cfg)), id);
                let facts = ranges.of(exprs, result);
                known.extend((facts.umin == facts.umax).then_some(((id, id), facts.umin)));
                ranges.forget(0);
            }
            continue;
        }
        let phi = function[id].phis.iter().find(|phi| exprs.var(phi.dst) == result);
        for &from in cfg.predecessors(id).iter().filter(|_| phi.is_some() || cfg.predecessors(id).len() == 1) {
            let value = phi.and_then(|phi| phi.source(from)).unwrap_or(result);
            if exprs.as_var(value).is_some() {
                ranges.assume_path(function, cfg, context.dominators.get_or_init(|| Dominators::new(cfg)), from);
                ranges.assume_edge(function, from, id);
                let facts = ranges.of(exprs, value);
                known.extend((facts.umin == facts.umax).then_some(((from, id), facts.umin)));
                ranges.forget(0);
            }
        }
    }
    known
}

/// In unoptimized code, the empty blocks before the end of a function without results are its `return` statements.
fn bare_returns(function: &Function, cfg: &Cfg, id: BlockId) -> Vec<BlockId> {
    let (block, source) = (&function[id], &function.exprs.source);
    let is_bare =
        |&from: &BlockId| function[from].stmts.is_empty() && matches!(function[from].terminator, Terminator::Jump(_));
    let has_any =
        source.is_unoptimized && !source.has_one_return && function.results.is_empty() && block.stmts.is_empty();
    cfg.predecessors(id).iter().copied().filter(|from| has_any && block.phis.is_empty() && is_bare(from)).collect()
}

/// Leaves the block unreachable, if it is a return that is worth repeating.
fn duplicate(function: &mut Function, cfg: &Cfg, id: BlockId, known: &Known) -> bool {
    // In unoptimized code each `return` has a block, so an edge from a branch says that a variable is returned.
    let is_unoptimized = function.exprs.source.is_unoptimized;
    let mut entries = function[id].phis.iter().take(1).flat_map(|phi| &phi.sources);
    if function.exprs.source.has_one_return
        || function.exprs.source.has_leftover_result
        || is_unoptimized && entries.any(|&(from, _)| matches!(function[from].terminator, Terminator::Branch { .. }))
    {
        return false;
    }
    let (block, exprs) = (&function.blocks[id.index()], &mut function.exprs);
    let Terminator::Return(values) = &block.terminator else { return false };
    let size: usize = values.iter().map(|&value| exprs.size(value)).sum();
    let varies = !block.phis.is_empty() || cfg.predecessors(id).iter().any(|&from| known.contains_key(&(from, id)));
    if !varies || !block.stmts.is_empty() || size > MAX_DUPLICATED {
        return false;
    }
    let (mut groups, mut returns) = (FxHashMap::default(), Vec::<(Results, Vec<BlockId>)>::new());
    for &from in cfg.predecessors(id) {
        let mut source = |var| block.phis.iter().find(|phi| phi.dst == var)?.source(from);
        let mut result = |value: ExprId| match known.get(&(from, id)) {
            Some(&pattern) => exprs.constant(pattern, exprs.width(value)),
            None => specialize(exprs, value, &mut source),
        };
        let results: Results = values.iter().map(|&value| result(value)).collect();
        let is_too_large = |value| exprs.size(value) > MAX_EXPR_SIZE || exprs.depth(value) > MAX_EXPR_DEPTH;
        let faults_by_chance = |value| exprs.has_undefined(value) && exprs.may_fault(value);
        if results.iter().any(|&value| is_too_large(value) || faults_by_chance(value))
            || would_be_copied(exprs, &block.phis, from, values)
        {
            return false;
        }
        let group = *groups.entry((results.clone(), is_unoptimized.then_some(from))).or_insert(returns.len());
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
        if !is_unoptimized {
            function[home].terminator_origin = function[id].terminator_origin;
        }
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
