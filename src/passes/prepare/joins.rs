//! Merges a join that only hands its variables on to another join into that one.
//!
//! Such a block was a few moves between registers. While it stands, edges that go to one place look as if they did not.

use crate::analysis::Uses;
use crate::ir::{BlockId, Function, Terminator};
use crate::passes::context::Context;
use crate::passes::edges::{self, Sources};
use crate::passes::unreachable::remove_unreachable_blocks;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let is_header = |id: BlockId| cfg.predecessors(id).iter().any(|&from| cfg.is_back_edge(from, id));
    let forwards = |&id: &BlockId| match function[id].terminator {
        Terminator::Jump(next) if function[id].stmts.is_empty() && !function[id].phis.is_empty() => {
            !is_header(next) && !is_header(id)
        }
        _ => false,
    };
    // The last first, so that each one's edges are still those of the graph.
    let found: Vec<_> = cfg.reverse_postorder().iter().rev().copied().filter(forwards).collect();
    if found.is_empty() {
        return 0;
    }
    let (uses, mut merged) = (context.uses.get_or_init(|| Uses::new(function)), 0);
    for id in found {
        let Terminator::Jump(next) = function[id].terminator else { continue };
        let (outgoing, exprs) = (edges::sources(function, id, next), &function.exprs);
        let is_handed_on =
            |var| uses[var] == 1 && outgoing.iter().filter(|&&value| value == exprs.var(var)).count() == 1;
        // Anything but a variable would be a statement, to be repeated on each edge.
        let is_free = |&from: &BlockId| !function[from].terminator.successors().any(|target| target == next);
        if outgoing.iter().all(|&value| exprs.as_var(value).is_some())
            && function[id].phis.iter().all(|phi| is_handed_on(phi.dst))
            && cfg.predecessors(id).iter().all(is_free)
        {
            for &from in cfg.predecessors(id) {
                let own =
                    |value| function[id].phis.iter().find(|phi| function.exprs.var(phi.dst) == value)?.source(from);
                let values: Sources = outgoing.iter().map(|&value| own(value).unwrap_or(value)).collect();
                edges::redirect(function, (from, id), next, &values);
            }
            merged += 1;
        }
    }
    if merged > 0 {
        context.trace.block_starts = remove_unreachable_blocks(function);
    }
    merged
}
