//! Classifies C types: which registers and stack slots carry the arguments and the result of a declared function.

use std::sync::Arc;

use super::convention::{Convention, Layout, Results};
use crate::ir::{Class, Width};
use crate::prototypes::{Prototype, Scalar};

/// A prototype, lowered to a calling convention.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lowered {
    /// Each piece of each argument, in the order of the source.
    pub params: Layout,
    /// The name of each piece, where the source gives one.
    pub names: Vec<Option<Arc<str>>>,
    pub results: Results,
}

impl Convention {
    /// Lowers a call to a declared function, with these arguments after the named ones.
    pub(crate) fn lower(&self, prototype: &Prototype, unnamed: &[Scalar]) -> Lowered {
        let scalars = prototype.parameters.iter().map(|parameter| parameter.scalar).chain(unnamed.iter().copied());
        // Clang's code relies on callers to extend narrow arguments.
        let widths = scalars.clone().map(|scalar| width_of(scalar).max(Width::W32));
        Lowered {
            params: self.argument_places(scalars.map(class_of)).zip(widths).collect(),
            names: prototype.parameters.iter().map(|parameter| parameter.name.as_deref().map(Arc::from)).collect(),
            results: prototype
                .result
                .map(|scalar| (self.first_result(class_of(scalar)), width_of(scalar)))
                .into_iter()
                .collect(),
        }
    }
}

fn class_of(scalar: Scalar) -> Class {
    if matches!(scalar, Scalar::Float(_)) { Class::Float } else { Class::Int }
}

fn width_of(scalar: Scalar) -> Width {
    Width::from_bits(8 * u32::from(scalar.size())).unwrap_or(Width::W64)
}
