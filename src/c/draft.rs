//! The part of printing that needs only one function.

use std::sync::Arc;

use super::{flow, tree, typing};
use crate::ir::{Form, Function};

/// A function that is out of SSA and structured, and waits for its types. Making one is most of the work.
#[derive(Clone, Debug)]
pub struct Draft {
    pub(super) name: Arc<str>,
    pub(super) address: u64,
    pub(super) variadic: bool,
    pub(super) guesses: Vec<Arc<str>>,
    pub(super) tree: tree::Tree,
    pub(super) body: Vec<tree::Stmt>,
    pub(super) constraints: typing::Constraints,
}

impl Draft {
    /// Takes a valid function, which reads best if it is optimized.
    pub fn new(mut function: Function) -> Draft {
        if function.form != Form::Ssa {
            crate::passes::to_ssa(&mut function);
        }
        let (name, address, variadic) = (function.name.clone(), function.address, function.variadic);
        let guesses = std::mem::take(&mut function.guesses);
        let (tree, body) = flow::statements(function);
        let constraints = typing::infer(&tree, &body);
        Draft { name, address, variadic, guesses, tree, body, constraints }
    }
}
