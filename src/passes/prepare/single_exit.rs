//! Gives one `return` to a function whose result is only what its code leaves in a register.
//!
//! Its source probably returns nothing. There the paths meet at the end, and no tail call is a `return`.

use smallvec::SmallVec;

use crate::ir::{Function, Phi, Stmt, Terminator};
use crate::passes::context::Context;
use crate::passes::unreachable::remove_unreachable_blocks;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    if !function.exprs.source.has_leftover_result {
        return 0;
    }
    let returns = function.block_ids().filter(|&id| matches!(function[id].terminator, Terminator::Return(_)));
    let returns @ [_, .., last] = &returns.collect::<Vec<_>>()[..] else { return 0 };
    let (exit, origin) = (function.add_block(), function[*last].terminator_origin);
    let Function { blocks, exprs, results, .. } = function;
    let stem = exprs.stem("result");
    let mut phis: Vec<_> =
        results.iter().map(|slot| Phi { dst: exprs.new_var(stem, slot.width), sources: SmallVec::new() }).collect();
    for &id in returns {
        let block = &mut blocks[id.index()];
        let (old, origin) = (std::mem::replace(&mut block.terminator, Terminator::Jump(exit)), block.terminator_origin);
        for (phi, &(mut source)) in phis.iter_mut().zip(old.exprs()) {
            if exprs.may_fault(source) {
                let var = exprs.new_var(stem, exprs.width(source));
                block.stmts.push(Stmt::assign(var, std::mem::replace(&mut source, exprs.var(var)), origin));
            }
            phi.sources.push((id, source));
        }
    }
    let block = &mut blocks[exit.index()];
    block.terminator = Terminator::Return(phis.iter().map(|phi| exprs.var(phi.dst)).collect());
    (block.phis, block.terminator_origin) = (phis, origin);
    context.trace.block_starts = remove_unreachable_blocks(function);
    returns.len()
}
