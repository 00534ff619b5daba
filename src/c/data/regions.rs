//! The regions of a linked file: runs of neighbouring sections, each of which becomes one C object.
//!
//! Nothing says where the variables of a linked file end, and code reaches from one into the next. So all keep their
//! places, and a compiler sees every access as one to the same object.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::binary::{Binary, Section, SectionKind};
use crate::c::address::StaticVariable;
use crate::c::ast::{Attribute, DeclaredType, GlobalVariable, Qualifier, Storage};
use crate::c::names::GlobalId;
use crate::c::types::{Base, Type};

/// More zeros than this get a region of their own, which takes no room in the rebuilt file.
const MAX_STORED_ZEROS: u64 = 16 << 20;
const PAGE: u64 = 0x1000;
/// The alignment of the widest vector, which is all that a table among code may need.
const VECTOR_ALIGNMENT: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum RegionKind {
    Constant,
    /// It is protected only after start-up, so it is not `const` in the C.
    Relocated,
    Writable,
    Zeroed,
    ThreadLocal,
}

#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    /// The address at which its object starts, so that each byte keeps its alignment.
    pub base: u64,
    align: u64,
    kind: RegionKind,
    is_const: bool,
    /// Whether it is not `const`, and the dynamic loader has to protect it.
    is_protected: bool,
    /// It gets one when it is first needed.
    pub name: Option<GlobalId>,
}

impl Region {
    /// `is_linked` tells the addresses of the variables that the C names apart, which no other object may start at.
    fn new(
        binary: &Binary,
        range: Range<u64>,
        align: u64,
        kind: RegionKind,
        is_linked: impl Fn(u64) -> bool,
    ) -> Region {
        let mut bases = std::iter::successors(Some(range.start & !(align - 1)), |base| base.checked_sub(align));
        let base = bases.find(|&base| !is_linked(base)).unwrap_or(0);
        let is_const = kind == RegionKind::Constant && binary.section_at(base).is_some_and(|it| !it.is_writable());
        let has_relro = binary.dynamic().is_some_and(|dynamic| dynamic.has_relro);
        let is_protected = kind == RegionKind::Constant && !is_const || kind == RegionKind::Relocated && has_relro;
        Region { range, base, align, kind, is_const, is_protected, name: None }
    }

    pub fn stem(&self) -> &'static str {
        match self.kind {
            RegionKind::Constant => "RODATA",
            RegionKind::Relocated => "RELRO",
            RegionKind::Writable => "DATA",
            RegionKind::Zeroed => "BSS",
            RegionKind::ThreadLocal => "TLS",
        }
    }

    pub fn variable(name: GlobalId) -> StaticVariable {
        StaticVariable { name, group: None, ty: Type::of(Base::Group(name)), is_array: false }
    }

    /// The section of its definition, if a compiler would choose one that stays writable.
    pub fn section(&self) -> Option<Attribute> {
        self.is_protected.then(|| Attribute::Section(".data.rel.ro.kept".into()))
    }

    /// Its declaration, while its struct is still incomplete.
    pub fn declaration(&self, name: GlobalId) -> GlobalVariable {
        let qualifier = if self.is_const { Qualifier::Const } else { Qualifier::None };
        GlobalVariable {
            name,
            ty: DeclaredType { qualifier, ..Region::variable(name).ty.into() },
            storage: Storage::Extern,
            is_thread_local: self.kind == RegionKind::ThreadLocal,
            attributes: vec![Attribute::Aligned(self.align), Attribute::Hidden],
            initializer: None,
        }
    }
}

fn kind_of(section: &Section) -> Option<RegionKind> {
    match section.kind {
        SectionKind::Code | SectionKind::Linkage => None,
        _ if !section.holds_variables() => None,
        SectionKind::ThreadLocal => Some(RegionKind::ThreadLocal),
        SectionKind::Constant if section.is_relro() => Some(RegionKind::Relocated),
        SectionKind::Constant => Some(RegionKind::Constant),
        SectionKind::Data if section.bytes.is_empty() && section.size > MAX_STORED_ZEROS => Some(RegionKind::Zeroed),
        SectionKind::Data => Some(RegionKind::Writable),
    }
}

/// By their starts. They do not overlap.
#[derive(Default)]
pub struct Regions(pub BTreeMap<u64, Region>);

impl Regions {
    pub fn new(binary: &Binary, is_linked: impl Fn(u64) -> bool) -> Regions {
        let belong_together =
            |a: &Section, b: &Section| kind_of(a) == kind_of(b) && b.address - a.range().end < b.align.max(PAGE);
        let region = |run: &[Section]| {
            let (range, kind) = (run[0].address..run[run.len() - 1].range().end, kind_of(&run[0])?);
            // A file without a section table has lost its alignments.
            let asked =
                run.iter().map(|section| section.align).max().filter(|&it| it > 1 || kind == RegionKind::ThreadLocal);
            Some((range.start, Region::new(binary, range, asked.unwrap_or(VECTOR_ALIGNMENT), kind, &is_linked)))
        };
        Regions(binary.sections().chunk_by(belong_together).filter_map(region).collect())
    }

    /// The region that holds an address, or that ends there.
    pub fn holding(&self, address: u64) -> Option<&Region> {
        self.0.range(..=address).next_back().map(|(_, region)| region).filter(|region| address <= region.range.end)
    }

    /// The region closest to an address, with the distance.
    pub fn nearest(&self, address: u64) -> Option<(&Region, u64)> {
        let before = self.0.range(..=address).next_back().map(|(_, it)| (it, address.saturating_sub(it.range.end)));
        let after = self.0.range(address..).next().map(|(start, it)| (it, start - address));
        let shared = after.into_iter().chain(before).filter(|(it, _)| it.kind != RegionKind::ThreadLocal);
        shared.min_by_key(|&(_, distance)| distance)
    }

    /// Makes a region of a stretch of a section of code that has data in it.
    pub fn add_code(&mut self, binary: &Binary, range: Range<u64>) {
        let region = Region::new(binary, range, VECTOR_ALIGNMENT, RegionKind::Constant, |_| false);
        self.0.entry(region.range.start).or_insert(region);
    }
}
