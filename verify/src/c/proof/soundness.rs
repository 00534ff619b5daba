//! Holds the normal form and the intervals against the IR's evaluator, on random expressions.

use fastrand::Rng;
use minidec::ir::Width::{self, *};
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, LaneOp, UnaryOp};

use super::bounds::Bounds;
use super::terms::{Terms, is_float_sum_or_product};

const INPUTS: usize = 16;

/// A term, and what the expression that it was made from gives on each input. `None` is a fault, or a NaN that is left open.
#[derive(Clone, Copy)]
struct Sample {
    term: ExprId,
    values: [Option<u128>; INPUTS],
}

/// Builds terms from earlier ones, so that they share operands as those of a function do.
struct Pool {
    random: Rng,
    terms: Terms,
    samples: Vec<Sample>,
    /// The value of every node of the arena on each input. A term is total: a division that would fault gives zero.
    nodes: Vec<[u128; INPUTS]>,
}

fn apply(expr: Expr, exprs: &Arena, width: Width, of: impl Fn(ExprId) -> Option<u128>) -> Option<u128> {
    match expr {
        Expr::Const(pattern) => Some(pattern),
        Expr::Unary(op, a) => Some(op.eval(of(a)?, exprs.width(a), width)),
        Expr::Binary(op, a, b) => op.eval(of(a)?, of(b)?, exprs.width(a)),
        Expr::Select(condition, a, b) => Some(if of(condition)? != 0 { of(a)? } else { of(b)? }),
        _ => unreachable!("{expr:?} is not generated"),
    }
}

impl Pool {
    fn new(seed: u64) -> Pool {
        let mut pool =
            Pool { random: Rng::with_seed(seed), terms: Terms::new(), samples: Vec::new(), nodes: Vec::new() };
        for width in [Width::ALL, Width::ALL].concat() {
            let (term, values) = (pool.terms.unknown(width), [(); INPUTS].map(|()| Some(pool.pattern(width))));
            pool.samples.push(Sample { term, values });
            pool.nodes.push(values.map(Option::unwrap));
        }
        pool
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn pattern(&mut self, width: Width) -> u128 {
        let part = self.pick(&Width::ALL);
        let pattern = match self.random.u8(..8) {
            0 | 1 => self.random.i8(-2..=3) as u128,
            2 => part.sign_bit().wrapping_sub(self.random.u128(..2)),
            3 => part.mask() ^ self.pick(&[0, u128::MAX]),
            4 => self.pick(&[7, 8, 16, 24, 31, 32, 48, 64, 96, 128]),
            5 => 1 << self.random.u32(..width.bits()),
            _ => self.random.u128(..),
        };
        pattern & width.mask()
    }

    /// A constant, or an earlier term. Mostly it is a late one.
    fn operand(&mut self, width: Width, is_constant: bool) -> Sample {
        if is_constant {
            let pattern = self.pattern(width);
            return Sample { term: self.terms.constant(pattern, width), values: [Some(pattern); INPUTS] };
        }
        let fitting: Vec<_> = self.samples.iter().rev().filter(|it| self.terms.width(it.term) == width).collect();
        let most = if self.random.bool() { 2 } else { fitting.len() };
        *fitting[self.random.usize(..most)]
    }

    /// Adds an operator to the pool, and gives it as it was before it was normalized.
    fn grow(&mut self, unary: &[UnaryOp], binary: &[BinaryOp]) -> (Expr, Sample) {
        use BinaryOp::*;
        loop {
            let (from, mut width, kind) = (self.pick(&Width::ALL), self.pick(&Width::ALL), self.random.u8(..12));
            let constants = [8, 2].map(|odds| self.random.u8(..odds) == 0);
            let (a, b, condition) =
                (self.operand(from, constants[0]), self.operand(width, constants[1]), self.operand(W1, false));
            let lanes = [
                LaneOp::Sub,
                LaneOp::Shl,
                LaneOp::ShrU,
                LaneOp::Shuffle,
                LaneOp::InterleaveLow,
                LaneOp::InterleaveHigh,
            ];
            let expr = match kind {
                0 => Expr::Unary(self.pick(unary), a.term),
                1 => Expr::Unary(self.pick(&[UnaryOp::Zext, UnaryOp::Sext, UnaryOp::Trunc, UnaryOp::Not]), a.term),
                2 => Expr::Select(condition.term, a.term, b.term),
                3 | 4 => Expr::Binary(self.pick(binary), a.term, b.term),
                5 => Expr::Binary(Lanes(self.pick(&lanes), self.pick(&Width::ALL)), a.term, b.term),
                6 => Expr::Binary(self.pick(&[Eq, Ne, LtS, LtU, LeS, LeU]), a.term, b.term),
                7 => Expr::Binary(
                    self.pick(&[
                        DivS,
                        DivU,
                        RemS,
                        RemU,
                        MinS,
                        MinU,
                        MaxS,
                        MaxU,
                        AddOverflows,
                        SubOverflows,
                        MulOverflowsS,
                    ]),
                    a.term,
                    b.term,
                ),
                _ => Expr::Binary(self.pick(&[Add, Sub, Mul, And, Or, Or, Xor, Shl, ShrU, ShrS]), a.term, b.term),
            };
            match expr {
                Expr::Unary(op, _) if op.accepts(from, width) => {}
                Expr::Binary(op, ..) if op.accepts(from, width) => width = op.result_width(width),
                Expr::Select(..) if from == width => {}
                _ => continue,
            }
            let values = std::array::from_fn(|at| {
                // One term can come of two expressions, of which only one faults.
                let of =
                    |id: ExprId| [a, b, condition].iter().filter(|it| it.term == id).map(|it| it.values[at]).min()?;
                let value = apply(expr, &self.terms.exprs, width, of);
                match expr {
                    Expr::Binary(op, x, y) if is_float_sum_or_product(op) => {
                        value.filter(|_| value == apply(Expr::Binary(op, y, x), &self.terms.exprs, width, of))
                    }
                    _ => value,
                }
            });
            let sample = Sample { term: self.terms.node(expr, width), values };
            assert_eq!(self.terms.width(sample.term), width, "{expr:?}");
            self.samples.push(sample);
            for id in (self.nodes.len()..self.terms.exprs.expr_count()).map(ExprId::new) {
                let exprs = &self.terms.exprs;
                self.nodes.push(std::array::from_fn(|at| {
                    apply(exprs[id], exprs, exprs.width(id), |it| Some(self.nodes[it.index()][at])).unwrap_or(0)
                }));
            }
            return (expr, sample);
        }
    }
}

/// Pools that are grown, and each step of which has been shown to `check`. `MINIDEC_C_BATCHES=50` makes more.
fn pools(mut check: impl FnMut(u64, &Pool, Expr, Sample)) -> impl Iterator<Item = (u64, Pool)> {
    let batches = std::env::var("MINIDEC_C_BATCHES").map_or(1, |count| count.parse().unwrap());
    let (unary, binary) = (UnaryOp::all(), BinaryOp::all());
    let scalar: Vec<_> = binary.iter().filter(|op| !matches!(op, BinaryOp::Lanes(..))).collect();
    let binary: Vec<_> = binary.iter().chain(scalar.repeat(3)).copied().collect();
    (0..400 * batches).map(move |seed| {
        let mut pool = Pool::new(seed);
        for _ in 0..80 {
            let (expr, sample) = pool.grow(&unary, &binary);
            check(seed, &pool, expr, sample);
        }
        (seed, pool)
    })
}

#[test]
fn the_normal_form_keeps_the_value() {
    let mut rewritten = 0;
    let check = |seed, pool: &Pool, expr, Sample { term, values }| {
        rewritten += usize::from(pool.terms.exprs[term] != expr);
        for (wanted, actual) in values.into_iter().zip(pool.nodes[term.index()]) {
            assert!(
                wanted.is_none_or(|wanted| wanted == actual),
                "seed {seed}: {expr:?} gives {wanted:x?}, and not {actual:x?}"
            );
        }
    };
    pools(check).for_each(drop);
    assert!(rewritten > 10_000, "only {rewritten} expressions are rewritten");
}

#[test]
fn bounds_hold_wherever_their_facts_do() {
    let (mut narrowed, mut decided) = (0, 0);
    for (seed, mut pool) in pools(|_, _, _, _| {}) {
        for input in 0..4 {
            let values: Vec<_> = (0..pool.nodes.len()).map(|at| (ExprId::new(at), pool.nodes[at][input])).collect();
            let (truths, numbers): (Vec<_>, Vec<_>) = values.into_iter().partition(|it| pool.terms.width(it.0) == W1);
            let known: Vec<_> = truths.iter().filter(|_| pool.random.bool()).collect();
            let facts: Vec<_> =
                known.into_iter().map(|&(truth, value)| pool.terms.outcome(truth, value == 1)).collect();
            let mut bounds = Bounds::new(&pool.terms.exprs, facts.iter().copied());
            for &(term, value) in numbers.iter().rev() {
                let ((least, most), width) = (bounds.of(term), pool.terms.width(term));
                assert!(
                    (least..=most).contains(&width.signed(value)),
                    "seed {seed}: {:?} is {value:#x}",
                    pool.terms.exprs[term]
                );
                narrowed += usize::from(least < most && most.abs_diff(least) < width.mask());
            }
            for (truth, value) in truths {
                let outcome = bounds.decide(truth);
                assert_ne!(outcome, Some(value == 0), "seed {seed}: {:?}", pool.terms.exprs[truth]);
                decided += usize::from(outcome.is_some() && pool.terms.exprs.as_const(truth).is_none());
            }
        }
    }
    assert!(narrowed > 10_000 && decided > 1000, "only {narrowed} are narrowed and {decided} decided");
}

#[test]
fn a_select_that_becomes_a_minimum_or_a_maximum_keeps_its_value() {
    const EDGES: [u128; 7] = [0, 1, 2, 126, 127, 128, 255];
    let mut terms = Terms::new();
    let x = terms.unknown(W8);
    let pairs = EDGES.into_iter().flat_map(|bound| EDGES.map(|arm| [bound, arm]));
    for ([bound, arm], op) in pairs.flat_map(|pair| [(pair, BinaryOp::LtS), (pair, BinaryOp::LtU)]) {
        let (condition, constant) = (terms.with_constant(op, x, bound), terms.constant(arm, W8));
        for (term, keeps) in [(terms.select(condition, x, constant), 1), (terms.select(condition, constant, x), 0)] {
            for input in 0..256 {
                let wanted = if op.eval(input, bound, W8) == Some(keeps) { input } else { arm };
                assert_eq!(minidec::ir::evaluate(&terms.exprs, term, &mut |_| Some(input)), Some(wanted));
            }
        }
    }
}
