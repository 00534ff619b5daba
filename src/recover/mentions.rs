//! What the code of a whole file refers to, by one linear sweep.

use super::image::{Image, Mentions};
use crate::binary::SectionKind;
use crate::x86::{Reference, for_each_reference};

impl Image<'_> {
    pub fn mentions(&self) -> &Mentions {
        self.mentions.get_or_init(|| {
            let (mut found, are_absolute) = (Mentions::default(), self.binary.has_fixed_addresses());
            let is_function = |address| self.extent_index(address).is_some_and(|at| !self.extents[at].is_fragment);
            for section in self.binary.sections().iter().filter(|section| section.kind == SectionKind::Code) {
                for_each_reference(&section.bytes, section.address, are_absolute, |reference| match reference {
                    Reference::Operand(address) => found.taken.push(address),
                    Reference::Call(to) => found.entered.extend(is_function(to).then_some(to)),
                    Reference::Jump { from, to, .. } => {
                        let is_outside = || self.extent_around(from).is_none_or(|extent| extent.start != to);
                        found.entered.extend((is_function(to) && is_outside()).then_some(to));
                    }
                });
            }
            found.taken.sort_unstable();
            found.entered.sort_unstable();
            found.entered.dedup();
            found
        })
    }
}
