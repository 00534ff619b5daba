//! Binary files, in one model for ELF, COFF, PE, Mach-O and raw code.
//!
//! A [`Binary`] is a file as it would lie in memory, linked and ready to run. Everything that code
//! can name has an address: the sections of an object are laid out one after another, imports and
//! thread-local variables get addresses past the last section, and relocations are applied. They are
//! also kept, since they are what tells a pointer from a number.

mod debug_link;
mod declared;
mod dwarf;
mod dynamic;
mod elf;
mod entities;
mod error;
mod exceptions;
mod functions;
mod go;
mod link;
mod load;
mod loader;
mod macho;
mod mangled;
mod names;
mod pe;
mod rtti;
mod sections;
mod segments;
mod short_names;
mod symbols;
mod threads;
mod variables;

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

pub use debug_link::{DebugSearch, SYSTEM_DEBUG_FOLDER, find_debug_file};
pub(crate) use dwarf::{Description, FrameBase, Global, Home, Location};
pub(crate) use dynamic::{Dynamic, Export};
pub use entities::{
    Binding, Definition, Relocation, RelocationKind, Section, SectionKind, Symbol, SymbolKind, Visibility,
};
pub use error::Error;
pub(crate) use exceptions::{Action, CallSite, Exceptions, Handlers};
pub(crate) use functions::Extent;
pub use load::thin_members;
pub(crate) use mangled::parameter_hints;
pub use names::demangle;
pub(crate) use names::{cold_parent, parse_address};
pub(crate) use short_names::short_name;
pub use threads::ThreadBlock;

use crate::prototypes::Platform;
use crate::types::DataModel;

/// The [`Symbol::origin`] of what an object imports through an `__imp_` pointer.
const ANY_DLL: &str = "*.dll";

/// The container that the code came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An ELF object, executable or shared library.
    Elf,
    /// A COFF object, or a PE executable or DLL.
    Windows,
    /// A Mach-O object, executable or library.
    MachO,
    /// Bare instructions.
    Raw,
}

impl Format {
    /// The sizes of C's types on its platform.
    pub fn data_model(self) -> DataModel {
        if self == Format::Windows { DataModel::Llp64 } else { DataModel::Lp64 }
    }
}

/// One object, executable or library, linked and laid out in memory.
pub struct Binary<'data> {
    member: Option<String>,
    format: Format,
    is_object: bool,
    has_fixed_addresses: bool,
    is_linux: bool,
    sections: Vec<Section<'data>>,
    symbols: Vec<Symbol<'data>>,
    relocations: Vec<Relocation>,
    extents: Vec<Extent>,
    thread_pointer: u64,
    segment_base: u64,
    thread_block: Option<ThreadBlock>,
    descriptors: FxHashMap<u64, u64>,
    debug_info: Option<dwarf::Source<'data>>,
    dynamic: Option<Dynamic<'data>>,
    /// Whether the calls to `__tls_get_addr` are handed the variables themselves.
    has_direct_thread_access: bool,
    /// The starts of the merged sections whose relocations all name an entry.
    exact_anchors: FxHashSet<u64>,
    /// By address. They do not overlap, and no symbol starts inside one.
    user_variables: BTreeMap<u64, Global>,
    /// The names that the user gives to variables, without types.
    renamed: BTreeMap<u64, std::sync::Arc<str>>,
    /// The addresses in the export table of a PE file, in order.
    dll_exports: Vec<u64>,
}

impl<'data> Binary<'data> {
    /// Reads a file. An archive gives one binary for each object in it, and any other file gives one.
    pub fn parse(data: &'data [u8]) -> Result<Vec<Self>, Error> {
        load::file(data)
    }

    /// Reads the members of a thin archive, each with its name. [`thin_members`] says which files they are.
    pub fn parse_members(members: impl IntoIterator<Item = (String, &'data [u8])>) -> Result<Vec<Self>, Error> {
        load::members(members.into_iter().map(Ok))
    }

    /// Reads an executable or a library, with the DWARF and the symbols of its separate debug file.
    pub fn parse_with_debug(data: &'data [u8], debug: &'data [u8]) -> Result<Self, Error> {
        load::with_debug(data, debug)
    }

    /// Takes bare instructions that lie at `base`, with a function at their start.
    pub fn raw(code: &'data [u8], base: u64) -> Result<Self, Error> {
        load::raw(code, base)
    }

    /// The name that it has in its archive, if it came from one.
    pub fn member(&self) -> Option<&str> {
        self.member.as_deref()
    }

    /// The container that it came in.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether it is a relocatable object, as opposed to the output of a linker.
    pub fn is_object(&self) -> bool {
        self.is_object
    }

    /// Whether its code may hold addresses that no relocation marks, as an executable that is not PIE does.
    pub fn has_fixed_addresses(&self) -> bool {
        self.has_fixed_addresses
    }

    /// If its addresses are fixed, those from its first page to the word after its last variable.
    pub(crate) fn fixed_span(&self) -> Option<Range<u64>> {
        let first = self.sections.first().filter(|_| self.has_fixed_addresses)?;
        let last = self.sections.iter().rfind(|section| section.kind != SectionKind::ThreadLocal)?;
        Some(first.address & !(loader::PAGE - 1)..last.range().end.next_multiple_of(8) + 1)
    }

    /// For a linked ELF file, what the dynamic loader reads.
    pub(crate) fn dynamic(&self) -> Option<&Dynamic<'data>> {
        self.dynamic.as_ref()
    }

    /// Whether other files can refer to a symbol that is not local, in any file but a linked ELF one.
    pub(crate) fn offers(&self, symbol: &Symbol) -> bool {
        let is_listed = || self.format != Format::Windows || self.dll_exports.binary_search(&symbol.address).is_ok();
        self.is_object || symbol.binding != Binding::Hidden && is_listed()
    }

    /// Whether a copy relocation puts a library's variable at an address.
    pub fn is_copied(&self, address: u64) -> bool {
        self.dynamic().is_some_and(|dynamic| dynamic.copy_containing(address).is_some())
    }

    /// Adds names for addresses that have none.
    pub(crate) fn derive_symbols(&mut self, mut derived: Vec<Symbol<'data>>) {
        derived.retain(|symbol| self.symbol_at(symbol.address).is_none());
        if !derived.is_empty() {
            self.symbols.extend(derived.into_iter().map(|symbol| Symbol { definition: Definition::Derived, ..symbol }));
            self.symbols.sort_by_key(|symbol| symbol.address);
        }
    }

    /// The sections that are in memory at run time, by address. They do not overlap.
    pub fn sections(&self) -> &[Section<'data>] {
        &self.sections
    }

    /// The symbols, by address. Of several names for one address, the best comes first.
    pub fn symbols(&self) -> &[Symbol<'data>] {
        &self.symbols
    }

    /// Whether its system calls are Linux's: it is bare code, or an ELF file that names no other system.
    pub fn is_linux(&self) -> bool {
        self.is_linux
    }

    /// The system whose C library it is taken to use.
    pub fn platform(&self) -> Platform {
        if self.is_linux { Platform::Linux } else { self.format.data_model().into() }
    }

    /// The address that `fs` points to. An ELF file's thread-local sections lie just below it.
    pub fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    /// The address that `gs` points to.
    pub fn segment_base(&self) -> u64 {
        self.segment_base
    }

    /// For a Windows file, where its thread-local variables are.
    pub fn thread_block(&self) -> Option<ThreadBlock> {
        self.thread_block
    }

    /// The thread-local variable that code finds by calling through the descriptor at an address.
    pub fn thread_variable(&self, descriptor: u64) -> Option<u64> {
        self.descriptors.get(&descriptor).copied()
    }

    /// Whether this is the made-up import that such a call goes to.
    pub fn is_thread_resolver(&self, function: u64) -> bool {
        self.symbol_at(function).is_some_and(|symbol| symbol.imported && symbol.name == threads::RESOLVER)
    }

    pub(crate) fn has_thread_descriptors(&self) -> bool {
        !self.descriptors.is_empty()
    }

    /// The section that holds an address.
    pub fn section_at(&self, address: u64) -> Option<&Section<'data>> {
        let after = self.sections.partition_point(|section| section.address <= address);
        self.sections[..after].last().filter(|section| address - section.address < section.size)
    }

    /// The stored bytes from an address to the end of its section.
    pub fn bytes_at(&self, address: u64) -> &[u8] {
        let rest = |section: &'_ Section| (address - section.address) as usize..;
        self.section_at(address).and_then(|section| section.bytes.get(rest(section))).unwrap_or_default()
    }

    /// The little-endian value of `size` bytes (16 at most), if the program cannot change them.
    pub fn constant_at(&self, address: u64, size: usize) -> Option<u128> {
        let section =
            self.section_at(address).filter(|section| !section.is_writable() && !self.is_replaceable(address))?;
        let bytes = section.bytes.get((address - section.address) as usize..)?.get(..size)?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte)))
    }

    /// The section that holds an address, if nothing at all changes what lies there. [`Binary::constant_at`] also reads
    /// what is only protected after start-up, since tables of code addresses lie there.
    pub fn settled_section_at(&self, address: u64) -> Option<&Section<'data>> {
        self.section_at(address).filter(|it| !it.is_writable() && !it.is_relro() && !self.is_replaceable(address))
    }

    /// Whether another object's definition may take the place of what lies at an address.
    pub(crate) fn is_replaceable(&self, address: u64) -> bool {
        let is_weak = |it: &Symbol| {
            it.binding == Binding::Weak && it.definition != Definition::Shared && it.kind != SymbolKind::Function
        };
        self.is_object
            && self.symbol_containing(address).is_some_and(|it| self.symbols_at(it.address).iter().any(is_weak))
    }

    /// The bytes of the constant, printable and terminated text at an address whose characters have `unit` bytes each,
    /// without its terminator.
    pub fn wide_string_at(&self, address: u64, unit: usize) -> Option<&[u8]> {
        self.settled_section_at(address).filter(|section| section.kind == SectionKind::Constant && unit > 0)?;
        let bytes = self.bytes_at(address);
        let mut codes =
            bytes.chunks_exact(unit).map(|it| it.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte)));
        let length = codes.clone().position(|code| !char::from_u32(code).is_some_and(is_printable))?;
        let is_plain = self.relocations_in(address..address + ((length + 1) * unit) as u64).is_empty();
        (codes.nth(length) == Some(0) && is_plain).then(|| &bytes[..length * unit])
    }

    /// The constant, printable and terminated text at an address, without its terminator.
    pub fn string_at(&self, address: u64) -> Option<&str> {
        self.settled_section_at(address).filter(|section| section.kind == SectionKind::Constant)?;
        let text = std::ffi::CStr::from_bytes_until_nul(self.bytes_at(address)).ok()?.to_str().ok()?;
        let printable = text.chars().all(is_printable);
        (printable && self.relocations_in(address..address + text.len() as u64 + 1).is_empty()).then_some(text)
    }

    /// The best symbol for exactly this address.
    pub fn symbol_at(&self, address: u64) -> Option<&Symbol<'data>> {
        self.symbols_at(address).first()
    }

    /// Every symbol for exactly this address, the best first.
    pub fn symbols_at(&self, address: u64) -> &[Symbol<'data>] {
        let rest = &self.symbols[self.symbols.partition_point(|symbol| symbol.address < address)..];
        &rest[..rest.iter().take_while(|symbol| symbol.address == address).count()]
    }

    /// The symbol that starts at an address, or else the nearest one below if it reaches that far.
    pub fn symbol_containing(&self, address: u64) -> Option<&Symbol<'data>> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let start = self.symbols[..after].last()?.address;
        self.symbols_at(start).iter().find(|symbol| address - start < symbol.size.max(1))
    }

    /// The relocations of the fields that start in a range, by address.
    pub fn relocations_in(&self, range: Range<u64>) -> &[Relocation] {
        let rest = &self.relocations[self.relocations.partition_point(|field| field.address < range.start)..];
        &rest[..rest.iter().take_while(|field| field.address < range.end).count()]
    }

    /// The section that an anchor stands for as a whole, so that the target says which part is meant. In a merged section
    /// it stands for one entry, even if that is the first and the target lies in the next.
    pub(crate) fn section_named_by(&self, anchor: u64) -> Option<&Section<'data>> {
        self.section_at(anchor).filter(|section| section.address == anchor && !self.exact_anchors.contains(&anchor))
    }

    /// Whether a range may hold a pointer, so that a copy of its bytes would go stale. Without PIE one may look like text.
    pub(crate) fn may_hold_pointer(&self, range: Range<u64>) -> bool {
        let is_address = |at| self.constant_at(at, 8).is_some_and(|word| self.section_at(word as u64).is_some());
        self.has_fixed_addresses && (range.start.next_multiple_of(8)..range.end).step_by(8).any(is_address)
            || !self.relocations_in(range).is_empty()
    }

    /// The relocation of a pointer-sized field that never changes, such as a slot of the GOT.
    pub fn fixed_pointer_at(&self, address: u64) -> Option<&Relocation> {
        self.settled_section_at(address)?;
        self.relocations_in(address..address + 1).first().filter(|field| field.size == 8)
    }

    /// Whether this is `__tls_get_addr`. Linking here hands it the variable itself, which it gives back.
    pub fn is_identity(&self, function: u64) -> bool {
        self.has_direct_thread_access
            && self.symbol_at(function).is_some_and(|symbol| symbol.imported && symbol.name == "__tls_get_addr")
    }

    /// The stretches of code that symbols, unwind tables and entry points mark, by address.
    pub(crate) fn extents(&self) -> &[Extent] {
        &self.extents
    }
}

fn is_printable(c: char) -> bool {
    !c.is_control() || "\t\n\r\x07\x08\x0b\x0c\x1b".contains(c)
}

/// A word without the top 16 bits, which no address of a program has, and in which NaN boxing keeps a tag.
pub(crate) fn untagged(word: u64) -> u64 {
    word << 16 >> 16
}
