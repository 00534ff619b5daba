//! The table of passes.

use self::ProofKind::*;
use super::context::Context;
use super::prepare::{
    byte_runs, conditional_moves, implied_tests, initializers, joins, latch_copies, loops, null_checks, returns,
    single_entry_phis, single_exit, sink, sink_scales, split_stores, switch_phis, switches, tails, unthread,
};
use super::trace::Trace;
use super::{
    branch_facts, congruent_phis, constants, control_flow, copies, dead_code, dead_stores, division, flag_phis,
    forward_stores, gcse, mba, narrow, numbering, phi_tests, simplify, split_selects, ssa, substitute, undefined,
    unextend, unflatten,
};
use crate::ir::Function;

/// What a pass keeps as it is, which decides how a run of it is proved right. `minidec_verify::checker` has a checker
/// for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProofKind {
    /// It keeps the graph, the stores and the calls, and gives their operands equal values.
    Values,
    /// It keeps the statements and the conditions, and merges, skips or deletes blocks.
    ControlFlow,
    /// It keeps the stores, calls and loads of each path, and rewrites the graph.
    Simulation,
    /// It copies blocks, and jumps where the constants that reach a copy decide its terminator. It may leave SSA.
    Specialization,
    /// It keeps the graph and the statements, and relies on the branches and stores above them or on invariants of loops.
    Invariants,
    /// It only deletes stores to the frame.
    DeadStores,
    /// It only splits stores into narrower ones, or regroups stores of constants.
    SplitStores,
    /// It only names available expressions, outside SSA.
    Available,
    /// It only renames variables, to build SSA.
    Renaming,
}

/// The code of a pass. It gives the number of changes, which is zero only if the function is as it was.
#[derive(Clone, Copy, Debug)]
pub(super) enum Run {
    BuiltIn(fn(&mut Function, &mut Context) -> usize),
    User(fn(&mut Function, &mut Trace) -> usize),
}

/// A pass: one of the table, or one from [`Pass::new`].
#[derive(Debug)]
pub struct Pass {
    /// Its name in `minidec optimize --passes`.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// How a run of it is proved right.
    pub proof: ProofKind,
    pub(super) run: Run,
    pub(super) needs_ssa: bool,
    /// Whether it may copy an operand, and so needs [`UNDEFINED`] to have run.
    pub(super) needs_named_undefined: bool,
    pub(super) changes_graph: bool,
    /// Whether it leaves the right use counts in its context.
    pub(super) keeps_uses: bool,
    /// The pass that finishes its job.
    pub(super) then: Option<&'static Pass>,
    /// The pass that tidies up, if this one changed anything.
    pub(super) cleanup: Option<&'static Pass>,
}

const fn pass(
    name: &'static str,
    run: fn(&mut Function, &mut Context) -> usize,
    proof: ProofKind,
    summary: &'static str,
) -> Pass {
    entry(name, Run::BuiltIn(run), proof, summary)
}

const fn entry(name: &'static str, run: Run, proof: ProofKind, summary: &'static str) -> Pass {
    Pass {
        name,
        summary,
        proof,
        run,
        needs_ssa: true,
        needs_named_undefined: true,
        changes_graph: false,
        keeps_uses: false,
        then: None,
        cleanup: None,
    }
}

pub(super) static SSA: Pass = Pass {
    needs_ssa: false,
    needs_named_undefined: false,
    changes_graph: true,
    ..pass("ssa", ssa::run, Renaming, "builds pruned SSA")
};
pub(super) static SIMPLIFY: Pass =
    pass("simplify", simplify::run, Values, "folds constants, applies the rule table and recovers divisions");
pub(super) static DEAD_CODE: Pass = Pass {
    needs_named_undefined: false,
    keeps_uses: true,
    ..pass("remove_dead_code", dead_code::run, Values, "deletes unread assignments and phis")
};
pub(super) static UNDEFINED: Pass = Pass {
    needs_named_undefined: false,
    ..pass("name_undefined", undefined::run, Values, "gives `undefined` a variable where it is an operand")
};
pub(super) static COPIES: Pass = pass("propagate_copies", copies::run, Values, "reads through copies and constants");
pub(super) static PHIS: Pass =
    pass("merge_congruent_phis", congruent_phis::run, Values, "merges phis with the same value");
pub(super) static SUBSTITUTE: Pass = Pass {
    keeps_uses: true,
    ..pass("substitute_once", substitute::run, Values, "moves a value that is read once into its reader")
};
pub(super) static NARROW: Pass =
    pass("narrow", narrow::run, Values, "drops the high bits of a variable that nobody reads");
pub(super) static UNEXTEND: Pass =
    pass("unextend", unextend::run, Values, "drops the high bits of a variable that are zero");
pub(super) static FLAG_PHIS: Pass =
    pass("split_flag_phis", flag_phis::run, Values, "turns a phi of flags into one for each condition");
pub(super) static CONSTANTS: Pass =
    pass("propagate_constants", constants::run, Values, "finds constants through phis and branches");
pub(super) static CONTROL_FLOW: Pass = Pass {
    changes_graph: true,
    ..pass("simplify_cfg", control_flow::run, ControlFlow, "folds branches, threads jumps, merges and deletes blocks")
};
pub(super) static DEAD_STORES: Pass =
    pass("remove_dead_stores", dead_stores::run, DeadStores, "deletes stores to the frame that nothing can read");
pub(super) static SHARE: Pass =
    pass("share_values", numbering::run_share, Values, "`gvn`, where the result reads better");
pub(super) static MBA: Pass = Pass {
    cleanup: Some(&DEAD_CODE),
    ..pass("simplify_mba", mba::run, Values, "shortens mixed boolean-arithmetic, and folds opaque predicates")
};
static FORWARD_STORES: Pass = pass(
    "forward_stores",
    forward_stores::run,
    Invariants,
    "gives a load from the frame the value that was stored there",
);
static LATE_DIVISIONS: Pass = Pass {
    cleanup: Some(&DEAD_CODE),
    ..pass(
        "fold_late_divisions",
        division::late::run,
        Values,
        "recovers exact divisions, and those of vectors and of 128 bits",
    )
};
static PHI_TESTS: Pass = pass("merge_phi_tests", phi_tests::run, Values, "turns a phi of tests into the test of a phi");
static UNFLATTEN: Pass = Pass {
    changes_graph: true,
    cleanup: Some(&SSA),
    ..pass("unflatten", unflatten::run, Specialization, "threads the jumps through a dispatcher on a state variable")
};
static SPLIT_SELECTS: Pass = Pass {
    changes_graph: true,
    // A case that no constant names is now unreachable.
    cleanup: Some(&SSA),
    ..pass("split_selects", split_selects::run, Simulation, "turns a test of nested selects into branches")
};
pub(super) static LVN: Pass = pass("lvn", numbering::run_lvn, Values, "numbers values within a block");
pub(super) static SVN: Pass = pass("svn", numbering::run_svn, Values, "numbers values within an extended basic block");
pub(super) static DVN: Pass = pass("dvn", numbering::run_dvn, Values, "numbers values down the dominator tree");
pub(super) static GVN: Pass = Pass {
    then: Some(&PHIS),
    ..pass("gvn", numbering::run_gvn, Values, "numbers values through phis and round loops")
};
pub(super) static GCSE: Pass = Pass {
    needs_ssa: false,
    needs_named_undefined: false,
    then: Some(&LVN),
    ..pass("gcse", gcse::run, Available, "reuses the expressions that are available on every path")
};

pub(super) static BRANCH_FACTS: Pass =
    pass("propagate_branch_facts", branch_facts::run, Invariants, "simplifies with what the branches above have found");

static IMPLIED_TESTS: Pass = Pass {
    changes_graph: true,
    ..pass("remove_implied_tests", implied_tests::run, Simulation, "drops a test that the next one makes needless")
};
static SWITCH_PHIS: Pass =
    pass("factor_switch_phis", switch_phis::run, Values, "takes a common addend out of the phis that feed a switch");
static SWITCHES: Pass = Pass {
    changes_graph: true,
    ..pass("recover_switches", switches::run, Simulation, "makes one switch of the tests and tables on one value")
};
static COUNTERS: Pass =
    pass("recover_counters", loops::counters::run, Invariants, "gives a strength-reduced loop its index and its bound");
static JOINS: Pass = Pass {
    changes_graph: true,
    ..pass("merge_joins", joins::run, Simulation, "merges a join that only hands its variables on into the next")
};
static ROTATION: Pass = Pass {
    changes_graph: true,
    ..pass("unrotate_loops", loops::rotation::run, Simulation, "makes one test of a loop's guard and its last test")
};
static TAILS: Pass = Pass {
    changes_graph: true,
    ..pass("merge_tails", tails::run, Simulation, "merges blocks that end alike and go to the same places")
};
static UNTHREAD: Pass = Pass {
    changes_graph: true,
    ..pass("unthread_jumps", unthread::run, Simulation, "sends an edge through the test that it has skipped")
};
static INITIALIZERS: Pass =
    pass("hoist_initializers", initializers::run, Values, "assigns a constant above the `if` that may replace it");
static SINGLE_ENTRY_PHIS: Pass =
    pass("fold_single_entry_phis", single_entry_phis::run, Values, "replaces a phi that has one source");
static NULL_CHECKS: Pass =
    pass("propagate_null_checks", null_checks::run, Simulation, "starts a counter from 0, and not from a null pointer");
static RETURNS: Pass = Pass {
    changes_graph: true,
    ..pass("duplicate_returns", returns::run, Simulation, "returns each source of a returned phi directly")
};
static SINGLE_EXIT: Pass = Pass {
    changes_graph: true,
    ..pass("merge_returns", single_exit::run, Simulation, "gives one return to a function whose result is a leftover")
};
static CONDITIONAL_MOVES: Pass = pass(
    "name_conditional_moves",
    conditional_moves::run,
    Values,
    "makes a statement of a select that updates a value",
);
static SPLIT_STORES: Pass =
    pass("split_stores", split_stores::run, SplitStores, "stores the two halves of a merged store one by one");
static BYTE_RUNS: Pass =
    pass("merge_constant_stores", byte_runs::run, SplitStores, "puts the stores of a text or of one byte in one run");
static SINK_SCALES: Pass = Pass {
    cleanup: Some(&DEAD_CODE),
    ..pass("sink_scales", sink_scales::run, Values, "moves `t = i * 5` into the addresses that it is a term of")
};
static SINK: Pass = pass("sink_updates", sink::run, Values, "moves `y = x + 1` below the other uses of `x`");
static LATCH_COPIES: Pass =
    pass("hoist_latch_copies", latch_copies::run, Values, "moves a back edge's copies above the loop's test");

/// One round of `optimize`.
pub(super) static ROUND: [&Pass; 12] = [
    &SIMPLIFY,
    // The simplifier leaves the definitions that it saw through, and every later pass counts readers.
    &DEAD_CODE,
    &COPIES,
    &PHIS,
    &SUBSTITUTE,
    // The passes above bring a named `undefined` together with its reader.
    &UNDEFINED,
    // These four leave casts and conditions for the next round's simplifier.
    &NARROW,
    &UNEXTEND,
    &FLAG_PHIS,
    &PHI_TESTS,
    // It decides branches, which the next pass removes.
    &CONSTANTS,
    &CONTROL_FLOW,
];

/// The passes that wait until the round is quiet. The first that changes anything starts it again.
pub(super) static LATE: [&Pass; 8] = [
    // It changes the most functions, so the others are spared a run before it.
    &FORWARD_STORES,
    &DEAD_STORES,
    // A rule does not rewrite a shared value.
    &SHARE,
    // Ordinary code passes the rest just once. By now divisions are folded, and equal leaves have one name.
    &MBA,
    // It needs its states as constants.
    &UNFLATTEN,
    &SPLIT_SELECTS,
    &BRANCH_FACTS,
    // A product with an inverse may also start a test of divisibility, which has had its chance by now.
    &LATE_DIVISIONS,
];

/// What `prepare_for_c` runs first, each with the passes that tidy up if it has changed anything.
pub(super) static LOWERINGS: [(&Pass, &[&Pass]); 5] = [
    (&IMPLIED_TESTS, &[&DEAD_CODE, &CONTROL_FLOW]),
    (&SWITCHES, &[&DEAD_CODE]),
    (&SWITCH_PHIS, &[&SWITCHES]),
    (&COUNTERS, &[&DEAD_CODE, &SIMPLIFY, &DEAD_CODE]),
    (&SINGLE_EXIT, &[&CONTROL_FLOW]),
];

/// What it then repeats on optimized code, since each merge may show another. [`TIDY`] follows every change.
pub(super) static RESHAPE: [&Pass; 3] = [&JOINS, &ROTATION, &TAILS];
pub(super) static TIDY: [&Pass; 3] = [&SINGLE_ENTRY_PHIS, &DEAD_CODE, &CONTROL_FLOW];

/// What it runs last, each once.
pub(super) static PREPARE: [&Pass; 12] = [
    // `simplify_cfg` would thread those edges again.
    &UNTHREAD,
    &SINGLE_ENTRY_PHIS,
    &SUBSTITUTE,
    // It needs the loop headers in their final form.
    &NULL_CHECKS,
    // It gives branches different targets, which would hide them from tail merging.
    &RETURNS,
    // Its second addresses are rebased by the next pass.
    &SPLIT_STORES,
    // It gives counters later uses, which the next pass moves their updates below.
    &SINK_SCALES,
    &SINK,
    // It has to come after the last substitution.
    &CONDITIONAL_MOVES,
    // The passes above could move an assignment into a run.
    &BYTE_RUNS,
    // These two ask which values coalesce, so nothing else may change a live range after them.
    &INITIALIZERS,
    &LATCH_COPIES,
];

impl Pass {
    /// A pass of your own, for [`Options::passes`](super::Options::passes) or [`run_passes`](super::run_passes).
    ///
    /// `run` gets a function in SSA whose blocks are all reachable, and in which `undefined` is no operand. It leaves a
    /// valid function, only adds to its arena, and gives the number of its changes, which is zero only if it made none.
    /// Each run is a [`Stage`](super::Stage) for the checker that `proof` names, with the trace as its hints.
    pub const fn new(
        name: &'static str,
        summary: &'static str,
        proof: ProofKind,
        run: fn(&mut Function, &mut Trace) -> usize,
    ) -> Pass {
        Pass { changes_graph: true, ..entry(name, Run::User(run), proof, summary) }
    }

    /// Every pass of the table: those of [`optimize`](super::optimize) and of [`prepare_for_c`](super::prepare_for_c) in their
    /// order, then the others.
    pub fn all() -> impl Iterator<Item = &'static Pass> {
        let optimize = [&SSA].into_iter().chain(ROUND).chain(LATE);
        let last = PREPARE.into_iter().filter(|pass| pass.name != SUBSTITUTE.name);
        let prepare = LOWERINGS.into_iter().map(|step| step.0).chain(RESHAPE).chain(last);
        optimize.chain(prepare).chain([&LVN, &SVN, &DVN, &GCSE, &GVN])
    }

    /// The pass with this name.
    pub fn named(name: &str) -> Option<&'static Pass> {
        Pass::all().find(|pass| pass.name == name)
    }
}
