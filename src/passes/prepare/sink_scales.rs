//! Rematerializes a scaled index, so that each address shows its whole stride.
//!
//! x86 scales by at most 8. A compiler makes the rest of a stride of 20 first, as `t = i * 5`, and shares that, or
//! the whole offset, among the members of one element.

use rustc_hash::FxHashMap;

use crate::analysis::Uses;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, Function, UnaryOp, Width};
use crate::passes::READABLE_SIZE;
use crate::passes::context::Context;

/// What a word is a constant multiple of.
fn scaled(exprs: &Arena, id: ExprId) -> Option<ExprId> {
    match exprs[id] {
        Expr::Binary(BinaryOp::Mul | BinaryOp::Shl, a, b) if exprs.width(id) == Width::W64 => {
            exprs.as_const(b).map(|_| a)
        }
        _ => None,
    }
}

pub(in crate::passes) fn run(function: &mut Function, _: &mut Context) -> usize {
    let exprs = &function.exprs;
    let is_index = |id| match exprs[id] {
        Expr::Unary(UnaryOp::Zext | UnaryOp::Sext, narrow) => exprs.as_var(narrow).is_some(),
        other => matches!(other, Expr::Var(_)),
    };
    let index_of = |id| match exprs[id] {
        Expr::Binary(BinaryOp::Add, multiple, offset) if exprs.as_const(offset).is_some() => scaled(exprs, multiple),
        _ => scaled(exprs, id),
    };
    let assignments = function.blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| stmt.as_assign());
    let multiples =
        assignments.filter(|&(dst, value)| index_of(value).is_some_and(is_index) && !exprs.source.is_local(dst));
    // Each with the number of its uses that add it, or a multiple of it, to something.
    let mut found: FxHashMap<_, _> = multiples.map(|(dst, value)| (dst, (value, 0))).collect();
    if found.is_empty() {
        return 0;
    }
    let mut count = |id| {
        if let Expr::Binary(BinaryOp::Add, a, b) = exprs[id] {
            for var in [a, b].into_iter().filter_map(|term| exprs.as_var(scaled(exprs, term).unwrap_or(term))) {
                found.entry(var).and_modify(|(_, uses)| *uses += 1);
            }
        }
    };
    for block in &function.blocks {
        block.for_each_expr(|root| {
            if exprs.size(root) <= READABLE_SIZE {
                exprs.walk(root, &mut count);
            }
        });
    }
    let uses = Uses::new(function);
    found.retain(|&var, &mut (_, sums)| sums > 0 && sums == uses[var]);
    if !found.is_empty() {
        function.replace_vars(|var| found.get(&var).map(|it| it.0));
    }
    found.len()
}
