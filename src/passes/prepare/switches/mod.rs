//! Undoes switch lowering: comparisons, bit tests and jump tables on one value become one `switch`, with the labels that
//! the source had and one `default`.
//!
//! The tests form a decision tree whose blocks do nothing else. The set of all values flows down from its root and is
//! split at each test, so each way out of the tree gets exactly the values that take it.

mod subject;

use std::collections::BTreeMap;

use self::subject::{Definitions, Subject};
use crate::analysis::{Cfg, ValueSet};
use crate::ir::{BinaryOp, BlockId, Expr, Function, Phi, Stmt, Terminator, Width};
use crate::passes::context::Context;
use crate::passes::edges::{self, Sources};
use crate::passes::unreachable::remove_unreachable_blocks;

/// The most labels that come from comparisons, beside those of tables.
const MAX_LABELS: u128 = 96;
/// The most labels in a row that come from comparisons.
const MAX_RUN: u128 = 8;
/// How many tests may be looked at for each block of the function, which keeps the cost linear.
const TESTS_PER_BLOCK: usize = 8;

/// A way out of a tree, and the values that take it.
struct Leaf {
    target: BlockId,
    sources: Sources,
    values: ValueSet,
}

#[derive(Default)]
struct Tree {
    /// Its blocks, the root first.
    blocks: Vec<BlockId>,
    leaves: Vec<Leaf>,
    tests: usize,
    /// The number of cases in its tables.
    table_cases: usize,
    /// The number of its tests for one value.
    equalities: usize,
    has_bit_test: bool,
    /// Whether a test is a step of a binary search.
    has_pivot: bool,
}

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let assignments = function.blocks.iter().flat_map(|block| &block.stmts).filter_map(Stmt::as_assign);
    let is_pure = |value| !function.exprs.may_fault(value) && !function.exprs.has_undefined(value);
    let definitions: Definitions = assignments.filter(|&(_, value)| is_pure(value)).collect();
    let (mut is_taken, mut recovered) = (vec![false; function.blocks.len()], 0);
    let mut fuel = TESTS_PER_BLOCK * function.blocks.len();
    for &root in cfg.reverse_postorder() {
        let (Terminator::Branch { condition: operand, .. } | Terminator::Switch { value: operand, .. }) =
            function[root].terminator
        else {
            continue;
        };
        let is_table = matches!(function[root].terminator, Terminator::Switch { .. });
        if is_taken[root.index()] || !is_table && !cfg.successors(root).iter().any(|&next| only_tests(function, next)) {
            continue;
        }
        if let Some(subject) = Subject::of(&function.exprs, &definitions, operand)
            && let Some(tree) = Tree::grow(function, cfg, &subject, root, &mut fuel)
            && tree.is_switch(function)
        {
            tree.blocks.iter().for_each(|block| is_taken[block.index()] = true);
            recovered += usize::from(tree.replace(function, cfg, &subject));
        }
    }
    if recovered > 0 {
        context.trace.block_starts = remove_unreachable_blocks(function);
    }
    recovered
}

/// Whether a block does nothing that could not as well be done earlier, and then goes on.
fn only_tests(function: &Function, id: BlockId) -> bool {
    let (block, exprs) = (&function[id], &function.exprs);
    let is_pure = |value| !exprs.may_fault(value) && !exprs.has_undefined(value);
    id != BlockId::ENTRY
        && block.phis.is_empty()
        && block.stmts.iter().all(|stmt| stmt.as_assign().is_some_and(|(_, value)| is_pure(value)))
        && match block.terminator {
            Terminator::Jump(next) => {
                let is_copy = |phi: &Phi| phi.source(id).is_some_and(|source| exprs.as_var(source).is_some());
                block.stmts.is_empty() && (!exprs.source.is_unoptimized || function[next].phis.iter().all(is_copy))
            }
            Terminator::Branch { condition: operand, .. } | Terminator::Switch { value: operand, .. } => {
                is_pure(operand)
            }
            _ => false,
        }
}

fn is_dead(function: &Function, block: BlockId) -> bool {
    function[block].stmts.is_empty() && function[block].terminator == Terminator::Unreachable
}

impl Tree {
    fn grow(function: &Function, cfg: &Cfg, subject: &Subject, root: BlockId, fuel: &mut usize) -> Option<Tree> {
        let mut tree = Tree::default();
        // The edges that wait, by their targets in reverse postorder.
        let mut open = BTreeMap::from([((cfg.rank(root), root), vec![(root, ValueSet::all(subject.width))])]);
        let mut exits = Vec::new();
        while let Some(((_, id), entries)) = open.pop_first() {
            let is_root = tree.blocks.is_empty();
            let is_inner = *fuel > 0
                && id != root
                && only_tests(function, id)
                && entries.len() == cfg.predecessors(id).len()
                && tree.may_hold(
                    function,
                    id,
                    open.keys().map(|key| key.1).chain(exits.iter().map(|it: &(_, _, _)| it.1)),
                );
            let values = entries.iter().fold(ValueSet::default(), |all, entry| all.union(&entry.1));
            match (is_root || is_inner).then(|| split(function, subject, id, &values)).flatten() {
                Some(ways) => {
                    *fuel = fuel.saturating_sub(1);
                    tree.add(function, subject, id, &ways);
                    for (next, values) in ways {
                        match cfg.is_back_edge(id, next) || cfg.rank(next).is_none() {
                            true => exits.push((id, next, values)),
                            false => open.entry((cfg.rank(next), next)).or_default().push((id, values)),
                        }
                    }
                }
                None if is_root => return None,
                None => exits.extend(entries.into_iter().map(|(from, values)| (from, id, values))),
            }
        }
        let mut leaves = BTreeMap::<_, ValueSet>::new();
        for (from, target, values) in exits.into_iter().filter(|exit| !exit.2.is_empty()) {
            let all = leaves.entry((target, edges::sources(function, from, target))).or_default();
            *all = all.union(&values);
        }
        tree.leaves = leaves.into_iter().map(|((target, sources), values)| Leaf { target, sources, values }).collect();
        Some(tree)
    }

    /// Unoptimized code has all the tests of a switch before its first case, and those of `else if` between the arms.
    fn may_hold(&self, function: &Function, id: BlockId, mut others: impl Iterator<Item = BlockId>) -> bool {
        let (Some(&root), true) = (self.blocks.first(), function.exprs.source.is_unoptimized) else { return true };
        let span = function[root].terminator_origin..function[id].terminator_origin;
        !span.is_empty()
            && !others.any(|other| {
                let block = &function[other];
                span.contains(&block.stmts.first().map_or(block.terminator_origin, |stmt| stmt.origin))
                    && !is_dead(function, other)
                    && (!only_tests(function, other) || matches!(block.terminator, Terminator::Jump(_)))
            })
    }

    fn add(&mut self, function: &Function, subject: &Subject, id: BlockId, ways: &[(BlockId, ValueSet)]) {
        self.blocks.push(id);
        match &function[id].terminator {
            Terminator::Switch { cases, .. } => self.table_cases += cases.len().max(1),
            &Terminator::Branch { condition, .. } => {
                let is_pivot = ways.iter().all(|way| way.1.len() > 1 && only_tests(function, way.0));
                self.has_pivot |= is_pivot;
                self.has_bit_test |= subject.is_computed(&function.exprs, condition);
                self.equalities +=
                    usize::from(matches!(function.exprs[condition], Expr::Binary(BinaryOp::Eq | BinaryOp::Ne, ..)));
                self.tests += 1;
            }
            _ => {}
        }
    }

    /// Whether it reads better as a switch. Only one way out may have many values.
    fn is_switch(&self, function: &Function) -> bool {
        let sizes = || self.leaves.iter().filter(|leaf| !is_dead(function, leaf.target)).map(|leaf| leaf.values.len());
        let labels = sizes().sum::<u128>() - sizes().max().unwrap_or(0);
        let many = sizes().max().unwrap_or(0);
        let runs =
            || self.leaves.iter().filter(|leaf| leaf.values.len() < many).flat_map(|leaf| leaf.values.run_lengths());
        // A range with bounds of its own is what `if` is for.
        let has_range = runs().any(|length| length > MAX_RUN);
        let is_likely = match sizes().count() {
            ..2 => false,
            2 => self.has_bit_test && labels >= 3 || self.has_pivot && runs().count() >= 2 && labels >= 3 && !has_range,
            _ if self.has_bit_test => true,
            _ if function.exprs.source.is_unoptimized => self.tests >= 3 && !has_range || self.equalities >= 2,
            _ => self.tests >= 3 && !has_range && labels >= 3,
        };
        labels <= MAX_LABELS + self.table_cases as u128 && (self.table_cases > 0 || is_likely)
    }

    /// Tells whether the function has changed.
    fn replace(mut self, function: &mut Function, cfg: &Cfg, subject: &Subject) -> bool {
        let (root, origin) = (self.blocks[0], function[self.blocks[0]].terminator_origin);
        let value = subject.build(&mut function.exprs);
        // Values that cannot occur need no label, and are the default only where no other way has many.
        let is_many = |leaf: &Leaf| leaf.values.len() > MAX_LABELS + self.table_cases as u128;
        let rank = |leaf: &Leaf| {
            let (is_live, count) = (!is_dead(function, leaf.target), leaf.values.len());
            (is_live && count > MAX_RUN, is_many(leaf), is_live, count)
        };
        let Some(last) = (0..self.leaves.len()).max_by_key(|&at| rank(&self.leaves[at])) else { return false };
        if let (Terminator::Switch { value: own, default, .. }, 1) = (&function[root].terminator, self.blocks.len())
            && *own == value
            && (!is_dead(function, *default)
                || self.leaves[last].values.len() <= MAX_RUN
                || *default == self.leaves[last].target)
        {
            return false;
        }
        let default = self.leaves.swap_remove(last);
        self.leaves.retain(|leaf| !is_dead(function, leaf.target));
        for &block in &self.blocks {
            cfg.successors(block).iter().for_each(|&next| edges::drop_sources(function, block, next));
        }
        for &block in &self.blocks[1..] {
            let stmts = std::mem::take(&mut function[block]).stmts;
            function[root].stmts.extend(stmts);
        }
        let mut direct = rustc_hash::FxHashSet::default();
        let mut target = |leaf: &Leaf| match direct.insert(leaf.target) {
            true => {
                edges::set_sources(function, root, leaf.target, &leaf.sources);
                leaf.target
            }
            false => edges::add_forwarder(function, leaf.target, &leaf.sources, origin),
        };
        let (default, mut cases) = (target(&default), Vec::new());
        for leaf in &self.leaves {
            let target = target(leaf);
            cases.extend(leaf.values.iter().map(|case| (case, target)));
        }
        cases.sort_unstable();
        function[root].terminator = Terminator::Switch { value, cases, default };
        true
    }
}

/// The values that go to each successor of a block, if the subject decides that.
fn split(function: &Function, subject: &Subject, id: BlockId, values: &ValueSet) -> Option<Vec<(BlockId, ValueSet)>> {
    let exprs = &function.exprs;
    let without = |part: &ValueSet| values.intersection(&part.complement(subject.width));
    let mut ways = BTreeMap::<BlockId, Vec<(u64, u64)>>::new();
    let (last, rest) = match &function[id].terminator {
        &Terminator::Jump(next) => (next, values.clone()),
        &Terminator::Branch { condition, then, otherwise } if then != otherwise => {
            let passing = subject.filter(exprs, condition, values, &ValueSet::wrapping(1, 1, Width::W1))?;
            return Some(vec![(otherwise, without(&passing)), (then, passing)]);
        }
        table @ Terminator::Switch { value, cases, default } => {
            let listed = subject.filter(exprs, *value, values, &cases.iter().map(|case| (case.0, case.0)).collect())?;
            table.successors().for_each(|next| _ = ways.entry(next).or_default());
            for pattern in listed.iter() {
                let target = table.target_for(subject.value(exprs, *value, pattern)?.into())?;
                ways.entry(target).or_default().push((pattern, pattern));
            }
            (*default, without(&listed))
        }
        _ => return None,
    };
    let last_values = ValueSet::from_iter(ways.remove(&last).unwrap_or_default()).union(&rest);
    Some(ways.into_iter().map(|(next, runs)| (next, runs.into_iter().collect())).chain([(last, last_values)]).collect())
}
