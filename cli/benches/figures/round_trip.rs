//! One round trip: differential testing of a file against the one that is built from its C.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::Result;

use crate::report::{Outcome, Verdict};
use crate::tasks::{Task, has_timed_out, limited};
use crate::{csmith, system};

/// How long decompiling may take, and how long compiling may.
const BUILD_SECONDS: u32 = 1200;
/// How many times as long as the original a rebuilt file may run.
const PATIENCE: u32 = 10;

pub enum Source {
    Csmith { seed: usize, build: String },
    System,
}

pub struct Subject {
    /// The name of the file, by which its tasks find it.
    pub name: String,
    /// What selects it on the command line, and its row in the table.
    pub part: &'static str,
    pub group: String,
    pub source: Source,
    pub is_quick: bool,
    pub tasks: Vec<Task>,
}

pub struct Rebuilder {
    pub minidec: PathBuf,
    /// The argument of gcc's `-O`.
    pub level: String,
}

impl Rebuilder {
    /// An error is a failure of the measurement, never of the decompiler.
    pub fn round_trip(&self, subject: &Subject, folder: &Path) -> Result<Outcome> {
        fs::create_dir_all(folder.join("installed"))?;
        let original = folder.join("original");
        match &subject.source {
            Source::Csmith { seed, build } => csmith::compile(*seed, build, folder, &original)?,
            Source::System => match system::find(&subject.name) {
                Some(path) => _ = fs::copy(path, &original)?,
                None => return Ok(Verdict::Skipped.because("it is not installed")),
            },
        }
        let expected = subject.run_with("original", folder, 1)?;
        if let Some(reason) = subject.why_untestable(&expected, folder)? {
            return Ok(Verdict::Skipped.because(reason));
        }

        let decompiled =
            limited(BUILD_SECONDS, &self.minidec).args(["decompile", "--jobs", "1"]).arg(original).output()?;
        fs::write(folder.join("rebuilt.c"), &decompiled.stdout)?;
        if !decompiled.status.success() {
            return Ok(Verdict::Declined.because(complaint(&decompiled)));
        }
        // Status 0 promises that the C links, whatever was guessed.
        let c = String::from_utf8_lossy(&decompiled.stdout);
        let Some(flags) = build_flags(&c) else { return Ok(Verdict::Differs.because("the C has no build command")) };
        let script = format!("gcc -O{} -w rebuilt.c -o rebuilt {flags}", self.level);
        let built = limited(BUILD_SECONDS, "sh").args(["-c", &script]).current_dir(folder).output()?;
        if !built.status.success() {
            return Ok(Verdict::Differs.because(format!("the C does not build: {}", complaint(&built))));
        }

        let has_guess = c.contains("/* guessed: ");
        let actual = subject.run_with("rebuilt", folder, PATIENCE)?;
        Ok(match (0..expected.len()).find(|&at| expected[at] != actual[at]) {
            None if has_guess => Verdict::SameWithGuess.because(""),
            None => Verdict::Same.because(""),
            Some(at) => {
                let verdict = if has_guess { Verdict::DiffersWithGuess } else { Verdict::Differs };
                verdict.because(format!("{} on `{}`", difference(&expected[at], &actual[at]), subject.tasks[at].script))
            }
        })
    }
}

impl Subject {
    /// Runs the tasks with one of the folder's files in the subject's place.
    fn run_with(&self, file: &str, folder: &Path, patience: u32) -> Result<Vec<Output>> {
        let installed = folder.join("installed").join(&self.name);
        std::os::unix::fs::symlink(Path::new("..").join(file), &installed)?;
        let outputs = self.tasks.iter().map(|task| task.run(folder, patience * task.seconds)).collect();
        fs::remove_file(installed)?;
        outputs
    }

    /// Why a comparison with what the original did would show nothing, if so.
    fn why_untestable(&self, expected: &[Output], folder: &Path) -> Result<Option<String>> {
        let first = |problem: &str, has_it: &dyn Fn(usize) -> bool| {
            (0..expected.len()).find(|&at| has_it(at)).map(|at| format!("`{}` {problem}", self.tasks[at].script))
        };
        let failure = first("takes too long", &|at| has_timed_out(&expected[at]))
            .or_else(|| first("fails", &|at| self.tasks[at].must_succeed && !expected[at].status.success()));
        if failure.is_some() {
            return Ok(failure);
        }
        let again = self.run_with("original", folder, PATIENCE)?;
        // The negative control: a task must notice a file that is neither this program nor any library.
        fs::write(folder.join("broken"), "#!/bin/sh\nexit 99\n")?;
        fs::set_permissions(folder.join("broken"), fs::Permissions::from_mode(0o755))?;
        let broken = self.run_with("broken", folder, PATIENCE)?;
        Ok(first("varies from run to run", &|at| again[at] != expected[at])
            .or_else(|| first("does not use the file", &|at| broken[at] == expected[at])))
    }
}

/// What follows `gcc -O2 SOURCE -o OUTPUT` in the comment that opens the C.
fn build_flags(c: &str) -> Option<&str> {
    let (command, _) = c.strip_prefix("/* Build: ")?.split_once("*/")?;
    command.splitn(6, ' ').nth(5)
}

/// A failed command's status, and the line that most likely says why.
fn complaint(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let lines = || text.lines().filter(|line| !line.starts_with("guess"));
    let line = lines().find(|line| line.contains("error") || line.contains("undefined")).or(lines().next());
    format!("{}{}", output.status, line.map(|line| format!(", {line}")).unwrap_or_default())
}

fn difference(expected: &Output, actual: &Output) -> String {
    if has_timed_out(actual) {
        "it takes too long".into()
    } else if expected.status != actual.status {
        format!("{} instead of {}", actual.status, expected.status)
    } else {
        format!("standard {} differs", if expected.stdout != actual.stdout { "output" } else { "error" })
    }
}
