//! Liveness of register units and flags.

use std::cell::OnceCell;

use super::code::{Code, Flow, Inst};
use crate::analysis::{Cfg, Direction, Problem, Solution, Strategy, solve};
use crate::ir::BlockId;
use crate::x86::{Convention, RegUnits, UseDef};

struct Liveness<F>(F);

impl<F: Fn(BlockId, RegUnits) -> RegUnits> Problem for Liveness<F> {
    type Fact = RegUnits;

    const DIRECTION: Direction = Direction::Backward;

    fn top(&self) -> RegUnits {
        RegUnits::NONE
    }

    fn boundary(&self) -> RegUnits {
        RegUnits::NONE
    }

    fn meet(&self, live: &mut RegUnits, other: &RegUnits) {
        *live |= *other;
    }

    fn transfer(&self, block: BlockId, live: &mut RegUnits) {
        *live = self.0(block, *live);
    }
}

/// Solves for liveness. `transfer` gives what is live into a block from what is live out of it.
pub(super) fn liveness(cfg: &Cfg, transfer: impl Fn(BlockId, RegUnits) -> RegUnits) -> Solution<RegUnits> {
    solve(&Liveness(transfer), cfg, Strategy::Worklist)
}

/// What a function's own instructions read, as it can be told before signatures are known. It is solved when needed.
pub(super) struct OwnReads<'a> {
    code: &'a Code,
    clobbered: RegUnits,
    returned: RegUnits,
    live_out: OnceCell<Vec<RegUnits>>,
}

impl<'a> OwnReads<'a> {
    pub fn new(code: &'a Code, convention: &Convention) -> OwnReads<'a> {
        let clobbered = convention.caller_saved.units() | RegUnits::FLAGS;
        OwnReads { code, clobbered, returned: RegUnits::NONE, live_out: OnceCell::new() }
    }

    /// The same, where each return reads these units.
    pub fn returning(self, returned: RegUnits) -> OwnReads<'a> {
        OwnReads { returned, ..self }
    }

    fn use_def(&self, inst: &Inst) -> UseDef {
        let own = inst.effects().use_def;
        match inst.flow {
            Flow::Return => UseDef { uses: own.uses | self.returned, ..own },
            flow if flow.is_call() => UseDef { defs: self.clobbered, ..own },
            _ => own,
        }
    }

    /// Whether some path reads any of these units, as the instruction at a position leaves them.
    pub fn is_read_after(&self, at: usize, mut units: RegUnits) -> bool {
        let (code, block) = (self.code, self.code.insts[at].block);
        for UseDef { uses, defs } in code.insts[at + 1..code.range_of(block).end].iter().map(|inst| self.use_def(inst))
        {
            if uses.meets(units) || (units - defs).is_empty() {
                return uses.meets(units);
            }
            units -= defs;
        }
        let transfer =
            |block, out| code.insts_of(block).iter().rev().fold(out, |live, inst| self.use_def(inst).live_before(live));
        self.live_out.get_or_init(|| liveness(&code.cfg, transfer).on_exit)[block.index()].meets(units)
    }
}
