//! What a linked ELF file asks of the dynamic loader and offers to it, all of which a replacement has to keep.

use std::borrow::Cow;
use std::ops::Range;

use object::elf;
use object::read::elf::{ProgramHeader, Rela, Sym};
use rustc_hash::{FxHashMap, FxHashSet};

use super::loader::Loader;
use super::segments::{ENDIAN, Segments};
use super::{Binding, Definition, Error, SectionKind, Symbol, SymbolKind, Visibility};

type Entry = elf::Sym64<object::Endianness>;

/// `DF_SYMBOLIC` in `DT_FLAGS`, and `DF_1_PIE` in `DT_FLAGS_1`.
const SYMBOLIC: u64 = 2;
const PIE: u64 = 1 << 27;
/// The flags in `DT_FLAGS_1` that change how a library is loaded, with the keyword that `ld -z` takes for each.
const LOADING_FLAGS: [(u64, &str); 5] =
    [(0x1, "now"), (0x8, "nodelete"), (0x20, "initfirst"), (0x40, "nodlopen"), (0x400, "interpose")];
/// The bit of a symbol's version that is set unless that is its default.
const HIDDEN_VERSION: u16 = 0x8000;

/// The symbols that the linker and the compiler's start-up files define.
const SUPPLIED: [&str; 14] = [
    "_start",
    "_init",
    "_fini",
    "_end",
    "_edata",
    "__bss_start",
    "__data_start",
    "data_start",
    "_IO_stdin_used",
    "__libc_csu_init",
    "__libc_csu_fini",
    "_dl_relocate_static_pie",
    "__dso_handle",
    "__TMC_END__",
];

/// An entry of the dynamic symbol table. Its [`Symbol::origin`] is its version.
#[derive(Clone, Debug)]
pub(crate) struct Export<'data> {
    pub symbol: Symbol<'data>,
    /// Whether it is what a new link would choose of the versions of its name.
    pub is_default: bool,
    /// Whether one of the file's own relocations names it.
    pub is_named: bool,
}

/// The headers and the dynamic segment of an executable or a library.
#[derive(Default)]
pub(crate) struct Dynamic<'data> {
    /// Where an executable starts.
    pub entry: Option<u64>,
    pub soname: Option<Cow<'data, str>>,
    pub needed: Vec<Cow<'data, str>>,
    pub run_path: Option<Cow<'data, str>>,
    /// Whether that is a `DT_RPATH`, which outranks `LD_LIBRARY_PATH` and also serves the libraries that it needs.
    pub has_old_run_path: bool,
    /// Whether its own definitions outrank those of other files.
    pub is_symbolic: bool,
    /// Whether a relocation names a function that it defines, so that another file's may take its place.
    pub has_replaceable_functions: bool,
    /// The addresses of the fields that are relocated by a symbol, in order.
    pub named_fields: Vec<u64>,
    /// Whether it asks for its relocated constants to be protected.
    pub has_relro: bool,
    /// How it asks to be loaded, as keywords of `ld -z`.
    pub loading_flags: Vec<&'static str>,
    pub has_executable_stack: bool,
    /// The versions that it defines.
    pub versions: Vec<Cow<'data, str>>,
    /// By address.
    pub exports: Vec<Export<'data>>,
    /// The version that it needs of each import that has one, copied variables included.
    pub import_versions: Vec<(Cow<'data, str>, Cow<'data, str>)>,
    /// Every name of the variables that copy relocations move here from a library, by address.
    pub copies: Vec<Symbol<'data>>,
    /// The made-up import and the resolver of each of its own indirect functions that it uses.
    pub indirect: Vec<(u64, u64)>,
    /// The functions of `DT_INIT` and `DT_FINI`.
    pub init: Option<u64>,
    pub fini: Option<u64>,
    pub preinit_array: Range<u64>,
    pub init_array: Range<u64>,
    pub fini_array: Range<u64>,
    /// The first field that the dynamic loader fills in some way that is not modelled.
    pub unmodelled_field: Option<u64>,
}

impl<'data> Dynamic<'data> {
    pub(super) fn read(
        loader: &Loader<'data>,
        segments: &Segments<'data>,
        entry: u64,
        is_fixed: bool,
    ) -> Result<Self, Error> {
        let (symbols, names) = segments.symbols()?;
        let text = |offset: u64| Some(String::from_utf8_lossy(names.get(offset.try_into().ok()?).ok()?));
        let has_flag = |tag, flag| segments.value(tag).is_some_and(|flags| flags & flag != 0);
        let list = |start, size| {
            let start = segments.value(start).unwrap_or(0);
            start..start.saturating_add(segments.value(size).unwrap_or(0))
        };
        let soname = segments.value(elf::DT_SONAME).and_then(text);
        let has_interpreter = segments.of_type(elf::PT_INTERP).next().is_some();
        let is_executable = is_fixed || has_flag(elf::DT_FLAGS_1, PIE) || has_interpreter && soname.is_none();
        let versions = versions(segments);
        let own_versions = versions.iter().filter(|version| version.is_defined && version.index > 1);
        let mut found = Dynamic {
            entry: is_executable.then_some(entry),
            soname,
            needed: segments.values(elf::DT_NEEDED).filter_map(text).collect(),
            run_path: segments.value(elf::DT_RUNPATH).or(segments.value(elf::DT_RPATH)).and_then(text),
            has_old_run_path: segments.value(elf::DT_RUNPATH).is_none() && segments.value(elf::DT_RPATH).is_some(),
            loading_flags: LOADING_FLAGS.iter().filter(|it| has_flag(elf::DT_FLAGS_1, it.0)).map(|it| it.1).collect(),
            is_symbolic: segments.value(elf::DT_SYMBOLIC).is_some() || has_flag(elf::DT_FLAGS, SYMBOLIC),
            has_executable_stack: segments.of_type(elf::PT_GNU_STACK).any(|it| it.p_flags(ENDIAN).contains(elf::PF_X)),
            has_relro: segments.of_type(elf::PT_GNU_RELRO).next().is_some(),
            versions: own_versions.filter_map(|version| text(version.name.into())).collect(),
            indirect: loader.indirect.clone(),
            init: segments.value(elf::DT_INIT),
            fini: segments.value(elf::DT_FINI),
            preinit_array: list(elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
            init_array: list(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            fini_array: list(elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
            ..Dynamic::default()
        };
        let (copied, named) = found.scan_relocations(loader, segments, symbols)?;
        let version_names: FxHashMap<_, _> = versions.iter().map(|version| (version.index, version.name)).collect();
        let indices = segments.value(elf::DT_VERSYM).map_or(&[][..], |table| segments.bytes_at(table)).as_chunks().0;
        for (at, entry) in symbols.iter().enumerate().filter(|(_, entry)| entry.st_bind() != elf::STB_LOCAL) {
            let Some(name) = text(entry.st_name(ENDIAN).into()).filter(|name| !name.is_empty()) else { continue };
            let index = indices.get(at).copied().map_or(0, u16::from_le_bytes);
            let version = version_names.get(&(index & !HIDDEN_VERSION)).filter(|_| index & !HIDDEN_VERSION > 1);
            let symbol =
                Symbol { origin: version.and_then(|&name| text(name.into())), ..described(loader, name, entry) };
            let is_copy = symbol.kind == SymbolKind::Data && copied.binary_search(&symbol.address).is_ok();
            match entry.st_shndx(ENDIAN) {
                elf::SHN_ABS => {}
                section if section == elf::SHN_UNDEF || is_copy && symbol.size > 0 => {
                    found.import_versions.extend(symbol.origin.clone().map(|version| (symbol.name.clone(), version)));
                    found.copies.extend((section != elf::SHN_UNDEF).then_some(symbol));
                }
                _ => found.exports.push(Export {
                    symbol,
                    is_default: index & HIDDEN_VERSION == 0,
                    is_named: named.contains(&at),
                }),
            }
        }
        found.exports.sort_by_key(|export| export.symbol.address);
        found.copies.sort_by_key(|copy| copy.address);
        Ok(found)
    }

    /// Gives the addresses of the copy relocations, in order, and the indices of the symbols that relocations name.
    fn scan_relocations(
        &mut self,
        loader: &Loader,
        segments: &Segments,
        symbols: &[Entry],
    ) -> Result<(Vec<u64>, FxHashSet<usize>), Error> {
        let (mut copied, mut named) = (Vec::new(), FxHashSet::default());
        for entry in segments.relocations()? {
            let address = entry.r_offset(ENDIAN);
            // The symbol of a module's relocation may be any of its variables.
            if entry.r_sym(ENDIAN, false) != 0 && entry.r_type(ENDIAN, false) != elf::R_X86_64_DTPMOD64 {
                named.insert(entry.r_sym(ENDIAN, false) as usize);
                self.named_fields.push(loader.field_at(address));
            }
            self.has_replaceable_functions |= symbols.get(entry.r_sym(ENDIAN, false) as usize).is_some_and(|it| {
                it.st_shndx(ENDIAN) != elf::SHN_UNDEF && !matches!(it.st_type(), elf::STT_OBJECT | elf::STT_TLS)
            });
            let is_modelled = match entry.r_type(ENDIAN, false) {
                elf::R_X86_64_NONE => true,
                elf::R_X86_64_COPY => (copied.push(address), true).1,
                elf::R_X86_64_RELATIVE | elf::R_X86_64_IRELATIVE | elf::R_X86_64_64 => {
                    loader.kind_at(address) != Some(SectionKind::Code)
                }
                elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_TLSDESC => true,
                elf::R_X86_64_TPOFF64 | elf::R_X86_64_DTPMOD64 | elf::R_X86_64_DTPOFF64 => {
                    loader.kind_at(address) == Some(SectionKind::Linkage)
                }
                _ => false,
            };
            self.unmodelled_field = self.unmodelled_field.or((!is_modelled).then_some(address));
        }
        copied.sort_unstable();
        self.named_fields.sort_unstable();
        Ok((copied, named))
    }

    /// The resolver of the indirect function for which a made-up import stands.
    pub fn resolver_of(&self, import: u64) -> Option<u64> {
        self.indirect.binary_search_by_key(&import, |it| it.0).ok().map(|at| self.indirect[at].1)
    }

    /// Its exports for exactly this address.
    pub fn exports_at(&self, address: u64) -> &[Export<'data>] {
        let rest = &self.exports[self.exports.partition_point(|export| export.symbol.address < address)..];
        &rest[..rest.partition_point(|export| export.symbol.address == address)]
    }

    /// Its exports, less those that a new link supplies.
    pub fn own_exports(&self) -> impl Iterator<Item = &Export<'data>> {
        self.exports.iter().filter(|export| !Dynamic::is_supplied(&export.symbol.name))
    }

    /// Whether the linker or the compiler's start-up files define a name.
    pub fn is_supplied(name: &str) -> bool {
        SUPPLIED.contains(&name)
    }

    /// Whether none of its own exports lies at an address.
    pub fn is_private(&self, address: u64) -> bool {
        self.exports_at(address).iter().all(|export| Dynamic::is_supplied(&export.symbol.name))
    }

    /// The copied variable that holds an address.
    pub fn copy_containing(&self, address: u64) -> Option<&Symbol<'data>> {
        let last = self.copies[..self.copies.partition_point(|copy| copy.address <= address)].last();
        last.filter(|copy| address - copy.address < copy.size)
    }
}

fn described<'data>(loader: &Loader, name: Cow<'data, str>, entry: &Entry) -> Symbol<'data> {
    let (value, is_shared) = (entry.st_value(ENDIAN), entry.st_bind() == elf::STB_GNU_UNIQUE);
    let (kind, address) = match entry.st_type() {
        elf::STT_FUNC | elf::STT_GNU_IFUNC => (SymbolKind::Function, value),
        elf::STT_TLS => (SymbolKind::ThreadLocal, value.wrapping_add(loader.thread_block)),
        elf::STT_NOTYPE if loader.kind_at(value) == Some(SectionKind::Code) => (SymbolKind::Function, value),
        _ => (SymbolKind::Data, value),
    };
    let definition = match entry.st_type() {
        elf::STT_GNU_IFUNC => Definition::Indirect { resolver: address },
        _ if is_shared => Definition::Shared,
        _ => Definition::Plain,
    };
    let binding = if entry.is_weak() || is_shared { Binding::Weak } else { Binding::Global };
    let visibility =
        if entry.st_visibility() == elf::STV_PROTECTED { Visibility::Protected } else { Visibility::Default };
    Symbol { definition, visibility, ..Symbol::new(name, address, entry.st_size(ENDIAN), kind, binding) }
}

struct Version {
    index: u16,
    /// An offset among the dynamic strings.
    name: u32,
    is_defined: bool,
}

/// The versions that are defined and needed. `object` finds these tables only through sections, which a file may lack.
fn versions(segments: &Segments) -> Vec<Version> {
    let word = |address: u64, offset| segments.word_at(address.wrapping_add(offset));
    // Each entry gives the distance to the next at a fixed offset, and 0 ends the list.
    let list = |first: Option<u64>, link| {
        std::iter::successors(first, move |&entry| {
            entry.checked_add(word(entry, link).filter(|&next| next != 0)?.into())
        })
    };
    let inner = |entry: u64, link| entry.checked_add(word(entry, link)?.into());
    let defined = list(segments.value(elf::DT_VERDEF), 16).filter_map(|entry| {
        Some(Version { index: word(entry, 4)? as u16, name: word(inner(entry, 12)?, 0)?, is_defined: true })
    });
    let needed = list(segments.value(elf::DT_VERNEED), 12).flat_map(|file| list(inner(file, 8), 12));
    let needed = needed.take(HIDDEN_VERSION.into()).filter_map(|entry| {
        Some(Version { index: (word(entry, 4)? >> 16) as u16, name: word(entry, 8)?, is_defined: false })
    });
    defined.chain(needed).collect()
}
