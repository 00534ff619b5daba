//! Replaces the sequences that find thread-local variables, by backward slices from their last instructions.

use super::code::{Code, Flow};
use super::image::Image;
use super::slice::{Operand, Slicer};
use crate::binary::ThreadBlock;
use crate::ir::{BinaryOp, UnaryOp, Width};
use crate::x86::Idiom;
use crate::x86::meaning::Op;

/// How many copies and extensions a value is followed through.
const MAX_COPIES: u32 = 8;

pub(super) fn resolve(image: &Image, code: &mut Code) {
    if image.binary.has_thread_descriptors() {
        resolve_descriptors(image, code);
    } else if let Some(block) = image.binary.thread_block() {
        resolve_blocks(image, block, code);
    }
}

/// Replaces the calls through the descriptors of thread-local variables.
fn resolve_descriptors(image: &Image, code: &mut Code) {
    let (binary, slicer) = (&image.binary, Slicer::for_temporaries(image, code));
    let variable = |at: usize| {
        let holder = code.insts[at].descriptor_register(binary)?;
        Some((at, binary.thread_variable(slicer.constant_in(holder, Width::W64, at)?)?))
    };
    let calls = code.calls().filter(|(_, call)| !call.flow.ends_block());
    for (at, variable) in calls.filter_map(|(at, _)| variable(at)).collect::<Vec<_>>() {
        code.insts[at].resolve_descriptor(binary, variable);
        code.insts[at].flow = Flow::Next;
    }
}

/// Windows keeps the address of each module's variables in an array at `gs:[0x58]`, which `_tls_index` indexes. The load
/// from that array becomes the address of the block, and so the two loads before it die.
fn resolve_blocks(image: &Image, block: ThreadBlock, code: &mut Code) {
    if !code.insts.iter().any(|inst| inst.reads_thread_blocks()) {
        return;
    }
    let slicer = Slicer::for_temporaries(image, code);
    let reads_index =
        |source: Operand| code.insts[source.at].loaded_from(source.value).is_some_and(|at| Some(at) == block.index);
    let is_index = |term| comes_from(&slicer, term, MAX_COPIES, &reads_index);
    let is_word = |source| matches!((slicer.op(source), slicer.width(source)), (Op::Load(_), Width::W64));
    let reads_array = |source: Operand| is_word(source) && code.insts[source.at].reads_thread_blocks();
    let is_array = |term| comes_from(&slicer, term, MAX_COPIES, &reads_array);
    let is_block = |source: Operand| {
        let (Op::Load(address), Width::W64) = (slicer.op(source), slicer.width(source)) else { return false };
        let Op::Binary(BinaryOp::Add, sum, displacement) = slicer.op(source.beside(address)) else { return false };
        slicer.top_up();
        code.insts[source.at].constant(displacement) == Some(0)
            && match slicer.op(source.beside(sum)) {
                Op::Binary(BinaryOp::Add, array, offset) => [(array, offset), (offset, array)].iter().any(|&(a, b)| {
                    is_array(source.beside(a))
                        && comes_from(&slicer, source.beside(b), MAX_COPIES, &|product| {
                            scaled_by_word(&slicer, product).is_some_and(is_index)
                        })
                }),
                _ => block.is_first && is_array(source.beside(sum)),
            }
    };
    let mut idioms = Vec::new();
    for (at, inst) in code.insts.iter().enumerate() {
        for (value, op) in inst.meaning().ops() {
            let operand = Operand { at, value };
            let idiom = match op {
                Op::Load(_) if inst.reads_thread_blocks() => Idiom::ThreadBlocks,
                Op::Load(_) if reads_index(operand) => Idiom::ThreadIndex,
                Op::Load(_) if is_block(operand) => Idiom::ThreadBlock,
                // In an object a relocation names the variable.
                Op::Register(reg, 0)
                    if !image.binary.is_object()
                        && inst.base_register() == Some(reg)
                        && slicer.width(operand) == Width::W64
                        && comes_from(&slicer, operand, MAX_COPIES, &is_block) =>
                {
                    Idiom::ThreadVariable
                }
                _ => continue,
            };
            idioms.push((at, idiom));
        }
    }
    for (at, idiom) in idioms {
        match idiom {
            Idiom::ThreadBlock => code.insts[at].resolve_thread_block(),
            _ => code.insts[at].idiom = idiom,
        }
    }
}

/// What an operand is eight times.
fn scaled_by_word(slicer: &Slicer, product: Operand) -> Option<Operand> {
    let Op::Binary(op, factor, scale) = slicer.op(product) else { return None };
    let scale = slicer.code.insts[product.at].constant(scale)?;
    matches!((op, scale), (BinaryOp::Mul, 8) | (BinaryOp::Shl, 3)).then(|| product.beside(factor))
}

/// Whether, on every path, an operand is a copy of a value of some kind.
fn comes_from(slicer: &Slicer, operand: Operand, copies: u32, is_source: &dyn Fn(Operand) -> bool) -> bool {
    let is_copy_of = |source| copies > 0 && slicer.spend() && comes_from(slicer, source, copies - 1, is_source);
    match (slicer.op(operand), slicer.private_location(operand)) {
        _ if slicer.width(operand) < Width::W32 => false,
        (Op::Unary(UnaryOp::Zext | UnaryOp::Sext, inner), _) => is_copy_of(operand.beside(inner)),
        (_, Some(location)) => slicer.reaching(operand, location).all(|source| source.is_some_and(is_copy_of)),
        _ => is_source(operand),
    }
}
