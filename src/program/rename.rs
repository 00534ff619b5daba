//! Gives a function or a variable a name of the user's, and changes nothing else.

use super::Program;
use super::find::NotFound;

/// Why something cannot get a name.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RenameError {
    /// Nothing has the old name.
    #[error("no variable and {0}")]
    NotFound(NotFound),
    /// The new one is not an identifier of C.
    #[error("`{}` is not an identifier", .0.escape_debug())]
    Spelling(String),
    /// Something else has the new one.
    #[error("`{0}` is already the name of something else")]
    Taken(String),
    /// The old one is that of an import, or of several things.
    #[error("`{}` is not one function or variable of the file; give its address", .0.escape_debug())]
    Ambiguous(String),
}

impl Program<'_> {
    /// Renames what [`Program::find`] or [`Program::find_data`] finds. An export keeps its name for the linker.
    pub fn rename(&mut self, old: &str, new: &str) -> Result<(), RenameError> {
        let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if !new.starts_with(|c: char| !c.is_ascii_digit()) || !new.chars().all(is_letter) {
            return Err(RenameError::Spelling(new.into()));
        }
        let position = |unit| self.units.iter().position(|it| std::ptr::eq(it, unit)).expect("a unit of this program");
        let data = self.find_data(old);
        let own: Vec<_> = match self.find(old) {
            Ok(found) => found.iter().map(|routine| (routine.unit, routine.address())).collect(),
            Err(error) if data.is_empty() => return Err(RenameError::NotFound(error)),
            Err(_) => data
                .into_iter()
                .filter(|(unit, address)| !unit.image.is_import(*address) && !unit.binary().is_copied(*address))
                .collect(),
        };
        let [(unit, address)] = own[..] else { return Err(RenameError::Ambiguous(old.into())) };
        let (index, is_function) = (position(unit), unit.function_at(address).is_some());
        let functions = unit.functions().filter(|routine| routine.name() == new).map(|routine| routine.address());
        if functions.chain(unit.data_named(new)).any(|other| other != address) {
            return Err(RenameError::Taken(new.into()));
        }
        let image = &mut self.units[index].image;
        if is_function {
            image.rename(address, new)
        } else {
            image.binary.rename_variable(address, new)
        }
        Ok(())
    }
}
