//! Signatures: what functions take, give and change.
//!
//! Each function is reduced to a summary `graph`. `infer` solves a set of those together, and `summaries` decides which.

mod call_graph;
mod environment;
mod floats;
mod graph;
mod infer;
mod narrow;
mod node;
mod open_calls;
mod reaching;
mod results;
mod returns;
mod runs;
mod signature;
mod solver;
mod summaries;
mod summarize;
mod tables;
mod x87;

pub use self::signature::Signature;
pub(super) use self::signature::{Guess, Summary};
pub(crate) use self::summaries::Summaries;
