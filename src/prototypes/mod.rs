//! What C declarations say about functions and variables: the user's own, and those of the C library.
//!
//! Text goes through `tokens`, `syntax` and `scope`, to the types of [`crate::types`]. For the user's header,
//! `reading` then gathers the declarations, once for each platform.

mod bodies;
mod buffers;
mod claims;
mod constants;
mod format;
mod header;
mod library;
mod macros;
mod platform;
mod prototype;
mod reading;
mod scope;
mod syntax;
mod system_calls;
mod table;
mod tokens;

pub(crate) use buffers::{Buffer, Outcome, Size};
pub(crate) use claims::{Claim, Handle, Local, Subject};
pub use header::{Prototypes, SyntaxError};
pub use library::LibraryFunction;
pub(crate) use library::is_arithmetic_routine;
pub use platform::Platform;
pub use prototype::{Attributes, Prototype};
pub(crate) use reading::Header;
pub use system_calls::{SystemCall, SystemParam};
pub use table::Standard;
pub(crate) use tokens::Fault;
