//! One module for each command.

pub mod analyze;
pub mod check;
pub mod completions;
pub mod decompile;
mod equal;
pub mod explain;
pub mod list;
pub mod optimize;
pub mod prove;
pub mod run;
pub mod simplify;
pub mod xrefs;
