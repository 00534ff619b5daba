//! Reads the table of the C library's constants, whose format `library.txt` describes.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::sets::{Constant, Spelling};

/// glibc's tests of a character, by their bits in its table, from the lowest.
pub const CHARACTER_CLASSES: [(u32, &str); 12] = [
    (0, "isblank"),
    (1, "iscntrl"),
    (2, "ispunct"),
    (3, "isalnum"),
    (8, "isupper"),
    (9, "islower"),
    (10, "isalpha"),
    (11, "isdigit"),
    (12, "isxdigit"),
    (13, "isspace"),
    (14, "isprint"),
    (15, "isgraph"),
];

pub struct LibrarySet {
    pub spelling: Spelling,
    pub constants: Vec<Constant<&'static str>>,
}

/// A place that holds the constants of a set.
pub struct LibraryPlace {
    /// The number of an argument, or the name of a member.
    pub part: &'static str,
    /// The index of another argument, and the value that it has to have.
    pub condition: Option<(usize, i32)>,
    /// An index into [`Library::sets`].
    pub set: usize,
}

#[derive(Default)]
pub struct Library {
    pub sets: Vec<LibrarySet>,
    /// By the name of the function, or the tag of the struct.
    places: FxHashMap<&'static str, Vec<LibraryPlace>>,
}

pub static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let mut library = Library::default();
    for paragraph in include_str!("library.txt").split("\n\n").filter(|paragraph| !paragraph.starts_with('#')) {
        library.add(paragraph).unwrap_or_else(|| panic!("the table is well formed: {paragraph}"));
    }
    library
});

fn number(text: &str) -> Option<i32> {
    match text.strip_prefix("0x") {
        Some(digits) => i32::from_str_radix(digits, 16).ok(),
        None => i32::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

impl Library {
    fn add(&mut self, paragraph: &'static str) -> Option<()> {
        let (mut words, mut constants) = (paragraph.split_whitespace(), Vec::new());
        let spelling = match words.next()? {
            "values" => Spelling::Values,
            "flags" => Spelling::Flags,
            "modes" => Spelling::Modes,
            "characters" => Spelling::Characters,
            _ => return None,
        };
        for word in words {
            if let Some((name, value)) = word.split_once('=') {
                let (value, mask) = value.split_once('/').unwrap_or((value, value));
                constants.push(Constant { name, value: number(value)?, mask: number(mask)? });
                continue;
            }
            let (owner, part) = word.split_once('.')?;
            let (part, condition) = match part.split_once('@').map(|(part, rest)| (part, rest.split_once(':'))) {
                Some((part, test)) => (part, Some((number(test?.0)? as usize - 1, number(test?.1)?))),
                None => (part, None),
            };
            self.places.entry(owner).or_default().push(LibraryPlace { part, condition, set: self.sets.len() });
        }
        self.sets.push(LibrarySet { spelling, constants });
        Some(())
    }
}

impl LibraryPlace {
    /// Those of a function or of a struct. The variant for large files has the same.
    pub fn all_of(owner: &str, is_linux: bool) -> impl Iterator<Item = &'static LibraryPlace> + use<> {
        let places = LIBRARY.places.get(owner.strip_suffix("64").unwrap_or(owner)).into_iter().flatten();
        places.filter(move |place| is_linux || LIBRARY.sets[place.set].spelling == Spelling::Characters)
    }
}

/// Whether the only optional argument of a function is a `mode_t`, of which it reads 32 bits.
pub fn takes_mode(function: &str) -> bool {
    matches!(function, "open" | "open64" | "openat" | "openat64")
}
