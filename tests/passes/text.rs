//! The text form.

use minidec::ir::{Function, MAX_EXPR_DEPTH, parse};

const CLEAN: &str = "function f(x, p:64) -> 32 {\nb0:\n  y = x + p->field_4\n  return y\n}\n";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for saved in [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(' ', "\t"),
        CLEAN.replace('\n', " // a comment, with { and \"\n\n"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', " "),
    ] {
        assert_eq!(crate::parse(&saved).to_string(), CLEAN, "{saved:?}");
    }
}

#[test]
fn an_error_names_its_line_and_column() {
    for (wrong, right, line, column) in [
        ("x + ", "x + ) ", 3, 11),
        ("return y", "return z", 4, 3),
        ("return y", "goto b7", 4, 8),
        ("return y", "return p", 4, 3),
        ("p:64", "p:63", 1, 16),
        ("x + ", "0x1ffffffff + x + ", 3, 7),
        ("}\n", "", 5, 1),
    ] {
        let error = parse(&CLEAN.replace(wrong, right)).unwrap_err();
        assert_eq!((error.line, error.column), (line, column), "{right}: {error}");
    }
}

#[test]
fn every_truncation_of_a_file_is_an_error_and_not_a_panic() {
    let text = include_str!("stored/version-1.ir");
    let first = text.find("\n}").unwrap();
    for end in (0..first).filter(|&end| text.is_char_boundary(end)) {
        assert!(parse(&text[..end]).is_err());
    }
}

#[test]
fn expressions_past_the_limit_are_refused() {
    let returning = |value: String| format!("function f(x) -> 32 {{ b0: return {value} }}").parse::<Function>();
    assert!(returning("~".repeat(MAX_EXPR_DEPTH - 1) + "x").is_ok());
    for value in ["~".repeat(MAX_EXPR_DEPTH) + "x", "(".repeat(1_000_000) + "x", "x + ".repeat(1_000_000) + "x"] {
        assert!(returning(value).unwrap_err().problem.contains("deep"));
    }
}

/// The file has every construct of the format, and must never be edited: it stands for what users have stored.
#[test]
fn a_stored_file_opens_whole() {
    let text = include_str!("stored/version-1.ir");
    let printed: Vec<_> = parse(text).unwrap().iter().map(|function| format!("{function:#}")).collect();
    assert_eq!(printed.join("\n"), text);
}
