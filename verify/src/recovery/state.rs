//! The symbolic state of the machine: its registers, its flags and the private part of its frame.

use std::ops::Range;

use minidec::ir::Width;
use minidec::recover::Home;
use minidec::x86::Reg;

use super::bits::Bits;
use super::terms::{Junk, Leaf, Term, Terms};
use super::words::Words;

pub(super) const WORD: i64 = 8;

#[derive(Clone)]
pub(super) struct State {
    pub registers: [Term; Reg::COUNT],
    pub flags: Term,
    /// By offset. One that is missing is unset if it is the function's own, and unknown if it is its caller's.
    words: Words,
}

/// The offsets of the words that hold some bytes.
fn words_over(bytes: Range<i64>) -> impl Iterator<Item = i64> {
    (bytes.start & -WORD..bytes.end).step_by(WORD as usize)
}

pub(super) fn bytes_at(offset: i64, width: Width) -> Range<i64> {
    offset..offset.saturating_add(width.bytes().into())
}

/// Moves bits up by a number of bytes, which may be negative.
fn moved(bits: &Bits, bytes: i64) -> Bits {
    if bytes < 0 { bits.shifted_right(8 * -bytes as u32) } else { bits.shifted_left(8 * bytes as u32) }
}

/// The width of a register, of the flags or of a word.
pub(super) fn width_of(home: Home) -> Width {
    match home {
        Home::Register(reg) => reg.width(),
        Home::Flags => Width::W8,
        Home::Slot(_) => Width::W64,
    }
}

impl State {
    pub fn new(registers: [Term; Reg::COUNT], flags: Term) -> State {
        State { registers, flags, words: Words::default() }
    }

    fn word(&self, terms: &mut Terms, offset: i64) -> Term {
        let missing = if offset < 0 { Junk::Unset } else { Junk::Unknown };
        self.words.get(offset).unwrap_or_else(|| terms.junk(missing, Width::W64))
    }

    pub fn read(&self, terms: &mut Terms, home: Home, width: Width) -> Term {
        match home {
            Home::Register(reg) => terms.resize(self.registers[reg.index()], width),
            Home::Flags => terms.resize(self.flags, width),
            Home::Slot(offset) if offset % WORD == 0 && width == Width::W64 => self.word(terms, offset),
            Home::Slot(offset) => {
                let bits = words_over(bytes_at(offset, width)).fold(Bits::default(), |bits, at| {
                    let word = self.word(terms, at);
                    bits.beside(moved(&terms.bits(word), at - offset))
                });
                terms.splice(&bits, width)
            }
        }
    }

    /// Writes as many bits as the value has, and keeps the rest.
    pub fn write(&mut self, terms: &mut Terms, home: Home, value: Term) {
        match home {
            Home::Register(reg) => self.registers[reg.index()] = terms.insert(self.registers[reg.index()], 0, value),
            Home::Flags => self.flags = terms.insert(self.flags, 0, value),
            Home::Slot(offset) => {
                let (bits, width) = (terms.bits(value), terms.width(value));
                for at in words_over(bytes_at(offset, width)) {
                    let written = moved(&Bits { constant: width.mask(), pieces: Vec::new() }, offset - at).constant;
                    let old = self.word(terms, at);
                    let kept = terms.bits(old).masked(!written);
                    let word = terms.splice(&kept.beside(moved(&bits, offset - at)), Width::W64);
                    self.words.insert(at, word);
                }
            }
        }
    }

    /// Leaves all of the frame below an offset unset.
    pub fn clear_below(&mut self, terms: &mut Terms, end: i64) {
        let unset = terms.junk(Junk::Unset, Width::W64);
        self.words.remove_below(end);
        words_over(0..end).for_each(|offset| self.words.insert(offset, unset));
    }

    pub fn replace_words(&mut self, replace: impl Fn(Term) -> Term) {
        self.words.replace(replace);
    }

    /// How far the stack pointer is from where it was at entry, if that is fixed.
    pub fn stack_pointer(&self, terms: &Terms) -> Option<i64> {
        terms.offset_of(self.registers[Reg::STACK_POINTER.index()], Leaf::Frame)
    }

    /// The registers, flags and words that may not hold the same in another state.
    pub fn differences(&self, other: &State) -> Vec<Home> {
        let registers = Reg::all().filter(|reg| self.registers[reg.index()] != other.registers[reg.index()]);
        let mut homes: Vec<_> = registers.map(Home::Register).collect();
        homes.extend((self.flags != other.flags).then_some(Home::Flags));
        homes.extend(self.words.differences(&other.words).map(Home::Slot));
        homes
    }
}
