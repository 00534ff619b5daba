//! Simplifies each expression with what the branches above it have found: correlated value propagation.
//!
//! A comparison that those facts decide becomes a constant. The rules and the recovery of divisions see the narrower
//! ranges too, and may make an expression smaller. A phi that corrects a negative value, as a division does before it
//! shifts, becomes a select, which the simplifier can see through.

use super::context::Context;
use super::rules::{Match, Scope};
use super::{READABLE_SIZE, Trace, division};
use crate::analysis::{Cfg, Dominators, Ranges, Uses, only_entry};
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Stmt, Terminator, UnaryOp, Width};

struct Propagator<'a> {
    scope: Scope,
    recognize_division: bool,
    trace: &'a mut Trace,
    origin: u64,
    changes: usize,
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let Context { cfg, dominators, uses, trace, recognize_division, .. } = context;
    if function.blocks.len() == 1 {
        return 0;
    }
    let dominators = dominators.get_or_init(|| Dominators::new(cfg));
    let uses = uses.get_or_init(|| Uses::new(function)).clone();
    let scope = Scope { ranges: Ranges::without_definitions(&function.exprs), uses };
    let mut propagator = Propagator { scope, recognize_division: *recognize_division, trace, origin: 0, changes: 0 };
    let mut open: Vec<(BlockId, usize)> = Vec::new();
    for &id in dominators.preorder() {
        let Scope { ranges, uses } = &mut propagator.scope;
        while let Some((_, mark)) = open.pop_if(|(above, _)| !dominators.dominates(*above, id)) {
            ranges.forget(mark);
        }
        open.push((id, ranges.mark()));
        if let Some(from) = only_entry(cfg, dominators, id)
            && function[from].terminator.exprs().iter().any(|&test| reaches_others(&function.exprs, ranges, uses, test))
        {
            ranges.assume_edge(function, from, id);
        }
        if propagator.recognize_division {
            propagator.convert_corrections(function, cfg, dominators, id);
        }
        let Function { blocks, exprs, .. } = &mut *function;
        let block = &mut blocks[id.index()];
        for stmt in &mut block.stmts {
            propagator.origin = stmt.origin;
            stmt.map_exprs(|root| propagator.root(exprs, root));
            let assigned = stmt.as_assign().filter(|&(_, value)| !exprs.has_undefined(value));
            assigned.inspect(|&(dst, value)| propagator.scope.ranges.define(dst, value));
        }
        propagator.origin = block.terminator_origin;
        block.terminator.map_exprs(|root| propagator.root(exprs, root));
    }
    propagator.changes
}

/// Whether a test can say anything of a value that is read elsewhere. Most test a load or a result just once.
fn reaches_others(exprs: &Arena, ranges: &Ranges, uses: &Uses, id: ExprId) -> bool {
    match exprs[id] {
        Expr::Var(var) => {
            uses[var] != 1 || ranges.definition(var).is_some_and(|value| !matches!(exprs[value], Expr::Load(..)))
        }
        Expr::Symbol(_) | Expr::Frame(_) => true,
        Expr::Load(..) => false,
        expr => expr.operands().any(|operand| reaches_others(exprs, ranges, uses, operand)),
    }
}

impl Propagator<'_> {
    fn root(&mut self, exprs: &mut Arena, root: ExprId) -> ExprId {
        let is_open =
            self.scope.ranges.mark() > 0 && exprs.size(root) <= 4 * READABLE_SIZE && !exprs.has_undefined(root);
        if is_open { self.rewrite(exprs, root) } else { root }
    }

    /// Rewrites the outermost nodes that can be, each once.
    fn rewrite(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        use BinaryOp::*;
        if exprs.size(id) == 1 && exprs.width(id) != Width::W1 {
            return id;
        }
        if let Some(simpler) = self.simplified(exprs, id) {
            self.changes += 1;
            return simpler;
        }
        match exprs[id] {
            // A plain offset is no division, and has no rule that needs a range.
            Expr::Load(address, _) if exprs.size(exprs.split_offset(address).0) == 1 => id,
            // The printer drops the mask of a count only where the C shows its range.
            Expr::Binary(op @ (Shl | ShrU | ShrS), a, count) => {
                let a = self.rewrite(exprs, a);
                exprs.binary(op, a, count)
            }
            _ => exprs.map_operands(id, |exprs, operand| self.rewrite(exprs, operand)),
        }
    }

    fn simplified(&mut self, exprs: &mut Arena, id: ExprId) -> Option<ExprId> {
        use BinaryOp::*;
        let rounds = match exprs[id] {
            _ if exprs.may_fault(id) || exprs.as_const(id).is_some() => return None,
            _ if exprs.width(id) == Width::W1 => {
                return self.scope.ranges.decide(exprs, id).map(|outcome| exprs.constant(outcome.into(), Width::W1));
            }
            Expr::Binary(ShrU | ShrS | Sub | Add, ..) | Expr::Unary(UnaryOp::Trunc, _) => true,
            Expr::Binary(And | MinS | MinU | MaxS | MaxU, ..) | Expr::Unary(UnaryOp::Abs, _) => false,
            _ => return None,
        };
        let (ranges, mut is_constrained) = (&self.scope.ranges, false);
        exprs.walk(id, &mut |part| is_constrained |= ranges.is_constrained(part));
        is_constrained = is_constrained
            || exprs.reads_any(id, |var| {
                let definition = ranges.definition(var);
                definition.is_some_and(|value| exprs.reads_any(value, |read| ranges.is_constrained(exprs.var(read))))
            });
        if !is_constrained {
            return None;
        }
        if rounds {
            let fold =
                self.recognize_division.then(|| division::recognize(exprs, &mut self.scope, id, self.origin))??;
            self.trace.folds.push(fold);
            return self.trace.folds.last().map(|fold| fold.result);
        }
        let result = Match::find(exprs, &mut self.scope, id, |_| true)?.result(exprs, &mut self.scope, |_, _, id| id);
        (exprs.size(result) < exprs.size(id) && !exprs.may_fault(result)).then_some(result)
    }

    /// Turns `phi(x, f(x))` after a test of the sign of `x` into a select, if that is or starts a division.
    fn convert_corrections(&mut self, function: &mut Function, cfg: &Cfg, dominators: &Dominators, join: BlockId) {
        let (&[a, b], Some(test)) = (cfg.predecessors(join), dominators.parent(join)) else { return };
        let Terminator::Branch { condition, then, .. } = function[test].terminator else { return };
        let Function { blocks, exprs, .. } = function;
        let is_zero = |id| exprs.as_const(id) == Some(0);
        let is_negative = match exprs[condition] {
            _ if exprs.may_fault(condition) || exprs.has_undefined(condition) => return,
            Expr::Binary(BinaryOp::LtS, _, zero) if is_zero(zero) => true,
            Expr::Binary(BinaryOp::LeS, zero, _) if is_zero(zero) => false,
            _ => return,
        };
        let arm = if a == test { b } else { a };
        let is_pure =
            |stmt: &Stmt| stmt.as_assign().is_some_and(|it| !exprs.may_fault(it.1) && !exprs.has_undefined(it.1));
        let corrects = [a, b].contains(&test)
            && cfg.predecessors(arm) == [test]
            && cfg.successors(arm) == [join]
            && (then == arm) == is_negative
            && blocks[arm.index()].phis.is_empty();
        let stmts = &blocks[arm.index()].stmts;
        if !corrects || stmts.len() > 4 || !stmts.iter().all(is_pure) {
            return;
        }
        let (definitions, origin) =
            (Vec::from_iter(stmts.iter().filter_map(Stmt::as_assign)), blocks[test.index()].terminator_origin);
        let mut selects = Vec::new();
        blocks[join.index()].phis.retain(|phi| {
            let Some((plain, mut corrected)) = phi.source(test).zip(phi.source(arm)) else { return true };
            for &(dst, value) in
                definitions.iter().rev().filter(|_| exprs.size(corrected) <= READABLE_SIZE).collect::<Vec<_>>()
            {
                corrected = exprs.replace_vars(corrected, &mut |var| (var == dst).then_some(value));
            }
            let [first, second] = if is_negative { [corrected, plain] } else { [plain, corrected] };
            let select = exprs.select(condition, first, second);
            let (base, bias) = exprs.split_offset(corrected);
            let is_bias = base == plain
                && bias > 0
                && (bias + 1).count_ones() == 1
                && exprs[condition].operands().any(|it| it == plain);
            let is_division = exprs.size(select) <= READABLE_SIZE
                && !exprs.has_undefined(select)
                && (is_bias || division::recognize(exprs, &mut self.scope, select, origin).is_some());
            selects.extend(is_division.then(|| Stmt::assign(phi.dst, select, origin)));
            !is_division
        });
        self.changes += selects.len();
        blocks[join.index()].stmts.splice(..0, selects);
    }
}
