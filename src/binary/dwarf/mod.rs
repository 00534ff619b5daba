//! Function prototypes and variables from DWARF, with their types.
//!
//! Nothing is read until a prototype is asked for. Then `index` makes one pass over the entries, and `functions` reads the
//! unit that holds the answer.

mod classes;
mod entries;
mod functions;
mod index;
mod sections;
mod types;
mod variables;

use std::sync::OnceLock;

use object::Object;
use rustc_hash::{FxHashMap, FxHashSet};

use self::functions::Contents;
pub(crate) use self::functions::{Description, Location};
use self::index::Index;
use self::sections::Sections;
pub(crate) use self::variables::Global;
pub(crate) use self::variables::{FrameBase, Home};
use super::loader::Loader;
use crate::types::DataModel;

/// A file with debug information.
pub(super) struct Source<'data> {
    file: object::File<'data>,
    shifts: FxHashMap<usize, u64>,
    model: DataModel,
    /// The names whose declarations are wanted.
    imports: FxHashSet<Box<[u8]>>,
    opened: OnceLock<Opened>,
}

struct Opened {
    sections: Sections,
    index: Index,
    /// For each unit.
    descriptions: Vec<OnceLock<Contents>>,
}

impl<'data> Source<'data> {
    pub fn new(file: object::File<'data>, loader: &Loader) -> Option<Self> {
        file.section_by_name(".debug_info")?;
        let imports = loader.symbols.iter().filter(|symbol| symbol.imported);
        let imports = imports.map(|symbol| symbol.name.as_bytes().into()).collect();
        let (shifts, model) = (loader.shifts.clone(), loader.format.data_model());
        Some(Source { file, shifts, model, imports, opened: OnceLock::new() })
    }

    /// The function that is defined at an address.
    pub fn definition(&self, address: u64) -> Option<&Description> {
        self.at(*self.open().index.definitions.get(&address)?)
    }

    /// The declaration of an import, with a list of parameters if any unit has one.
    pub fn declaration(&self, name: &str) -> Option<&Description> {
        let mut all = self.open().index.declarations.get(name.as_bytes())?.iter().filter_map(|&entry| self.at(entry));
        all.clone().find(|it| !it.prototype.function.is_unlisted).or_else(|| all.next())
    }

    fn open(&self) -> &Opened {
        self.opened.get_or_init(|| {
            let sections = Sections::new(&self.file, &self.shifts);
            let index = Index::new(&sections.dwarf(&self.file), &self.imports);
            Opened { descriptions: index.units.iter().map(|_| OnceLock::new()).collect(), sections, index }
        })
    }

    /// The last variable that starts at or before an address, with its start.
    pub fn variable_before(&self, address: u64) -> Option<(u64, &Global)> {
        let (&start, &entry) = self.open().index.variables.range(..=address).next_back()?;
        Some((start, self.unit_of(entry)?.variables.get(&entry)?))
    }

    fn at(&self, entry: usize) -> Option<&Description> {
        self.unit_of(entry)?.functions.get(&entry)
    }

    fn unit_of(&self, entry: usize) -> Option<&Contents> {
        let Opened { sections, index, descriptions } = self.open();
        let unit = index.directory.unit_of(entry)?;
        let read = || functions::read(&sections.dwarf(&self.file), index, &index.units[unit], self.model);
        Some(descriptions[unit].get_or_init(read))
    }
}
