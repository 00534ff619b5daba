//! Congruence closure: classes of expressions that are known to be equal.
//!
//! Operators with equal operands are equal, in either order if they commute, and the prover folds those on constants.
//! A load is the same as the load with its identity; that both read the same memory is checked elsewhere.

use minidec::analysis::UnionFind;
use minidec::ir::{Arena, BinaryOp, Expr, ExprId, Width};
use rustc_hash::FxHashMap;

use crate::prover::fold;

#[derive(Clone)]
struct Node {
    /// For a root: the nodes with an operand in its class.
    users: Vec<ExprId>,
    /// For a root: its class's constant.
    constant: Option<u128>,
}

pub(super) struct Classes {
    pub exprs: Arena,
    sets: UnionFind<ExprId>,
    nodes: Vec<Option<Node>>,
    signatures: FxHashMap<(Expr, Width), ExprId>,
    pending: Vec<(ExprId, ExprId)>,
    /// Whether two different constants or widths have met, after which nothing can be concluded.
    pub contradictory: bool,
}

impl Classes {
    pub fn new(exprs: Arena) -> Classes {
        let (sets, nodes) = (UnionFind::new(exprs.expr_count()), vec![None; exprs.expr_count()]);
        Classes { exprs, sets, nodes, signatures: FxHashMap::default(), pending: Vec::new(), contradictory: false }
    }

    fn node(&mut self, id: ExprId) -> &mut Node {
        self.nodes[id.index()].as_mut().expect("the expression was added")
    }

    /// One member of the expression's class, the same for all of them until the next merge.
    pub fn class(&mut self, id: ExprId) -> ExprId {
        self.add(id);
        self.settle();
        self.sets.find(id)
    }

    pub fn constant(&mut self, id: ExprId) -> Option<u128> {
        let root = self.class(id);
        self.node(root).constant
    }

    pub fn are_equal(&mut self, a: ExprId, b: ExprId) -> bool {
        a == b || {
            self.add(a);
            self.class(b) == self.sets.find(a)
        }
    }

    pub fn merge(&mut self, a: ExprId, b: ExprId) {
        self.add(a);
        self.add(b);
        self.pending.push((a, b));
    }

    fn add(&mut self, id: ExprId) {
        self.nodes.resize(self.nodes.len().max(id.index() + 1), None);
        if self.nodes[id.index()].is_some() {
            return;
        }
        self.sets.grow_to(id.index() + 1);
        let expr = self.exprs[id];
        self.nodes[id.index()] = Some(Node { users: Vec::new(), constant: self.exprs.as_const(id) });
        for operand in expr.operands().filter(|_| !matches!(expr, Expr::Load(..))) {
            self.add(operand);
            let root = self.sets.find(operand);
            self.node(root).users.push(id);
        }
        self.file(id);
    }

    /// Files a node under its operands' present classes, and queues what follows from that.
    fn file(&mut self, id: ExprId) {
        let width = self.exprs.width(id);
        let signature = match self.exprs[id] {
            Expr::Const(_) | Expr::Var(_) | Expr::Symbol(_) | Expr::Frame(_) => return,
            Expr::Load(_, load) => Expr::Load(ExprId::new(0), load),
            expr => match expr.map(|operand| self.sets.find(operand)) {
                Expr::Binary(op, a, b) if op.commutes() => Expr::Binary(op, a.min(b), a.max(b)),
                signature => signature,
            },
        };
        let twin = *self.signatures.entry((signature, width)).or_insert(id);
        self.pending.extend((twin != id).then_some((twin, id)));
        let value = |operand: ExprId| self.nodes[operand.index()].as_ref()?.constant;
        let folded = match signature {
            // The arena spells `x - constant` as a sum, and so does a rewrite of it.
            Expr::Binary(BinaryOp::Sub, a, b) if let (None, Some(pattern)) = (value(a), value(b)) => {
                let sum = self.exprs.binary_const(BinaryOp::Add, a, pattern.wrapping_neg());
                return self.merge(id, sum);
            }
            Expr::Unary(..) | Expr::Binary(..) | Expr::Ternary(..) => fold(&self.exprs, signature, width, value),
            Expr::Select(condition, a, b) => {
                self.pending.extend(value(condition).map(|holds| (id, if holds != 0 { a } else { b })));
                None
            }
            _ => None,
        };
        if let Some(pattern) = folded {
            let constant = self.exprs.constant(pattern, width);
            self.merge(id, constant);
        }
    }

    fn settle(&mut self) {
        while let Some((a, b)) = self.pending.pop() {
            let mut roots = [self.sets.find(a), self.sets.find(b)];
            if roots[0] == roots[1] {
                continue;
            }
            // A constant stays the root, so that it is the other class's users that are filed again and learn of it.
            roots.sort_by_key(|&root| (self.node(root).constant.is_some(), self.node(root).users.len()));
            let [lesser, greater] = roots;
            self.contradictory |= self.node(lesser).constant.is_some() || self.exprs.width(a) != self.exprs.width(b);
            self.sets.union(greater, lesser);
            let users = std::mem::take(&mut self.node(lesser).users);
            users.iter().for_each(|&user| self.file(user));
            self.node(greater).users.extend(users);
        }
    }
}
