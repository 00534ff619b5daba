//! `minidec explain`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use minidec::passes::Options;

use crate::Status;
use crate::destination::{self, ClosedPipe};
use crate::explain::{Story, page, terminal};
use crate::input::Input;
use crate::output::{Output, note, record, title};
use crate::rules::UserRules;

/// Show a function going from instructions to C, one pass at a time
#[derive(clap::Args)]
#[command(
    mut_arg("functions", |arg| arg.help("The function's name or 0xADDRESS; needed unless the file has only one")),
    after_help = "Examples:
  minidec explain samples/samples-x86_64-O1.o --function tenths_and_fifths
  minidec explain samples/samples-x86_64-O1.o --function fold --html fold.html"
)]
pub struct Explain {
    #[command(flatten)]
    input: Input,
    /// Write one self-contained page instead, with the stages side by side and the control-flow graph
    #[arg(long, value_name = "OUT", conflicts_with_all = ["json", "out"])]
    html: Option<PathBuf>,
    /// Leave divisions by a constant as the multiplications and shifts that compute them
    #[arg(long)]
    no_division_idioms: bool,
    #[command(flatten)]
    rules: UserRules,
    #[command(flatten)]
    output: Output,
}

impl Explain {
    pub fn run(&self) -> Result<Status> {
        self.rules.with_options(|options| self.run_with(options))
    }

    fn run_with(&self, options: Options) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let routine = match &self.input.select(&program)?[..] {
            [only] => *only,
            [] => bail!("the file has no function"),
            several => {
                let names: Vec<_> = several
                    .iter()
                    .take(4)
                    .map(|routine| format!("{} at {:#x}", title(routine), routine.address()))
                    .collect();
                let more = if several.len() > names.len() { ", ..." } else { "" };
                bail!("choose one of {} functions with --function: {}{more}", several.len(), names.join(", "))
            }
        };
        let options = Options { recognize_division: !self.no_division_idioms, ..options };
        let story = match Story::new(&program, &routine, &options) {
            Ok(story) => story,
            Err(error) => {
                note(format_args!("{}: not decompiled: {error}", title(&routine)));
                return Ok(Status::Undecided);
            }
        };
        match &self.html {
            Some(path) => {
                destination::write(path, ClosedPipe::Stops, |out| Ok(out.write_all(page::html(&story).as_bytes())?))?
            }
            None if self.output.json => self.output.write(|out| {
                story.stages.iter().try_for_each(|stage| Ok(writeln!(out, "{}", record(&routine, stage.as_json()))?))
            })?,
            None => self
                .output
                .write(|out| Ok(out.write_all(terminal::text(&story, self.output.has_colour()).as_bytes())?))?,
        }
        Ok(story.status)
    }
}
