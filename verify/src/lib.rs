//! Checkers for minidec.
//!
//! - `emulator` runs a function's machine code in unicorn, and compares its IR with that.
//! - [`c`] reads the printed C back, for the emulator and for a proof against the IR.
//! - [`generate`], [`oracle`] and [`properties`] test a pass on random functions, and [`reduce`] shrinks a failure.
//! - [`prover`] proves rules and folds with z3, and [`checker`] proves each run of each pass, for all inputs.
//! - [`expressions`] simplifies and compares expressions with a proof, and [`rules`] admits a user's rules.
//! - [`recovery`] proves that a function's first SSA form behaves as its instructions do.

pub mod c;
#[cfg(feature = "prover")]
pub mod checker;
#[cfg(feature = "emulator")]
pub mod emulator;
#[cfg(feature = "prover")]
pub mod expressions;
pub mod generate;
pub mod oracle;
pub mod properties;
#[cfg(feature = "prover")]
pub mod prover;
#[cfg(feature = "prover")]
pub mod recovery;
mod reducer;
#[cfg(feature = "prover")]
pub mod rules;

pub use reducer::reduce;
