//! A thread's own part of Eden.

use std::cell::Cell;
use std::ops::Range;

/// Small enough to stay in the cache between being zeroed and being used.
const MAX_SIZE: usize = 64 << 10;

/// `top <= end <= limit`, and already zeroed. `end` falls short of `limit` to make the allocation that
/// crosses a *trip point* take the slow path, which is how objects are sampled at no cost to the others.
#[derive(Default)]
#[repr(C)]
pub struct Tlab {
    pub top: Cell<usize>,
    pub end: Cell<usize>,
    limit: Cell<usize>,
    /// How far the trip point lies past `end`.
    trip: Cell<Option<usize>>,
    /// Doubles with each refill, so that threads that allocate little waste little.
    last_size: Cell<usize>,
    start: Cell<usize>,
    /// The bytes of its thread's objects outside this buffer.
    elsewhere: Cell<usize>,
}

impl Tlab {
    #[inline]
    pub fn allocate(&self, size: usize) -> Option<usize> {
        let top = self.top.get();
        (top + size <= self.end.get()).then(|| self.top.replace(top + size))
    }

    pub fn unused(&self) -> usize {
        self.limit.get() - self.top.get()
    }

    /// The bytes of all the objects that its thread has made. Another thread that asks during a refill gets a
    /// figure that is off by one buffer at most.
    pub fn allocated(&self) -> usize {
        self.elsewhere.get() + self.top.get().saturating_sub(self.start.get()).min(MAX_SIZE)
    }

    /// Of an object that lies outside the buffer.
    pub fn count(&self, size: usize) {
        self.elsewhere.update(|bytes| bytes + size);
    }

    /// Lets only so many more bytes be allocated from this buffer and those that follow it.
    pub fn set_trip(&self, distance: usize) {
        let within = distance.min(self.unused());
        self.end.set(self.top.get() + within);
        self.trip.set(Some(distance - within));
    }

    /// Removes the trip point, and returns the distance to it.
    pub fn take_trip(&self) -> Option<usize> {
        let end = self.end.replace(self.limit.get());
        self.trip.take().map(|beyond| beyond + end - self.top.get())
    }

    /// Gives up the rest, as every thread must before a collection.
    pub fn retire(&self) {
        self.trip.set(self.take_trip());
        self.refill(0..0, self.last_size.get() / 4);
    }

    /// The size of the next buffer, unless an object of `size` should go beside this one so as not to waste it.
    pub(crate) fn next_size(&self, size: usize) -> Option<usize> {
        let next = (2 * self.last_size.get()).clamp(2 << 10, MAX_SIZE);
        (size <= next / 16 || (size <= next && self.unused() <= next / 16)).then_some(next)
    }

    pub(crate) fn refill(&self, free: Range<usize>, size: usize) {
        self.elsewhere.set(self.allocated());
        self.start.set(free.start);
        self.top.set(free.start);
        self.end.set(free.end);
        self.limit.set(free.end);
        self.last_size.set(size);
    }
}
