//! File scope: splits the text into declarations, has `lang-c` parse each, and keeps what they declare.

use lang_c::ast::{
    DeclarationSpecifier, Enumerator, Expression, ExternalDeclaration, FunctionDefinition, StorageClassSpecifier,
    TypeSpecifier, UnaryOperator,
};
use lang_c::driver::{Config, Flavor, parse_preprocessed};
use lang_c::span::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use super::declarators::{Declared, TAG_ATTRIBUTES, TypeScope, number};
use super::preprocess::{NO_CONTRACTION, NO_STRICT_ALIASING, Preprocessor, group_length, is_word, tokens};
use super::types::{Records, Type};
use super::{Result, Unread, unread};
use crate::c::helpers::Memo;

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
    pub is_weak: bool,
    pub align: Option<u64>,
    /// How many names were declared before it.
    pub rank: usize,
    pub body: Option<Body>,
}

/// The definition of a function, preprocessed.
pub struct Body {
    pub text: String,
    is_inline: bool,
    /// How many names are declared at its start.
    pub globals: usize,
    /// Whether a pragma before it keeps the compiler from fusing a product and a sum.
    pub forbids_contraction: bool,
    /// Whether one keeps it from telling accesses apart by their types.
    pub forbids_strict_aliasing: bool,
    /// For a helper: how it compares with what it stands for.
    pub is_wrong: Memo<Result<bool>>,
    #[cfg(feature = "prover")]
    pub is_proved: Memo<Result<bool, crate::oracle::Difference>>,
}

impl Body {
    /// Whether it holds inline assembly, or a builtin that is an instruction of the processor.
    pub fn names_instruction(&self) -> bool {
        let prefixes = ["__asm__", "__builtin_ia32_", "__atomic_", "__sync_"];
        self.is_inline && self.text.split(' ').any(|token| prefixes.iter().any(|prefix| token.starts_with(prefix)))
    }
}

/// One C file, as a compiler sees it.
#[derive(Default)]
pub struct File {
    pub(super) preprocessor: Preprocessor,
    pub(super) typedefs: FxHashMap<String, Type>,
    pub(super) records: Records,
    /// The tags that were named before the end of their definitions.
    pub(super) early_tags: FxHashSet<String>,
    pub(super) globals: FxHashMap<String, Global>,
    pub(super) enumerators: FxHashMap<String, i32>,
    /// The first thing that could not be read. It explains a name that is missing.
    pub(super) failure: Option<Unread>,
    /// The words of each declaration that could not be read. It may change what any of them means.
    tainted: FxHashMap<String, Unread>,
    /// A directive that could not be read, which may change what anything means.
    broken: Option<Unread>,
    forbids_contraction: bool,
    forbids_strict_aliasing: bool,
}

impl File {
    /// Reads on. The definitions of earlier texts can then no longer be read, apart from those that are `inline`.
    pub fn extend(&mut self, text: &str) {
        self.globals.values_mut().for_each(|global| _ = global.body.take_if(|body| !body.is_inline));
        let text = self.preprocessor.run(text).unwrap_or_else(|failure| (self.broken = Some(failure), String::new()).1);
        let all = tokens(&text);
        let mut rest = &all[..];
        while !rest.is_empty() {
            let (head, body) = split_off(&mut rest);
            if let Err(failure) = self.declare(&head, body) {
                self.tainted.extend(head.iter().filter(|it| is_word(it)).map(|&it| (it.into(), failure.clone())));
                self.failure.get_or_insert(failure);
            }
        }
    }

    fn declare(&mut self, head: &[&str], body: &[&str]) -> Result<()> {
        self.forbids_contraction |= head == [NO_CONTRACTION];
        self.forbids_strict_aliasing |= head == [NO_STRICT_ALIASING];
        if head.first().is_none_or(|&first| matches!(first, "__asm__" | NO_CONTRACTION | NO_STRICT_ALIASING)) {
            return Ok(());
        }
        for pair in head.windows(2).filter(|pair| matches!(pair[0], "struct" | "union")) {
            self.early_tags.extend((!self.records.0.contains_key(pair[1])).then(|| pair[1].into()));
        }
        let (ExternalDeclaration::Declaration(declaration), _) = self.parse(&[head, &[";"]].concat())? else {
            return Ok(());
        };
        if let ([specifier], []) = (&declaration.node.specifiers[..], &declaration.node.declarators[..])
            && let DeclarationSpecifier::TypeSpecifier(specifier) = &specifier.node
            && let TypeSpecifier::Enum(enumeration) = &specifier.node
        {
            return enumeration.node.enumerators.iter().try_for_each(|it| self.enumerator(&it.node));
        }
        let declarators = declaration.node.declarators.iter().map(|it| Some(&it.node.declarator));
        for declarator in declarators.chain(declaration.node.declarators.is_empty().then_some(None)) {
            let scope = TypeScope { records: &self.records, typedef: &|name| self.typedefs.get(name).cloned() };
            let declared = scope.declare(&declaration.node.specifiers, declarator)?;
            let (is_typedef, is_thread_local) =
                (declared.is(StorageClassSpecifier::Typedef), declared.is(StorageClassSpecifier::ThreadLocal));
            let Declared { name, ty, is_inline, never_returns, is_weak, align, label, defines, .. } = declared;
            self.records.0.extend(defines);
            let Some(name) = name else { continue };
            if self.enumerators.contains_key(&name) {
                return unread(format_args!("a second `{name}`"));
            }
            if is_typedef {
                self.typedefs.insert(name, ty);
                continue;
            }
            let (rank, link_name) = (self.globals.len(), name.clone());
            let globals = rank + usize::from(!self.globals.contains_key(&name));
            let first = || Global {
                ty: ty.clone(),
                link_name,
                is_thread_local,
                never_returns,
                is_weak,
                align,
                rank,
                body: None,
            };
            let global = self.globals.entry(name.clone()).or_insert_with(first);
            (global.ty, global.never_returns) = (ty, global.never_returns || never_returns);
            (global.is_weak, global.align) = (global.is_weak || is_weak, global.align.max(align));
            global.link_name = label.unwrap_or_else(|| global.link_name.clone());
            if !body.is_empty() {
                global.body = Some(Body {
                    text: [head, body].concat().join(" "),
                    is_inline,
                    globals,
                    forbids_contraction: self.forbids_contraction,
                    forbids_strict_aliasing: self.forbids_strict_aliasing,
                    is_wrong: Memo::new(),
                    #[cfg(feature = "prover")]
                    is_proved: Memo::new(),
                });
            }
        }
        Ok(())
    }

    fn enumerator(&mut self, Enumerator { identifier, expression, extensions }: &Enumerator) -> Result<()> {
        let name = &identifier.node.name;
        let value = match expression.as_deref().filter(|_| extensions.is_empty()) {
            Some(Node { node: Expression::UnaryOperator(it), .. }) if it.node.operator.node == UnaryOperator::Minus => {
                -i128::from(number(&it.node.operand)?)
            }
            Some(digits) => number(digits)?.into(),
            None => return unread("an enumerator without a plain value"),
        };
        match i32::try_from(value) {
            Ok(value) if !self.globals.contains_key(name) && self.enumerators.insert(name.clone(), value).is_none() => {
                Ok(())
            }
            _ => unread(format_args!("the enumerator `{name}`")),
        }
    }

    /// The value of an enumerator, unless a declaration that could not be read names it.
    pub(super) fn constant(&self, name: &str) -> Option<i32> {
        self.enumerators.get(name).copied().filter(|_| !self.tainted.contains_key(name))
    }

    /// What is declared of a name at file scope.
    pub(super) fn global(&self, name: &str) -> Result<&Global> {
        match self.broken.as_ref().or_else(|| self.tainted.get(name)) {
            Some(failure) => Err(failure.clone()),
            None => self.globals.get(name).map_or_else(|| self.missing(name), Ok),
        }
    }

    pub(in crate::c) fn body(&self, name: &str) -> Result<&Body> {
        self.global(name)?.body.as_ref().map_or_else(|| unread(format_args!("`{name}`, which is not defined")), Ok)
    }

    /// Hands the syntax of a function to `read`, with the text that its spans count in.
    pub(super) fn with_definition<T>(
        &self,
        name: &str,
        read: impl FnOnce(&FunctionDefinition, &Body, &str) -> Result<T>,
    ) -> Result<T> {
        let body = self.body(name)?;
        let tokens = tokens(&body.text);
        let stack = STACK_BYTES + STACK_BYTES_PER_TOKEN * tokens.len();
        stacker::maybe_grow(stack, stack, || match self.parse(&tokens)? {
            (ExternalDeclaration::FunctionDefinition(definition), text) => read(&definition.node, body, &text),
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
            // It would take a type name there for a variable. `const` only keeps it from being assigned.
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
