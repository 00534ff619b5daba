//! The caller-saved registers that a function preserves all the same, as under `ms_abi` or `preserve_most`.
//!
//! Its callers keep values in them across the call. A register is preserved if its value from entry is the only thing
//! stored in some slot, and every path to a return loads it from there after it last changes.

use super::code::Code;
use super::stack::{Access, Escape, is_dynamic};
use crate::analysis::{Direction, Problem, Strategy, solve};
use crate::ir::BlockId;
use crate::x86::meaning::Op;
use crate::x86::{Convention, Reg, RegSet};

/// A must-analysis of the registers that hold their value from entry.
struct Intact<'a> {
    code: &'a Code,
    /// The position of each instruction that restores a register, with that register.
    restores: Vec<(usize, Reg)>,
}

impl Problem for Intact<'_> {
    type Fact = RegSet;

    const DIRECTION: Direction = Direction::Forward;

    fn top(&self) -> RegSet {
        RegSet::ALL
    }

    fn boundary(&self) -> RegSet {
        RegSet::ALL
    }

    fn meet(&self, intact: &mut RegSet, other: &RegSet) {
        *intact &= *other;
    }

    fn transfer(&self, block: BlockId, intact: &mut RegSet) {
        for at in self.code.range_of(block) {
            let inst = &self.code.insts[at];
            *intact -= if inst.flow.is_call() { RegSet::ALL } else { inst.effects().written };
            *intact |= self.restores.iter().filter(|restore| restore.0 == at).map(|restore| restore.1).collect();
        }
    }
}

/// Finds them from the accesses to the frame. `is_private` says whether no pointer can reach a slot.
pub(super) fn preserved(
    convention: &Convention,
    code: &Code,
    accesses: &[Access],
    escapes: &[Escape],
    is_private: impl Fn(i32) -> bool,
) -> RegSet {
    let mut restores = Vec::new();
    for same in accesses.chunk_by(|a, b| a.offset == b.offset) {
        let Some(save) = same.iter().find(|access| access.is_store) else { continue };
        let is_whole = |reg: &Reg| convention.caller_saved.has(*reg) && reg.width().bytes() as i32 == save.size;
        let Some(reg) = save.entry_value.filter(is_whole).filter(|_| !is_dynamic(save.offset)) else { continue };
        let is_restore = |load: &&Access| {
            let meaning = code.insts[load.at].meaning();
            let is_loaded = meaning.write_to(reg).is_some_and(|write| matches!(meaning[write.value], Op::Load(_)));
            !load.is_store && load.size == save.size && is_loaded
        };
        let bytes = save.offset..save.offset + save.size;
        let overwrites = |other: &Access| {
            let overlaps = other.offset < bytes.end && other.offset + other.size > bytes.start;
            other.is_store && overlaps && (other.offset, other.entry_value) != (save.offset, save.entry_value)
        };
        // A result may be a member of a variable that a callee changes.
        let may_be_variable = || {
            escapes.iter().any(|escape| bytes.contains(&escape.offset))
                || convention.result_set.has(reg) && !save.is_push && !is_private(save.offset)
        };
        if same.iter().any(|load| is_restore(&load)) && !accesses.iter().any(overwrites) && !may_be_variable() {
            restores.extend(same.iter().filter(is_restore).map(|load| (load.at, reg)));
        }
    }
    let restored: RegSet = restores.iter().map(|restore| restore.1).collect();
    // Any function may give back its argument as its result, or pop its padding where it came from.
    let is_unconventional = |registers: RegSet| !(registers - convention.result_set).is_empty();
    if !is_unconventional(restored) {
        return RegSet::NONE;
    }
    let intact = solve(&Intact { code, restores }, &code.cfg, Strategy::Worklist).on_exit;
    let returns = code.block_ids().filter(|&block| code.last_of(block).flow.leaves());
    let kept = returns.fold(restored, |kept, block| kept & intact[block.index()]);
    if is_unconventional(kept) { kept } else { RegSet::NONE }
}
