//! Polynomials modulo 2^n, whose unknowns are conjunctions of atoms under a mask.
//!
//! Every bitwise term is a linear combination of conjunctions: `x | y` is `x + y - (x & y)`. Different conjunctions, and
//! disjoint masks of one, are linearly independent, so equal sums cancel term by term once their masks are disjoint.

use smallvec::{SmallVec, smallvec};

use crate::ir::Width;

/// The most terms of a product.
const MAX_TERMS: usize = 256;
/// The most terms that are multiplied out before like ones are collected.
const MAX_EXPANDED: usize = 4096;

/// A set of atoms, one bit each.
pub(super) type Atoms = u64;

pub(super) fn members(mut atoms: Atoms) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lowest = (atoms != 0).then(|| atoms.trailing_zeros() as usize)?;
        atoms &= atoms - 1;
        Some(lowest)
    })
}

/// `a & b & ... & mask`. The mask is either whole or leaves out bit 0, so a sum without constants has no other masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Factor {
    pub atoms: Atoms,
    pub mask: u128,
}

impl Factor {
    pub fn is_atom(&self) -> bool {
        self.atoms.is_power_of_two() && !self.is_masked()
    }

    pub fn is_masked(&self) -> bool {
        self.mask & 1 == 0
    }
}

/// Factors in order, with repeats.
pub(super) type Monomial = SmallVec<[Factor; 1]>;

/// A monomial and its coefficient.
pub(super) type Term = (Monomial, u128);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Polynomial {
    pub width: Width,
    /// By rising degree, and none with the coefficient zero.
    pub terms: Vec<Term>,
}

/// The coarsest classes of bit positions within `whole` that no word splits, from the lowest up.
pub(super) fn partition(whole: u128, words: impl IntoIterator<Item = u128>) -> SmallVec<[u128; 4]> {
    let mut classes: SmallVec<[u128; 4]> = smallvec![whole];
    for word in words {
        for at in 0..classes.len() {
            let class = classes[at];
            if class & word != 0 && class & !word != 0 {
                classes[at] = class & word;
                classes.push(class & !word);
            }
        }
    }
    classes.sort_unstable_by_key(|class| class.trailing_zeros());
    classes
}

/// The `q` nearest to zero with `q * divisor = dividend`, if there is one.
pub(super) fn divide(dividend: u128, divisor: u128, width: Width) -> Option<u128> {
    let zeros = Some(divisor.trailing_zeros()).filter(|&zeros| zeros < width.bits())?;
    // Newton's iteration doubles the number of right bits, and an odd number is its own inverse modulo 8.
    let odd = divisor >> zeros;
    let inverse = (0..6).fold(odd, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))));
    (dividend.trailing_zeros() >= zeros).then(|| residue((dividend >> zeros).wrapping_mul(inverse), zeros, width))
}

/// The number nearest to zero that has the same product with 2^`zeros`.
fn residue(number: u128, zeros: u32, width: Width) -> u128 {
    let kept = width.mask().checked_shr(zeros).unwrap_or(0);
    if number & kept > kept / 2 + 1 { (number | !kept) & width.mask() } else { number & kept }
}

impl Polynomial {
    /// The normal form of a sum.
    pub fn new(width: Width, terms: Vec<Term>) -> Polynomial {
        let mut sum = Polynomial { width, terms };
        let is_masked = sum.factors().any(|factor| factor.is_masked());
        if is_masked {
            sum.split_masks();
        }
        sum.collect();
        while sum.subtract_null_polynomial() {
            sum.collect();
        }
        if is_masked {
            sum.merge_masks();
        }
        sum
    }

    pub fn constant(width: Width, value: u128) -> Polynomial {
        Polynomial::new(width, vec![(smallvec![], value)])
    }

    pub fn factor(width: Width, factor: Factor) -> Polynomial {
        Polynomial { width, terms: vec![(smallvec![factor], 1)] }
    }

    pub fn atom(width: Width, atom: usize) -> Polynomial {
        Polynomial::factor(width, Factor { atoms: 1 << atom, mask: width.mask() })
    }

    pub fn factors(&self) -> impl Iterator<Item = Factor> + Clone + '_ {
        self.terms.iter().flat_map(|(monomial, _)| monomial).copied()
    }

    pub fn atoms(&self) -> Atoms {
        self.factors().fold(0, |atoms, factor| atoms | factor.atoms)
    }

    pub fn degree(&self) -> usize {
        self.terms.last().map_or(0, |(monomial, _)| monomial.len())
    }

    pub fn coefficient(&self, wanted: &[Factor]) -> u128 {
        self.terms.iter().find(|(monomial, _)| **monomial == *wanted).map_or(0, |&(_, coefficient)| coefficient)
    }

    pub fn as_constant(&self) -> Option<u128> {
        (self.degree() == 0).then(|| self.coefficient(&[]))
    }

    /// The terms whose monomial passes a test.
    pub fn part(&self, test: impl Fn(&Monomial) -> bool) -> Polynomial {
        Polynomial { width: self.width, terms: self.terms.iter().filter(|term| test(&term.0)).cloned().collect() }
    }

    fn scaled_terms(&self, scale: u128) -> impl Iterator<Item = Term> + '_ {
        self.terms.iter().map(move |(monomial, coefficient)| (monomial.clone(), coefficient.wrapping_mul(scale)))
    }

    pub fn scaled(&self, scale: u128) -> Polynomial {
        Polynomial::new(self.width, self.scaled_terms(scale).collect())
    }

    /// `self + scale * other`.
    pub fn plus(&self, scale: u128, other: &Polynomial) -> Polynomial {
        Polynomial::new(self.width, self.terms.iter().cloned().chain(other.scaled_terms(scale)).collect())
    }

    pub fn minus(&self, other: &Polynomial) -> Polynomial {
        self.plus(u128::MAX, other)
    }

    /// `~self`, which is `-1 - self`.
    pub fn complement(&self) -> Polynomial {
        Polynomial::constant(self.width, u128::MAX).minus(self)
    }

    /// The product, unless it is too large.
    pub fn times(&self, other: &Polynomial) -> Option<Polynomial> {
        if self.terms.len() * other.terms.len() > MAX_EXPANDED {
            return None;
        }
        let product = Polynomial::new(self.width, multiply_out(&self.terms, &other.terms));
        (product.terms.len() <= MAX_TERMS).then_some(product)
    }

    /// A quotient and a remainder. It takes only the steps of long division that shorten the remainder.
    pub fn divided_by(&self, divisor: &Polynomial) -> Option<(Polynomial, Polynomial)> {
        let (pivot, unit) = divisor.terms.iter().max_by_key(|(monomial, c)| (monomial.len(), !c.trailing_zeros()))?;
        let (mut quotient, mut remainder) = (Vec::new(), self.clone());
        let step = |remainder: &Polynomial, (monomial, coefficient): &Term| {
            let mut rest = monomial.clone();
            for factor in pivot {
                rest.remove(rest.iter().position(|own| own == factor)?);
            }
            let term = Polynomial { width: self.width, terms: vec![(rest, divide(*coefficient, *unit, self.width)?)] };
            let left = remainder.minus(&term.times(divisor)?);
            (left.terms.len() < remainder.terms.len()).then_some((term, left))
        };
        for term in self.terms.iter().rev() {
            let current = (term.0.clone(), remainder.coefficient(&term.0));
            if let Some((term, left)) = step(&remainder, &current) {
                quotient.extend(term.terms);
                remainder = left;
            }
        }
        (!quotient.is_empty()).then(|| (Polynomial::new(self.width, quotient), remainder))
    }

    /// Half of the derivative by one factor, if that is even. For a square it is a multiple of the root.
    pub fn half_derivative(&self, by: Factor) -> Option<Polynomial> {
        let mut terms = Vec::new();
        for (monomial, coefficient) in &self.terms {
            let Some(at) = monomial.iter().position(|&factor| factor == by) else { continue };
            let (mut rest, power) = (monomial.clone(), monomial.iter().filter(|&&factor| factor == by).count());
            rest.remove(at);
            terms.push((rest, divide(coefficient.wrapping_mul(power as u128), 2, self.width)?));
        }
        Some(Polynomial::new(self.width, terms))
    }

    /// Adds like terms. A masked factor is a multiple of its lowest bit, so its coefficient has fewer bits that count.
    fn collect(&mut self) {
        self.terms.sort_unstable_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        self.terms.dedup_by(|(monomial, coefficient), (kept, sum)| {
            let is_like = monomial == kept;
            *sum = sum.wrapping_add(if is_like { *coefficient } else { 0 });
            is_like
        });
        self.terms.retain_mut(|(monomial, coefficient)| {
            let zeros = monomial.iter().map(|factor| factor.mask.trailing_zeros()).sum();
            *coefficient = residue(*coefficient, zeros, self.width);
            *coefficient != 0
        });
    }

    /// Makes the masks of each conjunction disjoint.
    fn split_masks(&mut self) {
        let mut masked: Vec<_> = self.factors().filter(Factor::is_masked).collect();
        masked.sort_unstable();
        masked.dedup();
        if masked.windows(2).all(|pair| pair[0].atoms != pair[1].atoms) {
            return;
        }
        let parts = |factor: Factor| -> Vec<Term> {
            let others = masked.iter().filter(|other| factor.is_masked() && other.atoms == factor.atoms);
            let classes = partition(factor.mask, others.map(|other| other.mask));
            classes.into_iter().map(|mask| (smallvec![Factor { mask, ..factor }], 1)).collect()
        };
        let mut split = Vec::new();
        for (monomial, coefficient) in &self.terms {
            let mut product = vec![(smallvec![], *coefficient)];
            for &factor in monomial {
                product = multiply_out(&product, &parts(factor));
                if split.len() + product.len() > MAX_EXPANDED {
                    return;
                }
            }
            split.extend(product);
        }
        self.terms = split;
    }

    /// Joins the masks of one conjunction whose linear terms can have one coefficient.
    fn merge_masks(&mut self) {
        let is_linear = |(monomial, _): &mut Term| matches!(monomial[..], [factor] if factor.is_masked());
        let mut masked: Vec<_> = self.terms.extract_if(.., is_linear).map(|(monomial, c)| (monomial[0], c)).collect();
        masked.sort_unstable_by_key(|(factor, _)| factor.mask.trailing_zeros());
        let mut merged: Vec<(Factor, u128)> = Vec::new();
        for (factor, coefficient) in masked {
            let fits = |(lower, own): &&mut (Factor, u128)| {
                (lower.atoms, lower.mask & factor.mask) == (factor.atoms, 0)
                    && residue(*own, factor.mask.trailing_zeros(), self.width) == coefficient
            };
            match merged.iter_mut().find(fits) {
                Some((lower, _)) => lower.mask |= factor.mask,
                None => merged.push((factor, coefficient)),
            }
        }
        self.terms.extend(merged.into_iter().map(|(factor, coefficient)| (smallvec![factor], coefficient)));
        self.collect();
    }

    /// Lowers the coefficient of the highest power that allows it. `x (x - 1) ... (x - k + 1)` is a multiple of k!, so
    /// a large enough multiple of it is zero for every x.
    fn subtract_null_polynomial(&mut self) -> bool {
        let mut products = self.terms.iter().rev().take_while(|(monomial, _)| monomial.len() > 1);
        let excess = products.find_map(|(monomial, coefficient)| {
            let powers = monomial.chunk_by(|a, b| a == b).map(|run| run.len() as u32);
            let twos = powers.map(|power| power - power.count_ones()).sum();
            let excess = residue(*coefficient, twos, self.width).wrapping_sub(*coefficient);
            (excess != 0).then_some((monomial, excess))
        });
        let Some((monomial, excess)) = excess else { return false };
        let mut null = vec![(smallvec![], excess)];
        for run in monomial.chunk_by(|a, b| a == b) {
            for (&factor, offset) in run.iter().zip(0u128..) {
                let terms = multiply_out(&null, &[(smallvec![factor], 1), (smallvec![], offset.wrapping_neg())]);
                let mut product = Polynomial { width: self.width, terms };
                product.collect();
                null = product.terms;
            }
        }
        self.terms.extend(null);
        self.terms.len() <= MAX_EXPANDED || {
            self.collect();
            false
        }
    }
}

fn multiply_out(left: &[Term], right: &[Term]) -> Vec<Term> {
    let product = |(a, c): &Term, (b, d): &Term| {
        let mut monomial: Monomial = a.iter().chain(b).copied().collect();
        monomial.sort_unstable();
        (monomial, c.wrapping_mul(*d))
    };
    left.iter().flat_map(|a| right.iter().map(move |b| product(a, b))).collect()
}
