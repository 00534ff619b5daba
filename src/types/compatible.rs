//! Whether two declarations of one name agree.

use rustc_hash::FxHashSet;

use super::arena::Types;
use super::kinds::{Member, Type, TypeId};

impl Types {
    /// C's compatibility of types, loosened to what changes no layout: qualifiers do not count, integers go by size and
    /// sign, records by their members, and an unknown type may be any.
    pub(crate) fn are_compatible(&self, a: TypeId, b: TypeId) -> bool {
        let (mut pending, mut seen) = (vec![(a, b)], FxHashSet::default());
        while let Some((a, b)) = pending.pop() {
            let (a, b) = (self.strip(a), self.strip(b));
            if a != b && seen.insert((a, b)) && !self.agree_outwardly(a, b, &mut pending) {
                return false;
            }
        }
        true
    }

    /// Adds the pairs of their parts, which have to agree as well.
    fn agree_outwardly(&self, a: TypeId, b: TypeId, parts: &mut Vec<(TypeId, TypeId)>) -> bool {
        let mut with = |a, b| {
            parts.push((a, b));
            true
        };
        match (&self[a], &self[b]) {
            (Type::Unknown, _) | (_, Type::Unknown) => true,
            (Type::Integer(a), Type::Integer(b)) => (a.size, a.is_signed) == (b.size, b.is_signed),
            (Type::Enum(_), Type::Enum(_) | Type::Integer(_)) | (Type::Integer(_), Type::Enum(_)) => {
                self.layout(a) == self.layout(b)
            }
            (&Type::Pointer(a), &Type::Pointer(b)) | (&Type::Complex(a), &Type::Complex(b)) => with(a, b),
            (&Type::Vector { element: a, size }, &Type::Vector { element: b, size: other }) => {
                size == other && with(a, b)
            }
            (&Type::Array { element: a, length }, &Type::Array { element: b, length: other }) => {
                length.zip(other).is_none_or(|(a, b)| a == b) && with(a, b)
            }
            (Type::Record(a), Type::Record(b)) => {
                let same = |(a, b): (&Member, &Member)| {
                    (&a.name, a.bit_offset, a.bit_width) == (&b.name, b.bit_offset, b.bit_width) && with(a.ty, b.ty)
                };
                (&a.name, a.is_union) == (&b.name, b.is_union)
                    && (a.size.is_none()
                        || b.size.is_none()
                        || (a.size, a.members.len()) == (b.size, b.members.len())
                            && a.members.iter().zip(&b.members).all(same))
            }
            (Type::Function(a), Type::Function(b)) => {
                with(a.result, b.result)
                    && (a.is_unlisted
                        || b.is_unlisted
                        || (a.parameters.len(), a.variadic) == (b.parameters.len(), b.variadic)
                            && a.parameters.iter().zip(&b.parameters).all(|(a, b)| with(a.ty, b.ty)))
            }
            (a, b) => a == b,
        }
    }
}
