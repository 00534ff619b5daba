//! One module for each command.

pub mod decompile;
pub mod list;
