//! Short-circuit recovery, before the graph is structured: empty blocks go, and chains of branches become `&&` and
//! `||`.

use super::graph::{Block, Exit, count_entries, reachable_cfg};
use crate::analysis::UnionFind;
use crate::c::tree::{Kind, NodeId, Tree};
use crate::ir::{BinaryOp, BlockId};

/// The most nodes in one merged condition, which also bounds its depth.
const MAX_CONDITION: usize = 96;

/// Gives the number of edges to each block afterwards.
pub fn simplify(tree: &mut Tree, blocks: &mut [Block]) -> Vec<u32> {
    skip_empty_blocks(blocks);
    let mut entries = count_entries(blocks);
    let cfg = reachable_cfg(blocks, |block| entries[block.index()] > 0);
    for &block in cfg.reverse_postorder() {
        while entries[block.index()] > 0 && absorb_successor(blocks, &mut entries, block) {}
    }
    for &block in cfg.reverse_postorder().iter().rev() {
        while entries[block.index()] > 0 && merge_branch(tree, blocks, &mut entries, block) {}
    }
    for block in blocks.iter_mut() {
        if let Exit::Branch(condition, then, otherwise) = block.exit
            && then == otherwise
        {
            let has_effect = tree.count(condition, Kind::has_effect) > 0;
            block.stmts.extend(has_effect.then_some(condition));
            block.exit = Exit::Jump(then);
        }
    }
    count_entries(blocks)
}

fn skip_empty_blocks(blocks: &mut [Block]) {
    // Each chain of empty blocks is a set, for which its end stands. An empty endless loop ends at one of its own
    // blocks.
    let mut ends = UnionFind::new(blocks.len());
    for (index, block) in blocks.iter().enumerate() {
        if let (true, &Exit::Jump(target)) = (block.stmts.is_empty(), &block.exit) {
            ends.union(target, BlockId::new(index));
        }
    }
    for index in 0..blocks.len() {
        let mut exit = std::mem::replace(&mut blocks[index].exit, Exit::Jump(BlockId::ENTRY));
        exit.map_successors(|target| ends.find(target));
        if let Exit::Switch(_, _, default) = exit {
            let is_default = |target: BlockId| blocks[target.index()].canonical == blocks[default.index()].canonical;
            exit.map_successors(|target| if is_default(target) { default } else { target });
        }
        blocks[index].exit = exit;
    }
}

/// Appends the block that only this one jumps to.
fn absorb_successor(blocks: &mut [Block], entries: &mut [u32], block: BlockId) -> bool {
    let Exit::Jump(next) = blocks[block.index()].exit else { return false };
    if entries[next.index()] != 1 {
        return false;
    }
    entries[next.index()] = 0;
    let (stmts, exit) = (std::mem::take(&mut blocks[next.index()].stmts), blocks[next.index()].exit.clone());
    blocks[block.index()].stmts.extend(stmts);
    blocks[block.index()].exit = exit;
    true
}

/// Merges a branch with a second one that only it reaches, and with which it shares a target.
fn merge_branch(tree: &mut Tree, blocks: &mut [Block], entries: &mut [u32], block: BlockId) -> bool {
    let Exit::Branch(first, then, otherwise) = blocks[block.index()].exit else { return false };
    for (inner, shared) in [(then, otherwise), (otherwise, then)] {
        let Exit::Branch(second, inner_then, inner_otherwise) = blocks[inner.index()].exit else { continue };
        let is_shared = |target: BlockId| blocks[target.index()].canonical == blocks[shared.index()].canonical;
        if entries[inner.index()] != 1
            || !is_shared(inner_then) && !is_shared(inner_otherwise)
            || tree.size(first) + tree.size(second) > MAX_CONDITION
            || !embed(tree, &blocks[inner.index()].stmts, second)
        {
            continue;
        }
        let (deep, spare) =
            if is_shared(inner_otherwise) { (inner_then, inner_otherwise) } else { (inner_otherwise, inner_then) };
        let first = if inner == then { first } else { tree.negation(first) };
        let second = if deep == inner_then { second } else { tree.negation(second) };
        let both = tree.push_like(Kind::Binary(BinaryOp::And, first, second), second);
        blocks[block.index()].exit = Exit::Branch(both, deep, shared);
        entries[inner.index()] = 0;
        entries[spare.index()] -= 1;
        return true;
    }
    false
}

/// Makes `stmts` a part of the condition that follows them, as in `(next = node->next) != 0`, if that can be done.
pub fn embed(tree: &mut Tree, stmts: &[NodeId], condition: NodeId) -> bool {
    let &[only] = stmts else { return stmts.is_empty() };
    let Kind::Assign(local, value) = tree[only] else { return false };
    let place = tree.place_for(value, local, condition);
    place.inspect(|&place| tree.replace(place, tree[only])).is_some()
}
