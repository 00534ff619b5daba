//! The data of an object file: cut into pieces, grouped into C objects, and defined with their initializers.

mod definitions;
mod initializer;
mod objects;
mod pieces;
mod relocations;

pub use definitions::{Referent, define};
pub use objects::{Data, Variable};
pub use pieces::{Piece, Pieces, Reference, Role, is_label, merged_string, referent};
