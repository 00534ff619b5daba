//! The text form, which parses back to the function that was printed. `docs/ir.md` describes it.

mod lex;
mod numeral;
mod parse;
mod parse_expr;
mod print;
mod spelling;

pub use lex::ParseError;
pub(crate) use lex::{Kind, Tokens};
pub use numeral::{Numeral, Reading};
pub use parse::parse;
pub(crate) use spelling::{Operator, infix_precedence};

const KEYWORDS: [&str; 18] = [
    "as",
    "at",
    "call",
    "else",
    "false",
    "float",
    "frame",
    "function",
    "goto",
    "if",
    "phi",
    "return",
    "switch",
    "symbol",
    "trap",
    "true",
    "undefined",
    "unreachable",
];

pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.bytes().all(lex::is_word_byte)
}

/// Whether a variable may have this name.
pub(super) fn is_free_name(text: &str) -> bool {
    is_identifier(text) && !KEYWORDS.contains(&text)
}
