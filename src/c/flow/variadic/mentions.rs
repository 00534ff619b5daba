//! Where a function names its frame, and how.

use std::ops::Range;

use crate::c::tree::LIST_BYTES;
use crate::ir::{Arena, BinaryOp, Block, Callee, Expr, ExprId, Function, Intrinsic, Stmt, StmtKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Load,
    Store,
    /// The address is an argument, or is stored.
    Handed,
    /// It is an argument that is declared as a `va_list`, so the callee reaches no further.
    AsList,
    /// Other addresses may be computed from it.
    Computed,
}

/// An address in the frame, with the bytes that are accessed there, or else the first.
pub struct Mention {
    pub bytes: Range<i64>,
    pub used: Use,
}

pub fn overlap(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether a statement gets the address of the stack arguments.
pub fn takes_area(stmt: &Stmt) -> bool {
    stmt.as_intrinsic() == Some(Intrinsic::VariadicArea)
        && matches!(&stmt.kind, StmtKind::Call(it) if it.args.is_empty())
}

/// The offset of a fixed address in the frame.
pub fn frame_offset(exprs: &Arena, address: ExprId) -> Option<i64> {
    let (base, offset) = exprs.split_offset(address);
    matches!(exprs[base], Expr::Frame(_)).then_some(i32::try_from(offset).ok()?.into())
}

/// Adds those of an expression. `offset` is the sum of the constants that are added to it.
fn of_expr(exprs: &Arena, expr: ExprId, offset: i64, found: &mut Vec<Mention>) {
    match exprs[expr] {
        Expr::Frame(_) => found.push(Mention { bytes: offset..offset.saturating_add(1), used: Use::Computed }),
        Expr::Load(address, _) => of_address(exprs, address, exprs.width(expr).bytes(), Use::Load, found),
        Expr::Binary(BinaryOp::Add, a, b) => {
            let offset = offset.wrapping_add(exprs.split_offset(expr).1 as i64);
            [a, b].into_iter().for_each(|term| of_expr(exprs, term, offset, found));
        }
        Expr::Binary(BinaryOp::Sub, a, b) => {
            [(a, offset), (b, 0)].into_iter().for_each(|(term, offset)| of_expr(exprs, term, offset, found))
        }
        other => other.operands().for_each(|operand| of_expr(exprs, operand, 0, found)),
    }
}

fn of_address(exprs: &Arena, address: ExprId, size: u32, used: Use, found: &mut Vec<Mention>) {
    match frame_offset(exprs, address) {
        Some(offset) => found.push(Mention { bytes: offset..offset + i64::from(size), used }),
        None => of_expr(exprs, address, 0, found),
    }
}

pub fn of_stmt(exprs: &Arena, stmt: &Stmt) -> Vec<Mention> {
    let mut found = Vec::new();
    match stmt.kind {
        StmtKind::Assign { value, .. } => of_expr(exprs, value, 0, &mut found),
        StmtKind::Store { address, value } => {
            of_address(exprs, address, exprs.width(value).bytes(), Use::Store, &mut found);
            of_address(exprs, value, 1, Use::Handed, &mut found);
        }
        StmtKind::Call(ref call) => {
            let mut symbol = None;
            if let Callee::Address(callee) = call.callee {
                of_expr(exprs, callee, 0, &mut found);
                symbol = if let Expr::Symbol(id) = exprs[callee] { Some(exprs[id].address) } else { None };
            }
            for (at, &(arg, _)) in call.args.iter().enumerate() {
                let (size, used) = match (stmt.as_intrinsic(), at) {
                    (Some(Intrinsic::VolatileLoad), 0) => (exprs.var_width(call.results[0].0).bytes(), Use::Load),
                    (Some(Intrinsic::VolatileStore), 0) => (exprs.width(call.args[1].0).bytes(), Use::Store),
                    (Some(Intrinsic::VariadicArea), 0) => (LIST_BYTES as u32, Use::Load),
                    _ if symbol.is_some_and(|address| exprs.source.takes_list(address, at)) => (1, Use::AsList),
                    _ => (1, Use::Handed),
                };
                of_address(exprs, arg, size, used, &mut found);
            }
        }
    }
    found
}

/// Those of each block's phis and terminator.
pub fn of_edges(function: &Function) -> Vec<Vec<Mention>> {
    let of_block = |block: &Block| {
        let (sources, mut found) = (block.phis.iter().flat_map(|phi| &phi.sources).map(|source| &source.1), Vec::new());
        sources.chain(block.terminator.exprs()).for_each(|&expr| of_expr(&function.exprs, expr, 0, &mut found));
        found
    };
    function.blocks.iter().map(of_block).collect()
}
