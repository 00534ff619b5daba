//! Shows that no pointer reaches the private part of the frame, as far as the second assumption leaves that to be shown.
//!
//! An address escapes when it is stored in shared memory, passed, returned, indexed, or merged with another at a join.
//! The function then has to keep the whole local area in memory: from the stack pointer up to the first saved register or
//! canary above every such address. Only what is pushed or passed below that memory may stay private,
//! and variables that are known to be out of reach.

use std::ops::Range;

use super::boundary::stack_end;
use super::checker::{Assumption, Checker, Escape, Purpose};
use super::gap::{Gap, Outcome};
use super::state::{State, WORD};
use super::terms::{Leaf, Node, Term};

/// A set of bytes, as ranges in order that do not touch.
struct Cover(Vec<Range<i64>>);

impl Cover {
    fn new(ranges: impl Iterator<Item = Range<i64>>) -> Cover {
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            run.end = if touches { run.end.max(next.end) } else { run.end };
            touches
        });
        Cover(ranges)
    }

    /// The first range that ends above an offset.
    fn after(&self, offset: i64) -> Option<&Range<i64>> {
        self.0.get(self.0.partition_point(|range| range.end <= offset))
    }

    fn meets(&self, bytes: &Range<i64>) -> bool {
        self.after(bytes.start).is_some_and(|range| range.start < bytes.end)
    }

    /// The first of these bytes that it lacks.
    fn first_gap(&self, bytes: &Range<i64>) -> Option<i64> {
        let around = self.after(bytes.start).filter(|range| range.start <= bytes.start);
        Some(around.map_or(bytes.start, |range| range.end)).filter(|&offset| offset < bytes.end)
    }
}

impl Checker<'_> {
    /// Notes each address in the frame that a value is computed from.
    pub fn escape(&mut self, state: &State, value: Term) -> Outcome {
        if !self.terms.has_frame(value) {
            return Ok(());
        }
        let (terms, stack_pointer, address) = (&self.terms, self.stack_pointer(state)?, self.address);
        let is_base = |part: Term| terms.as_leaf(part) == Some(Leaf::Frame);
        let mut found = Vec::from_iter(is_base(value).then_some((0, false)));
        for part in terms.parts(value, usize::MAX, |part| terms.has_frame(part)) {
            found.extend((terms.has_frame(part) && terms[part].operands().any(is_base)).then(|| match terms[part] {
                // A distance from the frame leads back to it, but to no known place.
                Node::Sum(..) => terms.displacement(part, Leaf::Frame).unwrap_or((stack_pointer, true)),
                _ => (0, false),
            }));
        }
        let escape = |(offset, is_indexed)| Escape { offset, is_indexed, stack_pointer, address };
        self.round.escapes.extend(found.into_iter().map(escape));
        Ok(())
    }

    pub fn check_frame(&mut self) -> Outcome {
        if self.round.uses_shared_memory {
            self.assume(Assumption::Convention);
            self.round.assumptions.extend((!self.round.private.is_empty()).then_some(Assumption::PrivateFrame));
        }
        if let Some(address) = self.round.second_return.filter(|_| self.round.has_plain_slot) {
            return Err(Gap::new(address, "a call returns twice, and the frame is not volatile"));
        }
        let (is_variadic, first_argument) = (self.function.variadic, self.first_argument());
        let own_end = first_argument.max(WORD + stack_end(&self.signature.params));
        let is_written =
            |(bytes, purpose, _): &&(Range<i64>, Purpose, u64)| *purpose != Purpose::Read && bytes.end > own_end;
        if let Some(&(.., address)) = self.round.private.iter().find(is_written).filter(|_| !is_variadic) {
            return Err(Gap::new(address, "the code uses more of its caller's stack than its parameters take"));
        }
        let is_local = |escape: &&Escape| match is_variadic {
            true => escape.offset < WORD,
            // The constant part of an index may carry the address of a local that far.
            false => escape.offset < first_argument || (escape.is_indexed && own_end == first_argument),
        };
        match self.round.escapes.iter().find(|escape| !is_local(escape) && !is_variadic) {
            Some(escape) => Err(Gap::new(escape.address, "the address of a stack argument escapes")),
            None => self.check_locals(&Vec::from_iter(self.round.escapes.iter().filter(is_local))),
        }
    }

    /// The extents of variables are taken on trust, and only looked up if the proof needs them.
    fn check_locals(&self, escapes: &[&Escape]) -> Outcome {
        self.check_area(escapes, &[]).or_else(|_| self.check_area(escapes, &self.routine.out_of_reach()))
    }

    fn check_area(&self, escapes: &[&Escape], out_of_reach: &[Range<i64>]) -> Outcome {
        let Some(highest) = escapes.iter().max_by_key(|escape| escape.offset) else { return Ok(()) };
        let gap = |address, offset: i64| {
            Gap::new(address, format!("an address escapes, and the frame at {offset} is not kept in memory"))
        };
        let used = |purpose| self.round.private.iter().filter(move |it| it.1 == purpose).map(|it| it.0.clone());
        let start = self.hints.exposed.iter().filter(|bytes| !bytes.is_empty()).map(|bytes| bytes.start).min();
        let start = start.ok_or_else(|| gap(highest.address, highest.offset))?;
        let (locals, saves) = (Cover::new(used(Purpose::Local)), used(Purpose::Save));
        let saves: Vec<_> = saves.filter(|save| !locals.meets(save)).collect();
        let limit = if (WORD..self.first_argument()).contains(&highest.offset) { self.first_argument() } else { 0 };
        let top = saves.iter().map(|save| save.start).filter(|&at| at > highest.offset).fold(limit, i64::min);
        let red_zone = if self.round.makes_calls { 0 } else { self.convention.red_zone().into() };
        let reach = |it: &&Escape| it.offset.clamp(it.stack_pointer - red_zone, it.stack_pointer);
        let bottom = escapes.iter().map(reach).fold(start, i64::min);
        let below = |padding| used(Purpose::Arguments).map(move |bytes| bytes.start..start.min(bytes.end + padding));
        // The word after an odd number of arguments only aligns the stack.
        let unreached = || out_of_reach.iter().cloned();
        let safe =
            self.shared_frame().chain(saves).chain(below(WORD)).chain(unreached()).chain(std::iter::once(0..WORD));
        let (safe, outgoing) = (Cover::new(safe), Cover::new(below(0).chain(unreached())));
        let missed = safe.first_gap(&(bottom..top)).map(|offset| (highest.address, offset));
        let passed =
            escapes.iter().find(|it| !it.is_indexed && outgoing.meets(&(it.offset..it.offset.saturating_add(1))));
        let accessed = self.round.private.iter().filter(|it| it.0.start < top).find_map(|(bytes, purpose, address)| {
            let cover = match purpose {
                Purpose::Local => &outgoing,
                Purpose::Read => &safe,
                Purpose::Save | Purpose::Arguments => return None,
            };
            Some((*address, cover.first_gap(bytes)?))
        });
        let fault = accessed.or(missed).or(passed.map(|escape| (escape.address, escape.offset)));
        fault.map_or(Ok(()), |(address, offset)| Err(gap(address, offset)))
    }
}
