//! Dead code elimination by mark and sweep: marks what the effects and the terminators read, and deletes the rest.

use super::context::Context;
use crate::ir::{ExprId, Function, VarId};

#[derive(Clone, Copy)]
enum State {
    /// Needed, or not defined by anything that could go.
    Kept,
    Assigned(ExprId),
    Phi {
        block: u32,
        line: u32,
    },
}

pub(super) fn run(function: &mut Function, _: &mut Context) -> usize {
    let exprs = &function.exprs;
    let mut states = vec![State::Kept; exprs.var_count()];
    let (mut needed, mut unmarked) = (Vec::with_capacity(exprs.var_count()), 0);
    for (block, index) in function.blocks.iter().zip(0..) {
        block.phis.iter().zip(0..).for_each(|(phi, line)| states[phi.dst.index()] = State::Phi { block: index, line });
        unmarked += block.phis.len();
        for stmt in &block.stmts {
            match stmt.as_assign() {
                Some((dst, value)) => {
                    states[dst.index()] = State::Assigned(value);
                    unmarked += 1;
                }
                None => stmt.for_each_expr(|expr| needed.push(expr)),
            }
        }
        needed.extend(block.terminator.exprs());
    }
    while let Some(expr) = needed.pop() {
        exprs.for_each_var(expr, &mut |var| {
            match std::mem::replace(&mut states[var.index()], State::Kept) {
                State::Kept => return,
                State::Assigned(value) => needed.push(value),
                State::Phi { block, line } => {
                    let phi = &function.blocks[block as usize].phis[line as usize];
                    needed.extend(phi.sources.iter().map(|&(_, source)| source));
                }
            }
            unmarked -= 1;
        });
    }
    if unmarked > 0 {
        let is_kept = |var: VarId| matches!(states[var.index()], State::Kept);
        for block in function.blocks.iter_mut().rev() {
            // The source of a copy that goes takes over its name.
            for (dst, value) in block.stmts.iter().rev().filter_map(|stmt| stmt.as_assign()).filter(|it| !is_kept(it.0))
            {
                function.exprs.as_var(value).inspect(|&source| function.exprs.source.inherit(source, dst));
            }
            block.phis.retain(|phi| is_kept(phi.dst));
            block.stmts.retain(|stmt| stmt.as_assign().is_none_or(|(dst, _)| is_kept(dst)));
        }
    }
    unmarked
}
