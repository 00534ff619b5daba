//! Random testing of a claim. A false one with products in it fails on almost any input, which z3 is slow to find.

use fastrand::Rng;
use minidec::ir::VarId;

use super::{Claim, Counterexample};

const SAMPLES: usize = 64;

/// An input that refutes the claim, if one of a fixed sample does.
pub(super) fn counterexample(claim: &Claim) -> Option<Counterexample> {
    let mut random = Rng::with_seed(0);
    (0..SAMPLES)
        .find_map(|_| claim.refuted_by(&Vec::from_iter(claim.vars().map(|var| pattern(claim, var, &mut random)))))
}

/// A value of any magnitude, within the variable's range if it has one.
fn pattern(claim: &Claim, var: VarId, random: &mut Rng) -> u128 {
    let width = claim.exprs.var_width(var);
    let any = (random.u128(..) & width.mask()) >> if random.bool() { 0 } else { random.u32(..width.bits()) };
    match claim.known.iter().find(|known| known.0 == var) {
        Some((_, facts)) if !facts.allows(any) && facts.smin <= facts.smax => {
            width.wrap(random.i128(facts.smin..=facts.smax))
        }
        _ => any,
    }
}
