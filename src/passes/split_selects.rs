//! Turns a switch on a select of constants, or a comparison of nested ones, into branches on the selects' conditions.
//!
//! `unflatten` leaves those where a block chose among three or more states.

use super::context::Context;
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Terminator};

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let mut changes = 0;
    for id in function.block_ids() {
        if let Some(tree) = tested_tree(&function.exprs, &function[id].terminator) {
            let (old, mut edges) = (std::mem::take(&mut function[id].terminator), Vec::new());
            let target = |exprs: &Arena, value: u128| match exprs[old.exprs()[0]] {
                Expr::Binary(op, _, other) => {
                    old.target_for(op.eval(value, exprs.as_const(other)?, exprs.width(other))?)
                }
                _ => old.target_for(value),
            };
            branch(function, id, tree, &target, &mut edges);
            for &target in context.cfg.successors(id) {
                for phi in &mut function[target].phis {
                    let source = phi.source(id).expect("a phi has a source for each edge");
                    phi.sources.retain(|(from, _)| *from != id);
                    phi.sources.extend(edges.iter().filter(|&&(_, to)| to == target).map(|&(from, _)| (from, source)));
                    phi.sources.sort_unstable_by_key(|&(from, _)| from);
                    phi.sources.dedup();
                }
            }
            changes += 1;
        }
    }
    if changes > 0 {
        context.trace.block_starts = function.block_ids().collect();
    }
    changes
}

/// The select that decides a terminator. The rules take a comparison into one that is not nested.
fn tested_tree(exprs: &Arena, terminator: &Terminator) -> Option<ExprId> {
    let (tree, needs_nesting) = match *terminator {
        Terminator::Switch { value, .. } => (value, false),
        Terminator::Branch { condition, .. } => match exprs[condition] {
            Expr::Binary(BinaryOp::Eq | BinaryOp::Ne, tree, other) if exprs.as_const(other).is_some() => (tree, true),
            _ => return None,
        },
        _ => return None,
    };
    let Expr::Select(_, a, b) = exprs[tree] else { return None };
    let is_nested = exprs.size(a).max(exprs.size(b)) > 1;
    (is_decision_tree(exprs, a) && is_decision_tree(exprs, b) && (is_nested || !needs_nesting)).then_some(tree)
}

/// Whether it is a constant, or selects among such trees by conditions that need not be evaluated.
fn is_decision_tree(exprs: &Arena, id: ExprId) -> bool {
    match exprs[id] {
        Expr::Select(_, a, b) => !exprs.may_fault(id) && is_decision_tree(exprs, a) && is_decision_tree(exprs, b),
        expr => matches!(expr, Expr::Const(_)),
    }
}

/// Ends a block with the top of a decision tree, and notes each edge that reaches one of the old targets.
fn branch(
    function: &mut Function,
    id: BlockId,
    tree: ExprId,
    target: &impl Fn(&Arena, u128) -> Option<BlockId>,
    edges: &mut Vec<(BlockId, BlockId)>,
) {
    let Expr::Select(condition, a, b) = function.exprs[tree] else { unreachable!("a constant needs no block") };
    let [then, otherwise] =
        [a, b].map(|arm| match function.exprs.as_const(arm).and_then(|it| target(&function.exprs, it)) {
            Some(target) => {
                edges.push((id, target));
                target
            }
            None => {
                let inner = function.add_block();
                function[inner].terminator_origin = function[id].terminator_origin;
                branch(function, inner, arm, target, edges);
                inner
            }
        });
    function[id].terminator = Terminator::Branch { condition, then, otherwise };
}
