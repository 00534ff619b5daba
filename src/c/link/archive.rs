//! Symbol resolution among the members of an archive, as a linker does it when it is given all of them.
//!
//! One C file can define a name only once. So a definition that loses is private there, and what its member reached by
//! the name is an import.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::wording::listed;
use crate::Unit;
use crate::binary::{Binary, Binding, Definition, Section, Symbol, Visibility};
use crate::c::data;

/// How a definition stands against another, from the one that gives way first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Weak,
    /// With its size.
    Common(u64),
    Strong,
}

/// A member, by the place of its binary in memory, since two may have one name.
pub(super) type MemberId = usize;

pub(super) fn member_id(binary: &Binary) -> MemberId {
    std::ptr::from_ref(binary).addr()
}

struct Winner {
    member: MemberId,
    member_name: Arc<str>,
    strength: Strength,
    definition: Definition,
    /// Whether its section holds more than it.
    has_neighbours: bool,
}

/// What all the members say of a name.
#[derive(Default)]
pub struct Resolution {
    winner: Option<Winner>,
    /// Whether some member cannot do without a definition.
    is_required: bool,
    /// Whether several members have it.
    pub crosses_members: bool,
    /// The narrowest that any member gives it.
    pub visibility: Visibility,
    /// The largest that a common symbol asks for.
    pub common_align: u64,
}

impl Resolution {
    /// What every declaration of the name has to say, since the assembler takes them for one symbol.
    pub fn binding(&self) -> Binding {
        let is_weak = self.winner.as_ref().map_or(!self.is_required, |winner| winner.strength == Strength::Weak);
        if is_weak { Binding::Weak } else { Binding::Global }
    }

    pub fn is_defined(&self) -> bool {
        self.winner.is_some()
    }

    /// The member that defines it, if it may have to keep its place among other variables there.
    pub(super) fn shared_section(&self) -> Option<MemberId> {
        self.winner.as_ref().filter(|winner| winner.has_neighbours).map(|winner| winner.member)
    }

    /// Whether a definition is as good as the one that wins.
    pub fn has_copy(&self, definition: Definition) -> bool {
        self.winner.as_ref().is_some_and(|winner| are_copies(definition, winner.definition))
    }
}

/// Which member's definition each name of an archive stands for. See [`Source::Member`](super::Source::Member).
pub struct Archive {
    names: FxHashMap<Box<str>, Resolution>,
    /// The sections that the linker gathers by name, and of which some member's part may not be constant in C.
    variable_sections: FxHashSet<Box<str>>,
}

impl Archive {
    /// `members` are a program's [units](crate::Program::units).
    pub fn new(members: &[Unit]) -> Archive {
        let mut names = FxHashMap::<Box<str>, (Resolution, MemberId)>::default();
        for binary in members.iter().map(Unit::binary) {
            let (member, member_name) = (member_id(binary), Arc::<str>::from(binary.member().unwrap_or_default()));
            for symbol in linked_symbols(binary) {
                let (known, first) = names.entry((*symbol.name).into()).or_insert((Resolution::default(), member));
                known.crosses_members |= *first != member;
                if known.visibility != Visibility::Hidden && symbol.visibility != Visibility::Default {
                    known.visibility = symbol.visibility;
                }
                let Some(strength) = strength(binary, symbol) else {
                    known.is_required |= symbol.binding != Binding::Weak;
                    continue;
                };
                let section = binary.section_at(symbol.address);
                if let (Strength::Common(_), Some(section)) = (strength, section) {
                    known.common_align = known.common_align.max(section.align);
                }
                if known.winner.as_ref().is_none_or(|winner| winner.strength < strength) {
                    let (member_name, definition) = (member_name.clone(), symbol.definition);
                    let has_neighbours = section.is_some_and(|section| section.size > symbol.size);
                    known.winner = Some(Winner { member, member_name, strength, definition, has_neighbours });
                }
            }
        }
        let names = names.into_iter().map(|(name, (resolution, _))| (name, resolution)).collect();
        let sections = members.iter().map(Unit::binary).flat_map(|binary| {
            binary.sections().iter().filter(|it| data::is_found_by_name(binary, it) && may_vary(binary, it))
        });
        Archive { names, variable_sections: sections.map(|section| (*section.name).into()).collect() }
    }

    /// Whether no part of a section can be `const`, since compilers want all of it to be or none.
    pub(super) fn is_variable(&self, section: &Section) -> bool {
        self.variable_sections.contains(&*section.name)
    }

    pub(super) fn find(&self, name: &str) -> Option<&Resolution> {
        self.names.get(name)
    }

    /// In no order.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(|name| &**name)
    }

    /// The definition in another member that a member's symbol stands for.
    fn rival(&self, binary: &Binary, symbol: &Symbol) -> Option<&Winner> {
        let winner = self.find(&symbol.name).filter(|_| is_linked(binary, symbol))?.winner.as_ref()?;
        (winner.member != member_id(binary)).then_some(winner)
    }

    /// Whether a symbol is a definition that gives up its name to another member's.
    pub(super) fn loses(&self, binary: &Binary, symbol: &Symbol) -> bool {
        defines(symbol) && self.rival(binary, symbol).is_some()
    }

    /// The name by which a member reaches another's definition, where it seems to reach its own at an address.
    ///
    /// No link has two strong definitions, so a member that is linked has its own. The loader has already made an
    /// import of each use of a weak alias.
    pub(super) fn replacement<'b>(&self, binary: &'b Binary<'b>, address: u64) -> Option<&'b Symbol<'b>> {
        let symbols = binary.symbols_at(address);
        let gives_way = |it: &Symbol| self.loses(binary, it) && strength(binary, it) != Some(Strength::Strong);
        let mut linked = symbols.iter().filter(|it| it.binding != Binding::Local);
        let first = linked.next().filter(|it| symbols.len() == 1 || it.definition == Definition::Shared)?;
        (gives_way(first) && linked.all(gives_way)).then_some(first)
    }

    /// What a member would do otherwise if the linker left some member out, as it does one that nothing needs.
    pub(super) fn guesses(&self, binary: &Binary) -> Vec<String> {
        let (own, mut guesses) = (binary.member().unwrap_or_default().escape_debug(), Vec::new());
        let mut contested = Vec::new();
        for symbol in linked_symbols(binary) {
            let Some(winner) = self.rival(binary, symbol) else { continue };
            let kind = match (strength(binary, symbol), winner.strength) {
                (Some(Strength::Common(_)), Strength::Common(_)) => continue,
                _ if are_copies(symbol.definition, winner.definition) => continue,
                (Some(Strength::Strong), _) => Contest::Duplicate,
                (Some(_), _) => Contest::Override,
                (None, _) if symbol.binding == Binding::Weak => Contest::Override,
                (None, _) => continue,
            };
            contested.push((kind, &winner.member_name, &*symbol.name));
        }
        contested.sort_unstable();
        contested.dedup();
        for alike in contested.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let names = listed(alike.iter().map(|it| format!("`{}`", it.2.escape_debug())));
            let other = alike[0].1.escape_debug();
            guesses.push(match alike[0].0 {
                Contest::Override => format!("{other} is linked, so {own} takes {names} from it"),
                Contest::Duplicate => format!("only {own} uses its own {names}, which {other} defines first"),
            });
        }
        let runs_unasked = |section: &Section| section.lists_constructors() || section.lists_destructors();
        if binary.sections().iter().any(|section| section.size > 0 && runs_unasked(section)) {
            guesses.push(format!("{own} is linked, so its constructors and destructors run"));
        }
        guesses
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contest {
    Duplicate,
    Override,
}

/// Whether the C of an object has a symbol's name for the linker.
fn is_linked(binary: &Binary, symbol: &Symbol) -> bool {
    symbol.binding != Binding::Local && !data::is_pooled(binary, symbol)
}

fn linked_symbols<'b>(binary: &'b Binary<'b>) -> impl Iterator<Item = &'b Symbol<'b>> {
    binary.symbols().iter().filter(|symbol| is_linked(binary, symbol))
}

/// A constant is variable in C if it is weak, or if a constructor fills in one of its fields.
fn may_vary(binary: &Binary, section: &Section) -> bool {
    section.is_writable()
        || !binary.relocations_in(section.range()).is_empty()
        || binary.symbols().iter().any(|it| it.binding == Binding::Weak && section.range().contains(&it.address))
}

fn defines(symbol: &Symbol) -> bool {
    !symbol.imported || matches!(symbol.definition, Definition::Absolute(_) | Definition::Indirect { .. })
}

fn are_copies(one: Definition, other: Definition) -> bool {
    one == other && matches!(one, Definition::Shared | Definition::Absolute(_))
}

/// `None` for a reference.
fn strength(binary: &Binary, symbol: &Symbol) -> Option<Strength> {
    defines(symbol).then(|| match binary.section_at(symbol.address) {
        _ if symbol.binding == Binding::Weak => Strength::Weak,
        Some(section) if section.name == "COMMON" => Strength::Common(symbol.size),
        _ => Strength::Strong,
    })
}
