//! Cuts C, IR and assembly into tokens, and colours them.

use anstyle::{AnsiColor, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Name,
    Keyword,
    Type,
    Function,
    Number,
    Text,
    Comment,
}

pub const KEYWORDS: &str = "break call case const continue default do else extern for function goto if inline phi return \
                        static struct switch symbol trap typedef undefined union unreachable volatile while";
pub const TYPES: &str = "_Bool char double f32 f64 f64x2 float i128 i16 i32 i64 int long short u128 u16 u32 u64 u8 unsigned \
                     void void_ptr";

impl Kind {
    fn style(self) -> Style {
        match self {
            Kind::Plain | Kind::Name => Style::new(),
            Kind::Keyword => AnsiColor::Magenta.on_default(),
            Kind::Type => AnsiColor::Cyan.on_default(),
            Kind::Function => AnsiColor::Blue.on_default().bold(),
            Kind::Number => AnsiColor::Yellow.on_default(),
            Kind::Text => AnsiColor::Green.on_default(),
            Kind::Comment => Style::new().dimmed(),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn first_token(text: &str) -> (Kind, usize) {
    let until = |stop: &dyn Fn(char) -> bool| {
        text.char_indices().skip(1).find(|&(_, c)| stop(c)).map_or(text.len(), |(at, _)| at)
    };
    match text.as_bytes() {
        [b'/', b'*', ..] => (Kind::Comment, text.find("*/").map_or(text.len(), |end| end + 2)),
        [b'/', b'/', ..] => (Kind::Comment, until(&|c| c == '\n')),
        &[quote @ (b'"' | b'\''), ref rest @ ..] => {
            let mut is_escaped = false;
            let closes = |&byte: &u8| {
                let was_escaped = is_escaped;
                is_escaped = !was_escaped && byte == b'\\';
                !was_escaped && byte == quote
            };
            (Kind::Text, rest.iter().position(closes).map_or(text.len(), |end| end + 2))
        }
        [b'0'..=b'9', ..] => (Kind::Number, until(&|c| !is_word(c) && c != '.')),
        _ if text.starts_with(is_word) => {
            let (word, rest) = text.split_at(until(&|c| !is_word(c)));
            let kind = match word {
                _ if KEYWORDS.split(' ').any(|keyword| keyword == word) => Kind::Keyword,
                _ if TYPES.split(' ').any(|name| name == word) => Kind::Type,
                _ if rest.starts_with('(') => Kind::Function,
                _ => Kind::Name,
            };
            (kind, word.len())
        }
        _ => (Kind::Plain, until(&|c| is_word(c) || "\"'/".contains(c))),
    }
}

/// The tokens, which add up to the text.
pub fn tokens(mut text: &str) -> impl Iterator<Item = (Kind, &str)> {
    std::iter::from_fn(move || {
        let (kind, length) = (!text.is_empty()).then(|| first_token(text))?;
        let token;
        (token, text) = text.split_at(length);
        Some((kind, token))
    })
}

pub fn paint(text: &str) -> String {
    tokens(text).map(|(kind, token)| format!("{0}{token}{0:#}", kind.style())).collect()
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;

    #[test]
    fn strings_and_comments_are_one_token_each() {
        let kinds: Vec<_> =
            tokens(r#"u8 f("a\"/*é", 1.5) /* if */ é if"#).map(|token| token.0).filter(|&kind| kind != Plain).collect();
        assert_eq!(kinds, [Type, Function, Text, Number, Comment, Keyword]);
    }
}
