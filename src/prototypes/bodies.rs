//! Finds the labelled declarations in the body of a function, and reads nothing else there.

use super::syntax::{self, End};
use super::tokens::Token;

/// After these, `asm` starts a statement and is no label.
const STATEMENTS: [&str; 7] = ["if", "for", "while", "switch", "case", "default", "return"];

/// Whether a definition's body is code for a compiler, where a label asks for a register.
pub(super) fn is_inline(declaration: &[Token]) -> bool {
    declaration.iter().any(|token| matches!(token.text.trim_matches('_'), "inline" | "forceinline"))
}

/// The labelled declarations at any depth, each with the byte at which it ends and whether a `;` stands there.
pub(super) fn labelled<'t, 'a>(mut body: &'t [Token<'a>]) -> Vec<(&'t [Token<'a>], usize, bool)> {
    let mut found = Vec::new();
    while let Some(first) = body.first() {
        if matches!(first.text, "{" | "}" | "else" | "do") {
            body = &body[1..];
            continue;
        }
        let before = body;
        let (statement, end) = syntax::split_off(&mut body);
        let is_label = |pair: &[Token]| pair[0].text.trim_matches('_') == "asm" && pair[1].text == "(";
        if !STATEMENTS.contains(&first.text) && statement.windows(2).skip(2).any(is_label) {
            found.push((statement, before[statement.len().min(before.len() - 1)].offset, end == End::Semicolon));
        }
    }
    found
}
