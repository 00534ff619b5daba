//! The pass for the divisions that are too rare for the simplifier to look for at every node.

use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::wide::Rewriter;
use super::{exact, lanes, record};
use crate::analysis::{Ranges, Uses};
use crate::ir::{Arena, BinaryOp, Expr, ExprId, Function, LaneOp, UnaryOp, Width};
use crate::passes::context::Context;
use crate::passes::rules::Scope;
use crate::passes::{Step, Trace};

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let exprs = &function.exprs;
    if !context.recognize_division || !(0..exprs.expr_count()).any(|at| is_evidence(exprs, ExprId::new(at))) {
        return 0;
    }
    let mut scope = Scope {
        ranges: Ranges::on(function, &context.cfg),
        uses: context.uses.get_or_init(|| Uses::new(function)).clone(),
    };
    let Function { blocks, exprs, .. } = function;
    // The words of a wide product are no exact divisions, even where the whole is not understood.
    let wide_factor = |at: usize| match exprs[ExprId::new(at)] {
        Expr::Binary(BinaryOp::Mul, a, factor) if exprs.width(a) == Width::W128 => exprs.as_const(factor),
        _ => None,
    };
    let (wide_factors, mut changes) = ((0..exprs.expr_count()).filter_map(wide_factor).collect(), 0);
    let scales_lanes = (0..exprs.expr_count()).any(|at| scales_lanes(exprs, ExprId::new(at)));
    let mut folder = Folder { scope: &mut scope, trace: &mut context.trace, wide_factors, scales_lanes, origin: 0 };
    let mut fold = |origin: u64, root: ExprId| {
        folder.origin = origin;
        let new = folder.rewrite(exprs, root);
        changes += usize::from(new != root);
        new
    };
    for block in blocks {
        for stmt in &mut block.stmts {
            let origin = stmt.origin;
            stmt.map_exprs(|root| fold(origin, root));
        }
        let origin = block.terminator_origin;
        block.terminator.map_exprs(|root| fold(origin, root));
    }
    changes
}

/// Whether a node is one that only such a division is likely to have.
fn is_evidence(exprs: &Arena, id: ExprId) -> bool {
    match exprs[id] {
        Expr::Binary(BinaryOp::Mul, _, factor) => {
            exprs.as_const(factor).is_some_and(|factor| exact::divisor_of(factor, exprs.width(id)).is_some())
        }
        Expr::Binary(BinaryOp::RemU, a, b) => {
            let is_sum = matches!(exprs[a], Expr::Binary(BinaryOp::Add, _, carry) if matches!(exprs[carry], Expr::Unary(UnaryOp::Zext, _)));
            is_sum && exprs.as_const(b).is_some()
        }
        _ => scales_lanes(exprs, id),
    }
}

/// Whether a node multiplies a vector by a constant.
fn scales_lanes(exprs: &Arena, id: ExprId) -> bool {
    use LaneOp::*;
    matches!(exprs[id], Expr::Binary(BinaryOp::Lanes(MulHighS | MulHighU | MulLowHalvesS | MulLowHalvesU | Mul, _), a, b)
        if exprs.as_const(a).or(exprs.as_const(b)).is_some())
}

struct Folder<'a> {
    scope: &'a mut Scope,
    trace: &'a mut Trace,
    wide_factors: FxHashSet<u128>,
    scales_lanes: bool,
    origin: u64,
}

impl Folder<'_> {
    /// Folds the outermost nodes that can be.
    fn rewrite(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        let (origin, expr) = (self.origin, exprs[id]);
        let found = match expr {
            _ if exprs.has_undefined(id) => None,
            // A product that is rotated is meant for any dividend, as in a test of divisibility.
            Expr::Binary(BinaryOp::RotateLeft | BinaryOp::RotateRight, ..) => return id,
            _ if let Some(new) =
                (Rewriter { exprs, ranges: &self.scope.ranges, trace: self.trace, origin }).rewrite(id) =>
            {
                return new;
            }
            Expr::Binary(..) if exprs.width(id) == Width::W128 => {
                self.scales_lanes.then(|| lanes::recognize(exprs, self.scope, id)).flatten()
            }
            Expr::Binary(_, _, factor) if exprs.as_const(factor).is_some_and(|it| self.wide_factors.contains(&it)) => {
                None
            }
            _ => exact::recognize(exprs, &self.scope.ranges, id),
        };
        let fold = found.map(|found| record(exprs, &self.scope.ranges, id, found, origin));
        // The remainder of lanes is spelled with a quotient, and would be found again.
        let Some(fold) = fold.filter(|fold| fold.matched != fold.result) else {
            return exprs.map_operands(id, |exprs, operand| self.rewrite(exprs, operand));
        };
        let (before, after, operands) = (fold.matched, fold.result, smallvec![(fold.dividend, false)]);
        self.trace.steps.push(Step { rule: "division", before, after, operands, origin });
        self.trace.folds.push(fold);
        after
    }
}
