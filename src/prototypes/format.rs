//! The arguments that the format strings of `printf` and `scanf` ask for.

use crate::types::{FloatFormat, TypeId};

/// How a format string describes the arguments after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Print,
    Scan,
}

impl Format {
    /// The arguments that a format string asks for, or `None` if it has a conversion that is not understood.
    pub(crate) fn arguments(self, text: &str) -> Option<Vec<TypeId>> {
        let mut arguments = Vec::new();
        let mut rest = text.bytes();
        while rest.any(|byte| byte == b'%') {
            let (mut integer, mut float, mut is_skipped) = (TypeId::INT, TypeId::DOUBLE, false);
            let conversion = loop {
                match rest.next()? {
                    b'*' if self == Format::Print => arguments.push(TypeId::INT),
                    b'*' => is_skipped = true,
                    b'l' if integer == TypeId::INT => integer = TypeId::LONG,
                    b'l' | b'j' | b'z' | b't' | b'q' => integer = TypeId::LONG_LONG,
                    b'L' => (integer, float) = (TypeId::LONG_LONG, TypeId::float(FloatFormat::Extended)),
                    b'0'..=b'9' | b'.' | b'-' | b'+' | b' ' | b'#' | b'\'' | b'h' => {}
                    conversion => break conversion,
                }
            };
            let ty = match conversion {
                b'%' => continue,
                b'm' if self == Format::Print => continue,
                b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'c' => integer,
                b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => float,
                b's' | b'p' | b'n' => TypeId::POINTER,
                _ => return None,
            };
            if !is_skipped {
                arguments.push(if self == Format::Scan { TypeId::POINTER } else { ty });
            }
        }
        Some(arguments)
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
}
