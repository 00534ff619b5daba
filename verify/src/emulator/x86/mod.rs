//! The emulator's x86-64 half: all that names an instruction, a particular register, or unicorn's model of either.
//!
//! `machine` drives unicorn, and `monitor` follows calls and returns by the calling convention. `delegation` hands what
//! unicorn lacks to the host's `processor`, and `corrections` mends the few ordinary instructions that it gets wrong.

mod corrections;
mod delegation;
mod machine;
mod monitor;
mod omissions;
mod operations;
mod processor;
mod queries;
mod registers;
mod state;

pub(super) use machine::Machine;
pub use operations::Operations;
pub(super) use processor::Missing;
pub(super) use registers::place_name;
