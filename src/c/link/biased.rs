//! Biased pointers in the data, such as `table - 1000`. One may lie in another region than the object that it is used to
//! reach, and the regions of a rebuilt file do not keep their distances.

use super::globals::Doubt;
use super::linker::Linker;
use crate::binary::Relocation;
use crate::c::address::AddressConstant;
use crate::c::ast::Item;
use crate::c::tree::{Kind, NodeId, Offset, Region, Tree, Version};

/// The fixed address that a value is loaded from.
fn loaded_from(tree: &Tree, node: NodeId) -> Option<u64> {
    let node = if let Kind::Local(_, Version::Of(value)) = tree[node] { value } else { node };
    let Kind::Load { address, .. } = tree[node] else { return None };
    let Kind::Address(Region::Symbol(symbol), Offset(offset)) = tree[address] else { return None };
    Some(tree.symbols[symbol as usize].address.wrapping_add_signed(offset))
}

/// The pointers at fixed addresses that a function accesses memory through, each with the constant that it adds.
pub(super) fn displacements(tree: &Tree) -> impl Iterator<Item = (u64, i64)> + '_ {
    (0..tree.len()).filter_map(|node| {
        let (Kind::Load { address, .. } | Kind::Store { address, .. }) = tree[NodeId::new(node)] else { return None };
        let sum = tree.sum(address);
        let [base] = sum.terms[..] else { return None };
        Some((loaded_from(tree, base.node).filter(|_| base.scale == 1)?, sum.offset))
    })
}

impl Linker<'_> {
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
