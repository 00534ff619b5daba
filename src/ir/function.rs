//! Functions, with their parameters, results and stack slots.

use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use super::{Arena, Block, BlockId, Class, ExprId, Slot, VarId};
use crate::types::TypeRef;

/// A parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// The variable that holds it at entry.
    pub var: VarId,
    /// Its class.
    pub class: Class,
    /// Its name in the source program, where that is known. Untrusted text.
    pub source_name: Option<Arc<str>>,
    /// Its type in the source program, where that is known. It changes no meaning.
    pub source_type: Option<TypeRef>,
    /// Whether it only passes through to unknown code, in case its register holds an argument. It means the same as any
    /// other parameter, but the C gives one word to each run of neighbours that have this set.
    pub is_passed_on: bool,
}

impl Param {
    /// A parameter of which nothing else is known.
    pub fn new(var: VarId, class: Class) -> Param {
        Param { var, class, source_name: None, source_type: None, is_passed_on: false }
    }
}

/// An object in the frame, which stays in memory and dies on return.
///
/// Only an address computed from its own [`Expr::Frame`](super::Expr::Frame) reaches it, so two slots never alias, and
/// one may escape while another does not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackSlot {
    /// Where it starts, in bytes from the stack pointer at entry.
    pub offset: i64,
    /// Its size in bytes.
    pub size: u64,
    /// A power of two. The C keeps each byte's address modulo this, given that the stack pointer before the call, which
    /// is 8 above that at entry, is a multiple of it.
    pub align: u32,
    /// Its type in the source program, where that is known. It changes no meaning.
    pub ty: Option<TypeRef>,
}

impl StackSlot {
    /// The alignment of the stack at a call.
    pub const STACK_ALIGN: u32 = 16;

    /// A slot without a type that covers these offsets, and keeps the stack's alignment.
    pub fn covering(offsets: Range<i64>) -> StackSlot {
        let size = offsets.end.max(offsets.start).abs_diff(offsets.start);
        StackSlot { offset: offsets.start, size, align: StackSlot::STACK_ALIGN, ty: None }
    }

    /// The offsets of its bytes.
    pub fn offsets(&self) -> Range<i64> {
        self.offset..self.offset.saturating_add_unsigned(self.size)
    }
}

/// Whether names may be reassigned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// Names may be reassigned, and one that is not yet assigned is undefined.
    #[default]
    Mutable,
    /// Each variable has one definition, which dominates its uses.
    Ssa,
}

/// A function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Its name, which is untrusted text.
    pub name: Arc<str>,
    /// Its address.
    pub address: u64,
    /// Whether names may be reassigned.
    pub form: Form,
    /// The parameters.
    pub params: Vec<Param>,
    /// Whether more arguments may follow the parameters.
    pub variadic: bool,
    /// The types of its results.
    pub results: Vec<Slot>,
    /// The objects in its frame, which do not overlap. Without any, the first slot's base may still be used.
    pub stack_slots: Vec<StackSlot>,
    /// What was guessed where the code left a fact open, each with what would settle it. Untrusted text.
    pub guesses: Vec<Arc<str>>,
    /// The blocks, the entry first.
    pub blocks: Vec<Block>,
    /// The expressions, variables and symbols.
    pub exprs: Arena,
}

impl Index<BlockId> for Function {
    type Output = Block;

    #[inline]
    fn index(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }
}

impl IndexMut<BlockId> for Function {
    #[inline]
    fn index_mut(&mut self, id: BlockId) -> &mut Block {
        &mut self.blocks[id.index()]
    }
}

impl Function {
    /// The ids of all blocks.
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + ExactSizeIterator + use<> {
        (0..self.blocks.len()).map(BlockId::new)
    }

    /// Adds an empty block, which ends in [`Terminator::Unreachable`](super::Terminator::Unreachable).
    pub fn add_block(&mut self) -> BlockId {
        self.blocks.push(Block::default());
        BlockId::new(self.blocks.len() - 1)
    }

    /// The number of phis, statements and terminators.
    pub fn statement_count(&self) -> usize {
        self.blocks.iter().map(|block| block.phis.len() + block.stmts.len() + 1).sum()
    }

    /// Visits every expression that the function evaluates, the phis' sources included.
    #[inline]
    pub fn for_each_expr(&self, mut visit: impl FnMut(ExprId)) {
        for block in &self.blocks {
            block.phis.iter().flat_map(|phi| &phi.sources).for_each(|&(_, source)| visit(source));
            block.for_each_expr(&mut visit);
        }
    }

    /// Replaces every expression that the function evaluates, the phis' sources included.
    #[inline]
    pub fn map_exprs(&mut self, mut replace: impl FnMut(&mut Arena, ExprId) -> ExprId) {
        for block in &mut self.blocks {
            block.map_phi_sources(|source| replace(&mut self.exprs, source));
            block.map_exprs(|expr| replace(&mut self.exprs, expr));
        }
    }

    /// Replaces the uses of the variables for which `replacement` has a value.
    pub fn replace_vars(&mut self, replacement: impl Fn(VarId) -> Option<ExprId>) {
        self.map_exprs(|exprs, expr| match exprs.reads_any(expr, |var| replacement(var).is_some()) {
            true => exprs.replace_vars(expr, &mut &replacement),
            false => expr,
        });
    }

    /// Keeps only these blocks, in this order. Phis lose their sources from the others, which no kept block may target.
    pub fn reorder_blocks(&mut self, order: &[BlockId]) {
        let mut renumbered = vec![None; self.blocks.len()];
        order.iter().enumerate().for_each(|(new, old)| renumbered[old.index()] = Some(BlockId::new(new)));
        if order.is_sorted() {
            let mut is_kept = renumbered.iter().map(Option::is_some);
            self.blocks.retain(|_| is_kept.next() == Some(true));
        } else {
            self.blocks = order.iter().map(|old| std::mem::take(&mut self.blocks[old.index()])).collect();
        }
        for block in &mut self.blocks {
            block.terminator.map_successors(|old| renumbered[old.index()].expect("a kept block targets a kept block"));
            for phi in &mut block.phis {
                phi.sources.retain_mut(|(from, _)| renumbered[from.index()].map(|new| *from = new).is_some());
                if !phi.sources.is_sorted_by_key(|&(from, _)| from) {
                    phi.sources.sort_unstable_by_key(|&(from, _)| from);
                }
            }
        }
    }
}
