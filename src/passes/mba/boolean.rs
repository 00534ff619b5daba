//! Short formulas for Boolean functions of up to six inputs: the shortest for three, and by decomposition for more.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::polynomial::members;
use crate::ir::BinaryOp::{self, And, Or, Xor};

/// A truth table of 64 rows.
pub(super) type Truth = u64;

/// The table of each input.
pub(super) const INPUTS: [Truth; 6] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];

/// The last operator of a formula, with the functions that its operands compute.
#[derive(Clone, Copy, Debug)]
pub(super) enum Gate {
    Constant(bool),
    Input(usize),
    Not(Truth),
    Binary(BinaryOp, Truth, Truth),
}

/// The shortest formula for each function of three inputs, and its operators. It is found breadth first.
static SHORTEST: LazyLock<[Option<(u32, Gate)>; 256]> = LazyLock::new(|| {
    let mut found = [None; 256];
    (found[0], found[255]) = (Some((0, Gate::Constant(false))), Some((0, Gate::Constant(true))));
    let mut levels = vec![INPUTS[..3].iter().map(|input| input & 255).collect::<Vec<_>>()];
    levels[0].iter().enumerate().for_each(|(at, &input)| found[input as usize] = Some((0, Gate::Input(at))));
    while found.iter().any(Option::is_none) {
        let (cost, mut level) = (levels.len(), Vec::new());
        let mut offer = |truth: Truth, gate: Gate| {
            found[truth as usize].get_or_insert_with(|| {
                level.push(truth);
                (cost as u32, gate)
            });
        };
        for left in (cost / 2..cost).rev() {
            for (&a, &b) in levels[left].iter().flat_map(|a| levels[cost - 1 - left].iter().map(move |b| (a, b))) {
                for (op, truth) in [(And, a & b), (Or, a | b), (Xor, a ^ b)] {
                    offer(truth, Gate::Binary(op, a, b));
                }
            }
        }
        levels[cost - 1].iter().for_each(|&a| offer(!a & 255, Gate::Not(a)));
        levels.push(level);
    }
    found
});

/// The function with one input fixed at 0, and at 1.
fn cofactors(truth: Truth, input: usize) -> (Truth, Truth) {
    let (low, high, distance) = (truth & !INPUTS[input], truth & INPUTS[input], 1 << input);
    (low | low << distance, high | high >> distance)
}

/// Eliminates a set of inputs, by combining the two cofactors of each.
fn eliminate(truth: Truth, inputs: u64, combine: fn(Truth, Truth) -> Truth) -> Truth {
    members(inputs).fold(truth, |truth, input| {
        let (low, high) = cofactors(truth, input);
        combine(low, high)
    })
}

/// The formulas that have been worked out.
#[derive(Default)]
pub(super) struct Formulas(FxHashMap<Truth, (u32, Gate)>);

impl Formulas {
    pub fn gate(&mut self, truth: Truth) -> Gate {
        self.best(truth).1
    }

    fn best(&mut self, truth: Truth) -> (u32, Gate) {
        if let Some(&known) = self.0.get(&truth) {
            return known;
        }
        let matters = |&input: &usize| matches!(cofactors(truth, input), (low, high) if low != high);
        let support: u64 = (0..6).filter(matters).map(|input| 1 << input).sum();
        let best = if support.count_ones() <= 3 { look_up(truth, support) } else { self.decompose(truth, support) };
        *self.0.entry(truth).or_insert(best)
    }

    /// Splits the inputs between two operands if that can be done, and else expands about one input, as Shannon or Davio.
    fn decompose(&mut self, truth: Truth, support: u64) -> (u32, Gate) {
        let mut gates = Vec::new();
        for left in (1..support).filter(|left| left & !support == 0 && *left < support ^ left) {
            if !gates.is_empty() {
                break;
            }
            let sides = |combine| [support ^ left, left].map(|others| eliminate(truth, others, combine));
            let ([a, b], [c, d], [e, _]) = (sides(|a, b| a | b), sides(|a, b| a & b), sides(|low, _| low));
            gates.extend((a & b == truth).then_some((And, a, b)));
            gates.extend((c | d == truth).then_some((Or, c, d)));
            if eliminate(truth ^ e, left, |low, _| low) == truth ^ e {
                gates.extend([(Xor, e, truth ^ e), (Xor, !e, !truth ^ e)]);
            }
        }
        let tried = if support.count_ones() > 4 { 1 } else { 4 };
        for input in members(support).take(if gates.is_empty() { tried } else { 0 }) {
            let ((low, high), on) = (cofactors(truth, input), INPUTS[input]);
            gates.extend([(Xor, low, on & (low ^ high)), (Xor, high, !on & (low ^ high))]);
            gates.push((
                Or,
                if low & !high == 0 { low } else { low & !on },
                high & if high & !low == 0 { !0 } else { on },
            ));
        }
        let costed = gates.into_iter().map(|(op, a, b)| (1 + self.best(a).0 + self.best(b).0, Gate::Binary(op, a, b)));
        costed.min_by_key(|&(cost, _)| cost).expect("every function has an expansion")
    }
}

fn look_up(truth: Truth, support: u64) -> (u32, Gate) {
    let inputs = || members(support).enumerate();
    let row = |short: usize| inputs().map(|(place, input)| (short >> place & 1) << input).sum::<usize>();
    let widen = |short: Truth| {
        let literal =
            |row: usize, (place, input): (usize, usize)| INPUTS[input] ^ (row as u64 >> place & 1).wrapping_sub(1);
        let rows = members(short).filter(|row| row >> support.count_ones() == 0);
        rows.fold(0, |sum, row| sum | inputs().fold(!0, |minterm, input| minterm & literal(row, input)))
    };
    let short: u64 = (0..8).map(|short| (truth >> row(short) & 1) << short).sum();
    let (cost, gate) = SHORTEST[short as usize].expect("the search finds every function");
    let gate = match gate {
        Gate::Constant(_) => gate,
        Gate::Input(place) => Gate::Input(row(1 << place).ilog2() as usize),
        Gate::Not(a) => Gate::Not(widen(a)),
        Gate::Binary(op, a, b) => Gate::Binary(op, widen(a), widen(b)),
    };
    (cost, gate)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(formulas: &mut Formulas, truth: Truth) -> Truth {
        match formulas.gate(truth) {
            Gate::Constant(value) => Truth::from(value).wrapping_neg(),
            Gate::Input(input) => INPUTS[input],
            Gate::Not(a) => !value(formulas, a),
            Gate::Binary(op, a, b) => {
                let [a, b] = [a, b].map(|operand| value(formulas, operand).into());
                op.eval(a, b, crate::ir::Width::W64).unwrap() as Truth
            }
        }
    }

    #[test]
    fn each_formula_computes_its_function() {
        let mut formulas = Formulas::default();
        let of_four = (0..=0xffff).map(|short: u64| short * 0x0001_0001_0001_0001);
        for truth in of_four.chain((1..200).map(|seed: u64| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))) {
            assert_eq!(value(&mut formulas, truth), truth);
        }
    }

    #[test]
    fn a_function_that_reads_each_input_once_gets_such_a_formula() {
        let [a, b, c, d, e, f] = INPUTS;
        assert_eq!(Formulas::default().best((a & f | c) ^ (d | e) & b).0, 5);
    }
}
