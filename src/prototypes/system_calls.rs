//! The system calls of Linux on x86-64, as the kernel declares them.
//!
//! Each line of `system_calls.txt` has a number, a name, and a letter for each parameter: `i` for 32 bits or fewer, `l` for
//! a word and `p` for a pointer. A capital marks one that only some requests read.

use std::sync::LazyLock;

use crate::ir::Width;

/// One of the kernel's calls.
#[derive(Clone, Copy, Debug)]
pub struct SystemCall {
    pub(crate) number: u64,
    pub(crate) name: &'static str,
    letters: &'static str,
}

/// A parameter of a [`SystemCall`].
#[derive(Clone, Copy, Debug)]
pub struct SystemParam {
    /// How much of the register the kernel reads.
    pub width: Width,
    pub(crate) is_pointer: bool,
    pub(crate) is_optional: bool,
}

static TABLE: LazyLock<Vec<SystemCall>> = LazyLock::new(|| {
    let parse = |line: &'static str| {
        let mut words = line.split(' ');
        Some(SystemCall {
            number: words.next()?.parse().ok()?,
            name: words.next()?,
            letters: words.next().unwrap_or(""),
        })
    };
    include_str!("system_calls.txt").lines().map(|line| parse(line).expect("the table is well formed")).collect()
});

impl SystemCall {
    /// Stands for a call whose number is not known.
    pub const ANY: SystemCall = SystemCall { number: u64::MAX, name: "", letters: "LLLLLL" };

    /// The call with a number.
    pub fn numbered(number: u64) -> Option<SystemCall> {
        TABLE.binary_search_by_key(&number, |call| call.number).ok().map(|at| TABLE[at])
    }

    pub(crate) fn exists(name: &str) -> bool {
        TABLE.iter().any(|call| call.name == name)
    }

    /// Its parameters, in order.
    pub fn params(self) -> impl Iterator<Item = SystemParam> {
        self.letters.bytes().map(|letter| SystemParam {
            width: if letter.eq_ignore_ascii_case(&b'i') { Width::W32 } else { Width::W64 },
            is_pointer: letter.eq_ignore_ascii_case(&b'p'),
            is_optional: letter.is_ascii_uppercase(),
        })
    }

    /// Whether it comes back.
    pub fn returns(self) -> bool {
        !matches!(self.name, "exit" | "exit_group")
    }

    /// How many of its parameters it reads, given the arguments that are constant, by position.
    pub fn params_read(self, argument: impl Fn(usize) -> Option<u64>) -> usize {
        const FUTEX_COMMAND: u64 = 0x7f;
        match (self.name == "futex").then(|| argument(1)).flatten().map(|operation| operation & FUTEX_COMMAND) {
            // Unlocking and trying to lock.
            Some(7 | 8) => 2,
            // Waking.
            Some(1) => 3,
            // Waiting and locking, with a time limit.
            Some(0 | 6 | 13) => 4,
            _ => self.letters.len(),
        }
    }

    /// Whether the call with a number may do what no call in C does: come back on another stack, or twice on one, or with
    /// another thread pointer.
    pub fn is_beyond_c(number: u64, argument: impl Fn(usize) -> Option<u64>) -> bool {
        /// The kernel reads 32 bits, of which the second highest asks for the x32 form of a call.
        const NUMBER: u64 = 0x3fff_ffff;
        const X32_SIGRETURN: u64 = 513;
        const CLONE_VM_OR_SETTLS: u64 = 0x8_0100;
        const ARCH_SET_GS_OR_FS: [u64; 2] = [0x1001, 0x1002];
        match SystemCall::numbered(number & NUMBER).map(|call| call.name) {
            Some("rt_sigreturn" | "vfork" | "clone3") => true,
            Some("clone") => argument(0).is_none_or(|flags| flags & CLONE_VM_OR_SETTLS != 0) || argument(1) != Some(0),
            Some("arch_prctl") => argument(0).is_none_or(|code| ARCH_SET_GS_OR_FS.contains(&(code & 0xffff_ffff))),
            _ => number & NUMBER == X32_SIGRETURN,
        }
    }
}
