//! Which statements a store to the frame may be moved across.

use std::ops::Range;

use super::mentions::{self, Use, frame_offset, overlap};
use crate::ir::{Arena, Block, BlockId, Expr, ExprId, Function, Stmt, StmtKind};

pub struct Motion<'a> {
    function: &'a Function,
    /// For each block, the first statement at which a pointer may lead into the frame.
    private_until: Vec<usize>,
}

impl<'a> Motion<'a> {
    pub fn new(function: &'a Function) -> Self {
        let first_leak = |(block, edges): (&Block, Vec<_>)| match edges.is_empty() {
            true => block.stmts.iter().position(|stmt| leaks(&function.exprs, stmt)).unwrap_or(usize::MAX),
            false => 0,
        };
        let mut private_until: Vec<_> =
            function.blocks.iter().zip(mentions::of_edges(function)).map(first_leak).collect();
        let mut pending: Vec<_> = function.block_ids().filter(|id| private_until[id.index()] < usize::MAX).collect();
        while let Some(block) = pending.pop() {
            for next in function[block].terminator.successors() {
                pending.extend((std::mem::take(&mut private_until[next.index()]) == usize::MAX).then_some(next));
            }
        }
        Motion { function, private_until }
    }

    /// Whether a statement is sure neither to read nor to write some bytes of the frame.
    pub fn ignores(&self, block: BlockId, at: usize, bytes: &Range<i64>) -> bool {
        let (exprs, stmt) = (&self.function.exprs, &self.function[block].stmts[at]);
        let misses = |address: ExprId, value: ExprId| match frame_offset(exprs, address) {
            Some(start) => !overlap(&(start..start + i64::from(exprs.width(value).bytes())), bytes),
            None if matches!(exprs[exprs.split_offset(address).0], Expr::Symbol(_)) => true,
            None => at < self.private_until[block.index()],
        };
        let mut is_clear = match stmt.kind {
            StmtKind::Assign { .. } => true,
            StmtKind::Store { address, value } => misses(address, value),
            StmtKind::Call(_) => mentions::takes_area(stmt),
        };
        stmt.for_each_expr(|root| {
            exprs.walk(root, &mut |part| {
                if let Expr::Load(address, _) = exprs[part] {
                    is_clear &= misses(address, part);
                }
            })
        });
        is_clear
    }
}

/// Whether an address in the frame may get into a variable or out of the frame.
fn leaks(exprs: &Arena, stmt: &Stmt) -> bool {
    let found = mentions::of_stmt(exprs, stmt);
    let stays_inside = found.iter().any(|mention| mention.used == Use::Store);
    found.iter().any(|mention| match mention.used {
        Use::Store => false,
        Use::Handed => !stays_inside,
        Use::Load | Use::AsList | Use::Computed => true,
    })
}
