//! The arguments that the format strings of `printf` and `scanf` ask for.

use super::buffers::{Buffer, Size};
use crate::types::{FloatFormat, TypeId};

/// How many floats System V passes in registers.
const FLOAT_REGISTERS: usize = 8;

/// How a format string describes the arguments after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Print,
    Scan,
}

/// What a format says of one argument.
struct Conversion {
    letter: u8,
    /// The type of the value, which `scanf` takes a pointer to.
    ty: TypeId,
    /// The bytes of an integer or a float that `scanf` stores, at most.
    size: u32,
    width: Option<u32>,
}

impl Format {
    /// `None` if the text has a conversion that is not understood.
    fn conversions(self, text: &str) -> Option<Vec<Conversion>> {
        let (mut found, mut rest) = (Vec::new(), text.bytes().peekable());
        while rest.any(|byte| byte == b'%') {
            let (mut integer, mut float, mut is_skipped) = (TypeId::INT, TypeId::DOUBLE, false);
            let (mut size, mut width) = (4, None::<u32>);
            let letter = loop {
                match rest.next()? {
                    b'*' if self == Format::Print => {
                        found.push(Conversion { letter: b'd', ty: TypeId::INT, size, width })
                    }
                    b'*' => is_skipped = true,
                    b'l' if integer == TypeId::INT => (integer, size) = (TypeId::LONG, 8),
                    b'l' | b'j' | b'z' | b't' | b'q' => (integer, size) = (TypeId::LONG_LONG, 16),
                    b'L' => (integer, float, size) = (TypeId::LONG_LONG, TypeId::float(FloatFormat::Extended), 16),
                    b'h' => size = size.div_ceil(2),
                    digit @ b'0'..=b'9' => {
                        width = Some(width.unwrap_or(0).saturating_mul(10).saturating_add((digit - b'0').into()))
                    }
                    b'.' | b'-' | b'+' | b' ' | b'#' | b'\'' => {}
                    letter => break letter,
                }
            };
            let (ty, size) = match letter {
                b'%' => continue,
                b'm' if self == Format::Print => continue,
                b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' => (integer, size.min(8)),
                // Before C99, glibc's `%as` stores a pointer.
                b'a' => (float, size.max(8)),
                b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => (float, size.max(4)),
                b's' | b'p' | b'n' => (TypeId::POINTER, size),
                b'[' if self == Format::Scan => {
                    // The first member of a set may be its closing bracket.
                    rest.next_if_eq(&b'^');
                    rest.by_ref().skip(1).find(|&byte| byte == b']').map(|_| (TypeId::POINTER, size))?
                }
                _ => return None,
            };
            found.extend((!is_skipped).then_some(Conversion { letter, ty, size, width: width.filter(|&it| it > 0) }));
        }
        Some(found)
    }

    /// The arguments that a format string asks for, or `None` if it has a conversion that is not understood.
    pub(crate) fn arguments(self, text: &str) -> Option<Vec<TypeId>> {
        let ty = |conversion: Conversion| if self == Format::Scan { TypeId::POINTER } else { conversion.ty };
        Some(self.conversions(text)?.into_iter().map(ty).collect())
    }

    /// What is done with each argument that is no float. `None` too if a float may travel among those.
    pub(crate) fn buffers(self, text: &str) -> Option<Vec<Buffer>> {
        let is_float = |it: &Conversion| self == Format::Print && b"aefg".contains(&it.letter.to_ascii_lowercase());
        let (floats, others): (Vec<_>, Vec<_>) = self.conversions(text)?.into_iter().partition(is_float);
        let buffer = |Conversion { letter, size, width, .. }| match (self, letter) {
            (_, b's' | b'[' | b'c') if size != 4 => Buffer::Other,
            (Format::Print, b's') => Buffer::String,
            (Format::Print, _) | (_, b'p' | b'n') => Buffer::Other,
            (Format::Scan, b'c') => Buffer::Writes(Size::Bytes(width.unwrap_or(1))),
            (Format::Scan, b's' | b'[') => {
                Buffer::WritesString(width.map_or(Size::Unlimited, |width| Size::Bytes(width.saturating_add(1))))
            }
            (Format::Scan, _) => Buffer::Writes(Size::Bytes(size)),
        };
        let are_apart = floats.len() <= FLOAT_REGISTERS && floats.iter().all(|it| it.size <= 8);
        are_apart.then(|| others.into_iter().map(buffer).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_name_their_arguments() {
        let printed = Format::Print.arguments("100%% %-*s %5.2f %zu %hhx");
        assert_eq!(printed, Some(vec![TypeId::INT, TypeId::POINTER, TypeId::DOUBLE, TypeId::LONG_LONG, TypeId::INT]));
        assert_eq!(Format::Scan.arguments("%d %*s %lf"), Some(vec![TypeId::POINTER; 2]));
        assert_eq!(Format::Print.arguments("%2$d"), None);
        assert_eq!(Format::Print.arguments("%Lf"), Some(vec![TypeId::float(FloatFormat::Extended)]));
    }

    #[test]
    fn formats_bound_what_is_written() {
        let [writes, text] = [Buffer::Writes, Buffer::WritesString].map(|kind| move |size| kind(Size::Bytes(size)));
        let scanned = Format::Scan.buffers("%hhd %hu %*d %lld %f %lf %3c %15s %7[^]%d] %ls");
        let sizes = [1, 2, 8, 4, 8, 3].map(writes).into_iter().chain([16, 8].map(text));
        assert_eq!(scanned, Some(sizes.chain([Buffer::Other]).collect()));
        assert_eq!(Format::Print.buffers("%g %.*s %p"), Some(vec![Buffer::Other, Buffer::String, Buffer::Other]));
        assert_eq!(Format::Print.buffers("%Lf %s"), None);
    }
}
