//! Where a file's tables say that functions lie.

use gimli::{BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, LittleEndian, UnwindSection};

use super::{Binary, Section, SectionKind, SymbolKind, cold_parent};

/// A stretch of code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub start: u64,
    /// 0 when only the start is known.
    pub size: u64,
    /// Whether the file gives its size, which is otherwise taken to reach the next one.
    pub is_size_known: bool,
    /// Whether it is part of a function that starts elsewhere, as a `.cold` part is.
    pub is_fragment: bool,
}

impl Extent {
    pub(crate) fn entry(start: u64) -> Self {
        Extent::new(start, 0, false)
    }

    pub(super) fn new(start: u64, size: u64, is_fragment: bool) -> Self {
        Extent { start, size, is_size_known: size > 0, is_fragment }
    }
}

impl Section<'_> {
    /// Whether it holds the program's own code, as opposed to data or the linker's jumps to imports.
    pub(crate) fn holds_functions(&self) -> bool {
        self.kind == SectionKind::Code && ![".plt", ".iplt", "__stub"].iter().any(|stubs| self.name.starts_with(stubs))
    }
}

/// Merges the symbols, the unwind table and the extents that a format found by its own means.
pub(super) fn extents(binary: &Binary, mut found: Vec<Extent>) -> Vec<Extent> {
    let functions = binary.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function && !symbol.imported);
    found.extend(functions.map(|symbol| Extent::new(symbol.address, symbol.size, cold_parent(&symbol.name).is_some())));
    if let Some(table) = binary.sections.iter().find(|section| section.name == ".eh_frame") {
        unwind_entries(table, &mut found, |start| binary.symbol_at(start).is_some());
    }
    found.retain_mut(|extent| {
        let Some(section) = binary.section_at(extent.start) else { return false };
        let room = (section.address + section.bytes.len() as u64).saturating_sub(extent.start);
        extent.size = extent.size.min(room);
        section.holds_functions() && room > 0
    });
    found.sort_by_key(|extent| extent.start);
    found.dedup_by(|next, kept| {
        let is_same = next.start == kept.start;
        if is_same {
            kept.size = kept.size.max(next.size);
            kept.is_size_known |= next.is_size_known;
            kept.is_fragment |= next.is_fragment;
        }
        is_same
    });
    found
}

/// Adds what the unwind table covers. The table is only a help, so reading stops at its first fault.
fn unwind_entries(section: &Section, found: &mut Vec<Extent>, is_named: impl Fn(u64) -> bool) {
    let table = EhFrame::new(&section.bytes, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address);
    let mut entries = table.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(entry) = entry else { continue };
        let Ok(entry) = entry.parse(EhFrame::cie_from_offset) else { break };
        // Code that starts with a frame already built is not entered by a call.
        let starts_in_frame = matches!(
            entry.instructions(&table, &bases).next(),
            Ok(Some(
                CallFrameInstruction::DefCfa { .. }
                    | CallFrameInstruction::DefCfaOffset { .. }
                    | CallFrameInstruction::DefCfaExpression { .. }
                    | CallFrameInstruction::Expression { .. }
            ))
        );
        // The assembler moves the first instructions to a common entry of their own if it can.
        let mut common = entry.cie().instructions(&table, &bases);
        let starts_in_frame = starts_in_frame
            || std::iter::from_fn(|| common.next().ok()?).any(|inst| match inst {
                CallFrameInstruction::DefCfa { register, offset } => (register, offset) != (gimli::X86_64::RSP, 8),
                CallFrameInstruction::DefCfaOffset { offset } => offset != 8,
                _ => false,
            });
        let start = entry.initial_address();
        found.push(Extent::new(start, entry.len(), starts_in_frame && !is_named(start)));
    }
}
