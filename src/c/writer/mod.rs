//! The pretty-printer: it alone turns the syntax tree into text, and decides parentheses, braces, spacing and escapes.
//!
//! Each file builds on those before it: `escape`, `prelude`, `output`, `types`, `expressions`, `statements`,
//! `declarations`, `file`. Writing a name records what has to be defined for it, so the prelude holds just what is used.

mod declarations;
mod escape;
mod expressions;
mod file;
mod output;
mod prelude;
mod statements;
mod types;

pub use escape::comment;
pub use file::{FileWriter, WrittenFunction};
