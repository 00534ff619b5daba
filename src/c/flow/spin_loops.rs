//! Spin loops and delay loops: a C compiler is free to hoist the load on which a loop waits, to sink a store that each
//! pass overwrites, and to delete a loop without side effects.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::accesses::Access;
use super::graph::{Block, Exit};
use super::loops::Loops;
use crate::analysis::{Cfg, Dominators};
use crate::c::tree::{Kind, LocalId, NodeId, Region, Tree, Wait};
use crate::ir::{BinaryOp, BlockId, UnaryOp, Width};

/// Through how many assignments a test is traced to its loads.
const MAX_TRACE: u32 = 3;
/// The most branches on the quiet paths round a busy loop. With more they are the cases that a state machine never takes.
const MAX_SPIN_TESTS: usize = 3;
/// The most stores in a loop that are each held against its loads.
const MAX_STORES: usize = 64;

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

/// Makes every access outside the frame volatile. A function that waits for another thread hands data to it or takes data
/// from it, and the machine code does not show which.
fn keep_order(tree: &mut Tree) {
    for node in (0..tree.len()).map(NodeId::new) {
        if let Kind::Load { address, volatile: false } | Kind::Store { address, volatile: false, .. } = tree[node]
            && !Access::new(tree, node, address).is_in_frame()
        {
            tree.make_volatile(node);
        }
    }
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
    // So do the paths round the loop that avoid its calls, or its stores as well, if nothing on them decides a test.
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
            && tests.clone().all(|test| spin.is_invariant(tree, test, MAX_TRACE, &mut Vec::new()))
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

/// What the blocks of a cycle do. An access is its node and its address.
#[derive(Default)]
struct Cycle {
    assigned: FxHashMap<LocalId, SmallVec<[NodeId; 2]>>,
    loads: Vec<(NodeId, NodeId)>,
    stores: Vec<(NodeId, NodeId)>,
    calls: Vec<u32>,
    /// Whether it is only the idle way round a loop that has other work, as an interpreter's has.
    is_one_path: bool,
}

impl Cycle {
    fn new(tree: &Tree, roots: impl IntoIterator<Item = NodeId>) -> Cycle {
        let mut cycle = Cycle::default();
        let mut note = |node| match tree[node] {
            Kind::Assign(local, value) => cycle.assigned.entry(local).or_default().push(value),
            Kind::Load { address, .. } => cycle.loads.push((node, address)),
            Kind::Store { address, .. } => cycle.stores.push((node, address)),
            Kind::Call(call) => {
                cycle.calls.push(call);
                for &(_, local) in &tree.calls[call as usize].outputs {
                    cycle.assigned.entry(local).or_default().push(node);
                }
            }
            _ => {}
        };
        roots.into_iter().for_each(|root| tree.walk(root, &mut note));
        cycle
    }

    /// Makes the loads volatile of each test that the cycle itself never changes. Tells whether any test loads.
    fn keep_polled_loads(
        &self,
        tree: &mut Tree,
        mut tests: Vec<NodeId>,
        on_every_pass: impl FnOnce(&Tree) -> Vec<NodeId>,
    ) -> bool {
        let (mut has_load, mut polled) = (false, Vec::new());
        while let Some(test) = tests.pop() {
            let mut loads = Vec::new();
            match tree[test] {
                Kind::Unary(UnaryOp::Not, part) => tests.push(part),
                Kind::Binary(BinaryOp::And | BinaryOp::Or, a, b) if tree.width(test) == Width::W1 => {
                    tests.extend([a, b])
                }
                _ if self.is_invariant(tree, test, MAX_TRACE, &mut loads)
                    && !loads
                        .iter()
                        .any(|&(load, address)| self.may_write(tree, &Access::new(tree, load, address))) =>
                {
                    polled.push(loads.clone());
                }
                _ => {}
            }
            has_load |= !loads.is_empty();
        }
        polled.retain(|loads| !loads.is_empty());
        if !polled.is_empty() && !self.is_search(tree, &Cycle::new(tree, on_every_pass(tree))) {
            for loads in polled {
                if self.calls.is_empty() && !self.is_one_path {
                    keep_order(tree);
                }
                // A compiler may see all that writes a global. What a callee writes through pointers is known later.
                let is_global =
                    |&(load, address): &_| matches!(Access::new(tree, load, address).region, Some(Region::Symbol(_)));
                if self.calls.is_empty() || loads.iter().all(is_global) {
                    loads.into_iter().for_each(|(load, _)| tree.make_volatile(load));
                } else {
                    tree.waits.push(Wait { loads, calls: self.calls.clone() });
                }
            }
        }
        has_load
    }

    /// Whether what every pass does loads through an induction variable. Such a cycle ends without waiting.
    fn is_search(&self, tree: &Tree, always: &Cycle) -> bool {
        let is_induction = |node: NodeId| {
            let (Kind::Local(local, _) | Kind::Assign(local, _)) = tree[node] else { return false };
            let Some(&[value]) = always.assigned.get(&local).map(|values| &values[..]) else { return false };
            let next = tree.sum(value);
            self.assigned[&local].len() == 1
                && next.offset != 0
                && matches!(next.terms[..], [term] if term.scale == 1 && matches!(tree[term.node], Kind::Local(old, _) if old == local))
        };
        always.loads.iter().any(|&(_, address)| tree.sum(address).terms.iter().any(|term| is_induction(term.node)))
    }

    /// Whether a compiler has to expect that a store of the cycle writes what a load reads.
    fn may_write(&self, tree: &Tree, load: &Access) -> bool {
        self.stores.iter().any(|&(store, address)| Access::new(tree, store, address).may_alias(tree, load))
    }

    /// Makes the stores volatile that go to one address on every pass, and that nothing in the cycle can read.
    fn keep_repeated_stores(&self, tree: &mut Tree) {
        for &(node, address) in self.stores.iter().filter(|_| self.calls.is_empty() && self.stores.len() <= MAX_STORES)
        {
            let mut address_loads = Vec::new();
            if self.is_invariant(tree, address, 0, &mut address_loads) && address_loads.is_empty() {
                let store = Access::new(tree, node, address);
                let reads =
                    |&(load, address): &(NodeId, NodeId)| Access::new(tree, load, address).may_alias(tree, &store);
                if !store.is_in_frame() && !self.loads.iter().any(reads) {
                    tree.make_volatile(node);
                }
            }
        }
    }

    /// Whether only a change of memory could make a value differ from one pass to the next. Collects its loads.
    fn is_invariant(&self, tree: &Tree, node: NodeId, fuel: u32, loads: &mut Vec<(NodeId, NodeId)>) -> bool {
        let mut invariant = true;
        tree.walk(node, &mut |part| match tree[part] {
            Kind::Load { address, .. } => loads.push((part, address)),
            Kind::Call(_) => invariant = false,
            Kind::Local(local, _) if invariant => {
                let values = self.assigned.get(&local).map_or(&[][..], |values| values);
                invariant = values.len() <= 2
                    && values.iter().all(|&value| fuel > 0 && self.is_invariant(tree, value, fuel - 1, loads));
            }
            _ => {}
        });
        invariant
    }
}
