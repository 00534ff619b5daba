//! The passes as plain functions, each of which runs one entry of the table.

use super::pipeline::{Options, run_passes};
use super::table::{self, Pass};
use crate::ir::Function;

/// Gives each definition its own variable, named after the old one, and drops unreachable blocks. A name that is read
/// before it is assigned becomes `undefined`. A function that is in SSA only loses its unreachable blocks.
pub fn to_ssa(function: &mut Function) {
    count_changes(&table::SSA, function);
}

/// Simplifies every expression of a function, and gives the number that changed.
pub fn simplify(function: &mut Function) -> usize {
    count_changes(&table::SIMPLIFY, function)
}

/// Deletes the assignments and phis that nothing needs, dead cycles of phis too, and gives their number. Calls and
/// stores stay.
pub fn remove_dead_code(function: &mut Function) -> usize {
    count_changes(&table::DEAD_CODE, function)
}

/// Replaces each use of `x`, where `x = y` or `x = constant`, and gives the number of uses replaced. A phi's sources
/// stay as they are, and so do the copies.
pub fn propagate_copies(function: &mut Function) -> usize {
    count_changes(&table::COPIES, function)
}

/// Of two phis in one block with the same width and equal values on every edge, replaces the later with the earlier.
/// Also replaces a phi that has one value on all edges with that value. Gives the number of phis removed.
pub fn merge_congruent_phis(function: &mut Function) -> usize {
    count_changes(&table::PHIS, function)
}

/// Moves every definition with one use into that use, if both are in one block, and tells whether any moved. A value
/// that holds a load does not move across a store or a call, and no tree grows past 40 nodes.
pub fn substitute_once(function: &mut Function) -> bool {
    count_changes(&table::SUBSTITUTE, function) > 0
}

/// Replaces the variables and branch conditions that are constant on every path that can be taken, and gives the
/// number of expressions changed. [`simplify_cfg`] then removes the other paths.
pub fn propagate_constants(function: &mut Function) -> usize {
    count_changes(&table::CONSTANTS, function)
}

/// Folds decided branches, threads jumps, merges chains of blocks and deletes unreachable ones. Gives the number of
/// changes.
pub fn simplify_cfg(function: &mut Function) -> usize {
    count_changes(&table::CONTROL_FLOW, function)
}

/// Deletes the stores to the function's own frame that nothing can read, and gives their number.
pub fn remove_dead_stores(function: &mut Function) -> usize {
    count_changes(&table::DEAD_STORES, function)
}

/// Local value numbering: finds redundancies, constants and identities within each block, with operands in either
/// order where they commute. Gives the number of evaluations replaced.
pub fn lvn(function: &mut Function) -> usize {
    count_redundant(&table::LVN, function)
}

/// Superlocal value numbering: [`lvn`] over extended basic blocks.
pub fn svn(function: &mut Function) -> usize {
    count_redundant(&table::SVN, function)
}

/// Dominator value numbering: [`lvn`] with everything that the dominators computed.
pub fn dvn(function: &mut Function) -> usize {
    count_redundant(&table::DVN, function)
}

/// Global value numbering: [`dvn`], and also phis that stay equal round a loop, and values that every way into a join
/// has computed, which a new phi then carries.
pub fn gvn(function: &mut Function) -> usize {
    count_redundant(&table::GVN, function)
}

/// Replaces the evaluations whose expression is available, then numbers the values of each block as [`lvn`]
/// does. Gives the number of evaluations replaced. Spare copies are left to [`remove_dead_code`].
///
/// It goes by spelling, so it finds most before SSA. Its sets take blocks × expressions bits.
pub fn gcse(function: &mut Function) -> usize {
    count_redundant(&table::GCSE, function)
}

fn count_changes(pass: &'static Pass, function: &mut Function) -> usize {
    run_passes(function, &[pass], &Options::default(), None).changes_by(pass.name)
}

fn count_redundant(pass: &'static Pass, function: &mut Function) -> usize {
    run_passes(function, &[pass], &Options::default(), None).redundant
}
