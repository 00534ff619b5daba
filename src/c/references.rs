//! Where the text of a function names a function, a variable or a string, and what it does with it there.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::address::Object;
use super::ast::{Entity, Expr, ExprId, Exprs, Infix, Member, Prefix};
use super::draft::Draft;
use super::link::Plan;
use super::names::GlobalId;
use super::types::Types;
use super::writer::Mention;

/// What a function does with something that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// It is that function, and this is the name in its header.
    Definition,
    /// It calls it.
    Call,
    /// It loads from it.
    Read,
    /// It stores to it, and may load from it first.
    Write,
    /// It takes its address.
    Address,
}

/// A name or a literal in the text of a definition.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    /// Where it starts in the text.
    pub offset: usize,
    /// The address of what it stands for.
    pub address: u64,
    /// What is done with that.
    pub usage: Usage,
}

#[derive(PartialEq, Eq, Hash)]
enum Spelling {
    Name(GlobalId),
    Literal(Arc<[u8]>),
}

pub(super) fn resolve(
    mentions: &[Mention],
    draft: &Draft,
    plan: &Plan,
    exprs: &Exprs,
    types: &Types,
) -> Vec<Reference> {
    // Each with its address, and whether the name is an lvalue and not a pointer.
    let mut known = FxHashMap::default();
    for (symbol, constant) in draft.tree.symbols.iter().zip(&plan.symbols) {
        let (spelling, is_lvalue) = match &constant.base {
            Object::Function(name) => (Spelling::Name(*name), false),
            Object::Variable(variable) => (Spelling::Name(variable.name), !variable.is_array),
            Object::String(bytes) | Object::WideString(bytes, _) => (Spelling::Literal(bytes.clone()), false),
            Object::ThreadPointer | Object::SegmentBase => continue,
        };
        known.entry(spelling).or_insert((symbol.address.wrapping_sub(constant.offset as u64), is_lvalue));
    }
    let reference = |&Mention { offset, ref path }: &Mention| {
        let Some(&own) = path.last() else {
            return Some(Reference { offset, address: draft.address, usage: Usage::Definition });
        };
        let &(address, is_lvalue) = known.get(&match exprs[own] {
            Expr::Name(Entity::Global(name)) => Spelling::Name(name),
            Expr::String(bytes) | Expr::WideString(bytes, _) => Spelling::Literal(exprs[bytes].into()),
            _ => return None,
        })?;
        Some(Reference { offset, address, usage: usage(path, is_lvalue, exprs, types) })
    };
    mentions.iter().filter_map(reference).collect()
}

/// Follows the object, or the pointer to it, out through the expressions around its name.
fn usage(path: &[ExprId], mut is_lvalue: bool, exprs: &Exprs, types: &Types) -> Usage {
    let is_array =
        |member| matches!(member, Member::Named(id, at) if types.as_array(types[id].members[at as usize].ty).is_some());
    for pair in path.windows(2).rev() {
        let inner = pair[1];
        is_lvalue = match (is_lvalue, exprs[pair[0]]) {
            (true, Expr::Dot(_, member)) | (false, Expr::Arrow(_, member)) => !is_array(member),
            (true, Expr::Prefix(Prefix::AddressOf, _)) => false,
            (true, Expr::Assign(_, target, _)) if target == inner => return Usage::Write,
            (true, Expr::PreIncrement(..) | Expr::PostIncrement(..)) => return Usage::Write,
            (true, _) => return Usage::Read,
            (false, Expr::Cast(..) | Expr::Infix(Infix::Add | Infix::Sub, ..)) => false,
            (false, Expr::Prefix(Prefix::Dereference, _)) => true,
            (false, Expr::Index(array, _)) if array == inner => types.as_array(exprs.ty(pair[0])).is_none(),
            (false, Expr::Call(callee, _)) if callee == inner => return Usage::Call,
            (false, _) => return Usage::Address,
        };
    }
    if is_lvalue { Usage::Read } else { Usage::Address }
}
