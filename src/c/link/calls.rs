//! The call graph of a batch: the functions that it defines and names, and the calls to each.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::identity::{Identity, Key, Resolver, names_function};
use crate::binary::{Definition, SectionKind};
use crate::c::draft::Draft;
use crate::c::tree::{Call, Callee};
use crate::ir::{Symbol, SymbolKind};
use crate::prototypes::Prototype;

pub struct Entry {
    pub identity: Identity,
    /// Its declaration in the C library.
    pub library: Option<Prototype>,
    pub draft: Option<usize>,
    /// Each call to it, by function and index.
    pub sites: Vec<(usize, usize)>,
    /// Whether anything in the batch refers to it.
    pub is_named: bool,
    /// Whether a call through a pointer in the batch may lead to it.
    pub is_pointed_to: bool,
    /// Whether the batch takes its address.
    pub is_taken: bool,
}

#[derive(Default)]
pub struct CallGraph {
    /// The functions that the batch defines come first, in order.
    pub entries: Vec<Entry>,
    indices: FxHashMap<Key, usize>,
    /// The addresses of the functions that choose indirect ones.
    pub resolvers: Vec<u64>,
    /// For each function, the entry of each of its symbols and calls.
    pub symbols: Vec<Vec<Option<usize>>>,
    pub callees: Vec<Vec<Option<usize>>>,
}

impl CallGraph {
    pub fn new(drafts: &[Draft], resolver: &Resolver) -> CallGraph {
        let mut calls = CallGraph::default();
        for (index, draft) in drafts.iter().enumerate() {
            let identity = Identity { is_import: false, ..resolver.identify_own(&draft.name, draft.address) };
            calls.indices.entry(identity.key.clone()).or_insert(index);
            calls.entries.push(Entry {
                identity,
                library: None,
                draft: Some(index),
                sites: Vec::new(),
                is_named: false,
                is_pointed_to: false,
                is_taken: false,
            });
        }
        // Most symbols are named by many functions, and are looked up once.
        let mut entries = FxHashMap::<&Symbol, Option<usize>>::default();
        for draft in drafts {
            for symbol in draft
                .tree
                .calls
                .iter()
                .filter_map(|call| draft.tree.called_symbol(call))
                .map(|symbol| &draft.tree.symbols[symbol])
            {
                entries.entry(symbol).or_insert_with(|| {
                    may_be_code(resolver, symbol).then(|| calls.add(resolver.identify_symbol(symbol)))
                });
            }
        }
        for (index, Draft { tree, .. }) in drafts.iter().enumerate() {
            let mut is_function = |symbol: &Symbol| {
                let is_code = symbol.kind == SymbolKind::Function
                    || may_be_code(resolver, symbol) && names_function(&symbol.name);
                is_code.then(|| calls.add(resolver.identify_symbol(symbol)))
            };
            let known: Vec<_> = tree
                .symbols
                .iter()
                .map(|symbol| *entries.entry(symbol).or_insert_with(|| is_function(symbol)))
                .collect();
            let mut callee = |(site, call): (usize, &Call)| {
                let entry = match &call.callee {
                    Callee::Opaque(name) => calls.add(Identity::unmodelled(name)),
                    _ => known[tree.called_symbol(call)?]?,
                };
                calls.entries[entry].sites.push((index, site));
                Some(entry)
            };
            let callees = tree.calls.iter().enumerate().map(&mut callee).collect();
            calls.callees.push(callees);
            calls.symbols.push(known);
        }
        // An object defines its indirect functions whether or not it calls them.
        for symbol in resolver.object.iter().flat_map(|binary| binary.symbols()) {
            if let Definition::Indirect { resolver: address } = symbol.definition {
                calls.resolvers.push(address);
                if !resolver.loses(symbol) {
                    calls.add(resolver.identify(&Arc::from(&*symbol.name), symbol.address));
                }
            }
        }
        calls.entries.iter_mut().for_each(|entry| entry.library = resolver.library_prototype(&entry.identity));
        calls
    }

    /// The entry of a function that is referred to.
    pub fn add(&mut self, identity: Identity) -> usize {
        let index = *self.indices.entry(identity.key.clone()).or_insert_with(|| {
            self.entries.push(Entry {
                identity,
                library: None,
                draft: None,
                sites: Vec::new(),
                is_named: false,
                is_pointed_to: false,
                is_taken: false,
            });
            self.entries.len() - 1
        });
        self.entries[index].is_named = true;
        index
    }

    pub fn has(&self, key: &Key) -> bool {
        self.indices.contains_key(key)
    }
}

fn may_be_code(resolver: &Resolver, symbol: &Symbol) -> bool {
    let is_in_data = || {
        resolver
            .binary
            .and_then(|binary| binary.section_at(symbol.address))
            .is_some_and(|section| section.kind != SectionKind::Code)
    };
    symbol.kind == SymbolKind::Function || symbol.kind == SymbolKind::Data && !is_in_data()
}
