//! The marking phase of a full collection. It also finds the classes that are dead.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::heap::{Heap, Host};
use crate::mark_bitmap::MarkBitmap;
use crate::object::{self, ObjectRef, Slot};
use crate::references::{self, Discovered, Tracer};
use crate::shape::{Shape, ShapeKind};

/// How many objects are being fetched from memory while one is scanned.
const PREFETCH_DISTANCE: usize = 8;

struct Marker<'a> {
    bitmap: &'a mut MarkBitmap,
    work: Vec<ObjectRef>,
    discovered: Discovered,
}

pub(crate) fn mark_live(heap: &Heap, bitmap: &mut MarkBitmap, soft_cutoff: i64, host: &mut dyn Host) {
    let mut marker = Marker { bitmap, work: Vec::new(), discovered: Discovered::new(soft_cutoff) };
    for shape in heap.shapes.lock().iter().filter(|shape| shape.pinned.load(Relaxed)) {
        marker.keep_class(shape);
    }
    host.strong_roots(&mut |slot| marker.keep(slot));
    marker.keep(heap.pending());
    marker.drain();
    references::process(&mut marker, heap, host);
    heap.shapes.lock().retain(|shape| {
        let is_live = shape.marked.swap(false, Relaxed);
        if !is_live {
            shape.roots().for_each(|slot| slot.set(None));
        }
        is_live
    });
}

impl Marker<'_> {
    #[inline(always)]
    fn keep_class(&mut self, shape: &'static Shape) {
        if !shape.marked.load(Relaxed) {
            self.mark_class(shape);
        }
    }

    #[cold]
    fn mark_class(&mut self, shape: &'static Shape) {
        shape.marked.store(true, Relaxed);
        shape.roots().for_each(|slot| self.keep(slot));
    }

    #[inline(always)]
    fn scan(&mut self, object: ObjectRef) {
        let shape = object.shape();
        self.bitmap.mark_whole(object, object.size());
        self.keep_class(shape);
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
}

impl Tracer for Marker<'_> {
    fn is_live(&self, object: ObjectRef) -> bool {
        self.bitmap.is_marked(object)
    }

    #[inline(always)]
    fn keep(&mut self, slot: Slot) {
        if let Some(object) = slot.get()
            && self.bitmap.claim(object)
        {
            self.work.push(object);
        }
    }

    fn drain(&mut self) {
        let mut fetching = VecDeque::with_capacity(PREFETCH_DISTANCE);
        loop {
            while fetching.len() < PREFETCH_DISTANCE
                && let Some(object) = self.work.pop()
            {
                object::prefetch(object);
                fetching.push_back(object);
            }
            let Some(object) = fetching.pop_front() else { return };
            self.scan(object);
        }
    }

    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }
}
