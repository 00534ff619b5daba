//! The passes, their table, [`optimize`] and [`prepare_for_c`].
//!
//! Each function here takes a valid function and leaves a valid one that behaves the same. All but [`gcse`] work on
//! SSA, and build it first if they have to. `minidec_verify::checker` holds a checker for each.

mod branch_facts;
mod congruent_phis;
mod constants;
mod context;
mod control_flow;
mod copies;
mod dead_code;
mod dead_stores;
mod division;
mod edges;
mod flag_phis;
mod forward_stores;
mod functions;
mod gcse;
mod mba;
mod memo;
mod narrow;
mod numbering;
mod phi_tests;
mod pipeline;
mod prepare;
mod rules;
mod simplify;
mod split_selects;
mod ssa;
mod substitute;
mod table;
mod trace;
mod undefined;
mod unextend;
mod unflatten;
mod unreachable;

pub use division::{Division, DivisionKind, Fold, division_identity_holds, magic_divisor};
pub use functions::{
    dvn, gcse, gvn, lvn, merge_congruent_phis, propagate_constants, propagate_copies, remove_dead_code,
    remove_dead_stores, simplify, simplify_cfg, substitute_once, svn, to_ssa,
};
pub(crate) use pipeline::prepare_for_lowering;
pub use pipeline::{
    OptimizeReport, Options, Stage, optimize, optimize_observed, prepare_for_c, prepare_for_c_observed, run_passes,
    simplify_expressions,
};
pub(crate) use prepare::byte_runs::{ByteRun, Content, is_text};
pub use rules::{Rule, RuleInstance, RuleSet};
pub use simplify::{Simplifier, make_simplifier};
pub use table::{Pass, ProofKind};
pub use trace::{Step, Trace};

/// The most nodes that a pass puts together in one expression. A larger one is no longer read at a glance.
const READABLE_SIZE: usize = 40;
