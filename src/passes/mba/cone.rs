//! The cone of an expression: the definitions that it is computed from, and the cuts through them that are worth a try.
//!
//! As in logic synthesis, a cone grows from its root by the latest definition first. So every prefix of its definitions
//! is a cut, in which each variable is either seen through everywhere or nowhere.

use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::ir::{Arena, Expr, ExprId, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, UnaryOp, VarId, evaluate};

/// A cone stops growing when it has this many leaves that no definition explains.
const MAX_LEAVES: usize = 12;
/// The most cuts of one cone that are tried.
const MAX_CUTS: usize = 4;

/// An assignment that cannot fault, and its place among the assignments.
pub(super) type Definition = (ExprId, u32);

/// One way to end a cone.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// How many of the definitions it sees through.
    pub depth: usize,
    leaves: usize,
    /// Whether some value is read twice above it.
    reconverges: bool,
}

pub(super) struct Cone {
    root: ExprId,
    interior: fn(&Arena, ExprId) -> bool,
    /// The latest first.
    definitions: Vec<(VarId, ExprId)>,
    places: FxHashMap<VarId, usize>,
    /// One for each prefix of the definitions.
    cuts: Vec<Cut>,
}

/// The expressions as one cut shows them.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub exprs: &'a Arena,
    pub cone: &'a Cone,
    pub depth: usize,
}

impl View<'_> {
    /// The definition of a variable above the cut, and else the expression itself.
    pub fn look_through(&self, mut id: ExprId) -> ExprId {
        while let Some(&place) = self.exprs.as_var(id).and_then(|var| self.cone.places.get(&var))
            && place < self.depth
        {
            id = self.cone.definitions[place].1;
        }
        id
    }

    /// The values of two expressions when those below the cut are made up from a seed. `None` if one faults.
    pub fn sample(&self, [a, b]: [ExprId; 2], seed: u32) -> Option<[u128; 2]> {
        let (exprs, mut values) = (self.exprs, vec![0; self.depth]);
        let value_of = |values: &[u128], id| {
            evaluate(exprs, id, &mut |leaf| {
                let known = exprs.as_var(leaf).and_then(|var| values.get(*self.cone.places.get(&var)?));
                let half = |part: u8| u128::from(FxBuildHasher.hash_one((leaf, seed, part, leaf)));
                Some(known.copied().unwrap_or_else(|| (half(0) << 64 | half(1)) & exprs.width(leaf).mask()))
            })
        };
        for place in (0..self.depth).rev() {
            values[place] = value_of(&values, self.cone.definitions[place].1)?;
        }
        Some([value_of(&values, a)?, value_of(&values, b)?])
    }
}

/// The operators in a tree. A cast is free, since the rules move and copy those.
fn operators(exprs: &Arena, id: ExprId) -> usize {
    let mut count = 0;
    exprs.walk(id, &mut |node| count += usize::from(exprs.size(node) > 1 && !is_cast(exprs[node])));
    count
}

pub(super) fn is_cast(expr: Expr) -> bool {
    matches!(expr, Expr::Unary(UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, _))
}

impl Cone {
    /// The cone of the root's operands, through at most `limit` definitions and the nodes that are `interior`.
    pub fn new(
        exprs: &Arena,
        root: ExprId,
        limit: usize,
        definition: impl Fn(VarId) -> Option<Definition>,
        interior: fn(&Arena, ExprId) -> bool,
    ) -> Cone {
        let mut cone = Cone { root, interior, definitions: Vec::new(), places: FxHashMap::default(), cuts: Vec::new() };
        let mut seen = FxHashSet::with_capacity_and_hasher(4 * MAX_LEAVES, FxBuildHasher);
        let (mut frontier, mut leaves, mut reconverges) = (BinaryHeap::new(), 0, false);
        let mut pending: Vec<_> = exprs[root].operands().collect();
        loop {
            while let Some(id) = pending.pop() {
                match exprs[id] {
                    Expr::Const(_) => {}
                    _ if !seen.insert(id) => reconverges = true,
                    Expr::Var(var)
                        if let Some((value, place)) = definition(var)
                            && (exprs.size(value) == 1 || interior(exprs, value)) =>
                    {
                        frontier.push((place, var, value));
                    }
                    expr if interior(exprs, id) => pending.extend(expr.operands()),
                    _ => leaves += 1,
                }
            }
            let depth = cone.definitions.len();
            cone.cuts.push(Cut { depth, leaves: leaves + frontier.len(), reconverges });
            let Some((_, var, value)) = frontier.pop().filter(|_| depth < limit && leaves < MAX_LEAVES) else {
                return cone;
            };
            cone.places.insert(var, depth);
            cone.definitions.push((var, value));
            pending.push(value);
        }
    }

    /// The deepest cut, where most can cancel, unless the cone is tangled. Then the first few waists, at which it has no
    /// more leaves than just above and below: they keep whole what would only be multiplied out.
    pub fn cuts_to_try(&self, needs_reconvergence: bool, is_tangled: bool) -> SmallVec<[Cut; MAX_CUTS]> {
        let usable = |cut: &Cut| cut.reconverges || !needs_reconvergence;
        let is_waist = |cut: &Cut| {
            let neighbours = [cut.depth.wrapping_sub(1), cut.depth + 1].map(|depth| self.cuts.get(depth));
            neighbours.into_iter().flatten().all(|other| cut.leaves <= other.leaves || !usable(other))
        };
        let deepest = self.cuts.last().copied().filter(|cut| usable(cut) && !is_tangled);
        let waists = self.cuts.iter().copied().filter(|cut| usable(cut) && is_waist(cut));
        // A chain has a waist after each step, and one that is no narrower than the last only repeats its work.
        let mut narrowest = [usize::MAX; 2];
        let waists = waists.filter(|cut| {
            let least = &mut narrowest[usize::from(cut.reconverges)];
            cut.leaves < std::mem::replace(least, cut.leaves.min(*least))
        });
        let others = waists.filter(|cut| deepest.is_none_or(|deepest| cut.depth < deepest.depth));
        deepest.into_iter().chain(others).take(MAX_CUTS).collect()
    }

    /// The operators above a cut that only the root needs: the maximum fanout-free cone. What a leaf reads is still needed.
    pub fn at_stake(&self, exprs: &Arena, uses: &[u32], depth: usize) -> usize {
        let (mut pending, mut reads, mut count) = (vec![self.root], vec![0; depth], 0);
        while let Some(id) = pending.pop() {
            if let Some(&place) = exprs.as_var(id).and_then(|var| self.places.get(&var)).filter(|&&it| it < depth) {
                let (var, value) = self.definitions[place];
                reads[place] += 1;
                pending.extend((reads[place] == uses[var.index()].max(1)).then_some(value));
            } else if (self.interior)(exprs, id) {
                count += usize::from(!is_cast(exprs[id]));
                pending.extend(exprs[id].operands());
            }
        }
        count
    }

    /// The definitions of the deepest cut, the earliest first.
    pub fn definitions(&self) -> impl Iterator<Item = (VarId, ExprId)> + '_ {
        self.definitions.iter().rev().copied()
    }

    /// The operators that the function would need for the cone if `value` stood for its root, and the variables of the
    /// cone that would then be dead. `uses` counts the reads in the function as it is.
    pub fn cost(&self, exprs: &Arena, uses: &[u32], value: ExprId) -> (usize, Vec<(VarId, ExprId)>) {
        let mut counts: Vec<_> = self.definitions.iter().map(|(var, _)| i64::from(uses[var.index()])).collect();
        let count = |counts: &mut [i64], id: ExprId, change: i64| {
            exprs.for_each_var(id, &mut |var| _ = self.places.get(&var).map(|&place| counts[place] += change));
        };
        count(&mut counts, self.root, -1);
        count(&mut counts, value, 1);
        let (mut cost, mut dead) = (operators(exprs, value), Vec::new());
        for (place, &(var, definition)) in self.definitions.iter().enumerate() {
            if counts[place] > 0 {
                cost += operators(exprs, definition);
            } else {
                count(&mut counts, definition, -1);
                dead.push((var, definition));
            }
        }
        (cost, dead)
    }

    /// Both sides of a rewrite with the definitions above a cut written out, unless that is more than a checker reads.
    pub fn write_out(&self, exprs: &mut Arena, depth: usize, sides: [ExprId; 2]) -> Option<[ExprId; 2]> {
        let mut written = FxHashMap::default();
        for &(var, definition) in self.definitions[..depth].iter().rev() {
            let value = exprs.replace_vars(definition, &mut |read| written.get(&read).copied());
            written.insert(var, value);
        }
        let sides = sides.map(|side| exprs.replace_vars(side, &mut |read| written.get(&read).copied()));
        sides
            .iter()
            .all(|&side| exprs.size(side) <= MAX_EXPR_SIZE && exprs.depth(side) <= MAX_EXPR_DEPTH)
            .then_some(sides)
    }
}
