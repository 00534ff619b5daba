//! Recovers division by a constant from its magic-number form, by arithmetic and not by a pattern for each compiler.
//!
//! An expression with one unknown x is reduced to an exact sum of floors ([`linear`], [`reduce`]), for a signed x once
//! for each sign. It is folded only if the sum is the same quotient or remainder on every side, for
//! every x that the range analysis allows. A product that can wrap leaves a term that no quotient has.

mod divisible;
mod exact;
mod fold;
mod lanes;
pub(super) mod late;
mod linear;
mod magic;
mod prefilter;
mod reduce;
mod wide;

use ethnum::I256 as Int;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::fold::{Division, DivisionKind, Fold};
use self::linear::{Floor, Piece, Sum};
pub use self::magic::{division_identity_holds, magic_divisor};
pub(super) use self::prefilter::Prefilter;
use self::reduce::{MAX_NODES, Reducer};
use super::rules::Scope;
use crate::analysis::{Facts, Ranges};
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};

/// Decides whether the expression is a division by a constant that is not yet written as one.
pub(super) fn recognize(exprs: &mut Arena, scope: &mut Scope, id: ExprId, origin: u64) -> Option<Fold> {
    let (division, dividend) = match exprs[id] {
        Expr::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), a, b) => recognize_multiple(exprs, scope, op, [a, b])?,
        _ if exprs.width(id) == Width::W1 => {
            divisible::recognize(exprs, &scope.ranges, id).filter(|&(_, dividend)| is_at_hand(exprs, id, dividend))?
        }
        _ => recognize_quotient(exprs, scope, id)?,
    };
    Some(record(exprs, &scope.ranges, id, (division, dividend), origin))
}

fn record(
    exprs: &mut Arena,
    ranges: &Ranges,
    id: ExprId,
    (division, dividend): (Division, ExprId),
    origin: u64,
) -> Fold {
    let matched = write_out(exprs, ranges, id, &[dividend]);
    Fold { division, dividend, matched, result: division.build(exprs, dividend, exprs.width(id)), origin }
}

/// Whether the root's statement may use the dividend: a load cannot leave the statement that holds it.
fn is_at_hand(exprs: &Arena, root: ExprId, dividend: ExprId) -> bool {
    let mut found = !exprs.has_load(dividend);
    if !found {
        exprs.walk(root, &mut |node| found |= node == dividend);
    }
    found
}

/// The expression with the definitions of its variables written out, down to some parts.
fn write_out(exprs: &mut Arena, ranges: &Ranges, root: ExprId, parts: &[ExprId]) -> ExprId {
    fn write(exprs: &mut Arena, ranges: &Ranges, id: ExprId, done: &mut FxHashMap<ExprId, ExprId>) -> ExprId {
        done.get(&id).copied().unwrap_or_else(|| {
            let written = match ranges.look_through(exprs, id) {
                definition if definition != id => write(exprs, ranges, definition, done),
                _ => exprs.map_operands(id, |exprs, operand| write(exprs, ranges, operand, done)),
            };
            done.insert(id, written);
            written
        })
    }
    write(exprs, ranges, root, &mut parts.iter().map(|&part| (part, part)).collect())
}

/// The values through which every path from `root` to a leaf passes, nearest first: each could be the unknown.
///
/// A frontier that always expands its highest node shrinks to one node at each of them.
fn bottlenecks(exprs: &Arena, ranges: &Ranges, root: ExprId) -> SmallVec<[ExprId; 8]> {
    let mut found = SmallVec::new();
    let mut frontier = SmallVec::<[_; 8]>::from_elem((ranges.height(exprs, root), root), 1);
    for _ in 0..MAX_NODES {
        let Some(newest) = (0..frontier.len()).max_by_key(|&at| frontier[at].0) else { break };
        let (id, mut is_leaf) = (frontier.swap_remove(newest).1, true);
        let mut add = |below: ExprId| {
            is_leaf = false;
            if frontier.iter().all(|&(_, other)| other != below) {
                frontier.push((ranges.height(exprs, below), below));
            }
        };
        match exprs[id] {
            Expr::Var(var) => ranges.definition(var).into_iter().for_each(add),
            Expr::Load(..) => {}
            expr => expr.operands().filter(|&operand| exprs.as_const(operand).is_none()).for_each(&mut add),
        }
        if is_leaf {
            break;
        }
        // A variable's definition is the same value again, and the variable reads better.
        if frontier.len() == 1 && (exprs.as_var(id).is_none() || found.last() != Some(&id)) {
            found.push(frontier[0].1);
        }
    }
    found
}

/// `x == x / d * d`: the sides differ by a remainder, which their width holds whole.
fn recognize_multiple(
    exprs: &mut Arena,
    scope: &mut Scope,
    op: BinaryOp,
    [a, b]: [ExprId; 2],
) -> Option<(Division, ExprId)> {
    let width = Some(exprs.width(a)).filter(|&width| width > Width::W1 && exprs.as_const(b).is_none())?;
    let (division, dividend) = [(a, b), (b, a)].into_iter().find_map(|(a, b)| {
        let difference = exprs.binary(BinaryOp::Sub, a, b);
        recognize_quotient(exprs, scope, difference)
    })?;
    let kind = if op == BinaryOp::Eq { DivisionKind::Divisible } else { DivisionKind::NotDivisible };
    let is_whole = division.kind == DivisionKind::Remainder && division.divisor.unsigned_abs() <= width.mask();
    is_whole.then_some((Division { kind, ..division }, dividend))
}

/// Whether the value is a variable that holds a quotient, and that others read too.
fn is_shared_quotient(exprs: &Arena, scope: &Scope, id: ExprId) -> bool {
    let mut value = scope.ranges.look_through(exprs, id);
    while let Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, inner) = exprs[value] {
        value = inner;
    }
    matches!(exprs[value], Expr::Binary(BinaryOp::DivS | BinaryOp::DivU, ..))
        && exprs.as_var(id).is_some_and(|var| scope.uses[var] > 1)
}

fn recognize_quotient(exprs: &Arena, scope: &mut Scope, root: ExprId) -> Option<(Division, ExprId)> {
    let mut candidates = bottlenecks(exprs, &scope.ranges, root);
    candidates.retain(|dividend| is_at_hand(exprs, root, *dividend));
    // Those readers may be the rest of an idiom, which needs all its parts in terms of one dividend.
    if let Some(at) = candidates.iter().position(|&id| is_shared_quotient(exprs, scope, id)) {
        candidates.truncate(at + 1);
    }
    let ranges = &mut scope.ranges;
    // Every kind of division takes 1 to 0 or 1, and 0 to 0. A look at those is much cheaper than the algebra.
    let value = |dividend, x| value_at(exprs, ranges, root, (dividend, x), &mut { MAX_NODES });
    let at_one = candidates.iter().map_while(|&dividend| Some((dividend, value(dividend, 1)?)));
    let is_plausible = |&(dividend, at_one): &(ExprId, u128)| {
        at_one <= 1 && (Width::W8..=Width::W64).contains(&exprs.width(dividend)) && value(dividend, 0) == Some(0)
    };
    let plausible: SmallVec<[_; 8]> = at_one.filter(is_plausible).map(|(dividend, _)| dividend).collect();
    for dividend in plausible.into_iter().rev() {
        if !has_evidence(exprs, ranges, root, dividend) {
            continue;
        }
        let width = exprs.width(dividend);
        let facts = ranges.of(exprs, dividend);
        let reducer = |near: i128, far: Int| Reducer::new(exprs, ranges, dividend, Piece::between(near.into(), far));
        let as_unsigned = classify(reducer(0, facts.umax.into()), exprs, root).map(|found| (found, false));
        let as_signed = || {
            let negative = classify(reducer(-1, Int::from(Some(facts.smin).filter(|&least| least < 0)?)), exprs, root)?;
            let positive = classify(reducer(1, facts.smax.max(1).into()), exprs, root)?;
            let at_zero = reducer(0, Int::ZERO).sum(root)?.reduced(exprs.width(root).bits());
            let is_zero = at_zero == Sum::linear(at_zero.slope, Int::ZERO);
            (is_zero && (negative.kind, negative.divisor) == (positive.kind, positive.divisor))
                .then_some((positive, true))
        };
        let Some((Reduced { kind, divisor, operations }, signed)) = as_unsigned.or_else(as_signed) else { continue };
        let (last, written) = match kind {
            DivisionKind::Digit { base } => (base, 2),
            DivisionKind::Multiple { .. } => (divisor, 2),
            _ => (divisor, 1),
        };
        // Without a sign, a power of two is only a shift or a mask, and a negative quotient is not a quotient.
        let plain = !signed && (divisor < 0 || last.count_ones() == 1);
        if operations <= written {
            return None;
        }
        if !plain {
            let known = (facts != Facts::any(width)).then_some(facts);
            return Some((Division { kind, signed, width, divisor, known }, dividend));
        }
    }
    None
}

/// The value for one value of the dividend, unless that takes more than `budget` definitions to find.
fn value_at(exprs: &Arena, ranges: &Ranges, id: ExprId, input: (ExprId, u128), budget: &mut usize) -> Option<u128> {
    let mut operand = |id: ExprId| value_at(exprs, ranges, id, input, budget);
    match exprs[id] {
        _ if id == input.0 => Some(input.1),
        Expr::Const(pattern) => Some(pattern),
        Expr::Unary(op, a) => Some(op.eval(operand(a)?, exprs.width(a), exprs.width(id))),
        Expr::Binary(op, a, b) => op.eval(operand(a)?, operand(b)?, exprs.width(a)),
        Expr::Select(condition, a, b) => {
            let chosen = if operand(condition)? != 0 { a } else { b };
            operand(chosen)
        }
        Expr::Var(var) => {
            *budget = budget.checked_sub(1)?;
            value_at(exprs, ranges, ranges.definition(var)?, input, budget)
        }
        _ => None,
    }
}

/// Whether the way from `root` down to the dividend holds a rounding step and something that scales, or a division.
fn has_evidence(exprs: &Arena, ranges: &Ranges, root: ExprId, dividend: ExprId) -> bool {
    fn prefilter(
        exprs: &Arena,
        ranges: &Ranges,
        id: ExprId,
        seen: &mut SmallVec<[(ExprId, Prefilter); 16]>,
    ) -> Prefilter {
        let find = |seen: &[(ExprId, Prefilter)], id: ExprId| {
            seen.iter().find(|(known, _)| *known == id).map(|&(_, prefilter)| prefilter)
        };
        find(seen, id).unwrap_or_else(|| {
            let found = match ranges.look_through(exprs, id) {
                definition if definition != id => prefilter(exprs, ranges, definition, seen),
                _ => {
                    exprs[id].operands().for_each(|operand| _ = prefilter(exprs, ranges, operand, seen));
                    Prefilter::of(exprs, id, |operand| find(seen, operand).unwrap_or_default())
                }
            };
            seen.push((id, found));
            found
        })
    }
    prefilter(exprs, ranges, root, &mut smallvec::smallvec![(dividend, Prefilter::default())]).may_match()
}

struct Reduced {
    kind: DivisionKind,
    divisor: i128,
    /// How many operators, casts aside, the expression spends on it.
    operations: usize,
}

/// What `root` computes from the dividend, all through the reducer's piece.
fn classify(mut reducer: Reducer<'_>, exprs: &Arena, root: ExprId) -> Option<Reduced> {
    let bits = exprs.width(root).bits();
    let sum = reducer.sum(root)?.reduced(bits);
    let piece = &mut reducer.piece;
    let mut sum = piece.single_floor(&sum, Int::ONE).unwrap_or(sum).reduced(bits);
    let (mut floors, half) = (piece.floors(&sum)?, piece.quotient(Int::from(2)));
    // ⌊x / 2⌋ and ⌊(x + 1) / 2⌋ add up to x, so a negative x can have its half rounded either way.
    if let [(floor, factor)] = &mut floors[..]
        && half.b == 1
        && *floor == (Floor { b: Int::ZERO, ..half })
    {
        (sum.slope, *floor, *factor) = (sum.slope + *factor, half, -*factor);
    }
    floors.sort_by_key(|(floor, _)| floor.d);
    if sum.constant != 0 || floors.iter().any(|(floor, _)| *floor != piece.quotient(floor.d)) {
        return None;
    }
    let rounds = |id: ExprId| matches!(exprs[id], Expr::Binary(BinaryOp::ShrS | BinaryOp::ShrU | BinaryOp::And, ..));
    let cancels = |coefficient: Int, divisor: Int| (coefficient + divisor).trailing_zeros() >= bits;
    let (kind, divisor) = match floors[..] {
        [(floor, sign)] if sum.slope == 0 && sign.abs() == 1 => (DivisionKind::Quotient, floor.d * sign),
        // Products of a written quotient are for the rules to join.
        [(floor, factor)] if sum.slope == 0 && reducer.reduced[1..].iter().any(|&(id, _)| rounds(id)) => {
            (DivisionKind::Multiple { factor: factor.as_i128() }, floor.d)
        }
        [(floor, factor)] if sum.slope == 1 && cancels(factor, floor.d) => (DivisionKind::Remainder, floor.d),
        [(near, one), (far, factor)]
            if sum.slope == 0 && one == 1 && far.d % near.d == 0 && cancels(factor, far.d / near.d) =>
        {
            (DivisionKind::Digit { base: (far.d / near.d).as_i128() }, near.d)
        }
        _ => return None,
    };
    let is_operation = |id: ExprId| {
        !matches!(exprs[id], Expr::Var(_) | Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, _))
    };
    let operations = reducer.reduced[1..].iter().filter(|(id, _)| is_operation(*id)).count();
    Some(Reduced { kind, divisor: divisor.as_i128(), operations })
}
