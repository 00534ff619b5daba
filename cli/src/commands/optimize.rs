//! `minidec optimize`.

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use minidec::ir::{Callee, Stmt, StmtKind};
use minidec::passes::{self, OptimizeReport, Options, Pass};
use serde_json::{Map, json};

use crate::Status;
use crate::input::Input;
use crate::output::{Output, note};
use crate::parallel::Jobs;
use crate::rules::{UserRules, looping_note};
use crate::subjects::Subject;

/// Run passes on an IR file, or on the functions of a binary, and print the IR
#[derive(clap::Args)]
#[command(
    mut_arg("file", |file| file.help("An IR file or a binary; `-` for standard input")),
    after_help = "Examples:
  minidec optimize samples/redundancy.ir --passes gcse,propagate_copies,remove_dead_code
  minidec optimize samples/samples-x86_64-O0.o --stats"
)]
pub struct Optimize {
    #[command(flatten)]
    input: Input,
    /// Run these passes once each, in order [default: the standard ones, until nothing changes]
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', value_parser = pass_parser())]
    passes: Vec<&'static Pass>,
    /// Print each function's statements before and after, and what each pass did, in place of its IR
    #[arg(long)]
    stats: bool,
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

fn pass_parser() -> impl TypedValueParser<Value = &'static Pass> {
    let names = PossibleValuesParser::new(Pass::all().map(|pass| PossibleValue::new(pass.name).help(pass.summary)));
    names.try_map(|name| Pass::named(&name).ok_or("no such pass"))
}

impl Optimize {
    pub fn run(&self) -> Result<Status> {
        self.rules.with_options(|options| self.run_with(options))
    }

    fn run_with(&self, options: Options) -> Result<Status> {
        let options = Options { recognize_division: !self.no_division_idioms, ..options };
        let (mut status, mut is_first) = (Status::Holds, true);
        self.input.with_subjects(|subjects| {
            self.output.write(|out| {
                self.jobs.for_each(
                    subjects,
                    |subject| self.optimize(subject, &options),
                    |subject, outcome| {
                        match outcome.flatten() {
                            Ok((text, shortfall)) => {
                                let is_listing = !self.stats && !self.output.json;
                                let separator = if !std::mem::take(&mut is_first) && is_listing { "\n" } else { "" };
                                writeln!(out, "{separator}{}", self.output.code(text.trim_end()))?;
                                if let Some(shortfall) = shortfall {
                                    note(format_args!("{}: {shortfall}", subject.title()));
                                    status = Status::Undecided;
                                }
                            }
                            Err(error) => {
                                note(format_args!("{}: not optimized: {error}", subject.title()));
                                status = Status::Undecided;
                            }
                        }
                        Ok(())
                    },
                )
            })
        })?;
        Ok(status)
    }

    /// What to print, and why it is not all that was asked for, if it is not.
    fn optimize(&self, subject: &Subject<'_>, options: &Options) -> Result<(String, Option<String>), String> {
        let mut function = subject.function()?;
        let before = function.statement_count();
        let report = match &self.passes[..] {
            [] => passes::optimize(&mut function, options),
            chosen => passes::run_passes(&mut function, chosen, options, None),
        };
        let after = function.statement_count();
        let text = if self.output.json {
            let changes: Map<_, _> =
                report.changes.iter().map(|&(pass, count)| (pass.to_owned(), count.into())).collect();
            subject.record(json!({
                "text": function.to_string(),
                "statements_before": before,
                "statements_after": after,
                "redundant": report.redundant,
                "divisions": report.divisions.len(),
                "rounds": report.rounds,
                "changes": changes,
            }))
        } else if self.stats {
            format!("{}: {before} -> {after} statements, {}", subject.title(), describe(&report))
        } else {
            function.to_string()
        };
        let is_opaque =
            |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Call(call) if matches!(call.callee, Callee::Opaque(_)));
        let shortfall = if function.blocks.iter().flat_map(|block| &block.stmts).any(is_opaque) {
            Some("some operations are not modelled".into())
        } else {
            let unsettled = (!report.converged && self.passes.is_empty()).then(|| "the passes did not settle".into());
            looping_note(&report.looping_rules).or(unsettled)
        };
        Ok((text, shortfall))
    }
}

fn describe(report: &OptimizeReport) -> String {
    let changes: String = report.changes.iter().map(|(pass, count)| format!("\n  {pass:<22}{count:>6}")).collect();
    format!("redundant {}, divisions {}, rounds {}{changes}", report.redundant, report.divisions.len(), report.rounds)
}
