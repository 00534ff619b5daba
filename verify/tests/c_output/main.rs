//! The printed C behaves as the IR does, with gcc and clang, optimized and under UBSan.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod native;
mod programs;
mod ranges;
mod reading;

use fastrand::Rng;
use minidec::ir::Width::{self, *};
use minidec::ir::{
    Arena, BinaryOp, BlockId, Callee, Class, Expr, ExprId, Function, Intrinsic, LaneOp, Param, Stmt, StmtKind, Symbol,
    SymbolKind, Terminator, UnaryOp,
};
use minidec::passes;
use minidec_verify::generate;

use crate::native::{MEMORY, Run};

fn edge(random: &mut Rng, width: Width) -> u128 {
    let part = Width::ALL[random.usize(..=(width as usize).min(5))];
    width.mask()
        & match random.u8(..6) {
            0 => random.i8(-9..=9) as u128,
            1 => part.sign_bit().wrapping_add(random.i8(-2..=1) as u128),
            2 => random.u128(..=u128::from(width.bits()) + 1),
            3 => random.u128(..) >> random.u32(..128),
            _ => random.u128(..),
        }
}

/// Adds a first parameter that points to the shared memory.
fn add_pointer(function: &mut Function) -> ExprId {
    let var = function.exprs.var_called("memory", W64);
    function.params.insert(0, Param::new(var, Class::Int));
    function.exprs.var(var)
}

/// An address in the frame as it is, and any other moved into the shared memory.
fn confined(exprs: &mut Arena, address: ExprId, memory: ExprId) -> ExprId {
    let (base, offset) = exprs.split_offset(address);
    let start = match exprs[base] {
        Expr::Frame(_) => return address,
        Expr::Var(var) if var.index() % 2 == 0 => memory,
        _ => {
            let index = exprs.binary_const(BinaryOp::And, base, 15);
            let scaled = exprs.binary_const(BinaryOp::Mul, index, 1 << (base.index() % 4));
            exprs.binary(BinaryOp::Add, memory, scaled)
        }
    };
    exprs.binary_const(BinaryOp::Add, start, offset as u128 & 63)
}

/// A value as it is, but for an address in the frame, which the compiler chooses, what lies there.
fn observable(exprs: &mut Arena, value: ExprId) -> ExprId {
    if matches!(exprs[exprs.split_offset(value).0], Expr::Frame(_)) { exprs.load(value, W32) } else { value }
}

/// Makes a generated function fit to run on the processor: no wild address, and no value that only the linker knows.
fn runnable(mut function: Function) -> Function {
    let memory = add_pointer(&mut function);
    let rewrite = |exprs: &mut Arena, root| {
        exprs.rewrite(root, &mut |exprs, id| match exprs[id] {
            Expr::Symbol(symbol) if exprs[symbol].kind == SymbolKind::Data => {
                exprs.constant(symbol.index() as u128, W64)
            }
            Expr::Load(..) => exprs.map_operands(id, |exprs, address| confined(exprs, address, memory)),
            _ => id,
        })
    };
    function.map_exprs(rewrite);
    let exprs = &mut function.exprs;
    for stmt in function.blocks.iter_mut().flat_map(|block| &mut block.stmts) {
        match &mut stmt.kind {
            StmtKind::Assign { .. } => {}
            StmtKind::Store { address, value } => {
                (*address, *value) = (confined(exprs, *address, memory), observable(exprs, *value));
            }
            StmtKind::Call(call)
                if let Callee::Intrinsic(intrinsic) = call.callee
                    && intrinsic != Intrinsic::SystemCall =>
            {
                match intrinsic {
                    Intrinsic::AtomicAdd | Intrinsic::AtomicExchange | Intrinsic::AtomicOr => call.args[0].0 = memory,
                    Intrinsic::VolatileLoad | Intrinsic::VolatileStore => {
                        call.args[0].0 = confined(exprs, call.args[0].0, memory);
                    }
                    _ => {}
                }
            }
            StmtKind::Call(call) => {
                for (arg, _) in &mut call.args {
                    *arg = observable(exprs, *arg);
                }
                let name = native::callee_name(call.args.iter().map(|arg| exprs.width(arg.0)));
                call.callee = Callee::Address(exprs.symbol(Symbol::new(name, 0, SymbolKind::Function)));
            }
        }
    }
    let mut clears = Vec::new();
    for (index, slot) in function.stack_slots.iter().enumerate() {
        let (base, value) = (exprs.frame_of(index.into()), exprs.constant(0, W128));
        let addresses =
            slot.offsets().step_by(16).map(|offset| exprs.binary_const(BinaryOp::Add, base, offset as u128));
        clears.extend(addresses.map(|address| Stmt { kind: StmtKind::Store { address, value }, origin: 0 }));
    }
    function[BlockId::ENTRY].stmts.splice(0..0, clears);
    function
}

/// Whether an operator may make a NaN, whose bits C leaves open.
fn may_make_nan(expr: Expr) -> bool {
    matches!(
        expr,
        Expr::Binary(BinaryOp::Float(_) | BinaryOp::Lanes(LaneOp::Float(_), _), ..)
            | Expr::Unary(UnaryOp::FloatSqrt | UnaryOp::FloatRound(_) | UnaryOp::FloatResize | UnaryOp::FloatWiden, _)
            | Expr::Ternary(..)
    )
}

/// How many batches of generated functions a test takes. `MINIDEC_C_BATCHES=50` goes on with further seeds.
fn batches() -> u64 {
    std::env::var("MINIDEC_C_BATCHES").map_or(1, |count| count.parse().unwrap())
}

#[test]
fn generated_functions_behave_the_same() {
    const BATCH: u64 = 200;
    for batch in 0..batches() {
        let mut cases = Vec::new();
        for seed in batch * BATCH..(batch + 1) * BATCH {
            let mut function = runnable(generate::from_seed(seed));
            function.name = format!("seed{seed}").into();
            function.validate().unwrap();
            if seed % 2 == 0 {
                passes::to_ssa(&mut function);
                passes::optimize(&mut function, &passes::Options::default());
            }
            let mut has_nan = false;
            function
                .for_each_expr(|root| function.exprs.walk(root, &mut |id| has_nan |= may_make_nan(function.exprs[id])));
            let mut random = Rng::with_seed(seed);
            let run = |_| {
                let args = std::array::from_fn(|index| if index == 0 { MEMORY } else { edge(&mut random, W64) as u64 });
                Run::new(args, &std::array::from_fn(|_| edge(&mut random, W8) as u8))
            };
            cases.extend((!has_nan).then(|| (function, (0..40).map(run).collect())));
        }
        assert!(native::compare(&cases) > 10 * BATCH as usize, "too few runs return");
    }
}

/// A vector of floating-point lanes.
fn floats(random: &mut Rng, lane: Width, with_nan: bool) -> u128 {
    const EDGES: [f64; 14] = [
        0.0,
        0.3,
        0.5,
        1.0,
        1.5,
        2.5,
        1e-40,
        8388607.5,
        2147483647.5,
        2147483648.0,
        4503599627370495.5,
        9.3e18,
        1e300,
        f64::INFINITY,
    ];
    if lane == W80 {
        let double = floats(random, W64, with_nan) & W64.mask();
        let (edge, significand) = (UnaryOp::FloatResize.eval(double, W64, W80), u128::from(random.u64(..)));
        // Besides the edges: numbers near 1 and near 2^63, any exponent, denormals and pseudo-denormals.
        let exponent =
            [0x3ff0 + random.u128(..32), 0x4038 + random.u128(..8), random.u128(1..0x7fff)][random.usize(..3)];
        let sign = random.u128(..2) << 79;
        return [edge, edge, sign | exponent << 64 | 1 << 63 | significand, sign | significand >> random.u32(..3)]
            [random.usize(..4)];
    }
    (0..128 / lane.bits()).fold(0, |vector, _| {
        let number = if with_nan && random.u8(..12) == 0 { f64::NAN } else { EDGES[random.usize(..EDGES.len())] };
        let number = if random.bool() { number } else { -number };
        vector << lane.bits()
            | if lane == W32 { u128::from((number as f32).to_bits()) } else { number.to_bits().into() }
    })
}

#[test]
fn every_operator_computes_the_same() {
    let mut cases = Vec::new();
    let mut add = |widths: [Width; 2], float: Option<Width>, apply: &dyn Fn(&mut Arena, [ExprId; 2]) -> ExprId| {
        let mut function = Function { name: format!("case{}", cases.len()).into(), ..Function::default() };
        let (memory, exprs) = (add_pointer(&mut function), &mut function.exprs);
        let operands = [0, 1].map(|index| {
            let address = exprs.binary_const(BinaryOp::Add, memory, 16 * index as u128);
            let loaded = exprs.load(address, widths[index].max(W8));
            exprs.resize(loaded, widths[index])
        });
        let result = apply(exprs, operands);
        let value = exprs.resize(result, exprs.width(result).max(W8));
        let block = function.add_block();
        function[block].stmts.push(Stmt { kind: StmtKind::Store { address: memory, value }, origin: 0 });
        function[block].terminator = Terminator::Return(Default::default());
        let mut random = Rng::with_seed(cases.len() as u64);
        let run = |_| {
            let mut bytes = [0; 256];
            for (index, chunk) in bytes.chunks_mut(16).take(2).enumerate() {
                let lane = if random.bool() { widths[index] } else { Width::ALL[random.usize(1..5)] }.max(W8);
                let lanes = (0..128 / lane.bits())
                    .fold(0u128, |vector, _| vector.unbounded_shl(lane.bits()) | edge(&mut random, lane));
                // Which of two NaNs comes back is open.
                chunk.copy_from_slice(&float.map_or(lanes, |lane| floats(&mut random, lane, index == 0)).to_le_bytes());
            }
            Run::new([MEMORY; 6], &bytes)
        };
        cases.push((function, (0..120).map(run).collect()));
    };
    for (left, right) in
        Width::WITH_EXTENDED.into_iter().flat_map(|left| Width::WITH_EXTENDED.map(|right| (left, right)))
    {
        for op in UnaryOp::all().into_iter().filter(|op| op.accepts(left, right)) {
            let is_float = left == W80 || op == UnaryOp::FloatToInt || may_make_nan(Expr::Unary(op, ExprId::new(0)));
            add([left; 2], is_float.then_some(left), &|exprs, [a, _]| exprs.convert(op, a, right));
        }
        for op in BinaryOp::all().into_iter().filter(|op| op.accepts(left, right)) {
            let lane = if let BinaryOp::Lanes(_, lane) = op { lane } else { left };
            add([left, right], format!("{op:?}").contains("Float").then_some(lane), &|exprs, [a, b]| {
                exprs.binary(op, a, b)
            });
        }
    }
    assert!(native::compare(&cases) > 80 * cases.len(), "too few runs return");
}

/// NaNs and the encodings that the x87 does not support, which C leaves open, so the instructions are run directly.
#[test]
fn odd_extended_floats_behave_as_on_the_x87() {
    use minidec::ir::FloatOp;
    macro_rules! x87 {
        ($a:expr, $b:expr, $($code:literal),+) => {{
            let (operands, mut result) = ([$a, $b], 0u128);
            // SAFETY: it reads the two operands, writes at most 10 bytes of the result, and leaves the x87's stack empty.
            unsafe {
                std::arch::asm!("fld tbyte ptr [{0} + 16]", "fld tbyte ptr [{0}]", $($code,)+ "fstp st(0)",
                    in(reg) &operands, in(reg) &mut result, out("st(0)") _, out("st(1)") _, out("st(2)") _,
                    out("st(3)") _, out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _);
            }
            result
        }};
    }
    let significands = [0, 1, 1 << 62, 1 << 63, 1 << 63 | 1 << 45, 3 << 62, 3 << 62 | 1 << 20, u64::MAX.into()];
    let tops = [0u128, 1, 0x3fff, 0x7ffe, 0x7fff, 0x8000, 0xbffe, 0xffff];
    let patterns: Vec<u128> = tops.iter().flat_map(|top| significands.map(|low: u128| top << 64 | low)).collect();
    for &a in &patterns {
        let unary = [
            (UnaryOp::FloatSqrt, W80, x87!(a, a, "fsqrt", "fstp tbyte ptr [{1}]")),
            (UnaryOp::FloatRound(minidec::ir::Rounding::Nearest), W80, x87!(a, a, "frndint", "fstp tbyte ptr [{1}]")),
            (UnaryOp::FloatResize, W64, x87!(a, a, "fstp qword ptr [{1}]")),
            (UnaryOp::FloatResize, W32, x87!(a, a, "fstp dword ptr [{1}]")),
            (UnaryOp::FloatToInt, W64, x87!(a, a, "fisttp qword ptr [{1}]")),
        ];
        unary
            .into_iter()
            .for_each(|(op, to, wanted)| assert_eq!(op.eval(a, W80, to), wanted, "{op} of {a:#x} to {to}"));
        for &b in &patterns {
            let binary = [
                (BinaryOp::Float(FloatOp::Add), x87!(a, b, "fadd st(0), st(1)", "fstp tbyte ptr [{1}]")),
                (BinaryOp::Float(FloatOp::Sub), x87!(a, b, "fsub st(0), st(1)", "fstp tbyte ptr [{1}]")),
                (BinaryOp::Float(FloatOp::Mul), x87!(a, b, "fmul st(0), st(1)", "fstp tbyte ptr [{1}]")),
                (BinaryOp::Float(FloatOp::Div), x87!(a, b, "fdiv st(0), st(1)", "fstp tbyte ptr [{1}]")),
                (BinaryOp::FloatLt, x87!(b, a, "fucomip st(0), st(1)", "seta byte ptr [{1}]")),
                (BinaryOp::FloatUnordered, x87!(a, b, "fucomip st(0), st(1)", "setp byte ptr [{1}]")),
            ];
            binary
                .into_iter()
                .for_each(|(op, wanted)| assert_eq!(op.eval(a, b, W80), Some(wanted), "{op} of {a:#x}, {b:#x}"));
        }
    }
}
