//! Checkers for minidec.
//!
//! - [`generate`], [`oracle`] and [`properties`] test a pass on random functions, and [`reduce`] shrinks a failure.

pub mod generate;
pub mod oracle;
pub mod properties;
mod reducer;

pub use reducer::reduce;
