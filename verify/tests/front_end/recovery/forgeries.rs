//! Random changes to a lifted function and its hints together. What is still proved has to agree with the machine code.

use std::ops::Range;

use fastrand::Rng;
use minidec::ir::{BinaryOp, BlockId, Expr, ExprId, Function, Terminator, VarId};
use minidec::recover::{Findings, Home, Lifted};
use minidec::{Program, Routine};
use minidec_verify::emulator::{Checker, Settings, Verdict};
use minidec_verify::recovery::prove;

use super::compiled;
use crate::open;

/// For each function, unless `FORGERIES` asks for a longer campaign.
const FORGERIES: u64 = 60;

fn change_expression(function: &mut Function, rng: &mut Rng) {
    let mut roots = Vec::new();
    function.for_each_expr(|root| roots.push(root));
    let Some(mut countdown) = rng.choice(0..roots.len()) else { return };
    let mut parts = Vec::new();
    function.exprs.walk(roots[countdown], &mut |part| parts.push(part));
    let (old, exprs) = (parts[rng.usize(..parts.len())], &mut function.exprs);
    let width = exprs.width(old);
    let vars = (0..exprs.var_count()).map(VarId::new).filter(|&var| exprs.var_width(var) == width);
    let var = rng.choice(Vec::from_iter(vars)).map(|var| exprs.var(var));
    let new: ExprId = match (rng.u8(..6), exprs[old]) {
        (0, _) => exprs.undefined(width),
        (1, Expr::Const(pattern)) => exprs.constant(pattern ^ 1 << rng.u32(..width.bits()), width),
        (1, Expr::Binary(op, a, b)) => exprs.binary(op, b, a),
        (2, expr) if let Some(operand) = expr.operands().next() => exprs.resize(operand, width),
        (3, _) => exprs.binary_const(BinaryOp::And, old, !(0xff << (8 * rng.u32(..width.bytes().max(1))))),
        (4, _) => exprs.constant(0, width),
        _ => var.unwrap_or(old),
    };
    function.map_exprs(|exprs, root| {
        countdown = countdown.wrapping_sub(1);
        if countdown == usize::MAX { exprs.rewrite(root, &mut |_, it| if it == old { new } else { it }) } else { root }
    });
}

fn change_block(function: &mut Function, rng: &mut Rng) {
    let (count, at) = (function.blocks.len(), rng.usize(..function.blocks.len()));
    let block = &mut function.blocks[at];
    let stmt = rng.choice(0..block.stmts.len());
    match (rng.u8(..6), stmt, &mut block.terminator) {
        (0, Some(stmt), _) => _ = block.stmts.remove(stmt),
        (1, Some(stmt @ 1..), _) => block.stmts.swap(stmt - 1, stmt),
        (2, _, Terminator::Branch { then, otherwise, .. }) => std::mem::swap(then, otherwise),
        (2 | 3, _, Terminator::Switch { cases, .. }) => _ = cases.remove(rng.usize(..cases.len())),
        (3, ..) if let [first, .., last] = &mut block.phis[..] => std::mem::swap(&mut first.sources, &mut last.sources),
        (4, _, terminator) => *terminator = Terminator::Unreachable,
        (_, _, terminator) => {
            terminator.map_successors(|to| if rng.bool() { BlockId::new(rng.usize(..count)) } else { to })
        }
    }
}

fn change_hint(hints: &mut Findings, rng: &mut Rng) {
    let step = 4 * rng.i64(-4..=4);
    let (home, other) = (rng.choice(0..hints.homes.len()), rng.choice(&hints.homes).map(|it| it.1));
    match (rng.u8(..5), home.zip(other), &mut hints.exposed[..]) {
        (0, Some((at, other)), _) => hints.homes[at].1 = other,
        (1, Some((at, Home::Slot(offset))), _) => hints.homes[at].1 = Home::Slot(offset + step),
        (2, _, [first, ..]) => *if rng.bool() { &mut first.start } else { &mut first.end } += step,
        (3, ..) if let Some(call) = rng.choice(&mut hints.calls) => call.is_tail ^= true,
        _ => rng.choice(&mut hints.blocks).into_iter().for_each(|block| block.start += rng.u64(..8)),
    }
}

/// What is lifted when one bit of the function's code is flipped, so that the hints fit the wrong result.
fn lifted_from_other_code(bytes: &[u8], routine: Routine, rng: &mut Rng) -> Option<Lifted> {
    let start = routine.unit().binary().bytes_at(routine.address());
    let code = &start[..routine.size() as usize];
    let offset = bytes.windows(code.len()).position(|window| window == code)?;
    let mut other = bytes.to_vec();
    other[offset + rng.usize(..code.len())] ^= 1 << rng.u8(..8);
    Program::open(&other, &Default::default()).ok()?.units()[0].function_at(routine.address())?.lift().ok()
}

/// The emulator takes the arguments of unknown code and the frame's memory from the honest function. To pass a spare
/// argument, or to keep more of the frame in memory, is right and would still show as a difference.
fn is_comparable(forged: &Findings, honest: &Findings) -> bool {
    let arities = |hints: &Findings| Vec::from_iter(hints.calls.iter().map(|call| call.signature.params.len()));
    let is_exposed =
        |bytes: &Range<i64>| honest.exposed.iter().any(|it| it.start <= bytes.start && bytes.end <= it.end);
    forged.exposed.iter().all(is_exposed)
        && arities(forged).iter().zip(arities(honest)).all(|(&own, count)| own <= count)
}

#[test]
fn no_forgery_that_differs_is_proved() {
    let count = std::env::var("FORGERIES").map_or(FORGERIES, |count| count.parse().unwrap());
    let (mut proved, mut rejected) = (0, 0);
    for compiler in ["gcc -O0", "gcc -O2 -fstack-protector-strong", "clang -O1"] {
        let bytes = compiled(&format!("{compiler} -shared -fPIC -fno-semantic-interposition -nostartfiles"));
        let program = open(&bytes);
        let checker = Checker::new(&program, Settings { runs: 24, ..Settings::default() });
        let mut emulator = checker.emulator();
        for routine in program.functions() {
            let honest = routine.lift().unwrap();
            for seed in 0..count {
                let rng = &mut Rng::with_seed(seed << 32 | routine.address());
                let other = (seed % 4 == 0).then(|| lifted_from_other_code(&bytes, routine, rng)).flatten();
                let mut forged = other.unwrap_or_else(|| {
                    let mut forged = honest.clone();
                    (if rng.u8(..3) > 0 { change_expression } else { change_block })(&mut forged.function, rng);
                    forged
                });
                (0..rng.u8(..4).saturating_sub(1)).for_each(|_| change_hint(&mut forged.findings, rng));
                if !prove(routine, &forged).verdict.is_proved() {
                    rejected += 1;
                } else if forged.function.to_string() != honest.function.to_string()
                    && is_comparable(&forged.findings, &honest.findings)
                {
                    proved += 1;
                    let report = emulator.check_stages(routine, |function, _| function.clone_from(&forged.function));
                    let (honest, forged) = (&honest.function, &forged.function);
                    assert_ne!(
                        report.verdict,
                        Verdict::Differ,
                        "{compiler}, seed {seed}: {report:?}\n{honest}\n{forged}"
                    );
                }
            }
        }
    }
    assert!(proved > 20 && rejected > proved, "{proved} proved, {rejected} rejected");
}
