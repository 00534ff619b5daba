//! Basic blocks, with their phis and terminators.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{ExprId, Stmt, VarId, index_type};

index_type! {
    /// A block of a function.
    BlockId
}

impl BlockId {
    /// The block at which a function starts.
    pub const ENTRY: BlockId = BlockId::new(0);
}

/// A variable whose value depends on the edge taken. A block's phis all take their values at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phi {
    /// The variable written.
    pub dst: VarId,
    /// One value for each predecessor, in increasing order of block, evaluated on leaving it. None may fault.
    pub sources: SmallVec<[(BlockId, ExprId); 2]>,
}

impl Phi {
    /// The value on the edge from this predecessor.
    pub fn source(&self, predecessor: BlockId) -> Option<ExprId> {
        let at = self.sources.binary_search_by_key(&predecessor, |&(block, _)| block).ok()?;
        Some(self.sources[at].1)
    }
}

/// How a block ends.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Terminator {
    /// Goes to a block.
    Jump(BlockId),
    /// Goes one of two ways.
    Branch {
        /// A truth value.
        condition: ExprId,
        /// Where it goes when that is true.
        then: BlockId,
        /// Where it goes when that is false.
        otherwise: BlockId,
    },
    /// Goes one of many ways.
    Switch {
        /// The value compared, of at most 64 bits.
        value: ExprId,
        /// Bit patterns in increasing order, each with its block.
        cases: Vec<(u64, BlockId)>,
        /// Where every other value goes.
        default: BlockId,
    },
    /// Returns the function's results.
    Return(SmallVec<[ExprId; 2]>),
    /// Stops the program on purpose.
    Trap,
    /// Control never gets here, as after a call that does not return.
    #[default]
    Unreachable,
}

impl Terminator {
    /// The targets, with repeats.
    #[inline]
    pub fn successors(&self) -> impl DoubleEndedIterator<Item = BlockId> + '_ {
        let (cases, last, count): (&[(u64, BlockId)], _, _) = match *self {
            Terminator::Jump(target) => (&[], [target; 2], 1),
            Terminator::Branch { then, otherwise, .. } => (&[], [then, otherwise], 2),
            Terminator::Switch { ref cases, default, .. } => (cases, [default; 2], cases.len() + 1),
            Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => (&[], [BlockId::ENTRY; 2], 0),
        };
        (0..count).map(move |at| cases.get(at).map_or(last[at % 2], |case| case.1))
    }

    /// Replaces the targets.
    pub fn map_successors(&mut self, mut replace: impl FnMut(BlockId) -> BlockId) {
        let update = |target: &mut BlockId| *target = replace(*target);
        match self {
            Terminator::Jump(target) => [target].into_iter().for_each(update),
            Terminator::Branch { then, otherwise, .. } => [then, otherwise].into_iter().for_each(update),
            Terminator::Switch { cases, default, .. } => {
                cases.iter_mut().map(|(_, target)| target).chain([default]).for_each(update)
            }
            Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => {}
        }
    }

    /// Where a jump goes, or a branch or a switch whose operand has this value.
    pub fn target_for(&self, operand: u128) -> Option<BlockId> {
        match self {
            Terminator::Jump(target) => Some(*target),
            Terminator::Branch { then, otherwise, .. } => Some(if operand != 0 { *then } else { *otherwise }),
            Terminator::Switch { cases, default, .. } => {
                Some(cases.binary_search_by_key(&operand, |&(case, _)| case.into()).map_or(*default, |at| cases[at].1))
            }
            Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => None,
        }
    }

    /// The expressions that it evaluates.
    #[inline]
    pub fn exprs(&self) -> &[ExprId] {
        match self {
            Terminator::Branch { condition: value, .. } | Terminator::Switch { value, .. } => {
                std::slice::from_ref(value)
            }
            Terminator::Return(values) => values,
            Terminator::Jump(_) | Terminator::Trap | Terminator::Unreachable => &[],
        }
    }

    /// Replaces the expressions that it evaluates.
    #[inline]
    pub fn map_exprs(&mut self, mut replace: impl FnMut(ExprId) -> ExprId) {
        match self {
            Terminator::Branch { condition: value, .. } | Terminator::Switch { value, .. } => *value = replace(*value),
            Terminator::Return(values) => values.iter_mut().for_each(|value| *value = replace(*value)),
            Terminator::Jump(_) | Terminator::Trap | Terminator::Unreachable => {}
        }
    }
}

/// Phis, then statements, then a terminator.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// A name for the text form. Without one the block prints by its number.
    pub label: Option<Arc<str>>,
    /// The phis.
    pub phis: Vec<Phi>,
    /// The statements.
    pub stmts: Vec<Stmt>,
    /// How it ends.
    pub terminator: Terminator,
    /// The address of the instruction that the terminator came from.
    pub terminator_origin: u64,
}

impl Block {
    /// Visits the expressions of the statements and the terminator, but not the phis' sources.
    #[inline]
    pub fn for_each_expr(&self, mut visit: impl FnMut(ExprId)) {
        self.stmts.iter().for_each(|stmt| stmt.for_each_expr(&mut visit));
        self.terminator.exprs().iter().copied().for_each(visit);
    }

    /// Replaces the expressions of the statements and the terminator, but not the phis' sources.
    #[inline]
    pub fn map_exprs(&mut self, mut replace: impl FnMut(ExprId) -> ExprId) {
        self.stmts.iter_mut().for_each(|stmt| stmt.map_exprs(&mut replace));
        self.terminator.map_exprs(replace);
    }

    /// Replaces the phis' sources on the edge from one predecessor.
    #[inline]
    pub fn map_sources_from(&mut self, predecessor: BlockId, mut replace: impl FnMut(ExprId) -> ExprId) {
        let edge =
            self.phis.first().and_then(|phi| phi.sources.binary_search_by_key(&predecessor, |&(from, _)| from).ok());
        if let Some(edge) = edge {
            self.phis.iter_mut().for_each(|phi| phi.sources[edge].1 = replace(phi.sources[edge].1));
        }
    }

    /// Replaces the phis' sources.
    #[inline]
    pub fn map_phi_sources(&mut self, mut replace: impl FnMut(ExprId) -> ExprId) {
        self.phis.iter_mut().flat_map(|phi| &mut phi.sources).for_each(|(_, source)| *source = replace(*source));
    }
}
