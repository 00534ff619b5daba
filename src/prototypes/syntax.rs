//! Parses one declaration at a time with `lang-c`, after respelling what that parser does not know.
//!
//! A header that nobody has preprocessed uses type names that it does not declare, so each name in the place of a type
//! becomes `typeof(name)`, and the parser needs no table of them. `__int128` becomes `long long long`.

use lang_c::ast::{Declaration, ExternalDeclaration};
use lang_c::driver::{Config, Flavor, parse_preprocessed};

use super::tokens::{Fault, Token, is_word_character};

/// The parser recurses on both of these, and backtracks on the first.
const MAX_NESTING: usize = 20;
const MAX_TOKENS_BETWEEN_COMMAS: usize = 400;
/// Stands for `$`, which the parser does not take in a name.
pub(super) const DOLLAR: &str = "__dollar__";
/// The name of no type and no constant, which stands for a body that cannot be parsed.
const UNREADABLE: &str = "__unreadable__";

/// A parsed declaration.
pub(super) struct Parsed<'a> {
    pub declaration: Declaration,
    pub first: Token<'a>,
    /// Why the members of a struct in it had to be skipped.
    pub skipped: Option<Fault>,
    origins: Origins,
}

impl Parsed<'_> {
    /// The byte of the file that a node of the declaration starts at.
    pub fn offset(&self, span: lang_c::span::Span) -> usize {
        self.origins.offset(span.start)
    }
}

/// Pairs of an offset in the respelled text and one in the file.
#[derive(Default)]
struct Origins(Vec<(usize, usize)>);

impl Origins {
    fn offset(&self, respelled: usize) -> usize {
        self.0[..self.0.partition_point(|&(start, _)| start <= respelled)].last().map_or(0, |&(_, offset)| offset)
    }
}

/// The length of the bracketed group that the tokens start with, or all of them if it is not closed.
fn group_length(tokens: &[Token]) -> usize {
    let mut depth = 0;
    let closes = |token: &Token| {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
        depth <= 0
    };
    tokens.iter().position(closes).map_or(tokens.len(), |last| last + 1)
}

fn is_attribute(word: &str) -> bool {
    matches!(word, "__attribute__" | "__attribute" | "__declspec")
}

fn is_tag_keyword(word: &str) -> bool {
    matches!(word, "struct" | "union" | "enum")
}

/// What follows a declaration.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Semicolon,
    /// The body of a function or of a statement.
    Body,
    Missing,
}

/// Takes the first declaration off the tokens, with its `;`, and gives it without. A body is left.
pub(super) fn split_off<'t, 'a>(tokens: &mut &'t [Token<'a>]) -> (&'t [Token<'a>], End) {
    let (all, mut at, mut follows_parameters) = (*tokens, 0, false);
    while let Some(token) = all.get(at) {
        let (end, length) = match token.text {
            ";" => (End::Semicolon, 1),
            "{" if follows_parameters => (End::Body, 0),
            text => {
                if !(is_attribute(text) || at > 0 && is_attribute(all[at - 1].text)) {
                    follows_parameters = text == "(" && at > 0;
                }
                at += group_length(&all[at..]);
                continue;
            }
        };
        *tokens = &all[at + length..];
        return (&all[..at], end);
    }
    *tokens = &[];
    (all, End::Missing)
}

/// Takes the group in braces off the tokens, which start with it.
pub(super) fn take_group<'t, 'a>(tokens: &mut &'t [Token<'a>]) -> Result<&'t [Token<'a>], Fault> {
    let (group, rest) = tokens.split_at(group_length(tokens));
    let count = |text| group.iter().filter(|token| token.text == text).count();
    *tokens = rest;
    if count("{") == count("}") {
        Ok(group)
    } else {
        Err(Fault { offset: group[0].offset, message: "the `{` is not closed".into() })
    }
}

/// Parses a declaration that ends at the byte `end`. `is_type` tells a cast from other parentheses.
pub(super) fn parse<'a>(
    tokens: &[Token<'a>],
    end: usize,
    is_type: &dyn Fn(&str) -> bool,
) -> Result<Option<Parsed<'a>>, Fault> {
    let Some(&first) = tokens.first() else { return Ok(None) };
    // Enumerators, an initializer or a parameter's length may hold macros, and are seldom needed.
    let attempt = |skips_bodies| {
        let mut out = Respeller {
            is_type,
            skips_bodies,
            is_parenthesized: false,
            text: String::new(),
            origins: Origins::default(),
        };
        out.group(tokens, Context::Declarations, 0)?;
        out.push(";", end);
        let config = Config { cpp_command: String::new(), cpp_options: Vec::new(), flavor: Flavor::ClangC11 };
        if out.text.split([',', ';']).any(|stretch| stretch.split(' ').count() > MAX_TOKENS_BETWEEN_COMMAS) {
            return Err(Fault { offset: first.offset, message: "the declaration is too long".into() });
        }
        match parse_preprocessed(&config, out.text) {
            Ok(parse) => Ok((parse.unit, out.origins)),
            Err(error) => Err(unexpected(tokens, out.origins.offset(error.offset), &error)),
        }
    };
    let ((unit, origins), skipped) = match attempt(false) {
        Ok(parse) => (parse, None),
        Err(fault) => {
            let has_members = tokens.iter().any(|token| matches!(token.text, "struct" | "union"))
                && tokens.iter().any(|token| token.text == ";");
            (attempt(true)?, has_members.then_some(fault))
        }
    };
    Ok(match unit.0.into_iter().next().map(|item| item.node) {
        Some(ExternalDeclaration::Declaration(found)) => {
            Some(Parsed { declaration: found.node, first, skipped, origins })
        }
        _ => None,
    })
}

fn unexpected(tokens: &[Token], offset: usize, error: &lang_c::driver::SyntaxError) -> Fault {
    let found = tokens.iter().find(|token| token.offset == offset).map_or(";", |token| token.text).escape_debug();
    let wanted: Vec<_> = [",", ")", "]", "}", ";"].into_iter().filter(|it| error.expected.contains(it)).collect();
    let message = match wanted[..] {
        [] => format!("unexpected `{found}`"),
        _ => format!("expected `{}`, found `{found}`", wanted.join("` or `")),
    };
    Fault { offset, message }
}

/// What a bracketed group holds.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    /// Declarations that end in `;`.
    Declarations,
    Parameters,
    /// A declarator in parentheses.
    Declarator,
    Expression,
}

enum Word {
    /// It may stand before the type in a declaration.
    Qualifier,
    /// It is a type or a part of one.
    Type,
    /// An expression or a type follows in parentheses.
    Operator,
    Name,
}

/// The parser's spelling of a word, and what the word is.
fn respell(word: &str) -> (&str, Word) {
    match word {
        "__extension__" | "__cdecl" | "__stdcall" | "__fastcall" | "register" => ("", Word::Qualifier),
        "_Noreturn" | "noreturn" => ("__attribute__((noreturn))", Word::Qualifier),
        "__vectorcall" => ("__attribute__((vectorcall))", Word::Qualifier),
        "__thread" => ("_Thread_local", Word::Qualifier),
        "const" | "volatile" | "restrict" | "extern" | "static" | "inline" | "typedef" | "_Thread_local"
        | "_Atomic" | "__const" | "__volatile__" | "__restrict" | "__restrict__" | "__inline" | "__inline__"
        | "_Nonnull" | "_Nullable" | "_Null_unspecified" => (word, Word::Qualifier),
        "__int128" => ("long long long", Word::Type),
        "__int64" => ("long long", Word::Type),
        "__float128" => ("_Float128", Word::Type),
        "void" | "char" | "short" | "int" | "long" | "float" | "double" | "signed" | "unsigned" | "_Bool"
        | "_Complex" | "__signed__" | "__complex__" | "struct" | "union" | "enum" | "_Float16" | "_Float32"
        | "_Float64" | "_Float128" | "_Float32x" | "_Float64x" => (word, Word::Type),
        "asm" | "__asm" | "__asm__" => ("__asm__", Word::Operator),
        "typeof" | "__typeof" | "__typeof__" | "sizeof" | "_Alignas" | "_Static_assert" => (word, Word::Operator),
        _ => (word, Word::Name),
    }
}

struct Respeller<'a> {
    is_type: &'a dyn Fn(&str) -> bool,
    skips_bodies: bool,
    /// Whether the innermost bracket is a parenthesis, outside of which an expression names no type.
    is_parenthesized: bool,
    text: String,
    origins: Origins,
}

impl Respeller<'_> {
    fn push(&mut self, text: &str, offset: usize) {
        self.origins.0.push((self.text.len(), offset));
        self.text.push_str(text);
        self.text.push(' ');
    }

    /// Writes the attribute that the tokens start with in GNU's form, and gives its length, or else 0.
    fn attribute(&mut self, tokens: &[Token], depth: usize) -> Result<usize, Fault> {
        match tokens {
            [first, second, ..] if first.text == "[" && second.text == "[" => {
                let length = group_length(tokens);
                if tokens[..length].iter().any(|token| token.text.trim_matches('_').eq_ignore_ascii_case("noreturn")) {
                    self.push(respell("noreturn").0, first.offset);
                }
                Ok(length)
            }
            [first, second, ..] if is_attribute(first.text) && second.text == "(" => {
                let (length, is_gnu) = (1 + group_length(&tokens[1..]), first.text != "__declspec");
                // The parser takes each pair of parentheses only as one token.
                let inner = if is_gnu { 3..length - 2 } else { 2..length - 1 };
                let inner = tokens.get(inner).unwrap_or_default();
                // These mean nothing on x86-64, and stand where the parser takes no attribute.
                if matches!(inner, [only] if matches!(only.text.trim_matches('_'), "cdecl" | "stdcall" | "fastcall")) {
                    return Ok(length);
                }
                self.push("__attribute__((", first.offset);
                self.group(inner, Context::Expression, depth + 1)?;
                self.text.push_str(")) ");
                Ok(length)
            }
            _ => Ok(0),
        }
    }

    fn group(&mut self, tokens: &[Token], outer: Context, depth: usize) -> Result<(), Fault> {
        let (mut at, mut context) = (0, outer);
        let mut expects_type = matches!(outer, Context::Declarations | Context::Parameters);
        // What an opening parenthesis and an opening brace would start here.
        let (mut in_parentheses, mut in_braces) = (Context::Declarator, Context::Expression);
        while let Some(&Token { text, offset, .. }) = tokens.get(at) {
            if depth > MAX_NESTING {
                return Err(Fault { offset, message: "the brackets are nested too deeply".into() });
            }
            let next = tokens.get(at + 1).map_or("", |next| next.text);
            // A name before a basic type is a macro that nobody has expanded, as in `API long f(void)`.
            if expects_type
                && text.starts_with(is_word_character)
                && matches!((respell(text).1, respell(next).1), (Word::Name, Word::Type))
            {
                at += 1;
                continue;
            }
            // ISO C does not reserve this word.
            let text = if text == "asm" && next != "(" { "asm_" } else { text };
            let attribute = self.attribute(&tokens[at..], depth)?;
            if attribute > 0 {
                at += attribute;
                continue;
            }
            let (length, next) = (group_length(&tokens[at..]), tokens.get(at + 1).map(|token| token.text));
            match text {
                "(" | "[" | "{" => {
                    let inner = match text {
                        _ if context == Context::Expression => Context::Expression,
                        "(" if next == Some("*") && in_parentheses == Context::Parameters => Context::Declarator,
                        "(" => in_parentheses,
                        "{" => in_braces,
                        _ => Context::Expression,
                    };
                    self.brackets(&tokens[at..at + length], inner, depth + 1)?;
                    in_parentheses =
                        if inner == Context::Declarator { Context::Parameters } else { Context::Declarator };
                }
                "," if next.is_none() && outer != Context::Expression => {}
                "," | ";" => {
                    self.push(text, offset);
                    expects_type = outer == Context::Parameters || outer == Context::Declarations && text == ";";
                    (context, in_parentheses) = (outer, Context::Declarator);
                }
                "..." if at == 0 => self.push("void, ...", offset),
                _ if !text.starts_with(|c: char| is_word_character(c) && !c.is_ascii_digit()) => {
                    self.push(text, offset);
                    context = if matches!(text, "=" | ":") { Context::Expression } else { context };
                }
                _ => {
                    // The parser takes a tag's attributes only before its keyword.
                    if is_tag_keyword(text) {
                        in_braces = if text == "enum" { Context::Expression } else { Context::Declarations };
                        while let length @ 1.. = self.attribute(&tokens[at + 1..], depth)? {
                            at += length;
                        }
                    }
                    let (spelling, word) = match text {
                        // C++ writes it after the parameters.
                        "const" if next.is_none() && outer == Context::Declarations => ("", Word::Qualifier),
                        _ => respell(text),
                    };
                    let is_tag = at > 0 && is_tag_keyword(tokens[at - 1].text);
                    let may_cast = context == Context::Expression && self.is_parenthesized && !is_tag;
                    let is_type = expects_type || may_cast && (self.is_type)(text);
                    let name = text.replace('$', DOLLAR);
                    match word {
                        Word::Name if is_type => self.push(&format!("typeof({name})"), offset),
                        _ if matches!(word, Word::Name) || text == "noreturn" && context == Context::Expression => {
                            self.push(&name, offset);
                        }
                        _ => self.push(spelling, offset),
                    }
                    in_parentheses = match word {
                        Word::Name if !is_type => Context::Parameters,
                        Word::Operator => Context::Expression,
                        _ if text == "_Atomic" => Context::Parameters,
                        _ => Context::Declarator,
                    };
                    expects_type &=
                        matches!(word, Word::Qualifier) && (text, next) != ("_Atomic", Some("(")) || text == "_Alignas";
                }
            }
            at += length;
        }
        Ok(())
    }

    /// A group with its brackets. The last is missing at the end of the file.
    fn brackets(&mut self, tokens: &[Token], context: Context, depth: usize) -> Result<(), Fault> {
        let (open, rest) = (tokens[0], &tokens[1..]);
        let (inner, close) = match rest.split_last() {
            Some((close, inner)) if matches!(close.text, ")" | "]" | "}") => (inner, Some(close)),
            _ => (rest, None),
        };
        self.push(open.text, open.offset);
        let outer = std::mem::replace(&mut self.is_parenthesized, open.text == "(");
        match (self.skips_bodies && open.text != "(" && close.is_some(), context) {
            (true, Context::Declarations) => self.push(&format!("typeof({UNREADABLE}) unreadable;"), open.offset),
            (true, _) => {
                self.push(&format!("{UNREADABLE}{}", if open.text == "{" { " = unreadable" } else { "" }), open.offset)
            }
            (false, _) => self.group(inner, context, depth)?,
        }
        self.is_parenthesized = outer;
        close.into_iter().for_each(|close| self.push(close.text, close.offset));
        Ok(())
    }
}
