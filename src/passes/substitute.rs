//! Forward substitution (expression propagation): builds trees by moving each single-use value into its use.

use super::READABLE_SIZE;
use super::context::Context;
use crate::analysis::Uses;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, Function, LaneOp, StmtKind};

#[derive(Clone, Copy)]
enum State {
    Fixed,
    /// Read once, and defined by the statement at this position in the function.
    Movable(ExprId, u32),
    Moved,
}

#[derive(Default)]
struct Mover {
    states: Vec<State>,
    /// The positions of the block's first statement, and of the first one after the latest store or call.
    block_start: u32,
    memory_start: u32,
    /// The size of the tree that is being filled.
    size: usize,
    moved: usize,
}

impl Mover {
    #[inline]
    fn fill(&mut self, exprs: &mut Arena, root: ExprId) -> ExprId {
        if !exprs.reads_any(root, |var| matches!(self.states[var.index()], State::Movable(..))) {
            return root;
        }
        self.size = exprs.size(root);
        self.substitute(exprs, root).0
    }

    /// The new tree, and the position of the latest statement that moved into it.
    fn substitute(&mut self, exprs: &mut Arena, id: ExprId) -> (ExprId, Option<u32>) {
        match exprs[id] {
            Expr::Var(var) if let State::Movable(value, position) = self.states[var.index()] => {
                let grown = self.size + exprs.size(value) - 1;
                let fits = grown <= READABLE_SIZE || self.size == 1 || grown == self.size;
                if !fits || position < if exprs.has_load(value) { self.memory_start } else { self.block_start } {
                    return (id, None);
                }
                (self.states[var.index()], self.size) = (State::Moved, grown);
                self.moved += 1;
                (value, Some(position))
            }
            // A signed division reads this product twice, and could not take the load back out of it.
            Expr::Binary(BinaryOp::Lanes(LaneOp::MulHighS, _), a, b)
                if exprs.as_var(a).is_some() && exprs.as_const(b).is_some() =>
            {
                (id, None)
            }
            // Compilers mostly evaluate from left to right, so the order of the statements is that of the source.
            Expr::Binary(op, a, b) if op.commutes() => match [a, b].map(|operand| self.substitute(exprs, operand)) {
                [(_, None), (_, None)] => (id, None),
                [(a, Some(first)), (b, Some(second))] if second < first => (exprs.binary(op, b, a), Some(first)),
                [(a, first), (b, second)] => (exprs.binary(op, a, b), first.max(second)),
            },
            Expr::Var(_) | Expr::Const(_) => (id, None),
            _ => {
                let mut latest = None;
                let new = exprs.map_operands(id, |exprs, operand| {
                    let (operand, position) = self.substitute(exprs, operand);
                    latest = latest.max(position);
                    operand
                });
                (new, latest)
            }
        }
    }
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    // A move changes no count but that of the variable that goes.
    let uses = context.uses.get_or_init(|| Uses::new(function));
    let states = vec![State::Fixed; function.exprs.var_count()];
    let Function { blocks, exprs, .. } = function;
    let (mut mover, mut position) = (Mover { states, ..Mover::default() }, 0);
    for block in blocks {
        let moved_before = mover.moved;
        (mover.block_start, mover.memory_start) = (position, position);
        for stmt in &mut block.stmts {
            stmt.map_exprs(|expr| mover.fill(exprs, expr));
            match stmt.kind {
                StmtKind::Assign { dst, value }
                    if uses[dst] == 1 && !exprs.has_undefined(value) && !exprs.source.is_local(dst) =>
                {
                    mover.states[dst.index()] = State::Movable(value, position);
                }
                StmtKind::Assign { .. } => {}
                StmtKind::Store { .. } | StmtKind::Call(_) => mover.memory_start = position + 1,
            }
            position += 1;
        }
        block.terminator.map_exprs(|expr| mover.fill(exprs, expr));
        if mover.moved > moved_before {
            block.stmts.retain(|stmt| {
                stmt.as_assign().is_none_or(|(dst, _)| !matches!(mover.states[dst.index()], State::Moved))
            });
        }
    }
    mover.moved
}
