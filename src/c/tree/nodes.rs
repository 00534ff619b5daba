//! The nodes of a function's expressions, and the arena that holds them.

use std::ops::Index;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::ir::{
    BinaryOp, Class, Intrinsic, Slot, SourceInfo, SourceVariable, StackSlot, Symbol, TernaryOp, UnaryOp, Width,
    index_type,
};
use crate::passes::ByteRun;
use crate::prototypes::SystemCall;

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
    /// An index into [`Tree::stack_slots`].
    Frame(u32),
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
    Ternary(TernaryOp, NodeId, NodeId, NodeId),
    Select(NodeId, NodeId, NodeId),
    /// An index into [`Tree::calls`].
    Call(u32),
    Assign(LocalId, NodeId),
    Store {
        address: NodeId,
        value: NodeId,
        volatile: bool,
    },
    /// An index into [`Tree::returns`].
    Return(u32),
    Trap,
    Unreachable,
}

impl Kind {
    /// Whether a part of an expression has to be evaluated even if its value is not needed.
    pub fn has_effect(self) -> bool {
        matches!(self, Kind::Call(_) | Kind::Assign(..) | Kind::Load { volatile: true, .. })
    }
}

#[derive(Clone, Debug)]
pub enum Callee {
    Address(NodeId),
    Intrinsic(Intrinsic),
    Opaque(Arc<str>),
    /// Writes these bytes where its argument points.
    Write(Box<ByteRun>),
}

/// Where an argument or a result travels: in the `index`th register or stack slot of its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub class: Class,
    pub index: usize,
}

impl Position {
    /// The positions of values of these classes.
    pub fn of(classes: impl IntoIterator<Item = Class>) -> impl Iterator<Item = Position> {
        classes.into_iter().scan([0; 3], |counts, class| {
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
    pub is_passed_on: bool,
}

/// A test of a loop that nothing in the loop changes, unless one of its calls does.
#[derive(Clone, Debug)]
pub struct Wait {
    pub awaited: Awaited,
    /// Indices into [`Tree::calls`].
    pub calls: Vec<u32>,
}

/// What such a test reads.
#[derive(Clone, Debug)]
pub enum Awaited {
    /// Each with its address.
    Loads(Vec<(NodeId, NodeId)>),
    /// What the calls return.
    Results,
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
    /// The variable of the source that each local holds, where that is known.
    pub sources: Vec<(LocalId, Arc<SourceVariable>)>,
    pub source: SourceInfo,
    /// The handles in the user's declarations that no local has.
    pub unknown_handles: Vec<Arc<str>>,
    pub params: Vec<Param>,
    pub results: Vec<Slot>,
    pub symbols: Vec<Symbol>,
    pub calls: Vec<Call>,
    pub returns: Vec<SmallVec<[NodeId; 2]>>,
    /// The stack slots that are used.
    pub stack_slots: Vec<StackSlot>,
    /// With these, a variadic function has only its named parameters.
    pub lists: Option<super::Lists>,
    /// Whether the machine code's `va_arg` asks for room for a whole slot.
    pub tests_whole_slots: bool,
    /// The [`Version::Joined`] values that are counted from a number, and not from an address.
    pub numeric_phis: rustc_hash::FxHashSet<u32>,
    pub waits: Vec<Wait>,
    pub has_switch: bool,
    pub has_handler: bool,
    /// Whether a load may get bytes of the frame that nothing has written.
    pub reads_unset_frame: bool,
}

impl Index<NodeId> for Tree {
    type Output = Kind;

    fn index(&self, node: NodeId) -> &Kind {
        &self.nodes[node.index()].0
    }
}

impl Tree {
    /// The system call that a call makes, if its number is known and its arguments fit that.
    pub fn system_call(&self, call: &Call) -> Option<SystemCall> {
        let (Callee::Intrinsic(Intrinsic::SystemCall), [number, args @ ..]) = (&call.callee, &call.args[..]) else {
            return None;
        };
        let known = SystemCall::numbered(self.as_const(number.0)? as u64)?;
        known.params().map(|param| param.width).eq(args.iter().map(|arg| self.width(arg.0))).then_some(known)
    }

    pub fn push(&mut self, kind: Kind, width: Width) -> NodeId {
        self.nodes.push((kind, width));
        NodeId::new(self.nodes.len() - 1)
    }

    /// Changes a node in every place that it occurs.
    pub fn replace(&mut self, node: NodeId, kind: Kind) {
        self.nodes[node.index()].0 = kind;
    }

    /// Makes a load or a store volatile.
    pub fn make_volatile(&mut self, node: NodeId) {
        if let Kind::Load { volatile, .. } | Kind::Store { volatile, .. } = &mut self.nodes[node.index()].0 {
            *volatile = true;
        }
    }

    pub fn new_local(&mut self, width: Width) -> LocalId {
        self.locals.push(width);
        LocalId::new(self.locals.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// All of them, with those that no statement uses any more.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + Clone + use<> {
        self.nodes_if(true)
    }

    /// The same, or none where a cheap test shows that a search would find nothing.
    pub fn nodes_if(&self, is_wanted: bool) -> impl Iterator<Item = NodeId> + Clone + use<> {
        (0..if is_wanted { self.len() } else { 0 }).map(NodeId::new)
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

    pub fn shrink_to_fit(&mut self) {
        self.nodes.shrink_to_fit();
        self.constants.shrink_to_fit();
        self.origins.shrink_to_fit();
        self.symbols.shrink_to_fit();
        self.calls.shrink_to_fit();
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
            Kind::Binary(_, a, b) | Kind::Store { address: a, value: b, .. } => [a, b].into_iter().for_each(visit),
            Kind::Ternary(_, a, b, c) | Kind::Select(a, b, c) => [a, b, c].into_iter().for_each(visit),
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
}
