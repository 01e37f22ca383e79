//! When class metadata sets off a collection, and its limit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rjvm_heap::Collection;
use rjvm_heap::memory::{CLASS_SPACE, METASPACE};

use super::collector::{Collector, Family};
use super::{collect, concurrent, out_of_memory};
use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::thread::safepoint::stop_the_world;

/// The address space kept back for what classes add as they run, and for the boot loader.
const RESERVE: usize = 16 << 20;

/// The committed size that sets off the next collection, if it is above `MetaspaceSize`.
static MARK: AtomicUsize = AtomicUsize::new(0);

/// Whether the last class was defined above the mark.
static WAS_DUE: AtomicBool = AtomicBool::new(false);

fn committed() -> usize {
    METASPACE.usage().committed + CLASS_SPACE.usage().committed
}

fn mark() -> usize {
    MARK.load(Relaxed).max(vm().options.flags.metaspace_size.get())
}

/// Moves the mark after a full collection.
pub fn resize() {
    let flags = &vm().options.flags;
    let with_free = |percent: usize| committed().saturating_mul(100).checked_div(100 - percent).unwrap_or(usize::MAX);
    let least = with_free(flags.min_metaspace_free_ratio.get()).max(committed() + (256 << 10));
    MARK.store(mark().min(with_free(flags.max_metaspace_free_ratio.get())).max(least), Relaxed);
}

/// The name of the space that has no room for a class file of this size.
fn full_space(size: usize) -> Option<&'static str> {
    let limit = Some(vm().options.flags.max_metaspace_size.get()).filter(|&limit| limit > 0);
    let is_used_up = |usage: rjvm_heap::memory::ArenaUsage| usage.committed + RESERVE > usage.reserved;
    match is_used_up(CLASS_SPACE.usage()) {
        true => Some("Compressed class space"),
        false => (is_used_up(METASPACE.usage()) || limit.is_some_and(|limit| committed() + size > limit))
            .then_some("Metaspace"),
    }
}

/// Comes before a class is defined. The boot loader is exempt, so that the error can be reported.
pub fn make_room(size: usize) -> Result<()> {
    let is_due = || committed() > mark() || full_space(size).is_some();
    let was_due = WAS_DUE.swap(is_due(), Relaxed);
    if !is_due() {
        return Ok(());
    }
    // A cycle is tried first. It can't unload young classes, so only a full collection raises the mark.
    if Collector::current().family == Family::Concurrent && full_space(size).is_none() && committed() < mark() / 2 * 3 {
        (!was_due).then(concurrent::demand_cycle);
        return Ok(());
    }
    stop_the_world(|world| {
        if is_due() {
            collect::collect_in(world, Collection::Full, "Metadata GC Threshold");
        }
        if full_space(size).is_some() {
            // From far enough in the future, every soft reference is stale. The collection resets the clock.
            collect::SOFT_CLOCK.store(i64::MAX, Relaxed);
            collect::collect_in(world, Collection::Full, "Metadata GC Clear Soft References");
        }
    });
    full_space(size).map_or(Ok(()), |space| Err(out_of_memory::limit_reached(space)))
}
