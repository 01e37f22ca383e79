//! Soft, weak, final and phantom references, for every collector.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::heap::{Extent, Heap, Host};
use crate::object::reference::{DISCOVERED, NEXT, REFERENT, TIMESTAMP};
use crate::object::{Object, Slot};
use crate::shape::{ShapeKind, Strength};

/// A collector in the middle of tracing.
pub(crate) trait Tracer: Sized {
    /// Whether the object has been reached, or is outside what is being collected.
    fn is_live(&self, object: Object) -> bool;
    /// Treats the slot as a strong reference.
    fn keep(&mut self, slot: Slot);
    /// Traces from all that has been kept.
    fn drain(&mut self);
    fn discovered(&mut self) -> &mut Discovered;

    /// Traces from the part of an object that lies in `range`.
    fn scan_part(&mut self, object: Object, range: &Range<usize>) {
        object.for_each_run(
            #[inline(always)]
            |run| {
                let slots = (run.start.max(range.start)..run.end.min(range.end)).step_by(4);
                for address in slots {
                    self.keep(object.field(address - object.address()));
                }
            },
        );
        if let ShapeKind::Reference(strength) = object.shape().kind
            && range.contains(&object.field(REFERENT).address())
        {
            trace_referent(self, object, strength);
        }
    }
}

/// The `Reference` objects whose referents were not yet reached when they were traced.
pub(crate) struct Discovered {
    /// Soft references last used before this time are cleared.
    pub soft_cutoff: i64,
    lists: [Vec<Object>; 4],
}

impl Discovered {
    pub fn new(soft_cutoff: i64) -> Discovered {
        Discovered { soft_cutoff, lists: Default::default() }
    }

    pub fn absorb(&mut self, other: Discovered) {
        self.lists.iter_mut().zip(other.lists).for_each(|(list, more)| list.extend(more));
    }

    /// For a tracer that scans some objects twice.
    pub fn remove_duplicates(&mut self) {
        for list in &mut self.lists {
            list.sort_unstable();
            list.dedup();
        }
    }
}

/// Traces a `Reference`'s referent now, or leaves it for [`process`].
pub(crate) fn trace_referent(tracer: &mut impl Tracer, reference: Object, strength: Strength) {
    let slot = reference.field(REFERENT);
    let Some(referent) = slot.get() else { return };
    let is_strong = match strength {
        // SAFETY: a soft reference has this field.
        Strength::Soft => {
            (unsafe { *((reference.address() + TIMESTAMP) as *const i64) }) >= tracer.discovered().soft_cutoff
        }
        // It is waiting for the finalizer thread.
        Strength::Final => reference.field(NEXT).get().is_some(),
        Strength::Weak | Strength::Phantom => false,
    };
    if is_strong || tracer.is_live(referent) {
        tracer.keep(slot);
    } else {
        tracer.discovered().lists[strength as usize].push(reference);
    }
}

/// How many references of each [`Strength`] were discovered, and how many of those proved to have a live referent.
#[derive(Default)]
pub struct Processed {
    pub discovered: [usize; 4],
    pub dropped: [usize; 4],
    pub time: Duration,
}

/// Clears or revives what only references and weak roots reach, and adds them to the pending list.
pub(crate) fn process(tracer: &mut impl Tracer, extent: Extent, heap: &Heap, host: &mut dyn Host) -> Processed {
    use Strength::*;
    let (started, mut processed) = (Instant::now(), Processed::default());
    // What finalization revives may hold soft and weak references of its own, hence the second round.
    for strength in [Soft, Weak, Final, Soft, Weak, Phantom] {
        loop {
            let mut list = std::mem::take(&mut tracer.discovered().lists[strength as usize]);
            if list.is_empty() {
                break;
            }
            processed.discovered[strength as usize] += list.len();
            list.retain(|reference| {
                let slot = reference.field(REFERENT);
                let is_dead = slot.get().is_some_and(|referent| !tracer.is_live(referent));
                if !is_dead {
                    processed.dropped[strength as usize] += 1;
                    tracer.keep(slot);
                }
                is_dead
            });
            for reference in list {
                if strength == Final {
                    tracer.keep(reference.field(REFERENT));
                    reference.field(NEXT).write(Some(reference));
                } else {
                    reference.field(REFERENT).set(None);
                }
                reference.field(DISCOVERED).write(heap.pending().get());
                heap.pending().set(Some(reference));
            }
            tracer.drain();
        }
    }
    let mut clear_if_dead = |slot: Slot| match slot.get() {
        Some(object) if !tracer.is_live(object) => slot.set(None),
        _ => tracer.keep(slot),
    };
    host.weak_roots(extent, &mut clear_if_dead);
    if extent == Extent::All {
        heap.shapes.lock().iter().flat_map(|shape| shape.weak_roots()).for_each(clear_if_dead);
    }
    Processed { time: started.elapsed(), ..processed }
}
