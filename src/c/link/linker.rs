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

impl Linker<'_> {
    pub fn var(&self, draft: usize, var: TypeVar) -> TypeVar {
        var.rebased(self.bases[draft])
    }
}
