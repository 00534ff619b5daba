//! What is declared of one function.

use std::sync::Arc;

use super::format::Format;
use crate::types::{FunctionType, Type, TypeId, Types};

/// How a function is declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prototype {
    /// The arena of its types.
    pub types: Arc<Types>,
    /// Its parameters and its result.
    pub function: FunctionType,
    /// What else is declared.
    pub attributes: Attributes,
}

/// What a declaration says of a function, apart from its type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// Whether it never returns.
    pub no_return: bool,
    /// Whether it can return a second time, as `setjmp` does.
    pub returns_twice: bool,
    /// The kind of format string that the last fixed parameter holds.
    pub(crate) format: Option<Format>,
    /// A bit for each parameter that is read up to its terminator and no further.
    pub(crate) strings: u32,
    /// The major version of LLVM, if clang compiled it. Before 20 it departs from the System V ABI.
    pub(crate) llvm: Option<u32>,
}

impl Attributes {
    /// With what another declaration of the same function adds.
    pub(crate) fn union(self, other: Attributes) -> Attributes {
        Attributes {
            no_return: self.no_return || other.no_return,
            returns_twice: self.returns_twice || other.returns_twice,
            format: self.format.or(other.format),
            strings: self.strings | other.strings,
            llvm: self.llvm.or(other.llvm),
        }
    }
}

impl Prototype {
    /// The types of its fixed parameters.
    pub fn parameter_types(&self) -> impl Iterator<Item = TypeId> {
        self.function.parameters.iter().map(|parameter| parameter.ty)
    }

    /// Whether the parameter in a position is a string that is read up to its terminator and no further.
    pub fn reads_string(&self, position: usize) -> bool {
        position < 32 && self.attributes.strings >> position & 1 != 0
    }

    /// Whether it takes and gives only integers, floats and pointers of at most 8 bytes.
    pub(crate) fn is_scalar(&self) -> bool {
        self.parameter_types().chain([self.function.result]).all(|ty| match self.types.kind(ty) {
            Type::Void | Type::Bool | Type::Pointer(_) => true,
            Type::Integer(_) | Type::Float(_) | Type::Enum(_) => self.types.layout(ty).is_some_and(|it| it.size <= 8),
            _ => false,
        })
    }
}
