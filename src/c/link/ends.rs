//! Past-the-end pointers. In a linked file the end of an array is also the start of whatever follows: a string, a copied
//! variable or another section. In C those lie elsewhere, so an end has to lie in the region of its array.

use rustc_hash::FxHashSet;

use crate::Unit;
use crate::c::draft::Draft;
use crate::c::tree::{Kind, NodeId, Region, Tree, for_each_root};
use crate::ir::{BinaryOp, SymbolKind};

/// The symbols of a function, by their numbers, that may be ends.
#[derive(Default)]
pub struct Ends {
    pub all: FxHashSet<usize>,
    /// The strings that cannot be literals, since they end an array, or an end lies in them.
    pub variables: FxHashSet<usize>,
}

fn is_step(tree: &Tree, node: NodeId) -> bool {
    matches!(tree[node], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
}

fn symbol_of(tree: &Tree, node: NodeId) -> Option<usize> {
    if let Kind::Address(Region::Symbol(symbol), _) = tree[node] { Some(symbol as usize) } else { None }
}

/// The symbols that bound a walk: they are ordered, have something subtracted, or are compared with what is stepped.
fn bounds(Draft { tree, body, .. }: &Draft) -> FxHashSet<usize> {
    use BinaryOp::*;
    let (mut stepped, mut tests) = (FxHashSet::default(), Vec::new());
    let mut visit = |node| match tree[node] {
        Kind::Assign(local, value) if is_step(tree, value) => _ = stepped.insert(local),
        Kind::Binary(op @ (Eq | Ne | LtU | LeU | LtS | LeS | Sub), a, b) => {
            tests.extend(symbol_of(tree, a).map(|symbol| (op, symbol, b)));
            tests.extend(symbol_of(tree, b).filter(|_| op != Sub).map(|symbol| (op, symbol, a)));
        }
        _ => {}
    };
    for_each_root(body, &mut |root| tree.walk(root, &mut visit));
    let moves = |node| match tree[node] {
        Kind::Local(local, _) | Kind::Assign(local, _) => stepped.contains(&local),
        _ => is_step(tree, node),
    };
    tests.into_iter().filter(|&(op, _, other)| !matches!(op, Eq | Ne) || moves(other)).map(|test| test.1).collect()
}

/// The symbols that a call is given right after the constant that reaches up to them, as the end of a range is.
fn passed_ends<'a>(tree: &'a Tree, unit: &'a Unit) -> impl Iterator<Item = usize> + 'a {
    tree.calls.iter().flat_map(|call| call.args.windows(2)).filter_map(|pair| {
        let (start, end) = (&tree.symbols[symbol_of(tree, pair[0].0)?], symbol_of(tree, pair[1].0)?);
        let is_array = !matches!(start.kind, SymbolKind::String(_));
        (is_array && unit.next_reference(start.address) == Some(tree.symbols[end].address)).then_some(end)
    })
}

/// The numbers of a function's symbols of data, by address.
pub fn in_order(tree: &Tree) -> Vec<usize> {
    let mut order: Vec<_> =
        (0..tree.symbols.len()).filter(|&at| tree.symbols[at].kind != SymbolKind::Function).collect();
    order.sort_by_key(|&at| tree.symbols[at].address);
    order
}

impl Ends {
    pub fn new(draft: &Draft, unit: &Unit) -> Ends {
        let (tree, order) = (&draft.tree, in_order(&draft.tree));
        if order.len() < 2 {
            return Ends::default();
        }
        let all: FxHashSet<_> = bounds(draft).into_iter().chain(passed_ends(tree, unit)).collect();
        let (mut variables, mut texts, mut array) = (FxHashSet::default(), Vec::new(), None);
        let section = |address| unit.binary().section_at(address).map(|section| section.address);
        for at in order {
            let (address, is_end) = (tree.symbols[at].address, all.contains(&at));
            // Each string that reaches this far, with the address of its terminator.
            texts.retain(|&(_, terminator)| address <= terminator + 1);
            for &(text, _) in texts.iter().filter(|&&(_, terminator)| is_end || address == terminator) {
                variables.extend([text, at]);
            }
            match &tree.symbols[at].kind {
                SymbolKind::String(text) => {
                    variables.extend((is_end && array == section(address)).then_some(at));
                    texts.push((at, address + text.len() as u64));
                }
                _ => array = section(address),
            }
        }
        Ends { all, variables }
    }
}
