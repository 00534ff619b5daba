//! Statements, each with the instruction that it comes from.

use std::ops::Index;

use super::expressions::{ExprId, VariableId};
use super::list::{List, Pool};

/// The target of a `goto`, by its number in the function.
#[derive(Clone, Copy, Debug)]
pub struct Label(pub u32);

#[derive(Clone, Copy, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    /// The address of its instruction. For a statement with a body, that is the one that tests its condition.
    pub origin: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum StmtKind {
    Expr(ExprId),
    /// Declares variables of one type, without values.
    Declare(List<VariableId>),
    /// Declares a variable with its initializer.
    Define(VariableId, ExprId),
    Block(List<Stmt>),
    If {
        condition: ExprId,
        then: List<Stmt>,
        otherwise: List<Stmt>,
    },
    While {
        condition: ExprId,
        body: List<Stmt>,
    },
    DoWhile {
        body: List<Stmt>,
        condition: ExprId,
    },
    /// `init` is empty, or one `Expr` or `Define`.
    For {
        init: List<Stmt>,
        condition: Option<ExprId>,
        steps: List<ExprId>,
        body: List<Stmt>,
    },
    Switch {
        value: ExprId,
        cases: List<Case>,
    },
    Label(Label),
    Goto(Label),
    Break,
    Continue,
    Return(Option<ExprId>),
}

impl StmtKind {
    pub fn is_declaration(&self) -> bool {
        matches!(self, StmtKind::Declare(_) | StmtKind::Define(..))
    }
}

/// The labels at one place of a switch, and the statements up to the next.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub values: List<ExprId>,
    pub is_default: bool,
    pub body: List<Stmt>,
}

/// The statements of one function.
#[derive(Default)]
pub struct Stmts {
    pub lists: Pool<Stmt>,
    pub cases: Pool<Case>,
    pub variables: Pool<VariableId>,
}

impl Stmts {
    pub fn with_capacity(stmts: usize) -> Stmts {
        Stmts { lists: Pool::with_capacity(stmts), ..Stmts::default() }
    }
}

impl Index<List<Stmt>> for Stmts {
    type Output = [Stmt];

    fn index(&self, list: List<Stmt>) -> &[Stmt] {
        &self.lists[list]
    }
}
