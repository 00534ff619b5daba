//! The typed indices into a function's arena.

use super::index_type;

index_type! {
    /// An expression. Equal ids are equal trees, and an operand's id is below its user's.
    ExprId
}
index_type! {
    /// A variable.
    VarId
}
index_type! {
    /// The part of a name that the versions of a variable share, such as a register.
    StemId
}
index_type! {
    /// A named address.
    SymbolId
}
index_type! {
    /// The identity of one load, which keeps two loads of one address apart.
    LoadId
}

index_type! {
    /// One of a function's [`StackSlot`](super::StackSlot)s.
    StackSlotId
}
