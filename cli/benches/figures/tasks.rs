//! Runs shell tasks in a fixed environment, so that two runs differ only by the file under test.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::Result;

pub const SYSTEM_PATH: &str = "/usr/bin:/bin";

/// The status with which `timeout` reports its limit.
const TIMED_OUT: i32 = 124;

pub struct Task {
    pub script: String,
    pub must_succeed: bool,
    /// How long the original may take.
    pub seconds: u32,
}

impl Task {
    pub fn succeeding(script: String) -> Task {
        Task { script, must_succeed: true, seconds: 10 }
    }

    pub fn any(script: String) -> Task {
        Task { must_succeed: false, ..Task::succeeding(script) }
    }

    /// Runs in a fresh `folder/work`, where the file in `folder/installed` hides the system's program or library.
    pub fn run(&self, folder: &Path, seconds: u32) -> Result<Output> {
        let (work, installed) = (folder.join("work"), folder.join("installed"));
        std::fs::create_dir(&work)?;
        write_data(&work)?;
        let mut command = limited(seconds, "sh");
        command.args(["-c", &self.script]).current_dir(&work).env_clear().envs([("LC_ALL", "C"), ("TZ", "UTC")]);
        command.env("PATH", format!("{}:{SYSTEM_PATH}", installed.display())).env("LD_LIBRARY_PATH", installed);
        let output = command.output()?;
        std::fs::remove_dir_all(work)?;
        Ok(output)
    }
}

/// A command that is ended, with its children, after so many seconds.
pub fn limited(seconds: u32, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", &seconds.to_string()]).arg(program.as_ref()).stdin(Stdio::null());
    command
}

pub fn has_timed_out(output: &Output) -> bool {
    output.status.code() == Some(TIMED_OUT)
}

/// A thousand lines each of made-up words, of numbers, and of columns with both.
fn write_data(folder: &Path) -> Result<()> {
    // Knuth's linear congruential generator from MMIX.
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % limit
    };
    let word = |number: u64| -> String {
        let syllable = |at| ["ka", "mi", "to", "lo", "ren", "su", "ak", "e"][(number >> (2 + 3 * at)) as usize % 8];
        (0..=number % 3).map(syllable).collect()
    };
    let [mut words, mut numbers, mut table] = [const { String::new() }; 3];
    for _ in 0..1000 {
        let line: Vec<_> = (0..=below(12)).map(|_| word(below(1 << 11))).collect();
        writeln!(words, "{}", line.join(" "))?;
        writeln!(numbers, "{}", below(1 << 31) >> below(24))?;
        writeln!(table, "{}\t{}\t{}.{:02}", below(5000), word(below(1 << 11)), below(300), below(100))?;
    }
    let files = [("words", words), ("numbers", numbers), ("table", table)];
    files.into_iter().try_for_each(|(name, text)| Ok(std::fs::write(folder.join(name), text)?))
}
