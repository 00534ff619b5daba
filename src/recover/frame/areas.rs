//! Tells the addresses of locals from those of stack arguments.
//!
//! A compiler folds the constant of `a[i + k]` into the displacement, which may carry it across the return address. So
//! an indexed address is judged by whether anything shows a local array.

use crate::recover::stack::Escape;
use crate::x86::RETURN_ADDRESS_SIZE;

/// No index is biased by more bytes. Offsets from a realigned stack pointer lie much further.
const MAX_BIAS: i32 = 1 << 16;

/// Where the addresses that escape lead.
#[derive(Clone, Copy, Default)]
pub(super) struct Areas {
    /// The offset from which they are among the stack arguments, if any is.
    pub argument_floor: Option<i32>,
    /// Whether one with an index may lead to either area, so that only its value tells.
    pub has_both: bool,
    pub is_guessed: bool,
}

impl Areas {
    pub fn plain(points_at_arguments: bool) -> Areas {
        Areas { argument_floor: points_at_arguments.then_some(RETURN_ADDRESS_SIZE), ..Areas::default() }
    }

    /// The locals lie below `ceiling`. `local_stores` tells for each store to one whether its slot is read in plain sight.
    pub fn of(
        escapes: &[Escape],
        ceiling: i32,
        points_at_arguments: bool,
        local_stores: impl Iterator<Item = bool>,
    ) -> Areas {
        let plain = Areas::plain(points_at_arguments);
        let Some(lowest) = escapes.iter().map(|escape| escape.offset).min() else { return Areas::default() };
        let (has_stores, has_unread) = local_stores.fold((false, false), |(_, any), is_read| (true, any || !is_read));
        let (indexed, is_near) = (escapes.iter().filter(|escape| escape.is_indexed), lowest.min(ceiling) > -MAX_BIAS);
        let is_above = |escape: &Escape| escape.offset >= RETURN_ADDRESS_SIZE;
        let from = |floor| Areas { argument_floor: Some(floor), ..Areas::default() };
        // A pointer that is kept may still be moved into the other area.
        let both = Areas {
            has_both: is_near,
            is_guessed: indexed.clone().any(|escape| escape.is_kept),
            ..from(RETURN_ADDRESS_SIZE)
        };
        if lowest < ceiling {
            // Locals that nothing has written are not worth reading.
            if is_near && !has_stores && escapes.iter().all(|escape| escape.is_loaded || is_above(escape)) {
                from(lowest)
            } else if indexed.clone().any(is_above) {
                both
            } else {
                plain
            }
        } else if has_unread && escapes.iter().all(|escape| escape.is_indexed) {
            Areas { is_guessed: points_at_arguments, ..Areas::default() }
        } else if has_stores && indexed.clone().any(|escape| has_unread || !escape.is_loaded) && is_near {
            if has_unread && !points_at_arguments { plain } else { both }
        } else if !has_unread && escapes.iter().any(|escape| escape.is_indexed || is_above(escape)) {
            Areas { is_guessed: lowest < RETURN_ADDRESS_SIZE, ..from(lowest.min(RETURN_ADDRESS_SIZE)) }
        } else {
            plain
        }
    }
}
