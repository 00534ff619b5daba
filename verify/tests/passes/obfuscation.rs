//! Mixed boolean-arithmetic, opaque predicates and flattened control flow: what is undone, and what the checkers refuse.

use minidec::ir::{Arena, BinaryOp, BlockId, Expr, ExprId, Formulas, Function, Terminator, Width, evaluate};
use minidec::passes::{self, Options, Pass, ProofKind, Stage, Trace};
use minidec_verify::checker::{Checker, prove_all_passes};
use minidec_verify::expressions::{prove_equal, simplify};
use minidec_verify::prover::{Claim, Verdict, holds_by_algebra};
use minidec_verify::{generate, properties};

use crate::parse;

fn operators(exprs: &Arena, id: ExprId) -> usize {
    let mut count = 0;
    exprs.walk(id, &mut |node| count += usize::from(exprs.size(node) > 1));
    count
}

fn by_algebra(exprs: &Arena, a: ExprId, b: ExprId) -> bool {
    holds_by_algebra(&Claim { exprs: exprs.clone(), equations: vec![(a, b)], ..Claim::default() })
}

fn simplified(text: &str, width: Width) -> String {
    let mut formulas = Formulas::new(width);
    let id = formulas.parse(text).unwrap();
    let outcome = simplify(&mut formulas.exprs, id, &Options::default());
    assert_eq!((outcome.verdict, outcome.report.converged), (Verdict::Proved, true), "{text}");
    formulas.display(outcome.result)
}

#[test]
fn each_kind_of_mixture_comes_back_plain() {
    for (text, plain) in [
        ("(x ^ y) + 2 * (x & y)", "x + y"),
        ("-x - 1", "~x"),
        ("7 * (x | y) - 7 * (x & ~y) - 6 * y + 5 * (x & y & z) + 5 * (~x & y & z) - 5 * (y & z)", "y"),
        ("(x | 0x1234) - (x & 0x1234) + y", "(x ^ 0x1234) + y"),
        ("(x & 0x55) + (x & 0xaa) + (x & ~0xff)", "x"),
        ("(x ^ 0x1234) + (x * 2 & 0x2468)", "x + 4660"),
        ("(x & y) * (x | y) + (x & ~y) * (~x & y)", "x * y"),
        ("(x & 77) * (x | 77) + (x & ~77) * (~x & 77)", "x * 77"),
        ("x**2 - 2 * x * y + y**2", "(y - x) * (y - x)"),
        ("((x + y | z) - (~(~x - y) & z) & w) + (~((x + y) ^ z) & w)", "w"),
        ("((x * y | z) + (z & y * x)) - z", "x * y"),
        ("(x ^ ~-y) + 2 * (x & y - 1)", "x + y - 1"),
        ("((x ^ y) + 2 * (x & y) >> 3) - (y + x >> 3)", "0"),
        ("(a | b | c | d | e) + (e & ~(a | b | c | d)) - 2 * (~a & ~b & ~c & ~d & e)", "a | b | c | d"),
        ("x * (x + 1) & 1", "0"),
        ("x * x * (x + 1) * (x + 1) % 4", "0"),
        ("7 * y * y - 1 != x * x", "1"),
        ("(x * x & 7) == 5 || (x | y) < (x & y)", "0"),
    ] {
        for width in [Width::W32, Width::W64] {
            assert_eq!(simplified(text, width), plain, "{text} at {width} bits");
        }
    }
    assert_eq!(simplified("128 * x * x + 128 * x + y", Width::W8), "y");
    assert_eq!(simplified("(x ^ y) + 2 * (x & y)", Width::W128), "x + y");
}

#[test]
fn a_predicate_that_fails_for_one_input_stays() {
    for text in ["x * x + x != 0", "(x ^ y) + 2 * (x & y) != x + y + (x == 0x12345678)", "(x & y) < (x | y)"] {
        assert!(simplified(text, Width::W32).len() > 1, "{text}");
    }
}

#[test]
fn generated_mixtures_are_proved_by_algebra_and_nearly_all_come_back_as_short() {
    let (count, mut long, mut unproved) = (1500, Vec::new(), Vec::new());
    for seed in 0..count {
        let width = [Width::W8, Width::W32, Width::W64][seed as usize % 3];
        let texts = generate::mba_pair(&generate::seeded_bytes(seed), width.bits());
        let mut formulas = Formulas::new(width);
        let [plain, mixed] = texts.each_ref().map(|text| formulas.parse(text).unwrap());
        unproved.extend((!by_algebra(&formulas.exprs, plain, mixed)).then(|| texts[0].clone()));
        let outcome = simplify(&mut formulas.exprs, mixed, &Options::default());
        assert_eq!((outcome.verdict, outcome.report.converged), (Verdict::Proved, true), "{texts:?}");
        let (text, exprs) = (formulas.display(outcome.result), &formulas.exprs);
        if operators(exprs, outcome.result) > operators(exprs, plain) + 1 {
            long.push(format!("{} as {text}", texts[0]));
        }
        let again = formulas.parse(&text).unwrap();
        assert!(by_algebra(&formulas.exprs, again, outcome.result), "{text} reads back as something else");
    }
    assert!(long.len().max(unproved.len()) as u64 <= count / 50, "{long:#?}\n{unproved:#?}");
}

/// One operator or constant of an identity is changed, and every input is tried against the algebra's verdict.
#[test]
fn the_algebra_proves_nothing_that_some_input_refutes() {
    use BinaryOp::*;
    let (mut proved, mut refused) = (0, 0);
    for seed in 0..1500 {
        let (mut random, mut formulas) = (fastrand::Rng::with_seed(seed), Formulas::new(Width::W8));
        let texts =
            generate::mba_pair(&generate::seeded_bytes(seed), 8).map(|it| it.replace('z', "x").replace('w', "y"));
        let [plain, mixed] = texts.each_ref().map(|text| formulas.parse(text).unwrap());
        let (exprs, mut countdown) = (&mut formulas.exprs, random.usize(..12));
        let changed = exprs.rewrite(mixed, &mut |exprs, id| {
            countdown = countdown.wrapping_sub(1);
            match (exprs[id], random.u8(..4)) {
                _ if countdown != usize::MAX => id,
                (Expr::Binary(_, a, b), 0) => exprs.binary([Add, Sub, Mul, And, Or, Xor][random.usize(..6)], a, b),
                (_, 1) => exprs.binary_const(Xor, id, 1 << random.u32(..8)),
                (_, 2) => exprs.binary_const(Mul, id, 1 + (1 << random.u32(..8))),
                _ => exprs.binary_const(Add, id, 128),
            }
        });
        if !by_algebra(exprs, plain, changed) {
            refused += 1;
            continue;
        }
        proved += 1;
        for input in (0..1u128 << (8 * exprs.var_count())).step_by(1 + 12 * usize::from(exprs.var_count() > 1)) {
            let value = |id| evaluate(exprs, id, &mut |leaf| Some(input >> (8 * exprs.as_var(leaf)?.index()) & 255));
            assert_eq!(value(plain), value(changed), "{} at {input:#x}", exprs.display(changed));
        }
    }
    assert!(proved > 100 && refused > 500, "{proved} proved, {refused} refused");
}

#[test]
fn wrong_identities_are_refuted() {
    for (left, right) in [
        ("(x ^ y) + (x & y)", "x + y"),
        ("(x | y) - (x & y)", "(x ^ y) + ((x & y & z) << 31)"),
        ("(x & y) * (x | y)", "x * y"),
        ("(x & 1) * (x & 1) + (x & 2) * (x & 2)", "x & 3"),
        ("0x40000000 * x * (x + 1)", "0"),
        ("(x + y) & z", "(x & z) + (y & z)"),
        ("(x & 0xff) + 1 & y", "(x + 1) & 0xff & y"),
        ("(x * 2 | 1) & y", "x * 2 & y"),
        ("zext32(trunc8(x) + trunc8(y))", "zext32(trunc8(x)) + zext32(trunc8(y))"),
        ("zext32(~trunc8(x))", "~zext32(trunc8(x))"),
        ("sext32(trunc8(x)) & 0x100", "0"),
        ("(x & y) <=s x", "1"),
        ("x * 2 >> 1", "x"),
        ("0 * (1 / x)", "0"),
        ("0", "0 * (1 / x)"),
        ("x * 0x9e3779b1 == 0x12345678 ? y : (x ^ y) + 2 * (x & y)", "x + y"),
    ] {
        let mut formulas = Formulas::new(Width::W32);
        let [a, b] = [left, right].map(|text| formulas.parse(text).unwrap());
        let Verdict::Refuted(found) = prove_equal(&formulas.exprs, a, b, &Options::default()) else { panic!("{left}") };
        let exprs = &formulas.exprs;
        let values =
            [a, b].map(|id| evaluate(exprs, id, &mut |leaf| Some(found.inputs[exprs.as_var(leaf)?.index()].2)));
        assert!(values[0] != values[1] && found.sides == Some((Width::W32, values)), "{left}: {found}");
    }
}

/// Optimizes what a generator makes, and counts the functions that each of these passes changed.
fn changed_by<const N: usize>(generate: fn(&[u8]) -> Function, count: u64, passes: [&str; N]) -> [usize; N] {
    let mut changed = [0; N];
    for seed in 0..count {
        let mut function = generate(&generate::seeded_bytes(seed));
        properties::optimize_is_sound(&function).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
        assert_eq!(prove_all_passes(&mut function.clone(), &Options::default()).gap, None, "seed {seed}: {function}");
        let report = passes::optimize(&mut function, &Options::default());
        changed.iter_mut().zip(passes).for_each(|(count, pass)| *count += usize::from(report.changes_by(pass) > 0));
    }
    changed
}

#[test]
fn obfuscated_functions_are_simplified_soundly_and_proved() {
    assert!(changed_by(generate::obfuscated, 150, ["simplify_mba"])[0] > 135);
}

#[test]
fn flattened_functions_are_threaded_soundly_and_proved() {
    let [threaded, split] = changed_by(generate::flattened, 200, ["unflatten", "split_selects"]);
    assert!((100..190).contains(&threaded) && split > 5, "{threaded} threaded, {split} split");
}

#[test]
fn a_wrong_unflattening_is_not_proved() {
    let before = parse(
        "function f(x, p:64) -> 32 { b0: goto head
         head: s = phi(b0: 10, one: 20, two: next, three: 20, test: s); r = phi(b0: x, one: 0, two: r, three: r + 1, test: r)
           if s == 10 goto one else test
         test: switch s { 20 => two, 30 => three, 40 => done, else head }
         one: store32(p) = r; goto head
         two: next = r <u (x & 3) ? 30 : 40; goto head
         three: store32(p + 4) = r; goto head
         done: return r }",
    );
    let mut run = None;
    let mut observe = |stage: &Stage<'_>| _ = run.get_or_insert((stage.after.clone(), stage.trace.clone()));
    passes::run_passes(
        &mut before.clone(),
        &[Pass::named("unflatten").unwrap()],
        &Options::default(),
        Some(&mut observe),
    );
    let (after, trace) = run.unwrap();
    let verdict = |change: &dyn Fn(&mut Function, &mut Trace)| {
        let (mut after, mut trace) = (after.clone(), trace.clone());
        change(&mut after, &mut trace);
        Checker::of(ProofKind::Specialization).check(&before, &after, &trace).word()
    };
    assert_eq!(verdict(&|_, _| {}), "proved");
    let split = after.block_ids().find(|&id| matches!(after[id].terminator, Terminator::Branch { .. })).unwrap();
    let Terminator::Branch { condition, then, otherwise } = after[split].terminator else { unreachable!() };
    let swapped = Terminator::Branch { condition, then: otherwise, otherwise: then };
    assert_eq!(verdict(&|f, _| f[split].terminator = swapped.clone()), "refuted");
    assert_eq!(verdict(&|f, _| f[split].terminator = Terminator::Jump(otherwise)), "refuted");
    assert_eq!(verdict(&|f, _| f[then].stmts.clear()), "refuted");
    assert_eq!(verdict(&|f, _| f[split].phis[1].sources[0].1 = f.exprs.constant(9, Width::W32)), "refuted");
    // Hints that are wrong or missing cost the proof of a right result.
    assert_eq!(verdict(&|_, trace| trace.state_variables.clear()), "undecided");
    assert_eq!(verdict(&|_, trace| trace.block_starts[then.index()] = BlockId::new(3)), "undecided");
}
