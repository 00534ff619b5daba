//! What the code of a whole file refers to, by one linear sweep.

use super::image::{Image, Mentions};
use crate::binary::SectionKind::{Code, Linkage};
use crate::binary::{Extent, Format};
use crate::x86::{Instruction, Reference, for_each_reference, possible_operands};

impl Image<'_> {
    pub fn mentions(&self) -> &Mentions {
        self.mentions.get_or_init(|| {
            let (mut found, are_absolute) = (Mentions::default(), self.binary.has_fixed_addresses());
            let is_function = |address| self.extent_index(address).is_some_and(|at| !self.extents[at].is_fragment);
            for section in self.binary.sections().iter().filter(|section| section.kind == Code) {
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

    /// Those of a few functions or imports that data points to, or that code refers to other than to call them.
    pub(super) fn taken_among(&self, functions: &[u64]) -> Vec<u64> {
        if functions.is_empty() {
            return Vec::new();
        }
        let binary = &self.binary;
        let is_data = |at| binary.section_at(at).is_some_and(|it| !matches!(it.kind, Code | Linkage));
        let fields = binary.relocations_in(0..u64::MAX).iter().filter(|field| is_data(field.address));
        let operands = |inst: Instruction| {
            let effects = inst.effects();
            let loaded = inst.meaning().ops().find_map(|(value, _)| binary.fixed_pointer_at(inst.loaded_from(value)?));
            let operand = effects.moved_field.map(|field| inst.field(field)).or(loaded.map(|slot| slot.target));
            operand.filter(|_| self.destination(&inst).is_none())
        };
        let is_wanted = |address| functions.contains(&self.past_stub(address));
        // Position-independent code names an address by a distance, which is far quicker to search for than to decode.
        let is_relative = binary.format() == Format::Elf && !binary.is_object() && !binary.has_fixed_addresses();
        let may_take = |it: &&Extent| {
            let leads_there = |to| is_wanted(to) || binary.fixed_pointer_at(to).is_some_and(|it| is_wanted(it.target));
            !is_relative || possible_operands(&binary.bytes_at(it.start)[..it.size as usize], it.start).any(leads_there)
        };
        let decode = |it: &Extent| {
            let end = it.start + it.size;
            self.decoder(it.start).take_while(move |inst| inst.end() <= end)
        };
        let insts = self.extents.iter().filter(may_take).flat_map(decode);
        let addresses = fields.map(|field| field.target).chain(insts.filter_map(operands));
        addresses.map(|address| self.past_stub(address)).filter(|address| functions.contains(address)).collect()
    }
}
