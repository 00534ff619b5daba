//! Vectors of 128 bits, made from their lanes.

use super::term::Term;
use crate::ir::LaneOp::{GtS, Shuffle};
use crate::ir::Width::{self, W128};

pub(super) fn lane_count(lane: Width) -> u32 {
    128 / lane.bits()
}

/// A vector of these lanes, the lowest first, and then zeros.
pub(super) fn from_lanes<'a>(lanes: impl IntoIterator<Item = Term<'a>>) -> Term<'a> {
    let placed = lanes.into_iter().zip(0..).map(|(lane, at)| lane.placed(at * lane.width().bits(), W128));
    placed.reduce(|low, high| low | high).expect("a vector has lanes")
}

/// The constant vector whose lanes have these values.
pub(super) fn constant_lanes(lane: Width, value: impl Fn(u32) -> u128) -> u128 {
    (0..lane_count(lane)).fold(0, |vector, at| vector | (value(at) & lane.mask()) << (at * lane.bits()))
}

/// All ones in each lane whose bit is set.
pub(super) fn lane_mask(lane: Width, bits: u32) -> u128 {
    constant_lanes(lane, |at| u128::from(bits >> at & 1).wrapping_neg())
}

/// The vector whose lanes come from these positions among the lanes of `a` and then of `b`.
pub(super) fn pick<'a>(a: Term<'a>, b: Term<'a>, lane: Width, position: impl Fn(u32) -> u32) -> Term<'a> {
    let count = lane_count(lane);
    if a.id == b.id {
        return a.lanes(Shuffle, lane, constant_lanes(lane, |at| (position(at) % count).into()));
    }
    let from = |source: u32| {
        constant_lanes(
            lane,
            |at| if position(at) / count == source { (position(at) % count).into() } else { u128::MAX },
        )
    };
    a.lanes(Shuffle, lane, from(0)) | b.lanes(Shuffle, lane, from(1))
}

/// All ones in each negative lane.
pub(super) fn negatives(vector: Term<'_>, lane: Width) -> Term<'_> {
    vector.like(0).lanes(GtS, lane, vector)
}
