//! Puts the stores of the IR that stand for `va_start` where the reader has them, since the proof matches stores in order.
//!
//! A store only changes places with a statement that cannot touch its bytes.

use std::ops::Range;

use minidec::ir::{
    Arena, BinaryOp, Block, BlockId, Expr, ExprId, Form, Function, Intrinsic, StackSlotId, Stmt, StmtKind,
};

use crate::c::save_area::{LIST_BYTES, SaveArea, frame_offset, frame_store};

/// The IR with its saves first, each list's stores together, and the save area in a slot of its own.
pub fn gather(ir: &Function, area: &SaveArea) -> Function {
    let mut gathered = ir.clone();
    if ir.form != Form::Ssa {
        return gathered;
    }
    for (id, mut is_exposed) in ir.block_ids().zip(exposed_blocks(ir)) {
        let mark = |stmt: &Stmt| {
            is_exposed |= exposes(&ir.exprs, stmt);
            (stmt.clone(), is_exposed)
        };
        let mut stmts: Vec<_> = ir[id].stmts.iter().map(mark).collect();
        if id == BlockId::ENTRY {
            hoist_saves(ir, area, &mut stmts);
        }
        area.lists.iter().for_each(|&list| sink_fields(ir, area, list, &mut stmts));
        gathered[id].stmts = stmts.into_iter().map(|(stmt, _)| relocate(ir, area, &mut gathered.exprs, stmt)).collect();
    }
    gathered.stack_slots.push(SaveArea::slot());
    gathered
}

/// A statement, with whether a pointer may lead into the frame there.
type Marked = (Stmt, bool);

fn hoist_saves(ir: &Function, area: &SaveArea, stmts: &mut [Marked]) {
    let can_pass = |it: &&Marked| area.is_save(ir, &it.0) || misses(&ir.exprs, it, &area.reserved());
    let movable = stmts.iter().take_while(can_pass).count();
    stmts[..movable].sort_by_key(|(stmt, _)| match frame_store(&ir.exprs, stmt) {
        _ if stmt.as_intrinsic() == Some(Intrinsic::VariadicArea) => i64::MIN,
        Some((offset, _)) if area.is_save(ir, stmt) => offset,
        _ => i64::MAX,
    });
}

/// Moves the stores of each start of a list down to the last of the four.
fn sink_fields(ir: &Function, area: &SaveArea, list: i64, stmts: &mut [Marked]) {
    let exprs = &ir.exprs;
    let field = |stmt: &Stmt| {
        let (offset, value) = frame_store(exprs, stmt).filter(|store| !exprs.has_load(store.1))?;
        [(0, 4), (4, 4), (8, 8), (16, 8)].iter().position(|&it| it == (offset - list, exprs.width(value).bytes()))
    };
    let (mut places, mut points_there) = ([None; 4], false);
    for at in 0..stmts.len() {
        match field(&stmts[at].0) {
            Some(index) => places[index] = Some(at),
            None if misses(exprs, &stmts[at], &(list..list + LIST_BYTES)) => continue,
            None => places = [None; 4],
        }
        points_there |= area.list_of(exprs, &stmts[at].0).is_some();
        if let (Some(Some(first)), true) = (places.into_iter().min(), points_there) {
            // The sort is stable, so two stores to one field keep their order.
            stmts[first..=at].sort_by_key(|(stmt, _)| field(stmt));
            (places, points_there) = ([None; 4], false);
        }
    }
}

/// Has a statement name the save area by its own slot.
fn relocate(ir: &Function, area: &SaveArea, exprs: &mut Arena, mut stmt: Stmt) -> Stmt {
    let (is_save, is_start) = (area.is_save(ir, &stmt), area.list_of(&ir.exprs, &stmt).is_some());
    if let (StmtKind::Store { address, value }, true) = (&mut stmt.kind, is_save || is_start) {
        let (moved, base) = (if is_save { address } else { value }, exprs.frame_of(StackSlotId::new(1)));
        let offset = frame_offset(exprs, *moved).expect("it is in the area");
        *moved = exprs.binary_const(BinaryOp::Add, base, offset as u128);
    }
    stmt
}

/// Whether a statement cannot touch some bytes of the frame.
fn misses(exprs: &Arena, (stmt, is_exposed): &Marked, bytes: &Range<i64>) -> bool {
    let is_apart = |address: ExprId, value: ExprId| match frame_offset(exprs, address) {
        Some(start) => start >= bytes.end || start + i64::from(exprs.width(value).bytes()) <= bytes.start,
        None => !is_exposed || matches!(exprs[exprs.split_offset(address).0], Expr::Symbol(_)),
    };
    let mut is_clear = match stmt.kind {
        StmtKind::Assign { .. } => true,
        StmtKind::Store { address, value } => is_apart(address, value),
        StmtKind::Call(_) => stmt.as_intrinsic() == Some(Intrinsic::VariadicArea),
    };
    let mut visit = |part| is_clear &= !matches!(exprs[part], Expr::Load(address, _) if !is_apart(address, part));
    stmt.for_each_expr(|root| exprs.walk(root, &mut visit));
    is_clear
}

fn names_frame(exprs: &Arena, expr: ExprId) -> bool {
    matches!(exprs[expr], Expr::Frame(_)) || exprs[expr].operands().any(|operand| names_frame(exprs, operand))
}

/// Whether a statement does more with the frame than to store there. Even a load may give one of its addresses.
fn exposes(exprs: &Arena, stmt: &Stmt) -> bool {
    if let Some((_, value)) = frame_store(exprs, stmt) {
        return frame_offset(exprs, value).is_none() && names_frame(exprs, value);
    }
    let mut is_named = false;
    stmt.for_each_expr(|expr| is_named |= names_frame(exprs, expr));
    is_named
}

/// For each block, whether a pointer may lead into the frame at its start.
fn exposed_blocks(ir: &Function) -> Vec<bool> {
    let on_edges = |block: &Block| {
        let sources = block.phis.iter().flat_map(|phi| &phi.sources).map(|source| &source.1);
        sources.chain(block.terminator.exprs()).any(|&expr| names_frame(&ir.exprs, expr))
    };
    let mut exposed: Vec<_> = ir.blocks.iter().map(on_edges).collect();
    let is_source = |id: &BlockId| exposed[id.index()] || ir[*id].stmts.iter().any(|stmt| exposes(&ir.exprs, stmt));
    let mut pending: Vec<_> = ir.block_ids().filter(is_source).collect();
    while let Some(block) = pending.pop() {
        let successors = ir[block].terminator.successors();
        pending.extend(successors.filter(|next| !std::mem::replace(&mut exposed[next.index()], true)));
    }
    exposed
}
