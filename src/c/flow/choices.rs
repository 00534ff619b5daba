//! Chooses between a branch and a value: `if`, `?:`, or a condition that is itself the result.

use crate::c::tree::{Kind, NodeId, Stmt, Tree};
use crate::ir::{BinaryOp, UnaryOp, Width};

/// The most nodes in a `?:` that replaces an `if`.
pub const MAX_CHOICE: usize = 20;

fn assigns(tree: &Tree, node: NodeId) -> bool {
    tree.count(node, |kind| matches!(kind, Kind::Assign(..))) > 0
}

/// The plainest statement for an `if`.
pub fn branch(tree: &mut Tree, condition: NodeId, mut then: Vec<Stmt>, otherwise: Vec<Stmt>) -> Stmt {
    match (&mut then[..], &otherwise[..]) {
        (&mut [Stmt::Do(a)], &[Stmt::Do(b)]) => {
            if let (Kind::Assign(local, x), Kind::Assign(other, y)) = (tree[a], tree[b])
                && local == other
                && ![condition, x, y].iter().any(|&part| assigns(tree, part))
            {
                let is_small = tree.size(condition) + tree.size(x) + tree.size(y) <= MAX_CHOICE;
                let value = truth(tree, condition, x, y);
                if let Some(value) =
                    value.or_else(|| is_small.then(|| tree.push_like(Kind::Select(condition, x, y), x)))
                {
                    return Stmt::Do(tree.push_like(Kind::Assign(local, value), x));
                }
            }
        }
        ([Stmt::If(inner, body, none)], [])
            if none.is_empty() && tree.size(condition) + tree.size(*inner) <= 2 * MAX_CHOICE =>
        {
            let both = tree.push_like(Kind::Binary(BinaryOp::And, condition, *inner), *inner);
            return Stmt::If(both, std::mem::take(body), Vec::new());
        }
        ([], [_, ..]) => return Stmt::If(tree.negation(condition), otherwise, then),
        _ => {}
    }
    Stmt::If(condition, then, otherwise)
}

fn is_compound(tree: &Tree, condition: NodeId) -> bool {
    match tree[condition] {
        Kind::Unary(UnaryOp::Not, opposite) => is_compound(tree, opposite),
        kind => matches!(kind, Kind::Binary(BinaryOp::And | BinaryOp::Or, ..)),
    }
}

/// The condition that a number is the truth value of.
fn as_condition(tree: &Tree, value: NodeId) -> Option<NodeId> {
    let condition = if let Kind::Unary(UnaryOp::Zext, narrow) = tree[value] { narrow } else { value };
    (tree.width(condition) == Width::W1 && tree.as_const(condition).is_none()).then_some(condition)
}

/// `condition ? then : otherwise` as a chain of `&&` and `||`, if both are truth values.
fn truth(tree: &mut Tree, condition: NodeId, then: NodeId, otherwise: NodeId) -> Option<NodeId> {
    let number = |value| tree.as_const(value).filter(|&it| it <= 1 && !tree.is_undefined(value));
    // Unoptimized code has no branch where the source only compared.
    let is_value = is_compound(tree, condition) || !tree.source.is_unoptimized;
    let (negates, rest) = match (number(then), number(otherwise)) {
        _ if tree.width(then) > Width::W32 => return None,
        (Some(first), Some(second)) if first != second && is_value => (first == 0, None),
        _ if tree.source.is_unoptimized => return None,
        (Some(first), None) => (first == 0, Some((first, as_condition(tree, otherwise)?))),
        (None, Some(second)) => (second == 1, Some((second, as_condition(tree, then)?))),
        _ => return None,
    };
    let mut chain = if negates { tree.negation(condition) } else { condition };
    if let Some((decided, last)) = rest {
        if tree.size(condition) + tree.size(last) > 2 * MAX_CHOICE {
            return None;
        }
        chain =
            tree.push_like(Kind::Binary(if decided == 1 { BinaryOp::Or } else { BinaryOp::And }, chain, last), chain);
    }
    Some(if tree.width(then) == Width::W1 { chain } else { tree.push_like(Kind::Unary(UnaryOp::Zext, chain), then) })
}

/// Makes one `return` of `if (a && b) return 1; return 0;` at the end of some statements.
pub fn join_returns(tree: &mut Tree, stmts: &mut Vec<Stmt>) {
    let result =
        |tree: &Tree, stmts: &[Stmt]| match *stmts {
            [Stmt::Do(node)] if let Kind::Return(values) = tree[node] => {
                if let [only] = tree.returns[values as usize][..] { Some((node, only)) } else { None }
            }
            _ => None,
        };
    while let [.., Stmt::If(condition, then, none), last] = &stmts[..]
        && let (Some((_, first)), Some((node, second)), []) =
            (result(tree, then), result(tree, std::slice::from_ref(last)), &none[..])
        && !assigns(tree, *condition)
        && let Some(value) = truth(tree, *condition, first, second)
    {
        stmts.truncate(stmts.len() - 2);
        stmts.push(Stmt::Do(returning(tree, value, node)));
    }
}

/// The two values that an assignment chooses from, if one is that of its own local.
pub fn kept_choices(tree: &Tree, node: NodeId) -> Option<[NodeId; 2]> {
    use BinaryOp::*;
    let Kind::Assign(local, value) = tree[node] else { return None };
    let (Kind::Select(_, a, b) | Kind::Binary(MinS | MinU | MaxS | MaxU, a, b)) = tree[value] else { return None };
    Some([a, b]).filter(|arms| arms.iter().any(|&arm| matches!(tree[arm], Kind::Local(read, _) if read == local)))
}

/// `if (c) x = y;` for `x = c ? y : x`, and likewise for a minimum or a maximum.
pub fn conditional_move(tree: &mut Tree, node: NodeId) -> Option<Stmt> {
    use BinaryOp::*;
    let Kind::Assign(local, value) = tree[node] else { return None };
    let is_kept = |arm: NodeId| matches!(tree[arm], Kind::Local(read, _) if read == local);
    let (condition, moved) = match tree[value] {
        _ if assigns(tree, value) || tree.width(value) > Width::W64 => return None,
        Kind::Select(condition, a, b) if is_kept(b) => (condition, a),
        Kind::Select(condition, a, b) if is_kept(a) => (tree.negation(condition), b),
        Kind::Binary(op @ (MinS | MinU | MaxS | MaxU), a, b) if is_kept(a) != is_kept(b) => {
            let (kept, moved) = if is_kept(a) { (a, b) } else { (b, a) };
            let at_most = if matches!(op, MinS | MaxS) { LeS } else { LeU };
            let [low, high] = if matches!(op, MinS | MinU) { [kept, moved] } else { [moved, kept] };
            if tree.size(moved) > 1 {
                return None;
            }
            tree.set_origin(tree.origin_of(node));
            let stays = tree.push(Kind::Binary(at_most, low, high), Width::W1);
            (tree.negation(stays), moved)
        }
        _ => return None,
    };
    Some(Stmt::If(condition, vec![Stmt::Do(tree.push_like(Kind::Assign(local, moved), node))], Vec::new()))
}

/// Drops the copies of a `return` from the ends of the `if` before it, which a compiler makes to save a jump.
pub fn share_return(tree: &Tree, before: &mut [Stmt], node: NodeId) {
    if let (Kind::Return(_), Some(Stmt::If(_, then, otherwise)), false) =
        (tree[node], before.last_mut(), tree.source.is_unoptimized)
    {
        for arm in [then, otherwise] {
            if matches!(arm[..], [_, .., Stmt::Do(last)] if tree.is_same(last, node)) {
                arm.pop();
            }
            share_return(tree, arm, node);
        }
    }
}

/// `if (c) return a;` and `return b;` for a conditional move that is returned.
pub fn split_return(tree: &mut Tree, node: NodeId) -> (Option<Stmt>, NodeId) {
    let Kind::Return(values) = tree[node] else { return (None, node) };
    let [value] = tree.returns[values as usize][..] else { return (None, node) };
    let Kind::Select(condition, a, b) = tree[value] else { return (None, node) };
    if tree.source.is_unoptimized {
        return (None, node);
    }
    let (condition, arms) =
        if tree.size(a) > tree.size(b) { (tree.negation(condition), [b, a]) } else { (condition, [a, b]) };
    let [first, last] = arms.map(|arm| returning(tree, arm, node));
    (Some(Stmt::If(condition, vec![Stmt::Do(first)], Vec::new())), last)
}

fn returning(tree: &mut Tree, value: NodeId, model: NodeId) -> NodeId {
    tree.returns.push([value].into_iter().collect());
    tree.push_like(Kind::Return(tree.returns.len() as u32 - 1), model)
}
