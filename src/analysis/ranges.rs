//! Known bits and ranges of a function's values, worked out on demand through its definitions.
//!
//! These facts hold wherever the value exists. A phi has what its sources share, and at the head of a loop nothing, so
//! no fixed point is needed. `conditions` adds what the branches on the way to one block say.

use smallvec::SmallVec;

use super::assumptions::Assumptions;
use super::{Cfg, Facts};
use crate::ir::{Arena, BlockId, Expr, ExprId, Form, Function, Phi, Stmt, VarId};

#[derive(Clone, Copy, Debug)]
enum Definition {
    Unknown,
    /// An assigned value, and its place among the assignments, from 1.
    Value(ExprId, u32),
    /// One of the values in this part of `Ranges::sources`.
    OneOf(u32, u32),
}

/// The range analysis.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    definitions: Vec<Definition>,
    assignments: u32,
    sources: Vec<ExprId>,
    /// For each expression, one more than its place in `facts`, or zero.
    slots: Vec<u32>,
    facts: Vec<Facts>,
    pending: Vec<ExprId>,
    pub(super) assumptions: Assumptions,
}

impl Ranges {
    /// The analysis of a function. Before SSA it knows nothing of variables.
    pub fn new(function: &Function) -> Ranges {
        match function.form {
            Form::Ssa => Ranges::on(function, &Cfg::new(function)),
            Form::Mutable => Ranges::without_definitions(&function.exprs),
        }
    }

    /// The same for a function in SSA whose graph is at hand.
    pub(crate) fn on(function: &Function, cfg: &Cfg) -> Ranges {
        let mut ranges = Ranges::without_definitions(&function.exprs);
        for &id in cfg.reverse_postorder() {
            ranges.define_phis(cfg, id, &function[id].phis);
            function[id].stmts.iter().filter_map(Stmt::as_assign).for_each(|(dst, value)| ranges.define(dst, value));
        }
        ranges
    }

    /// An analysis to which a sweep in reverse postorder adds each definition before its uses.
    pub(crate) fn without_definitions(exprs: &Arena) -> Ranges {
        Ranges {
            definitions: vec![Definition::Unknown; exprs.var_count()],
            facts: Vec::with_capacity(exprs.var_count() / 4),
            ..Ranges::default()
        }
    }

    pub(crate) fn define(&mut self, var: VarId, value: ExprId) {
        self.assignments += 1;
        self.definitions[var.index()] = Definition::Value(value, self.assignments);
    }

    /// Gives a variable these facts everywhere. It has to come before any question that depends on the variable.
    pub(crate) fn bound(&mut self, exprs: &Arena, var: VarId, facts: Facts) {
        self.facts.push(facts);
        self.slots.resize(exprs.expr_count(), 0);
        self.slots[exprs.var(var).index()] = self.facts.len() as u32;
    }

    /// Tells whether the phis have what their sources share.
    #[inline]
    pub(crate) fn define_phis(&mut self, cfg: &Cfg, block: BlockId, phis: &[Phi]) -> bool {
        if phis.is_empty()
            || cfg.predecessors(block).iter().any(|&from| !cfg.is_reachable(from) || cfg.is_back_edge(from, block))
        {
            return false;
        }
        for phi in phis {
            let start = self.sources.len() as u32;
            self.sources.extend(phi.sources.iter().map(|&(_, source)| source));
            self.definitions[phi.dst.index()] = Definition::OneOf(start, self.sources.len() as u32);
        }
        true
    }

    /// The expression assigned to a variable, if an assignment defines it.
    #[inline]
    pub fn definition(&self, var: VarId) -> Option<ExprId> {
        if let Some(Definition::Value(value, _)) = self.definitions.get(var.index()) { Some(*value) } else { None }
    }

    /// The definition of `id` if it is an assigned variable, and else `id`.
    #[inline]
    pub fn look_through(&self, exprs: &Arena, id: ExprId) -> ExprId {
        exprs.as_var(id).and_then(|var| self.definition(var)).unwrap_or(id)
    }

    /// A rank that falls from an expression to its operands, and from a variable to its definition.
    pub(crate) fn height(&self, exprs: &Arena, id: ExprId) -> (u32, usize) {
        let mut latest = 0;
        exprs.for_each_var(id, &mut |var| {
            if let Some(&Definition::Value(_, place)) = self.definitions.get(var.index()) {
                latest = latest.max(place);
            }
        });
        (latest, exprs.depth(id))
    }

    /// What is known of an expression of the function, given what has been [assumed](Ranges::assume).
    #[inline]
    pub fn of(&mut self, exprs: &Arena, id: ExprId) -> Facts {
        if self.assumptions.count() == 0 { self.everywhere(exprs, id) } else { self.under_conditions(exprs, id) }
    }

    #[inline]
    pub(super) fn everywhere(&mut self, exprs: &Arena, id: ExprId) -> Facts {
        match exprs[id] {
            Expr::Const(pattern) => return Facts::exactly(pattern, exprs.width(id)),
            Expr::Load(..) => return Facts::any(exprs.width(id)),
            _ => {}
        }
        if self.slots.len() <= id.index() || self.slots[id.index()] == 0 {
            self.slots.resize(exprs.expr_count(), 0);
            self.compute(exprs, id);
        }
        *self.known(id)
    }

    fn known(&self, id: ExprId) -> &Facts {
        &self.facts[self.slots[id.index()] as usize - 1]
    }

    /// The values from whose facts those of `id` follow.
    pub fn inputs(&self, exprs: &Arena, id: ExprId) -> SmallVec<[ExprId; 4]> {
        match exprs[id] {
            Expr::Var(var) => match self.definitions.get(var.index()) {
                Some(&Definition::Value(value, _)) => smallvec::smallvec![value],
                Some(&Definition::OneOf(start, end)) => self.sources[start as usize..end as usize].into(),
                Some(Definition::Unknown) | None => SmallVec::new(),
            },
            Expr::Load(..) | Expr::Ternary(..) => SmallVec::new(),
            Expr::Select(_, a, b) => smallvec::smallvec![a, b],
            expr => expr.operands().collect(),
        }
    }

    /// Uses a stack of its own, because a chain of definitions is as long as the function.
    fn compute(&mut self, exprs: &Arena, root: ExprId) {
        self.pending.push(root);
        while let Some(&id) = self.pending.last() {
            if self.slots[id.index()] == 0 {
                let (inputs, waiting) = (self.inputs(exprs, id), self.pending.len());
                self.pending.extend(inputs.iter().filter(|input| self.slots[input.index()] == 0));
                if self.pending.len() > waiting {
                    continue;
                }
                let width = exprs.width(id);
                self.facts.push(match exprs[id] {
                    Expr::Const(pattern) => Facts::exactly(pattern, width),
                    Expr::Frame(_) => Facts::FRAME,
                    Expr::Unary(op, a) => Facts::unary(op, self.known(a), width),
                    Expr::Binary(op, a, b) => Facts::binary(op, self.known(a), self.known(b)),
                    _ => inputs
                        .iter()
                        .map(|&input| *self.known(input))
                        .reduce(|a, b| a.join(&b))
                        .unwrap_or(Facts::any(width)),
                });
                self.slots[id.index()] = self.facts.len() as u32;
            }
            self.pending.pop();
        }
    }
}
