//! Bounds the index of a jump table, by the range analysis over its definition and the branches that guard it.

use rustc_hash::FxHashSet;

use crate::analysis::Facts;
use crate::ir::{BinaryOp, BlockId, Condition, Flag, UnaryOp, Width};
use crate::recover::slice::{Location, Operand, Origin, Slicer};
use crate::x86::meaning::{Control, Op};

/// How many operators deep the definition of an index is read.
const MAX_DEPTH: u32 = 3;
/// How many edges a guard on memory is looked for along. A loop that steps a pointer brings another address each time.
const MAX_WAYS_TO_MEMORY: usize = 16;

/// How many values an index can have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    pub count: u64,
    /// Whether the code tests for that, so that the table has an entry for each.
    pub is_guard: bool,
    /// Whether the test may be of something else: of fewer bits, or of memory that has changed since.
    pub is_doubtful: bool,
}

impl Bound {
    /// That of an index on no path.
    pub const NONE: Bound = Bound { count: 0, is_guard: true, is_doubtful: false };
    pub const OPEN: Bound = Bound { count: u64::MAX, is_guard: false, is_doubtful: false };

    pub fn join(self, other: Bound) -> Bound {
        Bound {
            count: self.count.max(other.count),
            is_guard: self.is_guard && other.is_guard,
            is_doubtful: self.is_doubtful || other.is_doubtful,
        }
    }
}

fn count(facts: &Facts) -> u64 {
    u64::try_from(facts.umax).map_or(u64::MAX, |most| most.saturating_add(1))
}

/// The bound on every path to an operand. Where no guard lies below a join, each way into it is bounded by itself.
pub(super) fn of(slicer: &Slicer, index: Operand) -> Bound {
    let cfg = &slicer.code.cfg;
    slicer.has_traced_memory.set(false);
    let mut pending = vec![(slicer.origin(index), slicer.code.insts[index.at].block, None)];
    let (mut bound, mut seen, mut ways_left) = (Bound::NONE, FxHashSet::default(), MAX_WAYS_TO_MEMORY);
    let mut is_followed = |join: BlockId, location| {
        let ways = if matches!(location, Location::Memory(_)) { cfg.predecessors(join).len() } else { 0 };
        ways_left.checked_sub(ways).map(|left| ways_left = left).is_some() && slicer.spend()
    };
    while let Some(((origin, width), mut block, mut guard)) = pending.pop() {
        let defined_in = match origin {
            Origin::Computed(Operand { at, .. }) | Origin::After(at, _) => slicer.code.insts[at].block,
            Origin::Entering(join, _) => join,
        };
        while block != defined_in
            && let &[only] = cfg.predecessors(block)
            && slicer.spend()
        {
            (guard, block) = (guard.into_iter().chain(guard_on(slicer, only, block, origin)).min(), only);
        }
        let facts = facts(slicer, origin, width, MAX_DEPTH);
        match origin {
            Origin::Entering(join, location)
                if guard.is_none() && join != BlockId::ENTRY && is_followed(join, location) =>
            {
                for &from in cfg.predecessors(join).iter().filter(|&&from| seen.insert((from, join, location, width))) {
                    let arriving = slicer.origin_at_end(from, location, width);
                    pending.push((arriving, from, guard_on(slicer, from, join, arriving.0)));
                }
            }
            _ => {
                let is_guard = guard.is_some() || facts.umin == facts.umax;
                let (limit, compared) = guard.unwrap_or((u64::MAX, width));
                let is_doubtful = facts.umax > compared.mask() || slicer.has_traced_memory.get();
                bound = bound.join(Bound { count: count(&facts).min(limit), is_guard, is_doubtful });
            }
        }
    }
    bound
}

fn facts(slicer: &Slicer, origin: Origin, width: Width, depth: u32) -> Facts {
    let Origin::Computed(operand) = origin else { return Facts::any(width) };
    let own = slicer.width(operand);
    let whole = match slicer.op(operand) {
        _ if let Some(number) = slicer.code.insts[operand.at].constant(operand.value) => {
            Facts::exactly(number.into(), own)
        }
        Op::Binary(op @ (BinaryOp::And | BinaryOp::ShrU), a, b) if depth > 0 => {
            let [a, b] = [a, b].map(|input| match slicer.origin(operand.beside(input)) {
                (origin, kept) if kept == own => facts(slicer, origin, own, depth - 1),
                // It was extended, with zeros or with its sign.
                _ => Facts::any(own),
            });
            Facts::binary(op, &a, &b)
        }
        _ => Facts::any(own),
    };
    if width < own { Facts::unary(UnaryOp::Trunc, &whole, width) } else { whole }
}

/// How many values an unsigned comparison leaves a value on an edge, and the width at which it compares.
fn guard_on(slicer: &Slicer, from: BlockId, to: BlockId, value: Origin) -> Option<(u64, Width)> {
    let (code, at) = (slicer.code, slicer.code.range_of(from).end - 1);
    let (Control::Branch(condition), &[then, otherwise]) =
        (code.insts[at].meaning().control, &code.blocks[from.index()].successors[..])
    else {
        return None;
    };
    let (mut condition, mut outcome) = (Operand { at, value: condition }, (then != otherwise).then_some(to == then)?);
    if let Op::Unary(UnaryOp::Not, opposite) = slicer.op(condition) {
        (condition, outcome) = (condition.beside(opposite), !outcome);
    }
    let (op, flags) = match slicer.op(condition) {
        Op::Unary(UnaryOp::Cond(Condition::Is(Flag::Carry)), flags) if outcome => (BinaryOp::LtU, flags),
        Op::Unary(UnaryOp::Cond(Condition::BelowOrEqual), flags) if outcome => (BinaryOp::LeU, flags),
        _ => return None,
    };
    let (Origin::Computed(flags), _) = slicer.origin(condition.beside(flags)) else { return None };
    let Op::Binary(BinaryOp::SubFlags, compared, limit) = slicer.op(flags) else { return None };
    let (compared, limit) = (flags.beside(compared), code.insts[flags.at].constant(limit)?);
    let width = slicer.width(compared);
    let (facts, _) = Facts::assuming(op, true, &Facts::any(width), &Facts::exactly(limit.into(), width))?;
    (slicer.origin(compared).0 == value).then(|| (count(&facts), width))
}
