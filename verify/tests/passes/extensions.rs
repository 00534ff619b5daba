//! A user's own rules and passes.

use minidec::ir::{BinaryOp, Expr, Function, Terminator};
use minidec::passes::{self, Options, Pass, ProofKind, Rule, RuleSet, Trace};
use minidec_verify::checker::prove_optimize;
use minidec_verify::prover::Verdict;
use minidec_verify::rules::{Refusal, admit};

use crate::parse;

fn admit_all(text: &str) -> Result<RuleSet, Refusal> {
    Rule::parse_all(text).unwrap().into_iter().try_fold(RuleSet::default(), |set, rule| admit(&set, rule))
}

#[test]
fn a_rule_that_z3_cannot_prove_alone_is_admitted_and_fires() {
    let rules = admit_all("product: (x & y) * (x | y) + (x & ~y) * (~x & y) => x * y").unwrap();
    let mut function = parse("function f(p, q) -> 32 { b0: return (q & ~p) * (p & ~q) + (p | q) * (p & q) }");
    let (report, chain) = prove_optimize(&mut function, &Options { rules, ..Options::default() });
    assert_eq!((report.changes_by("simplify"), report.changes_by("simplify_mba"), chain.gap), (1, 0, None));
}

#[test]
fn rules_that_are_wrong_undecided_or_circular_are_refused() {
    assert!(matches!(admit_all("wide: x * 256 => 0"), Err(Refusal::Refuted(_))));
    let named_like_a_fact = "clash: min_u(x, Umin_x) => Umin_x if umin(x) == umin(x)";
    assert!(matches!(admit_all(named_like_a_fact), Err(Refusal::Refuted(_))));
    assert!(matches!(admit_all("faults: 0 * x => 0 * (1 / x)"), Err(Refusal::Refuted(_))));
    assert!(matches!(admit_all("floats: fmin(fmin(x, y), y) => fmin(x, y)"), Err(Refusal::Undecided(_))));
    for (text, others) in [
        ("there: max_u(x, y) => ~min_u(~x, ~y)\nback: ~min_u(~x, ~y) => max_u(x, y)", &["there"][..]),
        ("swap: min_u(x, y) => min_u(y, x)", &[]),
        ("spread: x ^ y => (x | y) - (x & y)", &["mba"]),
        ("left: rotr(x:32, a) => rotl(x, -a)\nright: rotl(x:32, a) => rotr(x, -a) if a >u 16", &["left"]),
    ] {
        assert_eq!(admit_all(text).unwrap_err(), Refusal::Loops(others.into()), "{text}");
    }
}

#[test]
fn rules_that_loop_and_grow_are_dropped_at_once() {
    let rules = RuleSet::default().with("grow: x + y => ((x ^ y) + (x & y)) + (x & y)".parse().unwrap());
    let mut function = parse("function f(p, q) -> 32 { b0: return p + q }");
    let report = passes::optimize(&mut function, &Options { rules, ..Options::default() });
    assert!(report.converged && report.looping_rules.contains(&"grow"), "{report:?}");
}

#[test]
fn a_wrong_rule_that_was_never_admitted_is_refuted_where_it_fires() {
    let rules = RuleSet::default().with("halve: x / 2 => x >>s 1".parse().unwrap());
    let mut function = parse("function f(p) -> 32 { b0: return p / 2 }");
    let (_, chain) = prove_optimize(&mut function, &Options { rules, ..Options::default() });
    assert!(matches!(chain.gap, Some(("simplify", Verdict::Refuted(_)))));
}

#[test]
fn a_wrong_pass_is_refuted_by_name_even_if_it_reports_no_change() {
    fn unsign(function: &mut Function, _: &mut Trace) -> usize {
        function.map_exprs(|exprs, root| match exprs[root] {
            Expr::Binary(BinaryOp::ShrS, a, b) => exprs.binary(BinaryOp::ShrU, a, b),
            _ => root,
        });
        0
    }
    static UNSIGN: Pass = Pass::new("unsign", "forgets signs", ProofKind::Values, unsign);
    let mut function = parse("function f(p) -> 32 { b0: return p >>s 2 }");
    let (_, chain) = prove_optimize(&mut function, &Options { passes: vec![&UNSIGN], ..Options::default() });
    assert!(matches!(chain.gap, Some(("unsign", Verdict::Refuted(_)))));
}

#[test]
fn a_pass_may_change_the_graph() {
    fn assume(function: &mut Function, _: &mut Trace) -> usize {
        let Terminator::Branch { then, otherwise, .. } = function.blocks[0].terminator else { return 0 };
        let is_dead = function[otherwise].stmts.is_empty() && function[otherwise].terminator == Terminator::Unreachable;
        if is_dead {
            function.blocks[0].terminator = Terminator::Jump(then);
        }
        is_dead.into()
    }
    static ASSUME: Pass = Pass::new("assume", "drops a branch to `unreachable`", ProofKind::Simulation, assume);
    let mut function = parse("function f(p) -> 32 { b0: if p <u 9 goto b1 else b2  b1: return p  b2: unreachable }");
    let (_, chain) = prove_optimize(&mut function, &Options { passes: vec![&ASSUME], ..Options::default() });
    assert_eq!((function.blocks.len(), chain.gap), (1, None));
}
