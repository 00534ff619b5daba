//! Proves what the range analysis says of a value, one operator at a time.

use minidec::analysis::{Facts, Ranges};
use minidec::ir::{Expr, ExprId, Function, VarId};
use rustc_hash::FxHashMap;

use super::gap::{Gap, require};
use crate::prover::{Claim, prove};

#[derive(Clone, Copy)]
enum Definition<'a> {
    Assigned(ExprId),
    Phi(&'a minidec::ir::Phi),
}

pub(super) struct FactChecker<'a> {
    function: &'a Function,
    /// The untrusted analysis, and the definitions as this checker reads them. Both are made on first use.
    tables: Option<(Ranges, FxHashMap<VarId, Definition<'a>>)>,
    /// False while the proof of a value's facts is under way.
    proved: FxHashMap<ExprId, bool>,
}

fn contains(outer: &Facts, inner: &Facts) -> bool {
    (outer.zeros & !inner.zeros, outer.ones & !inner.ones) == (0, 0)
        && (outer.umin <= inner.umin && inner.umax <= outer.umax)
        && (outer.smin <= inner.smin && inner.smax <= outer.smax)
}

impl<'a> FactChecker<'a> {
    pub fn new(function: &'a Function) -> FactChecker<'a> {
        FactChecker { function, tables: None, proved: FxHashMap::default() }
    }

    /// The proved facts of an expression. `may_use` is asked before a variable's assignment, or with `None` its phi,
    /// is relied on.
    pub fn verified(
        &mut self,
        root: ExprId,
        may_use: &mut dyn FnMut(VarId, Option<ExprId>) -> bool,
    ) -> Result<Facts, Gap> {
        let (function, exprs) = (self.function, &self.function.exprs);
        let (ranges, definitions) = self.tables.get_or_insert_with(|| {
            let phis = function.blocks.iter().flat_map(|block| &block.phis).map(|phi| (phi.dst, Definition::Phi(phi)));
            let assignments = function.blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| stmt.as_assign());
            (
                Ranges::new(function),
                phis.chain(assignments.map(|(dst, value)| (dst, Definition::Assigned(value)))).collect(),
            )
        });
        let mut stack = vec![(root, false)];
        while let Some((id, inputs_done)) = stack.pop() {
            let facts = ranges.of(exprs, id);
            if !inputs_done && (facts == Facts::any(exprs.width(id)) || self.proved.get(&id) == Some(&true)) {
                continue;
            }
            // The value is one of `alternatives`, or else an operator on its operands.
            let alternatives: Option<Vec<ExprId>> = match exprs[id] {
                Expr::Var(var) => match definitions.get(&var) {
                    Some(&Definition::Assigned(value)) if may_use(var, Some(value)) => Some(vec![value]),
                    Some(Definition::Phi(phi)) if may_use(var, None) => {
                        Some(phi.sources.iter().map(|&(_, source)| source).collect())
                    }
                    _ => return Err(Gap::new(format!("nothing bears out the range of {}", exprs.display(id)))),
                },
                Expr::Select(_, a, b) => Some(vec![a, b]),
                _ => None,
            };
            if !inputs_done {
                require(self.proved.insert(id, false).is_none(), "a range rests on itself")?;
                stack.push((id, true));
                stack.extend(
                    alternatives
                        .unwrap_or_else(|| exprs[id].operands().collect())
                        .into_iter()
                        .map(|input| (input, false)),
                );
                continue;
            }
            let holds = match alternatives {
                Some(alternatives) => alternatives.iter().all(|&input| contains(&facts, &ranges.of(exprs, input))),
                None if let Some(pattern) = exprs.as_const(id) => facts.allows(pattern),
                None => {
                    let (mut claim, mut copies) = (Claim::default(), FxHashMap::default());
                    for operand in exprs[id].operands().filter(|&operand| exprs.as_const(operand).is_none()) {
                        copies
                            .entry(operand)
                            .or_insert_with(|| claim.unknown(exprs.width(operand), Some(ranges.of(exprs, operand))));
                    }
                    let value = claim.copy(exprs, id, &mut copies);
                    claim.bounds.push((value, facts));
                    prove(&claim).is_proved()
                }
            };
            if !holds {
                return Err(Gap::new(format!("the range of {} is not proved", exprs.display(id))));
            }
            self.proved.insert(id, true);
        }
        Ok(ranges.of(exprs, root))
    }
}
