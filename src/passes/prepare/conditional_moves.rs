//! Undoes if-conversion: a select, a minimum or a maximum that may keep a dying value gets an assignment of its own.
//!
//! The two then coalesce, and `f(max(x, 8))` prints as `if (x < 8) x = 8; f(x);`.

use crate::ir::{Arena, BinaryOp, Expr, ExprId, Function, Stmt, Terminator, VarId, Width};
use crate::passes::context::Context;

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    if function.exprs.source.is_unoptimized {
        return 0;
    }
    let (order, Function { blocks, exprs, .. }) = (context.cfg.reverse_postorder(), function);
    // Going up the reverse postorder, what has not been read yet is taken to be dead.
    let mut namer = Namer { is_read: vec![false; exprs.var_count()], exprs, named: Vec::new(), origin: 0 };
    let mut changes = 0;
    for &id in order.iter().rev() {
        let phis = context.cfg.successors(id).iter().flat_map(|next| &blocks[next.index()].phis);
        phis.filter_map(|phi| phi.source(id)).for_each(|source| namer.read(source));
        let block = &mut blocks[id.index()];
        // A select that is returned reads best as two returns.
        let returns = matches!(block.terminator, Terminator::Return(_));
        namer.origin = block.terminator_origin;
        block.terminator.map_exprs(|expr| match namer.exprs[expr] {
            Expr::Select(..) if returns => expr,
            _ => namer.name(expr, None),
        });
        block.terminator.exprs().iter().for_each(|&expr| namer.read(expr));
        let mut added = vec![(block.stmts.len(), namer.finish())];
        for (line, stmt) in block.stmts.iter_mut().enumerate().rev() {
            let dst = stmt.as_assign().map(|it| it.0);
            namer.origin = stmt.origin;
            stmt.map_exprs(|expr| namer.name(expr, dst));
            stmt.for_each_expr(|expr| namer.read(expr));
            added.extend(Some((line, namer.finish())).filter(|it| !it.1.is_empty()));
        }
        for (line, named) in added {
            changes += named.len();
            block.stmts.splice(line..line, named);
        }
    }
    changes
}

struct Namer<'a> {
    exprs: &'a mut Arena,
    is_read: Vec<bool>,
    /// The assignments that go before the current statement.
    named: Vec<Stmt>,
    origin: u64,
}

impl Namer<'_> {
    fn read(&mut self, expr: ExprId) {
        self.exprs
            .for_each_var(expr, &mut |var| self.is_read.get_mut(var.index()).into_iter().for_each(|it| *it = true));
    }

    fn finish(&mut self) -> Vec<Stmt> {
        let named = std::mem::take(&mut self.named);
        named.iter().for_each(|stmt| stmt.for_each_expr(|expr| self.read(expr)));
        named
    }

    fn dying(&self, id: ExprId) -> Option<VarId> {
        self.exprs.as_var(id).filter(|var| self.is_read.get(var.index()) != Some(&true))
    }

    fn assign(&mut self, model: VarId, value: ExprId) -> ExprId {
        let var = self.exprs.new_version(model, self.exprs.width(value));
        self.named.push(Stmt::assign(var, value, self.origin));
        self.exprs.var(var)
    }

    /// Names the conditional moves in the parts of an expression that are always evaluated. `dst` is the
    /// variable that it is assigned to.
    fn name(&mut self, id: ExprId, dst: Option<VarId>) -> ExprId {
        use BinaryOp::*;
        let is_scalar = (Width::W8..=Width::W64).contains(&self.exprs.width(id));
        let (value, kept) = match self.exprs[id] {
            _ if self.exprs.size(id) < 3 || self.exprs.has_undefined(id) => return id,
            Expr::Select(_, a, b) => (id, self.dying(b).or(self.dying(a)).filter(|_| is_scalar)),
            Expr::Binary(op @ (MinS | MinU | MaxS | MaxU), a, b) if is_scalar => {
                self.clamp(op, [a, b], dst).unwrap_or((id, None))
            }
            Expr::Binary(And | Or, ..) if !is_scalar => return id,
            expr => {
                let new = expr.map(|operand| self.name(operand, None));
                return if new == expr { id } else { self.exprs.intern(new, self.exprs.width(id)) };
            }
        };
        kept.filter(|_| dst.is_none()).map_or(value, |kept| self.assign(kept, value))
    }

    /// A minimum or a maximum as that of a dying variable and a bound that is cheap to repeat.
    fn clamp(&mut self, op: BinaryOp, [a, b]: [ExprId; 2], dst: Option<VarId>) -> Option<(ExprId, Option<VarId>)> {
        let exprs = &*self.exprs;
        let worth =
            |id: ExprId| (self.dying(id).is_some(), exprs.size(id) > 1 && !exprs.has_load(id), exprs.size(id) > 1);
        let kept = usize::from(worth(b) > worth(a));
        let (mut operands, mut models) = ([a, b], [None; 2]);
        for (&operand, model) in operands.iter().zip(&mut models) {
            exprs.for_each_var(operand, &mut |var| *model = model.or(Some(var)));
        }
        models[kept] = dst.or(models[kept]);
        let model = models[kept].filter(|_| worth(operands[kept]) > (false, false, false))?;
        for (operand, own) in operands.iter_mut().zip(models) {
            if self.exprs.size(*operand) > 1 {
                *operand = self.name(*operand, None);
            }
            if self.exprs.size(*operand) > 1 {
                *operand = self.assign(own.unwrap_or(model), *operand);
            }
        }
        Some((self.exprs.binary(op, operands[0], operands[1]), self.exprs.as_var(operands[kept])))
    }
}
