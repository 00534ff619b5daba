//! Jump tables. Each case of a switch is put in the place of its index, and the machine's target has to fold to an address.
//! Every other index has to be excluded by the branches on the way, or else the table has to end there.

use minidec::ir::{BinaryOp, BlockId, Terminator, Width};
use minidec::recover::MAX_TABLE_ENTRIES;

use super::bits::Bits;
use super::checker::{Assumption, Checker, Lookup};
use super::gap::Outcome;
use super::terms::{Node, Operator, Term};

/// How many operators may lie between an index and its target.
const MAX_DEPTH: usize = 12;

/// What one index selects: the address of the entry, and the target.
type Entry = (Option<u64>, u64);

impl Checker<'_> {
    /// The block and the machine's target for each case that the index can be.
    pub fn switch(
        &mut self,
        index: Term,
        target: Term,
        cases: &[(u64, BlockId)],
        default: BlockId,
    ) -> Outcome<Vec<(BlockId, u64)>> {
        let otherwise = &self.function[default];
        if !otherwise.stmts.is_empty() || otherwise.terminator != Terminator::Unreachable || self.terms.has_junk(index)
        {
            return Err(self.gap("a computed jump is not shown to go through a table"));
        }
        self.assume(Assumption::ReadOnly);
        self.round.lookups.push(Lookup { block: self.block, index, target });
        let mut targets = Vec::new();
        for &(case, block) in cases {
            if self.can_be(index, case) {
                let entry = self.entry(index, case, target);
                targets
                    .push((block, entry.ok_or_else(|| self.gap(format!("case {case} leads to no fixed address")))?.1));
            }
        }
        targets.sort_unstable();
        targets.dedup();
        Ok(targets)
    }

    fn can_be(&self, index: Term, case: u64) -> bool {
        let bits = self.terms.bits(index);
        u128::from(case) & !bits.filled() == bits.constant
    }

    fn entry(&mut self, index: Term, case: u64, target: Term) -> Option<Entry> {
        let mut entry = None;
        let target = self.substitute(target, &(self.terms.bits(index), case), MAX_DEPTH, &mut entry);
        Some((entry, self.as_address(target)?))
    }

    /// A term, given that an index has some value. Notes the address of the last load that then folds.
    fn substitute(&mut self, term: Term, given: &(Bits, u64), depth: usize, entry: &mut Option<u64>) -> Term {
        let (width, node) = (self.terms.width(term), self.terms[term].clone());
        let mut known = given.0.pieces.iter().filter(|piece| piece.source == term).peekable();
        if known.peek().is_some() {
            return known.fold(term, |value, piece| {
                let bits = self.terms.constant(u128::from(given.1) >> piece.at << piece.from, width);
                self.terms.overlay(value, piece.mask() >> piece.at << piece.from, bits)
            });
        } else if depth == 0 {
            return term;
        }
        let operands: Vec<_> =
            node.operands().map(|operand| self.substitute(operand, given, depth - 1, entry)).collect();
        match node {
            _ if node.operands().eq(operands.iter().copied()) && !matches!(node, Node::Apply(Operator::Load(_), _)) => {
                term
            }
            Node::Const(_) | Node::Leaf(_) => term,
            Node::Splice(constant, pieces) => {
                let bits =
                    pieces.iter().zip(operands).fold(Bits { constant, pieces: Vec::new() }, |bits, (piece, source)| {
                        bits.beside(
                            self.terms
                                .bits(source)
                                .shifted_right(piece.from)
                                .shifted_left(piece.at)
                                .masked(piece.mask()),
                        )
                    });
                self.terms.splice(&bits, width)
            }
            Node::Sum(constant, addends) => {
                let addends: Vec<_> = operands.into_iter().zip(addends.iter().map(|&(_, times)| times)).collect();
                self.terms.sum(constant, &addends, width)
            }
            // A table of addresses is read-only once it has been relocated.
            Node::Apply(Operator::Load(_), _)
                if let Some(address) = self.as_address(operands[0])
                    && self.binary.constant_at(address, width.bytes() as usize).is_some()
                    && let Some(contents) = self.contents(address, width) =>
            {
                *entry = Some(address);
                contents
            }
            Node::Apply(operator, _) => self.terms.apply(operator, &operands, width),
        }
    }

    pub fn check_bounds(&mut self) -> Outcome {
        std::mem::take(&mut self.round.lookups).iter().try_for_each(|lookup| self.check_bound(lookup))
    }

    fn check_bound(&mut self, &Lookup { block, index, target }: &Lookup) -> Outcome {
        let Terminator::Switch { cases, .. } = &self.function[block].terminator else { return Ok(()) };
        self.address = self.function[block].terminator_origin;
        let lacks = |checker: &Self, case| checker.gap(format!("the switch is not shown to need no case {case}"));
        let mut count = 0;
        // The table goes on as long as its entries are cases, or lead past the function.
        while count <= MAX_TABLE_ENTRIES {
            if cases.binary_search_by_key(&count, |&(case, _)| case).is_err() {
                let is_inside = cases.last().is_some_and(|&(last, _)| count < last);
                match self.entry(index, count, target) {
                    _ if is_inside && !self.can_be(index, count) => {}
                    Some((_, to)) if self.is_end(to) && self.can_be(index, count) => {
                        self.assume(Assumption::Impossible)
                    }
                    _ if is_inside => return Err(lacks(self, count)),
                    _ => break,
                }
            }
            count += 1;
        }
        let conditions = self.conditions_on(block, index);
        if self.is_below(index, count, &conditions) {
            return Ok(());
        }
        let is_guarded = self.is_below(index, 1 << 8, &conditions) && !self.is_below(index, 1 << 8, &[])
            || self.is_below(index, MAX_TABLE_ENTRIES, &conditions) && !self.is_below(index, MAX_TABLE_ENTRIES, &[]);
        let next = self.entry(index, count, target);
        let goes_on = next.is_some_and(|(entry, to)| {
            self.may_own(to) && !entry.is_some_and(|entry| self.round.mentioned.contains(&entry))
        });
        self.assume(Assumption::Impossible);
        if is_guarded || goes_on || !self.can_be(index, count) { Err(lacks(self, count)) } else { Ok(()) }
    }

    fn is_below(&mut self, index: Term, limit: u64, conditions: &[Term]) -> bool {
        let (index, limit) = (self.terms.resize(index, Width::W64), self.terms.constant(limit.into(), Width::W64));
        let is_below = self.terms.binary(BinaryOp::LtU, index, limit);
        self.follows(is_below, conditions)
    }

    /// A computed jump that is taken for a tail call could as well go to a label whose address the code takes.
    pub fn check_computed_exits(&mut self) -> Outcome {
        match self.round.computed_exits.first() {
            Some(&address) if self.round.mentioned.iter().any(|&mentioned| self.is_label(mentioned)) => {
                self.address = address;
                Err(self.gap("a jump is not shown to enter a function"))
            }
            _ => Ok(()),
        }
    }
}
