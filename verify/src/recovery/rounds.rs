//! Runs all blocks in reverse postorder, again and again, until the invariants of the loops are inductive.

use minidec::ir::BlockId;
use rustc_hash::FxHashMap;

use super::checker::{Checker, Round};
use super::gap::{Gap, Outcome};
use super::joins::{Edge, Invariant};
use super::lockstep::Position;
use super::terms::Epoch;

/// Each round but the last drops a candidate. A function that needs more than this many is not worth the time.
const MAX_ROUNDS: usize = 100;

/// The edges that lead to each block, and the invariant of each loop's head, which outlasts a round.
struct Worklist {
    edges: Vec<Vec<Edge>>,
    invariants: FxHashMap<BlockId, Invariant>,
    is_stable: bool,
}

impl Checker<'_> {
    pub fn prove(&mut self) -> Outcome {
        let mut work = Worklist { edges: Vec::new(), invariants: FxHashMap::default(), is_stable: false };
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
        (work.edges, work.is_stable) = (vec![Vec::new(); self.function.blocks.len()], true);
        self.check_header();
        let (state, position, epoch) = (self.entry_state(), Position::At(self.address), Epoch(BlockId::ENTRY, 0));
        work.edges[0].push(Edge { state, position, epoch, sources: Vec::new(), condition: None });
        for block in self.cfg.reverse_postorder().to_vec() {
            self.block = block;
            if let Err(gap) = self.visit(work) {
                self.round.gap.get_or_insert(gap);
            }
        }
    }

    fn visit(&mut self, work: &mut Worklist) -> Outcome {
        let (block, function) = (self.block, self.function);
        let (edges, phis) = (std::mem::take(&mut work.edges[block.index()]), &function[block].phis);
        let Some(first) = edges.first() else { return Ok(()) };
        let mut invariant = work.invariants.get(&block).cloned().unwrap_or_default();
        edges.iter().for_each(|edge| self.weaken(&mut invariant, phis, first, edge));
        edges.iter().try_for_each(|edge| self.arrive(&invariant, first, edge))?;
        let state = self.enter(&invariant, phis, first);
        let is_head = self.cfg.predecessors(block).iter().any(|&from| self.cfg.is_back_edge(from, block));
        let is_join = is_head || edges.len() > 1;
        self.epoch = if is_join { Epoch(block, 0) } else { first.epoch };
        self.round.conditions.extend(first.condition.filter(|_| !is_join).map(|condition| (block, condition)));
        if is_head {
            work.edges[block.index()].push(first.clone());
            work.invariants.insert(block, invariant);
        }
        let (state, exits) = self.run_block(state, first.position)?;
        for (to, position, condition) in exits {
            let sources = function[to].phis.iter().filter_map(|phi| phi.source(block));
            let sources = sources.map(|source| self.expression(source, &mut Vec::new())).collect::<Outcome<_>>()?;
            let edge = Edge { state: state.clone(), position, epoch: self.epoch, sources, condition };
            if self.cfg.is_back_edge(block, to) {
                self.close_loop(work, to, &edge)?;
            } else {
                work.edges[to.index()].push(edge);
            }
        }
        Ok(())
    }

    fn close_loop(&mut self, work: &mut Worklist, head: BlockId, edge: &Edge) -> Outcome {
        let (Some(first), Some(invariant)) = (work.edges[head.index()].first(), work.invariants.get_mut(&head)) else {
            return Err(self.gap("a loop is entered only by its back edge"));
        };
        let assumed = invariant.clone();
        self.weaken(invariant, &self.function[head].phis, first, edge);
        work.is_stable &= *invariant == assumed;
        self.arrive(invariant, first, edge)
    }

    fn arrive(&mut self, invariant: &Invariant, first: &Edge, edge: &Edge) -> Outcome {
        let (Position::At(address) | Position::Repeating(address) | Position::Leaving(address, _)) = edge.position;
        if edge.position != first.position {
            return Err(Gap::new(address, "the function goes to a block that stands for other code"));
        }
        self.escape_through(invariant, edge)
    }
}
