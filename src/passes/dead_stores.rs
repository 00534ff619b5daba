//! Dead store elimination: deletes stores to the frame that nothing can read, by a liveness analysis of its bytes.
//!
//! The frame dies on return. Once its address is used for anything but a direct access, every call and every other
//! load may read all of it.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::context::Context;
use crate::analysis::{Direction, Problem, Strategy, solve};
use crate::ir::{Arena, BlockId, Expr, ExprId, Function, Stmt, StmtKind, Width};

/// The most pieces of the frame that are tracked, which keeps the cost linear. Stores to the rest stay.
const MAX_SLICES: usize = 512;

/// The bytes of a direct access to the frame.
fn frame_bytes(exprs: &Arena, address: ExprId, width: Width) -> Option<Range<i128>> {
    let (base, offset) = exprs.split_offset(address);
    (exprs[base] == Expr::Frame).then(|| offset..offset + i128::from(width.bytes()))
}

fn stored_bytes(exprs: &Arena, stmt: &Stmt) -> Option<Range<i128>> {
    let StmtKind::Store { address, value } = stmt.kind else { return None };
    frame_bytes(exprs, address, exprs.width(value))
}

fn lets_frame_escape(exprs: &Arena, id: ExprId) -> bool {
    match exprs[id] {
        Expr::Frame => true,
        Expr::Load(address, _) if frame_bytes(exprs, address, Width::W8).is_some() => false,
        expr => expr.operands().any(|operand| lets_frame_escape(exprs, operand)),
    }
}

/// The problem: which slices may be read later. A slice lies between two neighbouring `bounds`.
struct LiveSlices<'a> {
    function: &'a Function,
    bounds: Vec<i128>,
    escapes: bool,
}

impl LiveSlices<'_> {
    fn overlapping(&self, bytes: Range<i128>) -> Range<usize> {
        let first = self.bounds.partition_point(|&bound| bound <= bytes.start).saturating_sub(1);
        first..self.bounds.partition_point(|&bound| bound < bytes.end).max(first)
    }

    /// The slices that a statement overwrites, if it is a store that is tracked whole.
    fn overwritten(&self, stmt: &Stmt) -> Option<Range<usize>> {
        let bytes = stored_bytes(&self.function.exprs, stmt)?;
        Some(self.bounds.binary_search(&bytes.start).ok()?..self.bounds.binary_search(&bytes.end).ok()?)
    }

    fn read(&self, root: ExprId, live: &mut FixedBitSet) {
        let exprs = &self.function.exprs;
        if exprs.has_load(root) {
            exprs.walk(root, &mut |id| {
                let Expr::Load(address, _) = exprs[id] else { return };
                match frame_bytes(exprs, address, exprs.width(id)) {
                    Some(bytes) => live.insert_range(self.overlapping(bytes)),
                    None if self.escapes => live.insert_range(..),
                    None => {}
                }
            });
        }
    }

    /// Carries the live slices up through a block, and shows each dead store's line to `found`.
    fn scan(&self, block: BlockId, live: &mut FixedBitSet, mut found: impl FnMut(usize)) {
        let block = &self.function[block];
        block.terminator.exprs().iter().for_each(|&expr| self.read(expr, live));
        for (line, stmt) in block.stmts.iter().enumerate().rev() {
            if let Some(slices) = self.overwritten(stmt) {
                if !live.contains_any_in_range(slices.clone()) {
                    found(line);
                    continue;
                }
                live.remove_range(slices);
            } else if self.escapes && matches!(stmt.kind, StmtKind::Call(_)) {
                live.insert_range(..);
            }
            stmt.for_each_expr(|expr| self.read(expr, live));
        }
    }
}

impl Problem for LiveSlices<'_> {
    type Fact = FixedBitSet;

    const DIRECTION: Direction = Direction::Backward;

    fn top(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.bounds.len())
    }

    fn boundary(&self) -> FixedBitSet {
        self.top()
    }

    fn meet(&self, live: &mut FixedBitSet, other: &FixedBitSet) {
        live.union_with(other);
    }

    fn transfer(&self, block: BlockId, live: &mut FixedBitSet) {
        self.scan(block, live, |_| {});
    }
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    if function.frame.is_empty() {
        return 0;
    }
    let (exprs, frame) = (&function.exprs, i128::from(function.frame.start)..=function.frame.end.into());
    let stmts = || function.blocks.iter().flat_map(|block| &block.stmts);
    let stores = stmts().filter_map(|stmt| stored_bytes(exprs, stmt)).flat_map(|bytes| [bytes.start, bytes.end]);
    let mut bounds: Vec<i128> = stores.filter(|bound| frame.contains(bound)).collect();
    bounds.sort_unstable();
    bounds.dedup();
    bounds.truncate(MAX_SLICES);
    if bounds.is_empty() {
        return 0;
    }
    let escapes = stmts().any(|stmt| match stmt.kind {
        StmtKind::Store { value, .. } if stored_bytes(exprs, stmt).is_some() => lets_frame_escape(exprs, value),
        _ => {
            let mut escapes = false;
            stmt.for_each_expr(|expr| escapes |= lets_frame_escape(exprs, expr));
            escapes
        }
    }) || function.blocks.iter().any(|block| {
        let sources = block.phis.iter().flat_map(|phi| &phi.sources).map(|(_, source)| source);
        sources.chain(block.terminator.exprs()).any(|&expr| lets_frame_escape(exprs, expr))
    });
    let problem = LiveSlices { function, bounds, escapes };
    let mut dead = Vec::new();
    for (block, mut live) in function.block_ids().zip(solve(&problem, &context.cfg, Strategy::Worklist).on_exit) {
        problem.scan(block, &mut live, |line| dead.push((block, line)));
    }
    for lines in dead.chunk_by(|a, b| a.0 == b.0) {
        let (mut pending, mut line) = (lines.iter().rev().peekable(), 0..);
        function[lines[0].0].stmts.retain(|_| {
            let line = line.next();
            pending.next_if(|&&(_, dead)| Some(dead) == line).is_none()
        });
    }
    dead.len()
}
