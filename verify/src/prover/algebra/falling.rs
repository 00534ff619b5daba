//! Polynomial functions modulo 2^n, in the basis of falling factorials.
//!
//! Write `v^(k)` for `v (v - 1) ... (v - k + 1)`, which is k! times a binomial coefficient. By Newton's interpolation a
//! sum of products of these is zero for all integers just if each coefficient, times the factorials of its powers, is zero.
//! So with each coefficient reduced accordingly, two polynomials are the same function just if they are the same here.

use std::collections::BTreeMap;

/// The highest power of one variable.
const MAX_POWER: u32 = 32;

/// Variables in order, each with its power.
pub(super) type Monomial<V> = Vec<(V, u32)>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Polynomial<V> {
    /// 2^n - 1.
    pub mask: u128,
    pub terms: BTreeMap<Monomial<V>, u128>,
}

impl<V: Copy + Ord> Polynomial<V> {
    pub fn constant(mask: u128, value: u128) -> Self {
        let mut sum = Polynomial { mask, terms: BTreeMap::new() };
        sum.add_term(&[], value);
        sum
    }

    pub fn constant_term(&self) -> u128 {
        self.terms.get([].as_slice()).copied().unwrap_or(0)
    }

    pub fn as_constant(&self) -> Option<u128> {
        self.terms.keys().all(Vec::is_empty).then(|| self.constant_term())
    }

    pub fn add_term(&mut self, monomial: &[(V, u32)], coefficient: u128) {
        // Legendre's formula for the twos in a factorial.
        let twos = monomial.iter().map(|&(_, power)| power - power.count_ones()).sum();
        let old = self.terms.get(monomial).copied().unwrap_or(0);
        match old.wrapping_add(coefficient) & self.mask.checked_shr(twos).unwrap_or(0) {
            0 => _ = self.terms.remove(monomial),
            sum if let Some(place) = self.terms.get_mut(monomial) => *place = sum,
            sum => _ = self.terms.insert(monomial.to_vec(), sum),
        }
    }

    /// `self + scale * other`.
    pub fn plus(mut self, scale: u128, other: &Self) -> Self {
        other.terms.iter().for_each(|(monomial, coefficient)| self.add_term(monomial, coefficient.wrapping_mul(scale)));
        self
    }

    /// `offset + scale * self`.
    pub fn affine(&self, scale: u128, offset: u128) -> Self {
        Polynomial::constant(self.mask, offset).plus(scale, self)
    }

    /// The product, unless it needs more steps than `fuel` has.
    pub fn times(&self, other: &Self, fuel: &mut usize) -> Option<Self> {
        let mut product = Polynomial::constant(self.mask, 0);
        for (monomial, &coefficient) in &other.terms {
            let mut part = self.affine(coefficient, 0);
            for &(variable, power) in monomial {
                part = (0..power).try_fold(part, |part, offset| part.times_linear(variable, offset, fuel))?;
            }
            *fuel = fuel.checked_sub(part.terms.len())?;
            product = product.plus(1, &part);
        }
        Some(product)
    }

    /// Multiplies by `v - offset`, as `v^(k) (v - offset) = v^(k + 1) + (k - offset) v^(k)`.
    fn times_linear(&self, variable: V, offset: u32, fuel: &mut usize) -> Option<Self> {
        *fuel = fuel.checked_sub(self.terms.len())?;
        let mut product = Polynomial::constant(self.mask, 0);
        for (monomial, &coefficient) in &self.terms {
            let mut raised = monomial.clone();
            let at = raised.binary_search_by_key(&variable, |&(own, _)| own).unwrap_or_else(|at| {
                raised.insert(at, (variable, 0));
                at
            });
            let power = Some(raised[at].1).filter(|&power| power < MAX_POWER)?;
            raised[at].1 += 1;
            product.add_term(&raised, coefficient);
            product.add_term(monomial, coefficient.wrapping_mul(u128::from(power).wrapping_sub(offset.into())));
        }
        Some(product)
    }
}
