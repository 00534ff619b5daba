//! A set of constants, and how it spells a number.

use smallvec::SmallVec;

use crate::c::names::GlobalId;
use crate::ir::index_type;

index_type! {
    /// A [`ConstantSet`].
    SetId
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// A number is one of the constants.
    Values,
    /// It is some of them, or'ed together.
    Flags,
    /// The same, with the rest in octal.
    Modes,
    /// It is one of them, or a character.
    Characters,
}

#[derive(Clone, Copy, Debug)]
pub struct Constant<Name = GlobalId> {
    pub name: Name,
    pub value: i32,
    /// The bits that it decides, among flags.
    pub mask: i32,
}

pub struct ConstantSet {
    pub spelling: Spelling,
    pub constants: Vec<Constant>,
}

impl ConstantSet {
    /// The set of an enumeration. It is one of flags if its single bits make up all its values, and do not merely count.
    pub fn of_enumerators(constants: Vec<Constant>) -> ConstantSet {
        let values = || constants.iter().map(|constant| constant.value);
        let bits = values().filter(|value| value.count_ones() == 1).fold(0, |bits, bit| bits | bit);
        let combined = values().filter(|value| value.count_ones() > 1).count() as u32;
        let are_flags = bits.count_ones() >= 3 + 2 * combined && values().all(|value| value & !bits == 0);
        ConstantSet { spelling: if are_flags { Spelling::Flags } else { Spelling::Values }, constants }
    }

    pub fn has_flags(&self) -> bool {
        matches!(self.spelling, Spelling::Flags | Spelling::Modes)
    }

    /// The constants in a number, and the bits that they leave. Only one that `is_whole` says that a field is zero.
    pub fn split(&self, number: i32, is_whole: bool) -> (SmallVec<[Constant; 4]>, i32) {
        let (mut found, mut decided) = (SmallVec::new(), 0);
        if !self.has_flags() || number == 0 {
            found.extend(
                self.constants.iter().copied().find(|it| it.value == number && (is_whole || !self.has_flags())),
            );
            return if found.is_empty() { (found, number) } else { (found, 0) };
        }
        for &constant in self.constants.iter().filter(|it| it.value != 0 || is_whole && it.mask != 0) {
            if number & constant.mask == constant.value && decided & constant.mask == 0 {
                found.push(constant);
                decided |= constant.mask;
            }
        }
        (found, number & !decided)
    }
}
