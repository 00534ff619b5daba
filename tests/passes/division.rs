//! The textbook idioms are folded for every small divisor, and at 8 bits each neighbour that is folded keeps its value.

use minidec::ir::{Function, Terminator, evaluate};
use minidec::passes::{Options, optimize};

use crate::parse;

fn function(bits: u32, result: &str) -> Function {
    parse(&format!("function f(x:{bits}) -> {bits} {{ b0: return {result} }}"))
}

/// The last fold, such as `u32 x / 7`.
fn folded(bits: u32, result: &str) -> String {
    let report = optimize(&mut function(bits, result), &Options::default());
    report.divisions.last().map_or_else(|| format!("nothing in {result}"), |fold| fold.division.to_string())
}

/// `x * multiplier / 2^bits`, for an operand that is extended as `extend` says.
fn high_half(bits: u32, extend: &str, operand: &str, multiplier: u128) -> String {
    format!("trunc{bits}({extend}{}({operand}) * {multiplier} >>u {bits})", 2 * bits)
}

/// Granlund and Montgomery's idioms, with the multiplier off by `error`.
fn quotient(bits: u32, signed: bool, divisor: u128, error: i128) -> String {
    let log = divisor.next_power_of_two().ilog2();
    let multiplier = |extra: u32| ((1u128 << (bits + log - 1 + extra)) / divisor + 1).wrapping_add_signed(error);
    if signed {
        format!("(({} >>s {}) - (x >>s {}))", high_half(bits, "sext", "x", multiplier(0)), log - 1, bits - 1)
    } else {
        let high = high_half(bits, "zext", "x", multiplier(1) - (1 << bits));
        format!("(((x - {high}) >>u 1) + {high} >>u {})", log - 1)
    }
}

/// The test by a modular inverse, with the bound and the bias off by `errors`.
fn divisible(bits: u32, signed: bool, divisor: u128, errors: [i128; 2]) -> String {
    let (twos, mask) = (divisor.trailing_zeros(), (1u128 << bits) - 1);
    let odd = divisor >> twos;
    let inverse = (0..7).fold(1u128, |guess, _| guess.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(guess))));
    let steps = (mask >> u32::from(signed)) / divisor;
    let [bound, bias] = if signed { [2 * steps, steps << twos] } else { [steps, 0] };
    let [bound, bias] =
        [(bound, errors[0]), (bias, errors[1])].map(|(right, off)| right.wrapping_add_signed(off) & mask);
    format!("zext{bits}(rotr(x * {} + {bias}, {twos}) <=u {bound})", inverse & mask)
}

#[test]
fn each_kind_is_folded_at_each_width() {
    for (bits, divisor) in [8, 16, 32, 64].into_iter().flat_map(|bits| [3, 7, 10, 14, 57].map(|d| (bits, d))) {
        for (signed, sign) in [(false, 'u'), (true, 's')] {
            let q = quotient(bits, signed, divisor, 0);
            assert_eq!(folded(bits, &q), format!("{sign}{bits} x / {divisor}"));
            assert_eq!(folded(bits, &format!("x - {q} * {divisor}")), format!("{sign}{bits} x % {divisor}"));
            assert_eq!(
                folded(bits, &divisible(bits, signed, divisor, [0, 0])),
                format!("{sign}{bits} x % {divisor} == 0")
            );
        }
    }
}

#[test]
fn compound_forms_are_folded_as_a_whole() {
    for (result, fold) in [
        ("x /u 24 - x /u 168 * 7", "u32 x / 24 % 7"),
        ("x /u 6 - x /u 24 * 4", "nothing in x /u 6 - x /u 24 * 4"),
        ("x /u 24 - x /u 168 * 6", "nothing in x /u 24 - x /u 168 * 6"),
        ("x /u 24 - x /u 170 * 7", "nothing in x /u 24 - x /u 170 * 7"),
        ("x - x /u 7 * 6", "nothing in x - x /u 7 * 6"),
        ("x /u 6 /u 7", "u32 x / 42"),
        ("zext32(x == x / 6 * 6)", "s32 x % 6 == 0"),
        ("zext32(x != x /u 6 * 6)", "u32 x % 6 != 0"),
        ("zext32(x * 0xaaaaaaab >u 0x55555555)", "u32 x % 3 != 0"),
        ("trunc32(zext64(x >>u 2) * 0x51eb851f >>u 33) & -4", "u32 x / 100"),
        ("trunc32(zext64(x >>u 3) * 0x24924925 >>u 32)", "u32 x / 56"),
        ("-(trunc32(sext64(x) * 0x66666667 >>s 34) - (x >>s 31))", "s32 x / -10"),
        ("(x >>s 31) - trunc32(sext64(x) * 0x66666667 >>s 34)", "s32 x / -10"),
        ("x - ((x >>s 31 >>u 29) + x & -8)", "s32 x % 8"),
        ("(x <=s -1 ? x + 15 : x) >>s 4", "s32 x / 16"),
    ] {
        assert_eq!(folded(32, result), fold);
    }
}

#[test]
fn at_8_bits_every_neighbour_of_an_idiom_keeps_its_value() {
    let values = |function: &Function| {
        let Terminator::Return(results) = &function.blocks[0].terminator else { unreachable!() };
        let value = |x| {
            let mut vars = vec![x; function.exprs.var_count()];
            let of = |vars: &[u128], id| {
                evaluate(&function.exprs, id, &mut |leaf| Some(vars[function.exprs.as_var(leaf)?.index()]))
            };
            for (dst, value) in function.blocks[0].stmts.iter().filter_map(|stmt| stmt.as_assign()) {
                vars[dst.index()] = of(&vars, value).unwrap();
            }
            of(&vars, results[0])
        };
        (0..256).map(value).collect::<Vec<_>>()
    };
    for (divisor, signed) in [3, 6, 7, 11, 19, 28, 45, 100].into_iter().flat_map(|d| [(d, false), (d, true)]) {
        let quotients = (-2..=3).map(|error| quotient(8, signed, divisor, error));
        let tests = [[1, 0], [-1, 0], [0, 1], [0, 2]].map(|errors| divisible(8, signed, divisor, errors));
        for result in quotients.chain(tests) {
            let (before, mut after) = (function(8, &result), function(8, &result));
            optimize(&mut after, &Options::default());
            assert_eq!(values(&before), values(&after), "{result}");
        }
    }
}
