//! The relation at a join, as the greatest that every edge supports. Like Houdini, it only ever drops candidates.
//!
//! The candidates are about single bits: that one of the machine or of a phi is the same on every edge, that one of the
//! machine is junk on every edge, and that one of the machine is that of the phi that is said to live there.
//!
//! A term that arrives on every edge names only variables of the join's strict dominators, so it means the same after it.

use std::collections::BTreeMap;

use minidec::ir::{Flag, Phi, Width};
use minidec::recover::Home;

use super::checker::Checker;
use super::gap::Outcome;
use super::lockstep::Position;
use super::memory::MAX_OFFSET;
use super::state::{State, width_of};
use super::terms::{Epoch, Junk, Leaf, Term};

/// One way into a block.
#[derive(Clone)]
pub(super) struct Edge {
    pub state: State,
    pub position: Position,
    pub epoch: Epoch,
    /// The source of each phi.
    pub sources: Vec<Term>,
    pub condition: Option<Term>,
}

/// The bits of a register or a word that are on every edge the same, unset, and no worse than scratch.
#[derive(Clone, Copy, PartialEq)]
struct Held {
    same: u128,
    unset: u128,
    scratch: u128,
}

/// The bits of a phi that are on every edge the same, and that agree there with its home at each tolerance.
#[derive(Clone, Copy, PartialEq)]
struct Bound {
    same: u128,
    agreed: [u128; 3],
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Invariant {
    /// What is missing is the same on every edge.
    homes: BTreeMap<Home, Held>,
    phis: Vec<Bound>,
}

/// Drops each byte that has lost a bit, which bounds the number of rounds.
fn whole_bytes(mask: u128) -> u128 {
    u128::from_le_bytes(mask.to_le_bytes().map(|byte| if byte == u8::MAX { byte } else { 0 }))
}

impl Checker<'_> {
    fn home(&self, phi: &Phi) -> Option<Home> {
        let (home, width) =
            (*self.homes.get(&self.function.exprs.var_stem(phi.dst))?, self.function.exprs.var_width(phi.dst));
        let fits = match home {
            Home::Slot(offset) => (-MAX_OFFSET..MAX_OFFSET).contains(&offset) && width > Width::W1,
            Home::Flags => width == Width::W8,
            Home::Register(reg) => width <= reg.width(),
        };
        fits.then_some(home)
    }

    /// Drops what does not hold between the first edge into a block and another, which may be the same.
    pub fn weaken(&mut self, invariant: &mut Invariant, phis: &[Phi], first: &Edge, edge: &Edge) {
        for home in first.state.differences(&edge.state) {
            let [a, b] = [first, edge].map(|edge| edge.state.read(&mut self.terms, home, width_of(home)));
            let held = invariant.homes.entry(home).or_insert(Held { same: !0, unset: !0, scratch: !0 });
            held.same &= whole_bytes(self.terms.same_bits(a, b));
            held.unset &= self.terms.junk_bits(b, Junk::Unset);
            held.scratch &= self.terms.junk_bits(b, Junk::Scratch);
        }
        invariant.phis.resize(phis.len(), Bound { same: !0, agreed: [!0; 3] });
        for (at, (phi, bound)) in phis.iter().zip(&mut invariant.phis).enumerate() {
            let source = edge.sources[at];
            bound.same &= whole_bytes(self.terms.same_bits(first.sources[at], source));
            let agreed = match self.home(phi) {
                Some(Home::Flags) => self.agreed_flags(edge.state.flags, source),
                Some(home) => {
                    let value = edge.state.read(&mut self.terms, home, self.function.exprs.var_width(phi.dst));
                    self.agreed_bits(value, source)
                }
                None => [0; 3],
            };
            bound.agreed = std::array::from_fn(|level| bound.agreed[level] & agreed[level]);
        }
    }

    fn agreed_flags(&mut self, machine: Term, function: Term) -> [u128; 3] {
        Flag::ALL.into_iter().fold([0; 3], |all, flag| {
            let (machine, function) = (self.terms.flag(machine, flag), self.terms.flag(function, flag));
            let agreed = self.agreed_bits(machine, function);
            std::array::from_fn(|level| all[level] | agreed[level] << flag as u32)
        })
    }

    /// An address that a phi merges with anything else is out of sight from then on.
    pub fn escape_through(&mut self, invariant: &Invariant, edge: &Edge) -> Outcome {
        let merged = edge.sources.iter().zip(&invariant.phis).filter(|(_, bound)| bound.same != !0);
        merged.into_iter().try_for_each(|(&source, _)| self.escape(&edge.state, source))
    }

    /// The state at the start of a block, as an invariant has it. Gives the phis their values.
    pub fn enter(&mut self, invariant: &Invariant, phis: &[Phi], first: &Edge) -> State {
        let mut state = first.state.clone();
        for (&home, held) in &invariant.homes {
            let width = width_of(home);
            let old = first.state.read(&mut self.terms, home, width);
            let mut value = self.terms.junk(Junk::Unknown, width);
            for (kind, bits) in [(Junk::Scratch, held.scratch), (Junk::Unset, held.unset)] {
                let junk = self.terms.junk(kind, width);
                value = self.terms.overlay(value, bits & self.terms.junk_bits(old, kind), junk);
            }
            let value = self.terms.overlay(value, held.same, old);
            state.write(&mut self.terms, home, value);
        }
        let unbound = state.clone();
        for ((phi, bound), &source) in phis.iter().zip(&invariant.phis).zip(&first.sources) {
            let (width, [_, if_unset, if_scratch]) = (self.terms.width(source), bound.agreed);
            let home = self.home(phi);
            let before = home.map(|home| unbound.read(&mut self.terms, home, width));
            // Junk stays junk where it can, so that a saved register is known again.
            let bits = if_scratch & !(bound.same & before.map_or(0, |it| self.terms.junk_bits(it, Junk::Scratch)));
            // Only a phi's own value can say that it stands for scratch on some path.
            let scratch = bits & !if_unset;
            let own = self.terms.leaf(Leaf::Var(phi.dst, scratch), width);
            let mut value = self.terms.overlay(own, bound.same & !scratch, source);
            if let Some(home) = home {
                // Slots overlap. Two phis that both agree with the same bits agree with each other.
                let held = state.read(&mut self.terms, home, width);
                let is_phi = |leaf| matches!(leaf, Leaf::Var(var, _) if phis.iter().any(|phi| phi.dst == var));
                value = self.terms.overlay(value, bits & self.terms.bits_from(held, is_phi), held);
                let held = self.terms.overlay(held, bits, value);
                state.write(&mut self.terms, home, held);
                self.assume_for(bits, bound.agreed);
            }
            self.values[phi.dst.index()] = Some(value);
        }
        state
    }
}
