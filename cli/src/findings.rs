//! A claim about expressions with its verdict, as text and as JSON.

use minidec::ir::Width;
use minidec_verify::prover::{Counterexample, Verdict};
use serde_json::{Value, json};

/// One claim, with its verdict.
pub struct Finding {
    pub claim: String,
    pub verdict: Verdict,
    /// Whether a counterexample's numbers read as signed.
    pub signed: bool,
}

impl Finding {
    fn number(&self, pattern: u128, width: Width) -> String {
        if self.signed && width > Width::W1 { width.signed(pattern).to_string() } else { pattern.to_string() }
    }

    /// Each input, then the two sides.
    fn values(&self, counterexample: &Counterexample) -> Vec<(String, String)> {
        let inputs =
            counterexample.inputs.iter().map(|(name, width, pattern)| (name.clone(), self.number(*pattern, *width)));
        let sides = counterexample.sides.into_iter().flat_map(|(width, sides)| {
            let spell =
                move |side: Option<u128>| side.map_or("a fault".to_owned(), |pattern| self.number(pattern, width));
            // A user's variable may have the name of a side.
            let is_taken = |side: &str| counterexample.inputs.iter().any(|(name, ..)| name == side);
            ["left", "right"]
                .map(|side| format!("{side}{}", if is_taken(side) { " side" } else { "" }))
                .into_iter()
                .zip(sides.map(spell))
        });
        inputs.chain(sides).collect()
    }

    pub fn as_json(&self) -> Value {
        let mut keys = json!({ "claim": self.claim, "verdict": self.verdict.word(), "counterexample": null });
        match &self.verdict {
            Verdict::Proved => {}
            Verdict::Undecided(reason) => keys["reason"] = json!(reason),
            Verdict::Refuted(counterexample) => {
                // A number that JSON cannot hold exactly stays text.
                let exact = |text: String| {
                    text.parse::<i128>().ok().and_then(serde_json::Number::from_i128).map_or(json!(text), Value::Number)
                };
                keys["counterexample"] =
                    self.values(counterexample).into_iter().map(|(name, text)| (name, exact(text))).collect();
            }
        }
        keys
    }

    pub fn as_text(&self) -> String {
        let detail = match &self.verdict {
            Verdict::Proved => String::new(),
            Verdict::Undecided(reason) => format!("\n  {reason}"),
            Verdict::Refuted(counterexample) => {
                let spell = |(at, (name, value)): (usize, (String, String))| match at < counterexample.inputs.len() {
                    true => format!("{name} = {value}"),
                    false => format!("the {} side gives {value}", name.trim_end_matches(" side")),
                };
                let parts: Vec<_> = self.values(counterexample).into_iter().enumerate().map(spell).collect();
                format!("\n  {}{}", if counterexample.inputs.is_empty() { "" } else { "at " }, parts.join(", "))
            }
        };
        format!("{:<10}{}{detail}", self.verdict.word(), self.claim)
    }
}
