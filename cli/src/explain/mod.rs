//! The stages that one function goes through, with what each did and whether that is proved.

pub mod page;
pub mod terminal;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use minidec::c::{Draft, Source, Unit};
use minidec::ir::{Arena, BinaryOp, Expr, Function};
use minidec::passes::{self, Fold, Options, Rule};
use minidec::recover::LiftError;
use minidec::{Program, Routine};
use minidec_verify::c::File;
use minidec_verify::checker;
use minidec_verify::prover::Verdict;
use serde_json::{Value, json};
use similar::{Algorithm, Change};

use crate::Status;
use crate::batches::{Inputs, inputs};
use crate::chain::Link;
use crate::output::{printable, title};
use crate::proofs::status as status_of;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub text: String,
    /// The address of the instruction that it came from.
    pub origin: Option<u64>,
}

/// A rule that fired, or a division that was folded.
pub struct Note {
    pub title: String,
    pub details: Vec<String>,
    pub origins: Vec<u64>,
}

pub struct Stage {
    pub name: &'static str,
    pub summary: &'static str,
    pub is_pass: bool,
    /// What its checker says, and why if that is not `proved`.
    pub verdict: Option<(&'static str, String)>,
    pub notes: Vec<Note>,
    pub lines: Vec<Line>,
    /// The label and the successors of each block.
    pub graph: Vec<(String, Vec<usize>)>,
}

pub struct Story {
    pub title: String,
    /// The instructions, the lifted IR, the IR after each pass that changed it, and the C.
    pub stages: Vec<Stage>,
    pub inputs: Inputs,
    pub status: Status,
}

impl Story {
    pub fn new(program: &Program, routine: &Routine, options: &Options) -> Result<Story, LiftError> {
        let instruction = |(address, text): (u64, String)| Line {
            text: format!("{address:#06x}  {}", printable(&text)),
            origin: Some(address),
        };
        let lifted = routine.lift()?;
        let mut status = if lifted.findings.is_complete() { Status::Holds } else { Status::Undecided };
        let recovery = Link::recovery(*routine, &lifted);
        let mut function = lifted.function;
        let inputs = inputs(&function);
        let mut stages = vec![
            Stage::of_lines(
                "instructions",
                "the machine code",
                routine.disassemble()?.into_iter().map(instruction).collect(),
            ),
            Stage::of_ir("lift", "what each instruction does, in SSA", &function)
                .proved_by(&recovery, &function.guesses),
        ];
        let mut observe = |stage: &passes::Stage<'_>| {
            let verdict = checker::check_stage(stage);
            let folds = checker::prove_folds(stage);
            status =
                folds.iter().map(|(_, verdict)| status_of(verdict)).fold(status.max(status_of(&verdict)), Status::max);
            let folds = folds.iter().map(|(fold, verdict)| fold_note(&stage.after.exprs, fold, verdict));
            let reason = match &verdict {
                Verdict::Proved => String::new(),
                Verdict::Refuted(difference) => difference.to_string(),
                Verdict::Undecided(reason) => reason.clone(),
            };
            stages.push(Stage {
                is_pass: true,
                verdict: Some((verdict.word(), printable(&reason).into_owned())),
                notes: folds.chain(rule_notes(stage)).collect(),
                ..Stage::of_ir(stage.pass.name, stage.pass.summary, stage.after)
            });
        };
        passes::optimize_observed(&mut function, options, &mut observe);
        // The draft runs the same passes again, unobserved.
        let mut prepared = function.clone();
        passes::prepare_for_c_observed(&mut prepared, observe);
        let source = Source::Part(routine.unit().binary());
        let (c, mut file) =
            (Unit::with_origins().with_hints().translate(vec![Draft::new(function)], source), File::default());
        file.extend(&c.to_string());
        let printing = Link::c(program, *routine, &prepared, &file, &c.hints[0]);
        status = [&recovery, &printing].map(|link| status_of(&link.verdict)).into_iter().fold(status, Status::max);
        let mut start = 0;
        let line = |text: &str| {
            let origin =
                c.origins[0].binary_search_by_key(&start, |&(offset, _)| offset).ok().map(|at| c.origins[0][at].1);
            start += text.len() + 1;
            Line { text: text.into(), origin }
        };
        stages.push(
            Stage::of_lines("C", "out of SSA, structured and typed", c.definitions[0].lines().map(line).collect())
                .proved_by(&printing, &[]),
        );
        Ok(Story { title: title(routine), stages, inputs, status })
    }

    /// The lines of a stage as changes to those of the stage before, if it is a pass.
    pub fn changes(&self, index: usize) -> Option<Vec<Change<&Line>>> {
        self.stages[index].is_pass.then_some(())?;
        let [old, new] = [index - 1, index].map(|at| self.stages[at].lines.iter().collect::<Vec<_>>());
        let [old_texts, new_texts] = [&old, &new].map(|lines| lines.iter().map(|line| &line.text).collect::<Vec<_>>());
        let edits = similar::capture_diff_slices(Algorithm::Patience, &old_texts, &new_texts);
        Some(edits.iter().flat_map(|edit| edit.iter_changes(&old, &new)).collect())
    }
}

impl Stage {
    fn of_lines(name: &'static str, summary: &'static str, lines: Vec<Line>) -> Stage {
        Stage { name, summary, is_pass: false, verdict: None, notes: Vec::new(), lines, graph: Vec::new() }
    }

    fn of_ir(name: &'static str, summary: &'static str, function: &Function) -> Stage {
        let line = |text: &str| {
            let split = text.rsplit_once(" at 0x").filter(|_| !text.starts_with("  symbol"));
            let (text, origin) = split
                .and_then(|(text, digits)| Some((text, Some(u64::from_str_radix(digits, 16).ok()?))))
                .unwrap_or((text, None));
            Line { text: text.into(), origin }
        };
        let successors = function.blocks.iter().map(|block| {
            let mut seen = BTreeSet::new();
            block.terminator.successors().map(|target| target.index()).filter(|&target| seen.insert(target)).collect()
        });
        let graph = function.block_labels().into_iter().zip(successors).collect();
        Stage { graph, ..Stage::of_lines(name, summary, format!("{function:#}").lines().map(line).collect()) }
    }

    /// The stage with the verdict of its link, and with notes on what that rests on.
    fn proved_by(self, link: &Link, guesses: &[Arc<str>]) -> Stage {
        let note = |(title, detail): (&str, String)| Note {
            title: title.into(),
            details: vec![printable(&detail).into_owned()],
            origins: Vec::new(),
        };
        let notes =
            guesses.iter().map(|guess| ("guessed", guess.to_string())).chain(link.grounds.line()).map(note).collect();
        Stage {
            verdict: Some((link.verdict.word(), printable(link.reason().unwrap_or_default()).into_owned())),
            notes,
            ..self
        }
    }

    pub fn as_json(&self) -> Value {
        let text: String = self.lines.iter().flat_map(|line| [&line.text, "\n"]).collect();
        let notes: Vec<_> =
            self.notes.iter().map(|note| json!({ "title": note.title, "details": note.details })).collect();
        json!({ "stage": self.name, "verdict": self.verdict.as_ref().map(|verdict| verdict.0), "notes": notes, "text": text })
    }
}

/// One note for each rule that fired, in order.
fn rule_notes(stage: &passes::Stage) -> Vec<Note> {
    let mut notes: Vec<(&str, Note)> = Vec::new();
    for step in stage.trace.steps.iter().filter(|step| stage.trace.folds.iter().all(|fold| fold.matched != step.before))
    {
        if let Some((_, note)) = notes.iter_mut().find(|(rule, _)| *rule == step.rule) {
            note.origins.push(step.origin);
            continue;
        }
        let [before, after] = [step.before, step.after].map(|expr| stage.after.exprs.display(expr).to_string());
        let rule = Rule::table().iter().find(|rule| rule.name() == step.rule);
        let details = vec![rule.map_or_else(|| format!("{before} => {after}"), |rule| rule.text().into())];
        notes.push((step.rule, Note { title: step.rule.into(), details, origins: vec![step.origin] }));
    }
    let counted = |(_, mut note): (_, Note)| {
        if note.origins.len() > 1 {
            _ = write!(note.title, " ({} times)", note.origins.len());
        }
        note
    };
    notes.into_iter().map(counted).collect()
}

fn fold_note(exprs: &Arena, fold: &Fold, verdict: &Verdict) -> Note {
    let mut details = vec![format!("{} => {}", exprs.display(fold.matched), exprs.display(fold.result))];
    details.extend(arithmetic(exprs, fold));
    details.extend(fold.division.known.map(|known| match fold.division.signed {
        true => format!("given that x is in {}..={}", known.smin, known.smax),
        false => format!("given that x is in {}..={}", known.umin, known.umax),
    }));
    details.push(match verdict {
        Verdict::Proved => "z3 proves that the two are equal for every x".into(),
        Verdict::Refuted(_) => "z3 REFUTES this fold".into(),
        Verdict::Undecided(reason) => format!("undecided: {reason}"),
    });
    Note { title: format!("division {}", fold.division), details, origins: vec![fold.origin] }
}

/// How the idiom's multiplier relates to the divisor, if it has one that does.
fn arithmetic(exprs: &Arena, fold: &Fold) -> Option<String> {
    let (width, divisor) = (fold.division.width, fold.division.divisor.unsigned_abs());
    let mut factors = Vec::new();
    exprs.walk(fold.matched, &mut |id| {
        if let Expr::Binary(BinaryOp::Mul, _, factor) = exprs[id] {
            factors.extend(exprs.as_const(factor).map(|factor| factor & width.mask()));
        }
    });
    let odd = divisor >> divisor.trailing_zeros();
    // An idiom may add the dividend back for a multiplier's top bit, or shift an even divisor's zeros out first.
    let readings = factors
        .into_iter()
        .flat_map(|factor| [factor, factor + width.mask() + 1])
        .flat_map(|factor| [(factor, divisor), (factor, odd)]);
    readings.filter(|&(factor, divisor)| factor > divisor && divisor > 1).find_map(|(factor, divisor)| {
        let product = factor.checked_mul(divisor)?;
        let (shift, error) = (product.ilog2(), product - (1 << product.ilog2()));
        if error < divisor {
            return Some(format!("{factor:#x} * {divisor} = 2^{shift} + {error}, so x * {factor:#x} / 2^{shift} is just beyond x / {divisor}"));
        }
        (product & width.mask() == 1).then(|| format!("{factor:#x} * {divisor} = 1 modulo 2^{width}, so only multiples of {divisor} have small products"))
    })
}
