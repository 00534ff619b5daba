//! Expressions from the command line, or from the lines of standard input.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use minidec::ir::{ExprId, Formulas, ParseError, Width};

use crate::Status;
use crate::output::{Output, counted, json_line, note, printable};
use crate::parallel::Jobs;
use crate::rules::UserRules;

/// What `simplify` and `prove equal` share.
#[derive(clap::Args)]
pub struct FormulaOptions {
    /// The width of the variables: 8, 16, 32, 64 or 128
    #[arg(long, value_name = "N", default_value = "32", value_parser = width)]
    bits: Width,
    #[command(flatten)]
    pub rules: UserRules,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

fn width(text: &str) -> Result<Width, String> {
    let width = text.parse().ok().and_then(Width::from_bits).filter(|&width| width != Width::W1);
    width.ok_or_else(|| "not 8, 16, 32, 64 or 128".into())
}

/// What is printed for one question.
pub struct Answer {
    pub status: Status,
    pub text: String,
    pub keys: serde_json::Value,
}

/// Reads an expression that starts after `before` characters of its line.
pub fn parse(formulas: &mut Formulas, text: &str, before: usize) -> Result<ExprId, String> {
    formulas.parse(text).map_err(|ParseError { line, column, problem }| {
        let hint = if problem.starts_with("this number needs") { "; --bits sets the variables' width" } else { "" };
        let line = if line > 1 { format!("line {line}, ") } else { String::new() };
        format!("{line}column {}: {problem}{hint}", before + column)
    })
}

impl FormulaOptions {
    pub fn formulas(&self) -> Formulas {
        Formulas::new(self.bits)
    }

    fn print(&self, out: &mut dyn std::io::Write, Answer { status, text, keys }: Answer) -> Result<Status> {
        let bits = serde_json::json!({ "bits": self.bits.bits() });
        writeln!(out, "{}", if self.output.json { json_line(keys, bits) } else { text })?;
        Ok(status)
    }

    /// Answers the question on the command line.
    pub fn answer(&self, answer: impl Fn() -> Result<Answer, String> + Sync) -> Result<Status> {
        let mut status = Status::Holds;
        self.output.write_verdicts(|out| {
            self.jobs.for_each(
                &[()],
                |()| answer(),
                |(), outcome| {
                    status = self.print(out, outcome.flatten().map_err(|problem| anyhow!(problem))?)?;
                    Ok(())
                },
            )
        })?;
        Ok(status)
    }

    /// Answers each line of standard input but for blank ones and comments. A bad line costs only its own answer.
    pub fn answer_lines(&self, answer: impl Fn(&str) -> Result<Answer, String> + Sync) -> Result<Status> {
        let bytes = crate::input::read(Path::new("-"))?;
        let text = std::str::from_utf8(&bytes).context("standard input is not UTF-8")?.trim_start_matches('\u{feff}');
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or(line).trim_end()).zip(1usize..);
        let lines: Vec<_> =
            lines.filter(|(line, _)| !line.is_empty() && !line.trim_start().starts_with("//")).collect();
        ensure!(!lines.is_empty(), "standard input has no expression");
        let (mut status, mut bad) = (Status::Holds, 0);
        self.output.write_verdicts(|out| {
            self.jobs.for_each(
                &lines,
                |(line, _)| answer(line),
                |&(_, number), outcome| {
                    let answer = outcome.flatten().unwrap_or_else(|problem| {
                        let problem = format!("line {number}, {}", printable(&problem));
                        note(format_args!("error: standard input: {problem}"));
                        bad += 1;
                        let text = format!("{:<10}{problem}", "error");
                        Answer { status: Status::Holds, text, keys: serde_json::json!({ "error": problem }) }
                    });
                    status = status.max(self.print(out, answer)?);
                    Ok(())
                },
            )
        })?;
        ensure!(bad == 0, "{} of {} could not be read", bad, counted(lines.len(), "line"));
        Ok(status)
    }
}
