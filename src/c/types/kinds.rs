//! A type as a value, and the conversions of C.

use std::fmt;

use crate::c::names::GlobalId;
use crate::ir::Width::{self, *};
use crate::ir::{Class, index_type};

index_type! {
    /// A [`Record`](super::Record).
    RecordId
}
index_type! {
    /// An array type, which only a member, a variable or another array has.
    ArrayId
}
index_type! {
    /// The [`Signature`](super::Signature) of a function type.
    SignatureId
}
index_type! {
    /// The list of types of a struct that holds several results.
    ResultsId
}

/// What the lanes of a vector of 128 bits are. It displays as the name of that vector's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Unsigned(Width),
    Signed(Width),
    Float(Width),
}

impl Lane {
    pub fn element(self) -> Type {
        match self {
            Lane::Unsigned(width) => Type::int(width, false),
            Lane::Signed(width) => Type::int(width, true),
            Lane::Float(width) => Type::float(width),
        }
    }

    pub fn width(self) -> Width {
        self.element().width()
    }

    pub fn count(self) -> usize {
        128 / self.width().bits() as usize
    }

    /// Lanes of the same width that bitwise operators take.
    pub fn as_integer(self) -> Lane {
        if let Lane::Float(width) = self { Lane::Unsigned(width) } else { self }
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self {
            Lane::Unsigned(_) => 'u',
            Lane::Signed(_) => 'i',
            Lane::Float(_) => 'f',
        };
        write!(out, "{letter}{}x{}", self.width(), self.count())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Base {
    Void,
    /// With whether it is signed. At one bit it is `_Bool`.
    Int(Width, bool),
    /// At 80 bits it is `long double`, which is never a field or an element, since it has padding.
    Float(Width),
    Vector(Lane),
    Record(RecordId),
    /// A record as a value that fills one register of this width, with whether that is a vector register.
    Small(RecordId, Width, bool),
    Array(ArrayId),
    /// A function.
    Code(SignatureId),
    /// A type that only `void *` takes without a cast: that of a named function, or of a member that is a pointer.
    Foreign,
    /// The struct in which a function returns several results.
    Results(ResultsId),
    /// The struct of neighbouring variables that has the same name as its one instance.
    Group(GlobalId),
    VaList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type {
    pub base: Base,
    /// How many levels of pointer lie above the base. A variable has at most two.
    pub stars: u8,
}

impl Type {
    pub const VOID: Type = Type::of(Base::Void);
    pub const OPAQUE: Type = Type::VOID.pointer();
    pub const BOOL: Type = Type::int(W1, false);
    pub const FOREIGN: Type = Type::of(Base::Foreign).pointer();
    pub const CHAR: Type = Type::int(W8, true);
    pub const BYTE: Type = Type::int(W8, false);
    pub const INT: Type = Type::int(W32, true);
    pub const WORD: Type = Type::int(W64, false);
    pub const SIGNED_WORD: Type = Type::int(W64, true);

    pub const fn of(base: Base) -> Type {
        Type { base, stars: 0 }
    }

    pub const fn int(width: Width, signed: bool) -> Type {
        Type::of(Base::Int(width, signed && !matches!(width, W1)))
    }

    /// At 128 bits it is the vector that fills a register when nothing is known of its lanes.
    pub const fn float(width: Width) -> Type {
        if matches!(width, W128) { Type::vector(Lane::Float(W64)) } else { Type::of(Base::Float(width)) }
    }

    pub const fn vector(lanes: Lane) -> Type {
        Type::of(Base::Vector(lanes))
    }

    pub fn lanes(self) -> Option<Lane> {
        if let Type { base: Base::Vector(lanes), stars: 0 } = self { Some(lanes) } else { None }
    }

    pub const fn pointer(self) -> Type {
        Type { stars: self.stars + 1, ..self }
    }

    /// The type in which a value of this width and class is passed. Compilers disagree on how a narrower one extends.
    pub fn passed(width: Width, class: Class) -> Type {
        match class {
            Class::Int => Type::int(width.max(W32), false),
            Class::Float | Class::Extended => Type::float(width.max(W32)),
        }
    }

    pub fn pointee(self) -> Option<Type> {
        Some(Type { stars: self.stars.checked_sub(1)?, ..self })
    }

    pub fn is_pointer(self) -> bool {
        self.stars > 0
    }

    /// Whether it is a float or a vector, which share their registers.
    pub fn is_float(self) -> bool {
        matches!(self, Type { base: Base::Float(_) | Base::Vector(_), stars: 0 })
    }

    pub fn is_int(self) -> bool {
        matches!(self, Type { base: Base::Int(..), stars: 0 })
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Type { base: Base::Int(_, true), stars: 0 })
    }

    /// The record, if it is one in a register.
    pub fn small_record(self) -> Option<RecordId> {
        if let Type { base: Base::Small(id, ..), stars: 0 } = self { Some(id) } else { None }
    }

    pub fn class(self) -> Class {
        if matches!(self.base, Base::Small(.., true)) || self.is_float() && self.width() != W80 {
            Class::Float
        } else {
            Class::default_for(self.width())
        }
    }

    /// The width of a number, a vector or a pointer.
    pub fn scalar_width(self) -> Option<Width> {
        match self.base {
            _ if self.is_pointer() => Some(W64),
            Base::Int(width, _) | Base::Float(width) | Base::Small(_, width, _) => Some(width),
            Base::Vector(_) => Some(W128),
            _ => None,
        }
    }

    /// The width of a value of this type.
    pub fn width(self) -> Width {
        self.scalar_width().unwrap_or(W64)
    }

    /// The type after the integer promotions.
    pub fn promoted(self) -> Type {
        if self.width() < W32 { Type::INT } else { self }
    }

    /// The type of two integer operands after the usual arithmetic conversions.
    pub fn common(self, other: Type) -> Type {
        let (a, b) = (self.promoted(), other.promoted());
        if (a.width(), !a.is_signed()) >= (b.width(), !b.is_signed()) { a } else { b }
    }
}
