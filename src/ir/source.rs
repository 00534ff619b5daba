//! What is known of the source program. Like debug metadata, it changes no meaning, and the text form leaves it out.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::VarId;
use crate::types::TypeRef;

/// A parameter or a local variable of the source.
#[derive(Clone, Debug)]
pub struct SourceVariable {
    /// Its name, which is untrusted text.
    pub name: Option<Arc<str>>,
    /// Its type.
    pub ty: TypeRef,
    /// Whether it is a parameter.
    pub is_parameter: bool,
}

/// The declared types of the values that a function takes and gives. One that is only a part of its type has none.
#[derive(Clone, Debug, Default)]
pub struct SourceSignature {
    /// One for each parameter of the IR.
    pub params: Vec<Option<TypeRef>>,
    /// That of its only result.
    pub result: Option<TypeRef>,
    /// The struct that is passed by value, if that is all that the function takes on the stack.
    pub stacked: Option<SourceVariable>,
}

/// What declarations say about the things that one function names.
#[derive(Clone, Debug, Default)]
pub struct SourceInfo {
    /// The variable of the source whose value each variable holds.
    pub variables: FxHashMap<VarId, Arc<SourceVariable>>,
    /// The variables that lie in the frame, each with its offset from the stack pointer at entry.
    pub objects: Vec<(i64, Arc<SourceVariable>)>,
    /// The variables that the user has declared in registers, each with its handle: the address of the instruction that
    /// first assigns it, as `0x1140`, or as `0x1140.2` if that assigns several.
    pub locals: Vec<(Arc<str>, Arc<SourceVariable>)>,
    /// The signatures of the function and of its callees, by their addresses.
    pub functions: FxHashMap<u64, Arc<SourceSignature>>,
    /// The types of variables, by their addresses.
    pub data: FxHashMap<u64, TypeRef>,
    /// Whether the function was compiled without optimization, so that its blocks are the source's, in their order.
    pub is_unoptimized: bool,
    /// Whether such a function shows that it returns only at its end.
    pub has_one_return: bool,
    /// Whether it is optimized, and its result is only what its code leaves in a register.
    pub has_leftover_result: bool,
    /// Whether it is variadic, and does not read how many vectors it is passed. Its callers may then not say.
    pub ignores_vector_count: bool,
    /// Whether an argument's register depends on its position among all, and not only among those of its class.
    pub is_positional: bool,
    /// Whether the file defines a function that a compiler may call for a string builtin, which then means something else.
    pub has_own_string_functions: bool,
}

impl SourceInfo {
    /// Whether a parameter of the function at an address is declared as System V's `va_list`.
    pub fn takes_list(&self, function: u64, at: usize) -> bool {
        use crate::types::Type;
        let Some(Some(TypeRef { types, id })) = self.functions.get(&function).and_then(|it| it.params.get(at)) else {
            return false;
        };
        matches!(types.kind(*id), &Type::Pointer(target) if matches!(types.kind(target), Type::Record(record)
            if matches!(record.name.as_deref(), Some("va_list" | "__va_list_tag"))))
    }

    /// Says that a variable holds what another does, unless something is known of it.
    #[inline]
    pub fn inherit(&mut self, var: VarId, from: VarId) {
        if !self.variables.is_empty()
            && let Some(source) = self.variables.get(&from).cloned()
        {
            self.variables.entry(var).or_insert(source);
        }
    }

    /// Whether a copy gives one variable of the source the value of another, and so is a statement of the source.
    #[inline]
    pub fn are_distinct(&self, dst: VarId, from: VarId) -> bool {
        self.is_local(dst) && self.variables.get(&from).is_some_and(|other| other.name != self.variables[&dst].name)
    }

    /// Whether a variable is a local of the source, and so reads best with a statement of its own.
    #[inline]
    pub fn is_local(&self, var: VarId) -> bool {
        !self.variables.is_empty() && self.variables.get(&var).is_some_and(|source| !source.is_parameter)
    }
}
