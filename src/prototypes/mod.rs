//! What C declarations say about functions: the user's own, and those of the C library.
//!
//! Text goes through `tokens`, `syntax` and `scope`, to the types of [`crate::types`].

mod constants;
mod format;
mod header;
mod library;
mod prototype;
mod scope;
mod syntax;
mod system_calls;
mod table;
mod tokens;

pub use header::{Prototypes, SyntaxError};
pub use library::LibraryFunction;
pub use prototype::{Attributes, Prototype};
pub use system_calls::{SystemCall, SystemParam};
pub use table::Standard;
