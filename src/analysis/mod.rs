//! Facts about a function that the passes and printers ask for.

mod available;
mod cfg;
mod dataflow;
mod dominators;
mod facts;
mod liveness;
mod ranges;

pub use available::Available;
pub use cfg::Cfg;
pub use dataflow::{Direction, Problem, Solution, Strategy, solve};
pub use dominators::Dominators;
pub use facts::Facts;
pub use fixedbitset::FixedBitSet;
pub use liveness::Liveness;
pub use ranges::Ranges;
