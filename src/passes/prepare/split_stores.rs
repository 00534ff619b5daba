//! Undoes store merging: two words that a compiler joined into a vector, or two small numbers that it joined into
//! a word, are stored one after the other.

use crate::ir::{
    Arena, BinaryOp, Expr, ExprId, Function, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, Stmt, StmtKind, UnaryOp, Width,
};
use crate::passes::context::Context;

/// A larger half of a word may as well be a part of a `double`, or of a text.
const MAX_SMALL: u32 = 1 << 12;

pub(in crate::passes) fn run(function: &mut Function, _: &mut Context) -> usize {
    let (exprs, mut split) = (&mut function.exprs, 0);
    for block in &mut function.blocks {
        if block.stmts.iter().all(|stmt| merged_store(exprs, stmt).is_none()) {
            continue;
        }
        for stmt in std::mem::take(&mut block.stmts) {
            let Some((address, [low, high])) = merged_store(exprs, &stmt) else {
                block.stmts.push(stmt);
                continue;
            };
            let (base, offset) = exprs.split_offset(address);
            let next = exprs.binary_const(BinaryOp::Add, base, (offset + i128::from(exprs.width(low).bytes())) as u128);
            let store = |(address, value)| Stmt { kind: StmtKind::Store { address, value }, ..stmt };
            block.stmts.extend([(address, low), (next, high)].map(store));
            split += 1;
        }
    }
    split
}

/// The address and the two words. What the second store evaluates may not read memory, which the first has changed.
fn merged_store(exprs: &mut Arena, stmt: &Stmt) -> Option<(ExprId, [ExprId; 2])> {
    let StmtKind::Store { address, value } = stmt.kind else { return None };
    let [low, high] = halves(exprs, value).or_else(|| small_halves(exprs, value))?;
    let has_room = exprs.depth(address) < MAX_EXPR_DEPTH && exprs.size(address) + 2 <= MAX_EXPR_SIZE;
    (has_room && !exprs.may_fault(address) && !exprs.may_fault(high)).then_some((address, [low, high]))
}

/// The two halves of a constant word, if the high one is a small number other than 0 and so is no part of the low one.
fn small_halves(exprs: &mut Arena, word: ExprId) -> Option<[ExprId; 2]> {
    let pattern = exprs.as_const(word).filter(|_| exprs.width(word) == Width::W64)?;
    let [low, high] = [pattern as i32, (pattern >> 32) as i32];
    let are_small = [low, high].iter().all(|half| half.unsigned_abs() < MAX_SMALL) && high != 0 && high != low >> 31;
    are_small.then(|| [low, high].map(|half| exprs.constant((half as u32).into(), Width::W32)))
}

/// The two words from which a vector is put together.
fn halves(exprs: &Arena, vector: ExprId) -> Option<[ExprId; 2]> {
    let word = |id| match exprs[id] {
        Expr::Unary(UnaryOp::Zext, word) if exprs.width(word) == Width::W64 => Some(word),
        _ => None,
    };
    let high = |id| match exprs[id] {
        Expr::Binary(BinaryOp::Shl, extended, count) if exprs.as_const(count) == Some(64) => word(extended),
        _ => None,
    };
    let Expr::Binary(BinaryOp::Or, a, b) = exprs[vector] else { return None };
    word(a).zip(high(b)).or(word(b).zip(high(a))).map(Into::into)
}
