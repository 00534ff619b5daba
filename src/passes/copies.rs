//! Copy and constant propagation.

use rustc_hash::FxHashMap;

use super::context::Context;
use crate::ir::{Expr, Function};

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let Function { blocks, exprs, .. } = function;
    let (mut originals, mut replaced) = (FxHashMap::default(), 0);
    for id in context.cfg.reverse_postorder() {
        for (dst, value) in blocks[id.index()].stmts.iter().filter_map(|stmt| stmt.as_assign()) {
            match exprs[value] {
                Expr::Var(source) if exprs.source.are_distinct(dst, source) => None,
                Expr::Var(source) => originals.insert(dst, originals.get(&source).copied().unwrap_or(value)),
                Expr::Const(_) => originals.insert(dst, value),
                _ => None,
            };
        }
    }
    if !originals.is_empty() {
        let mut original = |var| originals.get(&var).copied().inspect(|_| replaced += 1);
        blocks.iter_mut().for_each(|block| block.map_exprs(|expr| exprs.replace_vars(expr, &mut original)));
    }
    replaced
}
