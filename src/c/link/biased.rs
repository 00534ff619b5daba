//! Biased pointers, such as `table - 1000`. One may lie in another region than the object that it is used to
//! reach, and the regions of a rebuilt file do not keep their distances.

use super::calls::CallGraph;
use super::globals::Doubt;
use super::linker::Linker;
use crate::binary::Relocation;
use crate::c::address::AddressConstant;
use crate::c::ast::Item;
use crate::c::tree::{Kind, NodeId, Offset, Region, Tree, Version};
use crate::ir::{BinaryOp, SymbolKind};
use crate::recover::MAX_BIAS;

/// The fixed address that a value is loaded from.
fn loaded_from(tree: &Tree, node: NodeId) -> Option<u64> {
    let node = if let Kind::Local(_, Version::Of(value)) = tree[node] { value } else { node };
    let Kind::Load { address, .. } = tree[node] else { return None };
    let Kind::Address(Region::Symbol(symbol), Offset(offset)) = tree[address] else { return None };
    Some(tree.symbols[symbol as usize].address.wrapping_add_signed(offset))
}

/// The pointers at fixed addresses that a function accesses memory through, each with the constant that it adds.
pub(super) fn displacements(tree: &Tree) -> impl Iterator<Item = (u64, i64)> + '_ {
    tree.nodes().filter_map(|node| {
        let (Kind::Load { address, .. } | Kind::Store { address, .. }) = tree[node] else { return None };
        let sum = tree.sum(address);
        let [base] = sum.terms[..] else { return None };
        Some((loaded_from(tree, base.node).filter(|_| base.scale == 1)?, sum.offset))
    })
}

impl Linker<'_> {
    /// The addresses that a function computes with or hands on, where no symbol starts and a later region is near enough to
    /// be what they count from.
    pub(super) fn may_be_biased(&self, index: usize, calls: &CallGraph) -> Vec<u64> {
        let (tree, regions) = (&self.drafts[index].tree, &self.globals.views.regions);
        let open_address = |node: NodeId, is_base: bool| {
            let Kind::Address(Region::Symbol(symbol), Offset(offset)) = tree[node] else { return None };
            let symbol = Some(&tree.symbols[symbol as usize]).filter(|symbol| match symbol.kind {
                // The base of an index may land in a text by chance.
                SymbolKind::String(_) => is_base,
                _ => symbol.kind == SymbolKind::Data,
            })?;
            let address = symbol.address.wrapping_add_signed(offset);
            let end = regions.holding(address)?.range.end;
            let is_near = regions.0.range(end..).next().is_some_and(|(&next, _)| next - address <= MAX_BIAS);
            (is_near && self.resolver.binary?.symbol_at(address).is_none()).then_some(address)
        };
        let is_library =
            |call: u32| calls.callees[index][call as usize].is_some_and(|it| calls.entries[it].library.is_some());
        let mut found = Vec::new();
        for node in tree.nodes_if(!tree.symbols.is_empty()) {
            match tree[node] {
                Kind::Load { .. } => {}
                Kind::Call(call) if is_library(call) => {}
                Kind::Store { value, .. } => found.extend(open_address(value, false)),
                Kind::Binary(BinaryOp::Add, a, b) => {
                    found.extend([a, b].into_iter().flat_map(|it| open_address(it, true)))
                }
                _ => tree.for_each_operand(node, |operand| found.extend(open_address(operand, false))),
            }
        }
        found
    }

    /// A pointer of the data as an offset from another region than its own, if every access that is seen lands there.
    pub(super) fn place_biased(&mut self, field: &Relocation, items: &mut Vec<Item>) -> Option<AddressConstant> {
        let views = &mut self.globals.views;
        let region = |offset| views.regions.holding(field.target.wrapping_add_signed(offset)).map(|it| it.range.start);
        let offsets = views.displacements.range((field.address, i64::MIN)..=(field.address, i64::MAX)).map(|it| it.1);
        let offset = offsets.clone().find(|&it| region(it).is_some() && region(it) != region(0))?;
        views.doubts.insert((Doubt::Bias, field.address));
        offsets.map(region).all(|it| it == region(offset)).then_some(())?;
        let place = self.place_in_region(field.target.wrapping_add_signed(offset), false, items)?;
        Some(AddressConstant { offset: place.offset.wrapping_sub(offset), ..place })
    }

    /// Marks a pointer into a region as a guess, unless a variable is known to start where it points.
    pub(super) fn doubt_bias(&mut self, field: &Relocation) {
        let (views, target) = (&mut self.globals.views, field.target);
        let is_start = views.identifiers.contains_key(&target) || views.named.contains_key(&target);
        let has_symbol = self.resolver.binary.is_some_and(|binary| binary.symbol_at(field.anchor).is_some());
        // `__dso_handle` points to itself.
        if !is_start && !has_symbol && target != field.address && views.regions.holding(target).is_some() {
            views.doubts.insert((Doubt::Bias, field.address));
        }
    }
}
