//! Lists what a unit has besides its functions: strings, variables, imports and exports.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Unit;
use crate::binary::{Binding, Section, SectionKind, Symbol, SymbolKind};

/// Fewer characters are a string only if something refers to them.
const MIN_UNREFERENCED: usize = 4;
/// A run of text with more references into it is many strings without terminators, as Go and Rust have them.
const MAX_SUFFIXES: usize = 8;

/// A string in the data.
#[derive(Clone, Debug)]
pub struct Text<'a> {
    /// Where it starts.
    pub address: u64,
    /// Its size in bytes, without a terminator.
    pub size: u64,
    /// Its characters. They are untrusted.
    pub text: Cow<'a, str>,
}

/// A variable or a constant.
#[derive(Clone, Debug)]
pub struct Variable<'a> {
    /// Where it starts.
    pub address: u64,
    /// Its size. Where nothing gives one, it reaches to the next address that the file refers to.
    pub size: u64,
    /// Its name, which is made up from the address if it has none. It is untrusted text.
    pub name: Cow<'a, str>,
    /// The name of its section.
    pub section: &'a str,
}

fn is_letter(c: char) -> bool {
    !c.is_control() || matches!(c, '\t' | '\n' | '\r' | '\x1b')
}

impl<'data> Unit<'data> {
    fn data_sections(&self) -> impl Iterator<Item = &Section<'data>> {
        self.binary().sections().iter().filter(|section| section.holds_variables())
    }

    fn references_in(&self, start: u64, end: u64) -> &[u64] {
        let all = self.image.referenced();
        &all[all.partition_point(|&it| it < start)..all.partition_point(|&it| it < end)]
    }

    /// The strings in its data, by address. The end of one is listed too if something refers to it.
    pub fn strings(&self) -> Vec<Text<'_>> {
        let mut found = Vec::new();
        for section in self.data_sections() {
            let mut next = section.address;
            for chunk in section.bytes.utf8_chunks() {
                for run in chunk.valid().split(|c| !is_letter(c)).filter(|run| !run.is_empty()) {
                    let address = next + (run.as_ptr().addr() - chunk.valid().as_ptr().addr()) as u64;
                    self.add_strings(address, run, &mut found);
                }
                next += (chunk.valid().len() + chunk.invalid().len()) as u64;
            }
        }
        found
    }

    fn add_strings<'a>(&'a self, address: u64, run: &'a str, found: &mut Vec<Text<'a>>) {
        let (binary, end) = (self.binary(), address + run.len() as u64);
        if !binary
            .relocations_in(address.saturating_sub(7)..end)
            .iter()
            .all(|it| it.address + u64::from(it.size) <= address)
        {
            return;
        }
        let starts = self.references_in(address, end);
        if let Some(wide) = starts.first().filter(|_| run.len() == 1).and_then(|_| self.wide_string(address)) {
            return found.push(wide);
        }
        let is_terminated = binary.bytes_at(end).first() == Some(&0);
        let is_cut = !is_terminated || starts.len() > MAX_SUFFIXES;
        let first = (starts.first() != Some(&address) && is_terminated).then_some(address);
        for (index, start) in first.into_iter().chain(starts.iter().copied()).enumerate() {
            let next = starts.get(index + usize::from(first.is_none())).filter(|_| is_cut).map_or(end, |&next| next);
            let Some(text) = run.get((start - address) as usize..(next - address) as usize) else { continue };
            let is_literal = Some(start) != first && self.literal_at(start).is_some();
            if is_literal || text.chars().count() >= MIN_UNREFERENCED {
                found.push(Text { address: start, size: next - start, text: text.into() });
            }
        }
    }

    /// The string of 16-bit or 32-bit characters at an address.
    fn wide_string(&self, address: u64) -> Option<Text<'_>> {
        [2, 4].into_iter().find_map(|unit| {
            let bytes = self.binary().wide_string_at(address, unit).filter(|it| it.len() >= unit * MIN_UNREFERENCED)?;
            let codes = bytes.chunks(unit).map(|it| it.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte)));
            let text: String = codes.map(char::from_u32).collect::<Option<_>>()?;
            let is_latin = 2 * text.chars().filter(char::is_ascii_alphabetic).count() > text.chars().count();
            is_latin.then(|| Text { address, size: bytes.len() as u64, text: text.into() })
        })
    }

    /// Its variables and its constants other than literals, by address.
    pub fn variables(&self) -> Vec<Variable<'_>> {
        let binary = self.binary();
        let symbols = binary.symbols().iter().filter(|it| it.kind != SymbolKind::Function && !it.is_literal());
        let names = symbols.rev().map(|symbol| (symbol.address, &*symbol.name)).chain(binary.user_names());
        let mut found: BTreeMap<_, _> = names.map(|(address, name)| (address, Cow::Borrowed(name))).collect();
        for section in self.data_sections() {
            let is_unnamed =
                |&&at: &&u64| binary.symbol_containing(at).is_none() && binary.variable_containing(at).is_none();
            let unnamed = self.references_in(section.address, section.range().end).iter().filter(is_unnamed);
            let stem = if binary.is_object() && section.kind == SectionKind::Constant { "const" } else { "data" };
            let unnamed = unnamed.filter(|&&address| self.literal_at(address).is_none());
            found.extend(unnamed.map(|&address| (address, format!("{stem}_{address:x}").into())));
        }
        let variable = |(address, name)| {
            let section =
                binary.section_at(address).filter(|it| it.holds_variables() || it.kind == SectionKind::Code)?;
            let end = || self.next_reference(address).unwrap_or(u64::MAX).min(section.range().end);
            let size = binary.variable_size(address).unwrap_or_else(|| end() - address);
            Some(Variable { address, size, name, section: &section.name })
        };
        found.into_iter().filter_map(variable).collect()
    }

    /// What it takes from other files. A variable that is copied here has an address in the file.
    pub fn imports(&self) -> Vec<&Symbol<'data>> {
        let (binary, dynamic) = (self.binary(), self.binary().dynamic());
        let is_own = |address| dynamic.is_some_and(|it| it.indirect.iter().any(|&(import, _)| import == address));
        let is_plain =
            |it: &&Symbol| it.imported && it.definition == Default::default() && !binary.is_thread_resolver(it.address);
        let imports = binary.symbols().iter().filter(is_plain).filter(|symbol| !is_own(symbol.address));
        dynamic.into_iter().flat_map(|dynamic| &dynamic.copies).chain(imports).collect()
    }

    /// What it offers to other files, by address.
    pub fn exports(&self) -> Vec<&Symbol<'data>> {
        let binary = self.binary();
        let is_defined = |symbol: &Symbol| !symbol.imported || symbol.definition != Default::default();
        match binary.dynamic() {
            Some(dynamic) => dynamic.exports.iter().map(|export| &export.symbol).collect(),
            None => binary
                .symbols()
                .iter()
                .filter(|it| is_defined(it) && it.binding != Binding::Local && binary.offers(it))
                .collect(),
        }
    }
}
