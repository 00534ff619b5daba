//! What a header says that a file has to bear out: its labels, its variables, and the locals of its functions.

use std::sync::Arc;

use crate::types::TypeRef;

/// All that a header's declarations of one name say about where it lies.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub name: Arc<str>,
    /// The address or the old name that it is given to.
    pub label: Option<String>,
    /// The byte of the header at which its name stands.
    pub offset: usize,
    /// Whether only a system header makes it, so that it need not hold.
    pub is_system: bool,
    pub subject: Subject,
}

#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Function(Vec<Local>),
    /// Its type, or else why that has no size.
    Variable(Result<TypeRef, String>),
}

/// A labelled declaration in the body of a function.
#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub name: Arc<str>,
    pub ty: TypeRef,
    pub handle: Handle,
    /// The byte of the header at which its name stands.
    pub offset: usize,
}

/// Which variable of the output a [`Local`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Handle {
    /// It starts at this offset from the stack pointer at entry.
    Frame(i64),
    /// The instruction at this address assigns it first. A number tells apart those of one instruction.
    Register(u64, Option<u32>),
}

impl Handle {
    /// Reads `local_38`, `above_8`, `0x1140` or `0x1140.2`.
    pub(super) fn parse(label: &str) -> Option<Handle> {
        // Rust's own parser would take a sign too.
        let number = |digits: &str, radix| u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
        let distance = |stem| Some(i64::from(i32::try_from(number(label.strip_prefix(stem)?, 16)?).ok()?));
        if let Some(offset) = distance("local_").map(|below| -below).or_else(|| distance("above_")) {
            return Some(Handle::Frame(offset));
        }
        let (address, position) = match label.split_once('.') {
            Some((address, position)) => (address, Some(number(position, 10)?.try_into().ok()?)),
            None => (label, None),
        };
        Some(Handle::Register(number(address.strip_prefix("0x")?, 16)?, position))
    }
}
