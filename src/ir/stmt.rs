//! Statements: assignments, stores and calls.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Class, ExprId, Intrinsic, VarId};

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
