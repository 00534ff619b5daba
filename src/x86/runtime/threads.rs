//! The ways to thread-local variables: calls through descriptors, as Mach-O and ELF's `gnu2` dialect have them, and
//! Windows' array of blocks.

use iced_x86::Register;

use crate::binary::{Binary, Format, ThreadBlock};
use crate::ir::Width::{W8, W64};
use crate::x86::decode::{Idiom, Instruction};
use crate::x86::meaning::{Control, Field, Op};
use crate::x86::registers::{RAX, RDI, Reg};
use crate::x86::semantics::build;

impl Instruction {
    /// Whether it accesses `gs:[0x58]`.
    #[inline]
    pub(crate) fn reads_thread_blocks(&self) -> bool {
        let raw = self.raw();
        (raw.segment_prefix(), raw.memory_base(), raw.memory_index(), self.displacement)
            == (Register::GS, Register::None, Register::None, ThreadBlock::ARRAY_OFFSET)
    }

    /// Makes its load give the base of the module's thread-local variables, whatever the address is.
    pub(crate) fn resolve_thread_block(&mut self) {
        let mut meaning = self.meaning().clone();
        let loads = meaning.nodes.iter_mut().filter(|node| matches!(node.op, Op::Load(_)));
        loads.for_each(|load| load.op = Op::ThreadPointer);
        self.replace(meaning, Idiom::ThreadBlock);
    }

    /// The register that its memory operand counts from.
    pub(crate) fn base_register(&self) -> Option<Reg> {
        Reg::of(self.raw().memory_base()).filter(|_| self.raw().memory_base().is_gpr64())
    }

    /// The register that would hold a descriptor's address, if this has the form of a call through one.
    pub(crate) fn descriptor_register(&self, binary: &Binary) -> Option<Reg> {
        let (raw, holder) = (self.raw(), if binary.format() == Format::MachO { RDI } else { RAX });
        let operand = (Reg::of(raw.memory_base()), raw.memory_index(), self.displacement);
        (matches!(self.meaning().control, Control::Call(_)) && operand == (Some(holder), Register::None, 0))
            .then_some(holder)
    }

    /// Makes such a call give the variable at an address: in ELF, as an offset from the thread pointer.
    pub(crate) fn resolve_descriptor(&mut self, binary: &Binary, variable: u64) {
        let meaning = build(self.raw(), |x| {
            let address = x.node(Op::Field(Field::Relative), W64);
            x.set_flags(x.node(Op::Undefined, W8));
            if binary.format() == Format::MachO {
                x.set(RDI, x.node(Op::Undefined, W64));
                x.set(RAX, address);
            } else {
                x.set(RAX, address - x.node(Op::ThreadPointer, W64));
            }
        });
        self.replace(meaning, Idiom::DescriptorCall);
        self.displacement = variable;
    }
}
