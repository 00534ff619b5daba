//! Handles, by which a user's declaration means a local: the address of the instruction that first assigns it.
//!
//! Unlike its number, that stays the same when the names and the types around it change.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::nodes::{Kind, LocalId, NodeId, Tree};
use crate::ir::SourceVariable;

impl Tree {
    /// The locals that are no parameters, each with its handle, in order. The second of one instruction is `0x1140.2`.
    pub fn handles(&self) -> Vec<(String, LocalId)> {
        let mut first = FxHashMap::default();
        for node in self.nodes() {
            match self[node] {
                Kind::Assign(local, _) => _ = first.entry(local).or_insert(node),
                Kind::Call(call) => {
                    self.calls[call as usize].outputs.iter().for_each(|it| _ = first.entry(it.1).or_insert(node))
                }
                _ => {}
            }
        }
        self.params.iter().for_each(|param| _ = first.remove(&param.local));
        let mut all: Vec<_> = first.into_iter().map(|(local, node)| (self.origin_of(node), node, local)).collect();
        all.sort_unstable();
        let handle = |(index, &(address, _, local)): (usize, &(u64, NodeId, LocalId))| match index {
            0 => (format!("{address:#x}"), local),
            _ => (format!("{address:#x}.{}", index + 1), local),
        };
        all.chunk_by(|a, b| a.0 == b.0).flat_map(|same| same.iter().enumerate().map(handle)).collect()
    }

    /// Ties the variables that the user declares to their locals.
    pub fn resolve_handles(&mut self) {
        if self.source.locals.is_empty() {
            return;
        }
        let handles: FxHashMap<_, _> = self.handles().into_iter().collect();
        let mut found: Vec<(LocalId, Arc<SourceVariable>)> = Vec::new();
        for (handle, variable) in &self.source.locals {
            match handles.get(&**handle) {
                Some(&local) => found.push((local, variable.clone())),
                None => self.unknown_handles.push(handle.clone()),
            }
        }
        found.append(&mut self.sources);
        found.sort_by_key(|source| source.0);
        found.dedup_by_key(|source| source.0);
        self.sources = found;
    }
}
