//! Turns classes and their shapes into C types: arrays where the accesses are alike, and else structs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::shape::{Access, Shape, gcd};
use super::sums::MAX_OFFSET;
use super::terms::{Category, TypeVar};
use super::unify::Unifier;
use crate::c::types::{Field, Struct, Type, Types};
use crate::ir::Width;

/// How many structs deep the fields are followed. A pointer further down is `void *`.
const MAX_NESTING: usize = 24;

pub struct Layouts<'a> {
    pub vars: &'a mut Unifier,
    pub types: &'a mut Types,
    /// The type of each class of pointers that has one. It is `void *` while its fields are being worked out.
    pointers: FxHashMap<TypeVar, Type>,
    nesting: usize,
}

impl<'a> Layouts<'a> {
    pub fn new(vars: &'a mut Unifier, types: &'a mut Types) -> Self {
        Layouts { vars, types, pointers: FxHashMap::default(), nesting: 0 }
    }

    /// Gives a class that is called through this type, unless it has one or points to data as well.
    pub fn set_code_pointer(&mut self, var: TypeVar, ty: Type) {
        if !self.vars.has_accesses(var) {
            self.pointers.entry(self.vars.find(var)).or_insert(ty);
        }
    }

    /// Gives a class of pointers the declared type that one of them has.
    pub fn declare(&mut self, var: TypeVar, ty: Type) {
        self.vars.suggest(var, Category::Pointer);
        self.pointers.entry(self.vars.find(var)).or_insert(ty);
    }

    pub fn type_of(&mut self, var: TypeVar) -> Type {
        let width = self.vars.width(var);
        match self.vars.category(var) {
            _ if width == Width::W80 => Type::float(width),
            Category::Float => Type::float(width),
            Category::Vector(lanes) => Type::vector(lanes),
            Category::Integer | Category::Unknown => Type::int(width, self.vars.is_signed(var)),
            Category::Pointer => {
                let class = self.vars.find(var);
                if let Some(&ty) = self.pointers.get(&class) {
                    return ty;
                }
                if self.nesting == MAX_NESTING || !self.vars.has_accesses(class) {
                    return Type::OPAQUE;
                }
                self.pointers.insert(class, Type::OPAQUE);
                self.nesting += 1;
                let shape = self.vars.take_shape(class);
                let pointee = self.pointee(&shape);
                let ty = self.types.pointer_to(pointee);
                self.nesting -= 1;
                self.pointers.insert(class, ty);
                ty
            }
        }
    }

    fn pointee(&mut self, shape: &Shape) -> Type {
        let unit = gcd(shape.step, shape.scale) as i64;
        let (Some(first), Some(end)) = (shape.informative().next(), shape.informative().map(Access::end).max()) else {
            return Type::VOID;
        };
        let span = end - first.offset;
        let is_array = shape.element().is_some_and(|width| {
            let size = i64::from(width.bytes());
            match unit {
                0 => first.offset == 0 && span == size || matches!(width, Width::W8 | Width::W128) && first.offset < 16,
                _ => unit == size || span == size && first.offset == 0 || matches!(width, Width::W8 | Width::W128),
            }
        });
        let is_record =
            unit > 1 && span <= 2 * unit && shape.informative().all(|access| i64::from(access.width.bytes()) < unit);
        // A pointer that is advanced points into an array, unless that is a stray among the uses of a large struct.
        let uses = |width: Width| {
            shape
                .informative()
                .filter(|access| access.width == width)
                .map(|access| u64::from(access.count))
                .sum::<u64>()
        };
        let is_mixed = first.offset >= 0
            && span > 16
            && Width::ALL.map(uses).into_iter().max() < Some(Width::ALL.map(uses).iter().sum::<u64>() * 4 / 5);
        if is_array || !is_record && (shape.step != 0 && !is_mixed || end <= 0) {
            let fits = |access: &&Access| unit % i64::from(access.width.bytes()) == 0;
            let Some(width) =
                shape.informative().filter(fits).max_by_key(|access| access.count).map(|access| access.width)
            else {
                return Type::BYTE;
            };
            return self.element(shape, width);
        }
        let wrapped = |access: &Access| Access {
            offset: if is_record { access.offset.rem_euclid(unit) } else { access.offset },
            ..*access
        };
        self.record(shape.accesses.iter().map(wrapped), is_record.then_some(unit))
    }

    /// The type of the elements of an array that is accessed at this width.
    fn element(&mut self, shape: &Shape, width: Width) -> Type {
        let mut elements = shape.accesses.iter().filter(|access| access.width == width).map(|access| access.var);
        let Some(first) = elements.next() else { return Type::BYTE };
        elements.for_each(|other| self.vars.unify_fields(first, other, true));
        self.type_of(first)
    }

    /// A struct with the most used of the accesses as its fields.
    fn record(&mut self, accesses: impl Iterator<Item = Access>, size: Option<i64>) -> Type {
        let mut accesses: Vec<_> =
            accesses.filter(|access| access.offset >= 0 && access.end() <= size.unwrap_or(MAX_OFFSET as i64)).collect();
        if !accesses.is_sorted_by(|a, b| a.end() <= b.offset) {
            accesses.sort_by_key(|access| {
                (access.width == Width::W1, access.width == Width::W128, !access.count, access.offset)
            });
            let mut chosen = BTreeMap::<i64, Access>::new();
            for access in accesses {
                if chosen.range(..access.end()).next_back().is_none_or(|(_, other)| other.end() <= access.offset) {
                    chosen.insert(access.offset, access);
                }
            }
            accesses = chosen.into_values().collect();
        }
        let field = |access: &Access| Field {
            offset: access.offset,
            ty: if access.width == Width::W1 { Type::BYTE } else { self.type_of(access.var) },
        };
        let fields = accesses.iter().map(field).collect();
        self.types.define_struct(Struct { fields, size })
    }

    /// The type of a variable, and whether it is an array of that type.
    pub fn variable(&mut self, pointer: TypeVar, size: Option<i64>) -> (Type, bool) {
        let shape = self.vars.take_shape(pointer);
        let Some(first) = shape.informative().next() else { return (Type::BYTE, true) };
        let category = self.vars.category(first.var);
        let is_uniform =
            shape.informative().all(|access| [Category::Unknown, category].contains(&self.vars.category(access.var)));
        let Some(width) =
            shape.element().filter(|width| is_uniform && size.is_none_or(|size| size % i64::from(width.bytes()) == 0))
        else {
            return (self.record(shape.accesses.iter().copied(), size), false);
        };
        let element = self.element(&shape, width);
        let is_single = shape.accesses.iter().all(|access| access.offset == 0 && !access.is_indexed);
        if is_single && size.is_none_or(|size| size == width.bytes().into()) {
            return (element, false);
        }
        (self.types.pointer_to(element).pointee().unwrap_or(element), true)
    }
}
