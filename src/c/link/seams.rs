//! Seams: addresses at which the C parts what is adjacent in the file, as at a copied variable or between two sections.
//! Such an address may both end something and start something else, so each use has to be told apart.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ends::{Ends, MAX_SCALAR, bounds, ends_variable, for_each_node, is_step, passed_ends, symbol_of};
use crate::c::draft::Draft;
use crate::c::tree::{Call, Kind, NodeId, Offset, Region};
use crate::c::typing;
use crate::ir::{BinaryOp, SymbolKind, UnaryOp, Width};
use crate::{Unit, binary};

/// What one use shows of a seam.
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

impl Ends {
    /// Gives each role of a seam a symbol of its own. A symbol has one place, and an access must not follow an end to the
    /// other side.
    pub(super) fn separate_roles(&mut self, draft: &mut Draft, unit: &Unit) {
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
