//! Interval analysis of terms, which rules out most overflows without the solver. A product is slow to blast into bits.

use minidec::ir::Width::{self, W1};
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp};
use rustc_hash::FxHashMap;

/// The least and the greatest value, read as signed.
pub type Interval = (i128, i128);

/// The depth from which a term may have any value.
const MAX_DEPTH: usize = 24;

fn any(width: Width) -> Interval {
    let most = (width.mask() >> 1) as i128;
    (!most, most)
}

pub struct Bounds<'a> {
    exprs: &'a Arena,
    /// For each term, the comparisons with it that are known, with their outcomes.
    comparisons: FxHashMap<ExprId, Vec<(Expr, bool)>>,
    known: FxHashMap<ExprId, Interval>,
}

impl<'a> Bounds<'a> {
    /// Under these truth values.
    pub fn new(exprs: &'a Arena, facts: impl Iterator<Item = ExprId>) -> Bounds<'a> {
        let mut comparisons = FxHashMap::<_, Vec<_>>::default();
        for fact in facts {
            let (test, holds) = if let Expr::Unary(UnaryOp::Not, test) = exprs[fact] {
                (exprs[test], false)
            } else {
                (exprs[fact], true)
            };
            if let Expr::Binary(BinaryOp::Eq | BinaryOp::LtS | BinaryOp::LtU, a, b) = test {
                [a, b].into_iter().for_each(|term| comparisons.entry(term).or_default().push((test, holds)));
            }
        }
        Bounds { exprs, comparisons, known: FxHashMap::default() }
    }

    /// The value of a truth value, if the intervals show it.
    pub fn decide(&mut self, truth: ExprId) -> Option<bool> {
        use BinaryOp::*;
        let (op, a, b) = match self.exprs[truth] {
            Expr::Const(pattern) => return Some(pattern != 0),
            Expr::Unary(UnaryOp::Not, opposite) => return self.decide(opposite).map(|holds| !holds),
            Expr::Binary(And, a, b) if self.exprs.size(truth) < 1000 => {
                return match (self.decide(a), self.decide(b)) {
                    (Some(false), _) | (_, Some(false)) => Some(false),
                    (a, b) => a.and(b),
                };
            }
            Expr::Binary(op, a, b) if self.exprs.width(a) != Width::W80 => (op, a, b),
            _ => return None,
        };
        let (x, y, width) = (self.of(a), self.of(b), self.exprs.width(a));
        match op {
            Eq if x.1 < y.0 || y.1 < x.0 => Some(false),
            LtU if (x.0 < 0) != (x.1 < 0) || (y.0 < 0) != (x.0 < 0) || (y.1 < 0) != (x.0 < 0) => None,
            LtS | LtU if x.1 < y.0 || y.1 <= x.0 => Some(x.1 < y.0),
            AddOverflows => exact(Add, x, y, width).map(|_| false),
            SubOverflows => exact(Sub, x, y, width).map(|_| false),
            MulOverflowsS => exact(Mul, x, y, width).map(|_| false),
            _ => None,
        }
    }

    /// Whether a sum or a product cannot overflow.
    pub fn is_exact(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> bool {
        exact(op, self.of(a), self.of(b), self.exprs.width(a)).is_some()
    }

    pub fn of(&mut self, term: ExprId) -> Interval {
        self.within(term, 0)
    }

    fn within(&mut self, term: ExprId, depth: usize) -> Interval {
        let width = self.exprs.width(term);
        match (self.exprs.as_const(term), self.known.get(&term)) {
            (Some(pattern), _) => return (width.signed(pattern), width.signed(pattern)),
            (_, Some(&known)) => return known,
            _ if depth > MAX_DEPTH || matches!(width, W1 | Width::W80) => return any(width),
            _ => {}
        }
        let mut own = self.computed(term, depth + 1).unwrap_or(any(width));
        // A comparison leads back here from its other operand, and then finds this.
        self.known.insert(term, own);
        let comparisons = self.comparisons.get(&term).cloned().unwrap_or_default();
        for &(test, holds) in comparisons.iter().chain(&comparisons) {
            let Expr::Binary(op, a, b) = test else { continue };
            let (other, is_below) = (self.within(if a == term { b } else { a }, depth + 1), (a == term) == holds);
            let gap = i128::from(holds);
            let (least, most) = match (op, holds) {
                (BinaryOp::Eq, true) => other,
                (BinaryOp::Eq, false) if other == (own.0, own.0) => (own.0.saturating_add(1), own.1),
                (BinaryOp::Eq, false) if other == (own.1, own.1) => (own.0, own.1.saturating_sub(1)),
                (BinaryOp::LtS, _) if is_below => (own.0, other.1.saturating_sub(gap)),
                (BinaryOp::LtS, _) => (other.0.saturating_add(gap), own.1),
                (BinaryOp::LtU, _) if is_below && other.0 >= 0 => (0, other.1 - gap),
                (BinaryOp::LtU, _) if !is_below && other.0 >= 0 && own.0 >= 0 => (other.0.saturating_add(gap), own.1),
                _ => own,
            };
            own = Some((own.0.max(least), own.1.min(most))).filter(|it| it.0 <= it.1).unwrap_or(own);
        }
        self.known.insert(term, own);
        own
    }

    /// What the operator of a term shows.
    fn computed(&mut self, term: ExprId, depth: usize) -> Option<Interval> {
        use BinaryOp::*;
        let (exprs, width) = (self.exprs, self.exprs.width(term));
        let fits = |it: &Interval| any(width).0 <= it.0 && it.1 <= any(width).1;
        let ones = |most: i128| -> i128 { (u128::MAX >> (most | 1).leading_zeros()) as i128 };
        let (op, x, y) = match exprs[term] {
            Expr::Unary(UnaryOp::Zext, a) => {
                return Some(
                    Some(self.within(a, depth)).filter(|it| it.0 >= 0).unwrap_or((0, exprs.width(a).mask() as i128)),
                );
            }
            Expr::Unary(UnaryOp::Sext | UnaryOp::Trunc, a) => return Some(self.within(a, depth)).filter(fits),
            Expr::Unary(UnaryOp::Not, a) => return Some(self.within(a, depth)).map(|it| (!it.1, !it.0)),
            Expr::Unary(UnaryOp::Popcount | UnaryOp::LeadingZeros | UnaryOp::TrailingZeros, _) => {
                return Some((0, width.bits().into()));
            }
            Expr::Select(_, a, b) => {
                let (x, y) = (self.within(a, depth), self.within(b, depth));
                return Some((x.0.min(y.0), x.1.max(y.1)));
            }
            Expr::Binary(op, a, b) if exprs.width(a) == width && exprs.width(b) == width => {
                (op, self.within(a, depth), self.within(b, depth))
            }
            _ => return None,
        };
        let is_count = 0 <= y.0 && y.1 < i128::from(width.bits());
        Some(match op {
            Add | Mul => exact(op, x, y, width)?,
            Shl if is_count && y.1 < 127 => exact(Mul, x, (1 << y.0, 1 << y.1), width)?,
            And if x.0 >= 0 || y.0 >= 0 => (0, [x, y].into_iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?),
            Or | Xor if x.0 >= 0 && y.0 >= 0 => (0, ones(x.1.max(y.1))),
            ShrS | ShrU if is_count && (op == ShrS || x.0 >= 0) => {
                ((x.0 >> y.0).min(x.0 >> y.1), (x.1 >> y.0).max(x.1 >> y.1))
            }
            ShrU if is_count && y.0 > 0 => (0, (width.mask() >> y.0) as i128),
            DivS | DivU if y.0 > 0 && (op == DivS || x.0 >= 0) => {
                ((x.0 / y.0).min(x.0 / y.1), (x.1 / y.0).max(x.1 / y.1))
            }
            DivU if y.0 > 1 => (0, (width.mask() / y.0 as u128) as i128),
            // A remainder by zero is never used, so it may be taken to lie here too.
            RemU if y.0 >= 0 && y.1 > 0 => (0, y.1 - 1),
            RemS => {
                let most = (y.0.checked_abs()?.max(y.1) - 1).max(0);
                (if x.0 < 0 { -most } else { 0 }, most)
            }
            MinS => (x.0.min(y.0), x.1.min(y.1)),
            MaxS => (x.0.max(y.0), x.1.max(y.1)),
            MinU if x.0 >= 0 || y.0 >= 0 => (0, [x, y].into_iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?),
            MaxU if x.0 >= 0 && y.0 >= 0 => (x.0.max(y.0), x.1.max(y.1)),
            _ => return None,
        })
    }
}

/// The interval of a sum, a difference or a product, unless that may overflow.
fn exact(op: BinaryOp, x: Interval, y: Interval, width: Width) -> Option<Interval> {
    let apply = match op {
        BinaryOp::Add => i128::checked_add,
        BinaryOp::Sub => i128::checked_sub,
        _ => i128::checked_mul,
    };
    let corners = [apply(x.0, y.0)?, apply(x.0, y.1)?, apply(x.1, y.0)?, apply(x.1, y.1)?];
    let (least, most) = (corners.into_iter().min()?, corners.into_iter().max()?);
    (any(width).0 <= least && most <= any(width).1).then_some((least, most))
}
