//! Splits the frame of unoptimized code by how far its pointers can reach.
//!
//! The function is lifted as if no pointer reached the slots that it reads, and `walk` bounds every access through a
//! pointer into its frame. What those reach goes back into memory, until nothing more does. That is sound by induction:
//! up to the first access to a promoted slot, the trial does all that the machine code does, and so would show it.

mod bytes;
mod domain;
mod library;
mod walk;

use std::ops::Range;

use self::bytes::Bytes;
use self::walk::Walker;
use super::body::Body;
use super::image::Image;
use super::lift;
use super::signatures::{Summaries, Summary};
use super::variables::Locals;

/// How many times the function is lifted on trial.
const MAX_TRIALS: usize = 5;

/// Bytes that accesses tie together, since they overlap.
struct Cluster {
    bytes: Range<i64>,
    /// Whether it is read or is a parameter's home. Any other may be the rest of an array's initializer.
    is_variable: bool,
}

fn clusters(locals: &Locals, read: impl Iterator<Item = Range<i32>>) -> Vec<Cluster> {
    let all = locals.accessed.iter().cloned().chain(read.map(|bytes| (bytes, true)));
    let cluster = |(bytes, is_variable): (Range<i32>, _)| Cluster { bytes: widen(bytes), is_variable };
    let mut found: Vec<_> = all.map(cluster).collect();
    found.sort_unstable_by_key(|cluster| cluster.bytes.start);
    found.dedup_by(|next, run| {
        let overlaps = next.bytes.start < run.bytes.end;
        if overlaps {
            (run.bytes.end, run.is_variable) = (run.bytes.end.max(next.bytes.end), run.is_variable | next.is_variable);
        }
        overlaps
    });
    found
}

fn widen(bytes: Range<i32>) -> Range<i64> {
    bytes.start.into()..bytes.end.into()
}

/// Adds the clusters that go with what stays in memory, and gives the bytes of the others.
fn take_along(kept: &mut Bytes, clusters: &[Cluster]) -> Bytes {
    let mut promoted = Bytes::default();
    for Cluster { bytes, is_variable } in clusters {
        let stays = kept.meets(&(bytes.start - i64::from(!is_variable)..bytes.end));
        if stays { &mut *kept } else { &mut promoted }.insert(bytes.clone());
    }
    promoted
}

/// Takes out of a function's local area what none of its pointers reaches.
pub(super) fn narrow(image: &Image, summaries: &Summaries, body: &mut Body, summary: &Summary) {
    let Some(locals) = body.frame.locals.take() else { return };
    let (whole, mut walker) = (body.frame.clone(), Walker::new(image, summaries));
    let read = lift::read_slots(body, summary).into_iter().map(|(at, width)| at..at + width.bytes() as i32);
    let (clusters, area) = (clusters(&locals, read), widen(whole.memory.clone()));
    let mut kept = Bytes::default();
    locals.taken.iter().for_each(|&at| kept.insert(widen(at..at + 1)));
    let mut promoted = take_along(&mut kept, &clusters);
    let narrowed = |kept: &Bytes| {
        let mut frame = whole.clone();
        frame.exclude(kept.gaps(&area).map(|gap| gap.start as i32..gap.end as i32).filter(|_| kept.meets(&area)));
        frame
    };
    for _ in 0..MAX_TRIALS {
        body.frame = narrowed(&kept);
        // The walk does not see what is stored in a promoted slot, or above the local area.
        let mut unseen = promoted.clone();
        unseen.insert(area.end..i64::MAX);
        locals
            .accessed
            .iter()
            .filter(|it| whole.is_promoted(it.0.start))
            .for_each(|it| unseen.insert(widen(it.0.clone())));
        let Some(reached) = walker.reach(lift::function(image, body, summary), unseen) else { break };
        reached.iter().for_each(|bytes| kept.insert(bytes.start.max(area.start)..bytes.end.min(area.end)));
        if std::mem::replace(&mut promoted, take_along(&mut kept, &clusters)) == promoted {
            return body.frame = narrowed(&kept);
        }
    }
    body.frame = whole;
}
