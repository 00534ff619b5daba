//! Expressions and rules as users write them.

use minidec::ir::{Formulas, Function, Width, evaluate};
use minidec::passes::Rule;

/// The value with `x` = -8 and any other variable 3.
fn value(text: &str, width: Width) -> Option<u128> {
    let mut formulas = Formulas::new(width);
    formulas.parse("x").unwrap();
    let id = formulas.parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    let shown = formulas.display(id);
    let again = formulas.parse(&shown).unwrap_or_else(|error| panic!("{shown}: {error}"));
    let exprs = &formulas.exprs;
    let run = |id| evaluate(exprs, id, &mut |leaf| Some(if leaf.index() == 0 { width.wrap(-8) } else { 3 }));
    assert_eq!(run(id), run(again), "{text} is shown as {shown}");
    run(id)
}

#[test]
fn formulas_mean_what_they_mean_in_c() {
    for (text, expected) in [
        ("x >> 28", 15),
        ("(int)x >> 28", -1),
        ("x >>s 28", -1),
        ("x >> s", 0x1fff_ffff),
        ("x >>s & 1", 1),
        ("x / 2", 0x7fff_fffc),
        ("(int32_t)x / 2 + x /s -4", -2),
        ("(x < y) + ((int)x < (int)y) * 2 + ((int)x < y) * 4 + ((int)x < 0) * 8 + ((int)x < 0u) * 16", 10),
        ("y & 1 == 1", 1),
        ("-(y > 1) ^ ~(y == 0)", 0),
        ("!x || y && 2", 1),
        ("y?1:8", 1),
        ("y < x ? -1 : x > y", -1),
        ("((int)x < -1u) + ((int)y < -1u) * 2", 3),
        ("(int)x / (1u << 4)", 0x0fff_ffff),
        ("((int)y < 0x80000000) + ((int)y > -2147483648) * 2", 3),
        ("((int)x & 0x80000000) >> 31", 1),
        ("(long)((int)x & 0xffffffff) >> 32", 0),
        ("(int)y < 0x8000000000000000L", 1),
        ("x * 0xcccccccdULL >> 35", 429496728),
        ("(y != 3 && 1 / (y - 3)) + (y == 3 ? 5 : 1 % (y - 3))", 5),
        ("-y ** 2 + 2 ** 3", -1),
        ("(uint8_t)x + (signed char)x + (_BYTE)(y + 256)", 243),
        ("(T)0x100000005u * (y) + 010 + 0b11 + 10h + 1_0UL", 52),
        ("(T) - y", 0),
        ("rotl(x, 4) + popcount(y);", -111),
    ] {
        assert_eq!(value(text, Width::W32), Some(Width::W32.wrap(expected)), "{text}");
    }
    assert_eq!(value("(uint64_t)x * x >> 32", Width::W32), Some(0xffff_fff0));
    assert_eq!(value("(uint32_t)x + (uint32_t)x", Width::W64), Some(0xffff_fff0));
    assert_eq!(value("x ^ ~2477519675323023630", Width::W64), Some(2477519675323023630 ^ 7));
    assert_eq!(value("y ? 5 : 1 << 40", Width::W64), Some(5));
    assert_eq!(value("(uint32_t)x * 0xcccccccdUL >> 35", Width::W64), Some(429496728));
    assert_eq!(value("(uint32_t)x + 8L", Width::W64), Some(1 << 32));
    assert_eq!(value("(int8_t)x & 0xf0", Width::W8), Some(0xf0));
    assert_eq!(value("x * x", Width::W8), Some(64));
    assert_eq!(value("x % (y - 3)", Width::W16), None);
}

#[test]
fn a_bad_formula_is_refused_with_its_place() {
    let deep = ["(".repeat(100_000), "~".repeat(100_000), "x + ".repeat(100_000)];
    for (text, column, problem) in [
        ("", 1, "expected a value"),
        ("x + (y", 7, "expected `)`"),
        ("x y", 3, "expected an operator"),
        ("x = é", 3, "expected an operator"),
        ("x + 0x100000000", 5, "needs 64 bits"),
        ("(int)x < 3000000000", 10, "does not fit"),
        ("x + 09", 5, "cannot read this number"),
        ("x ** y", 3, "an exponent"),
        ("f(x)", 1, "no operator is named"),
        ("trunc64(x)", 1, "does not go from"),
        ("((x ** 64) ** 64) * 2 + (x ** 64) ** 64", 23, "at most"),
        (&deep[0], 402, "levels deep"),
        (&deep[1], 402, "levels deep"),
        (&deep[2], 799, "levels deep"),
    ] {
        let error = Formulas::new(Width::W32).parse(text).unwrap_err();
        assert!(error.column == column && error.problem.contains(problem), "{text:.40}: {error}");
    }
}

#[test]
fn arithmetic_on_constants_takes_the_width_of_its_context_in_the_ir() {
    let returned = |value: &str| {
        let function: Function = format!("function f(x:64) -> 64 {{ b0: return {value} }}").parse().unwrap();
        evaluate(&function.exprs, function.blocks[0].terminator.exprs()[0], &mut |_| Some(0))
    };
    assert_eq!(returned("x ^ ~2477519675323023630"), Some((!2477519675323023630u64).into()));
    assert_eq!(returned("(1 << 40) - 1 | x"), Some((1 << 40) - 1));
    assert_eq!(returned("zext64(~0)"), Some(0xffff_ffff));
}

#[test]
fn a_file_of_rules_is_read_as_editors_save_it() {
    let rules =
        Rule::parse_all("\u{feff}// Ties.\r\n\r\n  one: min_u(x, x) => x // why\r\ntwo: max_u(x, x) => x").unwrap();
    assert_eq!(rules.iter().map(Rule::text).collect::<Vec<_>>(), ["min_u(x, x) => x", "max_u(x, x) => x"]);
}

#[test]
fn a_rule_that_the_matcher_could_not_run_is_refused() {
    let [long, commuting] = [format!("r: {}x => x", "~".repeat(100_000)), format!("r: x{} => x", " & x".repeat(30))];
    for (text, problem) in [
        ("r: x - x => y - y", "`y` is not in the pattern"),
        ("r: x - x => 0 if umax(y) == 0", "`y` is not in the pattern"),
        ("r: x => x + 0", "needs an operator"),
        ("r: x & mask(x) => x", "only operators and names"),
        ("add_zero: 0 + x => x", "named `add_zero` already"),
        ("r: zext(x) + zext(y) + zext(z) + zext(w) => 0", "widths are free"),
        ("r: x >> 1 => x", "signed"),
        (&long, "at most 256 tokens"),
        (&commuting, "`ordered`"),
    ] {
        let error = Rule::parse_all(&format!("\n{text}")).unwrap_err();
        assert!(error.line == 2 && error.problem.contains(problem), "{text:.40}: {error}");
    }
}
