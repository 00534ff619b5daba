//! The macros that stand for runs of parameters and arguments.
//!
//! A macro's name spells out its contents, so functions that are written in parallel agree on it. `ARGS_I26_V18` is the
//! integers from the 2nd to the 6th and the vectors from the 1st to the 8th, and `UNDEFINED_I5` is five integers.

use super::output::Writer;
use crate::c::ast::{Carrier, Run, RunItem, RunKind};
use crate::c::types::Type;
use crate::ir::Width::{W64, W128};

pub fn macro_name(run: &Run) -> String {
    let mut name = String::from(match run.kind {
        RunKind::Parameters => "PARAMS",
        RunKind::Arguments => "ARGS",
        RunKind::Undefined => "UNDEFINED",
    });
    let step = u8::from(run.kind != RunKind::Undefined);
    let digit = |item: &RunItem| char::from_digit(item.number.into(), 36).map(|digit| digit.to_ascii_uppercase());
    for alike in run.items.chunk_by(|a, b| a.carrier == b.carrier && a.number + step == b.number) {
        name.extend(['_', ['I', 'P', 'D', 'V'][alike[0].carrier as usize]]);
        match alike {
            _ if run.kind == RunKind::Undefined => name += &alike.len().to_string(),
            [first, .., last] => name.extend([first, last].into_iter().flat_map(digit)),
            _ => name.extend(digit(&alike[0])),
        }
    }
    name
}

impl Writer<'_> {
    /// Writes the name of a run's macro, and notes that it is needed.
    pub fn run(&mut self, run: &Run) {
        self.push(&macro_name(run));
        if !self.runs.contains(run) {
            self.runs.push(run.clone());
        }
    }

    pub fn run_definition(&mut self, run: &Run) {
        self.text.extend(["#define ", &macro_name(run), " "]);
        self.separated(&run.items, |this, item| {
            let ty = [Type::WORD, Type::OPAQUE, Type::float(W64), Type::float(W128)][item.carrier as usize];
            match run.kind {
                RunKind::Parameters => {
                    this.type_name(ty);
                    this.text.extend([" ", &item.name()]);
                }
                RunKind::Arguments => {
                    this.text.extend([if item.carrier == Carrier::Pointer { "(void *)" } else { "" }, &item.name()]);
                }
                RunKind::Undefined if item.carrier.is_float() => {
                    this.push("(");
                    this.type_name(ty);
                    this.push("){0}");
                }
                // Among optional arguments an `int` would fill only half of its register.
                RunKind::Undefined => this.push("0ll"),
            }
        });
        self.push("\n");
    }
}
