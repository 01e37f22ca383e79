//! A contiguous space with bump allocation.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::heap::SpaceUsage;
use crate::object::{self, ObjectRef};

/// `start <= top <= end <= limit`: in use, then free, then reserved for growth.
pub(crate) struct Space {
    pub start: usize,
    top: AtomicUsize,
    end: AtomicUsize,
    pub limit: usize,
}

impl Space {
    pub fn new(reserved: Range<usize>) -> Space {
        Space { start: reserved.start, top: reserved.start.into(), end: reserved.start.into(), limit: reserved.end }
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

    pub fn capacity(&self) -> usize {
        self.end() - self.start
    }

    pub fn usage(&self) -> SpaceUsage {
        SpaceUsage { used: self.used(), capacity: self.capacity(), max: self.limit - self.start, start: self.start }
    }

    pub fn grow_to(&self, capacity: usize) {
        self.end.fetch_max((self.start + capacity.next_multiple_of(crate::policy::GRAIN)).min(self.limit), Relaxed);
    }

    /// Takes `desired` bytes, or what is left if that is at least `needed`. Safe from any thread.
    pub fn allocate(&self, needed: usize, desired: usize) -> Option<Range<usize>> {
        let end = self.end();
        let next = |top: usize| (top + desired).min(end);
        let top = self.top.fetch_update(Relaxed, Relaxed, |top| (top + needed <= end).then(|| next(top))).ok()?;
        Some(top..next(top))
    }

    /// Takes `size` bytes below `bound`, for a caller that has the space to itself.
    #[inline(always)]
    pub fn bump(&self, size: usize, bound: usize) -> Option<usize> {
        let top = self.top();
        (top + size <= bound).then(|| {
            self.top.store(top + size, Relaxed);
            top
        })
    }

    /// The objects in address order, dead ones included. The world must be stopped.
    pub fn objects(&self) -> impl Iterator<Item = ObjectRef> {
        let (mut address, top) = (self.start, self.top());
        std::iter::from_fn(move || {
            while address < top {
                let object = ObjectRef::at(address);
                if object.mark().load(Relaxed) != 0 {
                    address += object.size();
                    return Some(object);
                }
                address += object::align(1);
            }
            None
        })
    }
}
