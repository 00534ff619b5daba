//! What is assumed of values and of comparisons, with an undo log.

use rustc_hash::FxHashMap;

use super::Facts;
use crate::ir::{BinaryOp, ExprId};

/// A comparison, of integers only with `==` or `<`.
pub(super) type Relation = (BinaryOp, ExprId, ExprId);

#[derive(Clone, Debug)]
enum Undo {
    /// An expression, and the slot that it had.
    Facts(ExprId, u32),
    Relation(Relation),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Assumptions {
    /// For each expression, one more than its place in `facts`, or zero.
    slots: Vec<u32>,
    facts: Vec<Facts>,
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
    pub fn facts(&self, id: ExprId) -> Option<&Facts> {
        self.facts.get(self.slots.get(id.index())?.wrapping_sub(1) as usize)
    }

    pub fn holds(&self, relation: Relation) -> Option<bool> {
        self.relations.get(&relation).copied()
    }

    pub fn bound(&mut self, id: ExprId, facts: Facts) {
        if id.index() >= self.slots.len() {
            self.slots.resize(id.index() * 2 + 1, 0);
        }
        self.facts.push(facts);
        self.undo.push(Undo::Facts(id, std::mem::replace(&mut self.slots[id.index()], self.facts.len() as u32)));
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
                Undo::Facts(id, outer) => {
                    self.slots[id.index()] = outer;
                    self.facts.pop();
                }
                Undo::Relation(relation) => _ = self.relations.remove(&relation),
            }
        }
    }
}
