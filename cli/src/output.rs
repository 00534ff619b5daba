//! Where results go, and in what form.

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use minidec::{Routine, Unit};
use serde_json::{Value, json};

use crate::destination::{self, ClosedPipe};
use crate::highlight;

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
    /// The file that the results go to, unless that is standard output.
    pub fn file(&self) -> Option<&Path> {
        Some(&*self.out).filter(|&path| path != "-")
    }

    /// The same if it is a folder, or ends as the name of one does.
    pub fn folder(&self) -> Option<&Path> {
        self.file().filter(|path| path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator))
    }

    /// Runs a command's printing, and flushes what it wrote.
    pub fn write<T>(&self, print: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
        destination::write(&self.out, ClosedPipe::Stops, print)
    }

    /// The same for a command that gives verdicts. It goes on when its reader has gone, so that its status is true.
    pub fn write_verdicts<T>(&self, print: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
        destination::write(&self.out, ClosedPipe::Discards, print)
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

/// Whether a character could steer a terminal or reorder a line.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { escape(c) } else { c.into() }).collect()
}

/// Text from a file, made safe for a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    escaped(text, |c| c.escape_default().to_string())
}

/// A number with its noun, such as "1 function".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// How a function is called in a line of text: by its readable name, after its archive member's.
pub fn title(routine: &Routine) -> String {
    in_member(routine.unit(), &routine.display_name())
}

/// A name after that of its archive member, safe for a terminal.
pub fn in_member(unit: &Unit, name: &str) -> String {
    let member = unit.binary().member().map(|member| format!("{member}:")).unwrap_or_default();
    printable(&(member + name)).into_owned()
}

/// A string from a file in quotes, on one line and safe for a terminal.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// A line of JSON: the keys that say which function is meant, and then these.
pub fn record(routine: &Routine, keys: Value) -> String {
    let name = routine.name();
    json_line(identified(json!({ "function": name, "address": routine.address() }), routine.unit(), &name), keys)
}

/// The same for anything that has a name, under a key of its own.
pub fn named_record(unit: &Unit, key: &str, name: &str, keys: Value) -> String {
    json_line(identified(json!({ key: name }), unit, name), keys)
}

fn identified(mut record: Value, unit: &Unit, name: &str) -> Value {
    if let Some(demangled) = minidec::binary::demangle(name) {
        record["demangled"] = demangled.into();
    }
    if let Some(member) = unit.binary().member() {
        record["member"] = member.into();
    }
    record
}

/// One object with the keys of both, on a line that is safe for a terminal.
pub fn json_line(mut record: Value, keys: Value) -> String {
    if let (Value::Object(record), Value::Object(keys)) = (&mut record, keys) {
        record.extend(keys);
    }
    escaped(&record.to_string(), |c| format!("\\u{:04x}", u32::from(c))).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_holds_any_name_and_nothing_that_steers_a_terminal() {
        let name = "a\u{9b}\u{202e}\n\u{e9}";
        let line = json_line(json!({ "function": name }), json!({ "size": 1 }));
        assert_eq!(line, "{\"function\":\"a\\u009b\\u202e\\n\u{e9}\",\"size\":1}");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["function"], name);
    }
}
