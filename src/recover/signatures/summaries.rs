//! Works out signatures on demand, for a group of functions at a time.
//!
//! An ordinary file is one group. A huge one is cut into groups by address, each solved with its callees to a bounded
//! depth. The groups depend on the file alone, so a function prints the same whichever others are asked for.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashSet;

use super::graph::SummaryGraph;
use super::infer;
use super::signature::{Signature, Summary};
use crate::recover::body::Body;
use crate::recover::error::LiftError;
use crate::recover::image::Image;
use crate::recover::trim::trim;

/// A file with no more code than this is solved as a whole.
const WHOLE_FILE_BYTES: u64 = 4 << 20;
/// The code in one group of a larger file.
const GROUP_BYTES: u64 = 64 << 10;
/// How many calls away from a group functions are still read.
const CALLEE_DEPTH: usize = 2;
/// The same for the callees of a function that calls only known code, which may spare registers that its callers use.
const SELF_CONTAINED_DEPTH: usize = 8;

struct Group {
    /// Positions among the image's extents.
    members: Range<usize>,
    /// The next member that no thread has begun to summarize.
    unclaimed: AtomicUsize,
    summaries: OnceLock<Vec<Summary>>,
}

pub(crate) struct Summaries {
    groups: Vec<Group>,
    graphs: Vec<OnceLock<Option<Box<SummaryGraph>>>>,
    /// In a file of one group, each function as it was decoded for its graph, until it is first lifted.
    decoded: Vec<Mutex<Option<Body>>>,
}

impl Summaries {
    pub fn new(image: &Image) -> Summaries {
        let extents = &image.extents;
        let is_whole = extents.iter().map(|extent| extent.size).sum::<u64>() <= WHOLE_FILE_BYTES;
        let mut start = 0;
        let group = |members: &[_]| {
            let members = start..start + members.len();
            start = members.end;
            Group { unclaimed: members.start.into(), members, summaries: OnceLock::new() }
        };
        let groups = extents.chunk_by(|a, b| is_whole || a.start / GROUP_BYTES == b.start / GROUP_BYTES).map(group);
        let decoded = extents.iter().filter(|_| is_whole).map(|_| Mutex::default()).collect();
        Summaries { groups: groups.collect(), decoded, graphs: extents.iter().map(|_| OnceLock::new()).collect() }
    }

    /// The summary of a function that starts one of the image's extents.
    pub(in crate::recover) fn of(&self, image: &Image, entry: u64) -> &Summary {
        let index = image.extent_index(entry).expect("only a function that was found is lifted");
        let group = &self.groups[self.groups.partition_point(|group| group.members.end <= index)];
        // Threads that wait for one group share the work of building its graphs.
        while group.summaries.get().is_none() {
            let member = group.unclaimed.fetch_add(1, Ordering::Relaxed);
            if member >= group.members.end {
                break;
            }
            self.graph(image, member);
        }
        &group.summaries.get_or_init(|| self.solve(image, group))[index - group.members.start]
    }

    /// The signature of the function at an address, if one lies there whose code can be followed.
    pub(in crate::recover) fn signature(&self, image: &Image, entry: u64) -> Option<Arc<Signature>> {
        self.graph(image, image.extent_index(entry)?).map(|_| self.of(image, entry).signature.clone())
    }

    pub(in crate::recover) fn body(&self, image: &Image, entry: u64) -> Result<Body, LiftError> {
        let kept = image.extent_index(entry).and_then(|index| self.decoded.get(index)?.lock().ok()?.take());
        kept.map_or_else(|| Body::recover(image, entry), Ok)
    }

    fn graph(&self, image: &Image, index: usize) -> Option<&SummaryGraph> {
        let make = || {
            let extent = Some(image.extents[index]).filter(|extent| !extent.is_fragment)?;
            let mut body = Body::recover(image, extent.start).ok()?;
            let graph = Box::new(SummaryGraph::new(image, &body));
            if let Some(Ok(mut kept)) = self.decoded.get(index).map(Mutex::lock) {
                trim(&mut body.code.insts);
                trim(&mut body.code.blocks);
                body.stack.trim();
                *kept = Some(body);
            }
            Some(graph)
        };
        self.graphs[index].get_or_init(make).as_deref()
    }

    fn solve(&self, image: &Image, group: &Group) -> Vec<Summary> {
        let is_whole = self.groups.len() == 1;
        let mut included: Vec<usize> = group.members.clone().collect();
        let (mut seen, mut level) = (FxHashSet::default(), 0..included.len());
        for depth in 0..if is_whole { 0 } else { SELF_CONTAINED_DEPTH } {
            for position in level.clone() {
                let Some(graph) = self.graph(image, included[position]) else { continue };
                let callees = graph.sites.iter().map(|site| site.target.and_then(|at| image.extent_index(at)));
                if depth < CALLEE_DEPTH
                    || callees.clone().zip(&graph.sites).all(|(at, site)| at.is_some() || !site.returns)
                {
                    included.extend(callees.flatten().filter(|at| !group.members.contains(at) && seen.insert(*at)));
                }
            }
            level = level.end..included.len();
        }
        let functions: Vec<_> = included.iter().map(|&at| (image.extents[at].start, self.graph(image, at))).collect();
        infer::solve(image, &functions, group.members.len(), is_whole)
    }
}
