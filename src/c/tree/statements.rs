//! Structured control flow over the nodes of a tree.

use super::nodes::{Kind, NodeId, Tree};
use crate::ir::BlockId;

/// When a loop tests whether to go on.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    Never,
    Before(NodeId),
    After(NodeId),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub init: Option<NodeId>,
    pub test: Test,
    pub step: Vec<NodeId>,
    pub body: Vec<Stmt>,
    /// It has no effect, so a compiler may delete it unless its test is a constant.
    pub is_idle: bool,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub values: Vec<u64>,
    pub is_default: bool,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Do(NodeId),
    If(NodeId, Vec<Stmt>, Vec<Stmt>),
    Loop(Box<Loop>),
    Switch(NodeId, Vec<Case>),
    Label(BlockId),
    Goto(BlockId),
    Break,
    Continue,
}

/// Whether control may run off the end of these statements.
pub fn falls_through(tree: &Tree, stmts: &[Stmt]) -> bool {
    match stmts.last() {
        Some(Stmt::Goto(_) | Stmt::Break | Stmt::Continue) => false,
        Some(&Stmt::Do(node)) => !matches!(tree[node], Kind::Return(_) | Kind::Trap | Kind::Unreachable),
        Some(Stmt::If(_, then, otherwise)) => falls_through(tree, then) || falls_through(tree, otherwise),
        Some(Stmt::Loop(_) | Stmt::Switch(..) | Stmt::Label(_)) | None => true,
    }
}

/// Visits the expressions of statements, in the order in which they are printed.
pub fn for_each_root(stmts: &[Stmt], visit: &mut impl FnMut(NodeId)) {
    for stmt in stmts {
        match stmt {
            Stmt::Do(node) => visit(*node),
            Stmt::If(condition, then, otherwise) => {
                visit(*condition);
                for_each_root(then, visit);
                for_each_root(otherwise, visit);
            }
            Stmt::Loop(looped) => {
                looped.header().for_each(&mut *visit);
                for_each_root(&looped.body, visit);
            }
            Stmt::Switch(value, cases) => {
                visit(*value);
                cases.iter().for_each(|case| for_each_root(&case.body, visit));
            }
            Stmt::Label(_) | Stmt::Goto(_) | Stmt::Break | Stmt::Continue => {}
        }
    }
}

impl Loop {
    /// The expressions outside the body.
    pub fn header(&self) -> impl Iterator<Item = NodeId> {
        let test = match self.test {
            Test::Never => None,
            Test::Before(test) | Test::After(test) => Some(test),
        };
        self.init.into_iter().chain(test).chain(self.step.iter().copied())
    }
}
