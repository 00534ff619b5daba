//! Division folds: the decision, exhaustively at 16 bits, and the proofs. The 8-bit sweep is one of the prover's rewrites.

use minidec::ir::Width;
use minidec::passes::{Options, optimize_observed};
use minidec_verify::checker::prove_folds;
use minidec_verify::prover::{MagicDivision, Verdict, decision_is_exact, prove, smt_lib};

use crate::parse;

fn check_16_bit_idioms(divisors: impl Iterator<Item = i128>) {
    for (divisor, signed) in divisors.flat_map(|divisor| [(divisor, false), (divisor, true)]) {
        for shift in (14..=17).map(|extra| extra + divisor.ilog2()).filter(|&shift| shift < 32) {
            for multiplier in (0..3).map(|error| (1 << shift) / divisor + error) {
                let idiom = MagicDivision { multiplier, shift, width: Width::W16, signed };
                assert_eq!(decision_is_exact(&idiom), Verdict::Proved, "{idiom:?}");
            }
        }
    }
}

#[test]
fn the_decision_is_exact_on_every_16_bit_input() {
    check_16_bit_idioms((3..40).chain((40..32768).step_by(641)).chain([32767]));
}

#[test]
#[ignore = "takes minutes: every divisor on every input"]
fn the_decision_is_exact_for_every_16_bit_divisor() {
    check_16_bit_idioms(3..32768);
}

#[test]
fn idioms_are_proved_or_refuted_at_32_and_64_bits() {
    let (long, word) = (Width::W32, Width::W64);
    for (multiplier, shift, width, signed, divisor, verdict) in [
        (0x6666_6667, 34, long, true, 10, "proved"),
        (0x9249_2493, 34, long, true, 7, "proved"),
        (-0x6666_6667, 34, long, true, -10, "proved"),
        (0x1_2492_4925, 35, long, false, 7, "proved"),
        (0xcccc_cccc_cccc_cccd, 67, word, false, 10, "proved"),
        (0x4924_9249_2492_4925, 65, word, true, 7, "proved"),
        (0x3333_3334, 33, long, true, 10, "refuted"),
        (0x4000_0000, 32, long, true, 4, "refuted"),
        (0x1_9999_999a, 36, long, true, 10, "refuted"),
        (0x1999_999a, 32, long, true, 10, "refuted"),
        (0x2492_4924_9249_2493, 64, word, false, 7, "refuted"),
    ] {
        let idiom = MagicDivision { multiplier, shift, width, signed };
        assert_eq!(idiom.nearest_divisor(), Some(divisor));
        assert_eq!(prove(&idiom.claim(divisor)).word(), verdict, "{idiom:?}");
        assert!(smt_lib(&idiom.claim(divisor)).contains("(declare-fun x () Int)"));
    }
}

#[test]
fn each_kind_of_fold_is_proved_from_what_was_matched() {
    for (params, body, expected) in [
        ("x:64", "return zext64(rotr(x * 0x6db6db6db6db6db7, 1) <=u 0x1249249249249249)", "u64 x % 14 == 0"),
        ("x:64", "return zext64(x * 0xaaaaaaaaaaaaaaab + 0x2aaaaaaaaaaaaaaa >u 0x5555555555555554)", "s64 x % 3 != 0"),
        ("x:64", "return (x <s 0 ? x + 7 : x) >>s 3", "s64 x / 8"),
        ("x:64", "return x - x / 10 * 2 * 5", "s64 x % 10"),
        ("x:64", "return x /u 24 /u 60", "u64 x / 1440"),
        ("x:64", "return x /u 24 - x /u 168 * 7", "u64 x / 24 % 7"),
        ("x:64", "return zext64(x == x / 6 * 6)", "s64 x % 6 == 0"),
        ("x:64", "return trunc64(zext128(x >>u 2) * 0x28f5c28f5c28f5c3 >>u 64) & -4", "u64 x / 100 * 4"),
        ("y", "x:64 = zext64(y & 0xffff); return x * 52429 >>u 19", "u32 x / 10"),
    ] {
        let mut function = parse(&format!("function f({params}) -> 64 {{ b0: {body} }}"));
        let mut proved = Vec::new();
        optimize_observed(&mut function, &Options::default(), |stage| {
            proved.extend(prove_folds(stage).into_iter().map(|(fold, verdict)| (fold.division.to_string(), verdict)));
        });
        assert_eq!(proved, [(expected.to_owned(), Verdict::Proved)], "{body}");
    }
}
