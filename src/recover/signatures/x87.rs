//! The depth of the x87's stack, which tells how many `long double` results each function and each call has.
//!
//! The stack is empty at entry and at every call, so its depth anywhere is a constant, or the number of results of the
//! last call plus a constant. Joins, reads and returns relate these, and the least numbers that satisfy all are taken.

use super::floats::StackEffect;
use super::graph::{Step, SummaryGraph};
use super::solver::Solver;
use crate::ir::BlockId;
use crate::x86::Reg;

/// A complex result takes two registers.
const MAX_RESULTS: i32 = 2;

/// One of the unknowns, by its position, plus a constant. They are zero, the function's own count, and that of each call.
#[derive(Clone, Copy, PartialEq)]
struct Depth(usize, i32);

const EMPTY: Depth = Depth(0, 0);
const RETURNED: Depth = Depth(1, 0);
const FIRST_CALL: usize = 2;

/// The pairs of depths of which the first is at least the second.
fn inequalities(graph: &SummaryGraph) -> Vec<(Depth, Depth)> {
    let (mut found, mut entries) = (Vec::new(), vec![None; graph.cfg.reverse_postorder().len()]);
    let equate = |found: &mut Vec<_>, a, b| found.extend([(a, b), (b, a)].into_iter().filter(|_| a != b));
    entries[BlockId::ENTRY.index()] = Some(EMPTY);
    for &block in graph.cfg.reverse_postorder() {
        let mut depth = entries[block.index()].unwrap_or(EMPTY);
        for &step in graph.steps_of(block) {
            match step {
                Step::Run(run) => {
                    let StackEffect { needs, room, change } = graph.runs.get(run).x87;
                    found.push((depth, Depth(0, needs.into())));
                    found.push((Depth(0, Reg::X87_STACK.len() as i32 - i32::from(room)), depth));
                    depth.1 += i32::from(change);
                }
                Step::Call(site) if graph.sites[site as usize].returns => {
                    equate(&mut found, depth, EMPTY);
                    depth = Depth(FIRST_CALL + site as usize, 0);
                }
                Step::Call(_) | Step::Bitwise(_) | Step::Padding(_) => {}
            }
        }
        if graph.returns_from(block) {
            equate(&mut found, depth, RETURNED);
        }
        // A call that throws leaves nothing.
        for next in graph.cfg.successors(block).iter().filter(|next| !graph.landings.contains(next)) {
            equate(&mut found, depth, *entries[next.index()].get_or_insert(depth));
        }
    }
    found
}

impl Solver<'_> {
    pub(super) fn update_x87_results(&mut self, index: usize, wake: &mut Vec<usize>) {
        let node = &self.nodes[index];
        let Some(graph) = node.graph else { return };
        let of_calls = || node.callees.iter().map(|&callee| &self.nodes[callee]);
        if !graph.floats.uses_x87 && node.x87_results == 0 && of_calls().all(|callee| callee.x87_results == 0) {
            return;
        }
        let unknowns = || [node].into_iter().chain(of_calls());
        let mut counts: Vec<i32> = [0].into_iter().chain(unknowns().map(|node| node.x87_results.into())).collect();
        let is_fixed: Vec<_> = [true].into_iter().chain(unknowns().map(|node| node.declared.is_some())).collect();
        let inequalities = inequalities(graph);
        let lack = |counts: &[i32], (a, b): (Depth, Depth)| counts[b.0] + b.1 - counts[a.0] - a.1;
        for is_forward in [true, false].into_iter().cycle() {
            let before = counts.clone();
            for at in 0..inequalities.len() {
                let pair @ (Depth(raised, _), _) =
                    inequalities[if is_forward { at } else { inequalities.len() - 1 - at }];
                let wanted = counts[raised] + lack(&counts, pair).max(0);
                counts[raised] = if is_fixed[raised] || wanted > MAX_RESULTS { counts[raised] } else { wanted };
            }
            if counts == before {
                break;
            }
        }
        let node = &mut self.nodes[index];
        node.loses_x87_depth = inequalities.iter().any(|&pair| lack(&counts, pair) > 0);
        node.x87_results_of_calls = counts[FIRST_CALL..].iter().map(|&count| count as u8).collect();
        let changed: Vec<_> = [index].into_iter().chain(node.callees.iter().copied()).zip(&counts[1..]).collect();
        // Computed calls go to different functions.
        for (other, &count) in changed.into_iter().filter(|&(other, _)| other != 0) {
            let node = &mut self.nodes[other];
            if count as u8 > node.x87_results {
                node.return_on_x87(count as u8);
                wake.extend(node.callers.iter().copied().chain([other]));
            }
        }
    }

    /// A `long double` that is copied from a function's own arguments to those of a call is one on both sides.
    pub(super) fn update_extended_pairs(&mut self, index: usize, wake: &mut Vec<usize>) {
        let Some(graph) = self.nodes[index].graph else { return };
        for (position, site) in graph.sites.iter().enumerate() {
            let callee = self.nodes[index].callees[position];
            let (own, theirs) = (self.nodes[index].extended, self.nodes[callee].extended);
            let back = if site.is_tail { theirs } else { site.pairs.sources_of(theirs) };
            let is_shared = callee != 0
                && self.nodes[callee].listed.is_none()
                && !self.nodes[callee].is_variadic
                && site.vector_count.is_none();
            for (node, more) in [(index, back), (callee, if is_shared { site.extended_pairs(own) } else { 0 })] {
                if more & !self.nodes[node].extended != 0 {
                    self.nodes[node].extended |= more;
                    wake.extend(self.nodes[node].callers.iter().copied().chain([node]));
                }
            }
        }
    }
}
