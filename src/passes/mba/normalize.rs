//! The normal form of an expression: a polynomial in conjunctions of atoms.
//!
//! An atom is a value that the algebra cannot take apart, or an arithmetic operand of a bitwise operator, such as `x + y`
//! in `(x + y) & z`. One of the second kind is known by its own normal form, so its spellings and its complement meet.
//! Where it stands alone, its definition takes its place.
//!
//! Everything is computed modulo 2^n for the root's n. The low bits of these operators depend only on the low bits of
//! their operands, so a truncation is seen through.

use rustc_hash::FxHashMap;

use super::bitwise::{Bitwise, Signature};
use super::cone::View;
use super::limits::Limits;
use super::polynomial::{Atoms, Factor, Polynomial, members};
use crate::ir::{Arena, BinaryOp, Expr, ExprId, MAX_EXPR_DEPTH, UnaryOp, Width};

/// The most atoms whose definitions are looked for in one operand.
const MAX_CONTRACTED: usize = 4;
/// In a longer sum than this, an atom is put back only where that cancels terms.
const SHORT_SUM: usize = 8;

/// Whether the normal form can see into this node.
pub(super) fn is_algebraic(exprs: &Arena, id: ExprId) -> bool {
    use BinaryOp::*;
    match exprs[id] {
        Expr::Unary(UnaryOp::Not | UnaryOp::Neg | UnaryOp::Trunc, _)
        | Expr::Binary(Add | Sub | Mul | And | Or | Xor, ..) => exprs.width(id) != Width::W1,
        Expr::Unary(UnaryOp::Zext | UnaryOp::Sext, a) => exprs.width(a) != Width::W1,
        Expr::Binary(Shl, _, count) => exprs.as_const(count).is_some(),
        _ => false,
    }
}

pub(super) struct Atom {
    /// Where it was first met. That is truncated or zero-extended to the root's width.
    pub origin: ExprId,
    /// Whether it is the complement of its origin.
    pub is_complement: bool,
    pub definition: Option<Polynomial>,
}

pub(super) struct Normalizer<'a> {
    view: View<'a>,
    pub width: Width,
    limits: Limits,
    /// Whether `x * 2 & c` is read as `(x & c / 2) * 2`, from which a compiler may have made it. That hides `x * 2` from
    /// other terms that have it as an atom, so both readings are tried.
    unshifts: bool,
    /// Whether the other reading would differ.
    pub saw_shifted_mask: bool,
    pub atoms: Vec<Atom>,
    /// The operands of products, which are likely factors of the result.
    pub multiplicands: Vec<Polynomial>,
    polynomials: FxHashMap<ExprId, Option<Polynomial>>,
    tables: FxHashMap<ExprId, Option<Bitwise>>,
    depth: usize,
}

fn word_operator(op: BinaryOp) -> Option<fn(u128, u128) -> u128> {
    match op {
        BinaryOp::And => Some(|a, b| a & b),
        BinaryOp::Or => Some(|a, b| a | b),
        BinaryOp::Xor => Some(|a, b| a ^ b),
        _ => None,
    }
}

impl<'a> Normalizer<'a> {
    pub fn new(view: View<'a>, width: Width, limits: Limits, unshifts: bool) -> Normalizer<'a> {
        let (atoms, multiplicands, polynomials, tables) = Default::default();
        Normalizer {
            view,
            width,
            limits,
            unshifts,
            saw_shifted_mask: false,
            atoms,
            multiplicands,
            polynomials,
            tables,
            depth: 0,
        }
    }

    pub fn exprs(&self) -> &Arena {
        self.view.exprs
    }

    /// The node below any definitions, and any casts that keep the bits that count.
    fn node(&self, id: ExprId) -> ExprId {
        let (exprs, mut id) = (self.view.exprs, self.view.look_through(id));
        while let Expr::Unary(UnaryOp::Trunc | UnaryOp::Zext | UnaryOp::Sext, a) = exprs[id]
            && exprs.width(id) >= self.width
            && exprs.width(a) >= self.width
        {
            id = self.view.look_through(a);
        }
        id
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = if self.depth <= 2 * MAX_EXPR_DEPTH { work(self) } else { None };
        self.depth -= 1;
        result
    }

    /// `None` if it passes a limit.
    pub fn polynomial(&mut self, id: ExprId) -> Option<Polynomial> {
        if let Some(known) = self.polynomials.get(&id) {
            return known.clone();
        }
        let form = self.nested(|this| this.new_polynomial(id));
        self.polynomials.insert(id, form.clone());
        form
    }

    fn new_polynomial(&mut self, id: ExprId) -> Option<Polynomial> {
        use BinaryOp::*;
        let (exprs, width) = (self.view.exprs, self.width);
        let table = match exprs[self.node(id)] {
            Expr::Const(value) => return Some(Polynomial::constant(width, value)),
            Expr::Unary(UnaryOp::Neg, a) => return Some(self.polynomial(a)?.scaled(u128::MAX)),
            Expr::Unary(UnaryOp::Not, a) => return Some(self.polynomial(a)?.complement()),
            Expr::Binary(Add, a, b) => return Some(self.polynomial(a)?.plus(1, &self.polynomial(b)?)),
            Expr::Binary(Sub, a, b) => return Some(self.polynomial(a)?.minus(&self.polynomial(b)?)),
            Expr::Binary(Mul, a, b) => {
                let factors = [self.polynomial(a)?, self.polynomial(b)?];
                if factors.iter().all(|factor| factor.degree() > 0) {
                    self.multiplicands.extend(factors.iter().filter(|factor| factor.terms.len() > 1).cloned());
                }
                return factors[0].times(&factors[1]).filter(|product| product.degree() <= self.limits.degree);
            }
            Expr::Binary(Shl, a, count) if let Some(count) = exprs.as_const(count) => {
                return Some(self.polynomial(a)?.scaled(if count < u128::from(width.bits()) { 1 << count } else { 0 }));
            }
            Expr::Binary(op, a, b)
                if let Some(op) = word_operator(op)
                    && let Some((base, count, mask)) = self.shifted_mask(a, b) =>
            {
                let high = self.bitwise(base)?.combine(&Bitwise::constant(mask >> count), op)?;
                let low = Polynomial::constant(width, op(0, mask) & ((1 << count) - 1));
                return Some(low.plus(1 << count, &self.expand(&high)));
            }
            Expr::Binary(And | Or | Xor, ..) | Expr::Unary(UnaryOp::Zext, _) => self.bitwise(id)?,
            _ => self.leaf(id, self.node(id))?,
        };
        Some(self.expand(&table))
    }

    /// For `x << count` and a constant, if they are to be read apart.
    fn shifted_mask(&mut self, a: ExprId, b: ExprId) -> Option<(ExprId, u32, u128)> {
        let exprs = self.view.exprs;
        let (mask, Expr::Binary(op, base, by)) = (exprs.as_const(b)?, exprs[self.node(a)]) else { return None };
        let count = match (op, exprs.as_const(by)?) {
            (BinaryOp::Shl, count) => count,
            (BinaryOp::Mul, scale) if scale.is_power_of_two() => scale.ilog2().into(),
            _ => return None,
        };
        self.saw_shifted_mask = true;
        (self.unshifts && count < u128::from(self.width.bits())).then_some((
            base,
            count as u32,
            mask & self.width.mask(),
        ))
    }

    /// The expression as a bitwise term, which it is at least over an atom of its own.
    pub fn bitwise(&mut self, id: ExprId) -> Option<Bitwise> {
        if let Some(known) = self.tables.get(&id) {
            return known.clone();
        }
        let table = self.nested(|this| this.new_bitwise(id));
        self.tables.insert(id, table.clone());
        table
    }

    /// A value that is narrower than the root is under a zero extension, which commutes only with bitwise operators.
    fn new_bitwise(&mut self, id: ExprId) -> Option<Bitwise> {
        let (exprs, node) = (self.view.exprs, self.node(id));
        let own = exprs.width(node).min(self.width);
        match exprs[node] {
            Expr::Const(value) => Some(Bitwise::constant(value & own.mask())),
            _ if own == Width::W1 => self.leaf(id, node),
            Expr::Unary(UnaryOp::Not, a) => Some(self.bitwise(a)?.xor(own.mask())),
            Expr::Unary(UnaryOp::Zext, a) => self.bitwise(a),
            Expr::Unary(UnaryOp::Trunc, a) => self.bitwise(a)?.combine(&Bitwise::constant(own.mask()), |a, b| a & b),
            Expr::Binary(op, a, b)
                if let Some(op) = word_operator(op)
                    && (own < self.width || self.shifted_mask(a, b).is_none()) =>
            {
                self.bitwise(a)?.combine(&self.bitwise(b)?, op)
            }
            _ if own < self.width => self.leaf(id, node),
            _ => {
                let form = self.polynomial(id)?;
                self.recognize(&form).or_else(|| self.defined_atom(id, form))
            }
        }
    }

    /// A table as a polynomial, in which no atom with a definition stands alone.
    fn expand(&self, table: &Bitwise) -> Polynomial {
        let mut sum = table.to_polynomial(self.width);
        for atom in members(table.atoms) {
            let scale = sum.coefficient(&[Factor { atoms: 1 << atom, mask: self.width.mask() }]);
            if scale != 0 && self.atoms[atom].definition.is_some() {
                sum = self.contract(&sum, atom, scale.wrapping_neg());
            }
        }
        sum
    }

    /// The same value, with `scale` times an atom in place of as many times its definition.
    pub fn contract(&self, sum: &Polynomial, atom: usize, scale: u128) -> Polynomial {
        let definition = self.atoms[atom].definition.as_ref().expect("only a defined atom is contracted");
        sum.plus(scale, &Polynomial::atom(self.width, atom).minus(definition))
    }

    /// About the fewest operators that a normal form can be written with. In it and in each definition that it reads,
    /// each further atom takes one, and so do constants, and multiples where there is no bitwise term to explain them.
    pub fn least_operators(&self, form: &Polynomial) -> usize {
        let own = |sum: &Polynomial| {
            let definitions = members(sum.atoms()).filter_map(|atom| self.atoms[atom].definition.as_ref());
            let atoms = sum.atoms() & !definitions.fold(0, |inner, definition| inner | definition.atoms());
            let is_unit = |coefficient: u128| coefficient == 1 || coefficient == self.width.mask();
            let constant = sum.coefficient(&[]);
            let has_constant = sum.factors().any(|it| it.is_masked()) || constant != 0 && constant != self.width.mask();
            let is_scaled = sum.factors().all(|it| it.is_atom())
                && sum.terms.iter().any(|(monomial, coefficient)| !monomial.is_empty() && !is_unit(*coefficient));
            (atoms.count_ones() as usize + usize::from(has_constant) + usize::from(is_scaled)).saturating_sub(1)
        };
        let (mut read, mut least) = (form.atoms(), own(form));
        for (at, atom) in self.atoms.iter().enumerate().rev() {
            if let Some(definition) = atom.definition.as_ref().filter(|_| read >> at & 1 != 0) {
                (read, least) = (read | definition.atoms(), least + own(definition).max(1));
            }
        }
        least
    }

    /// How many leaves a normal form reads, through definitions too, and how many atoms with a definition.
    pub fn extent(&self, form: &Polynomial) -> (usize, usize) {
        let (mut read, mut defined) = (form.atoms(), 0);
        for (at, atom) in self.atoms.iter().enumerate().rev() {
            if let Some(definition) = atom.definition.as_ref().filter(|_| read >> at & 1 != 0) {
                (read, defined) = (read | definition.atoms(), defined + 1);
            }
        }
        (read.count_ones() as usize - defined, defined)
    }

    /// The bitwise term that a polynomial is, if it is one. Such a term holds each atom alone -1, 0 or 1 times.
    fn recognize(&self, sum: &Polynomial) -> Option<Bitwise> {
        let defined = members(sum.atoms()).filter(|&atom| self.atoms[atom].definition.is_some());
        let mut readings = vec![sum.clone()];
        for atom in defined.collect::<Vec<_>>().into_iter().rev().take(MAX_CONTRACTED) {
            let both =
                |sum: &Polynomial| [1, u128::MAX].map(|scale| (self.contract(sum, atom, scale), sum.terms.len()));
            let others = readings.iter().flat_map(both);
            let others =
                others.filter_map(|(other, before)| (other.terms.len() <= before.max(SHORT_SUM)).then_some(other));
            readings.extend(others.collect::<Vec<_>>());
        }
        readings.iter().find_map(|sum| Signature::new(sum)?.as_bitwise(1, sum.coefficient(&[])))
    }

    fn table_of(&self, atom: usize, is_complement: bool) -> Bitwise {
        let mask = self.width.min(self.view.exprs.width(self.atoms[atom].origin)).mask();
        Bitwise::of_factor(Factor { atoms: 1 << atom, mask }).xor(if is_complement { mask } else { 0 })
    }

    fn add(&mut self, atom: Atom) -> Option<Bitwise> {
        let (at, is_complement) = (Some(self.atoms.len()).filter(|&at| at < Atoms::BITS as usize)?, atom.is_complement);
        self.atoms.push(atom);
        Some(self.table_of(at, is_complement))
    }

    fn defined_atom(&mut self, origin: ExprId, form: Polynomial) -> Option<Bitwise> {
        let forms = [form.complement(), form];
        let defined = || self.atoms.iter().enumerate().filter_map(|(at, atom)| Some((at, atom.definition.as_ref()?)));
        for (atom, definition) in defined().filter(|(_, definition)| definition.atoms() == forms[1].atoms()) {
            if let Some(at) = forms.iter().position(|form| form.minus(definition).terms.is_empty()) {
                return Some(self.table_of(atom, at == 0));
            }
        }
        if defined().count() == self.limits.defined {
            return None;
        }
        // The one without a constant is the shorter to write.
        let is_complement = forms[0].coefficient(&[]) == 0;
        let [complement, form] = forms;
        self.add(Atom { origin, is_complement, definition: Some(if is_complement { complement } else { form }) })
    }

    fn leaf(&mut self, id: ExprId, node: ExprId) -> Option<Bitwise> {
        for at in 0..self.atoms.len() {
            if self.atoms[at].definition.is_none() && self.are_alike(self.node(self.atoms[at].origin), node) {
                return Some(self.table_of(at, false));
            }
        }
        self.add(Atom { origin: id, is_complement: false, definition: None })
    }

    /// Whether two leaves are one operator on equal operands.
    fn are_alike(&mut self, a: ExprId, b: ExprId) -> bool {
        let (exprs, width) = (self.view.exprs, self.width);
        match (exprs[a], exprs[b]) {
            _ if a == b => true,
            (Expr::Unary(UnaryOp::Sext, x), Expr::Unary(UnaryOp::Sext, y)) => {
                x == y && exprs.width(a).min(exprs.width(b)) >= width
            }
            (Expr::Binary(op, x, p), Expr::Binary(other, y, q)) if op == other && p == q => {
                [a, b, x, y].into_iter().all(|id| exprs.width(id) == width && !exprs.may_fault(id))
                    && exprs.size(x).max(exprs.size(y)) > 1
                    && self.polynomial(x).zip(self.polynomial(y)).is_some_and(|(x, y)| x.minus(&y).terms.is_empty())
            }
            _ => false,
        }
    }
}
