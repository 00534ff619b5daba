//! The emulator's x86-64 half: all that names an instruction, a particular register, or unicorn's model of either.
//!
//! `machine` drives unicorn, `monitor` follows calls and returns by the calling convention, and `corrections` runs the
//! instructions that unicorn gets wrong.

mod corrections;
mod machine;
mod monitor;
mod omissions;
mod registers;

pub(super) use machine::Machine;
pub(super) use registers::place_name;
