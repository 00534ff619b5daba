//! Tells the addresses of locals from those of stack arguments.
//!
//! A compiler folds the constant of `a[i + k]` into the displacement, which may carry it across the return address. So
//! an indexed address is judged by whether anything shows a local array.

use super::stack::Escape;
use crate::x86::RETURN_ADDRESS_SIZE;

/// No index is biased by more bytes. Offsets from a realigned stack pointer lie much further.
const MAX_BIAS: i32 = 1 << 16;

/// The offset from which addresses are among the stack arguments, if any is, and whether that is a guess.
///
/// The locals lie below `ceiling`. `local_stores` tells for each store to one whether its slot is read in plain sight.
pub(super) fn argument_floor(
    escapes: &[Escape],
    ceiling: i32,
    points_at_arguments: bool,
    mut local_stores: impl Iterator<Item = bool>,
) -> (Option<i32>, bool) {
    let plain = points_at_arguments.then_some(RETURN_ADDRESS_SIZE);
    let Some(lowest) = escapes.iter().map(|escape| escape.offset).min() else { return (None, false) };
    let is_above = |escape: &Escape| escape.offset >= RETURN_ADDRESS_SIZE;
    if lowest < ceiling {
        // Locals that nothing has written are not worth reading.
        match escapes.iter().all(|escape| escape.is_loaded || is_above(escape))
            && lowest > -MAX_BIAS
            && local_stores.next().is_none()
        {
            true => (Some(lowest), false),
            false => (plain, escapes.iter().any(|escape| escape.is_indexed && is_above(escape))),
        }
    } else if local_stores.any(|is_read| !is_read) {
        if escapes.iter().all(|escape| escape.is_indexed) { (None, points_at_arguments) } else { (plain, false) }
    } else if escapes.iter().any(|escape| escape.is_indexed || is_above(escape)) {
        (Some(lowest.min(RETURN_ADDRESS_SIZE)), lowest < RETURN_ADDRESS_SIZE)
    } else {
        (plain, false)
    }
}
