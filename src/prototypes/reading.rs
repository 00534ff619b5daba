//! Gathers a header's declarations for one platform, and refuses those that conflict or cannot be used.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::claims::{Claim, Handle, Local, Subject};
use super::platform::Platform;
use super::prototype::Prototype;
use super::scope::{Declared, Kind, Scope};
use super::syntax::Parsed;
use super::tokens::Fault;
use crate::types::{Integer, Rank, Type, TypeId, TypeRef};

/// What a header means on one platform.
#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    /// By the names that the file has for them, or that labels give.
    pub functions: FxHashMap<Arc<str>, Prototype>,
    /// In the order of the text.
    pub claims: Vec<Claim>,
    /// The first thing that is wrong. The rest then means nothing.
    pub(super) fault: Option<Fault>,
}

/// The declarations of one name so far.
struct Entry {
    declared: Declared,
    is_system: bool,
    /// The name that a system header gives it for the linker.
    link_name: Option<Arc<str>>,
    label: Option<String>,
    locals: Vec<(Handle, Declared)>,
}

pub(super) struct Reading {
    pub scope: Scope,
    entries: Vec<Entry>,
    positions: FxHashMap<Arc<str>, usize>,
    /// The position of the name that was declared last.
    last: usize,
    fault: Option<Fault>,
}

impl Reading {
    /// The header defines `own_tags` itself, so they are not the C library's.
    pub fn new(platform: Platform, own_tags: &FxHashSet<&str>) -> Reading {
        let scope = Scope::new(platform, own_tags.iter().map(|&tag| tag.into()).collect());
        Reading { scope, entries: Vec::new(), positions: FxHashMap::default(), last: 0, fault: None }
    }

    pub fn refuse(&mut self, offset: usize, message: String) {
        self.fault.get_or_insert(Fault { offset, message });
    }

    fn declared(&mut self, parsed: &Parsed) -> Vec<Declared> {
        let (declared, fault) = self.scope.declare(parsed);
        if let Some(Fault { offset, message }) = fault.filter(|_| !parsed.first.is_system) {
            self.refuse(offset, message);
        }
        declared
    }

    /// Takes in a declaration at file scope.
    pub fn declare(&mut self, parsed: &Parsed) {
        for mut declared in self.declared(parsed) {
            let is_system = parsed.first.is_system;
            // A system header's label is only the linker's name. glibc writes it as two strings.
            let (link_name, label) = match std::mem::take(&mut declared.label) {
                strings if strings.is_empty() => (None, None),
                strings if is_system || strings.len() > 1 => (Some(strings.concat().into()), None),
                mut strings => (None, strings.pop()),
            };
            // So is `__xpg_sigpause` for `sigpause`, where no line marker tells, and the file need not have it.
            let is_system = is_system
                || label.as_ref().is_some_and(|it: &String| it.starts_with("__") && it.ends_with(&*declared.name));
            if label.is_some() && declared.kind == Kind::Type {
                self.refuse(declared.offset, format!("`{}` is a type, and cannot have a label", declared.name));
            }
            self.last = *self.positions.entry(declared.name.clone()).or_insert(self.entries.len());
            let entry = Entry { declared, is_system, link_name, label, locals: Vec::new() };
            if self.last == self.entries.len() { self.entries.push(entry) } else { self.redeclare(entry) }
        }
    }

    /// The user's declaration outranks a system header's. Of two that agree, the later counts unless it says less.
    fn redeclare(&mut self, mut later: Entry) {
        let (types, earlier) = (&self.scope.types, &mut self.entries[self.last]);
        let agrees = earlier.declared.kind == later.declared.kind
            && types.are_compatible(earlier.declared.ty, later.declared.ty);
        let is_moved = earlier.label.is_some() && later.label.is_some() && earlier.label != later.label;
        if is_moved || !agrees && !earlier.is_system && !later.is_system {
            let (name, what) = (later.declared.name, if agrees { "another label" } else { "another type" });
            return self.refuse(later.declared.offset, format!("`{name}` is already declared with {what}"));
        }
        let is_open = |entry: &Entry| match types.kind(entry.declared.ty) {
            Type::Function(function) => function.is_unlisted,
            other => matches!(other, Type::Array { length: None, .. }),
        };
        let rank = |entry: &Entry| (!agrees || !is_open(entry), !entry.is_system);
        if rank(&later) >= rank(earlier) {
            std::mem::swap(&mut earlier.declared, &mut later.declared);
        }
        if agrees {
            earlier.declared.attributes = earlier.declared.attributes.union(later.declared.attributes);
        }
        earlier.is_system &= later.is_system;
        earlier.link_name = later.link_name.or(earlier.link_name.take());
        earlier.label = later.label.or(earlier.label.take());
    }

    /// Takes in a labelled declaration in the body of the function that was declared last.
    pub fn declare_local(&mut self, parsed: &Parsed) {
        for declared in self.declared(parsed).into_iter().filter(|declared| !declared.label.is_empty()) {
            let (name, label, types) = (&declared.name, declared.label.concat(), &self.scope.types);
            let function = self.entries.get_mut(self.last).filter(|entry| entry.declared.kind == Kind::Function);
            let message = match (Handle::parse(&label), function.filter(|_| declared.kind == Kind::Variable)) {
                (_, None) => format!("`{name}` is no variable of a function"),
                (None, _) => format!(
                    "the label \"{}\" of `{name}` is neither a place in the frame, as `local_38`, nor the address of \
                     an instruction, as `0x1140`",
                    label.escape_debug()
                ),
                _ if types.layout(declared.ty).is_none_or(|layout| layout.size == 0) => {
                    format!("`{name}` {}", self.lacks_size(declared.ty))
                }
                (Some(handle), Some(function)) => {
                    function.locals.push((handle, declared));
                    continue;
                }
            };
            self.refuse(declared.offset, message);
        }
    }

    fn lacks_size(&self, ty: TypeId) -> String {
        format!("has no known size{}", self.scope.why_sizeless(ty).map_or(String::new(), |why| format!(": {why}")))
    }

    /// What is wrong with a function, once all types are known.
    fn fault_of(&self, Entry { declared: Declared { name, ty, offset, .. }, locals, .. }: &Entry) -> Option<Fault> {
        let types = &self.scope.types;
        let Type::Function(function) = types.kind(*ty) else { return None };
        let result = Some(function.result).filter(|&result| *types.kind(result) != Type::Void);
        let mut passed = function.parameters.iter().map(|parameter| parameter.ty).chain(result);
        if let Some(ty) = passed.find(|&ty| types.layout(ty).is_none()) {
            let message = format!("`{name}` takes or returns a value that {}", self.lacks_size(ty));
            return Some(Fault { offset: *offset, message });
        }
        let mut sorted: Vec<_> = locals.iter().collect();
        sorted.sort_by_key(|local| local.0);
        let overlap = |&&[(handle, a), (next, _)]: &&[&(Handle, Declared); 2]| match (handle, next) {
            (Handle::Frame(start), Handle::Frame(next)) => {
                types.layout(a.ty).is_some_and(|layout| layout.size > next.abs_diff(*start))
            }
            _ => handle == next,
        };
        let [(_, a), (_, b)] = sorted.array_windows().find(overlap)?;
        Some(Fault { offset: a.offset.max(b.offset), message: format!("`{}` overlaps `{}`", a.name, b.name) })
    }

    pub fn finish(mut self) -> Header {
        let own = || self.entries.iter().filter(|entry| !entry.is_system && entry.declared.kind == Kind::Function);
        if let Some(fault) = self.fault.clone().or_else(|| own().find_map(|entry| self.fault_of(entry))) {
            return Header { fault: Some(fault), ..Header::default() };
        }
        let sizeless = |Entry { declared, .. }: &Entry| {
            let is_sizeless = declared.kind == Kind::Variable && self.scope.types.layout(declared.ty).is_none();
            is_sizeless.then(|| self.lacks_size(declared.ty))
        };
        let sizeless: Vec<_> = self.entries.iter().map(sizeless).collect();
        let entries = std::mem::take(&mut self.entries);
        let (types, mut header) = (Arc::new(self.scope.types), Header::default());
        let typed = |id| TypeRef { types: types.clone(), id };
        for (Entry { declared, is_system, link_name, label, locals }, sizeless) in entries.into_iter().zip(sizeless) {
            let name = link_name.filter(|_| label.is_none()).unwrap_or(declared.name);
            let subject = match types.kind(declared.ty) {
                _ if declared.kind == Kind::Type => continue,
                Type::Function(function) => {
                    let prototype = Prototype {
                        types: types.clone(),
                        function: *function.clone(),
                        attributes: declared.attributes,
                    };
                    let prototype = with_whole_longs(prototype);
                    // Several functions of a system header may have one name for the linker.
                    if !is_system || !header.functions.contains_key(&name) {
                        header.functions.insert(name.clone(), prototype);
                    }
                    if label.is_none() && locals.is_empty() {
                        continue;
                    }
                    let local =
                        |(handle, Declared { name, ty, offset, .. })| Local { name, ty: typed(ty), handle, offset };
                    Subject::Function(locals.into_iter().map(local).collect())
                }
                _ => Subject::Variable(sizeless.map_or_else(|| Ok(typed(declared.ty)), Err)),
            };
            header.claims.push(Claim { name, label, offset: declared.offset, is_system, subject });
        }
        header
    }
}

/// People write `long` for a whole register, and on Windows that reading holds the narrower one.
fn with_whole_longs(mut prototype: Prototype) -> Prototype {
    let Prototype { types, function, .. } = &mut prototype;
    for ty in function.parameters.iter_mut().map(|parameter| &mut parameter.ty).chain([&mut function.result]) {
        if let Type::Integer(Integer { rank: Rank::Long, size: 4, is_signed }) = *types.kind(*ty) {
            *ty = TypeId::integer(Rank::LongLong, is_signed);
        }
    }
    prototype
}
