//! The verdicts of proofs, as the commands count and show them.

use std::collections::BTreeMap;

use minidec_verify::prover::Verdict;

use crate::Status;
use crate::output::note;

pub fn status<Witness>(verdict: &Verdict<Witness>) -> Status {
    match verdict {
        Verdict::Proved => Status::Holds,
        Verdict::Refuted(_) => Status::Refuted,
        Verdict::Undecided(_) => Status::Undecided,
    }
}

/// Counts verdicts.
#[derive(Default)]
pub struct Tally(BTreeMap<Status, usize>);

impl Tally {
    pub fn add<Witness>(&mut self, verdict: &Verdict<Witness>) {
        *self.0.entry(status(verdict)).or_default() += 1;
    }

    /// Prints the counts, and gives the worst status.
    pub fn conclude(&self, noun: &str) -> Status {
        let count = |status| self.0.get(&status).copied().unwrap_or(0);
        let [proved, refuted, undecided] = [Status::Holds, Status::Refuted, Status::Undecided].map(count);
        note(format_args!("{noun}: {proved} proved, {refuted} refuted, {undecided} undecided"));
        self.0.keys().copied().max().unwrap_or_default()
    }
}
