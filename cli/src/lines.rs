//! Ties the lines of a function's C to its instructions, and to what they name.

use std::collections::{BTreeMap, BTreeSet};

use minidec::c::{Reference, Translation};

use crate::batches::{Inputs, Summary};

/// The definition of one function, from a unit that notes origins. Its lines count from 0.
pub struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
    origins: &'a [(usize, u64)],
    references: &'a [Reference],
    inputs: &'a Inputs,
}

impl<'a> Lines<'a> {
    pub fn new(batch: &'a Translation, Summary { index, inputs, .. }: &'a Summary) -> Self {
        let text = &batch.definitions[*index];
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Lines { text, starts, origins: &batch.origins[*index], references: &batch.references[*index], inputs }
    }

    fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset) - 1
    }

    pub fn text(&self, line: usize) -> &'a str {
        self.text[self.starts[line]..].lines().next().unwrap_or_default()
    }

    /// The instruction that does what a line says.
    pub fn origin(&self, line: usize) -> Option<u64> {
        let at = self.origins.partition_point(|&(offset, _)| offset < self.starts[line]);
        self.origins.get(at).filter(|origin| origin.0 == self.starts[line]).map(|origin| origin.1)
    }

    /// Each with its line and its column.
    pub fn references(&self) -> impl Iterator<Item = (usize, usize, &'a Reference)> {
        self.references
            .iter()
            .map(|it| (self.line_at(it.offset), it))
            .map(|(line, it)| (line, it.offset - self.starts[line], it))
    }

    /// The name in a reference, which is empty for a literal.
    pub fn identifier(&self, reference: &Reference) -> &'a str {
        let rest = &self.text[reference.offset..];
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        if rest[end..].starts_with('"') { "" } else { &rest[..end] }
    }

    /// The line of each instruction: its own, or else the first that uses its result.
    pub fn owners(&self) -> BTreeMap<u64, usize> {
        let own = self.origins.iter().rev().map(|&(offset, address)| (address, self.line_at(offset)));
        let mut owners: BTreeMap<_, _> = own.collect();
        for &(offset, address) in self.origins {
            let (line, mut pending) = (self.line_at(offset), vec![address]);
            while let Some(reader) = pending.pop() {
                let new = self.inputs.get(&reader).into_iter().flatten().filter(|input| !owners.contains_key(input));
                let known = pending.len();
                pending.extend(new);
                owners.extend(pending[known..].iter().map(|&input| (input, line)));
            }
        }
        owners
    }

    /// The instructions of each line that has any, in order.
    pub fn instructions(&self) -> BTreeMap<usize, BTreeSet<u64>> {
        let mut found = BTreeMap::<_, BTreeSet<_>>::new();
        let own = self.origins.iter().map(|&(offset, address)| (address, self.line_at(offset)));
        own.chain(self.owners()).for_each(|(address, line)| _ = found.entry(line).or_default().insert(address));
        found
    }

    /// The text with a comment after each line that gives its instructions.
    pub fn annotated(&self) -> String {
        let instructions = self.instructions();
        let line = |(line, text): (usize, &str)| match instructions.get(&line) {
            Some(own) => format!("{text:<63} /* {}*/\n", own.iter().map(|it| format!("{it:#x} ")).collect::<String>()),
            None => format!("{text}\n"),
        };
        self.text.lines().enumerate().map(line).collect()
    }
}
