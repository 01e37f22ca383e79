//! The program's allocator: the system's while the budget lasts, and then a heap in a nameless file.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use dlmalloc::Dlmalloc;
use memmap2::MmapRaw;

use super::limit::{IS_EXEMPT, LIMIT, Limit};
use crate::{platform, temporary};

/// A thread looks at the process's memory each time that it has allocated this much.
const STEP: usize = 512 << 10;

thread_local! {
    static SINCE_LAST_LOOK: Cell<usize> = const { Cell::new(0) };
}

/// At the last look, nothing was left of the budget.
static IS_FULL: AtomicBool = AtomicBool::new(false);

/// `None` if there is no disk.
static HEAP: OnceLock<Option<Mutex<Dlmalloc<SpillFile>>>> = OnceLock::new();
/// The addresses that the file has so far.
static START: AtomicUsize = AtomicUsize::new(0);
static LENGTH: AtomicUsize = AtomicUsize::new(0);

type Heap<'a> = MutexGuard<'a, Dlmalloc<SpillFile>>;

/// Until [`super::confine`] is called, it is the system's allocator.
pub struct Allocator;

// SAFETY: each block goes back to the heap that it came from, which its address tells. Nothing here unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches for the layout.
        unsafe { place(layout.size(), || System.alloc(layout), |mut heap| heap.malloc(layout.size(), layout.align())) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        // SAFETY: the caller vouches for the layout.
        unsafe { place(size, || System.alloc_zeroed(layout), |mut heap| heap.calloc(size, align)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller vouches for the block.
        unsafe { if is_spilled(block) { free_spilled(block, layout) } else { System.dealloc(block, layout) } }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and the size, and a new block never overlaps a live one.
        unsafe {
            let move_to = |new: *mut u8| {
                if !new.is_null() {
                    new.copy_from_nonoverlapping(block, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                new
            };
            if is_spilled(block) {
                let in_memory = || move_to(System.alloc(Layout::from_size_align_unchecked(size, layout.align())));
                let new =
                    heap().map_or(null_mut(), |mut heap| heap.realloc(block, layout.size(), layout.align(), size));
                return if new.is_null() { without_disk(size, in_memory) } else { new };
            }
            if size <= layout.size() {
                return System.realloc(block, layout, size);
            }
            place(size, || System.realloc(block, layout, size), |mut heap| move_to(heap.malloc(size, layout.align())))
        }
    }
}

#[inline(always)]
fn is_spilled(block: *mut u8) -> bool {
    let length = LENGTH.load(Acquire);
    block.addr().wrapping_sub(START.load(Relaxed)) < length
}

#[cold]
unsafe fn free_spilled(block: *mut u8, layout: Layout) {
    if let Some(mut heap) = heap() {
        // SAFETY: the caller vouches for the block.
        unsafe { heap.free(block, layout.size(), layout.align()) }
    }
}

/// Gets a block of `size` in one of two ways.
#[inline(always)]
fn place(size: usize, in_memory: impl Fn() -> *mut u8, on_disk: impl FnOnce(Heap) -> *mut u8) -> *mut u8 {
    let since = SINCE_LAST_LOOK.get() + size;
    SINCE_LAST_LOOK.set(if since < STEP { since } else { 0 });
    if since < STEP && !IS_FULL.load(Relaxed) {
        in_memory()
    } else {
        place_with_care(size, since >= STEP, in_memory, on_disk)
    }
}

#[cold]
#[inline(never)]
fn place_with_care(
    size: usize,
    must_look: bool,
    in_memory: impl Fn() -> *mut u8,
    on_disk: impl FnOnce(Heap) -> *mut u8,
) -> *mut u8 {
    let Some(limit) = LIMIT.get().filter(|_| !IS_EXEMPT.get()) else { return in_memory() };
    if must_look {
        let granted = limit.with_room(|room| {
            IS_FULL.store(room == 0, Relaxed);
            let fits = if size < STEP { room > 0 } else { limit.admits(size, room) };
            fits.then(&in_memory)
        });
        if let Some(block) = granted {
            return block;
        }
    }
    HEAP.get_or_init(|| open(limit));
    match heap().map_or(null_mut(), on_disk) {
        block if !block.is_null() => block,
        _ if must_look => without_disk(size, in_memory),
        _ => in_memory(),
    }
}

#[cold]
fn without_disk(size: usize, in_memory: impl Fn() -> *mut u8) -> *mut u8 {
    if let Some(limit) = LIMIT.get() {
        limit.do_without_disk(size);
    }
    in_memory()
}

fn heap() -> Option<Heap<'static>> {
    Some(HEAP.get()?.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
}

fn open(limit: &Limit) -> Option<Mutex<Dlmalloc<SpillFile>>> {
    /// Some network file systems claim more room than there are addresses.
    const MOST: u64 = 4 << 40;
    IS_EXEMPT.set(true);
    let file = limit.folders.on_disk().ok().and_then(|folder| {
        let file = tempfile::tempfile_in(folder).ok()?;
        let map = platform::map_file(&file, temporary::room_in(folder).min(MOST) as usize).ok()?;
        Some(SpillFile { file, map })
    });
    IS_EXEMPT.set(false);
    START.store(file.as_ref()?.map.as_ptr().addr(), Relaxed);
    limit.start_watching();
    let mut heap = Dlmalloc::new_with_allocator(file?);
    heap.set_granularity(4 << 20);
    Some(Mutex::new(heap))
}

pub(super) fn evict() {
    if let Some(Some(_)) = HEAP.get() {
        // SAFETY: the file stays mapped until the process ends.
        unsafe { platform::evict(START.load(Relaxed), LENGTH.load(Relaxed)) };
    }
}

/// A file that grows inside one large mapping, and never shrinks.
struct SpillFile {
    file: File,
    map: MmapRaw,
}

// SAFETY: each call hands out addresses after the last, which the file backs. The heap's lock keeps calls apart.
unsafe impl dlmalloc::Allocator for SpillFile {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let used = LENGTH.load(Relaxed);
        // With a sparse file, a full disk would be a signal instead of an error.
        // SAFETY: the descriptor is open.
        let grow = || unsafe { libc::posix_fallocate(self.file.as_raw_fd(), used as _, size as _) } == 0;
        if size > self.map.len() - used || !grow() {
            return (null_mut(), 0, 0);
        }
        LENGTH.store(used + size, Release);
        (self.map.as_mut_ptr().wrapping_add(used), size, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        rjvm_limits::page_size()
    }
}
