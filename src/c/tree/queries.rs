//! Questions about expressions: their size, their equality, and where forward substitution may move one.

use rustc_hash::FxHashSet;

use super::nodes::{Call, Callee, Kind, LocalId, NodeId, Region, Tree, Version};
use crate::ir::{BinaryOp, Intrinsic, UnaryOp, Width};

impl Tree {
    /// The number of nodes of an expression that pass a test.
    pub fn count(&self, node: NodeId, test: impl Fn(Kind) -> bool) -> usize {
        let mut count = 0;
        self.walk(node, &mut |part| count += usize::from(test(self[part])));
        count
    }

    pub fn size(&self, node: NodeId) -> usize {
        self.count(node, |_| true)
    }

    pub fn reads(&self, node: NodeId, local: LocalId) -> usize {
        self.count(node, |kind| matches!(kind, Kind::Local(read, _) if read == local))
    }

    /// The most that a value can be, going by its outermost operators.
    pub fn upper_bound(&self, node: NodeId) -> u128 {
        match self[node] {
            Kind::Unary(UnaryOp::Zext, inner) => self.upper_bound(inner),
            Kind::Binary(op, a, b) if let Some(constant) = self.as_const(b) => match op {
                BinaryOp::And => constant,
                BinaryOp::RemU => constant.wrapping_sub(1),
                BinaryOp::ShrU => self.upper_bound(a) >> constant.min(127),
                _ => self.width(node).mask(),
            },
            _ => self.width(node).mask(),
        }
    }

    /// Whether a value may be an address in the frame or in an allocation, as far as assignments and sums show it.
    pub fn may_be_in_frame(&self, node: NodeId) -> bool {
        let allocates = |call: &Call| matches!(call.callee, Callee::Intrinsic(Intrinsic::Allocate));
        if self.stack_slots.is_empty() && !self.calls.iter().any(allocates) {
            return false;
        }
        let assignment = |node| if let Kind::Assign(local, value) = self[node] { Some((local, value)) } else { None };
        let (mut pending, mut seen, mut followed) = (vec![node], FxHashSet::default(), FxHashSet::default());
        while let Some(node) = pending.pop() {
            match self[node] {
                Kind::Address(Region::Frame(_), _) => return true,
                Kind::Call(call) if allocates(&self.calls[call as usize]) => return true,
                Kind::Binary(BinaryOp::Add, a, b) | Kind::Select(_, a, b) => pending.extend([a, b]),
                Kind::Binary(BinaryOp::Sub, a, _) | Kind::Assign(_, a) => pending.push(a),
                Kind::Local(..) if !seen.insert(node) => {}
                Kind::Local(_, Version::Of(value)) => pending.push(value),
                Kind::Local(local, _) if followed.insert(local) => {
                    let all = self.nodes().filter_map(assignment);
                    pending.extend(all.filter(|it| it.0 == local).map(|it| it.1));
                }
                _ => {}
            }
        }
        false
    }

    /// Whether two expressions without calls are the same.
    pub fn is_same(&self, a: NodeId, b: NodeId) -> bool {
        let same = |a, b| self.is_same(a, b);
        self.width(a) == self.width(b)
            && match (self[a], self[b]) {
                (Kind::Const(_), Kind::Const(_)) => self.as_const(a) == self.as_const(b),
                (Kind::Local(a, x), Kind::Local(b, y)) => a == b && x == y,
                (Kind::Address(a, x), Kind::Address(b, y)) => a == b && x == y,
                (Kind::Load { address: a, volatile: x }, Kind::Load { address: b, volatile: y }) => {
                    x == y && same(a, b)
                }
                (Kind::Unary(x, a), Kind::Unary(y, b)) => x == y && same(a, b),
                (Kind::Binary(x, a, c), Kind::Binary(y, b, d)) => x == y && same(a, b) && same(c, d),
                (Kind::Ternary(x, a, c, e), Kind::Ternary(y, b, d, f)) => {
                    x == y && same(a, b) && same(c, d) && same(e, f)
                }
                (Kind::Assign(x, a), Kind::Assign(y, b)) => x == y && same(a, b),
                (
                    Kind::Store { address: a, value: c, volatile: x },
                    Kind::Store { address: b, value: d, volatile: y },
                ) => x == y && same(a, b) && same(c, d),
                (Kind::Return(a), Kind::Return(b)) => {
                    self.returns[a as usize].iter().zip(&self.returns[b as usize]).all(|(&a, &b)| same(a, b))
                }
                _ => false,
            }
    }

    /// Finds the one read of a local in `user`, if `value` can be computed there instead of just before `user`.
    ///
    /// The read must always happen, and C's free order of evaluation must not matter: a call or a volatile load in
    /// `value` has to come before every load, and nothing else in `user` may have an effect before the read.
    pub fn place_for(&self, value: NodeId, local: LocalId, user: NodeId) -> Option<NodeId> {
        if self.reads(user, local) != 1 {
            return None;
        }
        let has_call = self.count(value, |kind| matches!(kind, Kind::Call(_) | Kind::Load { volatile: true, .. })) > 0;
        let conflicts = |kind: Kind| match kind {
            _ if kind.has_effect() => true,
            Kind::Load { .. } => has_call,
            Kind::Binary(op, ..) => has_call && op.divides(),
            _ => false,
        };
        let mut at = user;
        while !matches!(self[at], Kind::Local(..)) {
            let first_only = match self[at] {
                Kind::Select(first, ..) => Some(first),
                Kind::Binary(BinaryOp::And | BinaryOp::Or, first, _) if self.width(at) == Width::W1 => Some(first),
                _ => None,
            };
            let (mut next, mut is_clear) = (None, true);
            self.for_each_operand(at, |operand| match self.reads(operand, local) {
                _ if first_only.is_some_and(|first| first != operand) => {}
                0 => is_clear &= self.count(operand, conflicts) == 0,
                _ => next = Some(operand),
            });
            at = next.filter(|_| is_clear)?;
        }
        Some(at)
    }
}
