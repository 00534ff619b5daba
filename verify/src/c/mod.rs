//! The C checker: reads the printed text back, and compares what it means with the IR that it was printed from.
//!
//! A [`File`] preprocesses the text, has `lang-c` parse it, and gives each function C's meaning in the IR. That one
//! [`Reading`] serves twice: the emulator runs it against the machine code, and `prove` shows that it refines the IR.
//! Nothing is shared with the printer but its [`Hints`](minidec::c::Hints).
//!
//! ```
//! use minidec::c::{Draft, Source, Unit};
//! use minidec_verify::c::{File, Linkage, prove};
//!
//! let function: minidec::ir::Function = "function next(x) -> 32 { b0: return x + 1 }".parse()?;
//! let printed = Unit::default().with_hints().translate(vec![Draft::new(function.clone())], Source::Ir);
//! let verdict = |text: &str| {
//!     let mut file = File::default();
//!     file.extend(text);
//!     prove(&file, &printed.hints[0], &function, &Linkage::new(None)).verdict.word()
//! };
//! assert_eq!(verdict(&printed.to_string()), "proved");
//! assert_eq!(verdict("int next(int x) { return x + 1; }"), "refuted");
//! # Ok::<(), minidec::ir::ParseError>(())
//! ```

pub(crate) mod abi;
mod helpers;
mod linkage;
#[cfg(feature = "prover")]
mod proof;
mod read;
mod save_area;
mod symbols;

pub use linkage::Linkage;
#[cfg(feature = "prover")]
pub use proof::{Proof, prove};
pub use read::{Assumption, File, Guard, Reading, Unread};
