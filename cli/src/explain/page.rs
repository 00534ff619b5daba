//! A story as one web page.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use similar::ChangeTag;

use super::{Note, Story};
use crate::page::{Page, address, array, object};

const PAGE: Page = Page {
    body: include_str!("page.html"),
    style: include_str!("page.css"),
    scripts: &[include_str!("graph.js"), include_str!("page.js")],
};

pub fn html(story: &Story) -> String {
    // Most lines are the same in many stages, so each is stored once.
    let (mut lines, mut numbers) = (Vec::new(), FxHashMap::default());
    let mut row = |line, change: Option<&str>| {
        let number = *numbers.entry(line).or_insert_with(|| {
            lines.push(line);
            lines.len() - 1
        });
        change.map_or_else(|| json!([number]), |change| json!([number, change]))
    };
    let stages = array(story.stages.iter().enumerate().map(|(index, stage)| {
        let rows = match story.changes(index) {
            Some(changes) => array(changes.iter().map(|change| match (change.tag(), change.new_index()) {
                (ChangeTag::Equal, Some(new)) => row(&stage.lines[new], None),
                (tag, _) => row(change.value(), Some(if tag == ChangeTag::Insert { "added" } else { "removed" })),
            })),
            None => array(stage.lines.iter().map(|line| row(line, None))),
        };
        object(&[
            ("name", &json!(stage.name)),
            ("summary", &json!(stage.summary)),
            ("verdict", &json!(stage.verdict)),
            ("notes", &array(stage.notes.iter().map(note))),
            ("rows", &rows),
            ("graph", &array(stage.graph.iter().map(|block| json!(block)))),
        ])
    }));
    let lines = array(lines.iter().map(|line| json!({ "origin": line.origin.map(address), "text": line.text })));
    let inputs: Value = story.inputs.iter().map(|(&reader, writers)| (address(reader), addresses(writers))).collect();
    PAGE.html(&[("title", &json!(story.title)), ("lines", &lines), ("stages", &stages), ("inputs", &inputs)])
}

fn note(note: &Note) -> Value {
    json!({ "title": note.title, "details": note.details, "origins": addresses(&note.origins) })
}

fn addresses<'a>(list: impl IntoIterator<Item = &'a u64>) -> Value {
    list.into_iter().copied().map(address).collect()
}
