//! For each region of the old generation, the highest address that marking saw it refer to.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::compact::REGION;
use crate::object::{self, Object, Slot};

/// References are rounded up by this, so that an entry seldom changes.
const COARSENESS: u32 = (1 << 14) - 1;

#[derive(Clone, Copy)]
pub(crate) struct Reach {
    start: usize,
    highest: &'static [AtomicU32],
}

impl Reach {
    pub fn new(old: Range<usize>) -> std::io::Result<Reach> {
        Ok(Reach { start: old.start, highest: crate::memory::atomic_table(old.len().div_ceil(REGION))? })
    }

    /// The slot may lie anywhere.
    #[inline(always)]
    pub fn note(&self, slot: Slot, target: Object) {
        if let Some(highest) = self.highest.get(slot.address().wrapping_sub(self.start) / REGION)
            && highest.load(Relaxed) < target.bits()
        {
            highest.fetch_max(target.bits() | COARSENESS, Relaxed);
        }
    }

    fn of(&self, range: &Range<usize>) -> &[AtomicU32] {
        &self.highest[(range.start - self.start) / REGION..(range.end - self.start).div_ceil(REGION)]
    }

    /// `range` may refer to anything.
    pub fn forget(&self, range: Range<usize>) {
        self.of(&range).iter().for_each(|highest| highest.store(u32::MAX, Relaxed));
    }

    /// Whether `range` and all that it refers to lie below `bound`, which is in the old generation.
    pub fn stays_below(&self, range: &Range<usize>, bound: usize) -> bool {
        range.end <= bound
            && self.of(range).iter().all(|highest| (highest.load(Relaxed) as usize) << object::shift() < bound)
    }

    pub fn clear(&self, range: Range<usize>) {
        self.of(&range).iter().for_each(|highest| highest.store(0, Relaxed));
    }
}
