//! Cuts the text form into tokens, and is the cursor that the parser moves over them.

use crate::ir::names::is_word_byte;

/// A fault in IR text, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct ParseError {
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
    /// What is wrong.
    pub problem: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Number,
    /// Text in double quotes.
    Quoted,
    /// A width that touches what it belongs to, as in `x:64`.
    Width,
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a str,
    pub(crate) offset: usize,
}

/// Longer spellings stand before their prefixes.
const PUNCTUATION: [&str; 40] = [
    "...", ">>u", ">>s", "<=s", "<=u", ">=s", ">=u", "..", "->", "=>", "==", "!=", "<<", "<s", "<u", ">s", ">u", "+",
    "-", "*", "/", "%", "&", "|", "^", "~", "!", "?", ":", "=", "(", ")", "[", "]", "{", "}", ",", ";", "@", "#",
];

pub(crate) struct Tokens<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(source: &'a str) -> Result<Tokens<'a>, ParseError> {
        let source = source.trim_start_matches('\u{feff}');
        let mut cursor = Tokens { source, tokens: Vec::new(), next: 0 };
        let mut rest = source;
        loop {
            let touches = !rest.starts_with(char::is_whitespace);
            rest = rest.trim_start();
            let offset = source.len() - rest.len();
            if rest.starts_with("//") {
                rest = rest.trim_start_matches(|char| char != '\n' && char != '\r');
                continue;
            }
            let (kind, length) = measure(rest, touches).map_err(|problem| cursor.error_at(offset, problem))?;
            cursor.tokens.push(Token { kind, text: &rest[..length], offset });
            if kind == Kind::End {
                return Ok(cursor);
            }
            rest = &rest[length..];
        }
    }

    pub(crate) fn error_at(&self, offset: usize, problem: impl Into<String>) -> ParseError {
        let before = &self.source[..offset];
        let column = before.chars().rev().take_while(|&char| char != '\n').count() + 1;
        ParseError { line: before.matches('\n').count() + 1, column, problem: problem.into() }
    }

    pub(crate) fn expected(&self, what: &str) -> ParseError {
        let found = self.peek();
        let shown: String = found.text.chars().take(40).flat_map(char::escape_debug).collect();
        let shown = if found.kind == Kind::End { "the end of the text".into() } else { format!("`{shown}`") };
        self.error_at(found.offset, format!("expected {what}, found {shown}"))
    }

    pub(crate) fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub(crate) fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.next + distance).min(self.tokens.len() - 1)]
    }

    pub(crate) fn advance(&mut self) -> Token<'a> {
        self.next += 1;
        self.tokens[(self.next - 1).min(self.tokens.len() - 1)]
    }

    pub(crate) fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    pub(crate) fn expect(&mut self, text: &str) -> Result<(), ParseError> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub(crate) fn take(&mut self, kind: Kind, what: &str) -> Result<Token<'a>, ParseError> {
        if self.peek().kind == kind { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    /// A decimal or hexadecimal number that fits in `T`.
    pub(crate) fn number<T: TryFrom<u128>>(&mut self) -> Result<T, ParseError> {
        let Token { text, offset, .. } = self.take(Kind::Number, "a number")?;
        let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
        let number = u128::from_str_radix(hex.unwrap_or(text), if hex.is_some() { 16 } else { 10 });
        let number = number.map_err(|why| self.error_at(offset, format!("cannot read this number: {why}")))?;
        T::try_from(number).map_err(|_| self.error_at(offset, "this number is too large"))
    }

    /// The number after a word, if those two come next.
    pub(crate) fn attribute<T: TryFrom<u128>>(&mut self, word: &str) -> Result<Option<T>, ParseError> {
        (self.ahead(1).kind == Kind::Number && self.eat(word)).then(|| self.number()).transpose()
    }

    /// The bytes between double quotes.
    pub(crate) fn quoted(&mut self) -> Result<Vec<u8>, ParseError> {
        let Token { text, offset, .. } = self.take(Kind::Quoted, "text in double quotes")?;
        unescape(&text.as_bytes()[1..text.len() - 1])
            .ok_or_else(|| self.error_at(offset, "this text has an unknown escape"))
    }

    /// A word, or any text in double quotes.
    pub(crate) fn name(&mut self) -> Result<String, ParseError> {
        let token = self.peek();
        match token.kind {
            Kind::Quoted => {
                String::from_utf8(self.quoted()?).map_err(|_| self.error_at(token.offset, "a name must be UTF-8"))
            }
            _ => Ok(self.take(Kind::Word, "a name")?.text.to_owned()),
        }
    }
}

/// The kind and length of the token at the start of `rest`.
fn measure(rest: &str, touches: bool) -> Result<(Kind, usize), String> {
    let bytes = rest.as_bytes();
    let word_end = |from: usize| from + bytes[from..].iter().take_while(|&&byte| is_word_byte(byte)).count();
    Ok(match bytes {
        [] => (Kind::End, 0),
        [b'0'..=b'9', ..] => match bytes[word_end(0)..] {
            [b'.', b'0'..=b'9', ..] => (Kind::Number, word_end(word_end(0) + 1)),
            _ => (Kind::Number, word_end(0)),
        },
        [first, ..] if is_word_byte(*first) => (Kind::Word, word_end(0)),
        [b':', b'0'..=b'9', ..] if touches => (Kind::Width, word_end(1)),
        // Only spaces tell `a /u b` from a division by the variable `u`.
        [b'/' | b'%', b'u', after, ..] if !touches && after.is_ascii_whitespace() => (Kind::Punctuation, 2),
        [b'"', inside @ ..] => {
            let mut escaped = false;
            let end = inside.iter().take_while(|&&byte| byte != b'\n').position(|&byte| {
                let closes = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                closes
            });
            (Kind::Quoted, end.ok_or("this text has no closing quote")? + 2)
        }
        _ => match PUNCTUATION.iter().find(|it| it.bytes().eq(rest.bytes().take(it.len()))) {
            Some(spelling) => (Kind::Punctuation, spelling.len()),
            None if rest.starts_with(['<', '>']) => {
                return Err("say whether this is signed, as in `<s`, `>=u` or `>>s`".into());
            }
            None => return Err(format!("unexpected character {:?}", rest.chars().next().unwrap_or_default())),
        },
    })
}

fn unescape(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while !text.is_empty() {
        let (byte, length) = match *text {
            [b'\\', b'x', high, low, ..] => {
                ((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8, 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', plain @ (b'\\' | b'"' | b'\''), ..] => (plain, 2),
            [b'\\', ..] | [] => return None,
            [plain, ..] => (plain, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
    Some(bytes)
}
