//! Unification-based type inference, which guesses the types that make the code read best.
//!
//! Each local, field and result has a type variable. Copies unify them into classes, and a class of pointers has a
//! *shape*: the fields that are reached through it. `layout` makes structs and arrays of the shapes. Translation adds
//! whatever casts a choice of types needs, so a wrong guess costs a cast and not the meaning. Where there is a choice,
//! the casts are counted: `pointee` takes the layout with the fewest, and `void *` is taken where it saves some.

mod constraints;
mod generate;
mod layout;
mod local;
mod members;
mod pointee;
mod provenance;
mod shape;
mod solver;
mod sums;
mod terms;
mod unify;

pub use constraints::{CallSite, Constraints, var_of};
pub use layout::Layouts;
pub use local::infer;
pub use members::Object;
pub use shape::Access;
pub use solver::Solver;
pub use sums::MAX_OFFSET;
pub use terms::{Category, TypeTerm, TypeVar};
pub use unify::Unifier;
