//! The references backwards. Most objects have one referrer, their parent, so only *shared* objects are listed.
//!
//! Putting each reference straight in its place would miss the cache every time. So each chunk of sources first
//! groups its references by their targets' chunks, and then each chunk of targets sorts its own. Both steps stay in
//! the cache and use all cores. The lists go straight to the database.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::bits::Bits;
use super::edges::{Edges, PIECE, first_edge_key};
use super::search::SearchTree;
use super::workers::in_turn;
use crate::memory::{Memory, Scratch};
use crate::store::writer::Writer;
use crate::store::{CHUNK, ColumnId};

/// About this many objects are looked at for the sample.
pub const SAMPLED: usize = 4000;

pub struct Referrers {
    /// By chunk of targets.
    pub counts: Vec<u32>,
    /// For each sampled object that has one: a referrer of its own reachability that is not its parent, and the object.
    pub sample: Vec<[u32; 2]>,
}

/// The references from one chunk to shared objects in another.
#[derive(Clone, Copy)]
struct Run {
    to: u32,
    count: u32,
}

/// Runs, as the two objects' places in their chunks.
struct Grouped<'a> {
    pairs: &'a [[u16; 2]],
    /// The chunks of targets, each with its part of `pairs`.
    runs: Vec<(u32, Range<usize>)>,
}

/// Stores the lists.
pub fn store(memory: &Memory, writer: &Writer, edges: &Edges, tree: &SearchTree) -> Result<Referrers> {
    let chunks = edges.objects().div_ceil(CHUNK);
    let runs: Vec<_> = (0..chunks).into_par_iter().map(|from| count_runs(edges, &tree.shared, from)).collect();
    let mut totals = vec![0; chunks];
    for run in runs.iter().flatten() {
        totals[run.to as usize] += run.count as usize;
    }
    let counts = totals.iter().map(|&total| u32::try_from(total)).collect::<Result<Vec<_>, _>>();
    let counts = counts.context("65,536 neighbouring objects have over 4 billion references to them")?;

    // Where references are many, a second copy of them all would be the peak of memory.
    let rounds = (totals.iter().sum::<usize>() / edges.objects()).clamp(1, 3);
    let in_round = |round: usize| (round..chunks).step_by(rounds).filter(|&chunk| totals[chunk] > 0);
    let most = (0..rounds).map(|round| in_round(round).map(|chunk| totals[chunk]).sum()).max();
    let (mut room, mut sample) = (memory.zeroed(most.unwrap_or(0)), Vec::new());
    for round in 0..rounds {
        let mut turn: Vec<usize> = in_round(round).collect();
        let (wanted, free) = (tree.shared.only_chunks(&turn), Mutex::new(&mut room[..]));
        let group_from = |(from, runs): (usize, &Vec<Run>)| {
            group(edges, &wanted, from, runs.iter().filter(|run| run.to as usize % rounds == round), &free)
        };
        let grouped: Vec<_> = runs.par_iter().enumerate().with_max_len(1).map(group_from).collect();
        turn.sort_by_key(|&chunk| std::cmp::Reverse(totals[chunk]));
        let sorters = in_turn(turn.into_iter(), |sorter: &mut Sorter, chunk| {
            sorter.store(memory, writer, tree, &grouped, chunk, totals[chunk]);
        });
        sample.extend(sorters.into_iter().flat_map(|sorter| sorter.sample));
    }
    Ok(Referrers { counts, sample })
}

fn count_runs(edges: &Edges, shared: &Bits, from: usize) -> Vec<Run> {
    // Neighbouring references mostly lead to one chunk, and with one counter each would wait for the last.
    let mut counts = vec![[0; 4]; edges.objects().div_ceil(CHUNK)];
    for (at, &target) in edges.chunk(from).1.iter().enumerate() {
        counts[target as usize / CHUNK][at % 4] += u32::from(shared.has(target as usize));
    }
    let runs = (0..).zip(counts).map(|(to, counts)| Run { to, count: counts.iter().sum() });
    runs.filter(|run| run.count > 0).collect()
}

fn group<'a, 'r>(
    edges: &Edges,
    wanted: &Bits,
    from: usize,
    counted: impl Iterator<Item = &'r Run>,
    free: &Mutex<&'a mut [[u16; 2]]>,
) -> Grouped<'a> {
    let (mut cursors, mut runs, mut total) = (vec![0; edges.objects().div_ceil(CHUNK)], Vec::new(), 0);
    for run in counted {
        cursors[run.to as usize] = total;
        runs.push((run.to, total..total + run.count as usize));
        total += run.count as usize;
    }
    if total == 0 {
        return Grouped { pairs: &[], runs };
    }
    let pairs = free.lock().unwrap().split_off_mut(..total).expect("there is room for the round's references");
    let mut kept = [[0; 2]; PIECE];
    edges.pieces(from, |sources, targets, _| {
        // No branch here, since none could be predicted.
        let mut count = 0;
        for (&source, &target) in sources.iter().zip(targets) {
            kept[count % PIECE] = [source, target];
            count += usize::from(wanted.has(target as usize));
        }
        for &[source, target] in &kept[..count] {
            let cursor = &mut cursors[target as usize / CHUNK];
            pairs[*cursor] = [source as u16, target as u16];
            *cursor += 1;
        }
    });
    Grouped { pairs, runs }
}

#[derive(Default)]
struct Sorter {
    cursors: Vec<u32>,
    sources: Scratch<u32>,
    sample: Vec<[u32; 2]>,
}

impl Sorter {
    /// Stores the lists of one chunk, which have `count` entries.
    fn store(
        &mut self,
        memory: &Memory,
        writer: &Writer,
        tree: &SearchTree,
        grouped: &[Grouped],
        chunk: usize,
        count: usize,
    ) {
        let runs = grouped.iter().enumerate().filter_map(|(from, group)| {
            let run = &group.runs[group.runs.binary_search_by_key(&chunk, |run| run.0 as usize).ok()?].1;
            Some((from, &group.pairs[run.clone()]))
        });
        self.cursors.clear();
        self.cursors.resize(CHUNK, 0);
        let cursors: &mut [u32; CHUNK] = self.cursors.first_chunk_mut().expect("it has that length");
        for (_, pairs) in runs.clone() {
            pairs.iter().for_each(|&[_, target]| cursors[usize::from(target)] += 1);
        }
        cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let sources = self.sources.take(memory, count);
        for (from, pairs) in runs {
            for &[source, target] in pairs {
                let cursor = &mut cursors[usize::from(target)];
                sources[*cursor as usize] = (from * CHUNK) as u32 + u32::from(source);
                *cursor += 1;
            }
        }
        let (objects, first) = (tree.parent.len(), chunk * CHUNK);
        let ends = &cursors[..CHUNK.min(objects - first)];
        writer.chunk(ColumnId::ReferrerEnd, chunk as u64, ends);
        for (key, piece) in (first_edge_key(chunk as u64)..).zip(sources.chunks(CHUNK)) {
            writer.chunk(ColumnId::Referrer, key, piece);
        }

        let stride = objects.div_ceil(SAMPLED) | 1;
        for object in (first.next_multiple_of(stride)..first + ends.len()).step_by(stride) {
            let start = if object == first { 0 } else { ends[object - first - 1] };
            let list = &sources[start as usize..ends[object - first] as usize];
            let is_other =
                |&&source: &&u32| source != tree.parent[object] && tree.level[source as usize] == tree.level[object];
            self.sample.extend(list.iter().find(is_other).map(|&source| [source, object as u32]));
        }
    }
}
