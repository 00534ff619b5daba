//! A pass of your own, under the project's generator, oracle and checker.
//!
//! The pass turns a division by a power of two into a shift. That is right for unsigned division, and wrong for signed.

use minidec::ir::{BinaryOp, Expr, Function};
use minidec::passes::{Trace, to_ssa};
use minidec_verify::checker::Checker;
use minidec_verify::prover::Verdict;
use minidec_verify::{generate, properties, reduce};

fn divisions_to_shifts(function: &mut Function, divide: BinaryOp, shift: BinaryOp) {
    function.map_exprs(|exprs, root| {
        exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
            Expr::Binary(op, x, divisor) if op == divide => match exprs.as_const(divisor) {
                Some(divisor) if divisor.is_power_of_two() => exprs.binary_const(shift, x, divisor.ilog2().into()),
                _ => id,
            },
            _ => id,
        })
    });
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let right = |function: &mut Function| divisions_to_shifts(function, BinaryOp::DivU, BinaryOp::ShrU);
    let wrong = |function: &mut Function| divisions_to_shifts(function, BinaryOp::DivS, BinaryOp::ShrS);

    // Testing: on random functions, the result is valid, behaves the same and round-trips through text.
    for seed in 0..100 {
        properties::pass_is_sound(&generate::from_seed(seed), right)?;
    }
    let fails = |function: &Function| properties::pass_is_sound(function, wrong).is_err();
    let failure = (0..).map(generate::from_seed).find(fails).ok_or("there is always another seed")?;
    println!("the signed pass fails on\n{}", reduce(&failure, fails));

    // Proving: one run of the pass is checked for all inputs.
    let mut before: Function = "function f(x, y) -> 32 { b0: return x /u 8 + y / 4 }".parse()?;
    to_ssa(&mut before);
    let check = |pass: &dyn Fn(&mut Function)| {
        let mut after = before.clone();
        pass(&mut after);
        Checker::Values.check(&before, &after, &Trace::default())
    };
    assert_eq!(check(&right), Verdict::Proved);
    let Verdict::Refuted(difference) = check(&wrong) else { return Err("the signed pass got through".into()) };
    println!("the unsigned pass is proved, and the signed one is refuted {difference}");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
