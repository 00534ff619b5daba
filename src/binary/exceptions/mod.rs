//! Exception tables: where an exception goes that passes through a call.

mod lsda;

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameOffset, LittleEndian, Pointer, UnwindContext, UnwindSection};

pub(crate) use self::lsda::{Action, CallSite};
use super::{Binary, Format, Section};

/// The flags of Windows unwind information that say that it has a handler.
const HAS_HANDLER: u8 = 3 << 3;

/// Where a stretch of code has its handlers described.
#[derive(Clone, Copy, Debug)]
enum Table {
    /// In a language-specific data area of the Itanium ABI. The second is the position of its entry in `.eh_frame`.
    Lsda(u64, Option<usize>),
    /// In a form that is not read.
    Foreign,
}

/// The stretches of code that have handlers, by address.
#[derive(Default)]
pub(crate) struct Exceptions(Vec<(Range<u64>, Table)>);

/// The handlers of one stretch of code.
pub(crate) enum Handlers {
    /// The calls that may throw, by address. If there are none, whatever throws ends the program.
    CallSites(Vec<CallSite>),
    /// They are those of structured exception handling, or the table is damaged.
    Unreadable,
}

fn section<'a>(binary: &'a Binary, names: &[&str]) -> Option<&'a Section<'a>> {
    binary.sections().iter().find(|section| names.contains(&&*section.name))
}

fn word(binary: &Binary, address: u64) -> Option<u64> {
    Some(u32::from_le_bytes(*binary.bytes_at(address).first_chunk()?).into())
}

fn unwind_table<'a>(binary: &'a Binary) -> Option<(EhFrame<gimli::EndianSlice<'a, LittleEndian>>, BaseAddresses)> {
    let section = section(binary, &[".eh_frame", "__eh_frame"])?;
    Some((EhFrame::new(&section.bytes, LittleEndian), BaseAddresses::default().set_eh_frame(section.address)))
}

impl Exceptions {
    pub fn read(binary: &Binary) -> Exceptions {
        let mut found = Exceptions::default();
        found.read_unwind_table(binary);
        found.read_compact_table(binary);
        found.read_function_table(binary);
        found.0.sort_by_key(|(code, _)| code.start);
        found.0.dedup_by_key(|(code, _)| code.start);
        found
    }

    fn read_unwind_table(&mut self, binary: &Binary) -> Option<()> {
        let (table, bases) = unwind_table(binary)?;
        let (mut entries, mut with_areas) = (table.entries(&bases), Vec::new());
        while let Some(entry) = entries.next().ok()? {
            let entry = match entry {
                CieOrFde::Cie(common) => {
                    with_areas.extend(common.has_lsda().then_some(common));
                    continue;
                }
                CieOrFde::Fde(entry) => entry,
            };
            let Some(common) = with_areas.iter().rfind(|common| common.offset() == entry.cie_offset().0) else {
                continue;
            };
            let entry = entry.parse(|_, _, _| Ok(common.clone())).ok()?;
            // A null pointer, where it is relative, reads as its own address.
            let area = entry.lsda().map(Pointer::pointer).filter(|&area| {
                section(binary, &[".eh_frame"]).is_none_or(|own| area != 0 && !own.range().contains(&area))
            });
            self.0.extend(
                area.map(|area| {
                    (entry.initial_address()..entry.end_address(), Table::Lsda(area, Some(entry.offset())))
                }),
            );
        }
        Some(())
    }

    /// The index of data areas in Mach-O's `__unwind_info`, whose offsets count from the page of the file's header.
    fn read_compact_table(&mut self, binary: &Binary) -> Option<()> {
        let (table, base) = (section(binary, &["__unwind_info"])?, binary.sections().first()?.address & !0xfff);
        let (index, count) = (table.address + word(binary, table.address + 20)?, word(binary, table.address + 24)?);
        let bound = |entry: u64| Some(table.address + word(binary, index + 12 * entry + 8)?);
        for entry in (bound(0)?..bound(count.checked_sub(1)?)?.min(table.range().end)).step_by(8) {
            let (start, area) = (base + word(binary, entry)?, base + word(binary, entry + 4)?);
            let after = binary.extents().partition_point(|extent| extent.start <= start);
            self.0.push((
                start..binary.extents().get(after).map_or(u64::MAX, |next| next.start),
                Table::Lsda(area, None),
            ));
        }
        Some(())
    }

    /// The `.pdata` of Windows, whose offsets count from the image's base.
    fn read_function_table(&mut self, binary: &Binary) -> Option<()> {
        let base = binary.sections().first().filter(|_| binary.format() == Format::Windows)?.address & !0xffff;
        let address_at = |field: u64| Some(base + word(binary, field)?);
        let tables = binary.sections().iter().filter(|section| section.name.starts_with(".pdata"));
        for entry in
            tables.flat_map(|table| (table.address..table.address + table.bytes.len() as u64 / 12 * 12).step_by(12))
        {
            let (code, unwind) = (address_at(entry)?..address_at(entry + 4)?, address_at(entry + 8)?);
            let &[flags, _, steps, ..] = binary.bytes_at(unwind) else { continue };
            let field = unwind + 4 + 2 * u64::from(steps).next_multiple_of(2);
            let (Some(handler), data) = (address_at(field).filter(|_| flags & HAS_HANDLER != 0), field + 4) else {
                continue;
            };
            // A table of scopes starts with one in the code, and that of C++ with a pointer. A cookie has only its offset.
            let has_scopes = address_at(data + 4).is_some_and(|scope| code.contains(&scope));
            let has_pointer = address_at(data).is_some_and(|info| binary.section_at(info).is_some());
            let table = match binary.symbol_at(handler).map(|symbol| &*symbol.name) {
                Some("__GSHandlerCheck") => continue,
                Some("__gxx_personality_seh0" | "__gcc_personality_seh0") => Table::Lsda(data, None),
                None if !has_scopes && !has_pointer && binary.bytes_at(data).first() != Some(&0xff) => continue,
                _ => Table::Foreign,
            };
            self.0.push((code, table));
        }
        Some(())
    }

    fn around(&self, address: u64) -> Option<&(Range<u64>, Table)> {
        self.0[..self.0.partition_point(|(code, _)| code.start <= address)]
            .last()
            .filter(|(code, _)| code.contains(&address))
    }

    /// The handlers of the stretch of code around an address, with where that lies.
    pub fn handlers(&self, binary: &Binary, address: u64) -> Option<(Range<u64>, Handlers)> {
        let (code, table) = self.around(address)?;
        let sites = if let &Table::Lsda(area, _) = table { lsda::call_sites(binary, area, code.start) } else { None };
        Some((code.clone(), sites.map_or(Handlers::Unreadable, Handlers::CallSites)))
    }

    /// The bytes of pushed arguments that the unwinder drops before it enters a handler, for each range of addresses.
    pub fn pushed_arguments(&self, binary: &Binary, address: u64) -> Vec<(Range<u64>, u64)> {
        let mut found = Vec::new();
        let mut read = || {
            let (&(_, Table::Lsda(_, Some(entry))), (table, bases)) = (self.around(address)?, unwind_table(binary)?)
            else {
                return None;
            };
            let entry = table.fde_from_offset(&bases, EhFrameOffset(entry), EhFrame::cie_from_offset).ok()?;
            let mut context = UnwindContext::new();
            let mut rows = entry.rows(&table, &bases, &mut context).ok()?;
            while let Some(row) = rows.next_row().ok()? {
                found.extend(
                    (row.saved_args_size() > 0)
                        .then(|| (row.start_address()..row.end_address(), row.saved_args_size())),
                );
            }
            Some(())
        };
        read();
        found
    }
}
