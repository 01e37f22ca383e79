//! The old generation's allocator, with the block-offset table that makes a card scannable.

use std::ops::Range;

use crate::cards;
use crate::object::ObjectRef;
use crate::space::Space;

/// How objects enter the old generation. A scavenge knows no more of it than this.
pub(crate) trait OldAllocator {
    fn allocate(&mut self, size: usize) -> Option<usize>;
}

/// For each card, the object that covers its first byte.
pub(crate) struct BlockOffsets {
    base: usize,
    covering: &'static mut [Option<ObjectRef>],
}

impl BlockOffsets {
    pub fn new(space: &Space) -> std::io::Result<BlockOffsets> {
        Ok(BlockOffsets {
            base: space.start,
            covering: crate::memory::table((space.limit - space.start) >> cards::SHIFT)?,
        })
    }

    #[inline(always)]
    pub fn record(&mut self, address: usize, size: usize) {
        let offset = address - self.base;
        let (first, end) = (offset.div_ceil(cards::SIZE), (offset + size).div_ceil(cards::SIZE));
        if first < end {
            self.covering[first..end].fill(Some(ObjectRef::at(address)));
        }
    }

    /// The objects that overlap `range`, which starts on a card.
    pub fn objects_in(&self, range: Range<usize>) -> impl Iterator<Item = ObjectRef> + use<> {
        std::iter::successors(self.covering[(range.start - self.base) >> cards::SHIFT], move |object| {
            Some(object.address() + object.size()).filter(|&next| next < range.end).map(ObjectRef::at)
        })
    }
}

/// Bump allocation up to `bound`, for an old generation that is compacted.
pub(crate) struct Contiguous<'a> {
    pub space: &'a Space,
    pub offsets: &'a mut BlockOffsets,
    pub bound: usize,
}

impl OldAllocator for Contiguous<'_> {
    #[inline(always)]
    fn allocate(&mut self, size: usize) -> Option<usize> {
        let address = self.space.bump(size, self.bound)?;
        self.offsets.record(address, size);
        Some(address)
    }
}
