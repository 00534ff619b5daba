//! Finds the results that are only the lower half of a wider value.
//!
//! The machine code clears the upper half of a 32-bit result's register, and a caller may read it. A C compiler
//! does so by the way for an operator, and not for a conversion.

use rustc_hash::{FxHashMap, FxHashSet};

use super::nodes::{Kind, LocalId, NodeId, Tree, Version};
use crate::ir::{UnaryOp, Width};

/// What a value is a plain copy of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Copied {
    Truncation,
    Local(LocalId),
}

impl Tree {
    /// The returned values of 32 bits that may be copies of a truncation, through locals and selects.
    pub fn truncated_results(&self) -> FxHashSet<NodeId> {
        let results = || self.returns.iter().flatten().copied().filter(|&node| self.width(node) == Width::W32);
        let mut reads_local = false;
        results().for_each(|node| self.copied(node, &mut |it| reads_local |= it != Copied::Truncation));
        let mut holders = FxHashMap::<_, Vec<_>>::default();
        for node in self.nodes_if(reads_local) {
            if let Kind::Assign(local, value) = self[node]
                && self.width(value) == Width::W32
            {
                self.copied(value, &mut |it| holders.entry(it).or_default().push(Copied::Local(local)));
            }
        }
        let (mut pending, mut reached) = (vec![Copied::Truncation], FxHashSet::default());
        while let Some(source) = pending.pop() {
            reached.insert(source);
            pending.extend(holders.remove(&source).into_iter().flatten());
        }
        let is_truncated = |&node: &NodeId| {
            // A tail call leaves the register as its callee does.
            let is_tail_call = matches!(self[node], Kind::Unary(_, call) if matches!(self[call], Kind::Call(_)));
            let mut found = false;
            self.copied(node, &mut |it| found |= reached.contains(&it));
            found && !is_tail_call
        };
        results().filter(is_truncated).collect()
    }

    fn copied(&self, node: NodeId, visit: &mut impl FnMut(Copied)) {
        match self[node] {
            Kind::Unary(UnaryOp::Trunc, whole) if self.upper_bound(whole) > Width::W32.mask() => {
                visit(Copied::Truncation)
            }
            Kind::Local(_, Version::Of(value)) if !matches!(self[value], Kind::Local(..) | Kind::Select(..)) => {
                self.copied(value, visit)
            }
            Kind::Local(local, _) | Kind::Assign(local, _) => visit(Copied::Local(local)),
            Kind::Select(_, a, b) => [a, b].into_iter().for_each(|it| self.copied(it, visit)),
            _ => {}
        }
    }
}
