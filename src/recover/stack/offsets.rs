//! Offsets in the frame: bytes from the stack pointer at entry, or from one of two later bases.

/// Once a function moves its stack pointer by an amount that is not fixed, offsets count from here. Those below are
/// pushed arguments, and those above lie in what was allocated.
pub(crate) const DYNAMIC: i32 = -(1 << 30);
/// Once a function aligns its stack pointer to more than the convention does, offsets count from here.
pub(crate) const REALIGNED: i32 = -(1 << 27);
/// No frame is this large.
pub(super) const OFFSET_LIMIT: i64 = 1 << 25;

pub(crate) fn is_dynamic(offset: i32) -> bool {
    offset < DYNAMIC / 2
}

pub(crate) fn is_realigned(offset: i32) -> bool {
    offset < REALIGNED / 2 && !is_dynamic(offset)
}

/// The offset so many bytes further, if that is within reach of the same base.
pub(super) fn displaced(offset: i32, by: i64) -> Option<i32> {
    let base = i64::from(match offset {
        _ if is_dynamic(offset) => DYNAMIC,
        _ if is_realigned(offset) => REALIGNED,
        _ => 0,
    });
    let moved = i64::from(offset).checked_add(by)?;
    (base - OFFSET_LIMIT..base + OFFSET_LIMIT).contains(&moved).then_some(moved as i32)
}

/// Whether an offset counts from the same base as another, and is not below it.
pub(super) fn is_above(offset: i32, other: i32) -> bool {
    (0..2 * OFFSET_LIMIT).contains(&(i64::from(offset) - i64::from(other)))
}
