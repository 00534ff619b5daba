//! How arguments and results travel.

use super::Width;

/// The kind of register that carries an argument or a result. A calling convention places values by class and order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// An integer or a pointer.
    Int,
    /// A floating-point value or a vector.
    Float,
    /// A `long double`: the class of just the values of [`Width::W80`] that a function takes or gives. System V passes it in 16 aligned bytes of the
    /// stack, in its turn among the stack arguments, and returns it on the x87's stack. Two results are a complex number,
    /// the real part first, and no result of another class goes with them.
    Extended,
}

impl Class {
    /// The class of a value of this width, unless it is said to be [`Class::Float`].
    pub fn default_for(width: Width) -> Class {
        if width == Width::W80 { Class::Extended } else { Class::Int }
    }
}

/// The type of one result of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// Its width.
    pub width: Width,
    /// Its class.
    pub class: Class,
}
