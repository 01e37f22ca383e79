//! Immediate dominators, on all cores.
//!
//! An object with one owner is dominated by it. Of the others, most have no dominator, or hang directly under one
//! object, the *hub*, such as a compiler's context or a leaking map's table. Those are the *heads*, and are cheap to find.
//! Put every other object in the *territory* of the nearest head above it in the search tree. An object that is owned
//! from two territories can have no dominator in either, so it is a head too, and splits its territory.
//!
//! After a few rounds of that, the references that still matter are *ties*: each lies within one territory. So each
//! territory is a small problem of its own, which Semi-NCA solves.
//!
//! Iterating to a fixed point would need no Semi-NCA, but takes a round for each link of a doubly linked list.

mod hub;
mod pieces;
mod semi_nca;
mod territories;
#[cfg(test)]
mod tests;

use rayon::prelude::*;

use super::bits::{Bits, SharedBits};
use super::edges::{Edges, PIECE};
use super::model::{Root, Slot};
use super::search::SearchTree;
use crate::memory::{Array, Memory, prefetch};
use crate::store::CHUNK;
use crate::timing;
use hub::Hub;
use territories::Territories;

const MOST_ROUNDS: usize = 6;

/// A source and a target: an owning reference that is not the one from the target's parent.
type Tie = [u32; 2];

/// Returns `dominator << 32 | object`, in order, for each reachable object whose dominator is not its parent, or is none.
/// `sample` is some references that are not in the search tree.
pub fn find(memory: &Memory, edges: Edges, tree: &SearchTree, roots: &[Root], sample: &[Tie]) -> Array<u64> {
    let objects = edges.objects();
    let mut heads = Bits::new(objects);
    for root in roots.iter().filter(|root| !root.is_local()) {
        heads.set(root.object.index());
    }
    let hub = Hub::choose(memory, &edges, tree, &heads, sample);
    for &target in edges.of(hub.object as usize).0 {
        if hub.dominates(target) && tree.parent[target as usize] == hub.object {
            heads.set(target as usize);
        }
    }
    let found = SharedBits::new(heads);
    pieces::find_heads(memory, &tree.parent, &hub, upper_ties(&edges, tree, &hub), &found);
    timing::phase_done("hub");

    let heads = found.snapshot();
    let mut known = heads.count();
    let mut territories = Territories::new(memory, &tree.parent, &hub, heads);
    let chunks = (0..objects.div_ceil(CHUNK)).into_par_iter().with_max_len(1);
    let mut ties: Vec<_> = chunks.map(|chunk| first_round(&edges, tree, &hub, &territories, &found, chunk)).collect();
    drop(edges);
    let mut gain = 0;
    for _ in 1..MOST_ROUNDS {
        let heads = found.snapshot();
        let (left, count) = (ties.iter().map(Vec::len).sum::<usize>(), heads.count());
        let earlier_gain = std::mem::replace(&mut gain, count - std::mem::replace(&mut known, count));
        // Each new head splits a territory, so the gain may start small and then soar.
        if left <= objects / 128 || gain <= earlier_gain.min(objects / 32) {
            break;
        }
        drop(territories);
        territories = Territories::new(memory, &tree.parent, &hub, heads);
        ties.par_iter_mut().with_max_len(1).for_each(|ties| later_round(ties, &territories, &found));
    }
    timing::phase_done("territories");

    let mut others = pieces::solve(memory, &tree.parent, &hub, ties, territories, &found);
    others.par_sort_unstable();
    let far = in_order(memory, &tree.parent, &hub, found.finish(), &others);
    timing::phase_done("Semi-NCA");
    far
}

/// The first heads often depend on each other in a chain, such as a connection, its session and its database, which would
/// take a round for each. But a head in a part of the graph is a head in the whole, so the upper part is solved first.
fn upper_ties(edges: &Edges, tree: &SearchTree, hub: &Hub) -> Vec<Tie> {
    const MOST_FROM_ONE: usize = 64;
    let mut is_upper = Bits::new(edges.objects());
    tree.upper.iter().for_each(|&object| is_upper.set(object as usize));
    let ties_from = |&source: &u32| {
        let ((targets, slots), is_upper) = (edges.of(source as usize), &is_upper);
        let is_tie = move |&(&target, &slot): &(&u32, &u8)| {
            let target = target as usize;
            is_upper.has(target) && tree.parent[target] != source && tree.owns(source as usize, target, Slot(slot))
        };
        let ties = targets.iter().zip(slots).take(MOST_FROM_ONE).filter(is_tie);
        ties.map(move |(&target, _)| [hub.stand_in(source, target), target])
    };
    tree.upper.par_iter().flat_map_iter(ties_from).collect()
}

/// Adds to the heads that are `found`, and returns the ties from one chunk of objects.
fn first_round(
    edges: &Edges,
    tree: &SearchTree,
    hub: &Hub,
    territories: &Territories,
    found: &SharedBits,
    chunk: usize,
) -> Vec<Tie> {
    let (mut ties, mut open) = (Vec::new(), [0; PIECE]);
    edges.pieces(chunk, |sources, targets, slots| {
        // No branch here, since none could be predicted.
        let mut count = 0;
        for (at, &target) in targets.iter().enumerate() {
            open[count % PIECE] = at as u16;
            count += usize::from(tree.shared.has(target as usize) & !found.has(target as usize));
        }
        for &at in &open[..count] {
            prefetch(&tree.parent, targets[usize::from(at)] as usize);
            territories.prefetch(targets[usize::from(at)]);
        }
        for at in open[..count].iter().map(|&at| usize::from(at)) {
            let (source, target) = (sources[at], targets[at]);
            if tree.parent[target as usize] == source || !tree.owns(source as usize, target as usize, Slot(slots[at])) {
                continue;
            }
            let source = hub.stand_in(source, target);
            if territories.of(source) != territories.of(target) {
                found.set(target as usize);
            } else if source != target {
                ties.push([source, target]);
            }
        }
    });
    ties.shrink_to_fit();
    ties
}

fn later_round(ties: &mut Vec<Tie>, territories: &Territories, found: &SharedBits) {
    let mut kept = 0;
    for at in 0..ties.len() {
        if let Some(&[_, later]) = ties.get(at + 16) {
            territories.prefetch(later);
        }
        let [source, target] = ties[at];
        if found.has(target as usize) {
            continue;
        }
        if territories.of(source) == territories.of(target) {
            ties[kept] = [source, target];
            kept += 1;
        } else {
            found.set(target as usize);
        }
    }
    ties.truncate(kept);
    ties.shrink_to_fit();
}

/// The heads need no sorting: they are one run at the start, and one among the `others`.
fn in_order(memory: &Memory, parent: &[u32], hub: &Hub, heads: Bits, others: &[u64]) -> Array<u64> {
    let under_hub = heads.filter(|head| hub.dominates(head as u32) && parent[head] != hub.object);
    let mut tops = heads;
    tops.remove_all(&hub.domain);
    let mut far = memory.zeroed(tops.count() + under_hub.count() + others.len());
    let hub = u64::from(hub.object) << 32;
    let (before, after) = others.split_at(others.partition_point(|&pair| pair < hub));
    let pairs = (tops.iter().map(|top| top as u64))
        .chain(before.iter().copied())
        .chain(under_hub.iter().map(|head| hub | head as u64))
        .chain(after.iter().copied());
    let out = &mut far[..];
    pairs.enumerate().for_each(|(at, pair)| out[at] = pair);
    far
}
