//! `minidec prove`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use minidec::ir::Width;
use minidec::passes::{self, Options, Rule};
use minidec_verify::checker::prove_folds;
use minidec_verify::prover::{self, MagicDivision, Verdict};
use serde_json::json;

use super::equal::Equal;
use crate::Status;
use crate::findings::Finding;
use crate::input::Input;
use crate::number::integer;
use crate::output::Output;
use crate::parallel::Jobs;
use crate::proofs::{Tally, status};
use crate::rules::UserRules;
use crate::subjects::Subject;

/// Prove two expressions equal, a division idiom, a file's folds, or the simplifier's rules
#[derive(clap::Args)]
#[command(after_help = "Examples:
  minidec prove equal '(x | y) - (x & y)' 'x ^ y'
  minidec prove div --multiplier 0x66666667 --shift 34
  minidec prove folds samples/samples-x86_64-O1.o
  minidec prove rules")]
pub struct Prove {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    Equal(Equal),
    Div(Div),
    Folds(Folds),
    Rules(Rules),
}

impl Prove {
    pub fn run(&self) -> Result<Status> {
        match &self.what {
            What::Equal(command) => command.run(),
            What::Div(command) => command.run(),
            What::Folds(command) => command.rules.with_options(|options| command.run(&options)),
            What::Rules(command) => command.run(),
        }
    }
}

/// Prove that a multiplication and a shift divide every input, or find one that they do not
#[derive(clap::Args)]
#[command(after_help = "Examples:
  minidec prove div --multiplier 0x66666667 --shift 34
  minidec prove div --multiplier 0x33333334 --shift 33 --divisor 10
  minidec prove div --multiplier 0xcccccccccccccccd --shift 67 --bits 64 --unsigned")]
struct Div {
    /// In decimal or hex, and perhaps sign-extended as a disassembler prints it
    #[arg(long, value_name = "M", value_parser = integer, allow_hyphen_values = true)]
    multiplier: i128,
    /// The whole shift of the product, such as 34 for the high half of 64 bits shifted by 2 more
    #[arg(long, value_name = "S", value_parser = integer, allow_hyphen_values = true)]
    shift: i128,
    /// The divisor [default: the integer nearest to 2^S / M]
    #[arg(long, value_name = "D", value_parser = integer, allow_hyphen_values = true)]
    divisor: Option<i128>,
    /// The dividend's width: 8, 16, 32 or 64
    #[arg(long, value_name = "N", default_value_t = 32)]
    bits: u32,
    /// The dividend is unsigned, and nothing corrects for a sign
    #[arg(long)]
    unsigned: bool,
    /// Print the SMT-LIB query, which is unsatisfiable if the claim holds; the verdict follows as a comment
    #[arg(long)]
    smt: bool,
    #[command(flatten)]
    output: Output,
}

impl Div {
    /// The multipliers that the argument can mean, the likeliest first.
    ///
    /// `imul` sign-extends its operand. A negative one is either meant as it is, for a negative divisor, or stands for
    /// a positive one whose top bit is set, and the code then adds the dividend back.
    fn multipliers(&self, width: Width) -> Result<Vec<i128>> {
        let (written, span) = (self.multiplier, 1i128 << width.bits());
        let extended = Width::W64.signed(written as u128);
        let is_extended = width < Width::W64 && written >> 63 == 1 && extended >= -span / 2;
        let multiplier = if is_extended { extended } else { written };
        ensure!(multiplier != 0, "a multiplier of zero divides by nothing");
        let fits = width == Width::W64 || width.doubled().is_some_and(|wide| multiplier.unsigned_abs() <= wide.mask());
        ensure!(fits, "the multiplier does not fit in a {}-bit product", 2 * width.bits());
        let readings = match multiplier {
            _ if self.unsigned => vec![if multiplier < 0 { multiplier + span } else { multiplier }],
            negative if (-span / 2..0).contains(&negative) => vec![negative + span, negative],
            high if (span / 2..span).contains(&high) => vec![high, high - span],
            _ => vec![multiplier],
        };
        ensure!(!self.unsigned || readings[0] > 0, "an unsigned multiplier cannot be this negative");
        let agrees = |reading: &i128| self.divisor.is_none_or(|divisor| divisor.signum() == reading.signum());
        Ok(if readings.iter().any(agrees) { readings.into_iter().filter(agrees).collect() } else { readings })
    }

    fn run(&self) -> Result<Status> {
        let width = Width::from_bits(self.bits).filter(|width| (Width::W8..=Width::W64).contains(width));
        let width = width.context("--bits is 8, 16, 32 or 64")?;
        // The shift after the fix-up of an unsigned multiplier can be one more than the product's last bit.
        let shift = u32::try_from(self.shift).ok().filter(|&shift| shift <= 2 * self.bits);
        let shift = shift.with_context(|| format!("--shift is between 0 and {}", 2 * self.bits))?;
        let mut attempts = Vec::new();
        for multiplier in self.multipliers(width)? {
            let idiom = MagicDivision { multiplier, shift, width, signed: !self.unsigned };
            if let Some(divisor) = self.divisor.or(idiom.nearest_divisor()) {
                ensure!(
                    idiom.can_divide_by(divisor),
                    "dividing this type by {divisor} can fault, or the divisor does not fit"
                );
                let claim = idiom.claim(divisor);
                attempts.push((prover::prove(&claim), claim, divisor));
            }
        }
        ensure!(
            !attempts.is_empty(),
            "2^{shift} over the multiplier is no {width}-bit divisor; name one with --divisor"
        );
        let chosen = attempts.iter().position(|(verdict, ..)| verdict.is_proved()).unwrap_or(0);
        let (verdict, claim, divisor) = attempts.swap_remove(chosen);
        let idiom = claim.exprs.display(claim.equations[0].0);
        let kind = if self.unsigned { "unsigned" } else { "signed" };
        let text = format!("{idiom} == x / {divisor}, for every {kind} {width}-bit x");
        let finding = Finding { claim: text, verdict, signed: !self.unsigned };
        self.output.write_verdicts(|out| {
            let mut keys = finding.as_json();
            keys["divisor"] = json!(divisor);
            match (self.output.json, self.smt.then(|| prover::smt_lib(&claim))) {
                (true, query) => {
                    query.into_iter().for_each(|query| keys["smt"] = query.into());
                    writeln!(out, "{keys}")?;
                }
                (false, Some(query)) => writeln!(out, "{query}; {}", finding.as_text().replace('\n', "\n;"))?,
                (false, None) => writeln!(out, "{}", finding.as_text())?,
            }
            Ok(status(&finding.verdict))
        })
    }
}

/// Prove every division that is folded in a file, from the expression that was matched
#[derive(clap::Args)]
#[command(after_help = "Example:\n  minidec prove folds samples/samples-x86_64-O1.o")]
struct Folds {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    rules: UserRules,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

impl Folds {
    fn run(&self, options: &Options) -> Result<Status> {
        let mut tally = Tally::default();
        self.input.with_subjects(|subjects| {
            self.output.write_verdicts(|out| {
                self.jobs.for_each(
                    subjects,
                    |subject| Folds::prove(subject, options),
                    |subject, findings| {
                        let findings = findings.flatten().unwrap_or_else(|error| {
                            vec![Finding {
                                claim: format!("{}: its folds", subject.title()),
                                verdict: Verdict::Undecided(error),
                                signed: false,
                            }]
                        });
                        for finding in findings {
                            tally.add(&finding.verdict);
                            writeln!(
                                out,
                                "{}",
                                if self.output.json { subject.record(finding.as_json()) } else { finding.as_text() }
                            )?;
                        }
                        Ok(())
                    },
                )
            })
        })?;
        Ok(tally.conclude("folds"))
    }

    fn prove(subject: &Subject<'_>, options: &Options) -> Result<Vec<Finding>, String> {
        let mut findings = Vec::new();
        passes::optimize_observed(&mut subject.function()?, options, |stage| {
            for (fold, verdict) in prove_folds(stage) {
                let (exprs, division) = (&stage.after.exprs, fold.division);
                let (matched, result) = (exprs.display(fold.matched), exprs.display(fold.result));
                let range = division.known.map_or(String::new(), |facts| match division.signed {
                    true => format!(", x from {} to {}", facts.smin, facts.smax),
                    false => format!(", x from {} to {}", facts.umin, facts.umax),
                });
                let claim =
                    format!("{} at {:#x}: {matched} == {result} ({division}{range})", subject.title(), fold.origin);
                findings.push(Finding { claim, verdict, signed: division.signed });
            }
        });
        Ok(findings)
    }
}

/// Prove every rule of the simplifier's table, or else of your own files, at every width at which it applies
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  minidec prove rules\n  minidec prove rules --rules my.rules")]
struct Rules {
    #[command(flatten)]
    rules: UserRules,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

impl Rules {
    fn run(&self) -> Result<Status> {
        let (mut tally, (_, own)) = (Tally::default(), self.rules.admit()?);
        self.output.write_verdicts(|out| {
            if !self.rules.files.is_empty() {
                return own.iter().try_for_each(|finding| {
                    tally.add(&finding.verdict);
                    Ok(writeln!(
                        out,
                        "{}",
                        if self.output.json { finding.as_json().to_string() } else { finding.as_text() }
                    )?)
                });
            }
            let mut print = |out: &mut dyn Write, claim: String, outcome: Result<(usize, Verdict), String>| {
                let (instances, verdict) = outcome.unwrap_or_else(|error| (0, Verdict::Undecided(error)));
                tally.add(&verdict);
                let finding = Finding { claim, verdict, signed: false };
                let mut keys = finding.as_json();
                keys["instances"] = instances.into();
                Ok(writeln!(out, "{}", if self.output.json { keys.to_string() } else { finding.as_text() })?)
            };
            self.jobs.for_each(Rule::table(), prover::prove_rule, |rule, outcome| {
                print(out, format!("{}: {}", rule.name(), rule.text()), outcome)
            })?;
            self.jobs.for_each(
                &prover::OTHER_REWRITES,
                |rewrite| rewrite.check(),
                |rewrite, outcome| print(out, format!("{}: {}", rewrite.name, rewrite.statement), outcome),
            )
        })?;
        Ok(tally.conclude("rules"))
    }
}
