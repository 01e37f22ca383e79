//! The copying collection of the young generation, with ageing and promotion, by 1 to N workers.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::barrier;
use crate::birth::Births;
use crate::buffer::Buffer;
use crate::cards;
use crate::heap::{Extent, Heap, Host, Observer, State};
use crate::object::{self, Header, Object, Slot, mark};
use crate::old::Old;
use crate::policy::AgeTable;
use crate::references::{self, Discovered, Tracer};
use crate::shape::ShapeKind;
use crate::space::Space;
use crate::workers::{Task, Worker};

const BUFFER_SIZE: usize = 32 << 10;
/// The most bytes of dirty cards in one task.
const CARDS_TASK: usize = 8 * cards::SIZE;
/// How far down the stack objects' referents are fetched from memory.
const PREFETCH_DISTANCE: usize = 12;

struct Scavenge<'a> {
    heap: &'a Heap,
    births: Option<Births>,
    young_start: usize,
    to_space: Range<usize>,
    to: Buffer<'a, Space>,
    old: Buffer<'a, Old>,
    tenuring_threshold: u64,
    /// Objects of this size are known not to fit in the to-space.
    too_large_to_survive: usize,
    is_alone: bool,
    bytes_by_age: AgeTable,
    /// Copies whose fields are still to be scanned, and dirty cards.
    work: Vec<Task>,
    /// Objects for which there was no room anywhere.
    stuck: Vec<Object>,
    discovered: Discovered,
}

/// Returns false on a promotion failure, after which only a full collection may follow.
pub(crate) fn collect(heap: &Heap, state: &mut State, host: &mut dyn Host, observer: &mut dyn Observer) -> bool {
    let (from, to) = heap.survivors();
    let to_buffer = object::align(BUFFER_SIZE.min(to.capacity() / (8 * heap.config.young_workers)));
    let buffers = (Buffer::new(to, to_buffer), Buffer::new(&heap.old, BUFFER_SIZE));
    let mut scavenge = Scavenge::new(heap, buffers, state.tenuring_threshold as u64, state.soft_cutoff);

    // Cards are cleaned first: scanning a promoted object dirties cards that must stay so.
    cards::take_dirty(heap.old.space.occupied(), |dirty| {
        let task = |start| Task::Cards(Object::at(start), CARDS_TASK.min(dirty.end - start) as u16);
        scavenge.work.extend(dirty.clone().step_by(CARDS_TASK).map(task));
        state.cycle.note_modified(dirty);
    });
    heap.young_workers.scan_stacks(&mut scavenge, host.stacks(), Extent::Young, Scavenge::keep);
    host.strong_roots(Extent::Young, &mut |slot| scavenge.keep(slot));
    scavenge.keep(heap.pending());
    heap.young_shapes.lock().retain(|shape| {
        shape.roots().for_each(|slot| scavenge.keep(slot));
        let stays = shape.roots().any(|slot| heap.holds_young(slot));
        shape.has_young_roots.store(stays, Relaxed);
        stays
    });
    scavenge.drain();
    observer.references_processed(&references::process(&mut scavenge, Extent::Young, heap, host));
    scavenge.to.retire();
    scavenge.old.retire();
    scavenge.old.filled.drain(..).for_each(|promoted| state.cycle.note_allocated(heap, promoted));

    for object in &scavenge.stuck {
        object.mark().fetch_and(!mark::FORWARDED, Relaxed);
    }
    let succeeded = scavenge.stuck.is_empty();
    let desired = to.capacity() * heap.config.target_survivor_percent / 100;
    state.tenuring_threshold = heap.config.tenuring_threshold(&scavenge.bytes_by_age, desired);
    observer.aged(desired, state.tenuring_threshold, &scavenge.bytes_by_age);
    heap.old.space.grow_to(heap.old.space.used());
    if succeeded {
        heap.eden.set_top(heap.eden.start);
        from.set_top(from.start);
        heap.swap_survivors();
    }
    succeeded
}

/// Where an object with this forwarded mark word is now.
#[inline(always)]
fn forwardee(object: Object, header: u64) -> Object {
    let copy = Object::of_bits((header >> 32) as u32);
    copy.filter(|_| header & mark::LOCK_MASK == 0).unwrap_or(object)
}

impl<'a> Scavenge<'a> {
    fn new(heap: &'a Heap, (to, old): (Buffer<'a, Space>, Buffer<'a, Old>), threshold: u64, soft_cutoff: i64) -> Self {
        Scavenge {
            heap,
            births: heap.births,
            young_start: heap.eden.start,
            to_space: to.destination.start..to.destination.end(),
            to,
            old,
            tenuring_threshold: threshold,
            too_large_to_survive: usize::MAX,
            is_alone: true,
            bytes_by_age: AgeTable::default(),
            work: Vec::new(),
            stuck: Vec::new(),
            discovered: Discovered::new(soft_cutoff),
        }
    }

    #[inline(always)]
    fn is_condemned(&self, object: Object) -> bool {
        let address = object.address();
        address >= self.young_start && !self.to_space.contains(&address)
    }

    /// Replaces the mark word, or returns the one that another worker put there first.
    #[inline(always)]
    fn claim(&self, object: Object, header: u64, forwarded: u64) -> Result<u64, u64> {
        if self.is_alone {
            object.mark().store(forwarded, Relaxed);
            return Ok(header);
        }
        object.mark().compare_exchange(header, forwarded, Relaxed, Relaxed)
    }

    /// The address is published before the copy is made: only the worker that makes it reads it.
    #[inline(always)]
    fn evacuate(&mut self, object: Object) -> Object {
        let header = object.mark().load(Relaxed);
        if header & mark::FORWARDED != 0 {
            return forwardee(object, header);
        }
        let (size, shape) = (object.size(), object.shape());
        let age = header >> mark::AGE_SHIFT & mark::MAX_AGE;
        let mut survivor = None;
        if age < self.tenuring_threshold && size < self.too_large_to_survive {
            survivor = self.to.allocate(size);
            if survivor.is_none() {
                self.too_large_to_survive = size;
            }
        }
        let Some(address) = survivor.or_else(|| self.old.allocate(size)) else {
            return self.leave_in_place(object, header);
        };
        let copy = Object::at(address);
        if let Err(winner) = self.claim(object, header, u64::from(copy.bits()) << 32 | mark::FORWARDED) {
            if survivor.is_some() {
                self.to.undo(address, size)
            } else {
                self.old.undo(address, size)
            }
            return forwardee(object, winner);
        }
        object::copy_body(object.address(), address, size);
        let mut header = Header { mark: header, ..object.header() };
        if let Some(births) = &self.births {
            header = births.stamp(object, header);
        }
        if survivor.is_some() {
            let new_age = (age + 1).min(mark::MAX_AGE);
            header.mark += (new_age - age) << mark::AGE_SHIFT;
            self.bytes_by_age[new_age as usize] += size;
        } else {
            self.old.destination.record(address, size);
        }
        copy.set_header(header);
        if shape.plain > 1 || (shape.plain == 0 && shape.kind != ShapeKind::PrimitiveArray) {
            self.work.push(Task::Object(copy));
        }
        copy
    }

    #[cold]
    fn leave_in_place(&mut self, object: Object, header: u64) -> Object {
        if let Err(winner) = self.claim(object, header, header | mark::FORWARDED) {
            return forwardee(object, winner);
        }
        self.stuck.push(object);
        self.work.push(Task::Object(object));
        object
    }

    #[inline(always)]
    fn scan(&mut self, object: Object) {
        let kind = object.shape().kind;
        if kind == ShapeKind::ObjectArray && Task::split(object, &mut self.work) {
            return;
        }
        object.for_each_strong_slot(
            #[inline(always)]
            |slot| self.keep(slot),
        );
        if let ShapeKind::Reference(strength) = kind {
            references::trace_referent(self, object, strength);
        }
    }

    #[inline(never)]
    fn scan_cards(&mut self, dirty: Range<usize>) {
        self.heap.old.objects_in(dirty.clone()).for_each(|object| self.scan_part(object, &dirty));
    }
}

impl Worker for Scavenge<'_> {
    fn stack(&mut self) -> &mut Vec<Task> {
        &mut self.work
    }

    fn work(&mut self, budget: usize, is_alone: bool) {
        self.is_alone = is_alone;
        for _ in 0..budget {
            if let Some(&Task::Object(later)) = self.work.get(self.work.len().wrapping_sub(PREFETCH_DISTANCE)) {
                later
                    .for_each_plain_slot(later.shape().plain, |slot| slot.get().into_iter().for_each(object::prefetch));
            }
            match self.work.pop() {
                Some(Task::Object(object)) => self.scan(object),
                Some(Task::Elements(array, chunk)) => self.scan_part(array, &Task::elements(array, chunk)),
                Some(Task::Cards(start, size)) => self.scan_cards(start.address()..start.address() + usize::from(size)),
                None => break,
            }
        }
    }

    fn helper(&self) -> Self {
        let buffers = (self.to.another(), self.old.another());
        Scavenge::new(self.heap, buffers, self.tenuring_threshold, self.discovered.soft_cutoff)
    }

    fn absorb(&mut self, mut helper: Self) {
        helper.to.retire();
        helper.old.retire();
        self.old.filled.append(&mut helper.old.filled);
        self.bytes_by_age.iter_mut().zip(helper.bytes_by_age).for_each(|(total, bytes)| *total += bytes);
        self.stuck.append(&mut helper.stuck);
        self.discovered.absorb(helper.discovered);
    }
}

impl Tracer for Scavenge<'_> {
    fn is_live(&self, object: Object) -> bool {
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
            barrier::stored_at(slot.address());
        }
    }

    fn drain(&mut self) {
        self.heap.young_workers.drain(self);
    }

    fn discovered(&mut self) -> &mut Discovered {
        &mut self.discovered
    }
}
