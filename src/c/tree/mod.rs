//! A function on its way to C: untyped expressions over reassignable locals, and structured statements.
//!
//! Operators mean what they mean in the IR, except that `And` and `Or` of truth values short-circuit, as in C.

mod bits;
mod handles;
mod lanes;
mod lists;
mod nodes;
mod queries;
mod statements;
mod sums;
mod truncations;

pub use bits::Bit;
pub use lanes::Source;
pub use lists::{LIST_BYTES, Lists};
pub use nodes::{Awaited, Call, Callee, Kind, LocalId, NodeId, Offset, Param, Position, Region, Tree, Version, Wait};
pub use statements::{Case, Loop, Stmt, Test, falls_through, for_each_root};
pub use sums::{Sum, Term};
