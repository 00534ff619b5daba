//! Proves a value constant by cases on the low bits of its leaves, as the number theory behind opaque predicates does.
//!
//! A sum or a product modulo 2^k depends only on its operands modulo 2^k. So the cone is evaluated on known bits, and a
//! case that leaves the result open is split on one more bit. `7 * y * y - 1 != x * x` closes modulo 8. Nothing is
//! sampled: a value that differs for a single input has a case that never closes.

use rustc_hash::FxHashMap;

use super::cone::View;
use super::normalize::is_algebraic;
use crate::ir::{Arena, BinaryOp, Expr, ExprId, UnaryOp, Width};

const MAX_NODES: usize = 96;
const MAX_LEAVES: usize = 6;
/// How many low bits of a leaf are split on.
const MAX_BITS: u32 = 8;
const MAX_CASES: usize = 4096;

/// Whether known bits can be followed through this node.
pub(super) fn is_followed(exprs: &Arena, id: ExprId) -> bool {
    use BinaryOp::*;
    match exprs[id] {
        Expr::Unary(UnaryOp::Not | UnaryOp::Zext | UnaryOp::Sext | UnaryOp::Trunc, _) => true,
        Expr::Binary(And | Or | Xor | Eq | Ne | LtU | LeU | LtS | LeS, ..) => true,
        Expr::Binary(ShrU, _, count) => exprs.as_const(count).is_some(),
        Expr::Binary(RemU | RemS, _, divisor) => exprs.as_const(divisor).is_some_and(u128::is_power_of_two),
        _ => is_algebraic(exprs, id),
    }
}

/// The bits that are known, and their values. The other bits of `value` are zero.
#[derive(Clone, Copy)]
struct Known {
    mask: u128,
    value: u128,
}

impl Known {
    fn new(mask: u128, value: u128, width: Width) -> Known {
        Known { mask: mask & width.mask(), value: value & mask & width.mask() }
    }

    fn truth(is_true: bool, is_false: bool) -> Known {
        Known { mask: (is_true || is_false).into(), value: is_true.into() }
    }

    fn zeros(self) -> u128 {
        self.mask & !self.value
    }

    /// The known bits below the first unknown one.
    fn low_run(self) -> u128 {
        self.mask & !self.mask.wrapping_add(1)
    }

    fn unary(op: UnaryOp, a: Known, from: Width, to: Width) -> Known {
        let mask = match op {
            UnaryOp::Neg => a.low_run(),
            UnaryOp::Zext => a.mask | !from.mask(),
            UnaryOp::Sext => op.eval(a.mask, from, to),
            _ => a.mask,
        };
        Known::new(mask, op.eval(a.value, from, to), to)
    }

    fn binary(op: BinaryOp, a: Known, b: Known, width: Width) -> Known {
        use BinaryOp::*;
        let (both, all) = (a.mask & b.mask, width.mask());
        let apply = |left: u128| op.eval(left, b.value, width).expect("a followed operator does not fault");
        let mask = match op {
            Eq | Ne => {
                let differ = (a.value ^ b.value) & both != 0;
                let are_equal = both == all && !differ;
                return if op == Eq { Known::truth(are_equal, differ) } else { Known::truth(differ, are_equal) };
            }
            LtU | LeU | LtS | LeS => {
                let bias = if matches!(op, LtS | LeS) { width.sign_bit() } else { 0 };
                let [(a_min, a_max), (b_min, b_max)] =
                    [a, b].map(|it| ((it.value ^ bias) & it.mask, (it.value ^ bias | !it.mask) & all));
                return match op {
                    LtU | LtS => Known::truth(a_max < b_min, a_min >= b_max),
                    _ => Known::truth(a_max <= b_min, a_min > b_max),
                };
            }
            And => both | a.zeros() | b.zeros(),
            Or => both | a.value | b.value,
            Xor => both,
            Shl | ShrU | RemU => !apply(!a.mask & all),
            // The remainder has the dividend's low bits, and is zero if those are.
            RemS if a.zeros() & (b.value - 1) == b.value - 1 => return Known::new(all, 0, width),
            RemS => return Known::new(a.mask & (b.value - 1), a.value, width),
            _ => a.low_run() & b.low_run(),
        };
        Known::new(mask, apply(a.value), width)
    }
}

#[derive(Clone, Copy)]
enum Node {
    Constant(u128),
    Leaf(usize),
    Unary(UnaryOp, usize),
    Binary(BinaryOp, usize, usize),
}

/// A cone in the order of evaluation.
#[derive(Default)]
struct Circuit {
    nodes: Vec<(Node, Width)>,
    places: FxHashMap<ExprId, usize>,
    leaves: Vec<Known>,
    values: Vec<Known>,
    cases: usize,
}

/// The value of an expression, if it has only one.
pub(super) fn constant_value(view: View<'_>, root: ExprId) -> Option<u128> {
    let mut circuit = Circuit::default();
    circuit.add(view, root, 0)?;
    // Most conditions stay open however many low bits are known, or are 0 and 1 on these few.
    let mut probes = [0, u128::MAX, 0x9d_5a_c6_73_2b_e4].into_iter().map(|probe: u128| {
        let bytes = (0..circuit.leaves.len()).map(|leaf| probe >> (8 * leaf));
        circuit.leaves = bytes.map(|byte| Known::new((1 << MAX_BITS) - 1, byte, Width::W128)).collect();
        circuit.evaluate()
    });
    let value = probes.next()??;
    probes.all(|other| other == Some(value)).then_some(())?;
    circuit.leaves.fill(Known { mask: 0, value: 0 });
    circuit.always_gives(value, 0).then_some(value)
}

impl Circuit {
    fn add(&mut self, view: View<'_>, id: ExprId, depth: usize) -> Option<usize> {
        let (exprs, id) = (view.exprs, view.look_through(id));
        if let Some(&place) = self.places.get(&id) {
            return Some(place);
        }
        (self.nodes.len() + depth < MAX_NODES).then_some(())?;
        let node = match (exprs[id], is_followed(exprs, id)) {
            (Expr::Const(value), _) => Node::Constant(value),
            (Expr::Unary(op, a), true) => Node::Unary(op, self.add(view, a, depth + 1)?),
            (Expr::Binary(op, a, b), true) => {
                Node::Binary(op, self.add(view, a, depth + 1)?, self.add(view, b, depth + 1)?)
            }
            _ if self.leaves.len() == MAX_LEAVES => return None,
            _ => {
                self.leaves.push(Known { mask: 0, value: 0 });
                Node::Leaf(self.leaves.len() - 1)
            }
        };
        self.nodes.push((node, exprs.width(id)));
        self.places.insert(id, self.nodes.len() - 1);
        Some(self.nodes.len() - 1)
    }

    /// The root's value, if what is known of the leaves settles it.
    fn evaluate(&mut self) -> Option<u128> {
        self.values.clear();
        for &(node, width) in &self.nodes {
            self.values.push(match node {
                Node::Constant(value) => Known::new(u128::MAX, value, width),
                Node::Leaf(leaf) => Known::new(self.leaves[leaf].mask, self.leaves[leaf].value, width),
                Node::Unary(op, a) => Known::unary(op, self.values[a], self.nodes[a].1, width),
                Node::Binary(op, a, b) => Known::binary(op, self.values[a], self.values[b], self.nodes[a].1),
            });
        }
        let (root, (_, width)) = self.values.last().zip(self.nodes.last())?;
        (root.mask == width.mask()).then_some(root.value)
    }

    /// Splits on bit 0 of each leaf in turn, then on bit 1, and so on. `splits` have been made.
    fn always_gives(&mut self, wanted: u128, splits: usize) -> bool {
        self.cases += 1;
        if let Some(value) = self.evaluate() {
            return value == wanted;
        }
        if splits == self.leaves.len() * MAX_BITS as usize || self.cases > MAX_CASES {
            return false;
        }
        let (leaf, bit) = (splits % self.leaves.len(), 1 << (splits / self.leaves.len()));
        let open = self.leaves[leaf];
        let holds = [0, bit].into_iter().all(|value| {
            self.leaves[leaf] = Known { mask: open.mask | bit, value: open.value | value };
            self.always_gives(wanted, splits + 1)
        });
        self.leaves[leaf] = open;
        holds
    }
}
