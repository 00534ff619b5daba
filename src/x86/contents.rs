//! What the registers hold at each call and at a function's returns, and what that says about its results.

use super::Convention;
use super::effects::Effects;
use super::outline::{Outline, Step};
use super::registers::{Parts, RAX, RDX, Reg, XMM0};
use super::signatures::step_back;
use crate::ir::{BlockId, Width};

/// Facts about the registers at one point. The sets of whole registers are [`Reg::bit`]s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Contents {
    /// Written on every path, since entry or since a call lost them.
    defined: Parts,
    /// Holding something of note on some path: bits that may be set, or lanes with a value.
    pub filled: Parts,
    /// On no path lost to a call.
    pub intact: u32,
    /// The same, but counting what a callee would return in them if it were asked to.
    pub obtainable: u32,
    /// On every path written and not read since.
    pub fresh: u32,
    /// On some path written by an instruction that has no purpose unless the register is a result.
    unexplained: u32,
    /// On some path left as a callee returned them.
    relayed: u32,
}

/// What a function leaves in the result registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Gift {
    /// The results that it has if nothing is known of its callers.
    pub offered: Parts,
    /// Those that it has whatever its callers read.
    pub certain: Parts,
    defined: Parts,
    filled: Parts,
    obtainable: u32,
}

impl Gift {
    /// That of a function not yet looked at, or that does not return. It takes nothing from what other paths give.
    pub const PENDING: Gift =
        Gift { offered: Parts::NONE, certain: Parts::NONE, defined: Parts::ALL, filled: Parts::NONE, obtainable: !0 };

    pub fn declared(results: Parts) -> Gift {
        Gift { offered: results, certain: results, defined: results, filled: results, obtainable: results.bits() }
    }

    /// That of unknown code, which is taken to give these results and can be asked for any.
    pub fn unknown(convention: &Convention, results: Parts) -> Gift {
        Gift { certain: Parts::NONE, obtainable: convention.result_parts().bits(), ..Gift::declared(results) }
    }

    pub fn declaring(self, results: Parts) -> Gift {
        Gift { obtainable: self.obtainable | results.bits(), filled: self.filled & results, ..Gift::declared(results) }
    }

    /// With `rdx` as a second result, if that is what a multiplication or a division has left in it.
    pub fn with_spare_half(self, at_return: &Contents) -> Gift {
        let pair = RAX.whole() | RDX.whole();
        let has_half = at_return.fresh & RDX.bit() != 0 && self.defined.has(RAX) && self.offered.has(RAX);
        if has_half { Gift { offered: self.offered | pair, ..self } } else { self }
    }

    /// The results that serve a caller that reads these parts.
    pub fn serving(&self, read: Parts) -> Parts {
        let serve = |reg: Reg| {
            let width = read.width(reg).filter(|_| reg == RAX || self.obtainable & reg.bit() != 0)?;
            // The upper half is zero then, which is what the caller of a 32-bit function is given.
            let is_narrow = !reg.is_vector()
                && self.defined.unbroken(reg) == reg.whole()
                && self.filled.width(reg) == Some(Width::W32);
            Some(reg.low(if is_narrow { width.min(Width::W32) } else { width }))
        };
        RESULT_REGISTERS.into_iter().filter_map(serve).collect()
    }
}

impl Contents {
    const AT_ENTRY: Contents = Contents {
        defined: Parts::NONE,
        filled: Parts::NONE,
        intact: !0,
        obtainable: !0,
        fresh: 0,
        unexplained: 0,
        relayed: 0,
    };

    /// The registers that are written on every path.
    pub fn written(&self) -> u32 {
        self.defined.bits()
    }

    fn meet(self, other: Contents) -> Contents {
        Contents {
            defined: self.defined & other.defined,
            filled: self.filled | other.filled,
            intact: self.intact & other.intact,
            obtainable: self.obtainable & other.obtainable,
            fresh: self.fresh & other.fresh,
            unexplained: self.unexplained | other.unexplained,
            relayed: self.relayed | other.relayed,
        }
    }

    /// Leaves it to the other paths into a join to say which of these registers hold something.
    fn abstain(&mut self, registers: Parts) {
        self.defined |= registers;
        self.intact |= registers.bits();
        self.fresh |= registers.bits();
    }

    fn write(&mut self, registers: u32) {
        self.intact |= registers;
        self.obtainable |= registers;
        self.unexplained &= !registers;
        self.relayed &= !registers;
    }

    /// `live` is what is read after the step, other than by a return.
    fn step(&mut self, step: &Step, calls: &[(Effects, Gift)], live: Parts) {
        let unread = |registers: u32| {
            RESULT_REGISTERS
                .iter()
                .filter(|reg| registers & reg.bit() != 0 && !live.has(**reg))
                .fold(0, |bits, reg| bits | reg.bit())
        };
        match step {
            Step::Run(run) => {
                self.write(run.effects.writes.bits());
                self.defined |= run.effects.writes;
                self.filled = (self.filled - run.settled) | run.filled;
                self.fresh = self.fresh & !run.touched | run.fresh;
                self.unexplained |= unread(run.deliberate & !run.spoiled);
                if run.spoiled != 0 {
                    self.defined = self.defined - Parts::from_bits(run.spoiled);
                    (self.intact, self.fresh) = (self.intact & !run.spoiled, self.fresh & !run.spoiled);
                }
            }
            Step::Bitwise(bitwise) => {
                let (dst, src) = (bitwise.dst, bitwise.src);
                let source = src.map_or(Parts::NONE, |src| self.filled.moved(src, dst));
                // A scalar is combined with a mask that was loaded whole, and is still a scalar afterwards.
                let own = self.filled & dst.whole();
                let combined = if own.is_empty() || source.is_empty() {
                    (own | source) & dst.low(Width::W64)
                } else {
                    own & source
                };
                let is_vector = own == dst.whole() && src.is_none();
                self.write(dst.bit());
                self.defined |= dst.whole();
                self.filled = (self.filled - dst.whole())
                    | if !bitwise.reads_dst {
                        source
                    } else if is_vector {
                        own
                    } else {
                        combined
                    };
                self.fresh = self.fresh & !src.map_or(0, Reg::bit) | dst.bit();
                // Using a whole vector is purpose enough for writing it. A scalar may be both halves of a result.
                let used_whole = src.filter(|&src| self.filled.width(src) == Some(Width::W128)).map_or(0, Reg::bit);
                self.unexplained = self.unexplained & !used_whole | unread(dst.bit());
            }
            Step::Padding => self.fresh &= !RDX.bit(),
            Step::Call(site) => {
                let (effects, gift) = &calls[*site as usize];
                let (lost, given) = (effects.writes.bits(), (gift.offered & effects.writes).bits());
                let is_pending = gift.defined == Parts::ALL;
                let results = if is_pending { RAX.whole() } else { Parts::from_bits(given) };
                self.defined = (self.defined - effects.writes) | (gift.defined & results & effects.writes);
                self.filled = (self.filled - effects.writes) | (gift.filled & results & effects.writes);
                self.intact = self.intact & !lost | given;
                self.obtainable = self.obtainable & !lost | gift.obtainable & lost;
                self.fresh = self.fresh & !(lost | effects.reads.bits()) | given;
                self.unexplained &= !lost;
                self.relayed = self.relayed & !lost | unread(given);
            }
        }
    }

    /// Reads the results off the contents at the returns.
    pub fn gift(&self, convention: &Convention) -> Gift {
        let is_certain =
            |reg: Reg| self.unexplained & reg.bit() != 0 && (reg == RAX || self.obtainable & reg.bit() != 0);
        let is_likely = |reg: Reg| self.fresh & reg.bit() != 0 && self.filled.width(reg) != Some(Width::W128);
        let has_float = is_certain(XMM0) || (is_likely(XMM0) && !is_certain(RAX));
        let has_int =
            is_certain(RAX) || (!is_certain(XMM0) && (is_likely(RAX) || (!has_float && self.defined.has(RAX))));
        let value = |reg: Reg| {
            let filled =
                reg.low(self.filled.width(reg).unwrap_or(if reg.is_vector() { Width::W64 } else { Width::W32 }));
            // Where only `al` is written on some path, the rest is not part of the result on any.
            Some(self.defined.unbroken(reg) & filled)
                .filter(|parts| !parts.is_empty() && !reg.is_vector())
                .unwrap_or(filled)
        };
        let (mut offered, mut certain) = (Parts::NONE, Parts::NONE);
        for (first, second, is_offered) in [(RAX, RDX, has_int), (XMM0, Reg::xmm(1), has_float)] {
            let is_pair = (is_certain(second) || self.relayed & second.bit() != 0)
                && self.defined.has(second)
                && (self.defined.has(first) || first.is_vector())
                && convention.result_parts().has(second);
            if is_pair {
                certain |= value(first) | value(second);
            } else if is_certain(first) {
                certain |= value(first);
            } else if is_offered {
                offered |= value(first);
            }
        }
        let obtainable = self.obtainable & convention.result_parts().bits();
        Gift {
            offered: offered | certain,
            certain,
            defined: self.defined & convention.result_parts(),
            filled: self.filled,
            obtainable,
        }
    }
}

const RESULT_REGISTERS: [Reg; 4] = [RAX, RDX, XMM0, Reg::xmm(1)];

/// The contents before each call, and at the returns if there are any. `live_out` leaves out what a return reads.
/// `in_doubt` gives the argument registers that a call loses only if it returns, which nothing shows that it does.
pub(super) fn follow(
    outline: &Outline,
    calls: &[(Effects, Gift)],
    live_out: impl Fn(BlockId) -> Parts,
    in_doubt: impl Fn(usize) -> Parts,
) -> (Vec<Contents>, Option<Contents>) {
    let cfg = &outline.cfg;
    let effects: Vec<_> = calls.iter().map(|&(effects, _)| effects).collect();
    let mut before_calls = vec![Contents::AT_ENTRY; calls.len()];
    let mut at_entry = vec![None; cfg.block_count()];
    at_entry[0] = Some(Contents::AT_ENTRY);
    let mut queue: std::collections::VecDeque<_> = cfg.reverse_postorder().iter().copied().collect();
    let (mut is_queued, mut live_after) = (vec![true; cfg.block_count()], Vec::new());
    let mut returned = Vec::new();
    while let Some(block) = queue.pop_front() {
        is_queued[block.index()] = false;
        let Some(mut contents) = at_entry[block.index()] else { continue };
        let steps = outline.steps_of(block);
        steps.iter().rev().fold(live_out(block), |live, step| {
            live_after.push(live);
            step_back(step, &effects, live)
        });
        for (step, live) in steps.iter().zip(live_after.drain(..).rev()) {
            if let Step::Call(site) = *step {
                before_calls[site as usize] = contents;
            }
            contents.step(step, calls, live);
            if let Step::Call(site) = *step {
                contents.abstain(in_doubt(site as usize));
            }
        }
        if outline.returns_from(block) {
            returned.push(contents);
        }
        for &next in cfg.successors(block) {
            let merged = Some(at_entry[next.index()].map_or(contents, |old: Contents| old.meet(contents)));
            if merged != std::mem::replace(&mut at_entry[next.index()], merged)
                && !std::mem::replace(&mut is_queued[next.index()], true)
            {
                queue.push_back(next);
            }
        }
    }
    (before_calls, returned.into_iter().reduce(Contents::meet))
}
