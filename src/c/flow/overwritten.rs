//! Keeps a C compiler from eliminating a store that is overwritten before anything can read it.
//!
//! The first compiler would have removed such a store unless a device, a signal handler or another thread sees it.

use super::accesses::Access;
use crate::c::tree::{Kind, NodeId, Tree};

/// How many unread stores are remembered, which keeps the cost linear.
const MAX_PENDING: usize = 16;

/// Makes both of two stores in a block volatile, if the second overwrites the first. The frame is the function's own.
pub fn keep_stores(tree: &mut Tree, stmts: &[NodeId]) {
    if stmts.iter().filter(|&&stmt| matches!(tree[stmt], Kind::Store { .. })).nth(1).is_none() {
        return;
    }
    let mut pending = Vec::<Access>::new();
    for &stmt in stmts {
        if !pending.is_empty() {
            tree.walk(stmt, &mut |node| match tree[node] {
                Kind::Call(_) => pending.clear(),
                Kind::Load { address, .. } => {
                    let load = Access::new(tree, node, address);
                    pending.retain(|store| !store.may_alias(tree, &load));
                }
                _ => {}
            });
        }
        let Kind::Store { address, .. } = tree[stmt] else { continue };
        let store = Access::new(tree, stmt, address);
        if let Some(at) = pending.iter().position(|earlier| earlier.must_alias(tree, &store)) {
            [pending.remove(at).node, stmt].into_iter().for_each(|node| tree.make_volatile(node));
        } else if pending.len() == MAX_PENDING {
            pending.remove(0);
        }
        pending.extend((!store.is_in_frame()).then_some(store));
    }
}
