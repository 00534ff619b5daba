//! What a rebuilt file tells the linker in directives: the exports that are no function's own name, indirect functions,
//! and versions.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::identity::Key;
use super::linker::Linker;
use crate::Unit;
use crate::binary::{Binding, Definition, Export, Symbol, SymbolKind, Visibility};
use crate::c::address::Object;
use crate::c::ast::{Alias, AliasKind, Directive, Item};
use crate::c::names::is_plain_symbol;

impl Linker<'_> {
    pub(super) fn define_exports(&mut self, unit: &Unit) {
        let (binary, dynamic) = (unit.binary(), unit.binary().dynamic().expect("a rebuilt file has one"));
        let chosen = dynamic.indirect.iter().filter_map(|&(import, resolver)| {
            let is_exported =
                |name| dynamic.exports_at(resolver).iter().any(|it| it.is_default && it.symbol.name == name);
            let name =
                binary.symbol_at(import).map(|symbol| symbol.name.clone()).filter(|it| !is_exported(it.clone()))?;
            let plain = Symbol::new(name, resolver, 0, SymbolKind::Function, Binding::Global);
            let symbol =
                Symbol { definition: Definition::Indirect { resolver }, visibility: Visibility::Hidden, ..plain };
            Some(Export { symbol, is_default: true, is_named: false })
        });
        let chosen: Vec<_> = chosen.collect();
        for export in dynamic.own_exports().chain(&chosen) {
            if self.define_export(export).is_none() {
                self.out.undefined.push((*export.symbol.name).into());
            }
        }
        // ld drops a plain name at the address of one of its old versions, so that one takes a directive too.
        let old = dynamic.exports.iter().filter(|it| !it.is_default).map(|it| (it.symbol.address, &it.symbol.name));
        let old: FxHashSet<_> = old.collect();
        for Export { symbol, .. } in
            dynamic.own_exports().filter(|it| it.is_default && is_plain_symbol(&it.symbol.name))
        {
            let has_old = old.contains(&(symbol.address, &symbol.name));
            if let Some(version) = symbol.origin.as_deref().filter(|version| has_old && is_plain_symbol(version)) {
                let (label, name) = ((*symbol.name).into(), format!("{}@@@{version}", symbol.name).into());
                self.directives.push(Item::Directive(Directive::Version { label, name, is_defined: false }));
            }
        }
        let mut chosen = FxHashMap::default();
        for (name, version) in &dynamic.import_versions {
            let label: Arc<str> = (**name).into();
            let key = Key::Linked(label.clone());
            let is_used = self.globals.functions.find(&key).is_some() || self.globals.variables.contains_key(&key);
            // The C has one name for all versions of an import.
            if is_used && *chosen.entry(name).or_insert(version) != version {
                self.out.undefined.push(format!("{name}@{version}").into());
            } else if is_used && is_plain_symbol(name) && is_plain_symbol(version) {
                let name = format!("{name}@{version}").into();
                self.directives.push(Item::Directive(Directive::Version { label, name, is_defined: false }));
            }
        }
    }

    /// `None` if the C cannot define it.
    fn define_export(&mut self, Export { symbol, is_default, .. }: &Export) -> Option<()> {
        let function = self.globals.functions.find(&Key::Placed(None, symbol.address));
        let (target, offset, kind) = match (function.map(|id| &self.globals.functions[id]), symbol.kind) {
            (Some(function), _) if function.is_defined => {
                let is_indirect = matches!(symbol.definition, Definition::Indirect { .. });
                (function.label.clone(), 0, if is_indirect { AliasKind::Indirect } else { AliasKind::Function })
            }
            (_, SymbolKind::Function) => return None,
            (_, kind) => {
                let place = self.place_in_region(symbol.address, true, &mut Vec::new())?;
                let Object::Variable(region) = place.base else { return None };
                let (size, is_thread_local) = (symbol.size, kind == SymbolKind::ThreadLocal);
                (self.globals.names[region.name].into(), place.offset, AliasKind::Variable { size, is_thread_local })
            }
        };
        symbol.origin.as_deref().is_none_or(is_plain_symbol).then_some(())?;
        if *is_default && *target == *symbol.name {
            return Some(());
        }
        (is_plain_symbol(&symbol.name) && is_plain_symbol(&target)).then_some(())?;
        // The version script gives a name its default version. Any other takes a directive, and so a name of its own.
        let version = symbol.origin.as_ref().filter(|_| !is_default);
        let name: Arc<str> = version.map_or_else(|| (*symbol.name).into(), |it| format!("{}.{it}", symbol.name).into());
        let (is_weak, visibility) = (symbol.binding == Binding::Weak, symbol.visibility);
        let alias = Alias { name: name.clone(), target, offset, kind, is_weak, visibility };
        let versioned = version.map(|version| format!("{}@{version}", symbol.name).into());
        let versioned =
            versioned.map(|versioned| Directive::Version { label: name, name: versioned, is_defined: true });
        self.directives.extend([Directive::Alias(alias)].into_iter().chain(versioned).map(Item::Directive));
        Some(())
    }
}
