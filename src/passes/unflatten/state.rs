//! State variables: webs of phis that only ever hold constants, and the values that they give to expressions.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Phi, VarId, Width};

/// How many assignments an evaluation looks through, one behind the other.
const MAX_DEPTH: usize = 4;
/// The most nodes that it visits.
const MAX_STEPS: usize = 1024;

/// The value of each phi of the web that will still be tested, in the order of the variables.
pub(super) type Valuation = SmallVec<[(VarId, u128); 1]>;

/// An expression that the state does not decide, and the one of its two values that it is taken to have.
pub(super) type Choice = (ExprId, u128);

/// Why an expression has no value.
#[derive(Clone, Copy)]
pub(super) enum Open {
    Unknown,
    /// It depends on this part, which has one of these values.
    Choice(ExprId, [u128; 2]),
}

#[derive(Clone, Copy)]
enum Definition {
    Unknown,
    Assigned(ExprId),
    Phi(BlockId, u32),
}

/// The definition of each variable.
pub(super) struct Definitions<'a> {
    pub function: &'a Function,
    table: Vec<Definition>,
}

/// The phis that a state is copied or computed from.
pub(super) struct Web {
    pub phis: FxHashSet<VarId>,
    /// How many constants go into it. Each transition of a state machine has one.
    pub constants: usize,
}

/// The two values of an expression that has no more, whatever its operands are: a condition, or one bit.
fn two_values(exprs: &Arena, id: ExprId) -> Option<[u128; 2]> {
    let width = exprs.width(id);
    let other = match exprs[id] {
        _ if width == Width::W1 => 1,
        Expr::Binary(op, _, b) => match (op, exprs.as_const(b)?) {
            (BinaryOp::And, bit) if bit.is_power_of_two() => bit,
            (BinaryOp::ShrU | BinaryOp::ShrS, count) if count == u128::from(width.bits() - 1) => {
                op.eval(width.sign_bit(), count, width)?
            }
            _ => return None,
        },
        _ => return None,
    };
    Some([0, other])
}

impl<'a> Definitions<'a> {
    pub fn new(function: &'a Function) -> Definitions<'a> {
        let mut table = vec![Definition::Unknown; function.exprs.var_count()];
        for id in function.block_ids() {
            function[id].phis.iter().zip(0..).for_each(|(phi, at)| table[phi.dst.index()] = Definition::Phi(id, at));
            for (dst, value) in function[id].stmts.iter().filter_map(|stmt| stmt.as_assign()) {
                table[dst.index()] = Definition::Assigned(value);
            }
        }
        Definitions { function, table }
    }

    pub fn phi(&self, var: VarId) -> Option<(BlockId, &'a Phi)> {
        let Definition::Phi(block, at) = self.table[var.index()] else { return None };
        Some((block, &self.function[block].phis[at as usize]))
    }

    /// The web of a phi, unless it takes a value from elsewhere, as an interpreter's opcode does, or from an `open` phi.
    pub fn web(&self, root: VarId, open: &FxHashSet<VarId>) -> Option<Web> {
        let exprs = &self.function.exprs;
        let mut web = Web { phis: FxHashSet::default(), constants: 0 };
        let (mut pending, mut seen) = (VecDeque::from([exprs.var(root)]), FxHashSet::default());
        while let Some(id) = pending.pop_front() {
            match exprs[id] {
                Expr::Const(_) => web.constants += 1,
                Expr::Var(var) if !seen.insert(var) => {}
                _ if two_values(exprs, id).is_some() => web.constants += 1,
                Expr::Var(var) if let Definition::Assigned(value) = self.table[var.index()] => pending.push_back(value),
                Expr::Var(var) => {
                    let (_, phi) = self.phi(var).filter(|_| !open.contains(&var))?;
                    pending.extend(phi.sources.iter().map(|&(_, source)| source));
                    web.phis.insert(var);
                }
                expr @ (Expr::Unary(..) | Expr::Binary(..) | Expr::Select(..)) => pending.extend(expr.operands()),
                _ => return None,
            }
        }
        Some(web)
    }

    /// Adds the phis that an expression reads and that pass the test, and tells whether it depends on nothing else.
    pub fn support(&self, id: ExprId, test: &impl Fn(VarId) -> bool, found: &mut Vec<VarId>) -> bool {
        let exprs = &self.function.exprs;
        let (mut pending, mut seen, mut is_closed) = (VecDeque::from([(id, 0)]), FxHashSet::default(), true);
        while let Some((id, depth)) = pending.pop_front() {
            exprs.walk(id, &mut |node| match exprs[node] {
                Expr::Var(var) if !seen.insert(var) => {}
                Expr::Var(var) => match self.table[var.index()] {
                    Definition::Assigned(value) if depth < MAX_DEPTH => pending.push_back((value, depth + 1)),
                    Definition::Phi(..) if test(var) => found.push(var),
                    _ => is_closed = false,
                },
                Expr::Symbol(_) | Expr::Frame(_) | Expr::Undefined | Expr::Load(..) => is_closed = false,
                _ => {}
            });
        }
        is_closed
    }

    /// The value of an expression, given the state and the choices so far.
    pub fn evaluate(&self, id: ExprId, valuation: &Valuation, choices: &[Choice]) -> Result<u128, Open> {
        self.evaluate_within(id, (valuation, choices), MAX_DEPTH, &mut { MAX_STEPS })
    }

    fn evaluate_within(
        &self,
        id: ExprId,
        given @ (valuation, choices): (&Valuation, &[Choice]),
        depth: usize,
        fuel: &mut usize,
    ) -> Result<u128, Open> {
        if let Some(&(_, value)) = choices.iter().find(|(chosen, _)| *chosen == id) {
            return Ok(value);
        }
        let exprs = &self.function.exprs;
        *fuel = fuel.checked_sub(1).ok_or(Open::Unknown)?;
        let mut of = |operand: ExprId| self.evaluate_within(operand, given, depth, fuel);
        let value = match exprs[id] {
            _ if exprs.has_undefined(id) => return Err(Open::Unknown),
            Expr::Const(value) => Ok(value),
            Expr::Var(var) => match self.table[var.index()] {
                Definition::Assigned(value) if depth > 0 => self.evaluate_within(value, given, depth - 1, fuel),
                _ => valuation.iter().find(|(own, _)| *own == var).map(|&(_, value)| value).ok_or(Open::Unknown),
            },
            Expr::Unary(op, a) => of(a).map(|x| op.eval(x, exprs.width(a), exprs.width(id))),
            Expr::Binary(op, a, b) => match of(a) {
                Err(Open::Unknown) => Err(Open::Unknown),
                left => of(b).and_then(|y| op.eval(left?, y, exprs.width(a)).ok_or(Open::Unknown)),
            },
            Expr::Select(condition, a, b) => of(condition).and_then(|holds| of(if holds != 0 { a } else { b })),
            _ => Err(Open::Unknown),
        };
        match value {
            Err(Open::Unknown) if let Some(values) = two_values(exprs, id) => Err(Open::Choice(id, values)),
            value => value,
        }
    }
}
