//! Alias analysis between two loads or stores, as far as a C compiler is sure to get with it.

use crate::c::tree::{Kind, NodeId, Region, Sum, Tree};

/// The bytes that a load or a store touches.
pub struct Access {
    pub node: NodeId,
    address: Sum,
    size: i64,
    /// The variable that it lies in, if the address names one.
    pub region: Option<Region>,
}

impl Access {
    pub fn new(tree: &Tree, node: NodeId, address: NodeId) -> Access {
        let address = tree.sum(address);
        let region = address.terms.iter().find_map(|term| region_of(tree, term.node));
        Access { node, address, size: tree.width(node).bytes().into(), region }
    }

    pub fn is_in_frame(&self) -> bool {
        matches!(self.region, Some(Region::Frame(_)))
    }

    /// How far `other` starts after this one, if that is a constant.
    fn distance(&self, tree: &Tree, other: &Access) -> Option<i64> {
        let (a, b) = (&self.address.terms, &other.address.terms);
        let is_same = |a, b| tree.is_same(a, b) || region_of(tree, a).is_some_and(|a| Some(a) == region_of(tree, b));
        let is_parallel =
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.scale == b.scale && is_same(a.node, b.node));
        is_parallel.then(|| other.address.offset.wrapping_sub(self.address.offset))
    }

    pub fn must_alias(&self, tree: &Tree, other: &Access) -> bool {
        self.size == other.size && self.distance(tree, other) == Some(0)
    }

    pub fn may_alias(&self, tree: &Tree, other: &Access) -> bool {
        match (self.distance(tree, other), self.region, other.region) {
            (Some(distance), ..) => -other.size < distance && distance < self.size,
            (_, Some(a), Some(b)) => a == b,
            // A compiler may know that no pointer leads to a variable.
            (_, a, b) => a.is_none() && b.is_none(),
        }
    }
}

fn region_of(tree: &Tree, node: NodeId) -> Option<Region> {
    if let Kind::Address(region, _) = tree[node] { Some(region) } else { None }
}

/// Makes every access outside the frame volatile. A function that waits for another thread hands data to it or takes data
/// from it, and the machine code does not show which.
pub fn keep_order(tree: &mut Tree) {
    shared_accesses(tree).collect::<Vec<_>>().into_iter().for_each(|node| tree.make_volatile(node));
}

/// Whether a store may lie outside the frame.
pub fn writes_shared(tree: &Tree) -> bool {
    tree.nodes().any(
        |node| matches!(tree[node], Kind::Store { address, .. } if !Access::new(tree, node, address).is_in_frame()),
    )
}

/// The loads and stores that may lie outside the frame.
fn shared_accesses(tree: &Tree) -> impl Iterator<Item = NodeId> {
    tree.nodes().filter(|&node| {
        matches!(tree[node], Kind::Load { address, .. } | Kind::Store { address, .. } if !Access::new(tree, node, address).is_in_frame())
    })
}
