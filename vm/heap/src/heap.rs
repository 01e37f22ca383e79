//! The generational heap: allocation, and the choice of which collection to run.

use std::cell::Cell;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use parking_lot::Mutex;

use crate::mark_bitmap::MarkBitmap;
use crate::object::{self, ObjectRef, Slot};
use crate::old::{BlockOffsets, Contiguous, OldAllocator};
use crate::policy::{Config, Sizes};
use crate::shape::Shape;
use crate::space::Space;
use crate::{cards, compact, memory, scavenge, verify};

/// Small enough to stay in the cache between being zeroed and being used.
const MAX_TLAB_SIZE: usize = 64 << 10;

/// The program whose objects the heap holds. Each call visits each root exactly once.
pub trait Host {
    fn strong_roots(&mut self, visit: &mut dyn FnMut(Slot));
    /// These are cleared along with phantom references.
    fn weak_roots(&mut self, visit: &mut dyn FnMut(Slot));
    /// The time, in milliseconds, that a soft reference would record if it were used now.
    fn soft_clock(&self) -> i64;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    Young,
    Full,
}

/// Hears of collections as they happen.
pub trait Observer {
    fn started(&mut self, _collection: Collection, _usage: &Usage) {}
    fn phase_started(&mut self, _name: &'static str) {}
    fn phase_ended(&mut self, _name: &'static str) {}
    fn promotion_failed(&mut self) {}
    fn ended(&mut self, _collection: Collection, _usage: &Usage) {}
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SpaceUsage {
    pub used: usize,
    pub capacity: usize,
    pub max: usize,
    pub start: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub eden: SpaceUsage,
    pub from: SpaceUsage,
    pub to: SpaceUsage,
    pub old: SpaceUsage,
}

impl Usage {
    /// The young generation. The empty survivor space is no part of what a program can use.
    pub fn young(&self) -> SpaceUsage {
        self.eden.plus(self.from)
    }

    pub fn total(&self) -> SpaceUsage {
        self.old.plus(self.young())
    }
}

impl SpaceUsage {
    pub fn plus(self, other: SpaceUsage) -> SpaceUsage {
        SpaceUsage {
            used: self.used + other.used,
            capacity: self.capacity + other.capacity,
            max: self.max + other.max,
            ..self
        }
    }
}

/// A thread's own part of Eden, already zeroed.
#[derive(Default)]
#[repr(C)]
pub struct Tlab {
    pub top: Cell<usize>,
    pub end: Cell<usize>,
    /// Doubles with each refill, so that threads that allocate little waste little.
    last_size: Cell<usize>,
}

impl Tlab {
    #[inline]
    pub fn allocate(&self, size: usize) -> Option<usize> {
        let top = self.top.get();
        (top + size <= self.end.get()).then(|| self.top.replace(top + size))
    }

    /// Gives up the rest, as every thread must before a collection.
    pub fn retire(&self) {
        self.top.set(0);
        self.end.set(0);
        self.last_size.set(self.last_size.get() / 4);
    }
}

/// What only a collection, or an allocation in the old generation, touches.
pub(crate) struct State {
    pub bitmap: MarkBitmap,
    pub offsets: BlockOffsets,
    pub tenuring_threshold: usize,
    pub soft_cutoff: i64,
    /// A generous estimate of what the next scavenge promotes.
    expected_promotion: usize,
    used_after_last: usize,
    /// The young generation holds forwarded objects, until the full collection that follows.
    promotion_failed: bool,
}

pub struct Heap {
    pub(crate) config: Config,
    pub(crate) old: Space,
    pub(crate) eden: Space,
    survivors: [Space; 2],
    pub(crate) from_index: AtomicUsize,
    pub(crate) shapes: Mutex<Vec<&'static Shape>>,
    pending: AtomicU32,
    state: Mutex<State>,
}

impl Heap {
    pub fn new(config: Config) -> io::Result<Heap> {
        let max = config.split(config.max_size);
        let size = max.old + max.eden + 2 * max.survivor;
        let end = |shift: u8| (1 << (32 + shift)) - memory::HEAP_BASE / 64;
        let shift = (3..=6).find(|&shift| memory::HEAP_BASE + size <= end(shift)).ok_or(io::ErrorKind::OutOfMemory)?;
        object::set_shift(shift);
        let range = memory::reserve_heap(size, end(shift).min(cards::COVERED))?;
        let mut next = range.start;
        let [old, eden, first, second] = [max.old, max.eden, max.survivor, max.survivor].map(|size| {
            next += size;
            Space::new(next - size..next)
        });
        let state = State {
            bitmap: MarkBitmap::new(&range)?,
            offsets: BlockOffsets::new(&old)?,
            tenuring_threshold: config.max_tenuring_threshold,
            soft_cutoff: 0,
            expected_promotion: 0,
            used_after_last: 0,
            promotion_failed: false,
        };
        let initial = config.split(config.initial_size);
        let heap = Heap {
            config,
            old,
            eden,
            survivors: [first, second],
            from_index: 0.into(),
            shapes: Mutex::default(),
            pending: 0.into(),
            state: Mutex::new(state),
        };
        heap.grow_to(&initial);
        Ok(heap)
    }

    fn grow_to(&self, sizes: &Sizes) {
        self.old.grow_to(sizes.old);
        self.eden.grow_to(sizes.eden);
        self.survivors.iter().for_each(|space| space.grow_to(sizes.survivor));
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every shape must be added before it has instances or roots.
    pub fn add_shape(&self, shape: &'static Shape) {
        self.shapes.lock().push(shape);
    }

    /// The shapes of the classes that are alive.
    pub fn shapes(&self) -> Vec<&'static Shape> {
        self.shapes.lock().clone()
    }

    /// The head of the list of references that wait for the reference handler thread.
    pub fn pending(&self) -> Slot {
        Slot::of(&self.pending)
    }

    pub(crate) fn spaces(&self) -> [&Space; 4] {
        [&self.old, &self.eden, &self.survivors[0], &self.survivors[1]]
    }

    /// The from-space and the to-space.
    pub(crate) fn survivors(&self) -> (&Space, &Space) {
        let from = self.from_index.load(Relaxed);
        (&self.survivors[from], &self.survivors[1 - from])
    }

    pub(crate) fn swap_survivors(&self) {
        self.from_index.fetch_xor(1, Relaxed);
    }

    pub fn is_young(&self, object: ObjectRef) -> bool {
        object.address() >= self.eden.start
    }

    pub fn contains(&self, address: usize) -> bool {
        (self.old.start..self.survivors[1].limit).contains(&address)
    }

    pub fn usage(&self) -> Usage {
        let (from, to) = self.survivors();
        Usage { eden: self.eden.usage(), from: from.usage(), to: to.usage(), old: self.old.usage() }
    }

    /// Every object in address order, dead ones included.
    ///
    /// # Safety
    /// No other thread uses the heap meanwhile.
    pub unsafe fn objects(&self) -> impl Iterator<Item = ObjectRef> {
        self.spaces().into_iter().flat_map(Space::objects)
    }

    /// Zeroed memory for an object of `size` aligned bytes, if there is any without collecting.
    /// The object must be initialized before the next collection.
    pub fn allocate(&self, tlab: &Tlab, size: usize) -> Option<usize> {
        if let Some(address) = tlab.allocate(size) {
            return Some(address);
        }
        if size > self.eden.capacity() {
            return self.allocate_old(size, self.old.end());
        }
        let refill = (2 * tlab.last_size.get()).clamp(2 << 10, MAX_TLAB_SIZE);
        // A large object goes beside the buffer, so as not to waste what is left of that.
        let refills = size <= refill / 16 || (size <= refill && tlab.end.get() - tlab.top.get() <= refill / 16);
        let range = self.eden.allocate(size, if refills { refill } else { size })?;
        zero(range.start, range.len());
        if refills {
            tlab.top.set(range.start + size);
            tlab.end.set(range.end);
            tlab.last_size.set(refill);
        }
        Some(range.start)
    }

    fn allocate_old(&self, size: usize, bound: usize) -> Option<usize> {
        let mut state = self.state.lock();
        let address = Contiguous { space: &self.old, offsets: &mut state.offsets, bound }.allocate(size)?;
        self.old.grow_to(self.old.used());
        drop(state);
        zero(address, size);
        Some(address)
    }

    /// Collects, ever more thoroughly, until an object of `size` bytes fits. `None` means that the
    /// heap is out of memory.
    ///
    /// # Safety
    /// As for [`Heap::collect`].
    pub unsafe fn collect_and_allocate(
        &self,
        size: usize,
        host: &mut dyn Host,
        observer: &mut dyn Observer,
    ) -> Option<usize> {
        let in_young = || {
            let grown = size > self.eden.capacity();
            if grown {
                self.eden.grow_to(self.eden.used() + size);
            }
            self.eden.allocate(size, size).map(|range| range.start).inspect(|&address| zero(address, size))
        };
        let anywhere = || match size > self.eden.capacity() {
            true => self.allocate_old(size, self.old.limit).or_else(in_young),
            false => in_young().or_else(|| self.allocate_old(size, self.old.limit)),
        };
        let first = if size > self.eden.capacity() { Collection::Full } else { Collection::Young };
        // SAFETY: the caller's promise.
        unsafe { self.collect(first, host, observer) };
        anywhere().or_else(|| {
            self.run(Collection::Full, true, host, observer);
            self.eden.grow_to(self.eden.used() + size);
            anywhere()
        })
    }

    /// A young collection becomes a full one where the old generation lacks room.
    ///
    /// # Safety
    /// No other thread uses the heap meanwhile, every [`Tlab`] is retired, and afterwards no
    /// reference is used that `host` didn't show.
    pub unsafe fn collect(&self, collection: Collection, host: &mut dyn Host, observer: &mut dyn Observer) {
        let capacity = self.old.capacity();
        let expected = self.state.lock().expected_promotion.min(self.usage().young().used);
        let can_scavenge = self.survivors().1.used() == 0 && expected < self.old.limit - self.old.top();
        let sufficed = collection == Collection::Young
            && can_scavenge
            && self.run(Collection::Young, false, host, observer)
            && self.old.capacity() == capacity;
        if !sufficed {
            self.run(Collection::Full, false, host, observer);
        }
    }

    fn run(&self, collection: Collection, clear_soft: bool, host: &mut dyn Host, observer: &mut dyn Observer) -> bool {
        let state = &mut *self.state.lock();
        let before = self.usage();
        if self.config.verify && !state.promotion_failed {
            verify::verify(self, &mut state.bitmap, host);
        }
        // An unused soft reference lasts a second for each free mebibyte.
        let free_mib = (before.total().max.saturating_sub(state.used_after_last) >> 20) as i64;
        state.soft_cutoff = if clear_soft { i64::MAX } else { host.soft_clock() - 1000 * free_mib };
        observer.started(collection, &before);
        state.promotion_failed = false;
        match collection {
            Collection::Young => {
                state.promotion_failed = !scavenge::collect(self, state, host);
                let promoted = self.old.used() - before.old.used;
                state.expected_promotion = (state.expected_promotion / 2).max(promoted + promoted / 4);
            }
            Collection::Full => {
                compact::collect(self, state, host, observer);
                state.expected_promotion -= state.expected_promotion / 4;
                self.grow_to(&self.config.sizes_for(self.old.used()));
            }
        }
        if state.promotion_failed {
            observer.promotion_failed();
        }
        state.used_after_last = self.usage().total().used;
        observer.ended(collection, &self.usage());
        if self.config.verify && !state.promotion_failed {
            verify::verify(self, &mut state.bitmap, host);
        }
        !state.promotion_failed
    }
}

fn zero(address: usize, size: usize) {
    // SAFETY: callers pass memory that they have just taken from a space.
    unsafe { std::ptr::write_bytes(address as *mut u8, 0, size) }
}
