//! The generational heap: allocation, and the choice of which collection to run.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;
use std::time::Instant;

use parking_lot::Mutex;

use crate::birth::{self, Birth, Births};
use crate::buffer::{self, Destination};
use crate::compact::Phase;
use crate::concurrent::Cycle;
use crate::guard::NoCollection;
use crate::mark_bitmap::MarkBitmap;
use crate::object::{self, Object, ObjectRef, Slot};
use crate::old::Old;
use crate::policy::{AgeTable, Config, Overhead, Sizes};
use crate::references::Processed;
use crate::shape::{Life, Lifespan, Shape, ShapeList};
use crate::space::{self, Space};
use crate::tlab::Tlab;
use crate::workers::Workers;
use crate::{cards, compact, memory, scavenge, verify};

/// Which roots a collection must see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Those that hold a young object. An old object never becomes young again, so a table can set its root aside.
    Young,
    All,
}

/// The program whose objects the heap holds. Each call visits each root of the extent exactly once, and may visit others.
pub trait Host {
    /// Those that are in none of the stacks.
    fn strong_roots(&mut self, extent: Extent, visit: &mut dyn FnMut(Slot));
    fn stacks(&self) -> &dyn Stacks {
        &NoStacks
    }
    /// These are cleared along with phantom references.
    fn weak_roots(&mut self, extent: Extent, visit: &mut dyn FnMut(Slot));
    /// The time, in milliseconds, that a soft reference would record if it were used now.
    fn soft_clock(&self) -> i64;
    /// The bounds on the percentage of the old generation that is free after a full collection.
    fn free_percents(&self) -> [usize; 2] {
        [40, 70]
    }
    /// The heap may be walked during these three. They come before a full collection is announced, when
    /// it or a remark has found which classes are dead, and after its end is announced.
    fn before_full(&mut self) {}
    fn unload_classes(&mut self, _is_full: bool) {}
    fn after_full(&mut self) {}
}

/// The strong roots of the program's threads. Each stack may be scanned by another worker.
pub trait Stacks: Sync {
    fn count(&self) -> usize;
    fn roots(&self, index: usize, extent: Extent, visit: &mut dyn FnMut(Slot));
}

struct NoStacks;

impl Stacks for NoStacks {
    fn count(&self) -> usize {
        0
    }

    fn roots(&self, _: usize, _: Extent, _: &mut dyn FnMut(Slot)) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    Young,
    Full,
}

/// Why an allocation fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exhausted {
    HeapSpace,
    OverheadLimit,
}

/// Hears of collections as they happen.
pub trait Observer {
    fn started(&mut self, _collection: Collection, _usage: &Usage) {}
    fn phase_started(&mut self, _phase: Phase) {}
    fn phase_ended(&mut self, _phase: Phase) {}
    fn references_processed(&mut self, _processed: &Processed) {}
    fn aged(&mut self, _desired_bytes: usize, _new_threshold: usize, _survivors: &AgeTable) {}
    fn promotion_failed(&mut self) {}
    /// This full collection cuts a concurrent cycle short.
    fn cycle_abandoned(&mut self) {}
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

/// What only a collection, or an allocation in the old generation, touches.
#[derive(Default)]
pub(crate) struct State {
    pub tenuring_threshold: usize,
    pub soft_cutoff: i64,
    /// A generous estimate of what the next scavenge promotes.
    pub expected_promotion: usize,
    pub used_after_last: usize,
    pub old_after_last_cycle: usize,
    pub cycle: Cycle,
    /// [`Host::free_percents`] at the last remark, for the end of its sweep.
    pub free_percents: [usize; 2],
    /// The young generation holds forwarded objects, until the full collection that follows.
    promotion_failed: bool,
    surpluses: usize,
    overhead: Overhead,
}

pub struct Heap {
    pub(crate) config: Config,
    pub(crate) old: Old,
    pub(crate) eden: Space,
    survivors: [Space; 2],
    pub(crate) from_index: AtomicUsize,
    /// The last full collection couldn't empty the young generation, so a scavenge is pointless.
    is_overflowing: AtomicBool,
    pub(crate) births: Option<Births>,
    pub(crate) bitmap: MarkBitmap,
    pub(crate) cycle_bitmap: MarkBitmap,
    /// The bounds of what a concurrent cycle has yet to sweep.
    pub(crate) unswept: [AtomicUsize; 2],
    pub(crate) young_workers: Workers,
    pub(crate) full_workers: Workers,
    pub(crate) shapes: ShapeList,
    /// Those that may have a young root. Each adds itself.
    pub(crate) young_shapes: &'static ShapeList,
    pending: AtomicU32,
    pub(crate) state: Mutex<State>,
}

impl Heap {
    /// How long collections have spent so far on work that any number of workers could share.
    pub fn divisible_time(&self) -> Duration {
        self.young_workers.divisible_time() + self.full_workers.divisible_time()
    }

    pub fn new(config: Config) -> io::Result<Heap> {
        let max = config.max_sizes();
        let sizes = [max.old, max.eden, max.survivor, max.survivor];
        // A space that began inside a huge page would make the unused end of the one before it resident.
        let padded =
            |size: usize| if size > 4 * memory::GRANULE { size.next_multiple_of(memory::GRANULE) } else { size };
        let size = sizes.map(padded).iter().sum::<usize>();
        let end = |shift: u8| (1 << (32 + shift)) - memory::HEAP_BASE / 64;
        let fits = |&shift: &u8| memory::HEAP_BASE + size <= end(shift);
        let shift = [0, 3, 4, 5, 6].into_iter().find(fits).ok_or(io::ErrorKind::OutOfMemory)?;
        object::set_shift(shift);
        let range = memory::reserve_heap(size, end(shift).min(cards::COVERED), config.has_huge_pages)?;
        cards::open_below(range.end)?;
        let mut next = range.start;
        let [old, eden, first, second] = sizes.map(|size| {
            let start = next;
            next += padded(size);
            Space::new(start..start + size, config.touches_early)
        });
        let heap = Heap {
            births: config.births_since.map(|start| Births::new(start, eden.start..second.limit)).transpose()?,
            bitmap: MarkBitmap::new(&range)?,
            cycle_bitmap: MarkBitmap::new(&(old.start..config.initiating_percent.map_or(old.start, |_| old.limit)))?,
            old: Old::new(old)?,
            eden,
            survivors: [first, second],
            from_index: 0.into(),
            is_overflowing: false.into(),
            unswept: Default::default(),
            young_workers: Workers::new(config.young_workers),
            full_workers: Workers::new(config.full_workers),
            shapes: Mutex::default(),
            young_shapes: Box::leak(Box::default()),
            pending: 0.into(),
            state: Mutex::new(State { tenuring_threshold: config.max_tenuring_threshold, ..State::default() }),
            config,
        };
        heap.resize(&heap.config.initial_sizes());
        Ok(heap)
    }

    fn resize(&self, sizes: &Sizes) {
        self.old.space.resize(sizes.old);
        self.eden.resize(sizes.eden);
        self.survivors.iter().for_each(|space| space.resize(sizes.survivor));
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Ends a class's definition. From now on collections see its roots, and it may have instances.
    pub fn add_shape(&self, shape: &'static Shape, lifespan: Lifespan) {
        let life = match lifespan {
            Lifespan::WhileReachable => Life::Live,
            Lifespan::Permanent => Life::Permanent,
        };
        shape.young_list.get_or_init(|| self.young_shapes);
        shape.advance(Life::Defining, life);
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
        [&self.old.space, &self.eden, &self.survivors[0], &self.survivors[1]]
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

    pub fn holds_young(&self, slot: Slot) -> bool {
        slot.get().is_some_and(|object| self.is_young(object))
    }

    pub fn reservation(&self) -> std::ops::Range<usize> {
        self.old.space.start..self.survivors[1].limit
    }

    pub fn contains(&self, address: usize) -> bool {
        self.reservation().contains(&address)
    }

    pub fn usage(&self) -> Usage {
        let (from, to) = self.survivors();
        Usage { eden: self.eden.usage(), from: from.usage(), to: to.usage(), old: self.old.usage() }
    }

    /// The spaces' first sizes.
    pub fn initial_usage(&self) -> Usage {
        let Sizes { old, eden, survivor } = self.config.initial_sizes();
        let [old, eden, from] = [old, eden, survivor].map(|capacity| SpaceUsage { capacity, ..SpaceUsage::default() });
        Usage { eden, from, to: from, old }
    }

    /// Every object in address order, dead ones included.
    ///
    /// # Safety
    /// No other thread uses the heap meanwhile.
    pub unsafe fn objects<'guard>(&self, guard: &'guard NoCollection) -> impl Iterator<Item = ObjectRef<'guard>> {
        // SAFETY: the caller's promise.
        self.spaces().into_iter().flat_map(move |space| unsafe { self.objects_of(space.occupied(), guard) })
    }

    /// Ranges of about `size` bytes, in address order, in which all objects start.
    ///
    /// # Safety
    /// As for [`Heap::objects`].
    pub unsafe fn parts(&self, size: usize) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        for space in self.spaces() {
            let mut start = space.start;
            while start < space.top() {
                let goal = (start + size).min(space.top());
                let last = match goal <= self.eden.start {
                    true => self.old.objects_in(goal - object::align(1)..goal).last(),
                    false => space::walk(start..goal).last(),
                };
                let end = last.map_or(goal, |last| goal.max(last.address() + last.size()));
                parts.push(std::mem::replace(&mut start, end)..end);
            }
        }
        parts
    }

    /// Without what a failed scavenge has copied.
    ///
    /// # Safety
    /// As for [`Heap::objects`], and `part` is a space or one of [`Heap::parts`].
    #[inline]
    pub unsafe fn objects_of<'guard>(
        &self,
        part: Range<usize>,
        _: &'guard NoCollection,
    ) -> impl Iterator<Item = ObjectRef<'guard>> {
        let is_copied = |object: ObjectRef| object.mark().load(Relaxed) & object::mark::FORWARDED != 0;
        space::walk(part).filter(move |&object| !self.awaits_sweep(object) && !is_copied(object)).map(Object::under)
    }

    /// Asks the kernel to put what is in use back into huge pages. Any thread may, at any time.
    pub fn rejoin_huge_pages(&self) {
        let in_use = [self.old.space.occupied(), self.eden.start..self.eden.end()];
        in_use.into_iter().for_each(memory::collapse);
    }

    /// `None` unless births are recorded.
    #[inline]
    pub fn birth(&self, object: ObjectRef) -> Option<Birth> {
        object.header().birth().or_else(|| Some(self.births.as_ref()?.by_address(object)))
    }

    /// Records the birth of a new object that may lie outside its thread's buffer.
    pub fn note_born(&self, object: ObjectRef) {
        // The page of a small young object says as much, and spares reading the clock.
        if let Some(births) = self.births.as_ref().filter(|_| !self.is_young(object) || object.size() > birth::PAGE / 4)
        {
            object.set_header(object.header().with_birth(births.now()));
        }
    }

    /// Zeroed memory for an object of `size` aligned bytes, if there is any without collecting.
    /// The object must be initialized before the next collection.
    pub fn allocate(&self, tlab: &Tlab, size: usize) -> Option<usize> {
        if let Some(address) = tlab.allocate(size) {
            return Some(address);
        }
        self.allocate_beyond(tlab, size).inspect(|_| tlab.count(size))
    }

    /// The same in the old generation, for a thread that finds no other room and may not collect.
    pub fn allocate_tenured(&self, tlab: &Tlab, size: usize) -> Option<usize> {
        self.allocate_old(size, true).inspect(|_| tlab.count(size))
    }

    fn allocate_beyond(&self, tlab: &Tlab, size: usize) -> Option<usize> {
        if size > self.eden.capacity() {
            return self.allocate_old(size, self.config.initiating_percent.is_some());
        }
        let refill = tlab.next_size(size);
        let Some(range) = self.allocate_young(size, refill.unwrap_or(size)) else {
            // A large young object that didn't fit the old generation has left room there. Were that room
            // found only after a collection, a leak would fill it at one full collection for each object.
            return if self.is_overflowing.load(Relaxed) { self.allocate_old(size, true) } else { None };
        };
        if let Some(refill) = refill {
            tlab.refill(range.start + size..range.end, refill);
        }
        Some(range.start)
    }

    /// A heap that is nearly full uses the from-space too.
    fn allocate_young(&self, needed: usize, desired: usize) -> Option<Range<usize>> {
        let take = |space| Some((space, Space::take(space, needed, desired)?));
        let (space, range) =
            take(&self.eden).or_else(|| self.is_overflowing.load(Relaxed).then(|| take(self.survivors().0))?)?;
        self.births.iter().for_each(|births| births.note_allocated(&range));
        space.erase(range.clone());
        Some(range)
    }

    fn allocate_old(&self, size: usize, may_grow: bool) -> Option<usize> {
        let (mut state, space) = (self.state.lock(), &self.old.space);
        // A sweep that is under way may make growth needless.
        while !self.old.has_chunk(size) && space.top() + size > space.end() && state.cycle.sweep_some(self) {}
        let address = if may_grow { buffer::take_exactly(&self.old, size)? } else { space.take(size, size)?.start };
        self.old.record(address, size);
        space.grow_to(space.used());
        state.cycle.note_allocated(self, address..address + size);
        drop(state);
        space.erase(address..address + size);
        Some(address)
    }

    /// Collects, ever more thoroughly, until an object of `size` bytes fits.
    ///
    /// # Safety
    /// As for [`Heap::collect`].
    pub unsafe fn collect_and_allocate(
        &self,
        size: usize,
        host: &mut dyn Host,
        observer: &mut dyn Observer,
    ) -> Result<usize, Exhausted> {
        let in_young = || {
            if size > self.eden.capacity() {
                self.eden.grow_to(self.eden.used() + size);
            }
            self.allocate_young(size, size).map(|range| range.start)
        };
        let anywhere = || match size > self.eden.capacity() {
            true => self.allocate_old(size, true).or_else(in_young),
            false => in_young().or_else(|| self.allocate_old(size, true)),
        };
        let first = if size > self.eden.capacity() { Collection::Full } else { Collection::Young };
        let started = Instant::now();
        // SAFETY: the caller's promise.
        unsafe { self.collect(first, host, observer) };
        let is_futile = self.state.lock().overhead.is_exceeded(&self.config, started.elapsed(), &self.usage());
        if !is_futile && let Some(address) = anywhere() {
            return Ok(address);
        }
        let used = self.usage().total().used;
        self.run(Collection::Full, true, host, observer);
        if is_futile && used.saturating_sub(self.usage().total().used) < used / 100 {
            return Err(Exhausted::OverheadLimit);
        }
        self.eden.grow_to(self.eden.used() + size);
        anywhere().ok_or(Exhausted::HeapSpace)
    }

    /// A young collection becomes a full one where the old generation lacks room.
    ///
    /// # Safety
    /// No other thread uses the heap meanwhile, every [`Tlab`] is retired, and afterwards no
    /// reference is used that `host` didn't show.
    pub unsafe fn collect(&self, collection: Collection, host: &mut dyn Host, observer: &mut dyn Observer) {
        let capacity = self.old.space.capacity();
        // Unless concurrent cycles collect it, the old generation is collected when it has had to grow.
        let sufficed = collection == Collection::Young
            && self.prepare_scavenge()
            && self.run(Collection::Young, false, host, observer)
            && (self.old.space.capacity() == capacity || self.config.initiating_percent.is_some());
        if !sufficed {
            self.run(Collection::Full, false, host, observer);
        }
    }

    /// Says whether a scavenge is likely to succeed.
    fn prepare_scavenge(&self) -> bool {
        let (mut state, young) = (self.state.lock(), self.usage().young().used);
        while self.old.available() < young && state.cycle.sweep_some(self) {}
        !self.is_overflowing.load(Relaxed) && state.expected_promotion.min(young) < self.old.available()
    }

    /// Soft references that were last used before this time are cleared.
    pub(crate) fn soft_cutoff(&self, state: &State, host: &dyn Host) -> i64 {
        let free_mib = self.usage().total().max.saturating_sub(state.used_after_last) >> 20;
        host.soft_clock() - (self.config.soft_millis_per_mib * free_mib) as i64
    }

    pub(crate) fn verify(&self, host: &mut dyn Host) {
        if self.config.verify {
            verify::verify(self, host);
        }
    }

    fn run(&self, collection: Collection, clear_soft: bool, host: &mut dyn Host, observer: &mut dyn Observer) -> bool {
        let state = &mut *self.state.lock();
        let (before, follows_failure) = (self.usage(), std::mem::take(&mut state.promotion_failed));
        if !follows_failure {
            self.verify(host);
        }
        state.soft_cutoff = if clear_soft { i64::MAX } else { self.soft_cutoff(state, host) };
        if collection == Collection::Full {
            host.before_full();
        }
        observer.started(collection, &before);
        match collection {
            Collection::Young => {
                state.promotion_failed = !scavenge::collect(self, state, host, observer);
                state.cycle.adopt_allocated();
                let promoted = match state.promotion_failed {
                    true => before.young().used,
                    false => self.old.usage().used.saturating_sub(before.old.used),
                };
                state.expected_promotion = (state.expected_promotion / 2).max(promoted + promoted / 4);
            }
            Collection::Full => {
                if state.cycle.abandon(self) {
                    observer.cycle_abandoned();
                }
                // The concurrent collector would only sweep the dead space again.
                let thorough = clear_soft || self.config.initiating_percent.is_some();
                compact::collect(self, state.soft_cutoff, thorough, host, observer);
                let after = self.usage();
                // What this collection added to the old generation, a scavenge would have had to.
                let growth = after.old.used.saturating_sub(before.old.used);
                state.expected_promotion = (state.expected_promotion - state.expected_promotion / 4).max(growth);
                state.old_after_last_cycle = after.old.used;
                self.is_overflowing.store(after.young().used + after.to.used > 0, Relaxed);
                let (live, bounds) = (after.total().used, host.free_percents());
                self.resize(&self.config.sizes_for(live, after.old.capacity, bounds, &mut state.surpluses));
                host.unload_classes(true);
            }
        }
        if state.promotion_failed {
            observer.promotion_failed();
        }
        state.used_after_last = self.usage().total().used;
        observer.ended(collection, &self.usage());
        if collection == Collection::Full {
            host.after_full();
        }
        if !state.promotion_failed {
            self.verify(host);
        }
        !state.promotion_failed
    }
}
