//! The concurrent mark-sweep cycle of the old generation.
//!
//! Marking runs beside the program with no barrier but the card table: each scavenge hands over the
//! cards that it cleans, to be scanned again, and what enters the old generation meanwhile is marked
//! and scanned too. The remark pause finishes from the roots, the young generation and the dirty
//! cards, and unloads classes. The sweep then erases all that is unmarked; until it has, dead objects
//! need their classes' shapes. A full collection abandons the cycle.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::barrier;
use crate::buffer::Destination;
use crate::cards;
use crate::heap::{Extent, Heap, Host, Observer};
use crate::mark::{self, Marker};
use crate::object::{self, Object};
use crate::policy::Sizes;
use crate::references::{self, Discovered, Tracer};
use crate::shape::Life;
use crate::space;
use crate::workers::{Task, Worker};

/// A step holds up a safepoint, so it is short: so many tasks of marking, or bytes of sweeping.
const MARK_STEP: usize = 512;
const SWEEP_STEP: usize = 256 << 10;

#[derive(Default)]
pub(crate) enum Cycle {
    #[default]
    Idle,
    Marking(Marking),
    Sweeping(Sweep),
}

pub(crate) struct Marking {
    work: Vec<Task>,
    discovered: Discovered,
    /// To be scanned again, when there is no other work.
    modified: Vec<Task>,
    /// Objects that may not have a header until the next pause.
    unfinished: Vec<Range<usize>>,
}

pub(crate) struct Sweep {
    /// The start of the hole that reaches up to what is unswept.
    hole: usize,
    /// The sizes and starts of the chunks that were free before.
    chunks: std::collections::BTreeSet<(usize, usize)>,
    /// The same, highest first, once the first step has sorted them outside the pause.
    sorted: Vec<(usize, usize)>,
}

impl Marking {
    fn add(&mut self, range: Range<usize>) {
        let task = |start| Task::Cards(Object::at(start), (2 * cards::SIZE).min(range.end - start) as u16);
        self.modified.extend(range.clone().step_by(2 * cards::SIZE).map(task));
    }

    fn with_marker(&mut self, heap: &Heap, work: impl FnOnce(&mut Marker<false>)) {
        let mut marker = Marker::new(heap, &heap.cycle_bitmap, &heap.young_workers, 0);
        let mut swap = |marker: &mut Marker<false>| {
            std::mem::swap(&mut marker.work, &mut self.work);
            std::mem::swap(&mut marker.discovered, &mut self.discovered);
        };
        swap(&mut marker);
        work(&mut marker);
        swap(&mut marker);
    }
}

impl Cycle {
    /// In a pause: references in `range` may have changed.
    pub fn note_modified(&mut self, range: Range<usize>) {
        if let Cycle::Marking(marking) = self {
            marking.add(range);
        }
    }

    /// `range` has been filled with objects, or will be before the next pause.
    pub fn note_allocated(&mut self, heap: &Heap, range: Range<usize>) {
        if let Cycle::Marking(marking) = self {
            heap.cycle_bitmap.mark(range.clone(), true);
            marking.unfinished.push(range);
        }
    }

    /// In a pause, when every object has its header.
    pub fn adopt_allocated(&mut self) {
        if let Cycle::Marking(marking) = self {
            std::mem::take(&mut marking.unfinished).into_iter().for_each(|range| marking.add(range));
        }
    }

    /// Says whether there was a cycle.
    pub fn abandon(&mut self, heap: &Heap) -> bool {
        let was_running = !matches!(std::mem::take(self), Cycle::Idle);
        if was_running {
            heap.cycle_bitmap.clear(heap.old.space.start..heap.old.space.end(), &heap.young_workers);
            heap.shapes.lock().iter().for_each(|shape| shape.marked.store(false, Relaxed));
            heap.unswept.iter().for_each(|bound| bound.store(0, Relaxed));
        }
        was_running
    }

    /// Says whether there is more to sweep.
    pub fn sweep_some(&mut self, heap: &Heap) -> bool {
        let Cycle::Sweeping(sweep) = self else { return false };
        let (old, bitmap, unswept) = (&heap.old, &heap.cycle_bitmap, heap.unswept());
        if !sweep.chunks.is_empty() {
            sweep.sorted.extend(std::mem::take(&mut sweep.chunks));
            sweep.sorted.sort_unstable_by_key(|&(_, start)| std::cmp::Reverse(start));
        }
        let (mut address, goal) = (unswept.start, unswept.end.min(unswept.start + SWEEP_STEP));
        while address < goal {
            let live = bitmap.find(true, address..goal);
            // A step ends between objects, so that cards can be scanned before the next.
            let cut = || old.objects_in(goal - object::align(1)..goal).last().map(|last| last.address() + last.size());
            let dead_end = if live == goal { cut().unwrap_or(goal).max(goal) } else { live };
            old.erase(address..dead_end);
            address = dead_end;
            if live < goal || address == unswept.end {
                while let Some((size, _)) = sweep.sorted.pop_if(|(_, start)| *start < address) {
                    old.forget_withdrawn(size);
                }
                old.add_chunk(sweep.hole..address);
                address = bitmap.find(false, address..unswept.end);
                sweep.hole = address;
            }
        }
        heap.unswept[0].store(address, Relaxed);
        // Whole words only: the last may have bits that are still needed.
        let word = |address: usize| address & !((64 << object::alignment_shift()) - 1);
        bitmap.clear(
            word(unswept.start)..if address == unswept.end { address } else { word(address) },
            &heap.young_workers,
        );
        if address == unswept.end {
            *self = Cycle::Idle;
        }
        address < unswept.end
    }
}

/// A cycle is these four in order, each concurrent one until it returns false. After a full
/// collection the rest do nothing. The concurrent steps must not run during a pause of any kind.
impl Heap {
    /// Whether the old generation is full enough for a cycle to begin.
    pub fn wants_cycle(&self) -> bool {
        let (old, state) = (self.old.usage(), self.state.lock());
        let is_due =
            |percent| old.used >= old.capacity / 100 * percent || old.max - old.used < 4 * state.expected_promotion;
        // Unless something has entered since the last one, another would only burn a processor.
        matches!(state.cycle, Cycle::Idle)
            && old.used > state.old_after_last_cycle
            && self.config.initiating_percent.is_some_and(is_due)
    }

    /// # Safety
    /// As for [`Heap::collect`].
    pub unsafe fn initial_mark(&self, host: &mut dyn Host) {
        let state = &mut *self.state.lock();
        assert!(self.config.initiating_percent.is_some() && matches!(state.cycle, Cycle::Idle));
        let discovered = Discovered::new(self.soft_cutoff(state, host));
        let mut marking = Marking { work: Vec::new(), discovered, modified: Vec::new(), unfinished: Vec::new() };
        // What only Eden refers to is found when it is promoted, or by the remark.
        marking.with_marker(self, |marker| self.keep_roots(marker, host, &[self.survivors().0.occupied()]));
        state.cycle = Cycle::Marking(marking);
    }

    fn keep_roots(&self, marker: &mut Marker<false>, host: &mut dyn Host, young: &[Range<usize>]) {
        marker.keep_roots(host);
        for &shape in self.shapes.lock().iter() {
            // A class gains roots, and a mirror its class, with no barrier.
            let has_live_mirror = || shape.mirror.slot().get().is_some_and(|mirror| marker.is_live(mirror));
            if shape.life() == Life::Permanent || shape.marked.load(Relaxed) || has_live_mirror() {
                marker.mark_class(shape);
            }
        }
        for object in young.iter().cloned().flat_map(space::walk) {
            marker.keep_class(object.shape());
            object.for_each_slot(|slot| marker.keep(slot));
        }
    }

    pub fn mark_some(&self) -> bool {
        let Cycle::Marking(marking) = &mut self.state.lock().cycle else { return false };
        if marking.work.is_empty() {
            let rest = marking.modified.len().saturating_sub(MARK_STEP);
            marking.work.extend(marking.modified.drain(rest..));
        }
        marking.with_marker(self, |marker| marker.work(MARK_STEP, true));
        !(marking.work.is_empty() && marking.modified.is_empty())
    }

    pub fn is_marking(&self) -> bool {
        matches!(self.state.lock().cycle, Cycle::Marking(_))
    }

    /// It is shortest just after a young collection.
    ///
    /// # Safety
    /// As for [`Heap::collect`].
    pub unsafe fn remark(&self, host: &mut dyn Host, observer: &mut dyn Observer) {
        let state = &mut *self.state.lock();
        state.cycle.adopt_allocated();
        let Cycle::Marking(marking) = &mut state.cycle else { return };
        // The next scavenge needs these cards too.
        cards::take_dirty(self.old.space.occupied(), |dirty| {
            barrier::stored_in(dirty.clone());
            marking.add(dirty);
        });
        marking.work.append(&mut marking.modified);
        marking.with_marker(self, |marker| {
            self.keep_roots(marker, host, &self.spaces().map(space::Space::occupied)[1..]);
            marker.drain();
            marker.discovered.remove_duplicates();
            observer.references_processed(&references::process(marker, Extent::All, self, host));
        });
        mark::forget_unmarked_classes(self);
        let occupied = self.old.space.occupied();
        self.unswept[0].store(occupied.start, Relaxed);
        self.unswept[1].store(occupied.end, Relaxed);
        let chunks = self.old.withdraw_chunks();
        state.cycle = Cycle::Sweeping(Sweep { hole: occupied.start, chunks, sorted: Vec::new() });
        state.free_percents = host.free_percents();
        host.unload_classes(false);
        self.verify(host);
    }

    pub fn sweep_some(&self) -> bool {
        let state = &mut *self.state.lock();
        let has_more = state.cycle.sweep_some(self);
        if !has_more {
            let usage = self.usage();
            (state.old_after_last_cycle, state.used_after_last) = (usage.old.used, usage.total().used);
            let Sizes { old, eden, survivor } =
                self.config.sizes_for(usage.old.used, usage.old.capacity, state.free_percents, &mut 0);
            self.spaces().iter().zip([old, eden, survivor, survivor]).for_each(|(space, size)| space.grow_to(size));
        }
        has_more
    }

    #[inline]
    fn unswept(&self) -> Range<usize> {
        self.unswept[0].load(Relaxed)..self.unswept[1].load(Relaxed)
    }

    /// Such an object may refer to what has been swept already.
    #[inline]
    pub(crate) fn awaits_sweep(&self, object: Object) -> bool {
        self.unswept().contains(&object.address()) && !self.cycle_bitmap.is_marked(object)
    }
}
