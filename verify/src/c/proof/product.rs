//! The product of the two functions: a simulation relation, found by abstract interpretation.
//!
//! The IR leads. For each of its effects and branches the C runs on to its own next one, which has to match. A state holds
//! the terms of both sides' variables, and the facts of its path. States meet at a [`Pair`] of places, and are generalized
//! there. A state that comes to a pair which has already run, as by a back edge, has to be an instance of the one that
//! ran. If it is not, that pair's shape gets more general and the round starts again. So the last round is an inductive
//! proof, and only its obligations go to the solver.
//!
//! Where the C rests is a heuristic. Any choice is sound, since a state is exact up to its generalization. The C has to move
//! on each way round a loop of the IR, so the two also diverge together. `undefined` in the IR is chosen to be zero.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use minidec::analysis::{Cfg, Dominators, Liveness};
use minidec::ir::Width::*;
use minidec::ir::{BinaryOp, BlockId, Expr, ExprId, Form, Function, StackSlotId, UnaryOp, VarId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Gap;
use super::cursor::Cursor;
use super::facts::Facts;
use super::invariants::{Entry, Shape};
use super::solver::implies;
use super::terms::{Terms, is_float_sum_or_product, whole_division};
use crate::c::{Assumption, Linkage, Reading};

const MAX_ROUNDS: usize = 40;
/// How many pairs a round may run, for each block of the two functions.
const PAIRS_PER_BLOCK: usize = 8;
/// How many blocks a round searches for the assignments of all loops, which is quadratic in a nest of them.
const MAX_SEARCHED: usize = 1 << 24;
const MAX_COUNTER_STEP: i128 = 16;
const MAX_COUNTER: u128 = 1 << 62;

pub type Values = FxHashMap<VarId, ExprId>;

#[derive(Clone)]
pub struct State {
    pub ir: Values,
    pub c: Cursor,
}

/// The rank of a block of the IR in reverse postorder, and a block and a statement of the C.
pub type Pair = (usize, BlockId, usize);

/// A truth value that is to be proved.
pub struct Obligation {
    facts: Facts,
    goal: ExprId,
    /// What it means if it fails.
    failure: String,
}

/// One of the two functions.
pub struct Side<'a> {
    pub function: &'a Function,
    pub cfg: Cfg,
    dominators: Dominators,
    live: Vec<Vec<VarId>>,
}

impl Side<'_> {
    fn new(function: &Function) -> Side<'_> {
        let cfg = Cfg::new(function);
        Side { function, live: Liveness::new(function).sparse(&cfg), dominators: Dominators::new(&cfg), cfg }
    }

    /// A variable that is wrongly taken to be dead has no value, which only fails the proof.
    pub fn is_live(&self, var: VarId, block: BlockId) -> bool {
        self.live[block.index()].binary_search(&var).is_ok()
    }

    fn entries(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.cfg.predecessors(block).iter().copied().filter(|&from| self.cfg.is_reachable(from))
    }

    pub fn is_join(&self, block: BlockId) -> bool {
        self.entries(block).nth(1).is_some()
    }

    pub fn is_retreating(&self, from: BlockId, to: BlockId) -> bool {
        self.cfg.rank(from) >= self.cfg.rank(to)
    }

    pub fn is_header(&self, block: BlockId) -> bool {
        self.entries(block).any(|from| self.is_retreating(from, block))
    }

    /// Which of some variables are assigned on some way to a block from its immediate dominator. In SSA they would have phis.
    pub fn assigned_before(&self, join: BlockId, among: &Values) -> FxHashSet<VarId> {
        let (mut seen, mut assigned) = (FxHashSet::from_iter(self.dominators.parent(join)), FxHashSet::default());
        let mut pending: Vec<_> = self.entries(join).collect();
        pending.extend(self.is_header(join).then_some(join));
        let limit = MAX_SEARCHED / self.cfg.block_count();
        while let Some(block) = pending.pop().filter(|_| assigned.len() < among.len() && seen.len() < limit) {
            if seen.insert(block) {
                for stmt in &self.function[block].stmts {
                    stmt.for_each_def(|var| assigned.extend(among.contains_key(&var).then_some(var)));
                }
                pending.extend(self.entries(block));
            }
        }
        assigned
    }
}

pub struct Product<'a> {
    pub ir: Side<'a>,
    pub c: Side<'a>,
    pub reading: &'a Reading,
    pub linkage: &'a Linkage<'a>,
    pub terms: Terms,
    pub obligations: Vec<Obligation>,
    pub assumptions: BTreeSet<Assumption>,
    pub shapes: FxHashMap<Pair, Shape>,
    /// The first conditions of the selects and the truth values that the current block of the IR has computed.
    pub selected: Vec<ExprId>,
    /// Every symbol but a literal lies at its address from here.
    image: ExprId,
    frames: FxHashMap<StackSlotId, ExprId>,
    /// Where each literal lies in the binary, and in the C. The compiler places it, so no offset leads from it to anything else.
    literals: Vec<(Range<u64>, ExprId)>,
    counters: FxHashSet<VarId>,
}

/// Proves that a reading refines the IR, and gives the assumptions that this rests on.
pub fn simulate(ir: &Function, reading: &Reading, linkage: &Linkage) -> Result<BTreeSet<Assumption>, Gap> {
    ir.validate().map_err(|invalid| format!("the IR is invalid: {invalid}"))?;
    let mut terms = Terms::new();
    let (mut starts, mut literals) = (FxHashMap::default(), Vec::new());
    for (bytes, address) in &reading.literals {
        let start = *starts.entry(bytes).or_insert_with(|| terms.unknown(W64));
        literals.push((*address..address.saturating_add(bytes.len() as u64), start));
    }
    let (obligations, assumptions, shapes, selected, frames) = Default::default();
    let mut product = Product {
        ir: Side::new(ir),
        c: Side::new(&reading.function),
        reading,
        linkage,
        image: terms.unknown(W64),
        terms,
        obligations,
        assumptions,
        shapes,
        selected,
        frames,
        literals,
        counters: counters(ir),
    };
    for _ in 0..MAX_ROUNDS {
        if product.round()? {
            return product.discharge();
        }
    }
    Err("no invariant is found for a loop".into())
}

/// The phis that [`Assumption::Counters`] speaks of.
fn counters(ir: &Function) -> FxHashSet<VarId> {
    let (exprs, blocks) = (&ir.exprs, if ir.form == Form::Ssa { &ir.blocks[..] } else { &[] });
    let definitions: Values =
        blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| stmt.as_assign()).collect();
    let counts = |counter: VarId, source: ExprId| {
        let (base, step) =
            exprs.split_offset(exprs.as_var(source).and_then(|var| definitions.get(&var).copied()).unwrap_or(source));
        (0..=MAX_COUNTER_STEP).contains(&step)
            && match exprs[base] {
                Expr::Const(start) => start <= W32.mask(),
                Expr::Unary(UnaryOp::Zext, _) | Expr::Undefined => true,
                _ => base == exprs.var(counter),
            }
    };
    let phis = blocks.iter().flat_map(|block| &block.phis).filter(|phi| exprs.var_width(phi.dst) == W64);
    phis.filter(|phi| phi.sources.iter().all(|source| counts(phi.dst, source.1))).map(|phi| phi.dst).collect()
}

impl Product<'_> {
    /// Runs every pair once. Tells whether the states that came late were all covered.
    fn round(&mut self) -> Result<bool, Gap> {
        self.obligations.clear();
        let (ir, c) = (self.ir.function, self.c.function);
        let mut start = State { ir: Values::default(), c: Cursor::at_entry() };
        for (theirs, own) in ir.params.iter().zip(&c.params) {
            let value = self.terms.unknown(ir.exprs.var_width(theirs.var));
            start.ir.insert(theirs.var, value);
            start.c.values.insert(own.var, value);
        }
        let mut waiting = BTreeMap::from([((0, BlockId::ENTRY, 0), vec![start])]);
        let (mut entries, mut is_stable, mut gap) = (FxHashMap::<Pair, Entry>::default(), true, None);
        while let Some((pair, arrivals)) = waiting.pop_first() {
            if entries.len() > PAIRS_PER_BLOCK * (ir.blocks.len() + c.blocks.len()) {
                return Err("the two functions do not meet again after their branches".into());
            }
            let (block, entry) = (self.ir.cfg.reverse_postorder()[pair.0], self.generalize(pair, arrivals));
            let mut state = entry.state.clone();
            entries.insert(pair, entry);
            for phi in &ir[block].phis {
                if let Some(&counter) = state.ir.get(&phi.dst).filter(|_| self.counters.contains(&phi.dst)) {
                    let is_small = self.terms.with_constant(BinaryOp::LeU, counter, MAX_COUNTER);
                    state.c.facts.add(&self.terms, is_small);
                    self.assumptions.insert(Assumption::Counters);
                }
            }
            for (target, state) in
                self.run_block(block, state).unwrap_or_else(|it| (gap.get_or_insert(it), Vec::new()).1)
            {
                let next = (self.ir.cfg.rank(target).unwrap_or_default(), state.c.block, state.c.line);
                match entries.get(&next) {
                    Some(entry) => is_stable &= self.is_covered(next, entry, &state),
                    None => waiting.entry(next).or_default().push(state),
                }
            }
        }
        gap.filter(|_| is_stable).map_or(Ok(is_stable), Err)
    }

    fn discharge(mut self) -> Result<BTreeSet<Assumption>, Gap> {
        for Obligation { facts, goal, failure } in &self.obligations {
            implies(&mut self.terms, facts, *goal).map_err(|suspects| Gap { reason: failure.clone(), suspects })?;
        }
        self.assumptions.extend(self.reading.has_twin_literals.then_some(Assumption::Literals));
        Ok(self.assumptions)
    }

    pub fn require(&mut self, facts: &Facts, goal: ExprId, failure: impl FnOnce() -> String) {
        if self.terms.exprs.as_const(goal) != Some(1) {
            self.obligations.push(Obligation { facts: facts.clone(), goal, failure: failure() });
        }
    }

    /// Whether two terms are proved to be equal, here and now.
    pub fn are_equal(&mut self, facts: &Facts, a: ExprId, b: ExprId) -> bool {
        a == b
            || self.terms.width(a) == self.terms.width(b) && {
                let goal = self.equality(a, b);
                implies(&mut self.terms, facts, goal).is_ok()
            }
    }

    /// That two terms of one width have the same bits.
    pub fn equality(&mut self, a: ExprId, b: ExprId) -> ExprId {
        if a == b {
            return self.terms.constant(1, W1);
        }
        let [a, b] = [a, b].map(|term| match self.terms.width(term) {
            W80 => self.terms.node(Expr::Unary(UnaryOp::Bitcast, term), W128),
            _ => term,
        });
        self.terms.binary(BinaryOp::Eq, a, b)
    }

    /// The term of a leaf that both sides share.
    pub fn fixed(&mut self, function: &Function, expr: ExprId) -> Option<ExprId> {
        Some(match function.exprs[expr] {
            Expr::Const(pattern) => self.terms.constant(pattern, function.exprs.width(expr)),
            Expr::Frame(slot) => *self.frames.entry(slot).or_insert_with(|| self.terms.unknown(W64)),
            Expr::Symbol(symbol) => {
                let address = function.exprs[symbol].address;
                let holding = self.literals.iter().filter(|literal| literal.0.contains(&address));
                let nearest = holding.map(|(range, start)| (address - range.start, *start)).min();
                let (offset, start) = nearest.unwrap_or((address, self.image));
                self.terms.with_constant(BinaryOp::Add, start, offset.into())
            }
            _ => return None,
        })
    }

    /// The address of the symbol that a term is.
    pub fn as_address(&self, term: ExprId) -> Option<u64> {
        let (base, offset) = self.terms.exprs.split_offset(term);
        (base == self.image).then_some(offset as u64)
    }

    /// The term of an expression of the IR. Its loads are noted, and its divisions are taken not to fault.
    pub fn evaluate(&mut self, state: &mut State, id: ExprId) -> ExprId {
        let (ir, exprs) = (self.ir.function, &self.ir.function.exprs);
        let width = exprs.width(id);
        let expr = match exprs[id] {
            _ if let Some(term) = self.fixed(ir, id) => return term,
            Expr::Var(var) if let Some(&term) = state.ir.get(&var) => return term,
            Expr::Var(_) => return self.terms.unknown(width),
            Expr::Undefined => return self.terms.constant(0, width),
            expr => expr.map(|operand| self.evaluate(state, operand)),
        };
        match expr {
            Expr::Load(address, _) => {
                return state.c.loaded(&self.terms, address, width).unwrap_or_else(|| {
                    let value = self.terms.unknown(width);
                    self.relate_load(&mut state.c, (address, value));
                    state.c.loads.push((address, value));
                    value
                });
            }
            Expr::Binary(op, a, b) if op.divides() => {
                let (signed, whole) = (whole_division(op).1, self.terms.width(a));
                let b = self.terms.resize(b, whole, signed);
                let is_divisor = self.terms.with_constant(BinaryOp::Ne, b, 0);
                state.c.facts.add(&self.terms, is_divisor);
                if signed {
                    let [x, y] = [(b, u128::MAX), (a, whole.sign_bit())]
                        .map(|(term, edge)| self.terms.with_constant(BinaryOp::Ne, term, edge));
                    let fits = self.terms.binary(BinaryOp::Or, x, y);
                    state.c.facts.add(&self.terms, fits);
                }
            }
            Expr::Select(condition, ..) => self.selected.push(condition),
            Expr::Binary(BinaryOp::And | BinaryOp::Or, first, second) if width == W1 => {
                self.selected.extend([first, second])
            }
            Expr::Unary(UnaryOp::FloatWiden, _) | Expr::Ternary(..) => _ = self.assumptions.insert(Assumption::Nans),
            Expr::Binary(op, ..) if is_float_sum_or_product(op) => _ = self.assumptions.insert(Assumption::Nans),
            _ => {}
        }
        self.terms.node(expr, width)
    }
}
