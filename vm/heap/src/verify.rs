//! A check of the heap's invariants, for use between collections.

use std::sync::atomic::Ordering::Relaxed;

use crate::heap::{Extent, Heap, Host};
use crate::object::{Object, Slot, mark};
use crate::{cards, space};

/// Panics unless every reference leads to the start of an object, and every reference from the old
/// generation to the young one lies in a dirty card.
pub(crate) fn verify(heap: &Heap, host: &mut dyn Host) {
    // SAFETY: the world is stopped.
    let (objects, starts) = (|| unsafe { heap.objects(crate::NoCollection::assumed()) }, &heap.bitmap);
    let all = heap.spaces().into_iter().flat_map(|space| space::walk(space.occupied()));
    for object in all.filter(|&object| !heap.awaits_sweep(object)) {
        let header = object.mark().load(Relaxed);
        assert!(
            header & mark::FORWARDED == 0 && header & mark::LOCK_MASK != 0,
            "{object:x?} has mark word {header:#x}"
        );
        starts.mark_object(object, crate::object::align(1), true);
    }
    let check = |slot: Slot, holder: Option<Object>| {
        let Some(target) = slot.get() else { return };
        let is_object = heap.contains(target.address()) && starts.is_marked(target);
        assert!(is_object, "{slot:x?} of {holder:x?} holds {target:x?}, which is not an object");
        if holder.is_some_and(|holder| !heap.is_young(holder)) && heap.is_young(target) {
            assert!(cards::is_dirty(slot.address()), "{slot:x?} holds the young {target:x?} in a clean card");
        }
    };
    (0..host.stacks().count()).for_each(|index| host.stacks().roots(index, Extent::All, &mut |slot| check(slot, None)));
    host.strong_roots(Extent::All, &mut |slot| check(slot, None));
    host.weak_roots(Extent::All, &mut |slot| check(slot, None));
    heap.shapes.lock().iter().flat_map(|shape| shape.roots()).for_each(|slot| check(slot, None));
    objects().for_each(|object| object.for_each_slot(|slot| check(slot, Some(object))));
    heap.spaces().iter().for_each(|space| starts.clear(space.occupied(), &heap.full_workers));
}
