//! A rule and a pass of your own in `optimize`'s round, each checked as the built-in ones are.

use minidec::ir::{BinaryOp, Expr, Function};
use minidec::passes::{Options, Pass, ProofKind, RuleSet, Trace};
use minidec_verify::checker::prove_optimize;
use minidec_verify::rules::admit;

static REMAINDERS: Pass =
    Pass::new("mask_remainders", "turns `x %u 8` into `x & 7`", ProofKind::Values, mask_remainders);

/// The checker for `Values` needs no hints for a local rewrite, so the trace stays empty.
fn mask_remainders(function: &mut Function, _: &mut Trace) -> usize {
    let mut changes = 0;
    function.map_exprs(|exprs, root| {
        exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
            Expr::Binary(BinaryOp::RemU, x, divisor)
                if let Some(divisor) = exprs.as_const(divisor).filter(|divisor| divisor.is_power_of_two()) =>
            {
                changes += 1;
                exprs.binary_const(BinaryOp::And, x, divisor - 1)
            }
            _ => id,
        })
    });
    changes
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A rule is admitted only if it is proved at every width, and undoes no other.
    let rule = "min_plus_max: min_u(x, y) + max_u(x, y) => x + y".parse()?;
    let rules = admit(&RuleSet::default(), rule).map_err(|refusal| format!("{refusal:?}"))?;

    let mut function: Function =
        "function f(p, q) -> 32 { b0: return (min_u(p, q) + max_u(p, q) - q) %u 8 }".parse()?;
    let (_, chain) = prove_optimize(&mut function, &Options { rules, passes: vec![&REMAINDERS], ..Options::default() });
    println!("{function}{} stages are proved", chain.stages);
    assert!(chain.gap.is_none() && function.to_string().contains("return p & 7\n"));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
