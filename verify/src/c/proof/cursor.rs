//! Symbolic execution of the C, from one effect or branch to the next.
//!
//! The C may load only what the IR has loaded since their last effect. So it faults only where the IR does, and reads the
//! same memory.

use minidec::ir::{BlockId, Expr, ExprId, Intrinsic, Stmt, StmtKind, Terminator, Width};

use super::facts::Facts;
use super::product::{Product, Values};
use super::terms::Terms;
use crate::c::{Assumption, Guard};

/// Where the C is, and what is known there.
#[derive(Clone)]
pub struct Cursor {
    pub block: BlockId,
    pub line: usize,
    /// A variable that is not here is not set.
    pub values: Values,
    pub facts: Facts,
    /// The address and the value of each load of the IR since the last effect.
    pub loads: Vec<(ExprId, ExprId)>,
    /// Whether the C has taken an edge since the IR was last at the head of a loop.
    pub has_moved: bool,
}

impl Cursor {
    pub fn at_entry() -> Cursor {
        let (values, facts, loads) = Default::default();
        Cursor { block: BlockId::ENTRY, line: 0, values, facts, loads, has_moved: false }
    }

    pub fn loaded(&self, terms: &Terms, address: ExprId, width: Width) -> Option<ExprId> {
        self.loads.iter().find(|load| load.0 == address && terms.width(load.1) == width).map(|load| load.1)
    }

    pub fn enter(&mut self, block: BlockId) {
        (self.block, self.line, self.has_moved) = (block, 0, true);
    }
}

/// What the C is to be run up to.
#[derive(Clone, Copy)]
pub enum Until {
    /// Its next effect or statement-level branch.
    Effect,
    /// The same, where the IR is at a volatile load from this address.
    VolatileLoad(ExprId),
    /// The same, or a branch inside an expression on this condition.
    Branch(ExprId),
    /// The same, or a block at which paths meet.
    Join,
    Block(BlockId),
}

/// Where it has stopped.
pub enum Halt<'a> {
    Effect(&'a Stmt),
    /// At a terminator that is no jump.
    End(&'a Terminator),
    Arrived,
    /// After a call that cannot have returned.
    Dead,
}

impl<'a> Product<'a> {
    pub fn line(&self, cursor: &Cursor) -> u64 {
        let block = &self.c.function[cursor.block];
        block.stmts.get(cursor.line).map_or(block.terminator_origin, |stmt| stmt.origin)
    }

    /// The term of an expression of the C.
    pub fn term(&mut self, cursor: &Cursor, id: ExprId) -> Result<ExprId, String> {
        let (c, width) = (self.c.function, self.c.function.exprs.width(id));
        let expr = c.exprs[id];
        match expr {
            _ if let Some(term) = self.fixed(c, id) => Ok(term),
            Expr::Var(var) => cursor
                .values
                .get(&var)
                .copied()
                .ok_or_else(|| format!("line {} may read a variable that is not set", self.line(cursor))),
            Expr::Undefined => Ok(self.terms.unknown(width)),
            Expr::Load(address, _) => self.term(cursor, address).and_then(|address| self.load(cursor, address, width)),
            _ => {
                let mut operands = expr
                    .operands()
                    .map(|operand| self.term(cursor, operand))
                    .collect::<Result<Vec<_>, _>>()?
                    .into_iter();
                Ok(self.terms.node(expr.map(|old| operands.next().unwrap_or(old)), width))
            }
        }
    }

    pub fn load(&mut self, cursor: &Cursor, address: ExprId, width: Width) -> Result<ExprId, String> {
        if let Some(value) = cursor.loaded(&self.terms, address, width) {
            return Ok(value);
        }
        let mut loads: Vec<_> = cursor.loads.iter().filter(|load| self.terms.width(load.1) == width).collect();
        loads.sort_by_cached_key(|load| !self.terms.resemble(load.0, address));
        let found = loads.into_iter().find(|load| self.are_equal(&cursor.facts, load.0, address));
        found
            .map(|load| load.1)
            .or_else(|| cursor.loads.iter().find_map(|&load| self.part_of(&cursor.facts, load, address, width)))
            .ok_or_else(|| format!("the IR is not shown to load what line {} does", self.line(cursor)))
    }

    pub fn advance(&mut self, cursor: &mut Cursor, until: Until) -> Result<Halt<'a>, String> {
        let c = self.c.function;
        for _ in 0..=c.blocks.len() {
            let block = &c[cursor.block];
            while let Some(stmt) = block.stmts.get(cursor.line) {
                if !self.execute(cursor, stmt, until)? {
                    return Ok(Halt::Effect(stmt));
                }
                cursor.line += 1;
            }
            let next = match block.terminator {
                Terminator::Jump(next) => next,
                Terminator::Branch { condition, then, otherwise }
                    if let Some(guard) = self.reading.guards.get(&otherwise) =>
                {
                    let holds = self.term(cursor, condition)?;
                    match guard {
                        Guard::Returned(address) if self.linkage.never_returns(*address) => return Ok(Halt::Dead),
                        Guard::Returned(_) => return Err(format!("the call in line {} may return", self.line(cursor))),
                        Guard::Undefined(what) => {
                            self.require(&cursor.facts, holds, || format!("{what} is not ruled out"))
                        }
                        // The terms already leave the choice of a NaN open.
                        Guard::Assumed(Assumption::Nans) => {}
                        // It would make all that follows hold vacuously.
                        Guard::Assumed(_) if self.terms.exprs.as_const(holds) == Some(0) => {
                            return Err(format!("line {} breaks an assumption on every input", self.line(cursor)));
                        }
                        &Guard::Assumed(assumption) => {
                            cursor.facts.add(&self.terms, holds);
                            self.assumptions.insert(assumption);
                        }
                    }
                    (cursor.block, cursor.line) = (then, 0);
                    continue;
                }
                Terminator::Branch { condition, then, otherwise }
                    if let Some(&join) = self.reading.diamonds.get(&cursor.block) =>
                {
                    let condition = self.term(cursor, condition)?;
                    let is_wanted =
                        matches!(until, Until::Branch(wanted) if self.is_decided_by(cursor, condition, wanted));
                    let Some(values) =
                        (!is_wanted).then(|| self.predicate(cursor, condition, [then, otherwise], join)).flatten()
                    else {
                        return Ok(Halt::End(&block.terminator));
                    };
                    cursor.values = values;
                    join
                }
                Terminator::Branch { .. } if matches!(until, Until::Block(_)) && self.pass_move(cursor) => {
                    if matches!(until, Until::Block(wanted) if wanted == cursor.block) {
                        return Ok(Halt::Arrived);
                    }
                    continue;
                }
                ref terminator => return Ok(Halt::End(terminator)),
            };
            cursor.enter(next);
            match until {
                Until::Block(wanted) if wanted == next => return Ok(Halt::Arrived),
                Until::Join if self.is_rest(next) => return Ok(Halt::Arrived),
                _ => {}
            }
        }
        Err(format!("line {} loops for ever", self.line(cursor)))
    }

    /// If the C has stopped at an `if` that only assigns, runs that as a conditional move.
    pub fn pass_move(&mut self, cursor: &mut Cursor) -> bool {
        let block = &self.c.function[cursor.block];
        let (Some(&join), &Terminator::Branch { condition, then, otherwise }, true) =
            (self.reading.moves.get(&cursor.block), &block.terminator, cursor.line == block.stmts.len())
        else {
            return false;
        };
        let condition = self.term(cursor, condition).ok();
        let Some(values) = condition.and_then(|it| self.predicate(cursor, it, [then, otherwise], join)) else {
            return false;
        };
        cursor.values = values;
        cursor.enter(join);
        true
    }

    /// Whether states may meet at a block of the C.
    pub fn is_rest(&self, block: BlockId) -> bool {
        self.c.is_join(block) || self.reading.settled.contains(&block)
    }

    /// Runs a statement, unless it is an effect.
    fn execute(&mut self, cursor: &mut Cursor, stmt: &Stmt, until: Until) -> Result<bool, String> {
        let exprs = &self.c.function.exprs;
        match &stmt.kind {
            &StmtKind::Assign { dst, value } if exprs[value] == Expr::Undefined => _ = cursor.values.remove(&dst),
            &StmtKind::Assign { dst, value } => {
                _ = self.term(cursor, value).map(|term| cursor.values.insert(dst, term))?
            }
            // The C may make a plain load volatile.
            StmtKind::Call(call) if stmt.as_intrinsic() == Some(Intrinsic::VolatileLoad) => {
                let (address, result) = (self.term(cursor, call.args[0].0)?, call.results[0].0);
                let is_awaited = matches!(until, Until::VolatileLoad(wanted) if self.terms.samples(wanted) == self.terms.samples(address));
                match (!is_awaited).then(|| self.load(cursor, address, exprs.var_width(result))) {
                    Some(Ok(value)) => _ = cursor.values.insert(result, value),
                    _ => return Ok(false),
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether a branch inside an expression stands for a branch of the IR, and not for one of its selects.
    fn is_decided_by(&mut self, cursor: &Cursor, condition: ExprId, wanted: ExprId) -> bool {
        let (opposite, negated) = (self.terms.not(wanted), self.terms.not(condition));
        let resembles =
            [wanted, opposite].into_iter().any(|it| self.terms.samples(it) == self.terms.samples(condition));
        resembles
            && !self.selected.iter().any(|it| [wanted, opposite, condition, negated].contains(it))
            && self.polarity(&cursor.facts, condition, wanted).is_some()
    }

    /// Whether two conditions are proved equal, or else opposite.
    pub fn polarity(&mut self, facts: &Facts, a: ExprId, b: ExprId) -> Option<bool> {
        let mut candidates = [true, false].map(|is_same| (is_same, self.terms.outcome(b, is_same)));
        candidates.sort_by_key(|&(_, term)| (term != a, self.terms.samples(term) != self.terms.samples(a)));
        candidates.into_iter().find(|&(_, term)| self.are_equal(facts, a, term)).map(|it| it.0)
    }

    /// If-conversion: the variables at the join of two arms, unless one has an effect.
    fn predicate(&mut self, cursor: &Cursor, condition: ExprId, arms: [BlockId; 2], join: BlockId) -> Option<Values> {
        let obligations = self.obligations.len();
        let [then, otherwise] = [(arms[0], true), (arms[1], false)].map(|(start, holds)| {
            let (mut arm, fact) = (cursor.clone(), self.terms.outcome(condition, holds));
            arm.facts.add(&self.terms, fact);
            arm.enter(start);
            (start == join || matches!(self.advance(&mut arm, Until::Block(join)), Ok(Halt::Arrived)))
                .then_some(arm.values)
        });
        let Some((then, otherwise)) = then.zip(otherwise) else {
            self.obligations.truncate(obligations);
            return None;
        };
        let merged = |(var, a)| Some((var, self.terms.select(condition, a, *otherwise.get(&var)?)));
        Some(then.into_iter().filter_map(merged).collect())
    }
}
