//! What the passes say of their own work.

use minidec::passes::{self, Options, Pass, Rule, make_simplifier, optimize_observed, run_passes};

use crate::parse;

#[test]
fn each_stage_starts_where_the_last_one_ended() {
    let mut function = parse("function f(x) -> 32 { b0: y = x & 7\n y = y >>s 1\n goto b1\n b1: return y + 0 }");
    let (mut last, mut seen) = (function.to_string(), Vec::new());
    let report = optimize_observed(&mut function, &Options::default(), |stage| {
        assert_eq!(stage.before.to_string(), std::mem::replace(&mut last, stage.after.to_string()));
        let operands = |step: &passes::Step| step.operands.iter().map(|operand| operand.1).collect::<Vec<_>>();
        seen.push((stage.pass.name, stage.trace.steps.iter().map(|step| (step.rule, operands(step))).collect()));
    });
    let steps = vec![("shr_s_of_natural", vec![true]), ("add_zero", vec![false])];
    assert_eq!(seen[..2], [("ssa", vec![]), ("simplify", steps)]);
    assert!(last == function.to_string() && report.converged && report.changes_by("simplify") == 2, "{report:?}");
}

#[test]
fn a_list_of_passes_is_one_round_and_its_changes_add_up() {
    let run = |text: &str| {
        let list = ["remove_dead_code", "simplify", "remove_dead_code"].map(|name| Pass::named(name).unwrap());
        let report = run_passes(&mut parse(text), &list, &Options::default(), None);
        (report.rounds, report.converged, report.changes_by("remove_dead_code"))
    };
    assert_eq!(run("function f(x) -> 32 { b0: a = x + 1\n b = x + 2\n c = x\n return c }"), (1, false, 3));
    assert_eq!(run("function f(x) -> 32 { b0: return x }"), (1, true, 0));
}

#[test]
fn a_pass_with_nothing_to_do_counts_nothing() {
    let mut function = parse("function f(x) -> 32 { b0: return x }");
    let passes =
        [passes::remove_dead_code, passes::propagate_constants, passes::merge_congruent_phis, passes::simplify_cfg];
    assert_eq!(passes.map(|pass| pass(&mut function)), [0; 4]);
    assert_eq!(passes::simplify_cfg(&mut parse("function f() { b0: goto b1\n b1: return }")), 1);
}

#[test]
fn value_numbering_counts_each_operator_that_it_spares() {
    let redundant = |body: &str| passes::lvn(&mut parse(&format!("function f(x, y) -> 32 {{ b0: {body} }}")));
    assert_eq!(redundant("a = x * y + 1\n return a * (x * y + 1)"), 2);
    assert_eq!(redundant("a = 3\n return x ^ ~a + 4"), 3);
    assert_eq!(redundant("a = 0\n return x * y + a * y"), 2);
}

#[test]
fn a_simplifier_sees_a_division_through_definitions() {
    let mut function =
        parse("function f(x) -> 32 { b0: p:64 = zext64(x) * 0xcccccccd >>u 1\n return trunc32(p >>u 34) }");
    passes::to_ssa(&mut function);
    let mut simplifier = make_simplifier(&function, true);
    function.map_exprs(|exprs, expr| simplifier.simplify(exprs, expr));
    let [fold] = simplifier.divisions() else { panic!("{function}") };
    assert!(!function.exprs.display(fold.matched).to_string().contains('p') && fold.division.known.is_none());
}

#[test]
fn a_rule_gives_its_name_its_text_and_its_widths() {
    let rule = Rule::table().iter().find(|rule| rule.name() == "add_zero").unwrap();
    assert!(rule.text().contains("x + 0 => x") && rule.instances().len() >= 5);
}
