//! One view of the operands of an SSE instruction and of its VEX forms, so that they share a meaning.
//!
//! A VEX form names its first source apart from its destination, and at 256 bits does the same to each half.

use std::sync::LazyLock;

use iced_x86::{EncodingKind, Mnemonic, OpKind};
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::term::Term;
use crate::ir::Width::{self, *};
use crate::x86::meaning::Op;

/// The SSE mnemonic of each VEX one that has one.
static SSE_FORMS: LazyLock<FxHashMap<Mnemonic, Mnemonic>> = LazyLock::new(|| {
    let named: FxHashMap<_, _> = Mnemonic::values().map(|it| (format!("{it:?}").to_lowercase(), it)).collect();
    named.iter().filter_map(|(name, &vex)| Some((vex, *named.get(name.strip_prefix('v')?)?))).collect()
});

impl<'a> Builder<'a> {
    pub fn is_vex(&self) -> bool {
        self.raw.encoding() == EncodingKind::VEX
    }

    /// The mnemonic, or that of the SSE instruction of which this is a VEX form.
    pub fn sse_mnemonic(&self) -> Mnemonic {
        let own = self.raw.mnemonic();
        if self.is_vex() { SSE_FORMS.get(&own).copied().unwrap_or(own) } else { own }
    }

    /// The positions of the two sources among the operands.
    pub fn sources(&self) -> [u32; 2] {
        [0, 1].map(|source| source + u32::from(self.is_vex()))
    }

    /// Whether both sources are one register.
    pub fn repeats_source(&self) -> bool {
        let [a, b] = self.sources().map(|source| self.register(source));
        a.is_some() && a == b
    }

    /// The immediate that steers the instruction.
    pub fn steering(&self) -> u32 {
        self.raw.immediate8().into()
    }

    /// Into how many parts of 128 bits an operand is cut.
    pub fn halves(&self, operand: u32) -> u32 {
        let size = match self.raw.op_kind(operand) {
            OpKind::Register => self.raw.op_register(operand).size(),
            OpKind::Memory => self.raw.memory_size().size(),
            _ => 0,
        };
        if size == 32 { 2 } else { 1 }
    }

    /// The low bits of one half of an operand. An operand without halves serves both.
    pub fn half_low(&self, operand: u32, half: u32, width: Width) -> Term<'a> {
        let half = half % self.halves(operand);
        match self.register(operand) {
            Some(reg) if half == 1 => self.get(reg.upper_half(), width),
            None if self.is_memory(operand) => {
                let address = if half == 1 { self.address() + 16 } else { self.address() };
                let known = self.find(Op::Load(address.id));
                known.unwrap_or_else(|| self.load(address, self.width(operand))).resize(width)
            }
            _ => self.read_low(operand, width),
        }
    }

    pub fn half(&self, operand: u32, half: u32) -> Term<'a> {
        self.half_low(operand, half, W128)
    }

    /// Writes each half of the first operand.
    pub fn write_halves(&self, value: impl Fn(u32) -> Term<'a>) {
        let values: Vec<_> = (0..self.halves(0)).map(value).collect();
        self.write(0, values[0]);
        match (values.get(1), self.register(0)) {
            (Some(&upper), Some(reg)) => self.set(reg.upper_half(), upper),
            (Some(&upper), None) => self.store(self.address() + 16, upper),
            (None, _) => {}
        }
    }

    /// Writes a function of the one source.
    pub fn map(&self, result: impl Fn(Term<'a>) -> Term<'a>) {
        self.write_halves(|half| result(self.half(1, half)));
    }

    /// Writes a function of both sources.
    pub fn combine(&self, result: impl Fn(Term<'a>, Term<'a>) -> Term<'a>) {
        self.combine_steered(0, |a, b, _| result(a, b));
    }

    /// The same with the immediate, of which each half uses up so many bits.
    pub fn combine_steered(&self, bits: u32, result: impl Fn(Term<'a>, Term<'a>, u32) -> Term<'a>) {
        let [a, b] = self.sources();
        self.write_halves(|half| result(self.half(a, half), self.half(b, half), self.steering() >> (bits * half)));
    }

    /// Writes memory, or the low bits of a register whose other lanes are those of the first source.
    pub fn write_scalar(&self, value: Term<'a>) {
        let Some(dst) = self.register(0) else { return self.write(0, value) };
        if let Some(rest) = self.register(self.sources()[0]).filter(|&rest| rest != dst) {
            self.set(dst, self.get(rest, W128));
        }
        self.merge(dst, 0, value);
    }
}
