//! From flags to the heap's configuration.

use std::time::Instant;

use rjvm_heap::Config;
use rjvm_heap::memory::FIXED_RESERVATION;

use super::collector::{self, Collector, Family};
use crate::base::flags::{Flag, Flags, Origin};
use crate::base::machine;
use crate::base::stage::fail;

const MIN_HEAP: usize = 2 << 20;
/// Beyond this, objects need a larger alignment, which a default must not cost.
const MAX_DEFAULT_HEAP: usize = 29 << 30;
/// The same for a heap that flags size by the memory. The card table covers little more.
const MAX_SHARE_HEAP: usize = 248 << 30;

/// HotSpot's default limit. Memory of which `MinRAMPercentage` is less than this counts as small.
const SMALL_HEAP: usize = 130_862_280;
const LEAST_DEFAULT_HEAP: usize = 8 << 20;
/// Class metadata needs this much for any program.
const MIN_METASPACE: usize = 256 << 10;

fn given(flag: &Flag) -> Option<usize> {
    Some(flag.get()).filter(|&size| size > 0)
}

/// Of a heap without `-Xmx`. As on HotSpot, whoever asks for a share of the memory gets it, however large.
fn ceiling(flags: &Flags) -> usize {
    let percentages = [&flags.max_ram_percentage, &flags.min_ram_percentage, &flags.initial_ram_percentage];
    let others = [&flags.max_ram_fraction, &flags.min_ram_fraction, &flags.initial_ram_fraction, &flags.max_ram];
    let asks_for_share = percentages.into_iter().chain(others).any(Flag::is_given);
    if asks_for_share { MAX_SHARE_HEAP } else { MAX_DEFAULT_HEAP }
}

/// The heap's first and largest sizes, by HotSpot's rules.
fn heap_sizes(flags: &Flags) -> (usize, usize) {
    let memory = std::cell::LazyCell::new(|| given(&flags.max_ram).unwrap_or_else(|| machine::available_memory(flags)));
    let share = |percentage: &Flag, fraction: &Flag| {
        if fraction.is_given() && !percentage.is_given() {
            return *memory / fraction.get();
        }
        (*memory as f64 * f64::from_bits(percentage.get() as u64) / 100.0) as usize
    };
    if flags.aggressive_heap.is_on() && !flags.max_heap_size.is_given() {
        let size =
            (*memory / 2).min(memory.saturating_sub(160 << 20)).max(LEAST_DEFAULT_HEAP).next_multiple_of(MIN_HEAP);
        return (size, size);
    }
    let least = flags.initial_heap_size.get().max(flags.min_heap_size.get());
    let default_max = || {
        let of_small_memory = share(&flags.min_ram_percentage, &flags.min_ram_fraction);
        let usual = share(&flags.max_ram_percentage, &flags.max_ram_fraction).max(SMALL_HEAP);
        let wanted = if of_small_memory < SMALL_HEAP { of_small_memory } else { usual };
        // Libraries, stacks and the C heap need address space too.
        let addressable = machine::address_space_limit().saturating_sub(FIXED_RESERVATION) / 2;
        let most = given(&flags.ergonomic_heap_limit).unwrap_or(usize::MAX).min(ceiling(flags)).min(addressable);
        wanted.min(most).max(LEAST_DEFAULT_HEAP).max(least)
    };
    let max_size = given(&flags.max_heap_size).unwrap_or_else(default_max).next_multiple_of(MIN_HEAP);
    let default_initial = || {
        let wanted = share(&flags.initial_ram_percentage, &flags.initial_ram_fraction);
        wanted.max(LEAST_DEFAULT_HEAP).max(flags.new_size.get()).max(least).min(max_size)
    };
    if given(&flags.max_heap_size).is_some_and(|size| size < MIN_HEAP) {
        fail("Too small maximum heap");
    }
    if given(&flags.initial_heap_size).is_some_and(|size| size < least) {
        fail("Incompatible minimum and initial heap sizes specified");
    }
    if least > max_size {
        fail("Initial heap size set to a larger value than the maximum heap size");
    }
    (given(&flags.initial_heap_size).unwrap_or_else(default_initial).next_multiple_of(MIN_HEAP), max_size)
}

/// HotSpot's Parallel collector has no bounds by default, so there one of them may be given any value.
fn complete_free_ratios(flags: &Flags) {
    let (least, most) = (&flags.min_heap_free_ratio, &flags.max_heap_free_ratio);
    match (least.is_given(), most.is_given()) {
        _ if least.get() <= most.get() || !flags.use_parallel_gc.is_on() => {}
        (true, false) => most.set(100, Origin::Ergonomic),
        (false, true) => least.set(0, Origin::Ergonomic),
        _ => {}
    }
    flags.check_free_ratios().unwrap_or_else(|why| fail(&why));
}

pub fn heap_config(flags: &Flags, started: Instant) -> Config {
    collector::choose(flags).unwrap_or_else(|why| fail(&why));
    let ((initial_size, max_size), young_size) = (heap_sizes(flags), given(&flags.new_size));
    for (flag, size) in [(&flags.max_heap_size, max_size), (&flags.initial_heap_size, initial_size)] {
        flag.set(size as u64, if flag.is_on() { Origin::CommandLine } else { Origin::Ergonomic });
    }
    complete_free_ratios(flags);
    if given(&flags.max_metaspace_size).is_some_and(|size| size < MIN_METASPACE) {
        fail("MaxMetaspaceSize is too small.");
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
        touches_early: flags.always_pre_touch.is_on(),
        has_huge_pages: flags.use_transparent_huge_pages.is_on(),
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
