//! The full collection: mark, then slide every live object toward the start of the heap.
//!
//! Workers take regions in address order. Each updates its region's references in place, which
//! needs only the bitmap, and then moves the objects once the regions in their way have moved.
//!
//! The *dense prefix* of the old generation stays where it is, with a little dead space left in it.
//! Its regions are not even read, unless marking saw them refer to something beyond it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::barrier;
use crate::birth::Births;
use crate::heap::{Extent, Heap, Host, Observer};
use crate::mark_bitmap::MarkBitmap;
use crate::object::{self, Object, Slot};
use crate::old::Old;
use crate::processor::with_bit_instructions;
use crate::space::Space;
use crate::workers::{STACKS_WORTH_A_THREAD, claims};
use crate::{cards, mark};

/// Small enough to stay in the cache between being updated and being moved.
pub(crate) const REGION: usize = 128 << 10;

const CLASSES_IN_A_JOB: usize = 1024;

/// The most dead space that is left in the dense prefix, as a fraction of what lives there.
const DEAD_SHARE: usize = 20;

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Mark,
    Summarize,
    AdjustRoots,
    Compact,
    Finish,
}

/// Neighbouring objects that stay together.
struct Move {
    from: usize,
    to: usize,
    size: usize,
}

/// Where live objects go. They fill the old generation, and what doesn't fit stays young.
struct Forwarding<'a> {
    bitmap: &'a MarkBitmap,
    births: Option<&'a Births>,
    /// Objects below this address don't move.
    dense_end: usize,
    /// For each space: the live bytes before what it receives, and its start.
    destinations: [(usize, usize); 4],
    live: usize,
}

/// A `thorough` collection leaves no dead space.
pub(crate) fn collect(heap: &Heap, soft_cutoff: i64, thorough: bool, host: &mut dyn Host, observer: &mut dyn Observer) {
    let (spaces, bitmap) = (heap.spaces(), &heap.bitmap);
    let used = spaces.map(Space::occupied);

    let straddlers = phase(observer, Phase::Mark, |observer| mark::mark_live(heap, soft_cutoff, host, observer));
    let forwarding = phase(observer, Phase::Summarize, |_| Forwarding::new(heap, thorough));
    let ends = forwarding.destinations.iter().skip(1).map(|next| next.0).chain([forwarding.live]);
    let tops: Vec<_> =
        forwarding.destinations.iter().zip(ends).map(|(&(first, start), end)| start + end - first).collect();
    spaces.iter().zip(&tops).for_each(|(space, &top)| space.open_below(top));
    phase(observer, Phase::AdjustRoots, |_| {
        let stacks = host.stacks();
        heap.full_workers.for_each(stacks.count(), STACKS_WORTH_A_THREAD, |index| {
            stacks.roots(index, Extent::All, &mut |slot| forwarding.update(slot));
        });
        host.strong_roots(Extent::All, &mut |slot| forwarding.update(slot));
        host.weak_roots(Extent::All, &mut |slot| forwarding.update(slot));
        forwarding.update(heap.pending());
        let shapes = heap.shapes.lock();
        heap.full_workers.for_each(shapes.len().div_ceil(CLASSES_IN_A_JOB), 2, |job| {
            let roots =
                shapes.iter().skip(job * CLASSES_IN_A_JOB).take(CLASSES_IN_A_JOB).flat_map(|shape| shape.roots());
            roots.for_each(|slot| forwarding.update(slot));
        });
    });
    phase(observer, Phase::Compact, |_| {
        // Processing references has written to some objects since they were scanned.
        cards::take_dirty(used[0].clone(), |dirty| heap.old.reach.forget(dirty));
        let mut regions = regions(bitmap, &used, straddlers);
        regions.retain(|region| !heap.old.reach.stays_below(region, forwarding.dense_end));
        forwarding.slide(heap, &regions);
    });
    phase(observer, Phase::Finish, |_| {
        spaces.iter().zip(tops).for_each(|(space, top)| space.set_top(top));
        heap.old.forget_chunks();
        let mut hole = bitmap.find(false, used[0].start..forwarding.dense_end);
        while hole < forwarding.dense_end {
            let end = bitmap.find(true, hole..forwarding.dense_end);
            heap.old.leave_hole(hole..end);
            hole = bitmap.find(false, end..forwarding.dense_end);
        }
        heap.old.reach.clear(used[0].clone());
        used.into_iter().for_each(|range| bitmap.clear(range, &heap.full_workers));
        heap.from_index.store(0, Relaxed);
    });
}

/// Ranges in address order that hold every live object, and cut none.
fn regions(bitmap: &MarkBitmap, used: &[Range<usize>], mut straddlers: Vec<Range<usize>>) -> Vec<Range<usize>> {
    straddlers.sort_unstable_by_key(|object| object.start);
    let mut regions = Vec::new();
    for space in used {
        let mut start = bitmap.find(true, space.clone());
        while start < space.end {
            let cut = (start + 1).next_multiple_of(REGION).min(space.end);
            let last = straddlers[..straddlers.partition_point(|object| object.start < cut)].last();
            let end = last.map_or(cut, |object| object.end.max(cut));
            regions.push(start..end);
            start = bitmap.find(true, end..space.end);
        }
    }
    regions
}

fn phase<T>(observer: &mut dyn Observer, name: Phase, work: impl FnOnce(&mut dyn Observer) -> T) -> T {
    observer.phase_started(name);
    let result = work(observer);
    observer.phase_ended(name);
    result
}

impl<'a> Forwarding<'a> {
    fn new(heap: &'a Heap, thorough: bool) -> Forwarding<'a> {
        let (bitmap, births, spaces) = (&heap.bitmap, heap.births.as_ref(), heap.spaces());
        let live =
            spaces.iter().fold(0, |live, space| bitmap.summarize(space.start..space.top(), live, &heap.full_workers));
        let mut destinations = spaces.map(|space| (live, space.start));
        destinations[0].0 = 0;
        if live > spaces[0].limit - spaces[0].start {
            // Each space takes whole objects until the next one doesn't fit. Old ones always do.
            let mut filling = 0;
            for space in &spaces[1..] {
                for_each_live(bitmap, space.start..space.top(), |object, size| {
                    let before = bitmap.live_before(object);
                    while before + size - destinations[filling].0 > spaces[filling].limit - spaces[filling].start {
                        filling += 1;
                        destinations[filling].0 = before;
                    }
                });
            }
        }
        let old = spaces[0].occupied();
        let live_before = |address: usize| bitmap.live_before(Object::at(address));
        let dead_before = |address: usize| address - old.start - live_before(address);
        // Dead space must not bring the next collection much nearer.
        let allowed = if thorough { 0 } else { (spaces[0].limit - old.start).saturating_sub(live) / 8 };
        let is_dense = |&end: &usize| dead_before(end) <= allowed.min(live_before(end) / DEAD_SHARE);
        let dense = old.clone().step_by(REGION).rfind(is_dense);
        destinations[0].1 += dense.map_or(0, dead_before);
        let dense_end = bitmap.find(false, dense.unwrap_or(old.start)..old.end);
        Forwarding { dense_end, bitmap, births, destinations, live }
    }

    #[inline(always)]
    fn new_address(&self, object: Object) -> usize {
        if object.address() < self.dense_end {
            return object.address();
        }
        let before = self.bitmap.live_before(object);
        if before < self.destinations[1].0 {
            return self.destinations[0].1 + before;
        }
        let (first, start) = self.destinations.iter().rfind(|place| place.0 <= before).unwrap_or(&self.destinations[0]);
        start + before - first
    }

    #[inline(always)]
    fn update(&self, slot: Slot) {
        if let Some(object) = slot.get()
            && object.address() >= self.dense_end
        {
            slot.set(Some(Object::at(self.new_address(object))));
        }
    }

    fn slide(&self, heap: &Heap, regions: &[Range<usize>]) {
        let (next, has_moved) = (AtomicUsize::new(0), Vec::from_iter(regions.iter().map(|_| AtomicBool::new(false))));
        heap.full_workers.run(regions.len() / 2, || {
            let mut moves = Vec::new();
            for index in claims(&next, regions.len()) {
                with_bit_instructions(
                    #[inline(always)]
                    || self.update_region(regions[index].clone(), &heap.old, &mut moves),
                );
                if let (Some(first), Some(last)) = (moves.first(), moves.last()) {
                    let in_the_way = (regions.partition_point(|other| other.end <= first.to)..index)
                        .take_while(|&other| regions[other].start < last.to + last.size);
                    in_the_way.for_each(|other| wait_for(&has_moved[other]));
                }
                moves.drain(..).for_each(|Move { from, to, size }| object::copy(from, to, size));
                has_moved[index].store(true, Release);
            }
        });
    }

    /// Updates the references of the live objects in `region`, and lists how the objects must move.
    #[inline(always)]
    fn update_region(&self, region: Range<usize>, old: &Old, moves: &mut Vec<Move>) {
        let (young_start, some_stay_young) = (self.destinations[1].1, self.destinations[1].0 < self.live);
        let mut from = self.bitmap.find(true, region.clone());
        while from < region.end {
            // A run of live objects moves as one, unless the old generation overflows.
            let first = Object::at(from);
            let end = match (some_stay_young, from < self.dense_end) {
                (true, _) => from + first.size(),
                (_, true) => self.bitmap.find(false, from..region.end.min(self.dense_end)),
                _ => self.bitmap.find(false, from..region.end),
            };
            let run = Move { from, to: self.new_address(first), size: end - from };
            self.update_run(&run, old, young_start);
            if some_stay_young {
                first.for_each_slot(|slot| {
                    if slot.get().is_some_and(|target| target.address() >= young_start) {
                        barrier::stored_at(slot.address() - from + run.to);
                    }
                });
            }
            match moves.last_mut() {
                Some(last) if last.from + last.size == from && last.to + last.size == run.to => last.size += run.size,
                _ => moves.extend(Some(run).filter(|run| run.to != from)),
            }
            from = self.bitmap.find(true, end..region.end);
        }
    }

    #[inline(always)]
    fn update_run(&self, run: &Move, old: &Old, young_start: usize) {
        let [first, new_first] = [run.from, run.to].map(|address| Object::at(address).bits());
        let (length, births) = ((run.size >> object::shift()) as u32, self.births.filter(|_| run.from >= young_start));
        // Only an object that covers the start of a card of the old generation is recorded there.
        let mut next_card = if run.to < young_start { run.to.next_multiple_of(cards::SIZE) } else { usize::MAX };
        let mut offset = 0;
        while offset < run.size {
            let object = Object::at(run.from + offset);
            let (to, size) = (run.to + offset, object.size());
            if to + size > next_card {
                old.record(to, size);
                next_card = (to + size).next_multiple_of(cards::SIZE);
            }
            if let Some(births) = births {
                object.set_header(births.stamp(object, object.header()));
            }
            object.for_each_slot(
                #[inline(always)]
                |slot| match slot.get().map(|target| target.bits().wrapping_sub(first)) {
                    Some(within) if within < length => slot.set(Object::of_bits(new_first + within)),
                    _ => self.update(slot),
                },
            );
            offset += size;
        }
    }
}

/// The wait is for a worker that is about to finish, unless it has lost its processor.
fn wait_for(flag: &AtomicBool) {
    for attempt in (0u64..).take_while(|_| !flag.load(Acquire)) {
        match attempt {
            ..2000 => std::hint::spin_loop(),
            2000..2050 => std::thread::yield_now(),
            _ => std::thread::sleep(std::time::Duration::from_micros(50)),
        }
    }
}

/// Visits each live object with its size.
#[inline(always)]
fn for_each_live(bitmap: &MarkBitmap, range: Range<usize>, mut visit: impl FnMut(Object, usize)) {
    let mut address = bitmap.find(true, range.clone());
    while address < range.end {
        let run_end = bitmap.find(false, address..range.end);
        while address < run_end {
            let object = Object::at(address);
            let size = object.size();
            visit(object, size);
            address += size;
        }
        address = bitmap.find(true, address..range.end);
    }
}
