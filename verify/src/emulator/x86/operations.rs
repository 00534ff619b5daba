//! Gives the IR's named operations their meaning, by having the processor run each as its instruction.

use minidec::ir::{Environment, Operation, OperationKind, Stop, Width};

use super::processor::{Failure, execute};
use super::state::{DEFAULT_MXCSR, State};

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RBX: usize = 3;
const ENVIRONMENT_SIZE: u64 = 28;

/// Where an instruction leaves a result.
#[derive(Clone, Copy)]
enum Output {
    Xmm(usize),
    /// The low halves of these general registers, the lowest first.
    Halves(&'static [usize]),
    /// `rax`, and the carry above it.
    Random,
    /// This bit of `rflags`.
    Flag(u32),
    /// The carry, parity and zero flags, as a flags value of the IR.
    Order,
    St(usize),
    /// These bits of the x87's status word.
    Status(u16),
    Operand,
}

/// The instruction, on `xmm1` and `xmm2`, `rax` and `rdx`, the x87's stack, or memory. An immediate may follow it.
fn encoding(kind: OperationKind) -> (&'static [u8], Output) {
    use OperationKind::*;
    use Output::*;
    const IMPLICIT: &[u8] = &[0x66, 0x0f, 0x3a, 0x63, 0xca];
    const EXPLICIT: &[u8] = &[0x66, 0x0f, 0x3a, 0x61, 0xca];
    let (vector, word) = (|code| (code, Xmm(1)), |code| (code, Halves(&[RAX])));
    match kind {
        Crc32b => word(&[0xf2, 0x0f, 0x38, 0xf0, 0xc2][..]),
        Crc32w => word(&[0x66, 0xf2, 0x0f, 0x38, 0xf1, 0xc2]),
        Crc32l => word(&[0xf2, 0x0f, 0x38, 0xf1, 0xc2]),
        Crc32q => word(&[0xf2, 0x48, 0x0f, 0x38, 0xf1, 0xc2]),
        Aesenc => vector(&[0x66, 0x0f, 0x38, 0xdc, 0xca][..]),
        Aesenclast => vector(&[0x66, 0x0f, 0x38, 0xdd, 0xca]),
        Aesdec => vector(&[0x66, 0x0f, 0x38, 0xde, 0xca]),
        Aesdeclast => vector(&[0x66, 0x0f, 0x38, 0xdf, 0xca]),
        Aesimc => vector(&[0x66, 0x0f, 0x38, 0xdb, 0xc9]),
        Aeskeygenassist => vector(&[0x66, 0x0f, 0x3a, 0xdf, 0xc9]),
        Pclmulqdq => vector(&[0x66, 0x0f, 0x3a, 0x44, 0xca]),
        Sha1rnds4 => vector(&[0x0f, 0x3a, 0xcc, 0xca]),
        Sha1nexte => vector(&[0x0f, 0x38, 0xc8, 0xca]),
        Sha1msg1 => vector(&[0x0f, 0x38, 0xc9, 0xca]),
        Sha1msg2 => vector(&[0x0f, 0x38, 0xca, 0xca]),
        Sha256rnds2 => vector(&[0x0f, 0x38, 0xcb, 0xca]),
        Sha256msg1 => vector(&[0x0f, 0x38, 0xcc, 0xca]),
        Sha256msg2 => vector(&[0x0f, 0x38, 0xcd, 0xca]),
        Pcmpistri => (IMPLICIT, Halves(&[RCX])),
        Pcmpistrm => (&[0x66, 0x0f, 0x3a, 0x62, 0xca], Xmm(0)),
        Pcmpistrc => (IMPLICIT, Flag(0)),
        Pcmpistrz => (IMPLICIT, Flag(6)),
        Pcmpistrs => (IMPLICIT, Flag(7)),
        Pcmpistro => (IMPLICIT, Flag(11)),
        Pcmpestri => (EXPLICIT, Halves(&[RCX])),
        Pcmpestrm => (&[0x66, 0x0f, 0x3a, 0x60, 0xca], Xmm(0)),
        Pcmpestrc => (EXPLICIT, Flag(0)),
        Pcmpestrz => (EXPLICIT, Flag(6)),
        Pcmpestrs => (EXPLICIT, Flag(7)),
        Pcmpestro => (EXPLICIT, Flag(11)),
        Mpsadbw => vector(&[0x66, 0x0f, 0x3a, 0x42, 0xca]),
        Phminposuw => vector(&[0x66, 0x0f, 0x38, 0x41, 0xc9]),
        Dpps => vector(&[0x66, 0x0f, 0x3a, 0x40, 0xca]),
        Dppd => vector(&[0x66, 0x0f, 0x3a, 0x41, 0xca]),
        Rcpps => vector(&[0x0f, 0x53, 0xc9]),
        Rsqrtps => vector(&[0x0f, 0x52, 0xc9]),
        Rcpss => vector(&[0xf3, 0x0f, 0x53, 0xc9]),
        Rsqrtss => vector(&[0xf3, 0x0f, 0x52, 0xc9]),
        Cvtph2ps => vector(&[0xc4, 0xe2, 0x79, 0x13, 0xc9]),
        Cvtps2ph => vector(&[0xc4, 0xe3, 0x79, 0x1d, 0xc9]),
        Fprem => (&[0xd9, 0xf8], St(0)),
        Fprem1 => (&[0xd9, 0xf5], St(0)),
        FpremStatus => (&[0xd9, 0xf8], Status(0x4700)),
        Fprem1Status => (&[0xd9, 0xf5], Status(0x4700)),
        Fscale => (&[0xd9, 0xfd], St(0)),
        Fpatan => (&[0xd9, 0xf3], St(0)),
        Fyl2x => (&[0xd9, 0xf1], St(0)),
        Fyl2xp1 => (&[0xd9, 0xf9], St(0)),
        F2xm1 => (&[0xd9, 0xf0], St(0)),
        Fsin => (&[0xd9, 0xfe], St(0)),
        Fcos => (&[0xd9, 0xff], St(0)),
        Fptan => (&[0xd9, 0xf2], St(1)),
        FsincosSin => (&[0xd9, 0xfb], St(1)),
        FsincosCos => (&[0xd9, 0xfb], St(0)),
        FxtractExponent => (&[0xd9, 0xf4], St(1)),
        FxtractSignificand => (&[0xd9, 0xf4], St(0)),
        Comiss => (&[0x0f, 0x2f, 0xca], Order),
        Ucomiss => (&[0x0f, 0x2e, 0xca], Order),
        Comisd => (&[0x66, 0x0f, 0x2f, 0xca], Order),
        Ucomisd => (&[0x66, 0x0f, 0x2e, 0xca], Order),
        Fcomi => (&[0xdb, 0xf1], Order),
        Fucomi => (&[0xdb, 0xe9], Order),
        Stmxcsr => (&[0x0f, 0xae, 0x18], Operand),
        Ldmxcsr => (&[0x0f, 0xae, 0x10], Operand),
        Fnstcw => (&[0xd9, 0x38], Operand),
        Fldcw => (&[0xd9, 0x28], Operand),
        Fnstsw => (&[0xdd, 0x38], Operand),
        Fnstenv => (&[0xd9, 0x30], Operand),
        Fldenv => (&[0xd9, 0x20], Operand),
        Fnclex => (&[0xdb, 0xe2], Operand),
        Fninit => (&[0xdb, 0xe3], Operand),
        Fwait => (&[0x9b], Operand),
        Cpuid => (&[0x0f, 0xa2], Halves(&[RAX, RBX, RCX, RDX])),
        Xgetbv => (&[0x0f, 0x01, 0xd0], Halves(&[RAX, RDX])),
        Rdtsc => (&[0x0f, 0x31], Halves(&[RAX, RDX])),
        Rdtscp => (&[0x0f, 0x01, 0xf9], Halves(&[RAX, RDX, RCX])),
        Rdrand => (&[0x48, 0x0f, 0xc7, 0xf0], Random),
        Rdseed => (&[0x48, 0x0f, 0xc7, 0xf8], Random),
    }
}

/// Runs the named operations of one run of the interpreter, and keeps its floating-point environment.
///
/// What `cpuid`, the clock and the random numbers give is made up from a seed, as it is for the machine code.
#[derive(Clone, Debug)]
pub struct Operations {
    state: State,
    has_left_default: bool,
}

impl Operations {
    /// Those of a run with this seed.
    pub fn new(seed: u64) -> Operations {
        Operations { state: State::new(seed), has_left_default: false }
    }

    /// Whether the run has read the exception flags or changed the mode. The IR's operators heed neither.
    pub fn has_left_default(&self) -> bool {
        self.has_left_default
    }

    /// Runs one, and gives its result. It is [`Stop::Unsupported`] if the processor lacks it.
    pub fn run(&mut self, operation: Operation, args: &[u128], memory: &mut impl Environment) -> Result<u128, Stop> {
        use OperationKind::{Fldenv, Fnstenv, Fnstsw, Stmxcsr};
        let (kind, (code, output)) = (operation.kind, encoding(operation.kind));
        let (widths, mut state) = (kind.signature().0, self.state.clone());
        let of_width =
            |wanted: fn(Width) -> bool| args.iter().zip(widths).filter(move |arg| wanted(*arg.1)).map(|arg| *arg.0);
        let is_vector = |width| width == Width::W128;
        let are_scalars = widths.len() == 1 || matches!(output, Output::Order);
        let vectors: Vec<_> = if are_scalars { args.to_vec() } else { of_width(is_vector).collect() };
        vectors.into_iter().zip([1, 2, 0]).for_each(|(vector, number)| state.ymm[number][0] = vector);
        for (word, number) in of_width(|width| width <= Width::W64).zip([RAX, RDX]) {
            (state.general[number], state.general[RCX]) = (word as u64, word as u64);
        }
        // An instruction that declines to push then finds its operand in both places.
        let floats: Vec<_> = of_width(|width| width == Width::W80).collect();
        floats.iter().take(1).chain(floats.iter().rev()).for_each(|&float| state.x87.push(float));
        let mut operand = [0; 32];
        operand[..16].copy_from_slice(&args.first().copied().unwrap_or(0).to_le_bytes());
        let bytes =
            (0..ENVIRONMENT_SIZE).map(|at| (at as usize, (state.general[RAX]).wrapping_add(at))).collect::<Vec<_>>();
        for &(at, address) in bytes.iter().filter(|_| kind == Fldenv) {
            operand[at] = memory.load(address, Width::W8)? as u8;
        }
        execute(&[code, &[operation.immediate]].concat(), &mut state, &mut operand).map_err(
            |failure| match failure {
                Failure::Missing(_) => Stop::Unsupported,
                Failure::Fault => Stop::Trap,
            },
        )?;
        for &(at, address) in bytes.iter().filter(|_| kind == Fnstenv) {
            memory.store(address, Width::W8, operand[at].into())?;
        }
        let result = match output {
            Output::Xmm(number) => state.ymm[number][0],
            Output::Halves(registers) => {
                registers.iter().rev().fold(0, |all, &at| all << 32 | u128::from(state.general[at] as u32))
            }
            Output::Random => u128::from(state.general[RAX]) | u128::from(state.flags & 1) << 64,
            Output::Flag(bit) => (state.flags >> bit & 1).into(),
            Output::Order => (state.flags & 1 | state.flags >> 1 & 2 | state.flags >> 3 & 8).into(),
            Output::St(depth) => state.x87.get(depth),
            Output::Status(mask) => (state.x87.status & mask).into(),
            Output::Operand => operand.first_chunk().map_or(0, |&bytes| u128::from_le_bytes(bytes)),
        };
        let is_default = state.mxcsr & !0x3f == DEFAULT_MXCSR && state.x87.control & 0xf3f == 0x33f;
        self.has_left_default |= !is_default || matches!(kind, Stmxcsr | Fnstsw | Fnstenv | Fldenv);
        self.state.readings = state.readings;
        if kind.uses_environment() {
            self.state = state;
        }
        Ok(result)
    }
}
