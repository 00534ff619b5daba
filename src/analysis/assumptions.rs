//! What is assumed of values and of comparisons, with an undo log.

use rustc_hash::FxHashMap;

use super::Facts;
use crate::ir::{BinaryOp, ExprId};

/// A comparison, of integers only with `==` or `<`.
pub(super) type Relation = (BinaryOp, ExprId, ExprId);

#[derive(Clone, Debug)]
enum Undo {
    Facts(ExprId, Option<Facts>),
    Relation(Relation),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Assumptions {
    facts: FxHashMap<ExprId, Facts>,
    relations: FxHashMap<Relation, bool>,
    undo: Vec<Undo>,
}

impl Assumptions {
    /// The length of the log.
    #[inline]
    pub fn count(&self) -> usize {
        self.undo.len()
    }

    #[inline]
    pub fn facts(&self, id: ExprId) -> Option<Facts> {
        self.facts.get(&id).copied()
    }

    pub fn holds(&self, relation: Relation) -> Option<bool> {
        self.relations.get(&relation).copied()
    }

    pub fn bound(&mut self, id: ExprId, facts: Facts) {
        self.undo.push(Undo::Facts(id, self.facts.insert(id, facts)));
    }

    pub fn relate(&mut self, relation: Relation, holds: bool) {
        // A relation that is assumed both ways speaks of code that never runs. The outer one stays, since it is not undone.
        if self.holds(relation).is_none() {
            self.relations.insert(relation, holds);
            self.undo.push(Undo::Relation(relation));
        }
    }

    /// Keeps only the first assumptions.
    pub fn truncate(&mut self, count: usize) {
        for step in self.undo.drain(count..).rev() {
            match step {
                Undo::Facts(id, Some(outer)) => _ = self.facts.insert(id, outer),
                Undo::Facts(id, None) => _ = self.facts.remove(&id),
                Undo::Relation(relation) => _ = self.relations.remove(&relation),
            }
        }
    }
}
