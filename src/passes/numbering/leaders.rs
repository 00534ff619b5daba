//! The leader table: finds a variable that already holds a value. It is one above in the dominator tree, or a new phi
//! of the leaders on every edge into a join.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::numbers::{Number, Numbers};
use crate::analysis::{Cfg, Dominators};
use crate::ir::{Arena, Block, BlockId, Expr, ExprId, Function, Phi, VarId};

/// The most joins above an evaluation at which a phi is tried.
const MAX_JOINS: usize = 8;
/// The most edges and definitions that one search looks at.
const SEARCH_BUDGET: u32 = 200;
/// The most phis that one search stacks on each other.
const MAX_NESTING: u32 = 6;

/// Where a value is computed.
#[derive(Clone, Copy)]
pub(super) enum Leader {
    Var(VarId),
    /// Inside a statement, from which it has to be taken out. The terminator's line follows the statements'.
    Nested {
        line: usize,
        expr: ExprId,
    },
}

/// How to get a value at some point. Nothing is changed until a whole plan is found.
pub(super) enum Plan {
    Site(usize),
    Phi {
        join: BlockId,
        /// The value, in terms of the join's phis and of variables from above it.
        value: ExprId,
        /// `None` on a back edge that leaves the value as it is.
        sources: Vec<(BlockId, Option<Plan>)>,
    },
}

#[derive(Clone, Copy)]
enum Definition {
    Phi(usize),
    Assigned(ExprId),
    Other,
}

pub(super) struct Leaders<'a> {
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    sites: Vec<(BlockId, Leader)>,
    /// The sites of a number within a region, in dominator preorder. None of them dominates another.
    by_number: FxHashMap<(Number, u32), SmallVec<[u32; 2]>>,
    /// Filled only for searches through phis: where each variable is defined, and the nearest join at or above each
    /// block.
    definitions: Vec<Option<(BlockId, Definition)>>,
    nearest_join: Vec<Option<BlockId>>,
    budget: u32,
    /// The evaluations to take out of their statements: block, line, expression and new variable.
    pub taken_out: Vec<(BlockId, usize, ExprId, VarId)>,
    /// The new phis, each with its block and its value.
    pub phis: Vec<(BlockId, Phi, ExprId)>,
}

impl<'a> Leaders<'a> {
    pub fn new(function: &Function, cfg: &'a Cfg, dominators: &'a Dominators, through_phis: bool) -> Leaders<'a> {
        let (mut definitions, mut nearest_join) = (Vec::new(), vec![None; function.blocks.len()]);
        if through_phis {
            definitions.resize(function.exprs.var_count(), None);
            for &id in &dominators.preorder()[1..] {
                let above = dominators.parent(id).and_then(|parent| nearest_join[parent.index()]);
                nearest_join[id.index()] = if cfg.predecessors(id).len() > 1 { Some(id) } else { above };
                let mut define = |var: VarId, how: Definition| definitions[var.index()] = Some((id, how));
                function[id].phis.iter().enumerate().for_each(|(line, phi)| define(phi.dst, Definition::Phi(line)));
                for stmt in &function[id].stmts {
                    let how = stmt.as_assign().map_or(Definition::Other, |(_, value)| Definition::Assigned(value));
                    stmt.for_each_def(|var| define(var, how));
                }
            }
        }
        let (sites, by_number, taken_out, phis) = Default::default();
        Leaders { cfg, dominators, sites, by_number, definitions, nearest_join, budget: 0, taken_out, phis }
    }

    pub fn add(&mut self, key: (Number, u32), block: BlockId, leader: Leader) {
        let (sites, dominators) = (&mut self.sites, self.dominators);
        let list = self.by_number.entry(key).or_default();
        let block_of = |site: &u32| sites[*site as usize].0;
        let start = list.partition_point(|site| dominators.place(block_of(site)) < dominators.place(block));
        if start > 0 && dominators.dominates(block_of(&list[start - 1]), block) {
            return;
        }
        let covered = list[start..].iter().take_while(|site| dominators.dominates(block, block_of(site))).count();
        list.drain(start..start + covered);
        list.insert(start, sites.len() as u32);
        sites.push((block, leader));
    }

    /// The site that dominates the block, among those added so far.
    pub fn above(&self, key: (Number, u32), block: BlockId) -> Option<usize> {
        let (list, dominators) = (self.by_number.get(&key)?, self.dominators);
        let after =
            list.partition_point(|&site| dominators.place(self.sites[site as usize].0) <= dominators.place(block));
        Some(list[after.checked_sub(1)?] as usize).filter(|&site| dominators.dominates(self.sites[site].0, block))
    }

    pub fn is_named(&self, site: usize) -> bool {
        matches!(self.sites[site].1, Leader::Var(_))
    }

    /// A plan for an expression that no dominator of the block has evaluated.
    pub fn through_phis(&mut self, code: &mut Code<'_>, id: ExprId, block: BlockId) -> Option<Plan> {
        self.budget = SEARCH_BUDGET;
        self.at_joins(code, id, block, None, 0)
    }

    /// Tries the joins at and above a block, up to those that dominate the join `outer` that is being tried.
    fn at_joins(
        &mut self,
        code: &mut Code<'_>,
        id: ExprId,
        block: BlockId,
        outer: Option<BlockId>,
        nesting: u32,
    ) -> Option<Plan> {
        let (mut join, mut value) = (self.nearest_join[block.index()]?, id);
        for _ in 0..MAX_JOINS {
            if nesting == MAX_NESTING || outer.is_some_and(|outer| self.dominators.dominates(join, outer)) {
                break;
            }
            let mut reads_phi = false;
            value = self.at_head(code.exprs, value, join, &mut reads_phi)?;
            if let Some(sources) = self.on_every_edge(code, value, join, reads_phi, nesting) {
                return Some(Plan::Phi { join, value, sources });
            }
            join = self.nearest_join[self.dominators.parent(join)?.index()].filter(|_| !reads_phi)?;
        }
        None
    }

    /// The expression with the definitions in and below the join written out.
    fn at_head(&mut self, exprs: &mut Arena, id: ExprId, join: BlockId, reads_phi: &mut bool) -> Option<ExprId> {
        if let Expr::Var(var) = exprs[id] {
            let below = self.definitions.get(var.index())?.filter(|&(home, _)| self.dominators.dominates(join, home));
            return match below {
                None => Some(id),
                Some((home, Definition::Phi(_))) if home == join => {
                    *reads_phi = true;
                    Some(id)
                }
                Some((_, Definition::Assigned(value)))
                    if !exprs.has_load(value) && !exprs.has_undefined(value) && exprs.size(value) < 8 =>
                {
                    self.budget = self.budget.checked_sub(10)?;
                    self.at_head(exprs, value, join, reads_phi)
                }
                Some(_) => None,
            };
        }
        let mut complete = true;
        let written = exprs.map_operands(id, |exprs, operand| {
            let written = complete.then(|| self.at_head(exprs, operand, join, reads_phi)).flatten();
            complete = written.is_some();
            written.unwrap_or(operand)
        });
        complete.then_some(written)
    }

    fn on_every_edge(
        &mut self,
        code: &mut Code<'_>,
        value: ExprId,
        join: BlockId,
        reads_phi: bool,
        nesting: u32,
    ) -> Option<Vec<(BlockId, Option<Plan>)>> {
        let mut sources = Vec::new();
        for &from in self.cfg.predecessors(join) {
            self.budget = self.budget.checked_sub(1)?;
            if self.cfg.is_back_edge(from, join) {
                sources.push((!reads_phi && self.dominators.dominates(join, from)).then_some((from, None))?);
                continue;
            }
            let incoming = code.exprs.replace_vars(value, &mut |var| match self.definitions.get(var.index())? {
                Some((home, Definition::Phi(line))) if *home == join => {
                    code.blocks[join.index()].phis[*line].source(from)
                }
                _ => None,
            });
            if code.exprs.has_undefined(incoming) {
                return None;
            }
            let key = (code.numbers.of(code.exprs, incoming), 0);
            let plan = match self.above(key, from) {
                Some(site) => Plan::Site(site),
                None if code.exprs.depth(incoming) > 32 => return None,
                None => self.at_joins(code, incoming, from, Some(join), nesting + 1)?,
            };
            sources.push((from, Some(plan)));
        }
        Some(sources)
    }

    /// Makes the variables and phis that a plan needs, and gives the one with the value.
    pub fn carry_out(&mut self, code: &mut Code<'_>, plan: Plan) -> VarId {
        let mut temporary = |like: ExprId| {
            let stem = code.exprs.stem("t");
            code.exprs.new_var(stem, code.exprs.width(like))
        };
        match plan {
            Plan::Site(site) => match self.sites[site] {
                (_, Leader::Var(var)) => var,
                (block, Leader::Nested { line, expr }) => {
                    let var = temporary(expr);
                    self.taken_out.push((block, line, expr, var));
                    self.sites[site].1 = Leader::Var(var);
                    var
                }
            },
            Plan::Phi { join, value, sources } => {
                let dst = temporary(value);
                let mut source = |plan: Option<Plan>| {
                    let var = plan.map_or(dst, |plan| self.carry_out(code, plan));
                    code.exprs.var(var)
                };
                let sources = sources.into_iter().map(|(from, plan)| (from, source(plan))).collect();
                self.phis.push((join, Phi { dst, sources }, value));
                self.add((code.numbers.of(code.exprs, value), 0), join, Leader::Var(dst));
                dst
            }
        }
    }
}

/// The parts of the function that a search reads, and the numbers of its values.
pub(super) struct Code<'a> {
    pub blocks: &'a [Block],
    pub exprs: &'a mut Arena,
    pub numbers: Numbers,
}
