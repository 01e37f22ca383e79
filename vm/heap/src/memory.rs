//! Address space. Code, metadata and cards lie below 2 GiB, where machine code reaches them with a
//! 32-bit operand. The heap follows, so that a reference is an address shifted right, with no base.

use std::io;
use std::ops::Range;

use parking_lot::Mutex;

pub use crate::arena::{Arena, ArenaUsage, CLASS_SPACE, CODE_CACHE, METASPACE};

/// A huge page.
pub(crate) const GRANULE: usize = 2 << 20;
pub(crate) const HEAP_BASE: usize = 1 << 31;

static SIDE_TABLES: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());
static NEXT_LOW: Mutex<usize> = Mutex::new(16 << 20);
static NEXT_HEAP: Mutex<usize> = Mutex::new(HEAP_BASE);

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Maps zeroed memory, at `address` unless that is 0. Pages cost nothing until they are touched.
fn map(address: usize, size: usize, protection: i32) -> io::Result<usize> {
    let fixed = if address == 0 { 0 } else { libc::MAP_FIXED_NOREPLACE };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | fixed;
    // SAFETY: no existing mapping is replaced. The executable's own `mmap` would count it as a library's.
    let start =
        unsafe { libc::syscall(libc::SYS_mmap, address, size, i64::from(protection), i64::from(flags), -1i64, 0i64) };
    if start == -1 { Err(io::Error::last_os_error()) } else { Ok(start as usize) }
}

/// Address space that can't be touched until it is [opened](open). So `mlockall`, `ulimit -d` and strict overcommit
/// count only what is in use.
fn reserve(next: &Mutex<usize>, limit: usize, size: usize) -> io::Result<Range<usize>> {
    let size = size.next_multiple_of(GRANULE);
    let mut next = next.lock();
    while *next + size <= limit {
        match map(*next, size, libc::PROT_NONE) {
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
    reserve(&NEXT_LOW, HEAP_BASE, size)
}

pub(crate) fn reserve_heap(size: usize, limit: usize, has_huge_pages: bool) -> io::Result<Range<usize>> {
    let range = reserve(&NEXT_HEAP, limit, size)?;
    let advice = if has_huge_pages { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
    // SAFETY: advice changes no contents. A kernel without huge pages refuses it, which is harmless.
    unsafe { libc::madvise(range.start as _, range.len(), advice) };
    Ok(range)
}

/// The address space for code, metadata and cards.
pub const FIXED_RESERVATION: usize = HEAP_BASE;

/// Takes that now, so that no later use fails for want of it.
pub fn reserve_fixed() -> io::Result<()> {
    [&CLASS_SPACE, &METASPACE, &CODE_CACHE].into_iter().try_for_each(Arena::reserve)?;
    crate::cards::reserve()
}

/// Makes the granules of a reservation that hold `range` usable, and returns their end. A collection can't go back
/// on needing them, so a refusal ends the process.
pub(crate) fn open(range: Range<usize>, is_for_code: bool) -> usize {
    let (start, end) = (range.start & !(GRANULE - 1), range.end.next_multiple_of(GRANULE));
    // SAFETY: reservations are whole granules, and this only allows more.
    if unsafe { libc::mprotect(start as _, end - start, READ_WRITE | if is_for_code { libc::PROT_EXEC } else { 0 }) }
        != 0
    {
        refused(end - start);
    }
    end
}

/// Ends the process for want of so many bytes. It allocates nothing.
#[cold]
pub fn refused(size: usize) -> ! {
    eprintln!("There is insufficient memory for the Java Runtime Environment to continue.");
    eprintln!(
        "The system refused {size} bytes. Check ulimit -d, ulimit -v and vm.overcommit_memory, or lower -Xms and -Xmx."
    );
    // SAFETY: `_exit` has no preconditions. Other threads may be in the middle of a collection.
    unsafe { libc::_exit(1) }
}

/// Makes memory that is open resident. A kernel before 5.14 refuses, which is harmless.
pub(crate) fn touch(range: Range<usize>) {
    // SAFETY: advice changes no contents.
    unsafe { libc::madvise(range.start as _, range.len(), libc::MADV_POPULATE_WRITE) };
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
    let start = map(0, length.max(1) * size_of::<T>(), READ_WRITE)?;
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
