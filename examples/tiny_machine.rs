//! A front end for a machine that is not x86: it builds IR by hand, and the passes do the rest.
//!
//! The machine has one 16-bit accumulator, a few memory cells that act as registers, and a multiply that keeps the
//! high half.

use minidec::ir::{BinaryOp, Builder, Function, Invalid, Width};
use minidec::passes::{Options, optimize};

#[derive(Clone, Copy)]
enum Instruction {
    Load(usize),
    Save(usize),
    MultiplyHigh(u16),
    Multiply(u16),
    ShiftRight(u16),
    SubtractFrom(usize),
}

/// The last decimal digit of the accumulator, without a divide instruction.
const LAST_DIGIT: [Instruction; 7] = {
    use Instruction::*;
    [Save(0), MultiplyHigh(0xcccd), ShiftRight(3), Multiply(10), Save(1), Load(1), SubtractFrom(0)]
};

fn lift(name: &str, program: &[Instruction]) -> Result<Function, Invalid> {
    let mut build = Builder::new(name, &[Width::W16]);
    let accumulator = build.param("acc", Width::W16);
    let cells = ["cell0", "cell1"].map(|name| build.local(name, Width::W16));
    let acc = build.var(accumulator);
    for (address, &instruction) in (0..).zip(program) {
        build.set_origin(address);
        let (dst, value) = match instruction {
            Instruction::Load(cell) => (accumulator, build.var(cells[cell])),
            Instruction::Save(cell) => (cells[cell], acc),
            Instruction::Multiply(factor) => (accumulator, build.binary_const(BinaryOp::Mul, acc, factor.into())),
            Instruction::ShiftRight(count) => (accumulator, build.binary_const(BinaryOp::ShrU, acc, count.into())),
            Instruction::SubtractFrom(cell) => {
                let minuend = build.var(cells[cell]);
                (accumulator, build.binary(BinaryOp::Sub, minuend, acc))
            }
            Instruction::MultiplyHigh(factor) => {
                let wide = build.resize(acc, Width::W32);
                let product = build.binary_const(BinaryOp::Mul, wide, factor.into());
                let high = build.binary_const(BinaryOp::ShrU, product, 16);
                (accumulator, build.resize(high, Width::W16))
            }
        };
        build.assign(dst, value);
    }
    build.ret(&[acc]);
    build.finish()
}

fn main() -> Result<(), Invalid> {
    let mut function = lift("last_digit", &LAST_DIGIT)?;
    println!("{function}");
    optimize(&mut function, &Options::default());
    println!("{function}");
    assert!(function.to_string().contains("return acc %u 10"));
    print!("{}", minidec::c::to_c(function));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
