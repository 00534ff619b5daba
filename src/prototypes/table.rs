//! The text of the C library's table, indexed by name. A line is parsed only when its name is asked for.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::platform::Platform;
use super::tokens::is_word_character;

/// Who defines the meaning of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standard {
    /// ISO C, which reserves the name on every platform.
    C,
    /// The compilers: arithmetic helpers, fortified functions and the C++ run time.
    Compiler,
    /// POSIX, and the extensions that Linux shares with the BSDs. A program may have its own function of the name.
    Posix,
    /// glibc and Linux alone. A program may have its own function of the name.
    Gnu,
    /// The C run time of Windows.
    Windows,
    /// The Windows API. Only a function that is imported from one of the system's DLLs is the API's.
    WindowsApi,
}

impl Standard {
    pub(super) fn is_for_windows(self) -> bool {
        matches!(self, Standard::Windows | Standard::WindowsApi)
    }
}

const FUNCTIONS: [(Standard, &str); 6] = [
    (Standard::C, include_str!("library/c.h")),
    (Standard::Compiler, include_str!("library/compiler.h")),
    (Standard::Posix, include_str!("library/posix.h")),
    (Standard::Gnu, include_str!("library/gnu.h")),
    (Standard::Windows, include_str!("library/windows.h")),
    (Standard::WindowsApi, include_str!("library/windows_api.h")),
];

/// The lines of a file that are declarations.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| line.ends_with(';') && !line.starts_with("//"))
}

fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(is_word_character).len()..]
}

pub(super) fn declared_name(line: &str) -> Option<&str> {
    Some(last_word(line.split_once('(')?.0))
}

/// Every line that declares a function, with the function's name.
pub(super) fn functions() -> impl Iterator<Item = (&'static str, (Standard, &'static str))> {
    let named = |standard, line: &'static str| Some((declared_name(line)?, (standard, line)));
    FUNCTIONS.into_iter().flat_map(move |(standard, text)| lines(text).filter_map(move |line| named(standard, line)))
}

/// The line that declares a function. Windows' own come first there, and count nowhere else.
pub(super) fn function(name: &str, platform: Platform) -> Option<(Standard, &'static str)> {
    type Index = FxHashMap<&'static str, (Standard, &'static str)>;
    static INDEX: LazyLock<(Index, Index)> =
        LazyLock::new(|| functions().partition(|(_, (standard, _))| standard.is_for_windows()));
    let (windows, others) = &*INDEX;
    windows.get(name).filter(|_| platform == Platform::Windows).or_else(|| others.get(name)).copied()
}

/// The lines that define types, on each platform. Its own come after the common ones, and replace them.
fn type_lines(platform: Platform) -> impl Iterator<Item = &'static str> {
    let own = match platform {
        Platform::Linux => include_str!("library/linux_types.h"),
        Platform::Unix => "",
        Platform::Windows => include_str!("library/windows_types.h"),
    };
    lines(include_str!("library/types.h")).chain(lines(own))
}

/// The `typedef` of a name.
pub(super) fn type_definition(name: &str, platform: Platform) -> Option<&'static str> {
    fn named(line: &str) -> Option<(&str, &str)> {
        let declarator = line.strip_prefix("typedef ")?.rsplit('}').next()?;
        let end = declarator.find(")(").or_else(|| declarator.find(['[', ';']))?;
        Some((last_word(&declarator[..end]), line))
    }
    static INDEX: LazyLock<[FxHashMap<&str, &str>; 3]> =
        LazyLock::new(|| Platform::ALL.map(|platform| type_lines(platform).filter_map(named).collect()));
    INDEX[platform as usize].get(name).copied()
}

/// The definition of the struct with a tag.
pub(super) fn struct_definition(tag: &str, platform: Platform) -> Option<&'static str> {
    fn named(line: &str) -> Option<(&str, &str)> {
        Some((line.strip_prefix("struct ")?.split_once(' ')?.0, line))
    }
    static INDEX: LazyLock<[FxHashMap<&str, &str>; 3]> =
        LazyLock::new(|| Platform::ALL.map(|platform| type_lines(platform).filter_map(named).collect()));
    INDEX[platform as usize].get(tag).copied()
}
