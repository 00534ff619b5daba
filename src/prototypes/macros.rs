//! The macros that stand for numbers, as the lengths of arrays often do.

use rustc_hash::FxHashMap;

/// No longer text is kept, so macros that double one another stay small.
const MAX_TOKENS: usize = 64;
const OPERATORS: [&str; 13] = ["(", ")", "+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "~"];

/// The text of each macro, if that is arithmetic on numbers. Conditions are not evaluated, so a macro that is defined
/// in two ways has none.
#[derive(Default)]
pub(super) struct Macros<'a>(FxHashMap<&'a str, Option<Vec<&'a str>>>);

impl<'a> Macros<'a> {
    /// Takes in the tokens of a directive.
    pub fn follow(&mut self, directive: &[&'a str]) {
        let (name, text) = match *directive {
            ["define", name, ref text @ ..] => (name, self.arithmetic(text)),
            ["undef", name] if self.0.contains_key(name) => (name, None),
            _ => return,
        };
        self.0
            .entry(name)
            .and_modify(|known| _ = known.take_if(|known| Some(&*known) != text.as_ref()))
            .or_insert(text);
    }

    fn arithmetic(&self, text: &[&'a str]) -> Option<Vec<&'a str>> {
        let expanded: Vec<_> = text.iter().flat_map(|word| self.expand(word)).copied().take(MAX_TOKENS + 1).collect();
        let is_number = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
        let is_arithmetic = expanded.iter().all(|word| is_number(word) || OPERATORS.contains(word));
        (is_arithmetic && expanded.iter().any(is_number) && expanded.len() <= MAX_TOKENS).then_some(expanded)
    }

    /// What a token stands for, which is mostly itself.
    pub fn expand<'s>(&'s self, token: &'s &'a str) -> &'s [&'a str] {
        self.0.get(token).and_then(Option::as_deref).unwrap_or(std::slice::from_ref(token))
    }
}
