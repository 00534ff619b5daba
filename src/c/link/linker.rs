//! The state that the steps of linking one batch share.

use super::declared::Declarations;
use super::globals::Globals;
use super::identity::Resolver;
use crate::c::ast::{Batch, Item};
use crate::c::draft::Draft;
use crate::c::typing::TypeVar;

pub struct Linker<'a> {
    pub globals: &'a mut Globals,
    pub drafts: &'a [Draft],
    pub resolver: Resolver<'a>,
    pub declarations: Declarations,
    /// Where the type variables of each function start in the shared table.
    pub bases: Vec<usize>,
    /// What the assembler has to be told of the symbols.
    pub directives: Vec<Item>,
    pub out: Batch,
}

impl<'a> Linker<'a> {
    pub fn new(globals: &'a mut Globals, drafts: &'a [Draft], resolver: Resolver<'a>, bases: Vec<usize>) -> Self {
        let (declarations, directives, out) = Default::default();
        Linker { globals, drafts, resolver, declarations, bases, directives, out }
    }

    pub fn var(&self, draft: usize, var: TypeVar) -> TypeVar {
        var.rebased(self.bases[draft])
    }
}
