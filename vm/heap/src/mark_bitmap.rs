//! The mark bitmap: a bit for each alignment unit of every live object. Since whole objects are
//! marked, the live bytes before an object are a table look-up and a population count, and sliding
//! needs no forwarding pointers.

use std::ops::Range;

use crate::object::{self, ObjectRef};

pub(crate) struct MarkBitmap {
    /// The reference that bit 0 stands for.
    base: u32,
    words: &'static mut [Word],
}

/// 64 bits beside their running total, so that forwarding takes one cache miss.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Word {
    bits: u64,
    live_before: u32,
}

impl MarkBitmap {
    pub fn new(heap: &Range<usize>) -> std::io::Result<MarkBitmap> {
        let words = crate::memory::table((heap.len() >> object::shift()) / 64 + 1)?;
        Ok(MarkBitmap { base: ObjectRef::at(heap.start).bits(), words })
    }

    #[inline(always)]
    fn index(&self, object: ObjectRef) -> usize {
        (object.bits() - self.base) as usize
    }

    fn words_of(&mut self, range: Range<usize>) -> &mut [Word] {
        let (start, end) = (self.index(ObjectRef::at(range.start)), self.index(ObjectRef::at(range.end)));
        &mut self.words[start / 64..end.div_ceil(64)]
    }

    #[inline(always)]
    pub fn is_marked(&self, object: ObjectRef) -> bool {
        let index = self.index(object);
        self.words[index / 64].bits >> (index % 64) & 1 != 0
    }

    /// Sets the object's first bit, and says whether it was clear.
    #[inline(always)]
    pub fn claim(&mut self, object: ObjectRef) -> bool {
        let index = self.index(object);
        let word = &mut self.words[index / 64];
        let before = word.bits;
        word.bits = before | 1 << (index % 64);
        before >> (index % 64) & 1 == 0
    }

    #[inline(always)]
    pub fn mark_whole(&mut self, object: ObjectRef, size: usize) {
        let mut index = self.index(object);
        let end = index + (size >> object::shift());
        while index < end {
            let count = (end - index).min(64 - index % 64);
            self.words[index / 64].bits |= u64::MAX >> (64 - count) << (index % 64);
            index += count;
        }
    }

    /// Totals the words of `range`, given the live bytes before it. Returns those up to its end.
    pub fn summarize(&mut self, range: Range<usize>, live_before: usize) -> usize {
        let mut live = (live_before >> object::shift()) as u32;
        for word in self.words_of(range) {
            word.live_before = live;
            live += { word.bits }.count_ones();
        }
        (live as usize) << object::shift()
    }

    /// The live bytes at lower addresses than `object`.
    #[inline(always)]
    pub fn live_before(&self, object: ObjectRef) -> usize {
        let index = self.index(object);
        let word = self.words[index / 64];
        ((word.live_before + (word.bits & ((1 << (index % 64)) - 1)).count_ones()) as usize) << object::shift()
    }

    /// The first address in `range` whose bit is `marked`, or the end of the range.
    #[inline(always)]
    pub fn find(&self, marked: bool, range: Range<usize>) -> usize {
        let (mut index, end) = (self.index(ObjectRef::at(range.start)), self.index(ObjectRef::at(range.end)));
        while index < end {
            let bits = self.words[index / 64].bits;
            let rest = (if marked { bits } else { !bits }) >> (index % 64);
            if rest != 0 {
                index += rest.trailing_zeros() as usize;
                break;
            }
            index = (index / 64 + 1) * 64;
        }
        (self.base as usize + index.min(end)) << object::shift()
    }

    pub fn clear(&mut self, range: Range<usize>) {
        self.words_of(range).fill(Word::default());
    }
}
