//! Keeps the C compiler from using what it knows of a callee, where the machine code does not promise it.
//!
//! A compiler gives library names their standard meaning: it drops a null test after `memcpy` and a store before `free`,
//! and turns a loop into `memset`, even inside `memset`. It also inlines a function that it sees a pointer lead to, although
//! the call has another type.

use super::calls::{CallGraph, Entry};
use super::globals::FunctionId;
use super::linker::Linker;
use crate::c::ast::{Attribute, Item};
use crate::c::tree::{Callee, Kind, Region};
use crate::ir::{Class, Slot};
use crate::prototypes::Standard;

/// The starts of the names outside ISO C that the compilers have builtins for, beside the mathematical ones.
const BUILTIN_PREFIXES: [&str; 15] = [
    "ffs",
    "isascii",
    "toascii",
    "str",
    "stp",
    "mem",
    "bcmp",
    "bcopy",
    "bzero",
    "index",
    "rindex",
    "exec",
    "posix_memalign",
    "__mem",
    "_Z",
];

impl Linker<'_> {
    /// Whether a compiler knows a function by its name, and may be kept from that. One that does not simply return has to
    /// be called by its name.
    pub(super) fn is_builtin(&self, entry: &Entry) -> bool {
        let name = &entry.identity.name;
        self.resolver.library_namesake(name).is_some_and(|function| {
            let is_known = function.standard == Standard::C
                || function.is_generic()
                || name.ends_with("_chk")
                || name.ends_with("_unlocked")
                || BUILTIN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            is_known && !function.is_no_return() && !function.returns_twice()
        })
    }

    /// Sends the calls to each imported builtin through a pointer that the compiler cannot follow.
    pub(super) fn hide_builtins(&mut self, calls: &CallGraph, declared: &[FunctionId]) {
        let is_member = self.resolver.binary.is_some_and(|binary| binary.member().is_some());
        let mut macros = Vec::new();
        for (entry, &id) in calls.entries.iter().zip(declared).filter(|_| self.resolver.is_whole()) {
            if entry.draft.is_some() || entry.sites.is_empty() || !entry.identity.is_import || !self.is_builtin(entry) {
                continue;
            }
            let function = &mut self.globals.functions[id];
            if !std::mem::replace(&mut function.is_hidden, !is_member) {
                macros.push(Item::OpaqueCalls(function.name, function.declared()));
                // A later member of the archive may define it.
                self.out.closing.extend(is_member.then_some(Item::Undefine(function.name)));
            }
        }
        self.out.paragraphs.push(macros);
    }

    /// What the definitions of a file need if one of them has the name of a builtin.
    pub(super) fn builtin_guard(&self, calls: &CallGraph) -> Option<Attribute> {
        let is_replaced = self.resolver.object.is_some() || self.resolver.rebuilt.is_some();
        let mut defined = calls.entries.iter().filter(|entry| entry.draft.is_some() && is_replaced);
        // The C library's `memset` leads to one of its `__memset_*`.
        defined
            .any(|entry| self.is_builtin(entry) || entry.identity.name.starts_with("__mem"))
            .then_some(Attribute::NoBuiltins)
    }

    /// Marks the functions of an object whose addresses are taken, or else none if it calls nothing through a pointer.
    pub(super) fn mark_pointed_to(&self, calls: &mut CallGraph) {
        let mut has_indirect_call = false;
        for (index, tree) in
            self.drafts.iter().map(|draft| &draft.tree).enumerate().filter(|_| self.resolver.object.is_some())
        {
            let mut other_uses = vec![0isize; tree.symbols.len()];
            for node in tree.nodes() {
                if let Kind::Address(Region::Symbol(symbol), _) = tree[node] {
                    other_uses[symbol as usize] += 1;
                }
            }
            for (call, callee) in tree.calls.iter().zip(&calls.callees[index]) {
                let on_x87 = |results: &[Slot]| results.iter().filter(|slot| slot.class == Class::Extended).count();
                let callee = callee.and_then(|entry| calls.entries[entry].draft).map(|draft| &self.drafts[draft].tree);
                match tree.called_symbol(call) {
                    // A pointer that turned out to be constant was called before its target's results were known.
                    Some(_) if callee.is_some_and(|callee| on_x87(&callee.results) != on_x87(&call.results)) => {
                        has_indirect_call = true
                    }
                    Some(symbol) => other_uses[symbol] -= 1,
                    None => has_indirect_call |= matches!(call.callee, Callee::Address(_)),
                }
            }
            for (entry, _) in calls.symbols[index].iter().zip(other_uses).filter(|&(_, uses)| uses > 0) {
                entry.inspect(|&entry| calls.entries[entry].is_taken = true);
            }
        }
        calls.entries.iter_mut().for_each(|entry| entry.is_pointed_to = entry.is_taken && has_indirect_call);
    }
}
