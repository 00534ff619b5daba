//! Control-flow structuring along the dominator tree: lays a graph out as nested statements.
//!
//! A block with one way in is nested in the branch that leads to it, its *host*. A block where paths join follows the
//! statement of its immediate dominator, unless more paths go round it than into it: then it gets a host too. Each
//! edge becomes the cheapest thing that reaches its target from where it stands: nothing, `continue`, `break`, a copy
//! of a very small block, or `goto`. So every choice of placement is correct, and the choices only serve the reader.

mod switch;

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::graph::{Block, Exit};
use super::loops::Loops;
use super::{conditions, spin_loops};
use crate::analysis::{Cfg, Dominators};
use crate::c::tree::{Kind, Loop, NodeId, Stmt, Test, Tree, falls_through};
use crate::ir::BlockId;

/// Statements nest no deeper, which bounds recursion and indentation. Beyond it the layout is flat, with `goto`.
pub(super) const MAX_DEPTH: usize = 60;
/// The most nodes in a block that is repeated in place of a `goto`.
const MAX_COPIED: usize = 12;
/// The most nodes in all the copies of a larger block, whose ways in a compiler has probably cross-jumped.
pub(super) const MAX_CROSS_JUMPED: usize = 64;
/// From this many statements on, an early exit reads better than nesting the rest.
const HEAVY: u32 = 7;
/// The most statements on a way to a call that does not return for it to read as the handling of an error.
const MAX_ERROR: u32 = 12;
/// How many statements of its own make a block as good a place to `break` to as one more exit that leads there.
const WEIGHT_OF_EXIT: u32 = 16;

/// Where control can go without a `goto`.
#[derive(Clone, Copy, Default)]
struct Context {
    /// By running off the end of the current statements.
    next: Option<BlockId>,
    on_break: Option<BlockId>,
    on_continue: Option<BlockId>,
    depth: usize,
}

#[derive(Clone, Default)]
struct Place {
    /// The block in whose branch this one is nested.
    host: Option<BlockId>,
    /// Whether a loop or a switch has chosen where it goes.
    is_claimed: bool,
    /// The blocks with an edge to this one, back edges aside, in preorder of the dominator tree.
    entries: SmallVec<[BlockId; 4]>,
    /// The same for its back edges.
    latches: SmallVec<[BlockId; 2]>,
    /// The number of edges to it that have not been replaced by a copy.
    live_edges: u32,
    /// The number of statements in the blocks that it dominates.
    weight: u32,
    preorder: u32,
    /// Whether it is as cheap to repeat as to jump to, and whether a copy still reads better than a `goto`.
    is_small: bool,
    is_copyable: bool,
    /// Whether every path from it ends in a call that does not return, or in a trap.
    is_cold: bool,
    /// For a loop header, the blocks that the loop is the outermost to lead to, and is the only way to.
    exits: Vec<BlockId>,
}

struct Structurer<'a> {
    tree: &'a mut Tree,
    blocks: &'a [Block],
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    loops: &'a Loops,
    places: Vec<Place>,
    has_label: Vec<bool>,
    reads: OnceCell<Vec<u32>>,
}

/// The statements, with a label before every block, and for each block whether a `goto` names its label.
pub fn structure(tree: &mut Tree, blocks: &[Block], cfg: &Cfg) -> (Vec<Stmt>, Vec<bool>) {
    let dominators = &Dominators::new(cfg);
    let loops = &Loops::new(cfg, dominators);
    let places = survey(tree, blocks, cfg, dominators, loops);
    let has_label = vec![false; blocks.len()];
    let mut structurer = Structurer { tree, blocks, cfg, dominators, loops, places, has_label, reads: OnceCell::new() };
    (structurer.sequence(BlockId::ENTRY, Context::default()), structurer.has_label)
}

fn survey(tree: &Tree, blocks: &[Block], cfg: &Cfg, dominators: &Dominators, loops: &Loops) -> Vec<Place> {
    let mut places = vec![Place::default(); blocks.len()];
    places[0].live_edges = 1;
    for (&block, preorder) in dominators.preorder().iter().zip(0..) {
        places[block.index()].preorder = preorder;
        for &target in cfg.successors(block) {
            places[target.index()].live_edges += 1;
            match dominators.dominates(target, block) {
                true => places[target.index()].latches.push(block),
                false => places[target.index()].entries.push(block),
            }
        }
    }
    for &id in cfg.reverse_postorder().iter().rev() {
        let is_cold = match blocks[id.index()].exit {
            Exit::Stop(node) => !matches!(tree[node], Kind::Return(_)),
            _ => cfg.successors(id).iter().all(|next| places[next.index()].is_cold),
        };
        let (block, place) = (&blocks[id.index()], &mut places[id.index()]);
        place.is_cold = is_cold;
        let nodes = block.stmts.iter().copied().chain(block.exit.node());
        let is_straight = matches!(block.exit, Exit::Jump(_) | Exit::Stop(_)) && !loops.is_header(id);
        let size = (is_straight && block.stmts.len() <= 8).then(|| nodes.map(|node| tree.size(node)).sum::<usize>());
        place.is_small =
            block.stmts.len() <= 2 && place.entries.len() > 1 && size.is_some_and(|size| size <= MAX_COPIED);
        let copies = place.entries.len().saturating_sub(1).max(1);
        place.is_copyable =
            place.is_small || !tree.source.is_unoptimized && size.is_some_and(|size| size * copies <= MAX_CROSS_JUMPED);
        place.weight += block.stmts.len() as u32 + 1;
        place.host = place.entries.first().copied().filter(|_| place.entries.len() == 1);
        let (weight, Some(parent)) = (place.weight, dominators.parent(id)) else { continue };
        places[parent.index()].weight += weight;
        let around = std::iter::successors(loops.innermost(parent), |&header| loops.parent(header));
        if let Some(header) = around.take(MAX_DEPTH).take_while(|&header| !loops.contains(header, id)).last() {
            places[header.index()].exits.push(id);
        }
    }
    places
}

impl Structurer<'_> {
    /// Lays out a block and all that it hosts or that follows it.
    fn sequence(&mut self, first: BlockId, context: Context) -> Vec<Stmt> {
        let mut out = Vec::new();
        self.run(vec![first], Context { depth: context.depth + 1, ..context }, &mut out);
        out
    }

    /// Lays out the blocks of a stack, from the top.
    fn run(&mut self, mut pending: Vec<BlockId>, context: Context, out: &mut Vec<Stmt>) {
        while let Some(block) = pending.pop() {
            if self.places[block.index()].live_edges == 0 {
                // Every edge to it became a copy.
                if let Exit::Jump(target) = self.blocks[block.index()].exit {
                    self.places[target.index()].live_edges -= 1;
                    pending.extend(self.hosts(block, target).then_some(target));
                }
                continue;
            }
            out.push(Stmt::Label(block));
            let is_idle = (self.loops.is_header(block) && context.depth < MAX_DEPTH).then(|| self.examine(block));
            match is_idle.filter(|&is_idle| is_idle || !self.hides_outer_loop(block, context)) {
                Some(is_idle) => self.looped(block, is_idle, &mut pending, context, out),
                None => self.block(block, &mut pending, context, out),
            }
        }
    }

    fn hosts(&self, block: BlockId, target: BlockId) -> bool {
        self.places[target.index()].host == Some(block) && !self.places[target.index()].is_claimed
    }

    fn block(&mut self, id: BlockId, pending: &mut Vec<BlockId>, context: Context, out: &mut Vec<Stmt>) {
        let block = &self.blocks[id.index()];
        out.extend(block.stmts.iter().copied().map(Stmt::Do));
        if let (Exit::Switch(value, cases, default), true) = (&block.exit, context.depth < MAX_DEPTH) {
            return out.push(self.switch(id, *value, cases, *default, pending, context));
        }
        self.place_joins(id, pending, context);
        if context.depth >= MAX_DEPTH || matches!(block.exit, Exit::Jump(_)) {
            for &target in self.cfg.successors(id).iter().rev() {
                if self.hosts(id, target) {
                    self.places[target.index()].is_claimed = true;
                    pending.push(target);
                }
            }
        }
        let context = Context { next: pending.last().copied().or(context.next), ..context };
        match &block.exit {
            Exit::Stop(node) => out.push(Stmt::Do(*node)),
            Exit::Jump(target) => self.jump(*target, context, out),
            &Exit::Branch(condition, then, otherwise) => {
                self.branch(id, condition, [then, otherwise], pending, context, out);
            }
            Exit::Switch(value, cases, default) => out.push(self.cases(*value, cases, *default, &[], context)),
        }
    }

    /// The blocks after `block` where paths join and that are not placed yet, in reverse postorder.
    fn joins(&self, block: BlockId) -> SmallVec<[BlockId; 4]> {
        let is_open =
            |child: &&BlockId| self.places[child.index()].host.is_none() && !self.places[child.index()].is_claimed;
        self.dominators.children(block).iter().filter(is_open).copied().collect()
    }

    /// Puts each join after the block, or gives it a host where that takes fewer `goto`s.
    fn place_joins(&mut self, block: BlockId, pending: &mut Vec<BlockId>, context: Context) {
        for join in self.joins(block).into_iter().rev() {
            let next = pending.last().copied().or(context.next).filter(|&next| !self.is_cheap(next, context));
            let bypasses = next.map_or(0, |next| self.edges_from(block, next) - self.edges_from(join, next));
            let place = &self.places[join.index()];
            let gotos_if_hosted = if place.is_small { 0 } else { place.entries.len() - 1 };
            match self.host_for(block, join).filter(|_| gotos_if_hosted < bypasses) {
                Some(host) => self.places[join.index()].host = Some(host),
                None => pending.push(join),
            }
        }
    }

    /// The last block before a join that can hold it without drawing it into a loop or a switch.
    fn host_for(&self, dominator: BlockId, join: BlockId) -> Option<BlockId> {
        let suits = |from: &BlockId| {
            self.cfg.rank(*from) < self.cfg.rank(join)
                && !matches!(self.blocks[from.index()].exit, Exit::Switch(..))
                && self.loops.innermost(*from).is_none_or(|header| self.loops.contains(header, dominator))
                && !self.places[from.index()].is_claimed
        };
        self.places[join.index()].entries.iter().copied().filter(suits).max_by_key(|&from| self.cfg.rank(from))
    }

    /// The number of forward edges to `target` from the blocks that `root` dominates.
    fn edges_from(&self, root: BlockId, target: BlockId) -> usize {
        self.count_below(root, &self.places[target.index()].entries)
    }

    /// How many of some blocks, which are in preorder, `root` dominates.
    fn count_below(&self, root: BlockId, entries: &[BlockId]) -> usize {
        let start =
            entries.partition_point(|from| self.places[from.index()].preorder < self.places[root.index()].preorder);
        entries[start..].partition_point(|&from| self.dominators.dominates(root, from))
    }

    /// Whether a block is a bare return or trap, or little more.
    fn is_small_stop(&self, block: BlockId) -> bool {
        self.places[block.index()].is_small && matches!(self.blocks[block.index()].exit, Exit::Stop(_))
    }

    fn is_cheap(&self, target: BlockId, context: Context) -> bool {
        [context.on_break, context.on_continue].contains(&Some(target)) || self.is_small_stop(target)
    }

    fn branch(
        &mut self,
        block: BlockId,
        condition: NodeId,
        targets: [BlockId; 2],
        pending: &mut Vec<BlockId>,
        context: Context,
        out: &mut Vec<Stmt>,
    ) {
        let weight = |target: BlockId| if self.hosts(block, target) { self.places[target.index()].weight } else { 0 };
        // A short way to an error is what the `if` is about, however little follows it.
        let is_error = |target: BlockId| self.hosts(block, target) && self.is_error(target);
        let rank = |target| {
            (!is_error(target), weight(target), context.next == Some(target), context.on_break != Some(target))
        };
        let are_errors = targets.into_iter().all(is_error);
        let test = |tree: &mut Tree, holds: bool| if holds { condition } else { tree.negation(condition) };
        let (light, heavy, to_light, to_heavy) = match targets {
            [then, otherwise] if rank(then) <= rank(otherwise) => (then, otherwise, true, false),
            [then, otherwise] => (otherwise, then, false, true),
        };
        let leaves_early = context.next.is_some_and(|next| {
            self.is_cheap(next, context)
                && weight(heavy) >= HEAVY + 2 * weight(light)
                && !self.has_body(next, context)
                && !((self.tree.source.is_unoptimized || self.tree.source.has_leftover_result)
                    && self.is_small_stop(next))
        });
        let light_context = Context { next: context.next.filter(|_| !leaves_early), ..context };
        let is_heavy_first = self.tree.source.is_unoptimized && self.origin(heavy) < self.origin(light);
        let light = self.arm(block, light, light_context);
        if !falls_through(self.tree, &light) && !are_errors {
            out.push(Stmt::If(test(self.tree, to_light), light, Vec::new()));
            return if self.hosts(block, heavy) { pending.push(heavy) } else { self.jump(heavy, context, out) };
        }
        let heavy = self.arm(block, heavy, context);
        if is_heavy_first && !light.is_empty() && (are_errors || falls_through(self.tree, &heavy)) {
            out.push(Stmt::If(test(self.tree, to_heavy), heavy, light));
        } else if light.is_empty() || !falls_through(self.tree, &heavy) && !are_errors {
            out.push(Stmt::If(test(self.tree, to_heavy), heavy, Vec::new()));
            out.extend(light);
        } else {
            out.push(Stmt::If(test(self.tree, to_light), light, heavy));
        }
    }

    fn is_error(&self, block: BlockId) -> bool {
        self.places[block.index()].is_cold && self.places[block.index()].weight <= MAX_ERROR
    }

    /// The address of a block's first statement.
    fn origin(&self, block: BlockId) -> Option<u64> {
        let block = &self.blocks[block.index()];
        block.stmts.first().copied().or(block.exit.node()).map(|node| self.tree.origin_of(node))
    }

    /// Whether reaching a cheap block other than by falling into it repeats statements.
    fn has_body(&self, block: BlockId, context: Context) -> bool {
        ![context.on_break, context.on_continue].contains(&Some(block)) && !self.blocks[block.index()].stmts.is_empty()
    }

    fn arm(&mut self, block: BlockId, target: BlockId, context: Context) -> Vec<Stmt> {
        if self.hosts(block, target) {
            return self.sequence(target, context);
        }
        let mut out = Vec::new();
        self.jump(target, context, &mut out);
        out
    }

    /// Gets control to a block that is laid out elsewhere.
    fn jump(&mut self, target: BlockId, context: Context, out: &mut Vec<Stmt>) {
        match Some(target) {
            to if to == context.next => {}
            to if to == context.on_continue => out.push(Stmt::Continue),
            to if to == context.on_break => out.push(Stmt::Break),
            _ if self.is_worth_copying(target, context) => {
                let block = &self.blocks[target.index()];
                self.places[target.index()].live_edges -= 1;
                out.extend(block.stmts.iter().copied().chain(block.exit.node()).map(Stmt::Do));
                if let Exit::Jump(further) = block.exit {
                    self.places[further.index()].live_edges += 1;
                    self.jump(further, context, out);
                }
            }
            _ => {
                self.has_label[target.index()] = true;
                out.push(Stmt::Goto(target));
            }
        }
    }

    fn is_worth_copying(&self, block: BlockId, context: Context) -> bool {
        self.places[block.index()].is_copyable
            && match self.blocks[block.index()].exit {
                Exit::Jump(further) => context.next == Some(further) || self.is_cheap(further, context),
                _ => true,
            }
    }

    /// Makes the loads volatile on which a loop waits, and tells whether it does nothing else.
    fn examine(&mut self, header: BlockId) -> bool {
        let reads = |tree: &Tree| {
            &self.reads.get_or_init(|| spin_loops::count_reads(tree, self.blocks, self.cfg.reverse_postorder()))[..]
        };
        spin_loops::examine(self.tree, self.blocks, (self.cfg, self.loops, self.dominators), header, reads)
    }

    /// Whether a loop statement would cost more `continue`s of the loop around it than it gives.
    fn hides_outer_loop(&self, header: BlockId, context: Context) -> bool {
        let (Some(outer), own) = (context.on_continue, &self.places[header.index()]) else { return false };
        let outer = &self.places[outer.index()];
        let continues = |root| self.count_below(root, &outer.latches) + self.count_below(root, &outer.entries);
        continues(header) - own.exits.iter().map(|&exit| continues(exit)).max().unwrap_or(0) > 2 * own.latches.len() + 1
    }

    fn looped(
        &mut self,
        header: BlockId,
        is_idle: bool,
        pending: &mut Vec<BlockId>,
        context: Context,
        out: &mut Vec<Stmt>,
    ) {
        self.place_exits(header, pending, context);
        let after = pending.last().copied().or(context.next);
        let mut looped = Loop { init: None, test: Test::Never, step: Vec::new(), body: Vec::new(), is_idle };
        let latch = self.claim_latch(header, after, &mut looped);
        let again = Some(latch.unwrap_or(header));
        let inside = Context { next: again, on_break: after, on_continue: again, depth: context.depth + 1 };
        let mut body = Vec::new();
        self.block(header, &mut body, inside, &mut looped.body);
        self.run(body, inside, &mut looped.body);
        looped.body.extend(latch.map(Stmt::Label));
        out.push(Stmt::Loop(Box::new(looped)));
    }

    /// Chooses the block that `break` leads to, and puts it after the loop with the joins that come later still.
    fn place_exits(&mut self, header: BlockId, pending: &mut Vec<BlockId>, context: Context) {
        let next = pending.last().copied().or(context.next);
        let mut votes = FxHashMap::<BlockId, u32>::default();
        for &block in self.loops.members(header) {
            for &target in self.cfg.successors(block).iter().filter(|&&target| !self.loops.contains(header, target)) {
                let is_test = block == header || self.cfg.successors(block).contains(&header);
                *votes.entry(target).or_default() += WEIGHT_OF_EXIT + u32::from(is_test) * WEIGHT_OF_EXIT / 2;
                if let (true, &Exit::Jump(further)) = (self.hosts(block, target), &self.blocks[target.index()].exit) {
                    *votes.entry(further).or_default() += WEIGHT_OF_EXIT;
                }
            }
        }
        let mut exits = std::mem::take(&mut self.places[header.index()].exits);
        // Unoptimized code has all of a loop's statement before what follows it.
        let members = self.loops.members(header).iter().filter(|_| self.tree.source.is_unoptimized);
        let end = members.filter_map(|&block| self.origin(block)).max();
        let is_inside = |exit: BlockId| match end {
            Some(_) => self.origin(exit) < end && self.places[exit.index()].host.is_some(),
            None => {
                self.is_error(exit)
                    && self.places[exit.index()]
                        .host
                        .is_some_and(|host| host != header || !self.blocks[header.index()].stmts.is_empty())
            }
        };
        exits.retain(|&exit| !self.places[exit.index()].is_claimed && !is_inside(exit));
        let score = |block: BlockId, weight: u32| {
            let votes = votes.get(&block).copied().unwrap_or(0);
            if self.is_small_stop(block) && end.is_none() { votes.min(WEIGHT_OF_EXIT * 3 / 2) } else { votes + weight }
        };
        let own_score = |&exit: &BlockId| {
            let place = &self.places[exit.index()];
            score(exit, place.weight + WEIGHT_OF_EXIT / 2 * (place.entries.len() as u32 - 1))
        };
        let best = exits.iter().copied().max_by_key(own_score);
        let Some(best) = best.filter(|best| next.is_none_or(|next| own_score(best) > score(next, 0))) else { return };
        for exit in exits {
            let is_later_join = self.places[exit.index()].host.is_none() && self.cfg.rank(exit) > self.cfg.rank(best);
            if exit == best || is_later_join {
                self.places[exit.index()].is_claimed = true;
                pending.push(exit);
            }
        }
    }

    /// Makes the block where all passes end the step or the test of the loop, so that `continue` leads to it.
    fn claim_latch(&mut self, header: BlockId, after: Option<BlockId>, looped: &mut Loop) -> Option<BlockId> {
        let mut latches = self.cfg.predecessors(header).iter().filter(|&&from| self.loops.contains(header, from));
        let (&latch, None) = (latches.next()?, latches.next()) else { return None };
        let block = &self.blocks[latch.index()];
        if self.loops.innermost(latch) != Some(header) || latch == header || self.places[latch.index()].host.is_some() {
            return None;
        }
        let is_step = |&stmt: &NodeId| matches!(self.tree[stmt], Kind::Assign(..)) && self.tree.size(stmt) <= 6;
        match block.exit {
            Exit::Jump(_) if block.stmts.len() <= 2 && block.stmts.iter().all(is_step) => {
                looped.step.clone_from(&block.stmts)
            }
            Exit::Branch(test, then, otherwise)
                if [Some(then), Some(otherwise)].contains(&after)
                    && after != Some(header)
                    && !looped.is_idle
                    && conditions::embed(self.tree, &block.stmts, test) =>
            {
                looped.test = Test::After(if then == header { test } else { self.tree.negation(test) });
            }
            _ => return None,
        }
        self.places[latch.index()].is_claimed = true;
        Some(latch)
    }
}
