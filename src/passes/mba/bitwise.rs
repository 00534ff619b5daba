//! Bitwise terms as truth tables, linear combinations as signatures, and the ways between them and polynomials.
//!
//! Each bit of a bitwise term depends only on the same bit of its atoms. So a linear combination of such terms is fixed
//! by what it gives when each atom is 0 or 1, at one position of each class that its constants tell apart.

use smallvec::{SmallVec, smallvec};

use super::polynomial::{Atoms, Factor, Polynomial, members, partition};
use crate::ir::Width;

/// The most atoms in one table.
pub(super) const MAX_ATOMS: u32 = 6;

/// The row of a table over `atoms` in which just those of `set` are 1.
fn row_of(set: Atoms, atoms: Atoms) -> usize {
    members(atoms).enumerate().map(|(place, atom)| ((set >> atom & 1) as usize) << place).sum()
}

/// The atoms that are 1 in a row.
fn set_of(row: usize, atoms: Atoms) -> Atoms {
    members(atoms).enumerate().map(|(place, atom)| ((row >> place & 1) as Atoms) << atom).sum()
}

/// Combines each row with those of its subsets: a sum is the zeta transform, and a difference the Möbius transform.
fn transform(rows: &mut [u128], combine: fn(u128, u128) -> u128) {
    for bit in (0..rows.len().ilog2()).map(|place| 1 << place) {
        for row in (0..rows.len()).filter(|row| row & bit != 0) {
            rows[row] = combine(rows[row], rows[row ^ bit]);
        }
    }
}

/// A term of `&`, `|`, `^`, `~` and constants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Bitwise {
    pub atoms: Atoms,
    /// Its value when each atom is 0 or -1, as the bits of the index say.
    pub rows: SmallVec<[u128; 8]>,
}

impl Bitwise {
    pub fn constant(value: u128) -> Bitwise {
        Bitwise { atoms: 0, rows: smallvec![value] }
    }

    pub fn of_factor(Factor { atoms, mask }: Factor) -> Bitwise {
        let mut rows = smallvec![0; (1 << atoms.count_ones()) - 1];
        rows.push(mask);
        Bitwise { atoms, rows }
    }

    pub fn xor(&self, word: u128) -> Bitwise {
        Bitwise { atoms: self.atoms, rows: self.rows.iter().map(|row| row ^ word).collect() }
    }

    fn at(&self, set: Atoms) -> u128 {
        self.rows[row_of(set, self.atoms)]
    }

    /// Applies a bitwise operator, unless the two have too many atoms. Those that cancel are dropped.
    pub fn combine(&self, other: &Bitwise, op: impl Fn(u128, u128) -> u128) -> Option<Bitwise> {
        let atoms = Some(self.atoms | other.atoms).filter(|atoms| atoms.count_ones() <= MAX_ATOMS)?;
        let whole = Bitwise::tabulate(atoms, |set| op(self.at(set), other.at(set)));
        let matters = |place: usize| (0..whole.rows.len()).any(|row| whole.rows[row] != whole.rows[row ^ 1 << place]);
        let needed = members(atoms).enumerate().filter(|&(place, _)| matters(place)).map(|(_, atom)| 1 << atom).sum();
        Some(if needed == atoms { whole } else { Bitwise::tabulate(needed, |set| whole.at(set)) })
    }

    fn tabulate(atoms: Atoms, value: impl Fn(Atoms) -> u128) -> Bitwise {
        Bitwise { atoms, rows: (0..1 << atoms.count_ones()).map(|row| value(set_of(row, atoms))).collect() }
    }

    /// The conjunctions whose exclusive or it is, each with its mask.
    pub fn conjunctions(&self) -> impl DoubleEndedIterator<Item = (Atoms, u128)> + use<> {
        let (mut masks, atoms) = (self.rows.clone(), self.atoms);
        transform(&mut masks, |a, b| a ^ b);
        masks.into_iter().enumerate().filter(|&(_, mask)| mask != 0).map(move |(row, mask)| (set_of(row, atoms), mask))
    }

    /// The same as a sum of conjunctions.
    pub fn to_polynomial(&self, width: Width) -> Polynomial {
        let (mut terms, mut lowest) = (vec![(smallvec![], self.rows[0])], SmallVec::<[u128; 8]>::new());
        for class in partition(width.mask(), self.rows.iter().copied()) {
            let mut weights: SmallVec<[u128; 8]> = self.rows.iter().map(|row| (row & class != 0).into()).collect();
            transform(&mut weights, u128::wrapping_sub);
            for (row, &weight) in weights.iter().enumerate().skip(1) {
                let (atoms, weight) = (set_of(row, self.atoms), weight.wrapping_sub(*lowest.get(row).unwrap_or(&0)));
                let mask = if class & 1 != 0 { width.mask() } else { class };
                terms.extend((weight != 0).then(|| (smallvec![Factor { atoms, mask }], weight)));
            }
            if class & 1 != 0 {
                lowest = weights;
            }
        }
        Polynomial::new(width, terms)
    }
}

/// A linear combination of bitwise terms, without its constant.
#[derive(Clone, Debug)]
pub(super) struct Signature {
    pub width: Width,
    pub atoms: Atoms,
    /// Classes of positions. Each has, for each row, how many times a position's own weight that row adds.
    pub classes: Vec<(u128, SmallVec<[u128; 8]>)>,
}

impl Signature {
    /// `None` if the polynomial is not linear, or has too many atoms.
    pub fn new(sum: &Polynomial) -> Option<Signature> {
        let atoms = Some(sum.atoms()).filter(|atoms| sum.degree() <= 1 && atoms.count_ones() <= MAX_ATOMS)?;
        let weights = |class: u128| {
            let mut rows: SmallVec<[u128; 8]> = smallvec![0; 1 << atoms.count_ones()];
            for (monomial, coefficient) in &sum.terms {
                if let Some(factor) = monomial.first().filter(|factor| factor.mask & class != 0) {
                    let row = &mut rows[row_of(factor.atoms, atoms)];
                    *row = row.wrapping_add(*coefficient);
                }
            }
            transform(&mut rows, u128::wrapping_add);
            rows.iter_mut().for_each(|row| *row &= sum.width.mask());
            (class, rows)
        };
        let classes = partition(sum.width.mask(), sum.factors().map(|factor| factor.mask));
        Some(Signature { width: sum.width, atoms, classes: classes.into_iter().map(weights).collect() })
    }

    fn are_alike(&self, class: u128, a: u128, b: u128) -> bool {
        (a ^ b) << class.trailing_zeros() & self.width.mask() == 0
    }

    /// The term `f` that is `start` when every atom is 0, and for which this is `scale * (f - start)`.
    pub fn as_bitwise(&self, scale: u128, start: u128) -> Option<Bitwise> {
        let mut rows: SmallVec<[u128; 8]> = smallvec![start; 1 << self.atoms.count_ones()];
        for &(class, ref weights) in &self.classes {
            // A bit that starts clear can only be added, and one that starts set only taken away.
            let parts = [(class & !start, scale), (class & start, scale.wrapping_neg())];
            for (part, change) in parts.into_iter().filter(|&(part, _)| part != 0) {
                for (row, &weight) in rows.iter_mut().zip(weights).filter(|it| !self.are_alike(part, *it.1, 0)) {
                    *row ^= self.are_alike(part, weight, change).then_some(part)?;
                }
            }
        }
        Some(Bitwise { atoms: self.atoms, rows })
    }

    /// The same as a multiple of one bitwise term, up to a constant.
    pub fn as_multiple(&self) -> Option<(u128, Bitwise)> {
        let first = |(class, weights): &(u128, SmallVec<[u128; 8]>)| {
            weights.iter().copied().find(|&weight| !self.are_alike(*class, weight, 0))
        };
        let scale = self.classes.iter().find_map(first)?;
        let falling = self.classes.iter().filter(|it| first(it).is_some_and(|own| !self.are_alike(it.0, own, scale)));
        Some((scale, self.as_bitwise(scale, falling.map(|(class, _)| class).sum())?))
    }

    /// Takes away a multiple of the term with this truth table, which is 0 in the first row.
    pub fn minus(&self, scale: u128, truth: u64) -> Signature {
        let mut rest = self.clone();
        for (_, weights) in &mut rest.classes {
            members(truth).for_each(|row| weights[row] = weights[row].wrapping_sub(scale) & self.width.mask());
        }
        rest
    }

    /// The term over the same atoms that has this truth table.
    pub fn term(&self, truth: u64) -> Bitwise {
        let rows = (0..1 << self.atoms.count_ones()).map(|row| self.width.mask() * u128::from(truth >> row & 1));
        Bitwise { atoms: self.atoms, rows: rows.collect() }
    }
}
