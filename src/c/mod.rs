//! Prints functions as C that reads well, compiles as it is, and behaves the same.
//!
//! A [`Draft`] is one function out of SSA and structured. A [`Unit`] takes drafts in batches, settles the types and
//! names that they share, and prints them after the declarations that they need. `docs/c-output.md` describes the C.
//!
//! The stages are `flow` (out of SSA, into a structured `tree`), `typing` (type inference), `link` (names, signatures
//! and, with `data`, variables), `translate` (to the typed syntax tree in `ast`) and `writer` (to text).
//!
//! ```
//! let function = "function half(x) -> 32 { b0: return x / 2 }".parse()?;
//! assert!(minidec::c::to_c(function).contains("return a1 / 2;"));
//! # Ok::<(), minidec::ir::ParseError>(())
//! ```

mod address;
mod ast;
mod command;
mod constants;
mod data;
mod draft;
mod flow;
mod helpers;
mod hints;
mod lanes;
mod link;
mod names;
mod operations;
mod paths;
mod primitive;
mod records;
mod references;
mod translate;
mod tree;
mod types;
mod typing;
mod unit;
mod waits;
mod writer;

pub use command::build_comment;
pub use draft::Draft;
pub use hints::{FrameHint, Hints};
pub use link::{Archive, Source};
pub use primitive::Primitive;
pub use references::{Reference, Usage};
pub use unit::{Data, Translation, Unit, to_c};
pub use writer::comment;
