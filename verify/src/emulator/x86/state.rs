//! The registers that an instruction sees when the host's processor runs it.

use minidec::ir::Width;

/// Carry, parity, auxiliary carry, zero, sign and overflow, where `rflags` has them.
pub(super) const STATUS_FLAGS: u64 = 0x8d5;
/// Every exception masked, and rounding to nearest.
pub(super) const DEFAULT_MXCSR: u32 = 0x1f80;

/// The trampoline in `processor` counts on this layout.
#[derive(Clone, Debug)]
#[repr(C)]
pub(in crate::emulator) struct State {
    /// In encoding order.
    pub general: [u64; 16],
    /// The low and the high half of each.
    pub ymm: [[u128; 2]; 16],
    pub flags: u64,
    pub mxcsr: u32,
    pub x87: X87,
    /// Decides what `cpuid`, `rdtsc` and their kind answer.
    pub seed: u64,
    /// How many times the clock or a random number has been read.
    pub readings: u64,
}

impl State {
    /// The state at a function's entry, with zeros in the registers.
    pub fn new(seed: u64) -> State {
        let x87 = X87 { control: 0x37f, status: 0, tags: 0xffff, ..X87::ZERO };
        State { general: [0; 16], ymm: [[0; 2]; 16], flags: 0, mxcsr: DEFAULT_MXCSR, x87, seed, readings: 0 }
    }
}

/// The x87's state, as `fnsave` lays it out.
#[derive(Clone, Debug)]
#[repr(C)]
pub(in crate::emulator) struct X87 {
    pub control: u16,
    after_control: u16,
    pub status: u16,
    after_status: u16,
    /// Two bits for each physical register, both set if it is empty.
    tags: u16,
    /// Where the last instruction and its operand were.
    pointers: [u16; 9],
    /// From `st0` on.
    stack: [[u8; 10]; 8],
}

impl X87 {
    const ZERO: X87 = X87 {
        control: 0,
        after_control: 0,
        status: 0,
        after_status: 0,
        tags: 0,
        pointers: [0; 9],
        stack: [[0; 10]; 8],
    };
    const TOP_SHIFT: u16 = 11;

    /// The bits of `st(position)`.
    pub fn get(&self, position: usize) -> u128 {
        let mut bytes = [0; 16];
        bytes[..10].copy_from_slice(&self.stack[position]);
        u128::from_le_bytes(bytes)
    }

    /// Pushes the low 80 bits of a value.
    pub fn push(&mut self, value: u128) {
        let top = (self.status >> X87::TOP_SHIFT).wrapping_sub(1) & 7;
        self.status = self.status & !(7 << X87::TOP_SHIFT) | top << X87::TOP_SHIFT;
        self.tags &= !(3 << (2 * top));
        self.stack.rotate_right(1);
        self.set(0, value);
    }

    pub fn set(&mut self, position: usize, value: u128) {
        self.stack[position].copy_from_slice(&value.to_le_bytes()[..Width::W80.bytes() as usize]);
    }

    /// Forgets the host's addresses, and says whether no unmasked exception is pending.
    pub(super) fn settle(&mut self) -> bool {
        const SUMMARY_AND_BUSY: u16 = 0x8080;
        self.pointers = [0; 9];
        self.status &= !SUMMARY_AND_BUSY;
        self.status & !self.control & 0x3f == 0
    }
}
