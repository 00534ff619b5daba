//! One module for each command.

pub mod check;
pub mod decompile;
pub mod list;
pub mod run;
