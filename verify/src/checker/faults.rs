//! Checks that a pass adds no operation that can fault, and moves none to where it did not run.

use minidec::analysis::Dominators;
use minidec::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function};
use rustc_hash::{FxHashMap, FxHashSet};

use super::congruence::Classes;
use super::gap::{Gap, Proof};

/// A program point: a block, and the number of its stores and calls that have run.
pub(super) type ProgPoint = (BlockId, usize);

/// Shows `visit` every load and division in the function's statements and terminators, with its point and origin.
pub(super) fn for_each_faulting_op(function: &Function, mut visit: impl FnMut(ExprId, ProgPoint, u64)) {
    let exprs = &function.exprs;
    for id in function.block_ids() {
        let mut effects = 0;
        let mut scan = |root: ExprId, effects: usize, origin: u64| {
            if exprs.may_fault(root) {
                exprs.walk(root, &mut |node| {
                    if matches!(exprs[node], Expr::Load(..)) || can_fault(exprs, node) {
                        visit(node, (id, effects), origin);
                    }
                });
            }
        };
        for stmt in &function[id].stmts {
            stmt.for_each_expr(|root| scan(root, effects, stmt.origin));
            effects += usize::from(stmt.has_effect());
        }
        function[id].terminator.exprs().iter().for_each(|&root| scan(root, effects, function[id].terminator_origin));
    }
}

/// Whether the node is a division that faults for some dividend.
pub(super) fn can_fault(exprs: &Arena, id: ExprId) -> bool {
    let Expr::Binary(op, a, b) = exprs[id] else { return false };
    let width = exprs.width(a);
    let overflows = |divisor: u128| matches!(op, BinaryOp::DivS | BinaryOp::RemS) && divisor == width.mask();
    let is_safe = |divisor: u128| exprs.width(b) == width && divisor != 0 && !overflows(divisor);
    op.divides() && !exprs.as_const(b).is_some_and(is_safe)
}

/// The divisions that can fault in an expression, above its `operands`.
pub(super) fn divisions_in(exprs: &Arena, id: ExprId, operands: &[ExprId], found: &mut Vec<ExprId>) {
    if exprs.may_fault(id) && !operands.contains(&id) && !matches!(exprs[id], Expr::Load(..)) {
        found.extend(can_fault(exprs, id).then_some(id));
        exprs[id].operands().for_each(|operand| divisions_in(exprs, operand, operands, found));
    }
}

/// Divisions with one key fault together: a quotient and its remainder, of equal operands.
fn key(classes: &mut Classes, id: ExprId) -> Option<(bool, ExprId, ExprId)> {
    use BinaryOp::*;
    let Expr::Binary(op, a, b) = classes.exprs[id] else { return None };
    Some((matches!(op, DivS | RemS | WideDivS | WideRemS), classes.class(a), classes.class(b)))
}

/// Every division that `after` evaluates in a `live` block was evaluated by `before` no later on every path. `implied`
/// pairs a division with one that was proved to fault whenever it does.
pub(super) fn check_divisions(
    [before, after]: [&Function; 2],
    live: &FxHashSet<BlockId>,
    classes: &mut Classes,
    dominators: &Dominators,
    implied: &[(ExprId, ExprId)],
) -> Proof {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for_each_faulting_op(before, |id, point, _| old.extend(can_fault(&before.exprs, id).then_some((id, point))));
    for_each_faulting_op(after, |id, point, origin| {
        new.extend((live.contains(&point.0) && can_fault(&after.exprs, id)).then_some((id, point, origin)))
    });
    // Adding a node can merge classes, so all are added before any key is kept.
    let all = old
        .iter()
        .map(|site| site.0)
        .chain(new.iter().map(|site| site.0))
        .chain(implied.iter().flat_map(|&(a, b)| [a, b]));
    all.for_each(|id| _ = key(classes, id));
    let (mut points, mut causes) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
    old.into_iter().for_each(|(id, point)| points.entry(key(classes, id)).or_default().push(point));
    implied.iter().for_each(|&(id, cause)| causes.entry(key(classes, id)).or_default().push(key(classes, cause)));
    for (id, (block, effects), origin) in new {
        let precedes = |&(home, earlier): &ProgPoint| {
            if home == block { earlier <= effects } else { dominators.dominates(home, block) }
        };
        let (mut pending, mut seen) = (vec![key(classes, id)], FxHashSet::default());
        loop {
            let missing =
                || Gap::new(format!("{} may fault where nothing did", after.exprs.display(id))).at(block, origin);
            let key = pending.pop().ok_or_else(missing)?;
            if points.get(&key).is_some_and(|points| points.iter().any(precedes)) {
                break;
            }
            pending.extend(causes.get(&key).filter(|_| seen.insert(key)).into_iter().flatten());
        }
    }
    Ok(())
}
