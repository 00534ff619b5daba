//! Type names, declarators, and the definitions of types.

use super::output::{Need, Writer};
use super::prelude::Prelude;
use crate::c::ast::{DataMember, DeclaredType, Extent, Member, Qualifier};
use crate::c::names::GlobalId;
use crate::c::types::{Base, Signature, Type, TypeDefinition};
use crate::ir::Width::*;

impl Writer<'_> {
    /// The identifier of a base: its typedef, or the tag of a struct.
    fn base(&mut self, base: Base) {
        match base {
            Base::Void | Base::Foreign => self.push("void"),
            Base::Int(W1, _) => self.push("_Bool"),
            Base::Int(W8, true) => self.push("char"),
            Base::Int(W8, false) => self.predefined(Prelude::U8),
            Base::Int(W16, signed) => self.predefined(if signed { Prelude::I16 } else { Prelude::U16 }),
            Base::Int(W32, signed) => self.predefined(if signed { Prelude::I32 } else { Prelude::U32 }),
            Base::Int(W64, signed) => self.predefined(if signed { Prelude::I64 } else { Prelude::U64 }),
            Base::Int(W128, signed) => self.predefined(if signed { Prelude::I128 } else { Prelude::U128 }),
            Base::Float(W32) => self.predefined(Prelude::F32),
            Base::Float(W64) => self.predefined(Prelude::F64),
            Base::Float(W80) => self.predefined(Prelude::F80),
            Base::Int(W80, _) => unreachable!("no integer has 80 bits"),
            Base::Float(W1 | W8 | W16 | W128) => unreachable!("no float has this width"),
            Base::Vector(lanes) => {
                let name = lanes.to_string();
                self.predefined(
                    *Prelude::ALL.iter().find(|entry| entry.name() == name).expect("each vector has a typedef"),
                )
            }
            Base::Record(id) => {
                self.need(Need::Tag(id));
                self.push(self.types[id].tag.as_deref().expect("the type of a frame is never named"));
            }
            Base::Small(id, ..) => {
                self.need(Need::Members(id));
                self.base(Base::Record(id));
            }
            Base::Array(_) => unreachable!("an array is spelled by its declarator"),
            Base::Code(id) => self.numbered("code", id.index() + 1),
            Base::Results(id) => {
                for (index, result) in self.types[id].iter().enumerate() {
                    self.push(if index > 0 { "_" } else { "" });
                    self.base(result.base);
                }
            }
            Base::Group(name) => self.push(&self.names[name]),
            Base::VaList => self.predefined(Prelude::VaList),
        }
    }

    /// The specifier for an element in memory. A pointer there has to alias anything too, so it has a typedef.
    pub fn element(&mut self, ty: Type) {
        match ty {
            Type::OPAQUE => self.predefined(Prelude::VoidPtr),
            _ if self.types.is_complex(ty) => self.push("_Complex long double"),
            Type { base, stars: 0 } => {
                if let Base::Record(id) | Base::Small(id, ..) = base {
                    self.keyword(id);
                }
                if matches!(base, Base::Results(_) | Base::Group(_)) {
                    self.push("struct ");
                }
                self.base(base);
            }
            Type { base, stars: 1 } => {
                self.need(Need::Pointer(base));
                self.base(base);
                // No name from the source ends so.
                self.push(if matches!(base, Base::Record(id) if !self.types[id].is_inferred) {
                    "__ptr"
                } else {
                    "_ptr"
                });
            }
            Type { stars: 2.., .. } => unreachable!("a pointer to pointers is stored as `void *`"),
        }
    }

    /// A type as a cast spells it.
    pub fn type_name(&mut self, ty: Type) {
        if let Some(row) = ty.pointee().filter(|&row| self.types.as_array(row).is_some()) {
            self.specifiers(row.into());
            return self.declarator(row.into(), |this| this.push("(*)"));
        }
        let element = Type { stars: ty.stars.saturating_sub(1).min(1), ..ty };
        self.element(element);
        if ty.is_pointer() {
            self.push(" ");
            (element.stars..ty.stars).for_each(|_| self.push("*"));
        }
    }

    /// The part of a declaration before the name, as in `u32 ` or `struct s1 *`.
    pub fn before_name(&mut self, ty: Type) {
        self.type_name(ty);
        if !ty.is_pointer() {
            self.push(" ");
        }
    }

    pub fn qualifier(&mut self, qualifier: Qualifier) {
        match qualifier {
            Qualifier::None => {}
            Qualifier::Const => self.push("const "),
            Qualifier::Volatile => self.push("volatile "),
        }
    }

    /// The specifiers of a declaration, which all its declarators share.
    pub fn specifiers(&mut self, DeclaredType { element, extent, qualifier }: DeclaredType) {
        if let Some((inner, _)) = self.types.as_array(element) {
            return self.specifiers(DeclaredType { element: inner, extent: Extent::IncompleteArray, qualifier });
        }
        self.open(element);
        match element.pointee().filter(|_| extent == Extent::Single) {
            Some(pointee) => self.element(pointee),
            None => {
                self.qualifier(qualifier);
                self.element(element);
            }
        }
        self.push(" ");
    }

    /// A name with the `*` or the `[]` of its type.
    pub fn declarator(&mut self, ty: DeclaredType, name: impl FnOnce(&mut Self)) {
        if ty.element.is_pointer() && ty.extent == Extent::Single {
            self.push("*");
            self.qualifier(ty.qualifier);
        }
        name(self);
        match ty.extent {
            Extent::Single => {}
            Extent::Array(length) => self.format(format_args!("[{length}]")),
            Extent::IncompleteArray => self.push("[]"),
        }
        let types = self.types;
        let arrays = std::iter::successors(types.as_array(ty.element), |array| types.as_array(array.0));
        arrays.for_each(|(_, length)| self.format(format_args!("[{length}]")));
    }

    /// A function's result, its name, and the parameters that `params` writes.
    pub fn function_declarator(
        &mut self,
        signature: &Signature,
        name: impl FnOnce(&mut Self),
        params: impl FnOnce(&mut Self),
    ) {
        self.before_name(self.types.return_type(signature));
        name(self);
        self.push("(");
        params(self);
        self.push(match (signature.variadic, signature.params.is_empty()) {
            (true, _) => ", ...)",
            (false, true) => "void)",
            (false, false) => ")",
        });
    }

    /// The parameters of a prototype.
    pub fn param_types(&mut self, signature: &Signature) {
        self.separated(&signature.params, |this, &ty| this.type_name(ty));
    }

    pub fn member(&mut self, member: Member) {
        match member {
            Member::Named(id, index) => self.push(&self.types[id].members[index as usize].name),
            Member::Bits(id, index) => self.push(&self.types[id].bit_fields[index as usize].name),
            Member::Gap(offset) => self.format(format_args!("gap_{offset:x}")),
            Member::Result(index) => self.numbered("r", index as usize),
            Member::Global(name) => self.push(&self.names[name]),
        }
    }

    pub fn data_member(&mut self, DataMember { name, ty }: DataMember) {
        self.specifiers(ty);
        self.declarator(ty, |this| this.member(name));
        self.push(";");
    }

    pub fn group_definition(&mut self, name: GlobalId, members: &[DataMember]) {
        self.push("struct __attribute__((packed, may_alias)) ");
        self.base(Base::Group(name));
        self.push(" {\n");
        for &member in members {
            self.indent(1);
            self.data_member(member);
            self.push("\n");
        }
        self.push("};\n");
    }

    pub fn type_definition(&mut self, definition: TypeDefinition) {
        let types = self.types;
        match definition {
            TypeDefinition::Struct(id) => {
                self.push("\n");
                self.record_body(id, 0);
                self.push(";\n");
            }
            TypeDefinition::Code(id) => {
                self.push("typedef ");
                self.function_declarator(
                    &types[id],
                    |this| this.base(Base::Code(id)),
                    |this| this.param_types(&types[id]),
                );
                self.push(";\n");
            }
            TypeDefinition::Results(id) if types.is_complex(Type::of(Base::Results(id))) => {}
            TypeDefinition::Results(id) => {
                self.type_name(Type::of(Base::Results(id)));
                self.push(" {");
                for (index, &ty) in (0..).zip(&types[id]) {
                    self.push(" ");
                    self.data_member(DataMember { name: Member::Result(index), ty: ty.into() });
                }
                self.push(" };\n");
            }
            TypeDefinition::Pointer(base) => {
                let pointer = Type::of(base).pointer();
                self.push("typedef ");
                self.before_name(pointer);
                self.element(pointer);
                self.push(" ");
                self.predefined(Prelude::AnyMemory);
                self.push(";\n");
            }
        }
    }
}
