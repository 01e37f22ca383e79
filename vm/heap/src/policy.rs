//! How large the spaces are, and when objects are promoted.

use std::time::{Duration, Instant};

use crate::heap::Usage;
use crate::object::mark::MAX_AGE;

/// Spaces are sized in multiples of this.
pub(crate) const GRAIN: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Config {
    pub initial_size: usize,
    pub max_size: usize,
    /// The young generation's first and least size, and its largest, in place of `new_ratio`.
    pub min_young_size: Option<usize>,
    pub max_young_size: Option<usize>,
    pub new_ratio: usize,
    pub survivor_ratio: usize,
    pub max_tenuring_threshold: usize,
    /// How full a survivor space should be after a scavenge.
    pub target_survivor_percent: usize,
    /// Whether the heap is made resident as it grows.
    pub touches_early: bool,
    pub has_huge_pages: bool,
    /// How long an unused soft reference lasts for each free mebibyte.
    pub soft_millis_per_mib: usize,
    /// Memory has run out when collections keep taking more than the first percentage of the time,
    /// and leave less than the second of the heap free.
    pub overhead_limit: Option<(usize, usize)>,
    /// The threads of a scavenge or a remark, and those of a full collection.
    pub young_workers: usize,
    pub full_workers: usize,
    /// How full the old generation is when a concurrent cycle is due, if there are such cycles.
    pub initiating_percent: Option<usize>,
    /// The start of the run, if objects' births are recorded.
    pub births_since: Option<Instant>,
    /// Check the whole heap before and after each collection.
    pub verify: bool,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            initial_size: 8 << 20,
            max_size: 64 << 20,
            min_young_size: None,
            max_young_size: None,
            new_ratio: 2,
            survivor_ratio: 8,
            max_tenuring_threshold: 15,
            target_survivor_percent: 50,
            touches_early: false,
            has_huge_pages: true,
            soft_millis_per_mib: 1000,
            overhead_limit: None,
            young_workers: 1,
            full_workers: 1,
            initiating_percent: None,
            births_since: None,
            verify: false,
        }
    }
}

/// The sizes of the spaces of a heap.
pub(crate) struct Sizes {
    pub old: usize,
    pub eden: usize,
    pub survivor: usize,
}

impl Sizes {
    fn young(&self) -> usize {
        self.eden + 2 * self.survivor
    }
}

fn round(size: usize) -> usize {
    (size / GRAIN).max(1) * GRAIN
}

impl Config {
    fn split(&self, total: usize, young: usize) -> Sizes {
        let young = round(young.min(self.max_size.saturating_sub(GRAIN))).max(3 * GRAIN);
        let survivor = round(young / (self.survivor_ratio + 2));
        Sizes { old: round(total.saturating_sub(young)), eden: young - 2 * survivor, survivor }
    }

    pub(crate) fn max_sizes(&self) -> Sizes {
        let young = self.max_young_size.unwrap_or(self.max_size / (self.new_ratio + 1));
        self.split(self.max_size, young.max(self.min_young_size.unwrap_or(0)))
    }

    pub(crate) fn initial_sizes(&self) -> Sizes {
        let (max, young) = (self.max_sizes(), self.min_young_size.unwrap_or(self.initial_size / (self.new_ratio + 1)));
        self.split(self.initial_size, young.max(self.initial_size.saturating_sub(max.old)).min(max.young()))
    }

    fn old_size_with_free(&self, live: usize, free_percent: usize) -> usize {
        (live * 100).checked_div(100 - free_percent).unwrap_or(usize::MAX).min(self.max_size)
    }

    /// The sizes for after a full collection. `surpluses` counts those in a row that found the old
    /// generation too large: it shrinks ever faster, so that one quiet moment doesn't undo its growth.
    pub(crate) fn sizes_for(
        &self,
        live: usize,
        capacity: usize,
        free_percents: [usize; 2],
        surpluses: &mut usize,
    ) -> Sizes {
        let (initial, max) = (self.initial_sizes(), self.max_sizes());
        let [least, most] =
            free_percents.map(|percent| self.old_size_with_free(live, percent).max(initial.old).min(max.old));
        let surplus = capacity.saturating_sub(most);
        let old = least.max(capacity - surplus * [0, 10, 40, 100][(*surpluses).min(3)] / 100);
        *surpluses = if surplus > 0 { *surpluses + 1 } else { 0 };
        let young = match old {
            _ if old <= initial.old => initial.young(),
            _ if old >= max.old => max.young(),
            _ => (old / self.new_ratio).max(initial.young()).min(max.young()),
        };
        Sizes { old, ..self.split(0, young) }
    }

    /// The age from which objects are promoted next time: the first at which the survivors so far
    /// take more than `desired` bytes.
    pub(crate) fn tenuring_threshold(&self, bytes_by_age: &AgeTable, desired: usize) -> usize {
        let mut total = 0;
        let crowded = bytes_by_age.iter().position(|bytes| {
            total += bytes;
            total > desired
        });
        crowded.unwrap_or(usize::MAX).min(self.max_tenuring_threshold)
    }
}

/// The bytes of each age in a survivor space.
pub type AgeTable = [usize; MAX_AGE as usize + 1];

/// Watches for a program that does little but collect.
#[derive(Default)]
pub(crate) struct Overhead {
    last_ended: Option<Instant>,
    /// A decaying average of the share of the time that goes to collections.
    cost: f64,
    futile_in_a_row: usize,
}

impl Overhead {
    /// After the collections for one allocation, which took `pause`. Says whether to give up.
    pub fn is_exceeded(&mut self, config: &Config, pause: Duration, usage: &Usage) -> bool {
        let period = self.last_ended.replace(Instant::now()).map_or(Duration::MAX, |last| last.elapsed());
        self.cost += (pause.div_duration_f64(period).min(1.0) - self.cost) / 4.0;
        let is_futile = config.overhead_limit.is_some_and(|(time_percent, free_percent)| {
            100.0 * self.cost > time_percent as f64
                && [usage.old, usage.eden].iter().all(|space| 100 * (space.max - space.used) < free_percent * space.max)
        });
        self.futile_in_a_row = if is_futile { self.futile_in_a_row + 1 } else { 0 };
        self.futile_in_a_row > 0 && self.futile_in_a_row.is_multiple_of(5)
    }
}
