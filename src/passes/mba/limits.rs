//! How much work one expression gets.
//!
//! Code that mixes bits on purpose, as a hash does, looks like a candidate at every step, and its normal form grows with
//! each. Once a value is found to be that tangled, those computed from it get only a look at the last few steps. That
//! still undoes an obfuscated step of a hash.

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The most definitions in a cone.
    pub definitions: usize,
    /// The most atoms with a definition.
    pub defined: usize,
    /// The highest degree.
    pub degree: usize,
    /// The most terms of a normal form that is searched, for each operator that could be saved.
    pub terms_per_operator: usize,
    /// How many operators a search must stand to save. Ordinary code that reads a value twice has one more than the
    /// least, and an obfuscator adds at least two.
    pub margin: usize,
    /// Whether a long normal form with masks and arithmetic operands is searched.
    pub searches_packed: bool,
}

impl Limits {
    pub fn new(is_tangled: bool, is_thorough: bool) -> Limits {
        Limits {
            margin: if is_thorough { 1 } else { 2 },
            searches_packed: is_thorough,
            ..if is_tangled { Limits::TANGLED } else { Limits::FULL }
        }
    }

    const FULL: Limits =
        Limits { definitions: 256, defined: 16, degree: 16, terms_per_operator: 6, margin: 2, searches_packed: false };
    pub const TANGLED: Limits =
        Limits { definitions: 16, defined: 3, degree: 4, terms_per_operator: 1, margin: 2, searches_packed: false };
}
