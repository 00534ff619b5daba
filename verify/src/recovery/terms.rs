//! Hash-consed terms, in which the machine's values and the function's are both written.

use std::ops::Index;
use std::rc::Rc;

use minidec::ir::{BinaryOp, BlockId, Operation, TernaryOp, UnaryOp, VarId, Width};
use minidec::x86::Reg;
use rustc_hash::{FxHashMap, FxHashSet};

/// A term. Equal ids are equal values, unless the term [has junk](Terms::has_junk).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(u32);

/// Bits of the machine that the function has no name for, from the most harmless to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Junk {
    /// Nothing has set them.
    Unset,
    /// They lie where a result could, or above an argument, and no signature has them.
    Scratch,
    /// They may mean something, so nothing in the function can stand for them.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    /// Where the file is loaded.
    Base,
    /// The stack pointer at entry.
    Frame,
    ReturnAddress,
    /// What the stack protector copies to its canary.
    Guard,
    /// A parameter, a phi or a call's result, with those of its bits that are [`Junk::Scratch`] on some path.
    Var(VarId, u128),
    /// What a register held at entry, beside any parameter.
    Entry(Reg, Junk),
    /// Some value in the machine.
    Junk(Junk),
    /// Any value in the function.
    Undefined,
}

/// The memory that both sides share, as it is after so many effects of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Epoch(pub BlockId, pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operator {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Ternary(TernaryOp),
    Select,
    Load(Epoch),
    Named(Operation),
}

/// A run of bits, from bit `from` of the source, that lies at bit `at` of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Piece {
    pub at: u32,
    pub len: u32,
    pub source: Term,
    pub from: u32,
}

impl Piece {
    /// The bits that it fills.
    pub fn mask(self) -> u128 {
        !u128::MAX.unbounded_shl(self.len) << self.at
    }

    /// Those of them that a mask on its source has.
    pub fn place(self, in_source: u128) -> u128 {
        in_source >> self.from << self.at & self.mask()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Const(u128),
    Leaf(Leaf),
    /// Constant bits, and between them pieces in order. Casts, masks, constant shifts and partial writes all take this
    /// form, so it makes no difference how a value was cut up on its way.
    Splice(u128, Rc<[Piece]>),
    /// A constant, and terms in order, each with its coefficient.
    Sum(u128, Rc<[(Term, u128)]>),
    Apply(Operator, Rc<[Term]>),
}

impl Node {
    pub fn operands(&self) -> impl Iterator<Item = Term> {
        let (pieces, addends, operands): (&[Piece], &[(Term, u128)], &[Term]) = match self {
            Node::Const(_) | Node::Leaf(_) => (&[], &[], &[]),
            Node::Splice(_, pieces) => (pieces, &[], &[]),
            Node::Sum(_, addends) => (&[], addends, &[]),
            Node::Apply(_, operands) => (&[], &[], operands),
        };
        pieces.iter().map(|piece| piece.source).chain(addends.iter().map(|it| it.0)).chain(operands.iter().copied())
    }
}

struct Interned {
    node: Node,
    width: Width,

    has_junk: bool,
    has_frame: bool,
}

#[derive(Default)]
pub(super) struct Terms {
    nodes: Vec<Interned>,
    ids: FxHashMap<(Node, Width), Term>,
}

impl Index<Term> for Terms {
    type Output = Node;

    fn index(&self, term: Term) -> &Node {
        &self.nodes[term.0 as usize].node
    }
}

impl Terms {
    /// The term of a node, which has to be in normal form.
    pub fn intern(&mut self, node: Node, width: Width) -> Term {
        let nodes = &mut self.nodes;
        *self.ids.entry((node, width)).or_insert_with_key(|(node, _)| {
            let any = |test: fn(&Interned) -> bool| node.operands().any(|operand| test(&nodes[operand.0 as usize]));
            let is_junk =
                matches!(node, Node::Leaf(Leaf::Junk(_) | Leaf::Undefined | Leaf::Entry(..) | Leaf::Var(_, 1..)));
            let has_junk = is_junk || any(|it| it.has_junk);
            let has_frame = match node {
                Node::Apply(Operator::Load(_), _) => false,
                Node::Apply(Operator::Binary(op), _) if op.gives_flags() || width == Width::W1 => false,
                _ => *node == Node::Leaf(Leaf::Frame) || any(|it| it.has_frame),
            };
            nodes.push(Interned { node: node.clone(), width, has_junk, has_frame });
            Term(nodes.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, pattern: u128, width: Width) -> Term {
        self.intern(Node::Const(pattern & width.mask()), width)
    }

    pub fn leaf(&mut self, leaf: Leaf, width: Width) -> Term {
        self.intern(Node::Leaf(leaf), width)
    }

    pub fn width(&self, term: Term) -> Width {
        self.nodes[term.0 as usize].width
    }

    pub fn as_const(&self, term: Term) -> Option<u128> {
        if let Node::Const(pattern) = self[term] { Some(pattern) } else { None }
    }

    pub fn as_leaf(&self, term: Term) -> Option<Leaf> {
        if let Node::Leaf(leaf) = self[term] { Some(leaf) } else { None }
    }

    /// A term and its parts down to a depth, but for those below one that `enters` refuses.
    pub fn parts(&self, term: Term, depth: usize, enters: impl Fn(Term) -> bool) -> Vec<Term> {
        let (mut parts, mut seen, mut done) = (vec![term], FxHashSet::default(), 0);
        for _ in 0..depth {
            let level = parts[done..].iter().filter(|&&part| enters(part)).flat_map(|&part| self[part].operands());
            let next: Vec<_> = level.filter(|&operand| seen.insert(operand)).collect();
            if next.is_empty() {
                break;
            }
            done = parts.len();
            parts.extend(next);
        }
        parts
    }

    /// Whether junk or `undefined` has a part in it. Two occurrences of it may then differ, and must not cancel.
    pub fn has_junk(&self, term: Term) -> bool {
        self.nodes[term.0 as usize].has_junk
    }

    /// Whether it is computed from an address in the frame. A loaded value is not, nor is the outcome of a comparison.
    pub fn has_frame(&self, term: Term) -> bool {
        self.nodes[term.0 as usize].has_frame
    }
}
