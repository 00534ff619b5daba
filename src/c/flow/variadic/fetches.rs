//! Finds System V's `va_arg` in the branch that it is compiled to.
//!
//! That takes the next slot of the save area while the list's offset allows, and else the next word on the stack.

use super::{AREA_BYTES, FIRST_VECTOR};
use crate::analysis::{Cfg, Uses};
use crate::ir::{
    Arena, BinaryOp, BlockId, Call, Callee, Class, Expr, ExprId, Function, Intrinsic, Stmt, StmtKind, Terminator,
    UnaryOp, Width,
};

/// Where a list has the address of the stack arguments, and that of the save area.
const OVERFLOW_FIELD: i128 = 8;
const AREA_FIELD: i128 = 16;

/// An address, as a base and an offset.
type Place = (ExprId, i128);

/// Statements between two effects, whose loads all see the same memory.
struct Stretch<'a> {
    exprs: &'a Arena,
    parts: [&'a [Stmt]; 2],
}

impl Stretch<'_> {
    fn resolve(&self, id: ExprId) -> ExprId {
        let mut assignments = self.parts.iter().flat_map(|part| part.iter()).filter_map(Stmt::as_assign);
        assignments.find(|it| self.exprs.var(it.0) == id).map_or(id, |it| self.resolve(it.1))
    }

    fn place(&self, address: ExprId) -> Place {
        let sum = Some(self.resolve(address)).filter(|&sum| !self.exprs.has_load(sum));
        self.exprs.split_offset(sum.unwrap_or(address))
    }

    fn load(&self, id: ExprId, width: Width) -> Option<Place> {
        let Expr::Load(address, _) = self.exprs[self.resolve(id)] else { return None };
        (self.exprs.width(id) == width).then(|| self.place(address))
    }

    /// Whether a statement adds a step to a field.
    fn advances(&self, stmt: &Stmt, field: Place, width: Width, step: i128) -> bool {
        let StmtKind::Store { address, value } = stmt.kind else { return false };
        let (old, added) = self.exprs.split_offset(self.resolve(value));
        (self.place(address), self.load(old, width), added) == (field, Some(field), step)
    }
}

/// One `va_arg`.
struct Fetch {
    list: Place,
    class: Class,
    /// Whether it asks for room for a whole slot, as clang does, and not just for a byte.
    tests_whole_slot: bool,
    join: BlockId,
    arms: [BlockId; 2],
    /// The load of the argument, through the phi of its address.
    load: ExprId,
}

fn find(function: &Function, cfg: &Cfg, uses: &Uses, head: BlockId) -> Option<Fetch> {
    let (exprs, stmts) = (&function.exprs, &function[head].stmts);
    let Terminator::Branch { condition, then, otherwise } = function[head].terminator else { return None };
    let Expr::Binary(op @ (BinaryOp::LtU | BinaryOp::LeU), a, b) = exprs[condition] else { return None };
    let (offset, last, arms) = match (exprs.as_const(a), exprs.as_const(b)) {
        (None, Some(limit)) => (a, limit as i64 - i64::from(op == BinaryOp::LtU), [then, otherwise]),
        (Some(limit), None) => (b, limit as i64 - i64::from(op == BinaryOp::LeU), [otherwise, then]),
        _ => return None,
    };
    let (class, field, step, end) = match last < FIRST_VECTOR {
        true => (Class::Int, 0, 8, FIRST_VECTOR),
        false => (Class::Float, 4, 16, AREA_BYTES),
    };
    let join = match arms.map(|arm| &function[arm].terminator) {
        [&Terminator::Jump(a), &Terminator::Jump(b)] if a == b && (last == end - 1 || last == end - step) => a,
        _ => return None,
    };
    let is_diamond = arms.iter().all(|&arm| cfg.predecessors(arm).len() == 1) && cfg.predecessors(join).len() == 2;
    let [phi] = &function[join].phis[..] else { return None };
    let before = &stmts[stmts.iter().rposition(Stmt::has_effect).map_or(0, |effect| effect + 1)..];
    let [Some((saved, to_saved)), Some((stacked, to_stacked))] = arms.map(|arm| {
        let (store, rest) = function[arm].stmts.split_last().filter(|(_, rest)| !rest.iter().any(Stmt::has_effect))?;
        Some((Stretch { exprs, parts: [before, rest] }, store))
    }) else {
        return None;
    };

    let counter = saved.load(offset, Width::W32)?;
    let list = (counter.0, counter.1 - field);
    let (overflow, area) = ((list.0, list.1 + OVERFLOW_FIELD), (list.0, list.1 + AREA_FIELD));
    let Expr::Binary(BinaryOp::Add, x, y) = exprs[saved.resolve(phi.source(arms[0])?)] else { return None };
    let is_slot = |base, index| {
        matches!(exprs[saved.resolve(index)], Expr::Unary(UnaryOp::Zext | UnaryOp::Sext, narrow)
            if saved.load(narrow, Width::W32) == Some(counter) && saved.load(base, Width::W64) == Some(area))
    };
    let sources_come_first = phi.sources.iter().all(|source| !exprs.has_load(source.1));
    let is_fetch = (is_slot(x, y) || is_slot(y, x))
        && saved.advances(to_saved, counter, Width::W32, step.into())
        && stacked.load(phi.source(arms[1])?, Width::W64) == Some(overflow)
        && stacked.advances(to_stacked, overflow, Width::W64, 8);
    // The list's address has to mean the same at the branch.
    let is_fixed = !exprs.has_load(list.0) && !exprs.has_undefined(list.0);
    (is_diamond && join != head && is_fetch && is_fixed && sources_come_first && uses[phi.dst] == 1).then_some(())?;

    let (after, mut load) = (&function[join], None);
    let mut search = |root| {
        exprs.walk(root, &mut |part| {
            load = load.or(matches!(exprs[part], Expr::Load(at, _) if at == exprs.var(phi.dst)).then_some(part))
        })
    };
    match after.stmts.iter().position(Stmt::has_effect) {
        Some(effect) => after.stmts[..=effect].iter().for_each(|stmt| stmt.for_each_expr(&mut search)),
        None => after.for_each_expr(&mut search),
    }
    let is_promoted = |width| width == Width::W64 || (width, class) == (Width::W32, Class::Int);
    let load = load.filter(|&load| is_promoted(exprs.width(load)))?;
    Some(Fetch { list, class, tests_whole_slot: last != end - 1, join, arms, load })
}

/// Replaces each fetch with a call of `variadic_area` that is given the list and has the argument for its result. If there
/// are any, tells whether they test for a whole slot. Takes SSA.
pub fn fetch_arguments(function: &mut Function) -> Option<bool> {
    let is_bound = |block: &BlockId| {
        let Terminator::Branch { condition, .. } = function[*block].terminator else { return false };
        let is_limit = |id| matches!(function.exprs.as_const(id), Some(40 | 41 | 47 | 48 | 160 | 161 | 175 | 176));
        function.exprs[condition].operands().any(is_limit)
    };
    let mut heads: Vec<_> = function.block_ids().filter(is_bound).collect();
    heads.first()?;
    let (cfg, uses, mut style) = (Cfg::new(function), Uses::new(function), None);
    // Each join becomes a part of its head, so the later ones come first.
    heads.sort_unstable_by_key(|&head| std::cmp::Reverse(cfg.rank(head)));
    for &head in &heads {
        let Some(Fetch { list, class, tests_whole_slot, join, arms, load }) = find(function, &cfg, &uses, head) else {
            continue;
        };
        if *style.get_or_insert(tests_whole_slot) != tests_whole_slot {
            continue;
        }
        let Function { blocks, exprs, .. } = function;
        let argument = exprs.new_version(blocks[join.index()].phis.remove(0).dst, exprs.width(load));
        let value = exprs.var(argument);
        let mut replace = |_: &mut Arena, part| if part == load { value } else { part };
        blocks[join.index()].map_exprs(|root| exprs.rewrite(root, &mut replace));
        let list = if list.1 == 0 { list.0 } else { exprs.binary_const(BinaryOp::Add, list.0, list.1 as u128) };
        let (after, block) = (std::mem::take(&mut blocks[join.index()]), &mut blocks[head.index()]);
        let mut call = Call::new(Callee::Intrinsic(Intrinsic::VariadicArea), &[list], &[]);
        call.results.push((argument, class));
        block.stmts.push(Stmt { kind: StmtKind::Call(Box::new(call)), origin: block.terminator_origin });
        block.stmts.extend(after.stmts);
        (block.terminator, block.terminator_origin) = (after.terminator, after.terminator_origin);
        for next in block.terminator.successors().collect::<Vec<_>>() {
            for phi in &mut blocks[next.index()].phis {
                phi.sources.iter_mut().filter(|source| source.0 == join).for_each(|source| source.0 = head);
                phi.sources.sort_unstable_by_key(|source| source.0);
            }
        }
        arms.into_iter().for_each(|arm| blocks[arm.index()] = Default::default());
    }
    // The offset was loaded for the branch.
    let uses = style.map(|_| Uses::new(function))?;
    let is_needed = |stmt: &Stmt| stmt.as_assign().is_none_or(|(dst, _)| uses[dst] > 0);
    heads.into_iter().for_each(|head| function[head].stmts.retain(is_needed));
    style
}
