//! Finds where a function gives back what it has allocated on the stack, as at the end of a variable-length array's scope.

use fixedbitset::FixedBitSet;

use super::offsets::is_dynamic;
use super::results::{Release, Role, Stack};
use super::state::SP;
use crate::recover::code::Code;
use crate::recover::image::Image;
use crate::recover::slice::{Location, Operand, Slicer};

/// The releases after which the function may allocate again, in order. A return frees the rest.
pub(super) fn releases(image: &Image, code: &Code, stack: &Stack) -> Vec<Release> {
    let allocations = stack.roles.iter().filter(|(_, role)| matches!(role, Role::Allocates(_)));
    let mut pending: Vec<_> = allocations.map(|&(at, _)| code.insts[at].block).collect();
    if pending.is_empty() {
        return Vec::new();
    }
    let mut leads_to_allocation = FixedBitSet::with_capacity(code.blocks.len());
    while let Some(block) = pending.pop() {
        if !leads_to_allocation.put(block.index()) {
            pending.extend(code.cfg.predecessors(block));
        }
    }
    let slicer = Slicer::for_temporaries(image, code);
    let release = |at: usize| {
        let value = code.insts[at].meaning().write_to(SP).filter(|_| is_dynamic(stack.sp(at)))?.value;
        match stack.addresses(at).iter().find(|address| address.value == value) {
            Some(address) => (!is_dynamic(address.offset)).then_some(Release { at, mark: None }),
            None => Some(Release { at, mark: Some(reading(&slicer, Operand { at, value })?) }),
        }
    };
    let may_allocate = |&at: &usize| leads_to_allocation.contains(code.insts[at].block.index());
    (0..code.insts.len()).filter(may_allocate).filter_map(release).collect()
}

/// The position of the one read of the stack pointer that an operand is a copy of.
fn reading(slicer: &Slicer, mut operand: Operand) -> Option<usize> {
    loop {
        match slicer.private_location(operand).filter(|_| slicer.spend())? {
            Location::Register(SP) => return Some(operand.at),
            location => [operand] = slicer.definitions(operand, location)?[..].try_into().ok()?,
        }
    }
}
