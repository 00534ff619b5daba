//! Guesses the types that make the code read best.
//!
//! Each local, field and result is a *cell*. Copies join cells into classes, and a class of pointers has a *shape*: the
//! fields that are reached through it. The printer adds whatever casts a choice of types needs, so a wrong guess costs
//! a cast and not the meaning.

mod cells;
mod evidence;
mod layout;
mod sums;

pub use cells::{Access, Cell, Cells, Nature, Source};
pub use evidence::{Evidence, Site};
pub use layout::Layouts;
pub use sums::MAX_OFFSET;
