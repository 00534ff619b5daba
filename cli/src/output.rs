//! Where results go, and in what form.

use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use minidec::Routine;
use serde_json::{Value, json};

use crate::{destination, highlight};

#[derive(clap::Args)]
pub struct Output {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Write the results to this file, whole or not at all
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    out: PathBuf,
}

impl Output {
    /// Runs a command's printing, and flushes what it wrote.
    pub fn write<T>(&self, print: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
        destination::write(&self.out, print)
    }

    /// Whether the results go to a terminal, and `NO_COLOR` and its like allow colour.
    pub fn has_colour(&self) -> bool {
        !self.json
            && self.out == *"-"
            && anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never
    }

    /// C or IR, in colour where that is wanted.
    pub fn code<'a>(&self, text: &'a str) -> Cow<'a, str> {
        static HAS_COLOUR: OnceLock<bool> = OnceLock::new();
        if *HAS_COLOUR.get_or_init(|| self.has_colour()) { highlight::paint(text).into() } else { text.into() }
    }
}

/// Prints a summary or a warning, which nobody needs to be listening for.
pub fn note(message: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{message}");
}

/// Text from a file, with everything escaped that could steer a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// How a function is called in a line of text: by its readable name, after its archive member's.
pub fn title(routine: &Routine) -> String {
    let member = routine.unit().binary().member().map(|member| format!("{member}:")).unwrap_or_default();
    printable(&(member + &routine.display_name())).into_owned()
}

/// A line of JSON: the keys that say which function is meant, and then these.
pub fn record(routine: &Routine, keys: Value) -> String {
    let name = routine.name();
    let mut record = json!({ "function": name, "address": routine.address() });
    if let Some(demangled) = minidec::binary::demangle(&name) {
        record["demangled"] = demangled.into();
    }
    if let Some(member) = routine.unit().binary().member() {
        record["member"] = member.into();
    }
    if let (Value::Object(record), Value::Object(keys)) = (&mut record, keys) {
        record.extend(keys);
    }
    record.to_string()
}
