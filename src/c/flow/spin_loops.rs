//! Spin loops and delay loops: those without side effects, which a C compiler is free to hoist loads from, or to
//! delete.

use rustc_hash::FxHashMap;

use super::graph::{Block, Exit};
use super::loops::Loops;
use crate::c::tree::{Kind, LocalId, NodeId, Tree};
use crate::ir::{BinaryOp, BlockId, UnaryOp};

/// Through how many assignments a test is traced to its loads.
const MAX_TRACE: u32 = 3;

/// How often each local is read.
pub fn count_reads(tree: &Tree, blocks: &[Block], order: &[BlockId]) -> Vec<u32> {
    let mut reads = vec![0; tree.locals.len()];
    for_each_node(tree, blocks, order, |node| {
        if let Kind::Local(local, _) = tree[node] {
            reads[local.index()] += 1;
        }
    });
    reads
}

fn for_each_node(tree: &Tree, blocks: &[Block], members: &[BlockId], mut visit: impl FnMut(NodeId)) {
    for block in members.iter().map(|block| &blocks[block.index()]) {
        block.stmts.iter().copied().chain(block.exit.node()).for_each(|root| tree.walk(root, &mut visit));
    }
}

/// Makes the loads volatile on which an innermost loop waits. Tells whether the loop does nothing but take time.
pub fn examine<'a>(
    tree: &mut Tree,
    blocks: &[Block],
    loops: &Loops,
    header: BlockId,
    reads: impl Fn(&Tree) -> &'a [u32],
) -> bool {
    let members = loops.members(header);
    let (mut has_effect, mut assigned) = (loops.has_inner_loop(header), Assignments::default());
    let mut own_reads = FxHashMap::<LocalId, u32>::default();
    let is_store = |&stmt: &NodeId| matches!(tree[stmt], Kind::Store(..) | Kind::Call(_));
    if has_effect || members.iter().any(|block| blocks[block.index()].stmts.iter().any(is_store)) {
        return false;
    }
    for_each_node(tree, blocks, members, |node| match tree[node] {
        _ if has_effect => {}
        Kind::Store(..) | Kind::Call(_) => has_effect = true,
        Kind::Assign(local, value) => assigned.entry(local).or_default().push(value),
        Kind::Local(local, _) => *own_reads.entry(local).or_default() += 1,
        _ => {}
    });
    if has_effect {
        return false;
    }
    let leaves = |exit: &&Exit| exit.successors().any(|target| !loops.contains(header, target));
    let mut tests: Vec<_> =
        members.iter().map(|block| &blocks[block.index()].exit).filter(leaves).flat_map(Exit::node).collect();
    let mut polled = Vec::new();
    while let Some(test) = tests.pop() {
        let mut loads = Vec::new();
        match tree[test] {
            Kind::Unary(UnaryOp::Not, part) => tests.push(part),
            Kind::Binary(BinaryOp::And | BinaryOp::Or, a, b) => tests.extend([a, b]),
            _ if is_invariant(tree, &assigned, test, MAX_TRACE, &mut loads) => polled.extend(loads),
            // A loop may count the time that it waits, but one that walks through memory is a search.
            _ if !loads.is_empty() => return false,
            _ => {}
        }
    }
    let is_polling = !polled.is_empty();
    polled.into_iter().for_each(|(load, address)| tree.replace(load, Kind::Load { address, volatile: true }));
    !is_polling && assigned.keys().all(|local| own_reads.get(local).copied().unwrap_or(0) == reads(tree)[local.index()])
}

type Assignments = FxHashMap<LocalId, Vec<NodeId>>;

/// Whether only another thread could make a value differ from one pass to the next. Collects its loads.
fn is_invariant(
    tree: &Tree,
    assigned: &Assignments,
    node: NodeId,
    fuel: u32,
    loads: &mut Vec<(NodeId, NodeId)>,
) -> bool {
    let mut invariant = true;
    tree.walk(node, &mut |part| match tree[part] {
        Kind::Load { address, .. } => loads.push((part, address)),
        Kind::Local(local, _) if invariant => {
            let values = assigned.get(&local).map_or(&[][..], Vec::as_slice);
            invariant = values.len() <= 2
                && values.iter().all(|&value| fuel > 0 && is_invariant(tree, assigned, value, fuel - 1, loads));
        }
        _ => {}
    });
    invariant
}
