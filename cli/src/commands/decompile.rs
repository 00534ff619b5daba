//! `minidec decompile`.

use anyhow::Result;
use minidec::Routine;
use minidec::passes::{self, Options};
use minidec::x86::LiftError;
use serde_json::json;

use crate::Status;
use crate::input::Input;
use crate::output::{Output, note, record, title};
use crate::parallel::Jobs;

/// Print the functions of a file, simplified
#[derive(clap::Args)]
#[command(after_help = "Example:\n  minidec decompile samples/samples-x86_64-O1.o --function tenths_and_fifths --ir")]
pub struct Decompile {
    #[command(flatten)]
    input: Input,
    /// Print the simplified IR
    #[arg(long, required = true)]
    ir: bool,
    /// Leave divisions by a constant as the multiplications and shifts that compute them
    #[arg(long)]
    no_division_idioms: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

struct Printed {
    text: String,
    has_unmodelled: bool,
}

impl Decompile {
    pub fn run(&self) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let routines = self.input.select(&program)?;
        let (mut failed, mut incomplete, mut separator) = (0, 0, "");
        self.output.write(|out| {
            self.jobs.for_each(
                &routines,
                |routine| self.print(routine),
                |routine, printed| {
                    match printed.and_then(|printed| printed.map_err(|error| error.to_string())) {
                        Ok(printed) => {
                            incomplete += usize::from(printed.has_unmodelled);
                            writeln!(out, "{separator}{}", printed.text.trim_end())?;
                            separator = if self.output.json { "" } else { "\n" };
                        }
                        Err(error) => {
                            failed += 1;
                            note(format_args!("{}: not decompiled: {error}", title(routine)));
                        }
                    }
                    Ok(())
                },
            )
        })?;
        if incomplete > 0 {
            note(format_args!("{incomplete} of {} functions have operations that are not modelled", routines.len()));
        }
        Ok(if failed + incomplete == 0 { Status::Holds } else { Status::Undecided })
    }

    fn print(&self, routine: &Routine) -> Result<Printed, LiftError> {
        let mut lifted = routine.lift()?;
        let options = Options { recognize_division: !self.no_division_idioms, ..Options::default() };
        let report = passes::optimize(&mut lifted.function, &options);
        let mut text = lifted.function.to_string();
        if self.output.json {
            let statements = lifted.function.statement_count();
            text =
                record(routine, json!({ "text": text, "statements": statements, "divisions": report.divisions.len() }));
        }
        Ok(Printed { text, has_unmodelled: !lifted.findings.unmodelled.is_empty() })
    }
}
