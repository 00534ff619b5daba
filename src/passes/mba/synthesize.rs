//! Finds a short expression for a normal form. Every candidate is exact, and the search only chooses among them.
//!
//! It puts atoms back for their definitions, takes factors out of products, and writes each linear part with few terms.

use rustc_hash::FxHashMap;

use super::bitwise::{Bitwise, MAX_ATOMS};
use super::boolean::{Formulas, Gate, Truth};
use super::linear;
use super::normalize::Normalizer;
use super::polynomial::{Atoms, Factor, Polynomial, divide, members, partition};
use super::terms::{OPERATOR, Summand, TermId, Terms};
use crate::ir::{BinaryOp, ExprId, UnaryOp};

/// How many of the input's own multiplicands are tried as divisors.
const MAX_MULTIPLICANDS: usize = 8;
/// The most summands for which every choice between a term and its complement is tried.
const MAX_COMPLEMENTED: usize = 3;

pub(super) struct Synthesizer<'a> {
    normalizer: &'a Normalizer<'a>,
    /// What an expression of the function costs.
    cost_of: &'a dyn Fn(ExprId) -> usize,
    terms: &'a mut Terms,
    formulas: Formulas,
    known: FxHashMap<Polynomial, TermId>,
    /// Each atom and its complement.
    atoms: Vec<Option<[TermId; 2]>>,
    /// Only the atoms below this may be contracted, so that none stands for its own definition.
    contractible: usize,
    /// How many more contractions and divisions may be tried.
    trials: usize,
}

/// Summands, and the constant that they add when every atom is 0.
type Spelling = (Vec<Summand>, u128);

impl<'a> Synthesizer<'a> {
    pub fn new(
        normalizer: &'a Normalizer<'a>,
        cost_of: &'a dyn Fn(ExprId) -> usize,
        terms: &'a mut Terms,
        trials: usize,
    ) -> Self {
        let (contractible, (formulas, known)) = (normalizer.atoms.len(), Default::default());
        let atoms = vec![None; contractible];
        Synthesizer { normalizer, cost_of, terms, formulas, known, atoms, contractible, trials }
    }

    fn spend(&mut self) -> bool {
        self.trials.checked_sub(1).map(|left| self.trials = left).is_some()
    }

    pub fn polynomial(&mut self, sum: &Polynomial) -> TermId {
        if let Some(&known) = self.known.get(sum) {
            return known;
        }
        let term = self.contracted(sum, self.contractible);
        *self.known.entry(sum.clone()).or_insert(term)
    }

    /// Tries the multiples of each atom below `limit` that cancel a term of its definition.
    fn contracted(&mut self, sum: &Polynomial, limit: usize) -> TermId {
        let (normalizer, mut best) = (self.normalizer, None);
        for (atom, definition) in
            (0..limit).rev().filter_map(|at| Some((at, normalizer.atoms[at].definition.as_ref()?)))
        {
            let occurs = sum.atoms() >> atom & 1 != 0;
            let cancelling = definition.terms.iter().rev().filter(|(monomial, _)| !monomial.is_empty());
            let mut scales: Vec<_> =
                cancelling.filter_map(|(it, own)| divide(sum.coefficient(it), *own, sum.width)).collect();
            scales.sort_unstable();
            scales.dedup();
            for scale in scales.into_iter().filter(|&scale| scale != 0) {
                let other = normalizer.contract(sum, atom, scale);
                if other.terms.len() < sum.terms.len() + 2 * usize::from(occurs) && self.spend() {
                    let term = self.contracted(&other, atom);
                    best = Some(self.terms.cheaper(best.unwrap_or(term), term));
                }
            }
        }
        let term = self.factored(sum);
        self.terms.cheaper(term, best.unwrap_or(term))
    }

    /// Tries to divide by the commonest factor, by what that multiplies, by a square's root and by the input's own multiplicands.
    fn factored(&mut self, sum: &Polynomial) -> TermId {
        let mut products = Vec::new();
        for (monomial, coefficient) in sum.terms.iter().filter(|(monomial, _)| monomial.len() > 1) {
            let factors: Vec<_> = monomial.iter().map(|&factor| self.factor(factor)).collect();
            let product = factors.into_iter().reduce(|a, b| self.terms.binary(BinaryOp::Mul, a, b));
            products.extend(product.map(|product| (*coefficient, product)));
        }
        let mut best = self.linear(&sum.part(|monomial| monomial.len() <= 1), &products);
        let nonlinear = sum.part(|monomial| monomial.len() > 1);
        let count = |factor: &Factor| sum.terms.iter().filter(|(monomial, _)| monomial.contains(factor)).count();
        let Some(commonest) = nonlinear.factors().max_by_key(count).filter(|it| count(it) > 1) else { return best };
        let mut divisors = vec![Polynomial::factor(sum.width, commonest)];
        let cofactors = [sum, &nonlinear].map(|dividend| dividend.divided_by(&divisors[0]));
        let multiplicands = self.normalizer.multiplicands.iter().rev().take(MAX_MULTIPLICANDS).cloned();
        let cofactors = cofactors.into_iter().flatten().map(|(quotient, _)| quotient);
        for divisor in cofactors.chain(multiplicands).chain(sum.half_derivative(commonest)) {
            divisors.extend((divisor.degree() > 0 && !divisors.contains(&divisor)).then_some(divisor));
        }
        let divisions = divisors.into_iter().filter_map(|divisor| Some((sum.divided_by(&divisor)?, divisor)));
        let mut divisions: Vec<_> = divisions.filter(|((quotient, _), _)| quotient.degree() > 0).collect();
        divisions.sort_by_key(|((_, remainder), _)| remainder.terms.len());
        let shortest = divisions.first().map_or(0, |((_, remainder), _)| remainder.terms.len());
        for ((quotient, remainder), divisor) in divisions {
            if remainder.terms.len() <= shortest + 1 && self.spend() {
                let term = self.product_plus(&divisor, &quotient, &remainder);
                best = self.terms.cheaper(best, term);
            }
        }
        best
    }

    /// `a * b + rest`, with the signs where they cost least.
    fn product_plus(&mut self, a: &Polynomial, b: &Polynomial, rest: &Polynomial) -> TermId {
        let [a, b, rest] = [a, b, rest].map(|part| [self.polynomial(part), self.polynomial(&part.scaled(u128::MAX))]);
        let mut best = None;
        for (left, right) in [(0, 0), (1, 1), (0, 1), (1, 0)] {
            let product = self.terms.binary(BinaryOp::Mul, a[left], b[right]);
            let sums = match left == right {
                true => [(BinaryOp::Add, product, rest[0]), (BinaryOp::Sub, product, rest[1])],
                false => [(BinaryOp::Sub, rest[0], product); 2],
            };
            for (op, x, y) in sums {
                let term = self.terms.binary(op, x, y);
                best = Some(self.terms.cheaper(best.unwrap_or(term), term));
            }
        }
        best.expect("there are four choices of sign")
    }

    /// A linear sum after some other summands. Its parts without a common atom meet only in the constant.
    fn linear(&mut self, sum: &Polynomial, others: &[Summand]) -> TermId {
        let mut groups: Vec<Atoms> = Vec::new();
        for factor in sum.factors() {
            let joined = groups.extract_if(.., |group| *group & factor.atoms != 0).fold(factor.atoms, |a, b| a | b);
            groups.push(joined);
        }
        groups.sort_unstable_by_key(|group| group.trailing_zeros());
        let constant = sum.coefficient(&[]);
        let part = |group: Atoms| sum.part(|monomial| monomial.first().is_some_and(|factor| factor.atoms & group != 0));
        let choices: Vec<_> = groups.into_iter().map(|group| self.spellings(&part(group), constant)).collect();
        let mut chosen = vec![0; choices.len()];
        let build = |terms: &mut Terms, chosen: &[usize]| {
            let spellings = || choices.iter().zip(chosen).map(|(spellings, &at)| &spellings[at]);
            let summands: Vec<_> = others.iter().chain(spellings().flat_map(|it| &it.0)).copied().collect();
            terms.sum(&summands, spellings().fold(constant, |left, it| left.wrapping_sub(it.1)))
        };
        let mut best = build(self.terms, &chosen);
        for group in (0..choices.len()).cycle().take((2 * choices.len()).saturating_sub(1)) {
            for at in 0..choices[group].len() {
                let old = std::mem::replace(&mut chosen[group], at);
                let term = build(self.terms, &chosen);
                best = self.terms.cheaper(best, term);
                chosen[group] = if best == term { at } else { old };
            }
        }
        best
    }

    /// The conjunctions as they are, and then each decomposition with its terms or their complements.
    fn spellings(&mut self, sum: &Polynomial, constant: u128) -> Vec<Spelling> {
        let plain = sum.terms.iter().map(|(monomial, coefficient)| (*coefficient, self.factor(monomial[0])));
        let mut spellings = vec![(plain.collect(), 0)];
        // Most parts are one atom alone, which needs no table.
        if let [(monomial, scale)] = &sum.terms[..]
            && monomial[0].is_atom()
        {
            let [_, complement] = self.atom(monomial[0].atoms.ilog2() as usize);
            spellings.push((vec![(scale.wrapping_neg(), complement)], *scale));
            return spellings;
        }
        for parts in linear::decompositions(sum, constant).into_iter().filter(|parts| parts.len() <= sum.terms.len()) {
            let mut both = |(scale, term): &(u128, Bitwise)| {
                [(*scale, term.clone()), (scale.wrapping_neg(), term.xor(sum.width.mask()))]
                    .map(|(scale, term)| ((scale, self.bitwise(&term)), scale.wrapping_mul(term.rows[0])))
            };
            let forms: Vec<_> = parts.iter().map(&mut both).collect();
            for flips in 0..if forms.len() <= MAX_COMPLEMENTED { 1u64 << forms.len() } else { 1 } {
                let picked = forms.iter().enumerate().map(|(at, form)| form[(flips >> at & 1) as usize]);
                let offset = picked.clone().fold(0u128, |sum, (_, offset)| sum.wrapping_add(offset));
                spellings.push((picked.map(|(summand, _)| summand).collect(), offset));
            }
        }
        spellings
    }

    fn factor(&mut self, factor: Factor) -> TermId {
        let mut parts: Vec<_> = members(factor.atoms).map(|atom| self.atom(atom)[0]).collect();
        parts.push(self.terms.constant(factor.mask));
        parts.into_iter().reduce(|a, b| self.terms.binary(BinaryOp::And, a, b)).expect("a factor has a mask")
    }

    /// An atom and its complement: as the function has them, or from the definition if that is shorter.
    fn atom(&mut self, index: usize) -> [TermId; 2] {
        if let Some(known) = self.atoms[index] {
            return known;
        }
        let atom = &self.normalizer.atoms[index];
        let origin =
            self.terms.existing(atom.origin, self.normalizer.exprs().width(atom.origin), (self.cost_of)(atom.origin));
        let mut forms = [origin, self.terms.unary(UnaryOp::Not, origin)];
        forms.rotate_left(atom.is_complement.into());
        if let Some(definition) = atom.definition.as_ref().filter(|_| self.terms.cost(origin) > OPERATOR) {
            let outer = std::mem::replace(&mut self.contractible, index);
            let own = [self.polynomial(definition), self.polynomial(&definition.complement())];
            self.contractible = outer;
            for at in 0..2 {
                let complemented = self.terms.unary(UnaryOp::Not, own[1 - at]);
                forms[at] = [own[at], complemented].into_iter().fold(forms[at], |a, b| self.terms.cheaper(a, b));
            }
        }
        *self.atoms[index].insert(forms)
    }

    /// A bitwise term. One or two constants that tell its classes of positions apart count as more inputs.
    fn bitwise(&mut self, term: &Bitwise) -> TermId {
        let (whole, rows) = (self.normalizer.width.mask(), term.rows.len());
        let classes = partition(whole, term.rows.iter().copied());
        let column = |class: u128| (0..rows).map(|row| Truth::from(term.rows[row] & class != 0) << row).sum::<Truth>();
        // Each order gives the class for each value of the constants. Of three classes, one serves twice.
        let orders: &[&[usize]] = match (classes.len(), MAX_ATOMS - term.atoms.count_ones()) {
            (1, _) => &[&[0]],
            (2, 1..) => &[&[0, 1], &[1, 0]],
            (3, 3..) => &[&[0, 0, 1, 2], &[1, 1, 0, 2], &[2, 2, 0, 1]],
            (4, 3..) => &[&[0, 1, 2, 3], &[0, 1, 3, 2], &[0, 3, 2, 1]],
            _ => &[],
        };
        let mut best = (classes.len() > 2 || orders.is_empty()).then(|| self.xor_of_conjunctions(term));
        for order in orders {
            let mut inputs: Vec<_> = members(term.atoms).map(|atom| self.atom(atom)).collect();
            for bit in 0..order.len().ilog2() {
                let first = |class: usize| order.iter().position(|&own| own == class).unwrap_or(0);
                let word: u128 =
                    (0..classes.len()).filter(|&class| first(class) >> bit & 1 != 0).map(|it| classes[it]).sum();
                inputs.push([word, !word].map(|word| self.terms.constant(word)));
            }
            let truth = (0..64 / rows).map(|at| column(classes[order[at % order.len()]]) << (at * rows)).sum();
            let formula = self.formula(truth, &inputs);
            best = Some(self.terms.cheaper(formula, best.unwrap_or(formula)));
        }
        best.expect("one of the two ways applies")
    }

    fn formula(&mut self, truth: Truth, inputs: &[[TermId; 2]]) -> TermId {
        match self.formulas.gate(truth) {
            Gate::Constant(value) => self.terms.constant(u128::from(value).wrapping_neg()),
            Gate::Input(input) => inputs[input][0],
            Gate::Not(a) if let Gate::Input(input) = self.formulas.gate(a) => inputs[input][1],
            Gate::Not(a) => {
                let a = self.formula(a, inputs);
                self.terms.unary(UnaryOp::Not, a)
            }
            Gate::Binary(op, a, b) => {
                let (a, b) = (self.formula(a, inputs), self.formula(b, inputs));
                self.terms.binary(op, a, b)
            }
        }
    }

    /// The algebraic normal form, with a mask on each conjunction.
    fn xor_of_conjunctions(&mut self, term: &Bitwise) -> TermId {
        let mut sum = self.terms.constant(0);
        for (atoms, mask) in term.conjunctions().rev() {
            let conjunction = self.factor(Factor { atoms, mask });
            sum = self.terms.binary(BinaryOp::Xor, sum, conjunction);
        }
        sum
    }
}
