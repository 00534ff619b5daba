//! What is known of a value that may point into the frame, and of what such pointers do.

use smallvec::SmallVec;

use super::bytes::Bytes;
use crate::analysis::Facts;
use crate::ir::Width;

/// An offset that stands for all from there on.
pub(super) const FAR: i64 = 1 << 56;

/// The size of so many elements.
pub(super) fn size_of(count: u128, each: u128) -> i64 {
    count.saturating_mul(each).min(FAR as u128) as i64
}

/// The offsets in the frame that a value may point to.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pointer {
    pub first: i64,
    pub last: i64,
    /// Whether it can be nothing else.
    pub is_sure: bool,
}

impl Pointer {
    pub const FRAME: Pointer = Pointer { first: 0, last: 0, is_sure: true };
    pub const ANYWHERE: Pointer = Pointer { first: -FAR, last: FAR, is_sure: false };

    pub fn is_anywhere(&self) -> bool {
        (self.first, self.last) == (-FAR, FAR)
    }

    pub fn join(a: Option<Pointer>, b: Option<Pointer>) -> Option<Pointer> {
        let Some((a, b)) = a.zip(b) else { return a.or(b).map(|only| Pointer { is_sure: false, ..only }) };
        Some(Pointer { first: a.first.min(b.first), last: a.last.max(b.last), is_sure: a.is_sure && b.is_sure })
    }

    /// A huge addend might wrap together with another.
    pub fn plus(self, least: i128, most: i128) -> Pointer {
        let moved = |end: i64, by: i128| if end.abs() < FAR { (end + by as i64).clamp(-FAR, FAR) } else { end };
        match i128::from(-FAR) < least && most < i128::from(FAR) {
            true => Pointer { first: moved(self.first, least), last: moved(self.last, most), ..self },
            false => Pointer::ANYWHERE,
        }
    }
}

/// A value as a pointer and as a number.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Value {
    pub pointer: Option<Pointer>,
    pub facts: Facts,
}

pub(super) type Values = SmallVec<[Value; 2]>;

impl Value {
    pub fn any(width: Width) -> Value {
        Value { pointer: None, facts: Facts::any(width) }
    }

    pub fn join(self, other: Value) -> Value {
        Value { pointer: Pointer::join(self.pointer, other.pointer), facts: self.facts.join(&other.facts) }
    }

    /// The join, without the bounds that have moved.
    pub fn widen(self, other: Value) -> Value {
        let (Value { pointer, facts }, any) = (self.join(other), Facts::any(self.facts.width));
        let least = if facts.smin < self.facts.smin { any.smin } else { facts.smin };
        let most = if facts.smax > self.facts.smax { any.smax } else { facts.smax };
        let pointer = pointer.map(|new| {
            let old = self.pointer.unwrap_or(new);
            let first = if new.first < old.first { -FAR } else { new.first };
            Pointer { first, last: if new.last > old.last { FAR } else { new.last }, ..new }
        });
        Value { pointer, facts: if facts == self.facts { facts } else { Facts::between(least..=most, any.width) } }
    }
}

/// What pointers do to the frame.
#[derive(Default)]
pub(super) struct Effects {
    pub reached: Bytes,
    /// The bytes that may be set to something other than zero.
    pub nonzero: Bytes,
}

impl Effects {
    pub fn read(&mut self, at: Pointer, size: i64) {
        self.reached.insert(at.first..at.last + size);
    }

    /// Notes a write, of which only so many bytes from the start may be other than zero.
    pub fn write(&mut self, at: Pointer, size: i64, nonzero: i64) {
        self.read(at, size);
        if nonzero > 0 {
            self.nonzero.insert(at.first..at.last + nonzero);
        }
    }

    /// Where a string ends at the latest. To pass a byte that nothing has set, it would depend on that byte.
    pub fn terminator(&self, at: Pointer) -> i64 {
        self.nonzero.first_gap(at.last).min(FAR)
    }
}
