//! Decompiler passes that show their work is right: x86-64 machine code to SSA, to readable expressions, to C.
//!
//! [`Program`] opens a file and lifts its functions to the [`ir`]. [`passes::optimize`] simplifies one, and [`c`] prints
//! it. The IR, the [`analysis`] module and the passes know nothing of x86, and [`ir::Builder`] serves any front end. The
//! `minidec-verify` crate holds the checkers.
//!
//! ```
//! // lea eax, [rdi + rsi]; ret
//! let program = minidec::Program::raw(&[0x8d, 0x04, 0x37, 0xc3], 0x1000, &Default::default())?;
//! for routine in program.functions() {
//!     let mut function = routine.lift()?.function;
//!     minidec::passes::optimize(&mut function, &Default::default());
//!     assert!(function.to_string().contains("return edi_0 + esi_0"));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod analysis;
pub mod binary;
pub mod c;
pub mod ir;
pub mod passes;
mod program;
pub mod prototypes;
pub mod recover;
pub mod types;
pub mod x86;

pub use program::{NotFound, Program, RenameError, Routine, Text, Unit, Variable};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
