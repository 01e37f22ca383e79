//! Sums over the finished trees: retained sizes, the largest children of wide objects, and tallies by class.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::bits::Bits;
use super::edges::Kept;
use super::model::{Amount, Largest, ObjectId, Reachability, Tally};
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
    T: bytemuck::Pod + Ord + Into<u64> + Sync + std::ops::AddAssign,
{
    let sizes = &mut sizes[..];
    for &object in order.iter().rev() {
        sizes[dominator[object as usize] as usize] += sizes[object as usize];
    }
    let sizes = &*sizes;
    rayon::join(|| writer.column(ColumnId::Retained, sizes), || largest(sizes, dominator, level, wide)).1
}

fn largest<T: Copy + Ord>(sizes: &[T], dominator: &[u32], level: &[u8], wide: &[ObjectId]) -> Vec<Largest> {
    let mut is_wide = Bits::new(sizes.len());
    wide.iter().for_each(|object| is_wide.set(object.index()));
    let positions: FxHashMap<u32, usize> = wide.iter().enumerate().map(|(at, object)| (object.0, at)).collect();
    let mut lists = vec![(0, BinaryHeap::new()); wide.len()];
    let mut last = (u32::MAX, 0);
    for (object, &above) in dominator.iter().enumerate().skip(1) {
        if is_wide.has(above as usize) && level[object] != Reachability::Unreachable as u8 {
            if above != last.0 {
                last = (above, positions[&above]);
            }
            let (children, kept) = &mut lists[last.1];
            *children += 1;
            let entry = (Reverse(sizes[object]), object as u32);
            if kept.len() < LISTED {
                kept.push(entry);
            } else if let Some(mut smallest) = kept.peek_mut().filter(|smallest| entry < **smallest) {
                *smallest = entry;
            }
        }
    }
    let ids = |kept: BinaryHeap<(_, u32)>| kept.into_sorted_vec().into_iter().map(|entry| ObjectId(entry.1)).collect();
    lists.into_iter().map(|(children, kept)| Largest { children, first: ids(kept) }).collect()
}

pub fn tally(classes: usize, class: &Kept, shallow: &Kept, level: &[u8]) -> Vec<Tally> {
    const LEVELS: usize = Reachability::ALL.len();
    let mut amounts = vec![Amount::default(); classes * LEVELS];
    for ((class, shallow), level) in class.chunks().zip(shallow.chunks()).zip(level.chunks(CHUNK)) {
        class.for_each(|at, class| {
            amounts[usize::from(level[at]) * classes + class as usize] += Amount::one(shallow.get(at))
        });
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
