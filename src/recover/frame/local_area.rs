//! The extent of the local area: the part of a frame that an escaped address may reach.

use std::ops::Range;

use super::slots::Slots;
use crate::recover::stack::{Escape, is_dynamic};
use crate::x86::{Idiom, RETURN_ADDRESS_SIZE};

impl Slots<'_> {
    /// The area that some addresses of locals may reach, and the holes in it.
    pub fn local_area<'e>(&self, locals: impl Iterator<Item = &'e Escape> + Clone) -> (Range<i32>, Vec<Range<i32>>) {
        let (&Slots { code, accesses, ceiling, .. }, first_argument) = (self, self.first_argument());
        let Some(highest) = locals.clone().map(|escape| escape.offset).max() else { return (0..0, Vec::new()) };
        let canary = accesses.iter().find(|access| code.insts[access.at].idiom == Idiom::CanaryStore);
        let canary = canary.map(|access| access.offset);
        let moved_saves = accesses.iter().filter(|it| (highest + 1..ceiling).contains(&it.offset) && self.is_save(it));
        let above = moved_saves.map(|access| access.offset).chain(canary.filter(|&at| at > highest));
        let is_in_home_space = (RETURN_ADDRESS_SIZE..first_argument).contains(&highest);
        let end = if is_in_home_space { first_argument } else { above.fold(ceiling, i32::min) };
        // A push may make room for locals too, of which only the end may be named.
        let room = if self.has_padding() { ceiling - 8 } else { end };
        let mut memory = self.lowest_local(locals).min(end).min(room)..end;
        // A variadic function saves its arguments above the canary.
        let holes = [canary.map(|at| at..at + 8), Some(ceiling..RETURN_ADDRESS_SIZE)].into_iter().flatten();
        let holes = holes.filter(|hole| memory.contains(&hole.start)).collect();
        for access in accesses.iter().rev().filter(|access| !is_dynamic(access.offset)) {
            if access.offset < memory.end && access.offset + access.size > memory.start {
                memory = memory.start.min(access.offset)..memory.end.max(access.offset + access.size);
            }
        }
        (memory, holes)
    }

    /// The lowest offset that an escaped address may reach.
    fn lowest_local<'e>(&self, escapes: impl Iterator<Item = &'e Escape>) -> i32 {
        let (&Slots { convention, code, stack, accesses, .. }, is_leaf) = (self, self.is_leaf());
        let offsets = (0..code.insts.len()).map(|at| stack.sp(at)).chain(stack.exits.iter().copied());
        let deepest = offsets.clone().filter(|&sp| !is_dynamic(sp)).min().unwrap_or(0);
        let home_space = if is_leaf { 0 } else { convention.home_space as i32 };
        // A pointer may be biased to lie outside its object, so the stack pointer is the better guide.
        let (mut lowest, mut lowest_pointer) = (0, 0);
        for escape in escapes {
            lowest = lowest.min(escape.floor.unwrap_or(deepest) + home_space);
            lowest_pointer = escape.offset.min(lowest_pointer);
        }
        let lowest_used = accesses.iter().map(|access| access.offset).find(|&offset| !is_dynamic(offset)).unwrap_or(0);
        // An array in the red zone may be reached only from its end, which lies above that.
        let may_use_red_zone = convention.red_zone > 0 && !offsets.clone().any(is_dynamic);
        if is_leaf && (may_use_red_zone || lowest_used.min(lowest_pointer) < deepest) {
            deepest - convention.red_zone
        } else {
            lowest.min(lowest_pointer.max(deepest))
        }
    }
}
