//! The path condition: the truth values that hold on a path, the earliest first.
//!
//! It is a persistent list. Paths that fork share the chunks that were full by then, so a branch copies only the last.

use std::rc::Rc;

use minidec::ir::{BinaryOp, Expr, ExprId};
use rustc_hash::FxHashSet;

use super::terms::Terms;

const CHUNK: usize = 128;

/// Each chunk but the last is full.
#[derive(Clone, Default)]
pub struct Facts(Rc<Vec<Rc<Vec<ExprId>>>>);

impl Facts {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = ExprId> {
        self.0.iter().flat_map(|chunk| chunk.iter().copied())
    }

    pub fn contains(&self, fact: ExprId) -> bool {
        // Without an early exit, the search of a chunk vectorizes.
        self.0.iter().any(|chunk| chunk.iter().fold(false, |found, &own| found | (own == fact)))
    }

    /// The position of the first fact that another path lacks.
    pub fn first_missing_from(&self, other: &Facts) -> Option<usize> {
        let shared = self.shared_prefix(other);
        self.after(shared).position(|fact| !other.contains(fact)).map(|at| shared + at)
    }

    fn shared_prefix(&self, other: &Facts) -> usize {
        let full = self.0.iter().zip(other.0.iter()).take_while(|(a, b)| a.len() == CHUNK && a == b).count() * CHUNK;
        full + self.after(full).zip(other.after(full)).take_while(|(a, b)| a == b).count()
    }

    fn after(&self, count: usize) -> impl Iterator<Item = ExprId> {
        self.0[count / CHUNK..].iter().flat_map(|chunk| chunk.iter().copied()).skip(count % CHUNK)
    }

    pub fn add(&mut self, terms: &Terms, fact: ExprId) {
        match terms.exprs[fact] {
            Expr::Const(1) => {}
            _ if self.contains(fact) => {}
            Expr::Binary(BinaryOp::And, a, b) => {
                self.push(fact);
                [a, b].into_iter().for_each(|part| self.add(terms, part));
            }
            _ => self.push(fact),
        }
    }

    fn push(&mut self, fact: ExprId) {
        let chunks = Rc::make_mut(&mut self.0);
        match chunks.last_mut().filter(|last| last.len() < CHUNK) {
            Some(last) => Rc::make_mut(last).push(fact),
            None => chunks.push(Rc::new(vec![fact])),
        }
    }

    /// Keeps the first `count`.
    pub fn truncate(&mut self, count: usize) {
        let chunks = Rc::make_mut(&mut self.0);
        chunks.truncate(count.div_ceil(CHUNK));
        if let Some(last) = chunks.get_mut(count / CHUNK) {
            Rc::make_mut(last).truncate(count % CHUNK);
        }
    }

    /// Keeps those that hold on another path too.
    pub fn meet(&mut self, other: &Facts) {
        let shared = self.shared_prefix(other);
        let rest: FxHashSet<_> = other.after(shared).collect();
        let kept: Vec<_> = self.after(shared).filter(|fact| rest.contains(fact)).collect();
        self.truncate(shared);
        kept.into_iter().for_each(|fact| self.push(fact));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_meet_keeps_the_common_facts_in_order() {
        let extended = |start: &Facts, numbers: &[usize]| {
            let mut facts = start.clone();
            numbers.iter().for_each(|&number| facts.push(ExprId::new(number)));
            facts
        };
        for fork in [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK] {
            let start = extended(&Facts::default(), &Vec::from_iter(0..fork));
            let [own, theirs] = [2, 3].map(|step| Vec::from_iter((1000..2000).step_by(step)));
            for (own, theirs) in [(&own[..], &theirs[..]), (&own[..1], &theirs[1..]), (&[], &theirs), (&own, &[])] {
                let mut met = extended(&start, own);
                met.meet(&extended(&start, theirs));
                let common = (0..fork).chain(own.iter().copied().filter(|number| theirs.contains(number)));
                assert!(met.iter().eq(common.map(ExprId::new)));
                let missing = own.iter().position(|number| !theirs.contains(number)).map(|at| fork + at);
                assert_eq!(extended(&start, own).first_missing_from(&met), missing);
            }
        }
    }
}
