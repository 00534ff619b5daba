//! Facts about a function that the passes and printers ask for.

mod available;
mod cfg;
mod dataflow;
mod dominators;
mod facts;
mod liveness;
mod ranges;
mod union_find;
mod uses;
mod webs;

pub use available::Available;
pub use cfg::Cfg;
pub use dataflow::{Direction, Problem, Solution, Strategy, solve};
pub use dominators::Dominators;
pub use facts::Facts;
pub use fixedbitset::FixedBitSet;
pub use liveness::Liveness;
pub use ranges::Ranges;
pub use union_find::UnionFind;
pub use uses::Uses;
pub(crate) use webs::{Copies, Move, Webs, updated_var};
