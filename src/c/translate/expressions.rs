//! The recursive descent over the nodes of a tree. It picks the C form of each, and the builder applies it.

use rustc_hash::FxHashMap;

use super::arithmetic::infix_of;
use super::builder::Builder;
use super::locals::Locals;
use super::value::{Value, any_of};
use crate::c::ast::{Builtin, Entity, ExprId, Prefix, RunItem, VariableId};
use crate::c::constants::Constants;
use crate::c::link::{Functions, Plan};
use crate::c::tree::{Kind, LocalId, NodeId, Tree};
use crate::c::types::Type;
use crate::c::typing::Constraints;
use crate::c::{helpers, lanes, operations};
use crate::ir::Width::{self, *};
use crate::ir::{BinaryOp, Numeral, Reading, TernaryOp, UnaryOp};

pub struct ExprTranslator<'a> {
    pub tree: &'a Tree,
    pub plan: &'a Plan,
    pub functions: &'a Functions,
    pub constants: &'a Constants,
    pub constraints: &'a Constraints,
    pub build: Builder<'a>,
    pub locals: Locals<'a>,
    /// The variable of each stack slot.
    pub frames: &'a [VariableId],
    /// The `va_list` of a variadic function.
    pub arguments: VariableId,
    /// Its last named parameter, with its type.
    pub last_named: Option<(VariableId, Type)>,
    /// The parameter that is a struct on the stack, with its type.
    pub stacked: Option<(VariableId, Type)>,
    /// For each local that is a parameter which is passed on, its item in a run.
    pub passed_on: Vec<Option<RunItem>>,
    /// Whether a difference of pointers may be added to a pointer, and so has to be one of integers.
    pub keeps_provenance: bool,
    /// The locals whose assignments are left out, each with the node that stands for it.
    pub substitutes: FxHashMap<LocalId, NodeId>,
    /// How often one of those has been needed whole.
    pub reloads: u32,
}

/// The locals are the first variables of the function, in order.
pub fn variable_of(local: LocalId) -> VariableId {
    VariableId::new(local.index())
}

impl<'a> ExprTranslator<'a> {
    /// Translates a node. `hint` is the type that would suit its user best.
    pub fn value(&mut self, node: NodeId, hint: Option<Type>) -> Value<'a> {
        self.member_read(node).unwrap_or_else(|| {
            let value = self.value_or_record(node, hint);
            self.build.unpacked(value, hint)
        })
    }

    /// The same, where a record in a register will do too.
    pub fn value_or_record(&mut self, node: NodeId, hint: Option<Type>) -> Value<'a> {
        let (tree, width) = (self.tree, self.tree.width(node));
        match tree[node] {
            _ if let Some(vector) = (width == W128).then(|| self.vector(node, hint)).flatten() => vector,
            Kind::Load { .. } | Kind::Unary(..) | Kind::Binary(..) if let Some(field) = self.field_read(node) => field,
            Kind::Unary(UnaryOp::Trunc, a) if let Some(lane) = self.extracted(a, width, hint) => lane,
            Kind::Unary(UnaryOp::LaneSigns(lane), a) => {
                let helper = lanes::signs(lane);
                let vector = self.value(a, Some(helper.signature.params[0]));
                self.build.call_helper(helper, &[vector])
            }
            Kind::Const(_) if width == W80 => self.build.extended(tree.as_const(node).unwrap_or_default()),
            Kind::Const(_) if tree.is_undefined(node) => self.build.undefined(),
            Kind::Const(_) => {
                let reading = match hint.filter(|ty| ty.is_int() && width < W32) {
                    Some(narrow) if narrow.is_signed() => Reading::Signed,
                    Some(_) => Reading::Unsigned,
                    None => Reading::Plain,
                };
                self.build.constant(tree.as_const(node).unwrap_or_default(), width, reading)
            }
            Kind::Local(local, _) if let Some(&load) = self.substitutes.get(&local) => {
                self.reloads += 1;
                self.value(load, hint)
            }
            Kind::Local(local, version) => {
                let (expr, ty) = (self.local(local), self.locals.ty(local));
                Value { expr, ty, facts: self.locals.facts(local, version), literal: None }
            }
            Kind::Address(..) => self.sum(node, hint),
            Kind::Load { address, volatile } => self.memory(address, width, hint, volatile),
            Kind::Unary(UnaryOp::Not, _) | Kind::Binary(..) if width == W1 => {
                let truth = self.condition(node, false, false);
                self.build.within(truth, any_of(Type::BOOL))
            }
            Kind::Unary(op, a) => self.unary(op, a, width),
            Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if width == W64 => self.sum(node, hint),
            Kind::Binary(op, a, b) => self.binary(op, a, b, hint),
            Kind::Ternary(op, a, b, c) => self.ternary(op, [a, b, c], width),
            Kind::Select(condition, a, b) => {
                let condition = self.condition(condition, false, true);
                let (a, b) = (self.value(a, hint), self.value(b, hint));
                self.build.select(condition, a, b, width, hint)
            }
            Kind::Call(call) => {
                let all = self.call(call as usize, hint);
                tree.calls[call as usize].value.map_or(all, |position| self.result(all, position))
            }
            Kind::Assign(local, value) => {
                let (target, value) = (self.local(local), self.initializer(local, value));
                self.assign(target, value)
            }
            Kind::Store { address, value, volatile } if width == W80 => {
                let args = [self.value(address, Some(Type::OPAQUE)), self.value(value, None)];
                self.build.call_helper(helpers::store_extended(volatile || tree.as_const(address).is_some()), &args)
            }
            Kind::Store { address, value, volatile: false } if let Some(store) = self.field_store(address, value) => {
                self.build.value(store)
            }
            Kind::Store { address, value, volatile: false } if let Some(store) = self.record_store(address, value) => {
                store
            }
            Kind::Store { address, value, volatile } => {
                let stored = self.value(value, None);
                let target = self.memory(address, width, Some(stored.ty), volatile);
                let is_flexible =
                    width == W128 || matches!(tree[value], Kind::Const(_) | Kind::Load { .. } | Kind::Select(..));
                let stored =
                    if is_flexible && stored.ty != target.ty { self.value(value, Some(target.ty)) } else { stored };
                let stored = self.build.assignable(stored, target.ty);
                self.assign(target.expr, stored.expr)
            }
            Kind::Trap => self.build.call_builtin(Builtin::Trap, &[]),
            Kind::Unreachable => self.build.call_builtin(Builtin::Unreachable, &[]),
            Kind::Return(_) => unreachable!("a return is a statement"),
        }
    }

    /// The node that stands for a read of a local, or else the node itself.
    pub fn substituted(&self, node: NodeId) -> NodeId {
        match self.tree[node] {
            Kind::Local(local, _) if let Some(&value) = self.substitutes.get(&local) => value,
            _ => node,
        }
    }

    pub fn local(&mut self, local: LocalId) -> ExprId {
        self.build.exprs.name(Entity::Variable(variable_of(local)), self.locals.ty(local))
    }

    pub fn assign(&mut self, target: ExprId, value: ExprId) -> Value<'a> {
        let assignment = self.build.exprs.assign(target, value);
        self.build.value(assignment)
    }

    /// Translates what is assigned to a local, and remembers its range for the reads of it.
    pub fn initializer(&mut self, local: LocalId, node: NodeId) -> ExprId {
        let outer = std::mem::replace(&mut self.keeps_provenance, self.constraints.is_distance[local.index()]);
        let value = self.value_for(node, self.locals.ty(local));
        self.keeps_provenance = outer;
        self.locals.assign(local, node, value.facts);
        value.expr
    }

    /// Translates a node for assignment to a type.
    pub fn value_for(&mut self, node: NodeId, ty: Type) -> Value<'a> {
        let value = if ty.small_record().is_some() { self.record(node, ty) } else { self.value(node, Some(ty)) };
        self.build.assignable(value, ty)
    }

    pub fn number(&mut self, node: NodeId) -> Value<'a> {
        let value = self.value(node, None);
        self.build.integer(value)
    }

    pub(super) fn exact_number(&mut self, node: NodeId, signed: bool) -> Value<'a> {
        let ty = Type::int(self.tree.width(node), signed);
        let value = self.value(node, Some(ty));
        self.build.exact(value, ty)
    }

    /// Translates an operand, with a constant spelled as suits the operator.
    pub(super) fn operand(&mut self, op: BinaryOp, node: NodeId, hint: Option<Type>) -> Value<'a> {
        match self.tree.as_const(node) {
            Some(pattern) if !matches!(self.tree.width(node), W1 | W80) && !self.tree.is_undefined(node) => {
                self.build.numeral(Numeral::operand_of(op, pattern, self.tree.width(node)), None)
            }
            _ => self.value(node, hint),
        }
    }

    fn unary(&mut self, op: UnaryOp, a: NodeId, width: Width) -> Value<'a> {
        let from = self.tree.width(a);
        if let Some(helper) = helpers::unary(op, from, width) {
            let operand = self.value(a, Some(helper.signature.params[0]));
            return self.build.unary_helper(op, helper, operand);
        }
        match op {
            UnaryOp::Not => {
                let value = self.number(a);
                self.build.complement(value, width)
            }
            UnaryOp::Neg | UnaryOp::Sext if op == UnaryOp::Neg || from == W1 => {
                let value = self.number(a);
                self.build.negated(value, width)
            }
            UnaryOp::Zext | UnaryOp::Sext => self.exact_number(a, op == UnaryOp::Sext),
            UnaryOp::Trunc if width == W1 => {
                let (value, one) = (self.number(a), self.build.constant(1, W8, Reading::Plain));
                self.build.arithmetic(BinaryOp::And, value, one, W8)
            }
            UnaryOp::IntToFloat => {
                let value = self.exact_number(a, true);
                self.build.cast(value, Type::float(width))
            }
            UnaryOp::FloatNeg | UnaryOp::FloatAbs => {
                let value = self.value(a, None).expr;
                match op {
                    UnaryOp::FloatNeg => self.build.prefix(Prefix::Negate, value),
                    _ => self.build.call_builtin(Builtin::Fabs(width), &[value]),
                }
            }
            UnaryOp::FloatResize | UnaryOp::FloatWiden => {
                let value = self.value_for(a, Type::float(from));
                self.build.cast(value, Type::float(width))
            }
            _ => self.value(a, None),
        }
    }

    fn binary(&mut self, op: BinaryOp, a: NodeId, b: NodeId, hint: Option<Type>) -> Value<'a> {
        use BinaryOp::*;
        let width = self.tree.width(a);
        match op {
            Shl | ShrU | ShrS => {
                let count = self.exact_number(b, false);
                if !Builder::is_shift_count(&count, width) {
                    return self.by_helper(op, a, b);
                }
                let value = if op == Shl { self.number(a) } else { self.exact_number(a, op == ShrS) };
                self.build.shift(op, value, count, width)
            }
            DivS | WideDivS | DivU | WideDivU | RemS | WideRemS | RemU | WideRemU => {
                let signed = matches!(op, DivS | WideDivS | RemS | WideRemS);
                let (ty, narrow) = (Type::int(width, signed), Type::int(self.tree.width(b), signed));
                let (dividend, divisor) = (self.operand(op, a, Some(ty)), self.operand(op, b, None));
                let divisor = if narrow == ty { divisor } else { self.build.exact(divisor, narrow) };
                self.build.divide(matches!(op, RemS | WideRemS | RemU | WideRemU), dividend, divisor, ty)
            }
            Or if let Some(signed) = self.copy_sign(a, b, hint) => signed,
            Add | Sub | Mul | And | Or | Xor => self.modular(op, a, b, hint),
            _ if let Some(operator) = infix_of(op) => {
                let [a, b] = [a, b].map(|operand| self.value_for(operand, Type::float(width)).expr);
                let result = self.build.exprs.infix(operator, a, b);
                self.build.value(result)
            }
            _ => self.by_helper(op, a, b),
        }
    }

    fn ternary(&mut self, op: TernaryOp, operands: [NodeId; 3], width: Width) -> Value<'a> {
        let helper = operations::ternary(op, width);
        let mut args = operands.map(|operand| self.value_for(operand, helper.signature.params[0]));
        if let TernaryOp::MulAdd(fused) = op {
            for (at, _) in [(0, fused.negates_product), (2, fused.negates_addend)].into_iter().filter(|sign| sign.1) {
                args[at] = self.build.prefix(Prefix::Negate, args[at].expr);
            }
        }
        self.build.call_helper(helper, &args)
    }

    /// An operator whose low bits depend only on those of its operands. On the sign of a float it is `-` or `fabs`.
    fn modular(&mut self, op: BinaryOp, a: NodeId, b: NodeId, hint: Option<Type>) -> Value<'a> {
        let (width, constant) = (self.tree.width(a), self.tree.as_const(b));
        let mask = constant.filter(|_| op == BinaryOp::And);
        let flips = op == BinaryOp::Xor && constant == Some(width.sign_bit());
        let sets = op == BinaryOp::Or && constant == Some(width.sign_bit());
        let changes_sign = flips || sets || mask == Some(width.sign_bit() - 1);
        // A mask makes up for the cast that would clear the upper bits.
        let a = match (self.tree[a], mask) {
            (Kind::Unary(UnaryOp::Zext, narrow), Some(mask)) if mask <= self.tree.width(narrow).mask() => narrow,
            _ => a,
        };
        let left = self.operand(op, a, hint.filter(|_| changes_sign));
        if changes_sign && left.ty == Type::float(width) && width < W128 {
            let value = if flips { left } else { self.build.call_builtin(Builtin::Fabs(width), &[left.expr]) };
            return if flips || sets { self.build.prefix(Prefix::Negate, value.expr) } else { value };
        }
        if left.ty.is_int() && mask.is_some_and(|mask| mask & mask.wrapping_add(1) == 0 && left.facts.umax <= mask) {
            return left;
        }
        let is_count = matches!(mask, Some(15 | 31 | 63));
        let right = if is_count { self.value(b, None) } else { self.operand(op, b, None) };
        let (left, right) = (self.build.integer(left), self.build.integer(right));
        self.build.arithmetic(op, left, right, width)
    }

    /// `copysign`, for the sign bit of one float joined with the rest of another or with a constant.
    fn copy_sign(&mut self, a: NodeId, b: NodeId, hint: Option<Type>) -> Option<Value<'a>> {
        let (tree, width) = (self.tree, Some(self.tree.width(a)).filter(|width| matches!(width, W32 | W64))?);
        let masked = |node, mask| match tree[node] {
            Kind::Binary(BinaryOp::And, whole, own) if tree.as_const(own) == Some(mask) => Some(whole),
            _ => None,
        };
        let (sign, float) = (width.sign_bit(), Type::float(width));
        let is_float = |node| matches!(tree[node], Kind::Local(local, _) if self.locals.ty(local) == float);
        let parts = [(a, b), (b, a)].into_iter().find_map(|(size, from)| {
            let size = masked(size, sign - 1).or_else(|| tree.as_const(size).filter(|&it| it < sign).map(|_| size));
            Some([size?, masked(from, sign)?])
                .filter(|parts| hint == Some(float) || parts.iter().any(|&it| is_float(it)))
        })?;
        let args = parts.map(|part| self.value_for(part, float).expr);
        Some(self.build.call_builtin(Builtin::CopySign(width), &args))
    }

    pub(super) fn by_helper(&mut self, op: BinaryOp, a: NodeId, b: NodeId) -> Value<'a> {
        let helper = helpers::binary(op, self.tree.width(a)).expect("an operator is C's own or has a helper");
        let [a, b] = [(a, 0), (b, 1)].map(|(node, index)| self.operand(op, node, Some(helper.signature.params[index])));
        self.build.binary_helper(op, helper, a, b)
    }
}
