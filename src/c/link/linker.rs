//! The state that the steps of linking one batch share.

use super::globals::Globals;
use super::identity::{Identity, Resolver};
use crate::binary::Binding;
use crate::c::ast::{Attribute, Batch};
use crate::c::draft::Draft;
use crate::c::names::{self, GlobalId};
use crate::c::typing::TypeVar;

pub struct Linker<'a> {
    pub globals: &'a mut Globals,
    pub drafts: &'a [Draft],
    pub resolver: Resolver<'a>,
    /// Where the type variables of each function start in the shared table.
    pub bases: Vec<usize>,
    pub out: Batch,
}

impl Linker<'_> {
    pub fn var(&self, draft: usize, var: TypeVar) -> TypeVar {
        var.rebased(self.bases[draft])
    }

    /// The other exported names for an address, each with the attributes that make it an alias of `target`.
    pub fn aliases(&mut self, target: &Identity, own_name: GlobalId) -> Vec<(GlobalId, Vec<Attribute>)> {
        let Some(binary) = self.resolver.object else { return Vec::new() };
        let is_spelled = target.binding != Binding::Local && names::is_plain_symbol(&target.name);
        let original = if is_spelled { target.name.clone() } else { self.globals.names[own_name].into() };
        let others = binary
            .symbols_at(target.address)
            .iter()
            .filter(|symbol| symbol.binding != Binding::Local && symbol.name != *target.name);
        let alias = |symbol: &crate::binary::Symbol| {
            let (name, mut attributes) = self.globals.name(&symbol.name, &symbol.name, symbol.binding);
            attributes.push(Attribute::Alias(original.clone()));
            (name, attributes)
        };
        others.map(alias).collect()
    }
}
