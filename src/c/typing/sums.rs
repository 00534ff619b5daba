//! Finds out which term of a sum is the pointer.

use smallvec::SmallVec;

use super::cells::{Cell, Cells, Nature, gcd};
use crate::ir::Width;

/// What is known spreads one sum further in each sweep, at least. Longer chains are left as integers.
const MAX_SWEEPS: usize = 6;
/// A larger constant in an address is no field's offset, and is likely the base itself.
pub const MAX_OFFSET: u64 = 1 << 20;

/// A 64-bit sum, and what it is used for.
#[derive(Clone, Debug)]
pub struct SumUse {
    /// The terms that could be pointers.
    pub added: SmallVec<[Cell; 2]>,
    pub subtracted: SmallVec<[Cell; 2]>,
    pub offset: i64,
    /// What divides all the other terms.
    pub scale: u64,
    /// The value of the sum, or of the memory at it.
    pub cell: Cell,
    pub access: Option<Width>,
}

impl SumUse {
    pub fn moved(mut self, by: usize) -> SumUse {
        self.added
            .iter_mut()
            .chain(&mut self.subtracted)
            .chain([&mut self.cell])
            .for_each(|cell| *cell = cell.moved(by));
        self
    }
}

impl Cells {
    /// Settles the sums that can be settled.
    pub fn solve_sums(&mut self) {
        let (mut open, mut derived) = (std::mem::take(&mut self.open_sums), Vec::new());
        for _ in 0..MAX_SWEEPS {
            let before = open.len();
            open.retain(|sum| !self.settle(sum, &mut derived));
            // What a pointer is made from is found by going backward.
            open.reverse();
            if open.len() == before {
                break;
            }
        }
        self.open_sums = open;
        for _ in 0..2 {
            derived.retain(|&(base, value, step, is_indexed)| !self.derive(base, value, step, is_indexed));
        }
    }

    fn settle(&mut self, sum: &SumUse, derived: &mut Vec<(Cell, Cell, u64, bool)>) -> bool {
        let mut with = |cells: &[Cell], nature| -> SmallVec<[Cell; 2]> {
            cells.iter().copied().filter(|&cell| self.nature(cell) == nature).collect()
        };
        let (pointers, unknown) = (with(&sum.added, Nature::Pointer), with(&sum.added, Nature::Unknown));
        let subtracts_pointer = !with(&sum.subtracted, Nature::Pointer).is_empty();
        let subtracts_integers = with(&sum.subtracted, Nature::Integer).len() == sum.subtracted.len();
        let nature = if sum.access.is_some() { Nature::Pointer } else { self.nature(sum.cell) };
        let base = match (&pointers[..], &unknown[..], nature) {
            _ if subtracts_pointer && pointers.len() + unknown.len() > 1 => return true,
            _ if subtracts_pointer => None,
            ([], [], _) => None,
            ([], _, Nature::Integer) if subtracts_integers => {
                unknown.iter().for_each(|&term| self.suggest(term, Nature::Integer));
                None
            }
            (&[base], _, Nature::Pointer) | (&[], &[base], Nature::Pointer) => Some(base),
            (&[base], _, Nature::Unknown) if subtracts_integers => Some(base),
            _ => return false,
        };
        let Some(base) = base.filter(|_| sum.offset.unsigned_abs() < MAX_OFFSET) else {
            if sum.access.is_none() {
                self.suggest(sum.cell, Nature::Integer);
            }
            return true;
        };
        self.suggest(base, Nature::Pointer);
        sum.added.iter().chain(&sum.subtracted).for_each(|&term| self.suggest(term, Nature::Integer));
        let scale = if sum.added.len() + sum.subtracted.len() > 1 { 1 } else { sum.scale };
        match sum.access {
            Some(width) => {
                let field = self.access(base, sum.offset, width, scale);
                self.join(field, sum.cell, true);
            }
            None => {
                self.suggest(sum.cell, Nature::Pointer);
                derived.push((base, sum.cell, gcd(scale, sum.offset.unsigned_abs()), scale > 1));
            }
        }
        true
    }

    /// Gives a pointer the type of the one that it lies `step`s away from, if both look like elements of one array.
    fn derive(&mut self, base: Cell, value: Cell, step: u64, is_indexed: bool) -> bool {
        if self.leader(base) != self.leader(value) {
            let mut view = |cell| {
                let shape = self.shape(cell);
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
            self.join(base, value, false);
        }
        let shape = self.shape(base);
        shape.step = gcd(shape.step, step);
        true
    }
}
