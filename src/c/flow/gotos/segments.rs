//! Block placement after structuring: statements that only `goto`s reach take the place of one of those.
//!
//! A *segment* runs from a label that nothing falls into, to the first statement that does not fall through. So it does
//! the same wherever it stands, if its `break`s and `continue`s keep their meaning. It moves to its only `goto`, or to an
//! unconditional one in a case or in its own list. It only moves up, so two segments never end up inside each other.

use rustc_hash::FxHashMap;

use super::{Needs, Place, Survey, is_barrier};
use crate::c::tree::{Case, Stmt, Tree};

/// A segment with more `goto`s into it is a common exit, which reads best where it is.
const MAX_NESTED_ENTRIES: usize = 4;
/// The most cases that are reordered, which takes quadratic time.
const MAX_CHAINED: usize = 256;

struct Mover<'a> {
    tree: &'a Tree,
    survey: Survey,
    /// The number of the next `goto`.
    next: u32,
    moved: FxHashMap<u32, Vec<Stmt>>,
}

pub fn place(tree: &Tree, stmts: &mut Vec<Stmt>) {
    Mover { tree, survey: Survey::of(stmts), next: 0, moved: FxHashMap::default() }.list(stmts, false);
}

impl Mover<'_> {
    /// Rebuilds a list from its end. To run off the end of a loop's body is to `continue`.
    fn list(&mut self, stmts: &mut Vec<Stmt>, is_loop: bool) {
        // Both hold the last statement first. Nothing falls out of `segment` but at the end of the list.
        let (mut done, mut segment) = (Vec::new(), Vec::new());
        while let Some(mut stmt) = stmts.pop() {
            if matches!(segment.last(), Some(Stmt::Label(_))) && is_barrier(self.tree, &stmt) {
                segment.reverse();
                let is_next = |it: &Stmt| matches!((it, &stmt), (Stmt::Label(a), Stmt::Goto(b)) if a == b);
                let skipped = segment.iter().position(is_next).filter(|_| !self.moved.contains_key(&self.next));
                if let Some(count) = skipped
                    && self.send_skipped(&mut segment, count)
                {
                    segment.reverse();
                    self.next += 1;
                    continue;
                }
                self.send(&mut segment, is_loop);
                done.extend(segment.drain(..).rev());
            } else if !segment.is_empty() && is_barrier(self.tree, &stmt) {
                done.append(&mut segment);
            }
            match &mut stmt {
                Stmt::If(_, then, otherwise) => [otherwise, then].into_iter().for_each(|arm| self.list(arm, false)),
                Stmt::Loop(looped) => self.list(&mut looped.body, true),
                Stmt::Switch(_, cases) => {
                    cases.iter_mut().rev().for_each(|case| self.list(&mut case.body, false));
                    self.chain(cases);
                }
                _ => {}
            }
            let is_goto = matches!(stmt, Stmt::Goto(_));
            let arrived = if is_goto { self.moved.remove(&self.next) } else { None };
            self.next += u32::from(is_goto);
            match arrived {
                Some(arrived) => segment.extend(arrived.into_iter().rev()),
                None => segment.push(stmt),
            }
        }
        stmts.extend(done.into_iter().chain(segment).rev());
        stmts.pop_if(|last| is_loop && matches!(last, Stmt::Continue));
    }

    /// Takes a segment away for a `goto` that is still to come, if one suits.
    fn send(&mut self, segment: &mut Vec<Stmt>, is_loop: bool) -> bool {
        let (Some(&Stmt::Label(label)), Some(last)) = (segment.first(), segment.last()) else { return false };
        let (Some(gotos), is_open) = (self.survey.gotos.get(&label), !is_barrier(self.tree, last)) else {
            return false;
        };
        let (home, needs) = (self.survey.labels[&label], Needs::of(segment));
        let entries = |stmt: &Stmt| match stmt {
            Stmt::Label(label) => self.survey.gotos.get(label).map_or(0, Vec::len),
            _ => 0,
        };
        let may_nest = segment.iter().map(entries).sum::<usize>() <= MAX_NESTED_ENTRIES;
        let suits = |&&(number, place): &&(u32, Place)| {
            number >= self.next
                && (may_nest && (gotos.len() == 1 || place.is_case) || place.list == home.list)
                && Needs { continues: needs.continues || is_open, ..needs }.are_met(home, place)
        };
        let Some(&(number, _)) = gotos.iter().find(suits).filter(|_| is_loop || !is_open) else { return false };
        segment.extend(is_open.then_some(Stmt::Continue));
        self.moved.insert(number, std::mem::take(segment));
        true
    }

    /// The same for the first statements of a segment, which the next `goto` only jumps over. They end in it instead.
    fn send_skipped(&mut self, segment: &mut Vec<Stmt>, count: usize) -> bool {
        let Stmt::Label(label) = segment[count] else { return false };
        let mut skipped: Vec<_> = segment[..count].iter().cloned().chain([Stmt::Goto(label)]).collect();
        let is_sent = count == 0 || self.send(&mut skipped, false);
        segment.drain(..if is_sent { count } else { 0 });
        is_sent
    }

    /// Puts a case right after one that ends in a `goto` to it, unless it is fallen into already.
    fn chain(&self, cases: &mut [Case]) {
        let is_closed = |case: &Case| case.body.last().is_some_and(|last| is_barrier(self.tree, last));
        let mut at = 0;
        while let Some(case) = cases.get(at).filter(|_| cases.len() <= MAX_CHAINED) {
            at += 1;
            let Some(&Stmt::Goto(label)) = case.body.last() else { continue };
            let is_target = |case: &Case| matches!(case.body.first(), Some(&Stmt::Label(own)) if own == label);
            let start = cases.iter().position(is_target).filter(|&start| start == 0 || is_closed(&cases[start - 1]));
            let Some((start, last)) = start.and_then(|start| Some((start, cases[start..].iter().position(is_closed)?)))
            else {
                continue;
            };
            let length = last + 1;
            if start >= at {
                cases[at - 1].body.pop();
                cases[at..start + length].rotate_right(length);
            } else if start + length < at {
                cases[at - 1].body.pop();
                cases[start..at].rotate_left(length);
            }
        }
    }
}
