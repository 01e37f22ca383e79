//! Address space. Code, metadata and cards lie below 2 GiB, where machine code reaches them with a
//! 32-bit operand. The heap follows, so that a reference is an address shifted right, with no base.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;

const GRANULE: usize = 2 << 20;
pub(crate) const HEAP_BASE: usize = 1 << 31;

static NEXT_LOW: Mutex<usize> = Mutex::new(16 << 20);
static NEXT_HEAP: Mutex<usize> = Mutex::new(HEAP_BASE);

/// Maps zeroed memory, at `address` unless that is 0. Pages cost nothing until they are touched.
fn map(address: usize, size: usize, extra_protection: i32) -> io::Result<usize> {
    let fixed = if address == 0 { 0 } else { libc::MAP_FIXED_NOREPLACE };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | fixed;
    let protection = libc::PROT_READ | libc::PROT_WRITE | extra_protection;
    // SAFETY: no existing mapping is replaced.
    let start = unsafe { libc::mmap(address as _, size, protection, flags, -1, 0) };
    if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start as usize) }
}

fn reserve(next: &Mutex<usize>, limit: usize, size: usize, extra_protection: i32) -> io::Result<Range<usize>> {
    let size = size.next_multiple_of(GRANULE);
    let mut next = next.lock();
    while *next + size <= limit {
        match map(*next, size, extra_protection) {
            Ok(start) => {
                *next = start + size;
                return Ok(start..start + size);
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => *next += GRANULE,
            Err(error) => return Err(error),
        }
    }
    Err(io::ErrorKind::OutOfMemory.into())
}

pub(crate) fn reserve_low(size: usize) -> io::Result<Range<usize>> {
    reserve(&NEXT_LOW, HEAP_BASE, size, 0)
}

pub(crate) fn reserve_heap(size: usize, limit: usize) -> io::Result<Range<usize>> {
    let range = reserve(&NEXT_HEAP, limit, size, 0)?;
    // SAFETY: advice changes no contents. A kernel without huge pages refuses it, which is harmless.
    unsafe { libc::madvise(range.start as _, range.len(), libc::MADV_HUGEPAGE) };
    Ok(range)
}

/// A zeroed side table that lives as long as the process.
pub(crate) fn table<T: Copy>(length: usize) -> io::Result<&'static mut [T]> {
    let start = map(0, length.max(1) * size_of::<T>(), 0)?;
    // SAFETY: the mapping is new and never unmapped, and tables hold integers.
    Ok(unsafe { std::slice::from_raw_parts_mut(start as *mut T, length) })
}

/// A bump allocator of zeroed memory below 2 GiB.
pub struct Arena {
    capacity: usize,
    executable: bool,
    range: OnceLock<Option<Range<usize>>>,
    used: Mutex<usize>,
}

/// Classes' [`Shape`](crate::Shape)s and dispatch tables.
pub static CLASS_SPACE: Arena = Arena::new(512 << 20, false);
/// Other metadata that machine code reads.
pub static METASPACE: Arena = Arena::new(640 << 20, false);
pub static CODE_CACHE: Arena = Arena::new(240 << 20, true);

impl Arena {
    const fn new(capacity: usize, executable: bool) -> Arena {
        Arena { capacity, executable, range: OnceLock::new(), used: Mutex::new(0) }
    }

    pub fn try_allocate(&self, size: usize, alignment: usize) -> Option<usize> {
        let protection = if self.executable { libc::PROT_EXEC } else { 0 };
        let range =
            self.range.get_or_init(|| reserve(&NEXT_LOW, HEAP_BASE, self.capacity, protection).ok()).as_ref()?;
        let mut used = self.used.lock();
        let offset = used.next_multiple_of(alignment);
        (offset + size <= self.capacity).then(|| {
            *used = offset + size;
            range.start + offset
        })
    }

    pub fn allocate(&self, size: usize, alignment: usize) -> usize {
        self.try_allocate(size, alignment)
            .unwrap_or_else(|| panic!("no room for more class metadata in {} MiB", self.capacity >> 20))
    }

    /// Moves `value` into the arena for good.
    pub fn keep<T>(&self, value: T) -> &'static T {
        &self.keep_all([value].into_iter())[0]
    }

    pub fn keep_all<T>(&self, values: impl ExactSizeIterator<Item = T>) -> &'static [T] {
        let length = values.len();
        let start = self.allocate(length * size_of::<T>(), align_of::<T>()) as *mut T;
        // SAFETY: the memory is fresh, aligned, large enough and never freed.
        unsafe {
            let written = values.take(length).enumerate().map(|(index, value)| start.add(index).write(value)).count();
            std::slice::from_raw_parts(start, written)
        }
    }

    pub fn contains(&self, address: usize) -> bool {
        self.range.get().and_then(Option::as_ref).is_some_and(|range| range.contains(&address))
    }

    pub fn used(&self) -> usize {
        *self.used.lock()
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }
}

/// The address of something in an [`Arena`].
pub fn low_address<T>(value: &T) -> u32 {
    let address = std::ptr::from_ref(value) as usize;
    debug_assert!(address < HEAP_BASE);
    address as u32
}
