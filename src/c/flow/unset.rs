//! Finds whether a function may read a part of its frame that nothing has written.
//!
//! Machine code copies and passes such bytes freely, as the padding of a struct or the value of an empty optional. clang
//! takes a path on which it sees that for impossible.

use super::graph::Block;
use crate::analysis::{Cfg, Direction, Problem, Strategy, solve};
use crate::c::tree::{Kind, NodeId, Offset, Region, Tree};
use crate::ir::BlockId;

/// Some of the bytes at which a load starts, by their positions in a list of all.
type Bytes = u128;

/// What a block reads before it has written it, and what it writes.
#[derive(Clone, Copy, Default)]
struct Effect {
    read: Bytes,
    written: Bytes,
}

/// The bytes that are written on every path.
struct Written(Vec<Effect>);

impl Problem for Written {
    type Fact = Bytes;
    const DIRECTION: Direction = Direction::Forward;

    fn top(&self) -> Bytes {
        Bytes::MAX
    }

    fn boundary(&self) -> Bytes {
        0
    }

    fn meet(&self, fact: &mut Bytes, other: &Bytes) {
        *fact &= other;
    }

    fn transfer(&self, block: BlockId, fact: &mut Bytes) {
        *fact |= self.0[block.index()].written;
    }
}

fn place(tree: &Tree, address: NodeId) -> Option<(u32, i64)> {
    if let Kind::Address(Region::Frame(slot), Offset(offset)) = tree[address] { Some((slot, offset)) } else { None }
}

/// The bytes that a statement reads, and those that it writes. Once it takes an address for anything but one access,
/// the compiler no longer knows what the slot holds.
fn effect(tree: &Tree, starts: &[(u32, i64)], node: NodeId, found: &mut Effect) {
    let between = |slot, from, to| {
        let [first, end] = [from, to].map(|offset| starts.partition_point(|&start| start < (slot, offset)));
        (first..end).fold(0, |bytes: Bytes, at| bytes | 1 << at)
    };
    match tree[node] {
        Kind::Load { address, .. } if let Some((slot, offset)) = place(tree, address) => {
            found.read |= between(slot, offset, offset.saturating_add(1))
        }
        Kind::Store { address, value, .. } if let Some((slot, offset)) = place(tree, address) => {
            effect(tree, starts, value, found);
            found.written |= between(slot, offset, offset.saturating_add(tree.width(value).bytes().into()));
        }
        Kind::Address(Region::Frame(slot), _) => found.written |= between(slot, i64::MIN, i64::MAX),
        _ => tree.for_each_operand(node, |operand| effect(tree, starts, operand, found)),
    }
}

pub fn reads_unset_frame(tree: &Tree, blocks: &[Block], cfg: &Cfg) -> bool {
    let start = |node| if let Kind::Load { address, .. } = tree[node] { place(tree, address) } else { None };
    let mut starts: Vec<_> = tree.nodes_if(!tree.stack_slots.is_empty()).filter_map(start).collect();
    starts.sort_unstable();
    starts.dedup();
    starts.chunks(Bytes::BITS as usize).any(|starts| {
        let of_block = |block: &Block| {
            block.stmts.iter().copied().chain(block.exit.node()).fold(Effect::default(), |before, stmt| {
                let mut own = Effect::default();
                effect(tree, starts, stmt, &mut own);
                Effect { read: before.read | own.read & !before.written, written: before.written | own.written }
            })
        };
        let problem = Written(blocks.iter().map(of_block).collect());
        let written = solve(&problem, cfg, Strategy::Worklist).on_entry;
        cfg.reverse_postorder().iter().any(|block| problem.0[block.index()].read & !written[block.index()] != 0)
    })
}
