//! A story as text: the first and last stages whole, and each pass as a diff.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use similar::ChangeTag;

use super::Story;
use crate::highlight;

/// How many unchanged lines are shown around a change.
const CONTEXT: usize = 2;

pub fn text(story: &Story, has_colour: bool) -> String {
    let (bold, dim) = (Style::new().bold(), Style::new().dimmed());
    let mut out = format!("{bold}{}{bold:#}\n", story.title);
    for (index, stage) in story.stages.iter().enumerate() {
        _ = write!(out, "\n{bold}== {}{bold:#}: {}", stage.name, stage.summary);
        if let Some((word, reason)) = &stage.verdict {
            let style = if reason.is_empty() { AnsiColor::Green } else { AnsiColor::Red }.on_default();
            _ = write!(out, " {style}[{word}{}{reason}]{style:#}", if reason.is_empty() { "" } else { ": " });
        }
        out.push('\n');
        for note in &stage.notes {
            let (style, separator) =
                (AnsiColor::Cyan.on_default(), if note.details.len() > 1 { "\n    " } else { " " });
            _ = writeln!(out, "* {style}{}{style:#}:{separator}{}", note.title, note.details.join(separator));
        }
        let Some(changes) = story.changes(index) else {
            stage.lines.iter().for_each(|line| _ = writeln!(out, "  {}", highlight::paint(&line.text)));
            continue;
        };
        let is_near = |at: usize| {
            changes[at.saturating_sub(CONTEXT)..]
                .iter()
                .take(at.min(CONTEXT) + 1 + CONTEXT)
                .any(|change| change.tag() != ChangeTag::Equal)
        };
        for (at, change) in changes.iter().enumerate() {
            let (text, red, green) = (&change.value().text, AnsiColor::Red.on_default(), AnsiColor::Green.on_default());
            _ = match change.tag() {
                ChangeTag::Delete => writeln!(out, "{red}- {text}{red:#}"),
                ChangeTag::Insert => writeln!(out, "{green}+ {text}{green:#}"),
                ChangeTag::Equal if is_near(at) => writeln!(out, "  {text}"),
                ChangeTag::Equal if at == 0 || is_near(at - 1) => writeln!(out, "  {dim}...{dim:#}"),
                ChangeTag::Equal => Ok(()),
            };
        }
    }
    if has_colour { out } else { anstream::adapter::strip_str(&out).to_string() }
}
