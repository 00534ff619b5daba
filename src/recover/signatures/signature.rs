//! How functions are called.

use std::sync::Arc;

use crate::recover::declarations::Declaration;
use crate::x86::{Convention, Layout, Lowered, Place, Reg, RegSet, RegUnits, Results};

/// How a function is called.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// Where each argument travels, and how wide it is.
    pub params: Layout,
    /// For a variadic function, how many parameters its callers name.
    pub named: Option<u16>,
    /// The register and the width of each result.
    pub results: Results,
    /// Whether the number of arguments is inferred from the call alone, so that some may be spare.
    pub is_guess: bool,
    /// The registers that it may change.
    pub(crate) clobbers: RegSet,
    /// Whether the parameters are in the order of a prototype, and so can take its names.
    pub(crate) follows_prototype: bool,
}

impl Signature {
    pub(super) fn declared(convention: &Convention, declaration: &Declaration) -> Signature {
        let Lowered { params, results, .. } = declaration.lowered.clone();
        Signature {
            named: declaration.is_variadic().then_some(params.len() as u16),
            params,
            results,
            clobbers: convention.caller_saved,
            is_guess: false,
            follows_prototype: declaration.lists_parameters(),
        }
    }

    /// Whether the call may change a register.
    pub fn changes(&self, reg: Reg) -> bool {
        self.clobbers.has(reg)
    }

    /// Whether the parameters come in the order of the source. Otherwise only those of one class do.
    pub fn is_in_source_order(&self, convention: &Convention) -> bool {
        let is_of_one_class = self.params.windows(2).all(|pair| pair[0].0.class() == pair[1].0.class());
        self.follows_prototype || convention.positional || is_of_one_class
    }

    pub(crate) fn result_units(&self) -> RegUnits {
        self.results.iter().map(|&(reg, width)| reg.low(width)).collect()
    }

    pub(super) fn stack_slots(&self) -> u32 {
        self.params.iter().filter(|(place, _)| matches!(place, Place::Stack(_))).count() as u32
    }
}

/// The signature that one call has.
pub(crate) struct CallSignature {
    /// The position of the instruction.
    pub(super) at: usize,
    pub signature: Arc<Signature>,
    /// The registers that hold arguments. The signature may name others, only to fill a gap.
    pub passed: RegUnits,
}

/// The signatures of a function and of its calls.
pub(crate) struct Summary {
    pub signature: Arc<Signature>,
    /// In order.
    pub(super) calls: Vec<CallSignature>,
}

impl Summary {
    /// The signature of the call in a position.
    #[inline]
    pub fn call_at(&self, at: usize) -> &CallSignature {
        &self.calls[self.calls.partition_point(|call| call.at < at)]
    }
}
