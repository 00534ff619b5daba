//! The stubs that linkers put between a call and its callee: the PLT and its kin, and the import thunks of Windows.

use iced_x86::Mnemonic;
use rustc_hash::FxHashMap;

use crate::binary::{Binary, Format, RelocationKind, SectionKind};
use crate::x86::decode::{Decoder, Instruction};
use crate::x86::meaning::Control;
use crate::x86::registers::R11;

/// What each stub in a section of stubs leads to.
#[derive(Default)]
pub(crate) struct Stubs(FxHashMap<u64, u64>);

/// Where an instruction jumps to through a slot that the linker fills.
fn jump_through_slot(binary: &Binary, inst: &Instruction) -> Option<u64> {
    let Control::Jump(target) = inst.meaning().control else { return None };
    Some(binary.fixed_pointer_at(inst.loaded_from(target)?)?.target)
}

fn sets_scratch(inst: &Instruction) -> bool {
    inst.raw().mnemonic() == Mnemonic::Mov && inst.register_operand(0) == Some(R11)
}

/// The same for a stub that loads the slot and leaves the jump to a retpoline.
fn load_for_retpoline(binary: &Binary, inst: &Instruction) -> Option<u64> {
    let write = sets_scratch(inst).then(|| inst.meaning().write_to(R11))??;
    Some(binary.fixed_pointer_at(inst.loaded_from(write.value)?)?.target)
}

impl Stubs {
    pub(super) fn new(binary: &Binary) -> Stubs {
        let mut stubs = FxHashMap::default();
        for section in
            binary.sections().iter().filter(|section| section.kind == SectionKind::Code && !section.holds_functions())
        {
            // The instructions that have led up to this one, and only prepare a jump.
            let mut starts = Vec::new();
            for inst in Decoder::new(&section.bytes, section.address) {
                starts.push(inst.address());
                let target = jump_through_slot(binary, &inst).or_else(|| load_for_retpoline(binary, &inst));
                stubs.extend(target.iter().flat_map(|&target| starts.iter().map(move |&start| (start, target))));
                // mold's stubs first put their number in a scratch register.
                if target.is_some() || inst.raw().mnemonic() != Mnemonic::Endbr64 && !sets_scratch(&inst) {
                    starts.clear();
                }
            }
        }
        Stubs(stubs)
    }

    /// The function or import that a stub at this address leads to.
    pub fn target(&self, binary: &Binary, address: u64) -> Option<u64> {
        // Windows linkers put their stubs among the functions.
        let import = || {
            jump_through_slot(binary, &Decoder::at(binary, address).decode())
                .filter(|&to| binary.section_at(to).is_none())
        };
        self.0
            .get(&address)
            .copied()
            .or_else(|| (binary.format() == Format::Windows && !binary.is_object()).then(import)?)
    }

    /// Where a call, a jump or a branch goes, if that is fixed, seen through the linker's stubs and tables.
    pub fn destination(&self, binary: &Binary, inst: &Instruction) -> Option<u64> {
        if let Some(target) = inst.target() {
            return Some(self.target(binary, target).unwrap_or(target));
        }
        let slot = binary.fixed_pointer_at(inst.loaded_from(inst.meaning().control.operands().next()?)?)?;
        (slot.kind == RelocationKind::Absolute).then_some(slot.target)
    }
}
