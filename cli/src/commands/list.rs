//! `minidec list`.

use anyhow::{Result, ensure};
use minidec::binary::{Binding, Symbol, SymbolKind, demangle};
use minidec::{Program, Unit};
use serde_json::{Value, json};

use crate::Status;
use crate::input::Input;
use crate::output::{Output, in_member, named_record, printable, quoted, record, title};

/// List the functions, strings, imports, exports or data of a file
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  minidec list /usr/bin/ls\n  minidec list /usr/bin/ls --show strings")]
pub struct List {
    #[command(flatten)]
    input: Input,
    /// What to list
    #[arg(long, value_enum, default_value_t)]
    show: Show,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Show {
    #[default]
    Functions,
    Strings,
    Imports,
    Exports,
    Data,
}

/// One entry, with its address and size unless it lies in another file. The rest is JSON or text, as was asked.
struct Row(Option<(u64, u64)>, String);

impl List {
    pub fn run(&self) -> Result<Status> {
        ensure!(
            self.show == Show::Functions || self.input.functions.is_empty(),
            "--function chooses only among functions"
        );
        let loaded = self.input.load()?;
        let program = self.input.open(&loaded)?;
        let rows = self.rows(&program)?;
        let last = rows.iter().filter_map(|row| row.0).map(|(address, _)| address).max();
        let digits = last.unwrap_or(0).max(1).ilog(16) as usize + 1;
        self.output.write(|out| {
            for Row(place, rest) in &rows {
                match place.filter(|_| !self.output.json) {
                    Some((address, size)) => writeln!(out, "0x{address:0digits$x} {size:>7}  {rest}")?,
                    None => writeln!(out, "{rest}")?,
                }
            }
            Ok(Status::Holds)
        })
    }

    fn rows(&self, program: &Program) -> Result<Vec<Row>> {
        let (is_json, mut rows) = (self.output.json, Vec::new());
        if self.show == Show::Functions {
            for routine in self.input.select(program)? {
                let rest = if is_json { record(&routine, json!({ "size": routine.size() })) } else { title(&routine) };
                rows.push(Row(Some((routine.address(), routine.size())), rest));
            }
        }
        for unit in program.units() {
            let row = |place: Option<(u64, u64)>, key, name: &str, mut keys: Value, text: String| {
                place
                    .into_iter()
                    .for_each(|(address, size)| (keys["address"], keys["size"]) = (address.into(), size.into()));
                Row(place, if is_json { named_record(unit, key, name, keys) } else { text })
            };
            let linked = |key, place, symbol: &Symbol| {
                let (is_weak, origin) = (symbol.binding == Binding::Weak, symbol.origin.as_deref());
                let keys = json!({ "kind": kind(symbol), "weak": is_weak, "origin": origin });
                let notes = origin.map(printable).into_iter().chain(is_weak.then_some("weak".into()));
                let notes: String = notes.map(|note| format!("  ({note})")).collect();
                row(
                    place,
                    key,
                    &symbol.name,
                    keys,
                    format!("{:<12} {}{notes}", kind(symbol), readable(unit, &symbol.name)),
                )
            };
            match self.show {
                Show::Functions => {}
                Show::Strings => rows.extend(unit.strings().iter().map(|it| {
                    row(
                        Some((it.address, it.size)),
                        "string",
                        &it.text,
                        json!({}),
                        in_member(unit, "") + &quoted(&it.text),
                    )
                })),
                Show::Data => rows.extend(unit.variables().iter().map(|it| {
                    let text = format!("{:<14} {}", printable(it.section), readable(unit, &it.name));
                    row(Some((it.address, it.size)), "data", &it.name, json!({ "section": it.section }), text)
                })),
                Show::Imports => rows.extend(unit.imports().into_iter().map(|it| linked("import", None, it))),
                Show::Exports => {
                    rows.extend(unit.exports().into_iter().map(|it| linked("export", Some((it.address, it.size)), it)))
                }
            }
        }
        Ok(rows)
    }
}

fn readable(unit: &Unit, name: &str) -> String {
    in_member(unit, demangle(name).as_deref().unwrap_or(name))
}

fn kind(symbol: &Symbol) -> &'static str {
    match symbol.kind {
        SymbolKind::Function => "function",
        SymbolKind::Data if symbol.imported => "symbol",
        SymbolKind::Data => "data",
        SymbolKind::ThreadLocal => "thread-local",
    }
}
