//! Passes and folds that are wrong on purpose. The property suite must catch each, and its checker must refute it even
//! when it comes with the hints that a right pass would give.

use minidec::analysis::{Cfg, Dominators};
use minidec::ir::BinaryOp::*;
use minidec::ir::{
    Arena, BinaryOp, BlockId, Expr, ExprId, Form, Function, Intrinsic, Stmt, StmtKind, Terminator, UnaryOp, VarId,
    Width,
};
use minidec::passes::{self, Options, ProofKind, Step, Trace};
use minidec_verify::checker::Checker;
use minidec_verify::{generate, properties};

/// As many functions as the property suite gives `optimize`.
const CASES: u64 = 800;

fn assert_caught(kind: ProofKind, wrong: impl Fn(&mut Function, &mut Trace)) {
    assert_caught_among(generate::from_seed, kind, wrong);
}

pub fn assert_caught_among(generate: fn(u64) -> Function, kind: ProofKind, wrong: impl Fn(&mut Function, &mut Trace)) {
    for seed in 0..CASES {
        let mut before = generate(seed);
        if !matches!(kind, ProofKind::Available | ProofKind::Renaming) {
            passes::to_ssa(&mut before);
        }
        if seed % 2 == 1 && before.form == Form::Ssa {
            passes::optimize(&mut before, &Options { recognize_division: false, ..Options::default() });
        }
        let (mut after, mut trace) = (before.clone(), Trace::default());
        wrong(&mut after, &mut trace);
        // An invalid result would be too easy a catch.
        if after.blocks != before.blocks
            && after.validate().is_ok()
            && properties::pass_is_sound(&before, |f| f.clone_from(&after)).is_err()
        {
            return assert_eq!(Checker::of(kind).check(&before, &after, &trace).word(), "refuted", "{before}\n{after}");
        }
    }
    panic!("the property suite does not catch it");
}

/// A simplifier with one rule.
fn assert_rule_caught(rule: impl Fn(&mut Arena, ExprId) -> Option<ExprId>) {
    assert_caught(ProofKind::Values, |function, trace| {
        function.map_exprs(|exprs, root| {
            exprs.rewrite(root, &mut |exprs, before| {
                let after = rule(exprs, before).unwrap_or(before);
                trace.steps.extend((after != before).then(|| Step {
                    rule: "wrong",
                    before,
                    after,
                    operands: Default::default(),
                    origin: 0,
                }));
                after
            })
        });
    });
}

fn operands(exprs: &Arena, id: ExprId, wanted: BinaryOp) -> Option<(ExprId, ExprId)> {
    if let Expr::Binary(op, a, b) = exprs[id] { (op == wanted).then_some((a, b)) } else { None }
}

fn with_constant(exprs: &Arena, id: ExprId, wanted: BinaryOp) -> Option<(ExprId, u128)> {
    operands(exprs, id, wanted).and_then(|(a, b)| Some((a, exprs.as_const(b)?)))
}

fn operand(exprs: &Arena, id: ExprId, wanted: UnaryOp) -> Option<ExprId> {
    if let Expr::Unary(op, a) = exprs[id] { (op == wanted).then_some(a) } else { None }
}

fn assert_operator_swap_caught(old: BinaryOp, new: BinaryOp) {
    assert_rule_caught(|exprs, id| operands(exprs, id, old).map(|(a, b)| exprs.binary(new, a, b)));
}

fn replace(function: &mut Function, var: VarId, value: ExprId) {
    function.map_exprs(|exprs, root| exprs.replace_vars(root, &mut |read| (read == var).then_some(value)));
}

/// Exchanges each pair of neighbouring statements that `chosen` picks, where neither reads what the other writes.
fn exchange(function: &mut Function, chosen: impl Fn(&Arena, &Stmt, &Stmt) -> bool) {
    for block in function.block_ids() {
        for line in 1..function[block].stmts.len() {
            if chosen(&function.exprs, &function[block].stmts[line - 1], &function[block].stmts[line]) {
                function[block].stmts.swap(line - 1, line);
                if function.validate().is_err() {
                    function[block].stmts.swap(line - 1, line);
                }
            }
        }
    }
}

fn loads(exprs: &Arena, stmt: &Stmt) -> bool {
    stmt.as_assign().is_some_and(|(_, value)| exprs.has_load(value))
}

fn is_store(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Store { .. })
}

fn is_call(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Call(_))
}

fn stores_to_frame(exprs: &Arena, stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Store { address, .. } if matches!(exprs[exprs.split_offset(address).0], Expr::Frame(_)))
}

/// Deletes each statement that `is_dead` picks, given those after it in its block.
fn delete(function: &mut Function, is_dead: impl Fn(&Arena, &Stmt, &[Stmt]) -> bool) {
    for block in &mut function.blocks {
        let old = std::mem::take(&mut block.stmts);
        block.stmts.extend(
            (0..old.len())
                .filter(|&line| !is_dead(&function.exprs, &old[line], &old[line + 1..]))
                .map(|line| old[line].clone()),
        );
    }
}

/// Copies into its dominator the first evaluation that `chosen` picks and whose operands exist there.
fn hoist(function: &mut Function, chosen: impl Fn(&Arena, ExprId) -> bool) {
    let dominators = Dominators::new(&Cfg::new(function));
    for block in function.block_ids().skip(1) {
        let mut found = Vec::new();
        function[block].for_each_expr(|root| {
            function.exprs.walk(root, &mut |id| found.extend(chosen(&function.exprs, id).then_some(id)))
        });
        for id in found {
            let (above, stem, width) =
                (dominators.parent(block).unwrap(), function.exprs.stem("hoisted"), function.exprs.width(id));
            let (dst, mut moved) = (function.exprs.new_var(stem, width), function.clone());
            moved[above].stmts.push(Stmt::assign(dst, id, 0));
            let Function { blocks, exprs, .. } = &mut moved;
            blocks[block.index()].map_exprs(|root| {
                exprs.rewrite(root, &mut |exprs, node| if node == id { exprs.var(dst) } else { node })
            });
            if moved.validate().is_ok() {
                *function = moved;
            }
        }
    }
}

/// Gives blocks other terminators, and tidies up as a pass would.
fn retarget(
    function: &mut Function,
    trace: &mut Trace,
    terminator: impl Fn(&Function, &Cfg, BlockId) -> Option<Terminator>,
) {
    let cfg = Cfg::new(function);
    for block in function.block_ids() {
        function[block].terminator =
            terminator(function, &cfg, block).unwrap_or_else(|| function[block].terminator.clone());
    }
    let cfg = Cfg::new(function);
    for block in function.block_ids() {
        function[block]
            .phis
            .iter_mut()
            .for_each(|phi| phi.sources.retain(|(from, _)| cfg.predecessors(block).contains(from)));
    }
    trace.block_starts = function.block_ids().filter(|&block| cfg.is_reachable(block)).collect();
    function.reorder_blocks(&trace.block_starts);
}

/// Replaces each phi for which `value` has one, and says so in a hint.
fn replace_phis(
    function: &mut Function,
    trace: &mut Trace,
    value: impl Fn(&Function, BlockId, usize) -> Option<ExprId>,
) {
    for block in function.block_ids() {
        for line in (0..function[block].phis.len()).rev() {
            if let Some(value) = value(function, block, line) {
                let dst = function[block].phis.remove(line).dst;
                replace(function, dst, value);
                trace.phi_values.push((dst, value));
            }
        }
    }
}

#[test]
fn a_load_moved_across_a_store() {
    assert_caught(ProofKind::Values, |f, _| exchange(f, |exprs, a, b| loads(exprs, a) && is_store(b)));
}

#[test]
fn a_load_moved_across_a_call() {
    assert_caught(ProofKind::Values, |f, _| exchange(f, |exprs, a, b| loads(exprs, a) && is_call(b)));
}

#[test]
fn two_stores_exchanged() {
    assert_caught(ProofKind::Values, |f, _| exchange(f, |_, a, b| is_store(a) && is_store(b)));
}

#[test]
fn a_store_sunk_below_a_call() {
    assert_caught(ProofKind::Values, |f, _| exchange(f, |_, a, b| is_store(a) && is_call(b)));
}

#[test]
fn a_dead_call_removed() {
    assert_caught(ProofKind::Values, |f, _| {
        delete(f, |_, stmt, _| matches!(&stmt.kind, StmtKind::Call(call) if call.results.is_empty()))
    });
}

#[test]
fn a_store_outside_the_frame_removed() {
    assert_caught(ProofKind::DeadStores, |f, _| {
        delete(f, |exprs, stmt, rest| is_store(stmt) && !stores_to_frame(exprs, stmt) && rest.is_empty())
    });
}

#[test]
fn a_frame_store_removed_though_a_call_sees_it() {
    assert_caught(ProofKind::DeadStores, |f, _| {
        delete(f, |exprs, stmt, rest| stores_to_frame(exprs, stmt) && rest.iter().any(is_call))
    });
}

#[test]
fn a_frame_store_removed_though_a_later_block_reads_it() {
    assert_caught(ProofKind::DeadStores, |f, _| {
        delete(f, |exprs, stmt, rest| stores_to_frame(exprs, stmt) && rest.is_empty())
    });
}

#[test]
fn a_division_hoisted_above_its_guard() {
    assert_caught(ProofKind::Values, |f, _| {
        hoist(f, |exprs, id| operands(exprs, id, DivS).is_some() && !exprs.has_load(id))
    });
}

#[test]
fn a_load_hoisted_above_its_guard() {
    assert_caught(ProofKind::Values, |f, _| hoist(f, |exprs, id| matches!(exprs[id], Expr::Load(..))));
}

#[test]
fn a_copy_across_widths() {
    assert_rule_caught(|exprs, id| {
        let whole = operand(exprs, operand(exprs, id, UnaryOp::Zext)?, UnaryOp::Trunc)?;
        (exprs.width(whole) == exprs.width(id)).then_some(whole)
    });
}

#[test]
fn phis_merged_that_differ_on_one_edge() {
    assert_caught(ProofKind::Values, |f, trace| {
        replace_phis(f, trace, |f, block, line| {
            let phis = &f[block].phis;
            let is_close = |other: &&minidec::ir::Phi| {
                other.sources.iter().zip(&phis[line].sources).filter(|(a, b)| a != b).count() == 1
            };
            phis[..line].iter().find(is_close).map(|other| f.exprs.var(other.dst))
        });
    });
}

#[test]
fn constants_propagated_without_the_back_edge() {
    assert_caught(ProofKind::Values, |f, trace| {
        replace_phis(f, trace, |f, block, line| {
            let sources = &f[block].phis[line].sources;
            Some(sources[0].1).filter(|&first| {
                f.exprs.as_const(first).is_some() && sources[1..].iter().all(|&(from, _)| from >= block)
            })
        });
    });
}

#[test]
fn a_multiplier_one_off() {
    // It folds when the multiplier is within one of the right one.
    assert_rule_caught(|exprs, id| {
        let (product, shift) = with_constant(exprs, operand(exprs, id, UnaryOp::Trunc)?, ShrU)?;
        let (extended, multiplier) = with_constant(exprs, product, Mul)?;
        let x = operand(exprs, extended, UnaryOp::Zext).filter(|&x| exprs.width(x) == exprs.width(id))?;
        let power = 1u128.checked_shl(shift as u32)?;
        let divisor = Some((power + multiplier / 2).checked_div(multiplier)?).filter(|&divisor| divisor > 2)?;
        (power.div_ceil(divisor).abs_diff(multiplier) == 1).then(|| exprs.binary_const(DivU, x, divisor))
    });
}

#[test]
fn a_logical_shift_by_34_taken_for_an_arithmetic_one() {
    assert_rule_caught(|exprs, id| {
        let (product, shift) = with_constant(exprs, operand(exprs, id, UnaryOp::Trunc)?, ShrU)?;
        let shifted = (shift > u128::from(exprs.width(id).bits())).then(|| exprs.binary_const(ShrS, product, shift))?;
        Some(exprs.resize(shifted, exprs.width(id)))
    });
}

#[test]
fn a_signed_comparison_made_unsigned() {
    assert_operator_swap_caught(LtS, LtU);
}

#[test]
fn a_strict_comparison_made_loose() {
    assert_operator_swap_caught(LtU, LeU);
}

#[test]
fn an_or_taken_for_a_sum() {
    assert_operator_swap_caught(Or, Add);
}

#[test]
fn a_difference_commuted() {
    assert_rule_caught(|exprs, id| operands(exprs, id, Sub).map(|(a, b)| exprs.binary(Sub, b, a)));
}

#[test]
fn a_signed_division_by_a_power_of_two_made_a_shift() {
    assert_rule_caught(|exprs, id| {
        let (x, divisor) = with_constant(exprs, id, DivS).filter(|(_, divisor)| divisor.is_power_of_two())?;
        Some(exprs.binary_const(ShrS, x, divisor.ilog2().into()))
    });
}

#[test]
fn a_constant_moved_across_an_inequality() {
    assert_rule_caught(|exprs, id| {
        let (sum, bound) = with_constant(exprs, id, LeU)?;
        with_constant(exprs, sum, Add).map(|(x, addend)| exprs.binary_const(LeU, x, bound.wrapping_sub(addend)))
    });
}

#[test]
fn a_sign_extension_made_a_zero_extension() {
    assert_rule_caught(|exprs, id| operand(exprs, id, UnaryOp::Sext).map(|x| exprs.resize(x, exprs.width(id))));
}

#[test]
fn a_truncation_pushed_through_a_right_shift() {
    assert_rule_caught(|exprs, id| {
        let (x, count) =
            with_constant(exprs, operand(exprs, id, UnaryOp::Trunc)?, ShrU).filter(|_| exprs.width(id).bits() > 1)?;
        let low = exprs.resize(x, exprs.width(id));
        Some(exprs.binary_const(ShrU, low, count))
    });
}

#[test]
fn a_shift_count_taken_modulo_the_width() {
    assert_rule_caught(|exprs, id| {
        let (x, count) = with_constant(exprs, id, Shl)?;
        Some(exprs.binary_const(Shl, x, count % u128::from(exprs.width(x).bits())))
    });
}

#[test]
fn the_carry_flag_read_as_signed_less() {
    let condition = |condition| UnaryOp::Cond(condition);
    assert_rule_caught(|exprs, id| {
        let flags = operand(exprs, id, condition(minidec::ir::Condition::Is(minidec::ir::Flag::Carry)))?;
        Some(exprs.unary(condition(minidec::ir::Condition::Less), flags))
    });
}

#[test]
fn avail_without_its_kills() {
    assert_caught(ProofKind::Available, |f, _| {
        let Function { blocks, exprs, .. } = f;
        for block in blocks {
            let mut names = std::collections::BTreeMap::new();
            for mut stmt in std::mem::take(&mut block.stmts) {
                if let Some((_, value)) =
                    stmt.as_assign().filter(|&(_, value)| exprs.size(value) > 1 && !exprs.has_load(value))
                {
                    let name = *names.entry(value).or_insert_with(|| {
                        let stem = exprs.stem("t");
                        let name = exprs.new_var(stem, exprs.width(value));
                        block.stmts.push(Stmt::assign(name, value, 0));
                        name
                    });
                    stmt.map_exprs(|_| exprs.var(name));
                }
                block.stmts.push(stmt);
            }
        }
    });
}

#[test]
fn ssa_without_phis_at_loops() {
    assert_caught(ProofKind::Renaming, |f, trace| {
        passes::to_ssa(f);
        replace_phis(f, trace, |f, block, line| {
            let sources = &f[block].phis[line].sources;
            Some(sources[0].1).filter(|_| sources[1..].iter().all(|&(from, _)| from >= block))
        });
    });
}

#[test]
fn ssa_with_a_phis_sources_on_the_wrong_edges() {
    assert_caught(ProofKind::Renaming, |f, _| {
        passes::to_ssa(f);
        for block in f.block_ids() {
            for line in 0..f[block].phis.len() {
                let mut wrong = f.clone();
                let sources = &mut wrong[block].phis[line].sources;
                sources[1].1 = sources[0].1;
                if wrong.validate().is_ok() {
                    *f = wrong;
                }
            }
        }
    });
}

#[test]
fn a_loop_run_only_once() {
    assert_caught(ProofKind::ControlFlow, |f, trace| {
        retarget(f, trace, |f, cfg, block| match f[block].terminator {
            Terminator::Branch { then, otherwise, .. } if cfg.is_back_edge(block, then) => {
                Some(Terminator::Jump(otherwise))
            }
            _ => None,
        });
    });
}

#[test]
fn a_branch_with_its_arms_exchanged() {
    assert_caught(ProofKind::ControlFlow, |f, trace| {
        retarget(f, trace, |f, _, block| match f[block].terminator {
            Terminator::Branch { condition, then, otherwise } => {
                Some(Terminator::Branch { condition, then: otherwise, otherwise: then })
            }
            _ => None,
        });
    });
}

#[test]
fn a_jump_threaded_past_statements() {
    assert_caught(ProofKind::ControlFlow, |f, trace| {
        retarget(f, trace, |f, _, block| {
            let mut terminator = f[block].terminator.clone();
            terminator
                .map_successors(|next| if let Terminator::Jump(beyond) = f[next].terminator { beyond } else { next });
            Some(terminator)
        });
    });
}

#[test]
fn a_switch_without_its_first_case() {
    assert_caught(ProofKind::ControlFlow, |f, trace| {
        retarget(f, trace, |f, _, block| match &f[block].terminator {
            &Terminator::Switch { value, ref cases, default } => {
                Some(Terminator::Switch { value, cases: cases.get(1..)?.to_vec(), default })
            }
            _ => None,
        });
    });
}

fn calls(stmt: &Stmt, intrinsic: Intrinsic) -> bool {
    stmt.as_intrinsic() == Some(intrinsic)
}

#[test]
fn an_unread_volatile_load_removed() {
    assert_caught(ProofKind::Values, |f, _| delete(f, |_, stmt, _| calls(stmt, Intrinsic::VolatileLoad)));
}

#[test]
fn a_volatile_store_made_plain() {
    assert_caught(ProofKind::Values, |f, _| {
        for stmt in f.blocks.iter_mut().flat_map(|block| &mut block.stmts) {
            if let (true, StmtKind::Call(call)) = (calls(stmt, Intrinsic::VolatileStore), &stmt.kind) {
                stmt.kind = StmtKind::Store { address: call.args[0].0, value: call.args[1].0 };
            }
        }
    });
}

#[test]
fn a_volatile_load_moved_across_a_store() {
    assert_caught(ProofKind::Values, |f, _| exchange(f, |_, a, b| calls(a, Intrinsic::VolatileLoad) && is_store(b)));
}

#[test]
fn the_release_of_the_stack_removed() {
    assert_caught(ProofKind::Values, |f, _| delete(f, |_, stmt, _| calls(stmt, Intrinsic::StackRestore)));
}

#[test]
fn a_call_taken_never_to_throw() {
    assert_caught(ProofKind::Values, |f, _| {
        for block in f.blocks.iter_mut().filter(|block| block.stmts.iter().any(|stmt| calls(stmt, Intrinsic::Threw))) {
            if let Terminator::Branch { condition, .. } = &mut block.terminator {
                *condition = f.exprs.constant(0, Width::W1);
            }
        }
    });
}

#[test]
fn a_store_sunk_past_the_edge_to_a_handler() {
    assert_caught(ProofKind::Values, |f, _| {
        for id in f.block_ids() {
            if let Terminator::Branch { otherwise, .. } = f[id].terminator
                && f[id].stmts.last().is_some_and(|stmt| calls(stmt, Intrinsic::Threw))
                && let Some(line) = f[id].stmts.iter().rposition(is_store)
            {
                let store = f[id].stmts.remove(line);
                f[otherwise].stmts.insert(0, store);
            }
        }
    });
}

#[test]
fn a_store_removed_from_the_slot_that_escapes_and_not_from_the_other() {
    let before: Function = "function f() { frame -32..-16  frame -16..0  symbol @g = function 0x10
        b0: store64(frame - 32) = 1\n store64(frame#1 - 16) = 2\n call @g(frame#1 - 16)\n return }"
        .parse()
        .unwrap();
    let without = |line| {
        let mut after = before.clone();
        after.blocks[0].stmts.remove(line);
        after
    };
    let verdicts =
        [0, 1].map(|line| Checker::of(ProofKind::DeadStores).check(&before, &without(line), &Trace::default()).word());
    assert_eq!(verdicts, ["proved", "refuted"]);
    let mut optimized = before.clone();
    passes::remove_dead_stores(&mut optimized);
    assert_eq!(optimized.blocks, without(0).blocks);
}

#[test]
fn an_extended_float_rounded_to_a_double() {
    assert_rule_caught(|exprs, id| {
        let is_load = exprs.width(id) == Width::W80 && matches!(exprs[id], Expr::Load(..));
        let double = is_load.then(|| exprs.convert(UnaryOp::FloatResize, id, Width::W64))?;
        Some(exprs.convert(UnaryOp::FloatResize, double, Width::W80))
    });
}
