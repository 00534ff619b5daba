//! Undoes cross-jumping: a `goto` to a short way out, such as `if (p) free(p); return;`, becomes a copy of it.
//!
//! The structurer has done so for single blocks. These tails may hold `if`s.

use rustc_hash::FxHashMap;

use super::{Needs, Survey, drop_labels, is_barrier};
use crate::c::flow::structure::MAX_CROSS_JUMPED;
use crate::c::tree::{Stmt, Tree};

struct Copier<'a> {
    tree: &'a Tree,
    survey: Survey,
    /// What replaces each `goto`, by its number.
    copies: FxHashMap<u32, Vec<Stmt>>,
    next: u32,
}

pub fn copy(tree: &Tree, stmts: &mut Vec<Stmt>) {
    let mut copier = Copier { tree, survey: Survey::of(stmts), copies: FxHashMap::default(), next: 0 };
    copier.find(stmts, &mut Vec::new());
    if !copier.copies.is_empty() {
        copier.replace(stmts);
    }
}

/// The number of nodes of a statement that can be copied.
fn size(tree: &Tree, stmt: &Stmt) -> Option<usize> {
    match stmt {
        &Stmt::Do(node) => Some(tree.size(node)),
        Stmt::If(test, then, otherwise) => then.iter().chain(otherwise).try_fold(tree.size(*test), |sum, stmt| {
            Some(sum + size(tree, stmt)?).filter(|&sum| sum <= MAX_CROSS_JUMPED)
        }),
        Stmt::Label(_) | Stmt::Break | Stmt::Continue => Some(1),
        Stmt::Loop(_) | Stmt::Switch(..) | Stmt::Goto(_) => None,
    }
}

impl Copier<'_> {
    /// `after` is what runs when the list ends, the innermost part last.
    fn find<'s>(&mut self, stmts: &'s [Stmt], after: &mut Vec<&'s [Stmt]>) {
        for (at, stmt) in stmts.iter().enumerate() {
            after.push(&stmts[at + 1..]);
            match stmt {
                Stmt::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|arm| self.find(arm, after)),
                Stmt::Loop(looped) => self.find(&looped.body, &mut vec![&[Stmt::Continue]]),
                Stmt::Switch(_, cases) => cases.iter().for_each(|case| self.find(&case.body, &mut Vec::new())),
                Stmt::Label(_) => _ = self.plan(stmt, stmts[..at].last(), after),
                _ => {}
            }
            after.pop();
        }
    }

    fn plan(&mut self, label: &Stmt, before: Option<&Stmt>, after: &[&[Stmt]]) -> Option<()> {
        let Stmt::Label(label) = label else { return None };
        // Unless something falls into the tail, one `goto` stays to take the original.
        let kept =
            usize::from(before.is_none_or(|before| is_barrier(self.tree, before) || matches!(before, Stmt::Label(_))));
        let gotos = self.survey.gotos.get(label)?;
        let gotos = &gotos[..gotos.len() - kept];
        let (mut tail, mut rest, mut nodes) = (Vec::new(), after.iter().rev().copied().flatten(), 0);
        while !tail.last().is_some_and(|last| is_barrier(self.tree, last)) {
            let stmt = rest.next()?;
            nodes += size(self.tree, stmt)?;
            (nodes * gotos.len().max(1) <= MAX_CROSS_JUMPED).then(|| tail.push(stmt.clone()))?;
        }
        drop_labels(&mut tail, &Survey::default());
        let (home, needs) = (self.survey.labels[label], Needs::of(&tail));
        let suited = gotos.iter().filter(|&&(_, place)| needs.are_met(home, place));
        self.copies.extend(suited.map(|&(number, _)| (number, tail.clone())));
        Some(())
    }

    fn replace(&mut self, stmts: &mut Vec<Stmt>) {
        for at in (0..stmts.len()).rev() {
            match &mut stmts[at] {
                Stmt::If(_, then, otherwise) => [otherwise, then].into_iter().for_each(|arm| self.replace(arm)),
                Stmt::Loop(looped) => self.replace(&mut looped.body),
                Stmt::Switch(_, cases) => cases.iter_mut().rev().for_each(|case| self.replace(&mut case.body)),
                Stmt::Goto(_) => {
                    if let Some(tail) = self.copies.remove(&self.next) {
                        stmts.splice(at..=at, tail);
                    }
                    self.next += 1;
                }
                _ => {}
            }
        }
    }
}
