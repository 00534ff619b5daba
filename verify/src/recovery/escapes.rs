//! Shows that no pointer reaches the private part of the frame, as far as the second assumption leaves that to be shown.
//!
//! An address escapes when it is stored in shared memory, passed, returned, indexed, or merged with another at a join.
//! The function then has to keep the whole local area in memory: from the stack pointer up to the first saved register or
//! canary above every such address. Only what is pushed or passed below that memory may stay private.

use std::ops::Range;

use minidec::x86::Place;

use super::checker::{Assumption, Checker, Escape, Purpose};
use super::gap::{Gap, Outcome};
use super::state::{State, WORD};
use super::terms::{Leaf, Term};

/// The first offset of a range that none of the others covers.
fn first_uncovered(range: Range<i64>, mut covers: Vec<Range<i64>>) -> Option<i64> {
    covers.sort_unstable_by_key(|cover| cover.start);
    let reach =
        covers.iter().fold(range.start, |reach, cover| if cover.start <= reach { reach.max(cover.end) } else { reach });
    (reach < range.end).then_some(reach)
}

impl Checker<'_> {
    /// Notes each address in the frame that a value is computed from.
    pub fn escape(&mut self, state: &State, value: Term) -> Outcome {
        if !self.terms.has_frame(value) {
            return Ok(());
        }
        let (terms, stack_pointer, address) = (&self.terms, self.stack_pointer(state)?, self.address);
        let is_entered = |part| terms.has_frame(part) && terms.displacement(part, Leaf::Frame).is_none_or(|it| it.1);
        let parts = terms.parts(value, usize::MAX, is_entered);
        // The base of a sum that has others is counted with that sum.
        let has_sum = parts.iter().any(|&part| matches!(terms.displacement(part, Leaf::Frame), Some((_, true))));
        let sums = parts.iter().filter(|&&part| !has_sum || terms.as_leaf(part).is_none());
        let found = sums.filter_map(|&part| terms.displacement(part, Leaf::Frame));
        self.round.escapes.extend(found.map(|(offset, is_indexed)| Escape {
            offset,
            is_indexed,
            stack_pointer,
            address,
        }));
        Ok(())
    }

    pub fn check_frame(&mut self) -> Outcome {
        if self.round.uses_shared_memory {
            self.assume(Assumption::Convention);
            self.round.assumptions.extend((!self.round.private.is_empty()).then_some(Assumption::PrivateFrame));
        }
        let slot_end = |&(place, width): &(Place, minidec::ir::Width)| match place {
            Place::Stack(above) => WORD + i64::from(above) + WORD.max(width.bytes().next_power_of_two().into()),
            Place::Register(_) => 0,
        };
        let own_end = self.signature.params.iter().map(slot_end).fold(self.first_argument(), i64::max);
        if let Some(&(.., address)) = self.round.private.iter().find(|it| it.0.end > own_end && !self.function.variadic)
        {
            return Err(Gap::new(address, "the code uses more of its caller's stack than its parameters take"));
        }
        let is_argument =
            |escape: &&Escape| escape.offset >= if self.function.variadic { WORD } else { self.first_argument() };
        // The constant part of an index may carry the address of a local that far.
        let is_biased = |escape: &&Escape| escape.is_indexed && own_end == self.first_argument();
        let (arguments, locals): (Vec<&Escape>, Vec<_>) =
            self.round.escapes.iter().partition(|it| is_argument(it) && (self.function.variadic || !is_biased(it)));
        match arguments.first() {
            Some(escape) if !self.function.variadic => {
                Err(Gap::new(escape.address, "the address of a stack argument escapes"))
            }
            _ if self.function.variadic && own_end > self.first_argument() => {
                Err(self.gap("a variadic function has stack parameters"))
            }
            _ => self.check_locals(&locals),
        }
    }

    fn check_locals(&self, escapes: &[&Escape]) -> Outcome {
        let Some(highest) = escapes.iter().max_by_key(|escape| escape.offset) else { return Ok(()) };
        let gap = |address, offset: i64| {
            Gap::new(address, format!("an address escapes, and the frame at {offset} is not kept in memory"))
        };
        let private = &self.round.private;
        let written = |purpose| private.iter().filter(move |it| it.1 == purpose).map(|it| it.0.clone());
        let start = self.hints.exposed.iter().filter(|bytes| !bytes.is_empty()).map(|bytes| bytes.start).min();
        let start = start.ok_or_else(|| gap(highest.address, highest.offset))?;
        let limit = if (WORD..self.first_argument()).contains(&highest.offset) { self.first_argument() } else { 0 };
        let top = written(Purpose::Save).map(|save| save.start).filter(|&at| at > highest.offset).fold(limit, i64::min);
        // Without calls the locals may lie below the stack pointer.
        let in_red_zone = |escape: &&&Escape| !self.round.makes_calls && !escape.is_indexed;
        let bottom =
            escapes.iter().map(|it| it.stack_pointer).chain(escapes.iter().filter(in_red_zone).map(|it| it.offset));
        let outgoing = || written(Purpose::Arguments).map(|bytes| bytes.start..bytes.end.min(start));
        // The word after an odd number of arguments only aligns the stack.
        let padded = outgoing().map(|bytes| bytes.start..start.min(bytes.end + WORD));
        let covers = self.shared_frame().chain(written(Purpose::Save)).chain(padded).chain(std::iter::once(0..WORD));
        if let Some(offset) = first_uncovered(bottom.fold(start, i64::min)..top, covers.collect()) {
            return Err(gap(highest.address, offset));
        }
        if let Some(escape) =
            escapes.iter().find(|it| !it.is_indexed && outgoing().any(|bytes| bytes.contains(&it.offset)))
        {
            return Err(gap(escape.address, escape.offset));
        }
        let is_reached = |(bytes, purpose, _): &&(Range<i64>, Purpose, u64)| {
            *purpose == Purpose::Local
                && bytes.start < top
                && first_uncovered(bytes.clone(), outgoing().collect()).is_some()
        };
        private.iter().find(is_reached).map_or(Ok(()), |(bytes, _, address)| Err(gap(*address, bytes.start)))
    }
}
