//! Builds expression trees, by moving each value that is read once into its reader.

use super::READABLE_SIZE;
use super::trace::Context;
use crate::ir::{Arena, ExprId, Function, StmtKind};

/// Moves every definition with one use into that use, if both are in one block, and tells whether any moved. A value
/// that holds a load does not move across a store or a call, and no tree grows past 40 nodes.
pub fn substitute_once(function: &mut Function) -> bool {
    super::table::SUBSTITUTE.apply(function) > 0
}

#[derive(Clone, Copy)]
enum State {
    Unread,
    ReadOnce,
    Shared,
    /// Read once, and defined in this block after this many effects in the function.
    Movable {
        value: ExprId,
        block: u32,
        effects: u32,
    },
    Moved,
}

pub(super) fn run(function: &mut Function, _: &mut Context) -> usize {
    let mut states = vec![State::Unread; function.exprs.var_count()];
    function.for_each_expr(|expr| {
        function.exprs.for_each_var(expr, &mut |var| {
            let state = &mut states[var.index()];
            *state = if matches!(state, State::Unread) { State::ReadOnce } else { State::Shared };
        });
    });
    let Function { blocks, exprs, .. } = function;
    let (mut effects, mut moved) = (0, 0);
    for (block, index) in blocks.iter_mut().zip(0..) {
        let moved_before = moved;
        for stmt in &mut block.stmts {
            stmt.map_exprs(|expr| fill(exprs, expr, &mut states, (index, effects), &mut moved));
            match stmt.kind {
                StmtKind::Assign { dst, value } if matches!(states[dst.index()], State::ReadOnce) => {
                    states[dst.index()] = State::Movable { value, block: index, effects };
                }
                StmtKind::Assign { .. } => {}
                StmtKind::Store { .. } | StmtKind::Call(_) => effects += 1,
            }
        }
        block.terminator.map_exprs(|expr| fill(exprs, expr, &mut states, (index, effects), &mut moved));
        if moved > moved_before {
            block
                .stmts
                .retain(|stmt| stmt.as_assign().is_none_or(|(dst, _)| !matches!(states[dst.index()], State::Moved)));
        }
    }
    moved
}

/// Moves into an expression what may move to this block and this count of effects.
fn fill(exprs: &mut Arena, root: ExprId, states: &mut [State], here: (u32, u32), moved: &mut usize) -> ExprId {
    let mut size = exprs.size(root);
    substitute(exprs, root, &mut |exprs, id| {
        let state = &mut states[exprs.as_var(id)?.index()];
        let State::Movable { value, block, effects } = *state else { return None };
        let grown = size + exprs.size(value) - 1;
        let fits = grown <= READABLE_SIZE || size == 1 || grown == size;
        (block == here.0 && (effects == here.1 || !exprs.has_load(value)) && fits).then(|| {
            (*state, size) = (State::Moved, grown);
            *moved += 1;
            value
        })
    })
}

fn substitute(exprs: &mut Arena, id: ExprId, value: &mut impl FnMut(&Arena, ExprId) -> Option<ExprId>) -> ExprId {
    value(exprs, id).unwrap_or_else(|| exprs.map_operands(id, |exprs, operand| substitute(exprs, operand, value)))
}
