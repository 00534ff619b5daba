//! The global allocator: mimalloc for small blocks, and the system's for the others.
//!
//! mimalloc is the quicker on the many small blocks. But it keeps pages for each size class, and the large lists of one
//! function after another come in every size, so alone it takes a third more memory.

use std::alloc::{GlobalAlloc, Layout, System};

use libmimalloc_sys::{mi_free, mi_malloc, mi_zalloc};

const MAX_SMALL_BYTES: usize = 4096;
/// mimalloc aligns every block to this, unless the block is smaller.
const NATURAL_ALIGN: usize = 16;

pub struct Allocator;

#[inline]
fn is_small(layout: Layout) -> bool {
    layout.size() <= MAX_SMALL_BYTES && layout.align() <= NATURAL_ALIGN.min(layout.size())
}

// SAFETY: a block is freed with the layout that it was made with, so it goes back to the allocator that it came from.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { if is_small(layout) { mi_malloc(layout.size()).cast() } else { System.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { if is_small(layout) { mi_zalloc(layout.size()).cast() } else { System.alloc_zeroed(layout) } }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { if is_small(layout) { mi_free(block.cast()) } else { System.dealloc(block, layout) } }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            if !is_small(old) && !is_small(new) {
                return System.realloc(block, old, size);
            }
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(old.size()));
                self.dealloc(block, old);
            }
            moved
        }
    }
}
