//! Reaching definitions of the registers, in summary: what they hold at each call and at a function's returns.

use std::cell::RefCell;

use super::graph::{Step, SummaryGraph};
use crate::analysis::{Direction, Problem, Strategy, solve};
use crate::ir::{BlockId, Class, Width};
use crate::x86::{Convention, Reg, RegSet, RegUnits, UseDef};

/// What reaches one point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Reaching {
    /// Written on every path, since entry or since a call clobbered them.
    pub defined: RegUnits,
    /// Filled on some path: bits that may be set, or lanes with a value.
    pub filled: RegUnits,
    /// On no path clobbered by a call.
    pub intact: RegSet,
    /// The same, but counting what a callee would return in them if it were asked to.
    pub obtainable: RegSet,
    /// On every path written and not read since.
    pub fresh: RegSet,
    /// On some path written by an instruction that is dead unless the register is a result.
    pub otherwise_dead: RegSet,
    /// On some path left as a callee returned them.
    pub relayed: RegSet,
    /// Written, or possibly a callee's result: on every path, and on some.
    pub produced: RegSet,
    pub produced_on_some: RegSet,
    /// On some path possibly other than zero. At entry that is every vector register, or what is declared of them.
    pub valued: RegUnits,
    /// On some path written, or a possible result of a call. A second one has to be offered, unless the first is read.
    pub made_or_used: RegSet,
    /// On some path written, or left by a callee that is not known to return nothing there.
    pub carried: RegSet,
}

/// What a function leaves in the result registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Outputs {
    /// The results that it has if nothing is known of its callers.
    pub offered: RegUnits,
    /// Those that it has whatever its callers read.
    pub certain: RegUnits,
    /// Those of them that are beyond doubt, so that they rule out what C cannot return beside them.
    pub sure: RegUnits,
    /// The registers that seem as certain, but that C cannot return beside those.
    pub crowded_out: RegSet,
    /// All that may be among its results.
    pub possible: RegUnits,
    /// The registers that may hold anything of its making, however unlikely that is as a result.
    pub carried: RegSet,
    pub defined: RegUnits,
    pub filled: RegUnits,
    pub obtainable: RegSet,
    /// Whether it would have a float result too, if it were given a float to return on some paths.
    pub awaits_float: bool,
}

impl Outputs {
    /// Those of a function not yet looked at, or that does not return. They take nothing from what other paths give.
    pub const PENDING: Outputs = Outputs {
        offered: RegUnits::NONE,
        certain: RegUnits::NONE,
        sure: RegUnits::NONE,
        crowded_out: RegSet::NONE,
        possible: RegUnits::NONE,
        carried: RegSet::NONE,
        defined: RegUnits::ALL,
        filled: RegUnits::NONE,
        obtainable: RegSet::ALL,
        awaits_float: false,
    };

    pub fn declared(results: RegUnits) -> Outputs {
        Outputs {
            offered: results,
            certain: results,
            sure: results,
            crowded_out: RegSet::NONE,
            possible: results,
            carried: results.registers(),
            defined: results,
            filled: results,
            obtainable: results.registers(),
            awaits_float: false,
        }
    }

    /// Those of unknown code, which is taken to give these results and can be asked for any.
    pub fn unknown(convention: &Convention, results: RegUnits, possible: RegUnits) -> Outputs {
        let (any, none) = (convention.result_set, RegUnits::NONE);
        Outputs { certain: none, sure: none, possible, carried: any, obtainable: any, ..Outputs::declared(results) }
    }

    pub fn declaring(self, results: RegUnits) -> Outputs {
        let (obtainable, filled) = (self.obtainable | results.registers(), self.filled & results);
        Outputs { obtainable, filled, ..Outputs::declared(results) }
    }

    /// Without the class of result that is only offered in case, if callers are seen to read the other.
    pub fn narrowed_to(self, convention: &Convention, read: RegSet) -> Outputs {
        let read = convention.dense_results(read.units() & convention.result_set.units()).registers();
        if !read.meets(self.offered.registers()) {
            return self;
        }
        let offered = self.offered - ((convention.first_results() - read).units() - self.certain);
        Outputs { offered, possible: offered | (self.possible & read.units()), ..self }
    }

    /// With a second result, if that is what a multiplication or a division has left in its register.
    pub fn with_spare_half(self, convention: &Convention, at_return: &Reaching) -> Outputs {
        let (first, second) = (convention.first_result(Class::Int), convention.second_result(Class::Int));
        let has_half = at_return.fresh.meets(second) && self.defined.has(first) && self.offered.has(first);
        if has_half { Outputs { offered: self.offered | first.whole() | second.units(), ..self } } else { self }
    }

    /// The results that serve a caller that may read these units. A vector register has to be `needed` for certain, or to be
    /// a possible result.
    pub fn serving(&self, convention: &Convention, read: RegUnits, needed: RegSet) -> RegUnits {
        let read = read - (RegSet::VECTOR - needed - self.possible.registers()).units();
        let serve = |reg: Reg| {
            let width = read.width(reg)?;
            // The upper half is zero then, which is what the caller of a 32-bit function is given.
            let is_narrow = !reg.is_vector()
                && self.defined.unbroken(reg) == reg.whole()
                && self.filled.width(reg) == Some(Width::W32);
            Some(reg.low(if is_narrow { width.min(Width::W32) } else { width }))
        };
        let available = (self.obtainable | RegSet::of(convention.first_result(Class::Int))) & convention.result_set;
        (available & read.registers()).iter().filter_map(serve).collect()
    }
}

impl Reaching {
    const AT_ENTRY: Reaching = Reaching {
        defined: RegUnits::NONE,
        filled: RegUnits::NONE,
        intact: RegSet::ALL,
        obtainable: RegSet::ALL,
        fresh: RegSet::NONE,
        otherwise_dead: RegSet::NONE,
        relayed: RegSet::NONE,
        produced: RegSet::NONE,
        produced_on_some: RegSet::NONE,
        valued: RegUnits::NONE,
        made_or_used: RegSet::NONE,
        carried: RegSet::NONE,
    };

    /// The registers that are written on every path.
    pub fn written(&self) -> RegSet {
        self.defined.registers()
    }

    /// The upper halves of these vector registers that may hold something, and those of them that nothing has read.
    pub fn upper_halves(&self, registers: RegSet) -> (RegSet, RegSet) {
        let held = self.valued.registers() & (registers & RegSet::VECTOR).iter().map(Reg::upper_half).collect();
        (held, held & self.fresh)
    }

    fn meet(self, other: Reaching) -> Reaching {
        Reaching {
            defined: self.defined & other.defined,
            filled: self.filled | other.filled,
            intact: self.intact & other.intact,
            obtainable: self.obtainable & other.obtainable,
            fresh: self.fresh & other.fresh,
            otherwise_dead: self.otherwise_dead | other.otherwise_dead,
            relayed: self.relayed | other.relayed,
            produced: self.produced & other.produced,
            produced_on_some: self.produced_on_some | other.produced_on_some,
            valued: self.valued | other.valued,
            made_or_used: self.made_or_used | other.made_or_used,
            carried: self.carried | other.carried,
        }
    }

    /// Leaves it to the other paths into a join to say which of these registers hold something.
    fn abstain(&mut self, registers: RegSet) {
        self.defined |= registers.units();
        self.intact |= registers;
        self.fresh |= registers;
    }

    fn write(&mut self, registers: RegSet) {
        self.intact |= registers;
        self.obtainable |= registers;
        self.otherwise_dead -= registers;
        self.relayed -= registers;
        self.produced |= registers;
        self.produced_on_some |= registers;
        self.made_or_used |= registers;
        self.carried |= registers;
    }
}

/// What one call does to the registers.
#[derive(Clone, Copy)]
pub(super) struct CallEffect {
    pub use_def: UseDef,
    pub outputs: Outputs,
    /// The argument registers that it clobbers only if it returns, which nothing shows that it does.
    pub in_doubt: RegSet,
}

struct Definitions<'a> {
    convention: &'a Convention,
    graph: &'a SummaryGraph,
    calls: &'a [CallEffect],
    /// For each step, the result registers that nothing reads after it, returns aside.
    unread: &'a [RegSet],
    valued_at_entry: RegUnits,
    before_calls: RefCell<Vec<Reaching>>,
}

impl Definitions<'_> {
    fn step(&self, state: &mut Reaching, step: Step, unread: RegSet) {
        match step {
            Step::Run(run) => {
                let run = self.graph.runs.get(run);
                state.write(run.use_def.defs.registers());
                state.defined = (state.defined | run.use_def.defs) - run.clobbered.units();
                state.filled = (state.filled - run.emptied) | run.filled;
                state.fresh = ((state.fresh - run.touched) | run.fresh) - run.clobbered;
                state.otherwise_dead |= (run.deliberate - run.clobbered) & unread;
                state.valued = (state.valued - run.use_def.defs) | run.valued;
                state.intact -= run.clobbered;
                state.obtainable -= run.clobbered;
                state.produced -= run.clobbered;
                state.produced_on_some -= run.clobbered;
            }
            Step::Bitwise(bitwise) => {
                let (dst, sources) = (bitwise.dst, bitwise.sources());
                let fillings = || sources.iter().map(|source| state.filled.moved(source, dst));
                let (any, all) = (fillings().collect(), fillings().fold(dst.whole(), |all, one| all & one));
                let filled = match sources.iter().count() {
                    _ if bitwise.is_copy || all == dst.whole() => all,
                    2.. if !fillings().any(RegUnits::is_empty) => all,
                    // A scalar is combined with a mask that was loaded whole, and is still a scalar afterwards.
                    _ => dst.low(Width::W64) & any,
                };
                // Of the bitwise operations only a copy is followed: the others keep what is filled.
                let copied = sources.iter().next().filter(|_| bitwise.is_copy);
                let valued = copied.map_or(filled, |source| state.valued.moved(source, dst));
                state.valued = (state.valued - dst.whole()) | valued;
                state.write(RegSet::of(dst));
                state.defined |= dst.whole();
                state.filled = (state.filled - dst.whole()) | filled;
                state.fresh = (state.fresh - sources) | RegSet::of(dst);
                // To be combined, or copied whole or as zeros, is purpose enough. A scalar that is copied may be both halves
                // of a result.
                let is_combined = sources.iter().count() > 1;
                let is_used =
                    |&source: &Reg| is_combined || state.filled.width(source).is_none_or(|it| it == Width::W128);
                let used: RegSet = (sources - RegSet::of(dst)).iter().filter(is_used).collect();
                state.otherwise_dead = (state.otherwise_dead - used) | (RegSet::of(dst) & unread);
            }
            Step::Padding(reg) => state.fresh -= RegSet::of(reg),
            Step::Call(site) => {
                self.before_calls.borrow_mut()[site as usize] = *state;
                let CallEffect { use_def: UseDef { uses, defs }, outputs, in_doubt } = self.calls[site as usize];
                let (lost, given) = (defs.registers(), (outputs.offered & defs).registers());
                let is_pending = outputs.defined == RegUnits::ALL;
                let results = if is_pending { self.convention.first_result(Class::Int).whole() } else { given.units() };
                state.defined = (state.defined - defs) | (outputs.defined & results & defs);
                state.filled = (state.filled - defs) | (outputs.filled & results & defs);
                state.intact = (state.intact - lost) | given;
                state.obtainable = (state.obtainable - lost) | (outputs.obtainable & lost);
                state.fresh = (state.fresh - lost - uses.registers()) | given;
                state.otherwise_dead -= lost;
                state.relayed = (state.relayed - lost) | (given & unread);
                let possible = outputs.possible.registers() & lost;
                let is_unused = (self.convention.first_results() - unread).is_empty();
                state.produced =
                    (state.produced - lost) | if is_pending { self.convention.result_set } else { possible };
                state.produced_on_some = (state.produced_on_some - lost) | possible;
                state.valued = (state.valued - defs) | (outputs.possible & defs);
                let made = if is_unused { (given | self.convention.first_results()) & possible } else { possible };
                state.made_or_used = (state.made_or_used - lost) | made;
                state.carried = (state.carried - lost) | (outputs.carried & lost);
                state.abstain(in_doubt);
            }
        }
    }
}

impl Problem for Definitions<'_> {
    type Fact = Option<Reaching>;

    const DIRECTION: Direction = Direction::Forward;

    fn top(&self) -> Option<Reaching> {
        None
    }

    fn boundary(&self) -> Option<Reaching> {
        Some(Reaching { valued: self.valued_at_entry, ..Reaching::AT_ENTRY })
    }

    fn meet(&self, state: &mut Option<Reaching>, other: &Option<Reaching>) {
        *state = state.iter().chain(other).copied().reduce(Reaching::meet);
    }

    fn transfer(&self, block: BlockId, state: &mut Option<Reaching>) {
        let Some(state) = state else { return };
        let steps = self.graph.range_of(block);
        for (&step, &unread) in self.graph.steps_of(block).iter().zip(&self.unread[steps]) {
            self.step(state, step, unread);
        }
    }
}

/// What reaches each call, and the returns if there are any. `live_out` leaves out what a return reads.
pub(super) fn follow(
    convention: &Convention,
    graph: &SummaryGraph,
    calls: &[CallEffect],
    live_out: &[RegUnits],
    valued_at_entry: RegUnits,
) -> (Vec<Reaching>, Option<Reaching>) {
    let (use_defs, blocks): (Vec<_>, _) =
        (calls.iter().map(|call| call.use_def).collect(), (0..live_out.len()).map(BlockId::new));
    let mut unread = Vec::new();
    for block in blocks.clone() {
        let first = unread.len();
        graph.steps_of(block).iter().rev().fold(live_out[block.index()], |live, &step| {
            unread.push(convention.result_set - live.registers());
            graph.live_before(step, &use_defs, live)
        });
        unread[first..].reverse();
    }
    let before_calls = RefCell::new(vec![Reaching::AT_ENTRY; calls.len()]);
    let problem = Definitions { convention, graph, calls, unread: &unread, valued_at_entry, before_calls };
    let exits = solve(&problem, &graph.cfg, Strategy::Worklist).on_exit;
    let returned = blocks.filter(|&block| graph.returns_from(block)).filter_map(|block| exits[block.index()]);
    (problem.before_calls.into_inner(), returned.reduce(Reaching::meet))
}
