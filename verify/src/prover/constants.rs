//! Constant folding by the operators' SMT meanings.
//!
//! The passes fold with the IR's evaluator, which is Rust code that no solver can read, so it cannot be proved right for
//! all operands. The checkers fold here instead, and so prove each fold that a pass makes on the operands that it had.

use std::cell::RefCell;

use minidec::ir::{Arena, Expr, ExprId, Width, evaluate};
use rustc_hash::FxHashMap;

use super::{Claim, Counterexample, MAX_REMEMBERED, Verdict, bit_vectors};

/// An operator without its operands, the width of its result, and the operands' patterns and widths.
type Application = (Expr, Width, Vec<(u128, Width)>);

thread_local! {
    static FOLDED: RefCell<FxHashMap<Application, Option<u128>>> = RefCell::default();
}

/// The value of an operator, if each of its operands has a `value` and it does not fault.
pub(crate) fn fold(
    exprs: &Arena,
    operator: Expr,
    width: Width,
    value: impl Fn(ExprId) -> Option<u128>,
) -> Option<u128> {
    let operands = operator.operands().map(|operand| Some((value(operand)?, exprs.width(operand))));
    let application = (operator.map(|_| ExprId::new(0)), width, operands.collect::<Option<_>>()?);
    FOLDED.with_borrow_mut(|folded| {
        if folded.len() == MAX_REMEMBERED {
            folded.clear();
        }
        *folded.entry(application).or_insert_with_key(apply)
    })
}

fn apply((operator, width, operands): &Application) -> Option<u128> {
    let (mut claim, mut operands) = (Claim::default(), operands.iter());
    let node =
        operator.map(|old| operands.next().map_or(old, |&(pattern, width)| claim.exprs.constant(pattern, width)));
    let id = claim.exprs.intern(node, *width);
    let has_meaning = match node {
        Expr::Unary(op, _) => bit_vectors::interprets_unary(op),
        Expr::Binary(op, ..) => bit_vectors::interprets_binary(op),
        _ => matches!(node, Expr::Select(..)),
    };
    if has_meaning { bit_vectors::evaluate(&claim, id) } else { evaluate(&claim.exprs, id, &mut |_| None) }
}

/// The value of an expression that holds only constants and does not fault.
pub(crate) fn constant_value(exprs: &Arena, id: ExprId) -> Option<u128> {
    match exprs[id] {
        Expr::Const(pattern) => Some(pattern),
        Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined | Expr::Load(..) => None,
        operator => fold(exprs, operator, exprs.width(id), |operand| constant_value(exprs, operand)),
    }
}

/// Compares the IR's value of an expression without variables with the one that the checkers give it.
pub fn meanings_agree(exprs: &Arena, id: ExprId) -> Verdict {
    match [evaluate(exprs, id, &mut |_| None), constant_value(exprs, id)] {
        [left, right] if left == right => Verdict::Proved,
        sides => Verdict::Refuted(Counterexample { inputs: Vec::new(), sides: Some((exprs.width(id), sides)) }),
    }
}
