//! The large flat arrays, in memory or spilled to disk.
//!
//! A spilled array is a mapping of a nameless file, so the algorithms don't know the difference. Mapped pages
//! count as resident, so a watcher hands them back to the file cache whenever the process nears its limit.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytemuck::Pod;
use memmap2::{MmapMut, MmapOptions};

use crate::failure::OrAbandon;
use crate::platform;

/// Smaller arrays are worth neither a file nor huge pages.
const LARGE: usize = 1 << 20;

const CANNOT_SPILL: &str = "cannot spill to disk; --work-dir chooses another";

/// The start and length of each live spilled array.
type Mappings = Arc<Mutex<Vec<(usize, usize)>>>;

/// The memory that may be used. Work that needs little is not worth asking the system about.
pub fn limit(asked: Option<u64>, needed: u64) -> u64 {
    asked.unwrap_or_else(|| if needed < 32 << 20 { u64::MAX } else { platform::free_memory() })
}

#[derive(Default)]
pub struct Memory {
    spill: Option<(PathBuf, Mappings)>,
}

impl Memory {
    pub fn spilling(folder: PathBuf, limit: u64) -> Self {
        let mappings = Mappings::default();
        let watched = Arc::downgrade(&mappings);
        std::thread::spawn(move || {
            let Some(resident_bytes) = platform::resident_bytes() else { return };
            platform::prefer_prompt_wakeups();
            // Each fault also maps the pages around it, so between two looks megabytes may come in.
            let mark = limit - (limit / 4).max(24 << 20).min(limit / 2);
            while let Some(mappings) = watched.upgrade() {
                if resident_bytes().is_some_and(|resident| resident > mark) {
                    for &(start, length) in mappings.lock().unwrap().iter() {
                        // SAFETY: an array leaves the list, under this lock, before it is unmapped.
                        unsafe { platform::evict(start, length) };
                    }
                }
                std::thread::sleep(Duration::from_micros(if limit < 256 << 20 { 100 } else { 1000 }));
            }
        });
        Self { spill: Some((folder, mappings)) }
    }

    /// Pages that are never written take no memory.
    pub fn zeroed<T: Pod>(&self, count: usize) -> Array<T> {
        let bytes = (count * size_of::<T>()).max(1);
        let Some((folder, mappings)) = self.spill.as_ref().filter(|_| bytes >= LARGE) else {
            let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().or_abandon("out of memory");
            if bytes >= LARGE {
                platform::prefer_huge_pages(&map);
            }
            return Array { map, count, listed: None, element: PhantomData };
        };
        let file = tempfile::tempfile_in(folder).or_abandon(CANNOT_SPILL);
        // With a sparse file, a full disk would be a signal instead of an error.
        fs4::FileExt::allocate(&file, bytes as u64).or_abandon(CANNOT_SPILL);
        mapped(&file, count, mappings)
    }

    /// A shelf that is on disk, with room for `capacity` bytes, if this memory spills.
    pub fn shelf(&self, capacity: usize) -> Shelf {
        Shelf(self.spill.as_ref().map(|(folder, mappings)| {
            let file = tempfile::tempfile_in(folder).and_then(|file| file.set_len(capacity as u64).map(|()| file));
            let file = file.or_abandon(CANNOT_SPILL);
            (mapped(&file, capacity, mappings), Mutex::new((file, 0)))
        }))
    }
}

fn mapped<T>(file: &File, count: usize, mappings: &Mappings) -> Array<T> {
    // SAFETY: the file has no name, so nothing else can change it.
    let map = unsafe { MmapOptions::new().len(count * size_of::<T>()).map_mut(file) }.or_abandon(CANNOT_SPILL);
    platform::prefer_small_pages(&map);
    mappings.lock().unwrap().push((map.as_ptr() as usize, map.len()));
    Array { map, count, listed: Some(mappings.clone()), element: PhantomData }
}

/// Keeps bytes that are added once and then only read. On disk, it is a mapping, its file, and the end so far.
#[derive(Default)]
pub struct Shelf(Option<(Array<u8>, Appender)>);

type Appender = Mutex<(File, usize)>;

/// Bytes that were put on a shelf.
pub enum Shelved {
    InMemory(Vec<u8>),
    Spilled(Range<usize>),
}

impl Shelf {
    pub fn put(&self, bytes: Vec<u8>) -> Shelved {
        let Some((_, end)) = &self.0 else { return Shelved::InMemory(bytes) };
        let (file, end) = &mut *end.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        file.seek(SeekFrom::Start(*end as u64)).and_then(|_| file.write_all(&bytes)).or_abandon(CANNOT_SPILL);
        Shelved::Spilled(std::mem::replace(end, *end + bytes.len())..*end)
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, shelved: &'a Shelved) -> &'a [u8] {
        match shelved {
            Shelved::InMemory(bytes) => bytes,
            Shelved::Spilled(place) => &self.0.as_ref().expect("it was put here").0[place.clone()],
        }
    }
}

pub struct Array<T> {
    map: MmapMut,
    count: usize,
    listed: Option<Mappings>,
    element: PhantomData<T>,
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        if let Some(mappings) = &self.listed {
            mappings.lock().unwrap().retain(|mapping| mapping.0 != self.map.as_ptr() as usize);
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
