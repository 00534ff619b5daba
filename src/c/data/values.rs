//! The definition of a region. That may be most of a file, so its syntax tree is made a part at a time.

use std::ops::Range;

use super::members::{Contents, Pointer};
use crate::binary::Binary;
use crate::c::address::AddressConstant;
use crate::c::ast::{DataMember, Exprs, GlobalVariable, Item};
use crate::c::types::Types;

/// A part has the members that start in one stretch of this many bytes.
const PART_BYTES: u64 = 256 << 10;

pub struct RegionDefinition {
    /// It has no initializer.
    variable: GlobalVariable,
    /// Those that are not all zeros, by address.
    members: Vec<(Range<u64>, DataMember)>,
    pointers: Vec<Pointer>,
    /// What each pointer holds.
    targets: Vec<AddressConstant>,
}

impl RegionDefinition {
    pub fn new(
        binary: &Binary,
        variable: GlobalVariable,
        members: &[(Range<u64>, DataMember)],
        pointers: Vec<Pointer>,
        targets: Vec<AddressConstant>,
    ) -> RegionDefinition {
        let contents = Contents { binary, pointers: &pointers };
        let members = members.iter().filter(|(range, _)| !contents.is_zero(range)).cloned().collect();
        RegionDefinition { variable, members, pointers, targets }
    }

    /// In order, each with its arena.
    pub fn parts<'a>(&'a self, binary: &'a Binary, types: &'a Types) -> impl Iterator<Item = (Item, Exprs)> {
        let contents = Contents { binary, pointers: &self.pointers };
        let [first, last] = [self.members.first(), self.members.last()].map(|it| it.map(|(range, _)| range));
        let part = move |members: &[(Range<u64>, DataMember)]| {
            let mut exprs = Exprs::default();
            let values = contents.designated(members, &self.targets, types, &mut exprs);
            let head = (first == members.first().map(|it| &it.0)).then(|| Box::new(self.variable.clone()));
            (Item::Values { head, values, is_last: last == members.last().map(|it| &it.0) }, exprs)
        };
        let parts = self.members.chunk_by(|a, b| a.0.start / PART_BYTES == b.0.start / PART_BYTES).map(part);
        parts.chain(first.is_none().then(|| (Item::Variable(self.variable.clone()), Exprs::default())))
    }
}
