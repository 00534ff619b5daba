//! The prover, on the rule table and on claims that are false.

use minidec::analysis::Facts;
use minidec::ir::{Arena, BinaryOp, UnaryOp, Width};
use minidec::passes::Rule;
use minidec_verify::prover::{self, Claim, OTHER_REWRITES, Verdict, prove, prove_rule};
use proptest::prelude::*;
use proptest::sample::select;

use crate::seeded;

fn prove_rules(half: usize) {
    for rule in Rule::table().iter().skip(half).step_by(2) {
        assert_eq!(prove_rule(rule).1, Verdict::Proved, "{}", rule.name());
    }
}

#[test]
fn the_even_rules_are_proved() {
    prove_rules(0);
}

#[test]
fn the_odd_rules_are_proved() {
    prove_rules(1);
}

#[test]
fn the_rewrites_outside_the_table_are_proved() {
    for rewrite in &OTHER_REWRITES {
        let (instances, verdict) = rewrite.check();
        assert!(instances > 0 && verdict.is_proved(), "{}: {verdict:?}", rewrite.name);
    }
}

#[test]
fn rule_names_are_distinct() {
    let names: std::collections::BTreeSet<_> = Rule::table().iter().map(Rule::name).collect();
    assert_eq!(names.len(), Rule::table().len());
}

#[test]
fn wrong_rules_are_refuted() {
    for text in [
        "halve: x / 2 => x >>s 1",
        "move_constant: x + a <s b => x <s b - a",
        "unguarded_shifts: (x << a) << b => x << (a + b)",
        "wrong_at_64_bits_only: x & 0xffffffff => x",
        "forgets_nan: !flt(x, y) => fle(y, x)",
        "wrong_bound: x >>s a => x >>u a if smax(x) >=s 0",
        "adds_a_fault: x * 0 => x /u x * 0",
        "trusts_taste: x + y => x if is_const(y)",
    ] {
        let verdict = prove_rule(&text.parse().unwrap()).1;
        assert!(matches!(verdict, Verdict::Refuted(_)), "{text}: {verdict:?}");
    }
}

#[test]
fn a_rule_that_can_never_fire_is_not_proved() {
    assert_eq!(prove_rule(&"never: zext(x:128) => 0".parse().unwrap()).1.word(), "undecided");
}

#[test]
fn a_range_is_proved_only_if_it_holds() {
    for (op, constant, greatest) in
        [(BinaryOp::DivU, 10, 429_496_729), (BinaryOp::ShrU, 4, 0xfff_ffff), (BinaryOp::RemU, 7, 6)]
    {
        for umax in [greatest, greatest - 1] {
            let mut claim = Claim::default();
            let x = claim.unknown(Width::W32, None);
            let value = claim.exprs.binary_const(op, x, constant);
            claim.bounds.push((value, Facts { umax, ..Facts::any(Width::W32) }));
            assert_eq!(prove(&claim).word(), if umax == greatest { "proved" } else { "refuted" });
        }
    }
}

fn patterns() -> impl Strategy<Value = u128> {
    let edges = Width::ALL
        .into_iter()
        .flat_map(|width| [width.mask(), width.sign_bit(), width.sign_bit() - 1, width.bits().into()]);
    let floats = [
        0x7f80_0000,
        0x7fc0_0000,
        0xff80_0001,
        0x7ff0 << 48,
        0xfff8 << 48,
        0x3f80_0000,
        0xffff << 63,
        0x7fff << 64,
        3 << 63,
        0x1_7fff << 63,
    ];
    prop_oneof![any::<u128>(), 0..4u128, Just(u128::MAX), select(edges.chain(floats).collect::<Vec<_>>())]
}

/// Compares the two meanings of every operator that takes or gives these widths.
fn assert_meanings_agree((a, left): (u128, Width), (b, right): (u128, Width)) {
    let mut exprs = Arena::default();
    let (a, b) = (exprs.constant(a, left), exprs.constant(b, right));
    let unary = UnaryOp::all().into_iter().filter(|&op| op.accepts(left, right) && prover::interprets_unary(op));
    let mut nodes: Vec<_> = unary.map(|op| exprs.convert(op, a, right)).collect();
    let binary = BinaryOp::all().into_iter().filter(|&op| op.accepts(left, right) && prover::interprets_binary(op));
    nodes.extend(binary.map(|op| exprs.binary(op, a, b)));
    for id in nodes {
        assert_eq!(prover::meanings_agree(&exprs, id), Verdict::Proved, "{}", exprs.display(id));
    }
}

#[test]
fn the_smt_meaning_of_every_operator_is_its_concrete_one_on_edge_values() {
    let edges = |width: Width| {
        [0, 1, 3, u128::from(width.bits()), width.sign_bit() - 1, width.sign_bit(), width.mask(), u128::MAX / 13]
    };
    for (left, right) in Width::ALL.into_iter().flat_map(|left| Width::ALL.map(|right| (left, right))) {
        let pairs = edges(left).into_iter().zip(edges(right).into_iter().cycle().skip(2));
        pairs.chain([(left.sign_bit(), right.mask())]).for_each(|(a, b)| assert_meanings_agree((a, left), (b, right)));
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_smt_meaning_of_every_operator_is_its_concrete_one(a in patterns(), b in patterns()) {
        for (left, right) in Width::WITH_EXTENDED.into_iter().flat_map(|left| Width::WITH_EXTENDED.map(|right| (left, right))) {
            assert_meanings_agree((a, left), (b, right));
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// A division in the claim sends it to the integer encoding first, which must not prove a wrong value.
    #[test]
    fn the_integer_encoding_proves_only_the_true_value(
        ops in prop::array::uniform3((select(integer_operators()), patterns())),
        width in select(&Width::ALL[1..5]),
        input in patterns(),
    ) {
        for error in [0, 1] {
            let mut claim = Claim::default();
            let x = claim.unknown(width, Some(Facts::exactly(input & width.mask(), width)));
            let exprs = &mut claim.exprs;
            let value = ops.iter().fold(x, |value, &(op, constant)| {
                let result = exprs.binary_const(op, value, if op.divides() { constant & 0x7f | 2 } else { constant });
                exprs.resize_signed(result, width)
            });
            let quotient = exprs.binary_const(BinaryOp::DivU, value, 1);
            let expected = minidec::ir::evaluate(exprs, quotient, &mut |_| Some(input & width.mask())).unwrap();
            let expected = exprs.constant(expected + error, width);
            claim.equations.push((quotient, expected));
            prop_assert_eq!(prove(&claim).word(), ["proved", "refuted"][error as usize]);
        }
    }
}

fn integer_operators() -> Vec<BinaryOp> {
    use BinaryOp::*;
    vec![
        Add,
        Mul,
        Shl,
        ShrU,
        ShrS,
        RotateLeft,
        RotateRight,
        And,
        Or,
        Xor,
        DivS,
        DivU,
        RemS,
        RemU,
        Eq,
        Ne,
        LtS,
        LtU,
        LeS,
        LeU,
    ]
}
