//! Undoes control-flow flattening, by specializing a dispatcher for each value of its state variable.
//!
//! A flattened function is one loop that tests a state, runs a block, and sets the next state to a constant or to a
//! select of constants. The blocks that only test or copy the state get a copy for each state, in which each test is a
//! jump. Where two states are still possible, the first test becomes one that tells them apart, which the simplifier
//! turns back into the select's own condition. No block that does real work is copied.
//!
//! The copies assign the same variables, so the result is out of SSA. Building SSA again gives the loops their phis.

mod machine;
mod state;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::machine::{MIN_STATES, Machine, has_only_bookkeeping};
use self::state::{Definitions, Valuation};
use super::context::Context;
use crate::analysis::Cfg;
use crate::ir::{BinaryOp, Block, BlockId, Expr, ExprId, Form, Function, MAX_BLOCKS, Phi, Terminator, VarId, Width};

/// How many webs of constants are explored in one function, each at a cost that grows with the function.
const MAX_ATTEMPTS: usize = 16;

/// The most blocks in the specialized function.
fn max_blocks(function: &Function) -> usize {
    MAX_BLOCKS.min(1024 + 64 * function.blocks.len())
}

/// How a copy of a block ends.
enum Exit {
    /// As the block does, with these targets for its own.
    Kept(FxHashMap<BlockId, BlockId>),
    Jump(BlockId),
    /// By the value of a phi of the state. There are two or more.
    Split(VarId, Vec<(u128, BlockId)>),
}

/// A block, its valuations, and if it has several, the copy at which they forked.
type Key = (BlockId, Vec<Valuation>, Option<usize>);

/// The specialized graph.
#[derive(Default)]
struct Graph {
    copies: Vec<Key>,
    ids: FxHashMap<Key, BlockId>,
    exits: Vec<Exit>,
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let Some((graph, live)) = find_dispatcher(function, &context.cfg) else { return 0 };
    let origins: Vec<_> = graph.copies.iter().map(|&(origin, ..)| origin).collect();
    let copy = |(&origin, exit): (&BlockId, Exit)| {
        let mut block = function.blocks[origin.index()].clone();
        match exit {
            Exit::Kept(targets) => block.terminator.map_successors(|old| targets[&old]),
            Exit::Jump(target) => block.terminator = Terminator::Jump(target),
            Exit::Split(var, mut arms) => {
                let (value, (_, default)) = (function.exprs.var(var), arms.pop().expect("a split has arms"));
                block.terminator = match arms[..] {
                    [(state, then)] => {
                        let condition = function.exprs.binary_const(BinaryOp::Eq, value, state);
                        Terminator::Branch { condition, then, otherwise: default }
                    }
                    _ => Terminator::Switch {
                        value,
                        cases: arms.iter().map(|it| (it.0 as u64, it.1)).collect(),
                        default,
                    },
                };
            }
        }
        block
    };
    let blocks: Vec<Block> = origins.iter().zip(graph.exits).map(copy).collect();
    (function.blocks, function.form) = (blocks, Form::Mutable);
    let cfg = Cfg::new(function);
    for id in function.block_ids() {
        for phi in &mut function[id].phis {
            let source = |&from: &BlockId| (from, phi.source(origins[from.index()]).expect("no edge skips into a phi"));
            *phi = Phi { dst: phi.dst, sources: cfg.predecessors(id).iter().map(source).collect() };
        }
    }
    context.trace.state_variables = origins.iter().map(|origin| live[origin.index()].clone()).collect();
    context.trace.block_starts = origins;
    1
}

/// The graph without the first dispatcher, and the state's live phis in each old block.
fn find_dispatcher(function: &Function, cfg: &Cfg) -> Option<(Graph, Vec<Vec<VarId>>)> {
    let (mut definitions, mut tried, mut attempts) = (None, FxHashSet::default(), 0);
    for &head in cfg.reverse_postorder().iter().filter(|&&block| !function[block].phis.is_empty()) {
        let is_loop = cfg.predecessors(head).iter().any(|&from| cfg.is_back_edge(from, head));
        let Some(test) = is_loop.then(|| first_test(function, head)).flatten() else { continue };
        let (definitions, mut read) = (&*definitions.get_or_insert_with(|| Definitions::new(function)), Vec::new());
        let is_own = |var: VarId| definitions.phi(var).is_some_and(|(home, _)| home == head);
        let root = definitions.support(test, &is_own, &mut read).then(|| read.first()).flatten();
        let Some(&root) = root.filter(|root| !tried.contains(*root)) else { continue };
        let web = definitions.web(root, &tried);
        tried.insert(root);
        let Some(web) = web.filter(|web| web.constants >= MIN_STATES) else { continue };
        if let Some(mut machine) = Machine::new(definitions, cfg, root, &web)
            && let Some(graph) = Graph::new(&mut machine, cfg)
        {
            return Some((graph, machine.live));
        }
        attempts += 1;
        (attempts < MAX_ATTEMPTS).then_some(())?;
    }
    None
}

/// What a loop tests first, if it does no work before that and does not compare two values.
fn first_test(function: &Function, head: BlockId) -> Option<ExprId> {
    // A compiler may hoist the decoding of the state out of the default case's loop.
    let block = if let Terminator::Jump(next) = function[head].terminator { next } else { head };
    let (Terminator::Branch { condition: test, .. } | Terminator::Switch { value: test, .. }) =
        function[block].terminator
    else {
        return None;
    };
    let is_idle = [head, block].into_iter().all(|block| has_only_bookkeeping(function, block));
    let exprs = &function.exprs;
    let has_constant =
        !matches!(exprs[test], Expr::Binary(_, a, b) if exprs.as_const(a).or(exprs.as_const(b)).is_none());
    (has_constant && is_idle && !exprs.may_fault(test)).then_some(test)
}

impl Graph {
    /// The subset construction: a copy stands for a block in a set of valuations.
    fn new(machine: &mut Machine<'_>, cfg: &Cfg) -> Option<Graph> {
        let (mut graph, limit) = (Graph::default(), max_blocks(machine.definitions.function));
        graph.copy_for((BlockId::ENTRY, machine.shared[&BlockId::ENTRY].clone(), None));
        while let Some((block, valuations, fork)) = graph.copies.get(graph.exits.len()).cloned() {
            (graph.copies.len() <= limit).then_some(())?;
            let fork = fork.unwrap_or(graph.exits.len());
            let exit = if machine.is_decided[block.index()] {
                let (var, parts) = split(machine, block, valuations)?;
                let mut arms = Vec::new();
                for (value, (target, part)) in parts {
                    arms.push((value, graph.follow(machine, (block, target), &part, fork)?));
                }
                if let [(_, only)] = arms[..] { Exit::Jump(only) } else { Exit::Split(var?, arms) }
            } else {
                let follow = |&to: &BlockId| Some((to, graph.follow(machine, (block, to), &valuations, fork)?));
                Exit::Kept(cfg.successors(block).iter().map(follow).collect::<Option<_>>()?)
            };
            graph.exits.push(exit);
        }
        Some(graph)
    }

    fn copy_for(&mut self, key: Key) -> BlockId {
        *self.ids.entry(key).or_insert_with_key(|key| {
            self.copies.push(key.clone());
            BlockId::new(self.copies.len() - 1)
        })
    }

    /// The copy that an edge leads to in these valuations.
    fn follow(
        &mut self,
        machine: &mut Machine<'_>,
        (from, to): (BlockId, BlockId),
        valuations: &[Valuation],
        fork: usize,
    ) -> Option<BlockId> {
        let (from, to) = if let [only] = valuations { machine.skip_tests(from, to, only)? } else { (from, to) };
        if !machine.is_copied(to) {
            return Some(self.copy_for((to, machine.shared.get(&to)?.clone(), None)));
        }
        let mut next = valuations.iter().map(|it| machine.enter(from, to, it)).collect::<Option<Vec<_>>>()?.concat();
        next.sort_unstable();
        next.dedup();
        // Two selects of the same states must not meet before their conditions are tested.
        let fork = (next.len() > 1).then_some(fork);
        Some(self.copy_for((to, next, fork)))
    }
}

type Parts = BTreeMap<u128, (BlockId, Vec<Valuation>)>;

/// Sorts a decided block's valuations by a variable that settles the target. A jump needs no variable.
fn split(machine: &mut Machine<'_>, block: BlockId, valuations: Vec<Valuation>) -> Option<(Option<VarId>, Parts)> {
    let function = machine.definitions.function;
    let targets = valuations.iter().map(|valuation| machine.decide(block, valuation)).collect::<Option<Vec<_>>>()?;
    if valuations.len() == 1 || matches!(function[block].terminator, Terminator::Jump(_)) {
        return Some((None, Parts::from([(0, (targets[0], valuations))])));
    }
    let by = |(at, &var): (usize, &VarId)| {
        let mut parts = Parts::new();
        for (valuation, &target) in valuations.iter().zip(&targets) {
            let (own, part) = parts.entry(valuation[at].1).or_insert((target, Vec::new()));
            part.push((*own == target).then(|| valuation.clone())?);
        }
        (function.exprs.var_width(var) <= Width::W64).then_some((Some(var), parts))
    };
    machine.live[block.index()].iter().enumerate().filter_map(by).max_by_key(|(_, parts)| parts.len())
}
