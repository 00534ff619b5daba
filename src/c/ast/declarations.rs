//! Declarations and function definitions.

use std::sync::Arc;

use super::expressions::{ExprId, Exprs, Member, Qualifier, VariableId};
use super::list::List;
use super::runs::RunItem;
use super::statements::{Stmt, Stmts};
use crate::c::names::{GlobalId, LocalName};
use crate::c::types::{Signature, Type};

/// How many values of its type a declaration holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Single,
    Array(u64),
    /// An array of unknown length.
    IncompleteArray,
}

/// The type of a declared object.
#[derive(Clone, Copy, Debug)]
pub struct DeclaredType {
    pub element: Type,
    pub extent: Extent,
    pub qualifier: Qualifier,
}

impl DeclaredType {
    pub fn new(element: Type, extent: Extent) -> DeclaredType {
        DeclaredType { element, extent, qualifier: Qualifier::None }
    }
}

impl From<Type> for DeclaredType {
    fn from(ty: Type) -> DeclaredType {
        DeclaredType::new(ty, Extent::Single)
    }
}

/// What follows or precedes a declarator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// The name for the linker. It comes first, and `names::fits_asm_label` holds of it.
    AsmLabel(Arc<str>),
    /// It is another name for the symbol that the linker knows by this one.
    Alias(Arc<str>),
    Aligned(u64),
    Common,
    /// It runs before `main`, with this priority.
    Constructor(u16),
    Hidden,
    /// It is placed in this section, in the order of the definitions, with this alignment.
    InOrder(String, u64),
    NoReturn,
    ReturnsTwice,
    Used,
    Weak,
}

/// A storage class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    None,
    Extern,
    Static,
}

/// A parameter or a local variable.
#[derive(Clone, Debug)]
pub struct Variable {
    /// An identifier that nothing else in scope has.
    pub name: LocalName,
    pub ty: DeclaredType,
    pub alignment: Option<u32>,
    /// Its place in a run, for a parameter that is passed on.
    pub passed_on: Option<RunItem>,
}

impl Variable {
    pub fn new(name: LocalName, ty: impl Into<DeclaredType>) -> Variable {
        Variable { name, ty: ty.into(), alignment: None, passed_on: None }
    }
}

/// The declaration or the definition of a variable at file scope.
#[derive(Clone, Debug)]
pub struct GlobalVariable {
    pub name: GlobalId,
    pub ty: DeclaredType,
    pub storage: Storage,
    pub is_thread_local: bool,
    pub attributes: Vec<Attribute>,
    pub initializer: Option<ExprId>,
}

/// What a prototype and a definition both say of a function.
#[derive(Clone, Debug)]
pub struct FunctionHeader {
    pub name: GlobalId,
    pub signature: Signature,
    pub storage: Storage,
    pub attributes: Vec<Attribute>,
}

/// A function with its body, which has arenas of its own.
pub struct FunctionDefinition {
    /// Any texts, for comments above it.
    pub comments: Vec<String>,
    pub header: FunctionHeader,
    pub params: Vec<VariableId>,
    pub body: List<Stmt>,
    /// The table that [`VariableId`] indexes.
    pub variables: Vec<Variable>,
    pub stmts: Stmts,
    pub exprs: Exprs,
}

/// One member in the definition of a struct.
#[derive(Clone, Copy, Debug)]
pub struct DataMember {
    pub name: Member,
    pub ty: DeclaredType,
}

/// Something at file scope.
pub enum Item {
    Prototype(FunctionHeader),
    Function(Box<FunctionDefinition>),
    Variable(GlobalVariable),
    /// The packed struct of a group of neighbouring variables.
    Group(GlobalId, Vec<DataMember>),
    /// A macro that makes a variable's name stand for an expression.
    Define(GlobalId, ExprId),
    Undefine(GlobalId),
}

/// What a batch has at file scope, besides its types and its functions.
#[derive(Default)]
pub struct Batch {
    /// What precedes the functions, in runs that blank lines set apart.
    pub paragraphs: Vec<Vec<Item>>,
    /// What follows them.
    pub closing: Vec<Item>,
    pub exprs: Exprs,
    /// Whether a function of the C library is declared, with types that the compilers would warn of.
    pub declares_builtins: bool,
}
