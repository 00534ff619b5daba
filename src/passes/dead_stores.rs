//! Dead store elimination: deletes stores to the frame that nothing can read, by a liveness analysis of its bytes.
//!
//! The frame dies on return. Once the address of a stack slot is used for anything but a direct access, the slot
//! escapes: every call and every other load may read all of it.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::context::Context;
use crate::analysis::{Direction, Problem, Strategy, solve};
use crate::ir::{Arena, BlockId, Expr, ExprId, Function, StackSlot, Stmt, StmtKind, Width};

/// The most pieces of the frame that are tracked, which keeps the cost linear. Stores to the rest stay.
const MAX_SLICES: usize = 512;

/// The bytes of a direct access to the frame.
pub(super) fn frame_bytes(exprs: &Arena, address: ExprId, width: Width) -> Option<Range<i128>> {
    let (base, offset) = exprs.split_offset(address);
    matches!(exprs[base], Expr::Frame(_)).then(|| offset..offset + i128::from(width.bytes()))
}

fn stored_bytes(exprs: &Arena, stmt: &Stmt) -> Option<Range<i128>> {
    let StmtKind::Store { address, value } = stmt.kind else { return None };
    frame_bytes(exprs, address, exprs.width(value))
}

fn slot_bytes(slot: &StackSlot) -> Range<i128> {
    slot.offsets().start.into()..slot.offsets().end.into()
}

/// The bytes of a direct store that stays inside its slot.
#[inline]
fn removable_bytes(function: &Function, stmt: &Stmt) -> Option<Range<i128>> {
    let (exprs, StmtKind::Store { address, .. }) = (&function.exprs, &stmt.kind) else { return None };
    exprs.has_frame(*address).then_some(())?;
    let Expr::Frame(slot) = exprs[exprs.split_offset(*address).0] else { return None };
    let slot = slot_bytes(&function.stack_slots[slot.index()]);
    stored_bytes(exprs, stmt).filter(|bytes| slot.start <= bytes.start && bytes.end <= slot.end)
}

/// Escape analysis: for each slot, whether its address is used for anything but a direct access.
pub(super) fn escaping_slots(function: &Function) -> FixedBitSet {
    fn mark(exprs: &Arena, id: ExprId, escaped: &mut FixedBitSet) {
        match exprs[id] {
            _ if !exprs.has_frame(id) => {}
            Expr::Frame(slot) => escaped.insert(slot.index()),
            Expr::Load(address, _) if frame_bytes(exprs, address, Width::W8).is_some() => {}
            expr => expr.operands().for_each(|operand| mark(exprs, operand, escaped)),
        }
    }
    let (exprs, mut escaped) = (&function.exprs, FixedBitSet::with_capacity(function.stack_slots.len()));
    for block in &function.blocks {
        for stmt in &block.stmts {
            match stmt.kind {
                StmtKind::Store { value, .. } if stored_bytes(exprs, stmt).is_some() => {
                    mark(exprs, value, &mut escaped)
                }
                _ => stmt.for_each_expr(|expr| mark(exprs, expr, &mut escaped)),
            }
        }
        let sources = block.phis.iter().flat_map(|phi| &phi.sources).map(|(_, source)| source);
        sources.chain(block.terminator.exprs()).for_each(|&expr| mark(exprs, expr, &mut escaped));
        if escaped.is_full() {
            break;
        }
    }
    escaped
}

/// The problem: which slices may be read later. A slice lies between two neighbouring `bounds`.
struct LiveSlices<'a> {
    function: &'a Function,
    bounds: Vec<i128>,
    /// The slices of the slots that escape.
    escaped: FixedBitSet,
}

impl LiveSlices<'_> {
    fn overlapping(&self, bytes: Range<i128>) -> Range<usize> {
        let first = self.bounds.partition_point(|&bound| bound <= bytes.start).saturating_sub(1);
        first..self.bounds.partition_point(|&bound| bound < bytes.end).max(first)
    }

    /// The slices that a statement overwrites, if it is a store that is tracked whole.
    fn overwritten(&self, stmt: &Stmt) -> Option<Range<usize>> {
        let bytes = removable_bytes(self.function, stmt)?;
        Some(self.bounds.binary_search(&bytes.start).ok()?..self.bounds.binary_search(&bytes.end).ok()?)
    }

    fn read(&self, root: ExprId, live: &mut FixedBitSet) {
        let exprs = &self.function.exprs;
        if exprs.has_load(root) && !exprs.has_frame(root) {
            live.union_with(&self.escaped);
        } else if exprs.has_load(root) {
            exprs.walk(root, &mut |id| {
                let Expr::Load(address, _) = exprs[id] else { return };
                match frame_bytes(exprs, address, exprs.width(id)) {
                    Some(bytes) => live.insert_range(self.overlapping(bytes)),
                    None => live.union_with(&self.escaped),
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
            } else if matches!(stmt.kind, StmtKind::Call(_)) {
                live.union_with(&self.escaped);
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
    if function.stack_slots.is_empty() {
        return 0;
    }
    let stores =
        function.blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| removable_bytes(function, stmt));
    let mut bounds: Vec<i128> = stores.flat_map(|bytes| [bytes.start, bytes.end]).collect();
    bounds.sort_unstable();
    bounds.dedup();
    bounds.truncate(MAX_SLICES);
    if bounds.is_empty() {
        return 0;
    }
    let mut problem = LiveSlices { function, escaped: FixedBitSet::with_capacity(bounds.len()), bounds };
    for slot in escaping_slots(function).ones() {
        problem.escaped.insert_range(problem.overlapping(slot_bytes(&function.stack_slots[slot])));
    }
    let mut dead = Vec::new();
    let has_store = |&id: &BlockId| function[id].stmts.iter().any(|stmt| removable_bytes(function, stmt).is_some());
    // Most stores are read in their own block, by a call. Only the blocks with another need the solution.
    let is_in_doubt = |&block: &BlockId| {
        let mut found = false;
        problem.scan(block, &mut problem.top(), |_| found = true);
        found
    };
    let doubtful: Vec<_> = function.block_ids().filter(has_store).filter(is_in_doubt).collect();
    if doubtful.is_empty() {
        return 0;
    }
    let mut live = solve(&problem, &context.cfg, Strategy::Worklist).on_exit;
    for block in doubtful {
        problem.scan(block, &mut live[block.index()], |line| dead.push((block, line)));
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
