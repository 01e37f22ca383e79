//! The references backwards. Most objects have one referrer, their parent, so only *shared* objects are listed.

use super::bits::{Bits, Ranked};
use super::edges::Edges;
use super::search::SearchTree;
use crate::memory::{Array, Memory, prefetch};
use crate::store::writer::Writer;
use crate::store::{CHUNK, ColumnId};

pub struct Referrers {
    pub shared: Ranked,
    ends: Array<u64>,
    sources: Array<u32>,
    /// The positions in `sources` of references that don't own their target.
    too_weak: Bits,
}

struct Incoming {
    /// The rank of the target, and later the position in `sources`.
    place: u64,
    source: u32,
    owns: bool,
}

/// Passes on the references to shared objects, in batches.
fn to_shared(edges: &Edges, tree: &SearchTree, shared: &Ranked, mut visit: impl FnMut(&mut [Incoming])) {
    const BATCH: usize = 256;
    let mut batch = Vec::with_capacity(BATCH);
    edges.for_each(|source, target, slot| {
        if let Some(rank) = shared.rank(target) {
            batch.push(Incoming { place: rank as u64, source: source as u32, owns: tree.owns(source, target, slot) });
            if batch.len() == BATCH {
                visit(&mut batch);
                batch.clear();
            }
        }
    });
    visit(&mut batch);
}

impl Referrers {
    pub fn new(memory: &Memory, edges: &Edges, tree: &SearchTree) -> Self {
        let shared = Ranked::new(tree.shared.clone());
        let mut ends = memory.zeroed::<u64>(shared.bits.count());
        let cursors = &mut ends[..];
        to_shared(edges, tree, &shared, |batch| {
            batch.iter().for_each(|edge| prefetch(cursors, edge.place as usize));
            batch.iter().for_each(|edge| cursors[edge.place as usize] += 1);
        });
        let total = cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start)) as usize;
        let (mut sources, mut too_weak) = (memory.zeroed::<u32>(total), Bits::new(total));
        let out = &mut sources[..];
        to_shared(edges, tree, &shared, |batch| {
            batch.iter().for_each(|edge| prefetch(cursors, edge.place as usize));
            for edge in batch.iter_mut() {
                let cursor = &mut cursors[edge.place as usize];
                edge.place = std::mem::replace(cursor, *cursor + 1);
                prefetch(out, edge.place as usize);
            }
            for edge in batch {
                out[edge.place as usize] = edge.source;
                if !edge.owns {
                    too_weak.set(edge.place as usize);
                }
            }
        });
        Self { shared, ends, sources, too_weak }
    }

    /// The sources of the references that own the shared object of this rank.
    #[inline(always)]
    pub fn owners(&self, rank: usize) -> impl DoubleEndedIterator<Item = usize> {
        let start = if rank == 0 { 0 } else { self.ends[rank - 1] };
        (start as usize..self.ends[rank] as usize)
            .filter(|&at| !self.too_weak.has(at))
            .map(|at| self.sources[at] as usize)
    }

    /// Has [`Self::owners`] of these ranks brought into the cache.
    pub fn prefetch(&self, ranks: impl Iterator<Item = usize> + Clone) {
        ranks.clone().for_each(|rank| prefetch(&self.ends, rank));
        ranks.for_each(|rank| prefetch(&self.sources, self.ends[rank].saturating_sub(1) as usize));
    }

    #[inline(always)]
    pub fn count(&self, rank: usize) -> u64 {
        self.ends[rank] - if rank == 0 { 0 } else { self.ends[rank - 1] }
    }

    /// Returns the lengths of the columns `Shared` and `Referrer`.
    pub fn store(&self, writer: &Writer) -> (usize, usize) {
        let mut shared = self.shared.bits.iter().map(|object| object as u32);
        for chunk in 0..self.ends.len().div_ceil(CHUNK) {
            writer.chunk(ColumnId::Shared, chunk as u64, &shared.by_ref().take(CHUNK).collect::<Vec<_>>());
        }
        writer.column(ColumnId::ReferrerEnd, &self.ends);
        writer.column(ColumnId::Referrer, &self.sources);
        (self.ends.len(), self.sources.len())
    }
}
