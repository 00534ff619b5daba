//! How small functions read.

fn c(ir: &str) -> String {
    minidec::c::to_c(ir.parse().unwrap())
}

#[track_caller]
fn assert_reads(ir: &str, parts: &[&str]) {
    let text = c(ir);
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
}

#[test]
fn a_polling_load_is_volatile_and_a_search_is_not() {
    assert_reads(
        "function wait(p:64) { b0: goto b1\n b1: if load32(p) == 0 goto b1 else b2\n b2: return }",
        &["while (!*(volatile u32 *)"],
    );
    let search = c("function find(p:64) -> 64 { b0: p = p + 4\n if load32(p) == 0 goto b0 else b1\n b1: return p }");
    assert!(!search.contains("volatile"), "{search}");
}

#[test]
fn a_loop_that_only_takes_time_keeps_a_constant_test() {
    assert_reads("function spin(x) { b0: x = x + 2\n if x != 7 goto b0 else b1\n b1: return }", &["for (;;)"]);
}

#[test]
fn a_copied_loop_test_is_a_while_again() {
    let ir = "function length(p:64) -> 32 { b0: n = 0\n if p == 0 goto b2 else b1
        b1: n = n + 1\n p = load64(p + 8)\n if p != 0 goto b1 else b2\n b2: return n }";
    assert_reads(ir, &["while (a1) {", "v1++;", "a1 = a1->field_8;"]);
}

#[test]
fn a_signed_step_is_unsigned_unless_a_test_rules_out_overflow() {
    let counted = |test: &str| {
        format!(
            "function sum(n) -> 32 {{ b0: i = 0\n s = 0\n goto b1\n b1: if i {test} n goto b2 else b3
        b2: s = s ^ (i >>s 1)\n i = i + 1\n goto b1\n b3: return s }}"
        )
    };
    assert_reads(&counted("<s"), &["for (i32 v2 = 0; v2 < a1; v2++)"]);
    assert_reads(&counted("<=s"), &["v2 += 1u"]);
}

#[test]
fn chained_branches_are_one_condition() {
    let ir = "function both(p:64, x) -> 32 { b0: if p == 0 goto b3 else b1\n b1: if load32(p) <u x goto b2 else b3
        b2: store32(p) = x\n goto b3\n b3: return x }";
    assert_reads(ir, &["if (a1 && *a1 < a2)\n        *a1 = a2;"]);
}

#[test]
fn a_pointer_sum_that_is_tested_for_wrapping_is_an_integer_sum() {
    let ir = "function fits(p:64, n:64) -> 32 { b0: e:64 = p + n\n if e <u p goto b1 else b2
        b1: return 0\n b2: store8(p) = 0\n store64(p + 8) = e\n return 1 }";
    assert_reads(ir, &["(u64)a1 + a2"]);
}

#[test]
fn a_counter_does_not_start_from_a_null_pointer() {
    let ir = "function count(p:64, n:64) -> 64 { b0: p = load64(p)\n if p != 0 goto b0 else b1
        b1: store64(n) = p\n p = p + 1\n if load32(n + 8) != 0 goto b1 else b2\n b2: return p }";
    assert_reads(ir, &[" = 0;"]);
}

#[test]
fn a_function_may_be_declared_in_one_batch_and_defined_in_the_next() {
    use minidec::c::{Draft, Source, Unit};
    let mut unit = Unit::default();
    let mut batch = |ir: &str| unit.translate(vec![Draft::new(ir.parse().unwrap())], Source::Ir).to_string();
    batch("function caller(x) { symbol @callee = function 0x10\n b0: call @callee(x)\n return }");
    let second = batch("function callee(x, y) -> 32 { b0: return x + y }");
    assert!(second.contains("u32 callee_1(u32, u32) __asm__(\"callee\");"), "{second}");
}
