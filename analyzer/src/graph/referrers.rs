//! The references backwards. Most objects have one referrer, their parent, so only *shared* objects are listed.
//!
//! Putting each reference straight in its place would miss the cache every time. So each chunk of sources first
//! groups its references by their targets' chunks, and then each chunk of targets sorts its own. Both steps stay in
//! the cache and use all cores. The lists go to the database and are read back later, so that they never take
//! memory beside the forward references and the dominators' arrays at once.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::bits::Bits;
use super::edges::{Edges, first_edge_key};
use super::model::Slot;
use super::search::SearchTree;
use crate::memory::{Memory, Scratch};
use crate::store::writer::Writer;
use crate::store::{CHUNK, ColumnId};

/// What stays in memory of each chunk's stored lists.
pub struct Referrers {
    pub counts: Vec<u32>,
    too_weak: Vec<Bits>,
}

/// The referrers of one chunk of objects, in order.
pub struct Lists<'a> {
    pub chunk: usize,
    ends: &'a [u32],
    sources: &'a [u32],
    /// The positions in `sources` of references that don't own their target.
    too_weak: &'a Bits,
}

impl Lists<'_> {
    /// Each shared object, with the positions of its referrers.
    #[inline(always)]
    pub fn shared(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let mut start = 0;
        let ranges = self.ends.iter().map(move |&end| std::mem::replace(&mut start, end) as usize..end as usize);
        (self.chunk * CHUNK..).zip(ranges).filter(|(_, range)| !range.is_empty())
    }

    /// The sources of the references that own their target.
    #[inline(always)]
    pub fn owners(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = u32> + Clone {
        positions.filter(|&at| !self.too_weak.has(at)).map(|at| self.sources[at])
    }
}

/// The references from one chunk to shared objects, as the two objects' places in their chunks.
struct Grouped<'a> {
    pairs: &'a [[u16; 2]],
    too_weak: Bits,
    /// The chunks of targets, each with its part of `pairs`.
    runs: Vec<(u32, Range<u32>)>,
}

fn group<'a>(
    edges: &Edges,
    tree: &SearchTree,
    wanted: &Bits,
    chunk: usize,
    free: &Mutex<&'a mut [[u16; 2]]>,
) -> Grouped<'a> {
    let (ends, targets, slots) = edges.chunk(chunk);
    let mut cursors = vec![0; edges.objects().div_ceil(CHUNK)];
    for &target in targets {
        if wanted.has(target as usize) {
            cursors[target as usize / CHUNK] += 1;
        }
    }
    let (mut runs, mut total) = (Vec::new(), 0);
    for (to, cursor) in (0..).zip(&mut cursors).filter(|(_, count)| **count > 0) {
        runs.push((to, total..total + *cursor));
        total += std::mem::replace(cursor, total);
    }
    let pairs = free.lock().unwrap().split_off_mut(..total as usize).expect("there is room for all references");
    let (mut too_weak, mut start) = (Bits::new(pairs.len()), 0);
    for (source, &end) in (chunk * CHUNK..).zip(if total > 0 { ends } else { &[] }) {
        for edge in std::mem::replace(&mut start, end as usize)..end as usize {
            let target = targets[edge] as usize;
            if wanted.has(target) {
                let cursor = &mut cursors[target / CHUNK];
                pairs[*cursor as usize] = [source as u16, target as u16];
                if !tree.owns(source, target, Slot(slots[edge])) {
                    too_weak.set(*cursor as usize);
                }
                *cursor += 1;
            }
        }
    }
    Grouped { pairs, too_weak, runs }
}

/// Stores the lists of `chunks`, and returns each one's length and which of its references are too weak.
fn sort(
    memory: &Memory,
    writer: &Writer,
    objects: usize,
    grouped: &[Grouped],
    chunks: &[usize],
    visit: &(impl Fn(&Lists) + Sync),
) -> Result<Vec<(u32, Bits)>> {
    let sorted = chunks.par_iter().copied().map_init(Scratch::default, |scratch, chunk| {
        let runs = grouped.iter().enumerate().filter_map(|(from, group)| {
            let run = &group.runs[group.runs.binary_search_by_key(&chunk, |run| run.0 as usize).ok()?].1;
            Some((from, group, run.start as usize..run.end as usize))
        });
        let runs: Vec<_> = runs.collect();
        let count = u32::try_from(runs.iter().map(|run| run.2.len()).sum::<usize>())
            .context("65,536 neighbouring objects have over 4 billion references to them")?;
        let mut too_weak = Bits::new(count as usize);
        if count == 0 {
            return Ok((count, too_weak));
        }
        let mut cursors: Box<[u32; CHUNK]> = vec![0; CHUNK].try_into().expect("it has that length");
        for (_, group, run) in &runs {
            group.pairs[run.clone()].iter().for_each(|&[_, target]| cursors[usize::from(target)] += 1);
        }
        cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let sources = scratch.take(memory, count as usize);
        for (from, group, run) in runs {
            for (at, &[source, target]) in run.clone().zip(&group.pairs[run]) {
                let cursor = &mut cursors[usize::from(target)];
                sources[*cursor as usize] = (from * CHUNK) as u32 + u32::from(source);
                if group.too_weak.has(at) {
                    too_weak.set(*cursor as usize);
                }
                *cursor += 1;
            }
        }
        let ends = &cursors[..CHUNK.min(objects - chunk * CHUNK)];
        writer.chunk(ColumnId::ReferrerEnd, chunk as u64, ends);
        for (key, piece) in (first_edge_key(chunk as u64)..).zip(sources.chunks(CHUNK)) {
            writer.chunk(ColumnId::Referrer, key, piece);
        }
        visit(&Lists { chunk, ends, sources, too_weak: &too_weak });
        Ok((count, too_weak))
    });
    sorted.collect()
}

impl Referrers {
    /// Stores the lists, and shows each chunk's to `visit`.
    pub fn store(
        memory: &Memory,
        writer: &Writer,
        edges: &Edges,
        tree: &SearchTree,
        visit: impl Fn(&Lists) + Sync,
    ) -> Result<Self> {
        // Where references are many, a second copy of them all would be the peak of memory.
        let (chunks, rounds) = (edges.objects().div_ceil(CHUNK), (edges.count() / edges.objects()).clamp(1, 3));
        let (mut room, mut all) = (memory.zeroed(edges.count()), Vec::new());
        for round in 0..rounds {
            let turn: Vec<usize> = (round..chunks).step_by(rounds).collect();
            let (wanted, free) = (tree.shared.only_chunks(&turn), Mutex::new(&mut room[..]));
            let grouped: Vec<_> =
                (0..chunks).into_par_iter().map(|from| group(edges, tree, &wanted, from, &free)).collect();
            all.extend(turn.iter().copied().zip(sort(memory, writer, edges.objects(), &grouped, &turn, &visit)?));
        }
        all.sort_unstable_by_key(|&(chunk, _)| chunk);
        let (counts, too_weak) = all.into_iter().map(|(_, kept)| kept).unzip();
        Ok(Self { counts, too_weak })
    }

    /// Shows a chunk's lists to `visit` again, with each source replaced as `renamed` says.
    pub fn read_back<T>(
        &self,
        (memory, scratch): (&Memory, &mut Scratch<u32>),
        writer: &Writer,
        chunk: usize,
        renamed: &[u32],
        visit: impl FnOnce(&Lists) -> T,
    ) -> T {
        let (mut ends, sources) = (Vec::with_capacity(CHUNK), scratch.take(memory, self.counts[chunk] as usize));
        if !sources.is_empty() {
            writer.read(ColumnId::ReferrerEnd, chunk as u64).for_each(|_, end| ends.push(end as u32));
        }
        for (key, piece) in (first_edge_key(chunk as u64)..).zip(sources.chunks_mut(CHUNK)) {
            writer.read(ColumnId::Referrer, key).for_each(|at, source| piece[at] = source as u32);
            piece.iter_mut().for_each(|source| *source = renamed[*source as usize]);
        }
        visit(&Lists { chunk, ends: &ends, sources, too_weak: &self.too_weak[chunk] })
    }
}
