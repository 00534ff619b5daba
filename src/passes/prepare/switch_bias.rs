//! Undoes the bias with which jump-table lowering makes the lowest case zero.
//!
//! `switch x + c { k => B }` becomes `switch x { k - c => B }`, and likewise under a truncation.

use crate::ir::{Expr, Function, Terminator, UnaryOp};
use crate::passes::context::Context;

pub(in crate::passes) fn run(function: &mut Function, _: &mut Context) -> usize {
    let mut unbiased = 0;
    for block in &mut function.blocks {
        let Terminator::Switch { value, cases, .. } = &mut block.terminator else { continue };
        let (exprs, width) = (&function.exprs, function.exprs.width(*value));
        let sum = if let Expr::Unary(UnaryOp::Trunc, wide) = exprs[*value] { wide } else { *value };
        let (operand, bias) = exprs.split_offset(sum);
        if operand != sum {
            let mask = width.mask() as u64;
            cases.iter_mut().for_each(|(case, _)| *case = case.wrapping_sub(bias as u64) & mask);
            cases.sort_unstable();
            *value = function.exprs.resize(operand, width);
            unbiased += 1;
        }
    }
    unbiased
}
