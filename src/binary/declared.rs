//! What a file says about the declarations of its functions: its DWARF, and the libraries that its symbols are bound to.

use super::dwarf::Description;
use super::{ANY_DLL, Binary, Binding, Definition, Format, Symbol};
use crate::prototypes::{LibraryFunction, Prototype, Standard};

/// The starts of the symbol versions of glibc, FreeBSD's libc, libgcc and libstdc++.
const LIBRARY_VERSIONS: [&str; 5] = ["GLIBC_", "FBSD_", "GCC_", "CXXABI_", "GLIBCXX_"];
/// The starts of the names of the DLLs that hold what the table declares.
const LIBRARY_DLLS: [&str; 9] =
    ["msvcr", "ucrtbase", "api-ms-win-", "vcruntime", "kernel32", "ntdll", "libgcc", "libstdc++", "libssp"];
/// The DLLs that export the table's part of the Windows API.
const SYSTEM_DLLS: [&str; 12] = [
    "kernel32",
    "kernelbase",
    "ntdll",
    "user32",
    "advapi32",
    "sechost",
    "ws2_32",
    "wsock32",
    "shell32",
    "shlwapi",
    "ole32",
    "combase",
];

/// A symbol that has the name of a library's function, and that nothing shows to be another.
#[derive(Clone, Copy)]
pub(crate) struct LibraryMatch {
    pub function: LibraryFunction,
    /// Whether it is bound to that library, or has a name that no program gives to something else.
    pub is_certain: bool,
}

impl Binary<'_> {
    /// The prototype that DWARF gives for the function at an address.
    pub fn prototype_at(&self, address: u64) -> Option<&Prototype> {
        self.description(address).map(|description| &description.prototype)
    }

    /// What DWARF says of the function or the import at an address.
    pub(crate) fn description(&self, address: u64) -> Option<&Description> {
        let dwarf = self.debug_info.as_ref()?;
        match self.symbol_at(address).filter(|symbol| symbol.imported) {
            Some(import) => dwarf.declaration(&import.name),
            None => dwarf.definition(address),
        }
    }

    pub(crate) fn has_debug_info(&self) -> bool {
        self.debug_info.is_some()
    }

    /// Whether a function has to take its parameters as DWARF lists them. Clang may rearrange a local one's unseen, and
    /// Rust has hidden ones.
    pub(crate) fn keeps_prototype(&self, address: u64) -> bool {
        let found = self.description(address).zip(self.symbol_at(address));
        found.is_some_and(|(it, symbol)| it.is_from_gcc || !it.is_rust && symbol.binding != Binding::Local)
    }

    /// Whether an address is that of glibc's `error`, which exits unless its first argument is 0.
    pub fn exits_with_status(&self, address: u64) -> bool {
        let symbol = self.symbol_at(address).filter(|symbol| symbol.imported && symbol.name == "error");
        symbol.and_then(|symbol| self.library_match(symbol)).is_some_and(|found| found.is_certain)
    }

    /// The library's function that a symbol is. A definition is one only in the library itself.
    pub(crate) fn library_match(&self, symbol: &Symbol) -> Option<LibraryMatch> {
        let (name, origin) = match symbol.name.split_once('@') {
            Some((name, version)) => (name, Some(version.trim_start_matches('@'))),
            None => (&*symbol.name, symbol.origin.as_deref()),
        };
        if !symbol.imported && (origin.is_none() || matches!(symbol.definition, Definition::Indirect { .. })) {
            return None;
        }
        let function = LibraryFunction::find(name, self.platform())?;
        let is_on_platform = match function.standard {
            Standard::C | Standard::Compiler | Standard::Windows => true,
            Standard::WindowsApi => symbol.imported && origin.is_some(),
            Standard::Posix => self.format != Format::Windows,
            Standard::Gnu => self.format == Format::Elf && origin.is_none_or(|version| !version.starts_with("FBSD_")),
        };
        let is_library = |origin: &str| match self.format {
            Format::Windows if function.standard == Standard::WindowsApi => is_system_dll(origin),
            Format::Windows => LIBRARY_DLLS.iter().any(|dll| origin.to_ascii_lowercase().starts_with(dll)),
            _ => LIBRARY_VERSIONS.iter().any(|version| origin.starts_with(version)),
        };
        let is_reserved = name.starts_with('_')
            || name.starts_with("pthread_")
            || function.standard != Standard::Posix
                && function.standard != Standard::Gnu
                && (function.is_no_return() || name.starts_with("str") || name.starts_with("mem"));
        // An object does not say which DLL it means.
        let origin = origin.filter(|&origin| origin != ANY_DLL);
        let is_certain = is_reserved || origin.is_some();
        (is_on_platform && origin.is_none_or(is_library)).then_some(LibraryMatch { function, is_certain })
    }
}

fn is_system_dll(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.starts_with("api-ms-win-") || SYSTEM_DLLS.contains(&name.strip_suffix(".dll").unwrap_or(&name))
}
