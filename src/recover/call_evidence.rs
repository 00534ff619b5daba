//! Tests a declaration that is only likely against the calls in a file: a program may have its own `err` or `log`.
//!
//! One linear sweep looks at the basic block around each call to an import.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::{Binary, RelocationKind};
use crate::ir::{Class, Width};
use crate::x86::meaning::{Control, Field};
use crate::x86::{Convention, Decoder, Instruction, Lowered, Place, RegSet, Stubs, units_in};

/// What the code around one call shows.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    /// The registers that are set before it in its block, with no other use.
    prepared: RegSet,
    /// The registers that hold an address.
    pointers: RegSet,
    /// The registers that are written since the call before, and those that this has left with no value.
    written: RegSet,
    clobbered: RegSet,
    /// The result registers that are read after it.
    read_after: RegSet,
    /// Whether code follows that nothing else leads to.
    pub continues: bool,
    /// The address of that code.
    next: Option<u64>,
}

impl Site {
    /// Whether the callee is plainly not a function with these arguments and results.
    pub fn contradicts(&self, convention: &Convention, lowered: &Lowered, is_variadic: bool, returns: bool) -> bool {
        let declared = units_in(&lowered.params).registers();
        let results: RegSet = lowered.results.iter().map(|&(reg, _)| reg).collect();
        let is_truncated = |&(place, width): &(Place, Width)| matches!(place, Place::Register(reg) if self.pointers.has(reg) && width < Width::W64);
        !is_variadic && self.prepared.meets(convention.argument_set - declared)
            || self.clobbered.meets(declared)
            || lowered.params.iter().any(is_truncated)
            || if returns { !(self.read_after - results).is_empty() } else { self.continues }
    }

    /// Whether it leaves out the count of vector registers that a variadic function is given.
    pub fn lacks_vector_count(&self, convention: &Convention) -> bool {
        convention.vector_count.is_some_and(|counter| !self.written.has(counter))
    }

    /// Whether it prepares other registers in place of the first one, as a call with another convention does.
    pub fn avoids_convention(&self, convention: &Convention, lowered: &Lowered) -> bool {
        let (declared, first) = (units_in(&lowered.params).registers(), convention.int_arguments[0]);
        let spare = self.prepared - declared - RegSet::VECTOR;
        let is_unset = self.clobbered.has(first) || !self.written.has(first) && spare.meets(convention.argument_set);
        declared.has(first) && is_unset
    }
}

/// The calls to each import, by its address.
pub(super) fn sites(binary: &Binary, stubs: &Stubs, convention: &Convention) -> FxHashMap<u64, Vec<Site>> {
    // Where jump tables lead. A relative one in an object is counted from each entry, so it is not followed.
    let absolute = binary.relocations_in(0..u64::MAX).iter().filter(|field| field.kind == RelocationKind::Absolute);
    let mut targets: FxHashSet<u64> = absolute.map(|field| field.target).collect();
    let mut found = FxHashMap::<u64, Vec<Site>>::default();
    for section in binary.sections().iter().filter(|section| section.holds_functions()) {
        let starts = binary.extents().iter().map(|extent| extent.start).filter(|start| section.range().contains(start));
        let mut cuts: Vec<_> = [section.address].into_iter().chain(starts).chain([section.range().end]).collect();
        cuts.dedup();
        for (&start, &end) in cuts.iter().zip(&cuts[1..]) {
            let code: Vec<_> = Decoder::at(binary, start).take_while(|inst| inst.address() < end).collect();
            targets.extend(code.iter().filter_map(Instruction::target));
            targets.extend(table_targets(binary, &code));
            Sweep { binary, stubs, convention, targets: &targets }.run(&code, &mut found);
        }
    }
    // A cold part may lie before the function that jumps to it.
    for site in found.values_mut().flatten().filter(|site| site.next.is_some_and(|next| targets.contains(&next))) {
        (site.continues, site.read_after) = (false, RegSet::NONE);
    }
    found
}

/// Where the jump tables of a linked file's function seem to lead, which no relocation shows. Each ends at the next.
fn table_targets(binary: &Binary, code: &[Instruction]) -> Vec<u64> {
    let jumps = |inst: &Instruction| matches!(inst.meaning().control, Control::Jump(_)) && inst.target().is_none();
    if binary.is_object() || !code.iter().any(jumps) {
        return Vec::new();
    }
    // Each address with the size of its entries.
    let table = |inst: &Instruction| match inst.effects().moved_field {
        Some(Field::Relative) => Some((inst.field(Field::Relative), 4)),
        _ => (binary.has_fixed_addresses() && jumps(inst)).then(|| (inst.field(Field::Displacement), 8)),
    };
    let (tables, mut found): (BTreeMap<u64, usize>, _) = (code.iter().filter_map(table).collect(), Vec::new());
    for ((&table, &size), end) in tables.iter().zip(tables.keys().copied().skip(1).chain([u64::MAX])) {
        let entries = (table..end).step_by(size).map_while(|entry| binary.constant_at(entry, size));
        let target = |entry| if size == 8 { entry as u64 } else { table.wrapping_add_signed((entry as i32).into()) };
        let is_code = |&target: &u64| binary.section_at(target).is_some_and(|section| section.holds_functions());
        found.extend(entries.map(target).take_while(is_code));
    }
    found
}

struct Sweep<'a> {
    binary: &'a Binary<'a>,
    stubs: &'a Stubs,
    convention: &'a Convention,
    targets: &'a FxHashSet<u64>,
}

impl Sweep<'_> {
    fn run(&self, code: &[Instruction], found: &mut FxHashMap<u64, Vec<Site>>) {
        let (mut site, is_import) = (Site::default(), |&address: &u64| self.binary.section_at(address).is_none());
        for (at, inst) in code.iter().enumerate() {
            let (effects, control) = (inst.effects(), inst.meaning().control);
            // Another path may bring what this one lacks.
            if self.targets.contains(&inst.address()) && at > 0 {
                (site.clobbered, site.written) = (RegSet::NONE, site.written | self.convention.result_set);
            }
            site.prepared -= effects.read | effects.written;
            site.pointers -= effects.written;
            site.clobbered -= effects.written;
            site.written |= effects.written;
            if control == Control::Next {
                let is_by_product =
                    effects.has_by_products || !effects.changed_flags().is_empty() && !effects.read.is_empty();
                if !is_by_product && effects.stack_step.is_none() {
                    site.prepared |= effects.written;
                }
                if effects.moved_field == Some(Field::Relative) {
                    site.pointers |= effects.written;
                }
                continue;
            }
            let callee = self.stubs.destination(self.binary, inst).filter(is_import);
            match (control, callee) {
                (Control::Call(_), Some(callee)) => {
                    let (read_after, continues) = self.after(&code[at + 1..]);
                    let next = code[at + 1..].iter().find(|inst| !inst.is_padding()).map(Instruction::address);
                    found.entry(callee).or_default().push(Site { read_after, continues, next, ..site });
                    let lost = self.convention.argument_set - self.convention.result_set;
                    // The helpers of the run time have conventions of their own.
                    let keeps_registers =
                        self.binary.symbol_at(callee).is_none_or(|it| it.name.starts_with('_') || it.name == "mcount");
                    site = Site {
                        clobbered: if continues && !keeps_registers { lost } else { RegSet::NONE },
                        ..Site::default()
                    };
                }
                (Control::Jump(_), Some(callee)) => {
                    found.entry(callee).or_default().push(Site { continues: true, ..std::mem::take(&mut site) });
                }
                (Control::Branch(_), _) => site.prepared = RegSet::NONE,
                _ => site = Site::default(),
            }
        }
    }

    /// The result registers that the rest of the block reads, and whether there is such a rest.
    fn after(&self, code: &[Instruction]) -> (RegSet, bool) {
        let mut unwritten: RegSet =
            [Class::Int, Class::Float].map(|class| self.convention.first_result(class)).into_iter().collect();
        let block = code.iter().take_while(|inst| !self.targets.contains(&inst.address()));
        let (mut read, mut continues) = (RegSet::NONE, false);
        for inst in block.filter(|inst| !inst.is_padding()) {
            let (effects, control) = (inst.effects(), inst.meaning().control);
            // A push may only make room, and a conversion reads the part of its register that it keeps.
            if effects.stack_step.is_none() {
                read |= (effects.read - (effects.written & RegSet::VECTOR)) & unwritten;
            }
            unwritten -= effects.written;
            continues |= control != Control::Trap && !inst.is_invalid();
            if control != Control::Next {
                break;
            }
        }
        (read, continues)
    }
}
