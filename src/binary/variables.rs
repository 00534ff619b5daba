//! The variables that have a declared type, and so an extent even where no symbol gives one.

use std::sync::Arc;

use super::dwarf::Global;
use super::{Binary, SymbolKind};
use crate::types::TypeRef;

impl Binary<'_> {
    /// The type that the user or DWARF gives the variable at an address.
    pub fn type_at(&self, address: u64) -> Option<TypeRef> {
        let described = || self.debug_info.as_ref()?.variable_before(address).filter(|found| found.0 == address);
        Some(self.user_variable(address).or_else(|| Some(described()?.1))?.ty.clone())
    }

    /// The user's variable that starts at an address.
    fn user_variable(&self, address: u64) -> Option<&Global> {
        self.user_variables.get(&address)
    }

    /// The user's name for the variable that starts at an address.
    pub(crate) fn user_name(&self, address: u64) -> Option<&Arc<str>> {
        self.renamed.get(&address).or_else(|| Some(&self.user_variable(address)?.name))
    }

    /// Each address that has such a name, with it.
    pub(crate) fn user_names(&self) -> impl Iterator<Item = (u64, &str)> {
        let addresses = self.user_variables.keys().chain(self.renamed.keys());
        addresses.filter_map(|&address| Some((address, &**self.user_name(address)?)))
    }

    /// Names the variable that holds an address, or else one that starts there.
    pub(crate) fn rename_variable(&mut self, address: u64, name: &str) {
        let holder = self.variable_containing(address).map(|(start, _)| start);
        let start = holder.or(self.symbol_containing(address).map(|symbol| symbol.address)).unwrap_or(address);
        self.renamed.insert(start, name.into());
    }

    /// The size that the user or a symbol gives the variable at an address.
    pub(crate) fn variable_size(&self, address: u64) -> Option<u64> {
        let by_symbol = || self.symbols_at(address).iter().map(|symbol| symbol.size).max();
        self.user_variable(address).map(Global::size).or_else(by_symbol).filter(|&size| size > 0)
    }

    /// The start and the name of the user's variable that holds an address, or else of DWARF's if no symbol holds it.
    #[inline]
    pub fn variable_containing(&self, address: u64) -> Option<(u64, Arc<str>)> {
        let typed = self.typed_variable_containing(address);
        if self.renamed.is_empty() {
            return typed;
        }
        let holder = typed.as_ref().map(|&(start, _)| start);
        let start = holder.or(self.symbol_containing(address).map(|symbol| symbol.address)).unwrap_or(address);
        self.renamed.get(&start).map(|name| (start, name.clone())).or(typed)
    }

    #[inline]
    fn typed_variable_containing(&self, address: u64) -> Option<(u64, Arc<str>)> {
        let holds = |&(start, variable): &(u64, &Global)| address - start < variable.size();
        let own = self.user_variables.range(..=address).next_back().map(|(&start, variable)| (start, variable));
        if let Some((start, variable)) = own.filter(holds) {
            return Some((start, variable.name.clone()));
        }
        let dwarf = self.debug_info.as_ref().filter(|_| self.symbol_containing(address).is_none())?;
        let (start, variable) = dwarf.variable_before(address).filter(holds)?;
        // The linker leaves a variable that it has dropped at address 0.
        let is_placed = self.section_at(address).is_some_and(|section| section.address <= start);
        let is_own = is_placed && self.neighbour(start, address - start + 1).is_none();
        is_own.then(|| (start, self.symbol_at(start).map_or(variable.name.clone(), |symbol| (*symbol.name).into())))
    }

    /// The name of a symbol or of a user's variable that starts elsewhere, and shares some of these bytes.
    fn neighbour(&self, start: u64, size: u64) -> Option<&str> {
        let end = start.saturating_add(size);
        let next = self.symbols.get(self.symbols.partition_point(|symbol| symbol.address <= start));
        let around = self.symbol_containing(start).filter(|it| it.address != start && it.kind != SymbolKind::Function);
        let last = self.user_variables.range(..end).next_back();
        let last = last.filter(|&(&at, variable)| at.saturating_add(variable.size()) > start);
        let symbol = around.or(next.filter(|symbol| symbol.address < end));
        last.map(|(_, variable)| &*variable.name).or(symbol.map(|symbol| &*symbol.name))
    }

    /// Puts a user's variable at an address, or else tells why it does not fit there.
    pub(crate) fn declare_variable(&mut self, address: u64, variable: Global) -> Result<(), String> {
        let is_import = self.symbol_at(address).is_some_and(|symbol| symbol.imported);
        // An import's address is made up, so the one after it is no neighbour.
        let size = if is_import { 1 } else { variable.size() };
        let sized = self.symbols_at(address).iter().map(|symbol| symbol.size).max().filter(|&size| size > 0);
        let room = sized.or(self.section_at(address).map(|section| section.range().end - address)).unwrap_or(1);
        if let Some(other) = self.neighbour(address, size.min(room)) {
            return Err(format!("overlaps `{}`", other.escape_debug()));
        }
        if size > room {
            let holder = if sized.is_some() { "its symbol has" } else { "the rest of its section has" };
            return Err(format!("has {size} bytes, and {holder} only {room}"));
        }
        self.user_variables.insert(address, variable);
        Ok(())
    }
}
