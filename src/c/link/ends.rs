//! Past-the-end pointers. In a linked file the end of an array is also the start of whatever follows: a string, a copied
//! variable or another section. In C those lie elsewhere, so an end has to lie in the region of its array.

use rustc_hash::FxHashSet;

use crate::Unit;
use crate::c::draft::Draft;
use crate::c::tree::{Kind, NodeId, Region, Tree, for_each_root};
use crate::ir::{BinaryOp, SymbolKind};

/// A copied variable of at most this size is taken to be no array.
pub const MAX_SCALAR: u64 = 8;

/// The symbols of a function, by their numbers, that may be ends.
#[derive(Default)]
pub struct Ends {
    pub all: FxHashSet<usize>,
    /// The strings that cannot be literals, since they end an array, or an end lies in them.
    pub variables: FxHashSet<usize>,
    /// Those that have the address of a copied variable, and stand for the file's own data.
    pub own: FxHashSet<usize>,
    /// The addresses of copied variables that a use may mean either way.
    pub doubts: Vec<u64>,
}

pub fn is_step(tree: &Tree, node: NodeId) -> bool {
    matches!(tree[node], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
}

pub fn symbol_of(tree: &Tree, node: NodeId) -> Option<usize> {
    if let Kind::Address(Region::Symbol(symbol), _) = tree[node] { Some(symbol as usize) } else { None }
}

pub fn for_each_node(Draft { tree, body, .. }: &Draft, mut visit: impl FnMut(NodeId)) {
    for_each_root(body, &mut |root| tree.walk(root, &mut visit));
}

/// The addresses that bound a walk: they are ordered, have something subtracted, or are compared with what is stepped.
pub fn bounds(draft: &Draft) -> FxHashSet<NodeId> {
    use BinaryOp::*;
    let (tree, mut stepped, mut tests) = (&draft.tree, FxHashSet::default(), Vec::new());
    for_each_node(draft, |node| match tree[node] {
        Kind::Assign(local, value) if is_step(tree, value) => _ = stepped.insert(local),
        Kind::Binary(op @ (Eq | Ne | LtU | LeU | LtS | LeS | Sub), a, b) => {
            tests.extend(symbol_of(tree, a).map(|_| (op, a, b)));
            tests.extend(symbol_of(tree, b).filter(|_| op != Sub).map(|_| (op, b, a)));
        }
        _ => {}
    });
    let moves = |node| match tree[node] {
        Kind::Local(local, _) | Kind::Assign(local, _) => stepped.contains(&local),
        _ => is_step(tree, node),
    };
    tests.into_iter().filter(|&(op, _, other)| !matches!(op, Eq | Ne) || moves(other)).map(|test| test.1).collect()
}

/// The addresses that a call is given right after the constant that reaches up to them, as the end of a range is.
pub fn passed_ends<'a>(tree: &'a Tree, unit: &'a Unit) -> impl Iterator<Item = NodeId> + 'a {
    tree.calls.iter().flat_map(|call| call.args.windows(2)).filter_map(|pair| {
        let (start, end) = (&tree.symbols[symbol_of(tree, pair[0].0)?], symbol_of(tree, pair[1].0)?);
        let is_array = !matches!(start.kind, SymbolKind::String(_));
        (is_array && unit.next_reference(start.address) == Some(tree.symbols[end].address)).then_some(pair[1].0)
    })
}

/// Whether a variable of the file's own may end at an address.
pub fn ends_variable(unit: &Unit, address: u64) -> bool {
    let (binary, all) = (unit.binary(), unit.references());
    let Some(section) = binary.section_at(address.wrapping_sub(1)).filter(|it| it.holds_variables()) else {
        return false;
    };
    let start = all[..all.partition_point(|&it| it < address)].last().map_or(0, |&it| it).max(section.address);
    let symbol = binary.symbol_containing(start).filter(|it| it.size > 0);
    !binary.is_copied(start) && symbol.is_none_or(|it| it.address.saturating_add(it.size) >= address)
}

/// The numbers of a function's symbols of data, by address.
pub fn in_order(tree: &Tree) -> Vec<usize> {
    let mut order: Vec<_> =
        (0..tree.symbols.len()).filter(|&at| tree.symbols[at].kind != SymbolKind::Function).collect();
    order.sort_by_key(|&at| tree.symbols[at].address);
    order
}

impl Ends {
    pub fn new(draft: &mut Draft, unit: &Unit) -> Ends {
        let mut ends = Ends::default();
        ends.separate_roles(draft, unit);
        let (tree, order) = (&draft.tree, in_order(&draft.tree));
        if order.len() < 2 {
            return ends;
        }
        let all = bounds(draft).into_iter().chain(passed_ends(tree, unit));
        let all: FxHashSet<_> = all.filter_map(|node| symbol_of(tree, node)).collect();
        let (mut variables, mut texts) = (FxHashSet::default(), Vec::new());
        let section = |address| unit.binary().section_at(address).map(|section| section.address);
        // A count down ends before its array, so that may come later.
        let arrays = order.iter().map(|&at| &tree.symbols[at]).filter(|it| !matches!(it.kind, SymbolKind::String(_)));
        let with_arrays: FxHashSet<_> = arrays.filter(|_| !all.is_empty()).map(|it| section(it.address)).collect();
        for at in order {
            let (address, is_end) = (tree.symbols[at].address, all.contains(&at));
            // Each string that reaches this far, with the address of its terminator.
            texts.retain(|&(_, terminator)| address <= terminator + 1);
            for &(text, _) in texts.iter().filter(|&&(_, terminator)| is_end || address == terminator) {
                variables.extend([text, at]);
            }
            if let SymbolKind::String(text) = &tree.symbols[at].kind {
                variables.extend((is_end && with_arrays.contains(&section(address))).then_some(at));
                texts.push((at, address + text.len() as u64));
            }
        }
        Ends { all, variables, ..ends }
    }
}
