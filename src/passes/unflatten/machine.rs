//! Runs a function on its state variable alone, to find the states in which each block can be.

use rustc_hash::{FxHashMap, FxHashSet};

use super::state::{Definitions, Open, Valuation, Web};
use crate::analysis::Cfg;
use crate::ir::{BlockId, ExprId, Function, Terminator, VarId};

/// The most assignments in a block that is copied for each state.
const MAX_COPIED: usize = 4;
/// The most conditions that choose one next state.
const MAX_CHOICES: usize = 8;
/// A machine with fewer states is a loop with a flag.
pub(super) const MIN_STATES: usize = 3;

pub(super) struct Machine<'a> {
    pub definitions: &'a Definitions<'a>,
    function: &'a Function,
    cfg: &'a Cfg,
    /// Whether the state alone decides where each block goes.
    pub is_decided: Vec<bool>,
    /// The phis of the web that some test will read, after each block's own phis. They are in order.
    pub live: Vec<Vec<VarId>>,
    /// The valuations of each block that does real work, and so is never copied.
    pub shared: FxHashMap<BlockId, Vec<Valuation>>,
    /// For each decided edge, its only valuation, or `None` once it has had two.
    owners: FxHashMap<(BlockId, BlockId), Option<Valuation>>,
}

/// Whether a block's statements are few, and free of effects and faults.
pub(super) fn has_only_bookkeeping(function: &Function, block: BlockId) -> bool {
    let stmts = &function[block].stmts;
    stmts.len() <= MAX_COPIED && stmts.iter().all(|it| it.as_assign().is_some_and(|it| !function.exprs.may_fault(it.1)))
}

/// Whether a block does its work in more of a machine's states than one of a flattened function would.
fn is_shared_widely(valuations: &[Valuation], states: usize) -> bool {
    valuations.len() > (states / 4).max(2)
}

impl<'a> Machine<'a> {
    /// The machine of a phi at the head of a loop, if that loop is a dispatcher and nothing more.
    pub fn new(definitions: &'a Definitions<'a>, cfg: &'a Cfg, root: VarId, web: &Web) -> Option<Machine<'a>> {
        let (function, (shared, owners)) = (definitions.function, Default::default());
        let (is_decided, live) = (vec![false; function.blocks.len()], vec![Vec::new(); function.blocks.len()]);
        let mut machine = Machine { definitions, function, cfg, is_decided, live, shared, owners };
        machine.find_tests(web);
        let states = machine.explore(root, 2 * web.constants)?;
        // A counted loop takes the same edges in most states. A state machine that someone wrote shares real work, such
        // as reading its input, among its states.
        let own_edges = machine.owners.values().flatten().count();
        let is_dispatcher = states >= MIN_STATES && own_edges >= MIN_STATES.max(states / 2);
        (is_dispatcher && !machine.shared.values().any(|valuations| is_shared_widely(valuations, states)))
            .then_some(machine)
    }

    /// The phis of the web, and those of any copy or decoding of the state that is tested and never flows back.
    fn with_tested_copies(&self, web: &Web) -> FxHashSet<VarId> {
        let (function, definitions) = (self.function, self.definitions);
        let mut phis = web.phis.clone();
        let (mut outside, mut read) = (FxHashSet::default(), Vec::new());
        for block in &function.blocks {
            if let Terminator::Branch { condition: test, .. } | Terminator::Switch { value: test, .. } =
                block.terminator
            {
                read.clear();
                let is_closed = definitions.support(test, &|_| true, &mut read);
                for &var in read.iter().filter(|_| is_closed) {
                    if !phis.contains(&var) && !outside.contains(&var) {
                        match definitions.web(var, &outside).filter(|other| !other.phis.is_disjoint(&web.phis)) {
                            Some(other) => phis.extend(other.phis),
                            None => _ = outside.insert(var),
                        }
                    }
                }
            }
        }
        phis
    }

    /// Finds the terminators that the state decides, and where each phi is live for them.
    fn find_tests(&mut self, web: &Web) {
        let (function, definitions) = (self.function, self.definitions);
        let (mut pending, mut read) = (Vec::new(), Vec::new());
        let phis = self.with_tested_copies(web);
        let in_web = |var: VarId| phis.contains(&var);
        for id in function.block_ids() {
            read.clear();
            self.is_decided[id.index()] = match function[id].terminator {
                Terminator::Jump(_) => true,
                Terminator::Branch { condition: operand, .. } | Terminator::Switch { value: operand, .. } => {
                    !function.exprs.may_fault(operand) && definitions.support(operand, &in_web, &mut read)
                }
                Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => false,
            };
            pending.extend(read.iter().filter(|_| self.is_decided[id.index()]).map(|&var| (id, var)));
        }
        while let Some((block, var)) = pending.pop() {
            let Err(at) = self.live[block.index()].binary_search(&var) else { continue };
            self.live[block.index()].insert(at, var);
            match definitions.phi(var).filter(|&(home, _)| home == block) {
                Some((_, phi)) => phi.sources.iter().for_each(|&(from, source)| {
                    read.clear();
                    definitions.support(source, &in_web, &mut read);
                    pending.extend(read.iter().map(|&var| (from, var)));
                }),
                None => pending.extend(self.cfg.predecessors(block).iter().map(|&from| (from, var))),
            }
        }
    }

    /// Whether each state may have a copy of the block.
    pub fn is_copied(&self, block: BlockId) -> bool {
        block != BlockId::ENTRY && self.is_decided[block.index()] && has_only_bookkeeping(self.function, block)
    }

    /// Visits each block in each of its valuations, and gives the number of values that the root takes.
    fn explore(&mut self, root: VarId, max_states: usize) -> Option<usize> {
        let (mut pending, mut seen) = (vec![(BlockId::ENTRY, Valuation::new())], FxHashSet::default());
        let (head, mut states) = (self.definitions.phi(root)?.0, FxHashSet::default());
        while let Some((block, valuation)) = pending.pop() {
            if !seen.insert((block, valuation.clone())) {
                continue;
            }
            states.extend(valuation.iter().filter(|it| (block, it.0) == (head, root)).map(|&(_, value)| value));
            (states.len() <= max_states && seen.len() <= super::max_blocks(self.function)).then_some(())?;
            if !self.is_copied(block) {
                let shared = self.shared.entry(block).or_default();
                shared.push(valuation.clone());
                (!is_shared_widely(shared, max_states)).then_some(())?;
            }
            let targets = match self.is_decided[block.index()] {
                true => &[self.decide(block, &valuation)?],
                false => self.cfg.successors(block),
            };
            for &target in targets {
                let (from, to) = self.skip_tests(block, target, &valuation)?;
                pending.extend(self.enter(from, to, &valuation)?.into_iter().map(|next| (to, next)));
            }
        }
        Some(states.len())
    }

    /// Where a decided block goes.
    pub fn decide(&mut self, block: BlockId, valuation: &Valuation) -> Option<BlockId> {
        let terminator = &self.function[block].terminator;
        let &[operand] = terminator.exprs() else { return terminator.target_for(0) };
        let target = terminator.target_for(self.definitions.evaluate(operand, valuation, &[]).ok()?)?;
        let owner = self.owners.entry((block, target)).or_insert_with(|| Some(valuation.clone()));
        owner.take_if(|owner| owner != valuation);
        Some(target)
    }

    /// Follows an edge through the blocks that only test the state, and gives the last edge. A block before a phi stays,
    /// so that each phi keeps its sources, and so does the end of a loop.
    pub fn skip_tests(&mut self, mut from: BlockId, mut to: BlockId, state: &Valuation) -> Option<(BlockId, BlockId)> {
        while self.is_copied(to) && self.function[to].phis.is_empty() && self.function[to].stmts.is_empty() {
            let next = self.decide(to, state)?;
            if self.cfg.is_back_edge(to, next) || !self.function[next].phis.is_empty() {
                break;
            }
            (from, to) = (to, next);
        }
        Some((from, to))
    }

    /// The valuations after an edge, of which there is at least one. Each condition of a select of states forks them, and
    /// has one outcome for all the phis and for the branch that leads here.
    pub fn enter(&self, from: BlockId, to: BlockId, valuation: &Valuation) -> Option<Vec<Valuation>> {
        let (definitions, terminator) = (self.definitions, &self.function[from].terminator);
        let source = |var: VarId| match definitions.phi(var).filter(|&(home, _)| home == to) {
            Some((_, phi)) => phi.source(from).expect("a phi has a source for each edge"),
            None => self.function.exprs.var(var),
        };
        let (mut pending, mut forks) = (vec![Vec::new()], Vec::new());
        while let Some(choices) = pending.pop() {
            let value = |id: ExprId| definitions.evaluate(id, valuation, &choices);
            if let [operand] = *terminator.exprs()
                && !choices.is_empty()
                && value(operand).is_ok_and(|operand| terminator.target_for(operand) != Some(to))
            {
                continue;
            }
            match self.live[to.index()].iter().map(|&var| Ok((var, value(source(var))?))).collect() {
                Ok(next) => forks.push(next),
                Err(Open::Choice(id, values)) if choices.len() < MAX_CHOICES => {
                    pending.extend(values.map(|value| [&choices[..], &[(id, value)]].concat()));
                }
                Err(_) => return None,
            }
        }
        (!forks.is_empty()).then_some(forks)
    }
}
