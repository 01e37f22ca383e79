//! A contiguous space with bump allocation.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::buffer::Destination;
use crate::heap::SpaceUsage;
use crate::memory;
use crate::object::{self, Object};

/// `start <= top <= end <= limit`: in use, then free, then reserved for growth.
pub(crate) struct Space {
    pub start: usize,
    top: AtomicUsize,
    end: AtomicUsize,
    pub limit: usize,
    /// The memory below this has been [opened](memory::open). It is at least `end`.
    open_end: AtomicUsize,
    /// Whether growth makes the memory resident.
    touches_early: bool,
}

impl Space {
    pub fn new(reserved: Range<usize>, touches_early: bool) -> Space {
        let [top, end, open_end] = [reserved.start; 3].map(AtomicUsize::new);
        Space { start: reserved.start, top, end, limit: reserved.end, open_end, touches_early }
    }

    /// Must come before any use of the memory below `end`. Safe from any thread.
    #[inline]
    pub fn open_below(&self, end: usize) {
        let opened = self.open_end.load(Acquire);
        if end > opened {
            // Growing by a share keeps the system calls few.
            let goal = end.max(opened + (opened - self.start) / 8).min(self.limit);
            self.open_end.fetch_max(memory::open(opened..goal, false), Release);
        }
    }

    #[inline(always)]
    pub fn top(&self) -> usize {
        self.top.load(Relaxed)
    }

    pub fn end(&self) -> usize {
        self.end.load(Relaxed)
    }

    pub fn set_top(&self, top: usize) {
        self.top.store(top, Relaxed);
        self.grow_to(top - self.start);
    }

    pub fn used(&self) -> usize {
        self.top() - self.start
    }

    pub fn occupied(&self) -> Range<usize> {
        self.start..self.top()
    }

    pub fn capacity(&self) -> usize {
        self.end() - self.start
    }

    pub fn usage(&self) -> SpaceUsage {
        SpaceUsage { used: self.used(), capacity: self.capacity(), max: self.limit - self.start, start: self.start }
    }

    pub fn grow_to(&self, capacity: usize) {
        let end = (self.start + capacity.next_multiple_of(crate::policy::GRAIN)).min(self.limit);
        self.open_below(end);
        let before = self.end.fetch_max(end, Relaxed);
        if self.touches_early && before < end {
            memory::touch(before..end);
        }
    }

    /// Grows or shrinks, though not below what is in use. The world must be stopped.
    pub fn resize(&self, capacity: usize) {
        let capacity = capacity.max(self.used());
        let old_end = self.end.fetch_min(self.start + capacity.next_multiple_of(crate::policy::GRAIN), Relaxed);
        self.grow_to(capacity);
        if self.end() < old_end {
            // SAFETY: the pages are the heap's, and hold no objects.
            unsafe { libc::madvise(self.end() as _, old_end - self.end(), libc::MADV_DONTNEED) };
        }
    }

    /// Takes `desired` bytes, or what is left below `bound` if that is at least `needed`. Safe from any thread.
    pub fn allocate_below(&self, needed: usize, desired: usize, bound: usize) -> Option<Range<usize>> {
        let next = |top: usize| (top + desired).min(bound);
        let top = self.top.fetch_update(AcqRel, Relaxed, |top| (top + needed <= bound).then(|| next(top))).ok()?;
        self.open_below(next(top));
        Some(top..next(top))
    }

    /// Frees `range` if nothing was taken after it.
    pub fn retract(&self, range: &Range<usize>) -> bool {
        self.top.compare_exchange(range.end, range.start, AcqRel, Relaxed).is_ok()
    }
}

impl Destination for Space {
    fn take(&self, needed: usize, desired: usize) -> Option<Range<usize>> {
        self.allocate_below(needed, desired, self.end())
    }

    fn erase(&self, range: Range<usize>) {
        assert!(self.start <= range.start && range.end <= self.limit);
        // SAFETY: callers pass memory of this space that holds no live object.
        unsafe { std::ptr::write_bytes(range.start as *mut u8, 0, range.len()) }
    }

    fn give_back(&self, range: Range<usize>) {
        if !self.retract(&range) {
            self.erase(range);
        }
    }
}

/// The objects that start in `range`, dead ones included. It starts at an object or in a hole.
#[inline]
pub(crate) fn walk(range: Range<usize>) -> impl Iterator<Item = Object> {
    let mut address = range.start;
    std::iter::from_fn(move || {
        while address < range.end {
            let object = Object::at(address);
            if object.mark().load(Relaxed) != 0 {
                address += object.size();
                return Some(object);
            }
            address += object::align(1);
        }
        None
    })
}
