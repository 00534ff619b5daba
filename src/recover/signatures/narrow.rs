//! What the block of a call shows of arguments and results that have 8 or 16 bits.

use crate::ir::{BlockId, UnaryOp, Width};
use crate::recover::code::{Code, Flow};
use crate::recover::declarations::Declaration;
use crate::x86::meaning::Op;
use crate::x86::{Convention, Reg, RegSet};

/// How many instructions after a call are followed.
const MAX_FOLLOWED: usize = 32;

/// A result of which the rest of the block reads only the low bits, although it may copy more.
#[derive(Clone, Copy, Debug)]
pub(super) struct NarrowUse {
    pub width: Width,
    pub block: BlockId,
    /// The registers that may still hold it at the end of the block.
    pub holders: RegSet,
}

impl NarrowUse {
    /// The use of what the call in a position leaves in a register.
    pub fn after(code: &Code, convention: &Convention, call: usize, result: Reg) -> Option<NarrowUse> {
        let block = code.insts[call].block;
        let (rest, mut holders, mut width) =
            (&code.insts[call + 1..code.range_of(block).end], RegSet::of(result), None);
        for (at, inst) in rest.iter().enumerate() {
            let (meaning, use_def) = (inst.meaning(), inst.effects().use_def);
            let is_passed = matches!(inst.flow, Flow::Call { .. }) && holders.meets(convention.argument_set);
            if is_passed || at == MAX_FOLLOWED || inst.effects().bitwise.is_some() && inst.effects().read.meets(holders)
            {
                return None;
            }
            let copy = match meaning.writes[..] {
                [write] if write.clears && !write.reg.is_vector() && !inst.effects().has_effect => {
                    meaning.register(write.value).filter(|&from| holders.has(from)).map(|_| write.reg)
                }
                _ => None,
            };
            for reg in (holders & use_def.uses.registers()).iter().filter(|_| copy.is_none()) {
                width = width.max(Some(use_def.uses.width(reg).filter(|&read| read < Width::W32)?));
            }
            holders = holders.iter().filter(|&reg| use_def.defs.unbroken(reg) != reg.whole()).chain(copy).collect();
            if holders.is_empty() {
                break;
            }
        }
        Some(NarrowUse { width: width?, block, holders })
    }
}

/// The registers of a callee's narrow parameters that hold just their zero extension at a call, and their sign extension.
pub(super) fn extensions(code: &Code, call: usize, callee: &Declaration) -> [RegSet; 2] {
    [false, true].map(|signed| {
        let extended = callee.narrow_parameters().filter(|&(reg, width)| is_extended(code, call, reg, width, signed));
        extended.map(|(reg, _)| reg).collect()
    })
}

/// Whether the low 32 bits of a register are the extension of fewer, before a position.
fn is_extended(code: &Code, at: usize, mut reg: Reg, from: Width, signed: bool) -> bool {
    for inst in code.insts[code.range_of(code.insts[at].block).start..at].iter().rev() {
        let meaning = inst.meaning();
        let write = meaning.write_to(reg).filter(|write| write.low == 0 && meaning.width(write.value) >= Width::W32);
        match write.map(|write| (write.value, meaning[write.value])) {
            _ if matches!(inst.flow, Flow::Call { .. }) => break,
            _ if !inst.effects().written.has(reg) => {}
            Some((value, _)) if let Some(number) = inst.constant(value) => {
                let (word, low) = (u128::from(number) & Width::W32.mask(), u128::from(number) & from.mask());
                return word == if signed { Width::W32.wrap(from.signed(low)) } else { low };
            }
            Some((_, Op::Register(source, 0))) => reg = source,
            Some((_, Op::Unary(UnaryOp::Zext, narrow))) => {
                return meaning.width(narrow) < from || meaning.width(narrow) == from && !signed;
            }
            Some((_, Op::Unary(UnaryOp::Sext, narrow))) => return signed && meaning.width(narrow) <= from,
            _ => break,
        }
    }
    false
}
