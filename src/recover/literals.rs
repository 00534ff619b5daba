//! Decides when a string literal can stand for an address: only if no reader can go past its end.
//!
//! A constant is taken to reach up to the next address that anything in the file refers to.

use super::image::{Image, References};
use crate::binary::{Relocation, SectionKind};

/// A constant that goes on for more bytes past its first zero is not printed as a literal.
const MAX_CONTINUATION: usize = 256;
/// The longest literal that every C compiler takes. The limit keeps many pointers into one text from costing its square.
const MAX_LITERAL: usize = 4095;
/// A shorter text with zeros after it may as well be a number or one wide character, so it keeps the zeros.
const MIN_PADDED_TEXT: usize = 4;
/// So many letters before a short text show it to be the end of a string.
const MIN_HOST: u64 = 4;
/// Compilers align their constants to at most so many bytes.
const MAX_ALIGNMENT: usize = 32;

fn is_text(byte: &u8) -> bool {
    matches!(byte, 0 | b'\t' | b'\n' | b'\r' | b' '..=b'~')
}

impl Image<'_> {
    /// The addresses of data that the file refers to, among others, in order.
    pub fn referenced(&self) -> &[u64] {
        &self.referenced.get_or_init(|| references(self)).all
    }

    /// Whether the file refers to an address more than once.
    pub fn is_shared(&self, address: u64) -> bool {
        self.referenced.get_or_init(|| references(self)).repeated.binary_search(&address).is_ok()
    }

    /// The bytes of the literal that can stand for an address, without the zero byte that C adds.
    pub fn literal_at(&self, address: u64) -> Option<&[u8]> {
        let binary = &self.binary;
        let rest = binary.bytes_at(address);
        if !binary.is_object() && !rest[..rest.len().min(MAX_LITERAL + 1)].contains(&0) {
            return None;
        }
        let (text, section) = (binary.string_at(address)?, binary.section_at(address)?);
        if binary.symbol_containing(address).is_some_and(|symbol| !symbol.is_literal()) {
            return None;
        }
        // Without PIE, a pointer may look like three letters.
        let word = binary.constant_at(address, 8).filter(|_| binary.has_fixed_addresses() && address.is_multiple_of(8));
        if word.is_some_and(|word| binary.section_at(word as u64).is_some()) {
            return None;
        }
        let starts_text = address == section.address || binary.constant_at(address - 1, 1) == Some(0);
        // A linker merges a short string into the end of any longer one.
        let is_letter = |back| {
            binary.constant_at(address.wrapping_sub(back), 1).is_some_and(|byte| is_text(&(byte as u8)) && byte != 0)
        };
        let is_string = starts_text || !binary.is_object() && !text.is_empty() && (1..=MIN_HOST).all(is_letter);
        if section.name.contains(".str1.") || section.name == "__cstring" {
            return (is_string || !binary.is_object() && text.len() > 2).then_some(text.as_bytes());
        }
        // The first character of a wide string looks like a whole narrow one.
        let wide = [2, 4].into_iter().filter(|_| text.len() == 1).find_map(|unit| {
            let wide = binary.wide_string_at(address, unit)?;
            let is_latin = wide.chunks(unit).all(|letter| letter[1..].iter().all(|&byte| byte == 0));
            (is_latin && wide.len() > unit).then_some(wide.len() + unit - 1)
        });
        let length = wide.unwrap_or(text.len());
        // In a linked file, a few letters in the middle of something are more likely to be a number.
        if !binary.is_object() && (length == 0 || length <= 2 && !is_string) {
            return None;
        }
        // A linker merges a string with the end of a longer one, so a reference to the inside ends nothing.
        let inside = if binary.is_object() { address } else { address + length as u64 };
        let referenced = self.referenced();
        let next = referenced.get(referenced.partition_point(|&other| other <= inside));
        let end = next.map_or(u64::MAX, |&next| next).min(section.range().end);
        let bytes = binary.bytes_at(address).get(..(end - address) as usize).filter(|bytes| bytes.len() > length)?;
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1).max(length);
        let padding = (bytes.len() - used).checked_sub(1)?;
        let alignment = if binary.is_object() { 8 } else { MAX_ALIGNMENT.min(1 << end.trailing_zeros().min(8)) };
        let is_padding =
            padding == 0 || padding < alignment && (used >= MIN_PADDED_TEXT || !binary.is_object() && padding < 8);
        let kept = if used < MIN_PADDED_TEXT { used + padding } else { used };
        let continues_as_text = used - length <= MAX_CONTINUATION && bytes[length..used].iter().all(is_text);
        let is_whole = is_padding && continues_as_text && self.wide_size(address, text.len()) <= kept + 1;
        (is_whole && !binary.may_hold_pointer(address..end)).then_some(&bytes[..kept])
    }

    /// The size, with its terminator, of the wide string whose first character a text of some length may be, or else 0.
    /// A linker merges wide strings too, so a reference to the inside does not end it.
    fn wide_size(&self, address: u64, length: usize) -> usize {
        let size = |unit: usize| {
            (length < unit && address.is_multiple_of(unit as u64)).then_some(())?;
            let wide = self.binary.wide_string_at(address, unit)?;
            // Nearly any run of narrow strings reads as UTF-16 too.
            let other = wide.chunks(2).position(|letter| letter[1] != 0).filter(|_| unit == 2);
            let is_narrow = other.is_some_and(|at| self.binary.string_at(address + 2 * at as u64).is_some());
            (!is_narrow).then_some(wide.len() + unit)
        };
        size(2).max(size(4)).unwrap_or(0)
    }
}

fn references(image: &Image) -> References {
    let binary = &image.binary;
    let targets = binary.relocations_in(0..u64::MAX).iter().map(Relocation::target_in_code);
    let mut addresses: Vec<_> = targets.chain(binary.symbols().iter().map(|symbol| symbol.address)).collect();
    let is_data = |&address: &u64| binary.section_at(address).is_some_and(|it| it.kind != SectionKind::Code);
    if !binary.is_object() {
        addresses.extend(image.mentions().taken.iter().copied().filter(is_data));
    }
    for section in binary.sections().iter().filter(|_| !binary.is_object() && binary.has_fixed_addresses()) {
        if section.kind != SectionKind::Code {
            // No relocation marks the pointers in such a file.
            addresses.extend(section.words().map(|(_, word)| word).filter(is_data));
        }
    }
    addresses.sort_unstable();
    let repeated = addresses.chunk_by(|a, b| a == b).filter_map(|run| run.get(1).copied()).collect();
    addresses.dedup();
    addresses.shrink_to_fit();
    References { all: addresses, repeated }
}
