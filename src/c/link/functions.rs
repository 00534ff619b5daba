//! Finds the functions that a batch defines and names, and declares them.

use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Callable, Identity, Key, Linker, Route, signatures};
use crate::binary::{Binding, SectionKind};
use crate::c::Draft;
use crate::c::tree::{Call, Callee, Position};
use crate::c::types::{Signature, Type};
use crate::c::typing::{Cell, Cells, Layouts, Nature, Source};
use crate::ir::{Class, Symbol, SymbolKind, Width};
use crate::prototypes::{Prototype, Prototypes, RETURN_TWICE, Scalar};

/// How many calls away from its accesses a pointer still gets their type, at least.
const SHARING_ROUNDS: usize = 3;

struct Entry {
    identity: Identity,
    draft: Option<usize>,
    /// Each call to it, by function and index.
    sites: Vec<(usize, usize)>,
    /// Whether anything in the batch refers to it.
    is_named: bool,
    callable: usize,
}

/// The functions of a batch. Those that it defines come first, in order.
#[derive(Default)]
pub struct Calls {
    entries: Vec<Entry>,
    indices: FxHashMap<Key, usize>,
    /// For each function, the entry of each of its symbols and calls.
    symbols: Vec<Vec<Option<usize>>>,
    callees: Vec<Vec<Option<usize>>>,
}

impl Calls {
    pub(super) fn add(&mut self, identity: Identity) -> usize {
        let index = *self.indices.entry(identity.key.clone()).or_insert_with(|| {
            self.entries.push(Entry { identity, draft: None, sites: Vec::new(), is_named: false, callable: 0 });
            self.entries.len() - 1
        });
        self.entries[index].is_named = true;
        index
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.indices.contains_key(key)
    }

    pub(super) fn callable(&self, key: &Key) -> Option<usize> {
        self.indices.get(key).map(|&entry| self.entries[entry].callable)
    }

    pub fn is_function(&self, draft: usize, symbol: usize) -> bool {
        self.symbols[draft][symbol].is_some()
    }

    pub fn callable_of_draft(&self, draft: usize) -> usize {
        self.entries[draft].callable
    }

    pub fn callable_of_symbol(&self, draft: usize, symbol: usize) -> Option<usize> {
        self.symbols[draft][symbol].map(|entry| self.entries[entry].callable)
    }
}

/// What stands for something that is not modelled. It is hidden and never defined, so that not even a library links.
pub(super) fn unmodelled(what: &str) -> Identity {
    let name: Arc<str> = format!("__unmodelled_{}", crate::c::names::identifier(what)).into();
    let (key, title) = (Key::Opaque(name.clone()), name.clone());
    Identity { key, name, title, address: 0, binding: Binding::Hidden, is_import: false }
}

/// Whether an import is a function, as far as its name tells.
pub(super) fn names_function(name: &str) -> bool {
    let has_parameters = |readable: String| readable.ends_with(')') || readable.ends_with(") const");
    let is_table = name.starts_with("_ZT") || name.starts_with("_ZG");
    Prototypes::c_library().get(name).is_some()
        || !is_table && crate::binary::demangle(name).is_some_and(has_parameters)
}

fn library_prototype(identity: &Identity) -> Option<&'static Prototype> {
    Prototypes::c_library().get(&identity.name).filter(|_| identity.is_import)
}

impl Linker<'_> {
    pub(super) fn find_functions(&self) -> Calls {
        let mut calls = Calls::default();
        for (index, draft) in self.drafts.iter().enumerate() {
            let identity = Identity { is_import: false, ..self.identify(&draft.name, draft.address) };
            calls.indices.entry(identity.key.clone()).or_insert(index);
            calls.entries.push(Entry { identity, draft: Some(index), sites: Vec::new(), is_named: false, callable: 0 });
        }
        // Most symbols are named by many functions, and are looked up once.
        let mut entries = FxHashMap::<&Symbol, Option<usize>>::default();
        for draft in self.drafts {
            for symbol in draft
                .tree
                .calls
                .iter()
                .filter_map(|call| draft.tree.called_symbol(call))
                .map(|symbol| &draft.tree.symbols[symbol])
            {
                entries
                    .entry(symbol)
                    .or_insert_with(|| self.may_be_code(symbol).then(|| calls.add(self.identify_symbol(symbol))));
            }
        }
        for (index, Draft { tree, .. }) in self.drafts.iter().enumerate() {
            let mut is_function = |symbol: &Symbol| {
                let is_code =
                    symbol.kind == SymbolKind::Function || self.may_be_code(symbol) && names_function(&symbol.name);
                is_code.then(|| calls.add(self.identify_symbol(symbol)))
            };
            let known: Vec<_> = tree
                .symbols
                .iter()
                .map(|symbol| *entries.entry(symbol).or_insert_with(|| is_function(symbol)))
                .collect();
            let mut callee = |(site, call): (usize, &Call)| {
                let entry = match &call.callee {
                    Callee::Opaque(name) => calls.add(unmodelled(name)),
                    _ => known[tree.called_symbol(call)?]?,
                };
                calls.entries[entry].sites.push((index, site));
                Some(entry)
            };
            let callees = tree.calls.iter().enumerate().map(&mut callee).collect();
            calls.callees.push(callees);
            calls.symbols.push(known);
        }
        calls
    }

    fn may_be_code(&self, symbol: &Symbol) -> bool {
        let is_in_data = || {
            self.binary
                .and_then(|binary| binary.section_at(symbol.address))
                .is_some_and(|section| section.kind != SectionKind::Code)
        };
        symbol.kind == SymbolKind::Function || symbol.kind == SymbolKind::Data && !is_in_data()
    }

    /// Lets arguments and results take the types that they have on the other side of each call.
    pub(super) fn share_types(&self, calls: &Calls, cells: &mut Cells) {
        // The caller's side and the callee's side of each argument and result.
        let mut pairs = Vec::new();
        for entry in &calls.entries {
            let prototype = library_prototype(&entry.identity);
            for &(caller, index) in &entry.sites {
                let (call, site) = (&self.drafts[caller].tree.calls[index], &self.drafts[caller].evidence.sites[index]);
                let args = site.args.iter().map(|source| source.moved(self.shifts[caller]));
                if let Some(callee) = entry.draft {
                    let draft = &self.drafts[callee];
                    let params =
                        draft.tree.params.iter().zip(&call.args).take_while(|(param, arg)| param.class == arg.1);
                    pairs.extend(args.zip(params.map(|(param, _)| self.cell(callee, Cell::new(param.local.index())))));
                    let positions = Position::of(draft.tree.results.iter().map(|slot| slot.class));
                    for (position, &result) in positions.zip(&draft.evidence.results) {
                        let taken = site.results.iter().find(|taken| taken.0 == position);
                        pairs.extend(
                            taken.map(|taken| (Source::Cell(self.cell(caller, taken.1)), self.cell(callee, result))),
                        );
                    }
                } else if let Some(prototype) = prototype {
                    let result = site
                        .results
                        .first()
                        .map(|result| Source::Cell(self.cell(caller, result.1)))
                        .zip(prototype.result);
                    for (source, scalar) in
                        args.zip(prototype.parameters.iter().map(|parameter| parameter.scalar)).chain(result)
                    {
                        if let (Source::Cell(cell), Scalar::Pointer | Scalar::Integer(_)) = (source, scalar) {
                            cells.suggest(
                                cell,
                                if scalar == Scalar::Pointer { Nature::Pointer } else { Nature::Integer },
                            );
                        }
                    }
                }
            }
        }
        // A parameter that is ever given a plain number is one.
        pairs.retain(|&(caller, callee)| caller != Source::Known(Nature::Integer) || !cells.pass(caller, callee));
        for _ in 0..SHARING_ROUNDS {
            pairs.retain(|&(source, taker)| !cells.pass(source, taker));
            pairs.reverse();
        }
    }

    fn site_signature(&self, (caller, index): (usize, usize), cells: &mut Cells) -> Signature {
        let draft = &self.drafts[caller];
        signatures::of_call(
            &draft.tree,
            &draft.tree.calls[index],
            &draft.evidence.sites[index],
            self.shifts[caller],
            cells,
        )
    }

    pub(super) fn type_code_pointers(&self, calls: &Calls, layouts: &mut Layouts) {
        for (caller, draft) in self.drafts.iter().enumerate() {
            for (index, site) in
                draft.evidence.sites.iter().enumerate().filter(|(index, _)| calls.callees[caller][*index].is_none())
            {
                let Some(cell) = site.callee else { continue };
                let ty = layouts.types.code_pointer(self.site_signature((caller, index), layouts.cells));
                layouts.set_code_pointer(self.cell(caller, cell), ty);
            }
        }
    }

    pub(super) fn routes(&self, caller: usize, calls: &Calls, layouts: &mut Layouts) -> Vec<Route> {
        let tree = &self.drafts[caller].tree;
        let mut route = |index: usize| match (
            calls.callees[caller][index].map(|entry| calls.entries[entry].callable),
            &tree.calls[index],
        ) {
            (_, call) if matches!(call.callee, Callee::Intrinsic(_)) => Route::Intrinsic,
            (Some(callable), call) if matches!(call.callee, Callee::Opaque(_)) => Route::Named(callable),
            (Some(callable), call) if self.globals.callables[callable].serves(tree, call) => Route::Named(callable),
            _ => Route::Pointer(layouts.types.code_pointer(self.site_signature((caller, index), layouts.cells))),
        };
        (0..tree.calls.len()).map(&mut route).collect()
    }

    pub(super) fn declare_functions(&mut self, calls: &mut Calls, layouts: &mut Layouts) {
        for entry in &mut calls.entries {
            let known = self.globals.functions.get(&entry.identity.key).copied().filter(|&known| {
                let callable = &self.globals.callables[known];
                let serves = |&(caller, index): &(usize, usize)| {
                    signatures::serves(
                        &callable.signature,
                        &self.drafts[caller].tree,
                        &self.drafts[caller].tree.calls[index],
                    )
                };
                match entry.draft {
                    Some(draft) => !callable.is_defined && signatures::suits(&callable.signature, &self.drafts[draft]),
                    None => callable.is_defined || entry.sites.iter().all(serves),
                }
            });
            entry.callable = known.unwrap_or_else(|| self.declare(entry, layouts));
            let callable = &mut self.globals.callables[entry.callable];
            callable.is_defined |= entry.draft.is_some();
            callable.is_final |= entry.draft.is_some() && entry.identity.binding != Binding::Weak;
        }
    }

    /// The signature of a function that is not defined here.
    fn imported_signature(&self, entry: &Entry, cells: &mut Cells) -> Signature {
        let mut signature = Signature::default();
        for &(caller, index) in &entry.sites {
            let mut implied = self.site_signature((caller, index), cells);
            // What an import returns is known only where it is used.
            if entry.identity.is_import && !self.drafts[caller].tree.calls[index].has_used_result() {
                implied.results.clear();
            }
            signatures::merge(&mut signature, &implied);
        }
        if let Some(prototype) = library_prototype(&entry.identity) {
            let declared = |scalar| match scalar {
                Scalar::Pointer => Type::OPAQUE,
                Scalar::Integer(size) => Type::int(if size == 8 { Width::W64 } else { Width::W32 }, size < 8),
                Scalar::Float(size) => Type::passed(if size == 8 { Width::W64 } else { Width::W32 }, Class::Float),
            };
            let params = prototype.parameters.iter().map(|parameter| declared(parameter.scalar)).collect();
            let standard = Signature {
                params,
                variadic: prototype.variadic,
                results: prototype.result.map(declared).into_iter().collect(),
            };
            let serves = |&(caller, index): &(usize, usize)| {
                signatures::serves(&standard, &self.drafts[caller].tree, &self.drafts[caller].tree.calls[index])
            };
            if entry.sites.iter().all(serves) {
                return standard;
            }
        }
        signature
    }

    /// Makes `void *` of each pointer that many of the calls would have to cast.
    fn generalize(&self, signature: &mut Signature, entry: &Entry, layouts: &mut Layouts) {
        let sites = || {
            entry.sites.iter().map(|&(caller, index)| (&self.drafts[caller].evidence.sites[index], self.shifts[caller]))
        };
        let mut relax = |ty: &mut Type, sources: &mut dyn Iterator<Item = Source>| {
            let is_struct = ty.pointee().is_some_and(|pointee| layouts.types.as_struct(pointee).is_some());
            let differs = |source: &Source| match *source {
                Source::Cell(cell) => {
                    Some(layouts.type_of(cell)).is_some_and(|own| own.is_pointer() && own != *ty && own != Type::OPAQUE)
                }
                Source::Known(nature) => nature == Nature::Pointer && is_struct,
            };
            if ty.is_pointer() && sources.filter(differs).count() > 1 + entry.sites.len() / 4 {
                *ty = Type::OPAQUE;
            }
        };
        for (index, ty) in signature.params.iter_mut().enumerate() {
            relax(ty, &mut sites().filter_map(|(site, shift)| Some(site.args.get(index)?.moved(shift))));
        }
        if let [ty] = &mut signature.results[..] {
            relax(
                ty,
                &mut sites().filter_map(|(site, shift)| Some(Source::Cell(site.results.first()?.1.moved(shift)))),
            );
        }
    }

    fn declare(&mut self, entry: &Entry, layouts: &mut Layouts) -> usize {
        let (identity, draft) = (&entry.identity, entry.draft.map(|draft| &self.drafts[draft]));
        let named =
            entry.sites.iter().filter_map(|&(caller, index)| self.drafts[caller].tree.calls[index].named_args).min();
        let mut signature = match entry.draft {
            Some(draft) => {
                signatures::of_definition(&self.drafts[draft], self.shifts[draft], named.map(usize::from), layouts)
            }
            None => self.imported_signature(entry, layouts.cells),
        };
        if draft.is_some() {
            self.generalize(&mut signature, entry, layouts);
        }
        layouts.types.define_results(&signature.results);
        let is_odd_main = &*identity.name == "main" && !signatures::conform_main(&mut signature, layouts);
        // A function that was declared with other types before is defined under a second name, and the same label.
        let earlier = self.globals.functions.get(&identity.key).map(|&earlier| &self.globals.callables[earlier]);
        let (label, binding) = match earlier {
            Some(earlier) if earlier.is_defined => (identity.name.to_string(), Binding::Local),
            Some(earlier) if matches!(identity.key, Key::Placed(..)) => (earlier.label.clone(), Binding::Global),
            None if matches!(identity.key, Key::Placed(..)) && self.globals.names.is_taken(&identity.name) => {
                (String::new(), Binding::Local)
            }
            _ => (identity.name.to_string(), identity.binding),
        };
        // Nothing but its address is known of a function that a later batch defines, so its own name is kept for then.
        let is_awaited =
            self.has_more && draft.is_none() && entry.sites.is_empty() && matches!(identity.key, Key::Placed(..));
        let wanted = match earlier {
            _ if is_odd_main => "sym_main".into(),
            None if is_awaited && !label.is_empty() => format!("{}_code", identity.name),
            _ if &*identity.title == "main" => identity.name.to_string(),
            _ => identity.title.to_string(),
        };
        let (name, mut linkage) =
            self.name(&wanted, &label, if is_awaited && !label.is_empty() { Binding::Global } else { binding });
        let label = if linkage.contains("asm") || linkage.contains("LINK_NAME") { label } else { name.clone() };
        let never_returns = match draft {
            Some(draft) => draft.tree.returns.is_empty() && entry.is_named && identity.binding != Binding::Weak,
            None => library_prototype(identity).is_some_and(|prototype| prototype.no_return),
        };
        linkage.push_str(if never_returns { " __attribute__((noreturn))" } else { "" });
        linkage.push_str(if RETURN_TWICE.contains(&&*identity.name) { " __attribute__((returns_twice))" } else { "" });
        let is_static = self.replaces_object && draft.is_some() && binding == Binding::Local;
        self.out.declares_builtins |= Prototypes::c_library().get(&name).is_some();
        if draft.is_none() || entry.is_named || !linkage.is_empty() {
            let storage = if is_static { "static " } else { "" };
            let _ = writeln!(
                self.out.prototypes,
                "{storage}{}{linkage};",
                layouts.types.declarator(&signature, &name, &[])
            );
        }
        for (alias, linkage) in if draft.is_some() { self.aliases(identity, &name) } else { Vec::new() } {
            let _ = writeln!(self.out.aliases, "{}{linkage};", layouts.types.declarator(&signature, &alias, &[]));
        }
        self.globals.callables.push(Callable {
            name,
            label,
            signature,
            is_static,
            never_returns,
            is_defined: false,
            is_final: false,
        });
        self.globals.functions.insert(identity.key.clone(), self.globals.callables.len() - 1);
        self.globals.callables.len() - 1
    }
}
