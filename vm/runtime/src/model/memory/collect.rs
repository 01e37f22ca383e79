//! Running a collection, and what the VM does before and after one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use parking_lot::{Condvar, Mutex};
use rjvm_classfile::descriptor::Kind;
use rjvm_heap::{Collection, Exhausted, Extent, Host, Observer};

use super::collector::{Collector, Family};
use super::roots::Roots;
use super::{out_of_memory, sites};
use crate::base::vm::vm;
use crate::model::class::Loader;
use crate::model::events::{self, Recording};
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::known;
use crate::model::scope::scope;
use crate::model::thread::safepoint::{World, stop_the_world_for};
use crate::model::thread::{Thread, blocking, monitor};

/// The uptime in milliseconds at the last collection, which soft references record when used.
pub static SOFT_CLOCK: AtomicI64 = AtomicI64::new(0);
static HAS_PENDING: Mutex<bool> = Mutex::new(false);
static PENDING_CHANGED: Condvar = Condvar::new();

pub(super) fn run<T>(
    world: &World,
    recording: &mut dyn Recording,
    collect: impl FnOnce(&mut dyn Host, &mut dyn Observer) -> T,
) -> T {
    Thread::current().assert_unguarded();
    assert!(world.may_move_objects, "native code may hold an array's address");
    world.threads.iter().for_each(|thread| thread.context.tlab.retire());
    monitor::deflate_idle(world);
    let mut roots = Roots { world, has_run_full: false };
    let result = collect(&mut roots, recording);
    monitor::rehash(world, if roots.has_run_full { Extent::All } else { Extent::Young });
    if roots.has_run_full {
        review_sites(world, recording, true);
    }
    SOFT_CLOCK.store(vm().uptime().as_millis() as i64, Relaxed);
    if let Some(class) = Loader::boot().loaded(known::SOFT_REFERENCE.0) {
        let offset = known::SOFT_CLOCK.offset_in(|| class);
        // SAFETY: this is the offset of a static long.
        scope(|| unsafe { class.mirror().write(offset, Kind::Long, SOFT_CLOCK.load(Relaxed).into()) });
    }
    if !vm().heap.pending().is_empty() {
        *HAS_PENDING.lock() = true;
        PENDING_CHANGED.notify_all();
    }
    super::concurrent::call();
    result
}

/// After a full collection, or a concurrent cycle.
pub(super) fn review_sites(world: &World, recording: &dyn Recording, is_full: bool) {
    recording.old_generation_collected(world, is_full);
    if sites::are_due_for_reclaiming() {
        sites::reclaim(world);
    }
}

/// HotSpot's name for the safepoint.
fn operation(parallel: &'static str, other: &'static str) -> &'static str {
    if Collector::current().family == Family::Parallel { parallel } else { other }
}

/// Does nothing in a critical section.
pub fn collect_in(world: &World, collection: Collection, cause: &'static str) {
    if Thread::current().is_in_critical_section() {
        return;
    }
    // SAFETY: the world is stopped, and `run` retires the buffers and shows every root.
    run(world, &mut *events::watcher().collecting(cause), |host, observer| unsafe {
        vm().heap.collect(collection, host, observer)
    });
}

pub fn collect(collection: Collection, cause: &'static str) {
    stop_the_world_for(operation("ParallelGCSystemGC", "GenCollectFull"), |world| collect_in(world, collection, cause));
}

/// At the end of a critical section.
pub fn collect_if_owed() {
    let thread = Thread::current();
    if !thread.is_in_critical_section() && thread.owes_collection.take() {
        collect(Collection::Young, "GCLocker Initiated GC");
    }
}

/// Memory for an object that doesn't fit in the thread's buffer.
#[cold]
pub fn allocate_slowly(size: usize) -> Result<usize> {
    let (heap, thread) = (&vm().heap, Thread::current());
    let stress_interval = vm().options.flags.stress_interval.get();
    if stress_interval > 0 && !thread.must_not_collect.get() {
        static ALLOCATIONS: AtomicUsize = AtomicUsize::new(1);
        let count = ALLOCATIONS.fetch_add(1, Relaxed);
        if count.is_multiple_of(stress_interval) {
            collect(
                if (count / stress_interval).is_multiple_of(8) { Collection::Full } else { Collection::Young },
                "Scavenge A Lot",
            );
        }
    }
    let attempt = || {
        let address = heap.allocate(&thread.context.tlab, size);
        // Under stress no buffer is kept, so that every allocation is counted.
        if stress_interval > 0 {
            thread.context.tlab.retire();
        }
        address
    };
    let collect_and_attempt = |world: &World| {
        // SAFETY: as in `collect_in`.
        let collect = |host: &mut dyn Host, observer: &mut dyn Observer| unsafe {
            heap.collect_and_allocate(size, host, observer).inspect(|_| thread.context.tlab.count(size))
        };
        // Another thread may have collected while this one waited for its turn.
        let outcome =
            attempt().map_or_else(|| run(world, &mut *events::watcher().collecting("Allocation Failure"), collect), Ok);
        if outcome == Err(Exhausted::HeapSpace) {
            events::watcher().out_of_memory(world, out_of_memory::HEAP_SPACE);
        }
        outcome
    };
    let outcome = match attempt() {
        Some(address) => Ok(address),
        None if thread.must_not_collect.get() => Err(Exhausted::HeapSpace),
        None if thread.is_in_critical_section() => {
            thread.owes_collection.set(true);
            heap.allocate_tenured(&thread.context.tlab, size).ok_or(Exhausted::HeapSpace)
        }
        None => {
            stop_the_world_for(operation("ParallelGCFailedAllocation", "GenCollectForAllocation"), collect_and_attempt)
        }
    };
    outcome.map_err(|why| match why {
        Exhausted::HeapSpace => out_of_memory::heap_exhausted(),
        Exhausted::OverheadLimit => out_of_memory::limit_reached("GC overhead limit exceeded"),
    })
}

pub fn take_pending_references() -> Option<Handle> {
    *HAS_PENDING.lock() = false;
    let head = Handle::from_slot(vm().heap.pending());
    vm().heap.pending().set(None);
    head
}

pub fn wait_for_pending_references() {
    blocking(|| PENDING_CHANGED.wait_while(&mut HAS_PENDING.lock(), |has_pending| !*has_pending));
}
