//! The two classic tests of a signed 32-bit multiplier. Neither is enough to fold on; see the parent module.

/// The divisor `d > 1` for which `multiplier` is `ceil(2^shift / d)` with an error `multiplier * d - 2^shift` of at
/// most `2^shift >> 31`. `None` also for a shift outside 32 to 63, and for a multiplier that is not positive.
///
/// This does not show that the idiom divides: `(0x40000000, 32)` gives 4, and is wrong at -4.
///
/// ```
/// assert_eq!(minidec::passes::magic_divisor(0x66666667, 34), Some(10));
/// assert_eq!(minidec::passes::magic_divisor(0x66666668, 34), None);
/// ```
pub fn magic_divisor(multiplier: i64, shift: u32) -> Option<i64> {
    if multiplier <= 0 || !(32..=63).contains(&shift) {
        return None;
    }
    let (multiplier, power) = (multiplier as u128, 1u128 << shift);
    let fits = |&d: &u128| d > 1 && power.div_ceil(d) == multiplier && multiplier * d - power <= power >> 31;
    [power / multiplier, power / multiplier + 1].into_iter().find(fits)?.try_into().ok()
}

/// Whether `(x * multiplier >> shift) + sign bit of the product`, with the product wrapped to 64 bits and the sum to
/// 32, is C's `x / divisor` on every sample. The default samples are `i32::MIN`, `i32::MAX` and -40 to 40.
///
/// This does not show that the idiom divides: `(0x1999999a, 32, 10)` passes, and is wrong at 2147483639.
///
/// ```
/// assert!(minidec::passes::division_identity_holds(0x66666667, 34, 10, None));
/// assert!(!minidec::passes::division_identity_holds(0x66666667, 34, 11, None));
/// ```
pub fn division_identity_holds(multiplier: i64, shift: u32, divisor: i64, samples: Option<&[i32]>) -> bool {
    let holds_at = |x: i32| {
        let product = i64::from(x).wrapping_mul(multiplier);
        let quotient = ((product >> shift.min(63)) as i32).wrapping_add((product < 0).into());
        i64::from(x).checked_div(divisor) == Some(quotient.into())
    };
    match samples {
        Some(samples) => samples.iter().copied().all(holds_at),
        None => [i32::MIN, i32::MAX].into_iter().chain(-40..=40).all(holds_at),
    }
}
