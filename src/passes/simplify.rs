//! The peephole simplifier: one bottom-up sweep that folds constants, applies the rule table and recovers divisions.
//!
//! Definitions are simplified before their uses, and rules see through variables to them, so a chain of statements
//! needs one sweep. A definition that is no more than another name for a value is read through outright.

use std::num::NonZeroU32;

use smallvec::smallvec;

use super::context::Context;
use super::division::{self, Prefilter};
use super::memo::{Memo, Memos};
use super::rules::{Match, RuleSet, Scope};
use super::{Fold, READABLE_SIZE, Step, Trace};
use crate::analysis::{Cfg, Ranges, Uses};
use crate::ir::{
    Arena, BinaryOp, BlockId, Expr, ExprId, Form, Function, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, Phi, Stmt, UnaryOp, VarId,
};

/// The most rewrites that may be nested, each working on the result of the one outside it.
const MAX_NESTED_REWRITES: u32 = 48;
/// A larger tree is not remembered to be in normal form, since its fingerprint takes as long as it is to print.
const MAX_REMEMBERED: usize = 4 * READABLE_SIZE;

/// A simplifier for expressions over this function's variables. In SSA it sees through their definitions.
///
/// ```
/// let mut function: minidec::ir::Function = "function f(x) -> 32 { b0: return trunc32(zext64(x) * 0xcccccccd >>u 35) }".parse()?;
/// let mut simplifier = minidec::passes::make_simplifier(&function, true);
/// function.map_exprs(|exprs, expr| simplifier.simplify(exprs, expr));
/// assert!(function.to_string().contains("return x /u 10"));
/// assert_eq!(simplifier.divisions().len(), 1);
/// # Ok::<(), minidec::ir::ParseError>(())
/// ```
pub fn make_simplifier(function: &Function, recognize_division: bool) -> Simplifier {
    let (cfg, exprs) = (Cfg::new(function), &function.exprs);
    let mut simplifier = Simplifier::new(function, &cfg, Memos::default(), recognize_division, false);
    if function.form == Form::Ssa {
        for &id in cfg.reverse_postorder() {
            simplifier.define_phis(exprs, &cfg, id, &function[id].phis);
            for (dst, value) in function[id].stmts.iter().filter_map(|stmt| stmt.as_assign()) {
                simplifier.update_prefilters(exprs, value);
                simplifier.define(exprs, dst, value);
            }
        }
    }
    simplifier
}

fn mix(hash: u32, more: u32) -> u32 {
    (hash.rotate_left(13) ^ more).wrapping_mul(0x9e37_79b1)
}

/// Simplifies expressions of one function. See [`make_simplifier`].
#[derive(Debug)]
pub struct Simplifier {
    scope: Scope,
    memos: Vec<Memo>,
    run: NonZeroU32,
    /// For each variable, a hash of all that a rewrite could consult through it: the definitions below it, and whether
    /// they are shared.
    fingerprints: Vec<u32>,
    rules: RuleSet,
    /// With rules from the user: the rules whose results are being simplified, and those found to loop.
    active_rules: Vec<&'static str>,
    looping_rules: Vec<&'static str>,
    recognize_division: bool,
    wants_steps: bool,
    trace: Trace,
    origin: u64,
    nesting: u32,
    /// Whether a nest of rewrites has reached its limit, and so may have left a part of some tree unfinished.
    has_given_up: bool,
}

impl AsMut<Scope> for Simplifier {
    fn as_mut(&mut self) -> &mut Scope {
        &mut self.scope
    }
}

/// Whether a definition is only another name: for a leaf, a fixed address, a cast of a leaf, or flags.
pub(super) fn is_transparent(exprs: &Arena, value: ExprId) -> bool {
    match exprs[value] {
        _ if exprs.has_undefined(value) => false,
        Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, a) => exprs.size(a) == 1,
        Expr::Binary(op, ..) if op.gives_flags() => !exprs.may_fault(value) && exprs.size(value) <= READABLE_SIZE,
        _ => exprs.size(value) == 1 || exprs.is_fixed(value),
    }
}

impl Simplifier {
    fn new(
        function: &Function,
        cfg: &Cfg,
        (mut memos, run): Memos,
        recognize_division: bool,
        wants_steps: bool,
    ) -> Simplifier {
        let uses = Uses::after_inlining(function, cfg, is_transparent);
        let scope = Scope { ranges: Ranges::without_definitions(&function.exprs), uses };
        if memos.len() < function.exprs.expr_count() {
            memos.resize(function.exprs.expr_count() * 3 / 2 + 16, Memo::default());
        }
        let (run, trace) = (NonZeroU32::MIN.saturating_add(run), Trace::default());
        let (rules, active_rules, looping_rules) = Default::default();
        Simplifier {
            scope,
            memos,
            run,
            fingerprints: vec![0; function.exprs.var_count()],
            rules,
            active_rules,
            looping_rules,
            recognize_division,
            wants_steps,
            trace,
            origin: 0,
            nesting: 0,
            has_given_up: false,
        }
    }

    /// An expression with the same value. Its loads are among those of the original, each at most once. An operator
    /// above an `undefined` stays, since a rule may copy its operand.
    #[inline]
    pub fn simplify(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        let simplified = self.tree(exprs, id);
        if simplified == id || exprs.depth(simplified) <= MAX_EXPR_DEPTH && exprs.size(simplified) <= MAX_EXPR_SIZE {
            simplified
        } else {
            id
        }
    }

    /// The divisions folded so far, each once.
    pub fn divisions(&self) -> &[Fold] {
        &self.trace.folds
    }

    #[inline]
    fn memo(&mut self, id: ExprId) -> &mut Memo {
        if id.index() >= self.memos.len() {
            self.memos.resize(id.index() * 5 / 4 + 16, Memo::default());
        }
        &mut self.memos[id.index()]
    }

    fn define(&mut self, exprs: &Arena, dst: VarId, value: ExprId) {
        // A rule that saw through this would evaluate it a second time.
        if exprs.has_undefined(value) {
            return;
        }
        self.scope.ranges.define(dst, value);
        let prefilter = self.memo(value).prefilter;
        let simplified = is_transparent(exprs, value).then_some((value, self.run));
        let own = mix(value.index() as u32, self.scope.uses[dst].min(2));
        self.fingerprints[dst.index()] = mix(self.fingerprint(exprs, value), own);
        *self.memo(exprs.var(dst)) = Memo { simplified, prefilter, normal_form: 0 };
    }

    #[inline]
    fn define_phis(&mut self, exprs: &Arena, cfg: &Cfg, block: BlockId, phis: &[Phi]) {
        // A variable that a phi defines now may have been assigned in an earlier run.
        phis.iter().for_each(|phi| *self.memo(exprs.var(phi.dst)) = Memo::default());
        if self.scope.ranges.define_phis(cfg, block, phis) {
            for phi in phis {
                let add = |hash, &(_, source): &(_, ExprId)| {
                    mix(mix(hash, source.index() as u32), self.fingerprint(exprs, source))
                };
                self.fingerprints[phi.dst.index()] = phi.sources.iter().fold(1, add);
            }
        }
    }

    /// A hash of the [fingerprints](Simplifier::fingerprints) of a tree's variables. It is never zero.
    #[inline]
    fn fingerprint(&self, exprs: &Arena, id: ExprId) -> u32 {
        let mut hash = 1;
        exprs.for_each_var(id, &mut |var| hash = mix(hash, self.fingerprints.get(var.index()).copied().unwrap_or(0)));
        hash | 1
    }

    fn update_prefilter(&mut self, exprs: &Arena, id: ExprId) -> Prefilter {
        let prefilter = Prefilter::of(exprs, id, |operand| {
            self.memos.get(operand.index()).map_or_else(Prefilter::default, |memo| memo.prefilter)
        });
        self.memo(id).prefilter = prefilter;
        prefilter
    }

    /// A quick test, which also leaves the node's prefilter for its users.
    fn could_end_division(&mut self, exprs: &Arena, id: ExprId) -> bool {
        let may_match = self.update_prefilter(exprs, id).may_match();
        match exprs[id] {
            Expr::Binary(BinaryOp::LtU | BinaryOp::LeU, ..) => true,
            Expr::Binary(op, dividend, _) if op.divides() => {
                may_match && exprs.size(self.scope.ranges.look_through(exprs, dividend)) > 1
            }
            Expr::Unary(UnaryOp::Zext, _) => false,
            _ => may_match,
        }
    }

    fn update_prefilters(&mut self, exprs: &Arena, id: ExprId) {
        if exprs.size(id) > 1 {
            exprs[id].operands().for_each(|operand| self.update_prefilters(exprs, operand));
            self.update_prefilter(exprs, id);
        }
    }

    /// The simplest form of a tree, if this run or an earlier one has found it.
    #[inline]
    fn known(&mut self, exprs: &Arena, id: ExprId) -> Option<ExprId> {
        let memo = *self.memo(id);
        match memo {
            Memo { simplified: Some((simplified, run)), .. } if run == self.run => Some(simplified),
            _ if exprs.size(id) == 1 => Some(id),
            Memo { normal_form, .. } => (normal_form != 0 && normal_form == self.fingerprint(exprs, id)).then_some(id),
        }
    }

    #[inline]
    fn tree(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        self.known(exprs, id).unwrap_or_else(|| self.new_tree(exprs, id))
    }

    fn new_tree(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        let rebuilt = exprs.map_operands(id, |exprs, operand| self.tree(exprs, operand));
        if rebuilt == id {
            return self.new_node(exprs, id);
        }
        let simplified = self.node(exprs, rebuilt);
        self.memos[id.index()].simplified = Some((simplified, self.run));
        simplified
    }

    /// Simplifies a node whose operands are simplified.
    fn node(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        self.known(exprs, id).unwrap_or_else(|| self.new_node(exprs, id))
    }

    fn new_node(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        if self.nesting == MAX_NESTED_REWRITES {
            self.has_given_up = true;
            return id;
        } else if exprs.has_undefined(id) {
            return id;
        }
        self.nesting += 1;
        let rewritten = if matches!(exprs[id], Expr::Load(..)) { None } else { self.rewrite(exprs, id) };
        self.nesting -= 1;
        let is_normal = rewritten.is_none() && !self.has_given_up && exprs.size(id) <= MAX_REMEMBERED;
        let normal_form = if is_normal { self.fingerprint(exprs, id) } else { 0 };
        let (simplified, memo) = (rewritten.unwrap_or(id), &mut self.memos[id.index()]);
        (memo.simplified, memo.normal_form) = (Some((simplified, self.run)), normal_form);
        simplified
    }

    fn rewrite(&mut self, exprs: &mut Arena, id: ExprId) -> Option<ExprId> {
        let width = exprs.width(id);
        match exprs[id] {
            Expr::Unary(op, a) if let Some(pattern) = exprs.as_const(a) => {
                return Some(exprs.constant(op.eval(pattern, exprs.width(a), width), width));
            }
            Expr::Binary(op, a, b) if let Some(left) = exprs.as_const(a) => match exprs.as_const(b) {
                Some(right) => return op.eval(left, right, exprs.width(a)).map(|value| exprs.constant(value, width)),
                None if op.commutes() => {
                    let swapped = exprs.binary(op, b, a);
                    return Some(self.node(exprs, swapped));
                }
                None => {}
            },
            _ => {}
        }
        if self.recognize_division
            && self.could_end_division(exprs, id)
            && let Some(fold) = division::recognize(exprs, &mut self.scope, id, self.origin)
        {
            let (before, after, operands) =
                (fold.matched, fold.result, smallvec![(fold.dividend, fold.division.known.is_some())]);
            self.trace.steps.push(Step { rule: "division", before, after, operands, origin: self.origin });
            self.trace.folds.push(fold);
            return Some(self.tree(exprs, after));
        }
        let own = Match::find_among(&self.rules, exprs, &mut self.scope, id);
        let found = own.or_else(|| Match::find(exprs, &mut self.scope, id, |_| true))?;
        if self.wants_steps {
            self.trace.steps.push(found.step(exprs, &mut self.scope, self.origin));
        }
        if self.rules.rules().is_empty() {
            return Some(found.result(exprs, self, Simplifier::node));
        }
        self.enter_rule(found.rule.name());
        let result = found.result(exprs, self, Simplifier::node);
        self.active_rules.pop();
        Some(result)
    }

    /// Drops the user's rules if one of them keeps coming back in a nest of rewrites that has reached its limit. Rules
    /// that loop and grow would otherwise take exponential time.
    fn enter_rule(&mut self, name: &'static str) {
        self.active_rules.push(name);
        if self.nesting == MAX_NESTED_REWRITES {
            let mut names = self.active_rules.clone();
            names.sort_unstable();
            let repeated: Vec<_> =
                names.chunk_by(|a, b| a == b).filter(|run| run.len() > 2).map(|run| run[0]).collect();
            if self.rules.rules().iter().any(|rule| repeated.contains(&rule.name())) {
                (self.rules, self.looping_rules) = (RuleSet::default(), repeated);
            }
        }
    }

    /// Turns `x == c` into `v == 0` where the block has `v = x - c`, as in a counted loop, so that `x` can end there.
    fn test_difference(&mut self, exprs: &mut Arena, stmts: &[Stmt], old: ExprId, test: ExprId) -> Option<ExprId> {
        let Expr::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), x, constant) = exprs[test] else { return None };
        let negated = exprs.as_const(constant).filter(|&c| c != 0)?.wrapping_neg() & exprs.width(x).mask();
        let (var, difference) = stmts.iter().rev().filter_map(Stmt::as_assign).find(|&(_, value)| {
            matches!(exprs[value], Expr::Binary(BinaryOp::Add, a, b) if a == x && exprs.as_const(b) == Some(negated))
        })?;
        let mut own_uses = 0;
        exprs.for_each_var(old, &mut |read| own_uses += u32::from(read == var));
        if self.scope.uses[var] <= own_uses || is_transparent(exprs, difference) {
            return None;
        }
        if self.wants_steps {
            let (after, operands) = (exprs.binary_const(op, difference, 0), smallvec![(x, false)]);
            self.trace.steps.push(Step { rule: "test_difference", before: test, after, operands, origin: self.origin });
        }
        Some(exprs.binary_const(op, exprs.var(var), 0))
    }
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let memos = std::mem::take(&mut context.memos);
    let mut simplifier = Simplifier::new(function, cfg, memos, context.recognize_division, context.wants_steps);
    simplifier.rules = std::mem::take(&mut context.rules);
    let Function { blocks, exprs, .. } = function;
    let mut changed = 0;
    let mut counted = |old: ExprId, new: ExprId| {
        changed += usize::from(new != old);
        new
    };
    for &id in cfg.reverse_postorder() {
        let block = &mut blocks[id.index()];
        simplifier.define_phis(exprs, cfg, id, &block.phis);
        for stmt in &mut block.stmts {
            simplifier.origin = stmt.origin;
            stmt.map_exprs(|old| counted(old, simplifier.simplify(exprs, old)));
            stmt.as_assign().inspect(|&(dst, value)| simplifier.define(exprs, dst, value));
        }
        simplifier.origin = block.terminator_origin;
        block.terminator.map_exprs(|old| {
            let new = simplifier.simplify(exprs, old);
            counted(old, simplifier.test_difference(exprs, &block.stmts, old, new).unwrap_or(new))
        });
        for &next in cfg.successors(id) {
            blocks[next.index()].map_sources_from(id, |old| {
                // A source may not fault, and a rule can bring in a division from a definition.
                let new = simplifier.simplify(exprs, old);
                counted(old, if exprs.may_fault(new) { old } else { new })
            });
        }
    }
    (context.trace, context.memos) = (simplifier.trace, (simplifier.memos, simplifier.run.get()));
    context.rules = simplifier.rules;
    context.looping_rules.extend(simplifier.looping_rules);
    changed
}
