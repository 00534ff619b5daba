//! The literal meaning of an instruction: a few flat operations on registers, flags and one memory.
//!
//! It is the counterpart of Ghidra's p-code. It depends on the instruction alone, so it can be tested alone, cached by
//! its encoding, and read by every analysis. Nothing in this form is particular to x86.

use std::ops::Index;

use super::registers::Reg;
use crate::ir::{BinaryOp, Callee, Class, Flag, Intrinsic, Operation, TernaryOp, UnaryOp, Width};

/// The result of one [`Node`] of a meaning, by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(super) u16);

impl Value {
    /// The position of its node.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A number in the instruction's bytes that a linker may have filled in. A meaning leaves it open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The displacement of a memory operand.
    Displacement,
    /// The address that a displacement from the instruction itself leads to, as in a branch.
    Relative,
    /// An immediate that is wide enough for an address.
    Immediate,
}

/// The bits of a constant. They are packed, since their alignment would more than double the size of every [`Node`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(Rust, packed(2))]
pub struct Pattern(pub u128);

/// An operation. Registers and flags are read as they were before the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A bit pattern.
    Const(Pattern),
    /// A field of the instruction.
    Field(Field),
    /// The bits of a register, from this one up.
    Register(Reg, u8),
    /// The flags, as one value.
    Flags,
    /// The base of the running thread's own data.
    ThreadPointer,
    /// The base of the second segment, in which Windows and macOS keep what they know of the running thread.
    SegmentBase,
    /// A value that means nothing.
    Undefined,
    /// An operator and its operand.
    Unary(UnaryOp, Value),
    /// An operator and its operands.
    Binary(BinaryOp, Value, Value),
    /// An operator and its three operands.
    Ternary(TernaryOp, Value, Value, Value),
    /// The second operand if the first is true, else the third.
    Select(Value, Value, Value),
    /// Reads memory at an address.
    Load(Value),
    /// Writes the second operand to memory at the first.
    Store(Value, Value),
    /// Runs the one of [`Meaning::calls`] at this position. Its results are the nodes that follow.
    Call(u8),
    /// A result of the last call.
    Result(Class),
    /// The one result of the one of [`Meaning::calls`] at this position, which has no effect.
    Apply(u8),
}

impl Op {
    /// The constant zero.
    pub const ZERO: Op = Op::Const(Pattern(0));

    /// The operands, left to right. Those of a call are in [`Meaning::calls`].
    #[inline]
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let (operands, count) = match self {
            Op::Unary(_, a) | Op::Load(a) => ([a; 3], 1),
            Op::Binary(_, a, b) | Op::Store(a, b) => ([a, b, b], 2),
            Op::Ternary(_, a, b, c) | Op::Select(a, b, c) => ([a, b, c], 3),
            _ => ([Value(0); 3], 0),
        };
        operands.into_iter().take(count)
    }

    /// Whether it may write memory.
    #[inline]
    pub fn has_effect(self) -> bool {
        matches!(self, Op::Store(..) | Op::Call(_))
    }
}

/// An operation, and the width of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// What it does.
    pub op: Op,
    /// The width of the result, or of what a store writes.
    pub width: Width,
}

/// An intrinsic, or an operation that is not modelled.
#[derive(Clone, Debug)]
pub struct Call {
    /// What it runs.
    pub callee: Callee,
    /// The arguments.
    pub args: Vec<(Value, Class)>,
}

impl Call {
    /// The processor's operation that it runs, if it runs one.
    pub fn operation(&self) -> Option<Operation> {
        if let Callee::Intrinsic(Intrinsic::Operation(operation)) = self.callee { Some(operation) } else { None }
    }
}

/// A write to a register.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    /// The register.
    pub reg: Reg,
    /// The lowest bit written.
    pub low: u8,
    /// What is written.
    pub value: Value,
    /// Whether the bits above the value become zero. Otherwise the rest of the register is kept.
    pub clears: bool,
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Control {
    /// To the next instruction.
    #[default]
    Next,
    /// To an address.
    Jump(Value),
    /// To [`Field::Relative`] if the condition holds, and else to the next instruction.
    Branch(Value),
    /// To the function at an address, with the next instruction as its return address.
    Call(Value),
    /// To the return address.
    Return,
    /// The instruction is a loop. It does nothing unless `enters` holds, and runs again while `again` does.
    Repeat {
        /// The condition for the first round, which reads only registers.
        enters: Value,
        /// The condition for another round.
        again: Value,
    },
    /// The program stops on purpose.
    Trap,
    /// To a place that is not modelled.
    Unknown,
}

impl Control {
    /// The values that it reads.
    pub fn operands(self) -> impl Iterator<Item = Value> {
        let operands = match self {
            Control::Jump(value) | Control::Branch(value) | Control::Call(value) => [Some(value), None],
            Control::Repeat { enters, again } => [Some(enters), Some(again)],
            Control::Next | Control::Return | Control::Trap | Control::Unknown => [None, None],
        };
        operands.into_iter().flatten()
    }
}

/// What an instruction does: its nodes in order, then its writes in order and its pops, then its transfer of control.
#[derive(Clone, Debug, Default)]
pub struct Meaning {
    /// The operations, each after its operands.
    pub nodes: Vec<Node>,
    /// What each [`Op::Call`] and [`Op::Apply`] runs.
    pub calls: Vec<Call>,
    /// The writes to registers.
    pub writes: Vec<Write>,
    /// The registers that become zero as a by-product.
    pub cleared: Vec<Reg>,
    /// How far the stack of [`Reg::st`] then turns. After one pop each holds what the next one did, and after a push,
    /// which is -1, the first holds what the last one did.
    pub pops: i8,
    /// The registers that it reads only in case they hold something, so that code may leave anything there.
    pub optional_reads: Box<[Reg]>,
    /// The new flags, if it may change any.
    pub flags: Option<Value>,
    /// Where control goes.
    pub control: Control,
    /// The flags that the architecture leaves undefined, so that processors differ on them.
    pub undefined_flags: Box<[Flag]>,
    /// Whether it leaves the result undefined for some operands.
    pub has_undefined_result: bool,
    /// Whether its rounding to the nearest whole number stands for rounding in the current mode.
    pub rounds_by_mode: bool,
    /// Whether its comparison of floats signals an invalid operation for a quiet NaN too.
    pub signals: bool,
}

impl Index<Value> for Meaning {
    type Output = Op;

    #[inline]
    fn index(&self, value: Value) -> &Op {
        &self.nodes[value.index()].op
    }
}

impl Meaning {
    /// Each value, with the operation that gives it.
    #[inline]
    pub fn ops(&self) -> impl DoubleEndedIterator<Item = (Value, Op)> + Clone {
        self.nodes.iter().enumerate().map(|(at, node)| (Value(at as u16), node.op))
    }

    /// The width of a value.
    #[inline]
    pub fn width(&self, value: Value) -> Width {
        self.nodes[value.index()].width
    }

    /// The operands of a node, or the arguments of a call.
    pub fn inputs(&self, value: Value) -> impl Iterator<Item = Value> {
        let args = match self[value] {
            Op::Call(call) | Op::Apply(call) => &self.calls[usize::from(call)].args[..],
            _ => &[],
        };
        self[value].operands().chain(args.iter().map(|&(arg, _)| arg))
    }

    /// The register whose low bits a value is.
    #[inline]
    pub fn register(&self, value: Value) -> Option<Reg> {
        if let Op::Register(reg, 0) = self[value] { Some(reg) } else { None }
    }

    /// The last write to a register.
    #[inline]
    pub fn write_to(&self, reg: Reg) -> Option<Write> {
        self.writes.iter().rev().find(|write| write.reg == reg).copied()
    }

    /// Whether some part of it is not modelled.
    pub fn is_opaque(&self) -> bool {
        self.calls.iter().any(|call| matches!(call.callee, Callee::Opaque(_)))
    }

    /// Whether it may write memory.
    pub fn has_effect(&self) -> bool {
        self.ops().any(|(_, op)| op.has_effect())
    }
}
