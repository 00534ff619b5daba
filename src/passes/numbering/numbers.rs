//! The value table: hashes each expression to a value number, such that equal numbers mean equal values.
//!
//! A number is a node of a second arena, whose operands are numbers, so interning does the look-up.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::Cfg;
use crate::ir::{Arena, BlockId, Expr, ExprId, Function, StemId, VarId};
use crate::passes::rules::{Match, Scope};
use crate::passes::{Rule, Step};

/// The most sweeps spent on the phis of loops, after which they all count as different.
const MAX_SWEEPS: usize = 16;

/// A value number.
pub(super) type Number = ExprId;

pub(super) struct Numbers {
    arena: Arena,
    stem: StemId,
    /// The number of each value about which nothing is known.
    unknowns: Vec<Option<Number>>,
    /// Numbers, each with the stamp under which it holds.
    known: Vec<Option<(u32, Number)>>,
    /// Numbers given under another stamp are forgotten. It stands for a region, or for a sweep.
    pub stamp: u32,
    /// The identities used, if they are to be used.
    pub identities: Option<Vec<Step>>,
}

fn slot<T: Clone>(table: &mut Vec<Option<T>>, id: ExprId) -> &mut Option<T> {
    if id.index() >= table.len() {
        table.resize(id.index() * 2 + 1, None);
    }
    &mut table[id.index()]
}

impl Numbers {
    pub fn new(exprs: &Arena, with_identities: bool) -> Numbers {
        let mut arena = Arena::default();
        let (stem, count) = (arena.stem("value"), exprs.expr_count());
        arena.reserve(count / 4);
        let identities = with_identities.then(Vec::new);
        Numbers { arena, stem, unknowns: vec![None; count], known: vec![None; count], stamp: 0, identities }
    }

    pub fn as_const(&self, number: Number) -> Option<u128> {
        self.arena.as_const(number)
    }

    pub fn define(&mut self, exprs: &mut Arena, var: VarId, value: ExprId) {
        // Two variables that hold `undefined` need not be equal. Only an identity can make a load equal to anything.
        if exprs.has_undefined(value) || exprs.has_load(value) && self.identities.is_none() {
            return;
        }
        let number = self.of(exprs, value);
        *slot(&mut self.known, exprs.var(var)) = Some((self.stamp, number));
    }

    pub fn of(&mut self, exprs: &mut Arena, id: ExprId) -> Number {
        if let Some((stamp, number)) = *slot(&mut self.known, id)
            && stamp == self.stamp
        {
            return number;
        }
        let width = exprs.width(id);
        let number = match exprs[id] {
            Expr::Const(pattern) => self.arena.constant(pattern, width),
            Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined | Expr::Load(..) => {
                return *slot(&mut self.unknowns, id).get_or_insert_with(|| {
                    let var = self.arena.new_var(self.stem, width);
                    self.arena.var(var)
                });
            }
            expr => {
                let over_numbers = expr.map(|operand| self.of(exprs, operand));
                self.of_operator(exprs, id, over_numbers)
            }
        };
        *slot(&mut self.known, id) = Some((self.stamp, number));
        number
    }

    fn of_operator(&mut self, exprs: &mut Arena, id: ExprId, expr: Expr) -> Number {
        let (arena, width) = (&mut self.arena, exprs.width(id));
        let order = |number: Number| (arena.as_const(number).is_some(), number);
        let (expr, folded) = match expr {
            Expr::Unary(op, a) => (expr, arena.as_const(a).map(|value| op.eval(value, arena.width(a), width))),
            Expr::Binary(op, a, b) => {
                let folded = arena.as_const(a).zip(arena.as_const(b)).and_then(|(x, y)| op.eval(x, y, arena.width(a)));
                (if op.commutes() && order(a) > order(b) { Expr::Binary(op, b, a) } else { expr }, folded)
            }
            _ => (expr, None),
        };
        let number = arena.intern(folded.map_or(expr, Expr::Const), width);
        let scope = &mut Scope::default();
        let Some(found) = self.identities.as_ref().and_then(|_| Match::find(arena, scope, number, Rule::is_identity))
        else {
            return number;
        };
        let result = found.result(arena, scope, |_, _, id| id);
        self.record(exprs, id, found.rule.name(), result);
        result
    }

    /// Writes an identity down over the function's own expressions, one for each number.
    fn record(&mut self, exprs: &mut Arena, id: ExprId, rule: &'static str, result: Number) {
        let numbered: SmallVec<[_; 3]> =
            exprs[id].operands().map(|operand| (self.of(exprs, operand), operand)).collect();
        let spell = |exprs: &mut Arena, number: Number| match self.arena.as_const(number) {
            Some(pattern) => exprs.constant(pattern, self.arena.width(number)),
            None => numbered.iter().find(|(known, _)| *known == number).map_or(id, |&(_, operand)| operand),
        };
        let mut numbers = numbered.iter();
        let before = exprs
            .map_operands(id, |exprs, operand| numbers.next().map_or(operand, |&(number, _)| spell(exprs, number)));
        let operands = exprs[before].operands().filter(|&a| exprs.as_const(a).is_none()).map(|a| (a, false)).collect();
        let step = Step { rule, before, after: spell(exprs, result), operands, origin: 0 };
        self.identities.get_or_insert_default().push(step);
    }

    /// Numbers a whole function under one stamp, and gives each phi that equals an earlier one of its block.
    ///
    /// Phis start out equal, and are told apart only when their sources are, so that two counters which step together
    /// stay together. Sources on back edges are numbered only at the end of a sweep, and a split there asks for another.
    pub fn number_globally(&mut self, function: &mut Function, cfg: &Cfg) -> Vec<(VarId, VarId)> {
        let Function { blocks, exprs, .. } = function;
        // The leader of each phi that is not alone in its class, by block.
        let mut classes: FxHashMap<BlockId, Vec<(usize, usize)>> = FxHashMap::default();
        for &id in cfg.reverse_postorder().iter().filter(|id| blocks[id.index()].phis.len() > 1) {
            classes.insert(id, (0..blocks[id.index()].phis.len()).map(|line| (line, 0)).collect());
        }
        for sweep in 1.. {
            self.stamp += 1;
            let refine =
                |numbers: &mut Numbers, exprs: &mut Arena, id: BlockId, class: &mut Vec<(usize, usize)>, back: bool| {
                    let (mut leaders, mut split) = (FxHashMap::default(), false);
                    let mut sizes = vec![0u32; blocks[id.index()].phis.len()];
                    for (line, leader) in class.iter_mut() {
                        let sources = blocks[id.index()].phis[*line]
                            .sources
                            .iter()
                            .filter(|(from, _)| cfg.is_back_edge(*from, id) == back);
                        let key: SmallVec<[Number; 4]> =
                            sources.map(|&(_, source)| numbers.of(exprs, source)).collect();
                        let new = *leaders.entry((*leader, key)).or_insert(*line);
                        split |= std::mem::replace(leader, new) != new;
                        sizes[new] += 1;
                    }
                    class.retain(|&(_, leader)| sizes[leader] > 1);
                    split
                };
            for &id in cfg.reverse_postorder() {
                let block = &blocks[id.index()];
                if let Some(class) = classes.get_mut(&id).filter(|class| !class.is_empty()) {
                    refine(self, exprs, id, class, false);
                    for &(line, leader) in class.iter() {
                        self.define(exprs, block.phis[line].dst, exprs.var(block.phis[leader].dst));
                    }
                }
                block
                    .stmts
                    .iter()
                    .filter_map(|stmt| stmt.as_assign())
                    .for_each(|(dst, value)| self.define(exprs, dst, value));
            }
            let mut split = false;
            for &id in cfg.reverse_postorder() {
                if let Some(class) = classes.get_mut(&id).filter(|class| !class.is_empty()) {
                    split |= refine(self, exprs, id, class, true);
                }
            }
            if !split {
                break;
            }
            if sweep == MAX_SWEEPS {
                classes.clear();
            }
        }
        let members =
            cfg.reverse_postorder().iter().filter_map(|id| Some((&blocks[id.index()].phis, classes.get(id)?)));
        let pairs =
            members.flat_map(|(phis, class)| class.iter().map(|&(line, leader)| (phis[line].dst, phis[leader].dst)));
        pairs.filter(|(phi, leader)| phi != leader).collect()
    }
}
