//! `minidec decompile`.

use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use minidec::passes::Options;
use minidec::{Program, c};
use minidec_verify::emulator::{Checker, Settings};
use serde_json::json;

use crate::Status;
use crate::batches::{Batch, Batcher, Detail, Paragraph, Summary};
use crate::browse::Browser;
use crate::destination::{self, ClosedPipe, plain_stem};
use crate::folder::Folder;
use crate::input::{BuildNames, Input};
use crate::lines::Lines;
use crate::output::{Output, counted, note, record, title};
use crate::parallel::Jobs;
use crate::rules::UserRules;
use crate::verdicts::{self, Examiner, Finding};

/// Print a file as C
#[derive(clap::Args)]
#[command(
    mut_arg("out", |arg| arg.help("Write the C to this file, whole or not at all; with DIR/, a header, the code and the data apart")),
    after_help = "Examples:
  minidec decompile samples/samples-x86_64-O1.o --check
  minidec decompile samples/samples-x86_64-O1.o --function tenths_and_fifths --ir
  minidec decompile /usr/bin/gzip --out gzip/
  minidec decompile /usr/bin/gzip --html gzip.html
  echo 8d 04 37 c3 | minidec decompile -"
)]
pub struct Decompile {
    #[command(flatten)]
    input: Input,
    /// Print the simplified IR instead
    #[arg(long)]
    ir: bool,
    /// Run each function against its machine code and prove it, and put the verdicts in comments above it
    #[arg(long)]
    check: bool,
    /// Say after each line which instructions it comes from
    #[arg(long, conflicts_with = "ir")]
    addresses: bool,
    /// Write one self-contained page instead, to search and browse the file in
    #[arg(long, value_name = "OUT", conflicts_with_all = ["json", "out", "ir", "addresses"])]
    html: Option<PathBuf>,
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

/// What is to be said at the end.
#[derive(Default)]
struct Totals {
    status: Status,
    incomplete: usize,
    catching: usize,
    guessed: usize,
}

impl Decompile {
    pub fn run(&self) -> Result<Status> {
        self.rules.with_options(|options| {
            let loaded = self.input.load()?;
            let program = self.input.open(&loaded)?;
            self.write(&program, Options { recognize_division: !self.no_division_idioms, ..options })
                .map(Totals::conclude)
        })
    }

    fn write<'a>(&self, program: &'a Program<'a>, options: Options) -> Result<Totals> {
        let build = self.input.build_names(self.output.file());
        if let Some(path) = &self.html {
            return destination::write(path, ClosedPipe::Stops, |out| {
                let mut browser = Browser::new(program);
                let totals = self.each_batch(program, options, build, |batch, findings| {
                    browser.batch(batch, findings);
                    Ok(())
                })?;
                out.write_all(browser.html(&self.input.name()).as_bytes())?;
                Ok(totals)
            });
        }
        if let Some(path) = self.output.folder() {
            ensure!(!self.ir && !self.output.json, "a folder takes only C, so --ir and --json need a file");
            let stem = plain_stem(&self.input.name());
            let build = BuildNames { source: format!("{stem}.c"), output: self.input.rebuilt_name(path) };
            let mut folder = Folder::new(stem);
            let totals = self.each_batch(program, options, build, |batch, findings| {
                let functions = batch.paragraphs().filter(|paragraph| matches!(paragraph, Paragraph::Function(..)));
                folder.batch(
                    batch,
                    &functions.map(|it| self.text(batch, &it, findings).into_owned() + "\n\n").collect::<String>(),
                );
                Ok(())
            })?;
            return folder.write(path).map(|()| totals);
        }
        let print = |out: &mut (dyn Write + Send)| {
            let mut separator = "";
            self.each_batch(program, options, build, |batch, findings| match self.output.json {
                true => self.print_json(batch, findings, out),
                false => batch.paragraphs().try_for_each(|paragraph| {
                    let text = self.text(batch, &paragraph, findings);
                    Ok(writeln!(out, "{}{}", std::mem::replace(&mut separator, "\n"), self.output.code(&text))?)
                }),
            })
        };
        if self.check { self.output.write_verdicts(print) } else { self.output.write(print) }
    }

    /// Hands on each batch, with a finding for each function if they are checked.
    fn each_batch<'a>(
        &self,
        program: &'a Program<'a>,
        options: Options,
        build: BuildNames,
        mut consume: impl FnMut(&Batch<'a>, &[Finding]) -> Result<()> + Send,
    ) -> Result<Totals> {
        let (routines, mut totals) = (self.input.select(program)?, Totals::default());
        let detail = match () {
            () if self.ir => Detail::Ir,
            () if self.html.is_some() => Detail::Listing,
            () if self.addresses => Detail::Instructions,
            () => Detail::Plain,
        };
        let mut batcher = Batcher::new(&self.jobs, options.clone(), &self.input, program, detail);
        (batcher.build, batcher.has_handles) = (Some(build), self.handles);
        batcher.separates_members = self.output.folder().is_some();
        batcher.streams_data = !(batcher.separates_members || self.output.json || self.html.is_some() || self.check);
        let mut consume = |batch: &Batch<'a>, findings: &[Finding]| {
            totals.add(batch, findings);
            consume(batch, findings)
        };
        if self.check {
            let checker = &Checker::new(program, Settings { options: options.clone(), ..Settings::default() });
            let mut examiner = Examiner {
                jobs: &self.jobs,
                checker,
                options,
                each_pass: false,
                proves: true,
                file: Default::default(),
            };
            for batch in batcher.for_checking(&routines)? {
                let mut findings = Vec::new();
                examiner.batch(&batch, |_, finding| {
                    findings.push(finding);
                    Ok(())
                })?;
                consume(&batch, &findings)?;
                if batcher.separates_members && batch.is_last {
                    examiner.file = Default::default();
                }
            }
        } else {
            batcher.run(&routines, |batch| consume(&batch, &[]))?;
        }
        // An object without code still has data.
        program.units().iter().try_for_each(|unit| batcher.without_functions(unit, |batch| consume(&batch, &[])))?;
        Ok(totals)
    }

    /// A paragraph as it is printed, with the verdicts and the addresses that were asked for.
    fn text<'p>(&self, batch: &Batch, paragraph: &'p Paragraph, findings: &[Finding]) -> Cow<'p, str> {
        let summary = |at: usize| Some((at, batch.functions[at].1.as_ref().ok()?));
        let function = if let Paragraph::Function(at, _) = *paragraph { summary(at) } else { None };
        let Some((at, summary)) = function else { return paragraph.text().into() };
        let comment = |(label, detail)| match format!("{label}: {detail}") {
            words if self.ir => format!("// {words}\n"),
            words => c::comment(&words) + "\n",
        };
        let comments: String = findings.get(at).into_iter().flat_map(Finding::lines).map(comment).collect();
        match self.addresses {
            true => (comments + Lines::new(&batch.text, summary).annotated().trim_end()).into(),
            false => Cow::from(comments) + paragraph.text(),
        }
    }

    fn print_json(&self, batch: &Batch, findings: &[Finding], out: &mut dyn Write) -> Result<()> {
        let Batch { functions, text, heading, data, .. } = batch;
        let is_printed = |(_, summary): &(_, Result<Summary, _>)| summary.is_ok();
        let (first, last) = (functions.iter().position(is_printed), functions.iter().rposition(is_printed));
        for (at, (routine, summary)) in functions.iter().enumerate() {
            let summary = match summary {
                Ok(summary) => summary,
                Err(error) => {
                    let keys = json!({ "text": "", "statements": 0, "divisions": 0, "error": error });
                    writeln!(out, "{}", record(routine, keys))?;
                    continue;
                }
            };
            let Summary { index, statements, divisions, guesses, .. } = summary;
            let mut keys =
                json!({ "text": text.definitions[*index], "statements": statements, "divisions": divisions });
            if let Some(Finding { report, proof, .. }) = findings.get(at) {
                (keys["verdict"], keys["reason"]) =
                    (report.verdict.to_string().into(), verdicts::describe(report).into());
                proof.iter().for_each(|proof| {
                    (keys["proved"], keys["proof"]) = ((proof.status() == Status::Holds).into(), proof.as_json())
                });
            }
            keys["guesses"] = guesses.clone().into();
            if self.addresses {
                let lines = Lines::new(text, summary).instructions().into_iter();
                keys["addresses"] = lines.map(|(line, own)| json!({ "line": line + 1, "instructions": own })).collect();
            }
            let around =
                [("declarations", first, [heading, &text.declarations]), ("closing", last, [&text.closing, data])];
            for (key, _, [one, other]) in around.into_iter().filter(|it| it.1 == Some(at)) {
                if !one.is_empty() || !other.is_empty() {
                    keys[key] = format!("{one}{other}").into();
                }
            }
            writeln!(out, "{}", record(routine, keys))?;
        }
        Ok(())
    }
}

impl Totals {
    /// Also says what the batch lacks. `findings` has one for each function, or none.
    fn add(&mut self, Batch { functions, text, .. }: &Batch, findings: &[Finding]) {
        let refused: Vec<_> =
            functions.iter().filter_map(|(routine, summary)| Some((routine, summary.as_ref().err()?))).collect();
        refused.iter().for_each(|(routine, error)| note(format_args!("{}: not decompiled: {error}", title(routine))));
        let is_refused = |name: &str| {
            refused.iter().any(|(routine, _)| {
                let symbols = routine.unit().binary().symbols_at(routine.address());
                routine.name() == name || symbols.iter().any(|symbol| symbol.name == name)
            })
        };
        let is_object = functions.first().is_some_and(|(routine, _)| routine.unit().binary().is_object());
        for name in text.undefined.iter().filter(|name| !is_refused(name)) {
            let what = if is_object { "object" } else { "file" };
            note(format_args!("the C does not define `{}`, so it cannot replace the {what}", name.escape_debug()));
        }
        text.guesses.iter().for_each(|guess| note(format_args!("guessed: {guess}")));
        if !refused.is_empty() || !text.undefined.is_empty() {
            self.status = self.status.max(Status::Undecided);
        }
        for (at, summary) in functions.iter().enumerate().filter_map(|(at, it)| Some((at, it.1.as_ref().ok()?))) {
            self.incomplete += usize::from(summary.has_unmodelled);
            self.catching += usize::from(summary.has_handlers);
            self.guessed += usize::from(!summary.guesses.is_empty());
            let Some(Finding { report, proof, .. }) = findings.get(at) else { continue };
            // A proof that is only undecided takes nothing from runs that agree.
            let refuted = proof.iter().map(|proof| proof.status()).filter(|&status| status == Status::Refuted);
            self.status = refuted.chain([verdicts::status(report.verdict)]).fold(self.status, Status::max);
        }
    }

    fn conclude(self) -> Status {
        let Totals { status, incomplete, catching, guessed } = self;
        if guessed > 0 {
            note(format_args!("guesses are marked in {}", counted(guessed, "function")));
        }
        if incomplete > 0 {
            note(format_args!("operations that are not modelled are in {}", counted(incomplete, "function")));
        }
        if catching > 0 {
            note(format_args!("exception handlers, which C cannot run, are in {}", counted(catching, "function")));
        }
        if incomplete + catching == 0 { status } else { status.max(Status::Undecided) }
    }
}
