//! Structs that System V passes by value on the stack.
//!
//! To the IR such a struct is a row of integer arguments, behind fillers for the registers that it leaves unused. The C
//! declares the struct, which the convention puts in the same place.

use std::ops::Range;
use std::sync::Arc;

use crate::c::tree::{Call, NodeId, Tree};
use crate::c::types::{Base, RecordId, Signature, Type};
use crate::ir::Class;

/// How many integer arguments travel in registers.
pub(super) const INTEGERS: usize = 6;

/// The parameters of a [`Signature`] that one struct stands for.
#[derive(Clone)]
pub struct Stacked {
    /// The fillers, which are left out.
    pub gaps: Range<usize>,
    /// Where its members start. They are the last parameters, a word each.
    pub first: usize,
    pub record: RecordId,
    pub name: Option<Arc<str>>,
}

impl Stacked {
    pub fn ty(&self) -> Type {
        Type::of(Base::Record(self.record))
    }

    /// Of one item for each parameter, those that stay apart from the struct.
    pub fn apart<T: Copy>(&self, all: &[T]) -> impl Iterator<Item = T> {
        all[..self.gaps.start].iter().chain(&all[self.gaps.end..self.first]).copied()
    }

    /// The signature as C declares it.
    pub fn declared(&self, signature: &Signature) -> Signature {
        Signature { params: self.apart(&signature.params).chain([self.ty()]).collect(), ..signature.clone() }
    }

    /// Whether a call loses nothing with the fillers.
    pub fn serves(&self, tree: &Tree, call: &Call) -> bool {
        used_registers(tree, call) <= self.gaps.start
    }
}

pub(super) fn integers(call: &Call) -> impl Iterator<Item = NodeId> + Clone {
    call.args.iter().filter(|arg| arg.1 == Class::Int).map(|arg| arg.0)
}

/// How many integer registers a call fills, up to the last that holds something.
pub(super) fn used_registers(tree: &Tree, call: &Call) -> usize {
    let used = integers(call).take(INTEGERS).zip(1..).filter(|&(arg, _)| !tree.is_undefined(arg));
    used.last().map_or(0, |(_, count)| count)
}
