//! The memory of one side of a run: every address holds something, which depends on the input alone.

use std::ops::Range;
use std::sync::LazyLock;

use minidec::binary::{Binary, ThreadBlock};
use minidec::ir::Width;
use rustc_hash::FxHashMap;

use super::input::Input;
use super::random::{Random, mix};

pub(super) const PAGE: usize = 4096;
/// A run that touches more pages does not count.
pub(super) const MAX_PAGES: usize = 1024;
pub(super) const STACK: Range<u64> = 0x7ffe_0000_0000..0x7fff_0000_0000;
/// The stack pointer at the entry of the function under test.
pub(super) const ENTRY_SP: u64 = STACK.end - 0x10408;
/// How much of the stack above the return address a variadic function may take for arguments.
pub(super) const VARIADIC_BYTES: u64 = 0x400;

/// For each kind of filling, how many words in a hundred are zero, pointers, small, two small halves, text and floats.
const SHARES: [[usize; 6]; 8] = [
    [15, 80, 5, 0, 0, 0],
    [25, 40, 15, 15, 0, 0],
    [45, 45, 5, 5, 0, 0],
    [75, 15, 5, 5, 0, 0],
    [97, 3, 0, 0, 0, 0],
    [10, 15, 15, 50, 0, 5],
    [10, 20, 5, 0, 65, 0],
    [5, 10, 5, 5, 5, 20],
];
pub(super) const FILLINGS: usize = SHARES.len();
const TABLE_WORDS: usize = 1 << 13;

/// An unwritten page is a window on one of these.
static TABLES: LazyLock<[Vec<u8>; FILLINGS]> = LazyLock::new(|| {
    let mut random = Random(1);
    SHARES.map(|shares| {
        let word = |_| {
            let mut draw = random.below(100);
            match shares.iter().position(|&share| draw.checked_sub(share).map(|rest| draw = rest).is_none()) {
                Some(0) => 0,
                Some(1) => random.pointer(),
                Some(2) => random.small(),
                Some(3) => random.small() << 32 | random.small(),
                Some(4) => random.text(),
                Some(_) => random.float(draw.is_multiple_of(2)),
                None => random.integer() ^ if draw.is_multiple_of(2) { random.next() } else { 0 },
            }
        };
        (0..TABLE_WORDS + PAGE / 8).map(word).flat_map(u64::to_le_bytes).collect()
    })
});

type Page = [u8; PAGE];

/// Why an access fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AccessError {
    ReadOnly,
    TooManyPages,
}

#[derive(Clone, Copy)]
struct Slot {
    base: u64,
    is_writable: bool,
    is_dirty: bool,
}

pub(super) struct Memory<'a> {
    binary: &'a Binary<'a>,
    pub input: Input,
    /// The bytes that the system sets up for each thread, by address.
    thread_data: Vec<(u64, u8)>,
    /// The local area of the function under test. The rest of the stack below its arguments starts as zeros.
    area: Range<u64>,
    /// The emulator holds a pointer to these, so they never outgrow their capacity.
    pages: Vec<Page>,
    /// What each dirty page held at first.
    originals: Vec<Page>,
    slots: Vec<Slot>,
    slot_of: FxHashMap<u64, usize>,
}

/// Where a range of addresses falls in the page at `base`.
fn within(range: &Range<u64>, base: u64) -> Range<usize> {
    let clamp = |address: u64| address.saturating_sub(base).min(PAGE as u64) as usize;
    clamp(range.start)..clamp(range.end).max(clamp(range.start))
}

/// Cuts an access of up to a page where it crosses into the next: the address of each piece, and its bytes.
fn pieces(address: u64, size: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let first = size.min(PAGE - address as usize % PAGE);
    [(address, 0..first), (address.wrapping_add(first as u64), first..size)]
        .into_iter()
        .filter(|piece| !piece.1.is_empty())
}

/// Fills a page with the file's contents, and says whether the program may write anything in it.
pub(super) fn overlay_sections(binary: &Binary, base: u64, page: &mut [u8], skips_data: bool) -> bool {
    let sections = binary.sections();
    let first = sections.partition_point(|section| section.range().end <= base);
    let mut is_writable = None;
    for section in sections[first..].iter().take_while(|section| section.address <= base + (PAGE as u64 - 1)) {
        *is_writable.get_or_insert(false) |= section.is_writable();
        if !(skips_data && section.is_writable()) {
            let part = within(&section.range(), base);
            let stored = section.bytes.get(base.saturating_sub(section.address) as usize..).unwrap_or_default();
            let (copied, zeroed) = page[part.clone()].split_at_mut(stored.len().min(part.len()));
            copied.copy_from_slice(&stored[..copied.len()]);
            zeroed.fill(0);
        }
    }
    is_writable.unwrap_or(base != 0)
}

/// A thread's data starts with its own address. Windows' leads to an array whose first block is the module's.
fn thread_data(binary: &Binary) -> Vec<(u64, u8)> {
    let mut fields = vec![(binary.thread_pointer(), binary.thread_pointer(), 8)];
    if let Some(block) = binary.thread_block() {
        let array = binary.segment_base() + ThreadBlock::SEGMENT_SIZE / 2;
        fields.extend([(binary.segment_base() + ThreadBlock::ARRAY_OFFSET, array, 8), (array, block.start, 8)]);
        fields.extend(block.index.map(|index| (index, 0, 4)));
    }
    let bytes = |(address, value, size): (u64, u64, u64)| {
        (0..size).map(move |at| address.wrapping_add(at)).zip(value.to_le_bytes())
    };
    fields.into_iter().flat_map(bytes).collect()
}

impl<'a> Memory<'a> {
    pub fn new(binary: &'a Binary<'a>) -> Self {
        let blank = || Vec::with_capacity(MAX_PAGES);
        let (slots, slot_of) = Default::default();
        let thread_data = thread_data(binary);
        Memory {
            binary,
            input: Input::default(),
            thread_data,
            area: 0..0,
            pages: blank(),
            originals: blank(),
            slots,
            slot_of,
        }
    }

    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.pages.as_mut_ptr().cast()
    }

    pub fn reset(&mut self, input: &Input, area: Range<u64>) {
        self.input.clone_from(input);
        self.area = area;
        self.slots.clear();
        self.slot_of.clear();
    }

    /// The position of the page that holds an address.
    #[inline]
    pub fn page(&mut self, address: u64, writes: bool) -> Result<usize, AccessError> {
        let base = address & !(PAGE as u64 - 1);
        let index = match self.slot_of.get(&base) {
            Some(&index) => index,
            None => self.fill(base)?,
        };
        let slot = &mut self.slots[index];
        if writes && !slot.is_dirty {
            if !slot.is_writable {
                return Err(AccessError::ReadOnly);
            }
            slot.is_dirty = true;
            self.originals[index] = self.pages[index];
        }
        Ok(index)
    }

    pub fn is_dirty(&self, page: usize) -> bool {
        self.slots[page].is_dirty
    }

    fn fill(&mut self, base: u64) -> Result<usize, AccessError> {
        let (index, input) = (self.slots.len(), &self.input);
        if index == MAX_PAGES {
            return Err(AccessError::TooManyPages);
        } else if index == self.pages.len() {
            self.pages.push([0; PAGE]);
            self.originals.push([0; PAGE]);
        }
        let page = &mut self.pages[index];
        let window = mix(input.seed, base) as usize % TABLE_WORDS * 8;
        page.copy_from_slice(&TABLES[input.filling][window..window + PAGE]);
        let is_writable = overlay_sections(self.binary, base, page, input.scrambles_data);
        let chosen = input.bytes.range(base..=base + (PAGE as u64 - 1)).map(|(&address, &byte)| (address, byte));
        let is_here = |&(address, _): &(u64, u8)| address.wrapping_sub(base) < PAGE as u64;
        for (address, byte) in chosen.chain(self.thread_data.iter().copied().filter(is_here)) {
            page[(address - base) as usize] = byte;
        }
        if STACK.contains(&base) {
            page[within(&(0..self.area.start.min(ENTRY_SP)), base)].fill(0);
            page[within(&(self.area.end..ENTRY_SP), base)].fill(0);
        }
        self.slots.push(Slot { base, is_writable, is_dirty: false });
        self.slot_of.insert(base, index);
        Ok(index)
    }

    #[inline]
    pub fn load(&mut self, address: u64, width: Width) -> Result<u128, AccessError> {
        let (page, offset) = (self.page(address, false)?, address as usize % PAGE);
        if let Some(bytes) = self.pages[page][offset..].first_chunk() {
            return Ok(u128::from_le_bytes(*bytes) & width.mask());
        }
        (0..width.bytes().into()).rev().map(|at| address.wrapping_add(at)).try_fold(0, |value, address| {
            let page = self.page(address, false)?;
            Ok(value << 8 | u128::from(self.pages[page][address as usize % PAGE]))
        })
    }

    #[inline]
    pub fn store(&mut self, address: u64, width: Width, value: u128) -> Result<(), AccessError> {
        let (page, offset) = (self.page(address, true)?, address as usize % PAGE);
        if let Some(bytes) = self.pages[page][offset..].first_chunk_mut() {
            *bytes = (u128::from_le_bytes(*bytes) & !width.mask() | value & width.mask()).to_le_bytes();
            return Ok(());
        }
        for (address, byte) in (0..width.bytes().into()).map(|at| address.wrapping_add(at)).zip(value.to_le_bytes()) {
            let page = self.page(address, true)?;
            self.pages[page][address as usize % PAGE] = byte;
        }
        Ok(())
    }

    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), AccessError> {
        for (at, part) in pieces(address, bytes.len()) {
            let page = self.page(at, false)?;
            bytes[part.clone()].copy_from_slice(&self.pages[page][at as usize % PAGE..][..part.len()]);
        }
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), AccessError> {
        for (at, part) in pieces(address, bytes.len()) {
            let page = self.page(at, true)?;
            self.pages[page][at as usize % PAGE..][..part.len()].copy_from_slice(&bytes[part]);
        }
        Ok(())
    }

    /// Wipes the dead stack, so that what a callee reads before writing it is the same on both sides.
    pub fn clear_stack_below(&mut self, address: u64) {
        self.area.start = self.area.start.max(address);
        for (slot, page) in self.slots.iter().zip(&mut self.pages).filter(|(slot, _)| STACK.contains(&slot.base)) {
            page[within(&(0..address), slot.base)].fill(0);
        }
    }

    /// Takes back what a helper has left on the dead stack, which may yet become part of a frame.
    pub fn restore_stack_below(&mut self, address: u64) {
        let unused = self.area.start..self.area.end.min(address);
        let pages = self.slots.iter().zip(&mut self.pages).zip(&self.originals);
        for ((slot, page), original) in pages.filter(|((slot, _), _)| slot.is_dirty && STACK.contains(&slot.base)) {
            page[within(&(0..address), slot.base)].fill(0);
            let part = within(&unused, slot.base);
            page[part.clone()].copy_from_slice(&original[part]);
        }
    }

    /// Visits each aligned word that has changed in these ranges of the stack, or else outside the stack, with its value.
    fn for_each_change(&self, stack: Option<&[Range<u64>]>, mut visit: impl FnMut(u64, u64)) {
        match stack {
            Some(ranges) => ranges.iter().for_each(|range| self.for_each_change_in(Some(range), &mut visit)),
            None => self.for_each_change_in(None, &mut visit),
        }
    }

    fn for_each_change_in(&self, stack: Option<&Range<u64>>, mut visit: impl FnMut(u64, u64)) {
        let is_wanted = |slot: &Slot| slot.is_dirty && STACK.contains(&slot.base) == stack.is_some();
        for (index, slot) in self.slots.iter().enumerate().filter(|(_, slot)| is_wanted(slot)) {
            let part = stack.map_or(0..PAGE, |range| within(range, slot.base));
            let lines = self.pages[index].as_chunks::<128>().0.iter().zip(self.originals[index].as_chunks::<128>().0);
            for (line, (new, old)) in lines.enumerate().take(part.end.div_ceil(128)).skip(part.start / 128) {
                if new == old {
                    continue;
                }
                for (word, (new, old)) in new.as_chunks::<8>().0.iter().zip(old.as_chunks::<8>().0).enumerate() {
                    let offset = 128 * line + 8 * word;
                    let below = |limit: usize| !u64::MAX.unbounded_shl(8 * limit.saturating_sub(offset) as u32);
                    let (mask, new) = (below(part.end) ^ below(part.start), u64::from_le_bytes(*new));
                    if (new ^ u64::from_le_bytes(*old)) & mask != 0 {
                        visit(slot.base + offset as u64, new & mask);
                    }
                }
            }
        }
    }

    /// A hash of what has changed in these ranges of the stack, or else outside the stack.
    pub fn digest(&self, stack: Option<&[Range<u64>]>) -> u64 {
        let mut sum = 0u64;
        self.for_each_change(stack, |address, word| sum = sum.wrapping_add(mix(mix(address, 0), word)));
        sum
    }

    /// The words behind [`Memory::digest`], by address.
    pub fn changes(&self, stack: Option<&[Range<u64>]>) -> Vec<(u64, u64)> {
        let mut changes = Vec::new();
        self.for_each_change(stack, |address, word| changes.push((address, word)));
        changes.sort_unstable();
        changes
    }
}
