//! The checkers on faults that sampling misses, and on hints that lie.

use minidec::ir::{BinaryOp, BlockId, Expr, ExprId, Function, StmtKind, Terminator, VarId};
use minidec::passes::{self, ProofKind, Step, Trace};
use minidec_verify::checker::Checker;
use minidec_verify::{oracle, reduce};

use crate::parse;

pub fn var(function: &Function, name: &str) -> VarId {
    (0..function.exprs.var_count()).map(VarId::new).find(|&var| function.exprs.var_name(var) == name).unwrap()
}

fn returned(function: &Function) -> ExprId {
    function.blocks.last().unwrap().terminator.exprs()[0]
}

fn returning(function: &Function, value: impl FnOnce(&mut Function) -> ExprId) -> Function {
    let mut after = function.clone();
    let value = value(&mut after);
    after.blocks.last_mut().unwrap().terminator = Terminator::Return([value][..].into());
    after
}

#[test]
fn a_rewrite_without_hints_is_proved() {
    let before = parse("function f(x, y) -> 32 { b0: both = x & y; return (x ^ y) + both * 2 }");
    let after =
        returning(&before, |f| f.exprs.binary(BinaryOp::Add, f.exprs.var(var(f, "x")), f.exprs.var(var(f, "y"))));
    assert!(Checker::Values.check(&before, &after, &Trace::default()).is_proved());
}

#[test]
fn one_input_in_four_billion_is_found() {
    let before = parse("function f(x) -> 32 { b0: return x * 0x9e3779b1 == 0x12345678 ? 1 : x }");
    let after = returning(&before, |f| f.exprs.var(var(f, "x")));
    assert!(oracle::compare(&before, &after, &[]).is_ok());
    assert_eq!(Checker::Values.check(&before, &after, &Trace::default()).word(), "refuted");
}

#[test]
fn a_load_is_neither_merged_nor_duplicated() {
    let twice = parse("function f(p:64) -> 32 { b0: a = p->field_0; b = p->field_0; return a + b }");
    let merged = returning(&twice, |f| f.exprs.binary_const(BinaryOp::Mul, f.exprs.var(var(f, "a")), 2));
    assert_eq!(Checker::Values.check(&twice, &merged, &Trace::default()).word(), "undecided");
    let reloaded = returning(&twice, |f| {
        let again = f.exprs.load(f.exprs.var(var(f, "p")), minidec::ir::Width::W32);
        f.exprs.binary(BinaryOp::Add, again, f.exprs.var(var(f, "b")))
    });
    assert_eq!(Checker::Values.check(&twice, &reloaded, &Trace::default()).word(), "undecided");
}

#[test]
fn an_unused_division_may_go_but_not_come() {
    let with = parse("function f(x, y) -> 32 { b0: q = x / y; return x }");
    let mut without = with.clone();
    passes::remove_dead_code(&mut without);
    assert!(Checker::Values.check(&with, &without, &Trace::default()).is_proved());
    assert_eq!(Checker::Values.check(&without, &with, &Trace::default()).word(), "refuted");
}

#[test]
fn hints_about_phis_cannot_prove_each_other() {
    let before = parse(
        "function f(n) -> 32 { b0: goto b1  b1: i = phi(b0: 0, b1: i + 1); j = phi(b0: 0, b1: j + 2); if i <u n goto b1 else b2  b2: return j }",
    );
    let (i, j) = (var(&before, "i"), var(&before, "j"));
    let mut after = returning(&before, |f| f.exprs.var(i));
    let [value_i, value_j] = [i, j].map(|var| after.exprs.var(var));
    let [zero, one] = [0, 1].map(|number| after.exprs.constant(number, minidec::ir::Width::W32));
    let next = after.exprs.binary(BinaryOp::Add, value_j, one);
    for phi_values in [
        vec![(j, value_i)],
        vec![(j, value_i), (i, value_j)],
        vec![(j, zero), (j, one)],
        vec![(j, next)],
        vec![(i, zero), (j, zero)],
    ] {
        assert_eq!(Checker::Values.check(&before, &after, &Trace { phi_values, ..Trace::default() }).word(), "refuted");
    }
}

#[test]
fn a_range_that_only_the_wrong_result_has_proves_nothing() {
    let before = parse("function f(x) -> 32 { b0: y = x + 0; return y }");
    let (x, y) = (before.exprs.var(var(&before, "x")), var(&before, "y"));
    let mut after = before.clone();
    let masked = after.exprs.binary_const(BinaryOp::And, x, 255);
    after.blocks[0].stmts[0].kind = StmtKind::Assign { dst: y, value: masked };
    let masked_y = after.exprs.binary_const(BinaryOp::And, after.exprs.var(y), 255);
    let operands = [(after.exprs.var(y), true)][..].into();
    let steps = vec![Step { rule: "circular", before: masked_y, after: after.exprs.var(y), operands, origin: 0 }];
    assert_eq!(Checker::Values.check(&before, &after, &Trace { steps, ..Trace::default() }).word(), "refuted");
}

#[test]
fn a_loop_that_may_not_end_cannot_be_skipped() {
    let before = parse("function f(c:1) -> 32 { b0: goto b1  b1: if c goto b1 else b2  b2: return 1 }");
    let mut after = before.clone();
    after.reorder_blocks(&[BlockId::new(2)]);
    let trace = Trace { block_starts: vec![BlockId::ENTRY], ..Trace::default() };
    assert!(!Checker::of(ProofKind::ControlFlow).check(&before, &after, &trace).is_proved());
}

#[test]
fn a_simulation_loses_no_loop() {
    let before = parse("function f(c:1) -> 32 { b0: goto b1  b1: if c goto b1 else b2  b2: return 1 }");
    let (mut after, block_starts) = (before.clone(), [0, 2].map(BlockId::new).to_vec());
    after[BlockId::ENTRY].terminator = Terminator::Jump(BlockId::new(2));
    after.reorder_blocks(&block_starts);
    assert!(
        !Checker::of(ProofKind::Simulation)
            .check(&before, &after, &Trace { block_starts, ..Trace::default() })
            .is_proved()
    );
}

#[test]
fn a_simulation_assumes_only_the_conditions_that_dominate() {
    let verdict = |graph: &str| {
        let before = parse(&format!("function f(x, c:1) -> 32 {{ {graph}  b2: return x }}"));
        let after = returning(&before, |f| f.exprs.constant(0x1234_5678, minidec::ir::Width::W32));
        Checker::of(ProofKind::Simulation).check(&before, &after, &Trace::default()).word()
    };
    assert_eq!(verdict("b0: if x == 0x12345678 goto b2 else b1  b1: trap"), "proved");
    assert_eq!(verdict("b0: if x == 0x12345678 goto b1 else b2  b1: trap"), "refuted");
    assert_eq!(verdict("b0: if x == 0x12345678 goto b2 else b1  b1: goto b2"), "refuted");
    assert_eq!(verdict("b0: if x == 0x12345678 goto b2 else b2"), "refuted");
}

#[test]
fn a_simulation_neither_moves_a_load_above_a_branch_nor_adds_a_division() {
    for value in ["load32(p)", "7 / x"] {
        let before = parse(&format!(
            "function f(x, p:64) -> 32 {{ b0: if x == 0 goto b1 else b2  b1: return 0  b2: return {value} }}"
        ));
        let (mut after, condition) = (before.clone(), before.blocks[0].terminator.exprs()[0]);
        let merged = after.exprs.select(condition, before.blocks[1].terminator.exprs()[0], returned(&before));
        after.blocks.truncate(1);
        after.blocks[0].terminator = Terminator::Return([merged][..].into());
        assert_eq!(Checker::of(ProofKind::Simulation).check(&before, &after, &Trace::default()).word(), "refuted");
    }
}

#[test]
fn no_block_map_proves_a_wrong_simulation() {
    let before = parse(
        "function f(c:1, p:64) -> 32 { b0: if c goto b1 else b2  b1: goto b3  b2: goto b3
         b3: r = phi(b1: 1, b2: 2); goto b4  b4: store32(p) = r; return 0 }",
    );
    let mut after = before.clone();
    after.blocks[3].phis[0].sources[0].1 = before.blocks[3].phis[0].sources[1].1;
    for map in 0..6usize.pow(4) {
        let block_starts = [0, map % 6, map / 6 % 6, map / 36 % 6, map / 216].map(BlockId::new).to_vec();
        assert!(
            !Checker::of(ProofKind::Simulation)
                .check(&before, &after, &Trace { block_starts, ..Trace::default() })
                .is_proved()
        );
    }
}

#[test]
fn a_function_from_another_arena_is_not_compared_by_its_ids() {
    let [before, after] =
        ["x + 1", "x + 2"].map(|value| parse(&format!("function f(x) -> 32 {{ b0: return {value} }}")));
    assert_eq!(returned(&before), returned(&after));
    assert_eq!(Checker::Values.check(&before, &after, &Trace::default()).word(), "refuted");
}

#[test]
fn the_reducer_keeps_the_fault_and_little_else() {
    let rotates = |function: &Function| {
        let mut found = false;
        function.for_each_expr(|root| {
            function
                .exprs
                .walk(root, &mut |id| found |= matches!(function.exprs[id], Expr::Binary(BinaryOp::RotateLeft, ..)))
        });
        found
    };
    let large = (0..)
        .map(minidec_verify::generate::from_seed)
        .map(|mut function| {
            passes::to_ssa(&mut function);
            function
        })
        .find(|f| f.statement_count() > 40 && rotates(f))
        .unwrap();
    let small = reduce(&large, rotates);
    assert!(
        rotates(&small) && small.validate().is_ok() && small.statement_count() < 5 && small.params.len() < 3,
        "{small}"
    );
}

#[test]
fn a_division_is_found_again_after_zero_is_taken_from_its_dividend() {
    let text = "function f(x, y) -> 32 { b0: z = 0\n return (x - z) / y }";
    let (mut chain, order) =
        (minidec_verify::checker::Chain::default(), [minidec::passes::Pass::named("lvn").unwrap()]);
    minidec::passes::run_passes(
        &mut text.parse().unwrap(),
        &order,
        &Default::default(),
        Some(&mut |stage| chain.extend(stage)),
    );
    assert_eq!((chain.stages > 0, chain.gap), (true, None));
}

#[test]
fn a_rewrite_is_proved_though_its_result_rebuilds_an_operand() {
    let mut function =
        parse("function f(x:64) -> 64 { b0: wide = zext128(x) >>u 1; return wide_div_u(wide, trunc64(wide)) }");
    let (report, chain) = minidec_verify::checker::prove_optimize(&mut function, &Default::default());
    assert_eq!((report.changes_by("simplify") > 0, chain.gap), (true, None));
}
