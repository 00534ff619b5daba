//! Variables, and their names: a stem and a version.

use std::borrow::Cow;

use super::Arena;
use crate::ir::{Expr, ExprId, StemId, VarId, Width};

#[derive(Clone, Debug)]
enum Spelling {
    Plain(Cow<'static, str>),
    Sized(&'static [&'static str; 6]),
}

#[derive(Clone, Debug)]
pub(super) struct Stem {
    spelling: Spelling,
    next_version: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Var {
    stem: StemId,
    version: Option<u32>,
    pub expr: ExprId,
}

/// Variables and their names.
impl Arena {
    /// The stem with this spelling: a letter or `_`, then letters, digits and `_`.
    pub fn stem(&mut self, spelling: impl Into<Cow<'static, str>>) -> StemId {
        *self.plain_stems.entry(spelling.into()).or_insert_with_key(|spelling| {
            self.stems.push(Stem { spelling: Spelling::Plain(spelling.clone()), next_version: 0 });
            StemId::new(self.stems.len() - 1)
        })
    }

    /// A new stem that is spelled by the variable's width, in the order of [`Width::ALL`]: `eax` at 32 bits and `rax`
    /// at 64. At 80 bits it takes the last. No other stem may use its spellings.
    pub fn sized_stem(&mut self, spellings: &'static [&'static str; 6]) -> StemId {
        self.stems.push(Stem { spelling: Spelling::Sized(spellings), next_version: 0 });
        StemId::new(self.stems.len() - 1)
    }

    /// A new variable named `stem_version`, or just `stem`. The caller keeps names distinct.
    pub fn named_var(&mut self, stem: StemId, version: Option<u32>, width: Width) -> VarId {
        let var = VarId::new(self.vars.len());
        let expr = self.push(Expr::Var(var), width);
        let next = &mut self.stems[stem.index()].next_version;
        *next = (*next).max(version.map_or(0, |version| version.saturating_add(1)));
        self.vars.push(Var { stem, version, expr });
        var
    }

    /// A new variable with exactly this name. A suffix such as `_2` is its version.
    pub fn var_called(&mut self, name: &str, width: Width) -> VarId {
        let versioned = name.rsplit_once('_').and_then(|(stem, digits)| {
            // Leaving half the range free means that `new_var` never runs out.
            let version = digits.parse::<i32>().ok()?.unsigned_abs();
            (!stem.is_empty() && version.to_string() == digits).then_some((stem, Some(version)))
        });
        let (stem, version) = versioned.unwrap_or((name, None));
        let stem = self.stem(stem.to_owned());
        self.named_var(stem, version, width)
    }

    /// A new variable with the stem's next version. Version 0 is left for a parameter.
    pub fn new_var(&mut self, stem: StemId, width: Width) -> VarId {
        self.named_var(stem, Some(self.stems[stem.index()].next_version.max(1)), width)
    }

    /// A new variable for what another holds, with its stem and its part in the source.
    pub fn new_version(&mut self, old: VarId, width: Width) -> VarId {
        let var = self.new_var(self.var_stem(old), width);
        self.source.inherit(var, old);
        var
    }

    /// The number of variables ever made: the length of a table indexed by [`VarId`].
    pub fn var_count(&self) -> usize {
        self.vars.len()
    }

    /// The width of a variable.
    #[inline]
    pub fn var_width(&self, var: VarId) -> Width {
        self.width(self.var(var))
    }

    /// The stem of a variable.
    pub fn var_stem(&self, var: VarId) -> StemId {
        self.vars[var.index()].stem
    }

    /// The two parts of a variable's name: `("edi", Some(0))` for `edi_0`.
    pub fn var_name_parts(&self, var: VarId) -> (&str, Option<u32>) {
        let Var { stem, version, .. } = self.vars[var.index()];
        match &self.stems[stem.index()].spelling {
            Spelling::Plain(spelling) => (spelling, version),
            Spelling::Sized(spellings) => (spellings[(self.var_width(var) as usize).min(5)], version),
        }
    }

    /// The name of a variable.
    pub fn var_name(&self, var: VarId) -> String {
        match self.var_name_parts(var) {
            (stem, Some(version)) => format!("{stem}_{version}"),
            (stem, None) => stem.to_owned(),
        }
    }
}
