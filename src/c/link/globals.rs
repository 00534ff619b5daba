//! What a translation unit has declared so far, which lasts from one batch to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::archive::MemberId;
use super::identity::Key;
use super::stacked::Stacked;
use crate::c::address::{Object, StaticVariable};
use crate::c::ast::{Attribute, Storage};
use crate::c::constants::Constants;
use crate::c::data::Regions;
use crate::c::names::{GlobalId, Names};
use crate::c::records::Importer;
use crate::c::types::{Signature, Type};
use crate::ir::index_type;

index_type! {
    /// A [`DeclaredFunction`].
    FunctionId
}

pub struct DeclaredFunction {
    pub name: GlobalId,
    /// Its name for the linker.
    pub label: Arc<str>,
    pub signature: Signature,
    /// The struct that C declares for some of those parameters.
    pub stacked: Option<Box<Stacked>>,
    pub storage: Storage,
    /// The attributes that its definition has, and no prototype.
    pub definition_attributes: Vec<Attribute>,
    pub never_returns: bool,
    /// Whether a macro already hides from the compiler what its calls go to.
    pub(super) is_hidden: bool,
    pub(super) is_defined: bool,
    /// Whether some batch defines it.
    pub is_own: bool,
    /// Whether no other definition can take the place of the one here.
    pub(super) is_final: bool,
}

impl DeclaredFunction {
    /// Its signature as C declares it.
    pub fn declared(&self) -> Signature {
        self.stacked.as_ref().map_or_else(|| self.signature.clone(), |stacked| stacked.declared(&self.signature))
    }
}

#[derive(Default)]
pub struct Functions {
    declared: Vec<DeclaredFunction>,
    /// The last declaration of each symbol.
    latest: FxHashMap<Key, FunctionId>,
}

impl Functions {
    pub(super) fn add(&mut self, key: Key, function: DeclaredFunction) -> FunctionId {
        let id = FunctionId::new(self.declared.len());
        self.declared.push(function);
        self.latest.insert(key, id);
        id
    }

    /// The labels of a file's own functions that are declared and not defined.
    pub(super) fn undefined(&self) -> impl Iterator<Item = Arc<str>> {
        let own = self.latest.iter().filter(|(key, _)| matches!(key, Key::Placed(..))).map(|(_, &id)| &self[id]);
        own.filter(|function| !function.is_defined).map(|function| function.label.clone())
    }

    pub(super) fn find(&self, key: &Key) -> Option<FunctionId> {
        self.latest.get(key).copied()
    }
}

impl Index<FunctionId> for Functions {
    type Output = DeclaredFunction;

    fn index(&self, id: FunctionId) -> &DeclaredFunction {
        &self.declared[id.index()]
    }
}

impl IndexMut<FunctionId> for Functions {
    fn index_mut(&mut self, id: FunctionId) -> &mut DeclaredFunction {
        &mut self.declared[id.index()]
    }
}

#[derive(Default)]
pub struct Globals {
    pub names: Names,
    pub functions: Functions,
    pub constants: Constants,
    pub views: Views,
    pub(super) importer: Importer,
    /// The variables that are declared `extern`.
    pub(super) variables: FxHashMap<Key, StaticVariable>,
    /// The members of an archive so far.
    pub(super) members: FxHashSet<MemberId>,
}

/// A variable of the file that some function names.
#[derive(Clone)]
pub struct Named {
    pub variable: StaticVariable,
    /// Its name for the linker, if it is declared `extern` with one.
    pub label: Option<Attribute>,
}

/// A matter that is guessed about an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    /// Whether a pointer to a literal stays in it.
    Literal,
    /// Whether it matters which address an indirect function has.
    Indirect,
    /// Whether a constant in the code is an address.
    Number,
    /// Whether the end of a section stands for that of all data.
    End,
    /// Whether it is that of a copied variable, or the end of what comes before.
    Copy,
    /// Whether a word of the data is a pointer.
    Word,
    /// Which region a pointer of the data is used to reach.
    Bias,
    /// The same for an address in the code.
    Base,
    /// Whether a function adds a distance to its own address, and so reaches another region.
    Distance,
    /// Whether it matters how far a function lies from others.
    Spacing,
    /// Whether another file replaces an export.
    Binding,
}

/// What the batches so far have shown of a file's data.
#[derive(Default)]
pub struct Views {
    pub regions: Regions,
    pub(super) named: BTreeMap<u64, Named>,
    /// The addresses for which functions have literals, other than those that only the library reads.
    pub(super) literals: FxHashMap<u64, Object>,
    /// The strings that keep their place, since a copy may not do for them.
    pub(super) placed: FxHashSet<u64>,
    /// The strings whose pointers may leave them, for all that is known.
    pub(super) loose: FxHashSet<u64>,
    /// Where the C has no data: the strings that a pointer may leave.
    pub(super) crossed: BTreeSet<u64>,
    /// The same, each with the string after it, if that is shared.
    pub(super) ranges: Vec<[u64; 2]>,
    pub(super) doubts: BTreeSet<(Doubt, u64)>,
    /// The struct that a callee is declared to find at an address.
    pub(super) elements: FxHashMap<u64, Type>,
    /// The functions with a switch, which gives their labels a meaning.
    pub(super) switching: FxHashSet<u64>,
    /// The identifiers of the symbols, which are claimed before any local can have one.
    pub(super) identifiers: FxHashMap<u64, GlobalId>,
    /// The addresses outside the data that are taken to count from a region.
    pub(super) strays: Vec<u64>,
    /// The addresses of pointers, each with a constant that code adds to it for an access.
    pub(super) displacements: BTreeSet<(u64, i64)>,
    pub(super) undefined: Vec<Arc<str>>,
    pub(super) is_started: bool,
    pub(super) has_macros: bool,
}
