//! `minidec list`.

use anyhow::Result;
use serde_json::json;

use crate::Status;
use crate::input::Input;
use crate::output::{Output, record, title};

/// List the functions of a file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  minidec list /usr/bin/ls")]
pub struct List {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
}

impl List {
    pub fn run(&self) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let routines = self.input.select(&program)?;
        let digits = routines.iter().map(|routine| routine.address().max(1).ilog(16) as usize + 1).max().unwrap_or(1);
        self.output.write(|out| {
            for routine in &routines {
                match self.output.json {
                    true => writeln!(out, "{}", record(routine, json!({ "size": routine.size() })))?,
                    false => {
                        writeln!(out, "0x{:0digits$x} {:>7}  {}", routine.address(), routine.size(), title(routine))?
                    }
                }
            }
            Ok(Status::Holds)
        })
    }
}
