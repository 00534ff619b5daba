//! The passes.

mod ssa;

pub use ssa::to_ssa;
