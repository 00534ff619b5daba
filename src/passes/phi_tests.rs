//! Replaces a phi of tests by the test of a phi: beside `s = phi(a, b)`, `phi(a <u 7, b <u 7)` is `s <u 7`.
//!
//! A compiler leaves such a phi where two paths compare and then share one conditional jump. In a dispatcher it would hide
//! from `unflatten` that the state decides the jump.

use super::context::Context;
use crate::ir::{Arena, Expr, ExprId, Function, Phi, Stmt, Width, evaluate};

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let Function { blocks, exprs, .. } = function;
    for block in blocks.iter_mut().filter(|block| block.phis.len() > 1) {
        for at in (0..block.phis.len()).rev() {
            let test = &block.phis[at];
            if exprs.var_width(test.dst) == Width::W1
                && let Some(value) = block.phis.iter().find_map(|other| as_test_of(exprs, test, other))
            {
                let origin = block.stmts.first().map_or(block.terminator_origin, |stmt| stmt.origin);
                let dst = block.phis.remove(at).dst;
                block.stmts.insert(0, Stmt::assign(dst, value, origin));
                context.trace.phi_values.push((dst, value));
            }
        }
    }
    context.trace.phi_values.len()
}

/// The comparison of `other` with a constant that `test` is on every edge, if there is one.
fn as_test_of(exprs: &mut Arena, test: &Phi, other: &Phi) -> Option<ExprId> {
    let edges = || test.sources.iter().zip(&other.sources).map(|(&(_, tested), &(_, value))| (tested, value));
    let (sample, operand) = edges().find(|&(tested, value)| {
        let Expr::Binary(_, a, b) = exprs[tested] else { return false };
        let is_pair = |x: ExprId, y: ExprId| x == value && exprs.as_const(x).is_none() && exprs.as_const(y).is_some();
        exprs.width(value) != Width::W1 && (is_pair(a, b) || is_pair(b, a))
    })?;
    let mut test_of = |value: ExprId| {
        let id = exprs.map_operands(sample, |_, own| if own == operand { value } else { own });
        let folded = exprs.as_const(value).and_then(|_| evaluate(exprs, id, &mut |_| None));
        (!exprs.has_undefined(id)).then(|| folded.map_or(id, |holds| exprs.constant(holds, Width::W1)))
    };
    edges().all(|(tested, value)| test_of(value) == Some(tested)).then_some(())?;
    let result = exprs.var(other.dst);
    Some(exprs.map_operands(sample, |_, own| if own == operand { result } else { own }))
}
