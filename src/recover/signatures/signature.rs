//! How functions are called.

use std::sync::Arc;

use crate::recover::declarations::Declaration;
use crate::recover::image::EnvironmentUse;
use crate::x86::{Convention, Layout, Lowered, Reg, RegSet, RegUnits, Results};

/// How a function is called.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// Where each argument travels, and how wide it is.
    pub params: Layout,
    /// For a variadic function, how many parameters its callers name.
    pub named: Option<u16>,
    /// The register and the width of each result.
    pub results: Results,
    /// Whether the number of arguments is inferred from the call alone, so that some may be spare.
    pub is_guess: bool,
    /// Whether a declaration gives it.
    pub is_declared: bool,
    /// Whether it is told how many vector registers hold arguments.
    pub takes_vector_count: bool,
    /// The registers among the parameters that it only passes on to unknown code, in case they hold arguments.
    pub(crate) passed_on: RegSet,
    /// The registers among the parameters that only fill a gap, so that a call may leave anything in them.
    pub(crate) gaps: RegSet,
    /// The registers of the narrow parameters that every call extends to 32 bits, with zeros and with their sign.
    pub(crate) extensions: [RegSet; 2],
    /// The registers that it may change.
    pub(crate) clobbers: RegSet,
    /// Whether a prototype covers the parameters, so that they can take its names and types.
    pub(crate) has_prototype: bool,
    /// Whether they are also in its order.
    pub(crate) follows_prototype: bool,
    /// Whether its result is only offered in case a caller reads it.
    pub(crate) has_leftover_result: bool,
    /// Whether it is variadic, and its code reads no count of the vectors that it is passed.
    pub(crate) ignores_vector_count: bool,
}

impl Signature {
    pub(in crate::recover) fn declared(convention: &Convention, declaration: &Declaration) -> Signature {
        let Lowered { params, results, .. } = declaration.lowered.clone();
        Signature {
            named: declaration.is_variadic().then_some(params.len() as u16),
            params,
            results,
            clobbers: convention.caller_saved,
            is_declared: true,
            has_prototype: declaration.lists_parameters(),
            follows_prototype: declaration.lists_parameters(),
            ..Signature::default()
        }
    }

    /// Whether the call may change a register.
    pub fn changes(&self, reg: Reg) -> bool {
        self.clobbers.has(reg)
    }

    /// Whether a parameter in a register only fills a gap, so that a call may leave anything there.
    pub fn ignores(&self, reg: Reg) -> bool {
        self.gaps.has(reg)
    }

    /// Whether a parameter in a register is only passed on to unknown code, in case it holds an argument.
    pub fn passes_on(&self, reg: Reg) -> bool {
        self.passed_on.has(reg)
    }

    /// If it counts on its callers to extend a narrow parameter to 32 bits, whether they do that with its sign.
    pub fn extension(&self, reg: Reg) -> Option<bool> {
        self.extensions.iter().position(|registers| registers.has(reg)).map(|kind| kind == 1)
    }

    /// Whether the parameters come in the order of the source. Otherwise only those of one class do.
    pub fn is_in_source_order(&self, convention: &Convention) -> bool {
        let is_of_one_class =
            self.params.windows(2).all(|pair| pair[0].0.class(pair[0].1) == pair[1].0.class(pair[1].1));
        self.follows_prototype || convention.positional || is_of_one_class
    }

    pub(crate) fn result_units(&self) -> RegUnits {
        self.results.iter().map(|&(reg, width)| reg.low(width)).collect()
    }
}

/// The signature that one call has.
pub(crate) struct CallSignature {
    /// The position of the instruction.
    pub(super) at: usize,
    pub signature: Arc<Signature>,
    /// The registers that hold arguments. The signature may name others, only to fill a gap.
    pub passed: RegUnits,
    /// The registers that it is given something in, and that C cannot pass to the callee.
    pub unpassable: RegSet,
    /// A bit for each stack argument that the callee stores to.
    pub changed_arguments: u64,
}

/// An open fact for which C cannot say the safe superset, so that the likely reading is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Guess {
    /// These registers hold no more of the function's result than is returned.
    Results(RegSet),
    /// The call in this position takes no more from these registers than is passed.
    Arguments(usize, RegSet),
    /// The tail call in this position passes on nothing from the stack.
    StackArguments(usize),
    /// The bytes after a `long double` among the stack arguments are padding, although they are read.
    Padding,
    /// The call in this position keeps none of these registers, although what follows may read them.
    Clobbers(usize, RegSet),
    /// The floating-point mode that this constructor sets does not change what a compiler may fold in other functions.
    StartingMode,
    /// It has no parameter in these registers, but in the others of their positions.
    Parameters(RegSet),
    /// It reads a whole vector from a register, and the C is not compiled for a convention that passes one by reference.
    VectorParameter,
    /// Nothing reads what the known callee at a position leaves in these registers, which carry no result.
    Leftovers(usize, RegSet),
    /// Its tail calls do not come back to it so often that calls in their place would overflow the stack.
    TailDepth,
}

/// The signatures of a function and of its calls.
pub(crate) struct Summary {
    pub signature: Arc<Signature>,
    pub guesses: Vec<Guess>,
    /// Whether callers out of sight may read more of its result than those in sight do.
    pub has_unseen_readers: bool,
    /// The most alignment that it may count on the stack to have.
    pub stack_align: u32,
    /// The registers that it reads at entry and that no parameter can stand for.
    pub unbound: RegSet,
    /// The registers that it gives back changed and that no result can stand for.
    pub unsaved: RegSet,
    /// Whether the depth of the x87's stack is not the same on every path, or not what the convention says.
    pub loses_x87_depth: bool,
    /// What other functions do with the floating-point environment that it computes in.
    pub environment: EnvironmentUse,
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
