//! When objects were made.
//!
//! Eden fills in the order of time, so a small table says when each of its pages was handed out. An
//! object gets that time in its header when it first moves, and allocation itself pays nothing.

use std::ops::Range;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::object::{Header, Object, ObjectRef};

pub(crate) const PAGE: usize = 4 << 10;
const MANTISSA_BITS: u32 = 7;

/// An epoch of the run, as a 12-bit floating-point number of milliseconds. It is at most 1/128 of its
/// uptime long, for eight years. Readers merge the early, short ones, so no header is ever rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Birth(pub(crate) u16);

impl Birth {
    const LAST: u64 = (1 << 12) - 1;

    /// Never 0, which in a header means that there is no birth yet.
    pub fn at(uptime_ms: u64) -> Birth {
        let exponent = uptime_ms.max(1).ilog2().saturating_sub(MANTISSA_BITS);
        Birth(((u64::from(exponent) << MANTISSA_BITS) + (uptime_ms >> exponent)).clamp(1, Birth::LAST) as u16)
    }

    /// The uptime at which the epoch begins.
    #[inline]
    pub fn start_ms(self) -> u64 {
        let exponent = (self.0 >> MANTISSA_BITS).saturating_sub(1);
        u64::from(self.0 - (exponent << MANTISSA_BITS)) << exponent
    }
}

/// It ticks every few milliseconds. The exact clock stalls the processor, which slows allocation by 1%.
fn coarse_clock_ms() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

#[derive(Clone, Copy)]
pub(crate) struct Births {
    /// The reading of [`coarse_clock_ms`] at the start of the run.
    started_ms: u64,
    young_start: usize,
    /// For each page of the young generation, when its first byte was allocated.
    pages: &'static [AtomicU16],
}

impl Births {
    pub fn new(started: Instant, young: Range<usize>) -> std::io::Result<Births> {
        let pages = crate::memory::atomic_table(young.len() / PAGE)?;
        Ok(Births {
            started_ms: coarse_clock_ms().saturating_sub(started.elapsed().as_millis() as u64),
            young_start: young.start,
            pages,
        })
    }

    pub fn now(&self) -> Birth {
        Birth::at(coarse_clock_ms() - self.started_ms)
    }

    pub fn note_allocated(&self, range: &Range<usize>) {
        let [first, end] = [range.start, range.end].map(|address| (address - self.young_start).div_ceil(PAGE));
        let now = self.now();
        self.pages[first..end].iter().for_each(|page| page.store(now.0, Relaxed));
    }

    /// Of a young object that has not moved yet.
    #[inline(always)]
    pub fn by_address(&self, object: ObjectRef) -> Birth {
        let page = self.pages.get(object.address().wrapping_sub(self.young_start) / PAGE);
        Birth(page.map_or(0, |page| page.load(Relaxed)))
    }

    /// The object's `header`, with its birth.
    #[inline(always)]
    pub fn stamp(&self, object: Object, header: Header) -> Header {
        if header.birth().is_some() { header } else { header.with_birth(self.by_address(object)) }
    }
}

#[cfg(test)]
mod tests {
    use super::Birth;

    #[test]
    fn an_epoch_is_a_small_part_of_its_uptime_for_years() {
        const YEAR: u64 = 365 * 24 * 3600 * 1000;
        let uptimes = std::iter::successors(Some(1), |uptime| Some(uptime + 1 + uptime / 1000));
        for uptime in uptimes.take_while(|&uptime| uptime < 8 * YEAR) {
            assert!((uptime - uptime / 128..=uptime).contains(&Birth::at(uptime).start_ms()), "{uptime}");
        }
        assert_eq!(Birth::at(100 * YEAR), Birth(4095));
    }
}
