//! What a file of any format is made of: sections, symbols and relocations.

use std::borrow::Cow;
use std::ops::Range;

/// What a section is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionKind {
    /// Instructions.
    Code,
    /// Data that does not change once the file is linked.
    Constant,
    /// Data that the program may write.
    Data,
    /// The first values of thread-local variables.
    ThreadLocal,
    /// Tables for the linker and the unwinder, such as the GOT. They are constant too.
    Linkage,
}

/// A run of bytes in memory.
#[derive(Clone, Debug)]
pub struct Section<'data> {
    /// Its name in the file.
    pub name: Cow<'data, str>,
    /// Where it starts.
    pub address: u64,
    /// Its size in memory.
    pub size: u64,
    /// The alignment that it asks for, a power of two.
    pub align: u64,
    /// What it is for.
    pub kind: SectionKind,
    /// Its contents, with relocations applied. Zeros follow, up to `size`.
    pub bytes: Cow<'data, [u8]>,
}

impl Section<'_> {
    /// The address and the value of each aligned word of eight bytes.
    pub(crate) fn words(&self) -> impl Iterator<Item = (u64, u64)> {
        let skipped = self.address.wrapping_neg() % 8;
        let words = self.bytes.get(skipped as usize..).unwrap_or_default().as_chunks().0.iter().zip(0..);
        words.map(move |(&word, at)| (self.address + skipped + 8 * at, u64::from_le_bytes(word)))
    }

    /// The addresses that it covers.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    /// Whether the program may change it.
    pub fn is_writable(&self) -> bool {
        matches!(self.kind, SectionKind::Data | SectionKind::ThreadLocal)
    }

    /// Whether it holds the program's own data, as opposed to code or the tables that a linker makes.
    pub fn holds_variables(&self) -> bool {
        const TABLES: [&str; 11] = [
            ".interp",
            ".dynamic",
            ".dynsym",
            ".dynstr",
            ".hash",
            ".gnu.hash",
            ".gnu.version",
            ".rel",
            ".init_array",
            ".fini_array",
            ".preinit_array",
        ];
        !matches!(self.kind, SectionKind::Code | SectionKind::Linkage)
            && !TABLES.iter().any(|it| self.name.starts_with(it))
    }

    /// Whether it lists functions that run at start-up. Microsoft's lists of those that run at exit count too.
    pub(crate) fn lists_constructors(&self) -> bool {
        let lists = [".preinit_array", ".init_array", ".ctors", ".CRT", "__mod_init_func", "__init_offsets"];
        lists.iter().any(|list| self.name.starts_with(list))
    }

    /// Whether it lists functions that run at exit.
    pub(crate) fn lists_destructors(&self) -> bool {
        [".fini_array", ".dtors", "__mod_term_func"].iter().any(|list| self.name.starts_with(list))
    }

    /// Whether it is protected only after start-up. Until then a copy relocation or the file's own code may write it.
    pub fn is_relro(&self) -> bool {
        self.name.starts_with(".data.rel.ro")
    }
}

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A function.
    Function,
    /// A variable or a constant, or an import of which nothing more is known.
    Data,
    /// A variable of which each thread has its own.
    ThreadLocal,
}

/// Who can see a symbol, from the most visible to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// Every file.
    Global,
    /// Every file, and another definition takes precedence. A weak import may be null.
    Weak,
    /// The objects that are linked into the same executable or library.
    Hidden,
    /// This file alone.
    Local,
}

/// A name for an address.
#[derive(Clone, Debug)]
pub struct Symbol<'data> {
    /// The name as the linker has it, less Mach-O's leading underscore. It is untrusted text.
    pub name: Cow<'data, str>,
    /// The address that it stands for.
    pub address: u64,
    /// Its size, or 0 when the file does not say.
    pub size: u64,
    /// What it names.
    pub kind: SymbolKind,
    /// Who can see it.
    pub binding: Binding,
    /// Whether it is defined elsewhere. Its address is then made up, and lies in no section.
    pub imported: bool,
    /// What the linker has bound it to: its version in an ELF file, or the DLL that it comes from. It is untrusted text.
    pub origin: Option<Cow<'data, str>>,
    /// How the file defines it.
    pub definition: Definition,
    /// How far the linker lets it be seen, which a weak binding leaves open.
    pub visibility: Visibility,
    /// Whether it is a Mach-O symbol whose name has lost its leading underscore.
    pub had_underscore: bool,
}

impl<'data> Symbol<'data> {
    /// A plain definition.
    pub fn new(name: Cow<'data, str>, address: u64, size: u64, kind: SymbolKind, binding: Binding) -> Self {
        let (imported, origin, definition, visibility, had_underscore) = Default::default();
        Symbol { name, address, size, kind, binding, imported, origin, definition, visibility, had_underscore }
    }

    /// Whether it is only a compiler's label for a string literal.
    pub(crate) fn is_literal(&self) -> bool {
        ["??_C@", "L_.str", "l_.str", "."].iter().any(|prefix| self.name.starts_with(prefix))
    }

    /// Its name without the version that an ELF object may give it after `@`.
    pub fn plain_name(&self) -> &str {
        self.name.split('@').next().filter(|_| !self.name.starts_with('?')).unwrap_or(&self.name)
    }
}

/// The visibility of a symbol outside the executable or library that it is linked into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    /// It is seen there, and a definition there may take its place.
    #[default]
    Default,
    /// It is seen there, and is not replaced.
    Protected,
    /// It is not seen there.
    Hidden,
}

/// How a file defines a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Definition {
    /// By its contents, or not at all.
    #[default]
    Plain,
    /// As one of several copies that do the same, of which the linker keeps one: COMDAT, or GNU's unique symbols.
    Shared,
    /// As this number. In an object it counts as an import.
    Absolute(u64),
    /// As the function that the code at this address chooses, which is GNU's `ifunc`. In an object it counts as an import.
    Indirect {
        /// The address of that code.
        resolver: u64,
    },
    /// Not at all. The name is worked out from what else the file holds, as that of `main` is from the start-up code.
    Derived,
}

/// How a relocated field encodes its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// The field holds the target.
    Absolute,
    /// The field holds the target less this address: its own, the image base, or another label.
    RelativeTo(u64),
    /// The field holds the target less [`Binary::thread_pointer`](super::Binary::thread_pointer).
    ThreadOffset,
}

/// A field in a section that refers to an address.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    /// Where the field is.
    pub address: u64,
    /// Its size in bytes.
    pub size: u8,
    /// How it encodes the target.
    pub kind: RelocationKind,
    /// The address referred to, addend included.
    pub target: u64,
    /// The address of the symbol or section that the target was given from. The target may lie
    /// outside of that, as `table - 8` does.
    pub anchor: u64,
}

impl Relocation {
    /// The anchor of a target that is a plain number. In an object, offsets from the GOT are linked as offsets from 0.
    pub const NO_ANCHOR: u64 = u64::MAX;

    /// The address that it gives if it ends an instruction, where a relative field counts from its own end.
    pub(crate) fn target_in_code(&self) -> u64 {
        self.target.wrapping_add(if self.kind == RelocationKind::RelativeTo(self.address) { 4 } else { 0 })
    }

    /// Whether the field holds a whole address.
    pub fn is_pointer(&self) -> bool {
        (self.size, self.kind) == (8, RelocationKind::Absolute)
    }
}
