//! The VEX instructions that have no SSE form: those that cross the halves, masked accesses, and fused multiply-adds.

use iced_x86::Mnemonic;

use super::builder::Builder;
use super::lanes::{constant_lanes, from_lanes, lane_count, negatives};
use super::packed::{alternating, blend, permute, test};
use super::term::Term;
use crate::ir::LaneOp::{self, ShlEach, ShrSEach, ShrUEach, Shuffle};
use crate::ir::Width::{self, *};
use crate::ir::{Class, Fused, Intrinsic, TernaryOp};
use crate::x86::registers::Reg;

pub(super) fn describe(x: &Builder) -> Option<()> {
    use Mnemonic::*;
    let (control, is_steered) = (x.steering(), x.raw.op_count() == 3 && x.width(2) == W8);
    let shift = |op, lane| x.combine(|a, b| a.lanes(op, lane, b));
    match x.raw.mnemonic() {
        Vzeroupper => (0..16).for_each(|number| x.clear(Reg::upper(number))),
        Vzeroall => (0..16).for_each(|number| x.set(Reg::xmm(number), x.constant(0, W128))),
        Vpbroadcastb => broadcast(x, W8),
        Vpbroadcastw => broadcast(x, W16),
        Vpbroadcastd | Vbroadcastss => broadcast(x, W32),
        Vpbroadcastq | Vbroadcastsd => broadcast(x, W64),
        Vbroadcastf128 | Vbroadcasti128 => x.map(|a| a),
        Vextractf128 | Vextracti128 => x.write(0, x.half(1, control & 1)),
        Vinsertf128 | Vinserti128 => x.write_halves(|half| x.half(if half == control & 1 { 2 } else { 1 }, half)),
        Vperm2f128 | Vperm2i128 => x.write_halves(|half| match control >> (4 * half) {
            choice if choice & 8 != 0 => x.constant(0, W128),
            choice => x.half(1 + (choice >> 1 & 1), choice & 1),
        }),
        Vpermq | Vpermpd => x.write_halves(|half| {
            let choices = [0, 2].map(|at| control >> (4 * half + at) & 3);
            from_lanes(choices.map(|choice| x.half(1, choice >> 1).field(64 * (choice & 1), W64)))
        }),
        Vpermd | Vpermps => x.write_halves(|half| {
            // A shuffle gives zero for a negative index, so the bit that chooses the half becomes the sign.
            let (index, signs) = (x.half(1, half), constant_lanes(W32, |_| W32.sign_bit()));
            let low = index & constant_lanes(W32, |_| 3) | index.lanes(LaneOp::Shl, W32, 29) & signs;
            x.half(2, 0).lanes(Shuffle, W32, low) | x.half(2, 1).lanes(Shuffle, W32, low ^ signs)
        }),
        Vpermilps if is_steered => permute(x, W32, |at| control >> (2 * at) & 3),
        Vpermilpd if is_steered => x.write_halves(|half| {
            from_lanes([0, 1].map(|at| x.half(1, half).field(64 * (control >> (2 * half + at) & 1), W64)))
        }),
        Vpermilps => x.combine(|a, b| a.lanes(Shuffle, W32, b & constant_lanes(W32, |_| 3))),
        Vpermilpd => x.combine(|a, b| a.lanes(Shuffle, W64, b.lanes(LaneOp::ShrU, W64, 1))),
        Vpblendd => blend(x, W32),
        Vpsllvd => shift(ShlEach, W32),
        Vpsllvq => shift(ShlEach, W64),
        Vpsrlvd => shift(ShrUEach, W32),
        Vpsrlvq => shift(ShrUEach, W64),
        Vpsravd => shift(ShrSEach, W32),
        Vtestps => test(x, constant_lanes(W32, |_| W32.sign_bit())),
        Vtestpd => test(x, constant_lanes(W64, |_| W64.sign_bit())),
        Vmaskmovps | Vpmaskmovd => masked_move(x, W32),
        Vmaskmovpd | Vpmaskmovq => masked_move(x, W64),
        Vgatherdps | Vgatherqps | Vpgatherdd | Vpgatherqd if x.address_width() == W64 => gather(x, W32)?,
        Vgatherdpd | Vgatherqpd | Vpgatherdq | Vpgatherqq if x.address_width() == W64 => gather(x, W64)?,
        mnemonic => fused(x, &format!("{mnemonic:?}"))?,
    }
    Some(())
}

fn broadcast(x: &Builder, lane: Width) {
    let value = x.read_low(1, lane).resize(W128);
    x.write_halves(|_| value.lanes(Shuffle, lane, 0));
}

fn masked_move(x: &Builder, lane: Width) {
    let address = |half| if half == 1 { x.address() + 16 } else { x.address() };
    if x.is_memory(0) {
        let store =
            |half| x.intrinsic(Intrinsic::MaskedStore(lane), &[address(half), x.half(1, half), x.half(2, half)]);
        return (0..x.halves(1)).for_each(store);
    }
    x.write_halves(|half| {
        x.intrinsic(Intrinsic::MaskedLoad(lane), &[address(half), x.half(1, half)]);
        x.result(Class::Int, W128)
    });
}

fn gather<'a>(x: &Builder<'a>, lane: Width) -> Option<()> {
    let (raw, mask_reg) = (x.raw, x.register(2)?);
    let (indices, index) = (Reg::of(raw.memory_index())?, if raw.is_vsib64() { W64 } else { W32 });
    let index_half = |half| x.get(if half == 1 { indices.upper_half() } else { indices }, W128);
    let load = |mask: Term<'a>, indices: Term<'a>| {
        let scale = x.constant(raw.memory_index_scale().into(), W64);
        x.intrinsic(Intrinsic::Gather(lane, index), &[x.address(), mask, indices, scale]);
        x.result(Class::Int, W128)
    };
    x.write_halves(|half| {
        let mask = x.half(2, half);
        let kept = x.half(0, half) & !negatives(mask, lane);
        match lane_count(lane).cmp(&lane_count(index)) {
            std::cmp::Ordering::Less => kept | load(mask, index_half(0).field(64 * half, W128)),
            std::cmp::Ordering::Equal => kept | load(mask, index_half(half)),
            _ if raw.memory_index().is_xmm() => kept & W64.mask() | load(mask, index_half(0)),
            _ => kept | load(mask, index_half(0)) | load(mask >> 64, index_half(1)) << 64,
        }
    });
    x.set(mask_reg, x.constant(0, W128));
    Some(())
}

/// The many fused multiply-adds are told apart by their names, such as `Vfnmsub231sd`. The digits give the order of the
/// operands, and AMD's older forms have none, and four operands.
fn fused(x: &Builder, name: &str) -> Option<()> {
    let (name, format) = name.strip_prefix("Vf")?.split_at_checked(name.len().checked_sub(4)?)?;
    let (name, digits) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).unwrap_or(name.len()));
    let order = [("132", [0, 2, 1]), ("213", [1, 0, 2]), ("231", [1, 2, 0]), ("", [1, 2, 3])];
    let order = order.into_iter().find(|(own, _)| *own == digits)?.1;
    // Whether the even lanes subtract, and the odd ones.
    let [even, odd] = match name.trim_start_matches('n') {
        "madd" => [false, false],
        "msub" => [true, true],
        "maddsub" => [true, false],
        "msubadd" => [false, true],
        _ => return None,
    }
    .map(|negates_addend| Fused { negates_product: name.starts_with('n'), negates_addend });
    let lane = [("s", W32), ("d", W64)].into_iter().find(|(letter, _)| format.ends_with(letter))?.1;
    if format.starts_with('s') {
        let value = Term::ternary(TernaryOp::MulAdd(even), order.map(|operand| x.read_low(operand, lane)));
        if digits.is_empty() {
            x.write(0, value)
        } else {
            x.merge(x.register(0)?, 0, value)
        }
        return Some(());
    }
    x.write_halves(|half| {
        let with = |signs| Term::ternary(TernaryOp::LanesMulAdd(signs, lane), order.map(|at| x.half(at, half)));
        if even == odd { with(even) } else { alternating(lane, with(even), with(odd)) }
    });
    Some(())
}
