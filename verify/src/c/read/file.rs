//! File scope: splits the text into declarations, has `lang-c` parse each, and keeps what they declare.

use std::sync::OnceLock;

use lang_c::ast::{ExternalDeclaration, FunctionDefinition, StorageClassSpecifier};
use lang_c::driver::{Config, Flavor, parse_preprocessed};
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarators::{Declared, TAG_ATTRIBUTES, TypeScope};
use super::preprocess::{Preprocessor, group_length, tokens};
use super::types::{Records, Type};
use super::{Result, Unread, unread};
use crate::oracle::Difference;

/// The casts that `__real__` and `__imag__` become.
pub const COMPLEX_PARTS: [&str; 2] = ["__real_part", "__imaginary_part"];

/// The stack that parsing and lowering may take, which both recurse on nested syntax.
const STACK_BYTES: usize = 1 << 20;
const STACK_BYTES_PER_TOKEN: usize = 4 << 10;

pub struct Global {
    pub ty: Type,
    pub link_name: String,
    pub is_thread_local: bool,
    pub never_returns: bool,
    pub body: Option<Body>,
}

/// The definition of a function, preprocessed.
pub struct Body {
    pub text: String,
    is_inline: bool,
    /// For a helper: how sampled runs compare with what it stands for, unless it cannot be read.
    pub tested: OnceLock<Option<Result<usize, Difference>>>,
    #[cfg(feature = "prover")]
    pub is_proved: OnceLock<bool>,
}

/// One C file, as a compiler sees it.
#[derive(Default)]
pub struct File {
    pub(super) preprocessor: Preprocessor,
    pub(super) typedefs: FxHashMap<String, Type>,
    pub(super) records: Records,
    pub(in crate::c) globals: FxHashMap<String, Global>,
    /// The first thing that could not be read. It explains a name that is missing.
    pub(super) failure: Option<Unread>,
}

impl File {
    /// Reads on. The definitions of earlier texts can then no longer be read, apart from those that are `inline`.
    pub fn extend(&mut self, text: &str) {
        self.globals.values_mut().for_each(|global| _ = global.body.take_if(|body| !body.is_inline));
        let text =
            self.preprocessor.run(text).unwrap_or_else(|failure| (self.failure = Some(failure), String::new()).1);
        let all = tokens(&text);
        let mut rest = &all[..];
        while !rest.is_empty() {
            let (head, body) = split_off(&mut rest);
            if let Err(failure) = self.declare(&head, body) {
                self.failure.get_or_insert(failure);
            }
        }
    }

    fn declare(&mut self, head: &[&str], body: &[&str]) -> Result<()> {
        if head.first().is_none_or(|&first| first == "__asm__") {
            return Ok(());
        }
        let (ExternalDeclaration::Declaration(declaration), _) = self.parse(&[head, &[";"]].concat())? else {
            return Ok(());
        };
        let declarators = declaration.node.declarators.iter().map(|it| Some(&it.node.declarator));
        for declarator in declarators.chain(declaration.node.declarators.is_empty().then_some(None)) {
            let scope = TypeScope { records: &self.records, typedef: &|name| self.typedefs.get(name).cloned() };
            let declared = scope.declare(&declaration.node.specifiers, declarator)?;
            let (is_typedef, is_thread_local) =
                (declared.is(StorageClassSpecifier::Typedef), declared.is(StorageClassSpecifier::ThreadLocal));
            let Declared { name, ty, is_inline, never_returns, label, defines, .. } = declared;
            self.records.0.extend(defines);
            let Some(name) = name else { continue };
            if is_typedef {
                self.typedefs.insert(name, ty);
                continue;
            }
            let first =
                || Global { ty: ty.clone(), link_name: name.clone(), is_thread_local, never_returns, body: None };
            let global = self.globals.entry(name.clone()).or_insert_with(first);
            (global.ty, global.never_returns) = (ty, global.never_returns || never_returns);
            global.link_name = label.unwrap_or_else(|| global.link_name.clone());
            if !body.is_empty() {
                global.body = Some(Body {
                    text: [head, body].concat().join(" "),
                    is_inline,
                    tested: OnceLock::new(),
                    #[cfg(feature = "prover")]
                    is_proved: OnceLock::new(),
                });
            }
        }
        Ok(())
    }

    /// Hands the syntax of a function to `read`, with the text that its spans count in.
    pub(super) fn with_definition<T>(
        &self,
        name: &str,
        read: impl FnOnce(&FunctionDefinition, &str) -> Result<T>,
    ) -> Result<T> {
        let Some(body) = self.globals.get(name).and_then(|global| global.body.as_ref()) else {
            return self.missing(name);
        };
        let tokens = tokens(&body.text);
        let stack = STACK_BYTES + STACK_BYTES_PER_TOKEN * tokens.len();
        stacker::maybe_grow(stack, stack, || match self.parse(&tokens)? {
            (ExternalDeclaration::FunctionDefinition(definition), text) => read(&definition.node, &text),
            _ => self.missing(name),
        })
    }

    pub(super) fn missing<T>(&self, name: &str) -> Result<T> {
        self.failure.clone().map_or_else(|| unread(format_args!("`{name}`, which is not declared")), Err)
    }

    /// Parses one declaration. The parser has to be told its type names, and takes no attribute before a tag.
    fn parse(&self, tokens: &[&str]) -> Result<(ExternalDeclaration, String)> {
        let (mut text, mut named) = (String::new(), FxHashSet::default());
        let is_type = |token: &&&str| self.typedefs.contains_key(**token) || COMPLEX_PARTS.contains(token);
        tokens
            .iter()
            .filter(is_type)
            .filter(|&&token| named.insert(token))
            .for_each(|name| text.extend(["typedef int ", name, ";"]));
        let (mut rest, mut respelled) = (tokens, Vec::with_capacity(tokens.len()));
        while let Some(&token) = rest.split_off_first() {
            if let ("struct" | "union", ["__attribute__", "(", group @ ..]) = (token, rest) {
                let (attributes, after) = group.split_at(group_length(group.iter().copied()));
                respelled.extend([&["__attribute__", "(", "(", TAG_ATTRIBUTES], attributes, &[")", ")"]].concat());
                rest = after.get(1..).unwrap_or_default();
            }
            // It would take a type name there for a variable. `const` means nothing here.
            if respelled.ends_with(&["__typeof__", "("]) && self.typedefs.contains_key(token) {
                respelled.push("const");
            }
            respelled.push(token);
        }
        // The two parentheses of an attribute have to touch.
        for (at, &token) in respelled.iter().enumerate() {
            let touches = matches!((token, respelled.get(at + 1)), ("(", _) | (_, Some(&")")));
            text.extend([token, if touches { "" } else { " " }]);
        }
        let config = Config { cpp_command: String::new(), cpp_options: Vec::new(), flavor: Flavor::GnuC11 };
        match parse_preprocessed(&config, text) {
            Ok(mut parsed) => parsed
                .unit
                .0
                .pop()
                .map_or_else(|| unread("an empty declaration"), |last| Ok((last.node, parsed.source))),
            Err(error) => {
                let near: String = error.source[error.offset..].chars().take(30).collect();
                unread(format_args!("the syntax at `{}`", near.lines().next().unwrap_or_default().trim_end()))
            }
        }
    }
}

/// Takes the first declaration off the tokens. Gives it without its initializers and its `;`, and a function's body apart.
fn split_off<'t, 'a>(rest: &mut &'t [&'a str]) -> (Vec<&'a str>, &'t [&'a str]) {
    let (mut head, mut is_initializer, mut follows_parameters) = (Vec::new(), false, false);
    while let Some(&token) = rest.first() {
        let (group, after) = rest.split_at(group_length(rest.iter().copied()));
        *rest = after;
        is_initializer = token == "=" || is_initializer && token != ",";
        match token {
            ";" => break,
            "\n" => {}
            _ if is_initializer => {}
            "{" if follows_parameters => return (head, group),
            _ => {
                follows_parameters = token == "(" && head.last() != Some(&"__attribute__");
                head.extend(group);
            }
        }
    }
    (head, &[])
}
