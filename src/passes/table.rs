//! The table of passes.

use super::trace::Context;
use super::*;
use crate::ir::Function;

/// A pass.
#[derive(Debug)]
pub struct Pass {
    /// Its name in `minidec optimize --passes`.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// Gives the number of changes, which is zero only if the function is as it was.
    pub(super) run: fn(&mut Function, &mut Context) -> usize,
    pub(super) needs_ssa: bool,
    pub(super) changes_graph: bool,
    /// The pass that finishes its job.
    pub(super) then: Option<&'static Pass>,
}

const fn pass(name: &'static str, run: fn(&mut Function, &mut Context) -> usize, summary: &'static str) -> Pass {
    Pass { name, summary, run, needs_ssa: true, changes_graph: false, then: None }
}

pub(super) static SSA: Pass =
    Pass { needs_ssa: false, changes_graph: true, ..pass("ssa", ssa::run, "builds pruned SSA") };
pub(super) static SIMPLIFY: Pass =
    pass("simplify", simplify::run, "folds constants, applies the rule table and recovers divisions");
pub(super) static DEAD_CODE: Pass = pass("remove_dead_code", dead_code::run, "deletes unread assignments and phis");
pub(super) static COPIES: Pass = pass("propagate_copies", copies::run, "reads through copies and constants");
pub(super) static PHIS: Pass = pass("merge_congruent_phis", congruent_phis::run, "merges phis with the same value");
pub(super) static SUBSTITUTE: Pass =
    pass("substitute_once", substitute::run, "moves a value that is read once into its reader");
pub(super) static NARROW: Pass = pass("narrow", narrow::run, "drops the high bits of a variable that nobody reads");
pub(super) static UNEXTEND: Pass = pass("unextend", unextend::run, "drops the high bits of a variable that are zero");
pub(super) static FLAG_PHIS: Pass =
    pass("split_flag_phis", flag_phis::run, "turns a phi of flags into one for each condition");
pub(super) static CONSTANTS: Pass =
    pass("propagate_constants", constants::run, "finds constants through phis and branches");
pub(super) static CONTROL_FLOW: Pass = Pass {
    changes_graph: true,
    ..pass("simplify_cfg", control_flow::run, "folds branches, threads jumps, merges and deletes blocks")
};
pub(super) static DEAD_STORES: Pass =
    pass("remove_dead_stores", dead_stores::run, "deletes stores to the frame that nothing can read");
pub(super) static SHARE: Pass = pass("share_values", numbering::run_share, "`gvn`, where the result reads better");
pub(super) static LVN: Pass = pass("lvn", numbering::run_lvn, "numbers values within a block");
pub(super) static SVN: Pass = pass("svn", numbering::run_svn, "numbers values within an extended basic block");
pub(super) static DVN: Pass = pass("dvn", numbering::run_dvn, "numbers values down the dominator tree");
pub(super) static GVN: Pass =
    Pass { then: Some(&PHIS), ..pass("gvn", numbering::run_gvn, "numbers values through phis and round loops") };
pub(super) static GCSE: Pass = Pass {
    needs_ssa: false,
    then: Some(&LVN),
    ..pass("gcse", gcse::run, "reuses the expressions that are available on every path")
};

/// One round of `optimize`. [`SHARE`] waits until these are all quiet, because a rule does not rewrite a shared value.
pub(super) static ROUND: [&Pass; 11] = [
    &SIMPLIFY,
    // The simplifier leaves the definitions that it saw through, and every later pass counts readers.
    &DEAD_CODE,
    &COPIES,
    &PHIS,
    &SUBSTITUTE,
    // These three leave casts and conditions for the next round's simplifier.
    &NARROW,
    &UNEXTEND,
    &FLAG_PHIS,
    // It decides branches, which the next pass removes.
    &CONSTANTS,
    &CONTROL_FLOW,
    &DEAD_STORES,
];

impl Pass {
    /// Every pass: those of [`optimize`] in its order, then the others.
    pub fn all() -> impl Iterator<Item = &'static Pass> {
        [&SSA].into_iter().chain(ROUND).chain([&SHARE, &LVN, &SVN, &DVN, &GCSE, &GVN])
    }

    /// The pass with this name.
    pub fn named(name: &str) -> Option<&'static Pass> {
        Pass::all().find(|pass| pass.name == name)
    }

    /// Runs it once, and gives the number of changes.
    pub(super) fn apply(&'static self, function: &mut Function) -> usize {
        run_passes(function, &[self], &Options::default(), None).changes_by(self.name)
    }
}
