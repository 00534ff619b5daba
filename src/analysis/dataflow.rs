//! An iterative fixed-point solver for any data-flow problem over a semilattice.
//!
//! With monotone transfer functions and no infinite descending chain, both strategies reach the greatest fixed point.
//! With distributive ones, such as those of [`Available`](super::Available) and [`Liveness`](super::Liveness), that is
//! the meet over all paths.

use std::collections::VecDeque;

use super::Cfg;
use crate::ir::BlockId;

/// The way in which facts travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the entry, along the edges.
    Forward,
    /// From the blocks without successors, against the edges.
    Backward,
}

/// The order in which blocks are visited. It changes the cost, never the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Visits a block again only when one of its inputs has changed.
    Worklist,
    /// Sweeps all blocks in reverse postorder (backward: postorder) until a sweep changes nothing. A bit-set problem
    /// takes at most d + 3 sweeps, d being the most back edges on a path without a cycle.
    RoundRobin,
}

/// A semilattice, and a transfer function for each block.
pub trait Problem {
    /// An element of the semilattice.
    type Fact: Clone + PartialEq;

    /// The way in which facts travel.
    const DIRECTION: Direction;

    /// The identity of [`Problem::meet`], from which every block starts.
    fn top(&self) -> Self::Fact;

    /// What holds on entering the function, or for a backward problem on leaving it.
    fn boundary(&self) -> Self::Fact;

    /// Lowers `fact` to what holds of both.
    fn meet(&self, fact: &mut Self::Fact, other: &Self::Fact);

    /// Carries `fact` across a block, in the problem's direction.
    fn transfer(&self, block: BlockId, fact: &mut Self::Fact);
}

/// The fixed point of a problem.
#[derive(Clone, Debug)]
pub struct Solution<Fact> {
    /// What holds at the start of each block.
    pub on_entry: Vec<Fact>,
    /// What holds at the end of each block.
    pub on_exit: Vec<Fact>,
    /// The sweeps made, the last one included. For a worklist, a sweep is the blocks that the one before it queued.
    pub sweeps: usize,
    /// How often a transfer function ran.
    pub visits: usize,
}

/// Solves a problem on a graph. No path reaches an unreachable block, so going forward it keeps [`Problem::top`] and
/// has no say in its successors.
pub fn solve<P: Problem>(problem: &P, cfg: &Cfg, strategy: Strategy) -> Solution<P::Fact> {
    let forward = P::DIRECTION == Direction::Forward;
    let mut order = cfg.reverse_postorder().to_vec();
    if !forward {
        order.reverse();
        order.extend((0..cfg.block_count()).rev().map(BlockId::new).filter(|&block| !cfg.is_reachable(block)));
    }
    let neighbours =
        |block, downstream| if forward == downstream { cfg.successors(block) } else { cfg.predecessors(block) };
    let (mut inputs, mut outputs) = (vec![problem.top(); cfg.block_count()], vec![problem.top(); cfg.block_count()]);
    let mut queued = vec![true; cfg.block_count()];
    let mut queue = VecDeque::from(order.clone());
    let (mut sweeps, mut visits) = (0, 0);
    while !queue.is_empty() {
        let mut changed = false;
        for _ in 0..queue.len() {
            let Some(block) = queue.pop_front() else { break };
            queued[block.index()] = false;
            let at_boundary = if forward { block == BlockId::ENTRY } else { cfg.successors(block).is_empty() };
            let mut fact = if at_boundary { problem.boundary() } else { problem.top() };
            neighbours(block, false).iter().for_each(|source| problem.meet(&mut fact, &outputs[source.index()]));
            inputs[block.index()].clone_from(&fact);
            problem.transfer(block, &mut fact);
            visits += 1;
            if fact != outputs[block.index()] {
                outputs[block.index()] = fact;
                changed = true;
                if strategy == Strategy::Worklist {
                    queue.extend(
                        neighbours(block, true)
                            .iter()
                            .filter(|next| !std::mem::replace(&mut queued[next.index()], true)),
                    );
                }
            }
        }
        sweeps += 1;
        if changed && strategy == Strategy::RoundRobin {
            queue.extend(&order);
        }
    }
    let (on_entry, on_exit) = if forward { (inputs, outputs) } else { (outputs, inputs) };
    Solution { on_entry, on_exit, sweeps, visits }
}
