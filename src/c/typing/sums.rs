//! The constraints of 64-bit addition, which is overloaded: it finds out which term of a sum is the pointer, if any.

use smallvec::SmallVec;

use super::shape::gcd;
use super::terms::{Category, TypeVar};
use super::unify::Unifier;
use crate::ir::Width;

/// What is known spreads one sum further in each sweep, at least. Longer chains are left as integers.
const MAX_SWEEPS: usize = 6;
/// Votes for a signed type from being added to a pointer, which takes a cast of an unsigned word.
const OFFSET_VOTES: i32 = 3;
/// A larger constant in an address is no field's offset, and is likely the base itself.
pub const MAX_OFFSET: u64 = 1 << 20;

/// A 64-bit sum, and what it is used for.
#[derive(Clone, Debug)]
pub struct SumConstraint {
    /// The terms that could be pointers.
    pub added: SmallVec<[TypeVar; 2]>,
    pub subtracted: SmallVec<[TypeVar; 2]>,
    pub offset: i64,
    /// What divides all the other terms.
    pub scale: u64,
    /// The value of the sum, or of the memory at it.
    pub var: TypeVar,
    pub access: Option<Width>,
}

impl SumConstraint {
    pub fn rebased(mut self, by: usize) -> SumConstraint {
        self.added.iter_mut().chain(&mut self.subtracted).chain([&mut self.var]).for_each(|var| *var = var.rebased(by));
        self
    }
}

impl Unifier {
    /// Solves the sums of which enough is known, and leaves the others `open`.
    pub(super) fn solve_sums(&mut self, open: &mut Vec<SumConstraint>) {
        let mut derived = Vec::new();
        for _ in 0..MAX_SWEEPS {
            let before = open.len();
            open.retain(|sum| !self.solve_sum(sum, &mut derived));
            // What a pointer is made from is found by going backward.
            open.reverse();
            if open.len() == before {
                break;
            }
        }
        for _ in 0..2 {
            derived.retain(|&(base, value, step, is_indexed)| !self.derive(base, value, step, is_indexed));
        }
        for (base, value, ..) in derived {
            if self.has_accesses(value) {
                self.note_misfit(base);
            }
        }
    }

    fn solve_sum(&mut self, sum: &SumConstraint, derived: &mut Vec<(TypeVar, TypeVar, u64, bool)>) -> bool {
        let mut with = |vars: &[TypeVar], category| -> SmallVec<[TypeVar; 2]> {
            vars.iter().copied().filter(|&var| self.category(var) == category).collect()
        };
        let (pointers, unknown) = (with(&sum.added, Category::Pointer), with(&sum.added, Category::Unknown));
        let subtracts_pointer = !with(&sum.subtracted, Category::Pointer).is_empty();
        let subtracts_integers = with(&sum.subtracted, Category::Integer).len() == sum.subtracted.len();
        let category = if sum.access.is_some() { Category::Pointer } else { self.category(sum.var) };
        let base = match (&pointers[..], &unknown[..], category) {
            _ if subtracts_pointer && pointers.len() + unknown.len() > 1 => return true,
            _ if subtracts_pointer => None,
            ([], [], _) => None,
            ([], _, Category::Integer) if subtracts_integers => {
                unknown.iter().for_each(|&term| self.suggest(term, Category::Integer));
                None
            }
            (&[base], _, Category::Pointer) | (&[], &[base], Category::Pointer) => Some(base),
            (&[base], _, Category::Unknown) if subtracts_integers => Some(base),
            _ => return false,
        };
        let Some(base) = base.filter(|_| sum.offset.unsigned_abs() < MAX_OFFSET) else {
            if sum.access.is_none() {
                self.suggest(sum.var, Category::Integer);
            }
            return true;
        };
        self.suggest(base, Category::Pointer);
        sum.added.iter().chain(&sum.subtracted).for_each(|&term| self.suggest(term, Category::Integer));
        let scale = if sum.added.len() + sum.subtracted.len() > 1 { 1 } else { sum.scale };
        match sum.access {
            Some(width) => {
                let field = self.access(base, sum.offset, width, scale);
                self.unify_fields(field, sum.var);
            }
            None => {
                self.suggest(sum.var, Category::Pointer);
                let offsets = sum.added.iter().chain(&sum.subtracted).filter(|&&term| term != base);
                offsets.for_each(|&term| self.vote(term, OFFSET_VOTES));
                derived.push((base, sum.var, gcd(scale, sum.offset.unsigned_abs()), scale > 1));
            }
        }
        true
    }

    /// Gives a pointer the type of the one that it lies `step`s away from, if both look like elements of one array.
    fn derive(&mut self, base: TypeVar, value: TypeVar, step: u64, is_indexed: bool) -> bool {
        if self.find(base) != self.find(value) {
            let mut view = |var| {
                let shape = self.shape(var);
                let fits = |size: u64| size != 0 && step.is_multiple_of(size);
                let is_array = shape.element().is_some_and(|width| fits(width.bytes().into()));
                let is_record =
                    is_indexed && shape.accesses.iter().all(|access| access.offset >= 0 && access.end() as u64 <= step);
                (shape.accesses.is_empty(), shape.element().filter(|_| is_array), fits(shape.step) || is_record)
            };
            let is_same = match (view(base), view(value)) {
                ((true, ..), (true, ..)) => return false,
                ((true, ..), (_, Some(Width::W8), _) | (_, _, true)) => true,
                ((_, Some(_), _) | (_, _, true), (true, ..)) => true,
                ((_, Some(a), _), (_, Some(b), _)) => a == b,
                _ => false,
            };
            // Words at fixed offsets are more often a struct, of which this is a member's address.
            let shape = self.shape(base);
            let is_fixed = shape.step == 0 && shape.scale == 0 && !is_indexed;
            if !is_same
                || is_fixed
                    && shape.element().is_some_and(|width| width > Width::W16 && step != u64::from(width.bytes()))
            {
                return false;
            }
            self.unify(base, value, false);
        }
        let shape = self.shape(base);
        shape.step = gcd(shape.step, step);
        shape.note_move(step, 1);
        true
    }
}
