//! Store-to-load forwarding in the frame, along extended basic blocks.
//!
//! A load that lies within an earlier store takes that store's value, unless a call or a store through a pointer comes
//! between. In unoptimized code the accesses to a slot that escapes are the source's own, and stay.

use std::ops::Range;

use smallvec::SmallVec;

use super::context::Context;
use super::dead_stores::{escaping_slots, frame_bytes};
use crate::ir::{Arena, BinaryOp, Expr, ExprId, Function, StmtKind, Width};

/// How many stores are remembered, which keeps the cost linear.
const MAX_STORES: usize = 16;

/// The bytes of a store, the base of its slot, and its value.
type Stored = SmallVec<[(Range<i128>, ExprId, ExprId); 2]>;

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    // The printer recognizes a `va_list` by its accesses.
    if function.stack_slots.is_empty() || function.variadic {
        return 0;
    }
    let kept = if function.exprs.source.is_unoptimized { escaping_slots(function) } else { Default::default() };
    let (mut at_end, mut changes) = (vec![Stored::new(); function.blocks.len()], 0);
    let Function { blocks, exprs, .. } = function;
    for &id in context.cfg.reverse_postorder() {
        let mut stored =
            if let &[only] = context.cfg.predecessors(id) { at_end[only.index()].clone() } else { Stored::new() };
        let mut forward = |exprs: &mut Arena, stored: &Stored, root: ExprId| {
            let new = if stored.is_empty() { root } else { forwarded(exprs, stored, root) };
            changes += usize::from(new != root);
            new
        };
        let block = &mut blocks[id.index()];
        for stmt in &mut block.stmts {
            stmt.map_exprs(|root| forward(exprs, &stored, root));
            match stmt.kind {
                StmtKind::Assign { .. } => {}
                StmtKind::Store { address, value }
                    if let Some(bytes) = frame_bytes(exprs, address, exprs.width(value)) =>
                {
                    stored.retain(|(own, ..)| own.end <= bytes.start || bytes.end <= own.start);
                    let base = exprs.split_offset(address).0;
                    let is_at_hand = super::simplify::is_transparent(exprs, value) && !exprs.may_fault(value);
                    if is_at_hand && !matches!(exprs[base], Expr::Frame(slot) if kept.contains(slot.index())) {
                        stored.drain(..stored.len().saturating_sub(MAX_STORES - 1));
                        stored.push((bytes, base, value));
                    }
                }
                _ => stored.clear(),
            }
        }
        block.terminator.map_exprs(|root| forward(exprs, &stored, root));
        at_end[id.index()] = stored;
    }
    changes
}

fn forwarded(exprs: &mut Arena, stored: &Stored, id: ExprId) -> ExprId {
    let width = exprs.width(id);
    let (Expr::Load(address, _), true) = (exprs[id], width != Width::W80) else { return below(exprs, stored, id) };
    let Some(read) = frame_bytes(exprs, address, width) else { return below(exprs, stored, id) };
    let holds = |(bytes, base, value): &&(Range<i128>, ExprId, ExprId)| {
        bytes.start <= read.start
            && read.end <= bytes.end
            && *base == exprs.split_offset(address).0
            && exprs.width(*value) != Width::W80
    };
    let Some((bytes, _, value)) = stored.iter().find(holds) else { return id };
    let shift = 8 * (read.start - bytes.start) as u128;
    let shifted = if shift == 0 { *value } else { exprs.binary_const(BinaryOp::ShrU, *value, shift) };
    exprs.resize(shifted, width)
}

fn below(exprs: &mut Arena, stored: &Stored, id: ExprId) -> ExprId {
    if exprs.has_load(id) && exprs.has_frame(id) {
        exprs.map_operands(id, |exprs, operand| forwarded(exprs, stored, operand))
    } else {
        id
    }
}
