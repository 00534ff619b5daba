//! Compares a function's IR with its machine code, by running both. `docs/checking.md` says what that shows.
//!
//! Unicorn runs the original bytes (`x86`) and leaves a `record`. The interpreter then runs the IR on
//! the same `input`, against that record (`replay`, `compare`). The `search` picks the inputs.
//!
//! ```
//! use minidec_verify::emulator::{Verdict, check_code};
//!
//! // lea eax, [rdi + rdi*4]; ret
//! assert_eq!(check_code(&[0x8d, 0x04, 0xbf, 0xc3], &Default::default()).verdict, Verdict::Agree);
//! ```

mod compare;
mod conform;
mod input;
mod library;
mod memory;
mod random;
mod record;
mod replay;
mod run;
mod search;
mod steer;
mod trace;
mod x86;

use std::fmt;
use std::sync::Arc;

use minidec::c::Hints;
use minidec::ir::Function;
use minidec::passes::{self, Options};
use minidec::prototypes::Prototypes;
use minidec::x86::Place;
use minidec::{Program, Routine};
pub use run::{Argument, RunError, run};
pub use x86::Operations;

use self::compare::{Harness, Outcome};
use self::library::{Compiled, Library};
use self::memory::Memory;
use self::record::{Discard, Junk};
use self::replay::{Printed, Subject};
use self::search::Coverage;
use self::x86::Machine;
use crate::c::{File, Linkage};
use crate::oracle;

/// How to check.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How many edge and random inputs each function gets, before those that are steered toward its blocks.
    pub runs: usize,
    /// Decides the inputs.
    pub seed: u64,
    /// How functions are optimized.
    pub options: Options,
    /// Extensions to take the host's processor to lack, by their names in CPUID, such as `AVX2` or `FPU`.
    pub hidden_features: Vec<String>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { runs: 128, seed: 1, options: Options::default(), hidden_features: Vec::new() }
    }
}

/// What the runs of a function show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Some runs completed on both sides, and all of them agree.
    Agree,
    /// A run differs.
    Differ,
    /// No run counts, or one needs an instruction that the host's processor lacks.
    Inconclusive,
    /// The function cannot be lifted, or has an operation that is not modelled.
    Unsupported,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(["agree", "differ", "inconclusive", "unsupported"][*self as usize])
    }
}

/// An input on which the two sides differ. The texts may hold names from the file.
#[derive(Clone, Debug)]
pub struct Difference {
    /// What differs, such as "the result".
    pub what: &'static str,
    /// The input.
    pub input: String,
    /// What the machine code does.
    pub machine: String,
    /// What the IR does, or the C if that was run.
    pub ir: String,
}

/// The first stage after which a function differs from its machine code.
#[derive(Clone, Debug)]
pub struct Blame {
    /// The name of the pass, or "lifting".
    pub stage: &'static str,
    /// The function as the pass got it, or as it was lifted.
    pub before: Function,
    /// The arguments on which the difference shows.
    pub args: Vec<u128>,
}

impl Blame {
    /// The smallest function found whose behaviour the pass still changes, or else [`Blame::before`] as it is.
    pub fn reduce(&self, pass: impl Fn(&mut Function)) -> Function {
        let is_changed = |before: &Function| {
            let mut after = before.clone();
            pass(&mut after);
            after.validate().is_err()
                || oracle::compare_on(before, &after, &self.args, 0).is_err()
                || oracle::compare(before, &after, &self.args).is_err()
        };
        if is_changed(&self.before) { crate::reduce(&self.before, is_changed) } else { self.before.clone() }
    }
}

/// The outcome of checking one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The verdict.
    pub verdict: Verdict,
    /// Why, unless it is [`Verdict::Agree`].
    pub reason: Option<String>,
    /// The runs that completed on both sides and agree.
    pub runs: usize,
    /// The runs that do not count.
    pub discarded: usize,
    /// The basic blocks of the machine code.
    pub blocks: usize,
    /// Those that a run that agrees went through.
    pub blocks_reached: usize,
    /// The names of the result registers that were compared.
    pub compared: Vec<&'static str>,
    /// Whether a call to the stand-in had a number of arguments that is inferred, and not known.
    pub guesses_arity: bool,
    /// The registers and slots that could be an argument of unknown code, or a result, and that the output leaves out.
    pub omissions: Vec<String>,
    /// Whether the stand-in took the calls inside the file too, since no run got through them.
    pub is_isolated: bool,
    /// The difference, if there is one.
    pub difference: Option<Difference>,
    /// The stage at fault, if stages were checked.
    pub blame: Option<Blame>,
}

impl Report {
    /// The report on a function that was not run.
    pub fn without_runs(verdict: Verdict, reason: String, blocks: usize) -> Report {
        Report {
            verdict,
            reason: Some(reason),
            runs: 0,
            discarded: 0,
            blocks,
            blocks_reached: 0,
            compared: Vec::new(),
            guesses_arity: false,
            omissions: Vec::new(),
            is_isolated: false,
            difference: None,
            blame: None,
        }
    }

    fn new(compiled: &Compiled, coverage: &Coverage) -> Report {
        let commonest = coverage.discards.iter().max_by_key(|&(_, count)| count).map(|(reason, _)| reason.to_string());
        let missing = coverage.discards.keys().find(|reason| matches!(reason, Discard::Missing(_)));
        let (verdict, reason) = match &coverage.difference {
            Some(difference) if compiled.findings.uses_undefined_result => (
                Verdict::Inconclusive,
                Some(format!(
                    "{} differs, but the code may use what the architecture leaves undefined",
                    difference.what
                )),
            ),
            Some(difference) => (Verdict::Differ, Some(format!("{} differs", difference.what))),
            None if let Some(missing) = missing => (Verdict::Inconclusive, Some(missing.to_string())),
            None if coverage.runs == 0 => (Verdict::Inconclusive, commonest.or(Some("no run was made".into()))),
            None => (Verdict::Agree, None),
        };
        Report {
            verdict,
            reason,
            runs: coverage.runs,
            discarded: coverage.discards.values().sum(),
            blocks: coverage.confirmed.len(),
            blocks_reached: coverage.confirmed.iter().filter(|&&is_confirmed| is_confirmed).count(),
            compared: compiled.findings.signature.results.iter().map(|&(reg, width)| reg.name(width)).collect(),
            guesses_arity: coverage.guesses_arity,
            omissions: coverage
                .omissions
                .iter()
                .flat_map(|(&site, places)| places.iter().map(move |&place| omission(site, place)))
                .collect(),
            is_isolated: coverage.isolated_runs > 0,
            difference: coverage.difference.as_deref().cloned(),
            blame: None,
        }
    }
}

fn omission(site: Option<u64>, place: Place) -> String {
    let name = match place {
        Place::Register(reg) => reg.name(reg.width()).into(),
        Place::Stack(above) => format!("the stack slot at {above}"),
    };
    site.map_or(format!("{name} at the return"), |call| format!("{name} at the call at {call:#x}"))
}

/// What the threads that check one program share: the settings, and the functions lifted so far.
pub struct Checker<'a> {
    settings: Settings,
    library: Library,
    program: &'a Program<'a>,
}

/// One thread's emulator.
pub struct Emulator<'a> {
    checker: &'a Checker<'a>,
    harness: Option<Harness<'a>>,
}

impl<'a> Checker<'a> {
    /// A checker for the functions of this program.
    pub fn new(program: &'a Program<'a>, settings: Settings) -> Self {
        Checker { settings, library: Library::default(), program }
    }

    /// The program whose functions it checks.
    pub fn program(&self) -> &'a Program<'a> {
        self.program
    }

    /// An emulator for this thread. It is worth keeping from one function to the next.
    pub fn emulator(&self) -> Emulator<'_> {
        Emulator { checker: self, harness: None }
    }
}

impl<'a> Emulator<'a> {
    /// Compares a function, optimized, with its machine code.
    pub fn check(&mut self, routine: Routine<'a>) -> Report {
        let Settings { runs, seed, options, .. } = &self.checker.settings;
        self.with_harness(routine, |harness, compiled| {
            let subject = Subject { compiled, function: compiled.optimized(options), c: None, callees: Some(options) };
            Report::new(compiled, &search::search(harness, subject, *runs, *seed))
        })
    }

    /// Compares the C of a function with its machine code. The file holds the text, and the hints are those of this function.
    pub fn check_c(&mut self, routine: Routine<'a>, file: &File, hints: &Hints) -> Report {
        let (Settings { runs, seed, options, .. }, program) = (&self.checker.settings, self.checker.program);
        self.with_harness(routine, |harness, compiled| {
            let (function, linkage) = (compiled.optimized(options), Linkage::new(Some(routine.unit())).within(program));
            let reading = match file.read_verified(hints, function, &linkage) {
                Ok(reading) => reading,
                Err(unread) => {
                    return Report::without_runs(
                        Verdict::Inconclusive,
                        unread.to_string(),
                        compiled.findings.blocks.len(),
                    );
                }
            };
            let subject = Subject {
                compiled,
                function,
                c: Some(Printed {
                    function: &reading.function,
                    linkage: &linkage,
                    size: reading.function.statement_count(),
                }),
                callees: Some(options),
            };
            let report = Report::new(compiled, &search::search(harness, subject, *runs, *seed));
            let doubt = match report.verdict {
                Verdict::Agree => reading.doubts.first().cloned(),
                Verdict::Differ if reading.has_twin_literals => {
                    Some("two equal literals lie apart in the binary".into())
                }
                _ => None,
            };
            if doubt.is_some() { Report { verdict: Verdict::Inconclusive, reason: doubt, ..report } } else { report }
        })
    }

    /// Compares a function with its machine code after lifting and after each pass, and names the first stage at fault.
    pub fn check_each_pass(&mut self, routine: Routine<'a>) -> Report {
        let options = &self.checker.settings.options;
        self.check_stages(routine, |function, observe| {
            passes::optimize_observed(function, options, |stage| observe(stage.pass.name, stage.after));
            passes::prepare_for_c_observed(function, |stage| observe(stage.pass.name, stage.after));
        })
    }

    /// The same for any pipeline, which changes the lifted function and shows each stage of that with its name.
    /// Callees run as they were lifted, so that a difference is this function's own.
    pub fn check_stages(
        &mut self,
        routine: Routine<'a>,
        pipeline: impl Fn(&mut Function, &mut dyn FnMut(&'static str, &Function)),
    ) -> Report {
        let Settings { runs, seed, .. } = self.checker.settings;
        self.with_harness(routine, |harness, compiled| {
            let mut last = compiled.lifted.clone();
            pipeline(&mut last, &mut |_, _| {});
            let mut coverage =
                search::search(harness, Subject { compiled, function: &last, c: None, callees: None }, runs, seed);
            let records: Vec<_> = coverage
                .inputs
                .iter()
                .map(|input| harness.machine.run(compiled, input, Junk::Everywhere, None))
                .collect();
            let (mut before, mut found) = (compiled.lifted.clone(), None);
            let mut observe = |stage: &'static str, function: &Function| {
                if found.is_some() {
                    return;
                }
                found = coverage.inputs.iter().zip(&records).find_map(|(input, record)| {
                    match harness.decide(Subject { compiled, function, c: None, callees: None }, input, record) {
                        Outcome::Differ(difference) => {
                            Some((difference, Blame { stage, before: before.clone(), args: input.args.clone() }))
                        }
                        Outcome::Agree | Outcome::Discarded(_) => None,
                    }
                });
                before.clone_from(function);
            };
            observe("lifting", &compiled.lifted);
            pipeline(&mut compiled.lifted.clone(), &mut observe);
            let (difference, blame) = found.unzip();
            coverage.difference = difference.or(coverage.difference);
            Report { blame, ..Report::new(compiled, &coverage) }
        })
    }

    fn with_harness(
        &mut self,
        routine: Routine<'a>,
        check: impl FnOnce(&mut Harness<'a>, &Arc<Compiled>) -> Report,
    ) -> Report {
        let compiled = match self.checker.library.get(routine) {
            Ok(compiled) => compiled,
            Err(error) => return Report::without_runs(Verdict::Unsupported, error.to_string(), 0),
        };
        let (unit, blocks) = (routine.unit(), compiled.findings.blocks.len());
        if let Some(name) = compiled.findings.unmodelled.first() {
            return Report::without_runs(Verdict::Unsupported, format!("`{name}` is not modelled"), blocks);
        }
        let kept = self
            .harness
            .take()
            .filter(|harness| std::ptr::eq(harness.machine.unit, unit) && !harness.machine.is_full());
        let start =
            || {
                Machine::new(unit, &self.checker.library, &self.checker.settings.hidden_features).map(|machine| {
                    Harness { program: self.checker.program, machine, memory: Memory::new(unit.binary()) }
                })
            };
        match kept.map_or_else(start, Ok) {
            Ok(mut harness) => {
                let report = check(&mut harness, &compiled);
                self.harness = Some(harness);
                report
            }
            Err(error) => {
                Report::without_runs(Verdict::Inconclusive, format!("unicorn does not start: {error:?}"), blocks)
            }
        }
    }
}

/// Lifts bare instructions, optimizes the function at their start, and compares it with them.
pub fn check_code(code: &[u8], settings: &Settings) -> Report {
    let program = Program::raw(code, 0x40_0000, &Prototypes::default());
    match program.as_ref().ok().and_then(|program| Some((program, program.functions().next()?))) {
        Some((program, routine)) => Checker::new(program, settings.clone()).emulator().check(routine),
        None => Report::without_runs(Verdict::Unsupported, "there is no code".into(), 0),
    }
}
