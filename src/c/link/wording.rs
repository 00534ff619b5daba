//! The wording that guesses share.

/// So many of the addresses or names that a guess is about are listed.
const MAX_LISTED: usize = 8;

/// The first few items, and how many more there are.
pub fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let rest = items.len().saturating_sub(MAX_LISTED);
    let first = items.take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    if rest == 0 { first } else { format!("{first} and {rest} more") }
}
