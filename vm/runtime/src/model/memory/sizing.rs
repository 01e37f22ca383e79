//! From flags to the heap's configuration.

use std::time::Instant;

use rjvm_heap::Config;

use super::collector::{self, Collector, Family};
use crate::base::flags::{Flag, Flags, Origin};
use crate::base::machine;
use crate::base::stage::fail;

const MIN_HEAP: usize = 2 << 20;
/// Beyond this, objects need a larger alignment, which a default must not cost.
const MAX_DEFAULT_HEAP: usize = 29 << 30;

pub fn heap_config(flags: &Flags, started: Instant) -> Config {
    collector::choose(flags).unwrap_or_else(|why| fail(&why));
    let given = |flag: &Flag| Some(flag.get()).filter(|&size| size > 0);
    let memory = std::cell::LazyCell::new(machine::available_memory);
    let share = flags.max_ram_percentage.text().parse().unwrap_or(25.0) / 100.0;
    let young_size = given(&flags.new_size);
    let default_max =
        || ((*memory as f64 * share) as usize).clamp(8 << 20, MAX_DEFAULT_HEAP).max(flags.initial_heap_size.get());
    let max_size = given(&flags.max_heap_size).unwrap_or_else(default_max).next_multiple_of(MIN_HEAP);
    let initial_size = given(&flags.initial_heap_size)
        .unwrap_or_else(|| (*memory / 64).max(8 << 20).max(young_size.unwrap_or(0)).min(max_size));
    if given(&flags.max_heap_size).is_some_and(|size| size < MIN_HEAP) {
        fail("Too small maximum heap");
    }
    if initial_size > max_size {
        fail("Initial heap size set to a larger value than the maximum heap size");
    }
    let initial_size = initial_size.next_multiple_of(MIN_HEAP);
    for (flag, size) in [(&flags.max_heap_size, max_size), (&flags.initial_heap_size, initial_size)] {
        flag.set(size as u64, if flag.is_on() { Origin::CommandLine } else { Origin::Ergonomic });
    }
    let (min_free_percent, max_free_percent) = (flags.min_heap_free_ratio.get(), flags.max_heap_free_ratio.get());
    if min_free_percent > max_free_percent {
        fail(&format!(
            "MinHeapFreeRatio ({min_free_percent}) must be less than or equal to MaxHeapFreeRatio ({max_free_percent})"
        ));
    }
    let Collector { family, young, old } = Collector::of(flags);
    let [young_workers, full_workers] =
        [young, old].map(|generation| if generation.is_parallel { flags.parallel_gc_threads.get() } else { 1 });
    Config {
        initial_size,
        max_size,
        min_young_size: young_size,
        max_young_size: given(&flags.max_new_size),
        target_survivor_percent: flags.target_survivor_ratio.get(),
        min_free_percent,
        max_free_percent,
        soft_millis_per_mib: flags.soft_ref_lru_policy.get(),
        overhead_limit: (family != Family::Serial && flags.use_gc_overhead_limit.is_on())
            .then(|| (flags.gc_time_limit.get(), flags.gc_heap_free_limit.get())),
        young_workers,
        full_workers,
        initiating_percent: (family == Family::Concurrent).then(|| flags.cms_initiating_occupancy.get()),
        new_ratio: flags.new_ratio.get(),
        survivor_ratio: flags.survivor_ratio.get(),
        max_tenuring_threshold: flags.max_tenuring_threshold.get(),
        births_since: flags.track_allocation_sites.is_on().then_some(started),
        verify: flags.verify_heap.is_on(),
    }
}
