//! The pretty-printer: it alone makes text of the syntax tree, and decides parentheses, braces, spacing and escapes.
//!
//! Each file builds on those before it: `escape`, `prelude`, `output`, `types`, `runs`, `expressions`, `statements`,
//! `declarations`, `file`. Writing a name records the definition that it needs, so the prelude has no others.

mod bit_fields;
mod constants;
mod declarations;
mod escape;
mod expressions;
mod file;
mod initializers;
mod output;
mod prelude;
mod records;
mod runs;
mod statements;
mod types;

pub use escape::comment;
pub use file::{FileWriter, Written};
pub use output::Mention;
