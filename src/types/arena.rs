//! The arena that holds types, and their sizes and alignments.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Index;
use std::sync::Arc;

use super::kinds::{FloatFormat, Integer, Rank, Type, TypeId};

/// The sizes that a platform gives to C's types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataModel {
    /// Unix: `long` has 64 bits.
    Lp64,
    /// Windows: `long` has 32 bits.
    Llp64,
}

/// The size and the alignment of a type, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Its size.
    pub size: u64,
    /// Its alignment, a power of two.
    pub align: u64,
}

/// An arena of types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Types {
    model: DataModel,
    types: Vec<Type>,
}

impl Types {
    /// An arena with the basic types, which the constants of [`TypeId`] name.
    pub fn new(model: DataModel) -> Self {
        let sizes = [1, 1, 2, 4, if model == DataModel::Lp64 { 8 } else { 4 }, 8, 16];
        let integers = Rank::ALL
            .into_iter()
            .zip(sizes)
            .flat_map(|(rank, size)| [false, true].map(|is_signed| Type::Integer(Integer { rank, size, is_signed })));
        let first = [Type::Void, Type::Bool, Type::Pointer(TypeId::VOID), Type::Unknown];
        Types { model, types: first.into_iter().chain(FloatFormat::ALL.map(Type::Float)).chain(integers).collect() }
    }

    /// The sizes of its basic types.
    pub fn model(&self) -> DataModel {
        self.model
    }

    /// Adds a type whose parts are already here.
    pub fn add(&mut self, ty: Type) -> TypeId {
        self.types.push(ty);
        TypeId(self.types.len() as u32 - 1)
    }

    /// Completes a record or a pointer that was added before its parts were.
    pub(crate) fn complete(&mut self, id: TypeId, ty: Type) {
        debug_assert!(matches!(ty, Type::Record(_) | Type::Pointer(_)));
        self.types[id.0 as usize] = ty;
    }

    /// The first integer type of so many bytes.
    pub fn integer_of_size(&self, size: u64, is_signed: bool) -> Option<TypeId> {
        let mut integers = Rank::ALL[1..].iter().map(|&rank| TypeId::integer(rank, is_signed));
        integers.find(|&id| self.layout(id).is_some_and(|layout| layout.size == size))
    }

    /// A type without the typedefs and qualifiers around it.
    pub fn strip(&self, mut id: TypeId) -> TypeId {
        while let Type::Typedef { target, .. } | Type::Qualified(_, target) = self[id] {
            id = target;
        }
        id
    }

    /// What a type is beneath its typedefs and qualifiers.
    pub fn kind(&self, id: TypeId) -> &Type {
        &self[self.strip(id)]
    }

    /// The size and the alignment of a complete type. An array of open length takes no room.
    pub fn layout(&self, mut id: TypeId) -> Option<Layout> {
        let mut count = 1u64;
        let (size, align) = loop {
            let (factor, inner) = match *self.kind(id) {
                Type::Array { element, length } => (length.unwrap_or(0), element),
                Type::Complex(part) => (2, part),
                Type::Enum(ref enumeration) => (1, enumeration.underlying),
                Type::Bool => break (1, 1),
                Type::Integer(Integer { size, .. }) => break (size.into(), size.into()),
                Type::Float(format) => break (format.size(), format.size()),
                Type::Pointer(_) => break (8, 8),
                Type::Vector { size, .. } => break (size, size.checked_next_power_of_two()?),
                Type::Record(ref record) => break (record.size?, record.align.max(1)),
                Type::Void | Type::Function(_) | Type::Unknown | Type::Typedef { .. } | Type::Qualified(..) => {
                    return None;
                }
            };
            (count, id) = (count.checked_mul(factor)?, inner);
        };
        Some(Layout { size: size.checked_mul(count)?, align })
    }
}

impl Index<TypeId> for Types {
    type Output = Type;

    fn index(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }
}

/// A type together with its arena. Two are equal if they are the same entry of the same arena.
#[derive(Clone)]
pub struct TypeRef {
    /// The arena.
    pub types: Arc<Types>,
    /// The type in it.
    pub id: TypeId,
}

impl PartialEq for TypeRef {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && Arc::ptr_eq(&self.types, &other.types)
    }
}

impl Eq for TypeRef {}

impl Hash for TypeRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Debug for TypeRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.types[self.id].fmt(f)
    }
}
