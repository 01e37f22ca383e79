//! How large the spaces are, and when objects are promoted.

use crate::object::mark::MAX_AGE;

/// Spaces are sized in multiples of this.
pub(crate) const GRAIN: usize = 64 << 10;
/// The share of the old generation that is free after a full collection, if it can grow.
const MIN_FREE_PERCENT: usize = 40;

#[derive(Clone, Debug)]
pub struct Config {
    pub initial_size: usize,
    pub max_size: usize,
    /// A fixed size for the young generation, in place of `new_ratio`.
    pub young_size: Option<usize>,
    pub new_ratio: usize,
    pub survivor_ratio: usize,
    pub max_tenuring_threshold: usize,
    /// Check the whole heap before and after each collection.
    pub verify: bool,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            initial_size: 8 << 20,
            max_size: 64 << 20,
            young_size: None,
            new_ratio: 2,
            survivor_ratio: 8,
            max_tenuring_threshold: 15,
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

impl Config {
    pub(crate) fn split(&self, total: usize) -> Sizes {
        let round = |size: usize| (size / GRAIN).max(1) * GRAIN;
        let wanted = self.young_size.unwrap_or(total / (self.new_ratio + 1));
        let young = round(wanted.min(self.max_size.saturating_sub(GRAIN))).max(3 * GRAIN);
        let survivor = round(young / (self.survivor_ratio + 2));
        Sizes { old: round(total.saturating_sub(young)), eden: young - 2 * survivor, survivor }
    }

    /// The sizes that suit an old generation with `live` bytes after a full collection.
    pub(crate) fn sizes_for(&self, live: usize) -> Sizes {
        let old = live * 100 / (100 - MIN_FREE_PERCENT);
        self.split((old + self.young_size.unwrap_or(old / self.new_ratio)).min(self.max_size))
    }

    /// The age from which objects are promoted next time: the first at which the survivors so far
    /// fill half of a survivor space.
    pub(crate) fn tenuring_threshold(&self, bytes_by_age: &AgeTable, survivor_capacity: usize) -> usize {
        let mut total = 0;
        let crowded = bytes_by_age.iter().position(|bytes| {
            total += bytes;
            total > survivor_capacity / 2
        });
        crowded.unwrap_or(usize::MAX).min(self.max_tenuring_threshold)
    }
}

pub(crate) type AgeTable = [usize; MAX_AGE as usize + 1];
