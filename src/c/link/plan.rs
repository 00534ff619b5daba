//! What linking has decided about a function, for its translation.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::globals::FunctionId;
use crate::c::address::AddressConstant;
use crate::c::tree::{LocalId, NodeId};
use crate::c::types::Type;

/// How a call reaches its callee.
#[derive(Clone, Copy, Debug)]
pub enum Dispatch {
    /// By name.
    Direct(FunctionId),
    /// Through a pointer of this type.
    Indirect(Type),
    /// Through such a pointer to a function whose declaration has a float where the call has an integer, or the reverse.
    /// clang would convert the argument, and so pass it in the other register. Also to a getter of an earlier batch
    /// that a loop polls, whose call clang would hoist.
    Mismatched(Type),
    Intrinsic,
}

/// The struct that holds a stack slot.
pub struct Frame {
    pub ty: Type,
    /// How far below the stack pointer at entry it starts.
    pub depth: i64,
    /// Its name, if it is one variable.
    pub name: Option<String>,
}

/// The declaration of a function, and an entry for each local, stack slot, symbol and call of its tree.
pub struct Plan {
    pub function: FunctionId,
    pub locals: Vec<Type>,
    pub frames: Vec<Frame>,
    /// The names that say what locals are for.
    pub roles: FxHashMap<LocalId, Arc<str>>,
    pub symbols: Vec<AddressConstant>,
    /// The symbols, by their numbers, that are declared as functions and may be data. The compiler is not to see which.
    pub hidden: Vec<usize>,
    pub calls: Vec<Dispatch>,
    /// The steps from a pointer that holds numbers too. They may wrap.
    pub mixed_steps: FxHashSet<NodeId>,
    /// The text at each argument that is passed with its length, and for which no literal can stand.
    pub texts: FxHashMap<NodeId, Arc<[u8]>>,
}
