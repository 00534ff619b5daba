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
    let mut number = |line| {
        *numbers.entry(line).or_insert_with(|| {
            lines.push(line);
            lines.len() - 1
        })
    };
    let mut previous = Vec::new();
    let stages = array(story.stages.iter().enumerate().map(|(index, stage)| {
        let old = std::mem::take(&mut previous);
        let rows = match story.changes(index) {
            Some(changes) => array(changes.iter().map(|change| {
                let Some(new) = change.new_index().map(|at| &stage.lines[at]) else {
                    return json!([number(change.value()), "removed"]);
                };
                // The diff spares most lines the lookup.
                let kept = change.old_index().filter(|_| change.value().origin == new.origin);
                let own = kept.map_or_else(|| number(new), |at| old[at]);
                previous.push(own);
                if change.tag() == ChangeTag::Insert { json!([own, "added"]) } else { json!([own]) }
            })),
            None => {
                previous.extend(stage.lines.iter().map(&mut number));
                array(previous.iter().map(|own| json!([own])))
            }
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
