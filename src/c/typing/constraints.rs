//! The type variables of one function, and the constraints on them.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::solver::Solver;
use super::terms::{TypeTerm, TypeVar};
use crate::c::tree::{LocalId, NodeId, Position, Region};

/// The types at a call.
#[derive(Clone, Debug, Default)]
pub struct CallSite {
    pub callee: Option<TypeVar>,
    pub args: SmallVec<[TypeTerm; 6]>,
    pub results: SmallVec<[(Position, TypeVar); 1]>,
}

/// The type variables of a function. The first are its locals, in order.
#[derive(Clone, Debug, Default)]
pub struct Constraints {
    pub solver: Solver,
    pub results: Vec<TypeVar>,
    /// Type variables that point to each stack slot, and to each symbol.
    pub frames: Vec<TypeVar>,
    pub symbols: Vec<TypeVar>,
    /// One for each call.
    pub sites: Vec<CallSite>,
    /// For each local, whether it may hold the distance between two different objects.
    pub is_distance: Vec<bool>,
    /// The sums that are tested for wrapping or for zero, neither of which C expects of a pointer's.
    pub may_wrap: FxHashSet<NodeId>,
    /// The sums with no scaled index, each with a term that may be its base and that this function never reads through.
    pub steps: Vec<(NodeId, TypeVar)>,
    /// The joined values that count up or down to a constant other than zero. Whatever their type, they are no base.
    pub counters: FxHashSet<u32>,
    /// The regions that are stored to by name.
    pub written: FxHashSet<Region>,
}

impl Constraints {
    /// The type variable of a pointer to a region.
    pub fn region(&self, region: Region) -> TypeVar {
        match region {
            Region::Frame(slot) => self.frames[slot as usize],
            Region::Symbol(symbol) => self.symbols[symbol as usize],
        }
    }
}

/// The type variable of a local.
pub fn var_of(local: LocalId) -> TypeVar {
    TypeVar::new(local.index())
}
