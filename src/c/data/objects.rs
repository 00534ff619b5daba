//! Decides which pieces make one C object, and where each object is placed.
//!
//! In a section that has to keep its layout, neighbouring local pieces become members of one struct, and macros give
//! them back their names. An exported piece has to be a variable of its own. Then the variables are pinned in order,
//! and open ones are reached through a pointer of which the compiler knows nothing.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::pieces::{self, Piece, Role};
use crate::binary::{Binary, SectionKind};
use crate::c::address::StaticVariable;
use crate::c::ast::Attribute;
use crate::c::names::GlobalId;

/// How a piece is declared.
#[derive(Clone)]
pub struct Variable {
    pub object: StaticVariable,
    /// The number of its elements, if it is an array.
    pub length: u64,
    /// Its name for the linker, and its binding.
    pub attributes: Vec<Attribute>,
    /// The exported names that it has besides, each with its attributes.
    pub aliases: Vec<(GlobalId, Vec<Attribute>)>,
}

/// Pieces that make one C object.
pub struct Object {
    pub members: Range<usize>,
    /// The name of the struct, if there are several members.
    pub group: Option<GlobalId>,
    /// The section in which it is pinned.
    pub section: Option<String>,
    pub align: u64,
}

/// The data of an object file, with a variable for each piece that needs one.
pub struct Data<'a> {
    pub(super) binary: &'a Binary<'a>,
    pub(super) pieces: &'a [Piece<'a>],
    pub(super) variables: &'a [Option<Variable>],
    /// In the order of their definitions.
    pub(super) objects: Vec<Object>,
    /// The object of each piece.
    owners: Vec<Option<usize>>,
}

impl<'a> Data<'a> {
    pub fn new(
        binary: &'a Binary<'a>,
        pieces: &'a [Piece<'a>],
        variables: &'a [Option<Variable>],
        mut name_group: impl FnMut(&str) -> GlobalId,
    ) -> Self {
        let (mut objects, mut next) = (Vec::new(), 0);
        for alike in pieces.chunk_by(|a, b| a.section.address == b.section.address) {
            let (section, first) = (alike[0].section, next);
            next += alike.len();
            let is_variable = |index: &usize| pieces[*index].role == Role::Variable;
            let Some(last) = (first..next).rfind(is_variable) else { continue };
            let align = |index: usize| {
                section.align.min(1 << (pieces[index].range.start - section.address).trailing_zeros().min(32))
            };
            let is_named = pieces::is_found_by_name(binary, section) && !alike.iter().all(|piece| piece.is_discarded);
            let is_open = alike.iter().any(pieces::reaches_neighbours);
            let single = |index| Object { members: index..index + 1, group: None, section: None, align: align(index) };
            if !is_named && (!is_open || (first..next).filter(is_variable).count() == 1) {
                let is_wanted = |index: &usize| pieces[*index].is_referenced || !pieces[*index].symbols.is_empty();
                objects.extend((first..next).filter(is_variable).filter(is_wanted).map(single));
                continue;
            }
            let stem = match section.kind {
                SectionKind::ThreadLocal => "tdata",
                SectionKind::Data if section.bytes.is_empty() => "bss",
                SectionKind::Data => "data",
                _ if alike.iter().all(|piece| piece.fields(binary).is_empty()) => "rodata",
                _ => "data.rel.ro",
            };
            let indices: Vec<_> = (first..=last).collect();
            let runs: Vec<_> =
                indices.chunk_by(|&a, &b| !pieces[a].is_exported() && !pieces[b].is_exported()).collect();
            let pinned = if is_named { section.name.to_string() } else { format!(".{stem}.at_{:x}", section.address) };
            let pinned = (is_named || runs.len() > 1).then_some(pinned);
            for run in &runs {
                let members = run[0]..run[0] + run.len();
                let (start, end) = (pieces[members.start].range.start, pieces[members.end - 1].range.end);
                // The alignment of the next variable brings such padding back.
                if !run.iter().any(is_variable) && end - start < align(members.end) {
                    continue;
                }
                let group = (run.len() > 1 || !is_variable(&run[0])).then(|| name_group(stem));
                objects.push(Object { members, group, section: pinned.clone(), ..single(run[0]) });
            }
        }
        // Sections that hold pointers come last, after most of what they point to.
        let pointers = pieces.iter().filter(|piece| !piece.fields(binary).is_empty());
        let have_pointers: FxHashSet<_> = pointers.map(|piece| piece.section.address).collect();
        objects.sort_by_key(|object| have_pointers.contains(&pieces[object.members.start].section.address));
        let mut owners = vec![None; pieces.len()];
        objects.iter().enumerate().for_each(|(index, object)| owners[object.members.clone()].fill(Some(index)));
        Data { binary, pieces, variables, objects, owners }
    }

    /// The variable of a piece, as it is named before any macro is defined.
    pub(super) fn path(&self, piece: usize) -> Option<StaticVariable> {
        Some(StaticVariable {
            group: self.objects[self.owners[piece]?].group,
            ..self.variables[piece].as_ref()?.object
        })
    }

    /// The place among the definitions of a piece that is pinned.
    pub(super) fn pinned_rank(&self, piece: usize) -> Option<usize> {
        self.owners[piece].filter(|&owner| self.objects[owner].section.is_some())
    }
}
