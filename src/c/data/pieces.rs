//! Cuts the data of an object into pieces, and decides which of them have to keep their places.
//!
//! An address that is indexed, or that escapes, may be used to reach any neighbour: `table - 8` and the end of an array
//! both look like the address of something else. Such a piece is *open*, and its whole section keeps its layout.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::referents::Table;
use crate::binary::{
    Binary, Binding, Definition, Format, Relocation, RelocationKind, Section, SectionKind, Symbol, SymbolKind,
};
use crate::c::names;
use crate::c::typing::Access;
use crate::ir::Width;
use crate::recover::{instruction_runs, may_be_function};

/// A shorter text with zeros after it may as well be a table of numbers.
const MIN_PADDED_TEXT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Variable,
    /// It prints as a string literal wherever it is used.
    Literal,
    /// Nothing can read it, or it holds only zeros.
    Padding,
}

pub struct Piece<'a> {
    pub range: Range<u64>,
    pub section: &'a Section<'a>,
    pub symbols: Vec<&'a Symbol<'a>>,
    pub role: Role,
    pub is_referenced: bool,
    pub is_open: bool,
    /// Whether code stores to it, as start-up code may even where a section is read-only later, or it is weak. gcc folds
    /// even a weak constant.
    pub is_written: bool,
    /// Whether it is the table of a switch, which C has its own of. Its entries only linger in registers.
    pub is_jump_table: bool,
    /// Whether a function with a switch refers to it, which gives the labels in it their meaning.
    pub has_switched_labels: bool,
    /// Whether it is a copy that the linker discards with its section, since another member of the archive has one.
    pub is_discarded: bool,
    /// Whether it holds instructions, in a section that has data among them.
    is_code: bool,
    /// Whether it is used other than by taking its own address.
    is_accessed: bool,
}

impl<'a> Piece<'a> {
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn is_exported(&self) -> bool {
        self.symbols.first().is_some_and(|symbol| symbol.binding != Binding::Local)
    }

    /// The relocated fields that C has to fill in.
    pub fn fields(&self, binary: &'a Binary) -> &'a [Relocation] {
        if self.role == Role::Variable && !self.is_jump_table { binary.relocations_in(self.range.clone()) } else { &[] }
    }

    /// Its bytes, up to the last that is not zero.
    pub fn bytes(&self) -> &'a [u8] {
        let rest = self.section.bytes.get((self.range.start - self.section.address) as usize..).unwrap_or_default();
        let stored = &rest[..rest.len().min(self.size() as usize)];
        &stored[..stored.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
    }
}

/// Whether the linker merges the strings of a section, so that none has neighbours.
fn holds_strings(binary: &Binary, section: &Section) -> bool {
    let is_merged =
        section.name.starts_with(".rodata") && section.name.contains(".str1.") || section.name == "__cstring";
    // With `-fmerge-all-constants`, a variable may lie among the strings.
    let has_variable = || {
        let rest = &binary.symbols()[binary.symbols().partition_point(|symbol| symbol.address < section.address)..];
        rest.iter().take_while(|symbol| symbol.address < section.range().end).any(|it| it.binding != Binding::Local)
    };
    is_merged && !has_variable() || is_one_literal(binary, section)
}

/// Whether a section is the COMDAT of a narrow literal, as Microsoft's compilers make. It may have zeros inside.
fn is_one_literal(binary: &Binary, section: &Section) -> bool {
    binary.symbol_at(section.address).is_some_and(|symbol| symbol.name.starts_with("??_C@_0"))
}

/// Whether a Windows compiler made a symbol for a constant. Each object that needs one has its own copy.
pub fn is_pooled(binary: &Binary, symbol: &Symbol) -> bool {
    let prefixes = ["__real@", "__xmm@", "__ymm@", "__zmm@", ".refptr.", "??_C@"];
    binary.format() == Format::Windows && prefixes.iter().any(|prefix| symbol.name.starts_with(prefix))
}

/// The string around an address in a section of strings, and where it starts.
pub fn merged_string<'a>(binary: &'a Binary, address: u64) -> Option<(&'a [u8], u64)> {
    let section = binary.section_at(address).filter(|section| holds_strings(binary, section))?;
    if is_one_literal(binary, section) {
        return Some((section.bytes.strip_suffix(&[0]).unwrap_or(&section.bytes), section.address));
    }
    let before = section.bytes.get(..(address - section.address) as usize)?;
    let start = address - before.iter().rev().take_while(|&&byte| byte != 0).count() as u64;
    Some((binary.bytes_at(start).split(|&byte| byte == 0).next()?, start))
}

/// Whether the linker or the loader finds a section by its name.
pub fn is_found_by_name(binary: &Binary, section: &Section) -> bool {
    /// The starts of the names that compilers give to ordinary data.
    const ORDINARY: [&str; 14] = [
        ".data",
        ".bss",
        ".rodata",
        ".rdata",
        ".tdata",
        ".tbss",
        ".tls",
        ".ldata",
        ".lbss",
        ".lrodata",
        ".gnu.linkonce",
        ".llvm",
        ".tm_clone_table",
        "COMMON",
    ];
    let is_ordinary = ORDINARY.iter().any(|prefix| section.name.starts_with(prefix));
    let is_own = !is_ordinary && is_plain_data(section) && names::is_plain_section(&section.name);
    is_own && matches!(binary.format(), Format::Elf | Format::Windows)
}

/// Whether code may count on what lies next to what in a section.
fn has_layout(section: &Section) -> bool {
    section.kind != SectionKind::Linkage && !section.name.starts_with(".rodata.cst")
}

/// Whether an open piece may be used to reach its neighbours. Among merged constants, only parts of one entry have any.
pub fn reaches_neighbours(piece: &Piece) -> bool {
    piece.is_open && piece.role == Role::Variable && (has_layout(piece.section) || larger_entry(piece).is_some())
}

/// The merged constant of which a piece is only a part.
fn larger_entry(Piece { range, section, .. }: &Piece) -> Option<Range<u64>> {
    let size: u64 = section.name.strip_prefix(".rodata.cst")?.parse().ok()?;
    let start = range.start - (range.start - section.address).checked_rem(size)?;
    (range.end - range.start < size).then_some(start..start.saturating_add(size))
}

/// Whether all of a section is data that has a layout.
fn is_plain_data(section: &Section) -> bool {
    section.kind != SectionKind::Code && has_layout(section)
}

/// Whether an address that is counted from a section lies in one of its functions, or ends one.
fn is_in_function(binary: &Binary, section: &Section, address: u64) -> bool {
    let extents = &binary.extents()[..binary.extents().partition_point(|extent| extent.start <= address)];
    let is_in_extent = || {
        let last = extents.last().filter(|extent| extent.start >= section.address);
        last.is_some_and(|extent| !extent.is_size_known || address <= extent.start + extent.size)
    };
    section.kind == SectionKind::Code
        && binary.symbol_containing(address).map_or_else(is_in_extent, |symbol| symbol.kind == SymbolKind::Function)
}

/// Whether a field refers to the inside of a function, as those of a jump table do.
pub fn is_label(binary: &Binary, field: &Relocation) -> bool {
    let is_function =
        |symbol: &Symbol| symbol.kind == SymbolKind::Function && crate::binary::cold_parent(&symbol.name).is_none();
    let starts_function = |address| binary.symbol_at(address).is_some_and(is_function);
    let target = if field.kind == RelocationKind::Absolute { field.target } else { field.anchor };
    let is_code = |section: &Section| {
        is_in_function(binary, section, target)
            || (section.kind == SectionKind::Code
                && (field.kind != RelocationKind::Absolute || may_be_function(binary, target))
                && binary.symbol_at(target).is_none())
    };
    binary.section_at(field.anchor).is_some_and(is_code)
        && !(starts_function(field.target) && field.kind == RelocationKind::Absolute)
}

/// An address that a function names, and what it does there.
pub struct Reference {
    pub address: u64,
    pub accesses: Vec<Access>,
    /// Whether the function has a switch.
    pub has_switch: bool,
    /// Whether it has to keep its neighbours, whatever the accesses are.
    pub is_placed: bool,
    pub is_written: bool,
}

/// The data of an object, by address.
pub struct Pieces<'a>(pub Vec<Piece<'a>>);

impl<'a> Pieces<'a> {
    /// A symbol that `loses` to another definition still marks out a piece, but does not name it.
    pub fn new<'r>(
        binary: &'a Binary<'a>,
        references: impl Iterator<Item = &'r Reference> + Clone,
        loses: impl Fn(&Symbol) -> bool,
    ) -> Self {
        let sections = || binary.sections().iter().filter(|section| !holds_strings(binary, section));
        let pointers = sections()
            .filter(|section| is_plain_data(section))
            .flat_map(|section| binary.relocations_in(section.range()));
        let pointers = pointers
            .filter(|field| field.kind == RelocationKind::Absolute && !is_label(binary, field))
            .map(|field| Table::default().referent(binary, field));
        let named: BTreeSet<u64> = references.clone().map(|reference| reference.address).chain(pointers).collect();
        let mut pieces = Pieces(sections().flat_map(|section| cut(binary, section, &named)).collect());
        for piece in &mut pieces.0 {
            piece.is_discarded = piece.symbols.iter().any(|it| it.definition == Definition::Shared && loses(it));
            piece.symbols.retain(|symbol| !loses(symbol));
        }
        for Reference { address, accesses, has_switch, is_placed, is_written } in references {
            let Some((index, start)) = pieces.locate(binary, *address) else { continue };
            let piece = &mut pieces.0[index];
            piece.is_referenced = true;
            piece.is_written |= is_written;
            (piece.is_open, piece.is_accessed) = (piece.is_open | is_placed, piece.is_accessed | is_placed);
            let fields = binary.relocations_in(piece.range.clone());
            piece.has_switched_labels |= *has_switch;
            // The address of a label means what it did, as an offset from its function. A distance to one cannot.
            let is_distance = |field: &Relocation| field.kind != RelocationKind::Absolute && is_label(binary, field);
            if *has_switch && !fields.is_empty() && fields.iter().all(is_distance) {
                piece.is_jump_table = true;
                continue;
            }
            for access in accesses {
                let is_inside = start.saturating_add(access.offset) >= 0
                    && start.saturating_add(access.end()) <= piece.size() as i64;
                piece.is_open |= !is_inside || access.is_indexed || access.width == Width::W1;
                piece.is_accessed |= !is_inside || access.is_indexed || access.width != Width::W1;
            }
        }
        let is_root = |piece: &Piece| {
            let has_labels = || binary.relocations_in(piece.range.clone()).iter().any(|field| is_label(binary, field));
            piece.is_referenced
                || piece.is_exported() && piece.section.kind != SectionKind::Linkage
                || is_plain_data(piece.section) && !has_labels()
        };
        let mut pending: Vec<_> = (0..pieces.0.len()).filter(|&index| is_root(&pieces.0[index])).collect();
        let mut opened = FxHashSet::default();
        while let Some(index) = pending.pop() {
            let piece = &mut pieces.0[index];
            if std::mem::replace(&mut piece.role, Role::Variable) == Role::Variable {
                continue;
            }
            let (range, entry) = (piece.range.clone(), larger_entry(piece).filter(|_| piece.is_open));
            if piece.section.kind == SectionKind::Code && opened.insert(piece.section.address) {
                pending.extend(pieces.among_code(binary, index));
            }
            let first_from = |address| pieces.0.partition_point(|piece| piece.range.start < address);
            pending.extend(entry.into_iter().flat_map(|entry| first_from(entry.start)..first_from(entry.end)));
            let table = Table::new(binary, range.clone());
            for field in binary.relocations_in(range.clone()) {
                let is_function = |symbol: &Symbol| symbol.kind == SymbolKind::Function;
                if is_label(binary, field) || binary.symbol_at(field.target).is_some_and(is_function) {
                    continue;
                }
                let targets = table.candidates(binary, field).filter_map(|address| pieces.locate(binary, address));
                let targets: SmallVec<[_; 2]> = targets.map(|(target, _)| target).collect();
                for &target in &targets {
                    let piece = &mut pieces.0[target];
                    (piece.is_referenced, piece.is_open) = (true, true);
                    // No literal may replace either, so that both readings hold.
                    piece.is_accessed |= targets.first() != targets.last();
                    pending.push(target);
                }
            }
        }
        let constants = pieces.0.iter().filter(|piece| !piece.symbols.is_empty() && !piece.section.is_writable());
        let constants: FxHashSet<_> = constants.map(Piece::bytes).collect();
        (0..pieces.0.len()).for_each(|index| pieces.settle_role(binary, index, &constants));
        pieces
    }

    /// The data in the section of code that holds a piece, any of which a pointer to that may reach. What only a table
    /// leads to is not told from it, unless that has the relocations of code.
    fn among_code(&self, binary: &Binary, index: usize) -> Vec<usize> {
        let section = self.0[index].section.range();
        let first = self.0.partition_point(|piece| piece.range.start < section.start);
        let is_data = |piece: &Piece| {
            let fields = binary.relocations_in(piece.range.clone());
            !piece.is_code
                && fields.iter().all(|field| field.kind == RelocationKind::Absolute && !is_label(binary, field))
        };
        let pieces = self.0.iter().enumerate().skip(first).take_while(|(_, piece)| piece.range.start < section.end);
        pieces.filter(|(_, piece)| is_data(piece)).map(|(index, _)| index).collect()
    }

    /// A compiler may merge a literal with an equal one of the named `constants`, which would give both one address.
    fn settle_role(&mut self, binary: &Binary, index: usize, constants: &FxHashSet<&[u8]>) {
        let (piece, before) = (&self.0[index], self.0[..index].last());
        let (text, start) = (piece.bytes(), piece.range.start);
        if !piece.symbols.is_empty()
            || !binary.relocations_in(piece.range.clone()).is_empty()
            || is_found_by_name(binary, piece.section)
        {
            return;
        }
        let padding = piece.size() - text.len() as u64;
        // The zeros after the terminator have to be fewer than the alignment of what follows.
        let alignment = piece.section.align.min(1 << (piece.range.end - piece.section.address).trailing_zeros().min(5));
        let is_text = binary.string_at(start).is_some_and(|string| string.len() == text.len())
            && (padding == 1 || (2..=alignment).contains(&padding) && text.len() >= MIN_PADDED_TEXT);
        let may_be_end =
            before.is_some_and(|before| before.range.end == start && before.role == Role::Variable && before.is_open);
        if !piece.is_referenced && text.is_empty() {
            self.0[index].role = Role::Padding;
        } else if piece.is_referenced && is_text && !piece.is_accessed && !may_be_end && !constants.contains(text) {
            self.0[index].role = Role::Literal;
        }
    }

    /// The piece that an address belongs to, and how far into it. The end of a section belongs to its last piece.
    pub fn locate(&self, binary: &Binary, address: u64) -> Option<(usize, i64)> {
        let index = self.0.partition_point(|piece| piece.range.start <= address).checked_sub(1)?;
        let range = &self.0[index].range;
        let is_own = address < range.end || address == range.end && binary.section_at(address).is_none();
        is_own.then_some((index, (address - range.start) as i64))
    }
}

/// The runs of instructions in a section of code, if it has data too.
fn instructions(binary: &Binary, section: &Section, named: &BTreeSet<u64>) -> Vec<Range<u64>> {
    let symbols = &binary.symbols()[binary.symbols().partition_point(|symbol| symbol.address < section.address)..];
    let starts = symbols.iter().map(|symbol| symbol.address).take_while(|&address| address < section.range().end);
    let is_data = |&address: &u64| binary.symbol_at(address).is_none_or(|symbol| symbol.kind != SymbolKind::Function);
    let data: BTreeSet<_> = named.range(section.range()).copied().chain(starts).filter(is_data).collect();
    if data.is_empty() {
        Vec::new()
    } else {
        instruction_runs(binary, section.range(), |address| data.contains(&address))
    }
}

fn cut<'a>(binary: &'a Binary<'a>, section: &'a Section<'a>, named: &BTreeSet<u64>) -> Vec<Piece<'a>> {
    let Range { start, end } = section.range();
    let all = &binary.symbols()[binary.symbols().partition_point(|symbol| symbol.address < start)..];
    let ends_here = binary.section_at(end).is_none();
    let symbols =
        all.iter().take_while(|symbol| symbol.address < end || ends_here && symbol.address == end && !symbol.imported);
    let mut cuts: BTreeSet<_> = symbols
        .clone()
        .flat_map(|symbol| [symbol.address, symbol.address.saturating_add(symbol.size).min(end)])
        .collect();
    let is_in_field = |address: u64| {
        binary
            .relocations_in(address.saturating_sub(7)..address)
            .iter()
            .any(|field| field.address + u64::from(field.size) > address)
    };
    let is_unnamed = |address: &u64| {
        let before = &all[..all.partition_point(|symbol| symbol.address <= *address)];
        let owner = before.last().and_then(|last| binary.symbol_at(last.address));
        let owner = owner.filter(|owner| owner.kind != SymbolKind::Function);
        owner.is_none_or(|owner| {
            owner.size > 0 && address - owner.address >= owner.size
                || owner.size == 0 && owner.binding == Binding::Local
        })
    };
    cuts.extend(named.range(start..end).copied().filter(is_unnamed).filter(|&address| !is_in_field(address)));
    let fields =
        binary.relocations_in(section.range()).iter().filter(|field| is_plain_data(section) && is_label(binary, field));
    let fields: Vec<_> = fields.filter(|field| binary.symbol_containing(field.address).is_none()).collect();
    for table in fields.chunk_by(|a, b| a.address + u64::from(a.size) == b.address) {
        let last = table[table.len() - 1];
        cuts.extend([table[0].address, (last.address + u64::from(last.size)).min(end)]);
    }
    let instructions =
        if section.kind == SectionKind::Code { instructions(binary, section, named) } else { Vec::new() };
    let is_code = |at: u64| {
        instructions.get(instructions.partition_point(|run| run.end <= at)).is_some_and(|run| run.start <= at)
    };
    cuts.retain(|&cut| !is_code(cut));
    cuts.extend(instructions.iter().flat_map(|run| [run.start, run.end]));
    cuts.extend([start, end]);
    let has_end_marker = symbols.clone().any(|symbol| symbol.address == end && symbol.binding != Binding::Local);
    let piece = |(&start, &end): (&u64, &u64)| {
        let is_variable = |symbol: &&Symbol| symbol.kind != SymbolKind::Function && !is_pooled(binary, symbol);
        let mut symbols: Vec<_> = binary.symbols_at(start).iter().filter(is_variable).collect();
        symbols.sort_by_key(|symbol| symbol.binding);
        // Other objects may take an exported symbol to reach further than this piece.
        let is_open = symbols.iter().any(|symbol| symbol.binding != Binding::Local && symbol.size != end - start);
        Piece {
            range: start..end,
            section,
            symbols,
            role: Role::Padding,
            is_referenced: false,
            is_open,
            is_written: binary.is_replaceable(start),
            is_jump_table: false,
            has_switched_labels: false,
            is_discarded: false,
            is_code: is_code(start),
            is_accessed: false,
        }
    };
    cuts.iter().zip(cuts.iter().skip(1)).chain(has_end_marker.then_some((&end, &end))).map(piece).collect()
}
