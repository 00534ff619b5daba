//! Goto elimination on the structured statements: short `tails` are copied, and `segments` are moved.

mod segments;
mod tails;

use rustc_hash::FxHashMap;

use super::structure::MAX_DEPTH;
use crate::c::tree::{Stmt, Test, Tree, falls_through};
use crate::ir::BlockId;

pub fn reduce(tree: &Tree, stmts: &mut Vec<Stmt>) {
    if !tree.source.is_unoptimized {
        tails::copy(tree, stmts);
    }
    segments::place(tree, stmts);
    let survey = Survey::of(stmts);
    drop_labels(stmts, &survey);
}

/// Where a statement stands. Lists are numbered, and a loop or a switch goes by the number of its first list.
#[derive(Clone, Copy, Default)]
struct Place {
    list: u32,
    on_break: u32,
    on_continue: u32,
    depth: usize,
    is_case: bool,
}

/// The `goto`s are numbered from the last one up.
#[derive(Default)]
struct Survey {
    lists: u32,
    count: u32,
    labels: FxHashMap<BlockId, Place>,
    gotos: FxHashMap<BlockId, Vec<(u32, Place)>>,
}

impl Survey {
    fn of(stmts: &[Stmt]) -> Survey {
        let mut survey = Survey::default();
        survey.list(stmts, Place::default());
        survey
    }

    fn list(&mut self, stmts: &[Stmt], place: Place) {
        self.lists += 1;
        let place = Place { list: self.lists, depth: place.depth + 1, ..place };
        for stmt in stmts.iter().rev() {
            let (inner, first) = (Place { is_case: false, ..place }, self.lists + 1);
            match stmt {
                Stmt::If(_, then, otherwise) => [otherwise, then].into_iter().for_each(|arm| self.list(arm, inner)),
                Stmt::Loop(looped) => self.list(&looped.body, Place { on_break: first, on_continue: first, ..inner }),
                Stmt::Switch(_, cases) => {
                    let inner = Place { on_break: first, is_case: true, ..place };
                    cases.iter().rev().for_each(|case| self.list(&case.body, inner));
                }
                Stmt::Label(label) => _ = self.labels.insert(*label, place),
                Stmt::Goto(label) => {
                    self.gotos.entry(*label).or_default().push((self.count, place));
                    self.count += 1;
                }
                Stmt::Do(_) | Stmt::Break | Stmt::Continue => {}
            }
        }
    }
}

/// What some statements ask of their place.
#[derive(Clone, Copy, Default)]
struct Needs {
    breaks: bool,
    continues: bool,
    depth: usize,
}

impl Needs {
    fn of(stmts: &[Stmt]) -> Needs {
        let nested = |stmts: &[Stmt]| {
            let needs = Needs::of(stmts);
            Needs { depth: needs.depth + 1, ..needs }
        };
        let own = |stmt: &Stmt| match stmt {
            Stmt::If(_, then, otherwise) => nested(then).and(nested(otherwise)),
            Stmt::Loop(looped) => Needs { breaks: false, continues: false, ..nested(&looped.body) },
            Stmt::Switch(_, cases) => Needs {
                breaks: false,
                ..cases.iter().map(|case| nested(&case.body)).fold(Needs::default(), Needs::and)
            },
            _ => Needs { breaks: matches!(stmt, Stmt::Break), continues: matches!(stmt, Stmt::Continue), depth: 0 },
        };
        stmts.iter().map(own).fold(Needs::default(), Needs::and)
    }

    /// Whether the statements do in another place what they do at home.
    fn are_met(self, home: Place, place: Place) -> bool {
        (!self.breaks || place.on_break == home.on_break)
            && (!self.continues || place.on_continue == home.on_continue)
            && place.depth + self.depth <= MAX_DEPTH
    }

    fn and(self, other: Needs) -> Needs {
        let depth = self.depth.max(other.depth);
        Needs { breaks: self.breaks || other.breaks, continues: self.continues || other.continues, depth }
    }
}

/// Whether control never gets past a statement.
fn is_barrier(tree: &Tree, stmt: &Stmt) -> bool {
    let ends = |stmts: &[Stmt]| stmts.last().is_some_and(|last| is_barrier(tree, last));
    match stmt {
        Stmt::If(_, then, otherwise) => ends(otherwise) && ends(then),
        Stmt::Loop(looped) => matches!(looped.test, Test::Never) && !Needs::of(&looped.body).breaks,
        Stmt::Switch(_, cases) => {
            cases.last().is_some_and(|last| ends(&last.body))
                && cases.iter().any(|case| case.is_default)
                && !cases.iter().any(|case| Needs::of(&case.body).breaks)
        }
        _ => !falls_through(tree, std::slice::from_ref(stmt)),
    }
}

/// Drops the labels that no `goto` names any more.
fn drop_labels(stmts: &mut Vec<Stmt>, survey: &Survey) {
    stmts.retain(|stmt| !matches!(stmt, Stmt::Label(label) if !survey.gotos.contains_key(label)));
    for stmt in stmts {
        match stmt {
            Stmt::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|arm| drop_labels(arm, survey)),
            Stmt::Loop(looped) => drop_labels(&mut looped.body, survey),
            Stmt::Switch(_, cases) => cases.iter_mut().for_each(|case| drop_labels(&mut case.body, survey)),
            _ => {}
        }
    }
}
