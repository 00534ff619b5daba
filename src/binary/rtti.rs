//! Names from C++'s run-time type information, as the Itanium ABI lays it out: for each class's description, its virtual
//! table, and the functions in that.
//!
//! A description starts with a pointer into one of the library's three virtual tables for such, and one to the class's
//! mangled name. In a virtual table, a pointer to the description comes between an offset and the functions.

use std::collections::BTreeMap;

use super::{Binary, Binding, RelocationKind, SectionKind, Symbol, SymbolKind, demangle};

/// The classes of the descriptions of a class without bases, with one, and with any.
const KINDS: [&str; 3] = [
    "N10__cxxabiv117__class_type_infoE",
    "N10__cxxabiv120__si_class_type_infoE",
    "N10__cxxabiv121__vmi_class_type_infoE",
];
/// How far into a virtual table an object points.
const TABLE_HEADER: u64 = 16;
/// No class is taken to have more bases, or a longer line of them.
const MAX_BASES: u64 = 64;

struct Class<'a> {
    mangled: &'a str,
    kind: usize,
}

struct Reader<'a> {
    binary: &'a Binary<'a>,
    /// The address and the target of each pointer in the data, by address.
    pointers: Vec<(u64, u64)>,
    /// By the address of the description.
    classes: BTreeMap<u64, Class<'a>>,
}

/// The symbols for all that the type information shows.
pub(super) fn symbols<'data>(binary: &Binary) -> Vec<Symbol<'data>> {
    let tables = binary.symbols().iter().filter_map(|symbol| {
        let kind = symbol.name.strip_prefix("_ZTV").and_then(|name| KINDS.iter().position(|&kind| kind == name))?;
        Some((symbol.address + TABLE_HEADER, kind))
    });
    let mut kinds: Vec<_> = tables.collect();
    // A static program has the library inside it, with no names.
    let may_be_static = binary.dynamic().is_some_and(|dynamic| dynamic.needed.is_empty())
        && binary.sections().iter().any(|section| section.name == ".gcc_except_table");
    if kinds.is_empty() && !may_be_static {
        return Vec::new();
    }
    let mut reader = Reader { binary, pointers: pointers(binary), classes: BTreeMap::new() };
    if kinds.is_empty() {
        kinds = reader.own_kinds();
    }
    for &(address, target) in &reader.pointers {
        let Some(&(_, kind)) = kinds.iter().find(|kind| kind.0 == target) else { continue };
        // gcc marks a class that is private to its file with a star.
        let name = reader.pointer_at(address + 8).and_then(|name| binary.string_at(name));
        reader.classes.extend(name.map(|name| (address, Class { mangled: name.trim_start_matches('*'), kind })));
    }
    reader.symbols()
}

/// Without relocations, any word that lies in the file's memory may be a pointer.
fn pointers(binary: &Binary) -> Vec<(u64, u64)> {
    let mut found = Vec::new();
    for section in binary.sections().iter().filter(|section| section.kind == SectionKind::Constant) {
        if binary.has_fixed_addresses() {
            let words = (section.address..).step_by(8).zip(section.bytes.as_chunks().0);
            let words = words.map(|(address, &word)| (address, u64::from_le_bytes(word)));
            found.extend(words.filter(|&(_, word)| word >= binary.sections()[0].address && word >> 32 == 0));
        } else {
            let fields = binary.relocations_in(section.range()).iter();
            found.extend(fields.filter(|it| it.kind == RelocationKind::Absolute).map(|it| (it.address, it.target)));
        }
    }
    found
}

impl Reader<'_> {
    fn pointer_at(&self, address: u64) -> Option<u64> {
        self.pointers.binary_search_by_key(&address, |pointer| pointer.0).ok().map(|at| self.pointers[at].1)
    }

    fn word_at(&self, address: u64) -> Option<u64> {
        self.binary.bytes_at(address).first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Where objects point into the library's three tables, found from the descriptions of its own classes.
    fn own_kinds(&self) -> Vec<(u64, usize)> {
        let find = |(kind, name): (usize, &str)| {
            let spells = |target| {
                self.binary.bytes_at(target).strip_prefix(name.as_bytes()).is_some_and(|it| it.first() == Some(&0))
            };
            let description = self.pointers.iter().find(|pointer| spells(pointer.1))?.0.checked_sub(8)?;
            let is_in_table = |it: &&(u64, u64)| it.1 == description && self.word_at(it.0.wrapping_sub(8)) == Some(0);
            Some((self.pointers.iter().find(is_in_table)?.0 + 8, kind))
        };
        KINDS.into_iter().enumerate().filter_map(find).collect()
    }

    /// The size of a description, and the addresses of its pointers to those of its bases.
    fn bases(&self, address: u64, class: &Class) -> (u64, Vec<u64>) {
        match class.kind {
            0 => (16, Vec::new()),
            1 => (24, vec![address + 16]),
            _ => {
                let count = (self.word_at(address + 16).unwrap_or(0) >> 32).min(MAX_BASES);
                (24 + 16 * count, (0..count).map(|at| address + 24 + 16 * at).collect())
            }
        }
    }

    /// How many classes a line of first bases has, from this one on.
    fn depth(&self, description: u64) -> usize {
        let base = |&address: &u64| self.pointer_at(*self.bases(address, self.classes.get(&address)?).1.first()?);
        std::iter::successors(Some(description), base).take(MAX_BASES as usize).count()
    }

    fn symbols<'data>(&self) -> Vec<Symbol<'data>> {
        let binary = self.binary;
        let data =
            |name: String, address, size| Symbol::new(name.into(), address, size, SymbolKind::Data, Binding::Local);
        let described = |(&address, class): (&u64, &Class)| {
            data(format!("_ZTI{}", class.mangled), address, self.bases(address, class).0)
        };
        let mut found: Vec<_> = self.classes.iter().map(described).collect();
        let is_in_description = |address: u64| {
            let before = self.classes.range(..=address).next_back();
            before.is_some_and(|(&start, class)| address - start < self.bases(start, class).0)
        };
        let is_code = |address| binary.section_at(address).is_some_and(|section| section.kind == SectionKind::Code);
        // The tables may hold one function under several classes. It is named for the one nearest to the root.
        let mut functions = BTreeMap::new();
        let mut tables = BTreeMap::new();
        for &(field, description) in self.pointers.iter().filter(|it| self.classes.contains_key(&it.1)) {
            let start = field.wrapping_sub(8);
            let offset =
                self.word_at(start).map(|offset| offset as i64).filter(|it| (i32::MIN.into()..=0).contains(it));
            let Some(offset) = offset.filter(|_| !is_in_description(field)) else { continue };
            // An abstract class has no destructors in its table.
            let is_slot = |&(slot, address): &(u64, u64)| match self.pointer_at(address) {
                Some(target) => {
                    is_code(target)
                        || binary.symbol_at(target).is_some_and(|it| it.imported && it.kind != SymbolKind::Data)
                }
                None => {
                    self.word_at(address) == Some(0)
                        && slot < MAX_BASES
                        && self.pointer_at(address + 8).is_none_or(|it| !self.classes.contains_key(&it))
                }
            };
            let slots = (0..).zip((field + 8..).step_by(8)).take_while(is_slot);
            let slots: Vec<_> = slots.filter_map(|(slot, address)| Some((slot, self.pointer_at(address)?))).collect();
            let Some(&(last, _)) = slots.last() else { continue };
            if offset == 0 {
                tables.entry(description).or_insert((start, TABLE_HEADER + 8 * (last + 1)));
            }
            let unnamed = slots.into_iter().filter(|&(_, function)| binary.symbol_at(function).is_none());
            for (slot, function) in
                unnamed.filter(|&(_, it)| binary.section_at(it).is_some_and(|it| it.holds_functions()))
            {
                let owner = (self.depth(description), offset.unsigned_abs(), description, slot);
                functions
                    .entry(function)
                    .and_modify(|best: &mut (_, _, _, _)| *best = owner.min(*best))
                    .or_insert(owner);
            }
        }
        let table =
            |(description, (start, size))| data(format!("_ZTV{}", self.classes[&description].mangled), start, size);
        found.extend(tables.into_iter().map(table));
        let mut readable = BTreeMap::new();
        for (function, (_, offset, description, slot)) in functions {
            let class = readable.entry(description).or_insert_with(|| {
                let name = demangle(&format!("_ZTS{}", self.classes[&description].mangled))?;
                Some(name.strip_prefix("typeinfo name for ")?.to_owned())
            });
            let part = if offset == 0 { String::new() } else { format!("_at_{offset}") };
            let name = class.as_ref().map(|class| format!("{class}::virtual_{slot}{part}"));
            found.extend(name.map(|name| Symbol::new(name.into(), function, 0, SymbolKind::Function, Binding::Local)));
        }
        found
    }
}
