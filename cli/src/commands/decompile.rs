//! `minidec decompile`.

use std::io::Write;

use anyhow::Result;
use minidec::Routine;
use minidec::c::{self, Unit};
use minidec::passes::Options;
use minidec_verify::emulator::{Checker, Settings};
use serde_json::json;

use crate::Status;
use crate::batches::{Batch, Batcher, Summary};
use crate::input::Input;
use crate::output::{Output, counted, note, printable, record, title};
use crate::parallel::Jobs;
use crate::rules::UserRules;
use crate::verdicts::{self, Examiner, Finding};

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
    /// Run each function against its machine code and prove it, and put the verdicts in comments above it
    #[arg(long)]
    check: bool,
    /// Say above each function by which handle a prototypes file can name and type each of its locals
    #[arg(long)]
    handles: bool,
    /// Leave divisions by a constant as the multiplications and shifts that compute them
    #[arg(long)]
    no_division_idioms: bool,
    #[command(flatten)]
    rules: UserRules,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

/// Prints batches in order, and counts what is to be said at the end.
struct Printer<'a> {
    command: &'a Decompile,
    out: &'a mut (dyn Write + Send),
    is_first: bool,
    totals: &'a mut Totals,
}

#[derive(Default)]
struct Totals {
    status: Status,
    incomplete: usize,
    catching: usize,
    guessed: usize,
}

impl Decompile {
    pub fn run(&self) -> Result<Status> {
        self.rules.with_options(|options| self.run_with(options))
    }

    fn run_with(&self, options: Options) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let routines = self.input.select(&program)?;
        let options = Options { recognize_division: !self.no_division_idioms, ..options };
        let (jobs, is_whole, mut totals) = (&self.jobs, self.input.functions.is_empty(), Totals::default());
        let unit = if self.handles { Unit::default().with_handles() } else { Unit::default() };
        let build = Some(self.input.build_names(self.output.file()));
        let mut batcher = Batcher { jobs, options: options.clone(), is_ir: self.ir, is_whole, unit, build };
        let print = |out: &mut (dyn Write + Send)| {
            let mut printer = Printer { command: self, out, is_first: true, totals: &mut totals };
            if self.check {
                let checker = &Checker::new(&program, Settings { options: options.clone(), ..Settings::default() });
                let mut examiner =
                    Examiner { jobs, checker, options, each_pass: false, proves: true, file: Default::default() };
                for batch in batcher.for_checking(&routines)? {
                    let mut findings = Vec::new();
                    examiner.batch(&batch, |_, finding| {
                        findings.push(finding);
                        Ok(())
                    })?;
                    printer.batch(&batch, &findings)?;
                }
            } else {
                batcher.run(&routines, |batch| printer.batch(&batch, &[]))?;
            }
            // An object without code still has data.
            let mut only_data = program.units().iter().filter_map(|unit| batcher.without_functions(unit));
            only_data.try_for_each(|batch| printer.batch(&batch, &[]))
        };
        if self.check { self.output.write_verdicts(print) } else { self.output.write(print) }?;
        let Totals { status, incomplete, catching, guessed } = totals;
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
}

impl Totals {
    fn add(&mut self, summary: &Summary, finding: Option<&Finding>) {
        self.incomplete += usize::from(summary.has_unmodelled);
        self.catching += usize::from(summary.has_handlers);
        self.guessed += usize::from(!summary.guesses.is_empty());
        let Some(Finding { report, proof, .. }) = finding else { return };
        // A proof that is only undecided takes nothing from runs that agree.
        let refuted = proof.iter().map(|proof| proof.status()).filter(|&status| status == Status::Refuted);
        self.status = refuted.chain([verdicts::status(report.verdict)]).fold(self.status, Status::max);
    }
}

impl Printer<'_> {
    /// `findings` has one for each function, or none.
    fn batch(&mut self, Batch { functions, text, data }: &Batch, findings: &[Finding]) -> Result<()> {
        let refused: Vec<_> =
            functions.iter().filter_map(|(routine, summary)| Some((routine, summary.as_ref().err()?))).collect();
        refused.iter().for_each(|(routine, error)| note(format_args!("{}: not decompiled: {error}", title(routine))));
        let is_refused = |name: &str| {
            refused.iter().any(|(routine, _)| {
                let symbols = routine.unit().binary().symbols_at(routine.address());
                routine.name() == name || symbols.iter().any(|symbol| symbol.name == name)
            })
        };
        for name in text.undefined.iter().filter(|name| !is_refused(name)) {
            let is_object = functions.first().is_some_and(|(routine, _)| routine.unit().binary().is_object());
            let what = if is_object { "object" } else { "file" };
            note(format_args!("the C does not define `{}`, so it cannot replace the {what}", name.escape_debug()));
        }
        text.guesses.iter().for_each(|guess| note(format_args!("guessed: {guess}")));
        if !refused.is_empty() || !text.undefined.is_empty() {
            self.totals.status = self.totals.status.max(Status::Undecided);
        }
        let mut declarations = &text.declarations[..];
        if !self.command.output.json {
            self.paragraph(std::mem::take(&mut declarations))?;
        }
        let last = functions.iter().rposition(|(_, summary)| summary.is_ok());
        for (at, (routine, summary)) in functions.iter().enumerate() {
            match summary {
                Ok(summary) => {
                    self.totals.add(summary, findings.get(at));
                    let definition = &text.definitions[summary.index];
                    let closing = if Some(at) == last { [&text.closing[..], data].concat() } else { String::new() };
                    let around = [("declarations", std::mem::take(&mut declarations)), ("closing", &closing)];
                    self.function(routine, summary, findings.get(at), definition, around)?;
                }
                Err(error) => self.refusal(routine, error)?,
            }
        }
        let is_text = !self.command.output.json;
        [&text.closing, data].into_iter().filter(|_| is_text).try_for_each(|text| self.paragraph(text))
    }

    fn function(
        &mut self,
        routine: &Routine,
        summary: &Summary,
        finding: Option<&Finding>,
        text: &str,
        around: [(&str, &str); 2],
    ) -> Result<()> {
        if !self.command.output.json {
            let Some(Finding { report, proof, .. }) = finding else { return self.paragraph(text) };
            let mut comments = self.comment(&format!("{}: {}", report.verdict, verdicts::describe(report))) + "\n";
            for (label, detail) in proof.iter().flat_map(|proof| proof.lines()) {
                comments.extend([&self.comment(&format!("{label}: {}", printable(&detail))), "\n"]);
            }
            return self.paragraph(&(comments + text));
        }
        let mut keys = json!({ "text": text, "statements": summary.statements, "divisions": summary.divisions });
        if let Some(Finding { report, proof, .. }) = finding {
            (keys["verdict"], keys["reason"]) = (report.verdict.to_string().into(), verdicts::describe(report).into());
            proof.iter().for_each(|proof| {
                (keys["proved"], keys["proof"]) = ((proof.status() == Status::Holds).into(), proof.as_json())
            });
        }
        keys["guesses"] = summary.guesses.clone().into();
        around.into_iter().filter(|(_, text)| !text.is_empty()).for_each(|(key, text)| keys[key] = text.into());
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
