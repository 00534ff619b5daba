//! What the pass manager hands to each pass.

use std::cell::OnceCell;

use super::memo::Memos;
use super::rules::RuleSet;
use super::trace::Trace;
use crate::analysis::{Cfg, Dominators, Uses, Webs};

/// What a pass is given beside the function, which is in SSA with every block reachable unless the table says not.
pub(super) struct Context {
    pub cfg: Cfg,
    /// The dominator tree of that graph, once a pass has needed it.
    pub dominators: OnceCell<Dominators>,
    /// The use counts, once a pass has needed them or has counted them on its way.
    pub uses: OnceCell<Uses>,
    /// The webs, if a pass has found them and nothing has changed since.
    pub webs: Option<Webs>,
    /// False once `undefined` is seen not to occur. Only SSA construction and a user's pass bring it back.
    pub may_have_undefined: bool,
    pub recognize_division: bool,
    /// The user's rules. They are dropped once some rules are found to loop, which are then named.
    pub rules: RuleSet,
    pub looping_rules: Vec<&'static str>,
    /// Whether every expression is worth the algebra, and not only those that look obfuscated.
    pub is_thorough: bool,
    /// Whether anybody will read the steps, which cost time to write out.
    pub wants_steps: bool,
    pub trace: Trace,
    /// The evaluations that value numbering replaced.
    pub redundant: usize,
    pub memos: Memos,
}
