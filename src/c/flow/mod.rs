//! From a graph in SSA to structured statements over reassignable locals.

mod accesses;
mod choices;
mod conditions;
mod cycle;
mod gotos;
mod graph;
mod loops;
mod lower;
mod numbers;
mod overwritten;
mod spin_loops;
mod structure;
mod tidy;
mod unset;
mod variadic;

pub use self::accesses::{keep_order, writes_shared};
use super::tree::{Stmt, Tree};
use crate::ir::Function;

/// Leaves SSA and recovers the control structure.
pub fn statements(mut function: Function) -> (Tree, Vec<Stmt>) {
    let webs = crate::passes::prepare_for_lowering(&mut function);
    let tests_whole_slots = variadic::fetch_arguments(&mut function);
    let webs = webs.filter(|_| tests_whole_slots.is_none());
    let lists = variadic::start_lists(&mut function);
    let (mut tree, mut blocks) = lower::lower(function, webs);
    (tree.lists, tree.tests_whole_slots) = (lists, tests_whole_slots == Some(true));
    tree.resolve_handles();
    let entries = conditions::simplify(&mut tree, &mut blocks);
    let cfg = graph::reachable_cfg(&blocks, |block| entries[block.index()] > 0);
    cfg.reverse_postorder().iter().for_each(|block| overwritten::keep_stores(&mut tree, &blocks[block.index()].stmts));
    tree.reads_unset_frame = unset::reads_unset_frame(&tree, &blocks, &cfg);
    let (stmts, labels) = structure::structure(&mut tree, &blocks, &cfg);
    let mut stmts = tidy::tidy(&mut tree, stmts, &labels);
    if labels.contains(&true) {
        gotos::reduce(&tree, &mut stmts);
    }
    (tree, stmts)
}
