//! Infers what functions take, give and change, for a set of functions together.
//!
//! 1. Bottom-up: the registers that each function changes, and those that it is certain to read.
//! 2. Bottom-up: the results that each one offers, going by what it leaves in the result registers.
//! 3. Top-down: the argument registers that all its callers supply.
//! 4. The arguments of calls to unknown code: every register that could hold one.
//! 5. Both ways, until nothing grows: the parameters, and the results that callers read. An argument that may be spare
//!    makes a parameter, but not a second result.

use std::sync::Arc;

use hashbrown::HashSet;
use rustc_hash::FxBuildHasher;

use super::graph::SummaryGraph;
use super::signature::Summary;
use super::solver::{Round, Solver};
use crate::recover::image::Image;

/// The summaries of the first `wanted` of the functions. `is_whole` says that they are all of the file's.
pub(super) fn solve(
    image: &Image,
    functions: &[(u64, Option<&SummaryGraph>)],
    wanted: usize,
    is_whole: bool,
) -> Vec<Summary> {
    let mut solver = Solver::new(image, functions, is_whole);
    solver.settle(Solver::update_x87_results);
    solver.settle(Solver::update_extended_pairs);
    solver.follow_environment();
    solver.pass_on_stack_arguments();
    solver.settle(Solver::update_clobbers);
    solver.settle(|solver, node, wake| solver.update_reads(node, Round::Certain, wake));
    solver.learn_from_calls();
    solver.offer_and_supply();
    solver.nodes.iter_mut().for_each(|node| node.live_out = Vec::new());
    solver.settle(|solver, node, wake| solver.update_reads(node, Round::Results, wake));
    solver.pass_arguments();
    solver.settle(|solver, node, wake| solver.update_reads(node, Round::Spare, wake));
    solver.find_keepers();
    let signatures: Vec<_> = solver.nodes.iter().map(|node| Arc::new(solver.signature(node))).collect();
    if is_whole {
        solver.compare_array_members(image, &signatures);
    }
    solver.limit_stack_alignment();
    // Each call to unknown code has a signature of its own, and most of those are alike.
    let mut shared = HashSet::with_hasher(FxBuildHasher);
    let summary = |node| {
        let mut summary = solver.summary(node, &signatures);
        for call in summary.calls.iter_mut().filter(|call| Arc::strong_count(&call.signature) == 1) {
            call.signature = shared.get_or_insert(call.signature.clone()).clone();
        }
        summary
    };
    (1..=wanted).map(summary).collect()
}
