//! The use and def sets of an instruction, and the other summaries that analyses ask for, derived from its meaning.

use super::meaning::{Control, Field, Meaning, Op, Value, Write};
use super::registers::{Reg, RegSet, RegUnits};
use crate::ir::{BinaryOp, Condition, Flag, LaneOp, OperationKind, UnaryOp, Width};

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

/// An operation on vector registers in which each lane of the result depends only on the same lane of the operands, so
/// that it demands no more of them than is demanded of its result.
///
/// It is an instruction's first write. A scalar VEX instruction copies a register so, and then replaces the lowest lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bitwise {
    pub dst: Reg,
    /// With one repeated, if there are fewer.
    sources: [Reg; 3],
    pub is_copy: bool,
    /// Whether a lane has 64 bits, and so more than one unit.
    has_wide_lanes: bool,
}

impl Bitwise {
    fn of(meaning: &Meaning) -> Option<Bitwise> {
        let (&Write { reg: dst, value, .. }, rest) = meaning.writes.split_first()?;
        let mut sources = Vec::new();
        let is_bitwise = meaning.width(value) == Width::W128 && bitwise_sources(meaning, value, &mut sources);
        (is_bitwise && (1..=3).contains(&sources.len()) && rest.iter().all(|write| write.reg == dst)).then(|| Bitwise {
            dst,
            sources: std::array::from_fn(|at| sources[at % sources.len()]),
            is_copy: meaning.register(value).is_some(),
            has_wide_lanes: meaning.ops().any(|(_, op)| matches!(op, Op::Binary(BinaryOp::Lanes(_, Width::W64), ..))),
        })
    }

    #[inline]
    pub fn sources(self) -> RegSet {
        RegSet::NONE.with(&self.sources)
    }

    #[inline]
    pub fn live_before(self, mut after: RegUnits) -> RegUnits {
        if self.has_wide_lanes && after.meets(RegUnits::lowest(RegSet::of(self.dst))) {
            after |= self.dst.low(Width::W64);
        }
        self.sources.iter().fold(after - self.dst.whole(), |live, &source| live | after.moved(self.dst, source))
    }
}

/// Whether a value is a bitwise function of memory, of registers, which it lists, and of the signs of their lanes.
fn bitwise_sources(meaning: &Meaning, value: Value, sources: &mut Vec<Reg>) -> bool {
    match meaning[value] {
        Op::Register(reg, 0) => {
            sources.extend((!sources.contains(&reg)).then_some(reg));
            true
        }
        Op::Load(_) => true,
        op @ (Op::Unary(UnaryOp::Not, _) | Op::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor, ..)) => {
            op.operands().all(|operand| bitwise_sources(meaning, operand, sources))
        }
        Op::Binary(BinaryOp::Lanes(LaneOp::GtS, _), zero, signed) if meaning[zero] == Op::ZERO => {
            meaning.register(signed).is_some() && bitwise_sources(meaning, signed, sources)
        }
        _ => false,
    }
}

/// Whether the result of a node depends on how floating point rounds, or raises its exception flags.
pub(crate) fn rounds(meaning: &Meaning, value: Value) -> bool {
    use UnaryOp::{FloatResize, FloatRound, FloatSqrt, FloatToInt, IntToFloat};
    match meaning[value] {
        Op::Unary(FloatResize | IntToFloat, _) => meaning.width(value) != Width::W80,
        Op::Unary(FloatSqrt | FloatRound(_) | FloatToInt, _) | Op::Ternary(..) => true,
        Op::Binary(BinaryOp::Float(_) | BinaryOp::Lanes(LaneOp::Float(_), _), ..) => true,
        Op::Apply(call) => meaning.calls[usize::from(call)].operation().is_some_and(|it| it.kind.takes_floats()),
        _ => compares_floats(meaning, value),
    }
}

/// Whether a value is a comparison of floats.
pub(crate) fn compares_floats(meaning: &Meaning, value: Value) -> bool {
    use BinaryOp::{FloatEq, FloatFlags, FloatLt, Lanes};
    matches!(
        meaning[value],
        Op::Binary(FloatFlags | FloatEq | FloatLt | Lanes(LaneOp::FloatEq | LaneOp::FloatLt, _), ..)
    )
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
    /// What it writes besides the result of that operation.
    pub other_defs: RegUnits,
    /// How many times it pops the x87's stack, and how many values must be there before.
    pub pops: i8,
    pub x87_depth: u8,
    /// Whether it [`rounds`] anything.
    pub rounds: bool,
    /// What it does with the floating-point environment.
    pub environment: Option<OperationKind>,
    /// The registers that it reads and writes, the stack pointer among them.
    pub read: RegSet,
    pub written: RegSet,
    changed_flags: RegSet,
    undefined_flags: RegSet,
    /// The written value that the zero, sign and parity flags are those of.
    pub flagged: Option<Value>,
    pub stack_step: Option<StackStep>,
    /// Whether it may write memory.
    pub has_effect: bool,
    /// Whether it does more than compute one register, so that a write may be a by-product.
    pub has_by_products: bool,
    /// Whether its [`Field::Immediate`] is used as an address can be: moved, added, subtracted or compared.
    pub immediate_may_point: bool,
    /// The field that it puts somewhere as it is.
    pub moved_field: Option<Field>,
}

impl Effects {
    /// The flags that it changes, or may change.
    #[inline]
    pub fn changed_flags(&self) -> RegUnits {
        RegUnits::lowest(self.changed_flags)
    }

    #[inline]
    pub fn undefined_flags(&self) -> RegUnits {
        RegUnits::lowest(self.undefined_flags)
    }

    pub(super) fn of(meaning: &Meaning) -> Effects {
        let mut walk = Uses { meaning, uses: RegUnits::NONE, is_seen: vec![false; meaning.nodes.len()] };
        let accesses = meaning.ops().filter(|(_, op)| op.has_effect() || matches!(op, Op::Load(_)));
        let bitwise = Bitwise::of(meaning);
        let other_writes = &meaning.writes[usize::from(bitwise.is_some())..];
        let written_values = other_writes.iter().map(|write| write.value);
        (accesses.map(|(value, _)| value).chain(written_values).chain(meaning.control.operands()))
            .for_each(|value| walk.visit(value));
        let cleared = meaning.cleared.iter().map(|reg| reg.whole());
        let other_defs = other_writes.iter().map(|&write| written_units(meaning, write)).chain(cleared).collect();
        let mut defs = bitwise.map_or(other_defs, |bitwise| other_defs | bitwise.dst.whole());
        let (repeats, mut changed_flags) = (matches!(meaning.control, Control::Repeat { .. }), RegUnits::NONE);
        walk.uses |= if repeats { defs } else { RegUnits::NONE };
        for (flags, flag) in meaning.flags.into_iter().flat_map(|flags| Flag::ALL.map(|flag| (flags, flag))) {
            let (is_kept, is_changed) = walk.visit_flag(flags, flag);
            changed_flags |= if is_changed { RegUnits::flag(flag) } else { RegUnits::NONE };
            defs |= if is_kept || repeats { RegUnits::NONE } else { RegUnits::flag(flag) };
        }
        // The register that only gives a scalar its other lanes may hold anything.
        let combined = bitwise.filter(|_| other_writes.is_empty()).map_or(RegSet::NONE, Bitwise::sources);
        let turned = if meaning.pops == 0 { RegSet::NONE } else { RegSet::X87_STACK };
        let pushed = if meaning.pops < 0 { RegSet::of(Reg::st(7)) } else { RegSet::NONE };
        let stacked = (walk.uses.registers() | (defs.registers() - pushed)) & RegSet::X87_STACK;
        let deepest = stacked.iter().last().map_or(0, |reg| reg.index() + 1 - Reg::X87_STACK.start);
        let operations = meaning.calls.iter().filter_map(|call| Some(call.operation()?.kind));
        let is_immediate = |value| meaning[value] == Op::Field(Field::Immediate);
        let (uses, stack_step) = (walk.uses - Reg::STACK_POINTER.whole(), stack_step(meaning));
        let needs_nothing = meaning.is_opaque() || matches!(stack_step, Some(StackStep::Push(_)));
        Effects {
            use_def: UseDef { uses, defs },
            needs: if needs_nothing { RegUnits::NONE } else { uses - discarded(meaning, uses) - RegSet::X87.units() },
            bitwise,
            other_defs,
            pops: meaning.pops,
            x87_depth: (deepest as i8).max(meaning.pops) as u8,
            rounds: meaning.ops().any(|(value, _)| rounds(meaning, value)),
            environment: operations.into_iter().find(|kind| kind.uses_environment()),
            read: walk.uses.registers() | combined,
            written: defs.registers() | turned,
            changed_flags: changed_flags.sets()[0],
            undefined_flags: meaning.undefined_flags.iter().map(|&flag| RegUnits::flag(flag).sets()[0]).collect(),
            flagged: meaning.flags.and_then(|flags| flagged(meaning, flags)),
            stack_step,
            moved_field: results(meaning).find_map(|value| match meaning[value] {
                Op::Field(field) => Some(field),
                _ => None,
            }),
            has_effect: meaning.has_effect(),
            has_by_products: (meaning.writes.iter().map(|write| write.reg).collect::<RegSet>() - RegSet::UPPER)
                .iter()
                .count()
                > 1
                || (meaning.has_effect() && !meaning.is_opaque()),
            immediate_may_point: meaning.ops().all(|(_, op)| match op {
                Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::AddFlags | BinaryOp::SubFlags, ..)
                | Op::Store(..) => true,
                _ => !op.operands().any(is_immediate),
            }),
        }
    }

    #[inline]
    pub fn uses_x87_stack(&self) -> bool {
        self.x87_depth > 0 || self.pops != 0 || self.environment == Some(OperationKind::Fninit)
    }

    /// What is live before the instruction, leaving aside what a callee reads and writes.
    #[inline]
    pub fn live_before(&self, after: RegUnits) -> RegUnits {
        match self.bitwise {
            Some(bitwise) => bitwise.live_before(after - self.other_defs) | self.use_def.uses,
            None => self.use_def.live_before(after.before_pops(self.pops)),
        }
    }
}

/// The units that a write replaces.
#[inline]
pub(crate) fn written_units(meaning: &Meaning, write: Write) -> RegUnits {
    if write.clears { write.reg.whole() } else { write.reg.bits(write.low.into(), meaning.width(write.value)) }
}

/// The destination of a conditional move, of a funnel shift, or of a step in filling a vector a lane at a time, and
/// each optional argument.
fn discarded(meaning: &Meaning, uses: RegUnits) -> RegUnits {
    let is_shift = |value| matches!(meaning[value], Op::Binary(BinaryOp::Shl | BinaryOp::ShrU, ..));
    let may_discard = |write: &&Write| match meaning[write.value] {
        Op::Select(..) => true,
        Op::Binary(BinaryOp::Or, a, b) if is_shift(a) && is_shift(b) => true,
        _ => uses.width(write.reg) == Some(Width::W128),
    };
    // Only the subleaves of `cpuid` need their second operand.
    let leaf = meaning.calls.iter().filter(|call| call.operation() == Some(OperationKind::Cpuid.into()));
    let spare = leaf.filter_map(|call| meaning.register(call.args[1].0));
    meaning
        .writes
        .iter()
        .filter(may_discard)
        .map(|write| write.reg)
        .chain(spare)
        .chain(meaning.optional_reads.iter().copied())
        .map(Reg::whole)
        .collect()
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
    let is_zero = |value| meaning[value] == Op::ZERO;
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
