//! Marking, by 1 to N workers: of the whole heap for a full collection, which also finds the classes
//! that are dead, and of the old generation for a concurrent cycle.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::compact::REGION;
use crate::heap::{Heap, Host, Observer};
use crate::mark_bitmap::MarkBitmap;
use crate::object::{self, ObjectRef, Slot};
use crate::references::{self, Discovered, Tracer};
use crate::shape::{Shape, ShapeKind};
use crate::workers::{Task, Worker, Workers};

/// How many objects are being fetched from memory while one is scanned.
const PREFETCH_DISTANCE: usize = 8;

/// Unless it marks the `WHOLE` heap, it takes young objects and all classes to be alive.
pub(crate) struct Marker<'a, const WHOLE: bool> {
    heap: &'a Heap,
    bitmap: &'a MarkBitmap,
    workers: &'a Workers,
    is_alone: bool,
    pub work: Vec<Task>,
    pub discovered: Discovered,
    /// The live objects that lie in more than one region.
    straddlers: Vec<Range<usize>>,
}

/// Returns the live objects that lie in more than one region.
pub(crate) fn mark_live(
    heap: &Heap,
    soft_cutoff: i64,
    host: &mut dyn Host,
    observer: &mut dyn Observer,
) -> Vec<Range<usize>> {
    let mut marker = Marker::<true>::new(heap, &heap.bitmap, &heap.full_workers, soft_cutoff);
    for shape in heap.shapes.lock().iter().filter(|shape| shape.pinned.load(Relaxed)) {
        marker.keep_class(shape);
    }
    host.strong_roots(&mut |slot| marker.keep(slot));
    marker.keep(heap.pending());
    marker.drain();
    observer.references_processed(references::process(&mut marker, heap, host));
    heap.shapes.lock().retain(|shape| {
        let is_live = shape.marked.swap(false, Relaxed);
        if !is_live {
            shape.roots().for_each(|slot| slot.set(None));
        }
        is_live
    });
    marker.straddlers
}

impl<'a, const WHOLE: bool> Marker<'a, WHOLE> {
    pub fn new(heap: &'a Heap, bitmap: &'a MarkBitmap, workers: &'a Workers, soft_cutoff: i64) -> Self {
        let discovered = Discovered::new(soft_cutoff);
        Marker { heap, bitmap, workers, is_alone: true, work: Vec::new(), discovered, straddlers: Vec::new() }
    }

    #[inline(always)]
    fn keep_class(&mut self, shape: &'static Shape) {
        if WHOLE && !shape.marked.load(Relaxed) {
            self.mark_class(shape);
        }
    }

    #[cold]
    fn mark_class(&mut self, shape: &'static Shape) {
        shape.marked.store(true, Relaxed);
        shape.roots().for_each(|slot| self.keep(slot));
    }

    #[inline(always)]
    fn scan(&mut self, object: ObjectRef, is_claimed: bool) {
        let (shape, extent) = (object.shape(), object.address()..object.address() + object.size());
        if !self.bitmap.mark(extent.clone(), self.is_alone) && !is_claimed {
            return;
        }
        if WHOLE && extent.start / REGION != (extent.end - 1) / REGION {
            self.straddlers.push(extent);
        }
        self.keep_class(shape);
        if shape.kind == ShapeKind::ObjectArray && Task::split(object, &mut self.work) {
            return;
        }
        object.for_each_strong_slot(
            #[inline(always)]
            |slot| self.keep(slot),
        );
        match shape.kind {
            ShapeKind::Reference(strength) => references::trace_referent(self, object, strength),
            ShapeKind::Mirror if WHOLE => object.mirrored().into_iter().for_each(|class| self.keep_class(class)),
            _ => {}
        }
    }

    /// Scans again what has been marked in a range of the old generation.
    #[inline(never)]
    fn rescan(&mut self, range: Range<usize>) {
        for object in self.heap.old.objects_in(range.clone()) {
            if self.bitmap.is_marked(object) {
                self.scan_part(object, &range);
            }
        }
    }
}

impl<const WHOLE: bool> Worker for Marker<'_, WHOLE> {
    fn stack(&mut self) -> &mut Vec<Task> {
        &mut self.work
    }

    fn work(&mut self, mut budget: usize, is_alone: bool) {
        self.is_alone = is_alone;
        let (mut fetching, mut added, mut scanned) = ([None; PREFETCH_DISTANCE], 0, 0);
        loop {
            while budget > 0
                && added - scanned < PREFETCH_DISTANCE
                && let Some(task) = self.work.pop()
            {
                budget -= 1;
                match task {
                    Task::Object(object) | Task::Unclaimed(object) => {
                        object::prefetch(object);
                        fetching[added % PREFETCH_DISTANCE] = Some((object, matches!(task, Task::Object(_))));
                        added += 1;
                    }
                    Task::Elements(array, chunk) => {
                        budget /= 2;
                        self.scan_part(array, &Task::elements(array, chunk));
                    }
                    Task::Cards(start, size) => self.rescan(start.address()..start.address() + usize::from(size)),
                }
            }
            let Some((object, is_claimed)) = fetching[scanned % PREFETCH_DISTANCE].take() else { return };
            scanned += 1;
            self.scan(object, is_claimed);
        }
    }

    fn helper(&self) -> Self {
        Marker::new(self.heap, self.bitmap, self.workers, self.discovered.soft_cutoff)
    }

    fn absorb(&mut self, mut helper: Self) {
        self.straddlers.append(&mut helper.straddlers);
        self.discovered.absorb(helper.discovered);
    }
}

impl<const WHOLE: bool> Tracer for Marker<'_, WHOLE> {
    #[inline(always)]
    fn is_live(&self, object: ObjectRef) -> bool {
        (!WHOLE && self.heap.is_young(object)) || self.bitmap.is_marked(object)
    }

    #[inline(always)]
    fn keep(&mut self, slot: Slot) {
        let Some(object) = slot.get().filter(|&object| !self.is_live(object)) else { return };
        // Beside other workers, one atomic instruction both claims and marks an object, when it is scanned.
        let task =
            if self.is_alone && self.bitmap.claim(object) { Task::Object(object) } else { Task::Unclaimed(object) };
        self.work.push(task);
    }

    fn drain(&mut self) {
        self.workers.drain(self);
    }

    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }
}
