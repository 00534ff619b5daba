//! Recovers the sections of an ELF file that has no table of them, from what the dynamic loader reads.

use std::ops::Range;

use object::elf::{self, DynamicTag, FileHeader64, ProgramHeader64, ProgramType, Sym64};
use object::read::elf::{Dyn, ElfFile64, GnuHashTable, HashTable, ProgramHeader, Rela};
use object::{Endianness, Pod, StringTable, pod};

use super::{Error, Section, SectionKind};

pub(super) type Header = FileHeader64<Endianness>;
pub(super) type Rela64 = elf::Rela64<Endianness>;
/// Addresses, with the name and the kind of the section that they were.
type Part = (Range<u64>, &'static str, SectionKind);

pub(super) const ENDIAN: Endianness = Endianness::Little;
/// `_fini` is no longer, and is the last code that GNU ld places.
const FINI_SIZE: u64 = 13;

/// A file as its program headers describe it.
pub(super) struct Segments<'data> {
    data: &'data [u8],
    headers: &'data [ProgramHeader64<Endianness>],
    dynamic: &'data [elf::Dyn64<Endianness>],
}

fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

fn range_of(header: &ProgramHeader64<Endianness>) -> Range<u64> {
    span(header.p_vaddr(ENDIAN), header.p_memsz(ENDIAN))
}

impl<'data> Segments<'data> {
    pub fn new(file: &ElfFile64<'data, Endianness>) -> Result<Self, Error> {
        let (data, headers) = (file.data(), file.elf_program_headers());
        let dynamic = headers.iter().find_map(|header| header.dynamic(ENDIAN, data).transpose()).transpose()?;
        Ok(Segments { data, headers, dynamic: dynamic.unwrap_or_default() })
    }

    pub fn of_type(&self, kind: ProgramType) -> impl Iterator<Item = &'data ProgramHeader64<Endianness>> + use<'data> {
        self.headers.iter().filter(move |header| header.p_type(ENDIAN) == kind)
    }

    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).next()
    }

    pub fn values(&self, tag: DynamicTag) -> impl Iterator<Item = u64> {
        let entries = self.dynamic.iter().take_while(|entry| entry.tag(ENDIAN) != elf::DT_NULL);
        entries.filter(move |entry| entry.tag(ENDIAN) == tag).map(|entry| entry.val(ENDIAN))
    }

    /// The stored bytes from an address to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> &'data [u8] {
        let holder = self.of_type(elf::PT_LOAD).find(|header| range_of(header).contains(&address));
        let rest = |header: &ProgramHeader64<_>| {
            header.data(ENDIAN, self.data).ok()?.get((address - header.p_vaddr(ENDIAN)) as usize..)
        };
        holder.and_then(rest).unwrap_or_default()
    }

    pub fn word_at(&self, address: u64) -> Option<u32> {
        self.bytes_at(address).first_chunk().copied().map(u32::from_le_bytes)
    }

    /// The table whose address and size in bytes have these tags.
    pub fn table<T: Pod>(&self, start: DynamicTag, size: DynamicTag) -> Result<&'data [T], Error> {
        let Some((start, size)) = self.value(start).zip(self.value(size)) else { return Ok(&[]) };
        self.array(start, size as usize / size_of::<T>())
    }

    fn array<T: Pod>(&self, start: u64, count: usize) -> Result<&'data [T], Error> {
        let found = pod::slice_from_bytes(self.bytes_at(start), count).map(|(items, _)| items);
        found.map_err(|()| Error::Corrupt(format!("the dynamic table at {start:#x} lies outside its segment")))
    }

    pub fn relocations(&self) -> Result<impl Iterator<Item = &'data Rela64> + Clone + use<'data>, Error> {
        Ok(self.table(elf::DT_RELA, elf::DT_RELASZ)?.iter().chain(self.table(elf::DT_JMPREL, elf::DT_PLTRELSZ)?))
    }

    /// The dynamic symbols and their names. Only the hash tables and the relocations tell how many there are.
    pub fn symbols(&self) -> Result<(&'data [Sym64<Endianness>], StringTable<'data>), Error> {
        let bytes = |tag| self.value(tag).map(|address| self.bytes_at(address));
        let hashed = [
            bytes(elf::DT_HASH)
                .and_then(|table| Some(HashTable::<Header>::parse(ENDIAN, table).ok()?.symbol_table_length())),
            bytes(elf::DT_GNU_HASH)
                .and_then(|table| GnuHashTable::<Header>::parse(ENDIAN, table).ok()?.symbol_table_length(ENDIAN)),
        ];
        let used = self.relocations()?.map(|entry| entry.r_sym(ENDIAN, false).saturating_add(1));
        let count = used.chain(hashed.into_iter().flatten()).max().unwrap_or(0);
        let symbols = self.value(elf::DT_SYMTAB).map(|start| self.array(start, count as usize)).transpose()?;
        let names = self.table::<u8>(elf::DT_STRTAB, elf::DT_STRSZ)?;
        Ok((symbols.unwrap_or_default(), StringTable::new(names)))
    }

    /// The loaded segments, cut where something inside them is known to be of another kind.
    pub fn sections(&self) -> Result<Vec<Section<'data>>, Error> {
        let known = self.known_parts()?;
        let mut sections = Vec::new();
        for header in self.of_type(elf::PT_LOAD).chain(self.of_type(elf::PT_TLS)) {
            let (whole, flags) = (range_of(header), header.p_flags(ENDIAN));
            let stored = header
                .data(ENDIAN, self.data)
                .map_err(|()| Error::Corrupt("a segment lies outside the file".into()))?;
            let (own, known) = match header.p_type(ENDIAN) {
                elf::PT_TLS => ((".tdata", SectionKind::ThreadLocal), &[][..]),
                _ if flags.contains(elf::PF_X) => ((".text", SectionKind::Code), &known[..]),
                _ if flags.contains(elf::PF_W) => ((".data", SectionKind::Data), &known[..]),
                _ => ((".rodata", SectionKind::Constant), &known[..]),
            };
            let bounds = known.iter().flat_map(|(part, ..)| [part.start, part.end]).filter(|cut| whole.contains(cut));
            let mut cuts: Vec<_> = bounds.chain([whole.start, whole.end]).collect();
            cuts.sort_unstable();
            cuts.dedup();
            for (&address, &end) in cuts.iter().zip(&cuts[1..]) {
                let (name, kind) =
                    known.iter().find(|(part, ..)| part.contains(&address)).map_or(own, |part| (part.1, part.2));
                let offset = |at: u64| stored.len().min((at - whole.start) as usize);
                let (bytes, align) = (
                    stored[offset(address)..offset(end)].into(),
                    header.p_align(ENDIAN).clamp(1, 1 << 30).next_power_of_two(),
                );
                let align = if kind == SectionKind::ThreadLocal { align } else { 1 };
                sections.push(Section { name: name.into(), address, size: end - address, align, kind, bytes });
            }
        }
        Ok(sections)
    }

    /// Of two that overlap, the first counts.
    fn known_parts(&self) -> Result<Vec<Part>, Error> {
        let fills_got = |entry: &&Rela64| {
            matches!(
                entry.r_type(ENDIAN, false),
                elf::R_X86_64_GLOB_DAT | elf::R_X86_64_TPOFF64 | elf::R_X86_64_DTPMOD64 | elf::R_X86_64_DTPOFF64
            )
        };
        let fields = self.relocations()?.filter(fills_got).map(|entry| entry.r_offset(ENDIAN));
        let slots = fields.clone().min().zip(fields.max()).map(|(first, last)| first..last.saturating_add(8));
        // The dynamic loader has the first three for itself.
        let count = 3 + self.table::<Rela64>(elf::DT_JMPREL, elf::DT_PLTRELSZ)?.len() as u64;
        let plt_slots = self.value(elf::DT_PLTGOT).map(|start| span(start, 8 * count));
        let list = |start, size| Some(span(self.value(start)?, self.value(size)?));
        // An older layout has the headers and the constants in the segment of the code.
        let shared = self
            .of_type(elf::PT_LOAD)
            .find(|header| header.p_offset(ENDIAN) == 0 && header.p_flags(ENDIAN).contains(elf::PF_X));
        let plt = self.plt();
        let code = self
            .value(elf::DT_INIT)
            .zip(self.value(elf::DT_FINI))
            .filter(|&(init, fini)| plt.as_ref().is_some_and(|plt| (init..fini).contains(&plt.start)));
        let shared = shared.map(range_of).zip(code);
        let parts = [
            (plt, ".plt", SectionKind::Code),
            (self.unwind_table(), ".eh_frame", SectionKind::Linkage),
            (self.of_type(elf::PT_GNU_EH_FRAME).next().map(range_of), ".eh_frame_hdr", SectionKind::Linkage),
            (slots, ".got", SectionKind::Linkage),
            (plt_slots, ".got.plt", SectionKind::Linkage),
            (list(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ), ".init_array", SectionKind::Data),
            (list(elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ), ".fini_array", SectionKind::Data),
            (self.of_type(elf::PT_GNU_RELRO).next().map(range_of), ".data.rel.ro", SectionKind::Constant),
            (shared.clone().map(|(whole, (init, _))| whole.start..init), ".rodata", SectionKind::Constant),
            (shared.map(|(whole, (_, fini))| span(fini, FINI_SIZE).end..whole.end), ".rodata", SectionKind::Constant),
        ];
        Ok(parts.into_iter().filter_map(|(range, name, kind)| Some((range?, name, kind))).collect())
    }

    /// `.eh_frame`, which its index points to. Each entry starts with its length, and a zero follows the last.
    fn unwind_table(&self) -> Option<Range<u64>> {
        let index = self.of_type(elf::PT_GNU_EH_FRAME).next()?;
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(index.p_vaddr(ENDIAN));
        let index = gimli::EhFrameHdr::new(index.data(ENDIAN, self.data).ok()?, gimli::LittleEndian);
        let start = index.parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
        let mut end = start;
        while let Some(length) =
            self.word_at(end).filter(|&length| length != 0 && u64::from(length) < self.bytes_at(end).len() as u64)
        {
            end = end.checked_add(4 + u64::from(length))?;
        }
        Some(start..end)
    }

    /// The PLT and its kin. They start by pushing the second slot of the GOT, and hold only pushes, jumps and padding.
    fn plt(&self) -> Option<Range<u64>> {
        let slot = self.value(elf::DT_PLTGOT)?.wrapping_add(8);
        let is_first = |&address: &u64| match *self.bytes_at(address) {
            [0xff, 0x35, a, b, c, d, ..] => {
                address.wrapping_add_signed(6 + i64::from(i32::from_le_bytes([a, b, c, d]))) == slot
            }
            _ => false,
        };
        let code = self.of_type(elf::PT_LOAD).filter(|header| header.p_flags(ENDIAN).contains(elf::PF_X));
        let starts = code.filter_map(|header| header.p_vaddr(ENDIAN).checked_next_multiple_of(16));
        let start =
            starts.flat_map(|start| span(start, self.bytes_at(start).len() as u64).step_by(16)).find(is_first)?;
        let (bytes, mut at, mut end) = (self.bytes_at(start), 0, 0);
        while let Some(rest) = bytes.get(at..) {
            let (length, is_jump) = match *rest {
                [0xff, 0x25, ..] => (6, true),
                [0xe9, a, b, c, d, ..] if i64::from(i32::from_le_bytes([a, b, c, d])) == -5 - at as i64 => (5, true),
                [0xff, 0x35, ..] => (6, false),
                [0x68, ..] | [0x0f, 0x1f, 0x44, ..] => (5, false),
                [0xf3, 0x0f, 0x1e, 0xfa, ..] | [0x0f, 0x1f, 0x40, ..] => (4, false),
                [0x0f, 0x1f, 0, ..] => (3, false),
                [0x66 | 0x90 | 0xf2, ..] => (1, false),
                _ => break,
            };
            at += length;
            end = if is_jump { at } else { end };
        }
        Some(span(start, end.next_multiple_of(8) as u64))
    }
}
