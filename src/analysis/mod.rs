//! Facts about a function that the passes and printers ask for.

mod assumptions;
mod available;
mod conditions;
mod dataflow;
mod facts;
mod liveness;
mod ranges;
mod union_find;
mod uses;
mod value_set;
mod webs;

pub use available::Available;
pub(crate) use conditions::only_entry;
pub use dataflow::{Direction, Problem, Solution, Strategy, solve};
pub use facts::Facts;
pub use fixedbitset::FixedBitSet;
pub use liveness::Liveness;
pub use ranges::Ranges;
pub use union_find::UnionFind;
pub use uses::Uses;
pub(crate) use value_set::ValueSet;
pub(crate) use webs::{Copies, Move, Webs, updated_var};

// The validator needs these two, so they are defined beside it.
pub use crate::ir::cfg::Cfg;
pub use crate::ir::dominators::Dominators;
