//! Reads the parameters and the locals of a function, with where they live.

use std::sync::Arc;

use gimli::{AttributeValue, Expression, Operation, X86_64, constants as dw};

use super::entries::{Entries, Entry};
use super::sections::Reader;
use super::types::TypeReader;
use crate::types::{TypeId, TypeRef};

/// How many scopes deep variables are looked for.
const MAX_NESTING: usize = 64;

/// What an offset in the frame counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FrameBase {
    /// The caller's stack pointer.
    Call,
    FramePointer,
    /// The stack pointer after the prologue.
    StackPointer,
}

/// A place that holds a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Frame(FrameBase, i64),
    /// The register with this DWARF number, from this instruction on.
    Register(u16, u64),
}

pub(crate) struct Variable {
    pub name: Arc<str>,
    pub ty: TypeId,
    pub is_parameter: bool,
    /// Whether its scope is less than the function, so that something else may share its slot.
    pub is_nested: bool,
    pub homes: Vec<Home>,
}

/// A variable at a fixed address.
#[derive(Clone, Debug)]
pub(crate) struct Global {
    /// Its name, which is untrusted text.
    pub name: Arc<str>,
    pub ty: TypeRef,
}

impl Global {
    /// The bytes that it is known to cover. An array of open length covers only its start.
    pub fn size(&self) -> u64 {
        self.ty.types.layout(self.ty.id).map_or(0, |layout| layout.size).max(1)
    }
}

/// The only operation of an expression. Several describe a variable in pieces, or one that has to be computed.
fn only_operation<'a>(entry: &Entry<'a>, expression: Expression<Reader<'a>>) -> Option<Operation<Reader<'a>>> {
    let mut operations = expression.operations(entry.unit.encoding());
    operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
}

fn base_in(register: gimli::Register) -> Option<FrameBase> {
    [(X86_64::RBP, FrameBase::FramePointer), (X86_64::RSP, FrameBase::StackPointer)]
        .into_iter()
        .find(|it| it.0 == register)
        .map(|it| it.1)
}

pub(super) fn of_function<'a>(reader: &mut TypeReader<'a>, function: &Entry<'a>) -> Vec<Variable> {
    let base = function.raw.attr(dw::DW_AT_frame_base).and_then(|base| {
        match only_operation(function, base.exprloc_value()?)? {
            Operation::CallFrameCFA => Some(FrameBase::Call),
            Operation::Register { register } => base_in(register),
            _ => None,
        }
    });
    let (mut scopes, mut found) = (vec![(function.clone(), 0)], Vec::new());
    while let Some((scope, depth)) = scopes.pop() {
        for child in scope.children().unwrap_or_default() {
            match child.tag() {
                dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine if depth < MAX_NESTING => {
                    scopes.push((child, depth + 1))
                }
                dw::DW_TAG_variable => found.extend(variable(reader, &child, base, depth > 0)),
                dw::DW_TAG_formal_parameter if depth == 0 => found.extend(variable(reader, &child, base, depth > 0)),
                _ => {}
            }
        }
    }
    found
}

fn variable<'a>(
    reader: &mut TypeReader<'a>,
    entry: &Entry<'a>,
    base: Option<FrameBase>,
    is_nested: bool,
) -> Option<Variable> {
    let homes = homes(&reader.entries, entry, base).filter(|homes| !homes.is_empty())?;
    let origin = reader.entries.chain(entry, &[dw::DW_AT_abstract_origin])?.pop()?;
    let is_parameter = entry.tag() == dw::DW_TAG_formal_parameter;
    Some(Variable { name: reader.entries.name(&origin)?, ty: reader.type_of(&origin), is_parameter, is_nested, homes })
}

fn homes<'a>(entries: &Entries<'a>, entry: &Entry<'a>, base: Option<FrameBase>) -> Option<Vec<Home>> {
    let home = |expression, start: Option<u64>| match only_operation(entry, expression)? {
        Operation::FrameOffset { offset } => Some(Home::Frame(base?, offset)),
        Operation::RegisterOffset { register, offset, .. } => Some(Home::Frame(base_in(register)?, offset)),
        Operation::Register { register } => Some(Home::Register(register.0, start?)),
        _ => None,
    };
    let mut list = match entry.raw.attr_value(dw::DW_AT_location)? {
        AttributeValue::Exprloc(expression) => return Some(Vec::from_iter(home(expression, None))),
        list => entries.dwarf.attr_locations(&entry.unit, list).ok()??,
    };
    let items = std::iter::from_fn(|| list.next().ok().flatten());
    Some(items.filter_map(|item| home(item.data, Some(item.range.begin))).collect())
}
