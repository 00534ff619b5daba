//! Matches each store, call and ending of the IR with the next one of the C.

use minidec::ir::{Call, Callee, Expr, ExprId, Intrinsic, Slot, Stmt, StmtKind, Terminator, Width};

use super::cursor::{Cursor, Halt, Until};
use super::product::{Product, State};
use super::solver::implies;
use crate::c::abi;
use crate::c::read::Promise;

/// How many branches the C may take to a result that the IR selects.
const MAX_FORKS: u32 = 6;

/// The address, the value and the volatility of a store.
fn as_store(stmt: &Stmt) -> Option<(ExprId, ExprId, bool)> {
    match &stmt.kind {
        &StmtKind::Store { address, value } => Some((address, value, false)),
        StmtKind::Call(call) if stmt.as_intrinsic() == Some(Intrinsic::VolatileStore) => {
            Some((call.args[0].0, call.args[1].0, true))
        }
        _ => None,
    }
}

impl<'a> Product<'a> {
    /// Runs the C to its next effect or ending, through conditional moves and the branches that the path decides.
    pub fn next_effect(&mut self, cursor: &mut Cursor, until: Until) -> Result<Halt<'a>, String> {
        for _ in 0..self.c.function.blocks.len() {
            let halt = self.advance(cursor, until)?;
            let Halt::End(&Terminator::Branch { condition, then, otherwise }) = halt else { return Ok(halt) };
            let condition = self.term(cursor, condition)?;
            let taken = [(then, true), (otherwise, false)].into_iter().find(|&(_, holds)| {
                let outcome = self.terms.outcome(condition, holds);
                then == otherwise || implies(&mut self.terms, &cursor.facts, outcome).is_ok()
            });
            match taken {
                Some((target, _)) => cursor.enter(target),
                None if self.pass_move(cursor) => {}
                None => break,
            }
        }
        Err(format!("the branch in line {} is not shown to be one of the IR", self.line(cursor)))
    }

    /// Requires that an expression of the C has these bits of a term, and no fewer.
    fn require_bits(
        &mut self,
        cursor: &Cursor,
        wanted: ExprId,
        given: Option<ExprId>,
        what: &str,
    ) -> Result<(), String> {
        let (width, line) = (self.terms.width(wanted), self.line(cursor));
        let failure = || format!("{what} in line {line} is not shown to be that of the IR");
        let given = given.map(|given| self.term(cursor, given)).transpose()?;
        let is_enough = |given: &ExprId| {
            self.terms.width(*given) >= width && (self.terms.width(*given) == Width::W80) == (width == Width::W80)
        };
        let given = given.filter(is_enough).ok_or_else(failure)?;
        let given = self.terms.resize(given, width, false);
        let goal = self.equality(wanted, given);
        self.require(&cursor.facts, goal, failure);
        Ok(())
    }

    /// Tells whether the path goes on.
    pub fn match_effect(&mut self, state: &mut State, stmt: &Stmt) -> Result<bool, String> {
        let mut operands = Vec::new();
        stmt.for_each_expr(|operand| operands.push(self.evaluate(state, operand)));
        let is_load = stmt.as_intrinsic() == Some(Intrinsic::VolatileLoad);
        let own = match self
            .next_effect(&mut state.c, if is_load { Until::VolatileLoad(operands[0]) } else { Until::Effect })?
        {
            Halt::Effect(own) => own,
            Halt::Dead => return Ok(false),
            _ => return Err(format!("line {} ends before the effect at {:#x}", self.line(&state.c), stmt.origin)),
        };
        let (ir, c) = (&self.ir.function.exprs, &self.c.function.exprs);
        match (&stmt.kind, &own.kind, as_store(stmt), as_store(own)) {
            (.., Some((_, theirs, must_stay)), Some((address, value, stays)))
                if ir.width(theirs) == c.width(value) && (stays || !must_stay) =>
            {
                self.require_bits(&state.c, operands[0], Some(address), "the address")?;
                self.require_bits(&state.c, operands[1], Some(value), "the stored value")?;
            }
            // The IR has to write the other bytes back as it read them.
            (.., Some((_, _, false)), Some((address, value, _))) if self.reading.has_bit_fields => {
                let failure = || format!("the store in line {} is not shown to be that of the IR", own.origin);
                let part = (self.term(&state.c, address)?, self.term(&state.c, value)?);
                let whole = self.after_partial_store(&state.c, (operands[0], operands[1]), part).ok_or_else(failure)?;
                let goal = self.equality(operands[1], whole);
                self.require(&state.c.facts, goal, failure);
            }
            (StmtKind::Call(theirs), StmtKind::Call(call), None, None) if self.are_alike(theirs, call) => {
                self.match_call(state, theirs, &operands, call)?
            }
            _ => return Err(format!("line {} does not have the effect at {:#x}", own.origin, stmt.origin)),
        }
        state.c.line += 1;
        state.c.loads.clear();
        Ok(true)
    }

    fn are_alike(&self, theirs: &Call, own: &Call) -> bool {
        let ((args, results), (own_args, own_results)) =
            (abi::call_slots(self.ir.function, theirs), abi::call_slots(self.c.function, own));
        let widths = |slots: &[Slot]| slots.iter().map(|slot| slot.width).collect::<Vec<_>>();
        match (&theirs.callee, &own.callee) {
            // Only a variadic call says in `al` how many vector registers it passes.
            (Callee::Address(_), Callee::Address(_)) => {
                abi::balances_x87(&results, &own_results)
                    && (theirs.named_args.is_none() || own.named_args.is_some() || self.takes_all(theirs))
            }
            (Callee::Intrinsic(Intrinsic::SystemCall), Callee::Intrinsic(Intrinsic::SystemCall)) => {
                args.len() == own_args.len()
            }
            (Callee::Intrinsic(a), Callee::Intrinsic(b)) => {
                let is_ordered = own.results.iter().all(|result| !self.reading.unordered.contains(&result.0));
                a == b && is_ordered && widths(&args) == widths(&own_args) && widths(&results) == widths(&own_results)
            }
            _ => false,
        }
    }

    /// Whether a call goes to a function of the file that is not variadic, whatever it is declared as.
    fn takes_all(&self, call: &Call) -> bool {
        let exprs = &self.ir.function.exprs;
        let Callee::Address(callee) = call.callee else { return false };
        matches!(exprs[callee], Expr::Symbol(symbol) if self.linkage.has_fixed_parameters(exprs[symbol].address))
    }

    fn match_call(&mut self, state: &mut State, theirs: &Call, operands: &[ExprId], own: &Call) -> Result<(), String> {
        let ((args, results), (own_args, own_results)) =
            (abi::call_slots(self.ir.function, theirs), abi::call_slots(self.c.function, own));
        let (values, mut target) = (&operands[operands.len() - args.len()..], None);
        let (mut sources, mut takers) =
            (Vec::from_iter((0..args.len()).map(Some)), Vec::from_iter((0..results.len()).map(Some)));
        if let Callee::Address(callee) = own.callee {
            self.require_bits(&state.c, operands[0], Some(callee), "the callee")?;
            (sources, takers) =
                (abi::arguments(self.linkage.convention, &own_args, &args), abi::results(&own_results, &results));
            target = self.as_address(operands[0]);
            // The reader guards only a call by name, and the compiler also follows a pointer.
            let is_named = matches!(self.c.function.exprs[callee], Expr::Symbol(_));
            if !is_named && target.is_some_and(|it| self.reading.promises.contains(&(it, Promise::NeverReturns))) {
                return Err(format!("the call in line {} may return", self.line(&state.c)));
            }
        }
        // An argument that the callee ignores still has to be set.
        own.args.iter().try_for_each(|arg| self.term(&state.c, arg.0).map(drop))?;
        for (at, (&value, source)) in values.iter().zip(sources).enumerate() {
            let (set, wanted) = (source.map_or(0, |own| own_args[own].width.mask()), args[at].width.mask());
            let read = target
                .filter(|_| wanted & !set != 0)
                .map_or(wanted, |target| self.linkage.bits_read(target, &args, at));
            if read != 0 && self.ir.function.exprs[theirs.args[at].0] != Expr::Undefined {
                let value = if read == wanted { value } else { self.terms.resize(value, Width::holding(read), false) };
                self.require_bits(&state.c, value, source.map(|at| own.args[at].0), &format!("argument {}", at + 1))?;
            }
        }
        for (&(var, _), slot) in own.results.iter().zip(&own_results) {
            state.c.values.insert(var, self.terms.unknown(slot.width));
        }
        // Both read one register, each at its own width.
        for ((&(var, _), slot), taker) in theirs.results.iter().zip(&results).zip(takers) {
            let width = taker.map_or(slot.width, |at| own_results[at].width.max(slot.width));
            let register = self.terms.unknown(width);
            state.ir.insert(var, self.terms.resize(register, slot.width, false));
            state
                .c
                .values
                .extend(taker.map(|at| (own.results[at].0, self.terms.resize(register, own_results[at].width, false))));
        }
        Ok(())
    }

    pub fn match_ending(&mut self, mut state: State, ending: &Terminator) -> Result<(), String> {
        let values: Vec<_> = ending.exprs().iter().map(|&value| self.evaluate(&mut state, value)).collect();
        self.end_with(state.c, ending, &values, MAX_FORKS)
    }

    /// The C may branch where the IR selects its result, and then has to end alike on both ways.
    fn end_with(
        &mut self,
        mut cursor: Cursor,
        ending: &Terminator,
        values: &[ExprId],
        forks: u32,
    ) -> Result<(), String> {
        let halt = self.next_effect(&mut cursor, Until::Effect);
        let block = &self.c.function[cursor.block];
        if let (Err(_), &Terminator::Branch { condition, then, otherwise }, 1..) = (&halt, &block.terminator, forks)
            && cursor.line == block.stmts.len()
        {
            let condition = self.term(&cursor, condition)?;
            return [(then, true), (otherwise, false)].into_iter().try_for_each(|(target, holds)| {
                let (mut way, fact) = (cursor.clone(), self.terms.outcome(condition, holds));
                way.facts.add(&self.terms, fact);
                way.enter(target);
                self.end_with(way, ending, values, forks - 1)
            });
        }
        match (ending, halt?) {
            (_, Halt::Dead) | (Terminator::Trap, Halt::End(Terminator::Trap)) => Ok(()),
            (Terminator::Return(_), Halt::End(Terminator::Return(own))) if own.len() == values.len() => values
                .iter()
                .zip(own)
                .try_for_each(|(&value, &own)| self.require_bits(&cursor, value, Some(own), "the result")),
            _ => Err(format!("line {} does not end as the IR does", self.line(&cursor))),
        }
    }
}
