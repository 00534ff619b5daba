//! What `syscall` means under Linux. That depends on the system and on the number, so the literal meaning is opaque.

use iced_x86::Mnemonic;

use crate::ir::Width::W64;
use crate::ir::{Class, Intrinsic};
use crate::prototypes::SystemCall;
use crate::x86::decode::{Idiom, Instruction};
use crate::x86::meaning::Op;
use crate::x86::registers::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, Reg, RegSet};
use crate::x86::semantics::build;

/// The instruction itself keeps its return address and the flags in these.
pub(super) const CLOBBERED: RegSet = RegSet::NONE.with(&[RCX, R11]);

impl Reg {
    /// The register that holds a system call's number, and then its result.
    pub(crate) const SYSTEM_CALL_NUMBER: Reg = RAX;
    pub(crate) const SYSTEM_CALL_ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, R10, R8, R9];
}

impl Instruction {
    /// Whether it enters the kernel, whose system decides what it then does.
    #[inline]
    pub fn is_system_call(&self) -> bool {
        self.raw().mnemonic() == Mnemonic::Syscall
    }

    /// Makes it a call to the kernel, which reads so many of its parameters. The others are passed zero.
    pub(crate) fn resolve_system_call(&mut self, call: Option<SystemCall>, params_read: usize) {
        let params = || call.unwrap_or(SystemCall::ANY).params().zip(Reg::SYSTEM_CALL_ARGUMENTS);
        let mut meaning = build(self.raw(), |x| {
            let mut args = vec![call.map_or_else(|| x.get(RAX, W64), |call| x.constant(call.number.into(), W64))];
            for (position, (param, reg)) in params().enumerate() {
                args.push(if position < params_read { x.get(reg, param.width) } else { x.constant(0, param.width) });
            }
            x.intrinsic(Intrinsic::SystemCall, &args);
            x.set(RAX, x.result(Class::Int, W64));
            CLOBBERED.iter().for_each(|reg| x.set(reg, x.node(Op::Undefined, W64)));
        });
        meaning.optional_reads = params().filter(|(param, _)| param.is_optional).map(|(_, reg)| reg).collect();
        self.replace(meaning, Idiom::SystemCall);
    }
}
