//! Declarations and function definitions.

use std::sync::Arc;

use super::expressions::{ExprId, Exprs, Member, Qualifier, VariableId};
use super::list::List;
use super::runs::RunItem;
use super::statements::{Stmt, Stmts};
use crate::binary::Visibility;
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
    AlignedCode(u64),
    Common,
    /// It runs before `main`, with this priority.
    Constructor(u16),
    /// It runs after `main`, with this priority.
    Destructor(u16),
    /// It is a function that a rebuilt file exports.
    Exported,
    Hidden,
    /// It is the function that the resolver with this name for the linker chooses.
    Ifunc(Arc<str>),
    /// It is placed in this section, in the order of the definitions, with this alignment.
    InOrder(String, u64),
    /// It is a function of a rebuilt file that no other file sees.
    Internal,
    /// The compiler takes no name in this definition for a library's function, and adds no call to one.
    NoBuiltins,
    /// Its callers are compiled as if they could not see it.
    NoIpa,
    NoReturn,
    /// Like [`Attribute::AsmLabel`], with the prefix that the platform gives C's names.
    PrefixedLabel(Arc<str>),
    Protected,
    ReturnsTwice,
    Section(String),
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
    /// The variable of each stack slot.
    pub frames: Vec<VariableId>,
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
    /// A part of the definition of a group, with some items of its initializer. The first part has the variable.
    Values {
        head: Option<Box<GlobalVariable>>,
        values: Vec<ExprId>,
        is_last: bool,
    },
    /// The packed struct of a group of neighbouring variables.
    Group(GlobalId, Vec<DataMember>),
    /// A macro that makes a variable's name stand for an expression.
    Define(GlobalId, ExprId),
    /// A macro that sends the calls to a function through a pointer of which the compiler knows nothing.
    OpaqueCalls(GlobalId, Signature),
    Undefine(GlobalId),
    Directive(Directive),
    View(View),
    /// From here on views stand for their places, or else for their own names.
    ViewsArePlaces(bool),
    /// Any text.
    Comment(String),
}

/// A macro that makes a name stand for the variable at an address.
pub struct View {
    pub name: GlobalId,
    /// Its type, or that of its elements.
    pub ty: Type,
    pub is_array: bool,
    pub address: ExprId,
}

#[derive(Clone, Copy)]
pub enum AliasKind {
    Function,
    /// The function that the target chooses.
    Indirect,
    Variable {
        size: u64,
        is_thread_local: bool,
    },
}

/// A symbol that lies so many bytes past another.
pub struct Alias {
    pub name: Arc<str>,
    pub target: Arc<str>,
    pub offset: i64,
    pub kind: AliasKind,
    pub is_weak: bool,
    pub visibility: Visibility,
}

/// What only the assembler can say of a symbol. `names::is_plain_symbol` holds of each name and version.
pub enum Directive {
    /// The symbol with this label is `name@version`.
    Version {
        label: Arc<str>,
        name: Arc<str>,
        is_defined: bool,
    },
    /// The symbol stands for a number.
    Absolute {
        name: Arc<str>,
        value: u64,
        is_weak: bool,
        is_hidden: bool,
    },
    Alias(Alias),
}

/// What a batch has at file scope, besides its types and its functions.
#[derive(Default)]
pub struct Batch {
    /// What precedes the functions, in runs that blank lines set apart.
    pub paragraphs: Vec<Vec<Item>>,
    /// Those of the paragraphs that define the data.
    pub data: std::ops::Range<usize>,
    /// What follows them.
    pub closing: Vec<Item>,
    pub exprs: Exprs,
    /// Whether a function of the C library is declared, with types that the compilers would warn of.
    pub declares_builtins: bool,
    /// The symbols of a file that the C names or should export, and does not define.
    pub undefined: Vec<Arc<str>>,
    /// What is guessed about the data.
    pub guesses: Vec<String>,
}
