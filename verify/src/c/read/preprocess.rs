//! The preprocessor: comments, conditionals and macros, as gcc has them on Linux. It has no `#include`, `#` or `##`.

use rustc_hash::FxHashMap;

use super::{Result, unread};

/// The longest come first.
const PUNCTUATORS: [&str; 22] = [
    "...", "<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "->", "++", "--", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=",
];

/// gcc defines the first two. The others respell what the parser does not know: a cast binds as `__real__` does.
const PREDEFINED: [(&str, &str); 6] = [
    ("linux", "1"),
    ("unix", "1"),
    ("__thread", "_Thread_local"),
    ("__int128", "long long long"),
    ("__real__", "(__real_part)"),
    ("__imag__", "(__imaginary_part)"),
];

/// The options that only keep gcc from an optimization, and change no meaning.
const PASSES_OFF: [&str; 8] = [
    "wrapv-pointer",
    "no-delete-null-pointer-checks",
    "no-tree-loop-vectorize",
    "no-predictive-commoning",
    "no-loop-interchange",
    "no-tree-loop-distribution",
    "no-tree-loop-distribute-patterns",
    "no-loop-unroll-and-jam",
];

/// The reserved names that gcc is known not to define on Linux. It may define any other.
const NOT_PREDEFINED: [&str; 4] = ["__clang__", "__clang_major__", "__APPLE__", "_WIN64"];

/// The declaration that marks the place of the pragma against fusing a product and a sum.
pub const NO_CONTRACTION: &str = "__no_contraction";
/// The same for the pragma against type-based alias analysis.
pub const NO_STRICT_ALIASING: &str = "__no_strict_aliasing";

pub fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && !token.ends_with(['"', '\''])
}

/// The tokens of a text, with the ends of its lines and without its comments.
pub fn tokens(text: &str) -> Vec<&str> {
    let (mut rest, mut found) = (text, Vec::new());
    while let Some(first) = rest.chars().next() {
        let bytes = rest.as_bytes();
        let word = |is_number: bool| {
            let goes_on = |at: usize| match bytes[at] {
                b'.' => is_number,
                b'+' | b'-' => is_number && b"eEpP".contains(&bytes[at - 1]),
                byte => byte.is_ascii_alphanumeric() || byte == b'_',
            };
            (1..bytes.len()).find(|&at| !goes_on(at)).unwrap_or(bytes.len())
        };
        let (length, is_token) = match bytes {
            [b'/', b'*', ..] => (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), false),
            [b'/', b'/', ..] => (rest.find('\n').unwrap_or(rest.len()), false),
            [b'"' | b'\'', ..] => (quoted_length(bytes), true),
            [b'L' | b'u' | b'U', b'"' | b'\'', ..] => (1 + quoted_length(&bytes[1..]), true),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (word(true), true),
            _ if first.is_ascii_alphabetic() || first == '_' => (word(false), true),
            _ if first.is_ascii_whitespace() => (1, first == '\n'),
            _ => (PUNCTUATORS.iter().find(|&it| rest.starts_with(it)).map_or(first.len_utf8(), |it| it.len()), true),
        };
        found.extend(is_token.then(|| &rest[..length]));
        rest = &rest[length..];
    }
    found
}

/// The length of the literal that the bytes start with, or of its quote alone if its line does not close it.
fn quoted_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at).filter(|&&byte| byte != b'\n') {
        if byte == bytes[0] {
            return at + 1;
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    1
}

/// How a token changes the depth of brackets.
pub fn nesting(token: &str) -> isize {
    match token {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

/// The length of the bracketed group that the tokens start with, or 1. An unclosed group takes them all.
pub fn group_length<'a>(tokens: impl ExactSizeIterator<Item = &'a str>) -> usize {
    let (mut depth, count) = (0, tokens.len());
    tokens.take_while(|token| (depth += nesting(token), depth > 0).1).count().saturating_add(1).min(count)
}

struct Macro {
    params: Option<Vec<String>>,
    body: Vec<String>,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    /// Whether it came out of its own macro, so that it is never expanded again.
    is_painted: bool,
}

pub struct Preprocessor {
    macros: FxHashMap<String, Macro>,
}

impl Default for Preprocessor {
    fn default() -> Preprocessor {
        let define = |(name, body): (&str, &str)| {
            (name.into(), Macro { params: None, body: tokens(body).into_iter().map(Into::into).collect() })
        };
        Preprocessor { macros: PREDEFINED.into_iter().map(define).collect() }
    }
}

impl Preprocessor {
    /// The text without directives and with its macros expanded. Those that it defines stay for the next text.
    pub fn run(&mut self, text: &str) -> Result<String> {
        let (all, mut out, mut pending) = (tokens(text), String::new(), Vec::new());
        let is_spliced = text.split('\n').any(|line| line.trim_end().ends_with('\\'));
        let hides_directive = all
            .windows(2)
            .any(|pair| matches!(pair, ["_Pragma" | NO_CONTRACTION | NO_STRICT_ALIASING, _] | ["%", ":"]));
        if is_spliced || hides_directive || text.contains('\r') {
            return unread("a spliced line, a carriage return, a digraph or `_Pragma`");
        }
        // For each open conditional: whether it is being read, and whether any of its groups has been.
        let mut open: Vec<(bool, bool)> = Vec::new();
        for line in all.split_inclusive(|&token| token == "\n") {
            let is_read = open.iter().all(|group| group.0);
            let ["#", directive @ ..] = line.strip_suffix(&["\n"]).unwrap_or(line) else {
                pending.extend(line.iter().filter(|_| is_read).map(|&text| Token { text, is_painted: false }));
                continue;
            };
            self.write(&std::mem::take(&mut pending), &mut out)?;
            match (directive, open.last_mut()) {
                (["if" | "ifdef" | "ifndef", ..], _) => open.push(self.holds(directive).map(|holds| (holds, holds))?),
                (["elif" | "else", ..], Some((is_on, was_on))) => {
                    *is_on = !*was_on && self.holds(directive)?;
                    *was_on |= *is_on;
                }
                (["endif"], Some(_)) => _ = open.pop(),
                _ if is_read => self.obey(directive, &mut out)?,
                _ => {}
            }
        }
        self.write(&pending, &mut out)?;
        Ok(out)
    }

    fn holds(&self, condition: &[&str]) -> Result<bool> {
        let is_open =
            |name: &&str| name.starts_with('_') && !self.macros.contains_key(*name) && !NOT_PREDEFINED.contains(name);
        match *condition {
            _ if let Some(name) = condition.iter().copied().find(is_open) => {
                unread(format_args!("a test of `{name}`, which the compiler may define"))
            }
            ["else"] => Ok(true),
            ["ifdef", name] | [_, "defined", name] => Ok(self.macros.contains_key(name)),
            ["ifndef", name] => Ok(!self.macros.contains_key(name)),
            [_, name, ">=", least] if is_word(name) && !self.macros.contains_key(name) => {
                least.parse::<u64>().map(|least| least == 0).or_else(|_| unread("a bound that is no number"))
            }
            _ => unread(format_args!("the condition `#{}`", condition.join(" "))),
        }
    }

    fn obey(&mut self, directive: &[&str], out: &mut String) -> Result<()> {
        let owned = |tokens: &[&str]| tokens.iter().map(|&token| token.to_owned()).collect();
        match *directive {
            ["define", name, ref rest @ ..] => {
                // Only a parenthesis that touches the name opens the parameters.
                let has_params = rest
                    .first()
                    .is_some_and(|next| *next == "(" && next.as_ptr() == name.as_bytes().as_ptr_range().end);
                let (params, body) = rest.split_at(if has_params { group_length(rest.iter().copied()) } else { 0 });
                let names = params.iter().filter(|&&param| is_word(param) || param == "...");
                let names = names.map(|&param| if param == "..." { "__VA_ARGS__" } else { param }.to_owned());
                self.macros
                    .insert(name.into(), Macro { params: has_params.then(|| names.collect()), body: owned(body) });
            }
            ["undef", name] => _ = self.macros.remove(name),
            ["pragma", "GCC", "optimize", "(", "\"fp-contract=off\"", ")"] => out.extend([NO_CONTRACTION, " ; "]),
            ["pragma", "GCC", "diagnostic", ..] => {}
            ["pragma", "GCC", "optimize", "(", ref options @ .., ")"]
                if options.iter().all(|option| *option == "," || PASSES_OFF.contains(&option.trim_matches('"'))) => {}
            ["pragma", "GCC", "optimize", "(", "\"no-strict-aliasing\"", ")"] => {
                out.extend([NO_STRICT_ALIASING, " ; "])
            }
            _ => return unread(format_args!("the directive `#{}`", directive.join(" "))),
        }
        Ok(())
    }

    fn write(&self, tokens: &[Token], out: &mut String) -> Result<()> {
        self.expand(tokens, &mut Vec::new())?.iter().for_each(|token| out.extend([token.text, " "]));
        Ok(())
    }

    /// `active` names the macros whose expansions these tokens are part of.
    fn expand<'a>(&'a self, mut tokens: &[Token<'a>], active: &mut Vec<&'a str>) -> Result<Vec<Token<'a>>> {
        let mut out = Vec::with_capacity(tokens.len());
        while let Some(&token) = tokens.split_off_first() {
            let token = Token { is_painted: token.is_painted || active.contains(&token.text), ..token };
            let is_called = tokens.first().is_some_and(|next| next.text == "(");
            let found =
                self.macros.get(token.text).filter(|it| !token.is_painted && (is_called || it.params.is_none()));
            let Some(Macro { params, body }) = found else {
                out.push(token);
                continue;
            };
            let mut args = Vec::new();
            if let Some(params) = params {
                let (group, rest) = tokens.split_at(group_length(tokens.iter().map(|token| token.text)));
                let (inner, mut depth) = (group.get(1..group.len() - 1).unwrap_or_default(), 0);
                let separates = |token: &Token| (depth += nesting(token.text), depth == 0 && token.text == ",").1;
                args =
                    inner.splitn(params.len(), separates).map(|arg| self.expand(arg, active)).collect::<Result<_>>()?;
                tokens = rest;
                if args.len() < params.len() {
                    return unread(format_args!("a use of `{}` with too few arguments", token.text));
                }
            }
            let mut replaced = Vec::new();
            for text in body {
                match params.iter().flatten().position(|param| param == text) {
                    Some(at) => replaced.extend_from_slice(&args[at]),
                    None => replaced.push(Token { text, is_painted: false }),
                }
            }
            active.push(token.text);
            out.extend(self.expand(&replaced, active)?);
            active.pop();
            let is_open = |last: &Token| !last.is_painted && self.macros.contains_key(last.text);
            if out.last().is_some_and(is_open) && tokens.first().is_some_and(|next| next.text == "(") {
                return unread(format_args!("a macro that `{}` leaves without its arguments", token.text));
            }
        }
        Ok(out)
    }
}
