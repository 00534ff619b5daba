//! Finds a function by any of the ways in which people and tools write its name or its address.

use super::{Program, Routine, Unit};
use crate::binary::{Extent, Format, SymbolKind, cold_parent, demangle, parse_address, short_name};
use crate::recover;

/// How many names are suggested for one that is not found.
const SUGGESTIONS: usize = 3;

/// No function has the name or the address that was asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no function `{}`{}", wanted.escape_debug(), suggest(near))]
pub struct NotFound {
    /// What was asked for.
    pub wanted: String,
    /// The names that are most like it.
    pub near: Vec<String>,
}

fn suggest(names: &[String]) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{}`", name.escape_debug())).collect();
    if names.is_empty() { String::new() } else { format!("; did you mean {}?", quoted.join(" or ")) }
}

/// The ways to read what is wanted, the most literal first.
#[derive(Clone, Copy)]
enum Reading {
    Start,
    Symbol,
    /// With the underscore that Mach-O puts before every name.
    Underscored,
    Inside,
    /// Demangled, among the symbols that hold its last identifier. That spares demangling all the others.
    LikelySource,
    ColdPart,
    /// By the name that it would have without a symbol.
    MadeUp,
    Source,
}

impl Program<'_> {
    /// The functions with this name, mangled or not, or around this address. There is at least one.
    ///
    /// An address is written `0x100` or `100h`. Either may follow the name of an archive's member and a colon.
    pub fn find(&self, wanted: &str) -> Result<Vec<Routine<'_>>, NotFound> {
        use Reading::*;
        let read = |reading| -> Vec<_> {
            let in_unit = |unit| Unit::find(unit, without_member(unit, wanted), reading);
            self.units.iter().flat_map(in_unit).collect()
        };
        let mut matches =
            [Start, Symbol, Underscored, Inside, LikelySource, ColdPart, MadeUp, Source].into_iter().map(read);
        matches
            .find(|found| !found.is_empty())
            .ok_or_else(|| NotFound { wanted: wanted.into(), near: self.near(wanted) })
    }

    /// The addresses of the variables and the imports with this name, or this address if data lies there.
    pub fn find_data(&self, wanted: &str) -> Vec<(&Unit<'_>, u64)> {
        let mut found = Vec::new();
        for unit in &self.units {
            let (wanted, binary) = (without_member(unit, wanted), unit.binary());
            let is_data = |&address: &u64| {
                let section = binary.section_at(address).filter(|section| !section.holds_functions());
                section.is_some() || unit.is_data_in_code(address)
            };
            let mut addresses = unit.data_named(wanted);
            if addresses.is_empty() {
                addresses.extend(recover::data_address(wanted).filter(is_data).map(|address| unit.past_stub(address)));
            }
            found.extend(addresses.into_iter().map(|address| (unit, address)));
        }
        found
    }

    fn near(&self, wanted: &str) -> Vec<String> {
        let scored = |routine: Routine| {
            let (name, wanted) = (routine.display_name().into_owned(), without_member(routine.unit, wanted));
            let bare = &name[..parameters(&name).start];
            let likeness = if bare.len() > 4 * wanted.len() { 0.0 } else { strsim::jaro_winkler(bare, wanted) };
            let likeness = if wanted.len() > 2 && bare.contains(wanted) { likeness.max(0.85) } else { likeness };
            (likeness > 0.8 && parse_address(wanted).is_none()).then_some((likeness, name))
        };
        let mut names: Vec<_> = self.functions().filter_map(scored).collect();
        names.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        names.dedup();
        names.into_iter().take(SUGGESTIONS).map(|(_, name)| name).collect()
    }
}

fn without_member<'a>(unit: &Unit, wanted: &'a str) -> &'a str {
    let rest = unit.binary().member().and_then(|member| wanted.strip_prefix(member)?.strip_prefix(':'));
    rest.unwrap_or(wanted)
}

impl<'a> Unit<'a> {
    /// The variables and the imports that have a name: in the file, in the source, in the C or from the user.
    pub(super) fn data_named(&self, wanted: &str) -> Vec<u64> {
        let binary = self.binary();
        let is_printed = |name: &str| name.contains('.') && name.replace('.', "_") == wanted;
        let is_source = |name: &str| {
            demangle(name).is_some_and(|it| spells(&it, wanted) || short_name(name).as_deref() == Some(wanted))
        };
        let symbols = || binary.symbols().iter().filter(|it| it.imported || it.kind != SymbolKind::Function);
        let plain = symbols().filter(|it| it.name == wanted || it.plain_name() == wanted || is_printed(&it.name));
        let own = binary.user_names().filter(|&(_, name)| name == wanted).map(|(address, _)| address);
        let mut found: Vec<_> = plain.map(|symbol| symbol.address).chain(own).collect();
        if found.is_empty() {
            found.extend(symbols().filter(|symbol| is_source(&symbol.name)).map(|symbol| symbol.address));
        }
        found.dedup();
        found
    }

    fn find(&'a self, wanted: &str, reading: Reading) -> Vec<Routine<'a>> {
        let named = |test: &dyn Fn(&str) -> bool| {
            self.functions().filter(|routine| routine.names().any(|name| test(&name))).collect()
        };
        let is_spelled = |name: &str| demangle(name).is_some_and(|plain| spells(&plain, wanted));
        let unprefixed = wanted.strip_prefix('_').filter(|_| self.binary().format() == Format::MachO);
        match (reading, parse_address(wanted)) {
            (Reading::Start, Some(address)) => self.function_at(address).into_iter().collect(),
            (Reading::Symbol, _) => named(&|name| name == wanted),
            (Reading::Underscored, None) if unprefixed.is_some() => named(&|name| Some(name) == unprefixed),
            (Reading::Inside, Some(address)) => {
                self.functions().filter(|routine| address.wrapping_sub(routine.address()) < routine.size()).collect()
            }
            (Reading::LikelySource, None) => {
                let path = wanted.split(['(', '<']).next().unwrap_or(wanted);
                let word = path.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or(path);
                // These have short forms in a mangled name.
                let word = if wanted.contains("operator") || wanted.contains("std::") { "" } else { word };
                named(&|name| name.contains(word) && is_spelled(name))
            }
            (Reading::ColdPart, address) => {
                let is_meant = |part: &&Extent| match address {
                    Some(address) => address.wrapping_sub(part.start) < part.size,
                    None => [Some(wanted), unprefixed].contains(&Some(&self.name_at(part.start))),
                };
                let parts = self.image.extents.iter().filter(|extent| extent.is_fragment);
                parts.filter(is_meant).flat_map(|part| self.owners(part)).collect()
            }
            (Reading::MadeUp, None) => {
                recover::made_up_address(wanted).and_then(|address| self.function_at(address)).into_iter().collect()
            }
            (Reading::Source, None) => {
                let is_printed = |name: &str| match short_name(name) {
                    Some(short) => short == wanted,
                    None => name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).eq(wanted.chars()),
                };
                named(&|name| is_spelled(name) || is_printed(name))
            }
            _ => Vec::new(),
        }
    }

    /// The function that starts at an address, or that owns the fragment that does.
    pub(crate) fn owner_of(&'a self, start: u64) -> Option<u64> {
        let extent = &self.image.extents[self.image.extent_index(start)?];
        if extent.is_fragment { self.owners(extent).first().map(Routine::address) } else { Some(start) }
    }

    /// The functions that a fragment is part of.
    fn owners(&'a self, part: &Extent) -> Vec<Routine<'a>> {
        match cold_parent(&self.name_at(part.start)) {
            Some(parent) => self.find(parent, Reading::Symbol),
            None => self.functions().filter(|routine| recover::reaches(&self.image, routine.address(), part)).collect(),
        }
    }
}

/// Where the group lies that closes with the last of these brackets, or else the empty range at the end.
fn last_group(text: &str, [open, close]: [char; 2]) -> std::ops::Range<usize> {
    let (end, mut depth) = (text.rfind(close).map_or(0, |at| at + 1), 0);
    let start = text[..end].rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    });
    start.map_or(text.len()..text.len(), |start| start..end)
}

fn parameters(plain: &str) -> std::ops::Range<usize> {
    // Rust's names have none, but may have a tuple among their types.
    Some(last_group(plain, ['(', ')']))
        .filter(|group| !plain[group.end..].contains(['>', ':']))
        .unwrap_or(plain.len()..plain.len())
}

/// Whether a demangled name is the one wanted, which may lack its result, template arguments, parameters or spaces.
fn spells(plain: &str, wanted: &str) -> bool {
    let list = parameters(plain);
    let name = &plain[..list.start];
    let bare = if name.ends_with('>') { &name[..last_group(name, ['<', '>']).start] } else { name };
    let mut depth = 0;
    let path = bare[..bare.find("operator").unwrap_or(bare.len())].rfind(|c| {
        depth += i32::from(c == '>' || c == ')') - i32::from(c == '<' || c == '(');
        depth == 0 && c == ' '
    });
    fn squeezed(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| !c.is_whitespace())
    }
    let is_match = |start: usize, end: usize| squeezed(&plain[start..end]).eq(squeezed(wanted));
    [0, path.unwrap_or(0)]
        .into_iter()
        .any(|start| [bare.len(), name.len(), list.end, plain.len()].into_iter().any(|end| is_match(start, end)))
}
