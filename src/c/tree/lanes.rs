//! Where each lane of a vector comes from, through shuffles, masks, shifts and merges.

use smallvec::SmallVec;

use super::nodes::{Kind, NodeId, Tree};
use crate::c::types::Lane;
use crate::ir::Width::{self, W32, W64, W128};
use crate::ir::{BinaryOp, LaneOp, UnaryOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Const(u128),
    /// A node that is no wider than a lane, zero-extended.
    Scalar(NodeId),
    /// The lane of a vector with this index.
    Lane(NodeId, u32),
}

const ZERO: Source = Source::Const(0);

pub type Sources = SmallVec<[Source; 4]>;

impl Tree {
    /// The sources of the first `count` lanes of this width. There are none if they are just the node's own lanes, or if to
    /// name them would repeat a computation or drop an effect.
    pub fn lane_sources(&self, node: NodeId, lane: Width, count: usize) -> Option<Sources> {
        let mut sources = self.split(node, lane)?;
        sources.truncate(count);
        let nodes = sources.iter().filter_map(|source| match *source {
            Source::Scalar(leaf) | Source::Lane(leaf, _) => Some(leaf),
            Source::Const(_) => None,
        });
        let computed: SmallVec<[_; 4]> = nodes.filter(|&leaf| !matches!(self[leaf], Kind::Local(..))).collect();
        let is_observable = |kind: Kind| match kind {
            Kind::Binary(op, ..) => op.divides(),
            _ => kind.has_effect() || matches!(kind, Kind::Load { .. }),
        };
        let keeps_effects = computed.iter().map(|&leaf| self.count(leaf, is_observable)).sum::<usize>()
            == self.count(node, is_observable);
        let repeats = computed.iter().enumerate().any(|(at, leaf)| computed[..at].contains(leaf));
        let is_own = count > 1 && sources.iter().any(|source| matches!(*source, Source::Lane(leaf, _) if leaf == node));
        (keeps_effects && !repeats && !is_own).then_some(sources)
    }

    /// The lanes of a vector that is merged from conversions of floats, each of one lane.
    pub fn converted_lanes(&self, node: NodeId) -> Option<Lane> {
        use UnaryOp::{FloatResize, FloatRound, FloatSqrt, FloatToInt, IntToFloat};
        let Kind::Binary(BinaryOp::Or, ..) = self[node] else { return None };
        [W64, W32].into_iter().find_map(|width| {
            let Source::Scalar(first) = self.split(node, width)?[0] else { return None };
            match self[first] {
                _ if self.width(first) != width => None,
                Kind::Unary(FloatResize | FloatRound(_) | FloatSqrt | IntToFloat, _) => Some(Lane::Float(width)),
                Kind::Unary(FloatToInt, _) => Some(Lane::Unsigned(width)),
                _ => None,
            }
        })
    }

    fn split(&self, node: NodeId, lane: Width) -> Option<Sources> {
        let (width, bits) = (self.width(node), lane.bits());
        let count = (width.bits() / bits).max(1);
        match self.as_const(node) {
            Some(pattern) => Some((0..count).map(|at| Source::Const(pattern >> (at * bits) & lane.mask())).collect()),
            None if width <= lane => Some(Sources::from_slice(&[Source::Scalar(node)])),
            None => {
                let own = || (width == W128).then(|| (0..count).map(|at| Source::Lane(node, at)).collect());
                self.split_operator(node, lane, count as usize).or_else(own)
            }
        }
    }

    fn split_operator(&self, node: NodeId, lane: Width, count: usize) -> Option<Sources> {
        use BinaryOp::{And, Lanes, Or, Shl, ShrU};
        let (split, bits) = (|operand| self.split(operand, lane), u128::from(lane.bits()));
        let each = |source: &dyn Fn(usize) -> Option<Source>| (0..count).map(source).collect::<Option<Sources>>();
        let pick =
            |sources: &Sources, at: Option<usize>| Some(at.and_then(|at| sources.get(at).copied()).unwrap_or(ZERO));
        match self[node] {
            Kind::Unary(UnaryOp::Zext | UnaryOp::Trunc, a) => split(a).and_then(|a| each(&|at| pick(&a, Some(at)))),
            Kind::Binary(op @ (Shl | ShrU), a, b) => {
                let (a, by) = (split(a)?, self.as_const(b).filter(|by| by % bits == 0 && *by < 128)? / bits);
                each(&|at| pick(&a, if op == Shl { at.checked_sub(by as usize) } else { Some(at + by as usize) }))
            }
            Kind::Binary(op @ (And | Or), a, b) => {
                let (a, b) = (split(a)?, split(b)?);
                let (neutral, absorbing) = if op == And { (lane.mask(), 0) } else { (0, lane.mask()) };
                each(&|at| match (a[at], b[at]) {
                    (Source::Const(own), other) | (other, Source::Const(own)) if own == neutral => Some(other),
                    (own @ Source::Const(pattern), _) | (_, own @ Source::Const(pattern)) if pattern == absorbing => {
                        Some(own)
                    }
                    _ => None,
                })
            }
            Kind::Binary(Lanes(op, own), a, b) if own >= lane => {
                let (a, parts) = (split(a)?, (own.bits() / lane.bits()) as usize);
                let lanes = count / parts;
                if op == LaneOp::Shuffle {
                    let indices = self.as_const(b)?;
                    let index = |at: usize| usize::try_from(own.signed(indices >> (at * own.bits() as usize))).ok();
                    return each(&|at| pick(&a, index(at / parts).map(|index| index % lanes * parts + at % parts)));
                }
                let start = [(LaneOp::InterleaveLow, 0), (LaneOp::InterleaveHigh, lanes / 2)]
                    .into_iter()
                    .find(|it| it.0 == op)?
                    .1;
                let both = [a, split(b)?];
                each(&|at| Some(both[at / parts % 2][(start + at / parts / 2) * parts + at % parts]))
            }
            _ => None,
        }
    }
}
