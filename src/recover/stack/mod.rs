//! Stack pointer tracking and escape analysis: follows every register that holds a known address in the frame.
//!
//! An access through such a register is to a known slot. Any other use of one lets the address escape. The states at
//! the blocks are solved for first, and one more sweep then records what each instruction does.

mod allocation;
mod argument_room;
mod calls;
mod dynamic;
mod links;
mod offsets;
mod outgoing;
mod releases;
mod results;
mod state;
mod transfer;

use std::cell::{Cell, RefCell};

pub(super) use self::offsets::{DYNAMIC, REALIGNED, is_dynamic, is_realigned};
pub(super) use self::outgoing::Outgoing;
pub(super) use self::results::{Access, Allocation, Escape, FrameAddress, FrameUses, Handover, Role, Stack};
use self::state::State;
use self::transfer::{Context, Tracker};
use super::code::{Code, Flow};
use super::error::{Failure, Guess, LiftError};
use super::image::Image;
use crate::analysis::{Direction, Problem, Strategy, solve};
use crate::ir::BlockId;
use crate::x86::{Idiom, RETURN_ADDRESS_SIZE, Reg};

pub(super) fn analyze(image: &Image, code: &Code) -> Result<(Stack, FrameUses), Failure> {
    let mut context = Context::new(image, code);
    let (mut stack, uses) = match follow(&context) {
        // An `alloca` of a fixed size shows only in that paths meet with different stack pointers.
        Err(Failure::Refused(_)) => follow(context.with_fixed_allocations()),
        // That explains them better than a call that does not return.
        Err(guess @ Failure::WrongGuess(Guess::Returns(_))) => follow(context.with_fixed_allocations()).or(Err(guess)),
        outcome => outcome,
    }?;
    stack.releases = releases::releases(image, code, &stack);
    Ok((stack, uses))
}

struct Offsets<'a> {
    tracker: RefCell<Tracker<'a>>,
    /// What each block has been entered with so far. To start again from [`DYNAMIC`] is not monotone, so a block's
    /// state is widened with its earlier ones.
    entries: RefCell<Vec<Option<State>>>,
    /// The first two blocks that led to one place with different stack pointers, each with its own.
    clash: Cell<Option<[(BlockId, i32); 2]>>,
}

impl Problem for Offsets<'_> {
    type Fact = Option<State>;

    const DIRECTION: Direction = Direction::Forward;

    fn top(&self) -> Option<State> {
        None
    }

    fn boundary(&self) -> Option<State> {
        Some(State::at_entry())
    }

    fn meet(&self, state: &mut Option<State>, other: &Option<State>) {
        match (state.as_mut(), other) {
            (Some(state), Some(other)) => {
                let ways = [(state.from, state.sp()), (other.from, other.sp())];
                self.clash.set(self.clash.get().or((state.sp() != other.sp()).then_some(ways)));
                state.meet(other);
            }
            (None, _) => state.clone_from(other),
            (_, None) => {}
        }
    }

    fn transfer(&self, block: BlockId, state: &mut Option<State>) {
        let (entry, tracker) = (&mut self.entries.borrow_mut()[block.index()], &mut *self.tracker.borrow_mut());
        self.meet(entry, state);
        let Some(entry) = entry else { return };
        tracker.clear();
        // The last sweep reports an instruction that loses the stack pointer.
        *state = tracker.block(block, entry).ok().map(|()| tracker.state.clone());
    }
}

fn follow(context: &Context) -> Result<(Stack, FrameUses), Failure> {
    let code = context.code;
    let lost = |address| Failure::from(LiftError::StackPointer(address));
    let entries = RefCell::new(vec![None; code.blocks.len()]);
    let problem = Offsets { tracker: RefCell::new(Tracker::new(context)), entries, clash: Cell::new(None) };
    if code.blocks.len() == 1 && code.blocks[0].successors.is_empty() {
        problem.entries.borrow_mut()[0] = problem.boundary();
    } else {
        solve(&problem, &code.cfg, Strategy::Worklist);
    }
    let (mut tracker, entries) = (problem.tracker.into_inner(), problem.entries.into_inner());
    tracker.clear();
    tracker.stack.points.reserve_exact(code.insts.len());
    for block in code.block_ids() {
        let Some(entry) = &entries[block.index()] else { continue };
        tracker.block(block, entry).map_err(lost)?;
        // A realigned frame has no address to return unless it stays in memory.
        if code.last_of(block).flow == Flow::Return {
            let results = (context.image.convention.result_set & tracker.state.known).iter();
            let offsets: Vec<_> =
                results.filter_map(|reg| tracker.state.offset(reg)).filter(|&at| is_realigned(at)).collect();
            for offset in offsets {
                tracker.escape(offset, false);
            }
        }
        let successors = code.cfg.successors(block).iter().filter_map(|next| entries[next.index()].as_ref());
        tracker.stack.handovers.extend(handover(block, &tracker.state, successors.clone()));
        // An address that is not the same on every way into a join cannot be followed past it.
        for next in successors {
            let lost = tracker.state.known - next.known;
            let lost = lost - tracker.leftovers(lost, code.range_of(block).end - 1);
            // Each way to a shared call may write its arguments through another register.
            let bases = lost & tracker.state.bases & context.image.convention.caller_saved;
            tracker.escape_as_copies(|this| this.escape_registers(bases, false));
            tracker.escape_registers(lost - bases, false);
            if let Some(link) = tracker.state.link.filter(|link| next.link.is_none() && next.sp() <= link.slot) {
                tracker.escape(link.offset, false);
            }
        }
    }
    let Tracker { mut stack, mut uses, allocates, .. } = tracker;
    if let Some(ways) = problem.clash.get().filter(|_| !allocates || !context.has_fixed_allocations) {
        let guess = blame_landing(code, ways).or_else(|| blame(code, &stack, &uses, ways));
        let guess = guess.filter(|guess| !allocates || matches!(guess, Guess::Goto(_)));
        return Err(guess.map_or(lost(code.last_of(ways[1].0).address()), Failure::WrongGuess));
    }
    for (block, &sp) in code.block_ids().zip(&stack.exits).filter(|&(_, &sp)| sp != 0 && !is_dynamic(sp)) {
        match code.last_of(block) {
            inst if inst.flow == Flow::Return && sp < 0 => {
                return Err(Failure::WrongGuess(Guess::Return(inst.address())));
            }
            inst if inst.flow == Flow::Return => return Err(lost(inst.address())),
            inst if inst.flow.leaves() => return Err(Failure::WrongGuess(Guess::TailCall(inst.address()))),
            _ => {}
        }
    }
    // Arguments that are stored above the stack pointer lie in the frame, on a way that has not allocated.
    if uses.accesses.iter().any(|access| access.is_store && is_dynamic(access.offset) && access.offset >= DYNAMIC) {
        let fixed = stack.handovers.iter().map(|handover| handover.from).filter(|&sp| !is_dynamic(sp));
        uses.escapes.extend(fixed.map(|offset| Escape {
            offset,
            floor: Some(offset),
            is_direct: false,
            is_indexed: false,
            is_loaded: false,
            is_kept: false,
            is_copy: true,
        }));
    }
    stack.has_lost_arguments = uses.escapes.iter().any(|escape| is_dynamic(escape.offset) && !escape.is_copy);
    uses.escapes.retain(|escape| !is_dynamic(escape.offset));
    if let Some(link) = uses.dynamic_link {
        stack.is_frame_allocated = links::is_built_at_once(code, &stack, &uses, link);
        if !stack.is_frame_allocated {
            return Err(lost(code.insts[link].address()));
        }
    }
    // What was pushed before offsets started again from another base is lost.
    let is_popped_late =
        |&block: &BlockId| code.last_of(block).idiom == Idiom::PoppedTarget && is_dynamic(stack.exits[block.index()]);
    if let Some(block) = code.block_ids().take(stack.exits.len()).find(is_popped_late) {
        return Err(lost(code.last_of(block).address()));
    }
    let mut locals = uses.escapes.iter().filter(|escape| escape.offset < RETURN_ADDRESS_SIZE);
    let is_above = |offset: i32| is_realigned(offset) && offset >= REALIGNED;
    let indexed = uses.escapes.iter().filter(|escape| escape.is_indexed).map(|escape| escape.offset).min();
    if uses.realigned_ceiling.is_some_and(is_realigned)
        && (!locals.all(|escape| is_realigned(escape.offset))
            || uses.accesses.iter().any(|access| is_above(access.offset))
            || indexed.is_some_and(|lowest| is_above(lowest) && uses.escapes.iter().all(|it| it.offset >= lowest)))
    {
        return Err(lost(code.insts[0].address()));
    }
    Ok((stack, uses))
}

/// How the offsets start again after a block, unless a successor goes on with its allocation.
fn handover<'a>(block: BlockId, own: &State, successors: impl Iterator<Item = &'a State> + Clone) -> Option<Handover> {
    let mut dynamic = successors.filter(|next| is_dynamic(next.sp()));
    let next = dynamic.clone().min_by_key(|next| next.sp()).filter(|_| dynamic.all(|next| next.sp() != own.sp()))?;
    let slots = 0..next.outgoing.end().min((DYNAMIC - next.sp()).max(0) as u32 / 8);
    let pushed = slots.filter(|&slot| next.outgoing.has(slot)).map(|slot| 8 * slot as i32).collect();
    Some(Handover { block, from: own.sp(), to: next.sp(), pushed })
}

/// The call that cannot throw, if two ways lead into one handler with different stack pointers.
///
/// gcc lets an entry of the exception table cover such calls, and says only of the others how many bytes of arguments to
/// drop. So it is the call that drops more than it has pushed, or else the one that drops nothing of what it has.
fn blame_landing(code: &Code, mut ways: [(BlockId, i32); 2]) -> Option<Guess> {
    let landing_of = |block: BlockId| code.blocks[block.index()].has_handler.then(|| code.cfg.successors(block)[0]);
    let is_landing = |block: BlockId| code.landings.iter().any(|&(at, _)| code.insts[at].block == block);
    ways.sort_unstable_by_key(|&(_, sp)| sp);
    let [deep, shallow] = ways.map(|(block, _)| block);
    let (landing, calls) = match landing_of(shallow) {
        Some(shared) if landing_of(deep) == Some(shared) => (shared, [deep, shallow]),
        _ if is_landing(deep) && is_landing(shallow) => {
            (shallow, [deep, shallow].map(|it| code.cfg.predecessors(it)[0]))
        }
        _ => return None,
    };
    let drops_arguments = code.last_of(landing).effects().written.has(Reg::STACK_POINTER);
    Some(Guess::Throws(code.last_of(calls[usize::from(drops_arguments)]).address()))
}

/// The guess that has two blocks lead to one place with different stack pointers.
fn blame(code: &Code, stack: &Stack, uses: &FrameUses, ways: [(BlockId, i32); 2]) -> Option<Guess> {
    let last_of = |block: BlockId| code.range_of(block).rfind(|&at| !code.insts[at].is_padding());
    let (last, address) =
        (ways.into_iter().filter_map(|(block, _)| last_of(block)), |at: usize| code.insts[at].address());
    // A jump from a stack that is unwound is a tail call.
    let mut unwound = ways.into_iter().filter(|&(_, sp)| sp == 0).filter_map(|(block, _)| last_of(block));
    let leaving = unwound.find(|&at| matches!(code.insts[at].flow, Flow::Goto(_)));
    // The call that does not return is the one whose arguments were left on the stack. It may lie further up.
    let call = last.filter(|&at| code.insts[at].flow.is_call()).min_by_key(|&at| stack.sp(at));
    let leaves_arguments = |&at: &usize| {
        let block = code.insts[at].block;
        last_of(block) == Some(at)
            && code.cfg.successors(block).iter().any(|&next| code.cfg.predecessors(next).len() > 1)
    };
    let call = call.or_else(|| uses.outgoing.iter().map(|&(at, _)| at).find(leaves_arguments));
    leaving.map(address).map(Guess::Goto).or(call.map(address).map(Guess::Returns))
}
