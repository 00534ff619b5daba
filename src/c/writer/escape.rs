//! Escapes untrusted text, so that it cannot break out of a literal or a comment.

use std::fmt::Write;

pub fn write_string(bytes: &[u8], out: &mut String) {
    out.push('"');
    write_bytes(bytes, out);
    out.push('"');
}

/// A string whose characters have 2 or 4 bytes each.
pub fn write_wide_string(bytes: &[u8], unit: usize, out: &mut String) {
    out.push_str(if unit == 2 { "u\"" } else { "L\"" });
    for code in bytes.chunks(unit).map(|it| it.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte))) {
        match u8::try_from(code) {
            Ok(byte) => write_bytes(&[byte], out),
            Err(_) => _ = write!(out, "\\U{code:08x}"),
        }
    }
    out.push('"');
}

fn write_bytes(bytes: &[u8], out: &mut String) {
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend(['\\', byte.into()]),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            // Two question marks start a trigraph.
            b'?' if out.ends_with('?') => out.push_str("\\?"),
            b' '..=b'~' => out.push(byte.into()),
            _ => _ = write!(out, "\\{byte:03o}"),
        }
    }
}

pub fn write_character(byte: u8, out: &mut String) {
    let _ = match byte {
        b'\'' | b'\\' => write!(out, "'\\{}'", char::from(byte)),
        b'\t' | b'\n' | b'\r' => write!(out, "'{}'", byte.escape_ascii()),
        b' '..=b'~' => write!(out, "'{}'", char::from(byte)),
        _ => write!(out, "'\\{byte:03o}'"),
    };
}

/// A C comment, on one line, that holds any text.
pub fn comment(text: &str) -> String {
    let mut out = String::from("/* ");
    for c in text.chars() {
        match (out.as_bytes()[out.len() - 1], c) {
            (b'*', '/') | (b'/', '*') | (b'?', '?') => out.extend([' ', c]),
            (_, ' '..='~') => out.push(c),
            _ => out.extend(c.escape_default()),
        }
    }
    out + " */"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let mut out = String::new();
        write_string(b"a\"\\\n??/\x1b1", &mut out);
        b"'\"\\".iter().for_each(|&byte| write_character(byte, &mut out));
        assert_eq!(out, r#""a\"\\\n?\?/\0331"'\'''"''\\'"#);
        assert_eq!(comment("*/ x /*\n\u{1b}"), r"/* * / x / *\n\u{1b} */");
    }
}
