//! The IR, the analyses and the passes, through the public API.

mod cases;
mod contracts;
mod dataflow;
mod division;
mod formulas;
mod reports;
mod text;

use minidec::ir::Function;

fn parse(text: &str) -> Function {
    text.parse().unwrap()
}
