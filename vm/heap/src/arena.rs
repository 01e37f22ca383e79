//! Reservations below 2 GiB for class metadata and code, handed out in zeroed chunks.
//!
//! An arena is a buddy allocator. A chunk's size is a power of two, its *order*, and its offset is a multiple of
//! that. A larger free chunk is split in halves to serve a request, and a chunk that is given back merges with its
//! other half, its *buddy*. So what loaders of one size free serves loaders of any other.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::memory::{self, GRANULE};

const PAGE: usize = 4096;
const ORDERS: usize = 32;

/// Classes' [`Shape`](crate::Shape)s and dispatch tables.
pub static CLASS_SPACE: Arena = Arena::new(512 << 20, false);
/// Other metadata that machine code reads.
pub static METASPACE: Arena = Arena::new(640 << 20, false);
pub static CODE_CACHE: Arena = Arena::new(240 << 20, true);

pub struct Arena {
    capacity: usize,
    executable: bool,
    range: OnceLock<Option<Range<usize>>>,
    state: Mutex<State>,
}

struct State {
    /// The most that may be in chunks at once.
    limit: usize,
    free: FreeChunks,
    open_granules: BTreeSet<usize>,
    in_chunks: usize,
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

/// The offsets of the free chunks, by order.
struct FreeChunks([BTreeSet<usize>; ORDERS]);

impl FreeChunks {
    /// Makes all of a new arena free, in the largest chunks that fit.
    fn fill(&mut self, capacity: usize) {
        let mut offset = 0;
        while offset < capacity {
            let order = (capacity - offset).ilog2() as usize;
            self.0[order].insert(offset);
            offset += 1 << order;
        }
    }

    /// Splits the smallest chunk that is large enough, so that large ones stay whole.
    fn take(&mut self, order: usize) -> Option<usize> {
        let (found, offset) = (order..ORDERS).find_map(|found| Some((found, self.0[found].pop_first()?)))?;
        for half in order..found {
            self.0[half].insert(offset + (1 << half));
        }
        Some(offset)
    }

    /// Returns the size of the chunk that it has merged into.
    fn add(&mut self, mut offset: usize, mut order: usize) -> usize {
        while self.0[order].remove(&(offset ^ 1 << order)) {
            offset &= !(1 << order);
            order += 1;
        }
        self.0[order].insert(offset);
        1 << order
    }

    /// The bytes in the chunks whose sizes lie in a range.
    fn bytes(&self, sizes: Range<usize>) -> usize {
        (0..ORDERS).filter(|order| sizes.contains(&(1 << order))).map(|order| self.0[order].len() << order).sum()
    }
}

impl Arena {
    const fn new(capacity: usize, executable: bool) -> Arena {
        let free = FreeChunks([const { BTreeSet::new() }; ORDERS]);
        let state = State { limit: capacity, free, open_granules: BTreeSet::new(), in_chunks: 0, used: 0, adopted: 0 };
        Arena { capacity, executable, range: OnceLock::new(), state: Mutex::new(state) }
    }

    fn range(&self) -> Option<&Range<usize>> {
        let reserve = || {
            let range = memory::reserve_low(self.capacity).ok()?;
            self.state.lock().free.fill(self.capacity);
            Some(range)
        };
        self.range.get_or_init(reserve).as_ref()
    }

    pub(crate) fn reserve(&self) -> std::io::Result<()> {
        self.range().map(drop).ok_or(std::io::ErrorKind::OutOfMemory.into())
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
        let start = base + state.free.take(size.ilog2() as usize)?;
        state.in_chunks += size;
        for granule in start / GRANULE..(start + size).div_ceil(GRANULE) {
            if state.open_granules.insert(granule) {
                memory::open(granule * GRANULE..(granule + 1) * GRANULE, self.executable);
            }
        }
        Some(start..start + size)
    }

    pub(crate) fn give_back(&self, chunk: Range<usize>) {
        let base = self.range().expect("the chunk came from this arena").start;
        let mut state = self.state.lock();
        state.in_chunks -= chunk.len();
        let merged = state.free.add(chunk.start - base, chunk.len().ilog2() as usize);
        let pages = chunk.start & !(PAGE - 1)..chunk.end.next_multiple_of(PAGE);
        // SAFETY: the chunk's owner has given it up, and the rest of its pages is free if it has merged into
        // a page or more. Either way it reads as zeros afterwards.
        unsafe {
            if merged < PAGE || libc::madvise(pages.start as _, pages.len(), libc::MADV_DONTNEED) != 0 {
                std::ptr::write_bytes(chunk.start as *mut u8, 0, chunk.len());
            }
        }
    }

    /// Whether `size` bytes can be had in one piece, and leave another piece of `reserve` bytes, a power of two.
    pub fn has_room(&self, size: usize, reserve: usize) -> bool {
        if self.range().is_none() {
            return false;
        }
        let (size, state) = (size.next_power_of_two(), self.state.lock());
        state.free.bytes(reserve..usize::MAX) > 0 && state.free.bytes(size..usize::MAX) >= size + reserve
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
            // A free chunk that shares its page can't be returned to the system.
            committed: capacity + state.free.bytes(0..PAGE),
            reserved: state.limit + state.adopted,
            start,
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes<'a>(chunk: &Range<usize>) -> &'a mut [u8] {
        unsafe { std::slice::from_raw_parts_mut(chunk.start as *mut u8, chunk.len()) }
    }

    #[test]
    fn what_one_size_frees_serves_every_other() {
        let arena = Arena::new(6 << 20, false);
        for size in [1 << 10, 64 << 10, 2 << 10, 2 << 20, 4 << 10] {
            let chunks: Vec<_> = std::iter::from_fn(|| arena.take_chunk(size)).collect();
            assert_eq!(chunks.len() * size, arena.capacity());
            assert!(!arena.has_room(1, 1));
            for chunk in &chunks {
                assert!(bytes(chunk).iter().all(|&byte| byte == 0));
                bytes(chunk).fill(1);
            }
            let (even, odd): (Vec<_>, Vec<_>) = chunks.into_iter().partition(|chunk| chunk.start / size % 2 == 0);
            even.into_iter().for_each(|chunk| arena.give_back(chunk));
            assert!(odd.iter().all(|chunk| bytes(chunk).iter().all(|&byte| byte == 1)), "neighbours are untouched");
            assert!(!arena.has_room(2 * size, size), "half is free, but in no larger piece");
            odd.into_iter().for_each(|chunk| arena.give_back(chunk));
            assert_eq!(arena.usage().committed, 0);
        }
    }
}
