//! Mod/ref analysis for the loops that wait on memory while they call functions.
//!
//! A compiler that sees every callee of a loop, and no store in them to what the loop tests, hoists the load. A call of
//! anything that it cannot see keeps the load in place, so an ordinary loop needs no `volatile`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::Draft;
use super::flow::{keep_order, shared_accesses};
use super::link::{Dispatch, Plan};
use super::tree::{Kind, NodeId, Region, Tree, Wait};

/// The most functions that are searched for one loop. A compiler gives up too.
const MAX_CALLEES: usize = 32;

/// Makes the loads volatile on which a loop waits, if a compiler can tell that no callee writes there.
pub fn keep_loads(drafts: &mut [Draft], plans: &[Plan]) {
    let defined: FxHashMap<_, _> = plans.iter().enumerate().map(|(index, plan)| (plan.function, index)).collect();
    for caller in 0..drafts.len() {
        for Wait { loads, calls } in std::mem::take(&mut drafts[caller].tree.waits) {
            let mut pending: Vec<_> = calls.iter().map(|&call| plans[caller].calls[call as usize]).collect();
            let (mut seen, mut is_written) = (FxHashSet::default(), false);
            while !is_written && let Some(dispatch) = pending.pop() {
                match dispatch {
                    Dispatch::Direct(function) if let Some(&callee) = defined.get(&function) => {
                        if seen.insert(callee) {
                            let tree = &drafts[callee].tree;
                            is_written = seen.len() > MAX_CALLEES
                                || loads.iter().any(|&load| may_write(tree, &drafts[caller].tree, load))
                                || loads.is_empty()
                                    && shared_accesses(tree).any(|it| matches!(tree[it], Kind::Store { .. }));
                            pending.extend(&plans[callee].calls);
                        }
                    }
                    // Of these a compiler knows what they write.
                    Dispatch::Intrinsic => {}
                    _ => is_written = true,
                }
            }
            // A compiler hoists a call that only reads, so the wait is on what the callees load.
            for &callee in seen.iter().filter(|_| loads.is_empty() && !is_written) {
                keep_order(&mut drafts[callee].tree);
            }
            loads.into_iter().filter(|_| !is_written).for_each(|(load, _)| drafts[caller].tree.make_volatile(load));
        }
    }
}

/// Whether a function stores through a pointer, at an index or at the offset that a load of its caller has.
fn may_write(callee: &Tree, caller: &Tree, (load, address): (NodeId, NodeId)) -> bool {
    let (offset, size) = (caller.sum(address).offset, i64::from(caller.width(load).bytes()));
    // A callee reaches its caller's frame through a pointer to any part of it.
    let is_in_frame = caller.count(address, |kind| matches!(kind, Kind::Address(Region::Frame(_), _))) > 0;
    (0..callee.len()).map(NodeId::new).any(|node| {
        let Kind::Store { address, .. } = callee[node] else { return false };
        let sum = callee.sum(address);
        let overlaps = (1 - i64::from(callee.width(node).bytes())..size).contains(&sum.offset.wrapping_sub(offset));
        !sum.terms.iter().any(|term| matches!(callee[term.node], Kind::Address(..)))
            && (overlaps || is_in_frame || sum.terms.len() > 1)
    })
}
