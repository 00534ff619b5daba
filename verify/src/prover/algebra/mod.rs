//! Proves equations of mixed boolean-arithmetic by algebra, where bit-blasting would time out. It shares no code with
//! the pass that simplifies them, takes no hint from it, and searches for no expression.
//!
//! The bit positions are divided into classes that no constant of a bitwise term splits. For a set S of atoms and a
//! class C, let `v(S, C)` be the conjunction of S, masked by C and shifted down to C's lowest bit. For the class of bit 0,
//! let it be the whole conjunction.
//!
//! 1. Within a class, a bitwise term applies one Boolean function at every position. By inclusion and exclusion that
//!    function is a sum of conjunctions with integer weights, so the term is a linear combination of the `v`.
//! 2. Sums and products of those are polynomials in the `v`. Two that are equal for all integers are equal for the
//!    integers that the `v` really are, and `falling` decides that.
//! 3. An operand of a bitwise operator is a bitwise term again if its polynomial changes each bit of its constant
//!    without a carry. Otherwise it is an atom. Atoms are equal if their polynomials are, and such an atom alone is that
//!    polynomial.
//! 4. Any other operator gives an atom, which equal operands make equal.
//!
//! Each step is an identity, so the method is sound. It is not complete, and what it cannot show goes to z3.

mod falling;

use minidec::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};
use rustc_hash::FxHashMap;

use super::Claim;

/// The most atoms in one bitwise term.
const MAX_INPUTS: usize = 10;
/// The most atoms with a polynomial that are put back into one operand.
const MAX_SUBSTITUTED: usize = 5;
const MAX_DEPTH: usize = 450;
/// The most terms and rows that are worked on for one claim.
const FUEL: usize = 400_000;

/// `v(S, C)`: a bit for each atom of S, and the number of C.
type Variable = (u128, u8);
type Polynomial = falling::Polynomial<Variable>;

/// A bitwise term: its atoms in order, and its word for each choice of 0 or -1 for them, the first varying fastest.
#[derive(Clone)]
struct Table {
    inputs: Vec<usize>,
    words: Vec<u128>,
}

impl Table {
    fn constant(word: u128) -> Table {
        Table { inputs: Vec::new(), words: vec![word] }
    }

    /// The atoms that are -1 in a row.
    fn set(inputs: &[usize], row: usize) -> u128 {
        inputs.iter().enumerate().map(|(place, atom)| (row as u128 >> place & 1) << atom).sum()
    }

    fn word(&self, set: u128) -> u128 {
        self.words
            [self.inputs.iter().enumerate().map(|(place, atom)| ((set >> atom & 1) as usize) << place).sum::<usize>()]
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Atom {
    /// A leaf, or an operator over the numbers of its operands' polynomials.
    Opaque(Expr, Width),
    Arithmetic(Polynomial),
}

enum Stop {
    /// A class was split, and the work starts again.
    Refined,
    Stuck,
}

/// Whether algebra alone shows the claim. It needs no assumption.
pub fn holds_by_algebra(claim: &Claim) -> bool {
    let adds_no_fault = |&(left, right): &(ExprId, ExprId)| {
        !claim.exprs.may_fault(right) || {
            let allowed = claim.risky_divisions(left);
            claim.risky_divisions(right).iter().all(|division| allowed.contains(division))
        }
    };
    if !claim.bounds.is_empty() || !claim.equations.iter().all(adds_no_fault) {
        return false;
    }
    let (mut classes, mut fuel, mut moves_shifts) = (vec![u128::MAX], FUEL, false);
    loop {
        let (atoms, numbers, values, tables) = Default::default();
        let (exprs, depth, saw_shift) = (&claim.exprs, 0, false);
        let mut algebra =
            Algebra { exprs, classes, fuel, depth, moves_shifts, saw_shift, atoms, numbers, values, tables };
        let outcome = claim.equations.iter().try_for_each(|&(left, right)| {
            let width = exprs.width(left);
            let are_equal =
                width == exprs.width(right) && algebra.value(left, width)? == algebra.value(right, width)?;
            are_equal.then_some(()).ok_or(Stop::Stuck)
        });
        match outcome {
            Ok(()) => return true,
            Err(Stop::Refined) => {}
            Err(Stop::Stuck) if algebra.saw_shift && !moves_shifts => moves_shifts = true,
            Err(Stop::Stuck) => return false,
        }
        (classes, fuel) = (algebra.classes, algebra.fuel);
    }
}

/// Each method works modulo 2^n for a width n that is at most the expression's own.
struct Algebra<'a> {
    exprs: &'a Arena,
    /// The first holds bit 0.
    classes: Vec<u128>,
    fuel: usize,
    depth: usize,
    /// Whether a shift is moved out of a bitwise operator with a constant, and whether there was one to move.
    moves_shifts: bool,
    saw_shift: bool,
    atoms: Vec<Atom>,
    numbers: FxHashMap<Polynomial, usize>,
    values: FxHashMap<(ExprId, Width), Polynomial>,
    tables: FxHashMap<(ExprId, Width), Table>,
}

const MINUS: u128 = u128::MAX;

fn apply(op: BinaryOp, a: u128, b: u128) -> u128 {
    match op {
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        _ => a ^ b,
    }
}

impl Algebra<'_> {
    fn spend(&mut self, amount: usize) -> Result<(), Stop> {
        self.fuel.checked_sub(amount).map(|left| self.fuel = left).ok_or(Stop::Stuck)
    }

    fn descend<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Stop>) -> Result<T, Stop> {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { Err(Stop::Stuck) } else { work(self) };
        self.depth -= 1;
        result
    }

    fn value(&mut self, id: ExprId, width: Width) -> Result<Polynomial, Stop> {
        if !self.values.contains_key(&(id, width)) {
            let value = self.descend(|this| this.new_value(id, width))?;
            self.values.insert((id, width), value);
        }
        let value = self.values[&(id, width)].clone();
        self.spend(1 + value.terms.len()).map(|()| value)
    }

    fn new_value(&mut self, id: ExprId, width: Width) -> Result<Polynomial, Stop> {
        use BinaryOp::*;
        let exprs = self.exprs;
        Ok(match exprs[id] {
            Expr::Const(pattern) => Polynomial::constant(width.mask(), pattern),
            Expr::Unary(UnaryOp::Trunc | UnaryOp::Zext | UnaryOp::Sext, a) if exprs.width(a) >= width => {
                self.value(a, width)?
            }
            Expr::Unary(UnaryOp::Neg, a) => self.value(a, width)?.affine(MINUS, 0),
            Expr::Unary(UnaryOp::Not, a) => self.value(a, width)?.affine(MINUS, MINUS),
            Expr::Binary(Add, a, b) => self.value(a, width)?.plus(1, &self.value(b, width)?),
            Expr::Binary(Sub, a, b) => self.value(a, width)?.plus(MINUS, &self.value(b, width)?),
            Expr::Binary(Mul, a, b) => {
                self.value(a, width)?.times(&self.value(b, width)?, &mut self.fuel).ok_or(Stop::Stuck)?
            }
            Expr::Binary(Shl, a, count) if let Some(count) = exprs.as_const(count) => {
                self.value(a, width)?.affine(if count < 128 { 1 << count } else { 0 }, 0)
            }
            Expr::Binary(op @ (And | Or | Xor), a, b)
                if let Some((base, count, word)) = self.shift_to_move(a, b, width) =>
            {
                let high = self.table(base, width)?;
                let high = self.combine(op, &high, &Table::constant(word >> count))?;
                self.linearize(&high, width)?.affine(1 << count, apply(op, 0, word) & !(MINUS << count))
            }
            Expr::Binary(And | Or | Xor, ..) | Expr::Unary(UnaryOp::Zext, _) => {
                let table = self.table(id, width)?;
                self.linearize(&table, width)?
            }
            _ => {
                let table = self.opaque(id, width)?;
                self.linearize(&table, width)?
            }
        })
    }

    /// The parts of `base << count` and of a constant beside it, if the shift is to be moved.
    fn shift_to_move(&mut self, mut a: ExprId, b: ExprId, width: Width) -> Option<(ExprId, u32, u128)> {
        let (exprs, word) = (self.exprs, self.exprs.as_const(b)? & width.mask());
        while let Expr::Unary(UnaryOp::Trunc | UnaryOp::Zext | UnaryOp::Sext, inner) = exprs[a]
            && exprs.width(inner) >= width
        {
            a = inner;
        }
        let (base, count) = match exprs[a] {
            Expr::Binary(BinaryOp::Shl, base, count) => (base, exprs.as_const(count)?),
            Expr::Binary(BinaryOp::Mul, base, scale) => {
                (base, exprs.as_const(scale).filter(|scale| scale.is_power_of_two())?.trailing_zeros().into())
            }
            _ => return None,
        };
        self.saw_shift = true;
        (self.moves_shifts && count < u128::from(width.bits())).then_some((base, count as u32, word))
    }

    /// This alone also takes a greater width than the expression's, and then zero-extends it.
    fn table(&mut self, id: ExprId, width: Width) -> Result<Table, Stop> {
        if !self.tables.contains_key(&(id, width)) {
            let table = self.descend(|this| this.new_table(id, width))?;
            self.tables.insert((id, width), table);
        }
        Ok(self.tables[&(id, width)].clone())
    }

    fn new_table(&mut self, id: ExprId, width: Width) -> Result<Table, Stop> {
        use BinaryOp::*;
        let exprs = self.exprs;
        let own = width.min(exprs.width(id));
        match exprs[id] {
            Expr::Unary(UnaryOp::Zext, a) => self.table(a, width),
            Expr::Unary(UnaryOp::Sext, a) if exprs.width(a) >= width => self.table(a, width),
            Expr::Unary(op @ (UnaryOp::Not | UnaryOp::Trunc), a) => {
                let table = self.table(a, width)?;
                self.combine(if op == UnaryOp::Not { Xor } else { And }, &table, &Table::constant(own.mask()))
            }
            Expr::Binary(op @ (And | Or | Xor), a, b) if own < width || self.shift_to_move(a, b, width).is_none() => {
                let (a, b) = (self.table(a, width)?, self.table(b, width)?);
                self.combine(op, &a, &b)
            }
            // The words of a narrower table have no high bits.
            _ if own < width => self.table(id, own),
            _ => {
                let value = self.value(id, width)?;
                self.tabulate(value, width)
            }
        }
    }

    fn combine(&mut self, op: BinaryOp, a: &Table, b: &Table) -> Result<Table, Stop> {
        let mut inputs = [&a.inputs[..], &b.inputs].concat();
        inputs.sort_unstable();
        inputs.dedup();
        self.spend(if inputs.len() <= MAX_INPUTS { 1 << inputs.len() } else { usize::MAX })?;
        let word = |set: u128| apply(op, a.word(set), b.word(set));
        let words =
            |inputs: &[usize]| (0..1 << inputs.len()).map(|row| word(Table::set(inputs, row))).collect::<Vec<_>>();
        let (all, mut places) = (words(&inputs), 0..);
        inputs
            .retain(|_| places.next().is_some_and(|place| (0..all.len()).any(|row| all[row] != all[row ^ 1 << place])));
        Ok(Table { words: if all.len() == 1 << inputs.len() { all } else { words(&inputs) }, inputs })
    }

    fn atom(&mut self, atom: Atom, width: Width) -> Result<Table, Stop> {
        let number = self.atoms.iter().position(|known| *known == atom).unwrap_or_else(|| {
            self.atoms.push(atom);
            self.atoms.len() - 1
        });
        (number < 128).then(|| Table { inputs: vec![number], words: vec![0, width.mask()] }).ok_or(Stop::Stuck)
    }

    /// The polynomial of an atom, if it has one at this width. At a greater width its high bits are just unknown.
    fn definition(&self, atom: usize, width: Width) -> Option<&Polynomial> {
        if let Atom::Arithmetic(value) = &self.atoms[atom] {
            (value.mask == width.mask()).then_some(value)
        } else {
            None
        }
    }

    /// Step 4, and the comparisons that the algebra decides.
    fn opaque(&mut self, id: ExprId, width: Width) -> Result<Table, Stop> {
        use BinaryOp::*;
        let (exprs, mut expr) = (self.exprs, self.exprs[id]);
        match expr {
            Expr::Undefined | Expr::Load(..) => return Err(Stop::Stuck),
            Expr::Binary(op @ (Eq | Ne), a, b) => {
                let difference = self.value(a, exprs.width(a))?.plus(MINUS, &self.value(b, exprs.width(a))?);
                if let Some(difference) = difference.as_constant() {
                    return Ok(Table::constant(((difference == 0) == (op == Eq)).into()));
                }
            }
            Expr::Binary(op @ (LeU | LtU), a, b) => {
                let (low, high) = if op == LeU { (a, b) } else { (b, a) };
                let (low, high) = (self.table(low, exprs.width(a))?, self.table(high, exprs.width(a))?);
                let both = self.combine(And, &low, &high)?;
                if self.combine(Xor, &both, &low)?.words == [0] {
                    return Ok(Table::constant((op == LeU).into()));
                }
            }
            _ => {}
        }
        let mut numbers = Vec::new();
        for operand in expr.operands() {
            let (value, next) = (self.value(operand, exprs.width(operand))?, self.numbers.len());
            numbers.push(ExprId::new(*self.numbers.entry(value).or_insert(next)));
        }
        let mut numbers = numbers.into_iter();
        expr = expr.map(|old| numbers.next().unwrap_or(old));
        // The low bits of a sign extension do not depend on how far it goes.
        let own = if matches!(expr, Expr::Unary(UnaryOp::Sext, _)) { width } else { exprs.width(id) };
        self.atom(Atom::Opaque(expr, own), width)
    }

    /// Splits the classes by some words, within a width.
    fn refine(&mut self, words: impl Iterator<Item = u128>, width: Width) -> Result<(), Stop> {
        let count = self.classes.len();
        for word in words {
            for at in 0..self.classes.len() {
                let class = self.classes[at];
                let lowest = class & class.wrapping_neg();
                let others = class & width.mask() & if word & lowest == 0 { word } else { !word };
                if others != 0 {
                    self.classes[at] &= !others;
                    self.classes.push(others);
                }
            }
        }
        if self.classes.len() == count { Ok(()) } else { Err(Stop::Refined) }
    }

    /// The classes that have a position within a width: each one's number, those positions, and the lowest of them.
    fn classes_within(&self, width: Width) -> Vec<(u8, u128, u128)> {
        let classes = (0..).zip(&self.classes).map(|(number, class)| (number, class & width.mask()));
        classes
            .filter(|&(_, class)| class != 0)
            .map(|(number, class)| (number, class, class & class.wrapping_neg()))
            .collect()
    }

    /// Step 1.
    fn linearize(&mut self, table: &Table, width: Width) -> Result<Polynomial, Stop> {
        let mut sum = Polynomial::constant(width.mask(), table.words[0]);
        if table.inputs.is_empty() {
            return Ok(sum);
        }
        self.refine(table.words.iter().copied(), width)?;
        let mut whole = Vec::new();
        for (number, _, lowest) in self.classes_within(width) {
            self.spend(table.words.len())?;
            let mut weights: Vec<u128> = table.words.iter().map(|word| (word & lowest != 0).into()).collect();
            for place in 0..table.inputs.len() {
                for row in (0..weights.len()).filter(|row| row >> place & 1 != 0) {
                    weights[row] = weights[row].wrapping_sub(weights[row - (1 << place)]);
                }
            }
            for (row, own) in weights.iter().enumerate().skip(1) {
                // The whole conjunction has given each class the weight of the first.
                let weight = own.wrapping_sub(whole.get(row).copied().unwrap_or(0)).wrapping_mul(lowest);
                match self.definition(table.inputs[row.ilog2() as usize], width) {
                    _ if weight == 0 => {}
                    Some(definition) if number == 0 && row.is_power_of_two() => sum = sum.plus(weight, definition),
                    _ => sum.add_term(&[((Table::set(&table.inputs, row), number), 1)], weight),
                }
            }
            if number == 0 {
                whole = weights;
            }
        }
        Ok(sum)
    }

    /// Step 3. A bitwise term has each atom alone with the weight -1, 0 or 1, so those are tried for the defined ones.
    fn tabulate(&mut self, value: Polynomial, width: Width) -> Result<Table, Stop> {
        let named = value.terms.keys().flatten().fold(0, |set, ((atoms, _), _)| set | atoms);
        let definition = |atom: usize| Some((atom, self.definition(atom, width).filter(|_| named >> atom & 1 != 0)?));
        let defined: Vec<_> = (0..self.atoms.len()).rev().filter_map(definition).take(MAX_SUBSTITUTED).collect();
        let choices = 3usize.pow(defined.len() as u32);
        let found = (0..choices).find_map(|mut choice| {
            let mut reading = value.clone();
            for &(atom, definition) in &defined {
                let weight = [0, 1, MINUS][choice % 3];
                reading = reading.plus(weight.wrapping_neg(), definition);
                reading.add_term(&[((1 << atom, 0), 1)], weight);
                choice /= 3;
            }
            self.without_carries(&reading, width)
        });
        self.spend(choices * value.terms.len())?;
        let complement = Atom::Arithmetic(value.affine(MINUS, MINUS));
        match found {
            Some(table) => Ok(table),
            None if self.atoms.contains(&complement) => {
                self.atom(complement, width).map(|table| Table { words: vec![width.mask(), 0], ..table })
            }
            None => self.atom(Atom::Arithmetic(value), width),
        }
    }

    /// The table of a linear polynomial in which each position adds at most its own bit to a clear bit of the constant, or
    /// takes it from a set one. The top bit carries nowhere, and may do either.
    fn without_carries(&self, value: &Polynomial, width: Width) -> Option<Table> {
        let mut terms = Vec::new();
        for (monomial, &weight) in value.terms.iter().filter(|(monomial, _)| !monomial.is_empty()) {
            let [((set, class), 1)] = monomial[..] else { return None };
            terms.push((set, class, weight));
        }
        let named = terms.iter().fold(0, |all, (set, ..)| all | set);
        let inputs: Vec<_> = (0..self.atoms.len()).filter(|atom| named >> atom & 1 != 0).collect();
        let (start, below_top) = (value.constant_term(), width.mask() >> 1);
        let mut words = (inputs.len() <= MAX_INPUTS).then(|| vec![start; 1 << inputs.len()])?;
        for (number, class, lowest) in self.classes_within(width) {
            for (row, word) in words.iter_mut().enumerate() {
                let absent = !Table::set(&inputs, row);
                let present = terms.iter().filter(|&&(set, own, _)| set & absent == 0 && (own == 0 || own == number));
                let added = present.map(|&(_, own, weight)| weight.wrapping_mul(if own == 0 { lowest } else { 1 }));
                let change = added.fold(0, u128::wrapping_add) & width.mask();
                let sets = change == lowest && start & class & below_top == 0;
                let clears = change == lowest.wrapping_neg() & width.mask() && !start & class & below_top == 0;
                *word ^= if change == 0 { 0 } else { (sets || clears).then_some(class)? };
            }
        }
        Some(Table { inputs, words })
    }
}
