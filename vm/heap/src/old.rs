//! The old generation: a space, the block-offset table that makes a card scannable, and the free
//! chunks that a sweep leaves.
//!
//! Free chunks are whole, clean cards. So no worker promotes into a card that another is scanning.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use parking_lot::Mutex;

use crate::buffer::Destination;
use crate::cards;
use crate::heap::SpaceUsage;
use crate::object::{self, Object};
use crate::reach::Reach;
use crate::space::{self, Space};

pub(crate) struct Old {
    pub space: Space,
    /// For each card, the object that covers its first byte, or 0 in a hole.
    covering: &'static [AtomicU32],
    /// Sizes and starts.
    chunks: Mutex<BTreeSet<(usize, usize)>>,
    chunk_bytes: AtomicUsize,
    /// Of chunks that are withdrawn until the sweep reaches them.
    withdrawn_bytes: AtomicUsize,
    /// Of the holes that the last full collection left.
    hole_bytes: AtomicUsize,
    pub reach: Reach,
}

impl Old {
    pub fn new(space: Space) -> std::io::Result<Old> {
        let covering = crate::memory::atomic_table((space.limit - space.start) >> cards::SHIFT)?;
        let (reach, [chunk_bytes, withdrawn_bytes, hole_bytes]) =
            (Reach::new(space.start..space.limit)?, Default::default());
        Ok(Old { space, covering, chunks: Mutex::default(), chunk_bytes, withdrawn_bytes, hole_bytes, reach })
    }

    pub fn usage(&self) -> SpaceUsage {
        let free = self.chunk_bytes.load(Relaxed) + self.withdrawn_bytes.load(Relaxed) + self.hole_bytes.load(Relaxed);
        SpaceUsage { used: self.space.used().saturating_sub(free), ..self.space.usage() }
    }

    /// What could be promoted now, if the space grew.
    pub fn available(&self) -> usize {
        self.space.limit - self.space.top() + self.chunk_bytes.load(Relaxed)
    }

    #[inline(always)]
    fn cover(&self, range: Range<usize>, bits: u32) {
        let card = |address: usize| (address - self.space.start).div_ceil(cards::SIZE);
        let (first, end) = (card(range.start), card(range.end));
        if first < end {
            self.covering[first..end].iter().for_each(|entry| entry.store(bits, Relaxed));
        }
    }

    #[inline(always)]
    pub fn record(&self, address: usize, size: usize) {
        self.cover(address..address + size, Object::at(address).bits());
    }

    /// The objects that overlap `range`, after any that precede it in its first card.
    pub fn objects_in(&self, range: Range<usize>) -> impl Iterator<Item = Object> + use<> {
        let start = match self.covering[(range.start - self.space.start) >> cards::SHIFT].load(Relaxed) {
            0 => range.start & !(cards::SIZE - 1),
            bits => (bits as usize) << object::shift(),
        };
        space::walk(start..range.end)
    }

    /// Makes the whole cards of a hole a free chunk.
    pub fn add_chunk(&self, hole: Range<usize>) {
        let chunk = hole.start.next_multiple_of(cards::SIZE)..hole.end & !(cards::SIZE - 1);
        if !chunk.is_empty() {
            cards::clean(chunk.clone());
            let mut chunks = self.chunks.lock();
            chunks.insert((chunk.len(), chunk.start));
            self.chunk_bytes.fetch_add(chunk.len(), Relaxed);
        }
    }

    /// Takes every chunk out of use, for a sweep to join with its neighbours. They still count as free.
    pub fn withdraw_chunks(&self) -> BTreeSet<(usize, usize)> {
        self.withdrawn_bytes.store(self.chunk_bytes.swap(0, Relaxed), Relaxed);
        std::mem::take(&mut self.chunks.lock())
    }

    pub fn forget_withdrawn(&self, size: usize) {
        self.withdrawn_bytes.fetch_sub(size, Relaxed);
    }

    pub fn forget_chunks(&self) {
        self.withdraw_chunks();
        self.withdrawn_bytes.store(0, Relaxed);
        self.hole_bytes.store(0, Relaxed);
    }

    /// Erases dead objects whose memory is not reused before the next full collection. It doesn't count as used.
    pub fn leave_hole(&self, hole: Range<usize>) {
        self.hole_bytes.fetch_add(hole.len(), Relaxed);
        self.erase(hole);
    }

    pub fn has_chunk(&self, size: usize) -> bool {
        self.chunks.lock().last().is_some_and(|largest| largest.0 >= size)
    }

    /// From the smallest chunk that is large enough.
    fn take_chunk(&self, needed: usize, desired: usize) -> Option<Range<usize>> {
        if self.chunk_bytes.load(Relaxed) < needed {
            return None;
        }
        let mut chunks = self.chunks.lock();
        let (size, start) = *chunks.range((needed, 0)..).next()?;
        let taken = desired.next_multiple_of(cards::SIZE).min(size);
        chunks.remove(&(size, start));
        if taken < size {
            chunks.insert((size - taken, start + taken));
        }
        self.chunk_bytes.fetch_sub(taken, Relaxed);
        Some(start..start + taken)
    }
}

impl Destination for Old {
    fn take(&self, needed: usize, desired: usize) -> Option<Range<usize>> {
        self.take_chunk(needed, desired).or_else(|| self.space.allocate_below(needed, desired, self.space.limit))
    }

    fn erase(&self, range: Range<usize>) {
        self.space.erase(range.clone());
        self.cover(range, 0);
    }

    fn give_back(&self, range: Range<usize>) {
        if !self.space.retract(&range) {
            self.erase(range.clone());
            self.add_chunk(range);
        }
    }
}
