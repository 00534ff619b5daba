//! Builds pruned SSA: a phi stands at an iterated dominance frontier of a name's definitions, and only if it is read.

use smallvec::SmallVec;

use super::context::Context;
use crate::analysis::{Cfg, Dominators};
use crate::ir::{Arena, Block, BlockId, ExprId, Form, Function, Phi, Terminator, VarId};

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let pruned = prune_graph(function, &context.cfg);
    if function.form == Form::Ssa {
        return pruned.is_some().into();
    }
    let cfg = pruned.as_ref().unwrap_or(&context.cfg);
    let dominators = Dominators::new(cfg);
    let names = Names::scan(function, &dominators);
    let candidates = place_candidates(&names, cfg, &dominators);
    rename(function, &names, &candidates, cfg, &dominators);
    function.form = Form::Ssa;
    1
}

/// Leaves only reachable blocks, and an entry that nothing jumps to, since the entry can hold no phi. Gives the new
/// graph, if it is new.
fn prune_graph(function: &mut Function, cfg: &Cfg) -> Option<Cfg> {
    let entered_again = function.form == Form::Mutable && !cfg.predecessors(BlockId::ENTRY).is_empty();
    if !entered_again && cfg.reverse_postorder().len() == function.blocks.len() {
        return None;
    }
    let mut order: Vec<_> = function.block_ids().filter(|&block| cfg.is_reachable(block)).collect();
    if entered_again {
        order.insert(0, BlockId::new(function.blocks.len()));
        let terminator = Terminator::Jump(BlockId::ENTRY);
        function.blocks.push(Block { terminator, terminator_origin: function.address, ..Block::default() });
    }
    function.reorder_blocks(&order);
    Some(Cfg::new(function))
}

/// What a block does with a name, in the order in which it does so.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mention {
    ReadsFirst,
    Defines,
    PassesToPhi,
}

struct Names {
    /// How often each name is defined.
    definitions: Vec<u32>,
    /// The defining blocks of each name that may need a phi, sorted by name.
    shared: Vec<(VarId, BlockId)>,
    /// For each name, a block that defines it before reading it and dominates its every mention, if there is one. The
    /// name is dead outside of what that block dominates.
    homes: Vec<Option<BlockId>>,
}

impl Names {
    fn scan(function: &Function, dominators: &Dominators) -> Names {
        let count = function.exprs.var_count();
        let (mut definitions, mut is_read, mut written_in) = (vec![0; count], vec![false; count], vec![None; count]);
        // The first mention of each name in the dominator tree's preorder, and the place of the last.
        let mut spans = vec![((u32::MAX, Mention::ReadsFirst), 0); count];
        let mut mention = |var: VarId, block: BlockId, kind: Mention| {
            let (place, (first, last)) = (dominators.place(block) as u32, spans[var.index()]);
            spans[var.index()] = (first.min((place, kind)), last.max(place));
            is_read[var.index()] |= kind != Mention::Defines;
        };
        for param in &function.params {
            (definitions[param.var.index()], written_in[param.var.index()]) = (1, Some(BlockId::ENTRY));
            mention(param.var, BlockId::ENTRY, Mention::Defines);
        }
        let mut shared = Vec::new();
        for id in function.block_ids() {
            let mut note = |var: VarId, kind: Mention| {
                let is_first = written_in[var.index()] != Some(id);
                if kind == Mention::Defines {
                    (definitions[var.index()], written_in[var.index()]) = (definitions[var.index()] + 1, Some(id));
                    shared.extend(is_first.then_some((var, id)));
                }
                if is_first {
                    mention(var, id, kind);
                }
            };
            function[id].phis.iter().for_each(|phi| note(phi.dst, Mention::Defines));
            for stmt in &function[id].stmts {
                stmt.for_each_expr(|expr| function.exprs.for_each_var(expr, &mut |var| note(var, Mention::ReadsFirst)));
                stmt.for_each_def(|var| note(var, Mention::Defines));
            }
            for &expr in function[id].terminator.exprs() {
                function.exprs.for_each_var(expr, &mut |var| note(var, Mention::ReadsFirst));
            }
        }
        for &(from, source) in function.blocks.iter().flat_map(|block| &block.phis).flat_map(|phi| &phi.sources) {
            function.exprs.for_each_var(source, &mut |var| mention(var, from, Mention::PassesToPhi));
        }
        let home = |((first, kind), last): ((u32, Mention), u32)| {
            let block = *dominators.preorder().get(first as usize).filter(|_| kind == Mention::Defines)?;
            dominators.dominates(block, dominators.preorder()[last as usize]).then_some(block)
        };
        let homes: Vec<_> = spans.into_iter().map(home).collect();
        shared.retain(|&(var, block)| is_read[var.index()] && homes[var.index()] != Some(block));
        shared.sort_unstable();
        Names { definitions, shared, homes }
    }
}

/// The joins at which each name may need a phi, sorted by block.
///
/// This is Sreedhar and Gao's walk, which never builds the frontiers: they are quadratic in a nest of loops.
fn place_candidates(names: &Names, cfg: &Cfg, dominators: &Dominators) -> Vec<(BlockId, VarId)> {
    let blocks = cfg.block_count();
    let mut level = vec![0u32; blocks];
    for &block in dominators.preorder() {
        level[block.index()] = dominators.parent(block).map_or(0, |parent| level[parent.index()] + 1);
    }
    // The highest level that an edge from inside each subtree reaches: a walk skips subtrees that lead nowhere new.
    // And the deepest that an edge to a join does, which spares those that lead only out of a name's home.
    let (mut highest, mut deepest) = (vec![u32::MAX; blocks], vec![0; blocks]);
    for &block in dominators.preorder().iter().rev() {
        let own = cfg.successors(block).iter().map(|to| level[to.index()]);
        let joins = own.clone().filter(|&to| to <= level[block.index()]);
        deepest[block.index()] =
            joins.chain(dominators.children(block).iter().map(|child| deepest[child.index()])).max().unwrap_or(0);
        let below = dominators.children(block).iter().map(|child| highest[child.index()]);
        highest[block.index()] = own.chain(below).min().unwrap_or(u32::MAX);
    }
    let (mut walked, mut placed) = (vec![None; blocks], vec![None; blocks]);
    let (mut candidates, mut roots, mut stack) = (Vec::new(), std::collections::BinaryHeap::new(), Vec::new());
    for sites in names.shared.chunk_by(|a, b| a.0 == b.0) {
        let (var, home) = (sites[0].0, names.homes[sites[0].0.index()]);
        let top = home.map_or(0, |home| level[home.index()] + 1);
        roots.extend(sites.iter().map(|&(_, block)| (level[block.index()], block)));
        while let Some((root_level, root)) = roots.pop() {
            // The only child of the home can lead to no other join inside it.
            if placed[root.index()] == Some(var) && home.is_some_and(|home| dominators.children(home) == [root]) {
                continue;
            }
            stack.push(root);
            while let Some(block) = stack.pop() {
                let leads_nowhere = highest[block.index()] > root_level || deepest[block.index()] < top;
                if leads_nowhere || walked[block.index()].replace(var) == Some(var) {
                    continue;
                }
                for &join in cfg.successors(block) {
                    if (top..=root_level).contains(&level[join.index()])
                        && placed[join.index()].replace(var) != Some(var)
                    {
                        candidates.push((join, var));
                        roots.push((level[join.index()], join));
                    }
                }
                stack.extend(dominators.children(block));
            }
        }
    }
    candidates.sort_unstable();
    candidates
}

/// What a name holds at some point.
#[derive(Clone, Copy)]
enum Holder {
    Nothing,
    Var(VarId),
    /// A candidate phi, which becomes real when it is first read.
    Candidate(u32),
}

struct Renamer<'a> {
    candidates: &'a [(BlockId, VarId)],
    current: Vec<Holder>,
    /// The variable of each candidate that has been read.
    realized: Vec<Option<VarId>>,
    /// Realized candidates whose sources are not yet read.
    unfilled: Vec<usize>,
}

impl Renamer<'_> {
    fn read(&mut self, exprs: &mut Arena, name: VarId, holder: Holder) -> ExprId {
        let var = match holder {
            Holder::Nothing => return exprs.undefined(exprs.var_width(name)),
            Holder::Var(var) => var,
            Holder::Candidate(index) => *self.realized[index as usize].get_or_insert_with(|| {
                self.unfilled.push(index as usize);
                next_version(exprs, name)
            }),
        };
        exprs.var(var)
    }

    #[inline]
    fn rename_uses(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        // Most names have one definition, which keeps the name.
        let is_renamed = |name: VarId| !matches!(self.current[name.index()], Holder::Var(var) if var == name);
        if exprs.reads_any(id, is_renamed) { self.rename_in(exprs, id) } else { id }
    }

    fn rename_in(&mut self, exprs: &mut Arena, id: ExprId) -> ExprId {
        match exprs.as_var(id) {
            Some(name) => self.read(exprs, name, self.current[name.index()]),
            None => exprs.map_operands(id, |exprs, operand| self.rename_uses(exprs, operand)),
        }
    }
}

fn next_version(exprs: &mut Arena, name: VarId) -> VarId {
    exprs.new_version(name, exprs.var_width(name))
}

fn rename(function: &mut Function, names: &Names, candidates: &[(BlockId, VarId)], cfg: &Cfg, dominators: &Dominators) {
    let current = vec![Holder::Nothing; function.exprs.var_count()];
    let mut renamer = Renamer { candidates, current, realized: vec![None; candidates.len()], unfilled: Vec::new() };
    function.params.iter().for_each(|param| renamer.current[param.var.index()] = Holder::Var(param.var));
    let mut starts = vec![0; function.blocks.len() + 1];
    candidates.iter().for_each(|(block, _)| starts[block.index() + 1] += 1);
    (0..function.blocks.len()).for_each(|index| starts[index + 1] += starts[index]);
    let at_block = |block: BlockId| starts[block.index()]..starts[block.index() + 1];
    let mut incoming: Vec<SmallVec<[(BlockId, Holder); 2]>> = vec![SmallVec::new(); candidates.len()];
    let mut undo: Vec<(VarId, Holder)> = Vec::new();
    let mut open: Vec<(BlockId, usize)> = Vec::new();
    let Function { blocks, exprs, .. } = function;
    for &id in dominators.preorder() {
        while let Some((_, mark)) = open.pop_if(|(above, _)| !dominators.dominates(*above, id)) {
            undo.drain(mark..).rev().for_each(|(name, holder)| renamer.current[name.index()] = holder);
        }
        open.push((id, undo.len()));
        let mut define = |renamer: &mut Renamer<'_>, name: VarId, holder: Holder| {
            undo.push((name, std::mem::replace(&mut renamer.current[name.index()], holder)));
        };
        at_block(id).for_each(|index| define(&mut renamer, candidates[index].1, Holder::Candidate(index as u32)));
        let block = &mut blocks[id.index()];
        let mut rename_def = |renamer: &mut Renamer<'_>, exprs: &mut Arena, name: VarId| {
            let var = if names.definitions[name.index()] == 1 { name } else { next_version(exprs, name) };
            define(renamer, name, Holder::Var(var));
            var
        };
        block.phis.iter_mut().for_each(|phi| phi.dst = rename_def(&mut renamer, exprs, phi.dst));
        for stmt in &mut block.stmts {
            stmt.map_exprs(|expr| renamer.rename_uses(exprs, expr));
            stmt.map_defs(|name| rename_def(&mut renamer, exprs, name));
        }
        block.terminator.map_exprs(|expr| renamer.rename_uses(exprs, expr));
        for &next in cfg.successors(id) {
            blocks[next.index()].map_sources_from(id, |source| renamer.rename_uses(exprs, source));
        }
        for index in cfg.successors(id).iter().flat_map(|&next| at_block(next)) {
            incoming[index].push((id, renamer.current[candidates[index].1.index()]));
        }
    }
    while let Some(index) = renamer.unfilled.pop() {
        let (block, name) = renamer.candidates[index];
        incoming[index].sort_unstable_by_key(|&(from, _)| from);
        let sources = incoming[index].iter().map(|&(from, holder)| (from, renamer.read(exprs, name, holder))).collect();
        blocks[block.index()].phis.extend(renamer.realized[index].map(|dst| Phi { dst, sources }));
    }
    blocks.iter_mut().for_each(|block| block.phis.sort_unstable_by_key(|phi| phi.dst));
}
