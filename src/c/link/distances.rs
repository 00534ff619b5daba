//! Relative pointers: distances that code loads and adds to where they lie. A linked file has no relocation for them,
//! and only those within one region stay true when it is rebuilt.

use rustc_hash::FxHashMap;

use crate::Unit;
use crate::c::data::Regions;
use crate::c::tree::{Kind, NodeId, Region as Storage, Term, Tree};
use crate::ir::{BinaryOp, UnaryOp, Width};

/// The table of a sum such as `table + table[index]`.
fn table_of(tree: &Tree, a: NodeId, b: NodeId) -> Option<u64> {
    let symbol = |node| if let Kind::Address(Storage::Symbol(it), _) = tree[node] { Some(it) } else { None };
    let table = |base, entry| {
        let (own, Kind::Unary(UnaryOp::Sext, entry)) = (symbol(base)?, tree[entry]) else { return None };
        let Kind::Load { address, .. } = tree[entry] else { return None };
        let is_own = tree.sum(address).terms.iter().any(|term| symbol(term.node) == Some(own));
        (is_own && tree.width(entry) == Width::W32).then(|| tree.symbols[own as usize].address)
    };
    table(a, b).or_else(|| table(b, a))
}

/// The tables whose entries a function adds to their own address.
pub fn relative_tables(tree: &Tree) -> impl Iterator<Item = u64> {
    tree.nodes().filter_map(|node| match tree[node] {
        Kind::Binary(BinaryOp::Add, a, b) => table_of(tree, a, b),
        _ => None,
    })
}

/// Whether a relative table leads out of its region, to what lies at another distance in the rebuilt file. The
/// labels of a switch do not count: their address may be left in a register, but nothing goes there by it.
pub fn leaves_region(unit: &Unit, regions: &Regions, table: u64, tree: &Tree) -> bool {
    let (binary, size) = (unit.binary(), unit.next_reference(table).map_or(u64::MAX, |next| next - table));
    let entries = binary.bytes_at(table).as_chunks().0.iter().take((size / 4) as usize);
    let targets = entries.map(|&entry| table.wrapping_add_signed(i32::from_le_bytes(entry).into()));
    let start = |address| regions.holding(address).map(|region| region.range.start);
    let mut targets = targets.take_while(|&target| binary.section_at(target).is_some());
    let is_label = |target| unit.code_around(target).is_some() && unit.function_at(target).is_none();
    !(tree.has_switch && targets.clone().any(is_label)) && targets.any(|target| start(target) != start(table))
}

/// Whether a function adds a distance to a pointer that it was loaded through, as in `p + *p`, other than as
/// [`relative_tables`] finds it.
pub fn follows_distance(tree: &Tree) -> bool {
    let mut loaded = FxHashMap::default();
    let source = |loaded: &FxHashMap<_, _>, node| {
        let entry = if let Kind::Unary(UnaryOp::Sext, entry) = tree[node] { entry } else { node };
        match tree[entry] {
            _ if tree.width(entry) < Width::W32 => None,
            Kind::Load { address, .. } => Some(address),
            Kind::Local(local, _) | Kind::Assign(local, _) => loaded.get(&local).copied(),
            _ => None,
        }
    };
    for node in tree.nodes() {
        if let Kind::Assign(local, value) = tree[node] {
            loaded.extend(source(&loaded, value).map(|address| (local, address)));
        }
    }
    let has_distance = |terms: &[Term]| {
        let summands = || terms.iter().filter(|term| term.scale == 1).map(|term| term.node);
        let is_own = |distance| {
            let is_summand = |base: &Term| summands().any(|it| it != distance && tree.is_same(it, base.node));
            let bases = source(&loaded, distance).map(|address| tree.sum(address).terms);
            bases.is_some_and(|bases| bases.iter().filter(|base| base.scale == 1).any(is_summand))
        };
        summands().any(is_own)
    };
    tree.nodes().any(|node| match tree[node] {
        Kind::Binary(BinaryOp::Add, a, b) if tree.width(node) == Width::W64 => {
            table_of(tree, a, b).is_none() && has_distance(&tree.sum(node).terms)
        }
        _ => false,
    })
}
