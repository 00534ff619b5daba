//! Functions, blocks, statements and terminators.

use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Arena, ExprId, Operation, VarId, Width, index_type};
use crate::types::TypeRef;

index_type! {
    /// A block of a function.
    BlockId
}

impl BlockId {
    /// The block at which a function starts.
    pub const ENTRY: BlockId = BlockId::new(0);
}

/// The kind of register that carries an argument or a result. A calling convention places values by class and order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// An integer or a pointer.
    Int,
    /// A floating-point value or a vector.
    Float,
    /// A `long double`: the class of just the values of [`Width::W80`] that a function takes or gives. System V passes it in 16 aligned bytes of the
    /// stack, in its turn among the stack arguments, and returns it on the x87's stack. Two results are a complex number,
    /// the real part first, and no result of another class goes with them.
    Extended,
}

impl Class {
    /// The class of a value of this width, unless it is said to be [`Class::Float`].
    pub fn default_for(width: Width) -> Class {
        if width == Width::W80 { Class::Extended } else { Class::Int }
    }
}

/// The type of one result of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// Its width.
    pub width: Width,
    /// Its class.
    pub class: Class,
}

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

/// An operation with an effect, whose meaning is known. Passes treat it as they treat any call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    /// `old = (address, value)`: stores `value`.
    AtomicExchange,
    /// `old = (address, value)`: stores `old + value`.
    AtomicAdd,
    /// `old = (address, value)`: stores `value - old`.
    AtomicSubtractFrom,
    /// `old = (address, value)`: stores `old & value`.
    AtomicAnd,
    /// `old = (address, value)`: stores `old | value`.
    AtomicOr,
    /// `old = (address, value)`: stores `old ^ value`.
    AtomicXor,
    /// `old = (address, expected, value)`: stores `value` if `old` is `expected`.
    AtomicCompareExchange,
    /// `()`: orders memory accesses.
    Fence,
    /// `(to, from, count)`: copies `count` elements of this width, one at a time from the lowest address.
    CopyForward(Width),
    /// `(to, value, count)`: stores `count` copies of `value`.
    Fill,
    /// `address = (size)`: takes `size` bytes from the stack, until the function returns or [`Intrinsic::StackRestore`]
    /// frees them.
    Allocate,
    /// `mark = ()`: marks the stack, as LLVM's `stacksave` does. The mark is a word that is good for nothing but
    /// [`Intrinsic::StackRestore`]: it is not an address.
    StackSave,
    /// `(mark)`: frees all that this call of the function has allocated since it made the mark. Later marks end too.
    StackRestore,
    /// `address = ()`: where a variadic function's unnamed stack arguments start.
    VariadicArea,
    /// `value = (address)`: a volatile load, at the width of its result. Being a call, it is never removed, merged,
    /// repeated or narrowed, and it keeps its place among all loads, stores and calls.
    VolatileLoad,
    /// `(address, value)`: a volatile store, with the guarantees of [`Intrinsic::VolatileLoad`].
    VolatileStore,
    /// `result = (number, arguments...)`: a Linux system call with up to six arguments, in their order. An argument has
    /// 32 bits if the kernel reads no more. The rest are words.
    SystemCall,
    /// `threw = ()`: whether the call before it ended with an exception, as one bit. That call has to be the last effect
    /// before it in the block.
    ///
    /// The call, this, and a branch on `threw` are LLVM's `invoke`, which [`Builder::invoke`](super::Builder::invoke)
    /// makes. So the edge to a handler is an edge like any other. On it, memory is as the callee left it, the call's
    /// results are undefined, and every other variable is as it was. Without this an exception leaves the function.
    Threw,
    /// `exception = (types...)`: starts a handler, as LLVM's `landingpad` does, and gives the exception object's address.
    /// Each argument is the symbol of a type that it catches, or the constant 0 for any type. An exception that matches
    /// none leaves the function from here.
    Catch,
    /// `exception = (types...)`: like [`Intrinsic::Catch`], but every other exception enters too, to clean up.
    Cleanup,
    /// `selector = ()`: a word that tells which type the last handler was entered for, or 0 for a cleanup.
    Selector,
    /// `vector = (address, mask)`: loads the lanes of this width whose lane of the mask is negative. The others are zero,
    /// and do not fault.
    MaskedLoad(Width),
    /// `(address, mask, vector)`: stores those lanes, and leaves the memory of the others alone.
    MaskedStore(Width),
    /// `vector = (base, mask, indices, scale)`: like [`Intrinsic::MaskedLoad`], but each lane comes from `base` plus its
    /// signed index times `scale`. The second width is that of an index, and the wider of the two limits the lanes.
    Gather(Width, Width),
    /// `value = (value)`: the same value, which has to be there at just this point. Between two of these, arithmetic keeps
    /// its place among the calls that change or read the floating-point environment.
    Pin,
    /// `result = (operands...)`: what the processor does for one instruction.
    Operation(Operation),
}

/// What a call runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// The code at an address: a symbol for a direct call.
    Address(ExprId),
    /// A known operation.
    Intrinsic(Intrinsic),
    /// An instruction that is not modelled, by name. It may read and write any memory.
    Opaque(Arc<str>),
}

/// A call, which may read and write memory and is never removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// What it runs.
    pub callee: Callee,
    /// The arguments.
    pub args: SmallVec<[(ExprId, Class); 6]>,
    /// The variables that take its results.
    pub results: SmallVec<[(VarId, Class); 2]>,
    /// For a variadic callee, how many of the arguments are named.
    pub named_args: Option<u16>,
}

impl Call {
    /// A call with integer arguments and results, or of an intrinsic.
    pub fn new(callee: Callee, args: &[ExprId], results: &[VarId]) -> Call {
        let args = args.iter().map(|&arg| (arg, Class::Int)).collect();
        let results = results.iter().map(|&result| (result, Class::Int)).collect();
        Call { callee, args, results, named_args: None }
    }
}

/// What a statement does. It evaluates all its expressions before it has its effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StmtKind {
    /// `dst = value`.
    Assign {
        /// The variable written.
        dst: VarId,
        /// Its value.
        value: ExprId,
    },
    /// Writes a value to little-endian memory.
    Store {
        /// Where.
        address: ExprId,
        /// What.
        value: ExprId,
    },
    /// A call.
    Call(Box<Call>),
}

/// A statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stmt {
    /// What it does.
    pub kind: StmtKind,
    /// The address of the instruction that it came from.
    pub origin: u64,
}

impl Stmt {
    /// `dst = value`.
    pub fn assign(dst: VarId, value: ExprId, origin: u64) -> Stmt {
        Stmt { kind: StmtKind::Assign { dst, value }, origin }
    }

    /// The destination and the value, if this is an assignment.
    #[inline]
    pub fn as_assign(&self) -> Option<(VarId, ExprId)> {
        if let StmtKind::Assign { dst, value } = self.kind { Some((dst, value)) } else { None }
    }

    /// The intrinsic that it calls, if it calls one.
    pub fn as_intrinsic(&self) -> Option<Intrinsic> {
        let StmtKind::Call(call) = &self.kind else { return None };
        if let Callee::Intrinsic(intrinsic) = call.callee { Some(intrinsic) } else { None }
    }

    /// Whether it is a store or a call.
    #[inline]
    pub fn has_effect(&self) -> bool {
        self.as_assign().is_none()
    }

    /// Visits the expressions that it evaluates.
    #[inline]
    pub fn for_each_expr(&self, mut visit: impl FnMut(ExprId)) {
        match &self.kind {
            StmtKind::Assign { value, .. } => visit(*value),
            StmtKind::Store { address, value } => [*address, *value].into_iter().for_each(visit),
            StmtKind::Call(call) => {
                if let Callee::Address(address) = call.callee {
                    visit(address);
                }
                call.args.iter().for_each(|&(arg, _)| visit(arg));
            }
        }
    }

    /// Replaces the expressions that it evaluates.
    #[inline]
    pub fn map_exprs(&mut self, mut replace: impl FnMut(ExprId) -> ExprId) {
        let mut update = |expr: &mut ExprId| *expr = replace(*expr);
        match &mut self.kind {
            StmtKind::Assign { value, .. } => update(value),
            StmtKind::Store { address, value } => [address, value].into_iter().for_each(update),
            StmtKind::Call(call) => {
                if let Callee::Address(address) = &mut call.callee {
                    update(address);
                }
                call.args.iter_mut().for_each(|(arg, _)| update(arg));
            }
        }
    }

    /// Visits the variables that it writes.
    #[inline]
    pub fn for_each_def(&self, mut visit: impl FnMut(VarId)) {
        match &self.kind {
            StmtKind::Assign { dst, .. } => visit(*dst),
            StmtKind::Store { .. } => {}
            StmtKind::Call(call) => call.results.iter().for_each(|&(result, _)| visit(result)),
        }
    }

    /// Replaces the variables that it writes.
    #[inline]
    pub fn map_defs(&mut self, mut replace: impl FnMut(VarId) -> VarId) {
        match &mut self.kind {
            StmtKind::Assign { dst, .. } => *dst = replace(*dst),
            StmtKind::Store { .. } => {}
            StmtKind::Call(call) => call.results.iter_mut().for_each(|(result, _)| *result = replace(*result)),
        }
    }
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

    /// Adds an empty block, which ends in [`Terminator::Unreachable`].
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
