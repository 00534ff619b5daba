//! Linear forms modulo 2^w, over the values that a loop starts with and the number of its passes.

use smallvec::SmallVec;

use crate::analysis::Ranges;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};

/// How many operators and definitions one form may take apart.
const FUEL: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Atom {
    Value(ExprId),
    /// The first value of the [`Span`], extended as its comparison reads it.
    First,
    /// The number of values in the span.
    Count,
}

/// `Σ coefficient·atom + constant`.
#[derive(Clone, Debug, Default)]
pub(super) struct Linear {
    pub terms: SmallVec<[(Atom, u128); 4]>,
    pub constant: u128,
}

impl Linear {
    pub fn of(atom: Atom) -> Linear {
        Linear { terms: smallvec::smallvec![(atom, 1)], constant: 0 }
    }

    pub fn number(constant: u128) -> Linear {
        Linear { constant, ..Linear::default() }
    }

    /// `self + factor·other`, at a width.
    pub fn plus(mut self, factor: i128, other: &Linear, width: Width) -> Linear {
        let add = |own: u128, more: u128| own.wrapping_add(more.wrapping_mul(factor as u128)) & width.mask();
        self.constant = add(self.constant, other.constant);
        for &(atom, coefficient) in &other.terms {
            match self.terms.iter_mut().find(|term| term.0 == atom) {
                Some(own) => own.1 = add(own.1, coefficient),
                None => self.terms.push((atom, add(0, coefficient))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }

    pub fn as_constant(&self, width: Width) -> Option<i128> {
        self.terms.is_empty().then(|| width.signed(self.constant & width.mask()))
    }
}

/// The values from `first` up to, but not with, `end`, of which there is at least one.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first: ExprId,
    pub end: ExprId,
    pub signed: bool,
    /// Whether all of them, and `end`, are the same read as signed and as unsigned.
    pub is_natural: bool,
}

/// Takes expressions apart, through the definitions that cannot fault.
pub(super) struct Reader<'a> {
    pub exprs: &'a Arena,
    pub ranges: &'a Ranges,
    pub span: Option<Span>,
}

impl Reader<'_> {
    pub fn read(&self, id: ExprId) -> Linear {
        self.linear(id, &mut { FUEL })
    }

    /// `a - b`, if that is a constant.
    pub fn distance(&self, a: ExprId, b: ExprId) -> Option<i128> {
        let width = self.exprs.width(a);
        (width == self.exprs.width(b)).then(|| self.read(a).plus(-1, &self.read(b), width).as_constant(width))?
    }

    /// The span's first value at a greater width.
    pub fn first(&self, span: Span, width: Width) -> Linear {
        let own = self.exprs.width(span.first);
        match self.exprs.as_const(span.first) {
            Some(pattern) if span.signed => Linear::number(width.wrap(own.signed(pattern))),
            Some(pattern) => Linear::number(pattern),
            None if own == width => self.read(span.first),
            None => Linear::of(Atom::First),
        }
    }

    fn linear(&self, id: ExprId, fuel: &mut u32) -> Linear {
        use BinaryOp::*;
        let (exprs, width) = (self.exprs, self.exprs.width(id));
        let Some(left) = fuel.checked_sub(1) else { return Linear::of(Atom::Value(id)) };
        *fuel = left;
        let mut scaled = |factor: i128, id| Linear::default().plus(factor, &self.linear(id, fuel), width);
        let is_pure = |value: &ExprId| !exprs.may_fault(*value) && !exprs.has_undefined(*value);
        match exprs[id] {
            Expr::Const(pattern) => Linear::number(pattern),
            Expr::Var(var) if let Some(value) = self.ranges.definition(var).filter(is_pure) => scaled(1, value),
            // A bound that is loaded and extended at once has no narrow name, so the guard truncates it again.
            Expr::Var(var)
                if let (Some(span), Some(value)) = (self.span, self.ranges.definition(var))
                    && let Expr::Unary(op @ (UnaryOp::Zext | UnaryOp::Sext), a) = exprs[value]
                    && (exprs[span.end], exprs.width(span.end))
                        == (Expr::Unary(UnaryOp::Trunc, id), exprs.width(a)) =>
            {
                let extended = self.extended(span, scaled(1, span.end), op == UnaryOp::Sext, span.end, width);
                extended.unwrap_or_else(|| Linear::of(Atom::Value(id)))
            }
            Expr::Unary(UnaryOp::Neg, a) => scaled(-1, a),
            Expr::Unary(UnaryOp::Not, a) => scaled(-1, a).plus(-1, &Linear::number(1), width),
            Expr::Unary(op @ (UnaryOp::Zext | UnaryOp::Sext), a) => {
                let extended =
                    self.span.and_then(|span| self.extended(span, scaled(1, a), op == UnaryOp::Sext, a, width));
                extended.unwrap_or_else(|| Linear::of(Atom::Value(id)))
            }
            Expr::Binary(op @ (Add | Sub), a, b) => {
                scaled(1, a).plus(if op == Add { 1 } else { -1 }, &scaled(1, b), width)
            }
            Expr::Binary(Mul, a, b) if let Some(factor) = exprs.as_const(b) => scaled(factor as i128, a),
            Expr::Binary(Shl, a, b) if let Some(count @ ..64) = exprs.as_const(b) => scaled(1 << count, a),
            _ => Linear::of(Atom::Value(id)),
        }
    }

    /// The extension of a value, if the span shows that it has not wrapped.
    fn extended(&self, span: Span, value: Linear, signed: bool, id: ExprId, wide: Width) -> Option<Linear> {
        let width = Some(self.exprs.width(id)).filter(|&width| width == self.exprs.width(span.end))?;
        let plain = Reader { span: None, ..*self };
        let (first, end) = (plain.read(span.first), plain.read(span.end));
        let from = |base: &Linear| value.clone().plus(-1, base, width).as_constant(width);
        let (count, is_alike) = (Linear::of(Atom::Count), span.is_natural || signed == span.signed);
        let (base, offset) = match (from(&end.clone().plus(-1, &first, width)), from(&first), from(&end)) {
            (Some(offset @ -1..=0), ..) if !signed || span.is_natural => (count, offset),
            (_, Some(offset @ 0..=1), _) if is_alike => (self.first(span, wide), offset),
            (.., Some(offset @ -1..=0)) if is_alike => (self.first(span, wide).plus(1, &count, wide), offset),
            _ => return None,
        };
        Some(base.plus(offset, &Linear::number(1), wide))
    }
}
