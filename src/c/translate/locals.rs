//! The types of the locals, and the ranges that they have where they are read.
//!
//! A range comes from the value that was assigned, and from the conditions around the read: after `i < n`, `i + 1`
//! cannot overflow. The tree is out of SSA, so both are keyed by the [`Version`] that a read sees.

use std::sync::LazyLock;

use bumpalo::Bump;
use rustc_hash::FxHashMap;

use super::value::{any_of, converted, extended, truncated};
use crate::analysis::{Facts, FixedBitSet};
use crate::c::tree::{Kind, LocalId, NodeId, Tree, Version};
use crate::c::types::Type;
use crate::ir::Width::W128;
use crate::ir::{BinaryOp, UnaryOp};

/// No run lasts until a [`Version::Counter`] gets beyond this.
static COUNTER_RANGE: LazyLock<Facts> = LazyLock::new(|| Facts::between(0..=1 << 62, W128));

/// What a condition says about one value of a local.
struct Refinement<'a> {
    local: LocalId,
    version: Version,
    facts: &'a Facts,
    /// The refinement of the same local that this one hides.
    outer: Option<u32>,
}

pub struct Locals<'a> {
    tree: &'a Tree,
    arena: &'a Bump,
    types: Vec<Type>,
    /// The assigned nodes that tail duplication has put in several places.
    duplicated: &'a FixedBitSet,
    /// The facts of the values that have been assigned, where they say more than the type.
    assigned: FxHashMap<NodeId, &'a Facts>,
    /// A stack, with the innermost condition on top.
    refinements: Vec<Refinement<'a>>,
    /// For each local, its innermost refinement.
    innermost: Vec<Option<u32>>,
}

impl<'a> Locals<'a> {
    pub fn new(tree: &'a Tree, types: Vec<Type>, duplicated: &'a FixedBitSet, arena: &'a Bump) -> Self {
        let innermost = vec![None; types.len()];
        Locals { tree, arena, types, duplicated, assigned: FxHashMap::default(), refinements: Vec::new(), innermost }
    }

    pub fn ty(&self, local: LocalId) -> Type {
        self.types[local.index()]
    }

    /// Records the facts of a node that is assigned to a local.
    pub fn assign(&mut self, local: LocalId, node: NodeId, facts: &'a Facts) {
        let ty = self.ty(local);
        // The conditions around one copy of an assignment say nothing of a value that came through another.
        let is_general = self.refinements.is_empty() || !self.duplicated.contains(node.index());
        let (own, all) = (converted(facts, ty), any_of(ty));
        if is_general && ty.is_int() && (own.smin, own.smax) != (all.smin, all.smax) {
            self.assigned.insert(node, facts);
        }
    }

    /// The facts of one value of a local, as a number of its type.
    pub fn facts(&self, local: LocalId, version: Version) -> &'a Facts {
        let ty = self.ty(local);
        let refinement = self.innermost[local.index()].map(|index| &self.refinements[index as usize]);
        match (refinement, version) {
            (Some(refinement), _) if refinement.version == version => refinement.facts,
            (_, Version::Counter) => converted(&COUNTER_RANGE, ty),
            (_, Version::Of(node)) if let Some(facts) = self.assigned.get(&node) => converted(facts, ty),
            _ => any_of(ty),
        }
    }

    /// The state to which [`Locals::forget`] goes back.
    pub fn mark(&self) -> usize {
        self.refinements.len()
    }

    /// Drops what has been assumed since a mark.
    pub fn forget(&mut self, mark: usize) {
        for refinement in self.refinements.drain(mark..).rev() {
            self.innermost[refinement.local.index()] = refinement.outer;
        }
    }

    /// Refines the locals that a condition compares, by its outcome.
    pub fn assume(&mut self, condition: NodeId, outcome: bool) {
        use BinaryOp::*;
        match self.tree[condition] {
            Kind::Unary(UnaryOp::Not, opposite) => self.assume(opposite, !outcome),
            Kind::Binary(op @ (And | Or), a, b) if (op == And) == outcome => {
                [a, b].into_iter().for_each(|part| self.assume(part, outcome));
            }
            Kind::Binary(op @ (Eq | Ne | LtS | LeS | LtU | LeU), a, b)
                if self.as_integer(a).is_some() || self.as_integer(b).is_some() =>
            {
                // Where the outcome is impossible, the code is left as it would be without the test.
                if let Some((left, right)) = Facts::assuming(op, outcome, &self.operand(a), &self.operand(b)) {
                    self.refine(a, &left);
                    self.refine(b, &right);
                }
            }
            _ => {}
        }
    }

    /// The local that a node reads, if it is an integer of the node's width.
    fn as_integer(&self, node: NodeId) -> Option<(LocalId, Version)> {
        let Kind::Local(local, version) = self.tree[node] else { return None };
        (self.ty(local).is_int() && self.ty(local).width() == self.tree.width(node)).then_some((local, version))
    }

    /// The facts of an operand of a comparison, at its own width.
    fn operand(&self, node: NodeId) -> Facts {
        let width = self.tree.width(node);
        match (self.tree.as_const(node), self.as_integer(node)) {
            (Some(pattern), _) => Facts::exactly(pattern, width),
            (_, Some((local, version))) => truncated(self.facts(local, version), width),
            _ => Facts::any(width),
        }
    }

    fn refine(&mut self, node: NodeId, facts: &Facts) {
        // All the values of a counter share one version.
        let Some((local, version)) = self.as_integer(node).filter(|read| read.1 != Version::Counter) else { return };
        let outer = self.innermost[local.index()].replace(self.refinements.len() as u32);
        let facts = self.arena.alloc(extended(facts, self.ty(local).is_signed()));
        self.refinements.push(Refinement { local, version, facts, outer });
    }
}
