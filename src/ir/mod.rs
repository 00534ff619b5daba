//! The intermediate representation: blocks of phis, statements and a terminator, over interned expression trees.
//!
//! Values are bit patterns of a [`Width`]; signedness belongs to operators. The same types hold a function before
//! SSA, where names are reassigned, and in SSA. Nothing here knows a processor or a file format.

mod address;
mod arena;
mod block;
mod builder;
pub(crate) mod cfg;
mod class;
pub(crate) mod dominators;
mod eval;
mod expr;
mod extended;
mod float;
mod function;
mod ids;
mod interpret;
mod intrinsic;
mod lanes;
mod names;
mod op;
mod operation;
mod source;
mod stmt;
pub(crate) mod text;
mod validate;
mod width;

pub use address::Address;
pub use arena::Arena;
pub use block::{Block, BlockId, Phi, Terminator};
pub use builder::Builder;
pub use class::{Class, Slot};
pub(crate) use eval::inverse;
pub use expr::{Expr, Symbol, SymbolKind};
pub use extended::{extended_from_decimal, extended_to_decimal};
pub use function::{Form, Function, Param, StackSlot};
pub use ids::{ExprId, LoadId, StackSlotId, StemId, SymbolId, VarId};
pub use interpret::{CallEvent, CallTarget, Environment, Stop, evaluate, interpret, masked_lanes};
pub use intrinsic::Intrinsic;
pub use op::{BinaryOp, Condition, Flag, FloatOp, Fused, LaneOp, Rounding, TernaryOp, UnaryOp};
pub use operation::{Operation, OperationKind};
pub use source::{SourceInfo, SourceSignature, SourceVariable};
pub use stmt::{Call, Callee, Stmt, StmtKind};
pub use text::{Formulas, Numeral, ParseError, Reading, parse};
pub use validate::{Invalid, MAX_BLOCKS, MAX_EXPR_DEPTH, MAX_EXPR_SIZE};
pub use width::Width;

/// Defines a typed `u32` index.
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The id at this position of its table.
            #[inline]
            pub const fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// The position in its table.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<usize> for $name {
            #[inline]
            fn from(index: usize) -> Self {
                Self::new(index)
            }
        }

        impl From<$name> for usize {
            #[inline]
            fn from(id: $name) -> usize {
                id.index()
            }
        }
    };
}
pub(crate) use index_type;
