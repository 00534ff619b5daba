//! The passes, their table, and [`optimize`].
//!
//! Each function here takes a valid function and leaves a valid one that behaves the same. All but [`gcse`] work on
//! SSA, and build it first if they have to. `minidec_verify::checker` holds a checker for each.

mod congruent_phis;
mod constants;
mod control_flow;
mod copies;
mod dead_code;
mod dead_stores;
mod division;
mod flag_phis;
mod gcse;
mod narrow;
mod numbering;
mod pipeline;
mod rules;
mod simplify;
mod ssa;
mod substitute;
mod table;
mod trace;
mod unextend;

pub use congruent_phis::merge_congruent_phis;
pub use constants::propagate_constants;
pub use control_flow::simplify_cfg;
pub use copies::propagate_copies;
pub use dead_code::remove_dead_code;
pub use dead_stores::remove_dead_stores;
pub use division::{Division, DivisionKind, Fold, division_identity_holds, magic_divisor};
pub use gcse::gcse;
pub use numbering::{dvn, gvn, lvn, svn};
pub use pipeline::{OptimizeReport, Options, Stage, optimize, optimize_observed, run_passes};
pub use rules::{Rule, RuleInstance};
pub use simplify::{Simplifier, make_simplifier, simplify};
pub use ssa::to_ssa;
pub use substitute::substitute_once;
pub use table::Pass;
pub use trace::{Step, Trace};

/// The most nodes that a pass puts together in one expression. A larger one is no longer read at a glance.
const READABLE_SIZE: usize = 40;
