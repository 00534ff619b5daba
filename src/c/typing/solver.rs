//! A system of constraints: equalities are unified at once, and the others wait until enough is known.

use super::sums::SumConstraint;
use super::terms::{Category, TypeVar};
use super::unify::Unifier;

#[derive(Clone, Debug, Default)]
pub struct Solver {
    pub vars: Unifier,
    /// The sums whose base is not known yet.
    pub(super) open_sums: Vec<SumConstraint>,
    /// Type variables in which unrelated values may meet, each with one of those values.
    pub(super) merges: Vec<(TypeVar, TypeVar)>,
}

impl Solver {
    /// An empty system that these can be appended to without moving it.
    pub fn with_room_for<'a>(others: impl Iterator<Item = &'a Solver> + Clone) -> Solver {
        let vars = others.clone().map(|other| other.vars.len()).sum::<usize>();
        let sums = others.map(|other| other.open_sums.len()).sum();
        Solver {
            vars: Unifier::with_capacity(vars + vars / 4),
            open_sums: Vec::with_capacity(sums),
            merges: Vec::new(),
        }
    }

    /// Takes in another system, and gives the index at which its type variables now start.
    pub fn append(&mut self, other: Solver) -> usize {
        let base = self.vars.append(other.vars);
        self.open_sums.extend(other.open_sums.into_iter().map(|sum| sum.rebased(base)));
        self.merges.extend(other.merges.into_iter().map(|(a, b)| (a.rebased(base), b.rebased(base))));
        base
    }

    pub fn solve_sums(&mut self) {
        self.vars.solve_sums(&mut self.open_sums);
    }

    /// Unifies each merge point with those of its values whose category is known. The others learn nothing from it.
    pub fn solve_merges(&mut self) {
        self.merges.retain(|&(merge_point, value)| {
            let is_known = self.vars.category(value) != Category::Unknown;
            if is_known {
                self.vars.copy(merge_point, value);
            }
            !is_known
        });
    }
}
