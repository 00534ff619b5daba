//! Turns classes and their shapes into C types: arrays where the accesses are alike, and else structs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::pointee::{self, Pointee};
use super::shape::{Access, Shape};
use super::sums::MAX_OFFSET;
use super::terms::{Category, TypeVar};
use super::unify::Unifier;
use crate::c::types::{Base, Record, RecordId, Type, Types};
use crate::ir::Width;

/// How many structs deep the fields are followed. A pointer further down is `void *`.
const MAX_NESTING: usize = 128;

pub struct Layouts<'a> {
    pub vars: &'a mut Unifier,
    pub types: &'a mut Types,
    /// The type of each class of pointers that has one. One to an array is `void *` while its element is being worked out.
    pointers: FxHashMap<TypeVar, Type>,
    /// Those of them whose type is not inferred from their accesses.
    fixed: FxHashSet<TypeVar>,
    /// The classes whose structs are being worked out, each with the record that it has got if a field leads back to it.
    open: Vec<(TypeVar, Option<RecordId>)>,
    nesting: usize,
}

impl<'a> Layouts<'a> {
    pub fn new(vars: &'a mut Unifier, types: &'a mut Types) -> Self {
        Layouts {
            vars,
            types,
            pointers: FxHashMap::default(),
            fixed: FxHashSet::default(),
            open: Vec::new(),
            nesting: 0,
        }
    }

    /// Gives a class that is called through this type, unless it has one or points to data as well.
    pub fn set_code_pointer(&mut self, var: TypeVar, ty: Type) {
        if !self.vars.has_accesses(var) {
            self.fixed.insert(self.vars.find(var));
            self.pointers.entry(self.vars.find(var)).or_insert(ty);
        }
    }

    /// Gives a class of pointers the declared type that one of them has.
    pub fn declare(&mut self, var: TypeVar, ty: Type) {
        self.vars.suggest(var, Category::Pointer);
        self.vars.freeze(var);
        self.fixed.insert(self.vars.find(var));
        self.pointers.entry(self.vars.find(var)).or_insert(ty);
    }

    fn is_fixed(&mut self, var: TypeVar) -> bool {
        self.fixed.contains(&self.vars.find(var))
    }

    pub fn type_of(&mut self, var: TypeVar) -> Type {
        let width = self.vars.width(var);
        match self.vars.category(var) {
            _ if width == Width::W80 => Type::float(width),
            Category::Float => Type::float(width),
            Category::Vector(lanes) => Type::vector(lanes),
            Category::Integer | Category::Unknown => Type::int(width, self.vars.is_signed(var)),
            Category::Pointer if self.vars.is_polymorphic(var) && !self.is_fixed(var) => Type::OPAQUE,
            Category::Pointer => {
                let class = self.vars.find(var);
                if let Some((_, own)) = self.open.iter_mut().find(|open| open.0 == class) {
                    let id = *own.get_or_insert_with(|| {
                        self.types.add_record(Record { is_inferred: true, ..Record::default() })
                    });
                    return Type::of(Base::Record(id)).pointer();
                }
                if let Some(&ty) = self.pointers.get(&class) {
                    return ty;
                }
                if self.nesting == MAX_NESTING || !self.vars.has_accesses(class) {
                    return Type::OPAQUE;
                }
                self.pointers.insert(class, Type::OPAQUE);
                self.nesting += 1;
                let shape = self.vars.take_shape(class);
                let pointee = self.pointee(class, &shape);
                let ty = self.types.pointer_to(pointee);
                self.nesting -= 1;
                self.pointers.insert(class, ty);
                ty
            }
        }
    }

    fn pointee(&mut self, class: TypeVar, shape: &Shape) -> Type {
        let size = match pointee::choose(self.vars, shape) {
            None => return Type::VOID,
            Some(Pointee::Element(width)) => return self.element(shape, width),
            Some(Pointee::Struct(size)) => size.map(i64::from),
        };
        let wrapped = |access: &Access| Access {
            offset: size.map_or(access.offset, |size| access.offset.rem_euclid(size)),
            is_indexed: access.is_indexed && size.is_none(),
            ..*access
        };
        self.record(class, shape.accesses.iter().map(wrapped), size, true)
    }

    /// The type of the elements of an array that is accessed at this width.
    fn element(&mut self, shape: &Shape, width: Width) -> Type {
        let Some(kept) = shape.commonest(width) else { return Type::BYTE };
        shape.accesses.iter().filter(|it| it.width == width).for_each(|other| self.vars.unify_fields(kept, other.var));
        self.type_of(kept)
    }

    /// The struct that a class of pointers points to.
    fn record(
        &mut self,
        class: TypeVar,
        accesses: impl Iterator<Item = Access>,
        size: Option<i64>,
        has_unions: bool,
    ) -> Type {
        let limit = size.unwrap_or(MAX_OFFSET as i64);
        let mut accesses: Vec<_> = accesses.filter(|access| access.offset >= 0 && access.end() <= limit).collect();
        accesses.sort_by_key(|access| (access.offset, access.width));
        // Those to the same field of several elements.
        accesses.dedup_by(|next, kept| {
            let is_same = (next.offset, next.width) == (kept.offset, kept.width);
            if is_same {
                if next.count > kept.count {
                    std::mem::swap(&mut kept.var, &mut next.var);
                }
                kept.count = kept.count.saturating_add(next.count);
                self.vars.unify_fields(kept.var, next.var);
            }
            is_same
        });
        self.open.push((class, None));
        let members = self.struct_members(accesses, size, has_unions);
        let own = self.open.pop().and_then(|open| open.1);
        self.types.define_struct(members, size, own)
    }

    /// Whether the accesses through a pointer stay inside one object of a type, as far as their offsets show.
    pub fn holds_accesses(&mut self, pointer: TypeVar, ty: Type) -> bool {
        let size = self.types.size(ty).unwrap_or(0);
        let is_inside =
            |it: &Access| it.offset >= 0 && it.end() <= size && !(it.is_indexed && ty.scalar_width().is_some());
        self.vars.shape(pointer).accesses.iter().all(is_inside)
    }

    /// Whether anything is loaded or stored through a pointer.
    pub fn is_accessed(&mut self, pointer: TypeVar) -> bool {
        self.vars.shape(pointer).informative().next().is_some()
    }

    /// The type of a variable, and whether it is an array of that type.
    pub fn variable(&mut self, pointer: TypeVar, size: Option<i64>) -> (Type, bool) {
        let shape = self.vars.take_shape(pointer);
        let Some(first) = shape.informative().next() else { return (Type::BYTE, true) };
        let category = self.vars.category(first.var);
        let is_uniform =
            shape.informative().all(|access| [Category::Unknown, category].contains(&self.vars.category(access.var)));
        let width = shape.element().filter(|_| is_uniform).or_else(|| pointee::indexed_element(self.vars, &shape));
        let Some(width) = width.filter(|width| size.is_none_or(|size| size % i64::from(width.bytes()) == 0)) else {
            let class = self.vars.find(pointer);
            return (self.record(class, shape.accesses.iter().copied(), size, false), false);
        };
        let element = self.element(&shape, width);
        let is_single = shape.accesses.iter().all(|access| access.offset == 0 && !access.is_indexed);
        if is_single && size.is_none_or(|size| size == width.bytes().into()) {
            return (element, false);
        }
        let element = self.types.pointer_to(element).pointee().unwrap_or(element);
        let fills =
            |&length: &u64| size.is_none_or(|size| (size as u64).is_multiple_of(length * u64::from(width.bytes())));
        (shape.row(width).filter(fills).map_or(element, |length| self.types.array(element, length)), true)
    }
}
