//! What the web pages share. Each is one file, whose script builds it from JSON and only ever sets text.

use serde_json::{Value, json};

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

impl Page {
    /// The page, whose scripts find `data` under that name.
    pub fn html(&self, mut data: Value) -> String {
        data["words"] = json!({ "keyword": KEYWORDS, "type": TYPES });
        format!(
            include_str!("page.html"),
            style = [include_str!("common.css"), self.style].concat(),
            body = self.body,
            // Without a `<`, nothing can close the script or open a comment.
            data = data.to_string().replace('<', "\\u003c"),
            script = [&[include_str!("common.js")], self.scripts].concat().join("\n"),
        )
    }
}
