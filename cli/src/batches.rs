//! Decompiles functions to text, a batch at a time. `decompile` prints just what `check` reads.

use anyhow::Result;
use minidec::c::{self, Draft, Source, Translation};
use minidec::passes::{self, Options};
use minidec::{Routine, Unit};

use crate::parallel::Jobs;

/// The C of a linked file is printed each time this many statements are ready, which bounds the memory that it takes.
/// Larger batches read no better, since unrelated types come to meet in them.
const BATCH_STATEMENTS: usize = 30_000;

/// What is said of a function beside its text.
pub struct Summary {
    /// The number of its definition in the batch.
    pub index: usize,
    pub statements: usize,
    pub divisions: usize,
    pub has_unmodelled: bool,
    pub has_handlers: bool,
    pub guesses: Vec<String>,
}

pub struct Batch<'a> {
    /// Each with its summary, or with why it has no text.
    pub functions: Vec<(Routine<'a>, Result<Summary, String>)>,
    pub text: Translation,
    /// The data that follows the last batch of a file.
    pub data: String,
}

/// The names of the files in the command that builds the C.
#[derive(Clone, Default)]
pub struct BuildNames {
    pub source: String,
    pub output: String,
}

pub struct Batcher<'a> {
    pub jobs: &'a Jobs,
    pub options: Options,
    /// Whether the texts are IR, and not C.
    pub is_ir: bool,
    /// Whether the functions are all of the file's.
    pub is_whole: bool,
    pub unit: c::Unit,
    /// With these, the C of an executable or a library starts with the command that builds it.
    pub build: Option<BuildNames>,
}

enum Body {
    Ir(String),
    C(Box<Draft>),
}

impl Batcher<'_> {
    pub fn run<'a>(
        &mut self,
        routines: &[Routine<'a>],
        mut consume: impl FnMut(Batch<'a>) -> Result<()> + Send,
    ) -> Result<()> {
        self.jobs.start_pool()?;
        let (jobs, options, is_ir) = (self.jobs, &self.options.clone(), self.is_ir);
        let routines: Vec<_> = routines.iter().copied().filter(|routine| self.prints(routine)).collect();
        let mut flush = |functions: Vec<(Routine<'a>, _)>, bodies: Vec<Body>, is_last| {
            let Some(unit) = functions.last().map(|(routine, _)| routine.unit()) else { return Ok(()) };
            consume(Batch { functions, ..self.translate(unit, bodies, is_last) })
        };
        let (mut functions, mut bodies, mut statements) = (Vec::<(Routine, _)>::new(), Vec::new(), 0);
        jobs.for_each(
            &routines,
            |routine| simplify(*routine, options, is_ir),
            |routine, outcome| {
                let is_full = statements > BATCH_STATEMENTS && !routine.unit().binary().is_object();
                let is_last = functions.last().is_some_and(|(last, _)| !std::ptr::eq(last.unit(), routine.unit()));
                if is_full || is_last {
                    statements = 0;
                    flush(std::mem::take(&mut functions), std::mem::take(&mut bodies), is_last)?;
                }
                let summary = outcome.flatten().map(|(body, summary)| {
                    statements += summary.statements;
                    bodies.push(body);
                    Summary { index: bodies.len() - 1, ..summary }
                });
                functions.push((*routine, summary));
                Ok(())
            },
        )?;
        flush(functions, bodies, true)
    }

    /// The compiler links its start-up code in again.
    fn prints(&self, routine: &Routine) -> bool {
        self.is_ir || !self.is_whole || !routine.is_startup()
    }

    /// The batch for a unit that has data, and no function to print.
    pub fn without_functions<'a>(&mut self, unit: &'a Unit<'a>) -> Option<Batch<'a>> {
        let is_wanted = self.is_whole && !self.is_ir && !unit.functions().any(|routine| self.prints(&routine));
        is_wanted.then(|| self.translate(unit, Vec::new(), true))
    }

    fn translate<'a>(&mut self, unit: &'a Unit<'a>, bodies: Vec<Body>, is_last: bool) -> Batch<'a> {
        let (mut drafts, mut text, mut data) = (Vec::new(), Translation::default(), String::new());
        bodies.into_iter().for_each(|body| match body {
            Body::Ir(ir) => text.definitions.push(ir),
            Body::C(draft) => drafts.push(*draft),
        });
        if !self.is_ir {
            let source = if self.is_whole { Source::Program(unit) } else { Source::Part(unit.binary()) };
            text = self.unit.translate(drafts, source);
            let build = self.build.take().filter(|_| self.is_whole);
            text.declarations.insert_str(
                0,
                &build.and_then(|it| c::build_comment(unit, &it.source, &it.output)).unwrap_or_default(),
            );
        }
        if !self.is_ir && is_last {
            let last = self.unit.finish(unit);
            data = last.to_string();
            text.undefined.extend(last.undefined);
            text.guesses.extend(last.guesses);
        }
        Batch { functions: Vec::new(), text, data }
    }

    /// All the batches at once, with what a checker needs.
    pub fn for_checking<'a>(&mut self, routines: &[Routine<'a>]) -> Result<Vec<Batch<'a>>> {
        self.unit = std::mem::take(&mut self.unit).with_hints();
        let mut batches = Vec::new();
        self.run(routines, |batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(batches)
    }
}

fn simplify(routine: Routine, options: &Options, is_ir: bool) -> Result<(Body, Summary), String> {
    let mut lifted = routine.lift().map_err(|error| error.to_string())?;
    let report = passes::optimize(&mut lifted.function, options);
    if let Some(looping) = crate::rules::looping_note(&report.looping_rules) {
        crate::output::note(format_args!("{}: {looping}", crate::output::title(&routine)));
    }
    let summary = Summary {
        index: 0,
        statements: lifted.function.statement_count(),
        divisions: report.divisions.len(),
        has_unmodelled: !lifted.findings.unmodelled.is_empty(),
        has_handlers: lifted.findings.has_handlers,
        guesses: lifted.function.guesses.iter().map(ToString::to_string).collect(),
    };
    Ok((
        if is_ir { Body::Ir(lifted.function.to_string()) } else { Body::C(Box::new(Draft::new(lifted.function))) },
        summary,
    ))
}
