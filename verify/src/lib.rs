//! Checkers for minidec.
//!
//! - `emulator` runs a function's machine code in unicorn, and compares its IR with that.
//! - [`generate`], [`oracle`] and [`properties`] test a pass on random functions, and [`reduce`] shrinks a failure.

#[cfg(feature = "emulator")]
pub mod emulator;
pub mod generate;
pub mod oracle;
pub mod properties;
mod reducer;

pub use reducer::reduce;
