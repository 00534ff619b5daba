//! Code sinking within a block: `y = x + 1` moves down past the other uses of `x`, so that the live ranges of the two
//! do not overlap and they coalesce. An update that only a phi needs goes onto the edge.

use smallvec::SmallVec;

use crate::analysis::{Uses, updated_var};
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Stmt, StmtKind, Terminator, VarId, Width};
use crate::passes::context::Context;

/// The most updates that wait for their first use at once.
const MAX_WAITING: usize = 12;

pub(in crate::passes) fn run(function: &mut Function, _: &mut Context) -> usize {
    let (blocks, mut uses) = (function.block_ids(), None);
    let sink = |id: BlockId| match function[id].stmts.iter().any(|stmt| as_update(&function.exprs, stmt).is_some()) {
        true => {
            let uses = uses.get_or_insert_with(|| Uses::new(function));
            sink_in_block(function, id, uses)
        }
        false => 0,
    };
    blocks.map(sink).sum()
}

fn as_update(exprs: &Arena, stmt: &Stmt) -> Option<(VarId, ExprId)> {
    stmt.as_assign().filter(|&(_, value)| !exprs.may_fault(value) && updated_var(exprs, value).is_some())
}

fn sink_in_block(function: &mut Function, id: BlockId, uses: &mut Uses) -> usize {
    let stmts = std::mem::take(&mut function[id].stmts);
    let count = stmts.len();
    let mut schedule = Schedule { uses, waiting: SmallVec::new(), placed: Vec::with_capacity(count), changes: 0 };
    let Function { blocks, exprs, .. } = function;
    for (line, mut stmt) in stmts.into_iter().enumerate() {
        if !schedule.waiting.is_empty() {
            let mut is_address = matches!(stmt.kind, StmtKind::Store { .. });
            stmt.map_exprs(|expr| schedule.resolve(exprs, expr, std::mem::take(&mut is_address)));
        }
        match as_update(exprs, &stmt).filter(|_| schedule.waiting.len() < MAX_WAITING) {
            Some((dst, value)) => schedule.waiting.push(Update { dst, value, line, origin: stmt.origin }),
            None => schedule.push(exprs, line, stmt),
        }
    }
    blocks[id.index()].terminator.map_exprs(|expr| schedule.resolve(exprs, expr, false));
    let Schedule { uses, waiting, .. } = &mut schedule;
    waiting.retain(|update| uses[update.dst] > 0);
    if let Terminator::Branch { then, otherwise, .. } = blocks[id.index()].terminator {
        for target in [then, otherwise] {
            blocks[target.index()].map_sources_from(id, |source| {
                let at = waiting.iter().position(|update| exprs.var(update.dst) == source && uses[update.dst] == 1);
                at.map_or(source, |at| waiting.remove(at).value)
            });
        }
    }
    schedule.place(exprs, &|_| true);
    let changes = schedule.changes + count - schedule.placed.len();
    blocks[id.index()].stmts = schedule.placed;
    changes
}

/// An assignment that has not been placed yet, with the line at which it stood.
struct Update {
    dst: VarId,
    value: ExprId,
    line: usize,
    origin: u64,
}

/// The new order of one block.
struct Schedule<'a> {
    uses: &'a mut Uses,
    waiting: SmallVec<[Update; MAX_WAITING]>,
    placed: Vec<Stmt>,
    /// The statements that have moved up, and the addresses that have been rebased.
    changes: usize,
}

impl Schedule<'_> {
    /// Places the waiting updates that pass a test.
    fn place(&mut self, exprs: &Arena, test: &dyn Fn(&Update) -> bool) {
        while let Some(at) = self.waiting.iter().position(test) {
            let Update { dst, value, line, origin } = self.waiting.remove(at);
            self.push(exprs, line, Stmt::assign(dst, value, origin));
        }
    }

    /// Places a statement, after what still reads the variable that it updates.
    fn push(&mut self, exprs: &Arena, line: usize, stmt: Stmt) {
        if let Some((dst, old)) = stmt.as_assign().and_then(|(dst, value)| Some((dst, updated_var(exprs, value)?))) {
            self.place(exprs, &|other| reads(exprs, other.value, old) && !reads(exprs, other.value, dst));
        }
        self.changes += usize::from(self.placed.len() < line);
        self.placed.push(stmt);
    }

    /// Rebases each offset from a pointer that waits to be advanced on its old value, and places what is still needed.
    fn resolve(&mut self, exprs: &mut Arena, expr: ExprId, is_address: bool) -> ExprId {
        let (base, offset) = exprs.split_offset(expr);
        let Some(var) = exprs.as_var(base) else {
            let is_load = matches!(exprs[expr], Expr::Load(..));
            return exprs.map_operands(expr, |exprs, operand| self.resolve(exprs, operand, is_load));
        };
        let Some(update) = self.waiting.iter().find(|update| update.dst == var) else { return expr };
        let (old, step) = exprs.split_offset(update.value);
        if let (true, Some(old_var), Width::W64) = (is_address && offset != 0, exprs.as_var(old), exprs.width(expr)) {
            self.uses.transfer(var, old_var);
            self.changes += 1;
            return match offset + step {
                0 => old,
                offset => exprs.binary_const(BinaryOp::Add, old, offset as u128),
            };
        }
        self.place(exprs, &|update| update.dst == var);
        expr
    }
}

fn reads(exprs: &Arena, expr: ExprId, var: VarId) -> bool {
    let mut found = false;
    exprs.for_each_var(expr, &mut |read| found |= read == var);
    found
}
