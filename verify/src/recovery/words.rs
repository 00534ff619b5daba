//! A persistent map from the offsets of a frame's words to their terms.
//!
//! It is a tree of two levels with path copying, so a store in a large frame copies one page, and a join compares only
//! the pages that its edges do not share.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::terms::Term;

/// A page covers 512 bytes.
const PAGE_BITS: u32 = 9;

type Page = Rc<BTreeMap<i64, Term>>;

/// No page is empty.
#[derive(Clone, Default)]
pub(super) struct Words(Rc<BTreeMap<i64, Page>>);

impl Words {
    pub fn get(&self, offset: i64) -> Option<Term> {
        self.0.get(&(offset >> PAGE_BITS))?.get(&offset).copied()
    }

    pub fn insert(&mut self, offset: i64, word: Term) {
        Rc::make_mut(Rc::make_mut(&mut self.0).entry(offset >> PAGE_BITS).or_default()).insert(offset, word);
    }

    pub fn remove_below(&mut self, end: i64) {
        let starts_below = |page: &Page| page.first_key_value().is_some_and(|(&first, _)| first < end);
        if self.0.values().next().is_some_and(starts_below) {
            Rc::make_mut(&mut self.0).retain(|_, page| {
                if starts_below(page) {
                    Rc::make_mut(page).retain(|&offset, _| offset >= end);
                }
                !page.is_empty()
            });
        }
    }

    pub fn replace(&mut self, replace: impl Fn(Term) -> Term) {
        for page in Rc::make_mut(&mut self.0).values_mut() {
            if page.values().any(|&word| replace(word) != word) {
                Rc::make_mut(page).values_mut().for_each(|word| *word = replace(*word));
            }
        }
    }

    /// The offsets at which the two differ, or which only one has.
    pub fn differences(&self, other: &Words) -> impl Iterator<Item = i64> {
        let changed = self.unshared(other).filter(|&(offset, word)| other.get(offset) != Some(word));
        let added = other.unshared(self).filter(|&(offset, _)| self.get(offset).is_none());
        changed.chain(added).map(|(offset, _)| offset)
    }

    /// The words on the pages that are not also the other's.
    fn unshared(&self, other: &Words) -> impl Iterator<Item = (i64, Term)> {
        let pages = (!Rc::ptr_eq(&self.0, &other.0)).then(|| self.0.iter()).into_iter().flatten();
        let own = pages.filter(|(number, page)| other.0.get(number).is_none_or(|theirs| !Rc::ptr_eq(page, theirs)));
        own.flat_map(|(_, page)| page.iter().map(|(&offset, &word)| (offset, word)))
    }
}

#[cfg(test)]
mod tests {
    use minidec::ir::Width;

    use super::*;
    use crate::recovery::terms::Terms;

    #[test]
    fn it_agrees_with_a_plain_map() {
        let (mut terms, mut random) = (Terms::default(), fastrand::Rng::with_seed(1));
        let values = [0, 1, 2].map(|number| terms.constant(number, Width::W64));
        let mut versions = vec![(Words::default(), BTreeMap::new())];
        for _ in 0..500 {
            let (old, old_model) = &versions[random.usize(versions.len().saturating_sub(3)..versions.len())];
            let (mut new, mut model, offset) = (old.clone(), old_model.clone(), 8 * random.i64(-200..100));
            match random.usize(..30) {
                0 => {
                    new.remove_below(offset);
                    model.retain(|&own, _| own >= offset);
                }
                1 => {
                    let replace = |word| if word == values[0] { values[1] } else { word };
                    new.replace(replace);
                    model.values_mut().for_each(|word| *word = replace(*word));
                }
                choice => {
                    new.insert(offset, values[choice % 3]);
                    model.insert(offset, values[choice % 3]);
                }
            }
            let offsets = (-1600..800).step_by(8);
            assert!(offsets.clone().all(|offset| new.get(offset) == model.get(&offset).copied()));
            let mut differences: Vec<_> = old.differences(&new).collect();
            differences.sort_unstable();
            assert_eq!(differences, Vec::from_iter(offsets.filter(|at| old_model.get(at) != model.get(at))));
            versions.push((new, model));
        }
    }
}
