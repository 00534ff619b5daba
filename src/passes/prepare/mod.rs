//! The passes that prepare a function for printing as C, as LLVM's CodeGenPrepare does for instruction selection.
//!
//! They save variables and jumps in the C. Some undo what `optimize` does, so they run once, after it.

pub(super) mod byte_runs;
pub(super) mod conditional_moves;
pub(super) mod implied_tests;
pub(super) mod initializers;
pub(super) mod joins;
pub(super) mod latch_copies;
pub(super) mod loops;
pub(super) mod null_checks;
pub(super) mod returns;
pub(super) mod single_entry_phis;
pub(super) mod single_exit;
pub(super) mod sink;
pub(super) mod sink_scales;
pub(super) mod split_stores;
pub(super) mod switch_phis;
pub(super) mod switches;
pub(super) mod tails;
pub(super) mod unthread;
