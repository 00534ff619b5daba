//! The constructor that applies the relocations for which C has no constant expression.

use crate::binary::{Relocation, RelocationKind};
use crate::c::address::{AddressConstant, Object, StaticVariable};
use crate::c::ast::{
    Attribute, Builtin, ExprId, Exprs, FunctionDefinition, FunctionHeader, Infix, Prefix, Stmt, StmtKind, Stmts,
    Storage,
};
use crate::c::names::GlobalId;
use crate::c::types::{Signature, Type};
use crate::ir::Width;

/// The first priority that a program may use.
const EARLIEST: u16 = 101;

/// A field that is filled in when the program starts.
pub struct Patch<'a> {
    /// The variable that holds it, and that one's address in the file.
    pub variable: StaticVariable,
    pub start: u64,
    pub field: &'a Relocation,
    pub target: AddressConstant,
}

impl Patch<'_> {
    /// What an address of the file is at run time, as an offset from the variable.
    fn place(&self, address: u64) -> AddressConstant {
        AddressConstant { base: Object::Variable(self.variable), offset: address.wrapping_sub(self.start) as i64 }
    }

    fn assignment(&self, exprs: &mut Exprs) -> ExprId {
        let ty = Type::int(Width::from_bits(8 * u32::from(self.field.size)).unwrap_or(Width::W8), false);
        let pointer = self.place(self.field.address).typed(ty.pointer(), exprs);
        let (field, target) = (exprs.prefix(Prefix::Dereference, pointer), self.target.typed(Type::WORD, exprs));
        let base = match self.field.kind {
            RelocationKind::Absolute | RelocationKind::RelativeTo(0) => return exprs.assign(field, target),
            RelocationKind::RelativeTo(base) => self.place(base).typed(Type::WORD, exprs),
            RelocationKind::ThreadOffset => {
                let pointer = exprs.call_builtin(Builtin::ThreadPointer, &[]);
                exprs.cast(pointer, Type::WORD)
            }
        };
        let distance = exprs.infix(Infix::Sub, target, base);
        exprs.assign(field, distance)
    }
}

pub fn constructor(name: GlobalId, patches: &[Patch]) -> FunctionDefinition {
    let (mut exprs, mut stmts) = (Exprs::default(), Stmts::default());
    let statement = |patch: &Patch| Stmt { kind: StmtKind::Expr(patch.assignment(&mut exprs)), origin: None };
    let body = stmts.lists.add(patches.iter().map(statement));
    let attributes = vec![Attribute::Constructor(EARLIEST)];
    let header = FunctionHeader { name, signature: Signature::default(), storage: Storage::Static, attributes };
    FunctionDefinition {
        frames: Vec::new(),
        comments: Vec::new(),
        header,
        params: Vec::new(),
        body,
        variables: Vec::new(),
        stmts,
        exprs,
    }
}
