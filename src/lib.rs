//! Decompiler passes that show their work is right.

pub mod analysis;
pub mod binary;
pub mod c;
pub mod ir;
pub mod passes;
mod program;
pub mod prototypes;
pub mod x86;

pub use program::{NotFound, Program, Routine, Unit};
