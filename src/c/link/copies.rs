//! Which strings of a rebuilt file a literal can replace. A literal is a copy: it has another address and other
//! neighbours, and shares that address with every equal one. The strings for which that may show keep their place.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::Unit;
use crate::binary::SectionKind;

/// gcc aligns a literal of this length to a word, and no shorter one.
const MIN_ALIGNED_LENGTH: usize = 30;
/// Fewer letters may as well be a number.
const MIN_TEXT: usize = 4;
/// glibc's `_IO_stdin_used`, with which the constants of an executable start.
const STDIN_USED: [u8; 4] = [1, 0, 2, 0];
const WORD: u64 = 8;
/// What is aligned to this may be a struct or an array that only starts with text.
const RECORD_ALIGNMENT: u64 = 4;

/// The strings that keep their place, whatever the functions do with them.
pub fn placed_strings(unit: &Unit) -> FxHashSet<u64> {
    let (all, mut texts, mut placed) = (unit.references(), FxHashSet::default(), FxHashSet::default());
    let literals: Vec<_> = all.iter().map(|&address| unit.literal_at(address)).collect();
    for (at, &address) in all.iter().enumerate() {
        placed.extend(distant_strings(unit, address));
        let Some(text) = literals[at] else { continue };
        let inside = &all[at..at + all[at..].partition_point(|&other| other <= address + text.len() as u64)];
        let is_repeated = !texts.insert(text);
        // One use is the string's own.
        let may_be_end = unit.is_shared(address) && follows_array(unit, all[..at].last().copied(), address);
        if is_repeated || may_be_end || is_number(text) || literals[at..at + inside.len()].contains(&None) {
            placed.extend(inside);
        }
    }
    placed
}

/// The strings that an address leads to, if it is that of a table of distances from itself. Those stay in the data.
fn distant_strings<'a>(unit: &'a Unit, table: u64) -> impl Iterator<Item = u64> + 'a {
    let (binary, end) = (unit.binary(), unit.next_reference(table).unwrap_or(u64::MAX));
    let is_constant = |address| binary.section_at(address).is_some_and(|it| it.kind == SectionKind::Constant);
    let count = if table.is_multiple_of(4) && is_constant(table) { (end - table) / 4 } else { 0 };
    let entries = binary.bytes_at(table).as_chunks().0.iter().take(count as usize);
    let targets = entries.map(move |&entry| table.wrapping_add_signed(i32::from_le_bytes(entry).into()));
    let targets = targets.take_while(move |&target| is_constant(target));
    targets.filter(move |&target| target != table && unit.literal_at(target).is_some())
}

/// Whether a constant other than text lies before an address in its section, and after the `previous` reference.
fn follows_array(unit: &Unit, previous: Option<u64>, end: u64) -> bool {
    let binary = unit.binary();
    let Some(section) = binary.section_at(end) else { return false };
    let mut at = match previous.filter(|&it| it >= section.address) {
        Some(start) if binary.string_at(start).is_none_or(|text| text.len() < MIN_TEXT) => {
            return unit.literal_at(start).is_none();
        }
        Some(start) => start,
        None if section.bytes.starts_with(&STDIN_USED) => section.address + STDIN_USED.len() as u64,
        None => section.address,
    };
    // Code may know an array only by its end, so nothing need refer to its start.
    while at < end {
        let Some(text) = binary.string_at(at) else { return true };
        at += text.len() as u64 + 1;
    }
    false
}

/// Whether a literal is a small integer: a control character, and the zeros that make it wider.
fn is_number(text: &[u8]) -> bool {
    matches!(text, [first, 0, ..] if first.is_ascii_control())
}

/// The bytes of the literal for an address, with the zeros after it unless they are there to align a literal.
pub fn padded_text(unit: &Unit, address: u64) -> Option<Arc<[u8]>> {
    let (binary, text) = (unit.binary(), unit.literal_at(address)?);
    let terminator = address + text.len() as u64;
    let end = unit.next_reference(terminator).unwrap_or(u64::MAX).min(binary.section_at(address)?.range().end);
    let is_aligned_literal =
        |at: u64| at.is_multiple_of(WORD) && binary.string_at(at).is_some_and(|it| it.len() >= MIN_ALIGNED_LENGTH);
    let is_padding = !address.is_multiple_of(RECORD_ALIGNMENT)
        || end - terminator <= WORD && (is_aligned_literal(address) || is_aligned_literal(end));
    let whole = binary.bytes_at(address).get(..(end - address) as usize).and_then(|it| it.strip_suffix(&[0]));
    Some(whole.filter(|_| !is_padding).unwrap_or(text).into())
}
