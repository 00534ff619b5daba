//! CFG simplification: jump threading, branch folding, block merging and unreachable code elimination.
//!
//! One sweep in postorder sends each edge past the blocks that would do nothing on it, and folds the terminators that
//! are then decided. A second merges chains. No edge is sent past the head of a loop, so no loop is lost.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::READABLE_SIZE;
use super::context::Context;
use super::undefined::would_be_copied;
use super::unreachable::drop_stale_sources;
use crate::analysis::{Cfg, Uses};
use crate::ir::{Block, BlockId, Expr, Function, Stmt, Terminator, evaluate};

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let passable = passable_blocks(function, cfg, &context.uses);
    let (mut changes, mut redirected) = (0, FxHashMap::default());
    for &block in cfg.reverse_postorder().iter().rev() {
        changes += usize::from(fold(function, block));
        let only = if let Terminator::Jump(target) = function[block].terminator { Some(target) } else { None };
        for &next in cfg.successors(block).iter().filter(|&&next| only.is_none_or(|only| only == next)) {
            let mut target = next;
            while passable[target.index()]
                && let Some(beyond) = pass_through(function, block, next, target)
            {
                target = beyond;
            }
            if target != next {
                redirected.insert(next, target);
            }
        }
        if !redirected.is_empty() {
            let redirected = std::mem::take(&mut redirected);
            function[block]
                .terminator
                .map_successors(|next| redirected.get(&next).copied().inspect(|_| changes += 1).unwrap_or(next));
            fold(function, block);
        }
    }
    let pruned = (changes > 0).then(|| drop_stale_sources(function));
    let cfg = pruned.as_ref().unwrap_or(cfg);
    let kept = merge_chains(function, cfg);
    changes += function.blocks.len() - kept.len();
    if changes > 0 {
        function.reorder_blocks(&kept);
        context.trace.block_starts = kept;
    }
    changes
}

/// The blocks that an edge may skip: without statements, not the head of a loop, and with phis only for a terminator
/// that chooses, and for the edges out.
fn passable_blocks(function: &Function, cfg: &Cfg, uses: &OnceCell<Uses>) -> Vec<bool> {
    let is_candidate = |id: BlockId| {
        let block = &function[id];
        let chooses = matches!(block.terminator, Terminator::Branch { .. } | Terminator::Switch { .. });
        // In unoptimized code, an empty block that gives phis their values or returns is a statement of the source.
        let is_statement = |next: &Block| {
            function.exprs.source.is_unoptimized
                && (!next.phis.is_empty() || next.stmts.is_empty() && matches!(next.terminator, Terminator::Return(_)))
        };
        block.stmts.is_empty()
            && (chooses
                || block.phis.is_empty()
                    && matches!(block.terminator, Terminator::Jump(next) if !is_statement(&function[next])))
            && !cfg.predecessors(id).iter().any(|&from| cfg.is_back_edge(from, id))
    };
    let exprs = &function.exprs;
    let keeps_phis_to_itself = |id: BlockId| {
        let Block { phis, terminator, .. } = &function[id];
        // Only a fixed source can decide the terminator, so the others are not worth the count below.
        if !phis.iter().flat_map(|phi| &phi.sources).any(|&(_, source)| exprs.as_const(source).is_some()) {
            return phis.is_empty();
        }
        let uses = uses.get_or_init(|| Uses::new(function));
        let mut left: FxHashMap<_, _> = phis.iter().map(|phi| (phi.dst, uses[phi.dst])).collect();
        let outgoing =
            cfg.successors(id).iter().flat_map(|&next| &function[next].phis).filter_map(|phi| phi.source(id));
        for expr in outgoing.chain(terminator.exprs().iter().copied()) {
            exprs.for_each_var(expr, &mut |var| left.get_mut(&var).into_iter().for_each(|count| *count -= 1));
        }
        left.values().all(|&count| count == 0)
    };
    function.block_ids().map(|id| is_candidate(id) && keeps_phis_to_itself(id)).collect()
}

/// Turns a terminator with only one possible target into a jump, and drops cases that go to the default.
fn fold(function: &mut Function, block: BlockId) -> bool {
    let terminator = &mut function.blocks[block.index()].terminator;
    let (only, dropped) = match terminator {
        Terminator::Branch { then, otherwise, .. } => ((then == otherwise).then_some(*then), false),
        Terminator::Switch { cases, default, .. } => {
            let count = cases.len();
            cases.retain(|(_, target)| target != default);
            (cases.is_empty().then_some(*default), cases.len() < count)
        }
        _ => return false,
    };
    let decided = only.or_else(|| terminator.target_for(function.exprs.as_const(terminator.exprs()[0])?));
    decided.inspect(|&target| *terminator = Terminator::Jump(target)).is_some() || dropped
}

/// Where the edge that leaves `from` for `first` goes after `through`, if that is decided. The phis there gain a
/// source for the new edge; those that it no longer reaches keep theirs for now.
fn pass_through(function: &mut Function, from: BlockId, first: BlockId, through: BlockId) -> Option<BlockId> {
    let Function { blocks, exprs, .. } = function;
    let skipped = &blocks[through.index()];
    let incoming = |var| skipped.phis.iter().find(|phi| phi.dst == var).and_then(|phi| phi.source(from));
    let operand = match (skipped.terminator.exprs().first(), &blocks[from.index()].terminator) {
        (None, _) => 0,
        (Some(asked), Terminator::Branch { condition, then, otherwise }) if asked == condition && then != otherwise => {
            (first == *then).into()
        }
        (Some(&asked), _) => evaluate(exprs, asked, &mut |leaf| match exprs[leaf] {
            Expr::Var(var) => exprs.as_const(incoming(var)?),
            _ => None,
        })?,
    };
    let target = skipped.terminator.target_for(operand)?;
    let mut sources = blocks[target.index()].phis.iter().map(|phi| phi.source(through)).collect::<Option<Vec<_>>>()?;
    if would_be_copied(exprs, &skipped.phis, from, &sources) {
        return None;
    }
    for (phi, place) in blocks[target.index()].phis.iter().zip(&mut sources) {
        let source = exprs.replace_vars(*place, &mut |var| incoming(var));
        if exprs.size(source) > READABLE_SIZE || phi.source(from).is_some_and(|existing| existing != source) {
            return None;
        }
        *place = source;
    }
    for (phi, source) in blocks[target.index()].phis.iter_mut().zip(sources) {
        if let Err(at) = phi.sources.binary_search_by_key(&from, |&(block, _)| block) {
            phi.sources.insert(at, (from, source));
        }
    }
    Some(target)
}

/// Appends to each block those that only it jumps to, and gives the reachable blocks that are left.
fn merge_chains(function: &mut Function, cfg: &Cfg) -> Vec<BlockId> {
    let has_one_way_in = |block: BlockId| {
        block != BlockId::ENTRY
            && cfg.predecessors(block).iter().filter(|&&from| cfg.is_reachable(from)).nth(1).is_none()
    };
    let mut heads = vec![None; function.blocks.len()];
    let mut merged = false;
    for &head in cfg.reverse_postorder() {
        if *heads[head.index()].get_or_insert(head) != head {
            continue;
        }
        while let Terminator::Jump(next) = function[head].terminator
            && has_one_way_in(next)
        {
            let (tail, block) = (std::mem::take(&mut function[next]), &mut function[head]);
            let origin = block.terminator_origin;
            block.stmts.extend(tail.phis.iter().map(|phi| Stmt::assign(phi.dst, phi.sources[0].1, origin)));
            block.stmts.extend(tail.stmts);
            (block.terminator, block.terminator_origin) = (tail.terminator, tail.terminator_origin);
            (heads[next.index()], merged) = (Some(head), true);
        }
    }
    if merged {
        let sources = function.blocks.iter_mut().flat_map(|block| &mut block.phis).flat_map(|phi| &mut phi.sources);
        sources.for_each(|(from, _)| *from = heads[from.index()].unwrap_or(*from));
    }
    function.block_ids().filter(|&block| heads[block.index()] == Some(block)).collect()
}
