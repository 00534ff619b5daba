//! The system's own programs and libraries, as `system.txt` lists them.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::round_trip::{Source, Subject};
use crate::tasks::{SYSTEM_PATH, Task};

const QUICK: [&str; 6] = ["libbz2.so.1.0", "libz.so.1", "base64", "cut", "tr", "wc"];

pub fn subjects() -> Vec<Subject> {
    let mut subjects: Vec<Subject> = Vec::new();
    for line in include_str!("system.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (name, script) = line.split_once(": ").expect("a line is a name and a task");
        if subjects.last().is_none_or(|last| last.name != name) {
            subjects.push(subject(name));
        }
        subjects.last_mut().unwrap().tasks.push(Task::succeeding(script.into()));
    }
    subjects
}

fn subject(name: &str) -> Subject {
    let (part, group, tasks) = match is_library(name) {
        true => ("libraries", "System libraries", Vec::new()),
        false => {
            let usage = ["--help", "--no-such-option"].map(|option| Task::any(format!("{name} {option}")));
            ("programs", "System programs", usage.into())
        }
    };
    Subject {
        name: name.into(),
        part,
        group: group.into(),
        source: Source::System,
        is_quick: QUICK.contains(&name),
        tasks,
    }
}

fn is_library(name: &str) -> bool {
    name.contains(".so")
}

/// Where a program or a library is installed, if it is.
pub fn find(name: &str) -> Option<PathBuf> {
    if !is_library(name) {
        return SYSTEM_PATH.split(':').map(|folder| Path::new(folder).join(name)).find(|path| path.is_file());
    }
    let answer = Command::new("gcc").arg(format!("-print-file-name={name}")).output().ok()?;
    Some(PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim())).filter(|path| path.is_absolute())
}
