//! `--rules`: the user's own rules, each proved before it is used.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use minidec::passes::{Options, Rule, RuleSet};
use minidec_verify::prover::Verdict;
use minidec_verify::rules::{Refusal, admit};

use crate::Status;
use crate::findings::Finding;
use crate::input::{label, read};
use crate::output::{note, printable};
use crate::proofs::status;

#[derive(clap::Args)]
pub struct UserRules {
    /// More rules for the simplifier, in the syntax of its table; each is proved first; may be repeated
    #[arg(long = "rules", value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl UserRules {
    /// The rules that may be used, and a finding for each rule of the files.
    pub fn admit(&self) -> Result<(RuleSet, Vec<Finding>)> {
        let mut rules: Vec<Rule> = Vec::new();
        for path in &self.files {
            let parse =
                |bytes: &[u8]| Ok(Rule::parse_all(std::str::from_utf8(bytes).context("the file is not UTF-8")?)?);
            let more: Result<Vec<Rule>> = parse(&read(path)?);
            let more = more.with_context(|| label(path))?;
            if let Some(again) = more.iter().find(|rule| rules.iter().any(|other| other.name() == rule.name())) {
                bail!("{}: an earlier file has a rule named `{}` too", label(path), again.name());
            }
            rules.extend(more);
        }
        let (mut set, mut findings) = (RuleSet::default(), Vec::new());
        for rule in rules {
            let claim = printable(&format!("{}: {}", rule.name(), rule.text())).into_owned();
            let verdict = match admit(&set, rule).map(|larger| set = larger) {
                Ok(()) => Verdict::Proved,
                Err(Refusal::Refuted(counterexample)) => Verdict::Refuted(counterexample),
                Err(Refusal::Undecided(reason)) => Verdict::Undecided(format!("{reason}, so it is not used")),
                Err(Refusal::Loops(others)) => Verdict::Undecided(describe_loop(&others)),
            };
            findings.push(Finding { claim, verdict, signed: false });
        }
        Ok((set, findings))
    }

    /// Runs a command with the rules, unless one is wrong. One that is left out counts as an undecided part of it.
    pub fn with_options(&self, command: impl FnOnce(Options) -> Result<Status>) -> Result<Status> {
        let (rules, findings) = self.admit()?;
        findings.iter().filter(|finding| !finding.verdict.is_proved()).for_each(|finding| note(finding.as_text()));
        match findings.iter().map(|finding| status(&finding.verdict)).max().unwrap_or_default() {
            Status::Refuted => Ok(Status::Refuted),
            status => Ok(command(Options { rules, ..Options::default() })?.max(status)),
        }
    }
}

fn describe_loop(others: &[&str]) -> String {
    let names: Vec<_> = others.iter().map(|name| format!("`{}`", printable(name))).collect();
    match &names[..] {
        [] => "it holds, but loops on its own result, so it is not used".into(),
        _ => format!("it holds, but it and {} undo each other in a loop, so it is not used", names.join(", ")),
    }
}

/// What to tell the user if rules that were admitted loop on some code all the same.
pub fn looping_note(names: &[&str]) -> Option<String> {
    let names = Some(names.join("`, `")).filter(|names| !names.is_empty())?;
    Some(format!("the rules `{}` undo each other here, so --rules was dropped for the rest of it", printable(&names)))
}
