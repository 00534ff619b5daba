//! `va_start` and `va_arg`.

use super::expressions::ExprTranslator;
use super::value::Value;
use crate::c::ast::{Builtin, Entity, ExprId, Member, Prefix};
use crate::c::tree::{Kind, NodeId, Region};
use crate::c::types::{Base, Type};
use crate::ir::{Class, Slot};

impl<'a> ExprTranslator<'a> {
    /// The list at an address: the variable or the member of the frame, if the function starts one there.
    fn list(&mut self, address: NodeId) -> ExprId {
        let (ty, started) = (Type::of(Base::VaList), self.tree.lists.as_ref().map_or(&[][..], |it| &it.offsets));
        let offset = match self.tree[address] {
            Kind::Address(Region::Frame(_), at) if started.contains(&{ at.0 }) => at.0,
            _ => {
                let pointer = self.value(address, Some(Type::OPAQUE));
                let pointer = self.build.typed(pointer, ty.pointer()).expr;
                return self.build.exprs.prefix(Prefix::Dereference, pointer);
            }
        };
        let frame = &self.plan.frames[0];
        let whole = self.build.exprs.name(Entity::Variable(self.frames[0]), frame.ty);
        let Base::Record(id) = frame.ty.base else { return whole };
        let index = self.build.types[id].members.partition_point(|member| member.offset < offset + frame.depth);
        self.build.exprs.dot(whole, Member::Named(id, index as u32), ty)
    }

    pub(super) fn start_list(&mut self, address: NodeId) -> Value<'a> {
        let (last, ty) = self.last_named.expect("a function that starts a list has a named parameter");
        let args = [self.list(address), self.build.exprs.name(Entity::Variable(last), ty)];
        self.build.call_builtin(Builtin::VaStart, &args)
    }

    pub(super) fn next_argument(
        &mut self,
        address: NodeId,
        Slot { width, class }: Slot,
        hint: Option<Type>,
    ) -> Value<'a> {
        let wanted = hint.filter(|ty| (ty.is_int() || ty.is_pointer()) && ty.width() == width);
        let ty = if class == Class::Int { wanted.unwrap_or(Type::int(width, true)) } else { Type::float(width) };
        let list = self.list(address);
        let next = self.build.exprs.va_arg(list, ty);
        self.build.value(next)
    }

    /// The `va_list` of the registers that are fetched one by one. It is a pointer, or an array that decays to one.
    pub fn argument_list(&mut self) -> Value<'a> {
        self.build.name(Entity::Variable(self.arguments), Type::OPAQUE)
    }
}
