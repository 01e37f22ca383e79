//! Sums over the finished trees: retained sizes, the largest children of wide objects, and tallies by class.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::bits::Bits;
use super::edges::Kept;
use super::model::{Amount, Largest, ObjectId, Reachability, Tally};
use super::workers::in_turn;
use crate::dump::classes::ClassId;
use crate::memory::{Array, Memory};
use crate::store::writer::Writer;
use crate::store::{CHUNK, ColumnId};

/// An object with more children than this has its largest listed beforehand.
pub const WIDE: usize = 4096;
const LISTED: usize = 200;

/// Shallow sizes in units of 8 bytes, to be summed in place.
pub fn units<T: bytemuck::Pod + Send>(
    memory: &Memory,
    shallow: &Kept,
    objects: usize,
    narrow: fn(u64) -> T,
) -> Array<T> {
    let mut sizes = memory.zeroed::<T>(objects);
    let chunks = sizes.par_chunks_mut(CHUNK).enumerate();
    chunks.for_each(|(chunk, sizes)| shallow.chunk(chunk).for_each(|at, bytes| sizes[at] = narrow(bytes / 8)));
    sizes
}

/// Stores the retained sizes, and returns the largest children of each of `wide`. `T` is `u32` where the
/// whole heap fits that, to save memory.
pub fn store<T>(
    writer: &Writer,
    mut sizes: Array<T>,
    dominator: &[u32],
    order: &[u32],
    level: &[u8],
    wide: &[ObjectId],
) -> Vec<Largest>
where
    T: bytemuck::Pod + Ord + Into<u64> + Send + Sync + std::ops::AddAssign,
{
    let sizes = &mut sizes[..];
    for &object in order.iter().rev() {
        sizes[dominator[object as usize] as usize] += sizes[object as usize];
    }
    let sizes = &*sizes;
    writer.column(ColumnId::Retained, sizes);
    largest(sizes, dominator, level, wide)
}

/// Some of a wide object's children: how many they are, and the largest, with the least of those on top.
struct Children<T> {
    count: u64,
    kept: BinaryHeap<(Reverse<T>, u32)>,
}

impl<T: Ord> Children<T> {
    fn new() -> Self {
        Self { count: 0, kept: BinaryHeap::new() }
    }

    #[inline(always)]
    fn offer(&mut self, entry: (Reverse<T>, u32)) {
        if self.kept.len() < LISTED {
            self.kept.push(entry);
        } else if let Some(mut smallest) = self.kept.peek_mut().filter(|smallest| entry < **smallest) {
            *smallest = entry;
        }
    }
}

fn largest<T: Copy + Ord + Send + Sync>(
    sizes: &[T],
    dominator: &[u32],
    level: &[u8],
    wide: &[ObjectId],
) -> Vec<Largest> {
    let mut is_wide = Bits::new(sizes.len());
    wide.iter().for_each(|object| is_wide.set(object.index()));
    let chunks = (0..).step_by(CHUNK).zip(dominator.chunks(CHUNK));
    let mut parts = in_turn(chunks, |lists: &mut FxHashMap<u32, Children<T>>, (first, dominators): (usize, _)| {
        for (object, &above) in (first..).zip(dominators) {
            if is_wide.has(above as usize) && object != 0 && level[object] != Reachability::Unreachable as u8 {
                let children = lists.entry(above).or_insert_with(Children::new);
                children.count += 1;
                children.offer((Reverse(sizes[object]), object as u32));
            }
        }
    });
    let merged = |object: &ObjectId| {
        let mut all = Children::new();
        for part in parts.iter_mut().filter_map(|lists| lists.remove(&object.0)) {
            all.count += part.count;
            part.kept.into_iter().for_each(|entry| all.offer(entry));
        }
        let first = all.kept.into_sorted_vec().into_iter().map(|(_, child)| ObjectId(child)).collect();
        Largest { children: all.count, first }
    };
    wide.iter().map(merged).collect()
}

pub fn tally(classes: usize, class: &Kept, shallow: &Kept, level: &[u8]) -> Vec<Tally> {
    let size = classes * Reachability::ALL.len();
    // Each worker has a table of all classes, so with many classes it takes many chunks at a time.
    let chunks: Vec<_> = level.chunks(CHUNK).enumerate().collect();
    let mut parts = in_turn(chunks.chunks(size.div_ceil(CHUNK / 8)), |amounts: &mut Vec<Amount>, chunks| {
        amounts.resize(size, Amount::default());
        for &(chunk, level) in chunks {
            let shallow = shallow.chunk(chunk);
            class.chunk(chunk).for_each(|at, class| {
                amounts[usize::from(level[at]) * classes + class as usize] += Amount::one(shallow.get(at))
            });
        }
    });
    let mut amounts = parts.pop().expect("there is an object");
    for part in parts {
        amounts.iter_mut().zip(part).for_each(|(sum, amount)| *sum += amount);
    }
    // Object 0 is none.
    amounts[0].objects -= 1;
    let tallies = amounts.into_iter().enumerate().filter(|(_, amount)| amount.objects > 0);
    tallies
        .map(|(at, amount)| Tally {
            class: ClassId((at % classes) as u32),
            reachability: Reachability::ALL[at / classes],
            amount,
        })
        .collect()
}
