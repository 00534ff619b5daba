//! Lays out the cases of a switch, so that those which fall into each other are adjacent.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, Structurer};
use crate::c::tree::{Case, NodeId, Stmt};
use crate::ir::BlockId;

impl Structurer<'_> {
    pub(super) fn switch(
        &mut self,
        block: BlockId,
        value: NodeId,
        cases: &[(u64, BlockId)],
        default: BlockId,
        pending: &mut Vec<BlockId>,
        context: Context,
    ) -> Stmt {
        let targets: FxHashSet<_> = self.cfg.successors(block).iter().copied().collect();
        let joins = self.joins(block);
        // `break` leads to the place that most cases end at. A return is as cheap to repeat.
        let is_return = |block: BlockId| {
            self.is_small_stop(block)
                && self.blocks[block.index()].stmts.is_empty()
                && !self.tree.results.is_empty()
                && !self.tree.source.is_unoptimized
                && !self.tree.source.has_leftover_result
        };
        let pull = |join: BlockId| if is_return(join) { 1 } else { self.places[join.index()].entries.len() };
        let outer = pending.last().copied().or(context.next);
        let outer_pull = outer
            .filter(|&outer| Some(outer) != context.on_continue)
            .map_or(0, |outer| if is_return(outer) { 0 } else { self.edges_from(block, outer) });
        let follow = joins.iter().copied().max_by_key(|&join| pull(join)).filter(|&join| pull(join) > outer_pull);
        for join in joins.into_iter().rev() {
            let is_later = follow.is_some() && self.cfg.rank(join) > self.cfg.rank(follow.unwrap_or(join));
            if Some(join) == follow || is_later && !targets.contains(&join) {
                self.places[join.index()].is_claimed = true;
                pending.push(join);
            } else if !targets.contains(&join) {
                self.places[join.index()].host = self.host_for(block, join);
            }
        }
        let is_member = |child: &BlockId| {
            let place = &self.places[child.index()];
            !place.is_claimed && place.host.is_none_or(|host| host == block)
        };
        let members: Vec<_> = self.dominators.children(block).iter().copied().filter(is_member).collect();
        let order = self.chain(&members, cases, default);
        self.cases(value, cases, default, &order, Context { next: pending.last().copied().or(context.next), ..context })
    }

    /// Orders the blocks by their first case, but keeps each join right after a block that leads to it.
    fn chain(&self, members: &[BlockId], cases: &[(u64, BlockId)], default: BlockId) -> Vec<BlockId> {
        let (mut successors, mut heads) = (FxHashMap::default(), Vec::new());
        let preorder = |block: BlockId| self.places[block.index()].preorder;
        for (index, &member) in members.iter().enumerate() {
            let owner = self.places[member.index()].entries.iter().rev().find_map(|&from| {
                let owner =
                    *members[..members[..index].partition_point(|&other| preorder(other) <= preorder(from))].last()?;
                (self.dominators.dominates(owner, from) && !successors.contains_key(&owner)).then_some(owner)
            });
            match owner {
                Some(owner) => drop(successors.insert(owner, member)),
                None => heads.push(member),
            }
        }
        let first_case: FxHashMap<_, _> =
            cases.iter().enumerate().rev().map(|(at, &(_, target))| (target, at)).collect();
        heads.sort_by_key(|head| first_case.get(head).filter(|_| *head != default).copied().unwrap_or(usize::MAX));
        let chain = |head| std::iter::successors(Some(head), |block| successors.get(block).copied());
        heads.into_iter().flat_map(chain).collect()
    }

    /// The switch that holds the blocks of `order`, and jumps to its other targets.
    pub(super) fn cases(
        &mut self,
        value: NodeId,
        cases: &[(u64, BlockId)],
        default: BlockId,
        order: &[BlockId],
        context: Context,
    ) -> Stmt {
        let mut values = FxHashMap::<BlockId, Vec<u64>>::default();
        cases.iter().filter(|case| case.1 != default).for_each(|&(case, to)| values.entry(to).or_default().push(case));
        values.entry(default).or_default();
        let mut label = |target| {
            values.remove(&target).map(|values| Case { values, is_default: target == default, body: Vec::new() })
        };
        let inside: Vec<_> = order.iter().map(|&member| label(member)).collect();
        let context = Context { on_break: context.next, next: None, ..context };
        let mut out = Vec::new();
        for target in cases.iter().map(|case| case.1).chain((context.on_break != Some(default)).then_some(default)) {
            if let Some(mut case) = label(target).filter(|_| target != default || context.on_break != Some(default)) {
                self.jump(target, context, &mut case.body);
                out.push(case);
            }
        }
        let outside = out.len();
        for (index, case) in inside.into_iter().enumerate() {
            let body = self.sequence(order[index], Context { next: order.get(index + 1).copied(), ..context });
            out.push(Case { body, ..case.unwrap_or(Case { values: Vec::new(), is_default: false, body: Vec::new() }) });
        }
        out.rotate_left(outside);
        Stmt::Switch(value, out)
    }
}
