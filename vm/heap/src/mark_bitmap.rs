//! The mark bitmap: a bit for each alignment unit of every live object. Since whole objects are
//! marked, the live bytes before an object are a table look-up and a population count, and sliding
//! needs no forwarding pointers.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::object::{self, Object};
use crate::processor::with_bit_instructions;
use crate::workers::Workers;

#[derive(Clone, Copy)]
pub(crate) struct MarkBitmap {
    /// The address that bit 0 stands for.
    start: usize,
    /// A bit stands for two to this power of bytes.
    unit: u32,
    words: &'static [Word],
}

/// 64 bits beside their running total, so that forwarding takes one cache miss.
#[derive(Default)]
#[repr(C)]
struct Word {
    bits: AtomicU64,
    live_before: AtomicU32,
}

impl Word {
    /// Sets bits, and returns those that were set before.
    #[inline(always)]
    fn set(&self, bits: u64, is_alone: bool) -> u64 {
        if !is_alone {
            return self.bits.fetch_or(bits, Relaxed);
        }
        let before = self.bits.load(Relaxed);
        self.bits.store(before | bits, Relaxed);
        before
    }
}

/// Going over this many words takes about as long as waking a thread.
const WORDS_IN_A_JOB: usize = 1 << 15;

/// Gives each word the number of bits before it, counting from `live`, and returns the number after the last.
fn total(words: &[Word], mut live: u32) -> u32 {
    with_bit_instructions(
        #[inline(always)]
        || {
            for word in words {
                word.live_before.store(live, Relaxed);
                live += word.bits.load(Relaxed).count_ones();
            }
            live
        },
    )
}

impl MarkBitmap {
    pub fn new(heap: &Range<usize>) -> std::io::Result<MarkBitmap> {
        let unit = object::alignment_shift();
        let words = crate::memory::atomic_table((heap.len() >> unit) / 64 + 1)?;
        Ok(MarkBitmap { start: heap.start, unit, words })
    }

    #[inline(always)]
    fn index(&self, address: usize) -> usize {
        (address - self.start) >> self.unit
    }

    fn words_of(&self, range: Range<usize>) -> &[Word] {
        let (start, end) = (self.index(range.start), self.index(range.end));
        &self.words[start / 64..end.div_ceil(64)]
    }

    #[inline(always)]
    pub fn is_marked(&self, object: Object) -> bool {
        let index = self.index(object.address());
        self.words[index / 64].bits.load(Relaxed) >> (index % 64) & 1 != 0
    }

    /// Sets an object's bits, and says whether they were clear.
    #[inline(always)]
    pub fn mark_object(&self, object: Object, size: usize, is_alone: bool) -> bool {
        let (index, count) = (self.index(object.address()), size >> self.unit);
        if index % 64 + count >= 64 {
            return !self.is_marked(object) && self.mark(object.address()..object.address() + size, is_alone);
        }
        let bits = ((1 << count) - 1) << (index % 64);
        self.words[index / 64].set(bits, is_alone) & bits == 0
    }

    /// Sets the bits of a range that isn't empty, and says whether the first was clear.
    #[inline]
    pub fn mark(&self, range: Range<usize>, is_alone: bool) -> bool {
        let first = self.index(range.start);
        let end = first + (range.len() >> self.unit);
        let set_from = |index: usize| {
            let count = (end - index).min(64 - index % 64);
            self.words[index / 64].set(u64::MAX >> (64 - count) << (index % 64), is_alone)
        };
        let was_clear = set_from(first) >> (first % 64) & 1 == 0;
        let mut index = (first | 63) + 1;
        while index < end {
            set_from(index);
            index += 64;
        }
        was_clear
    }

    /// Totals the words of `range`, given the live bytes before it. Returns those up to its end.
    pub fn summarize(&self, range: Range<usize>, live_before: usize, workers: &Workers) -> usize {
        let words = self.words_of(range);
        let parts: Vec<_> = words.chunks(words.len().div_ceil(workers.count()).max(WORDS_IN_A_JOB)).collect();
        // Each part starts from the sum of those before it, so all but the last are first counted on their own.
        let sums: Vec<_> = parts.iter().map(|_| AtomicU32::new(0)).collect();
        workers.for_each(parts.len().saturating_sub(1), 1, |part| sums[part].store(total(parts[part], 0), Relaxed));
        let mut starts = vec![(live_before >> self.unit) as u32];
        for sum in &sums {
            starts.push(starts[starts.len() - 1] + sum.load(Relaxed));
        }
        workers.for_each(parts.len(), 1, |part| sums[part].store(total(parts[part], starts[part]), Relaxed));
        sums.last().map_or(live_before, |live| (live.load(Relaxed) as usize) << self.unit)
    }

    /// The live bytes at lower addresses than `object`.
    #[inline(always)]
    pub fn live_before(&self, object: Object) -> usize {
        let index = self.index(object.address());
        let word = &self.words[index / 64];
        let within = (word.bits.load(Relaxed) & ((1 << (index % 64)) - 1)).count_ones();
        ((word.live_before.load(Relaxed) + within) as usize) << self.unit
    }

    /// The first address in `range` whose bit is `marked`, or the end of the range.
    #[inline(always)]
    pub fn find(&self, marked: bool, range: Range<usize>) -> usize {
        let (mut index, end) = (self.index(range.start), self.index(range.end));
        while index < end {
            let bits = self.words[index / 64].bits.load(Relaxed);
            let rest = (if marked { bits } else { !bits }) >> (index % 64);
            if rest != 0 {
                index += rest.trailing_zeros() as usize;
                break;
            }
            index = (index / 64 + 1) * 64;
        }
        self.start + (index.min(end) << self.unit)
    }

    pub fn clear(&self, range: Range<usize>, workers: &Workers) {
        let parts: Vec<_> = self.words_of(range).chunks(WORDS_IN_A_JOB).collect();
        workers.for_each(parts.len(), 2, |part| parts[part].iter().for_each(|word| word.bits.store(0, Relaxed)));
    }
}
