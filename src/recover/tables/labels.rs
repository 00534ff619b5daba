//! Computed `goto`: a jump to one of the function's own labels whose address is taken.
//!
//! Where the target comes from no constant table, the jump is a switch on the target itself, less the function's entry.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::Tables;
use crate::ir::BinaryOp;
use crate::recover::code::{Code, Index, Inst, Table};
use crate::recover::image::Image;
use crate::recover::slice::{Operand, Slicer};
use crate::x86::Instruction;
use crate::x86::meaning::{Field, Op};

/// The address inside a function, past its entry, that an instruction puts in a register or in memory.
pub(in crate::recover) fn taken_by(image: &Image, home: &Range<u64>, inst: &Instruction) -> Option<u64> {
    let field = inst.effects().moved_field?;
    let address = Some(inst.field(field)).filter(|&address| address != home.start && home.contains(&address))?;
    let is_relocated = || image.binary.relocations_in(inst.range()).iter().any(|field| field.target == address);
    (field == Field::Relative || image.binary.has_fixed_addresses() || is_relocated()).then_some(address)
}

/// The labels that code or data takes the address of, in order. Neither data nor the tables of switches count.
pub(in crate::recover) fn taken(finder: &Tables, code: &Code, tables: &[(usize, Table)]) -> Vec<u64> {
    let (image, home, binary) = (finder.image, &finder.home, &finder.image.binary);
    let is_in_table = |address: u64| tables.iter().any(|(_, table)| table.entries.contains(&address));
    // Where symbols may be gone, only a guard tells a switch from the program's own table.
    let has_names = binary.is_object() || binary.has_fixed_addresses() && binary.symbol_at(home.start).is_some();
    let is_of_switch = |field: u64| {
        tables.iter().any(|(_, table)| table.entries.contains(&field) && (table.is_guarded || has_names))
            && binary.symbol_containing(field).is_none()
    };
    let in_data = finder.label_pointers().iter().copied().filter(|&(_, field)| !is_of_switch(field));
    let label = |(at, inst): (usize, &Inst)| {
        taken_by(image, home, inst).filter(|&label| !is_in_table(label) && !code.is_loaded_through(at))
    };
    let in_code = code.insts.iter().enumerate().filter_map(label);
    let mut labels: Vec<_> = in_data.map(|(label, _)| label).chain(in_code).collect();
    labels.sort_unstable();
    labels.dedup();
    labels
}

/// The operations that the target of a jump comes from, past all copies and choices. `None` stands for unknown ones.
pub(in crate::recover) fn sources(slicer: &Slicer, jump: usize) -> Vec<Option<Operand>> {
    let targets = slicer.code.insts[jump].meaning().control.operands();
    let mut pending: Vec<_> = targets.map(|value| Operand { at: jump, value }).collect();
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    while let Some(operand) = pending.pop() {
        match (slicer.op(operand), slicer.private_location(operand)) {
            _ if !seen.insert(operand) => {}
            (Op::Select(_, a, b), _) => pending.extend([a, b].map(|arm| operand.beside(arm))),
            (_, Some(location)) if let Some(definitions) = slicer.definitions(operand, location) => {
                pending.extend(definitions)
            }
            (_, location) => found.push(location.is_none().then_some(operand)),
        }
    }
    found
}

/// Whether a value is a sum, as the target of a switch is. The address of a function or a label is passed whole.
pub(in crate::recover) fn is_sum(slicer: &Slicer, value: Operand) -> bool {
    let Op::Binary(BinaryOp::Add, a, b) = slicer.op(value) else { return false };
    !matches!(
        (slicer.op(value.beside(a)), slicer.op(value.beside(b))),
        (_, Op::Load(_)) | (Op::Register(..), Op::Field(_))
    )
}

/// The switch over these labels that a jump is, unless its target is worked out in a way that may lead elsewhere.
pub(in crate::recover) fn switch(slicer: &Slicer, jump: usize, entry: u64, labels: &[u64]) -> Option<Table> {
    let target = slicer.code.insts[jump].meaning().control.operands().next()?;
    // The cases are in order as unsigned numbers, and a cold part may lie before the entry.
    let (earlier, later) = labels.split_at(labels.partition_point(|&label| label < entry));
    let is_worked_out = |source: Operand| matches!(slicer.op(source), Op::Binary(..) | Op::Unary(..));
    (!labels.is_empty() && !sources(slicer, jump).into_iter().flatten().any(is_worked_out) && slicer.spend()).then(
        || Table {
            cases: later.iter().chain(earlier).map(|&label| (label.wrapping_sub(entry), label)).collect(),
            entries: 0..0,
            is_guarded: true,
            reach: None,
            index: Index::Label(target),
            shadow_count: 0,
            assignments: Vec::new(),
        },
    )
}
