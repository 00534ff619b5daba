//! The verdicts of round trips, as Markdown tables and as an exit status.

use std::fmt::{self, Write};

use crate::round_trip::{Source, Subject};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Same,
    SameWithGuess,
    /// The decompiler's status is not 0.
    Declined,
    /// The guess need not be the cause.
    DiffersWithGuess,
    /// The decompiler gave no warning, or promised that the C builds.
    Differs,
    /// The original cannot serve as a reference.
    Skipped,
}

const COLUMNS: [(Verdict, &str); 6] = [
    (Verdict::Same, "Same"),
    (Verdict::SameWithGuess, "Same, with a guess"),
    (Verdict::Declined, "Declined"),
    (Verdict::DiffersWithGuess, "Differs, with a guess"),
    (Verdict::Differs, "Differs silently"),
    (Verdict::Skipped, "Skipped"),
];

impl Verdict {
    pub fn because(self, reason: impl Into<String>) -> Outcome {
        Outcome { verdict: self, reason: reason.into() }
    }
}

#[derive(PartialEq, Eq)]
pub struct Outcome {
    verdict: Verdict,
    reason: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.reason.is_empty() { "" } else { ": " };
        write!(out, "{}{separator}{}", COLUMNS[self.verdict as usize].1, self.reason)
    }
}

pub struct Row {
    pub subject: Subject,
    pub outcome: Outcome,
}

/// The rows with each key, in the order in which the keys first occur.
fn grouped<'a, K: PartialEq>(rows: impl Iterator<Item = &'a Row>, key: fn(&'a Row) -> K) -> Vec<(K, Vec<&'a Row>)> {
    let mut groups: Vec<(K, Vec<_>)> = Vec::new();
    for row in rows {
        match groups.iter_mut().find(|group| group.0 == key(row)) {
            Some(group) => group.1.push(row),
            None => groups.push((key(row), vec![row])),
        }
    }
    groups
}

/// A table of counts, and one that names each of the system's files and each Csmith program that went wrong.
pub fn markdown(rows: &[Row]) -> String {
    let titles = COLUMNS.map(|column| column.1).join(" | ");
    let mut text = format!("| Input | {titles} |\n|---|{}\n", "---|".repeat(COLUMNS.len()));
    for (group, rows) in grouped(rows.iter(), |row| &row.subject.group) {
        let count = |(verdict, _)| rows.iter().filter(|row| row.outcome.verdict == verdict).count().to_string();
        _ = writeln!(text, "| {group} | {} |", COLUMNS.map(count).join(" | "));
    }
    let is_named = |row: &&Row| {
        matches!(row.subject.source, Source::System)
            || matches!(row.outcome.verdict, Verdict::Declined | Verdict::DiffersWithGuess | Verdict::Differs)
    };
    let outcomes = grouped(rows.iter().filter(is_named), |row| &row.outcome);
    if !outcomes.is_empty() {
        text += "\n| Files | Result |\n|---|---|\n";
    }
    for (outcome, rows) in outcomes {
        let names: Vec<_> = rows.iter().map(|row| format!("`{}`", row.subject.name)).collect();
        _ = writeln!(text, "| {} | {} |", names.join(", "), outcome.to_string().replace('|', "\\|"));
    }
    text
}

pub fn status(rows: &[Row]) -> u8 {
    let has = |verdict| rows.iter().any(|row| row.outcome.verdict == verdict);
    if has(Verdict::Differs) {
        1
    } else if has(Verdict::DiffersWithGuess) {
        3
    } else if has(Verdict::Same) || has(Verdict::SameWithGuess) {
        0
    } else {
        // Nothing was compared.
        2
    }
}
