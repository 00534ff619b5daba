//! `minidec decompile`.

use std::io::Write;

use anyhow::Result;
use minidec::Routine;
use minidec::c::{self, Draft, Source};
use minidec::passes::{self, Options};
use minidec::recover::LiftError;
use minidec_verify::emulator::{Checker, Emulator, Settings, Verdict};
use serde_json::json;

use super::check;
use crate::Status;
use crate::input::Input;
use crate::output::{Output, counted, note, record, title};
use crate::parallel::Jobs;

/// The C of a linked file is printed each time this many statements are ready, which bounds the memory that it takes.
/// Larger batches read no better, since unrelated types come to meet in them.
const BATCH_STATEMENTS: usize = 30_000;

/// Print the functions of a file as C
#[derive(clap::Args)]
#[command(after_help = "Examples:
  minidec decompile samples/samples-x86_64-O1.o --check
  minidec decompile samples/samples-x86_64-O1.o --function tenths_and_fifths --ir
  echo 8d 04 37 c3 | minidec decompile -")]
pub struct Decompile {
    #[command(flatten)]
    input: Input,
    /// Print the simplified IR instead
    #[arg(long)]
    ir: bool,
    /// Compare each function with its machine code, and put the verdict in a comment above it
    #[arg(long)]
    check: bool,
    /// Leave divisions by a constant as the multiplications and shifts that compute them
    #[arg(long)]
    no_division_idioms: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

enum Body {
    Ir(String),
    C(Box<Draft>),
}

/// What is said of a function beside its text.
struct Summary {
    statements: usize,
    divisions: usize,
    has_unmodelled: bool,
    has_handlers: bool,
    guesses: Vec<String>,
    /// What the check says, and why.
    verdict: Option<(Verdict, String)>,
}

/// Prints functions in order: IR at once, and C a batch at a time.
struct Printer<'a, 'data> {
    command: &'a Decompile,
    out: &'a mut (dyn Write + Send),
    unit: c::Unit,
    drafts: Vec<Draft>,
    /// The functions of the batch, each with its summary or with why it has no draft.
    waiting: Vec<(Routine<'data>, Result<Summary, String>)>,
    statements: usize,
    is_first: bool,
    /// Whether the C of an object leaves one of its own symbols undefined.
    has_undefined: bool,
}

impl Decompile {
    pub fn run(&self) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let routines = self.input.select(&program)?;
        self.jobs.start_pool()?;
        let checker = Checker::new(&program, Settings { options: self.options(), ..Settings::default() });
        let (mut status, mut incomplete, mut catching, mut guessed) = (Status::Holds, 0, 0, 0);
        let print = |out: &mut (dyn Write + Send)| {
            let (unit, drafts, waiting) = (c::Unit::default(), Vec::new(), Vec::new());
            let mut printer = Printer {
                command: self,
                out,
                unit,
                drafts,
                waiting,
                statements: 0,
                is_first: true,
                has_undefined: false,
            };
            self.jobs.for_each_with(
                &routines,
                || self.check.then(|| checker.emulator()),
                |emulator, routine| self.simplify(*routine, emulator.as_mut()),
                |routine, outcome| {
                    let outcome = outcome.and_then(|outcome| outcome.map_err(|error| error.to_string()));
                    match &outcome {
                        Ok((_, summary)) => {
                            incomplete += usize::from(summary.has_unmodelled);
                            catching += usize::from(summary.has_handlers);
                            guessed += usize::from(!summary.guesses.is_empty());
                            status = summary
                                .verdict
                                .iter()
                                .map(|verdict| check::status(verdict.0))
                                .fold(status, Status::max);
                        }
                        Err(error) => {
                            status = status.max(Status::Undecided);
                            note(format_args!("{}: not decompiled: {error}", title(routine)));
                        }
                    }
                    printer.add(*routine, outcome)
                },
            )?;
            printer.flush()?;
            // An object without code still has data.
            let only_data = program.units().iter().filter(|unit| unit.functions().next().is_none());
            only_data
                .filter(|_| self.is_whole() && !self.ir && !self.output.json)
                .try_for_each(|unit| printer.print(Source::Whole(unit.binary())))?;
            status = status.max(if printer.has_undefined { Status::Undecided } else { Status::Holds });
            Ok(())
        };
        if self.check { self.output.write_verdicts(print) } else { self.output.write(print) }?;
        if guessed > 0 {
            note(format_args!("guesses are marked in {}", counted(guessed, "function")));
        }
        if incomplete > 0 {
            note(format_args!("operations that are not modelled are in {}", counted(incomplete, "function")));
        }
        if catching > 0 {
            note(format_args!("exception handlers, which C cannot run, are in {}", counted(catching, "function")));
        }
        Ok(if incomplete + catching == 0 { status } else { status.max(Status::Undecided) })
    }

    fn is_whole(&self) -> bool {
        self.input.functions.is_empty()
    }

    fn options(&self) -> Options {
        Options { recognize_division: !self.no_division_idioms, ..Options::default() }
    }

    fn simplify<'a>(
        &self,
        routine: Routine<'a>,
        emulator: Option<&mut Emulator<'a>>,
    ) -> Result<(Body, Summary), LiftError> {
        let mut lifted = routine.lift()?;
        let report = passes::optimize(&mut lifted.function, &self.options());
        let summary = Summary {
            statements: lifted.function.statement_count(),
            divisions: report.divisions.len(),
            has_unmodelled: !lifted.findings.unmodelled.is_empty(),
            has_handlers: lifted.findings.has_handlers,
            guesses: lifted.function.guesses.iter().map(ToString::to_string).collect(),
            verdict: emulator
                .map(|emulator| emulator.check(routine))
                .map(|report| (report.verdict, check::describe(&report))),
        };
        let body = if self.ir {
            Body::Ir(lifted.function.to_string())
        } else {
            Body::C(Box::new(Draft::new(lifted.function)))
        };
        Ok((body, summary))
    }
}

impl<'data> Printer<'_, 'data> {
    fn add(&mut self, routine: Routine<'data>, outcome: Result<(Body, Summary), String>) -> Result<()> {
        let is_full = self.statements > BATCH_STATEMENTS && !routine.unit().binary().is_object();
        if is_full || self.waiting.last().is_some_and(|(last, _)| !std::ptr::eq(last.unit(), routine.unit())) {
            self.flush()?;
        }
        match outcome {
            Ok((Body::Ir(text), summary)) => self.function(&routine, &summary, &text, "")?,
            Ok((Body::C(draft), summary)) => {
                self.statements += summary.statements;
                self.drafts.push(*draft);
                self.waiting.push((routine, Ok(summary)));
            }
            Err(error) if self.command.ir => self.refusal(&routine, &error)?,
            Err(error) => self.waiting.push((routine, Err(error))),
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Some(binary) = self.waiting.last().map(|(routine, _)| routine.unit().binary()) else { return Ok(()) };
        self.print(if self.command.is_whole() { Source::Whole(binary) } else { Source::Part(binary) })
    }

    fn print(&mut self, source: Source) -> Result<()> {
        self.statements = 0;
        let translation = self.unit.translate(std::mem::take(&mut self.drafts), source);
        // A function that is not decompiled has had its own line.
        let is_refused = |name: &str| {
            self.waiting.iter().any(|(routine, outcome)| {
                outcome.is_err()
                    && routine
                        .unit()
                        .binary()
                        .symbols_at(routine.address())
                        .iter()
                        .map(|symbol| &*symbol.name)
                        .chain([&*routine.name()])
                        .any(|own| own == name)
            })
        };
        for name in translation.undefined.iter().filter(|name| !is_refused(name)) {
            note(format_args!("the C does not define `{}`, so it cannot replace the object", name.escape_debug()));
        }
        self.has_undefined |= !translation.undefined.is_empty();
        let mut declarations = &translation.declarations[..];
        if !self.command.output.json {
            self.paragraph(std::mem::take(&mut declarations))?;
        }
        let mut definitions = translation.definitions.iter();
        for (routine, outcome) in std::mem::take(&mut self.waiting) {
            match outcome {
                Ok(summary) => self.function(
                    &routine,
                    &summary,
                    definitions.next().map_or("", |text| text),
                    std::mem::take(&mut declarations),
                )?,
                Err(error) => self.refusal(&routine, &error)?,
            }
        }
        self.paragraph(if self.command.output.json { "" } else { &translation.closing })
    }

    fn function(&mut self, routine: &Routine, summary: &Summary, text: &str, declarations: &str) -> Result<()> {
        if !self.command.output.json {
            let Some((verdict, reason)) = &summary.verdict else { return self.paragraph(text) };
            let comment = self.comment(&format!("{verdict}: {reason}"));
            return self.paragraph(&format!("{comment}\n{text}"));
        }
        let mut keys = json!({ "text": text, "statements": summary.statements, "divisions": summary.divisions });
        if let Some((verdict, reason)) = &summary.verdict {
            (keys["verdict"], keys["reason"]) = (verdict.to_string().into(), reason[..].into());
        }
        keys["guesses"] = summary.guesses.clone().into();
        if !declarations.is_empty() {
            keys["declarations"] = declarations.into();
        }
        Ok(writeln!(self.out, "{}", record(routine, keys))?)
    }

    fn refusal(&mut self, routine: &Routine, error: &str) -> Result<()> {
        if self.command.output.json {
            let keys = json!({ "text": "", "statements": 0, "divisions": 0, "error": error });
            return Ok(writeln!(self.out, "{}", record(routine, keys))?);
        }
        self.paragraph(&self.comment(&format!("{} is not decompiled: {error}", title(routine))))
    }

    fn comment(&self, words: &str) -> String {
        if self.command.ir { format!("// {words}") } else { c::comment(words) }
    }

    fn paragraph(&mut self, text: &str) -> Result<()> {
        if !text.is_empty() {
            let separator = if std::mem::take(&mut self.is_first) { "" } else { "\n" };
            writeln!(self.out, "{separator}{}", self.command.output.code(text.trim_end()))?;
        }
        Ok(())
    }
}
