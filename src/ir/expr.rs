//! The nodes of expression trees, and the symbols that they name.

use std::sync::Arc;

use super::ids::{ExprId, LoadId, StackSlotId, SymbolId, VarId};
use super::{BinaryOp, TernaryOp, UnaryOp};
use crate::types::TypeRef;

/// One node of an expression tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A bit pattern.
    Const(u128),
    /// A variable's value.
    Var(VarId),
    /// A symbol's address.
    Symbol(SymbolId),
    /// The stack pointer at entry, as the base of the addresses in one stack slot. To the passes each slot's is a value
    /// of its own, so an address keeps its slot however its offsets are folded.
    Frame(StackSlotId),
    /// A value that the code never set: any value, chosen anew at each evaluation. The interpreter chooses zero.
    Undefined,
    /// Little-endian memory at an address, as it is when the statement starts. A load occurs once in a function.
    Load(ExprId, LoadId),
    /// An operator and its operand.
    Unary(UnaryOp, ExprId),
    /// An operator and its operands.
    Binary(BinaryOp, ExprId, ExprId),
    /// An operator and its three operands.
    Ternary(TernaryOp, ExprId, ExprId, ExprId),
    /// The second operand if the first is true, else the third. All three are evaluated.
    Select(ExprId, ExprId, ExprId),
}

impl Expr {
    /// The operands, left to right.
    #[inline]
    pub fn operands(self) -> impl DoubleEndedIterator<Item = ExprId> + ExactSizeIterator {
        let none = ExprId::new(0);
        let (operands, count) = match self {
            Expr::Const(_) | Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined => ([none; 3], 0),
            Expr::Load(a, _) | Expr::Unary(_, a) => ([a, none, none], 1),
            Expr::Binary(_, a, b) => ([a, b, none], 2),
            Expr::Ternary(_, a, b, c) | Expr::Select(a, b, c) => ([a, b, c], 3),
        };
        (0..count).map(move |at| operands[at])
    }

    /// Visits the operands, left to right.
    #[inline(always)]
    pub fn for_each_operand(self, mut visit: impl FnMut(ExprId)) {
        self.map(|operand| {
            visit(operand);
            operand
        });
    }

    /// The same node over other operands.
    #[inline(always)]
    pub fn map(self, mut replace: impl FnMut(ExprId) -> ExprId) -> Expr {
        match self {
            Expr::Const(_) | Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined => self,
            Expr::Load(a, id) => Expr::Load(replace(a), id),
            Expr::Unary(op, a) => Expr::Unary(op, replace(a)),
            Expr::Binary(op, a, b) => Expr::Binary(op, replace(a), replace(b)),
            Expr::Ternary(op, a, b, c) => Expr::Ternary(op, replace(a), replace(b), replace(c)),
            Expr::Select(a, b, c) => Expr::Select(replace(a), replace(b), replace(c)),
        }
    }
}

/// What lies at a symbol's address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    /// Code.
    Function,
    /// Data.
    Data,
    /// Data of which each thread has its own.
    ThreadLocal,
    /// Read-only text, here without its closing NUL.
    String(Arc<[u8]>),
}

/// A named address. It is not a constant to the passes, because the linker chooses it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// The name, which is untrusted text. Two symbols may share one.
    pub name: Arc<str>,
    /// The value that the interpreter gives it.
    pub address: u64,
    /// What lies there.
    pub kind: SymbolKind,
    /// The type of that in the source program, where it is known. It changes no meaning.
    pub ty: Option<TypeRef>,
}

impl Symbol {
    /// A symbol without a type.
    pub fn new(name: impl Into<Arc<str>>, address: u64, kind: SymbolKind) -> Symbol {
        Symbol { name: name.into(), address, kind, ty: None }
    }
}
