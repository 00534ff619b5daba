//! Undoes jump threading: an edge that skips a test because its outcome is known goes through that test again.
//!
//! Such an edge enters the middle of an `if`, or a case of a switch, and would need a `goto`. In a state machine the
//! outcome is known because the state has just been set, so the edge gives the switch that state.

use std::cell::LazyCell;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::analysis::{Cfg, Dominators, Liveness, Ranges, Strategy, solve};
use crate::ir::{BlockId, ExprId, Function, Phi, StmtKind, Terminator, VarId};
use crate::passes::context::Context;
use crate::passes::edges::{self, Sources};
use crate::passes::unreachable::remove_unreachable_blocks;

/// The most edges into an arm of a branch that are tried, and the most phis of a test.
const MAX_ENTRIES: usize = 8;
const MAX_PHIS: usize = 48;
/// How many dominators of an edge are searched for the store of a state.
const MAX_SEARCHED: usize = 3;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let is_join = |block: BlockId| cfg.predecessors(block).len() > 1;
    let is_test = |&id: &BlockId| {
        let block = &function[id];
        block.stmts.is_empty()
            && block.phis.len() <= MAX_PHIS
            && matches!(block.terminator, Terminator::Branch { .. } | Terminator::Switch { .. })
            && !function.exprs.may_fault(block.terminator.exprs()[0])
            && (is_join(id) || cfg.successors(id).iter().all(|&next| is_join(next)))
            && id != BlockId::ENTRY
    };
    let tests: Vec<_> = cfg.reverse_postorder().iter().copied().filter(is_test).collect();
    if tests.is_empty() {
        return 0;
    }
    // The analyses speak of the function as it is now, so each block takes part in one change.
    let (dominators, mut ranges) = (context.dominators.get_or_init(|| Dominators::new(cfg)), Ranges::on(function, cfg));
    let mut found = Vec::new();
    for test in tests {
        let is_switch = matches!(function[test].terminator, Terminator::Switch { .. });
        let is_header = cfg.predecessors(test).iter().any(|&from| dominators.dominates(test, from));
        let above = dominators.parent(test).unwrap_or(test);
        for &arm in cfg.successors(test).iter().filter(|&&arm| arm != test && !dominators.dominates(arm, test)) {
            let is_skipping = |&from: &BlockId| match dominators.dominates(test, from) {
                true => is_header && from != test && !(is_switch && falls_into(cfg, dominators, test, from, arm)),
                false => !is_header && dominators.dominates(above, from) && !dominators.dominates(arm, from),
            };
            let entries = cfg.predecessors(arm).iter().copied().filter(is_skipping);
            for from in entries.take(if is_switch { usize::MAX } else { MAX_ENTRIES }) {
                let values = reroute(function, (cfg, dominators), &mut ranges, test, (from, arm));
                found.extend(values.map(|(values, joined)| (from, arm, test, values, joined)));
            }
        }
    }
    let live = LazyCell::new(|| solve(&Liveness::new(function), cfg, Strategy::Worklist).on_entry);
    found.retain(|(_, arm, test, values, _)| {
        let mut changed =
            function[*test].phis.iter().zip(values).filter(|(phi, value)| function.exprs.var(phi.dst) != **value);
        !dominators.dominates(*test, *arm) || changed.all(|(phi, _)| !live[arm.index()].contains(phi.dst.index()))
    });
    let (mut roles, mut widened, mut rerouted) = (vec![None; function.blocks.len()], FxHashSet::default(), 0);
    for (from, arm, test, values, joined) in found {
        // New phis change what any other edge has to give to the test.
        let (parts, owner) = ([from, test, arm], if joined.is_empty() { test } else { BlockId::ENTRY });
        if parts.iter().all(|block| roles[block.index()].is_none_or(|own| own == test && joined.is_empty())) {
            parts.iter().for_each(|block| roles[block.index()] = Some(owner));
            widened.extend((!joined.is_empty()).then_some(test));
            joined.iter().for_each(|&var| add_phi(function, cfg, test, var));
            edges::redirect(function, (from, arm), test, &values);
            rerouted += 1;
        }
    }
    if rerouted > 0 {
        // A test with new phis is no cut point.
        let added = BlockId::new(function.blocks.len());
        let start = |old: BlockId| if widened.contains(&old) { added } else { old };
        context.trace.block_starts = remove_unreachable_blocks(function).into_iter().map(start).collect();
    }
    rerouted
}

/// Makes a test, and what it gives to its successors, read a variable through a new phi.
fn add_phi(function: &mut Function, cfg: &Cfg, test: BlockId, var: VarId) {
    let Function { blocks, exprs, .. } = function;
    let (old, dst) = (exprs.var(var), exprs.new_version(var, exprs.var_width(var)));
    let mut sources: SmallVec<_> = cfg.predecessors(test).iter().map(|&from| (from, old)).collect();
    sources.sort_unstable();
    blocks[test.index()].phis.push(Phi { dst, sources });
    let new = exprs.var(dst);
    let mut rename = |id| exprs.replace_vars(id, &mut |other| (other == var).then_some(new));
    blocks[test.index()].terminator.map_exprs(&mut rename);
    for &next in cfg.successors(test) {
        let sources = blocks[next.index()].phis.iter_mut().flat_map(|phi| &mut phi.sources);
        sources.filter(|source| source.0 == test).for_each(|source| source.1 = rename(source.1));
    }
}

/// Whether an edge is the one way from another case into this one, which C writes by putting it next.
fn falls_into(cfg: &Cfg, dominators: &Dominators, switch: BlockId, from: BlockId, case: BlockId) -> bool {
    let is_other = |other: &&BlockId| **other != switch && !dominators.dominates(case, **other);
    let mut others = cfg.predecessors(case).iter().filter(is_other);
    dominators.dominates(case, from) || others.nth(1).is_none() && !cfg.is_back_edge(from, case)
}

/// The values for the phis of a test with which an edge could go through it, to where it goes now. The last are for
/// new phis, of these variables.
fn reroute(
    function: &mut Function,
    (cfg, dominators): (&Cfg, &Dominators),
    ranges: &mut Ranges,
    test: BlockId,
    (from, arm): (BlockId, BlockId),
) -> Option<(Sources, Vec<VarId>)> {
    let mut phis: Sources = function[test].phis.iter().map(|phi| function.exprs.var(phi.dst)).collect();
    let pairs: Vec<_> =
        edges::sources(function, test, arm).into_iter().zip(edges::sources(function, from, arm)).collect();
    let mut joined = Vec::new();
    // Then no block goes on with the old variables beside the phis, and the edge closes no new cycle.
    let is_later_join = |&next: &BlockId| !dominators.dominates(test, next) && cfg.rank(from) < cfg.rank(next);
    let is_last = cfg.successors(test).iter().all(is_later_join);
    for &(passed, given) in pairs.iter().filter(|_| is_last && !dominators.dominates(test, from)) {
        if let Some(var) = function.exprs.as_var(passed).filter(|_| passed != given && !phis.contains(&passed)) {
            phis.push(passed);
            joined.push(var);
        }
    }
    let mut values = vec![None; phis.len()];
    for &(passed, given) in &pairs {
        phis.iter().position(|&phi| phi == passed).inspect(|&at| _ = values[at].get_or_insert(given));
    }
    let operand = function[test].terminator.exprs()[0];
    if let Some(at) = phis.iter().position(|&phi| phi == operand) {
        values[at] = values[at].or_else(|| stored_state(function, dominators, test, (from, arm)));
    }
    let is_inside = dominators.dominates(test, from);
    let values: Sources =
        values.iter().zip(&phis).map(|(value, &own)| value.or(is_inside.then_some(own))).collect::<Option<_>>()?;
    let exprs = &mut function.exprs;
    let mut instance = |id| {
        let own: Vec<_> = phis.iter().map(|&phi| exprs.as_var(phi)).collect();
        exprs.replace_vars(id, &mut |var| Some(values[own.iter().position(|&phi| phi == Some(var))?]))
    };
    if pairs.iter().any(|&(passed, given)| instance(passed) != given) {
        return None;
    }
    let operand = instance(operand);
    ranges.assume_path(function, cfg, dominators, from);
    ranges.assume_edge(function, from, arm);
    let outcome = match function.exprs.as_const(operand) {
        _ if function.exprs.has_undefined(operand) => None,
        None if matches!(function[test].terminator, Terminator::Branch { .. }) => {
            ranges.decide(&function.exprs, operand).map(u128::from)
        }
        constant => constant,
    };
    ranges.forget(0);
    (function[test].terminator.target_for(outcome?) == Some(arm)).then_some((values, joined))
}

/// A constant for which a switch goes to the edge's target, and that has been stored on the way to the edge.
fn stored_state(
    function: &Function,
    dominators: &Dominators,
    switch: BlockId,
    (from, arm): (BlockId, BlockId),
) -> Option<ExprId> {
    let (exprs, terminator) = (&function.exprs, &function[switch].terminator);
    let Terminator::Switch { value: state, default, .. } = *terminator else { return None };
    let above = std::iter::successors(Some(from), |&block| dominators.parent(block)).take(MAX_SEARCHED);
    above.take_while(|&block| block != switch).flat_map(|block| &function[block].stmts).find_map(|stmt| {
        let StmtKind::Store { value, .. } = stmt.kind else { return None };
        let leads_there = terminator.target_for(exprs.as_const(value)?) == Some(arm) && arm != default;
        (leads_there && exprs.width(value) == exprs.width(state)).then_some(value)
    })
}
