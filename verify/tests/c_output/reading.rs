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
    assert_reads(&counted("<s"), &["for (i32 i = 0; i < a1; i++)"]);
    assert_reads(&counted("<=s"), &["i += 1u"]);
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
fn a_pointer_sum_that_is_ordered_as_a_number_is_an_integer_sum() {
    let returning = |test: &str| {
        format!(
            "function f(p:64, q:64, n:64) -> 32 {{ b0: if n == 0 goto b1 else b2
            b1: store8(p) = load8(q)\n return 0\n b2: {test} }}"
        )
    };
    assert_reads(&returning("return zext32(p - 1 <u q - 1)"), &["(u64)a1 - 1", "(u64)a2 - 1"]);
    assert_reads(&returning("e:64 = p + n\n store64(q + 8) = e\n return zext32(e <s load64(q))"), &["(u64)a1 + a3"]);
}

#[test]
fn a_counter_does_not_start_from_a_null_pointer() {
    let ir = "function count(p:64, n:64) -> 64 { b0: p = load64(p)\n if p != 0 goto b0 else b1
        b1: store64(n) = p\n p = p + 1\n if load32(n + 8) != 0 goto b1 else b2\n b2: return p }";
    assert_reads(ir, &[" = 0;"]);
}

#[test]
fn a_count_from_zero_moves_as_an_integer_though_it_has_the_type_of_a_pointer() {
    for (step, expected) in [("- 2", " - 2"), ("+ 200", " + 200"), ("+ load64(q + 8)", " + ")] {
        let ir = format!(
            "function f(q:64) {{ b0: store8(load64(q)) = 1\n goto b1
            b1: n:64 = phi(b0: 0, b1: next)\n store64(q) = n\n next = n {step}\n if load8(q + 16) != 0 goto b1 else b2
            b2: return }}"
        );
        assert_reads(&ir, &[&format!("(u64)p1{expected}")]);
    }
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

#[test]
fn a_state_machine_switches_on_its_states() {
    let ir = "function step(p:64) -> 32 { b0: first = load32(p) - 100\n goto b1
        b1: i = phi(b0: first, b2: 1, b3: next)\n switch i { 0 => b2, 1 => b3, else b4 }
        b2: store32(p + 4) = 1\n goto b1
        b3: store32(p + 8) = 2\n next = load32(p) - 100\n goto b1
        b4: return 0 }";
    assert_reads(ir, &["case 100:", "case 101:", " = 101;"]);
    assert!(!c(ir).contains("- 100"));
}

#[test]
fn a_mask_that_a_test_makes_idle_is_left_out() {
    let shift = |limit| {
        format!(
            "function f(x, n) -> 32 {{ b0: if n <u {limit} goto b1 else b2\n b1: return x << (n & 31)\n b2: return 0 }}"
        )
    };
    assert_reads(&shift(32), &["a1 << a2;"]);
    assert_reads(&shift(33), &["a1 << (a2 & 31);"]);
}

#[test]
fn a_count_that_shares_a_local_with_a_pointer_may_reach_zero() {
    let ir = "function f(p:64, start:64, n:64) { b0: store8(p) = 1\n p = p + 1\n if load8(p) != 0 goto b0 else b1
        b1: p = p - start\n goto b2
        b2: if p != 0 goto b3 else b4
        b3: store64(start) = n\n p = p - n\n goto b2
        b4: return }";
    let text = c(ir);
    assert!(!text.contains("-= (i64)") && !text.contains("a1 -= a3"), "{text}");
}

#[test]
fn a_test_against_another_local_or_against_zero_gives_a_range() {
    let below = "function f(x, n, p:64) -> 32 { b0: m = n & 15\n store32(p) = m\n if m <=u x goto b2 else b1
        b1: return 1 << (x & 31)\n b2: return 0 }";
    assert_reads(below, &["1 << a1"]);
    let nonzero = "function f(p:64) -> 64 { b0: n:8 = load8(p)\n if n == 0 goto b2 else b1
        b1: return zext64(zext32(n) - 1)\n b2: return 7 }";
    assert_reads(nonzero, &["v1 - 1"]);
    assert!(!c(nonzero).contains("(u32)"), "{}", c(nonzero));
}

#[test]
fn each_statement_keeps_the_address_of_its_instruction() {
    use minidec::c::{Draft, Source, Unit};
    let ir = "function f(p:64, x) { b0: store32(p) = x\n if x == 0 goto b2 else b1\n b1: store8(p + 4) = 1\n goto b2
        b2: return }";
    let mut function: minidec::ir::Function = ir.parse().unwrap();
    let stmts = function.blocks.iter_mut().flat_map(|block| &mut block.stmts);
    stmts.zip([0x10, 0x20]).for_each(|(stmt, origin)| stmt.origin = origin);
    let c = Unit::with_origins().translate(vec![Draft::new(function)], Source::Ir);
    let line = |origin| {
        let (offset, _) = c.origins[0].iter().find(|line| line.1 == origin).unwrap();
        c.definitions[0][*offset..].lines().next().unwrap().trim()
    };
    assert_eq!([line(0x10), line(0x20)], ["a1->field_0 = a2;", "a1->field_4 = 1;"]);
}
