//! The constants of a translation unit, with their identifiers and their places.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::library::{LIBRARY, LibraryPlace};
use super::sets::{Constant, ConstantSet, SetId, Spelling};
use crate::c::ast::{Macro, Member};
use crate::c::names::{self, GlobalId, Names};
use crate::types::{Integer, Rank, Type, TypeId, TypeRef};

/// How many pointers and arrays may lie above an enumeration. A corrupt pointer may lead to itself.
const MAX_INDIRECTIONS: usize = 3;

/// What holds the constants of a set. A pointer or an array stands for its elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Site {
    /// By the function and the index.
    Argument(GlobalId, usize),
    Result(GlobalId),
    Member(Member),
    Variable(GlobalId),
}

/// A set, with the index and the value of an argument that it depends on.
type Candidate = (SetId, Option<(usize, i32)>);

pub struct Constants {
    sets: Vec<ConstantSet>,
    sites: FxHashMap<Site, SmallVec<[Candidate; 1]>>,
    /// Each with its type, which keeps the address of the arena its own.
    enums: FxHashMap<(usize, TypeId), (SetId, TypeRef)>,
    library: FxHashMap<usize, SetId>,
    /// The sets that have a name and a value in common share the identifier.
    identifiers: FxHashMap<(Arc<str>, i32), GlobalId>,
    /// The identifiers of the macros that may be used.
    pub macros: FxHashMap<Macro, GlobalId>,
    /// The functions that give the address of glibc's table of character classes.
    pub class_tables: FxHashSet<GlobalId>,
    /// What stands for the helper of a system call in a [`Site`], by that helper's name.
    pub system_calls: FxHashMap<String, GlobalId>,
    /// The functions whose optional argument has 32 bits.
    pub mode_takers: FxHashSet<GlobalId>,
}

impl Default for Constants {
    fn default() -> Constants {
        let (sites, enums, library, identifiers, macros, class_tables, system_calls, mode_takers) = Default::default();
        let sets = vec![ConstantSet { spelling: Spelling::Characters, constants: Vec::new() }];
        Constants { sets, sites, enums, library, identifiers, macros, class_tables, system_calls, mode_takers }
    }
}

impl std::ops::Index<SetId> for Constants {
    type Output = ConstantSet;

    fn index(&self, id: SetId) -> &ConstantSet {
        &self.sets[id.index()]
    }
}

/// The type under the pointers and the arrays of a type.
fn element(ty: &TypeRef) -> TypeId {
    (0..MAX_INDIRECTIONS).fold(ty.types.strip(ty.id), |id, _| match ty.types[id] {
        Type::Pointer(inner) | Type::Array { element: inner, .. } => ty.types.strip(inner),
        _ => id,
    })
}

impl Constants {
    /// The set of a `char`.
    pub fn characters() -> SetId {
        SetId::new(0)
    }

    /// The set at a site. `argument` gives those of a call that are constant, by their indices.
    pub fn at(&self, site: Site, argument: impl Fn(usize) -> Option<i32>) -> Option<SetId> {
        let applies = |candidate: &&Candidate| candidate.1.is_none_or(|(at, value)| argument(at) == Some(value));
        self.sites.get(&site)?.iter().find(applies).map(|candidate| candidate.0)
    }

    /// The set of a type that has been [imported](Self::import).
    pub fn of_type(&self, ty: &TypeRef) -> Option<SetId> {
        match element(ty) {
            id if matches!(ty.types[id], Type::Integer(Integer { rank: Rank::PlainChar, .. })) => {
                Some(Self::characters())
            }
            id => self.enums.get(&(Arc::as_ptr(&ty.types).addr(), id)).map(|known| known.0),
        }
    }

    /// The set of a type. An enumerator that no `int` holds is left out.
    pub fn import(&mut self, ty: &TypeRef, names: &mut Names) -> Option<SetId> {
        let (id, known) = (element(ty), self.of_type(ty));
        let (Type::Enum(enumeration), None) = (&ty.types[id], known) else { return known };
        let constant = |(name, value): &(Arc<str>, i128)| {
            let value = i32::try_from(*value).ok()?;
            let claim = || match &enumeration.name {
                // Scoped enumerations reuse names.
                Some(scope) if names.is_taken(&names::member(name)) => names.claim(&format!("{scope}_{name}")),
                _ => names.claim(&names::member(name)),
            };
            let name = *self.identifiers.entry((name.clone(), value)).or_insert_with(claim);
            Some(Constant { name, value, mask: value })
        };
        let constants = enumeration.enumerators.iter().filter_map(constant).collect();
        let set = self.add(ConstantSet::of_enumerators(constants));
        self.enums.insert((Arc::as_ptr(&ty.types).addr(), id), (set, ty.clone()));
        Some(set)
    }

    fn add(&mut self, set: ConstantSet) -> SetId {
        self.sets.push(set);
        SetId::new(self.sets.len() - 1)
    }

    fn note(&mut self, site: Site, candidate: Candidate) {
        let known = self.sites.entry(site).or_default();
        known.extend((!known.contains(&candidate)).then_some(candidate));
    }

    /// Notes the type of a site.
    pub fn declare(&mut self, site: Site, ty: &TypeRef, names: &mut Names) {
        self.import(ty, names).into_iter().for_each(|set| self.note(site, (set, None)));
    }

    /// Notes that a site is a place of the library's.
    pub fn declare_library(&mut self, site: Site, place: &LibraryPlace, names: &mut Names) {
        let set = self.library.get(&place.set).copied().unwrap_or_else(|| {
            let constant = |&Constant { name, value, mask }: &Constant<&str>| {
                let name = *self.identifiers.entry((name.into(), value)).or_insert_with(|| names.claim_trusted(name));
                Constant { name, value, mask }
            };
            let set = &LIBRARY.sets[place.set];
            let constants = set.constants.iter().map(constant).collect();
            self.add(ConstantSet { spelling: set.spelling, constants })
        });
        self.library.insert(place.set, set);
        self.note(site, (set, place.condition));
    }
}
