//! Past-the-end pointers. In a linked file the end of an array is also the start of whatever follows: a string, a copied
//! variable or another section. In C those lie elsewhere, so an end has to lie in the region of its array.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::c::draft::Draft;
use crate::c::tree::{Call, Kind, NodeId, Offset, Region, Tree, for_each_root};
use crate::c::typing;
use crate::ir::{BinaryOp, SymbolKind, UnaryOp, Width};
use crate::{Unit, binary};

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

/// What one use shows of an address that may both end something and start something else.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    /// It loads or stores what starts there.
    Access,
    /// It has no meaning for the copied variable there.
    Own,
    /// It is an end, if the function has an array for it.
    Bound,
    Other,
}

fn is_step(tree: &Tree, node: NodeId) -> bool {
    matches!(tree[node], Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
}

pub fn symbol_of(tree: &Tree, node: NodeId) -> Option<usize> {
    if let Kind::Address(Region::Symbol(symbol), _) = tree[node] { Some(symbol as usize) } else { None }
}

fn for_each_node(Draft { tree, body, .. }: &Draft, mut visit: impl FnMut(NodeId)) {
    for_each_root(body, &mut |root| tree.walk(root, &mut visit));
}

/// The addresses that bound a walk: they are ordered, have something subtracted, or are compared with what is stepped.
fn bounds(draft: &Draft) -> FxHashSet<NodeId> {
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
fn passed_ends<'a>(tree: &'a Tree, unit: &'a Unit) -> impl Iterator<Item = NodeId> + 'a {
    tree.calls.iter().flat_map(|call| call.args.windows(2)).filter_map(|pair| {
        let (start, end) = (&tree.symbols[symbol_of(tree, pair[0].0)?], symbol_of(tree, pair[1].0)?);
        let is_array = !matches!(start.kind, SymbolKind::String(_));
        (is_array && unit.next_reference(start.address) == Some(tree.symbols[end].address)).then_some(pair[1].0)
    })
}

/// The addresses from which a function counts down: a local that steps back starts there, or an index starts below zero.
fn counted_back(draft: &Draft) -> FxHashSet<NodeId> {
    let (tree, mut found) = (&draft.tree, FxHashSet::default());
    let (mut starts, mut constants, mut falling) = (Vec::new(), FxHashMap::default(), FxHashSet::default());
    let local_of = |node| {
        let node = if let Kind::Unary(UnaryOp::Zext | UnaryOp::Sext, inner) = tree[node] { inner } else { node };
        if let Kind::Local(local, _) = tree[node] { Some(local) } else { None }
    };
    for_each_node(draft, |node| match tree[node] {
        Kind::Assign(local, value) if let Some(pattern) = tree.as_const(value) => {
            constants.insert(local, tree.width(value).signed(pattern) as i64);
        }
        Kind::Assign(local, value) if symbol_of(tree, value).is_some() => starts.push((local, value)),
        Kind::Assign(local, value) if tree.width(value) == Width::W64 && is_step(tree, value) => {
            let sum = tree.sum(value);
            let falls = sum.offset < 0 && matches!(sum.terms[..], [term] if local_of(term.node) == Some(local));
            falling.extend(falls.then_some(local));
        }
        // The whole of a sum comes after its parts, and so has the last word.
        Kind::Binary(BinaryOp::Add | BinaryOp::Sub, ..) if tree.width(node) == Width::W64 => {
            let sum = tree.sum(node);
            let Some(base) = sum.terms.iter().find(|term| symbol_of(tree, term.node).is_some()) else { return };
            let first = sum.terms.iter().filter(|term| term.node != base.node).try_fold(sum.offset, |first, term| {
                Some(first.wrapping_add(term.scale.wrapping_mul(*constants.get(&local_of(term.node)?)?)))
            });
            if first.is_some_and(|first| first < 0) {
                found.insert(base.node);
            } else {
                found.remove(&base.node);
            }
        }
        _ => {}
    });
    found.extend(starts.into_iter().filter(|start| falling.contains(&start.0)).map(|start| start.1));
    found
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

    /// Gives each role a symbol of its own where the C parts what is adjacent in the file: at a copied variable, and
    /// between two sections. A symbol has one place, and an access must not follow an end to the other side.
    fn separate_roles(&mut self, draft: &mut Draft, unit: &Unit) {
        let (binary, tree) = (unit.binary(), &draft.tree);
        let copy_at = |address| binary.dynamic()?.copy_containing(address);
        let is_seam = |address| {
            copy_at(address).is_some()
                || binary.section_at(address).is_some_and(|it| it.address == address) && ends_variable(unit, address)
        };
        let seams = (0..tree.symbols.len()).filter(|&at| tree.symbols[at].kind == SymbolKind::Data);
        let seams: Vec<_> = seams.filter(|&at| is_seam(tree.symbols[at].address)).collect();
        if seams.is_empty() {
            return;
        }
        // Each with whether it is the address of a load or a store.
        let mut uses = Vec::new();
        for_each_node(draft, |user| {
            tree.for_each_operand(user, |node| {
                if let Kind::Address(Region::Symbol(symbol), Offset(offset)) = tree[node]
                    && seams.contains(&(symbol as usize))
                {
                    let is_access =
                        matches!(tree[user], Kind::Load { address, .. } | Kind::Store { address, .. } if address == node);
                    uses.push((node, symbol as usize, offset, is_access));
                }
            })
        });
        if uses.iter().all(|&(_, _, offset, is_access)| is_access && offset >= 0) {
            return;
        }
        let (bounds, back) = (bounds(draft), counted_back(draft));
        let passed: FxHashSet<_> = passed_ends(tree, unit).collect();
        // No library of C++ takes an end first, and `std::cout` is mostly passed so.
        let is_import = |call: &&Call| {
            let callee = tree.called_symbol(call).map(|it| unit.past_stub(tree.symbols[it].address));
            callee.and_then(|it| binary.symbol_at(it)).is_some_and(|it| it.imported && it.name.starts_with("_Z"))
        };
        let firsts = tree.calls.iter().filter(is_import).filter_map(|call| Some(call.args.first()?.0));
        let firsts: FxHashSet<_> = firsts.collect();
        let role_of = |(node, symbol, offset, is_access): (NodeId, usize, i64, bool)| {
            let start = tree.symbols[symbol].address;
            let copy = copy_at(start);
            let may_be_end = copy.filter(|it| it.address == start && offset <= 0 && ends_variable(unit, start));
            let role = match (copy, may_be_end) {
                _ if is_access && offset >= 0 => Role::Access,
                (None, _) => Role::Other,
                (_, Some(_)) if is_access || back.contains(&node) => Role::Own,
                (_, Some(copy)) if copy.size <= MAX_SCALAR && bounds.contains(&node) => Role::Own,
                _ if bounds.contains(&node) || passed.contains(&node) => Role::Bound,
                _ => Role::Other,
            };
            let is_receiver = |copy: &binary::Symbol| copy.name.starts_with("_Z") && firsts.contains(&node);
            let is_open = may_be_end.is_some_and(|it| !is_receiver(it)) && matches!(role, Role::Bound | Role::Other);
            self.doubts.extend(is_open.then_some(start));
            (node, symbol, offset, role)
        };
        let roles: Vec<_> = uses.into_iter().map(role_of).collect();
        let (tree, mut numbers, mut kept) = (&mut draft.tree, FxHashMap::default(), FxHashSet::default());
        for (node, symbol, offset, role) in roles {
            let number = *numbers.entry((symbol, role)).or_insert_with(|| {
                if kept.insert(symbol) {
                    return symbol;
                }
                tree.symbols.push(tree.symbols[symbol].clone());
                tree.symbols.len() - 1
            });
            tree.replace(node, Kind::Address(Region::Symbol(number as u32), Offset(offset)));
            self.own.extend((role == Role::Own).then_some(number));
        }
        if numbers.len() > kept.len() {
            draft.constraints = typing::infer(&draft.tree, &draft.body);
        }
    }
}
