//! `minidec run`.

use anyhow::{Result, bail};
use minidec::ir::{Class, Slot, Width};
use minidec::passes::Options;
use minidec_verify::emulator::{self, Argument, RunError};
use serde_json::json;

use crate::input::Input;
use crate::output::{Output, note, printable, record, title};
use crate::rules::UserRules;
use crate::{Status, number};

/// Interpret one function's simplified IR, and print its result in decimal
#[derive(clap::Args)]
#[command(
    mut_arg("functions", |function| function.required(true).help("The function's name or 0xADDRESS")),
    after_help = "Examples:
  minidec run samples/samples-x86_64-O1.o --function tenths_and_fifths -7
  minidec run samples/samples-x86_64-O1.o --function blend 1.0 3.0 25"
)]
pub struct Run {
    #[command(flatten)]
    input: Input,
    /// Whole numbers in decimal or hex, fractions for floating-point parameters, or text, whose address is passed
    #[arg(value_name = "ARG", allow_hyphen_values = true, value_parser = argument)]
    args: Vec<Argument>,
    /// Print the result as unsigned
    #[arg(long)]
    unsigned: bool,
    #[command(flatten)]
    rules: UserRules,
    #[command(flatten)]
    output: Output,
}

fn argument(text: &str) -> Result<Argument, String> {
    match (number::integer(text), text.parse()) {
        (Ok(number), _) if text.starts_with(|first: char| first == '-' || first == '+' || first.is_ascii_digit()) => {
            Ok(Argument::Integer(number))
        }
        (_, Ok(number)) => Ok(Argument::Float(number)),
        _ if text.starts_with("--") => Err("options go before the arguments".into()),
        _ => Ok(Argument::Text(text.into())),
    }
}

impl Run {
    pub fn run(&self) -> Result<Status> {
        self.rules.with_options(|options| self.run_with(options))
    }

    fn run_with(&self, options: Options) -> Result<Status> {
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let routine = match self.input.select(&program)?[..] {
            [routine] => routine,
            ref several => bail!("{} functions are chosen, and `run` takes one", several.len()),
        };
        let results = match emulator::run(routine, &self.args, &options) {
            Ok(results) => results.into_iter().map(|(slot, bits)| self.decimal(slot, bits)).collect::<Vec<_>>(),
            Err(error @ RunError::Arguments(_)) => bail!("{}: {error}", title(&routine)),
            Err(error) => {
                note(format_args!("{}: no result: {}", title(&routine), printable(&error.to_string())));
                return Ok(Status::Undecided);
            }
        };
        self.output.write(|out| {
            match self.output.json {
                true => writeln!(out, "{}", record(&routine, json!({ "results": results })))?,
                false => results.iter().try_for_each(|result| writeln!(out, "{result}"))?,
            }
            Ok(Status::Holds)
        })
    }

    fn decimal(&self, slot: Slot, bits: u128) -> String {
        match (slot.class, slot.width) {
            (Class::Float, Width::W32) => f32::from_bits(bits as u32).to_string(),
            (Class::Float, Width::W64) => f64::from_bits(bits as u64).to_string(),
            (Class::Extended, _) => minidec::ir::extended_to_decimal(bits),
            (Class::Int, width) if !self.unsigned => width.signed(bits).to_string(),
            _ => bits.to_string(),
        }
    }
}
