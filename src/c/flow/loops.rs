//! The natural loops of a graph, as a loop nesting forest.

use crate::analysis::{Cfg, Dominators, UnionFind};
use crate::ir::BlockId;

/// A loop is named by its header. A cycle with two entries is not a loop.
pub struct Loops {
    innermost: Vec<Option<BlockId>>,
    /// For a header, the loop around its own.
    parent: Vec<Option<BlockId>>,
    /// For a header, its place in a preorder of the loop tree, and the number of loops in its subtree.
    span: Vec<(u32, u32)>,
    members: Vec<Vec<BlockId>>,
    /// For a header, the loops directly inside its own.
    children: Vec<Vec<BlockId>>,
}

impl Loops {
    pub fn new(cfg: &Cfg, dominators: &Dominators) -> Loops {
        let count = cfg.block_count();
        let (mut innermost, mut parent) = (vec![None; count], vec![None; count]);
        let (mut span, mut members) = (vec![(0, 1); count], vec![Vec::new(); count]);
        let mut children = vec![Vec::new(); count];
        // Each block's outermost loop so far, so that a search steps over an inner loop at once.
        let mut outermost = UnionFind::new(count);
        let mut pending = Vec::<BlockId>::new();
        for &header in cfg.reverse_postorder().iter().rev() {
            pending.extend(cfg.predecessors(header).iter().filter(|&&from| dominators.dominates(header, from)));
            if !pending.is_empty() {
                innermost[header.index()] = Some(header);
                members[header.index()].push(header);
            }
            while let Some(block) = pending.pop() {
                let block = outermost.find(block);
                if block == header {
                    continue;
                }
                outermost.union(header, block);
                if innermost[block.index()].is_some() {
                    parent[block.index()] = Some(header);
                    children[header.index()].push(block);
                    span[header.index()].1 += span[block.index()].1;
                } else {
                    innermost[block.index()] = Some(header);
                    members[header.index()].push(block);
                }
                pending.extend(cfg.predecessors(block));
            }
        }
        let (mut next_child, mut next_root) = (vec![0; count], 0);
        for &header in cfg.reverse_postorder().iter().filter(|&&block| innermost[block.index()] == Some(block)) {
            let next = parent[header.index()].map_or(&mut next_root, |parent| &mut next_child[parent.index()]);
            span[header.index()].0 = *next;
            *next += span[header.index()].1;
            next_child[header.index()] = span[header.index()].0 + 1;
        }
        Loops { innermost, parent, span, members, children }
    }

    pub fn innermost(&self, block: BlockId) -> Option<BlockId> {
        self.innermost[block.index()]
    }

    pub fn is_header(&self, block: BlockId) -> bool {
        self.innermost(block) == Some(block)
    }

    pub fn parent(&self, header: BlockId) -> Option<BlockId> {
        self.parent[header.index()]
    }

    pub fn has_inner_loop(&self, header: BlockId) -> bool {
        self.span[header.index()].1 > 1
    }

    pub fn contains(&self, header: BlockId, block: BlockId) -> bool {
        let (start, size) = self.span[header.index()];
        self.innermost(block).is_some_and(|inner| self.span[inner.index()].0.wrapping_sub(start) < size)
    }

    /// All the blocks of a loop.
    pub fn body(&self, header: BlockId) -> Vec<BlockId> {
        let (mut body, mut pending) = (Vec::new(), vec![header]);
        while let Some(header) = pending.pop() {
            body.extend(self.members(header));
            pending.extend(&self.children[header.index()]);
        }
        body
    }

    /// The blocks of a loop that are in none of its inner loops.
    pub fn members(&self, header: BlockId) -> &[BlockId] {
        &self.members[header.index()]
    }
}
