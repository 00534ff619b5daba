//! Compares a value of the machine with one of the function, bit by bit.
//!
//! The function computes only the bits that are live, so the two are often alike without being one term. This is
//! congruence, refined for the operators that work on each bit apart.

use minidec::ir::{BinaryOp, LaneOp, UnaryOp};
use rustc_hash::FxHashMap;

use super::terms::{Junk, Leaf, Node, Operator, Term, Terms};

/// Terms that are alike only further down than this are taken to differ.
const MAX_DEPTH: usize = 400;

/// The junk in the machine for which the function may have `undefined` or zeros. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Tolerance {
    Exact,
    /// What is unset on one side of a choice, which need not be the side that is chosen.
    InChoice,
    UpTo(Junk),
}

#[derive(Default)]
pub(super) struct Agreement {
    known: FxHashMap<(Term, Term, Tolerance), u128>,
    depth: usize,
}

impl Agreement {
    /// The low bits in which the two are sure to agree. Their widths may differ.
    pub fn bits(&mut self, terms: &Terms, machine: Term, function: Term, tolerance: Tolerance) -> u128 {
        let both = terms.width(machine).mask() & terms.width(function).mask();
        if machine == function && !terms.has_junk(machine) {
            return both;
        } else if let Some(&known) = self.known.get(&(machine, function, tolerance)) {
            return known;
        } else if self.depth == MAX_DEPTH {
            return 0;
        }
        self.depth += 1;
        let tolerated = if let Tolerance::UpTo(worst) = tolerance {
            terms.junk_bits(machine, worst) & terms.blank_bits(function)
        } else {
            0
        };
        let agreed = (tolerated | self.by_structure(terms, machine, function, tolerance)) & both;
        self.depth -= 1;
        self.known.insert((machine, function, tolerance), agreed);
        agreed
    }

    /// Whether the two agree in every bit.
    pub fn holds(&mut self, terms: &Terms, machine: Term, function: Term, tolerance: Tolerance) -> bool {
        let width = terms.width(machine);
        width == terms.width(function) && self.bits(terms, machine, function, tolerance) == width.mask()
    }

    fn by_structure(&mut self, terms: &Terms, machine: Term, function: Term, tolerance: Tolerance) -> u128 {
        let all_if = |holds: bool| if holds { u128::MAX } else { 0 };
        match (&terms[machine], &terms[function]) {
            (Node::Const(_) | Node::Splice(..), _) | (_, Node::Const(_) | Node::Splice(..)) => {
                terms.bits(machine).common(&terms.bits(function), |a, b| self.bits(terms, a, b, tolerance))
            }
            (&Node::Leaf(Leaf::Var(_, scratch)), _) if machine == function => {
                all_if(tolerance >= Tolerance::UpTo(Junk::Scratch)) | !scratch
            }
            (Node::Sum(a, ours), Node::Sum(b, theirs)) if a == b && ours.len() == theirs.len() => {
                let mut unpaired = theirs.to_vec();
                all_if(ours.iter().all(|&(term, times)| {
                    let is_pair = |&(other, same): &_| times == same && self.holds(terms, term, other, tolerance);
                    let pair = unpaired.iter().position(|&it| it == (term, times)).unwrap_or(0);
                    unpaired.swap(0, pair);
                    unpaired.iter().position(is_pair).map(|pair| unpaired.remove(pair)).is_some()
                }))
            }
            (Node::Apply(op, ours), Node::Apply(same, theirs)) if op == same && ours.len() == theirs.len() => {
                let mut pairs = ours.iter().zip(theirs.iter());
                let whole = match op {
                    Operator::Binary(BinaryOp::Lanes(LaneOp::InterleaveLow, _)) => {
                        return all_if(pairs.all(|(&a, &b)| self.bits(terms, a, b, tolerance) as u64 == u64::MAX));
                    }
                    Operator::Unary(UnaryOp::Not) | Operator::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) => 0,
                    Operator::Select => 1,
                    _ if terms.width(machine) != terms.width(function) => return 0,
                    _ => ours.len(),
                };
                if !pairs.by_ref().take(whole).all(|(&a, &b)| self.holds(terms, a, b, tolerance)) {
                    return 0;
                }
                let is_choice = *op == Operator::Select && tolerance == Tolerance::InChoice;
                let tolerance = if is_choice { Tolerance::UpTo(Junk::Unset) } else { tolerance };
                pairs.fold(u128::MAX, |agreed, (&a, &b)| agreed & self.bits(terms, a, b, tolerance))
            }
            _ => 0,
        }
    }
}
