//! One module for each command.

pub mod analyze;
pub mod check;
pub mod decompile;
pub mod list;
pub mod optimize;
pub mod prove;
pub mod run;
