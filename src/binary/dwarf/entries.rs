//! Follows references between DWARF's entries, also from one unit to another.

use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, DwTag, UnitOffset, constants as dw};
use rustc_hash::FxHashMap;

use super::sections::{Dwarf, Reader};

/// How many references are followed from one entry. A corrupt file can hold a cycle of them.
const MAX_HOPS: usize = 32;

/// Where the units of a file lie in `.debug_info`.
#[derive(Default)]
pub(super) struct Directory {
    pub starts: Vec<usize>,
    /// The entry of each type that has a unit of its own, by its signature.
    pub signatures: FxHashMap<u64, usize>,
}

impl Directory {
    /// The position of the unit that holds an entry.
    pub fn unit_of(&self, entry: usize) -> Option<usize> {
        self.starts.partition_point(|&start| start <= entry).checked_sub(1)
    }
}

/// An entry with its unit.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub unit: Rc<gimli::Unit<Reader<'a>>>,
    /// Where its unit starts.
    start: usize,
    pub raw: gimli::DebuggingInformationEntry<Reader<'a>>,
}

impl Entry<'_> {
    /// Its offset in `.debug_info`, which identifies it.
    pub fn offset(&self) -> usize {
        self.start + self.raw.offset().0
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.raw.attr_value(name).is_some_and(|value| !matches!(value, AttributeValue::Flag(false)))
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    pub fn children(&self) -> Option<Vec<Self>> {
        let mut tree = self.unit.entries_tree(Some(self.raw.offset())).ok()?;
        let (mut children, mut found) = (tree.root().ok()?.children(), Vec::new());
        while let Some(child) = children.next().ok()? {
            found.push(Entry { unit: self.unit.clone(), start: self.start, raw: child.entry().clone() });
        }
        Some(found)
    }
}

/// Reads entries by their offsets, and keeps the units that it has opened.
pub(super) struct Entries<'a> {
    pub dwarf: &'a Dwarf<'a>,
    directory: &'a Directory,
    units: FxHashMap<usize, Rc<gimli::Unit<Reader<'a>>>>,
}

impl<'a> Entries<'a> {
    pub fn new(dwarf: &'a Dwarf<'a>, directory: &'a Directory) -> Self {
        Entries { dwarf, directory, units: FxHashMap::default() }
    }

    pub fn at(&mut self, offset: usize) -> Option<Entry<'a>> {
        let start = self.directory.starts[self.directory.unit_of(offset)?];
        if !self.units.contains_key(&start) {
            let header = self.dwarf.debug_info.header_from_offset(DebugInfoOffset(start)).ok()?;
            self.units.insert(start, Rc::new(self.dwarf.unit(header).ok()?));
        }
        let unit = self.units[&start].clone();
        Some(Entry { raw: unit.entry(UnitOffset(offset - start)).ok()?, unit, start })
    }

    /// The offset of the entry that an attribute refers to.
    pub fn reference(&self, entry: &Entry, name: DwAt) -> Option<usize> {
        match entry.raw.attr_value(name)? {
            AttributeValue::UnitRef(offset) => entry.start.checked_add(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            AttributeValue::DebugTypesRef(signature) => self.directory.signatures.get(&signature.0).copied(),
            _ => None,
        }
    }

    pub fn follow(&mut self, entry: &Entry, name: DwAt) -> Option<Entry<'a>> {
        self.at(self.reference(entry, name)?)
    }

    /// An entry and those that it completes, through these attributes. `None` if one of them is not in the file.
    pub fn chain(&mut self, entry: &Entry<'a>, links: &[DwAt]) -> Option<Vec<Entry<'a>>> {
        let mut chain = vec![entry.clone()];
        while chain.len() < MAX_HOPS {
            let last = &chain[chain.len() - 1];
            let Some(&link) = links.iter().find(|&&link| last.has(link)) else { return Some(chain) };
            chain.push(self.follow(last, link)?);
        }
        None
    }

    pub fn text(&self, entry: &Entry<'a>, name: DwAt) -> Option<Arc<str>> {
        let text = self.dwarf.attr_string(&entry.unit, entry.raw.attr_value(name)?).ok()?;
        Some(text.inner().to_string_lossy().into())
    }

    pub fn name(&self, entry: &Entry<'a>) -> Option<Arc<str>> {
        self.text(entry, dw::DW_AT_name)
    }
}
