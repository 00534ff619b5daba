//! Registers, sets of them, and sets of register units.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Range, Sub, SubAssign};

use iced_x86::Register;

use crate::ir::{Class, Flag, Width};

/// A register: the sixteen general ones in encoding order, the sixteen `xmm` ones, the upper halves of the sixteen `ymm`
/// ones, the x87's stack from the top down, and the condition bits of its status word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u8);

pub(super) const RAX: Reg = Reg(0);
pub(super) const RBX: Reg = Reg(3);
pub(super) const RCX: Reg = Reg(1);
pub(super) const RDX: Reg = Reg(2);
pub(super) const RSP: Reg = Reg(4);
pub(super) const RBP: Reg = Reg(5);
pub(super) const RSI: Reg = Reg(6);
pub(super) const RDI: Reg = Reg(7);
pub(super) const R8: Reg = Reg(8);
pub(super) const R9: Reg = Reg(9);
pub(super) const R10: Reg = Reg(10);
pub(super) const R11: Reg = Reg(11);
pub(super) const XMM0: Reg = Reg::xmm(0);
pub(super) const X87_CONDITION: Reg = Reg(Reg::X87_STACK.end as u8);

macro_rules! spellings {
    ($($byte:ident $word:ident $double:ident $quad:ident),*; $($number:literal)*; $($vector:literal)*; $($depth:literal)*) => {
        [
            $([concat!(stringify!($byte), "_bit"), stringify!($byte), stringify!($word), stringify!($double),
               stringify!($quad), concat!(stringify!($quad), "_wide")],)*
            $([concat!("r", $number, "_bit"), concat!("r", $number, "b"), concat!("r", $number, "w"),
               concat!("r", $number, "d"), concat!("r", $number), concat!("r", $number, "_wide")],)*
            $([concat!("xmm", $vector); 6],)*
            $([concat!("ymm", $vector, "_high"); 6],)*
            $([concat!("st", $depth); 6],)*
            ["fsw"; 6],
        ]
    };
}

/// Each register's name at each [`Width`].
static SPELLINGS: [[&str; 6]; Reg::COUNT] = spellings!(
    al ax eax rax, cl cx ecx rcx, dl dx edx rdx, bl bx ebx rbx, spl sp esp rsp, bpl bp ebp rbp, sil si esi rsi,
    dil di edi rdi; 8 9 10 11 12 13 14 15; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; 0 1 2 3 4 5 6 7
);

/// The first bit and the end of each unit of each register.
static SPANS: [[(u8, u8); UNITS]; Reg::COUNT] = {
    let (mut spans, mut at) = ([[(0, 0); UNITS]; Reg::COUNT], 0);
    while at < UNITS * Reg::COUNT {
        let (cuts, unit) = (Reg((at / UNITS) as u8).cuts(), at % UNITS);
        let start = if cuts[unit].bits() == cuts[0].bits() { 0 } else { cuts[unit - 1].bits() };
        spans[at / UNITS][unit] = (start as u8, cuts[unit].bits() as u8);
        at += 1;
    }
    spans
};

impl Reg {
    /// The number of registers. Every set of registers takes its size from this.
    pub const COUNT: usize = 57;
    /// The number of general registers, which come first.
    pub const GENERAL_COUNT: usize = 16;
    /// The positions of the x87's stack.
    pub const X87_STACK: Range<usize> = 48..56;
    /// The stack pointer.
    pub const STACK_POINTER: Reg = RSP;
    /// The register that holds the frame pointer, in code that keeps one.
    pub const FRAME_POINTER: Reg = RBP;
    /// The register through which clang reaches a realigned frame, once the stack pointer has left it.
    pub(crate) const BASE_POINTER: Reg = RBX;

    /// The general register with this number.
    pub const fn general(number: u8) -> Reg {
        Reg(number)
    }

    /// The general or vector register that DWARF gives this number.
    pub(crate) fn from_dwarf(number: u16) -> Option<Reg> {
        match number {
            0..=7 => Some(Reg::general([0, 2, 1, 3, 6, 7, 5, 4][usize::from(number)])),
            8..=15 => Some(Reg::general(number as u8)),
            17..=32 => Some(Reg::xmm(number as u8 - 17)),
            _ => None,
        }
    }

    /// The `xmm` register with this number.
    pub const fn xmm(number: u8) -> Reg {
        Reg(Reg::GENERAL_COUNT as u8 + number)
    }

    /// The upper half of the `ymm` register with this number.
    pub const fn upper(number: u8) -> Reg {
        Reg::xmm(number).upper_half()
    }

    /// The register that lies so far below the top of the x87's stack.
    pub const fn st(depth: u8) -> Reg {
        Reg(Reg::X87_STACK.start as u8 + depth)
    }

    /// What extends an `xmm` register to 256 bits.
    pub(crate) const fn upper_half(self) -> Reg {
        Reg(self.0 + 16)
    }

    /// Every register.
    pub fn all() -> impl Iterator<Item = Reg> {
        RegSet::ALL.iter()
    }

    /// The register of which a decoded one is a part.
    pub(super) fn of(register: Register) -> Option<Reg> {
        let number = register.full_register().number() as u8;
        match register {
            _ if register.is_gpr() => Some(Reg(number)),
            _ if register.is_vector_register() && number < 16 => Some(Reg::xmm(number)),
            _ => None,
        }
    }

    /// Its position among all registers.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The kind of value that it carries.
    pub fn class(self) -> Class {
        if self.is_vector() { Class::Float } else { Class::default_for(self.width()) }
    }

    /// How many bits it holds.
    pub const fn width(self) -> Width {
        self.cuts()[UNITS - 1]
    }

    /// Its name at a width: `eax` at 32 bits.
    pub fn name(self, width: Width) -> &'static str {
        self.spellings()[(width as usize).min(5)]
    }

    pub(crate) fn spellings(self) -> &'static [&'static str; 6] {
        &SPELLINGS[self.index()]
    }

    /// Whether it is an `xmm` register, or the upper half of a `ymm` one.
    pub(crate) const fn is_vector(self) -> bool {
        self.index() >= Reg::GENERAL_COUNT && self.index() < Reg::X87_STACK.start
    }

    /// The width that each of its units reaches up to.
    const fn cuts(self) -> [Width; UNITS] {
        use Width::*;
        match self {
            _ if self.index() < Reg::GENERAL_COUNT => [W8, W16, W32, W64],
            _ if self.is_vector() => [W32, W32, W64, W128],
            X87_CONDITION => [W16; UNITS],
            _ => [W80; UNITS],
        }
    }

    /// The units that hold its low bits.
    #[inline]
    pub(crate) fn low(self, width: Width) -> RegUnits {
        self.bits(0, width)
    }

    /// The units that hold so many of its bits, from bit `low` up.
    #[inline]
    pub(crate) fn bits(self, low: u32, width: Width) -> RegUnits {
        let (spans, own) = (&SPANS[self.index()], RegSet::of(self));
        let overlaps = |unit: usize| u32::from(spans[unit].0) < low + width.bits() && low < u32::from(spans[unit].1);
        RegUnits(std::array::from_fn(|unit| if overlaps(unit) { own } else { RegSet::NONE }))
    }

    #[inline]
    pub(crate) const fn whole(self) -> RegUnits {
        RegSet::of(self).units()
    }
}

/// The flags follow the registers in a set's words.
const WORDS: usize = (Reg::COUNT + Flag::ALL.len()).div_ceil(64);

/// A set of whole registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct RegSet([u64; WORDS]);

impl RegSet {
    pub const NONE: RegSet = RegSet([0; WORDS]);
    pub const ALL: RegSet = RegSet::range(0, Reg::COUNT);
    pub const GENERAL: RegSet = RegSet::range(0, Reg::GENERAL_COUNT);
    pub const VECTOR: RegSet = RegSet::range(Reg::GENERAL_COUNT, Reg::upper(0).index());
    pub const UPPER: RegSet = RegSet::range(Reg::upper(0).index(), Reg::X87_STACK.start);
    pub const X87_STACK: RegSet = RegSet::range(Reg::X87_STACK.start, Reg::X87_STACK.end);
    /// The x87's stack and its condition bits.
    pub const X87: RegSet = RegSet::range(Reg::X87_STACK.start, Reg::COUNT);
    /// The registers that no convention has a callee keep.
    pub(super) const NEVER_SAVED: RegSet = RegSet::range(Reg::upper(0).index(), Reg::COUNT);

    #[inline]
    const fn with_position(mut self, position: usize) -> RegSet {
        self.0[position / 64] |= 1 << (position % 64);
        self
    }

    const fn range(start: usize, end: usize) -> RegSet {
        if start < end { RegSet::range(start + 1, end).with_position(start) } else { RegSet::NONE }
    }

    #[inline]
    pub const fn of(reg: Reg) -> RegSet {
        RegSet::NONE.with_position(reg.index())
    }

    /// The set with these registers added.
    pub const fn with(self, registers: &[Reg]) -> RegSet {
        match registers {
            [] => self,
            [first, rest @ ..] => self.with_position(first.index()).with(rest),
        }
    }

    pub(super) const fn union(mut self, other: RegSet) -> RegSet {
        let mut at = 0;
        while at < WORDS {
            self.0[at] |= other.0[at];
            at += 1;
        }
        self
    }

    /// Every unit of its registers.
    #[inline]
    pub const fn units(self) -> RegUnits {
        RegUnits([self; UNITS])
    }

    #[inline]
    pub fn has(self, reg: Reg) -> bool {
        self.meets(RegSet::of(reg))
    }

    /// Its registers, in order.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = Reg> + Clone {
        std::iter::from_fn(move || {
            let (at, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
            let position = 64 * at + word.trailing_zeros() as usize;
            *word &= *word - 1;
            Some(Reg(position as u8))
        })
    }
}

/// How many units a register is cut into.
const UNITS: usize = 4;

/// A set of flags and of register units: the pieces of a register that instructions read and write apart.
///
/// A general register is cut at bits 8, 16 and 32, and an `xmm` register at bits 32 and 64. Liveness over units is what
/// gives parameters, results and phis their true widths. There is one [`RegSet`] for each unit, and the flags lie past
/// the registers in the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RegUnits([RegSet; UNITS]);

impl RegUnits {
    pub const NONE: RegUnits = RegSet::NONE.units();
    pub const FLAGS: RegUnits = RegUnits::lowest(RegSet::range(Reg::COUNT, Reg::COUNT + Flag::ALL.len()));
    pub const ALL: RegUnits = {
        let mut all = RegSet::ALL.units();
        all.0[0] = RegSet::range(0, Reg::COUNT + Flag::ALL.len());
        all
    };

    /// The lowest unit of each of these registers.
    #[inline]
    pub const fn lowest(registers: RegSet) -> RegUnits {
        let mut units = RegUnits::NONE;
        units.0[0] = registers;
        units
    }

    #[inline]
    pub const fn flag(flag: Flag) -> RegUnits {
        RegUnits::lowest(RegSet::NONE.with_position(Reg::COUNT + flag as usize))
    }

    /// The set for each unit.
    #[inline]
    pub fn sets(self) -> [RegSet; UNITS] {
        self.0
    }

    #[inline]
    pub fn from_sets(sets: [RegSet; UNITS]) -> RegUnits {
        RegUnits(sets)
    }

    /// The registers that it touches.
    #[inline]
    pub fn registers(self) -> RegSet {
        self.0.into_iter().collect::<RegSet>() & RegSet::ALL
    }

    #[inline]
    pub fn has(self, reg: Reg) -> bool {
        self.registers().has(reg)
    }

    /// The narrowest width that covers its units of a register.
    #[inline]
    pub fn width(self, reg: Reg) -> Option<Width> {
        self.0.iter().rposition(|set| set.has(reg)).map(|unit| reg.cuts()[unit])
    }

    /// Its units of a register from the lowest up to the first gap.
    pub fn unbroken(self, reg: Reg) -> RegUnits {
        let count = self.0.iter().take_while(|set| set.has(reg)).count();
        count.checked_sub(1).map_or(RegUnits::NONE, |last| reg.low(reg.cuts()[last]))
    }

    /// The same values, by the names that they had before so many pops of the x87's stack.
    #[inline]
    pub fn before_pops(self, pops: i8) -> RegUnits {
        if pops == 0 {
            return self;
        }
        let held = (0..8).filter(|&depth| self.has(Reg::st(depth as u8))).map(|depth| depth + pops);
        let earlier: RegSet = held.filter(|&depth| depth < 8).map(|depth| Reg::st(depth.rem_euclid(8) as u8)).collect();
        (self - RegSet::X87_STACK.units()) | earlier.units()
    }

    /// Its units of one register, as the same units of another of the same class.
    #[inline]
    pub fn moved(self, from: Reg, to: Reg) -> RegUnits {
        RegUnits(self.0.map(|set| if set.has(from) { RegSet::of(to) } else { RegSet::NONE }))
    }
}

/// Several sets of general registers, in one word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GeneralSets([u16; UNITS]);

impl GeneralSets {
    #[inline]
    pub fn can_hold(sets: &[RegSet; UNITS]) -> bool {
        (sets.iter().copied().collect::<RegSet>() - RegSet::GENERAL).is_empty()
    }

    #[inline]
    pub fn pack(sets: [RegSet; UNITS]) -> GeneralSets {
        GeneralSets(sets.map(|set| set.0[0] as u16))
    }

    #[inline]
    pub fn unpack(self) -> [RegSet; UNITS] {
        self.0.map(|bits| RegSet(std::array::from_fn(|word| if word == 0 { bits.into() } else { 0 })))
    }
}

macro_rules! set_operations {
    ($set:ident, $difference:expr) => {
        set_operations!($set, BitOr bitor BitOrAssign bitor_assign, |a, b| a | b);
        set_operations!($set, BitAnd bitand BitAndAssign bitand_assign, |a, b| a & b);
        set_operations!($set, Sub sub SubAssign sub_assign, $difference);

        impl $set {
            #[inline]
            pub fn is_empty(self) -> bool {
                self == $set::NONE
            }

            #[inline]
            pub fn meets(self, other: $set) -> bool {
                !(self & other).is_empty()
            }
        }

        impl FromIterator<$set> for $set {
            #[inline]
            fn from_iter<I: IntoIterator<Item = $set>>(sets: I) -> $set {
                sets.into_iter().fold($set::NONE, $set::bitor)
            }
        }
    };
    ($set:ident, $op:ident $method:ident $assign:ident $assign_method:ident, $each:expr) => {
        impl $op for $set {
            type Output = $set;

            #[inline]
            fn $method(self, other: $set) -> $set {
                $set(zip_with(self.0, other.0, $each))
            }
        }

        impl $assign for $set {
            #[inline]
            fn $assign_method(&mut self, other: $set) {
                *self = self.$method(other);
            }
        }
    };
}
set_operations!(RegSet, |a, b| a & !b);
set_operations!(RegUnits, |a, b| a - b);

#[inline]
fn zip_with<T: Copy, const N: usize>(a: [T; N], b: [T; N], combine: impl Fn(T, T) -> T) -> [T; N] {
    std::array::from_fn(|at| combine(a[at], b[at]))
}

impl FromIterator<Reg> for RegSet {
    fn from_iter<I: IntoIterator<Item = Reg>>(registers: I) -> RegSet {
        registers.into_iter().map(RegSet::of).collect()
    }
}
