//! How a linked file reaches its own functions and exports: by their addresses, or by names that the dynamic loader binds.

use super::Unit;
use crate::binary::{Definition, Dynamic, Export, SymbolKind, Visibility};

impl Unit<'_> {
    /// The addresses that pointers hold without a name, in order.
    fn pointed_to(&self) -> &[u64] {
        self.pointed_to.get_or_init(|| {
            let Some(dynamic) = self.binary().dynamic() else { return Vec::new() };
            let fields = self.pointers_in(0..u64::MAX).into_iter();
            let unnamed = fields.filter(|field| dynamic.named_fields.binary_search(&field.address).is_err());
            let mut targets: Vec<_> =
                unnamed.map(|field| dynamic.resolver_of(field.target).unwrap_or(field.target)).collect();
            targets.sort_unstable();
            targets.shrink_to_fit();
            targets
        })
    }

    /// Whether anything may have a pointer to a function.
    pub(crate) fn is_pointed_to(&self, function: u64) -> bool {
        self.binary().dynamic().is_some_and(|dynamic| !dynamic.is_private(function))
            || [&self.image.mentions().taken, self.pointed_to()].iter().any(|all| all.binary_search(&function).is_ok())
    }

    /// The import that stands for one of the file's own indirect functions, if an address is that or its stub's.
    pub(crate) fn indirect_at(&self, address: u64) -> Option<u64> {
        let dynamic = self.binary().dynamic().filter(|dynamic| !dynamic.indirect.is_empty())?;
        Some(self.past_stub(address)).filter(|&import| dynamic.resolver_of(import).is_some())
    }

    /// Whether a library reaches an export by its address, although a use of the name would let another file replace it.
    fn bypasses(&self, Export { symbol, is_named, .. }: &Export) -> bool {
        let Some(dynamic) = self.binary().dynamic().filter(|it| it.entry.is_none() && !it.is_symbolic) else {
            return false;
        };
        let size = match symbol.kind {
            _ if symbol.visibility == Visibility::Protected => return false,
            SymbolKind::Function if !dynamic.has_replaceable_functions => return false,
            SymbolKind::ThreadLocal => return !is_named,
            SymbolKind::Function => 1,
            SymbolKind::Data => symbol.size.max(1),
        };
        let mentions = self.image.mentions();
        [&mentions.taken, &mentions.entered, self.pointed_to()].into_iter().any(|all| {
            all.get(all.partition_point(|&it| it < symbol.address)).is_some_and(|it| it - symbol.address < size)
        })
    }

    /// Whether a library reaches what it exports at an address only by that address.
    pub(crate) fn is_bound_directly(&self, address: u64) -> bool {
        let exports = self.binary().dynamic().map_or(&[][..], |dynamic| dynamic.exports_at(address));
        !exports.iter().any(|export| export.is_named) && exports.iter().any(|export| self.bypasses(export))
    }

    /// The addresses of a library's exports for which no one name in C binds as all their uses do.
    pub(crate) fn split_exports(&self) -> impl Iterator<Item = u64> {
        let dynamic = self.binary().dynamic().filter(|it| it.entry.is_none() && !it.is_symbolic);
        let is_split = |aliases: &&[Export]| {
            let is_direct = || aliases.iter().any(|it| it.symbol.kind != SymbolKind::ThreadLocal && self.bypasses(it));
            let is_indirect = aliases.iter().any(|it| matches!(it.symbol.definition, Definition::Indirect { .. }));
            match aliases.iter().filter(|export| export.is_named).collect::<Vec<_>>()[..] {
                [] => is_indirect && is_direct(),
                [only] => !only.is_default || is_indirect && aliases.len() > 1 || is_direct(),
                _ => true,
            }
        };
        let places =
            dynamic.into_iter().flat_map(|it| it.exports.chunk_by(|a, b| a.symbol.address == b.symbol.address));
        let places = places.filter(|aliases| aliases.iter().any(|it| !Dynamic::is_supplied(&it.symbol.name)));
        places.filter(is_split).map(|aliases| aliases[0].symbol.address)
    }
}
