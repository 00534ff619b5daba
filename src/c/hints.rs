//! What the text of a function does not say, and a checker needs in order to compare it with the IR.

use std::sync::Arc;

use super::address::Object;
use super::ast::FunctionDefinition;
use super::draft::Draft;
use super::link::{Globals, Plan};
use super::primitive::Primitive;

/// A local variable that holds a stack slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameHint {
    /// Its name.
    pub name: String,
    /// Where it starts, in bytes from the stack pointer at entry.
    pub start: i64,
    /// Where its slot does.
    pub slot_offset: i64,
}

/// Where the things that one function names lie, and what its helpers stand for. A checker verifies all of it.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The function's identifier.
    pub name: String,
    /// The address of each function and variable, by its identifier.
    pub globals: Vec<(String, u64)>,
    /// The address of each string literal, by its bytes with their terminator.
    pub literals: Vec<(Arc<[u8]>, u64)>,
    /// Its variables that lie in memory.
    pub frames: Vec<FrameHint>,
    /// Where the machine code saves the registers that `va_start` leads to, in bytes from the stack pointer at entry.
    pub save_area: Option<i64>,
    /// Whether `va_arg` asks for room for a whole slot, as clang's does, and not just for a byte. On a list that `va_start`
    /// has made, both mean the same.
    pub tests_whole_slots: bool,
    /// Its helpers, by their identifiers.
    pub helpers: Vec<(String, Primitive)>,
}

impl Hints {
    pub(super) fn new(draft: &Draft, plan: &Plan, definition: &FunctionDefinition, globals: &Globals) -> Hints {
        let names = &globals.names;
        let mut hints = Hints { name: names[definition.header.name].into(), ..Hints::default() };
        for (symbol, constant) in draft.tree.symbols.iter().zip(&plan.symbols) {
            let address = symbol.address.wrapping_sub(constant.offset as u64);
            let literal = |bytes: &[u8], unit: u32| ([bytes, &[0; 4][..unit as usize]].concat().into(), address);
            match &constant.base {
                Object::Function(name) => hints.globals.push((names[*name].into(), address)),
                Object::Variable(variable) => hints.globals.push((names[variable.name].into(), address)),
                Object::ThreadPointer => hints.globals.push(("__builtin_thread_pointer".into(), address)),
                Object::SegmentBase => hints.globals.push(("__gs_base".into(), address)),
                Object::String(bytes) => hints.literals.push(literal(bytes, 1)),
                Object::WideString(bytes, unit) => hints.literals.push(literal(bytes, unit.bytes())),
            }
        }
        let regions = globals.views.regions.0.values();
        hints.globals.extend(regions.filter_map(|region| Some((names[region.name?].into(), region.base))));
        for ((frame, slot), variable) in plan.frames.iter().zip(&draft.tree.stack_slots).zip(&definition.frames) {
            hints.frames.push(FrameHint {
                name: definition.variables[variable.index()].name.to_string(),
                start: -frame.depth,
                slot_offset: slot.offset,
            });
        }
        hints.save_area = draft.tree.lists.as_ref().map(|lists| lists.save_area);
        hints.tests_whole_slots = draft.tree.tests_whole_slots;
        hints.helpers.extend(definition.exprs.helpers().map(|helper| (helper.name.clone(), helper.primitive)));
        hints.helpers.push(("__unbounded".into(), Primitive::Bits));
        hints
    }
}
