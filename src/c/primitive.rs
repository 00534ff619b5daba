//! The meaning of a helper, in the terms of the IR.

use crate::ir::{BinaryOp, Intrinsic, TernaryOp, UnaryOp, Width};

/// What a helper stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitive {
    /// The bits of its argument.
    Bits,
    /// Its two arguments as one number, the high half first.
    Join,
    /// An operator, with the width of its result.
    Unary(UnaryOp, Width),
    /// An operator.
    Binary(BinaryOp),
    /// An operator.
    Ternary(TernaryOp),
    /// A store of its second argument through its first.
    Store {
        /// Whether it is volatile.
        is_volatile: bool,
    },
    /// An operation with an effect.
    Intrinsic(Intrinsic),
    /// The system call with this number.
    SystemCall(u64),
}
