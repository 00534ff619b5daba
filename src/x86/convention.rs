//! Calling conventions, as data.

use smallvec::SmallVec;

use super::registers::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, Reg, RegSet, RegUnits, XMM0};
use crate::ir::{Class, Width};

/// Where an argument or a result travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// In a register.
    Register(Reg),
    /// So many bytes above the stack pointer, as it is just before the call instruction.
    Stack(u32),
}

impl Place {
    /// The kind of value that it carries at a width.
    pub fn class(self, width: Width) -> Class {
        match self {
            Place::Register(reg) => reg.class(),
            Place::Stack(_) => Class::default_for(width),
        }
    }
}

/// Which pairs of stack slots hold a `long double`, a bit for each of the first pairs. Any others travel as integers.
pub(crate) type ExtendedPairs = u64;

/// The bit for the pair that starts so many bytes above the stack pointer, if one does.
pub(crate) fn pair_at(above: i32) -> ExtendedPairs {
    if above >= 0 && above % 16 == 0 { 1u64.unbounded_shl(above as u32 / 16) } else { 0 }
}

pub(crate) fn extended_pairs(layout: &[(Place, Width)]) -> ExtendedPairs {
    layout.iter().fold(0, |pairs, param| match *param {
        (Place::Stack(above), Width::W80) => pairs | pair_at(above as i32),
        _ => pairs,
    })
}

/// Places with the widths of their values, in the order of a C declaration.
pub(crate) type Layout = SmallVec<[(Place, Width); 6]>;

/// The register and the width of each result.
pub(crate) type Results = SmallVec<[(Reg, Width); 2]>;

/// Which registers carry arguments and results, and which of them a call may change.
#[derive(Debug, PartialEq, Eq)]
pub struct Convention {
    pub(crate) int_arguments: &'static [Reg],
    pub(crate) float_arguments: &'static [Reg],
    int_results: &'static [Reg],
    float_results: &'static [Reg],
    /// Whether an argument uses up its position in both lists of registers.
    pub(crate) positional: bool,
    /// The bytes that a caller leaves free for the callee, below the stack arguments.
    pub(crate) home_space: u32,
    /// The bytes below the stack pointer that a function may use.
    pub(crate) red_zone: i32,
    /// The register in which a variadic function is told how many vector registers hold arguments.
    pub(crate) vector_count: Option<Reg>,
    /// The registers that a call may change.
    pub(crate) caller_saved: RegSet,
    /// All the registers for arguments and for results.
    pub(crate) argument_set: RegSet,
    pub(crate) result_set: RegSet,
}

const XMM: [Reg; 8] = [XMM0, Reg::xmm(1), Reg::xmm(2), Reg::xmm(3), Reg::xmm(4), Reg::xmm(5), Reg::xmm(6), Reg::xmm(7)];
const X87_RESULTS: [Reg; 2] = [Reg::st(0), Reg::st(1)];
const SCRATCH: [Reg; 7] = [RAX, RCX, RDX, R8, R9, R10, R11];

impl Convention {
    /// The convention of Linux, macOS and the BSDs.
    pub const SYSTEM_V: Convention = Convention {
        int_arguments: &[RDI, RSI, RDX, RCX, R8, R9],
        float_arguments: &XMM,
        int_results: &[RAX, RDX],
        float_results: XMM.split_at(2).0,
        positional: false,
        home_space: 0,
        red_zone: 128,
        vector_count: Some(RAX),
        caller_saved: RegSet::VECTOR.union(RegSet::NEVER_SAVED).with(&SCRATCH).with(&[RSI, RDI]),
        argument_set: RegSet::NONE,
        result_set: RegSet::NONE,
    }
    .with_sets();

    /// The convention of Windows.
    pub const MICROSOFT: Convention = Convention {
        int_arguments: &[RCX, RDX, R8, R9],
        float_arguments: XMM.split_at(4).0,
        int_results: &[RAX],
        float_results: &[XMM0],
        positional: true,
        home_space: 32,
        red_zone: 0,
        vector_count: None,
        caller_saved: RegSet::NEVER_SAVED.with(&SCRATCH).with(XMM.split_at(6).0),
        argument_set: RegSet::NONE,
        result_set: RegSet::NONE,
    }
    .with_sets();

    const fn with_sets(self) -> Convention {
        let argument_set = RegSet::NONE.with(self.int_arguments).with(self.float_arguments);
        Convention { argument_set, result_set: RegSet::NONE.with(self.int_results).with(self.float_results), ..self }
    }

    /// Where arguments of these classes go.
    pub fn argument_places(&self, classes: impl IntoIterator<Item = Class>) -> impl Iterator<Item = Place> {
        let (mut used, mut stacked) = ([0, 0], 0u32);
        classes.into_iter().map(move |class| {
            if class == Class::Extended {
                stacked = stacked.next_multiple_of(2) + 2;
                return self.stack_place(stacked - 2);
            }
            let registers = if class == Class::Int { self.int_arguments } else { self.float_arguments };
            let position = &mut used[if self.positional { 0 } else { class as usize }];
            *position += 1;
            registers.get(*position - 1).map(|&reg| Place::Register(reg)).unwrap_or_else(|| {
                stacked += 1;
                self.stack_place(stacked - 1)
            })
        })
    }

    /// Where results of these classes go. There are two registers of each class at most.
    pub fn result_registers(&self, classes: impl IntoIterator<Item = Class>) -> impl Iterator<Item = Reg> {
        let mut registers = [self.int_results.iter(), self.float_results.iter(), X87_RESULTS.iter()];
        classes.into_iter().map_while(move |class| registers[class as usize].next().copied())
    }

    /// Whether a register can carry an argument.
    pub fn passes_in(&self, reg: Reg) -> bool {
        self.argument_set.has(reg)
    }

    /// Whether a register can carry a result.
    pub fn returns_in(&self, reg: Reg) -> bool {
        self.result_set.has(reg)
    }

    /// Whether a call may change a register.
    pub fn clobbers(&self, reg: Reg) -> bool {
        self.caller_saved.has(reg)
    }

    /// The register in which a variadic function is told how many vector registers hold arguments.
    pub fn vector_count(&self) -> Option<Reg> {
        self.vector_count
    }

    /// The bytes that a caller leaves free for the callee, below the stack arguments.
    pub fn home_space(&self) -> u32 {
        self.home_space
    }

    /// The bytes below the stack pointer that a function may use.
    pub fn red_zone(&self) -> i32 {
        self.red_zone
    }

    /// The register of the first result of a class.
    pub(crate) fn first_result(&self, class: Class) -> Reg {
        [self.int_results, self.float_results][class as usize][0]
    }

    /// Those of both classes.
    pub(crate) fn first_results(&self) -> RegSet {
        RegSet::NONE.with(&[self.int_results[0], self.float_results[0]])
    }

    /// The register of the second result of a class, as a set that is empty if there is none.
    pub(crate) fn second_result(&self, class: Class) -> RegSet {
        RegSet::NONE.with(&[self.int_results, self.float_results][class as usize][1..])
    }

    /// The place of the stack argument with this index.
    pub(crate) fn stack_place(&self, index: u32) -> Place {
        Place::Stack(self.home_space + 8 * index)
    }

    /// The integer argument registers up to the last one among these, unless a float may stand between.
    pub(crate) fn up_to(&self, registers: RegSet) -> RegUnits {
        let count = self.int_arguments.iter().rposition(|&reg| registers.has(reg)).map_or(0, |last| last + 1);
        self.int_arguments[..count].iter().filter(|_| !self.positional).map(|reg| reg.whole()).collect()
    }

    /// The arguments that cover these units and so many stack slots, with every gap filled.
    pub(crate) fn layout(&self, units: RegUnits, stack_slots: u32, extended: ExtendedPairs) -> Layout {
        let is_extended = |index: u32| {
            !self.positional && (index | 1) < stack_slots && extended & pair_at(8 * (index as i32 & !1)) != 0
        };
        let has_words = !(0..stack_slots).all(is_extended);
        let count = |registers: &[Reg]| registers.iter().rposition(|&reg| units.has(reg)).map_or(0, |last| last + 1);
        let ints = if has_words { self.int_arguments.len() } else { count(self.int_arguments) };
        let floats = count(self.float_arguments);
        let placed = |&reg: &Reg| (Place::Register(reg), units.width(reg).unwrap_or(Width::W64));
        let mut layout: Layout = if self.positional {
            let pairs = self.int_arguments.iter().zip(self.float_arguments).take(ints.max(floats));
            pairs.map(|(int, float)| placed(if units.has(*float) && !units.has(*int) { float } else { int })).collect()
        } else {
            self.int_arguments[..ints].iter().chain(&self.float_arguments[..floats]).map(placed).collect()
        };
        let starts = (0..stack_slots).filter(|&index| index % 2 == 0 || !is_extended(index));
        layout.extend(
            starts.map(|index| (self.stack_place(index), if is_extended(index) { Width::W80 } else { Width::W64 })),
        );
        layout
    }

    /// How many stack slots some arguments span, with the gaps that align them.
    pub(crate) fn stack_slots(&self, layout: &[(Place, Width)]) -> u32 {
        let end = |&(place, width): &(Place, Width)| match place {
            Place::Stack(above) => (above + width.bytes()).saturating_sub(self.home_space).div_ceil(8),
            Place::Register(_) => 0,
        };
        layout.iter().map(end).max().unwrap_or(0)
    }

    /// Declared arguments, as a call in the IR can pass them. There a stack slot holds an integer, so a `double` that
    /// overflows its registers has to come after every integer register.
    pub(crate) fn passable(&self, layout: Layout) -> Layout {
        let slots = self.stack_slots(&layout);
        let places = self.argument_places(layout.iter().map(|&(place, width)| place.class(width)));
        if places.eq(layout.iter().map(|&(place, _)| place)) {
            layout
        } else {
            self.layout(units_in(&layout), slots, extended_pairs(&layout))
        }
    }

    /// The results of a function that leaves so many values on the x87's stack.
    pub(crate) fn x87_results(&self, count: u8) -> Results {
        X87_RESULTS[..count.into()].iter().map(|&reg| (reg, Width::W80)).collect()
    }

    /// The units of [`Convention::results`].
    pub(crate) fn dense_results(&self, units: RegUnits) -> RegUnits {
        self.results(units).into_iter().map(|(reg, width)| reg.low(width)).collect()
    }

    /// The results that cover these units, with every gap filled.
    pub(crate) fn results(&self, units: RegUnits) -> Results {
        let mut results = Results::new();
        for registers in [self.int_results, self.float_results] {
            let count = registers.iter().rposition(|&reg| units.has(reg)).map_or(0, |last| last + 1);
            results.extend(registers[..count].iter().map(|&reg| (reg, units.width(reg).unwrap_or(Width::W64))));
        }
        // A vector is only ever returned alone.
        if results.len() > 1 {
            results.iter_mut().for_each(|(_, width)| *width = Width::W64.min(*width));
        }
        results
    }
}

/// The units of registers that a layout uses.
pub(crate) fn units_in(layout: &[(Place, Width)]) -> RegUnits {
    let units = |&(place, width): &(Place, Width)| match place {
        Place::Register(reg) => reg.low(width),
        Place::Stack(_) => RegUnits::NONE,
    };
    layout.iter().map(units).collect()
}
