//! When class metadata sets off a collection, and its limit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rjvm_classfile::ClassFile;
use rjvm_heap::Collection;
use rjvm_heap::memory::{CLASS_SPACE, METASPACE};
use rjvm_jit::{Dispatch, Link};

use super::collector::{Collector, Family};
use super::{collect, concurrent, out_of_memory};
use crate::base::vm::vm;
use crate::model::class::{Class, Field, Method};
use crate::model::exception::Result;
use crate::model::thread::safepoint::stop_the_world;

/// The address space kept back for what classes add as they run, and for the JDK's classes.
const RESERVE: usize = 16 << 20;

/// How far past the limit the boot loader may generate classes, which lambdas and string concatenation need while
/// the program handles the error.
const BOOT_ALLOWANCE: usize = 4 << 20;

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

/// How much of a class file counts as metadata. Its text doesn't on HotSpot, whose limits users bring.
pub fn counted_bytes(file: &ClassFile) -> usize {
    file.bytes.len() - file.constants.text_bytes
}

/// What a new class will take.
#[derive(Clone, Copy)]
pub struct Demand {
    /// Its tables, in the class space.
    pub tables: usize,
    /// All else: its class file, its members and its links.
    pub other: usize,
    pub is_for_boot_loader: bool,
}

impl Demand {
    pub fn of(file: &ClassFile, superclass: Option<&Class>, is_for_boot_loader: bool) -> Demand {
        let inherited = superclass.map_or(0, |superclass| superclass.dispatch.vtable_length());
        let members = file.methods.len() * size_of::<Method>() + file.fields.len() * size_of::<Field>();
        Demand {
            tables: size_of::<Dispatch>() + size_of::<u32>() * (inherited + file.methods.len()),
            other: counted_bytes(file) + members + file.constants.count_to_last_resolvable() * size_of::<Link>(),
            is_for_boot_loader,
        }
    }
}

/// The name of the space that has no room for it.
fn full_space(demand: Demand) -> Option<&'static str> {
    let limit = vm().options.flags.max_metaspace_size.get();
    let allowance = if demand.is_for_boot_loader { BOOT_ALLOWANCE } else { 0 };
    let is_over_limit = limit > 0 && committed() + demand.tables + demand.other > limit.saturating_add(allowance);
    if !CLASS_SPACE.has_room(demand.tables, RESERVE) {
        Some("Compressed class space")
    } else if is_over_limit || !METASPACE.has_room(demand.other, RESERVE) {
        Some("Metaspace")
    } else {
        None
    }
}

/// Comes before any class is made, except the JDK's own and their arrays of one dimension. Those are bounded in
/// number, and reporting the error may need them.
pub fn make_room(demand: Demand) -> Result<()> {
    let is_due = || committed() > mark() || full_space(demand).is_some();
    let is_due_now = is_due();
    let was_due = WAS_DUE.swap(is_due_now, Relaxed);
    if !is_due_now {
        return Ok(());
    }
    // A cycle is tried first. It can't unload young classes, so only a full collection raises the mark.
    if Collector::current().family == Family::Concurrent && full_space(demand).is_none() && committed() < mark() / 2 * 3
    {
        if !was_due {
            concurrent::demand_cycle();
        }
        return Ok(());
    }
    stop_the_world(|world| {
        if is_due() {
            collect::collect_in(world, Collection::Full, "Metadata GC Threshold");
        }
        if full_space(demand).is_some() {
            // From far enough in the future, every soft reference is stale. The collection resets the clock.
            collect::SOFT_CLOCK.store(i64::MAX, Relaxed);
            collect::collect_in(world, Collection::Full, "Metadata GC Clear Soft References");
        }
    });
    full_space(demand).map_or(Ok(()), |space| Err(out_of_memory::limit_reached(space)))
}
