//! All that is particular to x86-64: decoding, each instruction's literal [`Meaning`], the registers, the calling
//! conventions, and the idioms of compilers' run times.
//!
//! [`recover`](crate::recover) builds functions from these, and knows no instruction by name.

mod classify;
mod convention;
mod decode;
mod effects;
pub(crate) mod float_control;
mod listing;
pub mod meaning;
mod references;
mod registers;
mod runtime;
mod semantics;
mod to_ir;

pub(crate) use classify::Lowered;
pub use convention::{Convention, Place};
pub(crate) use convention::{ExtendedPairs, Layout, Results, extended_pairs, pair_at, units_in};
pub use decode::{Decoder, Instruction};
pub(crate) use decode::{Idiom, is_filler};
pub(crate) use effects::{Bitwise, Effects, StackStep, UseDef, compares_floats, rounds, written_units};
pub(crate) use listing::Listing;
#[doc(inline)]
pub use meaning::Meaning;
pub(crate) use references::{Reference, displacements, for_each_reference, possible_operands};
pub use registers::Reg;
pub(crate) use registers::{GeneralSets, RegSet, RegUnits};
pub use runtime::Thunk;
pub(crate) use runtime::{Footprint, Runtime, StartCall, Stubs};

/// The bytes that a call pushes, and so how far the stack pointer at entry lies below the caller's.
pub(crate) const RETURN_ADDRESS_SIZE: i32 = 8;
