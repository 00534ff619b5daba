//! The types of the source program, as DWARF, a header or the C library's table declares them.
//!
//! A [`Types`] is an arena of [`Type`]s, which refer to one another by [`TypeId`]. Only a pointer closes a cycle. Each
//! source fills its own arena when it is first needed and then shares it, so a [`TypeRef`] carries the arena with the id.
//!
//! ```
//! use minidec::types::{DataModel, Type, TypeId, Types};
//!
//! let mut types = Types::new(DataModel::Llp64);
//! let row = types.add(Type::Array { element: TypeId::LONG, length: Some(3) });
//! assert_eq!(types.layout(row).map(|layout| (layout.size, layout.align)), Some((12, 4)));
//! ```

mod arena;
mod compatible;
mod kinds;
mod placement;

pub use arena::{DataModel, Layout, TypeRef, Types};
pub use kinds::{Enum, FloatFormat, FunctionType, Integer, Member, Parameter, Qualifiers, Rank, Record, Type, TypeId};
pub(crate) use placement::Field;
