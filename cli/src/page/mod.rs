//! What the web pages share. Each is one file, whose script builds it from JSON and only ever sets text.

use std::fmt::{Display, Write};

use serde_json::json;

use crate::highlight::{KEYWORDS, TYPES};

/// The parts of one kind of page. None holds anything from a binary.
pub struct Page {
    pub body: &'static str,
    pub style: &'static str,
    pub scripts: &'static [&'static str],
}

/// JavaScript's numbers cannot hold every address.
pub fn address(address: u64) -> String {
    format!("{address:x}")
}

/// A JSON array of items that print as JSON. As one `Value`, a long one would take many times the memory.
pub fn array(items: impl IntoIterator<Item: Display>) -> String {
    let mut text = String::from("[");
    for (at, item) in items.into_iter().enumerate() {
        _ = write!(text, "{}{item}", if at == 0 { "" } else { "," });
    }
    text + "]"
}

/// The same for an object, whose keys need no escapes.
pub fn object(members: &[(&str, &dyn Display)]) -> String {
    let mut text = String::from("{");
    for (at, (key, value)) in members.iter().enumerate() {
        _ = write!(text, "{}\"{key}\":{value}", if at == 0 { "" } else { "," });
    }
    text + "}"
}

impl Page {
    /// The page, whose scripts find an [`object`] with these members under the name `data`.
    pub fn html(&self, members: &[(&str, &dyn Display)]) -> String {
        let words = json!({ "keyword": KEYWORDS, "type": TYPES });
        format!(
            include_str!("page.html"),
            style = [include_str!("common.css"), self.style].concat(),
            body = self.body,
            // Without a `<`, nothing can close the script or open a comment.
            data = object(&[members, &[("words", &words)]].concat()).replace('<', "\\u003c"),
            script = [&[include_str!("common.js")], self.scripts].concat().join("\n"),
        )
    }
}
