//! The simplifier's rewrites that cannot be lines of the rule table, each with its own proof or exhaustive test.

use minidec::ir::{Arena, BinaryOp, Builder, ExprId, Width, evaluate};
use minidec::passes::make_simplifier;

use super::{Claim, Counterexample, MagicDivision, Verdict, prove};

/// A rewrite that is code, and not a line of the table.
#[derive(Debug)]
pub struct Rewrite {
    /// Its name.
    pub name: &'static str,
    /// What is checked of it.
    pub statement: &'static str,
    checks: fn() -> Vec<Verdict>,
}

impl Rewrite {
    /// Gives the number of instances, and the first verdict that is not a proof, if there is one.
    pub fn check(&self) -> (usize, Verdict) {
        let verdicts = (self.checks)();
        (verdicts.len(), verdicts.into_iter().find(|verdict| !verdict.is_proved()).unwrap_or(Verdict::Proved))
    }
}

/// The simplifier's rewrites outside its table. Constant folding is not among them: a checker proves each fold.
pub const OTHER_REWRITES: [Rewrite; 3] = [
    Rewrite { name: "commute", statement: "x op y => y op x, for each operator that commutes", checks: commute },
    Rewrite {
        name: "test_difference",
        statement: "x == a => x - a == 0, and the same for !=",
        checks: test_difference,
    },
    Rewrite {
        name: "division",
        statement: "every 8-bit multiplier and shift is folded exactly if it divides every x; `prove folds` proves each real fold",
        checks: division,
    },
];

fn with_two_unknowns(width: Width, sides: impl Fn(&mut Arena, ExprId, ExprId) -> (ExprId, ExprId)) -> Verdict {
    let mut claim = Claim::default();
    let (x, y) = (claim.unknown(width, None), claim.unknown(width, None));
    let equation = sides(&mut claim.exprs, x, y);
    claim.equations.push(equation);
    prove(&claim)
}

fn commute() -> Vec<Verdict> {
    let instances = BinaryOp::all()
        .into_iter()
        .filter(|op| op.commutes())
        .flat_map(|op| Width::WITH_EXTENDED.map(|width| (op, width)));
    let prove = |(op, width)| with_two_unknowns(width, |exprs, x, y| (exprs.binary(op, x, y), exprs.binary(op, y, x)));
    instances.filter(|&(op, width)| op.accepts(width, width)).map(prove).collect()
}

fn test_difference() -> Vec<Verdict> {
    let prove = |op: BinaryOp, width: Width| {
        with_two_unknowns(width, |exprs, x, a| {
            let difference = exprs.binary(BinaryOp::Sub, x, a);
            (exprs.binary(op, x, a), exprs.binary_const(op, difference, 0))
        })
    };
    Width::ALL[1..].iter().flat_map(|&width| [BinaryOp::Eq, BinaryOp::Ne].map(|op| prove(op, width))).collect()
}

fn division() -> Vec<Verdict> {
    let idiom = |signed, multiplier, shift| MagicDivision { multiplier, shift, width: Width::W8, signed };
    let idioms = [false, true]
        .into_iter()
        .flat_map(|signed| (1..512).flat_map(move |m| (8..16).map(move |shift| idiom(signed, m, shift))));
    idioms.map(|idiom| decision_is_exact(&idiom)).collect()
}

/// Runs an idiom of at most 16 bits on every input. The simplifier must fold it if it is a division by anything but a
/// power of two, and whatever it folds must keep its value.
pub fn decision_is_exact(idiom: &MagicDivision) -> Verdict {
    let divisor = idiom.nearest_divisor().unwrap_or(1);
    let claim = idiom.claim(divisor);
    let (original, quotient) = claim.equations[0];
    let mut function = Builder::new("idiom", &[]).finish().unwrap_or_default();
    function.exprs = claim.exprs;
    let mut simplifier = make_simplifier(&function, true);
    let simplified = simplifier.simplify(&mut function.exprs, original);
    let value = |id: ExprId, x: u128| evaluate(&function.exprs, id, &mut |_| Some(x));
    // An error is largest at the ends of the range, so most searches end at once.
    let (width, top) = (idiom.width, if idiom.signed { idiom.width.sign_bit() } else { 0 });
    let differs_at =
        |other: ExprId| (0..=width.mask()).rev().map(|x| x ^ top).find(|&x| value(original, x) != value(other, x));
    if !simplifier.divisions().is_empty() {
        let inputs = |x: u128| vec![("x".to_owned(), width, x)];
        let refute =
            |x| Counterexample { inputs: inputs(x), sides: Some((width, [value(original, x), value(simplified, x)])) };
        return differs_at(simplified).map_or(Verdict::Proved, |x| Verdict::Refuted(refute(x)));
    }
    match divisor.unsigned_abs().is_power_of_two() || differs_at(quotient).is_some() {
        true => Verdict::Proved,
        false => {
            Verdict::Undecided(format!("{} divides by {divisor}, and is not folded", function.exprs.display(original)))
        }
    }
}
