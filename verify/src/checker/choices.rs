//! Turns each occurrence of `undefined` into a variable of its own, so that a checker can tell them apart.
//!
//! A result refines the original if, whatever its own occurrences choose, those of the original can choose so that the
//! two behave alike. So a new choice is an unknown, and an old one is a value that the checker may pick: a Skolem witness.

use minidec::ir::{Arena, BlockId, Expr, ExprId, Function, VarId};

/// One occurrence of `undefined`.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub var: VarId,
    /// The block that evaluates it. For a phi's source, that is the predecessor.
    pub block: BlockId,
    /// Its statement, or one past the last.
    pub line: usize,
}

pub(super) fn has_any(function: &Function) -> bool {
    let mut found = false;
    function.for_each_expr(|root| found |= function.exprs.has_undefined(root));
    found
}

/// A copy of the function with a new variable, which nothing defines, for each choice. `exprs` must extend its arena.
pub(super) fn label(function: &Function, exprs: &Arena) -> (Function, Vec<Choice>) {
    let (mut blocks, mut exprs, mut choices) = (function.blocks.clone(), exprs.clone(), Vec::new());
    let stem = exprs.stem("undefined");
    let mut label = |root: ExprId, block: BlockId, line: usize| match exprs.has_undefined(root) {
        false => root,
        true => exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
            Expr::Undefined => {
                let var = exprs.new_var(stem, exprs.width(id));
                choices.push(Choice { var, block, line });
                exprs.var(var)
            }
            _ => id,
        }),
    };
    for (id, block) in function.block_ids().zip(&mut blocks) {
        for (from, source) in block.phis.iter_mut().flat_map(|phi| &mut phi.sources) {
            *source = label(*source, *from, function[*from].stmts.len());
        }
        block.stmts.iter_mut().enumerate().for_each(|(line, stmt)| stmt.map_exprs(|root| label(root, id, line)));
        block.terminator.map_exprs(|root| label(root, id, function[id].stmts.len()));
    }
    (Function { blocks, exprs, ..function.clone() }, choices)
}
