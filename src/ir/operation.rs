//! Operations that the processor defines, and that the IR only names.

use std::fmt;

use super::Width::{self, *};

/// Defines [`OperationKind`] from a table of names, operands and results.
macro_rules! operations {
    ($($(#[$doc:meta])* $kind:ident $name:literal ($($arg:ident),*) $(-> $result:ident)?;)*) => {
        /// What an [`Operation`] does. Each is the x86 instruction of its name, or one result of that instruction.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum OperationKind {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $kind,)*
        }

        impl OperationKind {
            /// Every kind.
            pub const ALL: &[OperationKind] = &[$(OperationKind::$kind),*];

            /// Its name in the text form.
            pub fn name(self) -> &'static str {
                match self {
                    $(OperationKind::$kind => $name,)*
                }
            }

            /// The widths of its arguments, and of its result if it has one.
            pub fn signature(self) -> (&'static [Width], &'static [Width]) {
                match self {
                    $(OperationKind::$kind => (&[$($arg),*], &[$($result)?]),)*
                }
            }
        }
    };
}

operations! {
    Crc32b "crc32b" (W32, W8) -> W32;
    Crc32w "crc32w" (W32, W16) -> W32;
    Crc32l "crc32l" (W32, W32) -> W32;
    Crc32q "crc32q" (W32, W64) -> W32;
    Aesenc "aesenc" (W128, W128) -> W128;
    Aesenclast "aesenclast" (W128, W128) -> W128;
    Aesdec "aesdec" (W128, W128) -> W128;
    Aesdeclast "aesdeclast" (W128, W128) -> W128;
    Aesimc "aesimc" (W128) -> W128;
    Aeskeygenassist "aeskeygenassist" (W128) -> W128;
    Pclmulqdq "pclmulqdq" (W128, W128) -> W128;
    Sha1rnds4 "sha1rnds4" (W128, W128) -> W128;
    Sha1nexte "sha1nexte" (W128, W128) -> W128;
    Sha1msg1 "sha1msg1" (W128, W128) -> W128;
    Sha1msg2 "sha1msg2" (W128, W128) -> W128;
    Sha256rnds2 "sha256rnds2" (W128, W128, W128) -> W128;
    Sha256msg1 "sha256msg1" (W128, W128) -> W128;
    Sha256msg2 "sha256msg2" (W128, W128) -> W128;
    Pcmpistri "pcmpistri" (W128, W128) -> W32;
    Pcmpistrm "pcmpistrm" (W128, W128) -> W128;
    /// The carry flag of `pcmpistri`, as 0 or 1. The next three are its zero, sign and overflow flags.
    Pcmpistrc "pcmpistrc" (W128, W128) -> W32;
    Pcmpistrz "pcmpistrz" (W128, W128) -> W32;
    Pcmpistrs "pcmpistrs" (W128, W128) -> W32;
    Pcmpistro "pcmpistro" (W128, W128) -> W32;
    /// Each string is followed by its length.
    Pcmpestri "pcmpestri" (W128, W32, W128, W32) -> W32;
    Pcmpestrm "pcmpestrm" (W128, W32, W128, W32) -> W128;
    Pcmpestrc "pcmpestrc" (W128, W32, W128, W32) -> W32;
    Pcmpestrz "pcmpestrz" (W128, W32, W128, W32) -> W32;
    Pcmpestrs "pcmpestrs" (W128, W32, W128, W32) -> W32;
    Pcmpestro "pcmpestro" (W128, W32, W128, W32) -> W32;
    Mpsadbw "mpsadbw" (W128, W128) -> W128;
    Phminposuw "phminposuw" (W128) -> W128;
    Dpps "dpps" (W128, W128) -> W128;
    Dppd "dppd" (W128, W128) -> W128;
    /// An estimate, on which processors differ. So are the next three.
    Rcpps "rcpps" (W128) -> W128;
    Rsqrtps "rsqrtps" (W128) -> W128;
    Rcpss "rcpss" (W32) -> W32;
    Rsqrtss "rsqrtss" (W32) -> W32;
    /// Four half-precision floats, widened.
    Cvtph2ps "cvtph2ps" (W64) -> W128;
    Cvtps2ph "cvtps2ph" (W128) -> W64;
    /// Its operands are in the order of the x87's stack, the top first. So are those of the next ones.
    Fprem "fprem" (W80, W80) -> W80;
    Fprem1 "fprem1" (W80, W80) -> W80;
    /// The condition bits of the status word after `fprem`.
    FpremStatus "fprem_status" (W80, W80) -> W16;
    Fprem1Status "fprem1_status" (W80, W80) -> W16;
    Fscale "fscale" (W80, W80) -> W80;
    Fpatan "fpatan" (W80, W80) -> W80;
    Fyl2x "fyl2x" (W80, W80) -> W80;
    Fyl2xp1 "fyl2xp1" (W80, W80) -> W80;
    F2xm1 "f2xm1" (W80) -> W80;
    Fsin "fsin" (W80) -> W80;
    Fcos "fcos" (W80) -> W80;
    /// The tangent, of a number below 2^63. A larger one comes back as it is.
    Fptan "fptan" (W80) -> W80;
    /// The sine as `fsincos` gives it, with the same limit.
    FsincosSin "fsincos_sin" (W80) -> W80;
    FsincosCos "fsincos_cos" (W80) -> W80;
    FxtractExponent "fxtract_exponent" (W80) -> W80;
    FxtractSignificand "fxtract_significand" (W80) -> W80;
    /// A flags value, as `fcmp` gives it. This and the next five also raise just the exceptions that the processor does.
    Comiss "comiss" (W32, W32) -> W8;
    Ucomiss "ucomiss" (W32, W32) -> W8;
    Comisd "comisd" (W64, W64) -> W8;
    Ucomisd "ucomisd" (W64, W64) -> W8;
    Fcomi "fcomi" (W80, W80) -> W8;
    Fucomi "fucomi" (W80, W80) -> W8;
    Stmxcsr "stmxcsr" () -> W32;
    Ldmxcsr "ldmxcsr" (W32);
    Fnstcw "fnstcw" () -> W16;
    Fldcw "fldcw" (W16);
    /// Only its exception flags mean anything.
    Fnstsw "fnstsw" () -> W16;
    /// It takes an address, as the next does.
    Fnstenv "fnstenv" (W64);
    Fldenv "fldenv" (W64);
    Fnclex "fnclex" ();
    Fninit "fninit" ();
    Fwait "fwait" ();
    /// It takes the leaf and the subleaf, and gives `eax`, `ebx`, `ecx` and `edx`, the lowest first.
    Cpuid "cpuid" (W32, W32) -> W128;
    Xgetbv "xgetbv" (W32) -> W64;
    Rdtsc "rdtsc" () -> W64;
    /// The counter, and the processor's number above it.
    Rdtscp "rdtscp" () -> W128;
    /// The number, and in bit 64 whether there was one. So is the next.
    Rdrand "rdrand" () -> W128;
    Rdseed "rdseed" () -> W128;
}

impl OperationKind {
    /// Whether it reads or writes the control or the status of floating point.
    pub fn uses_environment(self) -> bool {
        use OperationKind::*;
        self.sets_environment() || matches!(self, Stmxcsr | Fnstcw | Fnstsw | Fnstenv | Fnclex | Fwait)
    }

    /// Whether it computes with floats, so that the environment bears on it.
    pub fn takes_floats(self) -> bool {
        use OperationKind::*;
        matches!(self, Dpps | Dppd | Cvtph2ps | Cvtps2ph) || self.signature().0.contains(&W80)
    }

    /// Whether it may change how floating point rounds.
    pub fn sets_environment(self) -> bool {
        use OperationKind::*;
        matches!(self, Ldmxcsr | Fldcw | Fldenv | Fninit)
    }
}

/// One instruction of the processor, as a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation {
    /// Which one.
    pub kind: OperationKind,
    /// The constant that is part of the instruction, or 0 if it has none.
    pub immediate: u8,
}

impl From<OperationKind> for Operation {
    fn from(kind: OperationKind) -> Operation {
        Operation { kind, immediate: 0 }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.kind.name())?;
        if self.immediate == 0 { Ok(()) } else { write!(out, "#{}", self.immediate) }
    }
}
