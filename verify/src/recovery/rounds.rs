//! Runs all blocks in reverse postorder, again and again, until the invariants of the loops are inductive.

use std::collections::BTreeMap;

use minidec::ir::BlockId;
use rustc_hash::FxHashMap;

use super::checker::{Checker, Round};
use super::gap::{Gap, Outcome};
use super::joins::{Edge, Invariant};
use super::lockstep::Position;
use super::terms::Epoch;

/// Each round but the last drops a candidate. A function that needs more than this many is not worth the time.
const MAX_ROUNDS: usize = 100;

struct Worklist {
    /// The blocks that have been reached and not yet run, by their rank, with the edges into them.
    pending: BTreeMap<Option<usize>, (BlockId, Vec<Edge>)>,
    /// The first edge into each block that has been run.
    entered: FxHashMap<BlockId, Edge>,
    /// The invariant of each block that an edge may come back to. It outlasts the round.
    invariants: FxHashMap<BlockId, Invariant>,
    is_stable: bool,
}

impl Checker<'_> {
    pub fn prove(&mut self) -> Outcome {
        let is_head =
            |&block: &BlockId| self.cfg.predecessors(block).iter().any(|&from| self.cfg.is_back_edge(from, block));
        let invariants = self.function.block_ids().filter(is_head).map(|head| (head, Invariant::default())).collect();
        let mut work =
            Worklist { pending: BTreeMap::new(), entered: FxHashMap::default(), invariants, is_stable: false };
        for _ in 0..MAX_ROUNDS {
            self.run_round(&mut work);
            if work.is_stable {
                self.round.gap.take().map_or(Ok(()), Err)?;
                self.check_frame()?;
                self.check_computed_exits()?;
                return self.check_bounds();
            }
        }
        Err(Gap::new(self.routine.address(), "the invariants of the loops do not settle"))
    }

    fn run_round(&mut self, work: &mut Worklist) {
        (self.round, self.address) = (Round::default(), self.routine.address());
        (work.entered, work.is_stable) = (FxHashMap::default(), true);
        self.check_header();
        let (state, position, epoch) = (self.entry_state(), Position::At(self.address), Epoch(BlockId::ENTRY, 0));
        let entry = Edge { state, position, epoch, sources: Vec::new(), condition: None };
        work.pending.insert(None, (BlockId::ENTRY, vec![entry]));
        while let Some((_, (block, edges))) = work.pending.pop_first() {
            self.block = block;
            if let Err(gap) = self.visit(work, &edges) {
                self.round.gap.get_or_insert(gap);
            }
        }
    }

    fn visit(&mut self, work: &mut Worklist, edges: &[Edge]) -> Outcome {
        let (block, function) = (self.block, self.function);
        let (first, phis, mut temporary) = (&edges[0], &function[block].phis, Invariant::default());
        work.entered.insert(block, first.clone());
        let is_join = edges.len() > 1 || work.invariants.contains_key(&block);
        let invariant = work.invariants.get_mut(&block).unwrap_or(&mut temporary);
        edges.iter().for_each(|edge| self.weaken(invariant, phis, first, edge));
        edges.iter().try_for_each(|edge| self.arrive(invariant, first, edge))?;
        let state = self.enter(invariant, phis, first);
        self.epoch = if is_join { Epoch(block, 0) } else { first.epoch };
        self.round.conditions.extend(first.condition.filter(|_| !is_join).map(|condition| (block, condition)));
        let (state, exits) = self.run_block(state, first.position)?;
        for (to, position, condition) in exits {
            let sources = function[to].phis.iter().filter_map(|phi| phi.source(block));
            let sources = sources.map(|source| self.expression(source, &mut Vec::new())).collect::<Outcome<_>>()?;
            let edge = Edge { state: state.clone(), position, epoch: self.epoch, sources, condition };
            match (work.entered.get(&to), work.invariants.get_mut(&to)) {
                (None, _) => work.pending.entry(self.cfg.rank(to)).or_insert((to, Vec::new())).1.push(edge),
                (Some(first), Some(invariant)) => {
                    let assumed = invariant.clone();
                    self.weaken(invariant, &function[to].phis, first, &edge);
                    work.is_stable &= *invariant == assumed;
                    self.arrive(invariant, first, &edge)?;
                }
                // A switch that leaves out cases has changed the order of the blocks.
                (Some(_), None) => {
                    work.invariants.insert(to, Invariant::default());
                    work.is_stable = false;
                }
            }
        }
        Ok(())
    }

    fn arrive(&mut self, invariant: &Invariant, first: &Edge, edge: &Edge) -> Outcome {
        if edge.position != first.position {
            return Err(Gap::new(edge.position.address(), "the function goes to a block that stands for other code"));
        }
        self.escape_through(invariant, edge)
    }
}
