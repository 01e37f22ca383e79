//! Address space. Code, metadata and cards lie below 2 GiB, where machine code reaches them with a
//! 32-bit operand. The heap follows, so that a reference is an address shifted right, with no base.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;

/// A huge page.
pub(crate) const GRANULE: usize = 2 << 20;
pub(crate) const HEAP_BASE: usize = 1 << 31;

static SIDE_TABLES: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());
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

/// One huge page at a time, since each holds up the program's page faults.
pub(crate) fn collapse(range: Range<usize>) {
    for start in (range.start.next_multiple_of(GRANULE)..range.end & !(GRANULE - 1)).step_by(GRANULE) {
        // SAFETY: advice changes no contents. A kernel before 6.1 refuses it, and does the same more slowly.
        unsafe { libc::madvise(start as _, GRANULE, libc::MADV_COLLAPSE) };
    }
}

/// A zeroed side table that lives as long as the process.
pub fn table<T: Copy>(length: usize) -> io::Result<&'static mut [T]> {
    let start = map(0, length.max(1) * size_of::<T>(), 0)?;
    SIDE_TABLES.lock().push(start..start + length * size_of::<T>());
    // SAFETY: the mapping is new and never unmapped, and tables hold integers.
    Ok(unsafe { std::slice::from_raw_parts_mut(start as *mut T, length) })
}

/// The same, of atomic integers or records of them.
pub(crate) fn atomic_table<T: Default + Sync>(length: usize) -> io::Result<&'static [T]> {
    let bytes = table::<u8>(length * size_of::<T>())?;
    // SAFETY: zeros are valid integers, a mapping is aligned, and nothing else refers to this one.
    Ok(unsafe { std::slice::from_raw_parts(bytes.as_mut_ptr().cast(), length) })
}

/// A reservation below 2 GiB, handed out in zeroed chunks whose sizes are powers of two.
pub struct Arena {
    capacity: usize,
    executable: bool,
    range: OnceLock<Option<Range<usize>>>,
    state: Mutex<ArenaState>,
}

struct ArenaState {
    /// How much has ever been handed out, and the most that may be in chunks at once.
    top: usize,
    limit: usize,
    /// The chunks given back, by the logarithm of their size.
    free: [Vec<usize>; 32],
    in_chunks: usize,
    /// Given back, but too small to return to the system.
    idle: usize,
    used: usize,
    /// Kept elsewhere, but counted here.
    adopted: usize,
}

/// In bytes: `used <= capacity <= committed`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArenaUsage {
    pub used: usize,
    /// In chunks that have an owner.
    pub capacity: usize,
    pub committed: usize,
    pub reserved: usize,
    pub start: usize,
}

const PAGE: usize = 4096;

/// Classes' [`Shape`](crate::Shape)s and dispatch tables.
pub static CLASS_SPACE: Arena = Arena::new(512 << 20, false);
/// Other metadata that machine code reads.
pub static METASPACE: Arena = Arena::new(640 << 20, false);
pub static CODE_CACHE: Arena = Arena::new(240 << 20, true);

impl Arena {
    const fn new(capacity: usize, executable: bool) -> Arena {
        let state = ArenaState {
            top: 0,
            limit: capacity,
            free: [const { Vec::new() }; 32],
            in_chunks: 0,
            idle: 0,
            used: 0,
            adopted: 0,
        };
        Arena { capacity, executable, range: OnceLock::new(), state: Mutex::new(state) }
    }

    fn range(&self) -> Option<&Range<usize>> {
        let protection = if self.executable { libc::PROT_EXEC } else { 0 };
        self.range.get_or_init(|| reserve(&NEXT_LOW, HEAP_BASE, self.capacity, protection).ok()).as_ref()
    }

    pub fn set_limit(&self, limit: usize) {
        self.state.lock().limit = limit.min(self.capacity);
    }

    pub(crate) fn take_chunk(&self, least: usize) -> Option<Range<usize>> {
        let (size, base) = (least.next_power_of_two(), self.range()?.start);
        let mut state = self.state.lock();
        if state.in_chunks + size > state.limit {
            return None;
        }
        let start = match state.free[size.ilog2() as usize].pop() {
            Some(start) => {
                state.idle -= if size < PAGE { size } else { 0 };
                start
            }
            None => {
                let offset =
                    Some(state.top.next_multiple_of(size.min(PAGE))).filter(|offset| offset + size <= self.capacity)?;
                state.top = offset + size;
                base + offset
            }
        };
        state.in_chunks += size;
        Some(start..start + size)
    }

    pub(crate) fn give_back(&self, chunk: Range<usize>) {
        let mut state = self.state.lock();
        // SAFETY: the chunk's owner has given it up. Either way it reads as zeros afterwards.
        unsafe {
            if chunk.len() < PAGE || libc::madvise(chunk.start as _, chunk.len(), libc::MADV_DONTNEED) != 0 {
                std::ptr::write_bytes(chunk.start as *mut u8, 0, chunk.len());
            }
        }
        state.idle += if chunk.len() < PAGE { chunk.len() } else { 0 };
        state.in_chunks -= chunk.len();
        state.free[chunk.len().ilog2() as usize].push(chunk.start);
    }

    pub(crate) fn count_use(&self, in_chunks: isize, adopted: isize) {
        let mut state = self.state.lock();
        state.used = state.used.wrapping_add_signed(in_chunks);
        state.adopted = state.adopted.wrapping_add_signed(adopted);
    }

    pub fn contains(&self, address: usize) -> bool {
        self.range.get().and_then(Option::as_ref).is_some_and(|range| range.contains(&address))
    }

    /// The part of the usage that lies outside the reservation.
    pub fn adopted(&self) -> usize {
        self.state.lock().adopted
    }

    pub fn usage(&self) -> ArenaUsage {
        let (start, state) = (self.range().map_or(0, |range| range.start), self.state.lock());
        let capacity = state.in_chunks + state.adopted;
        ArenaUsage {
            used: state.used + state.adopted,
            capacity,
            committed: capacity + state.idle,
            reserved: state.limit + state.adopted,
            start,
        }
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

/// The card table, and the collectors' other tables.
pub fn side_tables() -> Vec<Range<usize>> {
    let cards = crate::cards::base()..crate::cards::base() + (crate::cards::COVERED >> crate::cards::SHIFT);
    SIDE_TABLES.lock().iter().cloned().chain([cards]).collect()
}
