//! Gives statements their plainest form: `while`, `do` and `for` loops, and no label that nothing names.

use super::choices::{self, MAX_CHOICE};
use super::conditions::embed;
use crate::c::tree::{Kind, LocalId, Loop, NodeId, Offset, Region, Stmt, Test, Tree};
use crate::ir::BinaryOp;

pub fn tidy(tree: &mut Tree, stmts: Vec<Stmt>, has_label: &[bool]) -> Vec<Stmt> {
    let mut out = Vec::with_capacity(stmts.iter().filter(|stmt| !matches!(stmt, Stmt::Label(_))).count());
    for stmt in stmts {
        match stmt {
            Stmt::Label(block) if !has_label[block.index()] => {}
            Stmt::If(condition, then, otherwise) => {
                let (mut then, mut otherwise) = (tidy(tree, then, has_label), tidy(tree, otherwise, has_label));
                let is_shared =
                    |pair: &(&Stmt, &Stmt)| matches!(*pair, (&Stmt::Do(a), &Stmt::Do(b)) if tree.is_same(a, b));
                let shared = then.iter().rev().zip(otherwise.iter().rev()).take_while(is_shared).count();
                otherwise.truncate(otherwise.len() - shared);
                let tail = then.split_off(then.len() - shared);
                let stmt = choices::branch(tree, condition, then, otherwise);
                if !join_exits(tree, out.last_mut(), &stmt) {
                    out.push(stmt);
                }
                out.extend(tail);
            }
            Stmt::Loop(mut looped) => {
                looped.body = tidy(tree, looped.body, has_label);
                if !looped.is_idle {
                    find_test(tree, &mut looped);
                }
                find_step(tree, &mut looped, &mut out);
                out.push(Stmt::Loop(looped));
            }
            Stmt::Switch(value, mut cases) => {
                cases.iter_mut().for_each(|case| case.body = tidy(tree, std::mem::take(&mut case.body), has_label));
                cases.retain(|case| case.is_default || !case.values.is_empty() || !case.body.is_empty());
                out.push(Stmt::Switch(value, cases));
            }
            Stmt::Do(node) => {
                choices::share_return(tree, &mut out, node);
                let (first, last) = choices::split_return(tree, node);
                if let Some(first) = first.filter(|first| !join_exits(tree, out.last_mut(), first)) {
                    out.push(first);
                }
                out.push(choices::conditional_move(tree, last).unwrap_or(Stmt::Do(last)));
                choices::join_returns(tree, &mut out);
            }
            other => out.push(other),
        }
    }
    out
}

/// Makes `if (a) exit; if (b) exit;` one statement, in the place of the first.
fn join_exits(tree: &mut Tree, first: Option<&mut Stmt>, second: &Stmt) -> bool {
    let (Some(Stmt::If(a, exit, none)), Stmt::If(b, other_exit, other_none)) = (first, second) else { return false };
    let is_same = match (&exit[..], &other_exit[..]) {
        (&[Stmt::Do(x)], &[Stmt::Do(y)]) => {
            matches!(tree[x], Kind::Return(_)) && (x == y || !tree.source.is_unoptimized && tree.is_same(x, y))
        }
        ([Stmt::Goto(x)], [Stmt::Goto(y)]) => x == y,
        ([Stmt::Break], [Stmt::Break]) | ([Stmt::Continue], [Stmt::Continue]) => true,
        _ => false,
    };
    let joins = is_same && none.is_empty() && other_none.is_empty() && tree.size(*a) + tree.size(*b) <= 2 * MAX_CHOICE;
    if joins {
        *a = tree.push_like(Kind::Binary(BinaryOp::Or, *a, *b), *b);
    }
    joins
}

/// The condition of `if (condition) break;`.
fn break_condition(stmt: Option<&Stmt>) -> Option<NodeId> {
    match stmt? {
        Stmt::If(condition, then, otherwise) if matches!((&then[..], &otherwise[..]), ([Stmt::Break], [])) => {
            Some(*condition)
        }
        _ => None,
    }
}

fn continues(stmts: &[Stmt]) -> bool {
    stmts.iter().any(|stmt| match stmt {
        Stmt::Continue => true,
        Stmt::If(_, then, otherwise) => continues(then) || continues(otherwise),
        Stmt::Switch(_, cases) => cases.iter().any(|case| continues(&case.body)),
        _ => false,
    })
}

/// Moves a `break` at either end of the body into the loop's own test.
fn find_test(tree: &mut Tree, looped: &mut Loop) {
    let (Test::Never, body) = (looped.test, &mut looped.body) else { return };
    if let Some(condition) = break_condition(body.first()).filter(|_| body.len() > 1 || !looped.step.is_empty()) {
        looped.test = Test::Before(tree.negation(condition));
        body.remove(0);
    } else if let Some(condition) = break_condition(body.last()).filter(|_| looped.step.is_empty() && !continues(body))
    {
        body.pop();
        let condition = tree.negation(condition);
        looped.test = if body.is_empty() { Test::Before(condition) } else { Test::After(condition) };
    } else if let (Some(&Stmt::Do(first)), Some(condition)) = (body.first(), break_condition(body.get(1)))
        && embed(tree, &[first], condition)
    {
        looped.test = Test::Before(tree.negation(condition));
        body.drain(..2);
    }
}

/// What may count a loop's rounds.
#[derive(Clone, Copy, PartialEq)]
enum Counter {
    Local(LocalId),
    Slot(Region, Offset),
}

impl Counter {
    fn slot(tree: &Tree, address: NodeId) -> Option<Counter> {
        let Kind::Address(frame @ Region::Frame(_), offset) = tree[address] else { return None };
        Some(Counter::Slot(frame, offset))
    }

    /// The one that a node sets, with its new value.
    fn set_by(tree: &Tree, node: NodeId) -> Option<(Counter, NodeId)> {
        match tree[node] {
            Kind::Assign(local, value) => Some((Counter::Local(local), value)),
            Kind::Store { address, value, volatile: false } => Some((Counter::slot(tree, address)?, value)),
            _ => None,
        }
    }

    fn is_read_in(self, tree: &Tree, node: NodeId) -> bool {
        let reads = |kind| match kind {
            Kind::Local(local, _) => self == Counter::Local(local),
            Kind::Load { address, .. } => Counter::slot(tree, address) == Some(self),
            _ => false,
        };
        tree.count(node, reads) > 0
    }
}

/// Makes a `for` of a loop that ends by stepping the counter that it tests, and takes in that counter's first value.
fn find_step(tree: &Tree, looped: &mut Loop, before: &mut Vec<Stmt>) {
    let assigned = |node: NodeId| Counter::set_by(tree, node);
    if let (Test::Before(test), Some(&Stmt::Do(last)), []) = (looped.test, looped.body.last(), &looped.step[..])
        && assigned(last).is_some_and(|(own, value)| own.is_read_in(tree, test) && own.is_read_in(tree, value))
        && looped.body.len() > 1
        && !continues(&looped.body)
    {
        looped.body.pop();
        looped.step.push(last);
    }
    let is_stepped =
        |local| looped.step.iter().any(|&step| assigned(step).is_some_and(|(stepped, _)| stepped == local));
    let is_constant = |stmt: &Stmt| match *stmt {
        Stmt::Do(node) => matches!(tree[node], Kind::Assign(_, value) if tree.as_const(value).is_some()),
        _ => false,
    };
    // Constants may be assigned to locals in any order.
    let movable = before.iter().rev().take(4).take_while(|stmt| is_constant(stmt)).count().max(1);
    let is_init =
        |stmt: &Stmt| matches!(*stmt, Stmt::Do(node) if assigned(node).is_some_and(|(local, _)| is_stepped(local)));
    if let Some(back) = before.iter().rev().take(movable).position(is_init)
        && let Stmt::Do(init) = before.remove(before.len() - 1 - back)
    {
        looped.init = Some(init);
    }
}
