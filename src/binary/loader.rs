//! A binary under construction: its address space, symbols and relocations, which each format's reader fills in.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Binary, Binding, Error, Extent, Format, Relocation, RelocationKind, Section, SectionKind, Symbol, SymbolKind,
    functions, go,
};

pub(super) const PAGE: u64 = 0x1000;
/// A program's half of the address space ends well below this, so sums of addresses cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 48;
/// Kernels and their boot code are linked in the top two gigabytes.
const KERNEL_ADDRESSES: Range<u64> = 0xffff_8000_0000_0000..0xffff_ffff_f000_0000;
/// The distance between the made-up addresses of two imports.
const IMPORT_SPACING: u64 = 0x100;
/// The small code model lets a compiler fold this much into the address of a symbol.
const MAX_SYMBOL_OFFSET: u64 = 1 << 24;

/// A binary under construction.
pub(super) struct Loader<'data> {
    pub format: Format,
    pub is_object: bool,
    pub sections: Vec<Section<'data>>,
    pub symbols: Vec<Symbol<'data>>,
    pub extents: Vec<Extent>,
    pub thread_pointer: u64,
    pub segment_base: u64,
    /// Where the first thread-local section lies.
    pub thread_block: u64,
    /// The addresses in a linked file of the thread-local sections with first values, and how far each was moved.
    thread_images: Vec<(Range<u64>, u64)>,
    /// How far each section that is in memory was moved from the address in the file, by its index.
    pub shifts: FxHashMap<usize, u64>,
    /// The address of each entry of the symbol table, by its index.
    pub symbol_addresses: FxHashMap<usize, u64>,
    pub relocations: Vec<Relocation>,
    /// The thread-local variable of each descriptor.
    pub descriptors: FxHashMap<u64, u64>,
    /// The slots that point to descriptors.
    pub descriptor_slots: Vec<u64>,
    /// The version or the DLL of a symbol, by its address and name.
    pub origins: FxHashMap<(u64, Cow<'data, str>), Cow<'data, str>>,
    /// The made-up import and the resolver of each indirect function that a linked file uses.
    pub indirect: Vec<(u64, u64)>,
    pub has_direct_thread_access: bool,
    pub exact_anchors: FxHashSet<u64>,
    pub dll_exports: Vec<u64>,
    imports: FxHashMap<Cow<'data, str>, u64>,
    end: u64,
}

impl<'data> Loader<'data> {
    pub fn new(format: Format, is_object: bool) -> Self {
        Loader {
            format,
            is_object,
            sections: Vec::new(),
            symbols: Vec::new(),
            extents: Vec::new(),
            thread_pointer: 0,
            segment_base: 0,
            thread_block: 0,
            thread_images: Vec::new(),
            shifts: FxHashMap::default(),
            symbol_addresses: FxHashMap::default(),
            relocations: Vec::new(),
            descriptors: FxHashMap::default(),
            descriptor_slots: Vec::new(),
            origins: FxHashMap::default(),
            indirect: Vec::new(),
            dll_exports: Vec::new(),
            has_direct_thread_access: is_object,
            exact_anchors: FxHashSet::default(),
            imports: FxHashMap::default(),
            end: 0,
        }
    }

    /// Takes `size` unused addresses past everything else.
    pub fn reserve(&mut self, size: u64, align: u64) -> Result<u64, Error> {
        let start = self.end.checked_next_multiple_of(align).unwrap_or(u64::MAX);
        self.claim(start, size)?;
        Ok(start)
    }

    /// Keeps made-up addresses away from those that code counts from the file's own, such as the end of its last array.
    pub fn leave_gap(&mut self) -> Result<(), Error> {
        self.reserve(MAX_SYMBOL_OFFSET, 1).map(drop)
    }

    fn claim(&mut self, start: u64, size: u64) -> Result<(), Error> {
        let end = start.checked_add(size).filter(|end| *end < ADDRESS_LIMIT || KERNEL_ADDRESSES.contains(end));
        self.end = self.end.max(end.ok_or_else(|| Error::Corrupt("a section lies outside the address space".into()))?);
        Ok(())
    }

    pub fn add_section(&mut self, section: Section<'data>) -> Result<(), Error> {
        self.claim(section.address, section.size)?;
        if section.size > 0 {
            self.sections.push(section);
        }
        Ok(())
    }

    /// Makes a section of another kind out of some of the addresses of one.
    pub fn carve(&mut self, range: Range<u64>, name: &'static str, kind: SectionKind) {
        let Some(index) = self.section_index(range.start).filter(|_| !range.is_empty()) else { return };
        let whole = self.sections.remove(index);
        let cuts = [whole.address, range.start, range.end.min(whole.range().end), whole.range().end];
        let part = |position: usize| {
            let (address, end) = (cuts[position], cuts[position + 1]);
            let offset = |at: u64| whole.bytes.len().min((at - whole.address) as usize);
            let (name, kind) = if position == 1 { (name.into(), kind) } else { (whole.name.clone(), whole.kind) };
            let bytes = whole.bytes[offset(address)..offset(end)].to_vec().into();
            Section {
                name,
                address,
                size: end - address,
                align: if position == 0 { whole.align } else { 1 },
                kind,
                bytes,
            }
        };
        self.sections.splice(index..index, (0..3).map(part).filter(|part| part.size > 0));
    }

    /// Each section comes with its index in the file.
    pub fn place_sections(&mut self, mut pending: Vec<(usize, Section<'data>)>) -> Result<(), Error> {
        // Code comes first, so that an object's functions have the addresses that a disassembler shows.
        pending.sort_by_key(|(_, section)| section.kind as u8);
        // ELF counts thread-local variables back from the thread pointer, so they move to just below it. COFF counts
        // them up from the start of a block, for which the thread pointer stands, so they move to above it.
        let counts_up = self.format == Format::Windows && self.is_object;
        let (thread_local, shared): (Vec<_>, _) = pending.into_iter().partition(|(_, section)| {
            section.kind == SectionKind::ThreadLocal && (self.format == Format::Elf || counts_up)
        });
        let mut last_kind = SectionKind::Code;
        for (index, section) in shared {
            let mut address = section.address;
            if self.is_object && self.format != Format::MachO {
                // The spare byte keeps the end of one section from being the start of the next.
                let align = if section.kind == last_kind { section.align } else { section.align.max(PAGE) };
                address = self.reserve(section.size.saturating_add(u64::from(section.size > 0)), align)?;
                last_kind = section.kind;
            }
            self.shifts.insert(index, address.wrapping_sub(section.address));
            self.add_section(Section { address, ..section })?;
        }
        if !self.is_object || self.format == Format::MachO {
            self.leave_gap()?;
        }
        let block_align = thread_local.iter().map(|(_, section)| section.align).fold(1, u64::max);
        self.thread_block = self.reserve(if counts_up { PAGE } else { 0 }, PAGE.max(block_align))?;
        for (index, section) in thread_local {
            let address = self.reserve(section.size.saturating_add(counts_up.into()), section.align)?;
            let stored = section.address..section.address.saturating_add(section.bytes.len() as u64);
            self.thread_images.push((stored, address.wrapping_sub(section.address)));
            self.shifts.insert(index, address.wrapping_sub(section.address));
            self.add_section(Section { address, ..section })?;
        }
        let end = self.reserve(PAGE, block_align)?;
        self.thread_pointer = if counts_up { self.thread_block } else { end };
        self.sections.sort_by_key(|section| section.address);
        match self.sections.windows(2).find(|pair| pair[0].range().end > pair[1].address) {
            Some(pair) => Err(Error::Corrupt(format!("two sections overlap at {:#x}", pair[1].address))),
            None => Ok(()),
        }
    }

    /// Where the field lies that a linked file's relocation gives by its address. Thread-local sections are moved.
    pub fn field_at(&self, address: u64) -> u64 {
        let image = self.thread_images.iter().find(|(stored, _)| stored.contains(&address));
        image.map_or(address, |(_, shift)| address.wrapping_add(*shift))
    }

    pub fn symbol_name(&self, name: &'data [u8]) -> Cow<'data, str> {
        String::from_utf8_lossy(match self.format {
            Format::MachO => name.strip_prefix(b"_").unwrap_or(name),
            // A linker appends the version to the names in its symbol table.
            Format::Elf if !self.is_object => name.split(|&byte| byte == b'@').next().unwrap_or(name),
            _ => name,
        })
    }

    pub fn define(&mut self, name: Cow<'data, str>, address: u64, size: u64, kind: SymbolKind, binding: Binding) {
        let had_underscore = self.format == Format::MachO;
        self.symbols.push(Symbol { had_underscore, ..Symbol::new(name, address, size, kind, binding) });
    }

    /// The address that stands for a symbol of another file.
    pub fn import(&mut self, name: Cow<'data, str>, kind: SymbolKind, binding: Binding) -> Result<u64, Error> {
        let had_underscore = self.format == Format::MachO;
        self.import_symbol(Symbol { had_underscore, ..Symbol::new(name, 0, 0, kind, binding) })
    }

    pub fn import_symbol(&mut self, symbol: Symbol<'data>) -> Result<u64, Error> {
        if let Some(&address) = self.imports.get(&symbol.name) {
            return Ok(address);
        }
        let address = self.reserve(IMPORT_SPACING, IMPORT_SPACING)?;
        self.imports.insert(symbol.name.clone(), address);
        self.symbols.push(Symbol { address, size: 0, imported: true, ..symbol });
        Ok(address)
    }

    /// The kind of the section that holds an address.
    pub fn kind_at(&self, address: u64) -> Option<SectionKind> {
        self.section_index(address).map(|index| self.sections[index].kind)
    }

    fn section_index(&self, address: u64) -> Option<usize> {
        let index = self.sections.partition_point(|section| section.address <= address).checked_sub(1)?;
        self.sections[index].range().contains(&address).then_some(index)
    }

    /// The sign-extended value of a field, or 0 where the file stores none.
    pub fn read_field(&self, address: u64, size: u8) -> u64 {
        let stored = self.section_index(address).and_then(|index| {
            let section = &self.sections[index];
            section.bytes.get((address - section.address) as usize..)?.get(..usize::from(size))
        });
        let value = stored.unwrap_or_default().iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        let spare = 64 - 8 * u32::from(size);
        ((value << spare) as i64 >> spare) as u64
    }

    /// Writes a relocated field and remembers it. A field outside the stored bytes is left alone.
    pub fn apply(&mut self, relocation: Relocation) {
        let Some(index) = self.section_index(relocation.address) else { return };
        let value = relocation.target.wrapping_sub(match relocation.kind {
            RelocationKind::Absolute => 0,
            RelocationKind::RelativeTo(base) => base,
            RelocationKind::ThreadOffset => self.thread_pointer,
        });
        let section = &mut self.sections[index];
        let start = (relocation.address - section.address) as usize;
        let (field, bytes) = (start..start + usize::from(relocation.size), value.to_le_bytes());
        let Some(stored) = section.bytes.get(field.clone()) else { return };
        if *stored != bytes[..field.len()] {
            section.bytes.to_mut()[field.clone()].copy_from_slice(&bytes[..field.len()]);
        }
        self.relocations.push(relocation);
    }

    /// Stores a pointer to `anchor + addend`.
    pub fn point(&mut self, address: u64, anchor: u64, addend: i64) {
        let target = anchor.wrapping_add_signed(addend);
        self.apply(Relocation { address, size: 8, kind: RelocationKind::Absolute, target, anchor });
    }

    pub fn finish(mut self) -> Binary<'data> {
        let underscores = |symbol: &Symbol| symbol.name.bytes().take_while(|&byte| byte == b'_').count();
        self.symbols.sort_unstable_by(|a, b| {
            let rank = |symbol: &Symbol| (symbol.size == 0, underscores(symbol), symbol.binding, symbol.name.len());
            a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b))).then_with(|| a.name.cmp(&b.name))
        });
        self.symbols.dedup_by(|a, b| a.address == b.address && a.name == b.name);
        for symbol in &mut self.symbols {
            symbol.origin = self.origins.remove(&(symbol.address, symbol.name.clone()));
        }
        self.dll_exports.sort_unstable();
        // Of two for one field, the later counts.
        self.relocations.reverse();
        self.relocations.sort_by_key(|relocation| relocation.address);
        self.relocations.dedup_by_key(|relocation| relocation.address);
        let mut binary = Binary {
            member: None,
            format: self.format,
            is_object: self.is_object,
            has_fixed_addresses: false,
            is_linux: self.format == Format::Raw,
            sections: self.sections,
            symbols: self.symbols,
            relocations: self.relocations,
            extents: Vec::new(),
            thread_pointer: self.thread_pointer,
            segment_base: self.segment_base,
            thread_block: None,
            descriptors: self.descriptors,
            debug_info: None,
            dynamic: None,
            has_direct_thread_access: self.has_direct_thread_access,
            exact_anchors: self.exact_anchors,
            user_variables: Default::default(),
            renamed: Default::default(),
            dll_exports: self.dll_exports,
        };
        binary.derive_symbols(if binary.is_object { Vec::new() } else { go::functions(&binary.sections) });
        binary.extents = functions::extents(&binary, self.extents);
        binary
    }
}
