//! Truth values: comparisons, and the negations that are pushed into them.

use super::Printer;
use super::syntax::{Code, Level, Operator};
use super::value::{Value, common};
use crate::c::tree::{Kind, NodeId};
use crate::c::types::{Base, Type};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, UnaryOp};

fn equality(is_equal: bool) -> Operator {
    Operator(if is_equal { "==" } else { "!=" }, Level::Equality)
}

impl Printer<'_> {
    /// Translates a truth value, or its negation. Where it `is_test`, any number but zero may stand for true.
    pub fn condition(&mut self, node: NodeId, negate: bool, is_test: bool) -> Code {
        use BinaryOp::*;
        let code = match self.tree[node] {
            Kind::Unary(UnaryOp::Not, opposite) => return self.condition(opposite, !negate, is_test),
            Kind::Binary(op @ (And | Or), a, b) => {
                let operator =
                    if (op == And) != negate { Operator("&&", Level::And) } else { Operator("||", Level::Or) };
                let [a, b] = [a, b].map(|part| self.condition(part, negate, true));
                return self.syntax.binary(operator, a, b);
            }
            Kind::Binary(op @ (Eq | Ne | Xor), a, b) => return self.equal(a, b, (op == Eq) != negate, is_test),
            Kind::Binary(op @ (LtS | LtU | LeS | LeU), a, b) => {
                let (a, b) = if negate { (b, a) } else { (a, b) };
                return self.order(op, a, b, matches!(op, LtS | LtU) != negate, negate);
            }
            Kind::Binary(op @ (FloatEq | FloatLt | FloatLe), a, b) => {
                let (ty, is_turned) = (Type::float(self.tree.width(a)), self.tree.as_const(a).is_some());
                let [a, b] = [a, b].map(|operand| self.value_for(operand, ty).code);
                if op == FloatEq {
                    return self.syntax.binary(equality(!negate), a, b);
                }
                self.less(a, b, op == FloatLt, is_turned)
            }
            Kind::Binary(op, a, b) => self.by_helper(op, a, b).code,
            Kind::Assign(..) if is_test => {
                let (value, zero) = (self.number(node).code, self.syntax.atom("0"));
                return self.syntax.binary(equality(negate), value, zero);
            }
            _ => self.number(node).code,
        };
        if negate { self.syntax.prefix("!", code) } else { code }
    }

    fn less(&mut self, a: Code, b: Code, is_strict: bool, is_turned: bool) -> Code {
        let text = [["<=", "<"], [">=", ">"]][usize::from(is_turned)][usize::from(is_strict)];
        let (left, right) = if is_turned { (b, a) } else { (a, b) };
        self.syntax.binary(Operator(text, Level::Order), left, right)
    }

    /// Whether a node is a sum. C takes it that a sum of pointers is not null, and does not wrap.
    fn is_sum(&self, node: NodeId) -> bool {
        matches!(self.tree[node], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
    }

    fn equal(&mut self, a: NodeId, b: NodeId, is_equal: bool, is_test: bool) -> Code {
        let (a, b) = if self.tree.as_const(a).is_some() { (b, a) } else { (a, b) };
        let width = self.tree.width(a);
        let against_constant = self.tree.as_const(b).is_some();
        let left =
            if against_constant && self.is_sum(a) && width == W64 { self.integer_sum(a) } else { self.value(a, None) };
        let right = self.value(b, Some(left.ty).filter(|ty| !ty.is_float()));
        let is_address = left.ty.is_pointer() && width == W64;
        let (left, right) = match right {
            _ if is_address && right.is_null() => (left, right),
            _ if is_address && right.ty.is_pointer() => self.pointer_pair(left, right, true),
            _ => self.congruent_pair(left, right, width),
        };
        // A bare test for zero would hide what these mean.
        let is_plain = !matches!(
            self.tree[a],
            Kind::Assign(..)
                | Kind::Binary(BinaryOp::RemS | BinaryOp::RemU | BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, ..)
        );
        match right.bounds.min {
            0 if right.is_null()
                && is_plain
                && is_test
                && (left.ty.width() <= width || left.fits(Type::int(width, false))) =>
            {
                if is_equal {
                    self.syntax.prefix("!", left.code)
                } else {
                    left.code
                }
            }
            letter @ 0x20..0x7f if right.literal.is_some() && left.ty == Type::CHAR => {
                let letter = self.syntax.atom(&format!("{:?}", char::from(letter as u8)));
                self.syntax.binary(equality(is_equal), left.code, letter)
            }
            _ => self.syntax.binary(equality(is_equal), left.code, right.code),
        }
    }

    /// Two integers that are equal in C just if they are congruent.
    fn congruent_pair(&mut self, a: Value, b: Value, width: Width) -> (Value, Value) {
        let (a, b) = (self.integer(a), self.integer(b));
        if common(a.ty, b.ty).width() == width {
            return (a, b);
        }
        let casts = |signed| {
            [a, b].iter().filter(|value| value.literal.is_none() && !value.fits(Type::int(width, signed))).count()
        };
        let signed = (casts(true), b.bounds.min >= 0) < (casts(false), true);
        self.exact_pair(a, b, Type::int(width, signed))
    }

    fn pointer_pair(&mut self, a: Value, b: Value, is_equality: bool) -> (Value, Value) {
        let is_data = |value: Value| !matches!(value.ty.base, Base::Code(_) | Base::Foreign);
        if is_data(a) && is_data(b) && (a.ty == b.ty || is_equality && [a.ty, b.ty].contains(&Type::OPAQUE)) {
            return (a, b);
        }
        let ty = if is_data(a) { a.ty } else { Type::OPAQUE };
        (self.cast(a, ty), self.cast(b, ty))
    }

    fn order(&mut self, op: BinaryOp, a: NodeId, b: NodeId, is_strict: bool, is_negated: bool) -> Code {
        let tree = self.tree;
        let ty = Type::int(tree.width(a), matches!(op, BinaryOp::LtS | BinaryOp::LeS));
        let shares_local = |sum: NodeId, other: NodeId| {
            self.is_sum(sum)
                && tree.count(sum, |kind| matches!(kind, Kind::Local(local, _) if tree.reads(other, local) > 0)) > 0
        };
        let may_wrap = ty.width() == W64 && (shares_local(a, b) || shares_local(b, a));
        let [left, right] = [a, b].map(|node| {
            if may_wrap && self.is_sum(node) { self.integer_sum(node) } else { self.operand(op, node, None) }
        });
        let (left, right) = if ty == Type::WORD && left.ty.is_pointer() && right.ty.is_pointer() {
            self.pointer_pair(left, right, false)
        } else {
            self.exact_pair(left, right, ty)
        };
        let is_turned = left.literal.is_some() || is_negated && right.literal.is_none();
        self.less(left.code, right.code, is_strict, is_turned)
    }
}
