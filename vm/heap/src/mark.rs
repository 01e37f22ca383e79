//! Marking, by 1 to N workers: of the whole heap for a full collection, and of the old generation for a
//! concurrent cycle. Both also find the classes that are dead.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::compact::REGION;
use crate::heap::{Extent, Heap, Host, Observer};
use crate::mark_bitmap::MarkBitmap;
use crate::object::{self, Object, Slot};
use crate::processor::with_bit_instructions;
use crate::references::{self, Discovered, Tracer};
use crate::shape::{Life, Shape, ShapeKind};
use crate::workers::{Task, Worker, Workers};

/// How many objects are being fetched from memory while one is scanned.
const PREFETCH_DISTANCE: usize = 16;
/// In bytes.
const NEAR: usize = 256;
/// How many near objects may wait to be scanned. Any more become tasks.
const MOST_NEAR: usize = 8;

/// Unless it marks the `WHOLE` heap, it takes young objects to be alive.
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
    for shape in heap.shapes.lock().iter().filter(|shape| shape.life() == Life::Permanent) {
        marker.keep_class(shape);
    }
    marker.keep_roots(host);
    marker.drain();
    observer.references_processed(&references::process(&mut marker, Extent::All, heap, host));
    forget_unmarked_classes(heap);
    marker.straddlers
}

pub(crate) fn forget_unmarked_classes(heap: &Heap) {
    heap.shapes.lock().retain(|shape| {
        let is_live = shape.marked.swap(false, Relaxed);
        if !is_live {
            shape.advance(Life::Live, Life::Dead);
            shape.roots().for_each(|slot| slot.set(None));
        }
        is_live
    });
    heap.young_shapes.lock().retain(|shape| shape.life() != Life::Dead);
}

impl<'a, const WHOLE: bool> Marker<'a, WHOLE> {
    pub fn new(heap: &'a Heap, bitmap: &'a MarkBitmap, workers: &'a Workers, soft_cutoff: i64) -> Self {
        let discovered = Discovered::new(soft_cutoff);
        Marker { heap, bitmap, workers, is_alone: true, work: Vec::new(), discovered, straddlers: Vec::new() }
    }

    pub fn keep_roots(&mut self, host: &mut dyn Host) {
        self.workers.scan_stacks(self, host.stacks(), Extent::All, Self::keep);
        host.strong_roots(Extent::All, &mut |slot| self.keep(slot));
        self.keep(self.heap.pending());
    }

    #[inline(always)]
    pub fn keep_class(&mut self, shape: &'static Shape) {
        if !shape.marked.load(Relaxed) {
            self.mark_class(shape);
        }
    }

    #[cold]
    pub fn mark_class(&mut self, shape: &'static Shape) {
        shape.marked.store(true, Relaxed);
        shape.strong_roots().for_each(|slot| self.keep(slot));
    }

    /// Says whether it was not marked before.
    #[inline(always)]
    fn mark(&mut self, bitmap: MarkBitmap, object: Object, size: usize) -> bool {
        let is_new = bitmap.mark_object(object, size, self.is_alone);
        if WHOLE && is_new && object.address() % REGION + size > REGION {
            self.straddlers.push(object.address()..object.address() + size);
        }
        is_new
    }

    #[inline(always)]
    fn run_tasks(&mut self, mut budget: usize) {
        let (mut fetching, mut added, mut scanned) = ([None; PREFETCH_DISTANCE], 0, 0);
        loop {
            while budget > 0
                && added - scanned < PREFETCH_DISTANCE
                && let Some(task) = self.work.pop()
            {
                budget -= 1;
                match task {
                    Task::Object(object) => {
                        // What it refers to often lies just behind it.
                        [0, 64, 128].into_iter().for_each(|offset| object::prefetch_at(object.address() + offset));
                        fetching[added % PREFETCH_DISTANCE] = Some(object);
                        added += 1;
                    }
                    Task::Elements(array, chunk) => {
                        budget /= 2;
                        self.scan_part(array, &Task::elements(array, chunk));
                    }
                    Task::Cards(start, size) => self.rescan(start.address()..start.address() + usize::from(size)),
                }
            }
            let Some(object) = fetching[scanned % PREFETCH_DISTANCE].take() else { return };
            scanned += 1;
            budget = self.scan_cluster(object, budget);
        }
    }

    /// Goes straight on to the objects that it finds, as long as they are close enough to be in
    /// the cache. Returns what is left of `budget`.
    #[inline(always)]
    fn scan_cluster(&mut self, mut object: Object, mut budget: usize) -> usize {
        let (bitmap, reach, young) = (*self.bitmap, self.heap.old.reach, Object::at(self.heap.eden.start));
        let (mut waiting, mut count) = ([object; MOST_NEAR], 0);
        let (mut known, mut plain, mut size) = (std::ptr::null(), 0, 0);
        loop {
            let shape = object.shape();
            // Along a list the processor guesses this branch, and goes ahead without waiting for the shape.
            if !std::ptr::eq(known, shape) {
                self.keep_class(shape);
                (known, plain, size) = (shape, shape.plain, shape.size as usize);
            }
            let mut last = None;
            if plain == 0 {
                if shape.kind == ShapeKind::PrimitiveArray {
                    self.mark(bitmap, object, shape.array_size(object.length()));
                } else {
                    self.scan(object);
                }
            } else if self.mark(bitmap, object, size) {
                object.for_each_plain_slot(
                    plain,
                    #[inline(always)]
                    |slot| {
                        let Some(target) = slot.get() else { return };
                        if WHOLE {
                            reach.note(slot, target);
                        } else if target >= young {
                            return;
                        }
                        if count < MOST_NEAR && target.address().abs_diff(object.address()) < NEAR {
                            if let Some(earlier) = last.replace(target) {
                                waiting[count] = earlier;
                                count += 1;
                            }
                        } else if !bitmap.is_marked(target) {
                            self.work.push(Task::Object(target));
                        }
                    },
                );
            }
            if budget == 0 {
                self.work.extend(waiting[..count].iter().copied().chain(last).map(Task::Object));
                return 0;
            }
            object = match last {
                Some(next) => next,
                None if count == 0 => return budget,
                None => {
                    count -= 1;
                    waiting[count % MOST_NEAR]
                }
            };
            budget -= 1;
        }
    }

    #[inline(never)]
    fn scan(&mut self, object: Object) {
        let shape = object.shape();
        if !self.mark(*self.bitmap, object, object.size()) {
            return;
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
            ShapeKind::Mirror => object.mirrored().into_iter().for_each(|class| self.keep_class(class)),
            _ => {}
        }
    }

    /// Scans again what has been marked in a range of the old generation.
    #[inline(never)]
    fn rescan(&mut self, range: Range<usize>) {
        for object in self.heap.old.objects_in(range.clone()) {
            if self.bitmap.is_marked(object) {
                self.keep_class(object.shape());
                self.scan_part(object, &range);
            }
        }
    }
}

impl<const WHOLE: bool> Worker for Marker<'_, WHOLE> {
    fn stack(&mut self) -> &mut Vec<Task> {
        &mut self.work
    }

    fn work(&mut self, budget: usize, is_alone: bool) {
        self.is_alone = is_alone;
        with_bit_instructions(
            #[inline(always)]
            || self.run_tasks(budget),
        );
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
    fn is_live(&self, object: Object) -> bool {
        (!WHOLE && self.heap.is_young(object)) || self.bitmap.is_marked(object)
    }

    #[inline(always)]
    fn keep(&mut self, slot: Slot) {
        let Some(object) = slot.get() else { return };
        if WHOLE {
            self.heap.old.reach.note(slot, object);
        }
        // Several tasks may name an object. The first to mark it scans it.
        if !self.is_live(object) {
            self.work.push(Task::Object(object));
        }
    }

    fn drain(&mut self) {
        self.workers.drain(self);
    }

    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }
}
