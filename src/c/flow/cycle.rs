//! Loop-invariance analysis: which tests and stores of a cycle are the same on every pass, unless memory changes.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::accesses::{Access, keep_order};
use crate::c::tree::{Awaited, Kind, LocalId, NodeId, Region, Tree, Wait};
use crate::ir::{BinaryOp, UnaryOp, Width};

/// Through how many assignments a test is traced to its loads.
pub const MAX_TRACE: u32 = 4;
/// The most stores in a loop that are each held against its loads.
pub const MAX_STORES: usize = 64;

/// What the blocks of a cycle do. An access is its node and its address.
#[derive(Default)]
pub struct Cycle {
    pub assigned: FxHashMap<LocalId, SmallVec<[NodeId; 2]>>,
    pub loads: Vec<(NodeId, NodeId)>,
    pub stores: Vec<(NodeId, NodeId)>,
    pub calls: Vec<u32>,
    /// Whether it is only the idle way round a loop that has other work, as an interpreter's has.
    pub is_one_path: bool,
}

/// What a value depends on, going back through the assignments of a cycle.
#[derive(Default)]
pub struct Inputs {
    loads: Vec<(NodeId, NodeId)>,
    has_call: bool,
    /// Whether it depends on what an earlier pass has set, or may.
    is_carried: bool,
}

impl Inputs {
    /// Whether only a change of memory could make the value differ from one pass to the next.
    pub fn is_invariant(&self) -> bool {
        !self.has_call && !self.is_carried
    }
}

impl Cycle {
    pub fn new(tree: &Tree, roots: impl IntoIterator<Item = NodeId>) -> Cycle {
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
    pub fn keep_polled_loads(
        &self,
        tree: &mut Tree,
        tests: Vec<NodeId>,
        on_every_pass: impl FnOnce(&Tree) -> Vec<NodeId>,
    ) -> bool {
        let (mut has_load, mut polled) = (false, Vec::new());
        for test in conjuncts(tree, tests) {
            let inputs = self.inputs(tree, test, MAX_TRACE);
            has_load |= !inputs.loads.is_empty();
            let is_written = |&(load, address): &_| self.may_write(tree, &Access::new(tree, load, address));
            if inputs.is_invariant() && !inputs.loads.iter().any(is_written) {
                polled.push(inputs.loads);
            }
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
                    tree.waits.push(Wait { awaited: Awaited::Loads(loads), calls: self.calls.clone() });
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
    pub fn keep_repeated_stores(&self, tree: &mut Tree) {
        for &(node, address) in self.stores.iter().filter(|_| self.calls.is_empty() && self.stores.len() <= MAX_STORES)
        {
            let inputs = self.inputs(tree, address, 0);
            if inputs.is_invariant() && inputs.loads.is_empty() {
                let store = Access::new(tree, node, address);
                let reads =
                    |&(load, address): &(NodeId, NodeId)| Access::new(tree, load, address).may_alias(tree, &store);
                if !store.is_in_frame() && !self.loads.iter().any(reads) {
                    tree.make_volatile(node);
                }
            }
        }
    }

    /// Whether a test is of calls that have the same arguments on every pass.
    pub fn asks_again(&self, tree: &Tree, test: NodeId) -> bool {
        let inputs = self.inputs(tree, test, MAX_TRACE);
        inputs.has_call && !inputs.is_carried
    }

    pub fn inputs(&self, tree: &Tree, node: NodeId, fuel: u32) -> Inputs {
        let mut inputs = Inputs::default();
        self.trace(tree, node, fuel, &mut inputs);
        inputs
    }

    fn trace(&self, tree: &Tree, node: NodeId, fuel: u32, inputs: &mut Inputs) {
        tree.walk(node, &mut |part| {
            let values = match tree[part] {
                Kind::Load { address, .. } => self.stored_in_frame(tree, part, address),
                Kind::Local(local, _) => self.assigned.get(&local).cloned().unwrap_or_default(),
                kind => return inputs.has_call |= matches!(kind, Kind::Call(_)),
            };
            if let (Kind::Load { address, .. }, true) = (tree[part], values.is_empty()) {
                inputs.loads.push((part, address));
            }
            inputs.is_carried |= values.len() > if fuel == 0 { 0 } else { 2 };
            for value in values {
                if !inputs.is_carried {
                    self.trace(tree, value, fuel - 1, inputs);
                }
            }
        });
    }

    /// What the cycle stores in the slot that a load reads. Unoptimized code keeps its temporaries there.
    fn stored_in_frame(&self, tree: &Tree, load: NodeId, address: NodeId) -> SmallVec<[NodeId; 2]> {
        let is_slot = matches!(tree[address], Kind::Address(Region::Frame(_), _)) && self.stores.len() <= MAX_STORES;
        let stored = |&(store, own): &(NodeId, NodeId)| match tree[store] {
            Kind::Store { value, .. } if tree.is_same(own, address) && tree.width(store) == tree.width(load) => {
                Some(value)
            }
            _ => None,
        };
        if is_slot { self.stores.iter().filter_map(stored).collect() } else { SmallVec::new() }
    }
}

/// The parts of some tests that are not made of others.
pub fn conjuncts(tree: &Tree, mut tests: Vec<NodeId>) -> impl Iterator<Item = NodeId> {
    std::iter::from_fn(move || {
        loop {
            let test = tests.pop()?;
            match tree[test] {
                Kind::Unary(UnaryOp::Not, part) => tests.push(part),
                Kind::Binary(BinaryOp::And | BinaryOp::Or, a, b) if tree.width(test) == Width::W1 => {
                    tests.extend([a, b])
                }
                _ => return Some(test),
            }
        }
    })
}
