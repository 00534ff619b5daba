//! The IR that a command works on: parsed from text, or lifted from a binary.

use anyhow::{Context, Result, anyhow};
use minidec::Routine;
use minidec::ir::Function;
use serde_json::{Value, json};

use crate::input::{Input, label};
use crate::output::{json_line, printable, record, title};

/// One function.
pub enum Subject<'a> {
    Parsed(&'a Function),
    Lifted(Routine<'a>),
}

impl Subject<'_> {
    pub fn function(&self) -> Result<Function, String> {
        match self {
            Subject::Parsed(function) => Ok((*function).clone()),
            Subject::Lifted(routine) => routine.lift().map(|lifted| lifted.function).map_err(|error| error.to_string()),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Subject::Parsed(function) => printable(&function.name).into_owned(),
            Subject::Lifted(routine) => title(routine),
        }
    }

    /// A line of JSON: the keys that say which function is meant, and then these.
    pub fn record(&self, keys: Value) -> String {
        match self {
            Subject::Lifted(routine) => record(routine, keys),
            Subject::Parsed(function) => {
                json_line(json!({ "function": *function.name, "address": function.address }), keys)
            }
        }
    }
}

impl Input {
    /// Hands the chosen functions to `work`. A file that is UTF-8 without a NUL, or is named `.ir`, is read as IR.
    pub fn with_subjects<T>(&self, work: impl FnOnce(&[Subject<'_>]) -> Result<T>) -> Result<T> {
        let loaded = self.load()?;
        let text = std::str::from_utf8(&loaded.bytes).context("the file is not UTF-8");
        let is_text = text.as_ref().is_ok_and(|text| !text.contains('\0'));
        if loaded.is_raw || !is_text && self.file.extension().is_none_or(|extension| extension != "ir") {
            let program = self.open(&loaded)?;
            return work(&self.select(&program)?.into_iter().map(Subject::Lifted).collect::<Vec<_>>());
        }
        let functions = text.and_then(|text| Ok(minidec::ir::parse(text)?)).with_context(|| label(&self.file))?;
        let is_called = |function: &Function, wanted: &str| {
            *function.name == *wanted || format!("{:#x}", function.address) == wanted
        };
        if let Some(missing) =
            self.functions.iter().find(|wanted| !functions.iter().any(|function| is_called(function, wanted)))
        {
            let names: Vec<_> = functions.iter().take(8).map(|function| &*function.name).collect();
            let more = if names.len() < functions.len() { ", ..." } else { "" };
            return Err(anyhow!("no function is named `{missing}`; the file has {}{more}", names.join(", "))
                .context(label(&self.file)));
        }
        let is_chosen = |function: &&Function| {
            self.functions.is_empty() || self.functions.iter().any(|wanted| is_called(function, wanted))
        };
        work(&functions.iter().filter(is_chosen).map(Subject::Parsed).collect::<Vec<_>>())
    }
}
