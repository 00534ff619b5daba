//! Works out signatures on demand, for a group of functions at a time.
//!
//! An ordinary file is one group. A huge one is cut into groups by address, each solved with its callees to a bounded
//! depth. The groups depend on the file alone, so a function prints the same whichever others are asked for.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::graph::SummaryGraph;
use super::infer;
use super::signature::{Signature, Summary};
use crate::binary::Extent;
use crate::recover::body::Body;
use crate::recover::error::LiftError;
use crate::recover::image::Image;

/// A file with no more code than this is solved as a whole.
const WHOLE_FILE_BYTES: u64 = 4 << 20;
/// The code in one group of a larger file.
const GROUP_BYTES: u64 = 64 << 10;
/// The functions of a group with more code than this are decoded again to be lifted, since their instructions would take
/// more memory than all else.
const KEPT_CODE_BYTES: u64 = 256 << 10;
/// How many calls away from a group functions are still read.
const CALLEE_DEPTH: usize = 2;
/// The same for the callees of a function that calls only known code, which may spare registers that its callers use.
const SELF_CONTAINED_DEPTH: usize = 8;

/// A graph that so many groups in a row have not needed is dropped, which bounds the memory that a huge file takes.
const MAX_IDLE_GROUPS: usize = 32;

/// What is kept of one function.
#[derive(Default)]
struct Slot {
    /// Whether its code can be followed, once that has been tried.
    is_followed: Option<bool>,
    /// It outlasts the rest, since any caller may ask for it.
    signature: Option<Arc<Signature>>,
    graph: Option<Arc<SummaryGraph>>,
    /// The function as it was decoded for the graph of its own group, until it is first lifted.
    body: Option<Box<Body>>,
    /// How many groups had been solved when one last needed it.
    last_use: usize,
}

struct Group {
    /// Positions among the image's extents.
    members: Range<usize>,
    keeps_bodies: bool,
    /// The next member that no thread has begun to summarize.
    unclaimed: AtomicUsize,
    /// Those of the members, until they have been idle for long.
    summaries: Mutex<Vec<Arc<Summary>>>,
    /// Whether they are kept even then, since callers anywhere in the file ask for them.
    is_pinned: AtomicBool,
}

pub(crate) struct Summaries {
    groups: Vec<Group>,
    slots: Vec<Mutex<Slot>>,
    /// The latest groups that were solved, each by its turn, with the functions that it needed.
    history: Mutex<VecDeque<(usize, Vec<usize>)>>,
    solved: AtomicUsize,
    /// Those of the slots, since most functions of a file are called as some other one is.
    signatures: Mutex<HashSet<Arc<Signature>, FxBuildHasher>>,
}

/// A panic in one function's analysis leaves what is kept of the others sound.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn code_bytes(extents: &[Extent]) -> u64 {
    extents.iter().map(|extent| extent.size).sum()
}

impl Summaries {
    pub fn new(image: &Image) -> Summaries {
        let extents = &image.extents;
        let is_whole = code_bytes(extents) <= WHOLE_FILE_BYTES;
        let mut start = 0;
        let group = |members: &[Extent]| {
            let keeps_bodies = code_bytes(members) <= KEPT_CODE_BYTES;
            let members = start..start + members.len();
            start = members.end;
            let (summaries, is_pinned) = Default::default();
            Group { unclaimed: members.start.into(), members, keeps_bodies, summaries, is_pinned }
        };
        let groups = extents.chunk_by(|a, b| is_whole || a.start / GROUP_BYTES == b.start / GROUP_BYTES).map(group);
        let slots = extents.iter().map(|_| Mutex::default()).collect();
        let (history, solved, signatures) = Default::default();
        Summaries { groups: groups.collect(), slots, history, solved, signatures }
    }

    /// The summary of a function that starts one of the image's extents.
    pub(in crate::recover) fn of(&self, image: &Image, entry: u64) -> Arc<Summary> {
        let index = image.extent_index(entry).expect("only a function that was found is lifted");
        let group = self.group_of(index);
        // Threads that wait for one group share the work of building its graphs.
        let claim = || Some(group.unclaimed.fetch_add(1, Ordering::Relaxed)).filter(|&at| at < group.members.end);
        std::iter::from_fn(claim).for_each(|member| _ = self.graph(image, member, group.keeps_bodies));
        let (mut summaries, mut needed) = (locked(&group.summaries), None);
        if summaries.is_empty() {
            let included;
            (*summaries, included) = self.solve(image, group);
            needed = Some(included);
        }
        let summary = summaries[index - group.members.start].clone();
        drop(summaries);
        needed.into_iter().for_each(|needed| self.retire(needed));
        summary
    }

    /// The same for a function that is lifted for the sake of a caller, out of its group's turn.
    pub(in crate::recover) fn of_callee(&self, image: &Image, entry: u64) -> Arc<Summary> {
        image.extent_index(entry).inspect(|&index| self.group_of(index).is_pinned.store(true, Ordering::Relaxed));
        self.of(image, entry)
    }

    /// The signature of the function at an address, if one lies there whose code can be followed.
    pub(in crate::recover) fn signature(&self, image: &Image, entry: u64) -> Option<Arc<Signature>> {
        let index = image.extent_index(entry)?;
        let slot = self.slot(index);
        let (is_followed, signature) = (slot.is_followed, slot.signature.clone());
        drop(slot);
        is_followed.unwrap_or_else(|| self.graph(image, index, false).is_some()).then_some(())?;
        signature.or_else(|| Some(self.of(image, entry).signature.clone()))
    }

    pub(in crate::recover) fn body(&self, image: &Image, entry: u64) -> Result<Body, LiftError> {
        let kept = image.extent_index(entry).and_then(|index| self.slot(index).body.take());
        kept.map_or_else(|| Body::recover(image, entry), |body| Ok(*body))
    }

    fn slot(&self, index: usize) -> MutexGuard<'_, Slot> {
        locked(&self.slots[index])
    }

    fn group_of(&self, index: usize) -> &Group {
        &self.groups[self.groups.partition_point(|group| group.members.end <= index)]
    }

    fn graph(&self, image: &Image, index: usize, keeps_body: bool) -> Option<Arc<SummaryGraph>> {
        let mut slot = self.slot(index);
        slot.last_use = self.solved.load(Ordering::Relaxed);
        if slot.graph.is_none() && slot.is_followed != Some(false) {
            let extent = Some(image.extents[index]).filter(|extent| !extent.is_fragment);
            let body = extent.and_then(|extent| Body::recover(image, extent.start).ok());
            slot.graph = body.as_ref().map(|body| Arc::new(SummaryGraph::new(image, body)));
            slot.is_followed = Some(body.is_some());
            slot.body = body.filter(|_| keeps_body).map(|mut body| {
                body.code.insts.shrink_to_fit();
                body.code.blocks.shrink_to_fit();
                body.stack.shrink_to_fit();
                Box::new(body)
            });
        }
        slot.graph.clone()
    }

    /// Notes the functions that a group has needed, its own first, and drops what has been idle for too long.
    fn retire(&self, needed: Vec<usize>) {
        if self.groups.len() == 1 {
            return needed.into_iter().for_each(|index| self.slot(index).graph = None);
        }
        let (turn, mut history) = (self.solved.fetch_add(1, Ordering::Relaxed), locked(&self.history));
        history.push_back((turn, needed));
        let Some((turn, needed)) = (history.len() > MAX_IDLE_GROUPS).then(|| history.pop_front()).flatten() else {
            return;
        };
        drop(history);
        let group = self.group_of(needed[0]);
        if !group.is_pinned.load(Ordering::Relaxed) {
            locked(&group.summaries).clear();
        }
        for mut slot in needed.into_iter().map(|index| self.slot(index)).filter(|slot| slot.last_use <= turn) {
            (slot.graph, slot.body) = (None, None);
        }
    }

    /// The summaries of a group, and the functions that they were solved with.
    fn solve(&self, image: &Image, group: &Group) -> (Vec<Arc<Summary>>, Vec<usize>) {
        let is_whole = self.groups.len() == 1;
        let mut included: Vec<usize> = group.members.clone().collect();
        let (mut seen, mut level) = (FxHashSet::default(), 0..included.len());
        for depth in 0..if is_whole { 0 } else { SELF_CONTAINED_DEPTH } {
            for position in level.clone() {
                let Some(graph) = self.graph(image, included[position], false) else { continue };
                let callees = graph.sites.iter().map(|site| site.target.and_then(|at| image.extent_index(at)));
                if depth < CALLEE_DEPTH
                    || callees.clone().zip(&graph.sites).all(|(at, site)| at.is_some() || !site.returns)
                {
                    included.extend(callees.flatten().filter(|at| !group.members.contains(at) && seen.insert(*at)));
                }
            }
            level = level.end..included.len();
        }
        let graphs: Vec<_> = included.iter().map(|&at| self.graph(image, at, false)).collect();
        let functions: Vec<_> =
            included.iter().zip(&graphs).map(|(&at, graph)| (image.extents[at].start, graph.as_deref())).collect();
        let summaries = infer::solve(image, &functions, group.members.len(), is_whole);
        for (index, summary) in group.members.clone().zip(&summaries) {
            let shared = locked(&self.signatures).get_or_insert(summary.signature.clone()).clone();
            self.slot(index).signature = Some(shared);
        }
        (summaries.into_iter().map(Arc::new).collect(), included)
    }
}
