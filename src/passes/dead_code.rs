//! Dead code elimination by mark and sweep: marks what the effects and the terminators read, and deletes the rest.
//!
//! Marking reads each live expression once, so a variable's mark is its use count, which the next passes take over.

use std::cell::OnceCell;

use super::context::Context;
use crate::analysis::Uses;
use crate::ir::{ExprId, Function, VarId};

#[derive(Clone, Copy)]
enum Definition {
    /// A parameter, or the result of a call.
    Kept,
    Assigned(ExprId),
    Phi {
        block: u32,
        line: u32,
    },
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let exprs = &function.exprs;
    let (mut definitions, mut uses) = (vec![Definition::Kept; exprs.var_count()], vec![0u32; exprs.var_count()]);
    let (mut needed, mut unmarked) = (Vec::with_capacity(exprs.var_count()), 0);
    let mut mark = |expr: ExprId, needed: &mut Vec<VarId>| {
        exprs.for_each_var(expr, &mut |var| {
            uses[var.index()] += 1;
            if uses[var.index()] == 1 {
                needed.push(var);
            }
        })
    };
    for (block, index) in function.blocks.iter().zip(0..) {
        for (phi, line) in block.phis.iter().zip(0..) {
            definitions[phi.dst.index()] = Definition::Phi { block: index, line };
        }
        unmarked += block.phis.len();
        for stmt in &block.stmts {
            match stmt.as_assign() {
                Some((dst, value)) => {
                    definitions[dst.index()] = Definition::Assigned(value);
                    unmarked += 1;
                }
                None => stmt.for_each_expr(|expr| mark(expr, &mut needed)),
            }
        }
        block.terminator.exprs().iter().for_each(|&expr| mark(expr, &mut needed));
    }
    while let Some(var) = needed.pop() {
        match definitions[var.index()] {
            Definition::Kept => continue,
            Definition::Assigned(value) => mark(value, &mut needed),
            Definition::Phi { block, line } => {
                let phi = &function.blocks[block as usize].phis[line as usize];
                phi.sources.iter().for_each(|&(_, source)| mark(source, &mut needed));
            }
        }
        unmarked -= 1;
    }
    if unmarked > 0 {
        let is_kept = |var: VarId| uses[var.index()] > 0;
        for block in function.blocks.iter_mut().rev() {
            let mut dead =
                block.stmts.iter().rev().filter_map(|stmt| stmt.as_assign()).filter(|it| !is_kept(it.0)).peekable();
            if dead.peek().is_some() {
                // The source of a copy that goes takes over its name.
                for (dst, value) in dead {
                    function.exprs.as_var(value).inspect(|&source| function.exprs.source.inherit(source, dst));
                }
                block.stmts.retain(|stmt| stmt.as_assign().is_none_or(|(dst, _)| is_kept(dst)));
            }
            block.phis.retain(|phi| is_kept(phi.dst));
        }
    }
    context.uses = OnceCell::from(Uses::from_counts(uses));
    unmarked
}
