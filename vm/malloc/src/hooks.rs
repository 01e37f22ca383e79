//! What takes the place of the C library's functions. Each hook has the contract of the one that it is named after, and
//! `caller` is the return address.
//!
//! A sample is removed before its block is freed, and added after its block has been made. Otherwise another thread
//! could be given the same address in between.

use std::ffi::c_char;

use crate::next::{self, Pointer};
use crate::{Kind, consider, live, pace, report_freed, signals, untracked};

pub const PAGE: usize = 4096;

/// `allocate` makes a block of `size` bytes, or returns null. In the common case it is a tail call.
#[inline(always)]
pub fn counted(kind: Kind, size: usize, caller: usize, allocate: impl FnOnce() -> Pointer) -> Pointer {
    #[cold]
    #[inline(never)]
    fn slowly(size: usize, caller: usize, kind: Kind, allocate: impl FnOnce() -> Pointer) -> Pointer {
        let block = allocate();
        consider(kind, block as usize, size, caller);
        block
    }
    if pace::passes(size) { allocate() } else { slowly(size, caller, kind, allocate) }
}

/// Before a block of this kind is freed, or moved. A sample of another kind was left by a `free` that went past the
/// hooks. The observer doesn't hear of it, since Rust code may free while it holds the observer's locks.
#[inline(always)]
pub fn forget(block: Pointer, kind: Kind) {
    #[cold]
    #[inline(never)]
    fn slowly(block: Pointer, kind: Kind) {
        untracked(|| live::remove_block(block as usize).filter(|sample| sample.kind == kind).inspect(report_freed));
    }
    if live::may_have(block as usize) {
        slowly(block, kind);
    }
}

pub unsafe extern "C" fn malloc_from(size: usize, caller: usize) -> Pointer {
    // SAFETY: the caller's promise, here and in the functions below.
    counted(Kind::Malloc, size, caller, move || unsafe { next::malloc(size) })
}

pub unsafe extern "C" fn free(block: Pointer) {
    forget(block, Kind::Malloc);
    // SAFETY: see `malloc_from`.
    unsafe { next::free(block) }
}

pub unsafe extern "C" fn calloc_from(count: usize, size: usize, caller: usize) -> Pointer {
    // SAFETY: see `malloc_from`.
    counted(Kind::Malloc, count.wrapping_mul(size), caller, move || unsafe { next::calloc(count, size) })
}

/// The result counts as a new block.
pub unsafe extern "C" fn realloc_from(block: Pointer, size: usize, caller: usize) -> Pointer {
    forget(block, Kind::Malloc);
    // SAFETY: see `malloc_from`.
    counted(Kind::Malloc, size, caller, move || unsafe { next::realloc(block, size) })
}

pub unsafe extern "C" fn memalign_from(alignment: usize, size: usize, caller: usize) -> Pointer {
    // SAFETY: see `malloc_from`.
    counted(Kind::Malloc, size, caller, move || unsafe { next::memalign(alignment, size) })
}

pub unsafe extern "C" fn aligned_alloc_from(alignment: usize, size: usize, caller: usize) -> Pointer {
    // SAFETY: see `malloc_from`.
    counted(Kind::Malloc, size, caller, move || unsafe { next::aligned_alloc(alignment, size) })
}

pub unsafe extern "C" fn posix_memalign_from(out: *mut Pointer, alignment: usize, size: usize, caller: usize) -> i32 {
    let mut error = 0;
    // SAFETY: see `malloc_from`.
    counted(Kind::Malloc, size, caller, || unsafe {
        error = next::posix_memalign(out, alignment, size);
        if error == 0 { *out } else { std::ptr::null_mut() }
    });
    error
}

pub unsafe extern "C" fn valloc_from(size: usize, caller: usize) -> Pointer {
    // SAFETY: see `malloc_from`.
    counted(Kind::Malloc, size, caller, move || unsafe { next::valloc(size) })
}

/// JNA and its kin look functions up in the C library itself. If they got its `free`, the samples that they free would
/// stay, and look like a leak.
pub unsafe extern "C" fn dlsym(library: Pointer, name: *const c_char) -> Pointer {
    // SAFETY: see `malloc_from`.
    next::hook_for(unsafe { next::dlsym()(library, name) })
}

/// Returns the kind of a sample that lay there. A range that the kernel will refuse has none.
fn forget_mapped(start: Pointer, size: usize, caller: usize) -> Option<Kind> {
    let start = start as usize;
    let end = start.checked_add(size.checked_next_multiple_of(PAGE)?)?;
    if next::is_allocator(caller) || !start.is_multiple_of(PAGE) || size == 0 {
        return None;
    }
    untracked(|| {
        if signals::may_be_in_handler() {
            live::cut_mapped(start..end);
            return None;
        }
        let parts = live::remove_mapped(start..end);
        parts.iter().for_each(report_freed);
        parts.first().map(|part| part.kind)
    })?
}

fn count_mapped(kind: Kind, start: Pointer, size: usize, caller: usize) {
    if start != libc::MAP_FAILED && !next::is_allocator(caller) && !pace::passes(size) && !signals::may_be_in_handler()
    {
        consider(kind, start as usize, size, caller);
    }
}

pub unsafe extern "C" fn mmap_from(
    at: Pointer,
    size: usize,
    protection: i32,
    flags: i32,
    file: i32,
    offset: i64,
    caller: usize,
) -> Pointer {
    // SAFETY: see `malloc_from`.
    let start = unsafe { next::mmap(at, size, protection, flags, file, offset) };
    if start != libc::MAP_FAILED {
        // It may have replaced a mapping, or one may have gone by a bare system call.
        forget_mapped(start, size, caller);
    }
    let kind = if flags & libc::MAP_ANONYMOUS == 0 { Kind::FileMapping } else { Kind::AnonymousMapping };
    count_mapped(kind, start, size, caller);
    start
}

pub unsafe extern "C" fn munmap_from(start: Pointer, size: usize, caller: usize) -> i32 {
    forget_mapped(start, size, caller);
    // SAFETY: see `malloc_from`.
    unsafe { next::munmap(start, size) }
}

pub unsafe extern "C" fn mremap_from(
    old: Pointer,
    old_size: usize,
    size: usize,
    flags: i32,
    at: Pointer,
    caller: usize,
) -> Pointer {
    let kind = forget_mapped(old, old_size, caller).unwrap_or(Kind::AnonymousMapping);
    // SAFETY: see `malloc_from`.
    let start = unsafe { next::mremap(old, old_size, size, flags, at) };
    if start == libc::MAP_FAILED {
        count_mapped(kind, old, old_size, caller);
    } else {
        forget_mapped(start, size, caller);
        count_mapped(kind, start, size, caller);
    }
    start
}
