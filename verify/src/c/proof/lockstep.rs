//! Runs one block of the IR, has the C take the same branches, and finds where it is to rest for the next block.

use std::collections::BTreeSet;

use minidec::ir::{BinaryOp, BlockId, Expr, ExprId, Terminator, UnaryOp};
use rustc_hash::FxHashSet;

use super::Gap;
use super::cursor::{Halt, Until};
use super::product::{Product, State};

/// How many joins of the C are tried as the counterpart of one of the IR.
const MAX_JOINS: usize = 8;

impl Product<'_> {
    /// Gives the states at the starts of the next blocks.
    pub fn run_block(&mut self, id: BlockId, mut state: State) -> Result<Vec<(BlockId, State)>, Gap> {
        let block = &self.ir.function[id];
        self.selected.clear();
        for stmt in &block.stmts {
            match stmt.as_assign() {
                Some((dst, value)) => {
                    let term = self.evaluate(&mut state, value);
                    state.ir.insert(dst, term);
                }
                None if self.match_effect(&mut state, stmt)? => {}
                None => return Ok(Vec::new()),
            }
        }
        let edges = match block.terminator {
            Terminator::Unreachable => Vec::new(),
            Terminator::Return(_) | Terminator::Trap => {
                self.match_ending(state, &block.terminator).map(|()| Vec::new())?
            }
            Terminator::Jump(target) => vec![(target, state)],
            Terminator::Branch { condition, then, otherwise } => {
                // The IR evaluates all of a condition, where C stops as soon as it knows.
                let selected = self.selected.len();
                let whole = self.evaluate(&mut state, condition);
                self.selected.truncate(selected);
                let mut outcomes = self.split(state, condition);
                for (holds, state) in &mut outcomes {
                    let fact = self.terms.outcome(whole, *holds);
                    state.c.facts.add(&self.terms, fact);
                }
                outcomes.into_iter().map(|(holds, state)| (if holds { then } else { otherwise }, state)).collect()
            }
            Terminator::Switch { value, ref cases, .. } => self.switch(state, value, cases, &block.terminator)?,
        };
        edges.into_iter().map(|(target, state)| Ok((target, self.cross(id, target, state)?))).collect()
    }

    /// The states on each way through a condition, with its outcome.
    fn split(&mut self, mut state: State, condition: ExprId) -> Vec<(bool, State)> {
        match self.ir.function.exprs[condition] {
            Expr::Unary(UnaryOp::Not, opposite) => {
                self.split(state, opposite).into_iter().map(|(holds, state)| (!holds, state)).collect()
            }
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let go_on =
                    |(holds, state)| if holds == (op == BinaryOp::And) { Ok(state) } else { Err((holds, state)) };
                let first: Vec<_> = self.split(state, a).into_iter().map(go_on).collect();
                first
                    .into_iter()
                    .flat_map(|outcome| outcome.map_or_else(|done| vec![done], |state| self.split(state, b)))
                    .collect()
            }
            _ => {
                let atom = self.evaluate(&mut state, condition);
                let targets = self.reach_branch(&mut state, atom);
                let fork = |holds: bool| {
                    let [fact, opposite] = [holds, !holds].map(|outcome| self.terms.outcome(atom, outcome));
                    let is_possible = self.terms.exprs.as_const(fact) != Some(0) && !state.c.facts.contains(opposite);
                    let mut state = is_possible.then(|| state.clone())?;
                    state.c.facts.add(&self.terms, fact);
                    targets.inspect(|targets| state.c.enter(targets[usize::from(holds)]));
                    Some((holds, state))
                };
                [true, false].into_iter().filter_map(fork).collect()
            }
        }
    }

    /// Runs the C to its branch on a condition, and gives where it goes if that is false and if it is true. If its next
    /// branch is no such, it stays where it is.
    fn reach_branch(&mut self, state: &mut State, atom: ExprId) -> Option<[BlockId; 2]> {
        let (mut cursor, obligations) = (state.c.clone(), self.obligations.len());
        while let Ok(Halt::End(&Terminator::Branch { condition, then, otherwise })) =
            self.advance(&mut cursor, Until::Branch(atom))
            && let Ok(condition) = self.term(&cursor, condition)
        {
            if let Some(is_same) = self.polarity(&cursor.facts, condition, atom) {
                state.c = cursor;
                return Some(if is_same { [otherwise, then] } else { [then, otherwise] });
            }
            // An earlier branch of the IR may have decided it.
            let is_known = |this: &mut Self, holds| {
                let fact = this.terms.outcome(condition, holds);
                this.terms.exprs.as_const(fact) == Some(1) || cursor.facts.contains(fact)
            };
            let target = [(then, true), (otherwise, false)].into_iter().find(|&(_, holds)| is_known(self, holds));
            match target
                .filter(|&(target, _)| !self.c.is_retreating(cursor.block, target) && !self.c.is_header(cursor.block))
            {
                Some((target, _)) => cursor.enter(target),
                None if self.pass_move(&mut cursor) => {}
                None => break,
            }
        }
        self.obligations.truncate(obligations);
        None
    }

    fn switch(
        &mut self,
        mut state: State,
        value: ExprId,
        cases: &[(u64, BlockId)],
        theirs: &Terminator,
    ) -> Result<Vec<(BlockId, State)>, Gap> {
        let value = self.evaluate(&mut state, value);
        let Halt::End(own @ Terminator::Switch { value: own_value, cases: own_cases, .. }) =
            self.next_effect(&mut state.c, Until::Effect)?
        else {
            return Err(format!("line {} is no `switch`", self.line(&state.c)).into());
        };
        let own_value = self.term(&state.c, *own_value)?;
        let widths = [value, own_value].map(|term| self.terms.width(term));
        let wide = widths[0].max(widths[1]);
        let mut extensions =
            [false, true].map(|signed| (signed, [value, own_value].map(|term| self.terms.resize(term, wide, signed))));
        extensions.sort_by_key(|(_, [a, b])| a != b);
        let Some((signed, _)) = extensions.into_iter().find(|&(_, [a, b])| self.are_equal(&state.c.facts, a, b)) else {
            return Err(format!(
                "the `switch` in line {} is not shown to have the operand of the IR",
                self.line(&state.c)
            )
            .into());
        };
        let extend = |pattern: u128, from: minidec::ir::Width| {
            if signed { wide.wrap(from.signed(pattern)) } else { pattern & from.mask() }
        };
        let labels = cases.iter().map(|case| extend(case.0.into(), widths[0]));
        let labels: BTreeSet<_> = labels.chain(own_cases.iter().map(|case| extend(case.0.into(), widths[1]))).collect();
        // Every other value goes to both defaults. Since no label is this wide, it stands for them.
        let possible = labels.into_iter().filter(|&label| widths.iter().all(|&width| extend(label, width) == label));
        let operands = possible.map(|label| widths.map(|width| label & width.mask())).chain([[u128::MAX; 2]]);
        let targets: BTreeSet<_> = operands.filter_map(|[a, b]| theirs.target_for(a).zip(own.target_for(b))).collect();
        let fork = |(target, own)| {
            let mut state = state.clone();
            state.c.enter(own);
            (target, state)
        };
        Ok(targets.into_iter().map(fork).collect())
    }

    /// Takes an edge of the IR.
    fn cross(&mut self, from: BlockId, to: BlockId, mut state: State) -> Result<State, Gap> {
        let phis = &self.ir.function[to].phis;
        let values: Vec<_> =
            phis.iter().filter_map(|phi| Some((phi.dst, self.evaluate(&mut state, phi.source(from)?)))).collect();
        state.ir.retain(|var, _| self.ir.is_live(*var, to));
        state.ir.extend(values);
        if self.ir.is_join(to) {
            // A loop rests at the head of a loop if it can.
            let attempts =
                [(true, true), (false, true), (true, false)].into_iter().filter(|it| !it.0 || self.ir.is_header(to));
            let attempts: Vec<_> = attempts.collect();
            state = attempts
                .into_iter()
                .find_map(|(at_header, is_strict)| self.rest(to, &state, at_header, is_strict))
                .unwrap_or(state);
        }
        self.align(&mut state, false);
        if self.ir.is_retreating(from, to) && !state.c.has_moved {
            self.advance(&mut state.c.clone(), Until::Effect)?;
            return Err(format!(
                "line {} does not go round the loop at {:#x}",
                self.line(&state.c),
                self.ir.function[from].terminator_origin
            )
            .into());
        }
        Ok(state)
    }

    /// The state at the first join of the C where it has caught up with the IR. If it `is_strict`, their variables show that.
    fn rest(&mut self, target: BlockId, start: &State, at_header: bool, is_strict: bool) -> Option<State> {
        let (mut state, obligations) = (start.clone(), self.obligations.len());
        for _ in 0..MAX_JOINS {
            let is_candidate =
                state.c.line == 0 && self.is_rest(state.c.block) && (!at_header || self.c.is_header(state.c.block));
            if is_candidate && (state.c.has_moved || !at_header) {
                let mut aligned = state.clone();
                self.align(&mut aligned, true);
                let [theirs, own] =
                    [&aligned.ir, &aligned.c.values].map(|values| values.values().collect::<FxHashSet<_>>());
                let has_phis = self.ir.function[target]
                    .phis
                    .iter()
                    .all(|phi| aligned.ir.get(&phi.dst).is_none_or(|it| own.contains(it)));
                let is_level = aligned
                    .c
                    .values
                    .iter()
                    .all(|(var, term)| theirs.contains(term) || start.c.values.get(var) == Some(term));
                if !is_strict || has_phis && is_level {
                    return Some(aligned);
                }
            }
            if !matches!(self.advance(&mut state.c, Until::Join), Ok(Halt::Arrived)) && !self.pass_move(&mut state.c) {
                break;
            }
        }
        self.obligations.truncate(obligations);
        None
    }

    /// Drops the dead variables of the C. If it `unifies`, the others take the terms of the IR's that they are equal to.
    fn align(&mut self, state: &mut State, unifies: bool) {
        if state.c.line > 0 {
            return;
        }
        state.c.values.retain(|var, _| self.c.is_live(*var, state.c.block));
        if !unifies {
            return;
        }
        let [theirs, own] =
            [&state.ir, &state.c.values].map(|values| values.values().copied().collect::<BTreeSet<_>>());
        for &term in own.difference(&theirs) {
            let mut candidates = theirs.difference(&own).chain(theirs.intersection(&own));
            if let Some(&equal) = candidates
                .find(|&&other| self.terms.resemble(term, other) && self.are_equal(&state.c.facts, term, other))
            {
                state.c.values.values_mut().filter(|value| **value == term).for_each(|value| *value = equal);
            }
        }
    }
}
