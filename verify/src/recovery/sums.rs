//! The normal form of sums, in which an address is the same in whatever order it was added up.

use minidec::ir::Width;

use super::terms::{Leaf, Node, Term, Terms};

/// A longer sum counts as one term of the next, which keeps unrolled code linear.
const MAX_ADDENDS: usize = 32;

/// The coefficient that subtracts.
pub(super) const MINUS: u128 = u128::MAX;

impl Terms {
    /// A constant plus terms, each times its coefficient.
    pub fn sum(&mut self, mut constant: u128, terms: &[(Term, u128)], width: Width) -> Term {
        let mut addends = Vec::new();
        for &(term, times) in terms {
            match &self[term] {
                Node::Const(own) => constant = constant.wrapping_add(own.wrapping_mul(times)),
                Node::Sum(own, inner) if inner.len() < MAX_ADDENDS => {
                    constant = constant.wrapping_add(own.wrapping_mul(times));
                    addends.extend(inner.iter().map(|&(term, inner_times)| (term, inner_times.wrapping_mul(times))));
                }
                _ => addends.push((term, times)),
            }
        }
        addends.sort_unstable();
        addends.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0 && !self.has_junk(kept.0);
            kept.1 = kept.1.wrapping_add(if is_same { next.1 } else { 0 });
            is_same
        });
        addends.iter_mut().for_each(|(_, times)| *times &= width.mask());
        addends.retain(|&(_, times)| times != 0);
        match (constant & width.mask(), &addends[..]) {
            (constant, []) => self.constant(constant, width),
            (0, &[(only, 1)]) => only,
            (constant, _) => self.intern(Node::Sum(constant, addends.into()), width),
        }
    }

    pub fn difference(&mut self, a: Term, b: Term) -> Term {
        self.sum(0, &[(a, 1), (b, MINUS)], self.width(a))
    }

    /// The address so many bytes from a leaf.
    pub fn offset_from(&mut self, leaf: Leaf, offset: i64) -> Term {
        let base = self.leaf(leaf, Width::W64);
        self.sum(offset as u128, &[(base, 1)], Width::W64)
    }

    /// The constant of a sum that has a leaf as one of its terms, and whether it has others.
    pub fn displacement(&self, term: Term, leaf: Leaf) -> Option<(i64, bool)> {
        match &self[term] {
            &Node::Leaf(own) => (own == leaf).then_some((0, false)),
            Node::Sum(constant, addends) => {
                let has_leaf = addends.iter().any(|&(term, times)| times == 1 && self.as_leaf(term) == Some(leaf));
                has_leaf.then_some((*constant as i64, addends.len() > 1))
            }
            _ => None,
        }
    }

    /// How far an address lies from a leaf, if that is fixed.
    pub fn offset_of(&self, term: Term, leaf: Leaf) -> Option<i64> {
        self.displacement(term, leaf).filter(|&(_, is_indexed)| !is_indexed).map(|(offset, _)| offset)
    }
}
