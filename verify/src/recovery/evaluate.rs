//! The function's side of a block: the values of its variables, and what it does that can be seen.

use std::collections::VecDeque;

use minidec::ir::{
    BinaryOp, Call, Callee, Expr, ExprId, Intrinsic, Operation, OperationKind, Stmt, StmtKind, VarId, Width,
};

use super::checker::Checker;
use super::gap::Outcome;
use super::state::WORD;
use super::terms::{Epoch, Leaf, Operator, Term};

pub(super) enum Effect<'a> {
    Store { address: Term, value: Term },
    Call { call: &'a Call, target: Option<Term>, args: Vec<Term>, results: Vec<Term> },
}

/// What may fault between two effects: a load, a division or a named operation.
pub(super) struct Hazard {
    pub term: Term,
    pub epoch: Epoch,
    pub address: u64,
}

#[derive(Default)]
pub(super) struct Behaviour<'a> {
    pub effects: VecDeque<Effect<'a>>,
    pub hazards: Vec<Hazard>,
    /// The values that the terminator reads.
    pub operands: Vec<Term>,
}

/// Whether an operation's result depends on its operands alone.
fn is_pure(operation: Operation) -> bool {
    let (operands, results) = operation.kind.signature();
    !(operands.is_empty()
        || results.is_empty()
        || matches!(operation.kind, OperationKind::Cpuid | OperationKind::Xgetbv))
}

impl<'a> Checker<'a> {
    /// Evaluates the current block, but for its phis. The epoch is left as it was.
    pub fn behaviour(&mut self) -> Outcome<Behaviour<'a>> {
        let (block, start, mut behaviour) = (&self.function[self.block], self.epoch, Behaviour::default());
        for stmt in &block.stmts {
            self.address = stmt.origin;
            if let Some(effect) = self.statement(stmt, &mut behaviour.hazards)? {
                behaviour.effects.push_back(effect);
                self.pass_effect();
            }
        }
        self.address = block.terminator_origin;
        for &operand in block.terminator.exprs() {
            behaviour.operands.push(self.expression(operand, &mut behaviour.hazards)?);
        }
        self.epoch = start;
        Ok(behaviour)
    }

    pub fn pass_effect(&mut self) {
        self.round.uses_shared_memory = true;
        self.epoch = Epoch(self.block, if self.epoch.0 == self.block { self.epoch.1 + 1 } else { 1 });
    }

    pub fn hazard(&self, term: Term) -> Hazard {
        Hazard { term, epoch: self.epoch, address: self.address }
    }

    /// Gives a variable a value of its own.
    pub fn define(&mut self, var: VarId) -> Term {
        *self.values[var.index()].insert(self.terms.leaf(Leaf::Var(var, 0), self.function.exprs.var_width(var)))
    }

    fn statement(&mut self, stmt: &'a Stmt, hazards: &mut Vec<Hazard>) -> Outcome<Option<Effect<'a>>> {
        let mut operands = Vec::new();
        stmt.for_each_expr(|operand| operands.push(operand));
        let mut operands: Vec<_> = operands.iter().map(|&it| self.expression(it, hazards)).collect::<Outcome<_>>()?;
        let call = match &stmt.kind {
            StmtKind::Assign { dst, .. } => {
                self.values[dst.index()] = Some(operands[0]);
                return Ok(None);
            }
            StmtKind::Store { .. } => {
                self.round.has_plain_slot |= self.terms.offset_of(operands[0], Leaf::Frame).is_some();
                return Ok(Some(Effect::Store { address: operands[0], value: operands[1] }));
            }
            StmtKind::Call(call) => &**call,
        };
        let result = call.results.first().map(|&(var, _)| (var, self.function.exprs.var_width(var)));
        let (var, value) = match (&call.callee, &operands[..], result) {
            (Callee::Opaque(name), ..) => return Err(self.gap(format!("`{name}` is not modelled"))),
            (Callee::Intrinsic(Intrinsic::VolatileStore), &[address, value], _) => {
                return Ok(Some(Effect::Store { address, value }));
            }
            (Callee::Intrinsic(Intrinsic::VolatileLoad), &[address], Some((var, width))) => {
                (var, self.own_load(address, width, hazards)?)
            }
            (Callee::Intrinsic(Intrinsic::Pin), &[value], Some((var, _))) => (var, value),
            (Callee::Intrinsic(Intrinsic::VariadicArea), _, Some((var, _))) => {
                (var, self.terms.offset_from(Leaf::Frame, self.first_argument()))
            }
            (&Callee::Intrinsic(Intrinsic::Operation(operation)), _, Some((var, width))) if is_pure(operation) => {
                let value = self.terms.apply(Operator::Named(operation), &operands, width);
                hazards.push(self.hazard(value));
                (var, value)
            }
            (Callee::Intrinsic(Intrinsic::Allocate | Intrinsic::StackSave | Intrinsic::StackRestore), ..) => {
                return Err(self.gap("allocations on the stack are not followed"));
            }
            (callee, ..) => {
                let target = matches!(callee, Callee::Address(_)).then(|| operands.remove(0));
                let results = call.results.iter().map(|&(var, _)| self.define(var)).collect();
                return Ok(Some(Effect::Call { call, target, args: operands, results }));
            }
        };
        self.values[var.index()] = Some(value);
        Ok(None)
    }

    /// The offset of the first stack argument.
    pub fn first_argument(&self) -> i64 {
        WORD + i64::from(self.convention.home_space())
    }

    fn own_load(&mut self, address: Term, width: Width, hazards: &mut Vec<Hazard>) -> Outcome<Term> {
        let is_shared = self.private_offset(address, width)?.is_none();
        self.require(is_shared, || "the function loads from outside its stack slot".into());
        let (value, load) = self.load(address, width);
        hazards.extend(load.map(|load| self.hazard(load)));
        Ok(value)
    }

    pub fn expression(&mut self, id: ExprId, hazards: &mut Vec<Hazard>) -> Outcome<Term> {
        let exprs = &self.function.exprs;
        let width = exprs.width(id);
        let operator = match exprs[id] {
            Expr::Const(pattern) => return Ok(self.terms.constant(pattern, width)),
            Expr::Var(var) => return self.values[var.index()].ok_or_else(|| self.gap("a variable has no value")),
            Expr::Symbol(symbol) => return Ok(self.symbol(&exprs[symbol])),
            Expr::Frame(slot) if slot.index() == 0 => return Ok(self.terms.leaf(Leaf::Frame, width)),
            Expr::Frame(_) => return Err(self.gap("the function has a second stack slot")),
            Expr::Undefined => return Ok(self.terms.undefined(width)),
            Expr::Load(address, _) => {
                let address = self.expression(address, hazards)?;
                self.round.has_plain_slot |= self.terms.offset_of(address, Leaf::Frame).is_some();
                return self.own_load(address, width, hazards);
            }
            Expr::Unary(op, _) => Operator::Unary(op),
            Expr::Binary(op, ..) => Operator::Binary(op),
            Expr::Ternary(op, ..) => Operator::Ternary(op),
            Expr::Select(..) => Operator::Select,
        };
        // The two are one base here, but the C does not keep its stack arguments next to its locals.
        let (base, offset) = exprs.split_offset(id);
        let strays = self.function.variadic && matches!(exprs[base], Expr::Frame(_)) && offset >= i128::from(WORD);
        self.require(!strays, || "the function reaches its stack arguments from its frame".into());
        let operands: Vec<_> = exprs[id].operands().map(|it| self.expression(it, hazards)).collect::<Outcome<_>>()?;
        let value = self.terms.apply(operator, &operands, width);
        hazards.extend(self.division(operator, value));
        Ok(value)
    }

    /// The hazard of applying an operator, if that is a division and did not fold.
    pub fn division(&self, operator: Operator, value: Term) -> Option<Hazard> {
        let divides = matches!(operator, Operator::Binary(op) if BinaryOp::divides(op));
        (divides && self.terms.as_const(value).is_none()).then(|| self.hazard(value))
    }
}
