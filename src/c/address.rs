//! Address constants: what the address of a symbol is made from in C.

use std::sync::Arc;

use super::ast::{Builtin, Entity, ExprId, Exprs, Member, Prefix};
use super::names::GlobalId;
use super::types::{Base, Type};
use crate::ir::Width;

/// The address that lies `offset` bytes into an object.
#[derive(Clone, Debug)]
pub struct AddressConstant {
    pub base: Object,
    pub offset: i64,
}

/// Something with a fixed address.
#[derive(Clone, Debug)]
pub enum Object {
    Function(GlobalId),
    Variable(StaticVariable),
    String(Arc<[u8]>),
    /// The bytes of a string whose characters have this width, without its terminator.
    WideString(Arc<[u8]>, Width),
    /// The block of the current thread, as bytes.
    ThreadPointer,
    /// What `gs` points to, as bytes.
    SegmentBase,
}

/// A variable at file scope.
#[derive(Clone, Copy, Debug)]
pub struct StaticVariable {
    pub name: GlobalId,
    /// The struct that it is a member of, where no macro hides that.
    pub group: Option<GlobalId>,
    /// Its type, or that of its elements.
    pub ty: Type,
    pub is_array: bool,
}

impl StaticVariable {
    pub fn lvalue(&self, exprs: &mut Exprs) -> ExprId {
        let ty = if self.is_array { self.ty.pointer() } else { self.ty };
        let Some(group) = self.group else { return exprs.name(Entity::Global(self.name), ty) };
        let group = exprs.name(Entity::Global(group), Type::of(Base::Group(group)));
        exprs.dot(group, Member::Global(self.name), ty)
    }

    pub fn address(&self, exprs: &mut Exprs) -> ExprId {
        let lvalue = self.lvalue(exprs);
        if self.is_array { lvalue } else { exprs.prefix(Prefix::AddressOf, lvalue) }
    }
}

impl Object {
    /// A pointer to its start.
    pub fn address(&self, exprs: &mut Exprs) -> ExprId {
        match self {
            Object::Function(name) => exprs.name(Entity::Global(*name), Type::FOREIGN),
            Object::Variable(variable) => variable.address(exprs),
            Object::String(bytes) => exprs.string(bytes.clone()),
            Object::WideString(bytes, unit) => exprs.wide_string(bytes.clone(), *unit),
            Object::ThreadPointer | Object::SegmentBase => {
                let builtin =
                    if matches!(self, Object::SegmentBase) { Builtin::SegmentBase } else { Builtin::ThreadPointer };
                let pointer = exprs.call_builtin(builtin, &[]);
                exprs.cast(pointer, Type::CHAR.pointer())
            }
        }
    }
}

impl AddressConstant {
    /// The address as a value of a pointer type or of a 64-bit integer type.
    pub fn typed(&self, ty: Type, exprs: &mut Exprs) -> ExprId {
        let mut address = self.base.address(exprs);
        if self.offset != 0 {
            address = exprs.byte_offset(address, self.offset);
        }
        let converts = match self.base {
            Object::String(_) => ty == Type::OPAQUE || ty == Type::CHAR.pointer(),
            Object::Function(_) => ty == Type::OPAQUE,
            _ => false,
        };
        if converts {
            return address;
        }
        // The cast also takes away the `const` of a variable, which its type here does not show.
        exprs.cast(address, ty)
    }
}
