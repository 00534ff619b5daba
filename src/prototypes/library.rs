//! The functions of the C library, of POSIX and of the compilers' run times.
//!
//! The table in `library/` has one C declaration on each line, with two conventions of its own. A line with the type
//! `real` or `complex_real` declares a function for each floating type, named by its suffix. A `const char *` or a
//! `const wchar_t *` is read up to its terminator and no further, so a
//! buffer with a length is declared as an array. Types and structs have files of their own, and are read when a line
//! names them.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::buffers::Buffers;
use super::platform::Platform;
use super::prototype::Prototype;
use super::scope::Scope;
use super::table::{self, Standard};
use crate::types::{FloatFormat, Type, TypeId, Types};

/// The suffixes of the mathematical functions.
const SUFFIXES: [(&str, FloatFormat); 9] = [
    ("", FloatFormat::Double),
    ("f", FloatFormat::Single),
    ("l", FloatFormat::Extended),
    ("f16", FloatFormat::Half),
    ("f32", FloatFormat::Single),
    ("f64", FloatFormat::Double),
    ("f128", FloatFormat::Quad),
    ("f32x", FloatFormat::Double),
    ("f64x", FloatFormat::Extended),
];

/// What libraries put around a name for another entry point to the same function.
const VARIANTS: [(&str, &str); 7] = [
    ("__isoc99_", ""),
    ("__isoc23_", ""),
    ("__", "_finite"),
    ("__mingw_", ""),
    ("", "$INODE64"),
    ("", "$DARWIN_EXTSN"),
    ("", "$1050"),
];

/// Whether a name is that of a routine that compilers call for an operator, such as `__udivti3`. It ends in the machine
/// mode of its operands and their number.
pub(crate) fn is_arithmetic_routine(name: &str) -> bool {
    const MODES: [&str; 8] = ["si", "di", "ti", "hf", "sf", "df", "xf", "tf"];
    let stem = name.strip_prefix("__").and_then(|name| name.strip_suffix(['2', '3', '4']));
    stem.is_some_and(|stem| MODES.iter().any(|mode| stem.ends_with(mode)))
}

/// A function in the table.
#[derive(Clone, Copy, Debug)]
pub struct LibraryFunction {
    /// Who defines the meaning of its name.
    pub standard: Standard,
    line: &'static str,
    real: FloatFormat,
    platform: Platform,
}

impl LibraryFunction {
    /// The function of a name. This is cheap, since nothing is parsed yet.
    pub fn find(name: &str, platform: impl Into<Platform>) -> Option<LibraryFunction> {
        let platform = platform.into();
        let plain = VARIANTS.iter().find_map(|(prefix, suffix)| name.strip_prefix(prefix)?.strip_suffix(suffix));
        let name = plain.unwrap_or(name);
        SUFFIXES.into_iter().find_map(|(suffix, real)| {
            // The suffix comes before that of a reentrant function, as in `lgammaf_r`.
            let reentrant = || Some(format!("{}_r", name.strip_suffix("_r")?.strip_suffix(suffix)?));
            let (standard, line) = match name.strip_suffix(suffix) {
                Some(stem) => table::function(stem, platform)?,
                None => table::function(&reentrant()?, platform)?,
            };
            Some(LibraryFunction { standard, line, real, platform }).filter(|it| suffix.is_empty() || it.is_generic())
        })
    }

    /// Whether it is one of a family with a function for each floating type.
    pub(crate) fn is_generic(&self) -> bool {
        self.line.split([' ', '(']).any(|word| matches!(word, "real" | "complex_real"))
    }

    /// Whether it never returns.
    pub fn is_no_return(&self) -> bool {
        self.line.starts_with("_Noreturn")
    }

    /// Whether it can return a second time, as `setjmp` does.
    pub fn returns_twice(&self) -> bool {
        self.line.contains("((returns_twice))")
    }

    /// How far it reaches through its pointers, if that is known. Unless an import is certain to be the library's, its
    /// name has to be one that no program would give another meaning.
    pub(crate) fn buffers(&self, is_certain: bool) -> Option<Buffers> {
        let name = table::declared_name(self.line)?;
        let is_reserved = self.standard == Standard::C && !matches!(name, "remove" | "rename" | "system" | "time");
        Buffers::of(name).filter(|_| is_certain || is_reserved)
    }

    /// Its declaration.
    pub fn prototype(&self) -> Prototype {
        type Key = (&'static str, FloatFormat, Platform);
        static PARSED: LazyLock<Mutex<FxHashMap<Key, Prototype>>> = LazyLock::new(Mutex::default);
        let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.entry((self.line, self.real, self.platform)).or_insert_with(|| self.parse()).clone()
    }

    fn parse(&self) -> Prototype {
        let mut scope = Scope::new(self.platform, Default::default());
        // Windows' compilers disagree about `long double`.
        let is_unsettled = self.platform == Platform::Windows && self.real == FloatFormat::Extended;
        let real = if is_unsettled { TypeId::UNKNOWN } else { TypeId::float(self.real) };
        let complex = scope.types.add(Type::Complex(real));
        scope.define_type("real", real);
        scope.define_type("complex_real", complex);
        let mut declared = scope.declare_line(self.line).pop().expect("the line declares a function");
        let Type::Function(function) = scope.types[declared.ty].clone() else { unreachable!("it is a function") };
        for (position, parameter) in function.parameters.iter().enumerate() {
            let is_array = parameter.name.as_ref().is_some_and(|name| self.line.contains(&format!(" {name}[]")));
            declared.attributes.strings |= u32::from(is_text(&scope.types, parameter.ty) && !is_array) << position;
        }
        Prototype { types: Arc::new(scope.types), function: *function, attributes: declared.attributes }
    }
}

/// Whether a type is `const char *` or `const wchar_t *`.
fn is_text(types: &Types, ty: TypeId) -> bool {
    let &Type::Pointer(target) = types.kind(ty) else { return false };
    let Type::Qualified(qualifiers, element) = types[target] else { return false };
    let is_wide = matches!(&types[element], Type::Typedef { name, .. } if &**name == "wchar_t");
    qualifiers.is_const && (element == TypeId::CHAR || is_wide)
}

#[cfg(test)]
mod tests {
    use super::super::format::Format;
    use super::*;
    use crate::types::DataModel;

    fn prototype(name: &str, model: impl Into<Platform>) -> Prototype {
        LibraryFunction::find(name, model).unwrap_or_else(|| panic!("no {name}")).prototype()
    }

    #[test]
    fn every_line_declares_a_function_whose_types_have_sizes() {
        for (name, (standard, line)) in table::functions() {
            let model = if standard.is_for_windows() { Platform::Windows } else { Platform::Linux };
            assert_eq!(table::function(name, model), Some((standard, line)), "{name} is declared twice");
            let found = prototype(name, model);
            let result = Some(found.function.result).filter(|&result| result != TypeId::VOID);
            assert!(found.parameter_types().chain(result).all(|ty| found.types.layout(ty).is_some()), "{line}");
        }
    }

    #[test]
    fn the_table_knows_more_than_types() {
        let unix = |name| prototype(name, DataModel::Lp64);
        assert_eq!(unix("__isoc99_sscanf").attributes.format, Some(Format::Scan));
        assert!(unix("abort").attributes.no_return && unix("vfork").attributes.returns_twice);
        let reads_string = |(name, position)| unix(name).reads_string(position);
        assert_eq!(
            [("fputs", 0), ("wcscmp", 1), ("write", 1), ("mq_send", 1)].map(reads_string),
            [true, true, false, false]
        );
    }

    #[test]
    fn sizes_follow_the_suffix_and_the_platform() {
        let size = |name, model| {
            let found = prototype(name, model);
            found.types.layout(found.function.result).unwrap().size
        };
        let names = ["erf", "erff", "modf", "lgammaf_r", "__powf_finite", "cexpf", "sinf128", "labs", "strlen"];
        assert_eq!(names.map(|name| size(name, DataModel::Lp64)), [8, 4, 8, 4, 4, 8, 16, 8, 8]);
        assert_eq!(["labs", "strlen", "towlower", "time"].map(|name| size(name, DataModel::Llp64)), [4, 8, 2, 8]);
        assert!(LibraryFunction::find("freef", DataModel::Lp64).is_none());
    }
}
