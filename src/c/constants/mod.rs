//! Named constants: the enumerators of the source, the C library's constants, and the places that hold them.
//!
//! A name is an `int` with the value of the number that it replaces, so a wrong guess misleads and never changes the meaning.

mod library;
mod sets;
mod table;

pub use library::{CHARACTER_CLASSES, LibraryPlace, takes_mode};
pub use sets::{ConstantSet, SetId, Spelling};
pub use table::{Constants, Site};
