//! Gives each function of a batch a signature and a name, and declares it.

use std::sync::Arc;

use super::calls::{CallGraph, Entry};
use super::globals::{DeclaredFunction, FunctionId};
use super::identity::{Identity, Key};
use super::linker::Linker;
use super::plan::Dispatch;
use super::{linkage, signatures};
use crate::binary::{Binding, Definition};
use crate::c::ast::{Attribute, FunctionHeader, Item, Storage};
use crate::c::names::GlobalId;
use crate::c::tree::Callee;
use crate::c::types::{Signature, Type};
use crate::c::typing::{Category, Layouts, TypeTerm, Unifier};
use crate::ir::{Class, Width};
use crate::prototypes::is_arithmetic_routine;
use crate::types;

/// The most bytes of locals in a function that a compiler is left free to inline.
const MAX_INLINED_FRAME: u64 = 8 << 10;

/// What the C and the linker call a function.
struct Naming {
    name: GlobalId,
    label: Arc<str>,
    binding: Binding,
    /// Those that say so.
    attributes: Vec<Attribute>,
}

impl Linker<'_> {
    fn site_signature(&self, (caller, index): (usize, usize), vars: &mut Unifier) -> Signature {
        let draft = &self.drafts[caller];
        signatures::of_call(
            &draft.tree,
            &draft.tree.calls[index],
            &draft.constraints.sites[index],
            self.bases[caller],
            vars,
        )
    }

    pub(super) fn type_code_pointers(&self, calls: &CallGraph, layouts: &mut Layouts) {
        for (caller, draft) in self.drafts.iter().enumerate() {
            for (index, site) in
                draft.constraints.sites.iter().enumerate().filter(|(index, _)| calls.callees[caller][*index].is_none())
            {
                let Some(var) = site.callee else { continue };
                let ty = layouts.types.code_pointer(self.site_signature((caller, index), layouts.vars));
                layouts.set_code_pointer(self.var(caller, var), ty);
            }
        }
    }

    /// How each call of a function reaches its callee. `declared` has the declaration of each entry.
    pub(super) fn dispatches(
        &self,
        caller: usize,
        calls: &CallGraph,
        declared: &[FunctionId],
        layouts: &mut Layouts,
    ) -> Vec<Dispatch> {
        let tree = &self.drafts[caller].tree;
        let dispatch = |index: usize| {
            let call = &tree.calls[index];
            match (calls.callees[caller][index].map(|entry| declared[entry]), &call.callee) {
                (_, Callee::Intrinsic(_) | Callee::Write(_)) => Dispatch::Intrinsic,
                (Some(id), Callee::Opaque(_)) => Dispatch::Direct(id),
                (Some(id), _) if signatures::can_name(&self.globals.functions[id], tree, call) => Dispatch::Direct(id),
                (id, _) => {
                    let ty = layouts.types.code_pointer(self.site_signature((caller, index), layouts.vars));
                    let keeps_order = |id| signatures::keeps_order(&self.globals.functions[id].signature, call);
                    if id.is_none_or(keeps_order) { Dispatch::Indirect(ty) } else { Dispatch::Mismatched(ty) }
                }
            }
        };
        (0..tree.calls.len()).map(dispatch).collect()
    }

    /// Gives the declaration of each entry: that of an earlier batch if it will do, or else a new one.
    pub(super) fn declare_functions(
        &mut self,
        calls: &CallGraph,
        locals: &[Vec<Type>],
        layouts: &mut Layouts,
    ) -> Vec<FunctionId> {
        let (mut prototypes, guard) = (Vec::new(), self.builtin_guard(calls));
        let declaration = |entry: &Entry| {
            let known = self.globals.functions.find(&entry.identity.key).filter(|&known| {
                let known = &self.globals.functions[known];
                match entry.draft {
                    Some(draft) => {
                        !known.is_defined
                            && known.stacked.is_none()
                            && !self.has_aliases(&entry.identity)
                            && signatures::suits(&known.signature, &self.drafts[draft])
                    }
                    None if self.resolver_label(&entry.identity, calls).is_some() => false,
                    None => known.is_defined || self.serves_all(&known.signature, entry),
                }
            });
            let id = known.unwrap_or_else(|| self.declare(entry, calls, locals, layouts, &mut prototypes));
            let function = &mut self.globals.functions[id];
            if let Some(binary) = self.resolver.object.filter(|_| entry.draft.is_some()) {
                function.definition_attributes = linkage::placement(binary, entry.identity.address);
            }
            function.definition_attributes.extend(guard.clone().filter(|_| entry.draft.is_some()));
            function.is_defined |= entry.draft.is_some();
            function.is_final |= entry.draft.is_some() && entry.identity.binding != Binding::Weak;
            id
        };
        let declared = calls.entries.iter().map(declaration).collect();
        self.out.paragraphs.push(prototypes);
        declared
    }

    /// Whether an object exports a function by several names. Those come with a new declaration.
    fn has_aliases(&self, identity: &Identity) -> bool {
        self.resolver.object.is_some_and(|binary| self.other_names(binary, identity).next().is_some())
    }

    /// The linker's name for the resolver of an indirect function that the object defines.
    fn resolver_label(&self, identity: &Identity, calls: &CallGraph) -> Option<Arc<str>> {
        let symbol = self.resolver.object?.symbol_at(identity.address).filter(|it| !self.resolver.loses(it))?;
        let Definition::Indirect { resolver } = symbol.definition else { return None };
        let entry = calls.entries.iter().find(|entry| entry.draft.is_some() && entry.identity.address == resolver)?;
        Some(self.globals.functions[self.globals.functions.find(&entry.identity.key)?].label.clone())
    }

    /// Whether every call to a function can be made with a signature.
    fn serves_all(&self, signature: &Signature, entry: &Entry) -> bool {
        let mut sites = entry.sites.iter().map(|&(caller, index)| (&self.drafts[caller].tree, index));
        sites.all(|(tree, index)| signatures::serves(signature, tree, &tree.calls[index]))
    }

    /// The signature of a function that is not defined here.
    fn imported_signature(&self, entry: &Entry, vars: &mut Unifier) -> Signature {
        let mut signature = Signature::default();
        for &(caller, index) in &entry.sites {
            let mut implied = self.site_signature((caller, index), vars);
            // What an import returns is known only where it is used, or popped off the x87's stack.
            if entry.identity.is_import && !self.drafts[caller].tree.calls[index].has_used_result() {
                implied.results.retain(|result| result.class() == Class::Extended);
            }
            signatures::merge(&mut signature, &implied, matches!(entry.identity.key, Key::Opaque(_)));
        }
        if let Some(prototype) = &entry.library {
            let declared = |ty| {
                let width = if prototype.types.layout(ty)?.size == 8 { Width::W64 } else { Width::W32 };
                Some(match prototype.types.kind(ty) {
                    types::Type::Pointer(_) => Type::OPAQUE,
                    types::Type::Float(types::FloatFormat::Extended) => Type::float(Width::W80),
                    types::Type::Float(_) => Type::passed(width, Class::Float),
                    _ => Type::int(width, width < Width::W64),
                })
            };
            let standard = Signature {
                params: prototype.parameter_types().filter_map(declared).collect(),
                variadic: prototype.function.variadic,
                results: declared(prototype.function.result).into_iter().collect(),
            };
            if self.serves_all(&standard, entry) {
                return standard;
            }
        }
        signature
    }

    /// Makes `void *` of each pointer that many of the calls would have to cast.
    fn generalize(&self, signature: &mut Signature, entry: &Entry, layouts: &mut Layouts) {
        let sites = || {
            entry
                .sites
                .iter()
                .map(|&(caller, index)| (&self.drafts[caller].constraints.sites[index], self.bases[caller]))
        };
        let mut relax = |ty: &mut Type, sources: &mut dyn Iterator<Item = TypeTerm>| {
            let is_struct = layouts.types.pointed_record(*ty).is_some();
            let differs = |source: &TypeTerm| match *source {
                TypeTerm::Var(var) => {
                    Some(layouts.type_of(var)).is_some_and(|own| own.is_pointer() && own != *ty && own != Type::OPAQUE)
                }
                TypeTerm::Known(category) => category == Category::Pointer && is_struct,
            };
            if ty.is_pointer() && sources.filter(differs).count() > 1 + entry.sites.len() / 4 {
                *ty = Type::OPAQUE;
            }
        };
        for (index, ty) in signature.params.iter_mut().enumerate() {
            relax(ty, &mut sites().filter_map(|(site, base)| Some(site.args.get(index)?.rebased(base))));
        }
        if let [ty] = &mut signature.results[..] {
            relax(
                ty,
                &mut sites().filter_map(|(site, base)| Some(TypeTerm::Var(site.results.first()?.1.rebased(base)))),
            );
        }
    }

    fn signature(&self, entry: &Entry, calls: &CallGraph, locals: &[Vec<Type>], layouts: &mut Layouts) -> Signature {
        let (identity, draft) = (&entry.identity, entry.draft.map(|draft| &self.drafts[draft]));
        let named =
            entry.sites.iter().filter_map(|&(caller, index)| self.drafts[caller].tree.calls[index].named_args).min();
        let mut signature = match entry.draft {
            Some(draft) => signatures::of_definition(
                &self.drafts[draft],
                self.bases[draft],
                &locals[draft],
                named.map(usize::from),
                layouts,
            ),
            None => self.imported_signature(entry, layouts.vars),
        };
        if draft.is_some() {
            self.generalize(&mut signature, entry, layouts);
        }
        let declared = match draft {
            Some(draft) => self.declarations.own(draft),
            None => self.declarations.functions.get(&identity.address).cloned(),
        };
        declared.inspect(|declared| signatures::adopt(&mut signature, declared));
        if draft.is_some_and(|draft| draft.tree.lists.is_some()) {
            signatures::allow_start(&mut signature);
        }
        if let [result] = &mut signature.results[..]
            && calls.resolvers.contains(&identity.address)
        {
            *result = Type::OPAQUE;
        }
        layouts.types.define_results(&signature.results);
        signature
    }

    /// Whether a function is one of the executable or library that the C replaces.
    fn is_rebuilt(&self, identity: &Identity) -> bool {
        self.resolver.rebuilt.is_some() && matches!(identity.key, Key::Placed(..))
    }

    /// `is_odd_main` says that it is a `main` with a signature that C does not allow.
    fn name_function(&mut self, entry: &Entry, is_odd_main: bool) -> Naming {
        let (identity, draft) = (&entry.identity, entry.draft);
        // A function that was declared with other types before is defined under a second name, and the same label.
        let earlier = self.globals.functions.find(&identity.key).map(|earlier| &self.globals.functions[earlier]);
        let keeps_name = self.resolver.rebuilt.is_some() && identity.binding != Binding::Local;
        let (label, binding) = match earlier {
            Some(earlier) if earlier.is_defined => (identity.name.clone(), Binding::Local),
            Some(earlier) if matches!(identity.key, Key::Placed(..)) && !keeps_name => {
                (earlier.label.clone(), Binding::Global)
            }
            None if matches!(identity.key, Key::Placed(..))
                && !keeps_name
                && self.globals.names.is_taken(&identity.name) =>
            {
                (Arc::from(""), Binding::Local)
            }
            _ => (identity.name.clone(), identity.binding),
        };
        // Nothing but its address is known of a function that a later batch defines, so its own name is kept for then.
        let is_awaited = self.resolver.has_more
            && draft.is_none()
            && entry.sites.is_empty()
            && matches!(identity.key, Key::Placed(..));
        // A compiler would take the calls to it for calls to its builtin.
        let is_own = self.is_rebuilt(identity) || self.resolver.object.is_some() && draft.is_some();
        let is_namesake = is_own && !entry.sites.is_empty() && self.is_builtin(entry);
        // The compiler's own calls for an operator must not reach a private copy, least of all from inside it.
        let is_private_routine = is_own && binding == Binding::Local && is_arithmetic_routine(&identity.name);
        let wanted = match earlier {
            _ if (is_namesake || is_private_routine) && identity.title == identity.name => {
                format!("sym_{}", identity.name)
            }
            _ if is_odd_main => "sym_main".into(),
            None if is_awaited && !label.is_empty() => format!("{}_code", identity.name),
            _ if &*identity.title == "main" => identity.name.to_string(),
            _ => identity.title.to_string(),
        };
        let (name, attributes) = self.name(
            &wanted,
            &label,
            identity.address,
            if is_awaited && !label.is_empty() && !keeps_name { Binding::Global } else { binding },
        );
        let label = match attributes.first() {
            Some(Attribute::AsmLabel(own)) if binding == Binding::Local => own.clone(),
            Some(Attribute::AsmLabel(_) | Attribute::PrefixedLabel(_)) => label,
            _ => self.globals.names[name].into(),
        };
        Naming { name, label, binding, attributes }
    }

    fn declare(
        &mut self,
        entry: &Entry,
        calls: &CallGraph,
        locals: &[Vec<Type>],
        layouts: &mut Layouts,
        prototypes: &mut Vec<Item>,
    ) -> FunctionId {
        let (identity, draft) = (&entry.identity, entry.draft.map(|draft| &self.drafts[draft]));
        let mut signature = self.signature(entry, calls, locals, layouts);
        let stacked = self.stack_struct(entry, &mut signature, layouts.types);
        let is_odd_main = &*identity.name == "main" && !signatures::conform_main(&mut signature, layouts);
        let Naming { name, label, binding, mut attributes } = self.name_function(entry, is_odd_main);
        let is_rebuilt = self.is_rebuilt(identity);
        let never_returns = match draft {
            Some(draft) => draft.tree.returns.is_empty() && entry.is_named && identity.binding != Binding::Weak,
            None => entry.library.as_ref().is_some_and(|prototype| prototype.attributes.no_return),
        };
        attributes.extend(never_returns.then_some(Attribute::NoReturn));
        let returns_twice = self.resolver.library_namesake(&identity.name).is_some_and(|it| it.returns_twice());
        attributes.extend(returns_twice.then_some(Attribute::ReturnsTwice));
        let is_protected = is_rebuilt && attributes.contains(&Attribute::Protected);
        // An inlined copy of a struct has only the alignment of its type, which is not known for an inferred one.
        let may_be_aligned = draft.is_some_and(|draft| draft.variadic)
            && stacked.as_ref().is_some_and(|it| layouts.types[it.record].is_inferred);
        // Two members may know one variable by two identifiers, which gcc takes for two variables if it sees both.
        let joins_members = matches!(identity.key, Key::Linked(_))
            && self.resolver.resolution(&identity.name).is_some_and(|it| it.crosses_members && it.is_defined());
        // Inlined, its frame would last as long as its caller's, and deepen every recursion below that.
        let frame_bytes: u64 = draft.iter().flat_map(|draft| &draft.tree.stack_slots).map(|slot| slot.size).sum();
        let has_large_frame = frame_bytes > MAX_INLINED_FRAME && self.resolver.is_whole();
        let stays_apart = draft.is_some() && entry.is_pointed_to
            || is_protected
            || may_be_aligned
            || joins_members
            || has_large_frame;
        attributes.extend(stays_apart.then_some(Attribute::NoIpa));
        let is_exported = identity.binding != Binding::Local && label == identity.name;
        let visibility = if is_exported { Attribute::Exported } else { Attribute::Internal };
        attributes.extend((is_rebuilt && !is_protected).then_some(visibility));
        let shows_alignment = match self.resolver.rebuilt {
            Some(unit) => unit.is_pointed_to(identity.address),
            // In C++ the lowest bit of a pointer to a member says that it is virtual, and any file may make one.
            None => self.resolver.object.is_some() && (entry.is_taken || identity.name.starts_with("_ZN")),
        };
        let own = self.resolver.binary.filter(|_| draft.is_some() && shows_alignment);
        attributes.extend(own.and_then(|binary| linkage::alignment(binary, identity.address)));
        let resolver = self.resolver_label(identity, calls);
        let is_static =
            self.resolver.object.is_some() && (draft.is_some() || resolver.is_some()) && binding == Binding::Local;
        if let Some(resolver) = resolver {
            // gcc has no weak indirect functions.
            attributes.retain(|attribute| !matches!(attribute, Attribute::Weak | Attribute::NoIpa));
            attributes.push(Attribute::Ifunc(resolver));
        }
        let aliases = if draft.is_some() { self.aliases(identity, name, &attributes) } else { Vec::new() };
        let storage = if is_static { Storage::Static } else { Storage::None };
        self.out.declares_builtins |= self.resolver.library_namesake(&self.globals.names[name]).is_some();
        let prototype = |name, storage, attributes| {
            let signature = stacked.as_ref().map_or_else(|| signature.clone(), |stacked| stacked.declared(&signature));
            Item::Prototype(FunctionHeader { name, signature, storage, attributes })
        };
        if draft.is_none() || entry.is_named || !attributes.is_empty() {
            prototypes.push(prototype(name, storage, attributes));
        }
        for (alias, attributes) in aliases {
            self.out.closing.push(prototype(alias, Storage::None, attributes));
        }
        let function = DeclaredFunction {
            name,
            label,
            signature,
            stacked: stacked.map(Box::new),
            storage,
            definition_attributes: Vec::new(),
            never_returns,
            is_hidden: false,
            is_defined: false,
            is_own: self.resolver.is_own(identity),
            is_final: false,
        };
        self.globals.functions.add(identity.key.clone(), function)
    }
}
