//! Prints functions as C that reads well, compiles as it is, and behaves the same.
//!
//! A [`Draft`] is one function out of SSA and structured. A [`Unit`] takes drafts in batches, settles the types and
//! names that they share, and prints them after the declarations that they need. `docs/c-output.md` describes the C.
//!
//! ```
//! let function = "function half(x) -> 32 { b0: return x / 2 }".parse()?;
//! assert!(minidec::c::to_c(function).contains("return a1 / 2;"));
//! # Ok::<(), minidec::ir::ParseError>(())
//! ```

mod data;
mod flow;
mod helpers;
mod link;
mod names;
mod print;
mod tree;
mod types;
mod typing;

use std::fmt::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub use self::names::comment;
use self::types::Signature;
use crate::binary::Binary;
use crate::ir::{Form, Function};

/// Definitions that are printed once, each where the word that starts it is first used.
const SUPPORT: [(&str, &str); 4] = [
    (" ALIGNED(", "#define ALIGNED(bytes) __attribute__((aligned(bytes)))\n"),
    (
        " IN_ORDER(",
        "/* Code may reach from one variable of a section into the next, so they keep their order. */\n\
         #if defined __APPLE__\n\
         #define IN_ORDER(name, bytes) __attribute__((section(\"__DATA,\" name), aligned(bytes)))\n\
         #elif defined __clang__\n\
         #define IN_ORDER(name, bytes) __attribute__((section(name), aligned(bytes)))\n\
         #else\n\
         #define IN_ORDER(name, bytes) __attribute__((section(name), aligned(bytes), no_reorder))\n\
         #endif\n",
    ),
    (
        " LINK_NAME(",
        "#ifdef __clang__\n#define LINK_NAME(name) __asm__(name)\n#else\n#define LINK_NAME(name) __asm__(\"\\\"\" name \"\\\"\")\n#endif\n",
    ),
    (
        "__unbounded(",
        "/* The same address, of which the compiler no longer knows what it points into. */\n\
         static inline void *__unbounded(const void *address) {\n    \
         __attribute__((used)) static volatile unsigned long long zero;\n    \
         return (void *)((unsigned long long)address + zero);\n}\n",
    ),
];

const UNDEFINED: &str = "/* A value that the machine code never set. */\n#define UNDEFINED 0\n";

/// Library functions are declared with the sizes of their types, and not with the types themselves.
const QUIET_BUILTINS: &str = "#ifdef __clang__\n\
    #pragma clang diagnostic ignored \"-Wincompatible-library-redeclaration\"\n\
    #pragma clang diagnostic ignored \"-Wbuiltin-requires-header\"\n\
    #else\n\
    #pragma GCC diagnostic ignored \"-Wbuiltin-declaration-mismatch\"\n\
    #endif\n";

/// A function that is out of SSA and structured, and waits for its types. Making one is most of the work.
#[derive(Clone, Debug)]
pub struct Draft {
    name: Arc<str>,
    address: u64,
    variadic: bool,
    frame: Range<i64>,
    tree: tree::Tree,
    body: Vec<tree::Stmt>,
    evidence: typing::Evidence,
}

impl Draft {
    /// Takes a valid function, which reads best if it is optimized.
    pub fn new(mut function: Function) -> Draft {
        if function.form != Form::Ssa {
            crate::passes::to_ssa(&mut function);
        }
        let (name, address, variadic, frame) =
            (function.name.clone(), function.address, function.variadic, function.frame.clone());
        let (tree, body) = flow::statements(function);
        let evidence = typing::Evidence::gather(&tree, &body);
        Draft { name, address, variadic, frame, tree, body, evidence }
    }
}

/// Where a batch of functions comes from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// From no file. Symbols are told apart by name, and all data is declared `extern`.
    Ir,
    /// They are some of a binary's functions. All data is declared `extern`.
    Part(&'a Binary<'a>),
    /// The unit gets all of a binary's functions. Those of an object come in one batch: the C then defines its data too,
    /// and can replace it.
    Whole(&'a Binary<'a>),
}

/// The C for a batch of functions. It displays as its texts in order.
#[derive(Clone, Debug)]
pub struct Translation {
    /// The types, helpers, prototypes and data that no earlier batch has given.
    pub declarations: String,
    /// The definition of each function, in the order of the drafts.
    pub definitions: Vec<String>,
    /// For each definition, the offsets at which its statements' lines start, each with its instruction's address.
    /// They are empty unless the unit is [`Unit::with_origins`].
    pub origins: Vec<Vec<(usize, u64)>>,
    /// What has to come after the definitions.
    pub closing: String,
}

impl fmt::Display for Translation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.declarations)?;
        self.definitions.iter().try_for_each(|definition| write!(out, "\n{definition}"))?;
        out.write_str(&self.closing)
    }
}

/// One C file, which is written a batch of functions at a time.
#[derive(Default)]
pub struct Unit {
    types: types::Types,
    globals: link::Globals,
    /// The helpers and the support that have been printed.
    printed: FxHashSet<String>,
    wants_origins: bool,
}

impl Unit {
    /// A unit that fills in [`Translation::origins`].
    pub fn with_origins() -> Unit {
        Unit { wants_origins: true, ..Unit::default() }
    }

    /// Translates the next batch, with the help of rayon's current pool. Functions share types only within a batch.
    pub fn translate(&mut self, mut drafts: Vec<Draft>, source: Source) -> Translation {
        let linked = link::link(&mut self.globals, &mut self.types, &mut drafts, source);
        let print = |(draft, plan)| print::definition(&draft, plan, self);
        let printed: Vec<_> = match drafts.len() > 1 && rayon::current_num_threads() > 1 {
            true => drafts.into_par_iter().zip(&linked.plans).map(print).collect(),
            false => drafts.into_iter().zip(&linked.plans).map(print).collect(),
        };
        let (definitions, origins, used): (Vec<_>, Vec<_>, Vec<_>) =
            printed.into_iter().map(|each| (each.text, each.origins, each.helpers)).collect();
        let mut helpers = String::new();
        for helper in used.into_iter().flatten().filter(|helper| self.printed.insert(helper.name.clone())) {
            let results = Vec::from_iter((helper.result != types::Type::VOID).then_some(helper.result));
            let signature = Signature { params: helper.params.clone(), variadic: false, results };
            helpers.push_str(&helper.definition(&self.types.declarator(&signature, &helper.name, &["a", "b", "c"])));
        }
        self.types.note_names_in(&helpers);
        let (mut views, mut closing) = (String::new(), linked.aliases);
        for (name, view) in &linked.views {
            let _ = writeln!(views, "#define {name} {view}");
            if matches!(source, Source::Whole(binary) if binary.member().is_some()) {
                let _ = writeln!(closing, "#undef {name}");
            }
        }
        let texts = [&linked.prototypes, &linked.data, &views, &closing];
        let needed =
            SUPPORT.iter().filter(|(word, _)| texts.iter().any(|text| text.contains(word))).map(|entry| entry.1);
        let needed = needed.chain(linked.declares_builtins.then_some(QUIET_BUILTINS));
        let needed = needed.chain(definitions.iter().any(|text| text.contains("UNDEFINED")).then_some(UNDEFINED));
        let support: String = needed.filter(|&text| self.printed.insert(text.into())).collect();
        let parts = [self.types.take_definitions(), support, helpers, linked.prototypes, linked.data, views];
        let parts: Vec<_> =
            parts.iter().map(|part| part.trim_start_matches('\n')).filter(|part| !part.is_empty()).collect();
        Translation { declarations: parts.join("\n"), definitions, origins, closing }
    }
}

/// The C for one function, with just the declarations that it needs.
pub fn to_c(function: Function) -> String {
    Unit::default().translate(vec![Draft::new(function)], Source::Ir).to_string()
}
