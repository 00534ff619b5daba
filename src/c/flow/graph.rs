//! The control-flow graph between SSA destruction and structuring, whose blocks hold nodes of the tree.

use crate::analysis::Cfg;
use crate::c::tree::NodeId;
use crate::ir::BlockId;

/// How a block ends.
#[derive(Clone, Debug)]
pub enum Exit {
    Jump(BlockId),
    Branch(NodeId, BlockId, BlockId),
    Switch(NodeId, Vec<(u64, BlockId)>, BlockId),
    /// A return, a trap or an unreachable point.
    Stop(NodeId),
}

impl Exit {
    pub fn successors(&self) -> impl Iterator<Item = BlockId> {
        let (cases, last): (&[_], _) = match self {
            Exit::Jump(target) => (&[], [Some(*target), None]),
            Exit::Branch(_, then, otherwise) => (&[], [Some(*then), Some(*otherwise)]),
            Exit::Switch(_, cases, default) => (cases, [Some(*default), None]),
            Exit::Stop(_) => (&[], [None, None]),
        };
        cases.iter().map(|&(_, target)| target).chain(last.into_iter().flatten())
    }

    pub fn map_successors(&mut self, mut replace: impl FnMut(BlockId) -> BlockId) {
        let update = |target: &mut BlockId| *target = replace(*target);
        match self {
            Exit::Jump(target) => [target].into_iter().for_each(update),
            Exit::Branch(_, then, otherwise) => [then, otherwise].into_iter().for_each(update),
            Exit::Switch(_, cases, default) => {
                cases.iter_mut().map(|(_, target)| target).chain([default]).for_each(update);
            }
            Exit::Stop(_) => {}
        }
    }

    pub fn node(&self) -> Option<NodeId> {
        match *self {
            Exit::Jump(_) => None,
            Exit::Branch(node, ..) | Exit::Switch(node, ..) | Exit::Stop(node) => Some(node),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Block {
    pub stmts: Vec<NodeId>,
    pub exit: Exit,
    /// The first block that does the same as this one: the same copies on the way to the same place.
    pub canonical: BlockId,
}

/// The graph of the blocks that the entry reaches.
pub fn reachable_cfg(blocks: &[Block], is_reachable: impl Fn(BlockId) -> bool) -> Cfg {
    Cfg::from_successors(blocks.len(), |block| {
        blocks[block.index()].exit.successors().take(if is_reachable(block) { usize::MAX } else { 0 })
    })
}

/// The number of edges to each block from those that the entry reaches, the entry's own included.
pub fn count_entries(blocks: &[Block]) -> Vec<u32> {
    let mut entries = vec![0; blocks.len()];
    let mut pending = vec![BlockId::ENTRY];
    while let Some(block) = pending.pop() {
        entries[block.index()] += 1;
        if entries[block.index()] == 1 {
            pending.extend(blocks[block.index()].exit.successors());
        }
    }
    entries
}
