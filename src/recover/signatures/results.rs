//! Reads a function's results off what reaches its returns.

use super::reaching::{Outputs, Reaching};
use super::returns::ReturnSigns;
use crate::ir::{Class, Width};
use crate::x86::{Convention, Reg, RegSet, RegUnits};

/// C returns no more than two eightbytes in registers.
const MAX_RESULTS: usize = 2;

/// As many of these results as C can return together, taken in order.
pub(super) fn returnable(convention: &Convention, wanted: impl IntoIterator<Item = RegUnits>) -> RegUnits {
    let mut kept = RegUnits::NONE;
    for units in wanted {
        let firsts = units.registers() & convention.first_results();
        for reg in firsts.iter().chain(((units.registers() & convention.result_set) - firsts).iter()) {
            let more = convention.dense_results(kept | (units & reg.whole()));
            let fits = more.registers().iter().count() <= if convention.positional { 1 } else { MAX_RESULTS };
            // A vector is only ever returned alone.
            kept = if fits && (kept - more).is_empty() { more } else { kept };
        }
    }
    kept
}

/// Those of the registers in a read whose lowest bits it needs. Code that builds a byte reads the rest for nothing.
pub(super) fn surely_read(read: RegUnits) -> RegUnits {
    read.registers().iter().filter(|&reg| read.meets(RegUnits::lowest(RegSet::of(reg)))).map(Reg::whole).collect()
}

/// What is left of these units as parts of a pair, each of which has up to 64 bits.
pub(super) fn halves(units: RegUnits) -> RegUnits {
    units & units.registers().iter().map(|reg| reg.low(Width::W64)).collect()
}

impl Reaching {
    /// The units of a register that hold its value.
    fn value(&self, reg: Reg) -> RegUnits {
        let default = if reg.is_vector() || !self.defined.has(reg) { Width::W64 } else { Width::W32 };
        let filled = reg.low(self.filled.width(reg).unwrap_or(default));
        // Where only the low byte is written on some path, the rest is not part of the result on any.
        Some(self.defined.unbroken(reg) & filled)
            .filter(|units| !units.is_empty() && !reg.is_vector())
            .unwrap_or(filled)
    }

    /// The units of a register that hold half of a pair. Where it comes in as a parameter, any of them may.
    fn half(&self, reg: Reg) -> RegUnits {
        if self.defined.has(reg) { halves(self.value(reg)) } else { reg.low(Width::W64) }
    }

    /// The registers that may hold a result. `reads` are those that the function reads as parameters, and `unread` those
    /// that it may be given besides.
    fn possible(&self, convention: &Convention, reads: RegSet, unread: RegSet) -> RegSet {
        // A parameter may be returned as it came, on some paths or on all.
        let mut partly = (self.produced_on_some & (reads | unread)) | (reads & self.intact & RegSet::VECTOR);
        // So may the second half of a pair of floats whose first half is changed.
        let first = convention.first_result(Class::Float);
        if reads.has(first) && self.produced_on_some.has(first) && self.value(first).width(first) >= Some(Width::W64) {
            partly |= convention.second_result(Class::Float) & self.intact;
        }
        // And that of a pair of integers, whose first half is a whole word.
        let first = convention.first_result(Class::Int);
        if self.fresh.has(first) && self.filled.width(first) == Some(Width::W64) {
            partly |= convention.second_result(Class::Int) & reads & self.intact;
        }
        let possible = (self.produced | partly) & self.obtainable & convention.result_set;
        let has_first = |reg: &Reg| possible.has(convention.first_result(reg.class())) || reg.is_vector();
        possible.iter().filter(has_first).collect()
    }

    /// A function that `ends_idle` may still return what it inlined, but then nothing has read that.
    pub fn outputs(
        mut self,
        convention: &Convention,
        reads: RegSet,
        is_given_float: bool,
        signs: ReturnSigns,
    ) -> Outputs {
        let [int, float] = [Class::Int, Class::Float].map(|class| convention.first_result(class));
        self.filled |= if signs.is_extended { int.whole() } else { RegUnits::NONE };
        let is_certain = |reg: Reg| self.otherwise_dead.has(reg) && (reg == int || self.obtainable.has(reg));
        let is_scalar = |reg: Reg| self.filled.width(reg) != Some(Width::W128);
        let (half, floats) = (signs.passed_half, convention.result_set & RegSet::VECTOR);
        let [without, with] =
            [half, half | floats].map(|unread| self.possible(convention, reads | signs.masked, unread));
        let mut possible = if is_given_float { with } else { without };
        let (mut certain, mut offered) = (RegUnits::NONE, RegUnits::NONE);
        for first in [int, float] {
            let is_paired = |&second: &Reg| {
                // On the paths that do not write it, it holds a parameter or nothing that is read.
                (is_certain(second) || self.relayed.has(second))
                    && (self.defined.has(second) || signs.written_halves.has(second))
                    && (self.defined.has(first) || first.is_vector())
            };
            let second = convention.second_result(first.class()).iter().find(is_paired);
            certain |= match second {
                // Packed arithmetic fills the upper lanes of a pair's registers too.
                Some(second) => self.half(first) | self.half(second),
                None if is_certain(first) => self.value(first),
                None => RegUnits::NONE,
            };
        }
        if signs.ends_idle && !(self.fresh | self.otherwise_dead | self.relayed).meets(convention.first_results()) {
            (certain, possible) = (RegUnits::NONE, RegSet::NONE);
        } else if certain.is_empty() {
            // Either class may be the result, and C can return both.
            let has_float =
                is_scalar(float) && (self.fresh.has(float) || (possible & self.produced_on_some).has(float));
            offered |= if has_float { self.value(float) } else { RegUnits::NONE };
            offered |= if self.fresh.has(int) || self.defined.has(int) { self.value(int) } else { RegUnits::NONE };
        } else {
            // A function that makes a result of its own does not complete it with what an unused call left.
            possible -= self.produced_on_some - self.made_or_used;
        }
        let valued = self.valued.registers().units();
        let preferred = if self.fresh.has(float) && !self.fresh.has(int) { float.whole() } else { RegUnits::NONE };
        // What is left unread on every path comes before what is on some.
        let surest = certain & self.fresh.units();
        let offered =
            returnable(convention, [surest & valued, surest, certain & valued, certain, offered & preferred, offered]);
        let lanes =
            |reg: Reg| if reg.is_vector() { (self.valued & reg.whole()) | self.value(reg) } else { self.value(reg) };
        let has_whole_half = possible.has(float) && lanes(float).width(float) >= Some(Width::W64);
        let kept_half =
            if has_whole_half { convention.second_result(Class::Float) & self.intact } else { RegSet::NONE };
        let crowded_out = certain.registers() - offered.registers();
        // A float that has been copied to the first register may have been computed only for that.
        let copied = convention.second_result(Class::Float) - self.fresh - signs.written_halves;
        Outputs {
            offered,
            certain: certain & offered,
            // If more seems certain than C can return, any of it may be wrong.
            sure: if crowded_out.is_empty() { (certain & offered) - copied.units() } else { RegUnits::NONE },
            // Where a call has clobbered it, the second half of a pair may be one that is not read.
            crowded_out: crowded_out | ((signs.written_halves & self.otherwise_dead) - self.obtainable),
            possible: possible.iter().map(lanes).collect::<RegUnits>() | offered,
            carried: (self.carried | kept_half) & self.obtainable & convention.result_set,
            defined: self.defined & convention.result_set.units(),
            filled: self.filled,
            obtainable: self.obtainable & convention.result_set,
            awaits_float: without != with && !is_given_float,
        }
    }
}

impl Outputs {
    /// With what a call may `read` of the first float argument, if that stays in place and there is no other result.
    pub fn with_passed_float(self, convention: &Convention, at_return: &Reaching, read: RegUnits) -> Outputs {
        let float = convention.first_result(Class::Float);
        if !self.offered.is_empty() || !at_return.intact.has(float) {
            return self;
        }
        let offered = read.width(float).map_or(RegUnits::NONE, |width| float.low(width));
        Outputs { offered, possible: self.possible | offered, ..self }
    }
}

/// The registers of which a function may return more than these results hold.
pub(super) fn left_out(convention: &Convention, outputs: &Outputs, results: RegUnits) -> RegSet {
    readings(convention, outputs, outputs.possible, results) | (outputs.crowded_out - results.registers())
}

/// The other registers that a guess about the results has to name, although they are too unlikely to be cause for one.
pub(super) fn unlikely(convention: &Convention, outputs: &Outputs, results: RegUnits) -> RegSet {
    let others = outputs.carried - outputs.possible.registers() - results.registers();
    let found = readings(convention, outputs, halves(others.units()), results);
    // A second result never comes without the first.
    let named = found | left_out(convention, outputs, results);
    found | (named.iter().map(|reg| convention.first_result(reg.class())).collect::<RegSet>() - results.registers())
}

/// The registers in which these units add to the results, and C could return them beside what is sure.
fn readings(convention: &Convention, outputs: &Outputs, units: RegUnits, results: RegUnits) -> RegSet {
    let is_reading = |&reg: &Reg| {
        // What seems to be a vector may be the first half of a pair.
        let is_second = convention.second_result(Class::Float).has(reg);
        let sure = if is_second { halves(outputs.sure) } else { outputs.sure };
        let more = returnable(convention, [sure, units & reg.whole()]) - results;
        more.has(reg) && (reg.is_vector() || !results.has(reg))
    };
    units.registers().iter().filter(is_reading).collect()
}
