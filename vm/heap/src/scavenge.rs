//! The copying collection of the young generation, with ageing and promotion.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::cards;
use crate::heap::{Heap, Host, State};
use crate::object::{self, ObjectRef, Slot, mark, reference};
use crate::old::{Contiguous, OldAllocator};
use crate::policy::AgeTable;
use crate::references::{self, Discovered, Tracer};
use crate::shape::ShapeKind;
use crate::space::Space;

struct Scavenge<'a, Old> {
    young_start: usize,
    to: &'a Space,
    to_end: usize,
    old: Old,
    tenuring_threshold: u64,
    bytes_by_age: AgeTable,
    /// Copies whose fields are still to be scanned.
    work: Vec<ObjectRef>,
    /// Objects for which there was no room anywhere.
    stuck: Vec<ObjectRef>,
    discovered: Discovered,
}

/// Returns false on a promotion failure, after which only a full collection may follow.
pub(crate) fn collect(heap: &Heap, state: &mut State, host: &mut dyn Host) -> bool {
    let (from, to) = heap.survivors();
    let old_used = heap.old.start..heap.old.top();
    let mut scavenge = Scavenge {
        young_start: heap.eden.start,
        to,
        to_end: to.end(),
        old: Contiguous { space: &heap.old, offsets: &mut state.offsets, bound: heap.old.limit },
        tenuring_threshold: state.tenuring_threshold as u64,
        bytes_by_age: AgeTable::default(),
        work: Vec::new(),
        stuck: Vec::new(),
        discovered: Discovered::new(state.soft_cutoff),
    };

    // Cards come first: scanning a promoted object dirties cards that must not be cleaned again.
    cards::take_dirty(old_used, |dirty| {
        for object in scavenge.old.offsets.objects_in(dirty.clone()) {
            scavenge.scan_part(object, &dirty);
        }
    });
    host.strong_roots(&mut |slot| scavenge.keep(slot));
    scavenge.keep(heap.pending());
    for shape in heap.shapes.lock().iter().filter(|shape| shape.has_young_roots.load(Relaxed)) {
        shape.roots().for_each(|slot| scavenge.keep(slot));
        shape.has_young_roots.store(shape.roots().filter_map(Slot::get).any(|root| heap.is_young(root)), Relaxed);
    }
    scavenge.drain();
    references::process(&mut scavenge, heap, host);

    for object in &scavenge.stuck {
        object.mark().fetch_and(!mark::FORWARDED, Relaxed);
    }
    let succeeded = scavenge.stuck.is_empty();
    state.tenuring_threshold = heap.config.tenuring_threshold(&scavenge.bytes_by_age, to.capacity());
    heap.old.grow_to(heap.old.used());
    if succeeded {
        heap.eden.set_top(heap.eden.start);
        from.set_top(from.start);
        heap.swap_survivors();
    }
    succeeded
}

impl<Old: OldAllocator> Scavenge<'_, Old> {
    #[inline(always)]
    fn is_condemned(&self, object: ObjectRef) -> bool {
        let address = object.address();
        address >= self.young_start && !(self.to.start..self.to_end).contains(&address)
    }

    #[inline(always)]
    fn evacuate(&mut self, object: ObjectRef) -> ObjectRef {
        let header = object.mark().load(Relaxed);
        if header & mark::FORWARDED != 0 {
            // SAFETY: a forwarded mark word with no lock state holds the copy.
            let copy = unsafe { ObjectRef::from_bits((header >> 32) as u32) };
            return copy.filter(|_| header & mark::LOCK_MASK == 0).unwrap_or(object);
        }
        let size = object.size();
        let age = header >> mark::AGE_SHIFT & mark::MAX_AGE;
        let survivor = if age < self.tenuring_threshold { self.to.bump(size, self.to_end) } else { None };
        let Some(address) = survivor.or_else(|| self.old.allocate(size)) else { return self.leave_in_place(object) };
        object::copy(object.address(), address, size);
        let copy = ObjectRef::at(address);
        if survivor.is_some() {
            let new_age = (age + 1).min(mark::MAX_AGE);
            copy.mark().store(header + ((new_age - age) << mark::AGE_SHIFT), Relaxed);
            self.bytes_by_age[new_age as usize] += size;
        }
        object.mark().store(u64::from(copy.bits()) << 32 | mark::FORWARDED, Relaxed);
        if copy.shape().kind != ShapeKind::PrimitiveArray {
            self.work.push(copy);
        }
        copy
    }

    #[cold]
    fn leave_in_place(&mut self, object: ObjectRef) -> ObjectRef {
        object.mark().fetch_or(mark::FORWARDED, Relaxed);
        self.stuck.push(object);
        self.work.push(object);
        object
    }

    /// Scans the part of an old object that lies in dirty cards.
    fn scan_part(&mut self, object: ObjectRef, dirty: &Range<usize>) {
        object
            .for_each_run(|run| Slot::each(run.start.max(dirty.start)..run.end.min(dirty.end), |slot| self.keep(slot)));
        if let ShapeKind::Reference(strength) = object.shape().kind
            && dirty.contains(&object.field(reference::REFERENT).address())
        {
            references::trace_referent(self, object, strength);
        }
    }
}

impl<Old: OldAllocator> Tracer for Scavenge<'_, Old> {
    fn is_live(&self, object: ObjectRef) -> bool {
        !self.is_condemned(object) || object.mark().load(Relaxed) & mark::FORWARDED != 0
    }

    #[inline(always)]
    fn keep(&mut self, slot: Slot) {
        let Some(mut object) = slot.get() else { return };
        if self.is_condemned(object) {
            object = self.evacuate(object);
            slot.set(Some(object));
        }
        if object.address() >= self.young_start && slot.address() < self.young_start {
            cards::mark(slot.address());
        }
    }

    fn drain(&mut self) {
        while let Some(object) = self.work.pop() {
            object.for_each_strong_slot(
                #[inline(always)]
                |slot| self.keep(slot),
            );
            if let ShapeKind::Reference(strength) = object.shape().kind {
                references::trace_referent(self, object, strength);
            }
        }
    }

    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }
}
