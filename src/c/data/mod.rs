//! The data of a file. An object's is cut into `pieces`, grouped into C `objects`, and given `definitions`. A linked
//! file's lies in `regions`, which are divided into `members` and given `values`.

mod definitions;
mod initializer;
mod members;
mod objects;
mod pieces;
mod referents;
mod regions;
mod relocations;
mod values;

pub use definitions::{Referent, define};
pub use initializer::{has_initializer, holds_pointer};
pub use members::{Contents, Label, Pointer};
pub use objects::{Data, Variable};
pub use pieces::{Piece, Pieces, Reference, Role, is_found_by_name, is_label, is_pooled, merged_string};
pub use referents::Table;
pub use regions::{Region, Regions};
pub use values::RegionDefinition;
