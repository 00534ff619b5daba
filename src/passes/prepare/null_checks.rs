//! Correlated value propagation into loop counters: one that starts from a pointer known to be null starts from zero.
//!
//! Compilers reuse the register that they have just tested. The counter would then be that pointer's variable, and C
//! does not let a null pointer be advanced.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use crate::analysis::Dominators;
use crate::ir::{BinaryOp, BlockId, Expr, Function, Terminator, Width};
use crate::passes::context::Context;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let (cfg, exprs) = (&context.cfg, &function.exprs);
    // For each tested variable, the edge on which it is null.
    let mut null_edges = FxHashMap::default();
    for id in function.block_ids() {
        if let Terminator::Branch { condition, then, otherwise } = function[id].terminator
            && let Expr::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), value, zero) = exprs[condition]
            && exprs.as_const(zero) == Some(0)
            && exprs.width(zero) == Width::W64
            && exprs.as_var(value).is_some()
            && then != otherwise
        {
            null_edges.insert(value, (id, if op == BinaryOp::Eq { then } else { otherwise }));
        }
    }
    let (dominators, mut found) = (LazyCell::new(|| Dominators::new(cfg)), Vec::new());
    let is_header = |&id: &BlockId| cfg.predecessors(id).iter().any(|&latch| cfg.is_back_edge(latch, id));
    for id in function.block_ids().filter(is_header) {
        for (line, phi) in function[id].phis.iter().enumerate() {
            for (edge, &(from, source)) in phi.sources.iter().enumerate() {
                let Some(&(test, null)) = null_edges.get(&source) else { continue };
                let is_null = (test, null) == (from, id)
                    || cfg.predecessors(null).len() == 1 && null != BlockId::ENTRY && dominators.dominates(null, from);
                found.extend((is_null && !cfg.is_back_edge(from, id)).then_some((id, line, edge)));
            }
        }
    }
    for &(id, line, edge) in &found {
        function[id].phis[line].sources[edge].1 = function.exprs.constant(0, Width::W64);
    }
    found.len()
}
