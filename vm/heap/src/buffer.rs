//! A worker's own part of the space that it copies objects into.

use std::ops::Range;

/// A buffer with less than this left is replaced; otherwise what doesn't fit goes beside it.
const MAX_WASTE: usize = 1 << 10;

/// Where buffers come from. A scavenge knows no more of its destinations than this.
pub(crate) trait Destination {
    /// At least `needed` bytes, and about `desired` if there are so many.
    fn take(&self, needed: usize, desired: usize) -> Option<Range<usize>>;
    /// Makes memory that was taken into a hole that a walk steps over.
    fn erase(&self, range: Range<usize>);
    /// Takes back the unused end of a range.
    fn give_back(&self, range: Range<usize>);
}

pub(crate) struct Buffer<'a, D> {
    pub destination: &'a D,
    size: usize,
    start: usize,
    free: Range<usize>,
    /// Where objects have been put, once the buffer is retired.
    pub filled: Vec<Range<usize>>,
}

impl<'a, D: Destination> Buffer<'a, D> {
    pub fn new(destination: &'a D, size: usize) -> Self {
        Buffer { destination, size, start: 0, free: 0..0, filled: Vec::new() }
    }

    pub fn another(&self) -> Self {
        Buffer::new(self.destination, self.size)
    }

    #[inline(always)]
    pub fn allocate(&mut self, size: usize) -> Option<usize> {
        let address = self.free.start;
        if address + size > self.free.end {
            return self.allocate_slowly(size);
        }
        self.free.start += size;
        Some(address)
    }

    #[inline(never)]
    fn allocate_slowly(&mut self, size: usize) -> Option<usize> {
        if self.free.len() >= MAX_WASTE {
            let address = take_exactly(self.destination, size)?;
            self.filled.push(address..address + size);
            return Some(address);
        }
        self.retire();
        let range = self.destination.take(size, self.size.max(size))?;
        (self.start, self.free) = (range.start, range.start + size..range.end);
        Some(range.start)
    }

    /// Takes back the last allocation.
    #[cold]
    pub fn undo(&mut self, address: usize, size: usize) {
        if address >= self.start && address + size == self.free.start {
            self.free.start = address;
        } else {
            self.destination.erase(address..address + size);
        }
    }

    pub fn retire(&mut self) {
        let (start, free) = (std::mem::take(&mut self.start), std::mem::take(&mut self.free));
        if start < free.start {
            self.filled.push(start..free.start);
        }
        if !free.is_empty() {
            self.destination.give_back(free);
        }
    }
}

pub(crate) fn take_exactly(destination: &impl Destination, size: usize) -> Option<usize> {
    let range = destination.take(size, size)?;
    if range.len() > size {
        destination.give_back(range.start + size..range.end);
    }
    Some(range.start)
}
