//! Rust's allocator. Its blocks are sampled too, so that the rest of the C heap is known to be free.

use std::alloc::{GlobalAlloc, Layout};

use crate::hooks::{counted, forget};
use crate::{Kind, next};

/// An executable that links this crate should have it as its global allocator. If memory is refused, it calls `refused`
/// with the size.
pub struct OwnAllocator {
    pub refused: fn(usize) -> !,
}

/// Whether `malloc` aligns a block enough. Some allocators align a small block only to its size.
fn is_plain(alignment: usize, size: usize) -> bool {
    alignment <= 16 && alignment <= size
}

impl OwnAllocator {
    #[inline(always)]
    fn granted(&self, size: usize, allocate: impl FnOnce() -> next::Pointer) -> *mut u8 {
        let block = counted(Kind::Own, size, 0, allocate);
        if block.is_null() { (self.refused)(size) } else { block.cast() }
    }
}

// SAFETY: blocks come from the C allocator with the layout's size and alignment, and go back to it.
unsafe impl GlobalAlloc for OwnAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (alignment, size) = (layout.align(), layout.size());
        // SAFETY: an alignment is a power of two.
        self.granted(size, move || unsafe {
            if is_plain(alignment, size) { next::malloc(size) } else { next::memalign(alignment, size) }
        })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and a new block has this size.
        unsafe {
            if is_plain(layout.align(), layout.size()) {
                return self.granted(layout.size(), move || next::calloc(1, layout.size()));
            }
            let block = self.alloc(layout);
            block.write_bytes(0, layout.size());
            block
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. Both blocks have what is copied.
        unsafe {
            if is_plain(layout.align(), size) {
                forget(block.cast(), Kind::Own);
                return self.granted(size, move || next::realloc(block.cast(), size));
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            new.copy_from_nonoverlapping(block, size.min(layout.size()));
            self.dealloc(block, layout);
            new
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        forget(block.cast(), Kind::Own);
        // SAFETY: the caller's promise.
        unsafe { next::free(block.cast()) }
    }
}
