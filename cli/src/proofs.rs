//! The verdicts of proofs, as the commands count and show them.

use std::collections::BTreeMap;

use minidec::Routine;
use minidec::passes::Options;
use minidec_verify::checker::prove_all_passes;
use minidec_verify::oracle::Difference;
use minidec_verify::prover::Verdict;
use serde_json::{Value, json};

use crate::Status;
use crate::output::{note, printable};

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

/// The outcome of checking every pass that ran on one function.
pub struct Proof {
    pub verdict: Verdict<Difference>,
    /// The pass that was refuted or left undecided.
    pass: Option<&'static str>,
    stages: usize,
}

impl Proof {
    pub fn of(routine: &Routine) -> Proof {
        let mut function = match routine.lift() {
            Ok(lifted) => lifted.function,
            Err(error) => return Proof::undecided(error),
        };
        let chain = prove_all_passes(&mut function, &Options::default());
        let (pass, verdict) = chain.gap.unzip();
        Proof { verdict: verdict.unwrap_or(Verdict::Proved), pass, stages: chain.stages }
    }

    pub fn undecided(reason: impl ToString) -> Proof {
        Proof { verdict: Verdict::Undecided(reason.to_string()), pass: None, stages: 0 }
    }

    fn reason(&self) -> Option<String> {
        match &self.verdict {
            Verdict::Proved => None,
            Verdict::Refuted(difference) => Some(difference.to_string()),
            Verdict::Undecided(reason) => Some(reason.clone()),
        }
    }

    pub fn as_json(&self) -> Value {
        json!({ "verdict": self.verdict.word(), "stages": self.stages, "pass": self.pass, "reason": self.reason() })
    }

    /// A line to go under the function's verdict.
    pub fn as_text(&self) -> String {
        let pass = self.pass.map_or(String::new(), |pass| format!("{pass}: "));
        let detail = self.reason().unwrap_or_else(|| format!("all {} stages, for all inputs", self.stages));
        format!("\n  {:<13} {pass}{}", self.verdict.word(), printable(&detail))
    }
}
