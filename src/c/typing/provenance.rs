//! Finds the sums that must not be pointer arithmetic in C, because of pointer provenance or because they may wrap.

use rustc_hash::FxHashSet;

use super::constraints::var_of;
use super::generate::Generator;
use super::sums::SumConstraint;
use super::terms::{Category, TypeVar};
use super::unify::Unifier;
use crate::c::tree::{Kind, LocalId, NodeId, Offset, Region, Tree, Version};
use crate::ir::{BinaryOp, Width};

/// Adds the updates of what is compared with a constant and never read through. That may be a counter which only shares
/// its type, or its local, with a pointer.
pub fn find_counters(tree: &Tree, Generator { found, updates, tested, followed, .. }: &mut Generator) {
    let tested_locals: FxHashSet<_> = tested.iter().map(|&(local, _)| local).collect();
    let is_counter = |kind| match kind {
        Kind::Local(local, Version::Joined(value)) => tested.contains(&(local, value)) && !followed.contains(&value),
        _ => false,
    };
    let counts = |&&(local, sum): &&(LocalId, NodeId)| {
        tested_locals.contains(&local)
            && (!found.solver.vars.has_accesses(var_of(local)) || tree.count(sum, is_counter) > 0)
    };
    found.may_wrap.extend(updates.iter().filter(counts).map(|&(_, sum)| sum));
    found.may_wrap.extend(slot_counters(tree));
}

/// The updates of the frame's words that also take a constant. Such a word may count at one time, and point at another.
fn slot_counters(tree: &Tree) -> Vec<NodeId> {
    let slot = |address| match tree[address] {
        Kind::Address(Region::Frame(slot), Offset(offset)) => Some((slot, offset)),
        _ => None,
    };
    let defined = |node| if let Kind::Local(_, Version::Of(value)) = tree[node] { value } else { node };
    let store = |node| match tree[node] {
        Kind::Store { address, value, .. } if tree.width(value) == Width::W64 => Some((slot(address)?, defined(value))),
        _ => None,
    };
    let nodes = tree.nodes_if(!tree.stack_slots.is_empty());
    let stores: Vec<_> = nodes.clone().filter_map(store).collect();
    let numbers: FxHashSet<_> = stores.iter().filter(|it| tree.as_const(it.1).is_some()).map(|it| it.0).collect();
    let base = |node| match tree[node] {
        Kind::Load { address, .. } | Kind::Store { address, .. } => Some(defined(address)),
        _ => None,
    };
    let followed: FxHashSet<_> = nodes.filter_map(base).collect();
    let counts = |&(own, sum): &(_, NodeId)| {
        let is_old = |term| {
            matches!(tree[defined(term)], Kind::Load { address, .. } if slot(address) == Some(own))
                && !followed.contains(&defined(term))
        };
        numbers.contains(&own)
            && matches!(tree[sum], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) if is_old(a) || is_old(b))
    };
    stores.into_iter().filter(counts).map(|(_, sum)| sum).collect()
}

/// For each local, whether it may hold the distance between two objects.
///
/// Compilers walk two arrays with one pointer and the distance between them. C must add such a distance as an integer,
/// or the sum would count as a pointer into the first array.
pub fn distances(
    vars: &mut Unifier,
    sums: &[SumConstraint],
    copies: &[(TypeVar, TypeVar)],
    locals: usize,
) -> Vec<bool> {
    let mut found = FxHashSet::default();
    for sum in sums {
        for &start in &sum.subtracted {
            let class = vars.find(start);
            if vars.category(start) == Category::Pointer && sum.added.iter().all(|&end| vars.find(end) != class) {
                found.insert(sum.var);
            }
        }
    }
    for _ in 0..if found.is_empty() { 0 } else { 4 } {
        let terms = sums.iter().flat_map(|sum| sum.added.iter().chain(&sum.subtracted).map(|&term| (sum.var, term)));
        for (to, from) in copies.iter().copied().chain(terms) {
            if found.contains(&from) && vars.category(to) != Category::Pointer {
                found.insert(to);
            }
        }
    }
    (0..locals).map(|local| found.contains(&TypeVar::new(local))).collect()
}
