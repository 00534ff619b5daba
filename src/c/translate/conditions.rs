//! Truth values, with negations pushed into them by De Morgan's laws.

use super::comparisons::equality;
use super::expressions::ExprTranslator;
use crate::c::ast::{ExprId, Infix, Prefix};
use crate::c::tree::{Kind, NodeId};
use crate::c::types::Type;
use crate::ir::Width::*;
use crate::ir::{BinaryOp, Reading, UnaryOp};

impl ExprTranslator<'_> {
    /// Translates a truth value, or its negation. Where it `is_test`, any number but zero may stand for true.
    pub fn condition(&mut self, node: NodeId, negate: bool, is_test: bool) -> ExprId {
        use BinaryOp::*;
        let truth = match self.tree[node] {
            _ if let Some(test) = self.class_test(node) => return self.class_macro(&test, negate, is_test),
            Kind::Unary(UnaryOp::Not, opposite) => return self.condition(opposite, !negate, is_test),
            Kind::Binary(op @ (And | Or), a, b) => {
                let [a, b] = [a, b].map(|part| self.condition(part, negate, true));
                return self.build.exprs.infix(if (op == And) != negate { Infix::And } else { Infix::Or }, a, b);
            }
            Kind::Binary(op @ (Eq | Ne | Xor), a, b) => return self.equal(a, b, (op == Eq) != negate, is_test),
            Kind::Binary(op @ (LtS | LtU | LeS | LeU), a, b) => return self.order(op, a, b, negate),
            Kind::Binary(op @ (FloatEq | FloatLt | FloatLe), a, b) => {
                let (ty, is_swapped) = (Type::float(self.tree.width(a)), self.tree.as_const(a).is_some());
                let [a, b] = [a, b].map(|operand| self.value_for(operand, ty).expr);
                if op == FloatEq {
                    return self.build.exprs.infix(equality(!negate), a, b);
                }
                self.build.less(a, b, op == FloatLt, is_swapped)
            }
            Kind::Binary(op, a, b) => self.by_helper(op, a, b).expr,
            Kind::Assign(..) if is_test => {
                let (value, zero) = (self.number(node), self.build.exprs.zero());
                return self.build.exprs.infix(equality(negate), value.expr, zero);
            }
            _ => self.number(node).expr,
        };
        if negate { self.build.exprs.prefix(Prefix::Not, truth) } else { truth }
    }

    /// Whether a node is a sum. C takes it that a sum of pointers is not null, and does not wrap.
    fn is_sum(&self, node: NodeId) -> bool {
        matches!(self.tree[node], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
    }

    fn equal(&mut self, a: NodeId, b: NodeId, is_equal: bool, is_test: bool) -> ExprId {
        use BinaryOp::*;
        let (a, b) = if self.tree.as_const(a).is_some() { (b, a) } else { (a, b) };
        if let Some(test) = self.field_equality(a, b, is_equal, is_test) {
            return test;
        }
        if let Some(order) = self.compare_bytes(a, b) {
            let zero = self.build.constant(0, W32, Reading::Plain);
            return self.build.exprs.infix(equality(is_equal), order.expr, zero.expr);
        }
        let width = self.tree.width(a);
        let may_wrap = width == W64 && self.is_sum(a) && self.tree.as_const(b).is_some();
        let left = if may_wrap { self.integer_sum(a) } else { self.value(a, None) };
        let right = self.value(b, Some(left.ty).filter(|ty| !ty.is_float()));
        // A bare test for zero would hide what these mean.
        let is_plain = !matches!(self.tree[a], Kind::Assign(..) | Kind::Binary(RemS | RemU | Add | Sub | Mul, ..));
        self.build.equal(left, right, width, is_equal, is_plain && is_test)
    }

    fn order(&mut self, op: BinaryOp, a: NodeId, b: NodeId, negate: bool) -> ExprId {
        if let Some(test) = self.field_order(op, a, b, negate) {
            return test;
        }
        let (tree, (a, b)) = (self.tree, if negate { (b, a) } else { (a, b) });
        let ty = Type::int(tree.width(a), matches!(op, BinaryOp::LtS | BinaryOp::LeS));
        let shares_local = |sum: NodeId, other: NodeId| {
            self.is_sum(sum)
                && tree.count(sum, |kind| matches!(kind, Kind::Local(local, _) if tree.reads(other, local) > 0)) > 0
        };
        let may_wrap = ty.width() == W64 && (shares_local(a, b) || shares_local(b, a));
        let [left, right] = [a, b].map(|node| {
            if may_wrap && self.is_sum(node) { self.integer_sum(node) } else { self.operand(op, node, None) }
        });
        self.build.order(left, right, ty, matches!(op, BinaryOp::LtS | BinaryOp::LtU) != negate, negate)
    }
}
