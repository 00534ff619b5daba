//! What a test says about the locals inside the statements that it guards: after `i < n`, `i + 1` cannot overflow.

use super::Printer;
use super::bounds::Bounds;
use crate::c::tree::{Kind, LocalId, NodeId, Version};
use crate::c::types::Type;
use crate::ir::{BinaryOp, UnaryOp, Width};

/// The bounds that one value of a local has, as a number of its type.
pub type Guard = (LocalId, Version, Bounds);

impl Printer<'_> {
    /// Prints what runs only if a condition has this outcome. It is part of the statement at `position`.
    pub fn guarded(&mut self, position: u32, condition: Option<NodeId>, outcome: bool, print: impl FnOnce(&mut Self)) {
        let (labels, outer) = (&self.scopes.labels, self.guards.len());
        let next_label = labels.get(labels.partition_point(|label| label.0 < position));
        // A `goto` could get in without the test.
        if let Some(condition) =
            condition.filter(|_| next_label.is_none_or(|label| label.0 > self.scopes.ends[position as usize]))
        {
            self.assume(condition, outcome);
        }
        print(self);
        self.guards.truncate(outer);
    }

    fn assume(&mut self, condition: NodeId, outcome: bool) {
        match self.tree[condition] {
            Kind::Unary(UnaryOp::Not, opposite) => self.assume(opposite, !outcome),
            Kind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) if (op == BinaryOp::And) == outcome => {
                [a, b].into_iter().for_each(|part| self.assume(part, outcome));
            }
            Kind::Binary(op @ (BinaryOp::LtS | BinaryOp::LeS | BinaryOp::LtU | BinaryOp::LeU), a, b) => {
                let (low, high) = if outcome { (a, b) } else { (b, a) };
                let gap = i128::from(matches!(op, BinaryOp::LtS | BinaryOp::LtU) == outcome);
                let ty = Type::int(self.tree.width(a), matches!(op, BinaryOp::LtS | BinaryOp::LeS));
                if ty.width() == Width::W128 {
                    return;
                }
                let all = Bounds::of(ty);
                let number = |pattern| if ty.is_signed() { ty.width().signed(pattern) } else { pattern as i128 };
                let bounds = |node| self.tree.as_const(node).map_or(all, |pattern| Bounds::exactly(number(pattern)));
                let below = Bounds { max: bounds(high).max.saturating_sub(gap), ..all };
                let above = Bounds { min: bounds(low).min.saturating_add(gap), ..all };
                for (node, bounds) in [(low, below), (high, above)] {
                    if let Kind::Local(local, version) = self.tree[node]
                        && version != Version::Counter
                        && self.local_types[local.index()] == ty
                    {
                        self.guards.push((local, version, bounds));
                    }
                }
            }
            _ => {}
        }
    }

    /// Narrows the bounds of a local's value by the tests around it.
    pub fn narrowed(&self, local: LocalId, version: Version, bounds: Bounds) -> Bounds {
        let own = self.guards.iter().filter(|guard| (guard.0, guard.1) == (local, version));
        let narrow =
            own.fold(bounds, |all, (.., guard)| Bounds { min: all.min.max(guard.min), max: all.max.min(guard.max) });
        if narrow.min <= narrow.max { narrow } else { bounds }
    }
}
