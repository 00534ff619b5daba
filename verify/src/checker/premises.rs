//! What a proof may assume at a point of a function in SSA.
//!
//! A variable equals its definition wherever it can be read. The condition of an edge that every path to the point takes
//! still holds there, since a path that defined one of its variables again would have to take the edge again. So does an
//! invariant of a block that dominates the point. Only those that share a variable with the claim are given to z3.

use minidec::analysis::{Cfg, Dominators};
use minidec::ir::{BinaryOp, BlockId, ExprId, Function, Terminator, UnaryOp, VarId, Width};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::prover::Claim;

/// How far up the dominator tree premises are looked for, and how many are taken.
const MAX_DOMINATORS: usize = 1000;
const MAX_PREMISES: usize = 48;
/// How many definitions deep a variable is followed.
const MAX_DEPTH: u32 = 8;

/// The copies that a claim has of a function's expressions.
pub(super) type Copies = FxHashMap<ExprId, ExprId>;

pub(super) struct Premises<'a> {
    function: &'a Function,
    pub cfg: Cfg,
    pub dominators: Dominators,
    definitions: FxHashMap<VarId, ExprId>,
    pub invariants: FxHashMap<BlockId, Vec<ExprId>>,
}

#[derive(Clone, Copy)]
enum Premise {
    Edge(BlockId, BlockId),
    Invariant(ExprId),
}

/// The conjunction or the disjunction of truth values, as a balanced tree.
pub(super) fn join(claim: &mut Claim, op: BinaryOp, terms: &[ExprId]) -> ExprId {
    match *terms {
        [] => claim.exprs.constant((op == BinaryOp::And).into(), Width::W1),
        [only] => only,
        _ => {
            let (left, right) = terms.split_at(terms.len() / 2);
            let (left, right) = (join(claim, op, left), join(claim, op, right));
            claim.exprs.binary(op, left, right)
        }
    }
}

/// The targets of a terminator with this operand, each with the condition for going there unless it is a jump.
pub(super) fn edges(claim: &mut Claim, terminator: &Terminator, operands: &[ExprId]) -> Vec<(BlockId, Option<ExprId>)> {
    let mut tests = match *terminator {
        Terminator::Jump(target) => return vec![(target, None)],
        Terminator::Branch { then, otherwise, .. } => {
            vec![(then, operands[0]), (otherwise, claim.exprs.unary(UnaryOp::Not, operands[0]))]
        }
        Terminator::Switch { ref cases, default, .. } => {
            let test = |&(case, to): &(u64, _)| (to, claim.exprs.binary_const(BinaryOp::Eq, operands[0], case.into()));
            let mut tests: Vec<_> = cases.iter().map(test).collect();
            // A dense table is one range, which spares z3 a search through its cases.
            let is_in = |run: &[(u64, BlockId)]| {
                let offset = claim.exprs.binary_const(BinaryOp::Sub, operands[0], run[0].0.into());
                claim.exprs.binary_const(BinaryOp::LeU, offset, run.len() as u128 - 1)
            };
            let ranges: Vec<_> = cases.chunk_by(|a, b| a.0.checked_add(1) == Some(b.0)).map(is_in).collect();
            let any_case = join(claim, BinaryOp::Or, &ranges);
            tests.push((default, claim.exprs.unary(UnaryOp::Not, any_case)));
            tests
        }
        Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => return Vec::new(),
    };
    tests.sort_by_key(|&(target, _)| target);
    let edge = |group: &[(BlockId, ExprId)]| {
        (group[0].0, Some(join(claim, BinaryOp::Or, &Vec::from_iter(group.iter().map(|test| test.1)))))
    };
    tests.chunk_by(|a, b| a.0 == b.0).map(edge).collect()
}

impl<'a> Premises<'a> {
    pub fn new(function: &'a Function) -> Premises<'a> {
        let (cfg, exprs) = (Cfg::new(function), &function.exprs);
        let assignments = function.blocks.iter().flat_map(|block| &block.stmts).filter_map(|stmt| stmt.as_assign());
        let is_plain = |value| !exprs.has_undefined(value) && exprs.width(value) != Width::W80;
        let definitions = assignments.filter(|&(_, value)| is_plain(value)).collect();
        Premises { function, dominators: Dominators::new(&cfg), cfg, definitions, invariants: FxHashMap::default() }
    }

    pub fn definition(&self, var: VarId) -> Option<ExprId> {
        self.definitions.get(&var).copied()
    }

    /// Adds the variables of an expression and of their definitions. A load's value says nothing of its address.
    fn gather(&self, id: ExprId, depth: u32, found: &mut FxHashSet<VarId>) {
        let exprs = &self.function.exprs;
        match exprs.as_var(id) {
            Some(var) if found.insert(var) && depth > 0 => {
                self.definition(var).inspect(|&value| self.gather(value, depth - 1, found));
            }
            _ if matches!(exprs[id], minidec::ir::Expr::Load(..)) => {}
            _ => exprs[id].operands().for_each(|operand| self.gather(operand, depth, found)),
        }
    }

    /// Assumes what holds in a block, and on its edge to the `next` if that is given.
    pub fn assume(&self, claim: &mut Claim, copies: &mut Copies, block: BlockId, next: Option<BlockId>) {
        let (function, exprs) = (self.function, &self.function.exprs);
        let mut premises = Vec::from_iter(next.map(|next| Premise::Edge(block, next)));
        for to in std::iter::successors(Some(block), |&block| self.dominators.parent(block)).take(MAX_DOMINATORS) {
            premises.extend(self.invariants.get(&to).into_iter().flatten().map(|&it| Premise::Invariant(it)));
            let mut entries = self.cfg.predecessors(to).iter().filter(|&&from| !self.dominators.dominates(to, from));
            if let (Some(&from), None, false) = (entries.next(), entries.next(), to == BlockId::ENTRY) {
                premises.push(Premise::Edge(from, to));
            }
        }
        let root = |premise: Premise| match premise {
            Premise::Edge(from, _) => function[from].terminator.exprs().first().copied(),
            Premise::Invariant(holds) => Some(holds),
        };
        let (mut leaves, mut relevant) = (
            Vec::from_iter(
                copies.keys().filter(|id| id.index() < exprs.expr_count()).filter_map(|&id| exprs.as_var(id)),
            ),
            FxHashSet::default(),
        );
        leaves.sort_unstable();
        leaves.iter().for_each(|&var| self.gather(exprs.var(var), MAX_DEPTH, &mut relevant));
        // A premise may make others relevant, as an invariant does the guard of its loop.
        let mut taken = Vec::new();
        for _ in 0..2 {
            premises.retain(|&premise| {
                let (Some(root), mut own) = (root(premise), FxHashSet::default()) else { return false };
                self.gather(root, MAX_DEPTH, &mut own);
                let is_taken = taken.len() < MAX_PREMISES && !own.is_disjoint(&relevant);
                if is_taken {
                    relevant.extend(own);
                    taken.push((premise, root));
                }
                !is_taken
            });
        }
        for (premise, root) in taken {
            let operand = claim.copy(exprs, root, copies);
            let holds = match premise {
                Premise::Invariant(_) => Some(operand),
                Premise::Edge(from, to) => {
                    let ways = edges(claim, &function[from].terminator, &[operand]);
                    ways.into_iter().find(|way| way.0 == to).and_then(|way| way.1)
                }
            };
            claim.assumptions.extend(holds);
        }
        let mut relevant = Vec::from_iter(relevant);
        relevant.sort_unstable();
        for (var, value) in relevant.into_iter().filter_map(|var| Some((var, self.definition(var)?))) {
            let [name, value] = [exprs.var(var), value].map(|side| claim.copy(exprs, side, copies));
            claim.assumptions.push(claim.exprs.binary(BinaryOp::Eq, name, value));
        }
    }
}
