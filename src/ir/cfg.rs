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
        let mut sizes = vec![0; blocks + 1];
        pairs.clone().for_each(|(owner, _)| sizes[owner.index()] += 1);
        let mut lists = BlockLists::with_sizes(sizes);
        pairs.rev().for_each(|(owner, item)| lists.push_front(owner, item));
        lists
    }

    /// Empty lists with room for so many items each. One more size, a zero, ends them.
    fn with_sizes(mut sizes: Vec<u32>) -> BlockLists {
        let mut total = 0;
        for size in &mut sizes {
            total += *size;
            *size = total;
        }
        BlockLists { starts: sizes, items: vec![BlockId::ENTRY; total as usize] }
    }

    #[inline]
    fn push_front(&mut self, owner: BlockId, item: BlockId) {
        self.starts[owner.index()] -= 1;
        self.items[self.starts[owner.index()] as usize] = item;
    }

    /// For each block, the owners of the lists that hold it, given their numbers.
    fn transposed(&self, sizes: Vec<u32>) -> BlockLists {
        let mut lists = BlockLists::with_sizes(sizes);
        for owner in (0..self.starts.len() - 1).rev().map(BlockId::new) {
            self.of(owner).iter().for_each(|&item| lists.push_front(item, owner));
        }
        lists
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
        let (mut starts, mut items) = (Vec::with_capacity(blocks + 1), Vec::with_capacity(blocks * 2));
        // Until the search, `rank` holds the last block seen with an edge to each.
        let (mut rank, mut entries) = (vec![UNREACHED; blocks], vec![0; blocks + 1]);
        for from in 0..blocks as u32 {
            starts.push(items.len() as u32);
            targets(BlockId::new(from as usize)).into_iter().for_each(|to| {
                if std::mem::replace(&mut rank[to.index()], from) != from {
                    entries[to.index()] += 1;
                    items.push(to);
                }
            });
        }
        starts.push(items.len() as u32);
        rank.fill(UNREACHED);
        let successors = BlockLists { starts, items };
        let predecessors = successors.transposed(entries);
        let mut cfg = Cfg { successors, predecessors, reverse_postorder: Vec::new(), rank, preorder: Vec::new() };
        cfg.search();
        cfg
    }

    /// Takes the last successor first, so that the first one comes first in reverse postorder.
    fn search(&mut self) {
        let (BlockLists { starts, items }, rank) = (&self.successors, &mut self.rank[..]);
        let (mut preorder, mut postorder) = (Vec::with_capacity(rank.len()), Vec::with_capacity(rank.len()));
        // Each block on the path, with the end of its edges that are still to be taken.
        let (mut path, mut block, mut end) = (Vec::with_capacity(rank.len()), BlockId::ENTRY, starts[1]);
        rank[0] = 0;
        preorder.push((block, block));
        loop {
            if end == starts[block.index()] {
                postorder.push(block);
                let Some(above) = path.pop() else { break };
                (block, end) = above;
                continue;
            }
            end -= 1;
            let next = items[end as usize];
            if std::mem::replace(&mut rank[next.index()], 0) == UNREACHED {
                preorder.push((next, block));
                path.push((block, end));
                (block, end) = (next, starts[next.index() + 1]);
            }
        }
        postorder.reverse();
        postorder.iter().zip(0..).for_each(|(block, place)| rank[block.index()] = place);
        (self.preorder, self.reverse_postorder) = (preorder, postorder);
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
