//! The text under way, and what it needs to have defined.

use std::fmt::{self, Write};

use super::prelude::{Prelude, PreludeSet};
use crate::c::ast::{ExprId, Exprs, HelperId, Macro, Run, Variable, VariableId};
use crate::c::names::{GlobalId, LocalName, Names};
use crate::c::types::{Base, RecordId, Types};

/// What a piece of text needs to have declared before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    Tag(RecordId),
    /// The typedef for a pointer to this, as an element.
    Pointer(Base),
    Members(RecordId),
}

/// The name of a global or a string literal in a function's text.
pub struct Mention {
    pub offset: usize,
    /// The expressions around it from the outermost in, and then itself. It is empty for the name in the header.
    pub path: Vec<ExprId>,
}

pub struct Writer<'a> {
    pub types: &'a Types,
    pub names: &'a Names,
    /// The arenas of the function that is being written, or those of the file scope.
    pub exprs: &'a Exprs,
    pub variables: &'a [Variable],
    pub text: String,
    pub prelude: PreludeSet,
    pub helpers: Vec<HelperId>,
    pub runs: Vec<Run>,
    /// The constants and the macros that it names.
    pub constants: Vec<(GlobalId, i32)>,
    pub macros: Vec<(GlobalId, Macro)>,
    pub needs: Vec<Need>,
    /// The offset of each line that comes from an instruction, with its address. `None` if nobody asks.
    pub origins: Option<Vec<(usize, u64)>>,
    /// These are noted along with the origins.
    pub mentions: Vec<Mention>,
    pub path: Vec<ExprId>,
    /// How many initializer lists are open.
    pub open_braces: usize,
}

impl<'a> Writer<'a> {
    pub fn new(types: &'a Types, names: &'a Names, exprs: &'a Exprs) -> Self {
        let (text, prelude, helpers, runs, constants, macros, needs) = Default::default();
        Writer {
            types,
            names,
            exprs,
            variables: &[],
            text,
            prelude,
            helpers,
            runs,
            constants,
            macros,
            needs,
            origins: None,
            mentions: Vec::new(),
            path: Vec::new(),
            open_braces: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn format(&mut self, arguments: fmt::Arguments) {
        self.text.write_fmt(arguments).expect("a string takes any text");
    }

    /// Writes a number's digits. Most names and constants are one, and `fmt` takes four times as long.
    pub fn digits<const RADIX: u64>(&mut self, number: u64) {
        if number >= RADIX {
            self.digits::<RADIX>(number / RADIX);
        }
        self.text.push(b"0123456789abcdef"[(number % RADIX) as usize].into());
    }

    pub fn numbered(&mut self, stem: &str, number: usize) {
        self.push(stem);
        self.digits::<10>(number as u64);
    }

    pub fn variable(&mut self, id: VariableId) {
        match self.variables[id.index()].name {
            LocalName::Given(ref name) => self.push(name),
            LocalName::Numbered(stem, number) => {
                self.text.push(stem);
                self.digits::<10>(number.into());
            }
        }
    }

    /// Notes that a name or a literal starts here, if anybody asks.
    pub fn note_mention(&mut self) {
        if self.origins.is_some() {
            self.mentions.push(Mention { offset: self.text.len(), path: self.path.clone() });
        }
    }

    pub fn indent(&mut self, depth: usize) {
        (0..depth).for_each(|_| self.push("    "));
    }

    /// Writes the name of an entry of the prelude.
    pub fn predefined(&mut self, entry: Prelude) {
        self.prelude.insert(entry);
        self.push(entry.name());
    }

    pub fn separated<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.push(", ");
            }
            write(self, item);
        }
    }

    /// Gives what `write` writes, and leaves the text as it was.
    pub fn captured(&mut self, write: impl FnOnce(&mut Self)) -> String {
        let outer = std::mem::take(&mut self.text);
        write(self);
        std::mem::replace(&mut self.text, outer)
    }
}
