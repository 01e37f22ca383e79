//! From an address to its object, with no hashing.
//!
//! A bitmap over the heap's pages gives an address its rank among all addresses, and a table maps that to the
//! object. Ids too scattered for a bitmap are sorted and searched instead.

use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use crate::dump::census::Gather;
use crate::dump::items::Record;
use crate::memory::{Array, Memory, prefetch};
use crate::platform::with_newer_instructions;
use crate::store::packed::Packed;

/// Every so many objects of a batch, the offset of one is kept.
const MARK: usize = 256;
/// A page covers 2^15 possible addresses, in words of 32.
const PAGE_BITS: u32 = 15;
const PAGE_WORDS: usize = 1 << (PAGE_BITS - 5);
const MAX_PAGES: u64 = 1 << 23;

/// The addresses of a batch's objects, gathered during the census.
#[derive(Default)]
pub struct Addresses {
    addresses: Vec<u64>,
    marks: Vec<u64>,
}

pub struct Batch {
    addresses: Packed,
    marks: Vec<u64>,
    low: u64,
    high: u64,
}

impl Gather for Addresses {
    type Output = Batch;

    #[inline(always)]
    fn object(&mut self, record: &Record) {
        if self.addresses.len().is_multiple_of(MARK) {
            self.marks.push(record.offset);
        }
        self.addresses.push(record.header.id);
    }

    fn finish(self) -> Batch {
        let (low, high) = self.addresses.iter().fold((u64::MAX, 0), |(low, high), &a| (low.min(a), high.max(a)));
        Batch { addresses: Packed::new(&self.addresses), marks: self.marks, low, high }
    }
}

/// Finds an object's record by its number.
pub struct Marks(Vec<(usize, Vec<u64>)>);

impl Marks {
    /// The offset of a record, and how many objects after it `object` comes.
    pub fn before(&self, object: usize) -> Option<(u64, usize)> {
        let (first, marks) = &self.0[self.0.partition_point(|batch| batch.0 <= object).checked_sub(1)?];
        Some((*marks.get((object - first) / MARK)?, (object - first) % MARK))
    }
}

enum Ranks {
    Bitmap {
        low: u64,
        shift: u32,
        /// The number of each page among those in use. Number 0 is a page with no objects.
        pages: Array<u32>,
        /// The count of addresses before the word, above its 32 bits.
        words: Array<u64>,
    },
    Sorted(Array<u64>),
}

impl Ranks {
    #[inline(always)]
    fn of(&self, address: u64) -> Option<usize> {
        match self {
            Self::Bitmap { low, shift, pages, words } => {
                // An unaligned address rotates into a page that doesn't exist.
                let place = address.wrapping_sub(*low).rotate_right(*shift);
                let page = *pages.get((place >> PAGE_BITS) as usize)?;
                let (word, bit) = (words[word_index(page, place)], 1 << (place % 32));
                (word & bit != 0)
                    .then(|| (word >> 32) as usize + (word as u32 & (bit as u32 - 1)).count_ones() as usize)
            }
            Self::Sorted(addresses) => addresses.binary_search(&address).ok(),
        }
    }
}

#[inline(always)]
fn word_index(page: u32, place: u64) -> usize {
    page as usize * PAGE_WORDS + (place / 32) as usize % PAGE_WORDS
}

pub struct AddressMap {
    ranks: Ranks,
    objects: Array<u32>,
    distinct: usize,
}

impl AddressMap {
    /// `classes` are the addresses of the first objects, and `differing_bits` is as in the census.
    pub fn new(memory: &Memory, classes: &[u64], mut batches: Vec<Batch>, differing_bits: u64) -> (Self, Marks) {
        let sample = batches.iter().find(|batch| batch.addresses.count() > 0).map(|batch| batch.low);
        let sample = sample.or(classes.first().copied()).unwrap_or(0);
        let shift = classes.iter().fold(differing_bits, |bits, class| bits | (class ^ sample)).trailing_zeros().min(8);
        batches.insert(0, Addresses { addresses: classes.to_vec(), marks: Vec::new() }.finish());
        let firsts = batches.iter().scan(1, |next, b| Some(std::mem::replace(next, *next + b.addresses.count())));
        let firsts: Vec<usize> = firsts.collect();
        let count = batches.iter().map(|batch| batch.addresses.count()).sum();

        let (ranks, distinct) = bitmap(memory, &batches, count, shift).unwrap_or_else(|| {
            let mut sorted = memory.zeroed::<u64>(count);
            for (batch, first) in batches.iter().zip(&firsts) {
                batch.addresses.for_each(|at, address| sorted[first - 1 + at] = address);
            }
            sorted.par_sort_unstable();
            let distinct = sorted.chunk_by(|a, b| a == b).count();
            let mut unique = memory.zeroed::<u64>(distinct);
            unique.iter_mut().zip(sorted.chunk_by(|a, b| a == b)).for_each(|(out, same)| *out = same[0]);
            (Ranks::Sorted(unique), distinct)
        });
        let mut objects = memory.zeroed::<u32>(distinct);
        let shared = objects.atomic();
        batches.par_iter().zip(&firsts).for_each(|(batch, first)| {
            batch.addresses.for_each(|at, address| {
                let (entry, object) =
                    (&shared[ranks.of(address).expect("every address is ranked")], (first + at) as u32);
                // Where a damaged dump has an address twice, the same record must win each time.
                if distinct == count { entry.store(object, Relaxed) } else { _ = entry.fetch_max(object, Relaxed) }
            });
        });
        let marks = firsts.into_iter().zip(batches).map(|(first, batch)| (first, batch.marks));
        (Self { ranks, objects, distinct }, Marks(marks.collect()))
    }

    /// 0 for null, and for an address that has no record.
    #[inline(always)]
    pub fn object(&self, address: u64) -> u32 {
        if address == 0 { 0 } else { self.ranks.of(address).map_or(0, |rank| self.objects[rank]) }
    }

    /// Appends the object of each address to `objects`, as [`Self::object`] would but faster.
    pub fn resolve(&self, addresses: &[u64], objects: &mut Vec<u32>) {
        with_newer_instructions(
            #[inline(always)]
            || self.resolve_in_batches(addresses, objects),
        );
    }

    #[inline(always)]
    fn resolve_in_batches(&self, addresses: &[u64], objects: &mut Vec<u32>) {
        const NONE: u32 = u32::MAX;
        for batch in addresses.chunks(256) {
            if let Ranks::Bitmap { low, shift, pages, words } = &self.ranks {
                for place in batch.iter().map(|address| address.wrapping_sub(*low) >> shift) {
                    prefetch(words, word_index(pages.get((place >> PAGE_BITS) as usize).copied().unwrap_or(0), place));
                }
            }
            let start = objects.len();
            objects.resize(start + batch.len(), 0);
            for (rank, &address) in objects[start..].iter_mut().zip(batch) {
                *rank = self.ranks.of(address).map_or(NONE, |rank| rank as u32);
                prefetch(&self.objects, *rank as usize);
            }
            objects[start..].iter_mut().for_each(|rank| *rank = self.objects.get(*rank as usize).copied().unwrap_or(0));
        }
    }

    pub fn in_address_order(&self) -> &[u32] {
        &self.objects[..self.distinct]
    }
}

fn bitmap(memory: &Memory, batches: &[Batch], count: usize, shift: u32) -> Option<(Ranks, usize)> {
    let low = batches.iter().map(|batch| batch.low).min()?;
    let span = batches.iter().map(|batch| batch.high).max()?.checked_sub(low)? >> shift >> PAGE_BITS;
    if span >= MAX_PAGES.min(1 << 16 | count as u64) {
        return None;
    }
    let place = |address: u64| (address - low) >> shift;
    let mut pages = memory.zeroed::<u32>(span as usize + 1);
    let marked = pages.atomic();
    batches.par_iter().for_each(|batch| {
        let mut last = u64::MAX;
        batch.addresses.for_each(|_, address| {
            let page = place(address) >> PAGE_BITS;
            if std::mem::replace(&mut last, page) != page {
                marked[page as usize].store(1, Relaxed);
            }
        });
    });
    let mut used = 1;
    for page in pages.iter_mut().filter(|page| **page != 0) {
        *page = used;
        used += 1;
    }
    if used as usize * PAGE_WORDS > (1 << 20) + 2 * count {
        return None;
    }
    let mut words = memory.zeroed::<u64>(used as usize * PAGE_WORDS);
    let shared = words.atomic();
    batches.par_iter().for_each(|batch| {
        // Neighbours share a word, and an atomic operation for each would be most of the cost.
        let (mut index, mut bits) = (0, 0);
        batch.addresses.for_each(|_, address| {
            let place = place(address);
            let next = word_index(pages[(place >> PAGE_BITS) as usize], place);
            if next != index {
                shared[index].fetch_or(bits, Relaxed);
                (index, bits) = (next, 0);
            }
            bits |= 1 << (place % 32);
        });
        shared[index].fetch_or(bits, Relaxed);
    });
    let mut distinct = 0;
    for word in words.iter_mut() {
        let ones = u64::from(word.count_ones());
        *word |= distinct << 32;
        distinct += ones;
    }
    Some((Ranks::Bitmap { low, shift, pages, words }, distinct as usize))
}
