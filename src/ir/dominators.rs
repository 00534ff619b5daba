//! The dominator tree, by Lengauer and Tarjan's algorithm with path compression: O(E log N) on every graph.

use super::BlockId;
use super::cfg::{BlockLists, Cfg};

const NONE: u32 = u32::MAX;

/// Which blocks lie on every path from the entry to which others.
#[derive(Clone, Debug)]
pub struct Dominators {
    parent: Vec<Option<BlockId>>,
    children: BlockLists,
    preorder: Vec<BlockId>,
    /// Each block's place in `preorder`, and the number of blocks that it dominates.
    span: Vec<(u32, u32)>,
}

impl Dominators {
    /// The dominator tree of a graph.
    pub fn new(cfg: &Cfg) -> Dominators {
        let blocks = cfg.block_count();
        let order = cfg.reverse_postorder();
        let parent = immediate_dominators(cfg);
        let edges = order.iter().filter_map(|&block| Some((parent[block.index()]?, block)));
        let children = BlockLists::group(blocks, edges.clone());
        let mut span = vec![(NONE, 0); blocks];
        order.iter().for_each(|block| span[block.index()] = (0, 1));
        edges.rev().for_each(|(parent, child)| span[parent.index()].1 += span[child.index()].1);
        let mut preorder = vec![BlockId::ENTRY; order.len()];
        for &block in order {
            let mut next = span[block.index()].0;
            preorder[next as usize] = block;
            next += 1;
            for child in children.of(block) {
                span[child.index()].0 = next;
                next += span[child.index()].1;
            }
        }
        Dominators { parent, children, preorder, span }
    }

    /// The nearest other block that dominates this one; `None` for the entry and for an unreachable block.
    #[inline]
    pub fn parent(&self, block: BlockId) -> Option<BlockId> {
        self.parent[block.index()]
    }

    /// The blocks that this one immediately dominates, in reverse postorder.
    pub fn children(&self, block: BlockId) -> &[BlockId] {
        self.children.of(block)
    }

    /// The reachable blocks, each directly before all those that it dominates.
    pub fn preorder(&self) -> &[BlockId] {
        &self.preorder
    }

    /// A reachable block's place in [`Dominators::preorder`].
    #[inline]
    pub fn place(&self, block: BlockId) -> usize {
        self.span[block.index()].0 as usize
    }

    /// Whether a path leads from the entry to the block.
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.span[block.index()].0 != NONE
    }

    /// Whether `below` is reachable, and only through `above`. A reachable block dominates itself.
    #[inline]
    pub fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        let (start, size) = self.span[above.index()];
        self.span[below.index()].0.wrapping_sub(start) < size
    }
}

/// Works on depth-first preorder numbers.
fn immediate_dominators(cfg: &Cfg) -> Vec<Option<BlockId>> {
    let count = cfg.preorder.len();
    let mut number = vec![NONE; cfg.block_count()];
    cfg.preorder.iter().zip(0..).for_each(|((block, _), at)| number[block.index()] = at);
    let mut forest = Forest {
        nodes: (0..count as u32)
            .map(|at| Node { ancestor: NONE, best: at, semi: at, bucket: NONE, next: NONE, idom: 0 })
            .collect(),
        path: Vec::new(),
    };
    for at in (1..count).rev() {
        let (block, parent) = cfg.preorder[at];
        let parent = number[parent.index()];
        let mut semi = parent;
        for from in cfg.predecessors(block).iter().map(|from| number[from.index()]).filter(|&from| from != NONE) {
            // An earlier block is not in the forest yet.
            let best = if from <= at as u32 { from } else { forest.best_above(from) };
            semi = semi.min(forest.nodes[best as usize].semi);
        }
        forest.nodes[at].semi = semi;
        if semi == parent {
            forest.nodes[at].idom = parent;
        } else {
            forest.nodes[at].next = std::mem::replace(&mut forest.nodes[semi as usize].bucket, at as u32);
        }
        forest.nodes[at].ancestor = parent;
        let mut waiting = std::mem::replace(&mut forest.nodes[parent as usize].bucket, NONE);
        while waiting != NONE {
            let best = forest.best_above(waiting);
            let lower = forest.nodes[best as usize].semi < forest.nodes[waiting as usize].semi;
            forest.nodes[waiting as usize].idom = if lower { best } else { parent };
            waiting = forest.nodes[waiting as usize].next;
        }
    }
    let mut parents = vec![None; cfg.block_count()];
    for at in 1..count {
        let Node { idom, semi, .. } = forest.nodes[at];
        if idom != semi {
            forest.nodes[at].idom = forest.nodes[idom as usize].idom;
        }
        parents[cfg.preorder[at].0.index()] = Some(cfg.preorder[forest.nodes[at].idom as usize].0);
    }
    parents
}

#[derive(Clone, Copy)]
struct Node {
    ancestor: u32,
    /// The node with the least semidominator between this one and `ancestor`.
    best: u32,
    semi: u32,
    /// The head of the list, linked by `next`, of the nodes that this one semidominates.
    bucket: u32,
    next: u32,
    idom: u32,
}

struct Forest {
    nodes: Vec<Node>,
    path: Vec<u32>,
}

impl Forest {
    fn best_above(&mut self, start: u32) -> u32 {
        let nodes = &mut self.nodes;
        let mut at = start;
        while nodes.get(nodes[at as usize].ancestor as usize).is_some_and(|above| above.ancestor != NONE) {
            self.path.push(at);
            at = nodes[at as usize].ancestor;
        }
        while let Some(at) = self.path.pop() {
            let above = nodes[nodes[at as usize].ancestor as usize];
            if nodes[above.best as usize].semi < nodes[nodes[at as usize].best as usize].semi {
                nodes[at as usize].best = above.best;
            }
            nodes[at as usize].ancestor = above.ancestor;
        }
        nodes[start as usize].best
    }
}
