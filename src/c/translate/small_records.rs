//! Structs that travel in one register: their members by name, and the whole as a value.

use super::expressions::ExprTranslator;
use super::value::Value;
use crate::c::ast::{Member, Prefix};
use crate::c::link::Dispatch;
use crate::c::tree::{Bit, Kind, NodeId};
use crate::c::types::{Base, Type};
use crate::ir::{BinaryOp, UnaryOp, Width};

impl<'a> ExprTranslator<'a> {
    /// The type of a local or a call that is all of such a struct.
    fn record_type(&self, node: NodeId) -> Option<Type> {
        let ty = match self.tree[node] {
            Kind::Local(local, _) if !self.substitutes.contains_key(&local) => self.locals.ty(local),
            Kind::Call(call) if let Dispatch::Direct(callee) = self.plan.calls[call as usize] => {
                self.build.types.return_type(&self.functions[callee].signature)
            }
            _ => return None,
        };
        (ty.small_record().is_some() && ty.width() == self.tree.width(node)).then_some(ty)
    }

    /// A node that is one member, perhaps extended or truncated.
    pub fn member_read(&mut self, node: NodeId) -> Option<Value<'a>> {
        let width = self.tree.width(node);
        let bits = (self.build.types.has_small_records && width <= Width::W64).then(|| self.tree.bits(node))?;
        self.member_in(node, &bits)
    }

    /// The same for some bits of a node.
    pub fn member_in(&mut self, node: NodeId, bits: &[Bit]) -> Option<Value<'a>> {
        let (tree, types) = (self.tree, self.build.types);
        let width = Width::from_bits(bits.len() as u32).filter(|&width| width > Width::W1)?;
        let Bit::Of(whole, low) = bits[0] else { return None };
        let id = self.record_type(whole)?.small_record()?;
        let (index, member) = (0..).zip(&types[id].members).find(|(_, member)| 8 * member.offset == i64::from(low))?;
        let (own, above) = bits.split_at(member.ty.width().min(width).bits() as usize);
        let is_signed = above.first().is_some_and(|&bit| bit != Bit::Zero);
        let fill = if is_signed { own[own.len() - 1] } else { Bit::Zero };
        let is_member =
            own.iter().zip(low..).all(|(&bit, at)| bit == Bit::Of(whole, at)) && above.iter().all(|&bit| bit == fill);
        if !is_member || tree.count(node, Kind::has_effect) != tree.count(whole, Kind::has_effect) {
            return None;
        }
        let record = self.value_or_record(whole, None).expr;
        let read = self.build.exprs.dot(record, Member::Named(id, index), member.ty);
        let value = self.build.value(read);
        Some(match member.ty.width() {
            own if own < width => self.build.exact(value, Type::int(own, is_signed)),
            own if own > width => self.build.integer(value),
            _ => value,
        })
    }

    /// The struct of this type at an address, as an lvalue. A fixed address is left to a volatile access.
    fn record_at(&mut self, address: NodeId, ty: Type) -> Option<Value<'a>> {
        let id = ty.small_record().filter(|_| self.tree.as_const(address).is_none())?;
        let pointer = Type::of(Base::Record(id)).pointer();
        let address = self.value(address, Some(pointer));
        let address = self.build.typed(address, pointer).expr;
        let object = self.build.exprs.prefix(Prefix::Dereference, address);
        let object = self.build.exprs.retyped(object, ty);
        Some(self.build.value(object))
    }

    /// A store of a whole struct.
    pub fn record_store(&mut self, address: NodeId, value: NodeId) -> Option<Value<'a>> {
        let target = self.record_at(address, self.record_type(value)?)?;
        let value = self.value_or_record(value, None);
        Some(self.assign(target.expr, value.expr))
    }

    /// Translates a node that is wanted as a struct of this type. It may come out as a number.
    pub fn record(&mut self, node: NodeId, ty: Type) -> Value<'a> {
        let tree = self.tree;
        let are_apart =
            |a, b| tree.bits(a).into_iter().zip(tree.bits(b)).all(|(a, b)| a == Bit::Zero || b == Bit::Zero);
        let found = match tree[node] {
            _ if tree.width(node) != ty.width() || tree.is_undefined(node) => None,
            Kind::Load { address, volatile: false } => self.record_at(address, ty),
            Kind::Const(_) | Kind::Unary(UnaryOp::Zext, _) => self.record_literal(node, ty),
            Kind::Binary(BinaryOp::Or | BinaryOp::Add, a, b) if are_apart(a, b) => self.record_literal(node, ty),
            Kind::Select(condition, a, b) => {
                let condition = self.condition(condition, false, true);
                let [a, b] = [a, b].map(|arm| self.value_for(arm, ty).expr);
                let choice = self.build.exprs.conditional(condition, a, b);
                Some(self.build.value(choice))
            }
            _ => None,
        };
        found.unwrap_or_else(|| self.value_or_record(node, None))
    }

    /// The struct from its members, which are evaluated one by one. Only padding at the end, and of zeros, goes without saying.
    fn record_literal(&mut self, node: NodeId, ty: Type) -> Option<Value<'a>> {
        let (members, mut end) = (&self.build.types[ty.small_record()?].members, 0);
        let mut values = Vec::new();
        for member in members {
            if 8 * member.offset != i64::from(end) || self.tree.count(node, Kind::has_effect) > 0 {
                return None;
            }
            let value = self.extracted_bits(node, end..end + member.ty.width().bits());
            // A constant that the member does not hold would draw a warning.
            let value =
                if value.literal.is_some() && member.ty.is_int() { self.build.exact(value, member.ty) } else { value };
            values.push(self.build.assignable(value, member.ty).expr);
            end += member.ty.width().bits();
        }
        self.tree.bits(node)[end as usize..].iter().all(|&bit| bit == Bit::Zero).then(|| {
            let literal = self.build.exprs.compound_literal(&values, ty);
            self.build.value(literal)
        })
    }
}
