//! A set of indexes, at one bit each.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use crate::store::CHUNK;

#[derive(Clone)]
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn new(count: usize) -> Self {
        Self(vec![0; count.div_ceil(64)])
    }

    #[inline(always)]
    pub fn has(&self, index: usize) -> bool {
        self.0[index / 64] >> (index % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    #[inline(always)]
    pub fn unset(&mut self, index: usize) {
        self.0[index / 64] &= !(1 << (index % 64));
    }

    /// Whether `index` is new.
    #[inline(always)]
    pub fn insert(&mut self, index: usize) -> bool {
        let new = !self.has(index);
        if new {
            self.set(index);
        }
        new
    }

    /// Whether `index` was a member.
    pub fn remove(&mut self, index: usize) -> bool {
        let was = self.has(index);
        self.unset(index);
        was
    }

    /// `fill` gets each chunk's number, and sets the words of its indexes.
    pub fn by_chunk(count: usize, fill: impl Fn(usize, &mut [u64]) + Sync) -> Self {
        let mut bits = Self::new(count);
        bits.0.par_chunks_mut(CHUNK / 64).enumerate().for_each(|(chunk, words)| fill(chunk, words));
        bits
    }

    /// The indexes below `count` that pass `test`.
    pub fn where_true(count: usize, test: impl Fn(usize) -> bool + Sync) -> Self {
        Self::by_chunk(count, |chunk, words| {
            for (first, word) in (chunk * CHUNK..).step_by(64).zip(words) {
                *word = (first..count.min(first + 64)).map(|index| u64::from(test(index)) << (index % 64)).sum();
            }
        })
    }

    /// The members that pass `test`.
    pub fn filter(&self, test: impl Fn(usize) -> bool + Sync) -> Self {
        let passing =
            |(at, &word): (usize, &u64)| ones(at, word).map(|index| u64::from(test(index)) << (index % 64)).sum();
        Self(self.0.par_iter().enumerate().with_min_len(CHUNK / 64).map(passing).collect())
    }

    /// `chunks` are in order.
    pub fn only_chunks(&self, chunks: &[usize]) -> Self {
        Self::by_chunk(64 * self.0.len(), |chunk, words| {
            if chunks.binary_search(&chunk).is_ok() {
                words.copy_from_slice(&self.0[chunk * (CHUNK / 64)..][..words.len()]);
            }
        })
    }

    pub fn has_any_in(&self, chunk: usize) -> bool {
        self.0[chunk * (CHUNK / 64)..].iter().take(CHUNK / 64).any(|&word| word != 0)
    }

    pub fn remove_all(&mut self, others: &Self) {
        self.0.iter_mut().zip(&others.0).for_each(|(word, other)| *word &= !other);
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(at, &word)| ones(at, word))
    }

    /// The first member that is `start` or more.
    #[inline]
    pub fn next_from(&self, start: usize) -> Option<usize> {
        let first = self.0.get(start / 64)? >> (start % 64);
        if first != 0 {
            return Some(start + first.trailing_zeros() as usize);
        }
        let at = (start / 64 + 1..self.0.len()).find(|&at| self.0[at] != 0)?;
        Some(at * 64 + self.0[at].trailing_zeros() as usize)
    }

    /// The indexes below `count` that are not in the set.
    pub fn others(&self, count: usize) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(at, &word)| ones(at, !word)).take_while(move |&index| index < count)
    }

    /// One chunk of [`Self::others`].
    pub fn others_in(&self, chunk: usize, count: usize) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().skip(chunk * (CHUNK / 64)).take(CHUNK / 64);
        words.flat_map(|(at, &word)| ones(at, !word)).take_while(move |&index| index < count)
    }
}

#[inline(always)]
fn ones(at: usize, mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(at * 64 + bit as usize)
    })
}

/// A set that many threads add to.
pub struct SharedBits(Vec<AtomicU64>);

impl SharedBits {
    pub fn new(bits: Bits) -> Self {
        Self(bits.0.into_iter().map(AtomicU64::new).collect())
    }

    #[inline(always)]
    pub fn has(&self, index: usize) -> bool {
        self.0[index / 64].load(Relaxed) >> (index % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn set(&self, index: usize) {
        if !self.has(index) {
            self.0[index / 64].fetch_or(1 << (index % 64), Relaxed);
        }
    }

    /// Faster than [`Self::set`].
    #[inline(always)]
    pub fn set_alone(&mut self, index: usize) {
        *self.0[index / 64].get_mut() |= 1 << (index % 64);
    }

    pub fn snapshot(&self) -> Bits {
        Bits(self.0.iter().map(|word| word.load(Relaxed)).collect())
    }

    pub fn finish(self) -> Bits {
        Bits(self.0.into_iter().map(AtomicU64::into_inner).collect())
    }
}
