//! From a graph in SSA to structured statements over reassignable locals.

mod conditions;
mod idle;
mod loops;
mod lower;
mod structure;
mod switch;
mod tidy;

use super::tree::{NodeId, Stmt, Tree};
use crate::analysis::Cfg;
use crate::ir::{BlockId, Function};

/// How a block ends.
#[derive(Clone, Debug)]
enum Exit {
    Jump(BlockId),
    Branch(NodeId, BlockId, BlockId),
    Switch(NodeId, Vec<(u64, BlockId)>, BlockId),
    /// A return, a trap or an unreachable point.
    Stop(NodeId),
}

impl Exit {
    fn successors(&self) -> impl Iterator<Item = BlockId> {
        let (cases, last): (&[_], _) = match self {
            Exit::Jump(target) => (&[], [Some(*target), None]),
            Exit::Branch(_, then, otherwise) => (&[], [Some(*then), Some(*otherwise)]),
            Exit::Switch(_, cases, default) => (cases, [Some(*default), None]),
            Exit::Stop(_) => (&[], [None, None]),
        };
        cases.iter().map(|&(_, target)| target).chain(last.into_iter().flatten())
    }

    fn map_successors(&mut self, mut replace: impl FnMut(BlockId) -> BlockId) {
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

    fn node(&self) -> Option<NodeId> {
        match *self {
            Exit::Jump(_) => None,
            Exit::Branch(node, ..) | Exit::Switch(node, ..) | Exit::Stop(node) => Some(node),
        }
    }
}

#[derive(Clone, Debug)]
struct Block {
    stmts: Vec<NodeId>,
    exit: Exit,
    /// The first block that does the same as this one: the same copies on the way to the same place.
    twin: BlockId,
}

/// The graph of the blocks that the entry reaches.
fn graph(blocks: &[Block], is_reachable: impl Fn(BlockId) -> bool) -> Cfg {
    Cfg::from_successors(blocks.len(), |block| {
        blocks[block.index()].exit.successors().take(if is_reachable(block) { usize::MAX } else { 0 })
    })
}

/// The number of edges to each block from those that the entry reaches, the entry's own included.
fn count_entries(blocks: &[Block]) -> Vec<u32> {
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

/// Leaves SSA and recovers the control structure.
pub fn statements(mut function: Function) -> (Tree, Vec<Stmt>) {
    crate::passes::prepare_for_c(&mut function);
    let (mut tree, mut blocks) = lower::lower(function);
    let entries = conditions::simplify(&mut tree, &mut blocks);
    let cfg = graph(&blocks, |block| entries[block.index()] > 0);
    let (stmts, labels) = structure::structure(&mut tree, &blocks, &cfg);
    let stmts = tidy::tidy(&mut tree, stmts, &labels);
    (tree, stmts)
}
