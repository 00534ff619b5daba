//! `minidec check`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;

use anyhow::Result;
use minidec::Routine;
use minidec::passes::{self, Options, Pass};
use minidec_verify::emulator::{Blame, Checker, Report, Settings, Verdict};
use serde_json::json;

use crate::Status;
use crate::batches::{Batcher, Detail};
use crate::chain::Tallies;
use crate::input::Input;
use crate::output::{Output, counted, note, printable, record, title};
use crate::parallel::Jobs;
use crate::rules::UserRules;
use crate::verdicts::{Examiner, Finding, describe, status};

/// How many reasons the summary lists for a verdict.
const REASONS_SHOWN: usize = 6;

/// Run each function's machine code in unicorn and the C that is printed for it in the interpreter, and compare
#[derive(clap::Args)]
#[command(after_help = "Examples:
  minidec check samples/samples-x86_64-O1.o
  minidec check /usr/bin/ls --each-pass --runs 500")]
pub struct Check {
    #[command(flatten)]
    input: Input,
    /// Stop at the simplified IR, and leave the C out
    #[arg(long)]
    ir: bool,
    /// Also compare after lifting and after every pass, and name the first stage at fault
    #[arg(long)]
    each_pass: bool,
    /// Also prove for all inputs that nothing changed from the instructions to the C
    #[arg(long)]
    prove: bool,
    /// How many edge and random inputs each function gets, before those steered toward its blocks
    #[arg(long, value_name = "N", default_value_t = Settings::default().runs, value_parser = crate::number::count)]
    runs: usize,
    /// Decides the inputs
    #[arg(long, value_name = "N", default_value_t = Settings::default().seed, value_parser = crate::number::unsigned)]
    seed: u64,
    #[command(flatten)]
    rules: UserRules,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

#[derive(Default)]
struct Summary {
    /// How many functions have each verdict, for each reason.
    verdicts: BTreeMap<Verdict, BTreeMap<String, usize>>,
    runs: usize,
    discarded: usize,
    blocks: usize,
    blocks_reached: usize,
    isolated: usize,
}

impl Check {
    pub fn run(&self) -> Result<Status> {
        self.rules.with_options(|options| self.run_with(options))
    }

    fn run_with(&self, options: Options) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let routines = self.input.select(&program)?;
        let settings = Settings { runs: self.runs, seed: self.seed, options: options.clone(), ..Settings::default() };
        let checker = Checker::new(&program, settings);
        let jobs = &self.jobs;
        let mut batcher = Batcher::new(
            jobs,
            options.clone(),
            &self.input,
            &program,
            if self.ir { Detail::Ir } else { Detail::Plain },
        );
        let mut examiner = Examiner {
            jobs,
            checker: &checker,
            options,
            each_pass: self.each_pass,
            proves: self.prove,
            file: Default::default(),
        };
        let (batches, mut summary, mut proofs) =
            (batcher.for_checking(&routines)?, Summary::default(), Tallies::default());
        self.output.write_verdicts(|out| {
            batches.iter().try_for_each(|batch| {
                examiner.batch(batch, |(routine, own), finding| {
                    summary.add(&finding.report);
                    finding.proof.iter().for_each(|proof| proofs.add(proof));
                    let guesses = own.as_ref().map_or(&[][..], |own| &own.guesses);
                    let text = match self.output.json {
                        true => as_json(routine, &finding, guesses),
                        false => as_text(routine, &finding, guesses, self.each_pass),
                    };
                    Ok(writeln!(out, "{text}")?)
                })
            })
        })?;
        note(summary.text());
        let proved = self.prove.then(|| proofs.conclude());
        Ok(summary.verdicts.keys().map(|&verdict| status(verdict)).chain(proved).max().unwrap_or_default())
    }
}

/// The smallest function found that the pass at fault still gets wrong.
fn reduced(blame: &Blame) -> String {
    let Some(pass) = Pass::named(blame.stage) else { return blame.before.to_string() };
    blame.reduce(|function| _ = passes::run_passes(function, &[pass], &Default::default(), None)).to_string()
}

fn as_json(routine: &Routine, Finding { report, ran_c, proof }: &Finding, guesses: &[String]) -> String {
    let mut keys = json!({
        "verdict": report.verdict.to_string(),
        "reason": report.reason,
        "runs": report.runs,
        "discarded": report.discarded,
        "blocks": report.blocks,
        "blocks_reached": report.blocks_reached,
        "compared": report.compared,
        "arity_inferred": report.guesses_arity,
        "omissions": report.omissions,
        "guesses": guesses,
        "subject": if *ran_c { "c" } else { "ir" },
        "isolated": report.is_isolated,
    });
    if let Some(difference) = &report.difference {
        keys["difference"] = json!({ "input": difference.input, "machine": difference.machine, "ir": difference.ir });
    }
    if let Some(blame) = &report.blame {
        (keys["stage"], keys["reduced"]) = (blame.stage.into(), reduced(blame).into());
    }
    if let Some(proof) = proof {
        (keys["proved"], keys["proof"]) = ((proof.status() == Status::Holds).into(), proof.as_json());
    }
    record(routine, keys)
}

fn as_text(
    routine: &Routine,
    Finding { report, ran_c, proof }: &Finding,
    guesses: &[String],
    each_pass: bool,
) -> String {
    let mut text = format!("{:<12} {}: {}", report.verdict, title(routine), describe(report));
    text += if each_pass && report.verdict == Verdict::Agree { "; after lifting and after each pass" } else { "" };
    if let Some(difference) = &report.difference {
        for (label, detail) in [
            ("input", &difference.input),
            ("machine code", &difference.machine),
            (if *ran_c { "C" } else { "IR" }, &difference.ir),
        ] {
            _ = write!(text, "\n  {label:<13} {}", printable(detail));
        }
    }
    if let Some(blame) = &report.blame {
        let ir = reduced(blame);
        _ = write!(text, "\n  {:<13} {}", "at fault", blame.stage);
        if let (Some(pass), Ok(path)) = (Pass::named(blame.stage), save(&ir)) {
            _ = write!(text, "\n  {:<13} minidec optimize {} --passes {}", "replay", path.display(), pass.name);
        }
        ir.lines().for_each(|line| _ = write!(text, "\n    {line}"));
    } else if each_pass && *ran_c && report.difference.is_some() {
        _ = write!(text, "\n  {:<13} printing", "at fault");
    }
    let guessed = guesses.iter().map(|guess| ("guessed", guess.clone()));
    for (label, detail) in guessed.chain(proof.iter().flat_map(|proof| proof.lines())) {
        _ = write!(text, "\n  {label:<13} {}", printable(&detail));
    }
    text
}

fn save(ir: &str) -> Result<std::path::PathBuf> {
    let mut file = tempfile::Builder::new().prefix("minidec-").suffix(".ir").tempfile()?;
    file.write_all(ir.as_bytes())?;
    Ok(file.keep()?.1)
}

impl Summary {
    fn add(&mut self, report: &Report) {
        *self
            .verdicts
            .entry(report.verdict)
            .or_default()
            .entry(report.reason.clone().unwrap_or_default())
            .or_default() += 1;
        self.runs += report.runs;
        self.discarded += report.discarded;
        self.blocks += report.blocks;
        self.blocks_reached += report.blocks_reached;
        self.isolated += usize::from(report.is_isolated);
    }

    fn text(&self) -> String {
        let count = |verdict| self.verdicts.get(&verdict).map_or(0, |reasons| reasons.values().sum());
        let share = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
        let functions = self.verdicts.keys().map(|&verdict| count(verdict)).sum();
        let mut text = format!(
            "{}: {} agree ({:.1}%)",
            counted(functions, "function"),
            count(Verdict::Agree),
            share(count(Verdict::Agree), functions)
        );
        for verdict in [Verdict::Differ, Verdict::Inconclusive, Verdict::Unsupported] {
            _ = write!(text, ", {} {verdict}", count(verdict));
        }
        let Summary { runs, discarded, blocks, blocks_reached, isolated, .. } = *self;
        _ = write!(text, "\n{blocks_reached} of {blocks} blocks reached ({:.1}%)", share(blocks_reached, blocks));
        _ = write!(text, ", in {runs} runs; {discarded} more did not count");
        if isolated > 0 {
            _ = write!(text, "\n{} compared only with the callees stood in for", counted(isolated, "function"));
        }
        for (verdict, reasons) in self.verdicts.range(Verdict::Inconclusive..) {
            let mut reasons: Vec<_> = reasons.iter().collect();
            reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            for (reason, count) in reasons.into_iter().take(REASONS_SHOWN) {
                _ = write!(text, "\n{count:>6} {verdict}: {}", printable(reason));
            }
        }
        text
    }
}
