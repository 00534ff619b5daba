//! What the public functions promise.

use minidec::ir::{BinaryOp, Builder, Callee, Function, Intrinsic, Stop, Terminator, Width};
use minidec::passes::{self, Options, division_identity_holds, magic_divisor, optimize};

use crate::parse;

#[test]
fn magic_divisor_keeps_its_contract() {
    for (multiplier, shift, divisor) in [
        (0x6666_6667, 34, Some(10)),
        (0x6666_6667, 33, Some(5)),
        (0x5555_5556, 32, Some(3)),
        (0x9249_2493, 34, Some(7)),
        (0x4000_0000, 32, Some(4)),
        (0x1_9999_999a, 36, Some(10)),
        (1 << 62, 63, Some(2)),
        (0x6666_6668, 34, None),
        (0x3333_3334, 33, None),
        (0x6666_6667, 31, None),
        (0x6666_6667, 64, None),
        (1 << 32, 32, None),
        (0, 34, None),
        (-0x6666_6667, 34, None),
    ] {
        assert_eq!(magic_divisor(multiplier, shift), divisor, "{multiplier:#x} {shift}");
    }
}

#[test]
fn the_sampled_identity_wraps_at_64_bits_and_sees_only_its_samples() {
    assert!(division_identity_holds(0x6666_6667, 34, 10, None));
    assert!(!division_identity_holds(0x6666_6667, 34, 11, None));
    assert!(!division_identity_holds(0x6666_6667, 34, 0, None));
    assert!(!division_identity_holds(0x4000_0000, 32, 4, None));
    assert!(!division_identity_holds(0x1_9999_999a, 36, 10, None));
    assert!(division_identity_holds(0x1999_999a, 32, 10, None));
    assert!(!division_identity_holds(0x1999_999a, 32, 10, Some(&[2_147_483_639])));
}

fn idiom(multiplier: u64, shift: &str) -> Function {
    parse(&format!(
        "function f(x) -> 32 {{ b0: p:64 = sext64(x) * {multiplier}; return trunc32(p {shift}) + trunc32(p >>u 63) }}"
    ))
}

#[test]
fn only_exact_idioms_are_folded() {
    for (multiplier, shift, divisor) in [
        (0x6666_6667, ">>s 34", Some(10)),
        (0x5555_5556, ">>u 32", Some(3)),
        (0x6666_6667, ">>u 34", None),
        (0x6666_6667, ">>s 31", None),
        (0x6666_6668, ">>s 34", None),
        (0x3333_3334, ">>s 33", None),
        (0x4000_0000, ">>s 32", None),
        (0x1_9999_999a, ">>s 36", None),
        (0x1999_999a, ">>s 32", None),
    ] {
        let divisions = optimize(&mut idiom(multiplier, shift), &Options::default()).divisions;
        let divisors: Vec<_> = divisions.iter().map(|fold| fold.division.divisor).collect();
        assert_eq!(divisors, Vec::from_iter(divisor), "{multiplier:#x} {shift}");
    }
}

#[test]
fn division_can_be_left_as_it_is() {
    let mut function = idiom(0x6666_6667, ">>s 34");
    let report = optimize(&mut function, &Options { recognize_division: false, ..Options::default() });
    assert!(report.divisions.is_empty() && function.to_string().contains("0x66666667"));
}

#[test]
fn each_pass_counts_what_it_did() {
    let function = parse(
        "function f(a, p:64) -> 32 {
        b0: copy = a; one = 1; unused = a * a; once = copy + one; goto b1
        b1: i = phi(b0: once, b1: k); j = phi(b0: once, b1: k); sum = i + j; k = sum + copy; if k <u 9 goto b1 else b2
        b2: return k + 0 }",
    );
    assert_eq!(passes::remove_dead_code(&mut function.clone()), 1);
    assert_eq!(passes::propagate_copies(&mut function.clone()), 3);
    assert_eq!(passes::merge_congruent_phis(&mut function.clone()), 1);
    assert_eq!(passes::propagate_constants(&mut function.clone()), 1);
    assert_eq!(passes::simplify(&mut function.clone()), 3);
    assert_eq!(passes::simplify_cfg(&mut function.clone()), 0);
    assert_eq!(passes::remove_dead_stores(&mut function.clone()), 0);
    let mut function = function;
    assert!(passes::substitute_once(&mut function));
    assert!(!passes::substitute_once(&mut function));
}

#[test]
fn the_methods_find_more_and_more_of_the_redundancy_sample() {
    let sample = parse(include_str!("../../samples/redundancy.ir"));
    let methods = [passes::lvn, passes::svn, passes::dvn, passes::gcse, passes::gvn];
    assert_eq!(methods.map(|method| method(&mut sample.clone())), [2, 5, 8, 10, 10]);
    let mut optimized = sample;
    optimize(&mut optimized, &Options::default());
    let text = optimized.to_string();
    let after_the_joins = &text[text.find("\nF:").unwrap()..];
    assert!(!after_the_joins.contains('+'), "{text}");
}

/// Statements that each feed the next, with a decided branch after every tenth.
fn chain(length: usize) -> Function {
    let mut build = Builder::new("chain", &[Width::W32]);
    let (x, flag) = (build.param("x", Width::W32), build.local("flag", Width::W1));
    let yes = build.constant(1, Width::W1);
    build.assign(flag, yes);
    for index in 0..length {
        let value = build.var(x);
        let next = build.binary_const([BinaryOp::Add, BinaryOp::Mul, BinaryOp::Xor][index % 3], value, 3);
        build.assign(x, next);
        if index % 10 == 9 {
            let (then, otherwise, condition) = (build.add_block(), build.add_block(), build.var(flag));
            build.terminate(Terminator::Branch { condition, then, otherwise });
            build.switch_to(otherwise);
            let no = build.constant(0, Width::W1);
            build.assign(flag, no);
            build.terminate(Terminator::Jump(then));
            build.switch_to(then);
        }
    }
    let result = build.var(x);
    build.ret(&[result]);
    build.finish().unwrap()
}

#[test]
fn a_long_function_takes_no_more_rounds_than_a_short_one() {
    let [short, long] = [140, 10_000].map(|length| {
        let mut function = chain(length);
        let report = optimize(&mut function, &Options::default());
        assert!(report.converged && function.blocks.len() == 1 && function.validate().is_ok());
        report.rounds
    });
    assert!(long <= short + 1, "{short} and {long} rounds");
}

#[test]
fn the_report_says_when_the_rounds_ran_out() {
    let report = optimize(&mut chain(140), &Options { max_rounds: 1, ..Options::default() });
    assert_eq!((report.rounds, report.converged), (1, false));
}

/// A world whose calls throw if their argument is not zero.
struct Throwing;

impl minidec::ir::Environment for Throwing {
    fn load(&mut self, address: u64, _: Width) -> Result<u128, Stop> {
        Err(Stop::MemoryFault(address))
    }

    fn store(&mut self, address: u64, _: Width, _: u128) -> Result<(), Stop> {
        Err(Stop::MemoryFault(address))
    }

    fn call(&mut self, event: &minidec::ir::CallEvent<'_>, results: &mut [u128]) -> Result<(), Stop> {
        results.fill(7);
        if event.args.iter().any(|&arg| arg != 0) { Err(Stop::Unwind) } else { Ok(()) }
    }

    fn spend(&mut self, _: usize) -> Result<(), Stop> {
        Ok(())
    }
}

#[test]
fn a_handler_sees_the_values_from_before_its_call() {
    let mut build = Builder::new("f", &[Width::W64]);
    let [x, y] = ["x", "y"].map(|name| build.param(name, Width::W64));
    let (handler, exception) = (build.add_block(), build.local("exception", Width::W64));
    let (callee, [first, second]) =
        (Callee::Address(build.constant(0x10, Width::W64)), [x, y].map(|var| build.var(var)));
    build.call(callee.clone(), &[second], &[]);
    build.invoke(callee, &[first], &[x], handler);
    build.ret(&[first]);
    build.switch_to(handler);
    build.call(Callee::Intrinsic(Intrinsic::Cleanup), &[], &[exception]);
    build.ret(&[first]);
    let mut function = build.finish().unwrap();
    for _ in 0..2 {
        let outcomes = [[0, 0], [5, 0], [0, 1]].map(|args| minidec::ir::interpret(&function, &args, 0, &mut Throwing));
        assert_eq!(outcomes, [Ok(vec![7]), Ok(vec![5]), Err(Stop::Unwind)]);
        minidec::passes::optimize(&mut function, &Default::default());
    }
}

#[test]
fn only_a_call_can_have_thrown() {
    let text = "function f(p:64) { b0: call (p)()\n store8(p) = 0\n t:1 = call threw()\n return }";
    assert!(text.parse::<minidec::ir::Function>().unwrap_err().problem.contains("does not follow a call"));
}
