//! `minidec prove equal`.

use anyhow::{Result, bail};
use minidec::passes::Options;
use minidec_verify::expressions::prove_equal;

use crate::Status;
use crate::findings::Finding;
use crate::formulas::{Answer, FormulaOptions, parse};
use crate::proofs::status;

/// Prove that two expressions are equal for every input, or find one on which they differ
#[derive(clap::Args)]
#[command(after_help = "Examples:
  minidec prove equal '(x | y) - (x & y)' 'x ^ y'
  echo 'x * 2 >> 1, x' | minidec prove equal --bits 8")]
pub struct Equal {
    /// In C's notation, over unsigned variables [default: `A, B` or `A == B` from each line of standard input]
    #[arg(value_name = "A", allow_hyphen_values = true)]
    left: Option<String>,
    /// The other expression
    #[arg(value_name = "B", allow_hyphen_values = true)]
    right: Option<String>,
    #[command(flatten)]
    shared: FormulaOptions,
}

/// The two sides of the only comma outside parentheses, or else of the only such `==`, semicolon or tab.
fn sides(line: &str) -> Option<[&str; 2]> {
    [",", ";", "==", "\t"].into_iter().find_map(|separator| {
        let (mut depth, bytes) = (0, line.as_bytes());
        let mut places = (0..line.len()).filter(|&at| {
            depth += i32::from(bytes[at] == b'(') - i32::from(bytes[at] == b')');
            depth == 0 && bytes[at..].starts_with(separator.as_bytes())
        });
        let at = places.next().filter(|_| places.next().is_none())?;
        Some([&line[..at], &line[at + separator.len()..]])
    })
}

impl Equal {
    pub fn run(&self) -> Result<Status> {
        self.shared.rules.with_options(|options| match (self.left.as_deref(), self.right.as_deref()) {
            (Some(left), Some(right)) => self.shared.answer(|| self.prove([left, right], 0, &options)),
            (None | Some("-"), _) => self.shared.answer_lines(|line| {
                let sides =
                    sides(line.trim_end_matches(';')).ok_or("expected two expressions, as `A, B` or `A == B`")?;
                let before = line.trim_end_matches(';').chars().count() - sides[1].chars().count();
                self.prove(sides, before, &options)
            }),
            (Some(_), None) => bail!("give two expressions, or none to read pairs from standard input"),
        })
    }

    /// `before` is the number of characters in the line before the right side.
    fn prove(&self, [left, right]: [&str; 2], before: usize, options: &Options) -> Result<Answer, String> {
        let mut formulas = self.shared.formulas();
        let a = parse(&mut formulas, left, 0).map_err(|problem| format!("the left side, {problem}"))?;
        let b = parse(&mut formulas, right, before).map_err(|problem| format!("the right side, {problem}"))?;
        let width = formulas.exprs.width(a).max(formulas.exprs.width(b));
        let [a, b] = [a, b].map(|side| formulas.exprs.resize(side, width));
        let verdict = prove_equal(&formulas.exprs, a, b, options);
        let [left, right] = [left, right].map(|side| side.split_whitespace().collect::<Vec<_>>().join(" "));
        let finding = Finding { claim: format!("{left} equals {right}"), verdict, signed: false };
        Ok(Answer { status: status(&finding.verdict), text: finding.as_text(), keys: finding.as_json() })
    }
}
