//! Decodes bytes to instructions, each with its literal meaning.
//!
//! Instructions that differ only in their [`Field`]s share one [`Template`], which is cached by its encoding.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use iced_x86::{DecoderOptions, Mnemonic, OpKind};
use rustc_hash::FxHashMap;

use super::effects::Effects;
use super::meaning::{Control, Field, Meaning, Op, Pattern, Value};
use super::registers::Reg;
use super::semantics;
use crate::binary::{Binary, SectionKind};

/// How many templates a thread's cache holds, which bounds its memory.
const MAX_TEMPLATES: usize = 7000;

thread_local! {
    /// Each with whether it has been looked up since the last eviction.
    static TEMPLATES: RefCell<FxHashMap<u128, (Arc<Template>, bool)>> = RefCell::default();
}

/// All that an encoding says once its fields are zero.
#[derive(Debug)]
pub(super) struct Template {
    raw: iced_x86::Instruction,
    meaning: Meaning,
    effects: Effects,
}

impl Template {
    pub(super) fn new(raw: iced_x86::Instruction, meaning: Meaning) -> Arc<Template> {
        Arc::new(Template { raw, effects: Effects::of(&meaning), meaning })
    }
}

/// What an instruction does for the compiler's run time, as opposed to the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Idiom {
    None,
    /// A call to a stack probe or to a profiler, which keeps every register.
    TransparentCall,
    /// A loop that moves the stack pointer to a known address, touching each page on the way.
    ProbeLoop,
    /// It lowers the stack pointer by a page, on the way to an allocation.
    PageStep,
    /// A call through the descriptor of a thread-local variable.
    DescriptorCall,
    /// It loads the address of the array in which Windows has each module's block of thread-local variables.
    ThreadBlocks,
    /// It loads the module's index in that array.
    ThreadIndex,
    /// It loads the address of the module's block.
    ThreadBlock,
    /// Its memory operand counts from that block.
    ThreadVariable,
    /// A call to the Linux kernel.
    SystemCall,
    /// A call to a label of its own function.
    PushedLabel,
    /// A return to an address that the function has pushed.
    PoppedTarget,
    CanaryLoad,
    /// It combines the canary with the stack pointer.
    CanaryMask,
    /// It stores the canary in the frame.
    CanaryStore,
    CanaryCompare,
    /// It branches on that comparison.
    CanaryBranch,
    /// A call to the helper that does both.
    CookieCheck,
}

/// A decoded instruction.
///
/// ```
/// // push rbx
/// let push = minidec::x86::Decoder::new(&[0x53], 0x1000).decode();
/// assert!(push.to_ir().to_string().contains("store64(rsp - 8) = rbx"));
/// ```
#[derive(Clone, Debug)]
pub struct Instruction {
    pub(super) template: Arc<Template>,
    address: u64,
    /// The value of [`Field::Displacement`] or [`Field::Relative`].
    pub(super) displacement: u64,
    immediate: u64,
    length: u8,
    pub(crate) idiom: Idiom,
}

impl Instruction {
    /// Where it starts.
    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Where the next one starts.
    #[inline]
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }

    /// The addresses of its bytes.
    pub fn range(&self) -> Range<u64> {
        self.address..self.end()
    }

    /// What it does.
    #[inline]
    pub fn meaning(&self) -> &Meaning {
        &self.template.meaning
    }

    /// The number in a field, sign-extended where the instruction extends it.
    #[inline]
    pub fn field(&self, field: Field) -> u64 {
        if field == Field::Immediate { self.immediate } else { self.displacement }
    }

    /// A value of its meaning that is a constant or a field of up to 64 bits.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.meaning()[value] {
            Op::Const(Pattern(pattern)) => u64::try_from(pattern).ok(),
            Op::Field(field) => Some(self.field(field) & self.meaning().width(value).mask() as u64),
            _ => None,
        }
    }

    /// The fixed address from which a value of its meaning is loaded.
    pub(crate) fn loaded_from(&self, value: Value) -> Option<u64> {
        let Op::Load(address) = self.meaning()[value] else { return None };
        (self.meaning()[address] == Op::Field(Field::Relative)).then_some(self.displacement)
    }

    /// Where a direct jump, branch or call goes.
    #[inline]
    pub fn target(&self) -> Option<u64> {
        match self.meaning().control {
            Control::Branch(_) => Some(self.displacement),
            Control::Jump(target) | Control::Call(target) => self.constant(target),
            _ => None,
        }
    }

    /// Whether the bytes are no instruction.
    pub fn is_invalid(&self) -> bool {
        self.raw().is_invalid()
    }

    /// Whether it is of a kind that compilers and linkers fill gaps with.
    #[inline]
    pub fn is_padding(&self) -> bool {
        matches!(self.raw().mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
    }

    #[inline]
    pub(crate) fn effects(&self) -> &Effects {
        &self.template.effects
    }

    /// The decoder's view of it, in which every field is zero.
    #[inline]
    pub(super) fn raw(&self) -> &iced_x86::Instruction {
        &self.template.raw
    }

    /// The register that an operand names.
    pub(super) fn register_operand(&self, operand: u32) -> Option<Reg> {
        (self.raw().op_kind(operand) == OpKind::Register).then(|| Reg::of(self.raw().op_register(operand)))?
    }

    /// The value of an operand that is an immediate, sign-extended as the instruction extends it.
    pub(super) fn immediate_operand(&self, operand: u32) -> Option<i64> {
        self.raw().try_immediate(operand).ok().map(|short| (short | self.immediate) as i64)
    }

    /// Whether a relocation of these bytes is that of its [`Field::Immediate`], which comes last.
    pub(crate) fn is_immediate_at(&self, field: Range<u64>) -> bool {
        field.end == self.end() && self.meaning().ops().any(|(_, op)| op == Op::Field(Field::Immediate))
    }

    /// Gives it the meaning that it has as part of an idiom.
    pub(super) fn replace(&mut self, meaning: Meaning, idiom: Idiom) {
        (self.template, self.idiom) = (Template::new(*self.raw(), meaning), idiom);
    }

    /// The call, direct or through a fixed slot, that the bytes before an address read as.
    pub(crate) fn call_ending_at(binary: &Binary, end: u64) -> Option<Instruction> {
        let start = end.checked_sub(6)?;
        match binary.bytes_at(start) {
            [_, 0xe8, ..] => Some(Decoder::at(binary, start + 1).decode()),
            [0xff, 0x15, ..] => Some(Decoder::at(binary, start).decode()),
            _ => None,
        }
    }

    /// An instruction that does nothing, in the place of so many bytes.
    pub(crate) fn empty(address: u64, length: u8) -> Instruction {
        Instruction { length, ..Decoder::new(&[0x90], address).decode() }
    }
}

/// Whether bytes are all of those that zeros, `int3` and the `nop`s of every length are made of.
pub(crate) fn is_filler(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| [0, 0x0f, 0x1f, 0x66, 0x2e, 0x84, 0x90, 0xcc, 0x40, 0x44, 0x80].contains(byte))
}

/// Reads instructions one after another, to the end of its bytes.
pub struct Decoder<'a> {
    inner: iced_x86::Decoder<'a>,
    bytes: &'a [u8],
}

/// AMD's reading shows a branch with a 16-bit operand, which Intel runs as a plain one.
pub(super) fn raw_decoder(bytes: &[u8], address: u64) -> iced_x86::Decoder<'_> {
    iced_x86::Decoder::with_ip(64, bytes, address, DecoderOptions::AMD)
}

/// The value of [`Field::Displacement`] or [`Field::Relative`].
#[inline]
pub(super) fn displacement(raw: &iced_x86::Instruction) -> u64 {
    if raw.op0_kind() == OpKind::NearBranch64 { raw.near_branch64() } else { raw.memory_displacement64() }
}

impl<'a> Decoder<'a> {
    /// A decoder for bytes that lie at an address.
    pub fn new(bytes: &'a [u8], address: u64) -> Decoder<'a> {
        Decoder { inner: raw_decoder(bytes, address), bytes }
    }

    /// A decoder for the code of a file, from an address to the end of its section.
    pub fn at(binary: &'a Binary, address: u64) -> Decoder<'a> {
        let is_code = binary.section_at(address).is_some_and(|section| section.kind == SectionKind::Code);
        Decoder::new(if is_code { binary.bytes_at(address) } else { &[] }, address)
    }

    /// The next instruction, which is invalid if the bytes have run out.
    pub fn decode(&mut self) -> Instruction {
        let rest = &self.bytes[self.inner.position()..];
        let raw = self.inner.decode();
        let mut key = rest.first_chunk().map_or_else(
            || rest.iter().rev().fold(0, |key, &byte| key << 8 | u128::from(byte)),
            |&bytes| u128::from_le_bytes(bytes),
        );
        let mask = |offset: usize, size: usize| !(u128::MAX << (8 * size)) << (8 * offset);
        key &= mask(0, raw.len());
        let (fields, mut immediate) = (self.inner.get_constant_offsets(&raw), 0);
        key &= !mask(fields.displacement_offset(), fields.displacement_size());
        if raw.op0_kind() == OpKind::NearBranch64 {
            key &= !mask(fields.immediate_offset(), fields.immediate_size());
        } else if fields.immediate_size() >= 4 {
            immediate = raw.try_immediate(raw.op_count() - 1).unwrap_or(0);
            key &= !mask(fields.immediate_offset(), fields.immediate_size());
        }
        let template = template(if raw.is_invalid() { 0 } else { key | (raw.len() as u128) << 120 });
        Instruction {
            template,
            address: raw.ip(),
            displacement: displacement(&raw),
            immediate,
            length: raw.len() as u8,
            idiom: Idiom::None,
        }
    }
}

impl Iterator for Decoder<'_> {
    type Item = Instruction;

    fn next(&mut self) -> Option<Instruction> {
        self.inner.can_decode().then(|| self.decode())
    }
}

/// The template of up to 15 bytes, whose number is in the top byte.
#[inline]
fn template(key: u128) -> Arc<Template> {
    TEMPLATES.with_borrow_mut(|templates| {
        if let Some((template, is_reused)) = templates.get_mut(&key) {
            *is_reused = true;
            return template.clone();
        }
        // Second-chance eviction.
        while templates.len() == MAX_TEMPLATES {
            templates.retain(|_, (_, is_reused)| std::mem::take(is_reused));
        }
        let raw = raw_decoder(&key.to_le_bytes()[..(key >> 120) as usize], 0).decode();
        templates.entry(key).or_insert((Template::new(raw, semantics::meaning(&raw)), false)).0.clone()
    })
}
