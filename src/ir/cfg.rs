//! The control-flow graph of a function, and its depth-first orders.

use super::{BlockId, Function};

/// Lists of blocks, one for each block, in one allocation.
#[derive(Clone, Debug)]
pub(super) struct BlockLists {
    starts: Vec<u32>,
    items: Vec<BlockId>,
}

impl BlockLists {
    /// Groups `(owner, item)` pairs by owner, keeping their order.
    pub(super) fn group(
        blocks: usize,
        pairs: impl DoubleEndedIterator<Item = (BlockId, BlockId)> + Clone,
    ) -> BlockLists {
        let mut starts = vec![0; blocks + 1];
        pairs.clone().for_each(|(owner, _)| starts[owner.index()] += 1);
        (0..blocks).for_each(|index| starts[index + 1] += starts[index]);
        let mut items = vec![BlockId::ENTRY; starts[blocks] as usize];
        for (owner, item) in pairs.rev() {
            starts[owner.index()] -= 1;
            items[starts[owner.index()] as usize] = item;
        }
        BlockLists { starts, items }
    }

    #[inline]
    pub(super) fn of(&self, block: BlockId) -> &[BlockId] {
        &self.items[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }
}

/// The edges between blocks, without repeats.
#[derive(Clone, Debug)]
pub struct Cfg {
    successors: BlockLists,
    predecessors: BlockLists,
    reverse_postorder: Vec<BlockId>,
    rank: Vec<u32>,
    /// The reachable blocks in depth-first preorder, each with its parent in the search.
    pub(super) preorder: Vec<(BlockId, BlockId)>,
}

const UNREACHED: u32 = u32::MAX;

impl Cfg {
    /// The graph of a function.
    pub fn new(function: &Function) -> Cfg {
        Cfg::from_successors(function.blocks.len(), |block| function[block].terminator.successors())
    }

    /// The graph with this many blocks, at least one, that starts at [`BlockId::ENTRY`].
    pub fn from_successors<I: IntoIterator<Item = BlockId>>(
        blocks: usize,
        mut targets: impl FnMut(BlockId) -> I,
    ) -> Cfg {
        let mut edges = Vec::with_capacity(blocks * 2);
        let mut rank = vec![UNREACHED; blocks];
        for from in (0..blocks).map(BlockId::new) {
            for to in targets(from) {
                // Until the search, `rank` holds the last block seen with an edge to each.
                if std::mem::replace(&mut rank[to.index()], from.index() as u32) != from.index() as u32 {
                    edges.push((from, to));
                }
            }
        }
        rank.fill(UNREACHED);
        let mut cfg = Cfg {
            successors: BlockLists::group(blocks, edges.iter().copied()),
            predecessors: BlockLists::group(blocks, edges.iter().map(|&(from, to)| (to, from))),
            reverse_postorder: Vec::with_capacity(blocks),
            rank,
            preorder: Vec::with_capacity(blocks),
        };
        cfg.search();
        cfg
    }

    /// Takes the last successor first, so that the first one comes first in reverse postorder.
    fn search(&mut self) {
        let mut stack = vec![(BlockId::ENTRY, self.successors.of(BlockId::ENTRY).iter())];
        self.rank[0] = 0;
        self.preorder.push((BlockId::ENTRY, BlockId::ENTRY));
        while let Some((block, pending)) = stack.last_mut() {
            match pending.next_back() {
                Some(&next) if self.rank[next.index()] == UNREACHED => {
                    self.rank[next.index()] = 0;
                    self.preorder.push((next, *block));
                    stack.push((next, self.successors.of(next).iter()));
                }
                Some(_) => {}
                None => self.reverse_postorder.extend(stack.pop().map(|(block, _)| block)),
            }
        }
        self.reverse_postorder.reverse();
        self.reverse_postorder.iter().zip(0..).for_each(|(block, rank)| self.rank[block.index()] = rank);
    }

    /// The number of blocks, reachable or not.
    pub fn block_count(&self) -> usize {
        self.rank.len()
    }

    /// The blocks that this one goes to, in the terminator's order.
    #[inline]
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        self.successors.of(block)
    }

    /// The blocks that go to this one, reachable or not, in increasing order.
    #[inline]
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        self.predecessors.of(block)
    }

    /// The reachable blocks, each before its successors except along back edges.
    pub fn reverse_postorder(&self) -> &[BlockId] {
        &self.reverse_postorder
    }

    /// The block's place in reverse postorder, if it is reachable.
    #[inline]
    pub fn rank(&self, block: BlockId) -> Option<usize> {
        Some(self.rank[block.index()]).filter(|&rank| rank != UNREACHED).map(|rank| rank as usize)
    }

    /// Whether a path leads from the entry to the block.
    #[inline]
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rank[block.index()] != UNREACHED
    }

    /// Whether an edge from a reachable block goes to an ancestor in the depth-first search, or to itself.
    #[inline]
    pub fn is_back_edge(&self, from: BlockId, to: BlockId) -> bool {
        self.is_reachable(from) && self.rank[to.index()] <= self.rank[from.index()]
    }
}
