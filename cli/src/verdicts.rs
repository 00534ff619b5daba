//! Checks the functions of each batch against their machine code, and proves them.

use anyhow::Result;
use minidec::Routine;
use minidec::c::Hints;
use minidec::passes::Options;
use minidec_verify::c::File;
use minidec_verify::emulator::{Checker, Emulator, Report, Verdict};

use crate::Status;
use crate::batches::{Batch, Summary};
use crate::chain::Proof;
use crate::output::printable;
use crate::parallel::Jobs;

pub struct Examiner<'a> {
    pub jobs: &'a Jobs,
    pub checker: &'a Checker<'a>,
    pub options: Options,
    pub each_pass: bool,
    pub proves: bool,
    /// The C of the batches so far.
    pub file: File,
}

/// What is found of one function.
pub struct Finding {
    pub report: Report,
    /// Whether it is the C that was run last, and not the IR.
    pub ran_c: bool,
    pub proof: Option<Proof>,
}

impl Finding {
    /// The verdict of the runs and then the lines of the proof, each with its label.
    pub fn lines(&self) -> Vec<(String, String)> {
        let proved =
            self.proof.iter().flat_map(Proof::lines).map(|(label, detail)| (label.into(), printable(&detail).into()));
        [(self.report.verdict.to_string(), describe(&self.report))].into_iter().chain(proved).collect()
    }
}

impl<'a> Examiner<'a> {
    /// Hands on the finding for each function in order. The C is checked if the batch has hints, and else the IR.
    pub fn batch(
        &mut self,
        batch: &Batch<'a>,
        mut consume: impl FnMut(&(Routine<'a>, Result<Summary, String>), Finding) -> Result<()> + Send,
    ) -> Result<()> {
        if !batch.text.hints.is_empty() || !batch.text.declarations.is_empty() {
            self.file.extend(&batch.text.to_string());
        }
        self.jobs.for_each_with(
            &batch.functions,
            || self.checker.emulator(),
            |emulator, (routine, summary)| match summary {
                Ok(summary) => self.examine(emulator, *routine, batch.text.hints.get(summary.index)),
                Err(error) => self.without_runs(
                    if routine.lift().is_err() { Verdict::Unsupported } else { Verdict::Inconclusive },
                    error,
                ),
            },
            |function, outcome| {
                consume(function, outcome.unwrap_or_else(|panic| self.without_runs(Verdict::Inconclusive, &panic)))
            },
        )
    }

    fn without_runs(&self, verdict: Verdict, reason: &str) -> Finding {
        Finding {
            report: Report::without_runs(verdict, reason.into(), 0),
            ran_c: false,
            proof: self.proves.then(|| Proof::undecided(reason)),
        }
    }

    fn examine(&self, emulator: &mut Emulator<'a>, routine: Routine<'a>, hints: Option<&Hints>) -> Finding {
        let stages = self.each_pass.then(|| emulator.check_each_pass(routine));
        let (report, ran_c) = match (stages, hints) {
            (Some(report), _) if report.verdict != Verdict::Agree || hints.is_none() => (report, false),
            (_, Some(hints)) => (emulator.check_c(routine, &self.file, hints), true),
            (_, None) => (emulator.check(routine), false),
        };
        let proof = self
            .proves
            .then(|| Proof::of(self.checker.program(), routine, &self.options, hints.map(|hints| (&self.file, hints))));
        Finding { report, ran_c, proof }
    }
}

pub fn status(verdict: Verdict) -> Status {
    match verdict {
        Verdict::Agree => Status::Holds,
        Verdict::Differ => Status::Refuted,
        Verdict::Inconclusive | Verdict::Unsupported => Status::Undecided,
    }
}

/// What a report says, in one line, after its verdict.
pub fn describe(report: &Report) -> String {
    if let Some(reason) = &report.reason {
        return printable(reason).into_owned();
    }
    let compared: String = report.compared.iter().map(|name| format!("{name}, ")).collect();
    let mut text = format!(
        "{} runs, {}/{} blocks; compared {compared}memory and calls",
        report.runs, report.blocks_reached, report.blocks
    );
    text += if report.guesses_arity { "; the arity of some calls is inferred" } else { "" };
    if let [first, rest @ ..] = &report.omissions[..] {
        text += &format!("; leaves out {first}");
        text += &if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    }
    text + if report.is_isolated { "; its callees were stood in for" } else { "" }
}
