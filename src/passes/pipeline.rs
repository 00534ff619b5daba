//! The pass manager. It runs passes: a list of them once, or the standard round until nothing changes.

use std::cell::OnceCell;

use super::context::Context;
use super::table::{DEAD_CODE, LATE, LOWERINGS, MBA, PREPARE, RESHAPE, ROUND, Run, SIMPLIFY, SSA, TIDY, UNDEFINED};
use super::{Fold, Pass, RuleSet, Trace, undefined};
use crate::analysis::{Cfg, Webs};
use crate::ir::{Expr, ExprId, Form, Function};

/// The most rounds of merging in [`prepare_for_c`]. Each undoes one level of copies.
const MAX_RESHAPES: usize = 8;

/// How to optimize.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to recover division by a constant. On by default.
    pub recognize_division: bool,
    /// The most rounds to run; 400 by default.
    pub max_rounds: usize,
    /// More rules for the simplifier.
    pub rules: RuleSet,
    /// More passes, which end each round of [`optimize`] in this order.
    pub passes: Vec<&'static Pass>,
}

impl Default for Options {
    fn default() -> Options {
        Options { recognize_division: true, max_rounds: 400, rules: RuleSet::default(), passes: Vec::new() }
    }
}

/// What a run of passes did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptimizeReport {
    /// Each division that was folded, once.
    pub divisions: Vec<Fold>,
    /// The rounds that were started.
    pub rounds: usize,
    /// Whether it ended because no pass had anything left to do.
    pub converged: bool,
    /// The evaluations that value numbering replaced.
    pub redundant: usize,
    /// The name of each pass that changed something, with the number of its changes.
    pub changes: Vec<(&'static str, usize)>,
    /// The rules that went on rewriting each other's results, if some of [`Options::rules`] did. The rest of the run did
    /// without those options.
    pub looping_rules: Vec<&'static str>,
}

impl OptimizeReport {
    /// The number of changes that the pass with this name made.
    pub fn changes_by(&self, pass: &str) -> usize {
        self.changes.iter().find(|(name, _)| *name == pass).map_or(0, |&(_, count)| count)
    }
}

/// One run of one pass that changed the function. Each stage starts from exactly what the one before it left.
#[derive(Clone, Copy, Debug)]
pub struct Stage<'a> {
    /// The pass.
    pub pass: &'static Pass,
    /// The function before.
    pub before: &'a Function,
    /// The function after. Its arena extends that of `before`.
    pub after: &'a Function,
    /// The pass's account.
    pub trace: &'a Trace,
}

type Observer<'a> = &'a mut dyn FnMut(&Stage<'_>);

/// Simplifies a function as far as the passes go. The result is in SSA, and optimizing it again changes nothing.
///
/// ```
/// let mut function: minidec::ir::Function = "function f(x) -> 32 { b0: y = x + 0; return y * 1 }".parse()?;
/// let report = minidec::passes::optimize(&mut function, &Default::default());
/// assert!(report.converged && function.to_string().contains("return x\n"));
/// # Ok::<(), minidec::ir::ParseError>(())
/// ```
pub fn optimize(function: &mut Function, options: &Options) -> OptimizeReport {
    Runner::new(function, options, None).optimize(options)
}

/// [`optimize`], showing each stage to `observe`.
pub fn optimize_observed(
    function: &mut Function,
    options: &Options,
    mut observe: impl FnMut(&Stage<'_>),
) -> OptimizeReport {
    Runner::new(function, options, Some(&mut observe)).optimize(options)
}

/// Rewrites each expression as far as the rules, the algebra and the user's passes go, and names no part of it. It spares
/// no expression the search that [`optimize`] makes only for those that look obfuscated.
pub fn simplify_expressions(
    function: &mut Function,
    options: &Options,
    observe: Option<&mut dyn FnMut(&Stage<'_>)>,
) -> OptimizeReport {
    let mut runner = Runner::new(function, options, observe);
    runner.context.is_thorough = true;
    runner.converge(&[&SIMPLIFY], &[&MBA], options)
}

/// Gives a function the shape that needs the fewest variables and jumps in C. [`c`](crate::c) does this to each
/// function that it is given, and prints the result. It is meant to run once, after [`optimize`], which would undo some
/// of it.
pub fn prepare_for_c(function: &mut Function) -> OptimizeReport {
    Runner::new(function, &for_c(), None).prepare()
}

/// [`prepare_for_c`], with `undefined` written out again for the printer. Gives the webs of the result if its last pass
/// had to find them.
pub(crate) fn prepare_for_lowering(function: &mut Function) -> Option<Webs> {
    let mut runner = Runner::new(function, &for_c(), None);
    let [passes @ .., latch_copies] = PREPARE;
    runner.reshape();
    passes.iter().for_each(|pass| _ = runner.run(pass));
    // The last pass makes variables only to put copies where they print best, so those stay.
    let vars = runner.function.exprs.var_count();
    runner.run(latch_copies);
    if undefined::spell_out(runner.function, vars) { None } else { runner.context.webs }
}

/// [`prepare_for_c`], showing each stage to `observe`.
pub fn prepare_for_c_observed(function: &mut Function, mut observe: impl FnMut(&Stage<'_>)) -> OptimizeReport {
    Runner::new(function, &for_c(), Some(&mut observe)).prepare()
}

/// Runs these passes once each, in order. SSA construction and `name_undefined` are stages of their own wherever a
/// pass needs them.
pub fn run_passes(
    function: &mut Function,
    passes: &[&'static Pass],
    options: &Options,
    observe: Option<&mut dyn FnMut(&Stage<'_>)>,
) -> OptimizeReport {
    let mut runner = Runner::new(function, options, observe);
    passes.iter().for_each(|pass| _ = runner.run(pass));
    runner.finish_once()
}

/// Whether to fold divisions was for `optimize` to say.
fn for_c() -> Options {
    Options { recognize_division: false, ..Options::default() }
}

struct Runner<'f, 'o> {
    function: &'f mut Function,
    context: Context,
    /// The observer, and the function as it last saw it.
    observer: Option<(Observer<'o>, Function)>,
    /// Whether [`UNDEFINED`] has run since the graph last changed, which can write a phi's source into an operand.
    has_named_undefined: bool,
    report: OptimizeReport,
}

impl<'f, 'o> Runner<'f, 'o> {
    fn new(function: &'f mut Function, options: &Options, observe: Option<Observer<'o>>) -> Runner<'f, 'o> {
        let context = Context {
            cfg: Cfg::new(function),
            dominators: OnceCell::new(),
            uses: OnceCell::new(),
            webs: None,
            may_have_undefined: true,
            recognize_division: options.recognize_division,
            rules: options.rules.clone(),
            looping_rules: Vec::new(),
            is_thorough: false,
            wants_steps: observe.is_some(),
            trace: Trace::default(),
            redundant: 0,
            memos: Default::default(),
        };
        let observer = observe.map(|observe| (observe, function.clone()));
        Runner { function, context, observer, has_named_undefined: false, report: OptimizeReport::default() }
    }

    fn optimize(mut self, options: &Options) -> OptimizeReport {
        // Most flags that a lifter writes are never read.
        self.run(&DEAD_CODE);
        self.converge(&ROUND, &LATE, options)
    }

    /// Repeats a round and the user's passes. Whenever those are all quiet, the late passes have their turn.
    fn converge(mut self, round: &[&'static Pass], late: &[&'static Pass], options: &Options) -> OptimizeReport {
        let (mut quiet, length) = (0, round.len() + options.passes.len());
        while !self.report.converged && self.report.rounds < options.max_rounds {
            self.report.rounds += 1;
            self.report.converged = round.iter().chain(&options.passes).any(|pass| {
                quiet = if self.run(pass) { 0 } else { quiet + 1 };
                if quiet == length && late.iter().any(|pass| self.run(pass)) {
                    quiet = 0;
                }
                quiet == length
            });
        }
        self.finish()
    }

    fn prepare(mut self) -> OptimizeReport {
        self.reshape();
        PREPARE.iter().for_each(|pass| _ = self.run(pass));
        self.finish_once()
    }

    /// Undoes what the compiler has done to the graph.
    fn reshape(&mut self) {
        LOWERINGS.iter().for_each(|(pass, tidy)| _ = self.run_and_tidy(pass, tidy));
        let size = |function: &Function| (function.blocks.len(), function.statement_count());
        let (mut quiet, mut last_size) = (0, None);
        for _ in 0..if self.function.exprs.source.is_unoptimized { 0 } else { MAX_RESHAPES } {
            for pass in RESHAPE {
                quiet = if self.run_and_tidy(pass, &TIDY) { 0 } else { quiet + 1 };
                if quiet == RESHAPE.len() {
                    return;
                }
            }
            // Tidying may take a merge back, again and again.
            if last_size.replace(size(self.function)) == last_size {
                return;
            }
        }
    }

    fn run_and_tidy(&mut self, pass: &'static Pass, tidy: &[&'static Pass]) -> bool {
        let changed = self.run(pass);
        tidy.iter().filter(|_| changed).for_each(|pass| _ = self.run(pass));
        changed
    }

    fn finish_once(self) -> OptimizeReport {
        OptimizeReport { rounds: 1, converged: self.report.changes.is_empty(), ..self.finish() }
    }

    fn finish(self) -> OptimizeReport {
        OptimizeReport { redundant: self.context.redundant, looping_rules: self.context.looping_rules, ..self.report }
    }

    /// Whether the pass changed anything.
    fn run(&mut self, pass: &'static Pass) -> bool {
        let all_reachable = self.context.cfg.reverse_postorder().len() == self.function.blocks.len();
        if pass.needs_ssa && !(self.function.form == Form::Ssa && all_reachable) {
            self.run(&SSA);
        }
        if pass.needs_named_undefined && !std::mem::replace(&mut self.has_named_undefined, true) {
            self.run(&UNDEFINED);
        }
        let changes = match pass.run {
            Run::BuiltIn(run) => run(self.function, &mut self.context),
            Run::User(run) => run(self.function, &mut self.context.trace),
        };
        self.context.may_have_undefined |= !pass.needs_ssa || matches!(pass.run, Run::User(_));
        let trace = std::mem::take(&mut self.context.trace);
        // The comparison keeps the chain of stages whole even if a pass miscounts.
        if let Some((observe, before)) = &mut self.observer
            && has_changed(before, self.function)
        {
            observe(&Stage { pass, before, after: self.function, trace: &trace });
            before.clone_from(self.function);
        }
        if changes > 0 {
            self.context.webs = None;
            if !pass.keeps_uses {
                self.context.uses.take();
            }
            if pass.changes_graph {
                (self.context.cfg, self.context.dominators) = (Cfg::new(self.function), OnceCell::new());
                self.has_named_undefined = false;
            }
            self.report.divisions.extend(trace.folds);
            match self.report.changes.iter_mut().find(|(name, _)| *name == pass.name) {
                Some((_, count)) => *count += changes,
                None => self.report.changes.push((pass.name, changes)),
            }
            if let Some(cleanup) = pass.cleanup {
                self.run(cleanup);
            }
        }
        pass.then.is_some_and(|next| self.run(next)) || changes > 0
    }
}

/// Whether the functions differ in more than new entries of the arena.
fn has_changed(before: &Function, after: &Function) -> bool {
    // Without `..`, a new field is an error here.
    let Function { name, address, form, params, variadic, results, stack_slots, guesses, blocks, exprs } = before;
    let is_kept = |id: ExprId| {
        (exprs[id], exprs.width(id)) == (after.exprs[id], after.exprs.width(id))
            && !matches!(exprs[id], Expr::Symbol(symbol) if exprs[symbol] != after.exprs[symbol])
    };
    (name, address, form, guesses) != (&after.name, &after.address, &after.form, &after.guesses)
        || (params, variadic, results, stack_slots)
            != (&after.params, &after.variadic, &after.results, &after.stack_slots)
        || *blocks != after.blocks
        || exprs.expr_count() > after.exprs.expr_count()
        || !(0..exprs.expr_count()).map(ExprId::new).all(is_kept)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Class;

    fn parse(addend: u32) -> Function {
        format!("function f(x, y) -> 32 {{ frame -8..0  b0: return x + {addend} }}").parse().unwrap()
    }

    /// The number of stages that are observed of a pass that makes this change, and reports none.
    fn stages(run: fn(&mut Function, &mut Context) -> usize) -> usize {
        let (pass, mut count) = (Box::leak(Box::new(Pass { run: Run::BuiltIn(run), ..DEAD_CODE })), 0);
        run_passes(&mut parse(1), &[pass], &Options::default(), Some(&mut |_| count += 1));
        count
    }

    #[test]
    fn a_change_outside_the_blocks_is_a_stage() {
        macro_rules! stages_of {
            ($function:ident: $($change:expr),+) => { [$(stages(|$function, _| { $change; 0 })),+] };
        }
        let changed = stages_of!(f:
            f.stack_slots[0].size = 4,
            f.params.swap(0, 1),
            f.params[1].class = Class::Float,
            f.results[0].class = Class::Float,
            f.variadic = true,
            f.exprs = parse(2).exprs
        );
        assert_eq!(changed, [1; 6]);
        assert_eq!(stages_of!(f: f.exprs.frame()), [0]);
    }
}
