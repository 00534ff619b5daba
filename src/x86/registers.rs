//! Registers, and sets of their parts.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub};

use crate::ir::{Class, Flag, Width};

/// One of the sixteen general registers, in encoding order, or one of the sixteen `xmm` registers after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub(super) u8);

pub(super) const RAX: Reg = Reg(0);
pub(super) const RCX: Reg = Reg(1);
pub(super) const RDX: Reg = Reg(2);
pub(super) const RSP: Reg = Reg(4);
pub(super) const RBP: Reg = Reg(5);
pub(super) const RSI: Reg = Reg(6);
pub(super) const RDI: Reg = Reg(7);
pub(super) const XMM0: Reg = Reg::xmm(0);

macro_rules! spellings {
    ($($byte:ident $word:ident $double:ident $quad:ident),*; $($number:literal)*; $($vector:literal)*) => {
        [
            $([concat!(stringify!($byte), "_bit"), stringify!($byte), stringify!($word), stringify!($double),
               stringify!($quad), concat!(stringify!($quad), "_wide")],)*
            $([concat!("r", $number, "_bit"), concat!("r", $number, "b"), concat!("r", $number, "w"),
               concat!("r", $number, "d"), concat!("r", $number), concat!("r", $number, "_wide")],)*
            $([concat!("xmm", $vector); 6],)*
        ]
    };
}

/// Each register's name at each [`Width`].
static SPELLINGS: [[&str; 6]; 32] = spellings!(
    al ax eax rax, cl cx ecx rcx, dl dx edx rdx, bl bx ebx rbx, spl sp esp rsp, bpl bp ebp rbp, sil si esi rsi,
    dil di edi rdi; 8 9 10 11 12 13 14 15; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
);

impl Reg {
    /// The `xmm` register with this number.
    pub const fn xmm(number: u8) -> Reg {
        Reg(16 + number)
    }

    /// All thirty-two.
    pub fn all() -> impl Iterator<Item = Reg> {
        (0..32).map(Reg)
    }

    /// The register of which a decoded one is a part.
    #[inline]
    pub fn of(register: iced_x86::Register) -> Option<Reg> {
        Parts::of(register).registers().next()
    }

    /// Its position among all thirty-two.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The kind of value that it carries.
    pub const fn class(self) -> Class {
        if self.is_vector() { Class::Float } else { Class::Int }
    }

    /// Its name at a width: `eax` at 32 bits.
    pub fn name(self, width: Width) -> &'static str {
        self.spellings()[width as usize]
    }

    pub(super) fn spellings(self) -> &'static [&'static str; 6] {
        &SPELLINGS[self.index()]
    }

    pub(super) const fn is_vector(self) -> bool {
        self.0 >= 16
    }

    /// Its bit in a set of whole registers.
    pub(super) const fn bit(self) -> u32 {
        1 << self.0
    }

    const fn first_part(self) -> u32 {
        if self.is_vector() { 16 + 3 * self.0 as u32 } else { 4 * self.0 as u32 }
    }

    /// The parts that hold its low bits.
    #[inline]
    pub(super) const fn low(self, width: Width) -> Parts {
        let masks = if self.is_vector() { [1, 1, 1, 1, 3, 7] } else { [1, 1, 3, 7, 15, 15] };
        Parts(masks[width as usize] << self.first_part())
    }

    #[inline]
    pub(super) const fn whole(self) -> Parts {
        self.low(Width::W128)
    }
}

/// A set of flags and of parts of registers.
///
/// A general register is cut at bits 8, 16 and 32, and an `xmm` register at bits 32 and 64. Liveness over these parts
/// is what gives parameters, results and phis their true widths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Parts(u128);

const FIRST_FLAG: u32 = 112;

/// The parts of each register that the decoder knows, by its number there.
static DECODED: [Parts; 256] = {
    use iced_x86::Register as R;
    let mut table = [Parts::NONE; 256];
    let mut number = 0;
    while number < 16 {
        let (general, vector, at) = (Reg(number), Reg::xmm(number), number as usize);
        // `ah` to `bh` come between `bl` and `spl`.
        table[R::AL as usize + if at < 4 { at } else { at + 4 }] = general.low(Width::W8);
        if at < 4 {
            table[R::AH as usize + at] = Parts(2 << general.first_part());
        }
        table[R::AX as usize + at] = general.low(Width::W16);
        table[R::EAX as usize + at] = general.low(Width::W32);
        table[R::RAX as usize + at] = general.whole();
        table[R::XMM0 as usize + at] = vector.whole();
        table[R::YMM0 as usize + at] = vector.whole();
        table[R::ZMM0 as usize + at] = vector.whole();
        number += 1;
    }
    table
};

/// Each bit of a byte repeated four times, as for general registers, and three times, as for `xmm` ones.
static SPREAD: [[u32; 2]; 256] = {
    let mut table = [[0; 2]; 256];
    let mut byte = 1;
    while byte < 256 {
        let ([general, vector], low) = (table[byte / 2], byte as u32 & 1);
        table[byte] = [general << 4 | (15 * low), vector << 3 | (7 * low)];
        byte += 1;
    }
    table
};

impl Parts {
    pub const NONE: Parts = Parts(0);
    pub const ALL: Parts = Parts((1 << (FIRST_FLAG + 6)) - 1);
    pub const FLAGS: Parts = Parts::flags(0x3f);
    pub const GENERAL: Parts = Parts(u64::MAX as u128);
    /// The lowest part of every register.
    pub const LOWEST: Parts = Parts(0o1111_1111_1111_1111 << 64 | 0x1111_1111_1111_1111);

    #[inline]
    pub fn of(register: iced_x86::Register) -> Parts {
        DECODED[register as usize]
    }

    /// The flags in a mask of [`Flag::mask`] bits.
    pub const fn flags(mask: u128) -> Parts {
        Parts(mask << FIRST_FLAG)
    }

    pub const fn flag(flag: Flag) -> Parts {
        Parts::flags(flag.mask())
    }

    /// The set with every part of these registers added.
    pub const fn with(self, registers: &[Reg]) -> Parts {
        match registers {
            [] => self,
            [first, rest @ ..] => Parts(self.0 | first.whole().0).with(rest),
        }
    }

    /// Every part of the registers in a set of [`Reg::bit`]s.
    #[inline]
    pub fn from_bits(bits: u32) -> Parts {
        let spread = |byte: u32, kind: usize| u128::from(SPREAD[(bits >> (8 * byte) & 0xff) as usize][kind]);
        Parts(spread(0, 0) | spread(1, 0) << 32 | spread(2, 1) << 64 | spread(3, 1) << 88)
    }

    /// The [`Reg::bit`]s of the registers that it touches.
    #[inline]
    pub fn bits(self) -> u32 {
        self.registers().fold(0, |bits, reg| bits | reg.bit())
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn meets(self, other: Parts) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub fn has(self, reg: Reg) -> bool {
        self.meets(reg.whole())
    }

    /// The registers that it touches, in order.
    #[inline]
    pub fn registers(self) -> impl Iterator<Item = Reg> {
        let (mut general, mut vector) = (self.0 as u64, ((self - Parts::FLAGS).0 >> 64) as u64);
        std::iter::from_fn(move || {
            if general != 0 {
                let number = general.trailing_zeros() / 4;
                general &= !(15 << (4 * number));
                return Some(Reg(number as u8));
            }
            let number = (vector != 0).then(|| vector.trailing_zeros() / 3)?;
            vector &= !(7 << (3 * number));
            Some(Reg::xmm(number as u8))
        })
    }

    /// The narrowest width that covers its parts of a register.
    #[inline]
    pub fn width(self, reg: Reg) -> Option<Width> {
        let highest = (((self & reg.whole()).0 >> reg.first_part()) as u8).checked_ilog2()?;
        Some(Width::ALL[highest as usize + if reg.is_vector() { 3 } else { 1 }])
    }

    /// Its parts of a register from the lowest up to the first gap.
    pub fn unbroken(self, reg: Reg) -> Parts {
        let count = (self.0 >> reg.first_part()).trailing_ones().min(4);
        Parts(((1 << count) - 1) << reg.first_part()) & reg.whole()
    }

    /// Its parts of one register, as the same parts of another of the same class.
    #[inline]
    pub fn moved(self, from: Reg, to: Reg) -> Parts {
        Parts((self & from.whole()).0 >> from.first_part() << to.first_part())
    }
}

impl BitOr for Parts {
    type Output = Parts;

    #[inline]
    fn bitor(self, other: Parts) -> Parts {
        Parts(self.0 | other.0)
    }
}

impl BitAnd for Parts {
    type Output = Parts;

    #[inline]
    fn bitand(self, other: Parts) -> Parts {
        Parts(self.0 & other.0)
    }
}

impl Sub for Parts {
    type Output = Parts;

    #[inline]
    fn sub(self, other: Parts) -> Parts {
        Parts(self.0 & !other.0)
    }
}

impl BitOrAssign for Parts {
    #[inline]
    fn bitor_assign(&mut self, other: Parts) {
        self.0 |= other.0;
    }
}

impl BitAndAssign for Parts {
    #[inline]
    fn bitand_assign(&mut self, other: Parts) {
        self.0 &= other.0;
    }
}

impl FromIterator<Parts> for Parts {
    fn from_iter<I: IntoIterator<Item = Parts>>(sets: I) -> Parts {
        sets.into_iter().fold(Parts::NONE, Parts::bitor)
    }
}
