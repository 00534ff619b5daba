//! Exact integer arithmetic on sums of floors of one unknown, `α·x + Σ β·⌊(m·x + b) / d⌋ + γ`, for x in a range.
//!
//! Three identities keep the sums flat. For integers k and d, e > 0:
//!
//! ```text
//! ⌊a / d⌋ + k = ⌊(a + k·d) / d⌋        ⌊⌊a / d⌋ / e⌋ = ⌊a / (d·e)⌋        −⌊a / d⌋ = ⌊(d − 1 − a) / d⌋
//! ```
//!
//! Every operation gives `None` rather than overflow.

use ethnum::I256 as Int;
use smallvec::SmallVec;

/// The most floors in one idiom. A hash function has many more, and would be slow to turn down.
const MAX_ATOMS: usize = 16;

/// The two costly operations, with a short way for the usual operands.
trait Arithmetic: Sized {
    fn times(self, factor: Self) -> Option<Self>;
    /// Rounds down, for a positive divisor.
    fn over(self, divisor: Self) -> Self;
}

impl Arithmetic for Int {
    fn times(self, factor: Int) -> Option<Int> {
        let is_small = |number: Int| Int::from(number.as_i128()) == number;
        if is_small(self) && is_small(factor) { Some(self.wrapping_mul(factor)) } else { self.checked_mul(factor) }
    }

    fn over(self, divisor: Int) -> Int {
        if divisor.count_ones() == 1 { self >> divisor.trailing_zeros() } else { self.div_euclid(divisor) }
    }
}

/// `⌊(m·x + b) / d⌋`, with m > 0, 0 ≤ b < d, and m and d coprime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Floor {
    pub m: Int,
    pub b: Int,
    pub d: Int,
}

impl Floor {
    fn at(&self, x: Int) -> Option<Int> {
        Some(self.m.times(x)?.checked_add(self.b)?.over(self.d))
    }
}

#[derive(Clone, Debug)]
struct Atom {
    /// `None` where the quotient below is not of that shape. Such a term may still cancel, or vanish modulo 2^w.
    floor: Option<Floor>,
    /// The sum and the divisor from which it was made, if that sum held floors.
    source: Option<(Sum, Int)>,
}

/// `slope·x + Σ coefficient·atom + constant`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Sum {
    pub slope: Int,
    terms: SmallVec<[(usize, Int); 2]>,
    pub constant: Int,
}

impl Sum {
    pub fn linear(slope: Int, constant: Int) -> Sum {
        Sum { slope, terms: SmallVec::new(), constant }
    }

    pub fn as_constant(&self) -> Option<Int> {
        (self.slope == 0 && self.terms.is_empty()).then_some(self.constant)
    }

    /// `self + factor·other`.
    pub fn plus(mut self, factor: Int, other: &Sum) -> Option<Sum> {
        let add = |own: Int, more: Int| own.checked_add(factor.times(more)?);
        self.slope = add(self.slope, other.slope)?;
        self.constant = add(self.constant, other.constant)?;
        for &(atom, coefficient) in &other.terms {
            match self.terms.iter_mut().find(|(own, _)| *own == atom) {
                Some((_, own)) => *own = add(*own, coefficient)?,
                None => self.terms.push((atom, add(Int::ZERO, coefficient)?)),
            }
        }
        self.terms.retain(|(_, coefficient)| *coefficient != 0);
        Some(self)
    }

    pub fn times(&self, factor: Int) -> Option<Sum> {
        Sum::default().plus(factor, self)
    }

    pub fn offset(mut self, constant: Int) -> Option<Sum> {
        self.constant = self.constant.checked_add(constant)?;
        Some(self)
    }

    fn map(mut self, change: impl Fn(Int) -> Int) -> Sum {
        self.slope = change(self.slope);
        self.constant = change(self.constant);
        self.terms.retain_mut(|(_, coefficient)| {
            *coefficient = change(*coefficient);
            *coefficient != 0
        });
        self
    }

    /// The same sum modulo 2^bits, with every coefficient as near to zero as it can be.
    pub fn reduced(self, bits: u32) -> Sum {
        self.map(|coefficient| coefficient << (256 - bits) >> (256 - bits))
    }
}

fn gcd(a: Int, b: Int) -> Int {
    let (mut a, mut b) = (a.abs(), b.abs());
    if a.count_ones() == 1 || b.count_ones() == 1 {
        return Int::ONE << a.trailing_zeros().min(b.trailing_zeros());
    }
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// A range of x on one side of zero, and the floors met on it.
#[derive(Debug)]
pub(super) struct Piece {
    low: Int,
    high: Int,
    atoms: Vec<Atom>,
}

impl Piece {
    /// From `near`, which is −1, 0 or 1, to `far` on the same side.
    pub fn between(near: Int, far: Int) -> Piece {
        Piece { low: near.min(far), high: near.max(far), atoms: Vec::new() }
    }

    /// C's `x / d` on this piece.
    pub fn quotient(&self, d: Int) -> Floor {
        Floor { m: Int::ONE, b: if self.low < 0 { d - 1 } else { Int::ZERO }, d }
    }

    /// The floors of a sum with their coefficients, unless some term has no such shape.
    pub fn floors(&self, sum: &Sum) -> Option<SmallVec<[(Floor, Int); 2]>> {
        sum.terms.iter().map(|&(atom, coefficient)| Some((self.atoms[atom].floor?, coefficient))).collect()
    }

    /// `⌊sum / divisor⌋`, for a positive divisor.
    pub fn floor(&mut self, sum: &Sum, divisor: Int) -> Option<Sum> {
        if self.atoms.len() > MAX_ATOMS {
            return None;
        }
        if let Some(constant) = self.constant_floor(sum, divisor) {
            return Some(Sum::linear(Int::ZERO, constant));
        }
        if let Some(single) = self.single_floor(sum, divisor) {
            return Some(single);
        }
        // Whole multiples of the divisor pass through, which is where unread high bits end up.
        let (mut whole, mut rest) = (Sum::default(), sum.clone());
        whole.terms.extend(
            sum.terms
                .iter()
                .filter(|(_, factor)| factor % divisor == 0)
                .map(|&(atom, factor)| (atom, factor / divisor)),
        );
        if !whole.terms.is_empty() {
            rest.terms.retain(|(_, factor)| *factor % divisor != 0);
            return self.floor(&rest, divisor)?.plus(Int::ONE, &whole);
        }
        Some(self.atom(Atom { floor: None, source: Some((rest, divisor)) }))
    }

    /// The floor, if the sum stays between two multiples of the divisor. Each term's floor lies within one step of
    /// its line, so the sum lies between two parallel lines, whose ends bound it.
    fn constant_floor(&self, sum: &Sum, divisor: Int) -> Option<Int> {
        let floors = self.floors(sum)?;
        let scale =
            floors.iter().try_fold(Int::ONE, |scale, (floor, _)| scale.times(floor.d.over(gcd(scale, floor.d))))?;
        let (mut slope, mut least) = (sum.slope.times(scale)?, sum.constant.times(scale)?);
        let mut greatest = least;
        for (Floor { m, b, d }, coefficient) in floors {
            let factor = coefficient.times(scale.over(d))?;
            slope = slope.checked_add(factor.times(m)?)?;
            let (a, b) = (factor.times(b)?, factor.times(b - d + 1)?);
            (least, greatest) = (least.checked_add(a.min(b))?, greatest.checked_add(a.max(b))?);
        }
        let (a, b) = (slope.times(self.low)?, slope.times(self.high)?);
        let least = least.checked_add(a.min(b))?.checked_add(scale - 1)?.over(scale).over(divisor);
        (least == greatest.checked_add(a.max(b))?.over(scale).over(divisor)).then_some(least)
    }

    /// `⌊sum / divisor⌋` with at most one floor in it, where the identities lead there.
    pub fn single_floor(&mut self, sum: &Sum, divisor: Int) -> Option<Sum> {
        let common =
            sum.terms.iter().fold(gcd(sum.slope, divisor), |common, &(_, coefficient)| gcd(coefficient, common));
        let (sum, divisor) = (sum.clone().map(|coefficient| coefficient.over(common)), divisor.over(common));
        let line = match sum.terms[..] {
            [] => return self.line_floor(sum.slope, sum.constant, divisor, None),
            [(atom, sign)] if sign.abs() == 1 => self.atoms[atom].floor.map(|floor| (floor, sign)),
            _ => None,
        };
        if let Some((Floor { m, b, d }, sign)) = line {
            let m = sum.slope.times(d)?.checked_add(m * sign)?;
            let b = sum.constant.times(d)?.checked_add(if sign < 0 { d - 1 - b } else { b })?;
            return self.line_floor(m, b, d.times(divisor)?, Some((sum, divisor)));
        }
        if let Some(quotient) = self.quotient_of_floor(&sum, divisor) {
            return Some(quotient);
        }
        // The fix-up for a wide multiplier: ⌊(x − t) / 2⌋ + t is ⌊(x + t) / 2⌋.
        let (&newest, _) =
            sum.terms.iter().map(|(atom, coefficient)| (atom, coefficient)).max().filter(|(_, one)| **one == 1)?;
        let (inner, inner_divisor) = self.atoms[newest].source.clone()?;
        let mut rest = sum;
        rest.terms.retain(|(atom, _)| *atom != newest);
        self.single_floor(&inner.plus(inner_divisor, &rest)?, divisor.times(inner_divisor)?)
    }

    /// `⌊(m·q + b) / divisor⌋` where q is itself a floor, as after a pre-shift, if that is a quotient of q.
    fn quotient_of_floor(&mut self, sum: &Sum, divisor: Int) -> Option<Sum> {
        let [(atom, m)] = sum.terms[..] else { return None };
        let q = self.atoms[atom].floor.filter(|q| sum.slope == 0 && q.at(self.low) == Some(Int::ZERO))?;
        let mut range = Piece::between(Int::ZERO, q.at(self.high)?);
        let outer = range.line_floor(m, sum.constant, divisor, None)?;
        let [(Floor { m: Int::ONE, b: Int::ZERO, d }, sign)] = range.floors(&outer).filter(|_| outer.slope == 0)?[..]
        else {
            return None;
        };
        self.line_floor(q.m, q.b, q.d.times(d)?, None)?.times(sign)?.offset(outer.constant)
    }

    /// `⌊(m·x + b) / d⌋` in normal form: as C's quotient plus a constant, if it is one.
    fn line_floor(&mut self, m: Int, b: Int, d: Int, source: Option<(Sum, Int)>) -> Option<Sum> {
        if m < 0 {
            return self.line_floor(m.checked_neg()?, (d - 1).checked_sub(b)?, d, None)?.times(Int::MINUS_ONE);
        }
        let common = gcd(m, d);
        let (m, b, d) = (m.over(common), b.over(common), d.over(common));
        if d == 1 {
            return Some(Sum::linear(m, b));
        }
        let (mut floor, mut whole) = (Floor { m, b: b - b.over(d) * d, d }, b.over(d));
        let (first, last) = (floor.at(self.low)?, floor.at(self.high)?);
        if first == last {
            return Some(Sum::linear(Int::ZERO, first.checked_add(whole)?));
        }
        if let Some((divisor, excess)) = self.as_quotient(&floor) {
            (floor, whole) = (self.quotient(divisor), whole.checked_add(excess)?);
        }
        // The atom is the source's quotient less `whole`.
        let source = source.and_then(|(sum, divisor)| Some((sum.offset(whole.times(-divisor)?)?, divisor)));
        self.atom(Atom { floor: Some(floor), source }).offset(whole)
    }

    /// The d ≥ 2 and k for which the floor is C's `x / d + k` on the whole piece.
    ///
    /// The floor's first step away from zero fixes d. Write x = q·d + r with q the true quotient. The floor is q + k
    /// exactly when 0 ≤ m·x + b − (q + k)·D < D, and that middle term is linear in q and r. So it holds everywhere if
    /// it holds at the corners of the region of (q, r): the ends of the first run of equal quotients, of the last
    /// run, and of the last full one. For b = 0 and x ≥ 0 this is the usual e ≥ 0 and e·c < 2^s, with e = m·d − 2^s
    /// and c the end of the last full run.
    fn as_quotient(&self, floor: &Floor) -> Option<(Int, Int)> {
        let (near, far, sign) =
            if self.low < 0 { (self.high, -self.low, Int::MINUS_ONE) } else { (self.low, self.high, Int::ONE) };
        let excess = floor.at(near)?;
        let above = floor.b - excess.times(floor.d)?;
        let room = if self.low < 0 { above + 1 } else { floor.d - above };
        let divisor = room.checked_add(floor.m - 1)? / floor.m;
        if divisor < 2 || divisor > far {
            return None;
        }
        let last_run = far - far % divisor;
        let corners = [divisor - 1, divisor, last_run - 1, last_run, far];
        corners
            .into_iter()
            .all(|size| floor.at(size * sign) == Some(size / divisor * sign + excess))
            .then_some((divisor, excess))
    }

    fn atom(&mut self, atom: Atom) -> Sum {
        let same = |known: &Atom| known.floor == atom.floor && (atom.floor.is_some() || known.source == atom.source);
        let index = self.atoms.iter().position(same).unwrap_or_else(|| {
            self.atoms.push(atom);
            self.atoms.len() - 1
        });
        Sum { terms: smallvec::smallvec![(index, Int::ONE)], ..Sum::default() }
    }
}
