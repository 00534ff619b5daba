//! Moves edges of the graph together with the sources that they give to phis.

use smallvec::SmallVec;

use crate::ir::{BlockId, ExprId, Function, Terminator};

/// What an edge gives to each phi of its target.
pub(super) type Sources = SmallVec<[ExprId; 4]>;

pub(super) fn sources(function: &Function, from: BlockId, to: BlockId) -> Sources {
    function[to].phis.iter().map(|phi| phi.source(from).expect("a phi has a source for each edge")).collect()
}

pub(super) fn set_sources(function: &mut Function, from: BlockId, to: BlockId, values: &[ExprId]) {
    for (phi, &value) in function[to].phis.iter_mut().zip(values) {
        match phi.sources.binary_search_by_key(&from, |source| source.0) {
            Ok(at) => phi.sources[at].1 = value,
            Err(at) => phi.sources.insert(at, (from, value)),
        }
    }
}

pub(super) fn drop_sources(function: &mut Function, from: BlockId, to: BlockId) {
    function[to].phis.iter_mut().for_each(|phi| phi.sources.retain(|source| source.0 != from));
}

/// A new empty block that goes to a target with these values.
pub(super) fn add_forwarder(function: &mut Function, to: BlockId, values: &[ExprId], origin: u64) -> BlockId {
    let block = function.add_block();
    (function[block].terminator, function[block].terminator_origin) = (Terminator::Jump(to), origin);
    set_sources(function, block, to, values);
    block
}

/// Makes an edge go to another block with these values. It gets a block of its own if one there has other values.
pub(super) fn redirect(function: &mut Function, (from, old): (BlockId, BlockId), new: BlockId, values: &[ExprId]) {
    let is_taken = function[from].terminator.successors().any(|target| target == new)
        && sources(function, from, new)[..] != *values;
    let target = if is_taken {
        add_forwarder(function, new, values, function[from].terminator_origin)
    } else {
        set_sources(function, from, new, values);
        new
    };
    drop_sources(function, from, old);
    function[from].terminator.map_successors(|next| if next == old { target } else { next });
}
