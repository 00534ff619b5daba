//! Random programs from Csmith, which are free of undefined behaviour and print a checksum of their variables.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::round_trip::{Source, Subject};
use crate::tasks::Task;

const COMPILERS: [&str; 2] = ["gcc", "clang"];
const FLAGS: [&str; 6] = ["-O0 -s", "-O1 -s", "-O2 -s", "-O3 -s", "-Os -s", "-O2 -g"];

/// `count` programs for each compiler and its flags, all different. A larger count adds to the programs of a smaller one.
pub fn subjects(first_seed: usize, count: usize) -> Vec<Subject> {
    let builds = COMPILERS.iter().flat_map(|compiler| FLAGS.map(|flags| format!("{compiler} {flags}")));
    let subject = |(build, seed)| {
        let name = format!("csmith-{seed}");
        Subject {
            part: "csmith",
            group: format!("Csmith, `{build}`"),
            // With this argument it prints the checksum after each variable. One in about ten never ends.
            tasks: vec![Task { seconds: 1, ..Task::succeeding(format!("{name} 1")) }],
            source: Source::Csmith { seed, build },
            is_quick: true,
            name,
        }
    };
    builds.cycle().zip(first_seed..).take(count * COMPILERS.len() * FLAGS.len()).map(subject).collect()
}

/// Writes the program with this seed into `folder`, and compiles it to `output` with the command `build`.
pub fn compile(seed: usize, build: &str, folder: &Path, output: &Path) -> Result<()> {
    let run = |words: String| {
        let mut words = words.split(' ');
        let program = words.next().unwrap_or_default();
        let done = Command::new(program).args(words).current_dir(folder).output();
        let done = done.with_context(|| format!("cannot start {program}"))?;
        ensure!(done.status.success(), "{program} fails: {}", String::from_utf8_lossy(&done.stderr));
        Ok(())
    };
    run(format!("csmith --seed {seed} --output source.c"))?;
    run(format!("{build} -w -I/usr/include/csmith source.c -o a.out"))?;
    Ok(std::fs::rename(folder.join("a.out"), output)?)
}
