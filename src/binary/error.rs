//! The errors of reading a file.

use crate::prototypes::SyntaxError;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are in no format that is read here.
    #[error("not an ELF, COFF, PE or Mach-O file, nor an archive of them")]
    UnknownFormat,
    /// The file holds code for the named processor.
    #[error("the code is for {0}, and only x86-64 is supported")]
    OtherProcessor(String),
    /// The file breaks the rules of its own format.
    #[error("truncated or corrupt file: {0}")]
    Corrupt(String),
    /// The file is sound, but needs something that is not implemented.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The file holds a compiler's intermediate code.
    #[error("an object for link-time optimization, which holds no machine code; link it, or build it without -flto")]
    Intermediate,
    /// The file describes code that lies in another.
    #[error("only debug information, with no machine code; use the program or library that it belongs to")]
    DebugOnly,
    /// The separate debug file cannot be used, for this reason.
    #[error("the debug file {0}")]
    DebugFile(String),
    /// Bare instructions are said to lie where none can.
    #[error("the code does not fit in the address space at {0:#x}")]
    Base(u64),
    /// The member of an archive with this name cannot be read.
    #[error("member {}: {}", .0.escape_debug(), .1)]
    Member(String, Box<Error>),
    /// A declaration in the prototypes does not fit the file.
    #[error(transparent)]
    Declaration(#[from] SyntaxError),
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Error::Corrupt(error.to_string())
    }
}
