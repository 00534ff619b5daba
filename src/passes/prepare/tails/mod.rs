//! Undoes tail duplication and jump threading by tail merging: blocks that end alike and go on to the same places
//! share that end, with phis for what differs.
//!
//! Blocks are merged only where the result is a join that `if` and `else` can express: they are all the ways from their
//! common dominator to where they go. So what a compiler has cross-jumped is not made again.

mod plan;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) use self::plan::{Extent, Merger, negation};
use crate::analysis::Dominators;
use crate::ir::{BlockId, Function, Terminator};
use crate::passes::context::Context;

/// How many earlier branches to the same places one is tried against.
const MAX_CANDIDATES: usize = 4;
/// How often a group that does not merge is split along the dominator tree.
const MAX_SPLITS: u32 = 6;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    if function.blocks.len() < 3 {
        return 0;
    }
    let dominators = context.dominators.get_or_init(|| Dominators::new(cfg));
    let mut merger = Merger::new(function, cfg, &context.uses);
    let mut earlier = FxHashMap::<[BlockId; 2], SmallVec<[BlockId; 1]>>::default();
    for &id in cfg.reverse_postorder() {
        let Terminator::Branch { then, otherwise, .. } = function[id].terminator else { continue };
        let candidates = earlier.entry([then.min(otherwise), then.max(otherwise)]).or_default();
        if !candidates
            .iter()
            .rev()
            .take(MAX_CANDIDATES)
            .any(|&first| merger.merge(function, &[first, id], None, Extent::Best))
        {
            candidates.push(id);
        }
    }
    let mut returns = dominators.preorder().to_vec();
    returns.retain(|&id| matches!(function[id].terminator, Terminator::Return(_)));
    merge_group(function, &mut merger, dominators, &returns, None, MAX_SPLITS);
    for &join in cfg.reverse_postorder().iter().filter(|&&join| cfg.predecessors(join).len() > 1) {
        let mut entries: SmallVec<[_; 8]> = cfg.predecessors(join).into();
        // The ways into a loop and those round it are two groups.
        entries.sort_unstable_by_key(|&from| (dominators.dominates(join, from), dominators.place(from)));
        let (forward, back) = entries.split_at(entries.partition_point(|&from| !dominators.dominates(join, from)));
        // The first statements of a loop may have been copied to before it and to its end.
        if let ([_], [_]) = (forward, back)
            && entries.iter().all(|&from| {
                function[from].stmts.last().is_some_and(|stmt| {
                    stmt.has_effect() || stmt.as_assign().is_some_and(|it| function.exprs.has_load(it.1))
                })
            })
        {
            merger.merge(function, &entries, Some(join), Extent::Best);
        }
        merge_group(function, &mut merger, dominators, forward, Some(join), MAX_SPLITS);
        merge_group(function, &mut merger, dominators, back, Some(join), MAX_SPLITS);
    }
    merger.finish(function, &mut context.trace)
}

/// Merges the ways to a join or out of the function, which are in preorder of the dominator tree: all of them, or else
/// those below each child of their common dominator.
fn merge_group(
    function: &mut Function,
    merger: &mut Merger,
    dominators: &Dominators,
    group: &[BlockId],
    join: Option<BlockId>,
    splits: u32,
) {
    let &[first, .., last] = group else { return };
    if merger.merge(function, group, join, Extent::Best) || splits == 0 || group.len() == 2 {
        return;
    }
    let mut above = std::iter::successors(Some(first), |&block| dominators.parent(block));
    let children = above.find(|&block| dominators.dominates(block, last)).map_or(&[][..], |it| dominators.children(it));
    let child = |block: BlockId| children.partition_point(|&child| dominators.place(child) <= dominators.place(block));
    for part in group.chunk_by(|&a, &b| child(a) == child(b)) {
        merge_group(function, merger, dominators, part, join, splits - 1);
    }
}
