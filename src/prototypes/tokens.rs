//! Splits C into tokens, without its comments and directives. Only macros that stand for numbers are expanded.

use super::macros::Macros;

/// What is wrong, and at which byte of the text.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub offset: usize,
    pub message: String,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub offset: usize,
    /// The largest alignment that `#pragma pack` allows here.
    pub packing: Option<u64>,
    /// Whether a line marker of the preprocessor says that it comes from a system header.
    pub is_system: bool,
}

/// The longest come first.
const OPERATORS: [&str; 13] = ["...", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "->", "++", "--", "::"];

pub(super) fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$'
}

pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, Fault> {
    let mut rest = text.trim_start_matches('\u{feff}');
    let (mut found, mut packing, mut is_system) = (Vec::new(), Packing::default(), false);
    let mut macros = Macros::default();
    let unclosed = |rest: &str| Fault { offset: text.len() - rest.len(), message: "the comment is not closed".into() };
    loop {
        rest = rest.trim_start();
        let Some(first) = rest.chars().next() else { return Ok(found) };
        rest = match rest.as_bytes() {
            [b'/', b'*', ..] => past_comment(rest).map_err(unclosed)?,
            [b'/', b'/', ..] => past_line(rest).map_err(unclosed)?,
            [b'\\', b'\r' | b'\n', ..] => &rest[1..],
            [b'#', ..] => {
                let after = past_line(rest).map_err(unclosed)?;
                let directive = rest[1..rest.len() - after.len()].trim();
                if directive.starts_with(|c: char| c.is_ascii_digit()) {
                    is_system = directive.rsplit('"').next().is_some_and(|flags| flags.contains('3'));
                }
                packing.follow(directive);
                macros.follow(&words(directive));
                after
            }
            _ => {
                let (length, offset) = (token_length(rest, first), text.len() - rest.len());
                let token = |&text| Token { text, offset, packing: packing.current, is_system };
                found.extend(macros.expand(&&rest[..length]).iter().map(token));
                &rest[length..]
            }
        };
    }
}

fn token_length(text: &str, first: char) -> usize {
    match first {
        '"' | '\'' => quoted_length(text, first),
        '0'..='9' => text.find(|c| !is_word_character(c) && c != '.').unwrap_or(text.len()),
        _ if is_word_character(first) => text.find(|c| !is_word_character(c)).unwrap_or(text.len()),
        _ => OPERATORS.iter().find(|&it| text.starts_with(it)).map_or(first.len_utf8(), |it| it.len()),
    }
}

/// The tokens of a directive whose comments are closed.
fn words(mut directive: &str) -> Vec<&str> {
    let mut found = Vec::new();
    while let Some(first) = directive.chars().next().filter(|_| !directive.starts_with("//")) {
        if directive.starts_with("/*") {
            directive = past_comment(directive).unwrap_or_default();
            continue;
        }
        let (word, rest) = directive.split_at(token_length(directive, first));
        found.extend((!first.is_whitespace() && first != '\\').then_some(word));
        directive = rest;
    }
    found
}

/// The length of the literal that the text starts with, or of its quote alone if its line does not close it.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    let end = text[1..].find(|c| {
        let ends = c == '\n' || c == quote && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    });
    end.filter(|end| text[1 + end..].starts_with(quote)).map_or(1, |end| end + 2)
}

/// What follows the `/*` comment that the text starts with, or else the comment, which is not closed.
fn past_comment(text: &str) -> Result<&str, &str> {
    text[2..].split_once("*/").map(|(_, after)| after).ok_or(text)
}

/// What follows the directive or `//` comment that the text starts with. A backslash or a `/*` comment continues a line.
fn past_line(mut text: &str) -> Result<&str, &str> {
    let (mut is_comment, mut is_quoted) = (false, false);
    while let Some(first) = text.chars().next() {
        is_comment |= !is_quoted && text.starts_with("//");
        is_quoted ^= first == '"';
        text = match text.as_bytes() {
            [b'\n' | b'\r', ..] => break,
            [b'\\', b'\r', b'\n', ..] => &text[3..],
            [b'\\', b'\n' | b'\r' | b'"', ..] => &text[2..],
            [b'/', b'*', ..] if !is_comment && !is_quoted => past_comment(text)?,
            _ => &text[first.len_utf8()..],
        };
    }
    Ok(text)
}

/// The state of `#pragma pack`.
#[derive(Default)]
struct Packing {
    current: Option<u64>,
    pushed: Vec<Option<u64>>,
}

impl Packing {
    fn follow(&mut self, directive: &str) {
        let mut words = directive.split(|c| !is_word_character(c)).filter(|word| !word.is_empty()).peekable();
        if (words.next(), words.next()) != (Some("pragma"), Some("pack")) {
            return;
        }
        if words.peek().is_none() {
            self.current = None;
        }
        for word in words {
            match word {
                "push" => self.pushed.push(self.current),
                "pop" => self.current = self.pushed.pop().flatten(),
                _ => self.current = word.parse().ok().filter(|limit: &u64| limit.is_power_of_two()).or(self.current),
            }
        }
    }
}
