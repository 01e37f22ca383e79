//! Settles, on all cores, the many shared objects that one *hub* dominates.
//!
//! A tangled graph behind one field, such as a compiler's trees, is all core, and solving the core is serial. But
//! most of its shared objects hang directly under one dominator, and that is cheap to prove. Call an object a *head*
//! if the hub is its immediate dominator, and put every other object with the nearest head above it in the search
//! tree. One that is owned from two heads' territories can have no dominator below the hub, so it is a head too.

use rayon::prelude::*;

use super::bits::{Bits, SharedBits};
use super::edges::Edges;
use super::model::Slot;
use super::search::SearchTree;
use crate::memory::{Memory, prefetch};
use crate::store::CHUNK;

const OUTSIDE: u32 = 0;
const ROUNDS: usize = 6;

pub struct Hub {
    pub object: u32,
    /// The shared objects whose immediate dominator it is, as far as they were found.
    pub heads: Bits,
}

pub struct Graph<'a> {
    pub edges: &'a Edges,
    pub tree: &'a SearchTree,
    /// Each object after its parent.
    pub order: &'a [u32],
}

impl Graph<'_> {
    /// Passes on the owning references of the objects that pass `from`. `ahead` is about to be read at their targets.
    #[inline(always)]
    pub fn each_owning(&self, ahead: &[u32], from: impl Fn(usize) -> bool + Sync, visit: impl Fn(usize, usize) + Sync) {
        (0..self.edges.objects().div_ceil(CHUNK)).into_par_iter().for_each(|chunk| {
            let ((ends, targets, slots), mut start) = (self.edges.chunk(chunk), 0);
            for (source, &end) in (chunk * CHUNK..).zip(ends) {
                let all = std::mem::replace(&mut start, end as usize)..end as usize;
                for at in if from(source) { all } else { 0..0 } {
                    if !ahead.is_empty() {
                        prefetch(ahead, targets.get(at + 32).map_or(0, |&later| later as usize));
                    }
                    if self.tree.owns(source, targets[at] as usize, Slot(slots[at])) {
                        visit(source, targets[at] as usize);
                    }
                }
            }
        });
    }

    /// Gives each object under `hub` its head, unless it is among `escaped`.
    fn assign(&self, hub: u32, heads: &Bits, escaped: &Bits, head_of: &mut [u32]) {
        let parent = &self.tree.parent[..];
        for (at, &object) in self.order.iter().enumerate() {
            prefetch(parent, self.order.get(at + 64).map_or(0, |&later| later as usize));
            prefetch(head_of, self.order.get(at + 32).map_or(0, |&later| parent[later as usize] as usize));
            let (index, above) = (object as usize, parent[object as usize]);
            head_of[index] = match () {
                () if escaped.has(index) => OUTSIDE,
                () if object == hub || above == hub || heads.has(index) => object,
                () => head_of[above as usize],
            };
        }
    }

    /// The objects under `hub` in the search tree that it doesn't dominate, unless they are too many.
    fn escaped(&self, hub: u32, tops: &Bits, head_of: &[u32]) -> Option<Bits> {
        let is_inside = |object: usize| head_of[object] != OUTSIDE && object != hub as usize;
        let entered = SharedBits::new(tops.clone());
        let enter = |_, target: usize| {
            if is_inside(target) {
                entered.set(target)
            }
        };
        self.each_owning(&[], |source| head_of[source] == OUTSIDE, enter);
        let mut pending: Vec<usize> = entered.finish().iter().filter(|&object| is_inside(object)).collect();
        let (mut escaped, mut patience) = (Bits::new(head_of.len()), 1000 + head_of.len() / 16);
        while let Some(source) = pending.pop() {
            if escaped.insert(source) {
                let (targets, slots) = self.edges.of(source);
                patience = patience.checked_sub(1 + targets.len())?;
                let onward = targets.iter().zip(slots).map(|(&target, &slot)| (target as usize, Slot(slot)));
                let onward = onward.filter(|&(target, slot)| is_inside(target) && self.tree.owns(source, target, slot));
                pending.extend(onward.map(|edge| edge.0));
            }
        }
        Some(escaped)
    }

    /// Tries `object` as the hub, and takes the heads that it finds out of `open`.
    pub fn settle(&self, memory: &Memory, object: u32, tops: &Bits, open: &mut Bits) -> Option<Hub> {
        let (mut head_of, mut heads) = (memory.zeroed(self.edges.objects()), Bits::new(self.edges.objects()));
        self.assign(object, &heads, &heads, &mut head_of);
        let escaped = self.escaped(object, tops, &head_of)?;
        escaped.iter().for_each(|escaped| head_of[escaped] = OUTSIDE);
        let mut gain = 0;
        for round in 1..=ROUNDS {
            let (found, before, territory) = (SharedBits::new(heads), open.count(), &head_of[..]);
            let compare = |source: usize, target: usize| {
                if open.has(target) && ![OUTSIDE, territory[source], object].contains(&territory[target]) {
                    found.set(target);
                }
            };
            self.each_owning(territory, |source| territory[source] != OUTSIDE, compare);
            heads = found.finish();
            open.remove_all(&heads);
            // Each new head splits a territory, so the gain may start small and then soar.
            let (left, little) = (open.count(), territory.len() / 32);
            let earlier_gain = std::mem::replace(&mut gain, before - left);
            if round == ROUNDS || left <= little || gain <= little.min(earlier_gain) {
                break;
            }
            self.assign(object, &heads, &escaped, &mut head_of);
        }
        Some(Hub { object, heads })
    }
}
