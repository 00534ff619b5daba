//! Unreachable code elimination, for the passes that redirect edges.

use crate::analysis::Cfg;
use crate::ir::{BlockId, Function};

/// Leaves each phi with the sources of the edges that can still be taken, and gives the new graph.
pub(super) fn drop_stale_sources(function: &mut Function) -> Cfg {
    let cfg = Cfg::new(function);
    for id in function.block_ids() {
        let is_live = |from: &BlockId| cfg.is_reachable(*from) && cfg.predecessors(id).binary_search(from).is_ok();
        let phis = &mut function[id].phis;
        if phis.first().is_some_and(|phi| !phi.sources.iter().all(|(from, _)| is_live(from))) {
            phis.iter_mut().for_each(|phi| phi.sources.retain(|(from, _)| is_live(from)));
        }
    }
    cfg
}

/// Deletes the blocks that the entry does not reach, and gives the ids that the others had.
pub(super) fn remove_unreachable_blocks(function: &mut Function) -> Vec<BlockId> {
    let cfg = drop_stale_sources(function);
    let kept: Vec<_> = function.block_ids().filter(|&block| cfg.is_reachable(block)).collect();
    function.reorder_blocks(&kept);
    kept
}
