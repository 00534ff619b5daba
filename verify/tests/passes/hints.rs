//! Wrong results that come with hints made to fit them.

use minidec::ir::{BinaryOp, BlockId, Class, Expr, ExprId, Function, Phi, Stmt, Terminator, UnaryOp, VarId, Width};
use minidec::passes::{Pass, ProofKind, Step, Trace};
use minidec_verify::checker::Checker;
use minidec_verify::{generate, properties};

use crate::checkers::var;
use crate::parse;

fn step(before: ExprId, after: ExprId, operands: &[(ExprId, bool)]) -> Step {
    Step { rule: "wrong", before, after, operands: operands.into(), origin: 0 }
}

/// Runs the property of the `hints` fuzzer, and checks that every checker was given wrong results to refuse.
fn assert_no_forgery_is_proved(seeds: std::ops::Range<u64>) {
    let (mut wrong, least) = (Vec::new(), (seeds.end - seeds.start) as usize / 200);
    for seed in seeds {
        let forgery = generate::forgery(&generate::seeded_bytes(seed));
        let is_wrong =
            properties::forgery_is_not_proved(&forgery).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
        wrong.extend(is_wrong.then_some(forgery.kind));
    }
    for kind in Pass::all().map(|pass| pass.proof) {
        let count = wrong.iter().filter(|&&other| other == kind).count();
        assert!(count >= least, "only {count} wrong results for {kind:?}");
    }
}

#[test]
fn no_forgery_is_proved() {
    assert_no_forgery_is_proved(0..6000);
}

#[test]
#[ignore = "takes minutes"]
fn no_forgery_of_many_is_proved() {
    assert_no_forgery_is_proved(6000..100_000);
}

#[test]
fn a_few_bytes_make_a_valid_forgery() {
    for length in 0..300 {
        let forgery = generate::forgery(&generate::seeded_bytes(length)[..length as usize]);
        assert_eq!((forgery.before.validate(), forgery.after.validate()), (Ok(()), Ok(())));
    }
}

/// The new phi's range would say that `a` is 0, and so that the phi's own block is dead and needs no check.
#[test]
fn an_assignment_cannot_become_a_phi_whose_range_is_trusted() {
    let before = parse("function f(a) -> 32 { b0: if a == 0 goto b1 else b2  b1: return 7  b2: x = a; return x }");
    let (mut after, b2, x) = (before.clone(), BlockId::new(2), var(&before, "x"));
    let zero = after.exprs.constant(0, Width::W32);
    after[b2].stmts.clear();
    after[b2].phis.push(Phi { dst: x, sources: [(BlockId::ENTRY, zero)][..].into() });
    let x = after.exprs.var(x);
    let trace = Trace { steps: vec![step(x, zero, &[(x, true)])], ..Trace::default() };
    assert_eq!(Checker::Values.check(&before, &after, &trace).word(), "refuted");
}

/// The hint for `p` reads `t`, which reads `y`, whose old definition is `p`. True steps then show that `a` is 0.
#[test]
fn a_hint_cannot_be_circular_through_a_hoisted_variable() {
    use BinaryOp::*;
    let before = parse("function f(a) -> 32 { b0: goto b1  b1: p = phi(b0: a); y = p; return a }");
    let (mut after, b1, [a, p, y]) = (before.clone(), BlockId::new(1), ["a", "p", "y"].map(|name| var(&before, name)));
    let exprs = &mut after.exprs;
    let (zero, copy) = (exprs.constant(0, Width::W32), exprs.var_called("t", Width::W32));
    let [a, t, read_y] = [a, copy, y].map(|var| exprs.var(var));
    let or = exprs.binary(Or, t, a);
    let hint = exprs.binary(Add, t, or);
    let steps = [
        (Sub, hint, t, or),
        (Sub, t, t, zero),
        (And, a, or, a),
        (And, a, zero, zero),
        (And, t, or, t),
        (And, t, zero, zero),
    ]
    .map(|(op, left, right, result)| step(exprs.binary(op, left, right), result, &[]));
    after[b1].stmts.clear();
    after[BlockId::ENTRY].stmts = vec![Stmt::assign(y, zero, 0), Stmt::assign(copy, read_y, 0)];
    after[b1].terminator = Terminator::Return([zero][..].into());
    let trace = Trace { phi_values: vec![(p, hint)], steps: steps.into(), ..Trace::default() };
    assert_eq!(Checker::Values.check(&before, &after, &trace).word(), "refuted");
}

/// To z3 the 8-bit constant 256 is 0. To a branch it would be true.
#[test]
fn a_constant_that_does_not_fit_its_width_decides_no_branch() {
    let before = parse("function f(x:8) -> 32 { b0: switch x * 0 { 0 => b1, else b2 }  b1: return 1  b2: return 2 }");
    let (mut after, operand) = (before.clone(), before.blocks[0].terminator.exprs()[0]);
    after.blocks[1].terminator = before.blocks[2].terminator.clone();
    let trace =
        Trace { steps: vec![step(operand, after.exprs.intern(Expr::Const(256), Width::W8), &[])], ..Trace::default() };
    assert_eq!(Checker::Values.check(&before, &after, &trace).word(), "refuted");
}

#[test]
fn a_malformed_hint_costs_the_proof_and_no_more() {
    let mut function = parse("function f(x) -> 32 { b0: goto b1  b1: p = phi(b0: x); return p }");
    let (x, p) = (function.exprs.var(var(&function, "x")), var(&function, "p"));
    let byte = function.exprs.constant(1, Width::W8);
    let mixed = function.exprs.intern(Expr::Binary(BinaryOp::Add, x, byte), Width::W32);
    let shrunk = function.exprs.convert(UnaryOp::Zext, x, Width::W8);
    for bad in [mixed, shrunk, ExprId::new(1000)] {
        for trace in [
            Trace { steps: vec![step(bad, x, &[])], ..Trace::default() },
            Trace { steps: vec![step(x, x, &[(bad, true)])], ..Trace::default() },
            Trace { phi_values: vec![(p, bad)], ..Trace::default() },
            Trace { phi_values: vec![(VarId::new(1000), x)], ..Trace::default() },
        ] {
            assert_eq!(Checker::Values.check(&function, &function, &trace).word(), "undecided");
        }
    }
}

#[test]
fn no_checker_proves_another_frame_or_signature() {
    use ProofKind::*;
    let before = parse("function f(x, y) -> 32 { frame -8..0  b0: store64(frame - 8) = 1; return x - y }");
    let trace = Trace { block_starts: vec![BlockId::ENTRY], ..Trace::default() };
    let verdict = |kind: ProofKind, change: fn(&mut Function)| {
        let mut after = before.clone();
        change(&mut after);
        Checker::of(kind).check(&before, &after, &trace).word()
    };
    for kind in [Values, ControlFlow, Simulation, Specialization, DeadStores, SplitStores, Available, Renaming] {
        assert_eq!(verdict(kind, |_| {}), "proved");
        assert_eq!(verdict(kind, |f| f.stack_slots[0].size = 4), "refuted");
        assert_eq!(verdict(kind, |f| f.params.swap(0, 1)), "refuted");
        assert_eq!(verdict(kind, |f| f.params[0].class = Class::Float), "undecided");
        assert_eq!(verdict(kind, |f| f.results[0].class = Class::Float), "undecided");
    }
}

#[test]
fn a_store_is_dead_only_inside_its_slot_and_under_a_store_from_its_own_base() {
    let verdict = |first: &str, second: &str| {
        let before = parse(&format!(
            "function f() -> 32 {{ frame -16..-8  frame -8..0
             b0: store32({first}) = 1; store32({second}) = 2; return load32(frame - 12) }}"
        ));
        let mut after = before.clone();
        after.blocks[0].stmts.remove(0);
        Checker::of(ProofKind::DeadStores).check(&before, &after, &Trace::default()).word()
    };
    assert_eq!(verdict("frame - 12", "frame - 16 + 4"), "proved");
    assert_eq!(verdict("frame - 12", "frame - 13"), "refuted");
    assert_eq!(verdict("frame - 12", "frame#1 - 12"), "undecided");
    assert_eq!(verdict("frame - 19", "frame - 12"), "refuted");
}
