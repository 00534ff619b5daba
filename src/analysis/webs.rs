//! Coalescing for SSA destruction: which values share a variable, and which parallel copies remain.
//!
//! The values that phis tie together are merged into webs, unless two of them are live at the same point. Points are
//! numbered through the function, so a web's live range is a sorted list of intervals. A phi reads its sources at the
//! last point of the predecessor and writes at the first point of its own block; the copies that remain go on the edge
//! between the two, which is what rules out lost copies.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Cfg, UnionFind};
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Phi, VarId, Width};

/// How many blocks the search for live ranges may visit for each point. Values left over keep their own variables.
const VISITS_PER_POINT: usize = 64;

type Interval = (u32, u32);

/// A parallel copy: phis, each with its source on one edge.
pub type Copies = SmallVec<[(VarId, ExprId); 4]>;

/// One step of a parallel copy, on the copy with this index.
#[derive(Clone, Copy)]
pub enum Move {
    /// Evaluates its source into a temporary, which stands for the source from then on.
    Save(usize),
    /// Writes its source to its web.
    Assign(usize),
}

/// The sets of variables that share a local.
pub struct Webs {
    leaders: Vec<VarId>,
    /// The live range of each leader.
    ranges: Vec<Vec<Interval>>,
    /// The points of each block.
    spans: Vec<Interval>,
}

impl Webs {
    pub fn new(function: &Function, cfg: &Cfg) -> Webs {
        let vars = (0..function.exprs.var_count()).map(VarId::new);
        let (pairs, is_related) = affinities(function, cfg);
        if !is_related.contains(&true) {
            return Webs { leaders: vars.collect(), ranges: Vec::new(), spans: Vec::new() };
        }
        let mut spans = vec![(0, 0); function.blocks.len()];
        let mut point = 1;
        for &block in cfg.reverse_postorder() {
            spans[block.index()] = (point, point + 2 * function[block].stmts.len() as u32 + 2);
            point = spans[block.index()].1 + 1;
        }
        let mut ranges = live_ranges(function, cfg, &is_related, &spans, VISITS_PER_POINT * point as usize);
        // Long ranges would be searched again for every phi between the same two webs.
        let mut interfering = FxHashSet::default();
        let mut webs = UnionFind::new(vars.len());
        for (a, b) in pairs {
            let (mut small, mut large) = (webs.find(a), webs.find(b));
            if ranges[small.index()].len() > ranges[large.index()].len() {
                std::mem::swap(&mut small, &mut large);
            }
            let (few, many) = (&ranges[small.index()], &ranges[large.index()]);
            let pair = (small.min(large), small.max(large));
            if small == large || few.is_empty() || interfering.contains(&pair) {
                continue;
            }
            if few.iter().any(|&interval| overlaps(many, interval)) {
                interfering.insert(pair);
                continue;
            }
            for interval in std::mem::take(&mut ranges[small.index()]) {
                let many = &mut ranges[large.index()];
                many.insert(many.partition_point(|other| *other < interval), interval);
            }
            webs.union(large, small);
        }
        Webs { leaders: vars.map(|var| webs.find(var)).collect(), ranges, spans }
    }

    /// The variable that stands for a web.
    pub fn leader(&self, var: VarId) -> VarId {
        self.leaders[var.index()]
    }

    /// Whether the local of a phi may hold a value that is needed when a block starts.
    pub fn is_live_in(&self, phi: VarId, block: BlockId) -> bool {
        let (range, start) = (&self.ranges[self.leader(phi).index()], self.spans[block.index()].0);
        range.is_empty() || overlaps(range, (start, start))
    }

    /// Whether the local of a phi holds nothing in a block, or from one of its lines on.
    pub fn is_free(&self, phi: VarId, block: BlockId, line: Option<usize>) -> bool {
        let (range, (start, end)) = (&self.ranges[self.leader(phi).index()], self.spans[block.index()]);
        !range.is_empty() && !overlaps(range, (line.map_or(start, |line| start + 1 + 2 * line as u32), end))
    }

    /// The copies that the phis of `to` need on the edge from `from`.
    pub fn copies(&self, function: &Function, from: BlockId, to: BlockId) -> Copies {
        if function[to].phis.is_empty() {
            return Copies::new();
        }
        let copy = |phi: &Phi| {
            let source = phi.source(from)?;
            let is_coalesced =
                function.exprs.as_var(source).is_some_and(|var| self.leader(var) == self.leader(phi.dst));
            (!is_coalesced).then_some((phi.dst, source))
        };
        function[to].phis.iter().filter_map(copy).collect()
    }

    /// Orders a parallel copy, so that no step overwrites what a later one reads.
    pub fn sequentialize(&self, exprs: &Arena, copies: &Copies) -> SmallVec<[Move; 4]> {
        let writers: FxHashMap<_, _> =
            copies.iter().enumerate().map(|(at, &(phi, _))| (self.leader(phi), at)).collect();
        let for_each_overwriter = |at: usize, visit: &mut dyn FnMut(usize)| {
            exprs.for_each_var(copies[at].1, &mut |var| {
                writers
                    .get(&self.leader(var))
                    .filter(|&&other| other != at)
                    .into_iter()
                    .for_each(|&other| visit(other));
            });
        };
        let (mut readers, mut is_saved) = (vec![0; copies.len()], vec![false; copies.len()]);
        (0..copies.len()).for_each(|at| for_each_overwriter(at, &mut |other| readers[other] += 1));
        let mut ready: Vec<_> = (0..copies.len()).rev().filter(|&at| readers[at] == 0).collect();
        let (mut moves, mut stuck) = (SmallVec::new(), 0..copies.len());
        // When only cycles are left (the swap problem), one source is saved, which frees the webs that it reads.
        while let Some(at) = ready.pop().or_else(|| stuck.find(|&at| readers[at] > 0)) {
            moves.push(if readers[at] > 0 { Move::Save(at) } else { Move::Assign(at) });
            if !std::mem::replace(&mut is_saved[at], readers[at] > 0) {
                for_each_overwriter(at, &mut |other| {
                    readers[other] -= 1;
                    ready.extend((readers[other] == 0).then_some(other));
                });
            }
        }
        moves
    }
}

fn overlaps(intervals: &[Interval], (start, end): Interval) -> bool {
    intervals.get(intervals.partition_point(|other| other.1 < start)).is_some_and(|other| other.0 <= end)
}

/// The pairs that are worth merging, the most rewarding first, and the variables among them.
fn affinities(function: &Function, cfg: &Cfg) -> (Vec<(VarId, VarId)>, Vec<bool>) {
    let exprs = &function.exprs;
    let mut is_related = vec![false; exprs.var_count()];
    let (mut round_loops, mut forward, mut moves, mut updates) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for &block in cfg.reverse_postorder() {
        for phi in &function[block].phis {
            is_related[phi.dst.index()] = true;
            for &(from, source) in phi.sources.iter().filter(|(from, _)| cfg.is_reachable(*from)) {
                match exprs.as_var(source) {
                    Some(var) => {
                        is_related[var.index()] = true;
                        let pairs = if cfg.is_back_edge(from, block) { &mut round_loops } else { &mut forward };
                        pairs.push((phi.dst, var));
                    }
                    None => updates.push((phi.dst, source)),
                }
            }
        }
        for (dst, value) in function[block].stmts.iter().filter_map(|stmt| stmt.as_assign()) {
            updates.push((dst, value));
            // A conditional move is an `if` that assigns one variable.
            let is_same = |&var: &VarId| exprs.var_stem(var) == exprs.var_stem(dst);
            let mut kept = choices(exprs, value).into_iter().flatten().filter_map(|arm| exprs.as_var(arm));
            if let Some(old) = kept.clone().find(is_same).or(kept.next_back()) {
                (is_related[dst.index()], is_related[old.index()]) = (true, true);
                moves.push((dst, old));
            }
        }
    }
    // `y = x + 1` joins two webs into one variable that is updated, if the machine code kept both in one register.
    let updates = updates.into_iter().filter_map(|(dst, value)| {
        let old = updated_var(exprs, value)?;
        let is_same = exprs.var_stem(old) == exprs.var_stem(dst)
            && exprs.var_width(old) == exprs.var_width(dst)
            && !may_be_distance(exprs, value);
        (is_same && is_related[dst.index()] && is_related[old.index()]).then_some((dst, old))
    });
    round_loops.reverse();
    round_loops.extend(forward.into_iter().chain(moves).chain(updates));
    (round_loops, is_related)
}

/// The two values of which an expression is one.
fn choices(exprs: &Arena, value: ExprId) -> Option<[ExprId; 2]> {
    use BinaryOp::*;
    match exprs[value] {
        Expr::Select(_, a, b) | Expr::Binary(MinS | MinU | MaxS | MaxU, a, b) => Some([a, b]),
        _ => None,
    }
}

/// Whether a value may be the difference of two pointers, which is another kind of thing than either.
fn may_be_distance(exprs: &Arena, value: ExprId) -> bool {
    let (base, _) = exprs.split_offset(value);
    exprs.width(value) == Width::W64
        && matches!(exprs[base], Expr::Binary(BinaryOp::Sub, _, start) if exprs.is_fixed(start))
}

/// The variable of which an expression looks like the next value.
pub fn updated_var(exprs: &Arena, value: ExprId) -> Option<VarId> {
    use BinaryOp::*;
    match exprs[value] {
        Expr::Binary(Add | Sub | Mul | DivS | DivU | And | Or | Xor | Shl | ShrU | ShrS, left, _) => {
            updated_var(exprs, left)
        }
        Expr::Var(var) => Some(var),
        _ => None,
    }
}

/// The points at which each related variable is live or written. It is empty where that was too costly to find.
fn live_ranges(
    function: &Function,
    cfg: &Cfg,
    is_related: &[bool],
    spans: &[Interval],
    mut budget: usize,
) -> Vec<Vec<Interval>> {
    let exprs = &function.exprs;
    // Parameters are written at point 0, which is in no block.
    let mut written = vec![(None, 0); is_related.len()];
    // The reads of each variable are a linked list, from its last.
    let (mut reads, mut last_reads) = (Vec::new(), vec![u32::MAX; is_related.len()]);
    for &id in cfg.reverse_postorder() {
        let (block, (start, end)) = (&function[id], spans[id.index()]);
        let mut read = |expr, block: BlockId, point: u32| {
            exprs.for_each_var(expr, &mut |var| {
                if is_related[var.index()] {
                    let previous = std::mem::replace(&mut last_reads[var.index()], reads.len() as u32);
                    reads.push((block, point, previous));
                }
            });
        };
        for phi in &block.phis {
            written[phi.dst.index()] = (Some(id), start);
            let sources = phi.sources.iter().filter(|(from, _)| cfg.is_reachable(*from));
            sources.for_each(|&(from, source)| read(source, from, spans[from.index()].1));
        }
        for (stmt, point) in block.stmts.iter().zip((start + 1..).step_by(2)) {
            stmt.for_each_expr(|expr| read(expr, id, point));
            stmt.for_each_def(|var| written[var.index()] = (Some(id), point + 1));
        }
        block.terminator.exprs().iter().for_each(|&expr| read(expr, id, end - 1));
    }

    let mut ranges = vec![Vec::new(); is_related.len()];
    let mut live_in = vec![None; function.blocks.len()];
    let (mut pending, mut found) = (Vec::new(), Vec::new());
    for var in (0..is_related.len()).filter(|&var| is_related[var]).map(VarId::new) {
        let (home, birth) = written[var.index()];
        found.push((birth, birth));
        let own = std::iter::successors(reads.get(last_reads[var.index()] as usize), |read| reads.get(read.2 as usize));
        pending.extend(own.map(|&(block, point, _)| (block, point)));
        while let Some((block, point)) = pending.pop() {
            if home == Some(block) {
                found.push((birth, point));
                continue;
            }
            found.push((spans[block.index()].0, point));
            if live_in[block.index()].replace(var) != Some(var) {
                let edges = cfg.predecessors(block).iter().filter(|&&from| cfg.is_reachable(from));
                pending.extend(edges.map(|&from| (from, spans[from.index()].1)));
            }
        }
        found.sort_unstable();
        let Some(left) = budget.checked_sub(found.len()) else { break };
        budget = left;
        found.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        ranges[var.index()].append(&mut found);
    }
    ranges
}
