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
    /// The returned values of 32 bits that may be copies of a truncation, through locals and selects. The result of a call
    /// is one if its callee `may_be_wider`.
    pub fn truncated_results(&self, may_be_wider: impl Fn(usize) -> bool) -> FxHashSet<NodeId> {
        let copied = |node, visit: &mut dyn FnMut(Copied)| self.copied(node, &may_be_wider, visit);
        let results = || self.returns.iter().flatten().copied().filter(|&node| self.width(node) == Width::W32);
        let mut reads_local = false;
        results().for_each(|node| copied(node, &mut |it| reads_local |= it != Copied::Truncation));
        let mut holders = FxHashMap::<_, Vec<_>>::default();
        for node in self.nodes_if(reads_local) {
            if let Kind::Assign(local, value) = self[node]
                && self.width(value) == Width::W32
            {
                copied(value, &mut |it| holders.entry(it).or_default().push(Copied::Local(local)));
            }
        }
        let (mut pending, mut reached) = (vec![Copied::Truncation], FxHashSet::default());
        while let Some(source) = pending.pop() {
            reached.insert(source);
            pending.extend(holders.remove(&source).into_iter().flatten());
        }
        let is_truncated = |&node: &NodeId| {
            // A tail call leaves the register as its callee does.
            let inner = if let Kind::Unary(_, inner) = self[node] { inner } else { node };
            let mut found = false;
            copied(node, &mut |it| found |= reached.contains(&it));
            found && !matches!(self[inner], Kind::Call(_))
        };
        results().filter(is_truncated).collect()
    }

    fn copied(&self, node: NodeId, may_be_wider: &impl Fn(usize) -> bool, visit: &mut dyn FnMut(Copied)) {
        match self[node] {
            Kind::Unary(UnaryOp::Trunc, whole) if self.upper_bound(whole) > Width::W32.mask() => {
                visit(Copied::Truncation)
            }
            Kind::Call(call) if may_be_wider(call as usize) => visit(Copied::Truncation),
            Kind::Local(_, Version::Of(value)) if !matches!(self[value], Kind::Local(..) | Kind::Select(..)) => {
                self.copied(value, may_be_wider, visit)
            }
            Kind::Local(local, _) | Kind::Assign(local, _) => visit(Copied::Local(local)),
            Kind::Select(_, a, b) => [a, b].into_iter().for_each(|it| self.copied(it, may_be_wider, visit)),
            _ => {}
        }
    }
}
