//! A story as one web page.

use std::collections::HashMap;

use serde_json::{Value, json};
use similar::ChangeTag;

use super::{Line, Story};
use crate::page::{Page, address};

const PAGE: Page = Page {
    body: include_str!("page.html"),
    style: include_str!("page.css"),
    scripts: &[include_str!("graph.js"), include_str!("page.js")],
};

pub fn html(story: &Story) -> String {
    // Most lines are the same in many stages, so each is stored once.
    let (mut lines, mut numbers) = (Vec::new(), HashMap::new());
    let mut number = |line: &Line| {
        *numbers.entry(line.clone()).or_insert_with(|| {
            lines.push(json!({ "origin": line.origin.map(address), "text": line.text }));
            lines.len() - 1
        })
    };
    let mut stages = Vec::new();
    for (index, stage) in story.stages.iter().enumerate() {
        let rows: Vec<_> = match story.changes(index) {
            Some(changes) => {
                let row = |change: &similar::Change<&Line>| match (change.tag(), change.new_index()) {
                    (ChangeTag::Equal, Some(new)) => json!([number(&stage.lines[new])]),
                    (tag, _) => {
                        json!([number(change.value()), if tag == ChangeTag::Insert { "added" } else { "removed" }])
                    }
                };
                changes.iter().map(row).collect()
            }
            None => stage.lines.iter().map(|line| json!([number(line)])).collect(),
        };
        let note = |note: &super::Note| json!({ "title": note.title, "details": note.details, "origins": note.origins.iter().copied().map(address).collect::<Value>() });
        stages.push(json!({
            "name": stage.name,
            "summary": stage.summary,
            "verdict": stage.verdict,
            "notes": stage.notes.iter().map(note).collect::<Value>(),
            "rows": rows,
            "graph": stage.graph,
        }));
    }
    let inputs = story
        .inputs
        .iter()
        .map(|(&reader, writers)| (address(reader), writers.iter().copied().map(address).collect::<Value>()));
    let data = json!({ "title": story.title, "lines": lines, "stages": stages, "inputs": inputs.collect::<Value>() });
    PAGE.html(data)
}
