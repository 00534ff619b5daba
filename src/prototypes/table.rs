//! The text of the C library's table, indexed by name. A line is parsed only when its name is asked for.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::tokens::is_word_character;
use crate::types::DataModel;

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
}

const FUNCTIONS: [(Standard, &str); 5] = [
    (Standard::C, include_str!("library/c.h")),
    (Standard::Compiler, include_str!("library/compiler.h")),
    (Standard::Posix, include_str!("library/posix.h")),
    (Standard::Gnu, include_str!("library/gnu.h")),
    (Standard::Windows, include_str!("library/windows.h")),
];

/// The lines of a file that are declarations.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| line.ends_with(';') && !line.starts_with("//"))
}

fn last_word(text: &str) -> &str {
    &text[text.trim_end_matches(is_word_character).len()..]
}

/// Every line that declares a function, with the function's name.
pub(super) fn functions() -> impl Iterator<Item = (&'static str, (Standard, &'static str))> {
    let named = |standard, line: &'static str| Some((last_word(line.split_once('(')?.0), (standard, line)));
    FUNCTIONS.into_iter().flat_map(move |(standard, text)| lines(text).filter_map(move |line| named(standard, line)))
}

/// The line that declares a function. Windows' own come first there, and count nowhere else.
pub(super) fn function(name: &str, model: DataModel) -> Option<(Standard, &'static str)> {
    type Index = FxHashMap<&'static str, (Standard, &'static str)>;
    static INDEX: LazyLock<(Index, Index)> =
        LazyLock::new(|| functions().partition(|(_, (standard, _))| *standard == Standard::Windows));
    let (windows, others) = &*INDEX;
    windows.get(name).filter(|_| model == DataModel::Llp64).or_else(|| others.get(name)).copied()
}

/// The `typedef` of a name.
pub(super) fn type_definition(name: &str, model: DataModel) -> Option<&'static str> {
    static INDEX: LazyLock<[FxHashMap<&str, &str>; 2]> = LazyLock::new(|| {
        let named =
            |line: &'static str| (last_word(line.split_once(")(").map_or(&line[..line.len() - 1], |it| it.0)), line);
        [include_str!("library/types.h"), include_str!("library/windows_types.h")]
            .map(|text| lines(text).map(named).collect())
    });
    INDEX[model as usize].get(name).or_else(|| INDEX[0].get(name)).copied()
}
