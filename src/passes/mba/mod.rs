//! Simplifies mixed boolean-arithmetic (MBA), and folds opaque predicates.
//!
//! There is no list of identities. An expression is taken, with the definitions that it reads (`cone`), to a normal form
//! (`normalize`): a polynomial modulo 2^n in conjunctions of its atoms. `(x ^ y) + 2 * (x & y)` is
//! `x + y - 2 (x & y) + 2 (x & y)` there. A short expression for that form is then searched for (`synthesize`), and is
//! taken only if the function has fewer operators with it.
//!
//! A comparison is constant if the normal forms of its sides say so, and any value is if every case of its leaves' low
//! bits gives the same (`low_bits`).

mod bitwise;
mod boolean;
mod cone;
mod limits;
mod linear;
mod low_bits;
mod normalize;
mod polynomial;
mod prefilter;
mod shorten;
mod synthesize;
mod terms;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use self::cone::{Cone, Cut, Definition, View};
use self::limits::Limits;
use self::normalize::{Normalizer, is_algebraic};
use self::prefilter::Prefilter;
use self::shorten::{Costs, Plan};
use super::context::Context;
use super::{READABLE_SIZE, Step};
use crate::ir::{Arena, BinaryOp, Block, Expr, ExprId, Function, MAX_EXPR_DEPTH, MAX_EXPR_SIZE, VarId, Width};

/// A value that so many definitions lead to is tangled if it has no shorter spelling. Each next step would repeat the work.
const LONG_CHAIN: usize = 48;

/// What is known of a variable that is assigned a value which cannot fault.
#[derive(Clone, Copy)]
struct Assigned {
    definition: Definition,
    prefilter: Prefilter,
}

struct Sweep {
    /// For each variable, one more than its place in `assigned`, or zero.
    places: Vec<u32>,
    assigned: Vec<Assigned>,
    /// The reads of each variable. They are counted once there is a candidate.
    uses: Vec<u32>,
    is_thorough: bool,
    steps: Vec<Step>,
    origin: u64,
    /// Whether the current statement has a region that is tangled.
    met_tangle: bool,
}

pub(super) fn run(function: &mut Function, context: &mut Context) -> usize {
    let (places, (assigned, uses, steps)) = (vec![0; function.exprs.var_count()], Default::default());
    let mut sweep =
        Sweep { places, assigned, uses, is_thorough: context.is_thorough, steps, origin: 0, met_tangle: false };
    let (Function { blocks, exprs, .. }, mut changes) = (function, 0);
    for &id in context.cfg.reverse_postorder() {
        let at = id.index();
        for line in 0..blocks[at].stmts.len() {
            let stmt = &blocks[at].stmts[line];
            sweep.origin = stmt.origin;
            if let Some((dst, old)) = stmt.as_assign() {
                let (new, prefilter) = sweep.root(blocks, exprs, old);
                sweep.define(exprs, dst, new, prefilter);
                if new != old {
                    blocks[at].stmts[line].map_exprs(|_| new);
                    changes += 1;
                }
                continue;
            }
            let mut has_candidate = sweep.is_thorough;
            stmt.for_each_expr(|root| _ = (exprs.size(root) > 1).then(|| sweep.scan(exprs, root, &mut has_candidate)));
            if has_candidate {
                // The reads are counted in the function as it stands, so it keeps the statement meanwhile.
                let mut stmt = stmt.clone();
                stmt.map_exprs(|old| sweep.operand(blocks, exprs, old, &mut changes));
                blocks[at].stmts[line] = stmt;
            }
        }
        sweep.origin = blocks[at].terminator_origin;
        for place in 0..blocks[at].terminator.exprs().len() {
            let new = sweep.operand(blocks, exprs, blocks[at].terminator.exprs()[place], &mut changes);
            blocks[at].terminator.map_exprs(replacing(place, new));
        }
    }
    // By now every definition that a source can read is known.
    for at in 0..blocks.len() {
        for line in 0..blocks[at].phis.len() {
            for edge in 0..blocks[at].phis[line].sources.len() {
                let (from, old) = blocks[at].phis[line].sources[edge];
                if exprs.size(old) > 1 {
                    sweep.origin = blocks[from.index()].terminator_origin;
                    blocks[at].phis[line].sources[edge].1 = sweep.operand(blocks, exprs, old, &mut changes);
                }
            }
        }
    }
    context.trace.steps = sweep.steps;
    changes
}

/// Maps the expression at one place of a statement or a terminator to a new one.
fn replacing(place: usize, new: ExprId) -> impl FnMut(ExprId) -> ExprId {
    let mut places = 0..;
    move |old| if places.next() == Some(place) { new } else { old }
}

/// Whether a load would be made twice.
fn repeats_a_load(exprs: &Arena, root: ExprId) -> bool {
    let (mut seen, mut repeats) = (FxHashSet::default(), false);
    if exprs.has_load(root) {
        exprs.walk(root, &mut |id| repeats |= matches!(exprs[id], Expr::Load(..)) && !seen.insert(id));
    }
    repeats
}

impl Sweep {
    fn define(&mut self, exprs: &Arena, var: VarId, value: ExprId, prefilter: Prefilter) {
        if !exprs.may_fault(value) && !exprs.has_undefined(value) {
            self.assigned.push(Assigned { definition: (value, self.assigned.len() as u32), prefilter });
            self.places[var.index()] = self.assigned.len() as u32;
        }
    }

    #[inline]
    fn assigned(&self, var: VarId) -> Option<&Assigned> {
        self.assigned.get((self.places[var.index()] as usize).wrapping_sub(1))
    }

    fn cone(&self, exprs: &Arena, root: ExprId, limit: usize, interior: fn(&Arena, ExprId) -> bool) -> Cone {
        Cone::new(exprs, root, limit, |var| Some(self.assigned(var)?.definition), interior)
    }

    /// Simplifies a value that is assigned to no variable, and counts a change.
    #[inline]
    fn operand(&mut self, blocks: &[Block], exprs: &mut Arena, old: ExprId, changes: &mut usize) -> ExprId {
        let (new, _) = self.root(blocks, exprs, old);
        *changes += usize::from(new != old);
        new
    }

    /// Simplifies what a statement evaluates. Most are turned down by one walk that changes nothing.
    #[inline]
    fn root(&mut self, blocks: &[Block], exprs: &mut Arena, root: ExprId) -> (ExprId, Prefilter) {
        let mut has_candidate = self.is_thorough;
        let prefilter = self.scan(exprs, root, &mut has_candidate);
        if has_candidate && !exprs.has_undefined(root) {
            self.candidate(blocks, exprs, root)
        } else {
            (root, prefilter)
        }
    }

    #[inline(never)]
    fn candidate(&mut self, blocks: &[Block], exprs: &mut Arena, root: ExprId) -> (ExprId, Prefilter) {
        self.met_tangle = false;
        let new = self.tree(blocks, exprs, root, false);
        let new = if exprs.depth(new) <= MAX_EXPR_DEPTH && exprs.size(new) <= MAX_EXPR_SIZE { new } else { root };
        (new, self.scan(exprs, new, &mut false).tangled_if(self.met_tangle))
    }

    fn count_reads(&mut self, blocks: &[Block], exprs: &Arena) {
        if self.uses.is_empty() {
            self.uses = vec![0; exprs.var_count()];
            for block in blocks {
                block.phis.iter().flat_map(|phi| &phi.sources).for_each(|&(_, source)| self.count(exprs, source, 1));
                block.for_each_expr(|root| self.count(exprs, root, 1));
            }
        }
    }

    #[inline(always)]
    fn scan(&self, exprs: &Arena, id: ExprId, has_candidate: &mut bool) -> Prefilter {
        match exprs[id] {
            Expr::Const(_) => Prefilter::default(),
            Expr::Var(var) => self.assigned(var).map_or(Prefilter::leaf(id), |assigned| assigned.prefilter),
            _ => self.scan_operator(exprs, id, has_candidate),
        }
    }

    fn scan_operator(&self, exprs: &Arena, id: ExprId, has_candidate: &mut bool) -> Prefilter {
        let operands = match exprs[id] {
            Expr::Binary(_, a, b) => [self.scan(exprs, a, has_candidate), self.scan(exprs, b, has_candidate)],
            Expr::Unary(_, a) => [self.scan(exprs, a, has_candidate), Prefilter::default()],
            expr => {
                expr.operands().for_each(|operand| _ = self.scan(exprs, operand, has_candidate));
                return Prefilter::leaf(id);
            }
        };
        let prefilter = Prefilter::of(exprs, id, operands);
        *has_candidate |= prefilter.may_reconverge() || prefilter.may_cancel();
        prefilter
    }

    fn count(&mut self, exprs: &Arena, id: ExprId, change: i32) {
        exprs
            .for_each_var(id, &mut |var| self.uses[var.index()] = self.uses[var.index()].saturating_add_signed(change));
    }

    /// Works bottom-up, and on each region of algebraic operators of one width from its top.
    fn tree(&mut self, blocks: &[Block], exprs: &mut Arena, id: ExprId, is_inner: bool) -> ExprId {
        if exprs.size(id) == 1 {
            return id;
        }
        let (in_region, width) = (is_algebraic(exprs, id), exprs.width(id));
        let id =
            exprs.map_operands(id, |exprs, it| self.tree(blocks, exprs, it, in_region && exprs.width(it) == width));
        let is_top = in_region && !is_inner && !matches!(exprs[id], Expr::Unary(_, a) if exprs.width(a) < width);
        if !is_top && !could_be_opaque(exprs, id) {
            return id;
        }
        let prefilter = self.scan(exprs, id, &mut false);
        if prefilter.may_reconverge()
            && could_be_opaque(exprs, id)
            && let Some(constant) = self.fold(blocks, exprs, id, prefilter.is_tangled())
        {
            return constant;
        }
        let needs_reconvergence = !self.is_thorough && !prefilter.may_cancel();
        let is_candidate = is_top && (prefilter.may_reconverge() || !needs_reconvergence);
        is_candidate
            .then(|| self.shorten(blocks, exprs, id, needs_reconvergence, prefilter.is_tangled()))
            .flatten()
            .unwrap_or(id)
    }

    /// The constant that an opaque predicate is.
    fn fold(&mut self, blocks: &[Block], exprs: &mut Arena, root: ExprId, is_tangled: bool) -> Option<ExprId> {
        let by_cases = self.cone(exprs, root, Limits::TANGLED.definitions, low_bits::is_followed);
        let cuts = by_cases.cuts_to_try(true, is_tangled);
        let view = |cut: &Cut| View { exprs, cone: &by_cases, depth: cut.depth };
        let found = cuts.iter().find_map(|cut| Some((cut.depth, low_bits::constant_value(view(cut), root)?)));
        let (cone, (depth, value)) = match (found, exprs[root]) {
            (Some(found), _) => (by_cases, found),
            (None, Expr::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne | BinaryOp::LeU | BinaryOp::LtU), a, b)) => {
                let limits = Limits::new(is_tangled, self.is_thorough);
                let cone = self.cone(exprs, root, limits.definitions, is_algebraic);
                let found = cone.cuts_to_try(true, is_tangled).into_iter().find_map(|Cut { depth, .. }| {
                    Some((depth, compare(View { exprs, cone: &cone, depth }, limits, op, [a, b])?.into()))
                })?;
                (cone, found)
            }
            _ => return None,
        };
        let constant = exprs.constant(value, exprs.width(root));
        let sides = cone.write_out(exprs, depth, [root, constant])?;
        self.count_reads(blocks, exprs);
        self.commit(exprs, &cone, "opaque_predicate", &[sides], [root, constant]);
        Some(constant)
    }

    /// A spelling of a region with which the function has fewer operators.
    fn shorten(
        &mut self,
        blocks: &[Block],
        exprs: &mut Arena,
        root: ExprId,
        needs_reconvergence: bool,
        is_tangled: bool,
    ) -> Option<ExprId> {
        let limits = Limits::new(is_tangled, self.is_thorough);
        let cone = self.cone(exprs, root, limits.definitions, is_algebraic);
        let cuts = Some(cone.cuts_to_try(needs_reconvergence, is_tangled)).filter(|cuts| !cuts.is_empty())?;
        self.count_reads(blocks, exprs);
        let costs = Costs::new(exprs, &cone, &self.uses);
        let ((mut least, _), mut best) = (cone.cost(exprs, &self.uses, root), None);
        'cuts: for Cut { depth, .. } in cuts {
            let at_stake = cone.at_stake(exprs, &self.uses, depth);
            for unshifts in [false, true] {
                let plan = Plan::new(View { exprs, cone: &cone, depth }, &costs, (root, at_stake), limits, unshifts);
                self.met_tangle |= plan.is_tangled;
                let mut made = Vec::new();
                let new = plan.apply(exprs, root, &mut made);
                if new != root
                    && exprs.size(new) <= exprs.size(root).max(4 * READABLE_SIZE)
                    && let (cost, _) = cone.cost(exprs, &self.uses, new)
                    // A rule may spell a sum with more nodes, so of two with as many operators only `~x` wins.
                    && (cost < least || cost == least && exprs.size(new) == 2 && exprs.size(root) == 3)
                    && !repeats_a_load(exprs, new)
                    && let Some(steps) = made.into_iter().map(|sides| cone.write_out(exprs, depth, sides)).collect()
                {
                    (least, best) = (cost, Some::<(_, Vec<_>)>((new, steps)));
                    if plan.is_minimal {
                        break 'cuts;
                    }
                }
                if !plan.saw_shifted_mask {
                    break;
                }
            }
        }
        self.met_tangle |= best.is_none() && cone.definitions().count() >= LONG_CHAIN;
        let (new, steps) = best?;
        self.commit(exprs, &cone, "mba", &steps, [root, new]);
        Some(new)
    }

    /// Records a rewrite, and keeps the counts of reads true.
    fn commit(
        &mut self,
        exprs: &Arena,
        cone: &Cone,
        rule: &'static str,
        steps: &[[ExprId; 2]],
        [old, new]: [ExprId; 2],
    ) {
        let origin = self.origin;
        self.steps.extend(steps.iter().map(|&[before, after]| Step {
            rule,
            before,
            after,
            operands: SmallVec::new(),
            origin,
        }));
        let (_, dead) = cone.cost(exprs, &self.uses, new);
        self.count(exprs, new, 1);
        dead.into_iter().map(|(_, value)| value).chain([old]).for_each(|gone| self.count(exprs, gone, -1));
    }
}

/// Whether a node has so few values that it may have only one: a condition, some low bits or a remainder.
fn could_be_opaque(exprs: &Arena, id: ExprId) -> bool {
    low_bits::is_followed(exprs, id)
        && match exprs[id] {
            Expr::Binary(BinaryOp::And | BinaryOp::RemU | BinaryOp::RemS, _, b)
                if let Some(mask) = exprs.as_const(b) =>
            {
                mask <= 256
            }
            Expr::Binary(..) => exprs.width(id) == Width::W1,
            _ => false,
        }
}

/// The outcome of a comparison, if its sides differ by a constant or the bits of one are among those of the other.
fn compare(view: View<'_>, limits: Limits, op: BinaryOp, [a, b]: [ExprId; 2]) -> Option<bool> {
    let width = Some(view.exprs.width(a)).filter(|&width| width != Width::W1)?;
    let mut normalizer = Normalizer::new(view, width, limits, false);
    // A sample refutes nearly every ordinary comparison, such as that of a carry, in less time than the algebra.
    if let BinaryOp::Eq | BinaryOp::Ne = op {
        let [one, other] = [0, 1].map(|seed| view.sample([a, b], seed).map(|[a, b]| a.wrapping_sub(b) & width.mask()));
        one.zip(other).is_none_or(|(one, other)| one == other).then_some(())?;
        let difference = normalizer.polynomial(a)?.minus(&normalizer.polynomial(b)?).as_constant()?;
        return Some((difference == 0) == (op == BinaryOp::Eq));
    }
    let (less, greater) = if op == BinaryOp::LeU { (a, b) } else { (b, a) };
    view.sample([less, greater], 0).is_none_or(|[less, greater]| less & !greater == 0).then_some(())?;
    let excess = normalizer.bitwise(less)?.combine(&normalizer.bitwise(greater)?, |less, greater| less & !greater)?;
    (excess.rows[..] == [0]).then_some(op == BinaryOp::LeU)
}
