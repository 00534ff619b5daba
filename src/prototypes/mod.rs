//! What C declarations say about functions: the user's own, and those of the C library.

mod parse;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use parse::SyntaxError;

/// The functions of the C library that can return a second time.
pub(crate) const RETURN_TWICE: [&str; 6] = ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "getcontext"];

/// A type that travels in one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    /// An integer of so many bytes.
    Integer(u8),
    /// A floating-point number of so many bytes.
    Float(u8),
    /// A pointer to anything.
    Pointer,
}

impl Scalar {
    /// Its size in bytes.
    pub fn size(self) -> u8 {
        match self {
            Scalar::Integer(size) | Scalar::Float(size) => size,
            Scalar::Pointer => 8,
        }
    }
}

/// A declared parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its name, if the declaration gives one.
    pub name: Option<String>,
    /// Its type.
    pub scalar: Scalar,
}

/// How a function is declared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prototype {
    /// The fixed parameters.
    pub parameters: Vec<Parameter>,
    /// The result, or `None` for `void`.
    pub result: Option<Scalar>,
    /// Whether more arguments may follow the fixed ones.
    pub variadic: bool,
    /// Whether it is declared with `()`, which says nothing about its parameters.
    pub is_unlisted: bool,
    /// Whether it never returns.
    pub no_return: bool,
}

/// How a format string describes the arguments after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Print,
    Scan,
}

impl Prototype {
    /// The kind of format that the last fixed parameter holds, going by the name that it is declared with.
    pub(crate) fn format(&self) -> Option<Format> {
        match self.parameters.last().filter(|_| self.variadic)?.name.as_deref()? {
            "printf_format" => Some(Format::Print),
            "scanf_format" => Some(Format::Scan),
            _ => None,
        }
    }
}

impl Format {
    /// The arguments that a format string asks for, or `None` if it has a conversion that is not understood.
    pub(crate) fn arguments(self, text: &str) -> Option<Vec<Scalar>> {
        let mut arguments = Vec::new();
        let mut rest = text.bytes();
        while rest.any(|byte| byte == b'%') {
            let (mut is_wide, mut is_skipped) = (false, false);
            let conversion = loop {
                match rest.next()? {
                    b'*' if self == Format::Print => arguments.push(Scalar::Integer(4)),
                    b'*' => is_skipped = true,
                    b'l' | b'j' | b'z' | b't' | b'q' => is_wide = true,
                    b'0'..=b'9' | b'.' | b'-' | b'+' | b' ' | b'#' | b'\'' | b'h' => {}
                    conversion => break conversion,
                }
            };
            let scalar = match conversion {
                b'%' => continue,
                b'm' if self == Format::Print => continue,
                b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' => Scalar::Integer(if is_wide { 8 } else { 4 }),
                b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => Scalar::Float(8),
                b's' | b'p' | b'n' => Scalar::Pointer,
                _ => return None,
            };
            if !is_skipped {
                arguments.push(if self == Format::Scan { Scalar::Pointer } else { scalar });
            }
        }
        Some(arguments)
    }
}

/// Function declarations, by name.
///
/// A declaration can also give a function a name: in `int parse(char *text) asm("0x1130");` the
/// label says which function is meant, by its address or by the name that it had.
#[derive(Clone, Debug, Default)]
pub struct Prototypes {
    by_name: FxHashMap<String, Prototype>,
    /// Pairs of a label and the name that it is given.
    labels: Vec<(String, String)>,
}

impl Prototypes {
    /// Reads C declarations. Parameters and results must be scalars: integers, `float`, `double` or pointers.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        parse::declarations(text)
    }

    /// The functions of the C library and of the C++ run time that programs call most.
    pub fn c_library() -> &'static Self {
        static TABLE: LazyLock<Prototypes> =
            LazyLock::new(|| Prototypes::parse(include_str!("libc.h")).expect("the built-in table is valid"));
        &TABLE
    }

    /// The declaration of a name.
    pub fn get(&self, name: &str) -> Option<&Prototype> {
        self.by_name.get(name)
    }

    /// The names that are declared, in no order.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// The labels, each with the name that it is given.
    pub(crate) fn labels(&self) -> &[(String, String)] {
        &self.labels
    }
}

#[cfg(test)]
mod tests {
    use super::Scalar::{Float, Integer, Pointer};
    use super::*;

    #[test]
    fn formats_name_their_arguments() {
        let printed = Format::Print.arguments("100%% %-*s %5.2f %zu %hhx");
        assert_eq!(printed, Some(vec![Integer(4), Pointer, Float(8), Integer(8), Integer(4)]));
        assert_eq!(Format::Scan.arguments("%d %*s %lf"), Some(vec![Pointer, Pointer]));
        assert_eq!(Format::Print.arguments("%2$d"), None);
        assert_eq!(Format::Print.arguments("%Lf"), None);
    }

    #[test]
    fn the_c_library_is_declared() {
        let library = Prototypes::c_library();
        assert_eq!(library.get("fprintf").and_then(Prototype::format), Some(Format::Print));
        assert!(library.get("abort").is_some_and(|abort| abort.no_return));
        assert_eq!(library.get("qsort").map(|qsort| qsort.parameters.len()), Some(4));
    }
}
