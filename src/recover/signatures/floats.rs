//! What one function's instructions show of the x87's stack, of `long double` arguments, and of the floating-point
//! environment.

use crate::ir::{OperationKind, Width};
use crate::recover::body::Body;
use crate::recover::code::Flow;
use crate::recover::image::EnvironmentUse;
use crate::x86::meaning::Op;
use crate::x86::{Effects, ExtendedPairs, RETURN_ADDRESS_SIZE, Reg, RegSet, pair_at};

/// What a run of instructions does to the depth of the x87's stack.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StackEffect {
    /// How many registers have to be full at its start, and how many empty.
    pub needs: u8,
    pub room: u8,
    pub change: i8,
}

impl StackEffect {
    /// Adds an instruction. `fninit` empties the stack, so it may only meet an empty one.
    pub fn then(&mut self, effects: &Effects) {
        let free = if effects.environment == Some(OperationKind::Fninit) { Reg::X87_STACK.len() as i8 } else { 0 };
        self.needs = self.needs.max(effects.x87_depth.saturating_sub_signed(self.change));
        self.change = self.change.saturating_sub(effects.pops);
        self.room = self.room.max(self.change.saturating_add(free).max(0) as u8);
    }
}

#[derive(Default)]
pub(super) struct FloatUses {
    /// The pairs of stack arguments that it loads as a `long double`, and those of which it reads more, other than to
    /// push it.
    pub extended: ExtendedPairs,
    pub read_whole: ExtendedPairs,
    pub uses_x87: bool,
    /// Whether it does arithmetic that rounds.
    pub rounds: bool,
    pub environment: Vec<EnvironmentUse>,
    /// Whether a mode that it sets may last into a call, unlike one that is set and set back around a conversion.
    pub holds_mode: bool,
}

/// The offset and the width of each load from the frame, or of each store to it, that an instruction makes.
fn accesses(body: &Body, at: usize, stores: bool) -> impl Iterator<Item = (i32, Width)> {
    let (meaning, addresses) = (body.code.insts[at].meaning(), body.stack.addresses(at));
    meaning.ops().filter(move |(_, op)| op.has_effect() == stores).filter_map(|(value, op)| {
        let (Op::Load(address) | Op::Store(address, _)) = op else { return None };
        let slot = addresses.iter().find(|slot| slot.value == address && slot.index.is_none())?;
        Some((slot.offset, meaning.width(value)))
    })
}

/// The pair in which an access starts, if it reaches past where a `long double` there would end.
fn pair_overrun(above: i32, width: Width) -> ExtendedPairs {
    if (above & 15) as u32 + width.bytes() > Width::W80.bytes() { pair_at(above & !15) } else { 0 }
}

impl FloatUses {
    /// `written` holds the registers that the function writes.
    pub fn of(body: &Body, written: RegSet) -> FloatUses {
        let (mut found, has_pairs) = (FloatUses::default(), body.frame.argument_sizes.len() > 1);
        // Code that reads the condition bits after setting them has no use for the flags beside them.
        let sets_conditions = written.meets(RegSet::X87 - RegSet::X87_STACK);
        let mut is_mode_changed = false;
        for (at, inst) in body.code.insts.iter().enumerate() {
            let effects = inst.effects();
            is_mode_changed ^= effects.environment.is_some_and(OperationKind::sets_environment);
            found.holds_mode |= is_mode_changed && inst.flow != Flow::Next;
            found.rounds |= effects.rounds;
            found.uses_x87 |= effects.uses_x87_stack();
            found.environment.extend(effects.environment.and_then(|kind| match kind {
                OperationKind::Ldmxcsr => Some(EnvironmentUse::REPLACES),
                _ if kind.sets_environment() => Some(EnvironmentUse::SETS),
                OperationKind::Fnstcw => Some(EnvironmentUse::SAVES),
                OperationKind::Fnstsw if sets_conditions => None,
                OperationKind::Fnstsw => Some(EnvironmentUse::TESTS),
                OperationKind::Stmxcsr => Some(EnvironmentUse::TESTS.and(EnvironmentUse::SAVES)),
                OperationKind::Fnstenv => Some(EnvironmentUse::FLAGS.and(EnvironmentUse::SAVES)),
                _ => Some(EnvironmentUse::FLAGS),
            }));
            if has_pairs && effects.stack_step.is_none() {
                for (offset, width) in accesses(body, at, false) {
                    found.extended |= if width == Width::W80 { pair_at(offset - RETURN_ADDRESS_SIZE) } else { 0 };
                    found.read_whole |= pair_overrun(offset - RETURN_ADDRESS_SIZE, width);
                }
            }
        }
        found
    }
}

/// How the pairs of one call's stack arguments are filled.
#[derive(Clone, Debug, Default)]
pub(super) struct OutgoingPairs {
    /// Those that are stored as a `long double`.
    stored: ExtendedPairs,
    /// Each of the function's own pairs that is pushed, with the one that it becomes.
    copies: Box<[(ExtendedPairs, ExtendedPairs)]>,
}

impl OutgoingPairs {
    /// Those of the call in a position, which is passed so many slots.
    pub fn of(body: &Body, call: usize, slots: u32) -> OutgoingPairs {
        let (code, sp) = (&body.code, body.stack.sp(call));
        let (mut stored, mut overwritten, mut copies) = (0, 0, Vec::new());
        let before = (code.range_of(code.insts[call].block).start..call).rev();
        for at in before.take_while(|&at| slots > 1 && !code.insts[at].flow.is_call()) {
            let is_push = code.insts[at].effects().stack_step.is_some();
            for (above, width) in accesses(body, at, true).map(|(offset, width)| (offset - sp, width)) {
                let pair = if i64::from(above) + 16 <= 8 * i64::from(slots) { pair_at(above) } else { 0 };
                stored |= if width == Width::W80 { pair & !overwritten } else { 0 };
                overwritten |= pair_overrun(above, width);
                let sources = accesses(body, at, false).map(|(from, _)| pair_at(from - RETURN_ADDRESS_SIZE));
                copies.extend(sources.filter(|&from| is_push && from != 0 && pair != 0).map(|from| (from, pair)));
            }
        }
        OutgoingPairs { stored, copies: copies.into() }
    }

    /// Those that hold a `long double`, given the function's own that do.
    pub fn extended(&self, own: ExtendedPairs) -> ExtendedPairs {
        self.copies.iter().filter(|(from, _)| own & from != 0).fold(self.stored, |pairs, (_, to)| pairs | to)
    }

    /// The function's own pairs that become any of these.
    pub fn sources_of(&self, pairs: ExtendedPairs) -> ExtendedPairs {
        self.copies.iter().filter(|(_, to)| pairs & to != 0).fold(0, |own, (from, _)| own | from)
    }
}
