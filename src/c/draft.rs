//! The part of printing that needs only one function.

use std::sync::Arc;

use super::{flow, tree, typing};
use crate::ir::{Form, Function};

/// So many parameters can be in general registers.
const MAX_NAMED: usize = 6;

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
        let (mut tree, body) = flow::statements(function);
        // A whole batch of drafts is held at once.
        tree.shrink_to_fit();
        let constraints = typing::infer(&tree, &body);
        Draft { name, address, variadic, guesses, tree, body, constraints }
    }

    /// How many parameters of a variadic function come before the first that it only saves in its frame.
    pub(super) fn named_parameters(&self) -> usize {
        let tree = &self.tree;
        if tree.lists.is_some() {
            return tree.params.len();
        }
        let is_saved = |node, local| {
            matches!(tree[node], tree::Kind::Store { address, value, .. }
                if matches!((tree[address], tree[value]), (tree::Kind::Address(..), tree::Kind::Local(own, _)) if own == local))
        };

        let is_only_saved = |param: &tree::Param| {
            tree.nodes().filter(|&node| matches!(tree[node], tree::Kind::Local(own, _) if own == param.local)).count()
                == 1
                && tree.nodes().any(|node| is_saved(node, param.local))
        };
        tree.params.iter().take(MAX_NAMED).position(is_only_saved).unwrap_or(usize::MAX)
    }
}
