//! The text under way, and what it needs to have defined.

use std::fmt::{self, Write};

use super::prelude::{Prelude, PreludeSet};
use crate::c::ast::{Exprs, HelperId, Variable};
use crate::c::names::Names;
use crate::c::types::Types;

pub struct Writer<'a> {
    pub types: &'a Types,
    pub names: &'a Names,
    /// The arenas of the function that is being written, or those of the file scope.
    pub exprs: &'a Exprs,
    pub variables: &'a [Variable],
    pub text: String,
    pub prelude: PreludeSet,
    pub helpers: Vec<HelperId>,
    /// The offset of each line that comes from an instruction, with its address. `None` if nobody asks.
    pub origins: Option<Vec<(usize, u64)>>,
}

impl<'a> Writer<'a> {
    pub fn new(types: &'a Types, names: &'a Names, exprs: &'a Exprs) -> Self {
        let (text, prelude) = Default::default();
        Writer { types, names, exprs, variables: &[], text, prelude, helpers: Vec::new(), origins: None }
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn format(&mut self, arguments: fmt::Arguments) {
        self.text.write_fmt(arguments).expect("a string takes any text");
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
