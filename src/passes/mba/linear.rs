//! Ways to write a linear combination of bitwise terms with few terms, read off its signature.

use smallvec::SmallVec;

use super::bitwise::{Bitwise, Signature};
use super::boolean::INPUTS;
use super::polynomial::{Polynomial, members};

/// Multiples of bitwise terms, whose sum is the wanted one up to a constant.
pub(super) type Decomposition = Vec<(u128, Bitwise)>;

/// How many atoms are taken out alone before the rest has to be two terms.
const MAX_PEELED: usize = 2;
/// The most decompositions that are compared.
const MAX_FOUND: usize = 24;

/// Decompositions of a linear sum without a constant. Some can take up `constant` too.
pub(super) fn decompositions(sum: &Polynomial, constant: u128) -> Vec<Decomposition> {
    let Some(signature) = Signature::new(sum) else { return Vec::new() };
    let mut found = Vec::new();
    if let Some((scale, term)) = signature.as_multiple() {
        for scale in [scale, scale.wrapping_neg() & sum.width.mask()] {
            let start = super::polynomial::divide(constant, scale, sum.width);
            found.extend(start.and_then(|start| signature.as_bitwise(scale, start)).map(|term| vec![(scale, term)]));
        }
        if signature.classes.len() > 1 {
            // To flip the top bit is to add a constant, and so is to set a bit that never changes.
            let fixed = term.rows.iter().fold(sum.width.mask(), |fixed, row| fixed & !row);
            found.extend([sum.width.sign_bit(), fixed].map(|word| vec![(scale, term.xor(word))]));
        }
        found.push(vec![(scale, term)]);
    } else {
        search(&signature, 0, &mut Vec::new(), &mut found);
        found.truncate(MAX_FOUND);
    }
    if let [(_, weights)] = &signature.classes[..] {
        let rows_of = |value: u128| (0..weights.len()).filter(|&row| weights[row] == value).map(|row| 1 << row).sum();
        found.push(distinct(weights.iter().copied()).into_iter().map(|it| (it, signature.term(rows_of(it)))).collect());
    }
    found
}

/// The values other than zero, each once.
fn distinct(values: impl Iterator<Item = u128>) -> SmallVec<[u128; 4]> {
    let mut values: SmallVec<[u128; 4]> = values.filter(|&value| value != 0).collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// Adds the decompositions into `taken` and two more terms, or else takes out one more atom from `first` on.
fn search(signature: &Signature, first: usize, taken: &mut Decomposition, found: &mut Vec<Decomposition>) {
    let (count, before) = (signature.atoms.count_ones() as usize, found.len());
    let inputs: SmallVec<[u64; 6]> = INPUTS[..count].iter().map(|input| input & !0 >> (64 - (1 << count))).collect();
    let scales = |truth: u64| distinct(signature.classes.iter().flat_map(|it| members(truth).map(|row| it.1[row])));
    // Two terms give no more values than a, b and a + b.
    if signature.classes.iter().all(|(_, weights)| distinct(weights.iter().copied()).len() <= 3) {
        let pairs = inputs.iter().flat_map(|&a| inputs.iter().map(move |&b| (a, b))).filter(|(a, b)| a < b);
        let mut simple: Vec<_> = inputs.to_vec();
        simple.extend(pairs.flat_map(|(a, b)| [a & b, a | b, a ^ b, a & !b, !a & b]));
        if count == 3 && signature.classes.len() == 1 && taken.is_empty() {
            let others: Vec<_> = (2..256).step_by(2).filter(|truth| !simple.contains(truth)).collect();
            simple.extend(others);
        }
        for truth in simple {
            for scale in scales(truth) {
                if let Some(rest) = signature.minus(scale, truth).as_multiple() {
                    found.push([&taken[..], &[(scale, signature.term(truth)), rest]].concat());
                }
            }
        }
    }
    if found.len() > before || taken.len() == MAX_PEELED {
        return;
    }
    for (place, &truth) in inputs.iter().enumerate().skip(first) {
        // What the atom adds by itself, or else when it comes last.
        let (weights, all) = (&signature.classes[0].1, (1 << count) - 1);
        let last = weights[all].wrapping_sub(weights[all ^ 1 << place]) & signature.width.mask();
        for scale in distinct([weights[1 << place], last].into_iter()) {
            taken.push((scale, signature.term(truth)));
            search(&signature.minus(scale, truth), place + 1, taken, found);
            taken.pop();
        }
    }
}
