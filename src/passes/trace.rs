//! What a pass says about its own work: for a reader, and as hints that a checker verifies.

use smallvec::SmallVec;

use super::Fold;
use crate::ir::{BlockId, ExprId, VarId};

/// One rewrite. Its expressions are in the arena of the function after the pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The name of the rule.
    pub rule: &'static str,
    /// What the rule matched, with the definitions that it saw through written out.
    pub before: ExprId,
    /// What it gave.
    pub after: ExprId,
    /// The parts that could be any value, each with whether the rewrite relies on its range.
    pub operands: SmallVec<[(ExprId, bool); 3]>,
    /// The address of the instruction that the statement came from.
    pub origin: u64,
}

/// A pass's account of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// The rewrites, in order.
    pub steps: Vec<Step>,
    /// The divisions that were recovered. Each is among the steps too.
    pub folds: Vec<Fold>,
    /// Phis, old or new, each with a value that it always equals on entering its block. The value may name variables
    /// from above that block, and those of its phis that have no later entry here.
    pub phi_values: Vec<(VarId, ExprId)>,
    /// For [`ProofKind::Invariants`](super::ProofKind): blocks, each with a truth value that holds whenever it is entered.
    /// It may name the block's phis, and variables from above it.
    pub invariants: Vec<(BlockId, ExprId)>,
    /// For a pass that changes the graph: the old block at which each new block starts. A block that the pass added
    /// has an id past the old ones. For [`ProofKind::Simulation`](super::ProofKind), none means that no id changed.
    pub block_starts: Vec<BlockId>,
    /// For [`ProofKind::Specialization`](super::ProofKind): the phis whose values matter in each new block.
    pub state_variables: Vec<Vec<VarId>>,
}
