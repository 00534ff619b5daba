//! Undoes jump-table lowering: the range check that guards a table becomes the `default` of its switch.
//!
//! `if x <=u 2 { switch x { 0, 1, 2, else unreachable } } else D` becomes `switch x { 0, 1, 2, else D }`.

use crate::ir::{Arena, Block, BlockId, Expr, ExprId, Function, Terminator, UnaryOp};
use crate::passes::context::Context;
use crate::passes::unreachable::remove_unreachable_blocks;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let (cfg, mut absorbed) = (&context.cfg, 0);
    for &id in cfg.reverse_postorder() {
        let (block, exprs) = (&function[id], &function.exprs);
        let (Terminator::Switch { value, cases, default }, &[guard]) = (&block.terminator, cfg.predecessors(id)) else {
            continue;
        };
        let Terminator::Branch { condition, then, otherwise } = function[guard].terminator else { continue };
        let index = if let Expr::Unary(UnaryOp::Zext, narrow) = exprs[*value] { narrow } else { *value };
        let passes = |&(case, _): &(u64, BlockId)| {
            let outcome = evaluate_at(exprs, condition, index, case.into());
            u128::from(case) <= exprs.width(index).mask() && outcome.is_some_and(|holds| (holds != 0) == (then == id))
        };
        let is_dead = |block: &Block| block.stmts.is_empty() && block.terminator == Terminator::Unreachable;
        let is_bare = block.phis.is_empty() && block.stmts.is_empty() && id != BlockId::ENTRY && then != otherwise;
        if !is_bare || !is_dead(&function[*default]) || cases.is_empty() || !cases.iter().all(passes) {
            continue;
        }
        let (cases, outside) = (cases.clone(), if then == id { otherwise } else { then });
        // The default's edge is split, since a case may go to the same block with other values for its phis.
        let default = function.add_block();
        function[default].terminator = Terminator::Jump(outside);
        move_edge(function, outside, guard, default);
        cfg.successors(id).iter().for_each(|&target| move_edge(function, target, id, guard));
        function[id].terminator = Terminator::Unreachable;
        function[guard].terminator = Terminator::Switch { value: index, cases, default };
        absorbed += 1;
    }
    if absorbed > 0 {
        context.trace.block_starts = remove_unreachable_blocks(function);
    }
    absorbed
}

/// Gives the phis of `block` from `new` what they took from `old`.
fn move_edge(function: &mut Function, block: BlockId, old: BlockId, new: BlockId) {
    for phi in &mut function[block].phis {
        if let Ok(at) = phi.sources.binary_search_by_key(&old, |source| source.0) {
            let (_, value) = phi.sources.remove(at);
            phi.sources.insert(phi.sources.partition_point(|source| source.0 < new), (new, value));
        }
    }
}

/// The value of an expression that depends on nothing but `unknown`.
fn evaluate_at(exprs: &Arena, id: ExprId, unknown: ExprId, value: u128) -> Option<u128> {
    let operand = |id| evaluate_at(exprs, id, unknown, value);
    match exprs[id] {
        _ if id == unknown => Some(value),
        Expr::Const(pattern) => Some(pattern),
        Expr::Unary(op, a) => Some(op.eval(operand(a)?, exprs.width(a), exprs.width(id))),
        Expr::Binary(op, a, b) => op.eval(operand(a)?, operand(b)?, exprs.width(a)),
        _ => None,
    }
}
