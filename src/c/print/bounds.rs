//! The numbers that a C expression can have as its value, which tell where a cast is not needed.

use crate::c::types::Type;
use crate::ir::{BinaryOp, Width};

/// An interval. An end at the limit of `i128` stands for that or anything beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: i128,
    pub max: i128,
}

impl Bounds {
    const ANY: Bounds = Bounds { min: i128::MIN, max: i128::MAX };

    pub fn exactly(number: i128) -> Bounds {
        Bounds { min: number, max: number }
    }

    /// All values of a type.
    pub fn of(ty: Type) -> Bounds {
        let mask = ty.width().mask();
        if ty.is_signed() {
            Bounds { min: !(mask >> 1) as i128, max: (mask >> 1) as i128 }
        } else {
            Bounds { min: 0, max: mask.min(i128::MAX as u128) as i128 }
        }
    }

    fn is_finite(self) -> bool {
        self.min > i128::MIN && self.max < i128::MAX
    }

    /// Whether a type is certain to hold every number.
    pub fn fit(self, ty: Type) -> bool {
        let all = Bounds::of(ty);
        all.min <= self.min && self.max <= all.max && (ty.width() < Width::W128 || self.is_finite())
    }

    /// The bounds after conversion to a type.
    pub fn converted(self, ty: Type) -> Bounds {
        if self.fit(ty) { self } else { Bounds::of(ty) }
    }

    pub fn contain(self, number: i128) -> bool {
        (self.min..=self.max).contains(&number)
    }

    pub fn hull(self, other: Bounds) -> Bounds {
        Bounds { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    fn corners(self, other: Bounds, apply: impl Fn(i128, i128) -> i128) -> Bounds {
        let side = |a| Bounds::exactly(apply(a, other.min)).hull(Bounds::exactly(apply(a, other.max)));
        side(self.min).hull(side(self.max))
    }

    /// The bounds of an operator's result on whole numbers, where nothing wraps.
    pub fn apply(op: BinaryOp, a: Bounds, b: Bounds) -> Bounds {
        use BinaryOp::*;
        let bits = || {
            let both = a.hull(b);
            let max = (u128::MAX.unbounded_shr(both.max.max(!both.min).leading_zeros())) as i128;
            Bounds { min: if both.min < 0 { !max } else { 0 }, max }
        };
        match op {
            And if a.min >= 0 && b.min >= 0 => Bounds { min: 0, max: a.max.min(b.max) },
            And if a.min >= 0 || b.min >= 0 => Bounds { min: 0, max: if a.min >= 0 { a.max } else { b.max } },
            ShrU if a.max == i128::MAX && b.min > 1 => Bounds { min: 0, max: (u128::MAX >> b.min.min(127)) as i128 },
            ShrS if b.min > 0 => a.corners(b, |a, count| a >> count.min(127)),
            _ if !a.is_finite() || !b.is_finite() => Bounds::ANY,
            Add => a.corners(b, i128::saturating_add),
            Sub => a.corners(b, i128::saturating_sub),
            Mul => a.corners(b, i128::saturating_mul),
            And | Or | Xor => bits(),
            Shl if b.max < 127 => a.corners(b, |a, count| a.saturating_mul(1 << count)),
            ShrU | ShrS => a.corners(b, |a, count| a >> count.min(127)),
            DivS | DivU if b.min > 0 => a.corners(b, |a, b| a / b),
            DivU => Bounds { min: 0, max: a.max },
            RemS | RemU => {
                let most = (b.max.max(-b.min) - 1).max(0);
                Bounds { min: a.min.clamp(-most, 0), max: a.max.clamp(0, most) }
            }
            _ => Bounds::ANY,
        }
    }
}
