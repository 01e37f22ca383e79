//! The full collection: mark, then slide every live object toward the start of the heap.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::heap::{Heap, Host, Observer, State};
use crate::mark_bitmap::MarkBitmap;
use crate::object::{self, ObjectRef, Slot};
use crate::old::BlockOffsets;
use crate::space::Space;
use crate::{cards, mark};

/// Where live objects go. They fill the old generation, and what doesn't fit stays young.
struct Forwarding<'a> {
    bitmap: &'a MarkBitmap,
    /// Objects below this address don't move.
    dense_end: usize,
    /// For each space: the live bytes before what it receives, and its start.
    destinations: [(usize, usize); 4],
    live: usize,
}

pub(crate) fn collect(heap: &Heap, state: &mut State, host: &mut dyn Host, observer: &mut dyn Observer) {
    let spaces = heap.spaces();
    let used = spaces.map(|space| space.start..space.top());
    let State { bitmap, offsets, soft_cutoff, .. } = state;

    phase(observer, "Phase 1: Mark live objects", || mark::mark_live(heap, bitmap, *soft_cutoff, host));
    let forwarding = phase(observer, "Phase 2: Compute new object addresses", || Forwarding::new(bitmap, spaces));
    phase(observer, "Phase 3: Adjust pointers", || {
        host.strong_roots(&mut |slot| forwarding.update(slot));
        host.weak_roots(&mut |slot| forwarding.update(slot));
        forwarding.update(heap.pending());
        for shape in heap.shapes.lock().iter() {
            shape.roots().for_each(|slot| forwarding.update(slot));
        }
    });
    phase(observer, "Phase 4: Move objects", || {
        cards::take_dirty(used[0].clone(), drop);
        used.iter().for_each(|range| forwarding.slide(range.clone(), offsets));
        let ends = forwarding.destinations.iter().skip(1).map(|next| next.0).chain([forwarding.live]);
        for ((space, (first, _)), end) in spaces.iter().zip(forwarding.destinations).zip(ends) {
            space.set_top(space.start + end - first);
        }
    });
    used.into_iter().for_each(|range| bitmap.clear(range));
    heap.from_index.store(0, Relaxed);
}

fn phase<T>(observer: &mut dyn Observer, name: &'static str, work: impl FnOnce() -> T) -> T {
    observer.phase_started(name);
    let result = work();
    observer.phase_ended(name);
    result
}

impl<'a> Forwarding<'a> {
    fn new(bitmap: &'a mut MarkBitmap, spaces: [&Space; 4]) -> Forwarding<'a> {
        let live = spaces.iter().fold(0, |live, space| bitmap.summarize(space.start..space.top(), live));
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
        Forwarding { dense_end: bitmap.find(false, spaces[0].start..spaces[0].top()), bitmap, destinations, live }
    }

    #[inline(always)]
    fn new_address(&self, object: ObjectRef) -> usize {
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
            slot.set(Some(ObjectRef::at(self.new_address(object))));
        }
    }

    /// Moves the live objects of `range`, and updates their references in the same pass.
    fn slide(&self, range: Range<usize>, offsets: &mut BlockOffsets) {
        let (young_start, some_stay_young) = (self.destinations[1].1, self.destinations[1].0 < self.live);
        for_each_live(self.bitmap, range, |object, size| {
            let address = self.new_address(object);
            if address != object.address() {
                object::copy(object.address(), address, size);
                if address < young_start {
                    offsets.record(address, size);
                }
            }
            ObjectRef::at(address).for_each_slot(
                #[inline(always)]
                |slot| {
                    self.update(slot);
                    if some_stay_young && slot.get().is_some_and(|target| target.address() >= young_start) {
                        cards::mark(slot.address());
                    }
                },
            );
        });
    }
}

/// Visits each live object with its size. The visitor may move it.
#[inline(always)]
fn for_each_live(bitmap: &MarkBitmap, range: Range<usize>, mut visit: impl FnMut(ObjectRef, usize)) {
    let mut address = bitmap.find(true, range.clone());
    while address < range.end {
        let run_end = bitmap.find(false, address..range.end);
        while address < run_end {
            let object = ObjectRef::at(address);
            let size = object.size();
            visit(object, size);
            address += size;
        }
        address = bitmap.find(true, address..range.end);
    }
}
