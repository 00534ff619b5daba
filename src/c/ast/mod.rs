//! The abstract syntax tree of the C: typed expressions, statements and declarations, with no text in them.
//!
//! Nodes live in arenas, and name entities by id. The constructors of [`Exprs`] give each expression the type that C
//! gives it. Parentheses, braces, suffixes and escapes are left to the `writer`.

mod declarations;
mod expressions;
mod list;
mod operators;
mod runs;
mod statements;

pub use declarations::{
    Alias, AliasKind, Attribute, Batch, DataMember, DeclaredType, Directive, Extent, FunctionDefinition,
    FunctionHeader, GlobalVariable, Item, Storage, Variable, View,
};
pub use expressions::{
    Builtin, Entity, Expr, ExprId, Exprs, HelperId, Integer, Macro, Member, Qualifier, Radix, VariableId,
};
pub use list::List;
pub use operators::{Infix, Prefix};
pub use runs::{Carrier, Run, RunItem, RunKind};
pub use statements::{Case, Label, Stmt, StmtKind, Stmts};
