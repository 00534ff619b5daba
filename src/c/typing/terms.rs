//! The terms of type inference: type variables, and the categories that they may be known to have.

use crate::c::types::Lane;
use crate::ir::index_type;

index_type! {
    /// The unknown type of a local, a field, a result, or the value of an expression.
    TypeVar
}

impl TypeVar {
    /// The same type variable after its table was appended to one of this length.
    pub fn rebased(self, by: usize) -> TypeVar {
        TypeVar::new(self.index() + by)
    }
}

/// What kind of scalar or vector a type is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Unknown,
    Integer,
    Float,
    Pointer,
    Vector(Lane),
}

/// What an expression says about the type of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeTerm {
    Var(TypeVar),
    Known(Category),
}

impl TypeTerm {
    pub fn rebased(self, by: usize) -> TypeTerm {
        if let TypeTerm::Var(var) = self { TypeTerm::Var(var.rebased(by)) } else { self }
    }
}
