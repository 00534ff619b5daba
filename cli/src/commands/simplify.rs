//! `minidec simplify`.

use anyhow::Result;
use minidec::passes::Options;
use minidec_verify::expressions::{self, Simplified};
use minidec_verify::prover::Verdict;
use serde_json::json;

use crate::Status;
use crate::formulas::{Answer, FormulaOptions, parse};
use crate::output::note;
use crate::proofs::status;
use crate::rules::looping_note;

/// Print the simplest form of an expression that can be found, and prove it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  minidec simplify '(x ^ y) + 2 * (x & y)'
  minidec simplify --bits 64 --json < expressions.txt")]
pub struct Simplify {
    /// In C's notation, over unsigned variables [default: one from each line of standard input]
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: Option<String>,
    #[command(flatten)]
    shared: FormulaOptions,
}

impl Simplify {
    pub fn run(&self) -> Result<Status> {
        self.shared.rules.with_options(|options| match self.expression.as_deref() {
            None | Some("-") => self.shared.answer_lines(|text| self.simplify(text, &options)),
            Some(text) => self.shared.answer(|| self.simplify(text, &options)),
        })
    }

    fn simplify(&self, text: &str, options: &Options) -> Result<Answer, String> {
        let mut formulas = self.shared.formulas();
        let id = parse(&mut formulas, text, 0)?;
        let Simplified { result, verdict, report, .. } = expressions::simplify(&mut formulas.exprs, id, options);
        looping_note(&report.looping_rules).into_iter().for_each(note);
        let simplified = formulas.display(result);
        let mut keys = json!({ "expression": text.trim(), "simplified": simplified, "verdict": verdict.word() });
        let mut text = format!("{:<10}{simplified}", verdict.word());
        if let Verdict::Refuted(reason) | Verdict::Undecided(reason) = &verdict {
            keys["reason"] = json!(reason);
            text += &format!("\n  {reason}");
        }
        Ok(Answer { status: status(&verdict), text, keys })
    }
}
