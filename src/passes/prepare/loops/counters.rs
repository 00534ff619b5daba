//! Gives a loop its counter back: undoes strength reduction and linear function test replacement.
//!
//! A compiler turns `for (i = a; i < b; i++) p[i]` into the guard `a < b` and a pointer that runs until it equals an end.
//! The guard suggests that the loop makes `b - a` passes. If the distance from the pointer's start to its end is that
//! many steps, as a linear form, the loop tests a counter against `b` again, and its other induction variables are
//! written in terms of the counter. A loop whose distance is a constant needs no guard. In any other loop that has a
//! counter, an offset that grows along with it is its multiple.

use rustc_hash::FxHashMap;

use super::linear::{Atom, Linear, Reader, Span};
use super::{Homes, Rotated, VISITS_PER_BLOCK, blocks_after};
use crate::analysis::{Cfg, Dominators, Ranges};
use crate::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Function, Phi, Stmt, UnaryOp, VarId, Width};
use crate::passes::Trace;
use crate::passes::context::Context;
use crate::passes::prepare::tails::negation;

/// The longest step, in bytes or in counts.
const MAX_STEP: i128 = 1 << 20;

/// A phi that changes by a constant on each pass.
#[derive(Clone, Copy)]
struct Induction {
    var: VarId,
    first: ExprId,
    next: ExprId,
    step: i128,
}

struct Counted {
    span: Span,
    inductions: Vec<Induction>,
    /// The one that the loop tests.
    tested: Induction,
}

pub(in crate::passes) fn run(function: &mut Function, context: &mut Context) -> usize {
    let cfg = &context.cfg;
    let Some((dominators, loops)) = Rotated::find(function, cfg, &context.dominators) else { return 0 };
    let (mut ranges, homes) = (Ranges::on(function, cfg), Homes::new(function));
    let (mut found, mut scaled) = (Vec::new(), 0);
    for looped in &loops {
        let varies = |var: VarId| homes.of(var).is_some_and(|home| dominators.dominates(looped.header, home));
        ranges.assume_path(function, cfg, dominators, looped.header);
        match count(function, &mut ranges, looped, &varies) {
            Some(counted) => found.push((looped, counted)),
            None => scaled += scale_offsets(function, &ranges, looped),
        }
        ranges.forget(0);
    }
    let mut fuel = VISITS_PER_BLOCK * function.blocks.len();
    found.iter().for_each(|(looped, counted)| rewrite(function, &ranges, looped, counted, &mut context.trace));
    for (looped, _) in found
        .iter()
        .filter(|(_, it)| [it.span.first, it.span.end].iter().all(|&it| function.exprs.as_const(it).is_some()))
        .collect::<Vec<_>>()
    {
        close(function, (cfg, dominators), looped, &mut fuel, &mut context.trace);
    }
    found.len() + scaled
}

fn inductions(function: &Function, ranges: &Ranges, looped: &Rotated) -> Vec<Induction> {
    let (exprs, reader) = (&function.exprs, Reader { exprs: &function.exprs, ranges, span: None });
    let induction = |phi: &Phi| {
        let (first, next) = (phi.source(looped.entry)?, phi.source(looped.back)?);
        let step = reader.distance(next, exprs.var(phi.dst)).filter(|step| (1..=MAX_STEP).contains(&step.abs()))?;
        let is_plain = !exprs.has_undefined(first) && exprs.width(first) <= Width::W64;
        is_plain.then_some(Induction { var: phi.dst, first, next, step })
    };
    function[looped.header].phis.iter().filter_map(induction).collect()
}

/// Writes the offsets of a loop of optimized code as multiples of its counter, and gives their number.
fn scale_offsets(function: &mut Function, ranges: &Ranges, looped: &Rotated) -> usize {
    if function[looped.header].phis.len() < 2 || function.exprs.source.is_unoptimized {
        return 0;
    }
    let mut all = inductions(function, ranges, looped);
    let Function { blocks, exprs, .. } = function;
    all.retain(|it| exprs.width(it.first) == Width::W64 && exprs.as_const(it.first).is_some());
    let Some(counter) = all.iter().find(|it| it.step == 1).copied() else { return 0 };
    let start = |exprs: &Arena, it: Induction| exprs.as_const(it.first).unwrap_or(0);
    let is_tested = |it: &Induction| {
        let mut is_read = false;
        exprs.for_each_var(looped.latch.condition, &mut |var| is_read |= var == it.var || exprs.var(var) == it.next);
        is_read
    };
    all.retain(|it| it.step > 1 && !is_tested(it));
    let (origin, header) = (blocks[looped.latch.block.index()].terminator_origin, &mut blocks[looped.header.index()]);
    for &offset in &all {
        let multiple = exprs.binary_const(BinaryOp::Mul, exprs.var(counter.var), offset.step as u128);
        let rest = start(exprs, offset).wrapping_sub(start(exprs, counter).wrapping_mul(offset.step as u128));
        header.phis.retain(|phi| phi.dst != offset.var);
        header.stmts.insert(0, Stmt::assign(offset.var, exprs.binary_const(BinaryOp::Add, multiple, rest), origin));
    }
    all.len()
}

/// How many passes a loop makes, if it goes round while an induction variable differs from an end.
fn count(
    function: &mut Function,
    ranges: &mut Ranges,
    looped: &Rotated,
    varies: &dyn Fn(VarId) -> bool,
) -> Option<Counted> {
    let (Rotated { latch, guard, .. }, exprs) = (*looped, &mut function.exprs);
    let Expr::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), a, b) = exprs[latch.condition] else { return None };
    let width = exprs.width(a);
    if (op == BinaryOp::Ne) != latch.enters
        || exprs.may_fault(latch.condition)
        || !matches!(width, Width::W32 | Width::W64)
    {
        return None;
    }
    let guarded = guard.and_then(|it| {
        let condition = if it.enters { it.condition } else { negation(exprs, it.condition) };
        span_of(exprs, ranges, condition)
    });
    let inductions = inductions(function, ranges, looped);
    let exprs = &mut function.exprs;
    let reader = Reader { exprs, ranges, span: None };
    // The value that the tested variable has to gain, and so the step times the number of passes.
    let distance = |reader: &Reader| {
        let difference = reader.read(a).plus(-1, &reader.read(b), width);
        let (tested, sign) = inductions.iter().find_map(|it| {
            let term = difference.terms.iter().find(|term| term.0 == Atom::Value(exprs.var(it.var)))?;
            Some((*it, width.signed(term.1))).filter(|found| found.1.abs() == 1)
        })?;
        let rest = Linear::of(Atom::Value(exprs.var(tested.var))).plus(-sign, &difference, width);
        let mut is_invariant = true;
        for &(atom, _) in &rest.terms {
            if let Atom::Value(value) = atom {
                exprs.for_each_var(value, &mut |var| is_invariant &= !varies(var));
            }
        }
        let total = rest.plus(-1, &reader.read(tested.first), width).plus(tested.step, &Linear::number(1), width);
        is_invariant.then_some((tested, total))
    };
    let (tested, total) = distance(&reader)?;
    if let Some(total) = total.as_constant(width) {
        let passes =
            Some(total / tested.step).filter(|passes| total % tested.step == 0 && (2..1 << 31).contains(passes))?;
        let start = exprs.as_const(tested.first).map(|first| width.signed(first));
        // A number that runs in longer steps was most likely the counter itself.
        if start.is_some() && width == Width::W32 && tested.step.abs() > 1 {
            return None;
        }
        let start = start.filter(|start| tested.step.abs() == 1 && start.abs() < 1 << 20 && passes < 1 << 30);
        let (first, own) = start.map_or((0, Width::W32), |it| (if tested.step > 0 { it } else { it - passes }, width));
        let [first_value, end] = [first, first + passes].map(|number| exprs.constant(number as u128, own));
        return Some(Counted {
            span: Span { first: first_value, end, signed: true, is_natural: first >= 0 },
            inductions,
            tested,
        });
    }
    let span = guarded.filter(|span| exprs.width(span.end) <= width)?;
    let reader = Reader { span: Some(span), ..reader };
    let passes = match exprs.width(span.end) {
        // With a longer step, the variable could come round to its end sooner.
        own if own == width && tested.step.abs() > 1 => return None,
        own if own == width => reader.read(span.end).plus(-1, &reader.read(span.first), width),
        _ => Linear::of(Atom::Count),
    };
    let is_exact = distance(&reader)?.1.plus(-tested.step, &passes, width).as_constant(width) == Some(0);
    // `for (; n != 0; n--)` is as the source had it.
    let is_plain =
        !span.signed && exprs.as_const(span.first) == Some(0) && tested.step == -1 && tested.first == span.end;
    (is_exact && !is_plain).then_some(Counted { span, inductions, tested })
}

/// The values between the two sides of a guard that holds.
fn span_of(exprs: &mut Arena, ranges: &mut Ranges, condition: ExprId) -> Option<Span> {
    use BinaryOp::*;
    let Expr::Binary(op, a, b) = exprs[condition] else { return None };
    if exprs.may_fault(condition)
        || exprs.has_undefined(condition)
        || !matches!(exprs.width(a), Width::W32 | Width::W64)
    {
        return None;
    }
    let (low, high) = (ranges.of(exprs, a), ranges.of(exprs, b));
    let (first, end, signed) = match (op, exprs.as_const(a), exprs.as_const(b)) {
        (LtS | LtU, ..) => (a, b, op == LtS),
        (Ne, _, Some(0)) => (b, a, false),
        (LeS, _, Some(last)) if high.smax < (high.width.sign_bit() - 1) as i128 => {
            (a, exprs.constant(last + 1, high.width), true)
        }
        (LeU, _, Some(last)) if last < high.width.mask() => (a, exprs.constant(last + 1, high.width), false),
        (LeS, Some(first), _) if low.smin > 0 => (exprs.constant(first - 1, low.width), b, true),
        (LeU, Some(first @ 1..), _) => (exprs.constant(first - 1, low.width), b, false),
        _ => return None,
    };
    let is_natural = [first, end].into_iter().all(|bound| ranges.of(exprs, bound).smin >= 0);
    Some(Span { first, end, signed, is_natural })
}

fn rewrite(function: &mut Function, ranges: &Ranges, looped: &Rotated, counted: &Counted, trace: &mut Trace) {
    let (&Rotated { header, entry, back, latch, .. }, &Counted { span, tested, .. }) = (looped, counted);
    let Function { blocks, exprs, .. } = function;
    let (width, origin) = (exprs.width(span.end), blocks[latch.block.index()].terminator_origin);
    let [less, at_most] = if span.signed { [BinaryOp::LtS, BinaryOp::LeS] } else { [BinaryOp::LtU, BinaryOp::LeU] };
    let reader = Reader { exprs, ranges, span: None };
    let starts = |it: &Induction, step, bound| it.step == step && reader.distance(it.first, bound) == Some(0);
    let is_counter = |it: &&Induction| starts(it, 1, span.first) || it.var == tested.var && starts(it, -1, span.end);
    let counter = counted.inductions.iter().find(is_counter).copied();
    let is_derived = counter.is_none_or(|counter| counter.var != tested.var);
    let counter = counter.unwrap_or_else(|| {
        let stem = exprs.stem("i");
        let [var, next] = [(); 2].map(|()| exprs.new_var(stem, width));
        let sum = exprs.binary_const(BinaryOp::Add, exprs.var(var), 1);
        blocks[latch.block.index()].stmts.push(Stmt::assign(next, sum, origin));
        let mut sources = smallvec::smallvec![(entry, span.first), (back, exprs.var(next))];
        <[_]>::sort_unstable(&mut sources);
        blocks[header.index()].phis.push(Phi { dst: var, sources });
        Induction { var, first: span.first, next: exprs.var(next), step: 1 }
    });
    let is_late = |var| {
        back != latch.block && blocks[back.index()].stmts.iter().any(|it| it.as_assign().is_some_and(|it| it.0 == var))
    };
    let (now, mut is_at_hand) = (exprs.var(counter.var), true);
    exprs.for_each_var(counter.next, &mut |var| is_at_hand &= !is_late(var));
    let next = if is_at_hand { counter.next } else { exprs.binary_const(BinaryOp::Add, now, counter.step as u128) };
    let (goes_on, [lower, upper]) = match counter.step {
        1 => (exprs.binary(less, next, span.end), [at_most, less]),
        _ => (exprs.binary(less, span.first, next), [less, at_most]),
    };
    let bounds = [exprs.binary(lower, span.first, now), exprs.binary(upper, now, span.end)];
    trace.invariants.extend(bounds.map(|bound| (header, bound)));
    let condition = if latch.enters { goes_on } else { negation(exprs, goes_on) };
    blocks[latch.block.index()].terminator.map_exprs(|_| condition);
    for &other in counted.inductions.iter().filter(|it| is_derived && it.var != counter.var) {
        match in_terms_of(exprs, ranges, span, now, other) {
            (value, true) => {
                let header = &mut blocks[header.index()];
                header.phis.retain(|phi| phi.dst != other.var);
                header.stmts.insert(0, Stmt::assign(other.var, value, origin));
            }
            (value, false) if other.var == tested.var => {
                trace.invariants.push((header, exprs.binary(BinaryOp::Eq, exprs.var(other.var), value)))
            }
            _ => {}
        }
    }
}

/// The value of an induction variable from that of the counter, and whether it reads as a subscript does.
fn in_terms_of(exprs: &mut Arena, ranges: &Ranges, span: Span, counter: ExprId, other: Induction) -> (ExprId, bool) {
    let (width, extend) = (exprs.width(other.first), if span.signed { UnaryOp::Sext } else { UnaryOp::Zext });
    let widen = |exprs: &mut Arena, id| {
        if exprs.width(id) < width { exprs.convert(extend, id, width) } else { exprs.resize(id, width) }
    };
    let reader = Reader { exprs, ranges, span: Some(span) };
    let rest = reader.read(other.first).plus(-other.step, &reader.first(span, width), width);
    let base = match rest.terms[..] {
        _ if width < exprs.width(counter) => None,
        [] => Some((None, rest.constant)),
        [(Atom::Value(base), 1)] if exprs.size(base) == 1 => Some((Some(base), rest.constant)),
        _ => exprs.as_const(span.first).filter(|&first| first == 0).map(|_| (Some(other.first), 0)),
    };
    let mut index = widen(exprs, counter);
    if base.is_none() {
        let first = widen(exprs, span.first);
        index = exprs.binary(BinaryOp::Sub, index, first);
    }
    let (start, offset) = base.unwrap_or((Some(other.first), 0));
    let scaled = if other.step == 1 { index } else { exprs.binary_const(BinaryOp::Mul, index, other.step as u128) };
    let sum = start.map_or(scaled, |start| exprs.binary(BinaryOp::Add, start, scaled));
    (if offset == 0 { sum } else { exprs.binary_const(BinaryOp::Add, sum, offset) }, base.is_some())
}

/// Loop-closed SSA: what follows a loop reads the last values of its variables through phis, so that it can be reached
/// without a pass.
fn close(
    function: &mut Function,
    (cfg, dominators): (&Cfg, &Dominators),
    looped: &Rotated,
    fuel: &mut usize,
    trace: &mut Trace,
) {
    let (latch, exit) = (looped.latch.block, looped.latch.exit);
    let Some(after) = blocks_after(cfg, dominators, looped, fuel).filter(|_| cfg.predecessors(exit).len() == 1) else {
        return;
    };
    let Function { blocks, exprs, .. } = function;
    let last = blocks[looped.header.index()].phis.iter().filter_map(|phi| exprs.as_var(phi.source(latch)?));
    let mut closed: FxHashMap<VarId, Option<VarId>> = last.map(|var| (var, None)).collect();
    let mut phis = Vec::new();
    let mut rename = |exprs: &mut Arena, root: ExprId| {
        exprs.rewrite(root, &mut |exprs, id| {
            let Some((var, slot)) = exprs.as_var(id).and_then(|var| Some((var, closed.get_mut(&var)?))) else {
                return id;
            };
            let dst = *slot.get_or_insert_with(|| {
                let dst = exprs.new_version(var, exprs.width(id));
                phis.push(Phi { dst, sources: smallvec::smallvec![(latch, id)] });
                trace.invariants.push((exit, exprs.binary(BinaryOp::Eq, exprs.var(dst), id)));
                dst
            });
            exprs.var(dst)
        })
    };
    for block in after.into_iter().filter(|&block: &BlockId| dominators.dominates(exit, block)) {
        blocks[block.index()].map_exprs(|root| rename(exprs, root));
        for &next in cfg.successors(block) {
            blocks[next.index()].map_sources_from(block, |root| rename(exprs, root));
        }
    }
    blocks[exit.index()].phis.extend(phis);
}
