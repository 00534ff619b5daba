//! A function on its way to C: expressions over reassignable locals, and structured statements.
//!
//! Operators mean what they mean in the IR, except that `And` and `Or` of truth values stop early, as in C.

use std::ops::Index;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::ir::{BinaryOp, BlockId, Class, Intrinsic, Slot, Symbol, UnaryOp, Width, index_type};

index_type! {
    /// A node of a [`Tree`].
    NodeId
}
index_type! {
    /// A variable of the C function.
    LocalId
}

/// What is known of the value that a local holds where it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Only that it is the same wherever this number is.
    Opaque(u32),
    /// The same, for a value that depends on the path taken.
    Joined(u32),
    /// It starts small and grows in small steps, so no run lasts until it reaches 2^62.
    Counter,
    /// It is the value of this node.
    Of(NodeId),
}

/// Storage whose address is fixed all through a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    Frame,
    /// An index into [`Tree::symbols`].
    Symbol(u32),
}

/// A distance in bytes. It is packed to keep nodes small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub struct Offset(pub i64);

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// An index into [`Tree::constants`].
    Const(u32),
    Local(LocalId, Version),
    Address(Region, Offset),
    Load {
        address: NodeId,
        volatile: bool,
    },
    Unary(UnaryOp, NodeId),
    Binary(BinaryOp, NodeId, NodeId),
    Select(NodeId, NodeId, NodeId),
    /// An index into [`Tree::calls`].
    Call(u32),
    Assign(LocalId, NodeId),
    Store(NodeId, NodeId),
    /// An index into [`Tree::returns`].
    Return(u32),
    Trap,
    Unreachable,
}

#[derive(Clone, Debug)]
pub enum Callee {
    Address(NodeId),
    Intrinsic(Intrinsic),
    Opaque(Arc<str>),
}

/// Where an argument or a result travels: in the `index`th register or stack slot of its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub class: Class,
    pub index: usize,
}

impl Position {
    /// The positions of values of these classes.
    pub fn of(classes: impl IntoIterator<Item = Class>) -> impl Iterator<Item = Position> {
        classes.into_iter().scan([0; 2], |counts, class| {
            counts[class as usize] += 1;
            Some(Position { class, index: counts[class as usize] - 1 })
        })
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Callee,
    pub args: SmallVec<[(NodeId, Class); 6]>,
    pub named_args: Option<u16>,
    pub results: SmallVec<[Slot; 2]>,
    /// The result that is the value of the node, when exactly one is used.
    pub value: Option<Position>,
    /// The locals that take the results, when several are used.
    pub outputs: Vec<(Position, LocalId)>,
}

impl Call {
    pub fn has_used_result(&self) -> bool {
        self.value.is_some() || !self.outputs.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Param {
    pub local: LocalId,
    pub class: Class,
    pub name: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Tree {
    nodes: Vec<(Kind, Width)>,
    constants: Vec<u128>,
    /// The constant, a zero, that stands for a value which the code never set.
    undefined: Option<u32>,
    /// The first node that comes from each instruction, in order.
    origins: Vec<(NodeId, u64)>,
    /// The width of each local.
    pub locals: Vec<Width>,
    pub params: Vec<Param>,
    pub results: Vec<Slot>,
    pub symbols: Vec<Symbol>,
    pub calls: Vec<Call>,
    pub returns: Vec<SmallVec<[NodeId; 2]>>,
    pub uses_frame: bool,
    pub has_switch: bool,
}

impl Index<NodeId> for Tree {
    type Output = Kind;

    fn index(&self, node: NodeId) -> &Kind {
        &self.nodes[node.index()].0
    }
}

/// One summand of a [`Sum`]: `node * scale`.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub node: NodeId,
    pub scale: i64,
}

/// A 64-bit value as terms and a constant. The constant includes the offsets of the terms that are addresses.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    pub terms: SmallVec<[Term; 3]>,
    pub offset: i64,
}

impl Tree {
    pub fn push(&mut self, kind: Kind, width: Width) -> NodeId {
        self.nodes.push((kind, width));
        NodeId::new(self.nodes.len() - 1)
    }

    /// Changes a node in every place that it occurs.
    pub fn replace(&mut self, node: NodeId, kind: Kind) {
        self.nodes[node.index()].0 = kind;
    }

    pub fn new_local(&mut self, width: Width) -> LocalId {
        self.locals.push(width);
        LocalId::new(self.locals.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn width(&self, node: NodeId) -> Width {
        self.nodes[node.index()].1
    }

    pub fn origin_of(&self, node: NodeId) -> u64 {
        self.origins[..self.origins.partition_point(|&(first, _)| first <= node)].last().map_or(0, |last| last.1)
    }

    /// Says which instruction the next nodes come from.
    pub fn set_origin(&mut self, origin: u64) {
        self.origins.push((NodeId::new(self.nodes.len()), origin));
    }

    pub fn reserve(&mut self, nodes: usize) {
        self.nodes.reserve_exact(nodes);
    }

    pub fn constant(&mut self, pattern: u128) -> Kind {
        self.constants.push(pattern);
        Kind::Const(self.constants.len() as u32 - 1)
    }

    pub fn undefined(&mut self) -> Kind {
        Kind::Const(*self.undefined.get_or_insert_with(|| {
            self.constants.push(0);
            self.constants.len() as u32 - 1
        }))
    }

    pub fn is_undefined(&self, node: NodeId) -> bool {
        matches!(self[node], Kind::Const(index) if Some(index) == self.undefined)
    }

    /// A new node that comes from the same instruction as another.
    pub fn push_like(&mut self, kind: Kind, model: NodeId) -> NodeId {
        self.set_origin(self.origin_of(model));
        self.push(kind, self.width(model))
    }

    pub fn as_const(&self, node: NodeId) -> Option<u128> {
        if let Kind::Const(index) = self[node] { Some(self.constants[index as usize]) } else { None }
    }

    /// The symbol that a call names, by its index.
    pub fn called_symbol(&self, call: &Call) -> Option<usize> {
        let Callee::Address(address) = call.callee else { return None };
        if let Kind::Address(Region::Symbol(symbol), Offset(0)) = self[address] { Some(symbol as usize) } else { None }
    }

    pub fn negation(&mut self, condition: NodeId) -> NodeId {
        match self[condition] {
            Kind::Unary(UnaryOp::Not, opposite) => opposite,
            _ => self.push_like(Kind::Unary(UnaryOp::Not, condition), condition),
        }
    }

    pub fn for_each_operand(&self, node: NodeId, mut visit: impl FnMut(NodeId)) {
        match self[node] {
            Kind::Const(_) | Kind::Local(..) | Kind::Address(..) | Kind::Trap | Kind::Unreachable => {}
            Kind::Load { address: a, .. } | Kind::Unary(_, a) | Kind::Assign(_, a) => visit(a),
            Kind::Binary(_, a, b) | Kind::Store(a, b) => [a, b].into_iter().for_each(visit),
            Kind::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
            Kind::Return(values) => self.returns[values as usize].iter().copied().for_each(visit),
            Kind::Call(call) => {
                let call = &self.calls[call as usize];
                if let Callee::Address(address) = call.callee {
                    visit(address);
                }
                call.args.iter().for_each(|&(arg, _)| visit(arg));
            }
        }
    }

    /// Visits every node of an expression, each after its operands.
    pub fn walk(&self, node: NodeId, visit: &mut impl FnMut(NodeId)) {
        self.for_each_operand(node, |operand| self.walk(operand, visit));
        visit(node);
    }

    /// The number of nodes of an expression that pass a test.
    pub fn count(&self, node: NodeId, test: impl Fn(Kind) -> bool) -> usize {
        let mut count = 0;
        self.walk(node, &mut |part| count += usize::from(test(self[part])));
        count
    }

    pub fn size(&self, node: NodeId) -> usize {
        self.count(node, |_| true)
    }

    pub fn reads(&self, node: NodeId, local: LocalId) -> usize {
        self.count(node, |kind| matches!(kind, Kind::Local(read, _) if read == local))
    }

    /// Whether two expressions without calls are the same.
    pub fn is_same(&self, a: NodeId, b: NodeId) -> bool {
        let same = |a, b| self.is_same(a, b);
        self.width(a) == self.width(b)
            && match (self[a], self[b]) {
                (Kind::Const(_), Kind::Const(_)) => self.as_const(a) == self.as_const(b),
                (Kind::Local(a, x), Kind::Local(b, y)) => a == b && x == y,
                (Kind::Address(a, x), Kind::Address(b, y)) => a == b && x == y,
                (Kind::Load { address: a, volatile: x }, Kind::Load { address: b, volatile: y }) => {
                    x == y && same(a, b)
                }
                (Kind::Unary(x, a), Kind::Unary(y, b)) => x == y && same(a, b),
                (Kind::Binary(x, a, c), Kind::Binary(y, b, d)) => x == y && same(a, b) && same(c, d),
                (Kind::Assign(x, a), Kind::Assign(y, b)) => x == y && same(a, b),
                (Kind::Store(a, c), Kind::Store(b, d)) => same(a, b) && same(c, d),
                (Kind::Return(a), Kind::Return(b)) => {
                    self.returns[a as usize].iter().zip(&self.returns[b as usize]).all(|(&a, &b)| same(a, b))
                }
                _ => false,
            }
    }

    /// Finds the one read of a local in `user`, if `value` can be computed there instead of just before `user`.
    ///
    /// The read must always happen, and C's free order of evaluation must not matter: a call in `value` has to come
    /// before every load, and nothing else in `user` may have an effect before the read.
    pub fn place_for(&self, value: NodeId, local: LocalId, user: NodeId) -> Option<NodeId> {
        if self.reads(user, local) != 1 {
            return None;
        }
        let has_call = self.count(value, |kind| matches!(kind, Kind::Call(_))) > 0;
        let conflicts = |kind| match kind {
            Kind::Call(_) | Kind::Assign(..) => true,
            Kind::Load { .. } => has_call,
            Kind::Binary(op, ..) => has_call && op.divides(),
            _ => false,
        };
        let mut at = user;
        while !matches!(self[at], Kind::Local(..)) {
            let first_only = match self[at] {
                Kind::Select(first, ..) => Some(first),
                Kind::Binary(BinaryOp::And | BinaryOp::Or, first, _) if self.width(at) == Width::W1 => Some(first),
                _ => None,
            };
            let (mut next, mut is_clear) = (None, true);
            self.for_each_operand(at, |operand| match self.reads(operand, local) {
                _ if first_only.is_some_and(|first| first != operand) => {}
                0 => is_clear &= self.count(operand, conflicts) == 0,
                _ => next = Some(operand),
            });
            at = next.filter(|_| is_clear)?;
        }
        Some(at)
    }

    /// Takes a 64-bit value apart.
    pub fn sum(&self, node: NodeId) -> Sum {
        let mut sum = Sum::default();
        self.add_terms(node, 1, &mut sum);
        sum
    }

    fn add_terms(&self, node: NodeId, sign: i64, sum: &mut Sum) {
        let mut term = Term { node, scale: sign };
        match self[node] {
            Kind::Const(index) => {
                return sum.offset = sum.offset.wrapping_add(sign.wrapping_mul(self.constants[index as usize] as i64));
            }
            Kind::Address(region, Offset(offset)) => {
                sum.offset = sum.offset.wrapping_add(sign.wrapping_mul(offset));
                let cancels = |term: &Term| {
                    term.scale == -sign && matches!(self[term.node], Kind::Address(other, _) if other == region)
                };
                if let Some(opposite) = sum.terms.iter().position(cancels) {
                    sum.terms.remove(opposite);
                    return;
                }
            }
            Kind::Unary(UnaryOp::Neg, a) => return self.add_terms(a, -sign, sum),
            Kind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => {
                self.add_terms(a, sign, sum);
                return self.add_terms(b, if op == BinaryOp::Add { sign } else { -sign }, sum);
            }
            Kind::Binary(op, a, b) if !matches!(self[a], Kind::Address(..)) => {
                let factor = match (op, self.as_const(b)) {
                    (BinaryOp::Mul, Some(factor)) => i32::try_from(factor as i64).ok().filter(|&factor| factor != 0),
                    (BinaryOp::Shl, Some(count @ 1..=16)) => Some(1 << count),
                    _ => None,
                };
                term = factor.map_or(term, |factor| Term { node: a, scale: sign * i64::from(factor) });
            }
            _ => {}
        }
        sum.terms.push(term);
    }
}

/// When a loop tests whether to go on.
#[derive(Clone, Copy, Debug)]
pub enum Test {
    Never,
    Before(NodeId),
    After(NodeId),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub init: Option<NodeId>,
    pub test: Test,
    pub step: Vec<NodeId>,
    pub body: Vec<Stmt>,
    /// It has no effect, so a compiler may delete it unless its test is a constant.
    pub is_idle: bool,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub values: Vec<u64>,
    pub is_default: bool,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Do(NodeId),
    If(NodeId, Vec<Stmt>, Vec<Stmt>),
    Loop(Box<Loop>),
    Switch(NodeId, Vec<Case>),
    Label(BlockId),
    Goto(BlockId),
    Break,
    Continue,
}

/// Whether control may run off the end of these statements.
pub fn falls_through(tree: &Tree, stmts: &[Stmt]) -> bool {
    match stmts.last() {
        Some(Stmt::Goto(_) | Stmt::Break | Stmt::Continue) => false,
        Some(&Stmt::Do(node)) => !matches!(tree[node], Kind::Return(_) | Kind::Trap | Kind::Unreachable),
        Some(Stmt::If(_, then, otherwise)) => falls_through(tree, then) || falls_through(tree, otherwise),
        Some(Stmt::Loop(_) | Stmt::Switch(..) | Stmt::Label(_)) | None => true,
    }
}

/// Visits the expressions of statements, in the order in which they are printed.
pub fn for_each_root(stmts: &[Stmt], visit: &mut impl FnMut(NodeId)) {
    for stmt in stmts {
        match stmt {
            Stmt::Do(node) => visit(*node),
            Stmt::If(condition, then, otherwise) => {
                visit(*condition);
                for_each_root(then, visit);
                for_each_root(otherwise, visit);
            }
            Stmt::Loop(looped) => {
                looped.header().for_each(&mut *visit);
                for_each_root(&looped.body, visit);
            }
            Stmt::Switch(value, cases) => {
                visit(*value);
                cases.iter().for_each(|case| for_each_root(&case.body, visit));
            }
            Stmt::Label(_) | Stmt::Goto(_) | Stmt::Break | Stmt::Continue => {}
        }
    }
}

impl Loop {
    /// The expressions outside the body.
    pub fn header(&self) -> impl Iterator<Item = NodeId> {
        let test = match self.test {
            Test::Never => None,
            Test::Before(test) | Test::After(test) => Some(test),
        };
        self.init.into_iter().chain(test).chain(self.step.iter().copied())
    }
}
