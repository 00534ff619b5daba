//! Measures round trips, and prints them as Markdown: `make figures`.
//!
//! A round trip decompiles a file, builds the C, and runs the same tasks with the original and with the result.

mod csmith;
mod report;
mod round_trip;
mod system;
mod tasks;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use rayon::prelude::*;

use crate::report::Row;
use crate::round_trip::{Rebuilder, Subject};

/// Decompile programs and libraries, build them again, and run them beside the originals
#[derive(Parser)]
#[command(
    name = "figures",
    bin_name = "cargo bench --bench figures --",
    after_help = "Exit status: 1 if something differs without a warning, 2 if nothing could be compared, and 3 if something \
                  differs whose C is marked as a guess."
)]
struct Arguments {
    /// `csmith`, `libraries`, `programs`, or the name of one library or program [default: all]
    parts: Vec<String>,
    /// Take one Csmith program for each compiler and level, and only a few small libraries and programs
    #[arg(long)]
    quick: bool,
    /// How many Csmith programs to make for each compiler and level [default: 10]
    #[arg(long, value_name = "N")]
    csmith: Option<usize>,
    /// The first Csmith seed
    #[arg(long, default_value_t = 1)]
    seed: usize,
    /// The minidec to measure [default: the one that this builds]
    #[arg(long, value_name = "FILE")]
    minidec: Option<PathBuf>,
    /// The level at which gcc builds the printed C
    #[arg(short = 'O', default_value = "2", value_parser = ["0", "1", "2", "3", "s"])]
    level: String,
    /// Keep each input's original, C and rebuilt file in this new folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// How many round trips to make at once [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<usize>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Arguments {
    fn subjects(&self) -> Result<Vec<Subject>> {
        let count = self.csmith.unwrap_or(if self.quick { 1 } else { 10 });
        let mut subjects = csmith::subjects(self.seed, count);
        subjects.extend(system::subjects());
        let is_in = |subject: &Subject, part: &String| subject.part == part || subject.name == *part;
        if let Some(part) = self.parts.iter().find(|part| !subjects.iter().any(|subject| is_in(subject, part))) {
            bail!("there is no part or input called `{part}`");
        }
        subjects.retain(|subject| self.parts.is_empty() || self.parts.iter().any(|part| is_in(subject, part)));
        subjects.retain(|subject| !self.quick || subject.is_quick || self.parts.contains(&subject.name));
        Ok(subjects)
    }
}

/// Cargo runs a benchmark in its package's folder, but a path is meant from the shell's.
fn from_shell(path: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(PathBuf::from(std::env::var_os("PWD").unwrap_or_default()).join(path))?)
}

fn measure(arguments: &Arguments) -> Result<Vec<Row>> {
    let subjects = arguments.subjects()?;
    let minidec = from_shell(arguments.minidec.as_deref().unwrap_or(env!("CARGO_BIN_EXE_minidec").as_ref()))?;
    if !minidec.is_file() {
        bail!("{} is not a file", minidec.display());
    }
    let rebuilder = Rebuilder { minidec, level: arguments.level.clone() };
    let temporary = tempfile::tempdir()?;
    let root = from_shell(&arguments.keep.clone().unwrap_or_else(|| temporary.path().join("figures")))?;
    std::fs::create_dir(&root).with_context(|| format!("cannot create {}", root.display()))?;
    let row = |subject: Subject| {
        let outcome = rebuilder.round_trip(&subject, &root.join(&subject.name)).context(subject.name.clone())?;
        eprintln!("{}: {outcome}", subject.name);
        Ok(Row { subject, outcome })
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(arguments.jobs.unwrap_or(0)).build()?;
    pool.install(|| subjects.into_par_iter().with_max_len(1).map(row).collect())
}

fn main() -> ExitCode {
    match measure(&Arguments::parse()) {
        Ok(rows) => {
            print!("{}", report::markdown(&rows));
            report::status(&rows).into()
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            2.into()
        }
    }
}
