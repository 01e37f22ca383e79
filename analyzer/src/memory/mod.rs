//! Keeps the process within its limit on memory, whatever the command and whatever the shape of the heap.
//!
//! What doesn't fit is *spilled*: it lives in a mapping of a nameless file, so the algorithms don't know the difference.
//! The kernel can take such pages back, and a watcher has it do so whenever the process nears the limit.
//!
//! ```text
//! limit = budget                     + window                       + reserve
//!         memory that no file backs    spilled pages now resident     code, and the watcher's slack
//! ```
//!
//! The [`Allocator`] spills once the budget is spent, so every `Vec`, `String` and hash map obeys, and SQLite too.
//! Estimating each command's needs instead missed whatever grew with classes, threads or results. The graph's large
//! flat arrays are an [`Array`] each, since those are given back whole and may have huge pages.

mod allocator;
mod limit;

use std::fs::File;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

use crate::failure::OrAbandon;
use crate::platform;
pub use allocator::Allocator;
pub use limit::{LEAST_LIMIT, budget, confine};
use limit::{LIMIT, MAPPINGS, SPILLING_BUILDS};

/// Smaller arrays are worth neither a file nor huge pages.
const LARGE: usize = 1 << 20;
/// Where the machine has room for this many arrays of one size, those of a whole build stay in the file cache.
const CACHED_ARRAYS: usize = 32;

/// Where the arrays of one build go. By default each is in memory if the budget has room for it.
#[derive(Default)]
pub struct Memory {
    spill_all_to: Option<PathBuf>,
}

impl Memory {
    /// For a build that won't fit. The arrays that it is done with then make way for the others.
    pub fn spilling(folder: PathBuf) -> Self {
        SPILLING_BUILDS.fetch_add(1, Ordering::Relaxed);
        Self { spill_all_to: Some(folder) }
    }

    pub fn is_spilling(&self) -> bool {
        self.spill_all_to.is_some()
    }

    /// Pages that are never written take no memory.
    pub fn zeroed<T: Pod>(&self, count: usize) -> Array<T> {
        let bytes = (count * size_of::<T>()).max(1);
        let array = |map: MmapRaw, is_spilled| Array { map, count, is_spilled, element: PhantomData };
        let anonymous = || array(in_memory(bytes).or_abandon("out of memory"), false);
        if bytes < LARGE {
            return anonymous();
        }
        if let Some(folder) = &self.spill_all_to {
            return array(spilled(folder, bytes).or_abandon("cannot spill to disk; --work-dir chooses another"), true);
        }
        let Some(limit) = LIMIT.get() else { return anonymous() };
        if let Some(Ok(map)) = limit.with_room(|room| limit.admits(bytes, room).then(|| in_memory(bytes))) {
            return array(map, false);
        }
        if let Some(map) = limit.folders.on_disk().ok().and_then(|folder| spilled(folder, bytes).ok()) {
            return array(map, true);
        }
        limit.do_without_disk(bytes);
        anonymous()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.is_spilling() {
            SPILLING_BUILDS.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

fn in_memory(bytes: usize) -> io::Result<MmapRaw> {
    let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
    if bytes >= LARGE {
        platform::prefer_huge_pages(&map);
    }
    Ok(map.into())
}

fn spilled(folder: &Path, bytes: usize) -> io::Result<MmapRaw> {
    let file = tempfile::tempfile_in(folder)?;
    // With a sparse file, a full disk would be a signal instead of an error.
    fs4::FileExt::allocate(&file, bytes as u64)?;
    if bytes <= rjvm_limits::spare_memory() / CACHED_ARRAYS {
        bring_into_cache(&file, bytes)?;
    }
    let map = platform::map_file(&file, bytes)?;
    MAPPINGS.lock().unwrap().push((map.as_ptr().addr(), map.len()));
    if let Some(limit) = LIMIT.get() {
        limit.start_watching();
    }
    Ok(map)
}

/// Writes zeros over a new file. The file cache then holds it in blocks of several pages, and a block costs one fault where
/// each page would. That is a loss if the cache can't keep them, since the zeros would be read back from the disk.
fn bring_into_cache(mut file: &File, bytes: usize) -> io::Result<()> {
    /// Larger blocks become resident faster than the watcher can evict others.
    static BLOCK: [u8; 16 << 10] = [0; 16 << 10];
    for _ in 0..bytes / BLOCK.len() {
        file.write_all(&BLOCK)?;
    }
    Ok(())
}

/// The mapping is anonymous or of a nameless file, so nothing else can change it.
pub struct Array<T> {
    map: MmapRaw,
    count: usize,
    is_spilled: bool,
    element: PhantomData<T>,
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        if self.is_spilled {
            MAPPINGS.lock().unwrap().retain(|&(start, _)| start != self.map.as_ptr().addr());
        }
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned and holds `count` elements, for which any bits are valid.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.count) }
    }
}

impl<T: Pod> DerefMut for Array<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr().cast(), self.count) }
    }
}

impl Array<u32> {
    pub fn atomic(&mut self) -> &[AtomicU32] {
        // SAFETY: the layouts are the same, and the exclusive borrow rules out other access.
        unsafe { std::slice::from_raw_parts(self.map.as_mut_ptr().cast(), self.count) }
    }
}

impl Array<u64> {
    pub fn atomic(&mut self) -> &[AtomicU64] {
        // SAFETY: the layouts are the same, and the exclusive borrow rules out other access.
        unsafe { std::slice::from_raw_parts(self.map.as_mut_ptr().cast(), self.count) }
    }
}

/// An array that many threads read and write.
pub struct SharedArray(Array<u32>);

impl From<Array<u32>> for SharedArray {
    fn from(array: Array<u32>) -> Self {
        Self(array)
    }
}

impl Deref for SharedArray {
    type Target = [AtomicU32];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU32] {
        // SAFETY: the layouts are the same, and the array is never lent as anything else.
        unsafe { std::slice::from_raw_parts(self.0.map.as_mut_ptr().cast(), self.0.count) }
    }
}

/// An array that one thread uses again and again.
#[derive(Default)]
pub struct Scratch<T>(Option<Array<T>>);

impl<T: Pod> Scratch<T> {
    /// The elements are whatever was left there.
    pub fn take(&mut self, memory: &Memory, count: usize) -> &mut [T] {
        self.0.take_if(|array| array.len() < count);
        &mut self.0.get_or_insert_with(|| memory.zeroed(count + count / 2))[..count]
    }
}

/// Asks for an element to be brought into the cache. A miss costs as much as a hundred instructions, so loops
/// that jump about an array work in batches: first they ask for every element, and then they use them.
#[inline(always)]
pub fn prefetch<T>(_array: &[T], _index: usize) {
    // SAFETY: a prefetch reads nothing and can't fault, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_array.as_ptr().wrapping_add(_index).cast());
    }
}
