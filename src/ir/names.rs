//! Which names a variable may have: those that the text form reads back.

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

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.bytes().all(is_word_byte)
}

/// Whether a variable may have this name.
pub(super) fn is_free_name(text: &str) -> bool {
    is_identifier(text) && !KEYWORDS.contains(&text)
}
