//! Finds where each local is declared: just before the first statement that needs it, in the innermost block.
//!
//! Statements are numbered in the order in which they are printed. Every read of a local follows a write on all paths,
//! so a run of statements that holds all its mentions, and is entered only at its top, carries no value in.

use rustc_hash::FxHashMap;

use crate::analysis::FixedBitSet;
use crate::c::tree::{Kind, LocalId, NodeId, Stmt, Tree};
use crate::ir::BlockId;

/// A local whose statements hold more labels is declared at the top of the function.
const MAX_LABELS: usize = 24;

pub struct Scopes {
    /// The locals that are mentioned, in order of their first mention.
    pub order: Vec<LocalId>,
    /// Each local with the statement before which it is declared, by statement. Number 0 is the top of the function.
    pub declarations: Vec<(u32, LocalId)>,
    /// For each local, the last statement that mentions it.
    pub last: Vec<u32>,
    /// For each local, how often it is mentioned.
    pub mentions: Vec<u32>,
    /// For each statement, the last one inside it.
    pub ends: Vec<u32>,
    /// The labels, in order.
    pub labels: Vec<(u32, BlockId)>,
    /// The nodes that are assigned in more than one place.
    pub duplicated: FixedBitSet,
}

struct ScopeBuilder<'a> {
    tree: &'a Tree,
    found: Scopes,
    first: Vec<u32>,
    /// The nodes that are assigned.
    seen: FixedBitSet,
    /// For each statement, the one around it and the list that it is in.
    places: Vec<(u32, usize)>,
    /// For each list, its last statement, however deep.
    list_ends: Vec<u32>,
    /// For each statement, the local that it does nothing but assign.
    assigns: Vec<Option<LocalId>>,
    /// The first and last `goto` to each label.
    gotos: FxHashMap<BlockId, (u32, u32)>,
}

impl Scopes {
    pub fn new(tree: &Tree, body: &[Stmt]) -> Scopes {
        let unseen = vec![0; tree.locals.len()];
        let found = Scopes {
            order: Vec::new(),
            declarations: Vec::new(),
            last: unseen.clone(),
            mentions: unseen.clone(),
            ends: vec![0],
            labels: Vec::new(),
            duplicated: FixedBitSet::with_capacity(tree.len()),
        };
        let mut builder = ScopeBuilder {
            tree,
            found,
            first: unseen,
            seen: FixedBitSet::with_capacity(tree.len()),
            places: vec![(0, 0)],
            list_ends: Vec::new(),
            assigns: vec![None],
            gotos: FxHashMap::default(),
        };
        builder.list(body, 0);
        let mut is_param = vec![false; tree.locals.len()];
        tree.params.iter().for_each(|param| is_param[param.local.index()] = true);
        let locals = builder.found.order.iter().filter(|local| !is_param[local.index()]);
        let mut declarations: Vec<_> = locals.map(|&local| (builder.declaration_point(local), local)).collect();
        declarations.sort_by_key(|&(at, _)| at);
        Scopes { declarations, ..builder.found }
    }

    /// Whether there is a label inside the statement of this number.
    pub fn holds_label(&self, position: u32) -> bool {
        let next = self.labels.get(self.labels.partition_point(|label| label.0 < position));
        next.is_some_and(|label| label.0 <= self.ends[position as usize])
    }
}

impl ScopeBuilder<'_> {
    fn list(&mut self, stmts: &[Stmt], parent: u32) {
        let list = self.list_ends.len();
        self.list_ends.push(0);
        for stmt in stmts {
            let at = self.places.len() as u32;
            self.places.push((parent, list));
            self.assigns.push(None);
            self.found.ends.push(at);
            match stmt {
                Stmt::Do(node) => {
                    self.mention(*node, at);
                    if let Kind::Assign(local, _) = self.tree[*node] {
                        self.assigns[at as usize] = Some(local);
                    }
                }
                Stmt::If(condition, then, otherwise) => {
                    self.mention(*condition, at);
                    self.list(then, at);
                    self.list(otherwise, at);
                }
                Stmt::Loop(looped) => {
                    looped.header().for_each(|node| self.mention(node, at));
                    self.list(&looped.body, at);
                }
                Stmt::Switch(value, cases) => {
                    self.mention(*value, at);
                    cases.iter().for_each(|case| self.list(&case.body, at));
                }
                Stmt::Label(block) => self.found.labels.push((at, *block)),
                Stmt::Goto(block) => self.gotos.entry(*block).or_insert((at, at)).1 = at,
                Stmt::Break | Stmt::Continue => {}
            }
            self.found.ends[at as usize] = self.places.len() as u32 - 1;
        }
        self.list_ends[list] = self.places.len() as u32 - 1;
    }

    fn mention(&mut self, root: NodeId, at: u32) {
        let mut note = |local: LocalId| {
            self.found.mentions[local.index()] += 1;
            if std::mem::replace(&mut self.found.last[local.index()], at) == 0 {
                self.first[local.index()] = at;
                self.found.order.push(local);
            }
        };
        self.tree.walk(root, &mut |node| match self.tree[node] {
            Kind::Local(local, _) => note(local),
            Kind::Assign(local, value) => {
                note(local);
                self.found.duplicated.set(value.index(), self.seen.put(value.index()));
            }
            Kind::Call(call) => self.tree.calls[call as usize].outputs.iter().for_each(|&(_, local)| note(local)),
            _ => {}
        });
    }

    fn declaration_point(&self, local: LocalId) -> u32 {
        let (mut first, mut last) = (self.first[local.index()], self.found.last[local.index()]);
        while self.list_ends[self.places[first as usize].1] < last {
            first = self.places[first as usize].0;
        }
        let list = self.places[first as usize].1;
        while self.places[last as usize].1 != list {
            last = self.places[last as usize].0;
        }
        let run = first..=self.found.ends[last as usize];
        let labels = &self.found.labels[self.found.labels.partition_point(|label| label.0 < first)..];
        let is_internal = |(index, (_, block)): (usize, &(u32, BlockId))| {
            index < MAX_LABELS && self.gotos.get(block).is_none_or(|(from, to)| run.contains(from) && run.contains(to))
        };
        let is_closed = labels.iter().take_while(|label| run.contains(&label.0)).enumerate().all(is_internal);
        // In the outermost block a local lives on, whatever jumps over its declaration.
        if is_closed || list == 0 && self.assigns[first as usize] == Some(local) { first } else { 0 }
    }
}
