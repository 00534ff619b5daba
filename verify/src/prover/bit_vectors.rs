//! The meaning of each operator as SMT bit-vectors, written apart from the IR's evaluator. A test holds the two together.
//!
//! Floating-point arithmetic and vector operations are uninterpreted functions: equal operands give equal results, and
//! nothing more is known of them.

use minidec::analysis::Facts;
use minidec::ir::{Arena, BinaryOp, Condition, Expr, ExprId, Flag, UnaryOp, Width};
use z3::ast::{Ast, BV, Bool};
use z3::{FuncDecl, Sort};

use super::{Claim, Query};

/// How to spell the operators that are slow to reason about bit by bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// Every integer operator has its full meaning.
    Exact,
    /// Division, and the product of two unknowns, are uninterpreted.
    Opaque,
    /// Division is uninterpreted, and a left shift is a product, so that sums of products can be expanded.
    Polynomial,
}

pub(super) fn constant(pattern: u128, bits: u32) -> BV {
    let low = BV::from_u64(pattern as u64, bits.min(64));
    if bits > 64 { BV::from_u64((pattern >> 64) as u64, bits - 64).concat(low) } else { low }
}

fn bit(truth: Bool) -> BV {
    truth.ite(&constant(1, 1), &constant(0, 1))
}

fn is_set(value: &BV, at: u32) -> Bool {
    value.extract(at, at).eq(constant(1, 1))
}

fn is_negative(value: &BV) -> Bool {
    is_set(value, value.get_size() - 1)
}

fn resize(value: &BV, bits: u32, signed: bool) -> BV {
    match bits.checked_sub(value.get_size()) {
        Some(more) if signed => value.sign_ext(more),
        Some(more) => value.zero_ext(more),
        None => value.extract(bits - 1, 0),
    }
}

fn uninterpreted(name: impl std::fmt::Display, operands: &[&BV], bits: u32) -> BV {
    let sorts: Vec<_> = operands.iter().map(|operand| operand.get_sort()).collect();
    let name = format!("{name}_{}_{bits}", operands[0].get_size());
    let function = FuncDecl::new(name, &sorts.iter().collect::<Vec<_>>(), &Sort::bitvector(bits));
    let operands: Vec<&dyn Ast> = operands.iter().map(|&operand| operand as &dyn Ast).collect();
    function.apply(&operands).as_bv().expect("its range is a bit-vector")
}

fn within(value: &BV, facts: &Facts) -> Bool {
    let of = |pattern: u128| constant(pattern & facts.width.mask(), facts.width.bits());
    Bool::and(&[
        value.bvand(of(facts.zeros)).eq(of(0)),
        value.bvand(of(facts.ones)).eq(of(facts.ones)),
        value.bvuge(of(facts.umin)),
        value.bvule(of(facts.umax)),
        value.bvsge(of(facts.smin as u128)),
        value.bvsle(of(facts.smax as u128)),
    ])
}

/// The claim's negation.
pub(super) fn query(claim: &Claim, style: Style) -> Query {
    let translator = Translator::new(claim, style);
    let term = |id: ExprId| &translator.terms[id.index()];
    let faults = |root: ExprId| translator.faults(claim, root);
    let mut goals: Vec<_> = claim.bounds.iter().map(|(id, facts)| within(term(*id), facts)).collect();
    for &(left, right) in &claim.equations {
        goals.extend([term(left).eq(term(right)), faults(right).implies(faults(left))]);
    }
    let known = claim.known.iter().map(|(var, facts)| within(term(claim.exprs.var(*var)), facts));
    let assumed = claim.assumptions.iter().map(|&assumption| is_set(term(assumption), 0));
    let assertions = known.chain(assumed).chain([Bool::and(&goals).not()]).collect();
    Query { assertions, unknowns: claim.vars().map(|var| term(claim.exprs.var(var)).into()).collect() }
}

/// The value of a node without variables. `None` is a fault, or an uninterpreted operator.
pub(super) fn evaluate(claim: &Claim, id: ExprId) -> Option<u128> {
    let translator = Translator::new(claim, Style::Exact);
    let value = super::pattern(&translator.terms[id.index()].simplify().into(), claim.exprs.width(id));
    value.filter(|_| translator.faults(claim, id).simplify().as_bool() == Some(false))
}

/// Whether the operator has a meaning here.
pub fn interprets_unary(op: UnaryOp) -> bool {
    use UnaryOp::*;
    !matches!(op, FloatSqrt | FloatRound(_) | FloatResize | FloatWiden | IntToFloat | FloatToInt)
}

/// Whether the operator has a meaning here.
pub fn interprets_binary(op: BinaryOp) -> bool {
    !matches!(op, BinaryOp::Float(_) | BinaryOp::Lanes(..))
}

struct Translator<'a> {
    exprs: &'a Arena,
    style: Style,
    terms: Vec<BV>,
}

impl Translator<'_> {
    fn new(claim: &Claim, style: Style) -> Translator<'_> {
        let mut translator = Translator { exprs: &claim.exprs, style, terms: Vec::new() };
        for id in claim.nodes() {
            let term = translator.node(id);
            translator.terms.push(term);
        }
        translator
    }

    fn faults(&self, claim: &Claim, root: ExprId) -> Bool {
        let fault =
            |(op, a, b): (BinaryOp, ExprId, ExprId)| self.divide(op, &self.terms[a.index()], &self.terms[b.index()]).1;
        Bool::or(&claim.risky_divisions(root).into_iter().map(fault).collect::<Vec<_>>())
    }

    fn node(&self, id: ExprId) -> BV {
        let (term, bits) = (|operand: ExprId| &self.terms[operand.index()], self.exprs.width(id).bits());
        match self.exprs[id] {
            Expr::Const(pattern) => constant(pattern, bits),
            Expr::Var(var) => BV::new_const(self.exprs.var_name(var), bits),
            Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined | Expr::Load(..) => BV::fresh_const("leaf", bits),
            Expr::Unary(op, a) => unary(op, term(a), bits),
            Expr::Binary(BinaryOp::Mul, a, b) if self.style == Style::Opaque && self.exprs.as_const(b).is_none() => {
                uninterpreted("mul", &[term(a), term(b)], bits)
            }
            Expr::Binary(op, a, b) => self.binary(op, term(a), term(b), bits),
            Expr::Ternary(op, a, b, c) => uninterpreted(op, &[term(a), term(b), term(c)], bits),
            Expr::Select(condition, a, b) => is_set(term(condition), 0).ite(term(a), term(b)),
        }
    }

    /// The quotient or the remainder, and whether it faults. An uninterpreted quotient has one width for all operands,
    /// so that it does not change when they are extended.
    fn divide(&self, op: BinaryOp, a: &BV, b: &BV) -> (BV, Bool) {
        use BinaryOp::*;
        let (signed, bits) = (matches!(op, DivS | RemS | WideDivS | WideRemS), b.get_size());
        let work = if self.style == Style::Exact { a.get_size() } else { 128 };
        let (x, y) = (resize(a, work, signed), resize(b, work, signed));
        let full = match self.style {
            Style::Exact if signed => x.bvsdiv(&y),
            Style::Exact => x.bvudiv(&y),
            _ => uninterpreted(if signed { "sdiv" } else { "udiv" }, &[&x, &y], work),
        };
        let quotient = resize(&full, bits, signed);
        let mut faults = vec![b.eq(constant(0, bits)), resize(&quotient, work, signed).ne(&full)];
        if signed {
            faults.push(x.eq(constant(1 << (work - 1), work)) & y.eq(constant(u128::MAX, work)));
        }
        let is_quotient = matches!(op, DivS | DivU | WideDivS | WideDivU);
        let value = if is_quotient { quotient } else { resize(a, bits, signed).bvsub(self.multiply(&quotient, b)) };
        (value, Bool::or(&faults))
    }

    fn multiply(&self, a: &BV, b: &BV) -> BV {
        match self.style {
            Style::Opaque if b.kind() != z3::AstKind::Numeral => uninterpreted("mul", &[a, b], a.get_size()),
            _ => a.bvmul(b),
        }
    }

    fn binary(&self, op: BinaryOp, a: &BV, b: &BV, bits: u32) -> BV {
        use BinaryOp::*;
        let size = a.get_size();
        let fits = |exact: BV, signed: bool| resize(&exact.extract(size - 1, 0), exact.get_size(), signed).eq(exact);
        match op {
            Add => a.bvadd(b),
            Sub => a.bvsub(b),
            Mul => a.bvmul(b),
            DivS | DivU | RemS | RemU | WideDivS | WideDivU | WideRemS | WideRemU => self.divide(op, a, b).0,
            // Expanded, the iteration would be a polynomial of degree 63.
            ExactDivS | ExactDivU if self.style != Style::Exact && b.kind() != z3::AstKind::Numeral => {
                uninterpreted(op, &[a, b], bits)
            }
            ExactDivS | ExactDivU => {
                let twos = unary(UnaryOp::TrailingZeros, b, bits);
                let [a, odd] = [a, b].map(|it| if op == ExactDivS { it.bvashr(&twos) } else { it.bvlshr(&twos) });
                // Each step of Newton's iteration doubles the correct bits of the inverse, and keeps a zero.
                a.bvmul((0..5).fold(odd.clone(), |it, _| it.bvmul(constant(2, size).bvsub(odd.bvmul(&it)))))
            }
            And => a.bvand(b),
            Or => a.bvor(b),
            Xor => a.bvxor(b),
            Shl if self.style == Style::Polynomial => a.bvmul(constant(1, size).bvshl(b)),
            Shl => a.bvshl(b),
            ShrU => a.bvlshr(b),
            ShrS => a.bvashr(b),
            RotateLeft | RotateRight => (0..size.ilog2()).fold(a.clone(), |value, stage| {
                let cut = if op == RotateRight { 1 << stage } else { size - (1 << stage) };
                is_set(b, stage).ite(&value.extract(cut - 1, 0).concat(value.extract(size - 1, cut)), &value)
            }),
            MinS => a.bvsle(b).ite(a, b),
            MinU => a.bvule(b).ite(a, b),
            MaxS => a.bvsle(b).ite(b, a),
            MaxU => a.bvule(b).ite(b, a),
            DepositBits | ExtractBits => scatter(op == DepositBits, a, b),
            Eq => bit(a.eq(b)),
            Ne => bit(a.ne(b)),
            LtS => bit(a.bvslt(b)),
            LtU => bit(a.bvult(b)),
            LeS => bit(a.bvsle(b)),
            LeU => bit(a.bvule(b)),
            AddOverflows => bit(overflows(a, b, &a.bvadd(b))),
            SubOverflows => bit(overflows(a, &b.bvnot(), &a.bvsub(b))),
            MulOverflowsS => bit(fits(a.sign_ext(size).bvmul(b.sign_ext(size)), true).not()),
            MulOverflowsU => bit(fits(a.zero_ext(size).bvmul(b.zero_ext(size)), false).not()),
            SubFlags => {
                let difference = a.bvsub(b);
                arithmetic_flags(
                    &difference,
                    a.bvult(b),
                    a.extract(3, 0).bvult(b.extract(3, 0)),
                    overflows(a, &b.bvnot(), &difference),
                )
            }
            AddFlags => {
                let sum = a.bvadd(b);
                arithmetic_flags(&sum, sum.bvult(a), sum.extract(3, 0).bvult(a.extract(3, 0)), overflows(a, b, &sum))
            }
            FloatFlags => {
                let Order { unordered, less, equal } = Order::of(a, b);
                flags(|flag| match flag {
                    Flag::Carry => &unordered | &less,
                    Flag::Zero => &unordered | &equal,
                    Flag::Parity => unordered.clone(),
                    Flag::Aux | Flag::Sign | Flag::Overflow => Bool::from_bool(false),
                })
            }
            SetFlag(flag) => {
                is_set(b, 0).ite(&a.bvor(constant(flag.mask(), 8)), &a.bvand(constant(!flag.mask() & 0xff, 8)))
            }
            FloatEq => bit(Order::of(a, b).equal),
            FloatLt => bit(Order::of(a, b).less),
            FloatLe => bit(Order::of(a, b).less | Order::of(a, b).equal),
            FloatUnordered => bit(Order::of(a, b).unordered),
            Float(_) | Lanes(..) => uninterpreted(op, &[a, b], bits),
        }
    }
}

fn unary(op: UnaryOp, a: &BV, bits: u32) -> BV {
    use UnaryOp::*;
    let number = |count: u32| constant(count.into(), bits);
    let flag = |flag: Flag| is_set(a, flag as u32);
    match op {
        Not => a.bvnot(),
        Neg => a.bvneg(),
        Abs => is_negative(a).ite(&a.bvneg(), a),
        FloatNeg => a.bvxor(constant(1 << (bits - 1), bits)),
        FloatAbs => a.extract(bits - 2, 0).zero_ext(1),
        Zext | Trunc | Bitcast => resize(a, bits, false),
        Sext => resize(a, bits, true),
        ByteSwap => (1..bits / 8).fold(a.extract(7, 0), |high, byte| high.concat(a.extract(8 * byte + 7, 8 * byte))),
        Popcount => (0..bits).fold(number(0), |sum, at| sum.bvadd(a.extract(at, at).zero_ext(bits - 1))),
        LeadingZeros => (0..bits).fold(number(bits), |lower, at| is_set(a, at).ite(&number(bits - 1 - at), &lower)),
        TrailingZeros => (0..bits).rev().fold(number(bits), |higher, at| is_set(a, at).ite(&number(at), &higher)),
        Cond(Condition::Is(which)) => bit(flag(which)),
        Cond(Condition::BelowOrEqual) => bit(flag(Flag::Carry) | flag(Flag::Zero)),
        Cond(Condition::Less) => bit(flag(Flag::Sign) ^ flag(Flag::Overflow)),
        Cond(Condition::LessOrEqual) => bit(flag(Flag::Zero) | (flag(Flag::Sign) ^ flag(Flag::Overflow))),
        LaneSigns(lane) => {
            let sign = |index: u32| a.extract((index + 1) * lane.bits() - 1, (index + 1) * lane.bits() - 1);
            resize(&(1..128 / lane.bits()).fold(sign(0), |lower, index| sign(index).concat(lower)), bits, false)
        }
        FloatSqrt | FloatRound(_) | FloatResize | FloatWiden | IntToFloat | FloatToInt => uninterpreted(op, &[a], bits),
    }
}

/// Deposits or extracts bits: the mask's set bits pair off with the low bits in order.
fn scatter(deposits: bool, value: &BV, mask: &BV) -> BV {
    let number = |count: u32| constant(count.into(), value.get_size());
    let (mut result, mut rank) = (number(0), number(0));
    for at in 0..value.get_size() {
        let (from, to) = if deposits { (rank.clone(), number(at)) } else { (number(at), rank.clone()) };
        result = is_set(mask, at).ite(&result.bvor(value.bvlshr(from).bvand(number(1)).bvshl(to)), &result);
        rank = is_set(mask, at).ite(&rank.bvadd(number(1)), &rank);
    }
    result
}

/// Two addends have one sign, and their sum has the other.
fn overflows(a: &BV, b: &BV, sum: &BV) -> Bool {
    is_negative(a).iff(is_negative(b)) & (is_negative(a) ^ is_negative(sum))
}

fn flags(value: impl Fn(Flag) -> Bool) -> BV {
    Flag::ALL
        .into_iter()
        .rev()
        .fold(constant(0, 8 - Flag::ALL.len() as u32), |higher, flag| higher.concat(bit(value(flag))))
}

fn arithmetic_flags(result: &BV, carry: Bool, aux: Bool, overflow: Bool) -> BV {
    flags(|flag| match flag {
        Flag::Carry => carry.clone(),
        Flag::Parity => (0..8).fold(Bool::from_bool(true), |even, at| even ^ is_set(result, at)),
        Flag::Aux => aux.clone(),
        Flag::Zero => result.eq(constant(0, result.get_size())),
        Flag::Sign => is_negative(result),
        Flag::Overflow => overflow.clone(),
    })
}

/// How two floating-point patterns compare.
struct Order {
    unordered: Bool,
    less: Bool,
    equal: Bool,
}

impl Order {
    /// Numbers are ordered as their magnitudes are as integers, with the sign applied.
    fn of(a: &BV, b: &BV) -> Order {
        let bits = a.get_size();
        let is_extended = bits == Width::W80.bits();
        let infinity = if is_extended {
            0xffff << 63
        } else if bits == Width::W32.bits() {
            0xff << 23
        } else {
            0x7ff << 52
        };
        let infinity = constant(infinity, bits);
        let magnitude = |x: &BV| {
            let plain = x.extract(bits - 2, 0).zero_ext(1);
            if !is_extended {
                return plain;
            }
            // The integer bit has to go with the exponent. A pseudo-denormal has the least one, and the rest are no numbers.
            let (is_tiny, is_whole) = (x.extract(78, 64).eq(constant(0, 15)), is_set(x, 63));
            let odd = is_tiny.ite(&plain.bvor(constant(1 << 64, bits)), &constant(Width::W80.mask() >> 1, bits));
            is_tiny.iff(is_whole).ite(&odd, &plain)
        };
        let rank = |x: &BV| is_negative(x).ite(&magnitude(x).bvneg(), &magnitude(x));
        let unordered = magnitude(a).bvugt(&infinity) | magnitude(b).bvugt(&infinity);
        Order {
            less: unordered.not() & rank(a).bvslt(rank(b)),
            equal: unordered.not() & rank(a).eq(rank(b)),
            unordered,
        }
    }
}
