//! Folds single-entry phis: in a block with one predecessor, a phi of a variable is that variable.
//!
//! Tail merging leaves them. Unlike `merge_congruent_phis`, this leaves every phi at a join, and the live ranges that
//! those split.

use rustc_hash::FxHashMap;

use crate::ir::Function;
use crate::passes::context::Context;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let (Function { blocks, exprs, .. }, mut folded) = (&mut *function, FxHashMap::default());
    // In reverse postorder, a source that is such a phi itself has been folded already.
    for id in context.cfg.reverse_postorder() {
        blocks[id.index()].phis.retain(|phi| {
            let [(_, source)] = phi.sources[..] else { return true };
            let Some(var) = exprs.as_var(source) else { return true };
            let value = folded.get(&var).copied().unwrap_or(source);
            folded.insert(phi.dst, value);
            context.trace.phi_values.push((phi.dst, value));
            false
        });
    }
    if !folded.is_empty() {
        function.replace_vars(|var| folded.get(&var).copied());
    }
    folded.len()
}
