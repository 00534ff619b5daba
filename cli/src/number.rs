//! Numbers as people and disassemblers write them.

/// Reads `-7`, `1_000`, `0x66666667` or `66666667h`.
pub fn integer(text: &str) -> Result<i128, String> {
    let plain = text.trim().replace('_', "").to_ascii_lowercase();
    let (sign, magnitude) = plain.strip_prefix('-').map_or((1, plain.trim_start_matches('+')), |rest| (-1, rest));
    let (digits, radix) = match magnitude.strip_prefix("0x").or_else(|| magnitude.strip_suffix('h')) {
        Some(digits) => (digits, 16),
        None => (magnitude, 10),
    };
    let value = u128::from_str_radix(digits, radix).map_err(|_| "not a whole number in decimal or hex".to_owned())?;
    Ok((value as i128).wrapping_mul(sign))
}

/// Reads a number that is not negative and fits in 64 bits.
pub fn unsigned(text: &str) -> Result<u64, String> {
    integer(text)?.try_into().map_err(|_| "not between 0 and 2^64 - 1".to_owned())
}

/// Reads how many of something there are to be.
pub fn count(text: &str) -> Result<usize, String> {
    let count = u32::try_from(integer(text)?).ok().filter(|&count| count > 0);
    count.map(|count| count as usize).ok_or_else(|| "not between 1 and 2^32 - 1".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_spelling() {
        assert_eq!(["-7", "1_000", "0x1F", "1Fh", "-0x10"].map(integer), [-7, 1000, 31, 31, -16].map(Ok));
        assert!(integer("12x").is_err() && integer("").is_err() && unsigned("-1").is_err());
    }
}
