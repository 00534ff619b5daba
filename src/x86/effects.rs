//! The use and def sets of an instruction, and the other summaries that analyses ask for, derived from its meaning.

use super::meaning::{Control, Field, Meaning, Op, Value, Write};
use super::registers::{Reg, RegSet, RegUnits};
use crate::ir::{BinaryOp, Condition, Flag, LaneOp, UnaryOp, Width};

/// The use and def sets of an instruction, or of a run of them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct UseDef {
    /// What is read before it is written. The stack pointer is left out, since it is always live.
    pub uses: RegUnits,
    /// The units whose old value is lost. One that is written only sometimes is also among the uses.
    pub defs: RegUnits,
}

impl UseDef {
    /// What is live before, given what is live after.
    #[inline]
    pub fn live_before(&self, after: RegUnits) -> RegUnits {
        (after - self.defs) | self.uses
    }
}

/// An operation on vector registers in which each bit of the result depends only on the same bit of the operands, so
/// that it demands no more of them than is demanded of its result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bitwise {
    pub dst: Reg,
    pub src: Option<Reg>,
    pub reads_dst: bool,
}

impl Bitwise {
    fn of(meaning: &Meaning) -> Option<Bitwise> {
        let &[Write { reg: dst, value, .. }] = &meaning.writes[..] else { return None };
        let mut sources = Vec::new();
        let is_bitwise = meaning.width(value) == Width::W128 && bitwise_sources(meaning, value, &mut sources);
        let is_copy = meaning.register(value).is_some();
        let src = sources.iter().copied().find(|&reg| reg != dst || is_copy);
        let has_two_operands = sources.iter().all(|&reg| reg == dst || Some(reg) == src);
        (is_bitwise && !sources.is_empty() && has_two_operands).then(|| Bitwise {
            dst,
            src,
            reads_dst: !is_copy && sources.contains(&dst),
        })
    }

    #[inline]
    pub fn live_before(self, after: RegUnits) -> RegUnits {
        let kept = if self.reads_dst { after } else { after - self.dst.whole() };
        self.src.map_or(kept, |src| kept | after.moved(self.dst, src))
    }
}

/// Whether a value is a bitwise function of registers, which it lists, and of memory.
fn bitwise_sources(meaning: &Meaning, value: Value, sources: &mut Vec<Reg>) -> bool {
    match meaning[value] {
        Op::Register(reg, 0) => {
            sources.push(reg);
            true
        }
        Op::Load(_) => true,
        op @ (Op::Unary(UnaryOp::Not, _) | Op::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor, ..)) => {
            op.operands().all(|operand| bitwise_sources(meaning, operand, sources))
        }
        _ => false,
    }
}

/// An access to memory at the stack pointer that also moves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StackStep {
    /// It stores this value.
    Push(Value),
    Pop,
}

/// What analyses ask about a meaning, worked out once.
#[derive(Clone, Debug)]
pub(crate) struct Effects {
    /// Without the operands of a [`Bitwise`] operation.
    pub use_def: UseDef,
    /// Its uses, less those that compilers let hold anything: a pushed register, and what an instruction may discard.
    pub needs: RegUnits,
    pub bitwise: Option<Bitwise>,
    /// The registers that it reads and writes, the stack pointer among them.
    pub read: RegSet,
    pub written: RegSet,
    /// The flags that it changes, or may change.
    pub changed_flags: RegUnits,
    pub undefined_flags: RegUnits,
    /// The written value that the zero, sign and parity flags are those of.
    pub flagged: Option<Value>,
    pub stack_step: Option<StackStep>,
    /// Whether it may write memory.
    pub has_effect: bool,
    /// Whether it does more than compute one register, so that a write may be a by-product.
    pub has_by_products: bool,
    /// Whether its [`Field::Immediate`] is used as an address can be: moved, added or compared.
    pub immediate_may_point: bool,
    /// The field that it puts somewhere as it is.
    pub moved_field: Option<Field>,
}

impl Effects {
    pub(super) fn of(meaning: &Meaning) -> Effects {
        let mut walk = Uses { meaning, uses: RegUnits::NONE, is_seen: vec![false; meaning.nodes.len()] };
        let accesses = meaning.ops().filter(|(_, op)| op.has_effect() || matches!(op, Op::Load(_)));
        let written_values = meaning.writes.iter().map(|write| write.value);
        (accesses.map(|(value, _)| value).chain(written_values).chain(meaning.control.operands()))
            .for_each(|value| walk.visit(value));
        let mut defs: RegUnits = meaning.writes.iter().map(|&write| written_units(meaning, write)).collect();
        let (repeats, mut changed_flags) = (matches!(meaning.control, Control::Repeat { .. }), RegUnits::NONE);
        walk.uses |= if repeats { defs } else { RegUnits::NONE };
        for (flags, flag) in meaning.flags.into_iter().flat_map(|flags| Flag::ALL.map(|flag| (flags, flag))) {
            let (is_kept, is_changed) = walk.visit_flag(flags, flag);
            changed_flags |= if is_changed { RegUnits::flag(flag) } else { RegUnits::NONE };
            defs |= if is_kept || repeats { RegUnits::NONE } else { RegUnits::flag(flag) };
        }
        let bitwise = Bitwise::of(meaning);
        let left_out = RegSet::of(Reg::STACK_POINTER) | if bitwise.is_some() { RegSet::VECTOR } else { RegSet::NONE };
        let is_immediate = |value| meaning[value] == Op::Field(Field::Immediate);
        let (uses, stack_step) = (walk.uses - left_out.units(), stack_step(meaning));
        let needs_nothing = meaning.is_opaque() || matches!(stack_step, Some(StackStep::Push(_)));
        Effects {
            use_def: UseDef { uses, defs },
            needs: if needs_nothing { RegUnits::NONE } else { uses - discarded(meaning, uses) },
            bitwise,
            read: walk.uses.registers(),
            written: defs.registers(),
            changed_flags,
            undefined_flags: meaning.undefined_flags.iter().map(|&flag| RegUnits::flag(flag)).collect(),
            flagged: meaning.flags.and_then(|flags| flagged(meaning, flags)),
            stack_step,
            moved_field: results(meaning).find_map(|value| match meaning[value] {
                Op::Field(field) => Some(field),
                _ => None,
            }),
            has_effect: meaning.has_effect(),
            has_by_products: meaning.writes.len() > 1 || (meaning.has_effect() && !meaning.is_opaque()),
            immediate_may_point: meaning.ops().all(|(_, op)| match op {
                Op::Binary(BinaryOp::Add | BinaryOp::AddFlags | BinaryOp::SubFlags, ..) | Op::Store(..) => true,
                _ => !op.operands().any(is_immediate),
            }),
        }
    }

    /// What is live before the instruction, leaving aside what a callee reads and writes.
    #[inline]
    pub fn live_before(&self, after: RegUnits) -> RegUnits {
        match self.bitwise {
            Some(bitwise) => bitwise.live_before(after) | self.use_def.uses,
            None => self.use_def.live_before(after),
        }
    }
}

/// The units that a write replaces.
#[inline]
pub(crate) fn written_units(meaning: &Meaning, write: Write) -> RegUnits {
    if write.clears { write.reg.whole() } else { write.reg.bits(write.low.into(), meaning.width(write.value)) }
}

/// The destination of a conditional move, of a funnel shift, or of a step in filling a vector a lane at a time.
fn discarded(meaning: &Meaning, uses: RegUnits) -> RegUnits {
    let is_shift = |value| matches!(meaning[value], Op::Binary(BinaryOp::Shl | BinaryOp::ShrU, ..));
    let may_discard = |write: &&Write| match meaning[write.value] {
        Op::Select(..) => true,
        Op::Binary(BinaryOp::Or, a, b) if is_shift(a) && is_shift(b) => true,
        _ => uses.width(write.reg) == Some(Width::W128),
    };
    meaning.writes.iter().filter(may_discard).map(|write| write.reg.whole()).collect()
}

/// Collects the units that values depend on.
struct Uses<'a> {
    meaning: &'a Meaning,
    uses: RegUnits,
    is_seen: Vec<bool>,
}

impl Uses<'_> {
    fn visit(&mut self, value: Value) {
        let meaning = self.meaning;
        match meaning[value] {
            _ if std::mem::replace(&mut self.is_seen[value.index()], true) => {}
            Op::Register(reg, low) => self.uses |= reg.bits(low.into(), meaning.width(value)),
            Op::Unary(UnaryOp::Cond(condition), flags) if meaning[flags] == Op::Flags => {
                self.uses |= flags_of(condition).iter().map(|&flag| RegUnits::flag(flag)).collect()
            }
            Op::Flags => self.uses |= RegUnits::FLAGS,
            Op::Binary(BinaryOp::Lanes(LaneOp::InterleaveLow, _), a, b) => {
                for operand in [a, b] {
                    match meaning.register(operand) {
                        Some(reg) => self.uses |= reg.low(Width::W64),
                        None => self.visit(operand),
                    }
                }
            }
            _ => meaning.inputs(value).for_each(|input| self.visit(input)),
        }
    }

    /// Visits what one flag of a flags value depends on. Says whether it may be the old flag, and whether a new one.
    fn visit_flag(&mut self, flags: Value, flag: Flag) -> (bool, bool) {
        match self.meaning[flags] {
            Op::Flags => (true, false),
            Op::Binary(BinaryOp::SetFlag(other), rest, _) if other != flag => self.visit_flag(rest, flag),
            Op::Binary(BinaryOp::SetFlag(_), _, bit) => match self.meaning[bit] {
                Op::Unary(UnaryOp::Cond(condition), source) if condition == Condition::Is(flag) => {
                    self.visit_flag(source, flag)
                }
                _ => {
                    self.visit(bit);
                    (false, true)
                }
            },
            Op::Select(condition, a, b) => {
                self.visit(condition);
                let (a, b) = (self.visit_flag(a, flag), self.visit_flag(b, flag));
                (a.0 || b.0, a.1 || b.1)
            }
            _ => {
                self.visit(flags);
                (false, true)
            }
        }
    }
}

fn flags_of(condition: Condition) -> Vec<Flag> {
    match condition {
        Condition::Is(flag) => vec![flag],
        Condition::BelowOrEqual => vec![Flag::Carry, Flag::Zero],
        Condition::Less => vec![Flag::Sign, Flag::Overflow],
        Condition::LessOrEqual => vec![Flag::Zero, Flag::Sign, Flag::Overflow],
    }
}

/// The values that are written to registers or stored.
fn results(meaning: &Meaning) -> impl Iterator<Item = Value> {
    let stored = meaning.ops().filter_map(|(_, op)| if let Op::Store(_, value) = op { Some(value) } else { None });
    meaning.writes.iter().map(|write| write.value).chain(stored)
}

fn flagged(meaning: &Meaning, flags: Value) -> Option<Value> {
    let mut results = results(meaning);
    let is_zero = |value| meaning[value] == Op::Const(0);
    match meaning[flags] {
        Op::Binary(BinaryOp::SetFlag(Flag::Carry | Flag::Aux | Flag::Overflow), rest, _) => flagged(meaning, rest),
        Op::Binary(BinaryOp::AddFlags, a, b) => results.find(|&sum| meaning[sum] == Op::Binary(BinaryOp::Add, a, b)),
        Op::Binary(BinaryOp::SubFlags, a, b) => results.find(|&result| match meaning[result] {
            _ if result == a && is_zero(b) => true,
            Op::Unary(UnaryOp::Neg, operand) => operand == b && is_zero(a),
            op => op == Op::Binary(BinaryOp::Sub, a, b),
        }),
        _ => None,
    }
}

fn stack_step(meaning: &Meaning) -> Option<StackStep> {
    let moved = meaning.write_to(Reg::STACK_POINTER)?.value;
    let Op::Binary(BinaryOp::Add | BinaryOp::Sub, old, _) = meaning[moved] else { return None };
    meaning.register(old).filter(|&reg| reg == Reg::STACK_POINTER)?;
    meaning.ops().find_map(|(loaded, op)| match op {
        Op::Store(address, value) if address == moved => Some(StackStep::Push(value)),
        Op::Load(address) if address == old && meaning[moved].operands().all(|operand| operand != loaded) => {
            Some(StackStep::Pop)
        }
        _ => None,
    })
}
