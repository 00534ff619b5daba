//! A whole file as one web page: its functions, strings, data and imports, with the references between them.

use std::collections::HashMap;

use minidec::c::Usage;
use minidec::{Program, Routine, Unit};
use serde_json::{Value, json};

use crate::batches::{Batch, Paragraph, Position};
use crate::items::{Item, Items, Kind};
use crate::lines::Lines;
use crate::output::printable;
use crate::page::{Page, address, array};
use crate::verdicts::Finding;

const PAGE: Page =
    Page { body: include_str!("page.html"), style: include_str!("page.css"), scripts: &[include_str!("page.js")] };

/// Gathers the page from the batches.
pub struct Browser<'a> {
    items: Items<'a>,
    /// What the page has of some of the items besides their names, by their numbers.
    details: HashMap<usize, Value>,
    declarations: String,
    position: Position,
}

impl<'a> Browser<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let (details, declarations, position) = Default::default();
        Browser { items: Items::new(program), details, declarations, position }
    }

    fn details(&mut self, item: usize) -> &mut Value {
        self.details.entry(item).or_insert_with(|| json!({}))
    }

    /// `findings` has one for each function, or none.
    pub fn batch(&mut self, batch: &Batch<'a>, findings: &[Finding]) {
        for paragraph in batch.paragraphs() {
            let line = self.position.advance(paragraph.text());
            match paragraph {
                Paragraph::Function(at, ref text) => {
                    let (routine, summary) = &batch.functions[at];
                    let item = self.items.number(routine.unit(), routine.address(), "");
                    let details = self.details(item);
                    (details["text"], details["line"]) = ((**text).into(), line.into());
                    findings.get(at).into_iter().for_each(|finding| details["verdict"] = json!(finding.lines()));
                    if let Ok(summary) = summary {
                        self.function(item, routine, &Lines::new(&batch.text, summary), &summary.listing);
                    }
                }
                other => self.declarations.extend([other.text(), "\n"]),
            }
        }
    }

    fn function(&mut self, item: usize, routine: &Routine<'a>, lines: &Lines, listing: &[(u64, String)]) {
        let mut references = Vec::new();
        for (line, column, reference) in lines.references() {
            let identifier = lines.identifier(reference);
            let target = self.items.number(routine.unit(), reference.address, identifier);
            if !identifier.is_empty() && self.items.all[target].kind != Kind::String {
                self.details(target)["identifier"] = identifier.into();
            }
            let usage = [Usage::Definition, Usage::Call, Usage::Read, Usage::Write]
                .iter()
                .position(|&it| it == reference.usage);
            references.push(json!([line, column, usage.unwrap_or(4), target]));
        }
        let owners = lines.owners();
        let instructions: Vec<_> =
            listing.iter().map(|(address, text)| format!("{address:#06x}  {}", printable(text))).collect();
        let details = self.details(item);
        details["references"] = references.into();
        details["owners"] =
            listing.iter().map(|(address, _)| owners.get(address).map_or(-1, |&line| line as i64)).collect();
        details["instructions"] = instructions.join("\n").into();
    }

    pub fn html(mut self, title: &str) -> String {
        for (_, holder, target) in self.items.pointers() {
            match &mut self.details(holder)["pointers"] {
                Value::Array(targets) => targets.push(target.into()),
                none => *none = json!([target]),
            }
        }
        let units = self.items.program.units();
        let item = |(number, item): (usize, &Item)| {
            let mut value = self.details.remove(&number).unwrap_or_else(|| json!({}));
            let unit = units.iter().position(|unit| std::ptr::eq(unit, item.unit)).filter(|_| units.len() > 1);
            let prefix = &item.kind.word()[..1];
            value["id"] =
                format!("{prefix}{}/{:x}", unit.map(|it| it.to_string()).unwrap_or_default(), item.address).into();
            (value["kind"], value["name"]) = (item.kind.word().into(), item.title().into());
            match item.kind {
                Kind::Import => value["origin"] = item.origin.map(printable).into(),
                _ => (value["address"], value["size"]) = (address(item.address).into(), item.size.into()),
            }
            match item.kind {
                Kind::String => {
                    value["text"] = item.name.split('\n').map(printable).collect::<Vec<_>>().join("\n").into()
                }
                Kind::Import => {}
                Kind::Function | Kind::Data => value["label"] = label(item.unit, item.address).into(),
            }
            // The C has no text for start-up code, nor for what was not asked for.
            if item.kind == Kind::Function && value["text"].is_null() {
                value["text"] = "/* This function is not part of the C. */".into();
            } else if item.kind == Kind::Data && value["identifier"].is_null() {
                value["identifier"] = printable(&item.name).into();
            }
            value
        };
        let items = array(self.items.all.iter().enumerate().map(item));
        let (title, declarations) = (json!(printable(title)), Value::from(self.declarations));
        PAGE.html(&[("title", &title), ("items", &items), ("declarations", &declarations)])
    }
}

/// How `--rename` names what lies at an address. The user pastes it into a shell.
fn label(unit: &Unit, address: u64) -> String {
    let is_plain = |member: &&str| member.chars().all(|c| c.is_ascii_alphanumeric() || "_./+-".contains(c));
    unit.binary().member().filter(is_plain).map(|member| format!("{member}:")).unwrap_or_default()
        + &format!("{address:#x}")
}
