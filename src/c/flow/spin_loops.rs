//! Spin loops and delay loops: a C compiler is free to hoist the load on which a loop waits, to sink a store that each
//! pass overwrites, and to delete a loop without side effects.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::accesses::{Access, keep_order};
use super::cycle::{Cycle, MAX_STORES, MAX_TRACE, conjuncts};
use super::graph::{Block, Exit};
use super::loops::Loops;
use crate::analysis::{Cfg, Dominators};
use crate::c::tree::{Awaited, Kind, LocalId, NodeId, Region, Tree, Wait};
use crate::ir::{BinaryOp, BlockId, UnaryOp};

/// The most branches on the quiet paths round a busy loop. With more they are the cases that a state machine never takes.
const MAX_SPIN_TESTS: usize = 3;

/// How often each local is read.
pub fn count_reads(tree: &Tree, blocks: &[Block], order: &[BlockId]) -> Vec<u32> {
    let mut reads = vec![0; tree.locals.len()];
    roots(blocks, order).for_each(|root| {
        tree.walk(root, &mut |node| {
            if let Kind::Local(local, _) = tree[node] {
                reads[local.index()] += 1;
            }
        })
    });
    reads
}

/// The expressions of some blocks.
fn roots<'a>(blocks: &'a [Block], members: &'a [BlockId]) -> impl Iterator<Item = NodeId> + 'a {
    members
        .iter()
        .map(|block| &blocks[block.index()])
        .flat_map(|block| block.stmts.iter().copied().chain(block.exit.node()))
}

/// The expressions that a block is sure to evaluate on its way to a target that `stays`.
fn sure_roots(tree: &Tree, block: &Block, stays: impl Fn(BlockId) -> bool) -> Vec<NodeId> {
    let Exit::Branch(test, then, otherwise) = block.exit else {
        return block.stmts.iter().copied().chain(block.exit.node()).collect();
    };
    let (mut sure, mut pending) =
        (block.stmts.clone(), vec![(test, (stays(then) != stays(otherwise)).then(|| stays(then)))]);
    while let Some((test, outcome)) = pending.pop() {
        match tree[test] {
            Kind::Unary(UnaryOp::Not, part) => pending.push((part, outcome.map(|holds| !holds))),
            Kind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) if outcome == Some(op == BinaryOp::And) => {
                pending.extend([(a, outcome), (b, outcome)]);
            }
            Kind::Binary(BinaryOp::And | BinaryOp::Or, first, _) => pending.push((first, None)),
            _ => sure.push(test),
        }
    }
    sure
}

/// Makes the accesses volatile that a loop repeats for someone else. Tells whether it does nothing but take time.
pub fn examine<'a>(
    tree: &mut Tree,
    blocks: &[Block],
    (cfg, loops, dominators): (&Cfg, &Loops, &Dominators),
    header: BlockId,
    reads: impl Fn(&Tree) -> &'a [u32],
) -> bool {
    let (members, top) = (loops.body(header), &blocks[header.index()].exit);
    // A header that goes straight back to itself waits, whatever the rest of the loop does.
    if members.len() > 1 && top.successors().any(|target| target == header) {
        let on_every_pass = |tree: &Tree| sure_roots(tree, &blocks[header.index()], |target| target == header);
        Cycle::new(tree, roots(blocks, &[header])).keep_polled_loads(
            tree,
            top.node().into_iter().collect(),
            on_every_pass,
        );
    }
    let leaves = |exit: &&Exit| exit.successors().any(|target| !loops.contains(header, target));
    let tests: Vec<_> =
        members.iter().map(|block| &blocks[block.index()].exit).filter(leaves).flat_map(Exit::node).collect();
    let on_every_pass = |tree: &Tree| {
        let goes_back = |block: &&BlockId| blocks[block.index()].exit.successors().any(|target| target == header);
        let latches: Vec<_> = members.iter().filter(goes_back).collect();
        let is_passed = |block: &BlockId| latches.iter().all(|&&latch| dominators.dominates(*block, latch));
        let sure = |block: BlockId| sure_roots(tree, &blocks[block.index()], |target| loops.contains(header, target));
        members.iter().copied().filter(is_passed).flat_map(sure).collect()
    };
    let cycle = Cycle::new(tree, roots(blocks, &members));
    cycle.keep_repeated_stores(tree);
    // A loop that never ends and calls nothing can only be there for someone else to watch.
    if tests.is_empty() && cycle.calls.is_empty() {
        cycle.loads.iter().chain(&cycle.stores).for_each(|&(node, _)| tree.make_volatile(node));
    }
    let is_read_only = cycle.stores.iter().all(|&(store, address)| Access::new(tree, store, address).is_in_frame());
    if is_read_only
        && cycle.calls.is_empty()
        && loops.has_inner_loop(header)
        && starts_anew(tree, blocks, &members, dominators)
    {
        keep_order(tree);
        cycle.loads.iter().for_each(|&(node, _)| tree.make_volatile(node));
    }
    if is_read_only
        && !cycle.calls.is_empty()
        && conjuncts(tree, tests.clone()).any(|test| cycle.asks_again(tree, test))
    {
        tree.waits.push(Wait { awaited: Awaited::Results, calls: cycle.calls.clone() });
    }
    // The paths round the loop that avoid its calls, or its stores as well, wait if nothing on them decides a test.
    for (is_present, avoids_stores) in [(!cycle.calls.is_empty(), false), (!cycle.stores.is_empty(), true)] {
        let is_avoided = |kind| matches!(kind, Kind::Call(_)) || avoids_stores && matches!(kind, Kind::Store { .. });
        let is_quiet = |block| {
            is_present
                && loops.contains(header, block)
                && roots(blocks, &[block]).all(|root| tree.count(root, is_avoided) == 0)
        };
        let quiet = cycles_through(cfg, header, is_quiet);
        let (spin, tests) =
            (Cycle::new(tree, roots(blocks, &quiet)), quiet.iter().flat_map(|block| blocks[block.index()].exit.node()));
        if tests.clone().count() <= MAX_SPIN_TESTS
            && tests.clone().all(|test| spin.inputs(tree, test, MAX_TRACE).is_invariant())
        {
            let tests = tests.collect();
            Cycle { is_one_path: true, ..spin }.keep_polled_loads(tree, tests, |_| Vec::new());
        }
    }
    let tests_memory = cycle.keep_polled_loads(tree, tests, on_every_pass);
    if tests_memory || !cycle.calls.is_empty() || !cycle.stores.is_empty() || loops.has_inner_loop(header) {
        return false;
    }
    let mut own_reads = FxHashMap::<LocalId, u32>::default();
    roots(blocks, &members).for_each(|root| {
        tree.walk(root, &mut |node| {
            if let Kind::Local(local, _) = tree[node] {
                *own_reads.entry(local).or_default() += 1;
            }
        })
    });
    cycle.assigned.keys().all(|local| own_reads.get(local).copied().unwrap_or(0) == reads(tree)[local.index()])
}

/// What a loop reads or writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variable {
    Local(LocalId),
    /// By its offset in the frame.
    Slot(i64),
    /// Any other memory.
    Memory,
}

/// Whether each pass of a loop sets its variables before it reads them, so that only someone else can make it end later.
fn starts_anew(tree: &Tree, blocks: &[Block], members: &[BlockId], dominators: &Dominators) -> bool {
    let (mut writes, mut reads) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
    let variable_at = |address| match tree[address] {
        Kind::Address(Region::Frame(_), at) => Variable::Slot(at.0),
        _ => Variable::Memory,
    };
    for &block in members {
        roots(blocks, &[block]).for_each(|root| {
            tree.walk(root, &mut |node| match tree[node] {
                Kind::Local(local, _) => reads.push((Variable::Local(local), block)),
                Kind::Load { address, .. } => reads.push((variable_at(address), block)),
                Kind::Assign(local, _) => writes.entry(Variable::Local(local)).or_default().push((block, reads.len())),
                Kind::Store { address, .. } => {
                    writes.entry(variable_at(address)).or_default().push((block, reads.len()))
                }
                _ => {}
            })
        });
    }
    let is_set = |(at, &(variable, block)): (usize, &_)| {
        let precedes = |&(own, from): &_| if own == block { from <= at } else { dominators.dominates(own, block) };
        writes.get(&variable).is_none_or(|writes| writes.iter().take(MAX_STORES).any(precedes))
    };
    !writes.contains_key(&Variable::Memory) && reads.iter().enumerate().all(is_set)
}

/// The blocks of the short cycles through a header on which every block passes a test.
fn cycles_through(cfg: &Cfg, header: BlockId, passes: impl Fn(BlockId) -> bool) -> Vec<BlockId> {
    let (mut reached, mut queue) = (SmallVec::<[BlockId; 16]>::new(), VecDeque::from([(header, 0)]));
    while let Some((block, tests)) = queue.pop_front() {
        let tests = tests + usize::from(cfg.successors(block).len() > 1);
        if tests <= MAX_SPIN_TESTS && !reached.spilled() && !reached.contains(&block) && passes(block) {
            reached.push(block);
            queue.extend(cfg.successors(block).iter().map(|&next| (next, tests)));
        }
    }
    let (mut pending, mut members) = (Vec::<BlockId>::new(), Vec::new());
    pending.extend(cfg.predecessors(header));
    while let Some(block) = pending.pop() {
        if let Some(at) = reached.iter().position(|&other| other == block) {
            members.push(reached.swap_remove(at));
            pending.extend(cfg.predecessors(block));
        }
    }
    members
}
