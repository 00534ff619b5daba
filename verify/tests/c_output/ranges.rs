//! A cast or a mask that a range lets the C leave out was not needed, at the very edges of the range too.

use fastrand::Rng;
use minidec::ir::BinaryOp::{self, *};
use minidec::ir::Width::{self, *};
use minidec::ir::{Arena, Builder, ExprId, Function, Terminator};

use crate::edge;
use crate::native::{self, MEMORY, Run};

const COMPARISONS: [BinaryOp; 6] = [Eq, Ne, LtS, LeS, LtU, LeU];
const OPERATORS: [BinaryOp; 17] =
    [Add, Add, Sub, Mul, And, Or, Xor, Shl, ShrU, ShrS, DivS, DivU, RemS, RemU, MinS, MaxU, LtS];

fn any_width(random: &mut Rng) -> Width {
    [W8, W16, W32, W32, W64, W64, W128][random.usize(..7)]
}

fn expression(exprs: &mut Arena, random: &mut Rng, leaves: &[ExprId], width: Width, depth: u32) -> ExprId {
    let own = if random.u8(..3) == 0 { any_width(random) } else { width };
    let value = match random.u8(..8) {
        0 => exprs.constant(edge(random, own), own),
        choice if choice < 3 || depth == 0 => leaves[random.usize(..leaves.len())],
        choice => {
            let a = expression(exprs, random, leaves, own, depth - 1);
            let b = match choice {
                3 => exprs.constant(u128::MAX >> random.u32(120..128), own),
                4 => exprs.constant(edge(random, own), own),
                _ => expression(exprs, random, leaves, own, depth - 1),
            };
            exprs.binary(OPERATORS[random.usize(..OPERATORS.len())], a, b)
        }
    };
    if random.bool() { exprs.resize(value, width) } else { exprs.resize_signed(value, width) }
}

/// A function that tests two values, and stores what it computes from them after each test. With it come the constants
/// of its tests.
fn guarded(seed: u64, random: &mut Rng) -> (Function, Vec<u128>) {
    let (mut builder, width) = (Builder::new(&format!("seed{seed}"), &[]), any_width(random).min(W64));
    let [memory, x, y] = ["memory", "x", "y"].map(|name| builder.param(name, W64));
    let memory = builder.var(memory);
    let mut leaves = Vec::from([(x, "a"), (y, "b")].map(|(param, name)| {
        let (local, param) = (builder.local(name, width), builder.var(param));
        let value = builder.resize(param, width);
        builder.assign(local, value);
        builder.var(local)
    }));
    let (exit, mut limits) = (builder.add_block(), vec![0]);
    // Tests lie at the very number beyond which a mask has an effect, or a signed sum overflows.
    let mask = width.mask() >> if random.bool() { 1 } else { random.u32(..width.bits()) };
    for step in 0..4 {
        let limit = [0, mask, mask, mask + 1, mask + 1, edge(random, width)][random.usize(..6)] & width.mask();
        limits.push(limit);
        let mut operands = [leaves[random.usize(..2)], builder.constant(limit, width)];
        if random.u8(..3) == 0 {
            operands = [leaves[0], leaves[1]];
        }
        random.shuffle(&mut operands);
        let condition = builder.binary(COMPARISONS[random.usize(..6)], operands[0], operands[1]);
        let (next, other) = (builder.add_block(), if random.bool() { exit } else { builder.add_block() });
        let (then, otherwise) = if random.bool() { (next, other) } else { (other, next) };
        builder.terminate(Terminator::Branch { condition, then, otherwise });
        for (block, slot) in [(other, 0), (next, 1)].into_iter().filter(|&(block, _)| block != exit) {
            builder.switch_to(block);
            let (leaf, own) = (leaves[random.usize(..2)], any_width(random));
            let value = match random.u8(..4) {
                0 => builder.binary_const(And, leaf, mask),
                1 => builder.binary_const(Add, leaf, if random.bool() { 1 } else { u128::MAX }),
                _ => expression(&mut builder, random, &leaves, own, 3),
            };
            let value = if random.bool() { builder.resize(value, own) } else { builder.resize_signed(value, own) };
            let local = builder.local(&format!("t{step}x{slot}"), own);
            builder.assign(local, value);
            let value = builder.var(local);
            let address = builder.binary_const(Add, memory, 32 * step + 16 * slot);
            builder.store(address, value);
            if block == next { leaves.push(value) } else { builder.ret(&[]) }
        }
    }
    builder.ret(&[]);
    builder.switch_to(exit);
    builder.ret(&[]);
    (builder.finish().unwrap(), limits)
}

#[test]
fn guarded_arithmetic_computes_the_same() {
    const BATCH: u64 = 300;
    for batch in 0..crate::batches() {
        let case = |seed| {
            let mut random = Rng::with_seed(seed);
            let (function, limits) = guarded(seed, &mut random);
            let run = |_| {
                let [x, y] = [(); 2].map(|_| match random.u8(..3) {
                    0 => edge(&mut random, W64) as u64,
                    _ => limits[random.usize(..limits.len())].wrapping_add_signed(random.i128(-1..=1)) as u64,
                });
                Run::new([MEMORY, x, y, 0, 0, 0], &[0; 256])
            };
            (function, (0..60).map(run).collect())
        };
        let cases: Vec<_> = (batch * BATCH..(batch + 1) * BATCH).map(case).collect();
        assert!(native::compare(&cases) > 30 * cases.len(), "too few runs return");
    }
}

/// A small block is printed once for each way into it, and only one of the ways bounds `x`.
#[test]
fn a_range_from_one_copy_of_a_block_does_not_reach_another() {
    let mut cases = Vec::new();
    for test in
        ["x <u 10 goto b1 else b2", "x <u 10 goto b2 else b1", "9 <u x goto b1 else b2", "9 <u x goto b2 else b1"]
    {
        for end in ["return (t & 511) * t", "goto b5\n b5: return (t & 511) * t"] {
            let ir = format!(
                "function case{}(p:64, x, y) -> 32 {{ b0: if {test}
                b1: store32(p) = 1\n if y == 0 goto b3 else b4
                b2: store32(p) = 2\n if y == 1 goto b3 else b4
                b3: t = x + 1\n {end}
                b4: store32(p + 4) = y\n store32(p + 8) = y\n store32(p + 12) = y\n return 0 }}",
                cases.len()
            );
            let runs =
                [(3, 0), (3, 1), (1000, 0), (1000, 1)].map(|(x, y)| Run::new([MEMORY, x, y, 0, 0, 0], &[0; 256]));
            cases.push((ir.parse().unwrap(), runs.to_vec()));
        }
    }
    assert_eq!(native::compare(&cases), 4 * cases.len());
}
