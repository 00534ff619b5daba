//! Go's table of functions, which its run time needs for stack traces, so that stripping leaves it.

use std::borrow::Cow;
use std::ffi::CStr;

use super::{Binding, Definition, Section, SectionKind, Symbol, SymbolKind};

/// The layouts of the table, by the release that brought each.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Go2,
    Go16,
    /// Addresses are 32-bit offsets into the code. Go 1.20 changed only what is not read here.
    Go18,
}

fn layout(table: &[u8]) -> Option<Layout> {
    // The last two are the sizes of the shortest instruction and of a pointer.
    match *table {
        [0xfb, 0xff, 0xff, 0xff, 0, 0, 1, 8, ..] => Some(Layout::Go2),
        [0xfa, 0xff, 0xff, 0xff, 0, 0, 1, 8, ..] => Some(Layout::Go16),
        [0xf0 | 0xf1, 0xff, 0xff, 0xff, 0, 0, 1, 8, ..] => Some(Layout::Go18),
        _ => None,
    }
}

/// A symbol for each function, if the sections are those of a Go program.
pub(super) fn functions<'data>(sections: &[Section]) -> Vec<Symbol<'data>> {
    let Some(text) = sections.iter().find(|it| it.kind == SectionKind::Code && it.name.ends_with("text")) else {
        return Vec::new();
    };
    if let Some(own) = sections.iter().find(|section| section.name.ends_with("gopclntab")) {
        return read(&own.bytes, text.address).unwrap_or_default();
    }
    // A PE file, or one from the system's linker, has the table among its other constants.
    let is_go = text.bytes.starts_with(b"\xff Go build ID") || sections.iter().any(|it| it.name == ".go.buildinfo");
    let searched = sections.iter().filter(|section| is_go && section.kind != SectionKind::Code);
    let mut tables = searched.flat_map(|section| (0..section.bytes.len()).step_by(8).map(|at| &section.bytes[at..]));
    tables.find_map(|table| read(table, text.address)).unwrap_or_default()
}

/// `None` unless all of the table makes sense.
fn read<'data>(table: &[u8], text: u64) -> Option<Vec<Symbol<'data>>> {
    let layout = layout(table)?;
    let number = |at: u64, size: u64| {
        let bytes = table.get(usize::try_from(at).ok()?..)?.get(..size as usize)?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    };
    let header = |index: u64| number(8 * index, 8);
    // Where the names, the index and the records count from, the size of a field of the index, and the base of the code.
    let (names, index, records, size, base) = match layout {
        Layout::Go2 => (0, 16, 0, 8, 0),
        Layout::Go16 => (header(3)?, header(7)?, header(7)?, 8, 0),
        Layout::Go18 => (header(4)?, header(8)?, header(8)?, 4, header(3).filter(|&base| base != 0).unwrap_or(text)),
    };
    let mut room = table.len();
    let function = |at: u64| {
        let field =
            |offset: u64| number(index.checked_add(at.checked_mul(2 * size)?)?.checked_add(offset * size)?, size);
        let (start, record, end) = (field(0)?, records.checked_add(field(1)?)?, field(2)?);
        let name = table.get(usize::try_from(names.checked_add(number(record.checked_add(size)?, 4)?)?).ok()?..)?;
        let name = CStr::from_bytes_until_nul(name).ok()?.to_string_lossy();
        // Names that are shared cannot take more memory than a few tables do.
        room = room.checked_sub(name.len() / 4)?;
        let (name, size) = (Cow::Owned(name.into_owned()), end.checked_sub(start)?);
        let symbol = Symbol::new(name, base.checked_add(start)?, size, SymbolKind::Function, Binding::Local);
        Some(Symbol { definition: Definition::Derived, ..symbol })
    };
    (0..header(1).filter(|&count| count > 0)?).map(function).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(magic: u8, words: &[u64], rest: &[u8]) -> Vec<u8> {
        let words = words.iter().flat_map(|word| word.to_le_bytes());
        [magic, 0xff, 0xff, 0xff, 0, 0, 1, 8].into_iter().chain(words).chain(rest.iter().copied()).collect()
    }

    #[test]
    fn each_layout_gives_its_function_and_a_cut_table_none() {
        let tables = [
            words(0xfb, &[1, 0x1010, 40, 0x1030, 0x1010, 56], b"main.run\0"),
            words(0xfa, &[1, 0, 104, 0, 0, 0, 64, 0x1010, 24, 0x1030, 0x1010, 0], b"main.run\0"),
            words(0xf1, &[1, 0, 0x1000, 96, 0, 0, 0, 72, 16 << 32 | 0x10, 0x30, 0x10], b"main.run\0"),
        ];
        for table in tables {
            let found = read(&table, 0).unwrap();
            assert_eq!((found.len(), &*found[0].name, found[0].address, found[0].size), (1, "main.run", 0x1010, 0x20));
            assert!((0..table.len()).all(|length| read(&table[..length], 0).is_none()));
        }
    }
}
