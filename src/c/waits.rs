//! Mod/ref analysis for the loops that wait on memory while they call functions.
//!
//! A compiler that sees every callee of a loop, and no store in them to what the loop tests, hoists the load. A call of
//! anything that it cannot see keeps the load in place, so an ordinary loop needs no `volatile`.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::Draft;
use super::flow::{keep_order, writes_shared};
use super::link::{DeclaredFunction, Dispatch, FunctionId, Functions, Plan};
use super::tree::{Awaited, Kind, NodeId, Region, Tree, Wait};
use super::types::Types;

/// The most functions that are searched for one loop. A compiler gives up too.
const MAX_CALLEES: usize = 32;

/// What the batches so far have shown of the functions that a loop may poll, by their labels.
#[derive(Default)]
pub struct Waits {
    /// Those that store nothing outside their frames, and call only the file's own.
    readers: FxHashSet<Arc<str>>,
    /// Those that a loop of another batch polls, if they turn out to be readers.
    polled: FxHashSet<Arc<str>>,
}

/// All that the calls of a loop lead to.
#[derive(Default)]
struct Callees {
    /// The functions of the batch.
    inside: FxHashSet<usize>,
    /// The calls to those of other batches, by function and index.
    outside: Vec<(usize, usize, FunctionId)>,
}

impl Waits {
    /// Makes the loads volatile on which a loop waits, if a compiler can tell that no callee writes there.
    pub fn keep_loads(&mut self, drafts: &mut [Draft], plans: &mut [Plan], functions: &Functions, types: &mut Types) {
        let defined: FxHashMap<_, _> = plans.iter().enumerate().map(|(index, plan)| (plan.function, index)).collect();
        let is_own = |call: &Dispatch| match *call {
            Dispatch::Direct(callee) => functions[callee].is_own,
            other => matches!(other, Dispatch::Intrinsic),
        };
        for caller in 0..drafts.len() {
            let (plan, tree) = (&plans[caller], &mut drafts[caller].tree);
            let (label, mut waits) = (&functions[plan.function].label, std::mem::take(&mut tree.waits));
            if plan.calls.iter().all(is_own) && !writes_shared(tree) {
                self.readers.insert(label.clone());
                if self.polled.contains(label) {
                    keep_order(tree);
                    waits.push(Wait { awaited: Awaited::Results, calls: (0..plan.calls.len() as u32).collect() });
                }
            }
            for Wait { awaited, calls } in waits {
                let is_quiet = |callee: usize| {
                    let tree = &drafts[callee].tree;
                    match &awaited {
                        Awaited::Loads(loads) => !loads.iter().any(|&load| may_write(tree, &drafts[caller].tree, load)),
                        Awaited::Results => !writes_shared(tree),
                    }
                };
                let calls = calls.iter().map(|&call| (caller, call as usize)).collect();
                let Some(Callees { inside, outside }) = Callees::find(calls, plans, &defined, is_quiet) else {
                    continue;
                };
                match awaited {
                    Awaited::Loads(loads) if outside.is_empty() => {
                        loads.into_iter().for_each(|(load, _)| drafts[caller].tree.make_volatile(load))
                    }
                    // A compiler hoists a call that only reads, so the wait is on what the callees load.
                    Awaited::Results if outside.is_empty() => {
                        inside.into_iter().for_each(|callee| keep_order(&mut drafts[callee].tree))
                    }
                    Awaited::Results if outside.iter().all(|&(.., callee)| functions[callee].is_own) => {
                        for (function, call, callee) in outside {
                            let DeclaredFunction { label, signature, .. } = &functions[callee];
                            // It is too late to change a reader that has been printed, so the compiler must not see the callee.
                            if self.readers.contains(label) {
                                plans[function].calls[call] =
                                    Dispatch::Mismatched(types.code_pointer(signature.clone()));
                            } else {
                                self.polled.insert(label.clone());
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}

impl Callees {
    /// What some calls lead to, unless a callee is unknown to the compiler too, or is in the batch and not quiet.
    fn find(
        mut pending: Vec<(usize, usize)>,
        plans: &[Plan],
        defined: &FxHashMap<FunctionId, usize>,
        is_quiet: impl Fn(usize) -> bool,
    ) -> Option<Callees> {
        let mut found = Callees::default();
        while let Some((caller, call)) = pending.pop() {
            match plans[caller].calls[call] {
                Dispatch::Direct(function) if let Some(&callee) = defined.get(&function) => {
                    if found.inside.insert(callee) {
                        (found.inside.len() <= MAX_CALLEES && is_quiet(callee)).then_some(())?;
                        pending.extend((0..plans[callee].calls.len()).map(|call| (callee, call)));
                    }
                }
                Dispatch::Direct(function) => found.outside.push((caller, call, function)),
                // Of these a compiler knows what they write.
                Dispatch::Intrinsic => {}
                _ => return None,
            }
        }
        Some(found)
    }
}

/// Whether a function stores through a pointer, at an index or at the offset that a load of its caller has.
fn may_write(callee: &Tree, caller: &Tree, (load, address): (NodeId, NodeId)) -> bool {
    let (offset, size) = (caller.sum(address).offset, i64::from(caller.width(load).bytes()));
    // A callee reaches its caller's frame through a pointer to any part of it.
    let is_in_frame = caller.count(address, |kind| matches!(kind, Kind::Address(Region::Frame(_), _))) > 0;
    callee.nodes().any(|node| {
        let Kind::Store { address, .. } = callee[node] else { return false };
        let sum = callee.sum(address);
        let overlaps = (1 - i64::from(callee.width(node).bytes())..size).contains(&sum.offset.wrapping_sub(offset));
        !sum.terms.iter().any(|term| matches!(callee[term.node], Kind::Address(..)))
            && (overlaps || is_in_frame || sum.terms.len() > 1)
    })
}
